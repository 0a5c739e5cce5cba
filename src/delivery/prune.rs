//! Deletes what a Delivery no longer wants, in the reverse of the order that applied it.
//!
//! A delete needs an inventory entry, our mark on the object as just read, and a precondition on that very version.
//! Anything that cannot be read stops the whole prune. [`plan`] decides, with no I/O.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{
    inventory::{Entry, Inventory, ObjectId, Standing},
    live::Live,
};
use crate::{
    api::{Key, Kind},
    apply::order,
    runtime::{ApiError, Client},
};

const CONCURRENCY: usize = 8;

/// An entry that is no longer wanted, and its object as just read.
pub struct Found {
    pub entry: Entry,
    pub live: Option<Live>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// The object is absent, so the entry goes.
    Gone,
    /// The object stays and the entry goes: it is kept, is not ours, or holds something that stays.
    Release,
    /// Both stay until another Delivery takes the object.
    HandOver,
    /// Both stay until the annotation is removed.
    Suspended,
    Terminating,
    Delete,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Plan {
    /// One for each [`Found`].
    pub fates: Vec<Fate>,
    /// Why the deletes need approval.
    pub guard: Option<String>,
}

/// `others` are the member's other inventories, and `awaited` is what other Deliveries are about to claim.
pub fn plan(inventory: &Inventory, found: &[Found], others: &[Inventory], awaited: &HashSet<ObjectId>) -> Plan {
    let unwanted: HashSet<&ObjectId> = found.iter().map(|found| &found.entry.id).collect();
    let wanted = || inventory.objects.iter().filter(|entry| !unwanted.contains(&entry.id));
    // A kind that has moved to another group has one object under two names.
    let wanted_uids: HashSet<&str> = wanted().filter_map(|entry| Some(entry.applied.as_ref()?.uid.as_str())).collect();
    let theirs = others.iter().flat_map(|other| [Standing::Held, Standing::Claimed].map(|it| other.with_standing(it)));
    let claimed: HashSet<&ObjectId> = theirs.flatten().chain(awaited).collect();
    let fate = |Found { entry, live }: &Found| match live {
        None => Fate::Gone,
        Some(live) if !is_ours(inventory, entry, live) || wanted_uids.contains(&*live.metadata.uid) => Fate::Release,
        Some(live) if live.metadata.is_deleting() => Fate::Terminating,
        Some(live) if entry.keep || live.marks.keep => Fate::Release,
        Some(_) if claimed.contains(&entry.id) => Fate::HandOver,
        Some(live) if live.marks.suspended => Fate::Suspended,
        Some(_) => Fate::Delete,
    };
    let mut fates: Vec<Fate> = found.iter().map(fate).collect();

    let stays = |fate: &Fate| matches!(fate, Fate::Release | Fate::HandOver | Fate::Suspended);
    let spared = found.iter().zip(&fates).filter(|(_, fate)| stays(fate)).map(|(found, _)| &found.entry);
    let staying: Vec<&Entry> = wanted().chain(spared).chain(others.iter().flat_map(|other| &other.objects)).collect();
    for (found, fate) in found.iter().zip(&mut fates) {
        let id = &found.entry.id;
        if *fate == Fate::Delete && id.is_precious() && staying.iter().any(|entry| contains(id, entry)) {
            *fate = Fate::Release;
        }
    }
    let doomed = found.iter().zip(&fates).filter(|(_, fate)| **fate == Fate::Delete);
    Plan { guard: guard(inventory, &doomed.map(|(found, _)| &found.entry).collect::<Vec<_>>()), fates }
}

/// A copy that someone else created carries our marks, but not the UID that we recorded.
fn is_ours(inventory: &Inventory, entry: &Entry, live: &Live) -> bool {
    entry.standing != Standing::Claimed
        && live.is_marked_by(&inventory.owner)
        && entry.applied.as_ref().is_none_or(|applied| applied.uid == live.metadata.uid)
}

fn contains(container: &ObjectId, entry: &Entry) -> bool {
    match container.kind.as_str() {
        "Namespace" => entry.id.namespace == container.name,
        "CustomResourceDefinition" => container.name.split_once('.') == Some((&entry.plural, &entry.id.group)),
        _ => false,
    }
}

fn guard(inventory: &Inventory, doomed: &[&Entry]) -> Option<String> {
    if let Some(precious) = doomed.iter().find(|entry| entry.id.is_precious()) {
        return Some(format!("it would delete {}", precious.id));
    }
    let first = &doomed.first()?.id;
    if inventory.unrecognised {
        return Some(format!("it would delete {first}, from a revision that this hub has no record of"));
    }
    // New objects do not count as survivors, or replacing everything would pass for half.
    [false, true].into_iter().find_map(|with_fresh| {
        let counts = |entry: &&Entry| entry.standing != Standing::Claimed && (with_fresh || !entry.fresh);
        let (going, all) =
            (doomed.iter().copied().filter(counts).count(), inventory.objects.iter().filter(counts).count());
        (going * 2 > all).then(|| format!("it would delete {going} of {all} objects, {first} among them"))
    })
}

/// A call about one object that failed.
#[derive(Debug, thiserror::Error)]
#[error("{id}: {error}")]
pub struct PruneError {
    pub id: ObjectId,
    pub error: ApiError,
}

/// Reads the objects of `entries` live.
pub async fn find(member: &Client, entries: Vec<Entry>) -> Result<Vec<Found>, PruneError> {
    let find = |mut entry: Entry| async move {
        match read(member, &mut entry).await {
            Ok(live) => Ok(Found { entry, live }),
            Err(error) => Err(PruneError { id: entry.id, error }),
        }
    };
    stream::iter(entries).map(find).buffered(CONCURRENCY).try_collect().await
}

/// An unknown kind is no absent object. It may be served in another version; only a deleted CRD has none left.
async fn read(member: &Client, entry: &mut Entry) -> Result<Option<Live>, ApiError> {
    let unknown = match Live::read(member, &entry.kind(), &entry.id.key()).await {
        Err(error) if error.is_unknown_kind() && !entry.id.group.is_empty() => error,
        result => return result,
    };
    let group = match member.get_path::<Value>(format!("/apis/{}", entry.id.group)).await {
        Err(error) if error.code() == Some(404) => Value::Null,
        group => group?,
    };
    for version in group["versions"].as_array().into_iter().flatten().filter_map(|it| it["groupVersion"].as_str()) {
        let kind = Kind { api_version: version.into(), ..entry.kind() };
        match Live::read(member, &kind, &entry.id.key()).await {
            Err(error) if error.is_unknown_kind() => {}
            result => {
                entry.api_version = kind.api_version;
                return result;
            }
        }
    }
    let crd = Key::cluster_scoped(format!("{}.{}", entry.plural, entry.id.group));
    match member.get::<IgnoredAny>(&Kind::of::<CustomResourceDefinition>(), &crd).await? {
        Some(_) => Err(unknown),
        None => Ok(None),
    }
}

/// Deletes wave by wave, and moves each [`Fate::Delete`] on to `Gone` or `Terminating`.
///
/// It stops at a wave that has not gone, since its finalizers may need what comes next, such as their controller.
pub async fn delete(member: &Client, found: &[Found], fates: &mut [Fate]) -> Result<(), PruneError> {
    let class = |index: &usize| order::class(&found[*index].entry.id.group, &found[*index].entry.id.kind);
    let mut going: Vec<usize> =
        (0..found.len()).filter(|&index| matches!(fates[index], Fate::Delete | Fate::Terminating)).collect();
    going.sort_by_key(|index| class(index).0);
    going.reverse();
    let waves: Vec<Vec<usize>> = going.chunk_by(|a, b| class(a) == class(b)).map(<[_]>::to_vec).collect();
    for wave in waves {
        let due: Vec<usize> = wave.iter().copied().filter(|&index| fates[index] == Fate::Delete).collect();
        let delete = |index: usize| async move { (index, delete_one(member, &found[index]).await) };
        let mut failure = None;
        for (index, result) in stream::iter(due).map(delete).buffered(CONCURRENCY).collect::<Vec<_>>().await {
            match result {
                Ok(fate) => fates[index] = fate,
                Err(error) => failure = Some(PruneError { id: found[index].entry.id.clone(), error }),
            }
        }
        failure.map_or(Ok(()), Err)?;
        if wave.iter().any(|&index| fates[index] == Fate::Terminating) {
            break;
        }
    }
    Ok(())
}

async fn delete_one(member: &Client, Found { entry, live }: &Found) -> Result<Fate, ApiError> {
    let Some(live) = live else { return Ok(Fate::Gone) };
    member.delete(&entry.kind(), &live.metadata).await.map_err(ApiError::without_values)?;
    let owner = live.marks.owner.clone().unwrap_or_default();
    tracing::info!(delivery = %owner, object = %entry.id, uid = live.metadata.uid, "pruned");
    let after = Live::read(member, &entry.kind(), &entry.id.key()).await?;
    Ok(if after.is_some_and(|after| after.metadata.uid == live.metadata.uid) { Fate::Terminating } else { Fate::Gone })
}

#[cfg(test)]
mod tests {
    use super::{
        super::plan::tests::{entry, live, owner},
        *,
    };

