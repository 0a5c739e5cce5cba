//! Finds the objects of a revision that the Delivery has no claim to, and turns them into faults.

use std::collections::{HashMap, hash_map::Entry};

use super::scope::{Scope, Stop};
use crate::{
    api::{
        delivery::{OWNER, Reason},
        member::DEFAULT_INVENTORY_NAMESPACE,
    },
    delivery::{
        findings::Findings,
        inventory::{self, EntryState, Inventory, ObjectId, Owner},
        observed::{ObservedObject, ObservedRevision},
        rights,
    },
    runtime::ApiError,
};

/// The objects that an inventory in another namespace holds, or may hold. The planner does not see such inventories.
pub async fn set_aside_held_elsewhere(
    scope: &Scope<'_>,
    own: Option<&Inventory>,
    observed: &mut ObservedRevision,
) -> Result<(), Stop> {
    let mut lists = HashMap::new();
    let mut held = HashMap::new();
    for (object, found) in &observed.objects {
        let Some((owner, namespace)) = holder_elsewhere(scope, own, &object.id, found) else { continue };
        if let Entry::Vacant(unread) = lists.entry(namespace) {
            unread.insert(match scope.cluster.client.list(&inventory::all(namespace)).await {
                Err(error) if error.suggests_outage() => return Err(Stop::Outage(error)),
                listed => listed.ok(),
            });
        }
        let may_hold = lists[namespace].as_ref().is_none_or(|secrets| {
            let mut theirs = secrets.iter().filter(|it| owner.is_named_by(&it.metadata)).map(Inventory::decode);
            theirs.any(|it| it.ok().is_none_or(|it| it.objects.iter().any(|entry| entry.id == object.id)))
        });
        if may_hold {
            let why = format!(
                "it belongs to Delivery {owner} through an inventory in namespace {namespace}; if that has gone, remove \
                 the object's annotation {OWNER}"
            );
            held.insert(object.id.clone(), why);
        }
    }
    set_aside(observed, &held);
    Ok(())
}

/// The Delivery and the namespace that an object's marks name, unless an inventory here accounts for them. Marks keep the
/// old namespace after a move.
fn holder_elsewhere<'a>(
    scope: &Scope<'_>,
    own: Option<&Inventory>,
    id: &ObjectId,
    found: &'a ObservedObject,
) -> Option<(&'a Owner, &'a str)> {
    let (marks, here) = (&found.live.as_ref()?.marks, &scope.cluster.inventories.namespace);
    let namespace = marks.inventory_namespace.as_deref().unwrap_or(DEFAULT_INVENTORY_NAMESPACE);
    let owner = marks.owner.as_ref().filter(|_| *namespace != **here)?;
    let is_known = if *owner == scope.desired.owner {
        let mut entries = own.iter().flat_map(|own| own.objects.iter().chain(&own.kept));
        entries.any(|entry| entry.id == *id && entry.state != EntryState::OwnedByOther)
    } else {
        scope.cluster.inventories.of(owner).is_some()
    };
    (!is_known).then_some((owner, namespace))
}

/// The objects that are not ours yet, and that `account` may not write.
pub async fn set_aside_forbidden(
    scope: &Scope<'_>,
    account: &str,
    observed: &mut ObservedRevision,
) -> Result<(), Stop> {
    let is_ours = |found: &ObservedObject| found.live.as_ref().is_some_and(|it| it.is_marked_by(&scope.desired.owner));
    let unclaimed = observed.objects.iter().filter(|(_, found)| !is_ours(found));
    let unclaimed = unclaimed.map(|(object, _)| ((*object.kind).clone(), object.id.clone())).collect();
    let missing = rights::missing(&scope.client, unclaimed).await.map_err(|error| match error {
        ApiError::CalledOff => Stop::Stale,
        error if error.suggests_outage() => Stop::Outage(error),
        error => {
            Stop::Blocked(Findings::of(Reason::ApplyFailed, format!("cannot act as {account}: {error}")).retrying())
        }
    })?;
    let why = |(id, right)| (id, format!("forbidden: {account} may not {right}"));
    set_aside(observed, &missing.into_iter().map(why).collect());
    Ok(())
}

fn set_aside(observed: &mut ObservedRevision, causes: &HashMap<ObjectId, String>) {
    for (object, _) in observed.objects.extract_if(.., |(object, _)| causes.contains_key(&object.id)) {
        observed.faults.extend(causes.get(&object.id).map(|why| object.describe(why)));
        observed.forbidden.push(object.id);
    }
}
