//! Decides what to do in one member. No I/O: the controller carries the plan out, and `diff` shows it.
//!
//! [`plan`] is called in a loop. While it needs something that has not been observed, it returns [`Plan::Read`]. The
//! caller reads that, adds it to [`Observed`], and calls again.

mod apply;
mod guards;
mod objects;
mod releases;
mod removal;
mod results;
mod revision;
#[cfg(test)]
mod tests;
mod withdraw;

pub use self::{
    apply::{Action, ApplyPlan, ObjectPlan},
    objects::{ObjectState, is_in_sync, is_simply_outdated},
    releases::may_run_hooks,
    removal::{MakeWay, Removal},
    results::{WriteResult, assess_health, contested_objects, due_removal, finish_prune, record_write},
    withdraw::{Next, WithdrawPlan},
};
use super::{
    desired::DesiredState,
    findings::Findings,
    history::StoredRevision,
    inventory::Inventory,
    observed::{Observed, OtherInventories},
};

pub enum Plan {
    /// Observe more, and plan again.
    Read(Read),
    /// Leave the member as it is, for these reasons.
    Blocked(Findings),
    /// Bring the member to a revision.
    Apply(ApplyPlan),
    /// Take the Delivery out of the member.
    Withdraw(WithdrawPlan),
    /// The Delivery is to leave the member, and has nothing there.
    Withdrawn,
}

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "it is matched at once, and never stored")]
pub enum Read {
    /// Render this revision and read its objects, into [`Observed::revision`]. The findings say why it is this one.
    Revision(StoredRevision, Findings),
    /// Set [`OtherInventories::Cached`].
    CachedInventories,
    /// Set [`OtherInventories::Live`]. If the list shows that our own inventory has changed, start again.
    LiveInventories,
}

/// `stored` is the Delivery's inventory in the cluster, if it has one.
pub fn plan(desired: &DesiredState, stored: Option<&Inventory>, observed: &Observed) -> Plan {
    let empty = Inventory::empty(&desired.owner);
    // An inventory that was copied from another cluster says nothing about this one.
    let inventory = stored.filter(|stored| stored.is_of(&observed.identity)).unwrap_or(&empty);
    if !desired.withdraws_from(&observed.member) {
        return plan_selected(desired, inventory, observed);
    }
    if stored.is_none() && observed.may_have_inventory && !observed.other_inventories.are_live() {
        Plan::Read(Read::LiveInventories)
    } else if stored.is_none() || observed.previous_member.is_some() {
        // An inventory that names another Member is that Member's to withdraw.
        Plan::Withdrawn
    } else {
        Plan::Withdraw(withdraw::plan(desired, inventory, observed))
    }
}

fn plan_selected(desired: &DesiredState, inventory: &Inventory, observed: &Observed) -> Plan {
    if let Some(findings) = guards::duplicate(desired, observed).or_else(|| guards::ahead_of_hub(desired, inventory)) {
        return Plan::Blocked(findings);
    }
    let Some(revision) = &observed.revision else {
        return match revision::choose(desired, inventory, observed) {
            (Some(chosen), findings) => Plan::Read(Read::Revision(chosen, findings)),
            (None, findings) => Plan::Blocked(findings),
        };
    };
    if matches!(observed.other_inventories, OtherInventories::Unread) && !objects::are_all_ours(inventory, revision) {
        return Plan::Read(Read::CachedInventories);
    }
    let plan = apply::plan(desired, inventory, observed, revision);
    // A lagging watch could miss that the other Delivery still holds the object.
    if !observed.other_inventories.are_live() && apply::takes_over(desired, &plan) {
        return Plan::Read(Read::LiveInventories);
    }
    Plan::Apply(plan)
}
