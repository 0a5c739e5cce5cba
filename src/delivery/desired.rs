//! What a Delivery asks of its members. The rollout half of the controller makes it, and the member half acts on it.

use std::{collections::BTreeSet, sync::Arc};

use super::{history::StoredRevision, inventory::Owner, live, members::LabeledMember};
use crate::{
    api::{Metadata, delivery::RESTORED},
    rules::delivery::{Annotations, Policy},
    runtime::Client,
};

/// Identifies one spec of one Delivery within this process. It changes with the spec, and when deletion begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Epoch(pub u64);

pub struct DesiredState {
    pub epoch: Epoch,
    /// The Delivery's metadata.
    pub metadata: Metadata,
    pub owner: Owner,
    pub policy: Arc<Policy>,
    pub annotations: Annotations,
    /// Newest first. The first is the target.
    pub history: Vec<StoredRevision>,
    /// False while a source is missing, empty or broken. Nothing is pruned then.
    pub sources_are_usable: bool,
    /// `None` if every member may take the target at once.
    pub rollout: Option<Arc<RolloutProgress>>,
}

/// How far a staged rollout has come.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RolloutProgress {
    /// The Members that may move to the target.
    pub admitted: BTreeSet<String>,
    /// For each stage, the revision for a member that has none yet and is not admitted.
    pub for_new_members: Vec<Option<String>>,
}

impl DesiredState {
    /// The revision that all members are to reach.
    pub fn target(&self) -> Option<&StoredRevision> {
        self.history.first()
    }

    pub fn stored(&self, revision: &str) -> Option<&StoredRevision> {
        self.history.iter().find(|stored| stored.name == revision)
    }

    /// `None` while the Member's labels are unknown.
    pub fn selects(&self, member: &LabeledMember) -> Option<bool> {
        member.matches(&self.policy.spec.member_selector)
    }

    /// As [`Self::selects`]. Unknown labels count as selected, so that they never cause a withdrawal.
    pub fn may_select(&self, member: &LabeledMember) -> bool {
        self.selects(member) != Some(false)
    }

    pub fn withdraws_from(&self, member: &LabeledMember) -> bool {
        self.metadata.is_deleting() || !self.may_select(member)
    }

    /// The revision that the rollout lets a member move to now. `is_new` says that it has none yet.
    pub fn allowed_revision(&self, member: &LabeledMember, is_new: bool) -> Option<&StoredRevision> {
        let Some(rollout) = self.rollout.as_ref().filter(|rollout| !rollout.admitted.contains(member.name())) else {
            return self.target();
        };
        let stage = self.policy.rollout.as_ref()?.stage_of(member.labels.as_ref()?);
        self.stored(rollout.for_new_members.get(stage)?.as_deref()?).filter(|_| is_new)
    }

    /// A client for the delivered objects: with our field manager, and as the ServiceAccount if there is one.
    pub fn client_for(&self, member: &LabeledMember, connection: &Client) -> Client {
        let account = member.member.acting_user(self.policy.spec.service_account.as_ref());
        connection.with_field_manager(&live::field_manager(self.owner.hub())).impersonating(account.as_deref())
    }

    /// Whether the user has confirmed that this hub, at `revision`, may overwrite what it has no record of.
    pub fn approves_restore(&self, revision: &str) -> bool {
        self.annotations.approved_stages(revision).contains(&RESTORED)
    }

    /// Whether a member would do the same under `self` as under `earlier`, apart from the rollout's progress.
    pub fn asks_the_same_as(&self, earlier: &Self) -> bool {
        self.epoch == earlier.epoch
            && self.annotations == earlier.annotations
            && self.sources_are_usable == earlier.sources_are_usable
            && self.target() == earlier.target()
            && self.history.iter().all(|stored| earlier.stored(&stored.name).is_some())
    }
}
