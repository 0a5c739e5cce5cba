//! The annotations with which users approve, roll back and pause a Delivery.

use crate::api::{
    Metadata, capi,
    delivery::{APPROVE_PRUNE, APPROVE_STAGE, ROLLBACK},
    marks,
};

/// What the user asks for in a Delivery's annotations. A malformed value asks for nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Annotations {
    /// The approved revision, and its approved stages as a comma-separated list.
    pub approve_stage: Option<(String, String)>,
    /// The revision whose prune has been approved.
    pub approve_prune: Option<String>,
    /// The revision to leave, and the one to return to.
    pub rollback: Option<(String, String)>,
    pub paused: bool,
}

impl Annotations {
    pub fn of(delivery: &Metadata) -> Self {
        let pair = |key| delivery.annotation(key)?.trim().split_once('/').map(|(a, b)| (a.into(), b.into()));
        let pauses = [marks::PAUSED, capi::PAUSED, capi::DELETE_FOR_MOVE];
        Self {
            approve_stage: pair(APPROVE_STAGE),
            approve_prune: delivery.annotation(APPROVE_PRUNE).map(|revision| revision.trim().into()),
            rollback: pair(ROLLBACK),
            paused: pauses.iter().any(|key| delivery.annotations.contains_key(*key)),
        }
    }

    pub fn approved_stages(&self, revision: &str) -> Vec<&str> {
        let approval = self.approve_stage.iter().filter(|(approved, _)| approved == revision);
        approval.flat_map(|(_, stages)| stages.split(',')).collect()
    }

    pub fn approves_prune(&self, revision: &str) -> bool {
        self.approve_prune.as_deref() == Some(revision)
    }
}
