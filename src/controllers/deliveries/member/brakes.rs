//! Stops a reconcile's writes as soon as the hub's watches show that they are no longer wanted.
//!
//! The brakes read the watches, and not only the desired state, so they do not wait for the rollout half.

use std::sync::Arc;

use super::state::MemberHalf;
use crate::{
    api::{Key, Metadata},
    delivery::{desired::DesiredState, members::LabeledMember},
    rules::delivery::Annotations,
    runtime::Brake,
};

/// Each is [latching](Brake::latching).
pub struct Brakes {
    /// For the inventory, which may still record what was done under a plan that has been called off.
    pub inventory: Brake,
    pub objects: Brake,
    /// For a prune, in addition to `objects`. An edit that has not been read yet may want the objects back.
    pub prune: Brake,
}

/// What a reconcile's plan was made from.
struct Premises {
    half: Arc<MemberHalf>,
    desired: Arc<DesiredState>,
    member: Arc<LabeledMember>,
    delivery_key: Key,
    member_key: Key,
}

impl Brakes {
    pub fn new(half: &Arc<MemberHalf>, desired: &Arc<DesiredState>, member: &Arc<LabeledMember>) -> Self {
        let premises = Arc::new(Premises {
            half: half.clone(),
            desired: desired.clone(),
            member: member.clone(),
            delivery_key: desired.metadata.key(),
            member_key: member.key(),
        });
        let latching = |is_on: fn(&Premises) -> bool| {
            let premises = premises.clone();
            Brake::latching(move || is_on(&premises))
        };
        Self {
            inventory: latching(|premises| premises.is_paused() || premises.is_relocating()),
            objects: latching(|premises| premises.is_paused() || premises.still_hold() != Some(true)),
            prune: latching(Premises::has_unread_edit),
        }
    }
}

impl Premises {
    fn is_paused(&self) -> bool {
        let hub = &self.half.hub;
        hub.delivery(&self.delivery_key).is_some_and(|delivery| Annotations::of(&delivery.metadata).paused)
            || hub.member(&self.member_key).is_some_and(|it| it.is_paused(hub.cluster_of(&it).as_deref()))
    }

    /// `None` if the Delivery or the Member has gone.
    fn still_hold(&self) -> Option<bool> {
        let Self { half, desired, member, delivery_key: key, member_key } = self;
        let latest_member = half.hub.member(member_key)?;
        let latest = half.published(key)?.desired?;
        Some(
            asks_for_the_same(&half.hub.delivery(key)?.metadata, desired)
                && latest.has_same_target_as(desired)
                && latest.orphans == desired.orphans
                && latest_member.member.spec == member.member.spec
                && (Arc::ptr_eq(&latest_member, member) || desired.selects(&latest_member) == desired.selects(member)),
        )
    }

    fn is_relocating(&self) -> bool {
        let latest = self.half.hub.member(&self.member_key);
        latest.is_some_and(|it| it.member.spec.inventory_namespace != self.member.member.spec.inventory_namespace)
    }

    fn has_unread_edit(&self) -> bool {
        self.half.published(&self.delivery_key).is_none_or(|published| !published.is_current)
    }
}

/// Whether the Delivery has the spec and the rollback of `desired`, and has lost none of its approvals of deletes.
fn asks_for_the_same(delivery: &Metadata, desired: &DesiredState) -> bool {
    let Annotations { rollback, approve_prune, .. } = Annotations::of(delivery);
    delivery.uid == desired.metadata.uid
        && delivery.generation == desired.metadata.generation
        && rollback == desired.annotations.rollback
        && desired.annotations.approve_prune.iter().all(|approval| approve_prune.contains(approval))
}