    struct Case {
        inventory: Inventory,
        found: Vec<Found>,
        others: Vec<Inventory>,
    }

    fn case(held: &[&str], dropped: &[&str]) -> Case {
        let dropped: Vec<_> = dropped.iter().map(|object| entry(object, Standing::Dropped)).collect();
        let objects = held.iter().map(|object| entry(object, Standing::Held)).chain(dropped.clone()).collect();
        let found = dropped.into_iter().map(|entry| Found { live: Some(live(&entry, "us")), entry }).collect();
        Case { inventory: Inventory { owner: owner("us"), objects, ..Inventory::default() }, found, others: Vec::new() }
    }

    impl Case {
        fn plan(&self) -> Plan {
            plan(&self.inventory, &self.found, &self.others, &HashSet::new())
        }
    }

    #[test]
    fn a_delete_needs_our_record_our_mark_and_the_same_object() {
        let fate = |edit: fn(&mut Live)| {
            let mut case = case(&["ConfigMap ns/a"], &["ConfigMap ns/b"]);
            edit(case.found[0].live.as_mut().unwrap());
            case.plan().fates[0]
        };
        assert_eq!(fate(|_| {}), Fate::Delete);
        assert_eq!(fate(|live| live.marks.owner = None), Fate::Release);
        assert_eq!(fate(|live| live.marks.owner = Some(owner("them"))), Fate::Release);
        assert_eq!(fate(|live| live.metadata.uid = "a copy".into()), Fate::Release);
        assert_eq!(fate(|live| live.marks.keep = true), Fate::Release);
        assert_eq!(fate(|live| live.marks.suspended = true), Fate::Suspended);
    }

