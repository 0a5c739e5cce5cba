//! Approving a stage, and rolling back. Each names a revision in an annotation, and so never covers a later one.

use super::request::Request;
use crate::{
    api::{
        Object,
        delivery::{
            APPROVE_STAGE, Approval, DeliverySpec, DeliveryStatus, RESTORED, ROLLBACK, Reason, RevisionOutcome,
        },
    },
    delivery::rollback::way_back,
    rules::delivery::Annotations,
};

/// The Delivery as it was read, from which a request is worked out.
pub struct Rollout {
    spec: DeliverySpec,
    status: DeliveryStatus,
    requests: Annotations,
    pub revision: String,
}

impl Rollout {
    pub fn of(delivery: &Object) -> Result<Self, String> {
        let spec = delivery.spec().map_err(|error| error.to_string())?;
        let status: DeliveryStatus = delivery.status().map_err(|error| error.to_string())?;
        let revision = status.revision.clone().ok_or("it has no revision yet")?;
        Ok(Self { spec, status, requests: Annotations::of(&delivery.metadata), revision })
    }

    fn holds_deletes(&self) -> bool {
        !self.status.held.is_empty() || self.status.problems.iter().any(|problem| problem.reason == Reason::PruneHeld)
    }

    pub fn approve_stage(&self, named: Option<&str>) -> Result<Request, String> {
        let stages = self.spec.rollout.iter().flat_map(|rollout| &rollout.stages);
        let manual: Vec<_> =
            stages.filter(|it| it.approval == Some(Approval::Manual)).map(|it| it.name.as_str()).collect();
        let choices = match manual.as_slice() {
            [] => "it has no manual stage".into(),
            _ => format!("pass --stage with one of {}", manual.join(", ")),
        };
        let stage = match (named, self.status.stage.as_deref().filter(|stage| manual.contains(stage))) {
            (Some(named), _) if named == RESTORED || manual.contains(&named) => named,
            (Some(named), _) => return Err(format!("{named} is no manual stage; {choices}")),
            (None, Some(current)) => current,
            (None, None) if self.holds_deletes() => {
                return Err("no stage waits, but a prune does; pass --prune".into());
            }
            (None, None) => return Err(format!("no stage waits for approval; {choices}")),
        };
        let mut approved = self.requests.approved_stages(&self.revision);
        approved.extend(Some(stage).filter(|stage| !approved.contains(stage)));
        Ok(Request {
            annotation: APPROVE_STAGE,
            value: Some(format!("{}/{}", self.revision, approved.join(","))),
            message: format!("stage {stage} is approved for revision {}", self.revision),
            warning: None,
        })
    }

    pub fn undo(&self, named: Option<&str>) -> Result<Request, String> {
        let current = self.revision.as_str();
        let status = &self.status;
        let rejected = self.requests.rollback.as_ref().map(|rollback| rollback.from.as_str());
        let source = status.source_revision.as_deref().or(rejected).unwrap_or(current);
        let stored = || status.history.iter().map(|entry| entry.revision.as_str());
        let choices = || format!("pass --to-revision with one of {}", stored().collect::<Vec<_>>().join(", "));
        let to = match named {
            Some(named) if named == source || stored().any(|stored| stored == named) => named,
            Some(named) => return Err(format!("it has no revision {named}; {}", choices())),
            // A second undo would pick the revision that the first one rejected.
            None if source != current => return Err(format!("it is already rolled back to {current}; {}", choices())),
            None if stored().count() < 2 => return Err("it has no earlier revision".into()),
            None => way_back(status).ok_or_else(|| format!("every earlier revision has failed; {}", choices()))?,
        };
        let message = match to == source {
            true => format!("follows its sources, at revision {to}"),
            false => format!("rolling back to revision {to}, until its sources change"),
        };
        let has_failed =
            status.history.iter().any(|it| it.revision == to && it.outcome == Some(RevisionOutcome::Failed));
        let warning = has_failed.then(|| format!("revision {to} has failed before, or was rolled back"));
        Ok(Request { annotation: ROLLBACK, value: (to != source).then(|| format!("{source}/{to}")), message, warning })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn rollout(changes: &Value) -> Rollout {
        let history = ["c", "b", "a"].map(|revision| json!({"revision": revision, "since": ""}));
        let mut status = json!({"revision": "c", "sourceRevision": "c", "history": history});
        json_patch::merge(&mut status, changes);
        Rollout::of(&serde_json::from_value(json!({"status": status})).unwrap()).unwrap()
    }

    #[test]
    fn undo_passes_over_a_revision_that_was_halted_too() {
        let to = |changes| rollout(&changes).undo(None).unwrap().value.unwrap();
        assert_eq!(to(json!({})), "c/b");
        assert_eq!(to(json!({"stages": [{"revision": "b"}, {"revision": "a"}]})), "c/a");
        assert_eq!(to(json!({"stages": [{"revision": "c"}]})), "c/b");
    }

    #[test]
    fn a_second_undo_never_returns_to_the_rejected_revision_unasked() {
        let rolled_back = rollout(&json!({"revision": "b"}));
        assert!(rolled_back.undo(None).unwrap_err().contains("already rolled back to b"));
        assert_eq!(rolled_back.undo(Some("a")).unwrap().value.unwrap(), "c/a");
        assert_eq!(rolled_back.undo(Some("c")).unwrap().value, None);
    }

    #[test]
    fn the_sources_revision_ends_a_rollback_even_if_it_is_not_stored() {
        let rolled_back = rollout(&json!({"sourceRevision": "d"}));
        assert_eq!(rolled_back.undo(Some("d")).unwrap().value, None);
        assert!(rolled_back.undo(Some("e")).unwrap_err().contains("no revision e"));
    }

    #[test]
    fn a_held_prune_is_never_approved_by_default() {
        let held = rollout(&json!({"problems": [{"member": "m", "reason": "PruneHeld", "message": ""}]}));
        assert!(held.approve_stage(None).unwrap_err().contains("pass --prune"));
    }
}
