//! Compares one object of a revision with its inventory entry and its live state.

use std::collections::HashMap;

use crate::apply::{filled, may_drop_service_account};
use crate::delivery::{
    inventory::{Entry, EntryState, Inventory, ObjectId, Owner},
    live::LiveObject,
    observed::ObservedRevision,
    resolve::ResolvedObject,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ObjectState {
    /// The object has this content, and has not drifted.
    InSync,
    /// This content has not been applied to the object yet.
    Outdated,
    /// This content was applied, and someone has edited or deleted the object since.
    Drifted,
    /// It has the `suspend` annotation.
    Suspended { is_outdated: bool },
    /// It is being deleted, and can be created when it has gone.
    Terminating,
    /// Another Delivery holds it.
    OwnedBy(Owner),
}

/// Which other Deliveries hold each object.
#[derive(Default)]
pub struct OtherOwners<'a>(HashMap<&'a ObjectId, Vec<&'a Owner>>);

impl<'a> OtherOwners<'a> {
    pub fn of(others: &'a [Inventory]) -> Self {
        let mut other_owners = Self::default();
        for other in others {
            other.in_state(EntryState::Owned).for_each(|id| other_owners.0.entry(id).or_default().push(&other.owner));
        }
        other_owners
    }
}

/// Whether the inventory holds every object and none has another Delivery's mark. No other inventory matters then.
pub fn are_all_ours(inventory: &Inventory, revision: &ObservedRevision) -> bool {
    let entries = inventory.by_id();
    revision.objects.iter().all(|(object, observed)| {
        entries.get(&object.id).is_some_and(|entry| entry.state == EntryState::Owned)
            && !observed.live.as_ref().is_some_and(|live| live.is_marked_by_another(&inventory.owner))
    })
}

/// Whether an object is as we left it. If a watch shows that it is, it need not be read from the API server.
pub fn is_in_sync(owner: &Owner, object: &ResolvedObject, entry: &Entry, live: &LiveObject) -> bool {
    state(owner, object, Some(entry), Some(live), &OtherOwners::default()) == ObjectState::InSync
}

/// Whether an object is as we left it, and one plain apply gives it new content. If a watch shows that, a precondition on
/// the apply does the work of a read.
pub fn is_simply_outdated(owner: &Owner, object: &ResolvedObject, entry: &Entry, live: &LiveObject) -> bool {
    state(owner, object, Some(entry), Some(live), &OtherOwners::default()) == ObjectState::Outdated
        && entry.state == EntryState::Owned
        && entry.applied.as_ref().is_some_and(|applied| applied.uid == live.metadata.uid)
        && live.is_marked_by(owner)
        && live.is_written_only_by(owner.hub())
        && object.ignored.is_empty()
        && !may_drop_service_account(object.rendered.desired.body())
        && !filled::depends_on_live(object.rendered.desired.body())
}

pub fn state(
    owner: &Owner,
    object: &ResolvedObject,
    entry: Option<&Entry>,
    live: Option<&LiveObject>,
    others: &OtherOwners<'_>,
) -> ObjectState {
    let held = entry.filter(|entry| entry.state == EntryState::Owned);
    // If two inventories hold it, as after a race through two Members, the mark on the object decides.
    let wins = |other: &&&Owner| held.is_none() || live.is_some_and(|live| live.is_marked_by(other));
    if let Some(other) = others.0.get(&object.id).and_then(|other_owners| other_owners.iter().find(wins)) {
        return ObjectState::OwnedBy((*other).clone());
    }
    let applied =
        held.and_then(|entry| entry.applied.as_ref()).filter(|applied| applied.content == object.rendered.digest);
    match (live, applied) {
        (Some(live), _) if live.marks.suspended => ObjectState::Suspended { is_outdated: applied.is_none() },
        (live, Some(_)) if live.is_none_or(|live| live.metadata.is_deleting()) && is_job_with_ttl(object) => {
            ObjectState::InSync
        }
        (Some(live), _) if live.metadata.is_deleting() => ObjectState::Terminating,
        (Some(_), _) if object.rendered.is_applied_once() => ObjectState::InSync,
        (_, None) => ObjectState::Outdated,
        (Some(live), Some(applied))
            if live.is_marked_by(owner)
                && live.metadata.uid == applied.uid
                && (live.marks.fields == applied.fields || live.marks.has_lost_nothing)
                && applied.ignored.iter().all(|path| object.ignored.contains(path)) =>
        {
            ObjectState::InSync
        }
        _ => ObjectState::Drifted,
    }
}

/// Kubernetes deletes such a Job when it has finished. Creating it again would run it again and again.
pub fn is_job_with_ttl(object: &ResolvedObject) -> bool {
    let has_ttl = object.rendered.desired.body()["spec"]["ttlSecondsAfterFinished"].is_number();
    has_ttl && object.id.group == "batch" && object.id.kind == "Job"
}