    #[test]
    fn an_object_that_is_wanted_under_another_name_stays() {
        let mut case = case(&["Event ns/a"], &["OldEvent ns/a"]);
        case.inventory.objects[0].applied = case.found[0].entry.applied.clone();
        assert_eq!(case.plan().fates, [Fate::Release]);
    }

    #[test]
    fn half_may_go_but_not_more_and_new_objects_do_not_count() {
        assert_eq!(case(&["A ns/a"], &["A ns/b"]).plan().guard, None);
        assert!(case(&["A ns/a"], &["A ns/b", "A ns/c"]).plan().guard.unwrap().contains("2 of 3"));
        let mut replaced = case(&["A ns/a", "A ns/b"], &["A ns/c", "A ns/d"]);
        replaced.inventory.objects[..2].iter_mut().for_each(|entry| entry.fresh = true);
        assert!(replaced.plan().guard.unwrap().contains("2 of 2"));
    }

    #[test]
    fn a_namespace_a_claim_or_an_unknown_past_needs_approval() {
        for object in ["Namespace /gone", "PersistentVolumeClaim ns/data"] {
            assert!(case(&["A ns/a", "A ns/b"], &[object]).plan().guard.unwrap().contains(&object[..9]));
        }
        let mut restored = case(&["A ns/a", "A ns/b"], &["A ns/c"]);
        restored.inventory.unrecognised = true;
        assert!(restored.plan().guard.unwrap().contains("no record"));
    }

    #[test]
    fn a_namespace_stays_while_anything_in_it_does() {
        assert_eq!(case(&["A ns/a"], &["Namespace /ns"]).plan().fates, [Fate::Release]);
        let mut case = case(&[], &["Namespace /ns", "A ns/a"]);
        assert_eq!(case.plan().fates, [Fate::Delete, Fate::Delete]);
        let objects = vec![entry("A ns/a", Standing::Claimed)];
        case.others.push(Inventory { owner: owner("them"), objects, ..Inventory::default() });
        assert_eq!(case.plan().fates, [Fate::Release, Fate::HandOver]);
    }
}
