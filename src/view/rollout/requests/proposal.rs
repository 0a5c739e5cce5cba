//! A request that is shown first and made later. It is made only if it would still do what was shown.

use super::{
    pause::pause,
    prune::PruneDecision,
    request::{CHANGED, CONFLICT_RETRIES, Request},
    revision::Rollout,
};
use crate::{
    api::delivery::APPROVE_PRUNE,
    rules::hash::sha256_hex,
    view::{
        Error,
        held::Held,
        rollout::{handle::DeliveryHandle, holds::Holds},
    },
};

#[derive(Clone, Debug)]
pub enum Action {
    ApproveStage(String),
    /// Approves the deletes that are held on this revision, and never any in advance.
    ApprovePrune(String),
    Pause,
    Resume,
    RollBack(String),
}

pub struct Proposal {
    /// The Delivery as it was read.
    pub holds: Holds,
    pub request: Request,
    pub deletes: Vec<Held>,
    /// Stands for what the request would do, and to which object.
    pub digest: String,
}

impl Proposal {
    /// Fails unless the Delivery's revision is still the `shown` one.
    pub async fn read(handle: &DeliveryHandle, action: &Action, shown: Option<&str>) -> Result<Self, Error> {
        let holds = match action {
            Action::ApprovePrune(_) => Holds::read(handle).await?,
            _ => Holds::of(handle.read().await?, None)?,
        };
        Self::of(holds, action, shown).map_err(|cause| handle.refusal(&cause))
    }

    /// Makes the request that had this `digest` when it was shown.
    pub async fn make(
        handle: &DeliveryHandle,
        action: &Action,
        shown: Option<&str>,
        digest: &str,
    ) -> Result<(), Error> {
        for _ in 0..CONFLICT_RETRIES {
            let Self { holds, request, digest: present, .. } = Self::read(handle, action, shown).await?;
            if present != digest {
                return Err(handle.refusal("this would no longer do what was shown; look again"));
            }
            if handle.try_annotate(&holds.delivery, request.annotation, request.value.as_deref(), false).await? {
                return Ok(());
            }
        }
        Err(handle.refusal(CHANGED))
    }

    fn of(holds: Holds, action: &Action, shown: Option<&str>) -> Result<Self, String> {
        let (delivery, status) = (&holds.delivery, &holds.status);
        if status.revision.as_deref() != shown {
            let [now, shown] = [status.revision.as_deref(), shown].map(|it| it.unwrap_or("none"));
            return Err(format!("its revision has changed from {shown} to {now} since it was shown; look again"));
        }
        let mut groups = Vec::new();
        let request = match action {
            Action::ApproveStage(stage) => Rollout::of(delivery)?.approve_stage(Some(stage))?,
            Action::RollBack(to) => Rollout::of(delivery)?.undo(Some(to))?,
            Action::Pause => pause(&delivery.metadata, true),
            Action::Resume => pause(&delivery.metadata, false),
            Action::ApprovePrune(revision) => {
                let decision =
                    PruneDecision::of(&holds, Some(revision)).and_then(|decision| match decision.groups[..] {
                        [] => Err(format!("no deletes are held on revision {revision}")),
                        _ => Ok(decision),
                    })?;
                let value = Some(decision.annotation(&holds)?);
                let warning = Some(decision.warnings.join("; ")).filter(|all| !all.is_empty());
                groups = decision.groups;
                Request { annotation: APPROVE_PRUNE, value, message: decision.message, warning }
            }
        };
        let about = [&delivery.metadata.uid, &request.message].into_iter().chain(&status.source_revision);
        let deletes = groups.iter().map(|group| format!("{:?}\n", group.deletes));
        let digest = sha256_hex(about.map(|part| format!("{part}\n")).chain(deletes));
        Ok(Self { deletes: Held::joined(&groups), request, digest, holds })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn propose(action: &Action, changes: &Value) -> Result<Proposal, String> {
        let history = ["c", "b", "a"].map(|revision| json!({"revision": revision, "since": ""}));
        let status = json!({"revision": "c", "sourceRevision": "c", "history": history});
        let mut delivery = json!({"metadata": {"uid": "1"}, "status": status});
        json_patch::merge(&mut delivery, changes);
        Proposal::of(Holds::of(serde_json::from_value(delivery).unwrap(), None).unwrap(), action, Some("c"))
    }

    fn holding(approvals: &[&str], object: &str) -> Value {
        let held = |approval| {
            json!({
                "approval": approval, "cause": "Unselected", "count": 1, "objects": [object], "memberCount": 1,
                "members": ["m"]
            })
        };
        json!({"status": {"held": approvals.iter().map(held).collect::<Value>()}})
    }

    #[test]
    fn every_action_fails_once_the_revision_has_changed() {
        use Action::*;
        for action in [ApproveStage("prod".into()), ApprovePrune("c".into()), Pause, Resume, RollBack("b".into())] {
            let refusal = propose(&action, &json!({"status": {"revision": "d"}})).err().unwrap();
            assert!(refusal.contains("changed from c to d"), "{refusal}");
        }
    }

    #[test]
    fn the_digest_changes_with_the_deletes_the_sources_and_the_object() {
        let digest = |action, changes| propose(action, &changes).unwrap().digest;
        let prune = Action::ApprovePrune("c".into());
        let shown = digest(&prune, holding(&["c/1"], "Namespace a"));
        assert_eq!(shown, digest(&prune, holding(&["c/1"], "Namespace a")));
        assert_ne!(shown, digest(&prune, holding(&["c/1"], "Namespace b")));
        assert_ne!(shown, digest(&prune, holding(&["c/1", "c/2"], "Namespace a")));
        let undo = Action::RollBack("b".into());
        let shown = digest(&undo, json!({}));
        assert_ne!(shown, digest(&undo, json!({"status": {"sourceRevision": "a"}})));
        assert_ne!(shown, digest(&undo, json!({"metadata": {"uid": "2"}})));
    }

    #[test]
    fn a_prune_is_never_approved_in_advance() {
        let refusal = propose(&Action::ApprovePrune("c".into()), &json!({})).err().unwrap();
        assert_eq!(refusal, "no deletes are held on revision c");
    }
}
