//! What a Delivery asks of its members. The rollout half of the controller makes it, and the member half acts on it.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use jiff::{SignedDuration, Timestamp};

use super::{history::StoredRevision, inventory::Owner, live, members::LabeledMember, notes::AutomaticRollback};
use crate::{
    api::{
        Metadata,
        delivery::{MemberDelivery, RESTORED, State},
    },
    rules::delivery::{Annotations, Policy, Rollback, rollout},
    runtime::Client,
};

/// How long after a revision has become current its sources are read again, before anything is pruned for it. An edit
/// of several objects reaches the hub one object at a time, and the first of them can make a revision of its own.
const STILL_FOR: SignedDuration = SignedDuration::from_secs(5);
/// A revision that became current further in the future than this was stamped by a clock that was wrong.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(1);

/// How long from `now` until the sources count as still, for a revision that became current at `since`.
pub fn until_still(since: Timestamp, now: Timestamp) -> Option<Duration> {
    let age = now.duration_since(since);
    (-CLOCK_SKEW..STILL_FOR).contains(&age).then(|| (STILL_FOR - age).unsigned_abs())
}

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
    /// When the sources were last read.
    pub sources_read_at: Timestamp,
    pub rollback: RollbackState,
    /// The `approval` of each group of deletes that may go ahead.
    pub approvals: BTreeSet<String>,
    /// The Delivery was deleted with `--cascade=orphan`, so its objects stay whatever `onWithdraw` says.
    pub orphans: bool,
    /// `None` if every member may take the target at once.
    pub rollout: Option<Arc<RolloutProgress>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RollbackState {
    #[default]
    None,
    /// The target is the revision that a rollback names.
    InForce,
    /// A rollback names a revision that is not stored. The target may be the rejected one, so no member moves.
    Unresolved,
}

/// How far a staged rollout has come.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RolloutProgress {
    /// The Members that may move to the target.
    pub admitted: BTreeSet<String>,
    /// The Members that have their turn, and wait for a window.
    pub awaiting_window: BTreeSet<String>,
    /// For each stage, the revision for a member that has none yet and is not admitted.
    pub for_new_members: Vec<Option<String>>,
    /// How many stages, from the first, have their turn or have had it.
    pub open_stages: usize,
}

impl RolloutProgress {
    pub fn of(plan: &rollout::Plan) -> Self {
        Self {
            admitted: plan.admitted.clone(),
            awaiting_window: plan.awaiting_window.clone(),
            for_new_members: plan.for_new_members.clone(),
            open_stages: plan.open_stages(),
        }
    }
}

impl DesiredState {
    /// The revision that all members are to reach.
    pub fn target(&self) -> Option<&StoredRevision> {
        self.history.first()
    }

    pub fn stored(&self, revision: &str) -> Option<&StoredRevision> {
        self.history.iter().find(|stored| stored.name == revision)
    }

    /// What the Delivery's status and inventories call a Member.
    pub fn name_of<'a>(&self, member: &'a LabeledMember) -> &'a str {
        member.name_from(&self.metadata.namespace)
    }

    /// `None` while the labels of the Member or its Namespace are unknown.
    pub fn selects(&self, member: &LabeledMember) -> Option<bool> {
        member.is_selected_by(&self.metadata.namespace, &self.policy.spec)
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
        if self.rollback == RollbackState::Unresolved {
            return None;
        }
        let Some(rollout) = self.rollout.as_ref().filter(|rollout| !rollout.admitted.contains(self.name_of(member)))
        else {
            return self.target();
        };
        let stage = member.stage_in(self.policy.rollout.as_ref()?)?;
        self.stored(rollout.for_new_members.get(stage)?.as_deref()?).filter(|it| is_new && !self.rejects(&it.name))
    }

    /// Whether a member with this `status` has yet to get a revision that it may take now, and has not failed at that.
    pub fn is_due_in(&self, member: &LabeledMember, status: Option<&MemberDelivery>) -> bool {
        let present = status.and_then(|it| it.revision.as_deref());
        let failed_at = status.filter(|it| it.state == State::Failed).and_then(|it| it.target.as_deref());
        let allowed = self.allowed_revision(member, present.is_none());
        allowed.is_some_and(|allowed| ![present, failed_at].contains(&Some(&*allowed.name)))
    }

    /// The target, if the rollout would let a member move to it but for a window.
    pub fn revision_awaiting_window(&self, member: &LabeledMember) -> Option<&StoredRevision> {
        self.target()
            .filter(|_| self.rollout.as_ref().is_some_and(|it| it.awaiting_window.contains(self.name_of(member))))
    }

    /// Whether its rollout stands still, whatever the members report.
    pub fn is_frozen(&self) -> bool {
        self.annotations.paused || self.metadata.is_deleting() || self.rollback == RollbackState::Unresolved
    }

    /// Whether a rollback leads away from a revision. A member that has it takes no more of it, and prunes nothing.
    pub fn rejects(&self, revision: &str) -> bool {
        match self.rollback {
            RollbackState::None => false,
            RollbackState::InForce => self.target().is_some_and(|target| target.name != revision),
            RollbackState::Unresolved => self.annotations.rollback.as_ref().is_some_and(|it| it.from == revision),
        }
    }

    /// The revision that `onFailure` has left, and its note of that, while the annotation still asks for the same.
    pub fn automatic_rollback(&self) -> Option<(&str, &AutomaticRollback)> {
        let Rollback { from, to } = self.annotations.rollback.as_ref()?;
        let note = self.stored(from)?.notes.rollback.as_deref()?;
        (note.to == *to && self.target()?.name == *to).then_some((from, note))
    }

    /// Whether it is a member's turn to take the target. One that is queued behind `maxUnavailable` has its turn too.
    pub fn is_target_due(&self, member: &LabeledMember) -> bool {
        let staged = self.rollout.as_ref().zip(self.policy.rollout.as_ref());
        self.rollback != RollbackState::Unresolved
            && staged.is_none_or(|(rollout, strategy)| {
                rollout.admitted.contains(self.name_of(member))
                    || member.stage_in(strategy).is_none_or(|stage| stage < rollout.open_stages)
            })
    }

    /// Whether both have the same target, which became current at the same time.
    pub fn has_same_target_as(&self, other: &Self) -> bool {
        self.target().map(|it| (&it.name, it.since)) == other.target().map(|it| (&it.name, it.since))
    }

    /// The ServiceAccount that it acts as in a member, if it has one.
    pub fn account_in(&self, member: &LabeledMember) -> Option<String> {
        member.member.acting_user(self.policy.spec.service_account.as_ref())
    }

    /// A client for the delivered objects: with our field manager, and as the ServiceAccount if there is one.
    pub fn client_for(&self, member: &LabeledMember, connection: &Client) -> Client {
        let account = self.account_in(member);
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
            && self.rollback == earlier.rollback
            && self.approvals == earlier.approvals
            && self.orphans == earlier.orphans
            && self.has_same_target_as(earlier)
            && self.history.iter().all(|stored| earlier.stored(&stored.name).is_some())
    }
}
