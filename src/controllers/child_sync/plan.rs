//! The controller's pure decisions: whether a child is in sync, and how long a deleted parent waits for a cluster.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::{connection::Unavailable, error::UnavailableCluster, state::DriftBaseline};
use crate::{
    apply::drift::{LostField, lost_fields},
    rules::child_sync::{desired::DesiredChild, ownership::Child},
};

#[derive(Debug, PartialEq, Eq)]
pub enum ChildState {
    /// With the baseline to remember for the next check.
    InSync(DriftBaseline),
    /// The child was last written from another manifest, or never by us.
    Outdated,
    /// Someone has edited or removed a field that the manifest names.
    Drifted,
}

/// Compares a child, whose content is `live`, with the desired one.
///
/// Our own write can leave some fields lost: the server drops unknown fields, and `hostNetwork: false`. The `baseline`
/// lists those. After a restart there is none, and only an absent field with an empty value is excused.
pub fn child_state(desired: &DesiredChild, child: &Child, live: &Value, baseline: Option<&[u64]>) -> ChildState {
    if child.origin.as_ref().and_then(|origin| origin.hash.as_ref()) != Some(&desired.hash) {
        return ChildState::Outdated;
    }
    let lost = lost_fields(&desired.manifest, live, &child.owned_fields);
    let is_excused = |field: &LostField| match baseline {
        Some(baseline) => baseline.binary_search(&field.digest).is_ok(),
        None => field.may_be_omitted,
    };
    if lost.iter().all(is_excused) { ChildState::InSync(sorted_digests(&lost)) } else { ChildState::Drifted }
}

/// The baseline of a child as our own write returned it. Writing again would change nothing.
pub fn baseline_after_write(desired: &DesiredChild, written: &Child, live: &Value) -> DriftBaseline {
    sorted_digests(&lost_fields(&desired.manifest, live, &written.owned_fields))
}

fn sorted_digests(lost: &[LostField]) -> DriftBaseline {
    let mut digests: DriftBaseline = lost.iter().map(|field| field.digest).collect();
    digests.sort_unstable();
    digests
}

/// What a parent does about the unavailable clusters that may hold its children.
#[derive(Debug, PartialEq, Eq)]
pub enum Wait {
    UntilAvailable,
    For(Duration),
    /// `abandonAfter` is over.
    Abandon,
}

/// `abandonAfter` applies only to a deleted parent, and only if every cluster is failing, as opposed to paused.
pub fn wait_for_clusters(
    clusters: &[UnavailableCluster],
    deleted_at: Option<Timestamp>,
    abandon_after: Option<Duration>,
    now: Timestamp,
) -> Wait {
    let is_failing = |cluster: &UnavailableCluster| {
        matches!(cluster.cause, Unavailable::Down(_) | Unavailable::UnknownKind(_) | Unavailable::Refused { .. })
    };
    let Some((deleted_at, limit)) = deleted_at.zip(abandon_after).filter(|_| clusters.iter().all(is_failing)) else {
        return Wait::UntilAvailable;
    };
    let waited = Duration::try_from(now.duration_since(deleted_at)).unwrap_or_default();
    limit.checked_sub(waited).map_or(Wait::Abandon, Wait::For)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        api::child_sync::ClusterRef,
        rules::child_sync::marks::{ObjectRef, Origin},
    };

    fn desired(manifest: Value) -> DesiredChild {
        DesiredChild { target: ObjectRef::default(), manifest, hash: "wanted".into() }
    }

    /// A child that was written from the desired manifest, and of which we own these fields.
    fn child(owned: &[&str]) -> Child {
        let owned = owned.iter().map(|field| (format!("f:{field}"), json!({}))).collect();
        let origin = Some(Origin { hash: Some("wanted".into()), ..Origin::default() });
        Child { origin, ..Child::new(&ClusterRef::Hub, serde_json::from_value(json!({})).unwrap(), owned) }
    }

    #[test]
    fn a_child_that_was_written_from_another_manifest_is_outdated() {
        let live = json!({"a": 1});
        let older = Origin { hash: Some("older".into()), ..Origin::default() };
        for origin in [Some(older), Some(Origin::default()), None] {
            let child = Child { origin, ..child(&["a"]) };
            assert_eq!(child_state(&desired(live.clone()), &child, &live, None), ChildState::Outdated);
        }
    }

    #[test]
    fn after_a_restart_respelled_and_omitted_fields_need_no_write_and_edits_do() {
        let desired = desired(json!({"cpu": 0.1, "hostNetwork": false}));
        let state = |owned: &[&str], live| child_state(&desired, &child(owned), &live, None);
        assert!(matches!(state(&["cpu"], json!({"cpu": "100m"})), ChildState::InSync(_)));
        assert_eq!(state(&[], json!({"cpu": "200m"})), ChildState::Drifted);
        assert_eq!(state(&[], json!({})), ChildState::Drifted);
        assert_eq!(state(&["cpu"], json!({"cpu": "100m", "hostNetwork": true})), ChildState::Drifted);
    }

    #[test]
    fn a_removed_false_is_drift_and_one_that_the_server_drops_is_not() {
        let desired = desired(json!({"automount": false, "hostNetwork": false}));
        let stored = json!({"automount": false});
        let ChildState::InSync(baseline) = child_state(&desired, &child(&["automount"]), &stored, None) else {
            panic!("the child is as it was written");
        };
        let state = |owned: &[&str], live| child_state(&desired, &child(owned), live, Some(&baseline));
        assert_eq!(state(&["automount"], &stored), ChildState::InSync(baseline.clone()));
        assert_eq!(state(&[], &json!({})), ChildState::Drifted);
    }

    #[test]
    fn what_our_write_left_different_is_not_written_again_until_it_changes() {
        let desired = desired(json!({"unknown": 1, "cpu": 0.1}));
        let untracked = child(&[]);
        let stored = json!({"cpu": "100m"});
        let baseline = baseline_after_write(&desired, &untracked, &stored);
        let state = |live| child_state(&desired, &untracked, live, Some(&baseline));
        assert_eq!(state(&stored), ChildState::InSync(baseline.clone()));
        assert_eq!(state(&json!({"cpu": "200m"})), ChildState::Drifted);
    }

    #[test]
    fn only_a_deleted_parent_abandons_and_only_failing_clusters() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let limit = Some(Duration::from_secs(10));
        let down = UnavailableCluster { cluster: ClusterRef::Hub, cause: Unavailable::Down("refused".into()) };
        let both = [down.clone(), UnavailableCluster { cause: Unavailable::Paused, ..down }];
        assert_eq!(wait_for_clusters(&both[..1], Some(at(0)), limit, at(4)), Wait::For(Duration::from_secs(6)));
        assert_eq!(wait_for_clusters(&both[..1], Some(at(0)), limit, at(11)), Wait::Abandon);
        assert_eq!(wait_for_clusters(&both, Some(at(0)), limit, at(11)), Wait::UntilAvailable);
        assert_eq!(wait_for_clusters(&both[..1], None, limit, at(11)), Wait::UntilAvailable);
        assert_eq!(wait_for_clusters(&both[..1], Some(at(0)), None, at(11)), Wait::UntilAvailable);
    }
}
