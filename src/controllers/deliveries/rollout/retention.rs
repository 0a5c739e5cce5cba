//! Decides which of a Delivery's revisions are still needed. No I/O.

use std::collections::HashSet;

use super::rows::MemberRow;
use crate::{api::delivery::StageStatus, delivery::desired::DesiredState};

/// The target, and the revisions that members have. These stay in memory.
pub fn in_use<'a>(desired: &'a DesiredState, rows: &'a [MemberRow]) -> HashSet<&'a str> {
    rows.iter().filter_map(MemberRow::revision).chain(desired.target().map(|target| target.name.as_str())).collect()
}

/// The revisions that stay on the hub. `None` keeps them all, since a member that has not reported may have any.
pub fn to_keep<'a>(
    desired: &'a DesiredState,
    rows: &'a [MemberRow],
    stages: &'a [StageStatus],
) -> Option<HashSet<&'a str>> {
    if rows.iter().any(|row| row.status.is_none()) {
        return None;
    }
    let mut kept = in_use(desired, rows);
    kept.extend(stages.iter().filter_map(|stage| stage.revision.as_deref()));
    kept.extend(desired.history.iter().take(desired.policy.history_limit).map(|stored| stored.name.as_str()));
    kept.extend(desired.annotations.rollback.iter().map(|rollback| rollback.from.as_str()));
    Some(kept)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{super::rows::row, *};
    use crate::{delivery::fixtures::desired, rules::delivery::Rollback};

    #[test]
    fn old_revisions_stay_only_while_a_member_a_stage_or_a_rollback_needs_them() {
        let mut desired = desired(&json!({"revisionHistoryLimit": 2}), &["f", "e", "d", "c", "b", "a"]);
        desired.annotations.rollback = Some(Rollback { from: "c".into(), to: "f".into() });
        let rows = [row("one", json!({"state": "Healthy", "revision": "a"}))];
        let stages = [StageStatus { revision: Some("b".into()), ..StageStatus::default() }];
        assert_eq!(to_keep(&desired, &rows, &stages), Some(HashSet::from(["a", "b", "c", "e", "f"])));
    }

    #[test]
    fn every_revision_stays_until_every_member_has_reported() {
        assert_eq!(to_keep(&desired(&json!({}), &["a"]), &[row("one", Value::Null)], &[]), None);
    }
}
