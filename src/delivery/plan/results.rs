//! Records the results of an [`ApplyPlan`]'s writes in its inventory and its findings.

use std::{collections::HashSet, sync::Arc, time::Duration};

use super::{
    apply::{Action, ApplyPlan},
    objects::{ObjectState, is_job_with_ttl},
    removal::{MakeWay, Removal},
};
use crate::{
    api::{Key, delivery::Reason},
    apply::{ApplyError, recreate::Obstacle},
    delivery::{
        findings::Findings,
        inventory::{Applied, EntryState, Inventory, ObjectId},
        observed::ObservedObject,
        write::Blocked,
    },
    rules::delivery::health::Health,
};

pub enum WriteResult {
    /// The object as it is now.
    Applied(Box<ObservedObject>),
    Blocked(Blocked),
    /// It has unknown fields, and was not sent. The caller reports those of all objects together.
    Refused,
    /// It was deleted in order to be created again, and has not gone yet.
    Terminating,
    Failed(ApplyError),
}

/// Records the write of the object at `index`.
pub fn record_write(plan: &mut ApplyPlan, index: usize, result: WriteResult) {
    let needs_approval = matches!(result, WriteResult::Blocked(Blocked::Immutable(_, Obstacle::HoldsData)));
    let held = needs_approval.then(|| plan.recreation(index)).flatten();
    let revision = Arc::make_mut(&mut plan.revision);
    let (object, found) = &mut revision.objects[index];
    let (reason, why) = match result {
        WriteResult::Applied(written) => {
            *found = *written;
            plan.inventory.objects[index].revised = false;
            plan.inventory.objects[index].applied = found.live.as_ref().map(|live| Applied {
                uid: live.metadata.uid.as_str().into(),
                content: object.rendered.digest.as_str().into(),
                fields: if object.rendered.is_applied_once() { "".into() } else { live.marks.fields.clone() },
                ignored: object.ignored.clone(),
            });
            let has_lost_marks = found.live.as_ref().is_some_and(|live| live.marks.owner.is_none());
            // The next reconcile starts a watch on a kind whose CRD exists now, or reports an object that no watch can see.
            if !object.is_served || (has_lost_marks && plan.objects[index].action == Action::Apply) {
                plan.findings.requeue_in(Duration::ZERO);
            }
            return;
        }
        WriteResult::Blocked(Blocked::Immutable(fields, _)) if held.is_some() => {
            (Reason::Immutable, format!("{fields} cannot be changed, so it must be deleted and created again"))
        }
        WriteResult::Blocked(Blocked::Immutable(fields, obstacle)) => {
            (Reason::Immutable, format!("{fields} cannot be changed; {obstacle}"))
        }
        WriteResult::Blocked(Blocked::Allocated(allocated)) => (Reason::ApplyFailed, allocated.to_string()),
        WriteResult::Blocked(Blocked::AllocatedToOurs(allocated)) => {
            let Key { namespace, name } = allocated.holder.clone();
            plan.in_the_way
                .push((ObjectId { namespace: namespace.into(), name: name.into(), ..object.id.clone() }, index));
            (Reason::ApplyFailed, allocated.to_string())
        }
        WriteResult::Refused => {
            plan.is_complete = false;
            found.health = Health::Healthy;
            return;
        }
        WriteResult::Terminating => (Reason::NotHealthyYet, "it is being deleted, to be created again".into()),
        WriteResult::Failed(error) => (Reason::ApplyFailed, error.to_string()),
    };
    match held {
        Some(held) => plan.findings.hold(reason, &object.describe(why), held),
        None => plan.findings.add(reason, object.describe(why)),
    }
    plan.findings.must_retry = true;
    plan.is_complete = false;
    // The health that was observed is that of the old content, which must not be reported as this revision's.
    found.health = Health::Healthy;
}

/// After the writes, adds a finding for each object that is faulty or not healthy.
pub fn assess_health(plan: &mut ApplyPlan) {
    let ApplyPlan { revision, inventory, objects, findings, .. } = plan;
    for fault in &revision.faults {
        findings.add(Reason::ApplyFailed, fault);
        findings.must_retry = true;
    }
    for (((object, found), planned), entry) in revision.objects.iter().zip(objects).zip(&mut inventory.objects) {
        // Its health is that of the old content, which the hooks may be about to mend.
        if planned.action == Action::AwaitHooks {
            continue;
        }
        if found.live.is_some() && entry.state == EntryState::Owned {
            entry.failed = is_job_with_ttl(object) && matches!(found.health, Health::Failed(_));
        } else if entry.failed {
            findings.add(Reason::Unhealthy, object.describe("it failed and was removed; change it to retry"));
        }
        if found.live.is_none() || matches!(planned.state, ObjectState::OwnedBy(_) | ObjectState::Terminating) {
            continue;
        }
        match &found.health {
            Health::Healthy => {}
            Health::Pending(why) => findings.add(Reason::NotHealthyYet, object.describe(why)),
            Health::Scaling(why) => findings.add(Reason::Scaling, object.describe(why)),
            Health::Failed(why) => findings.add(Reason::Unhealthy, object.describe(why)),
        }
    }
}

/// A finding for each object that `inventory` holds and one of `others` wants, so that both Deliveries report it.
pub fn contested_objects(inventory: &Inventory, others: &[Inventory]) -> Findings {
    let mut findings = Findings::default();
    for other in others {
        let held: HashSet<_> = inventory.in_state(EntryState::Owned).collect();
        for id in other.in_state(EntryState::OwnedByOther).filter(|id| held.contains(id)) {
            findings
                .add(Reason::Contested, format!("{id} is also in Delivery {}, and stays with this one", other.owner));
        }
    }
    findings
}

/// After the writes, what is to be pruned now. Under `prune: false`, the dropped entries go and their objects stay.
///
/// Nothing is pruned until the revision is complete, except for dropped objects that keep it from being so.
pub fn due_removal(plan: &mut ApplyPlan) -> Option<Removal> {
    if plan.revision.releases.iter().any(|prepared| prepared.release.awaits_hooks()) {
        return None;
    }
    let mut removal = plan.removal.clone();
    if !plan.is_complete {
        let is_dropped = |id: &ObjectId| plan.removal.entries.iter().any(|entry| entry.id == *id);
        let waiting: Vec<_> = plan.in_the_way.iter().filter(|(holder, _)| is_dropped(holder)).collect();
        let successor = |index: usize| &plan.revision.objects[index].0;
        removal.entries.retain(|entry| waiting.iter().any(|(holder, _)| *holder == entry.id));
        removal.makes_way = Some(MakeWay {
            successor: successor(waiting.first().filter(|_| removal.deletes)?.1).id.clone(),
            may_recreate: waiting.iter().all(|(_, index)| successor(*index).rendered.may_recreate()),
        });
    }
    if removal.entries.is_empty() {
        return None;
    }
    if !removal.deletes {
        plan.inventory.release_dropped();
        return None;
    }
    let Some(why) = removal.postponed.take() else { return Some(removal) };
    plan.findings.merge(why);
    None
}

/// Once no dropped entry is left, clears what the inventory kept for the guards of that prune.
pub fn finish_prune(inventory: &mut Inventory) {
    if inventory.objects.iter().all(|entry| entry.state != EntryState::Dropped) {
        inventory.unrecognised = false;
        inventory.renamed_at = None;
        inventory.releases.retain(|release| !release.is_dropped);
        inventory.objects.iter_mut().for_each(|entry| entry.added_since_prune = false);
    }
}
