//! Decides which unwanted objects may be deleted, and records the result. No I/O.

use std::collections::HashSet;

use crate::{
    api::delivery::{Reason, SUSPEND},
    delivery::{
        findings::{Findings, POLL_INTERVAL},
        inventory::{Entry, EntryState, Inventory, ObjectId},
        live::LiveObject,
    },
};

/// An entry that is no longer wanted, and its object as just read.
pub struct Candidate {
    pub entry: Entry,
    pub live: Option<LiveObject>,
}

/// What becomes of a candidate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposition {
    /// The object is absent, so the entry goes.
    Gone,
    /// The object stays and the entry goes: it has the `keep` annotation, is not ours, or contains something that
    /// stays.
    Release,
    /// The object and the entry stay until another Delivery takes the object.
    HandOver,
    /// The object and the entry stay until the `suspend` annotation is removed.
    Suspended,
    /// The object is being deleted. The entry stays until it has gone.
    Terminating,
    Delete,
}

#[derive(Debug, PartialEq, Eq)]
pub struct PrunePlan {
    /// One for each [`Candidate`].
    pub dispositions: Vec<Disposition>,
    /// Set while the deletes wait for an approval, with the reason why they need one.
    pub needs_approval_because: Option<String>,
}

/// Decides what becomes of each candidate. `others` are the member's other inventories. `wanted_by_others` are objects
/// that other Deliveries' revisions have, though their inventories may not say so yet.
pub fn plan(
    inventory: &Inventory,
    candidates: &[Candidate],
    others: &[Inventory],
    wanted_by_others: &HashSet<ObjectId>,
    is_approved: bool,
) -> PrunePlan {
    let unwanted: HashSet<&ObjectId> = candidates.iter().map(|candidate| &candidate.entry.id).collect();
    let wanted = || inventory.objects.iter().filter(|entry| !unwanted.contains(&entry.id));
    // A kind that has moved to another group has one object under two names.
    let wanted_uids: HashSet<&str> = wanted().filter_map(|entry| Some(entry.applied.as_ref()?.uid.as_str())).collect();
    let theirs =
        others.iter().flat_map(|other| [EntryState::Owned, EntryState::OwnedByOther].map(|it| other.in_state(it)));
    let claimed: HashSet<&ObjectId> = theirs.flatten().chain(wanted_by_others).collect();
    let disposition = |Candidate { entry, live }: &Candidate| match live {
        None => Disposition::Gone,
        Some(live) if !is_ours(inventory, entry, live) || wanted_uids.contains(&*live.metadata.uid) => {
            Disposition::Release
        }
        Some(live) if live.metadata.is_deleting() => Disposition::Terminating,
        Some(live) if entry.keep || live.marks.keep => Disposition::Release,
        Some(_) if claimed.contains(&entry.id) => Disposition::HandOver,
        Some(live) if live.marks.suspended => Disposition::Suspended,
        Some(_) => Disposition::Delete,
    };
    let mut dispositions: Vec<Disposition> = candidates.iter().map(disposition).collect();

    let stays = |disposition: &Disposition| {
        matches!(disposition, Disposition::Release | Disposition::HandOver | Disposition::Suspended)
    };
    let spared = candidates
        .iter()
        .zip(&dispositions)
        .filter(|(_, disposition)| stays(disposition))
        .map(|(candidate, _)| &candidate.entry);
    let staying: Vec<&Entry> = wanted().chain(spared).chain(others.iter().flat_map(|other| &other.objects)).collect();
    for (candidate, disposition) in candidates.iter().zip(&mut dispositions) {
        let id = &candidate.entry.id;
        if *disposition == Disposition::Delete
            && id.holds_other_data()
            && staying.iter().any(|entry| contains(id, entry))
        {
            *disposition = Disposition::Release;
        }
    }
    let deleted = candidates.iter().zip(&dispositions).filter(|(_, disposition)| **disposition == Disposition::Delete);
    let deleted: Vec<&Entry> = deleted.map(|(candidate, _)| &candidate.entry).collect();
    PrunePlan { needs_approval_because: approval_reason(inventory, &deleted).filter(|_| !is_approved), dispositions }
}

/// Whether this Delivery applied the live object. A copy that someone else created carries our label and annotation,
/// but not the UID that we recorded.
fn is_ours(inventory: &Inventory, entry: &Entry, live: &LiveObject) -> bool {
    entry.state != EntryState::OwnedByOther
        && live.is_marked_by(&inventory.owner)
        && entry.applied.as_ref().is_none_or(|applied| applied.uid == live.metadata.uid)
}

/// Whether deleting `container` would delete the object of `entry` too.
fn contains(container: &ObjectId, entry: &Entry) -> bool {
    match container.kind.as_str() {
        "Namespace" => entry.id.namespace == container.name,
        "CustomResourceDefinition" => container.name.split_once('.') == Some((&entry.plural, &entry.id.group)),
        _ => false,
    }
}

/// Why these deletes need approval. `None` if they need none.
fn approval_reason(inventory: &Inventory, deleted: &[&Entry]) -> Option<String> {
    if let Some(container) = deleted.iter().find(|entry| entry.id.holds_other_data()) {
        return Some(format!("it would delete {}", container.id));
    }
    let first = &deleted.first()?.id;
    if inventory.unrecognised {
        return Some(format!("it would delete {first}, from a revision that this hub has no record of"));
    }
    // Deleting over half of the objects needs approval. They are counted without the newly added ones too, or a
    // revision that replaces every object would seem to delete only half.
    [false, true].into_iter().find_map(|with_new| {
        let counts = |entry: &&Entry| entry.state != EntryState::OwnedByOther && (with_new || !entry.added_since_prune);
        let going = deleted.iter().copied().filter(counts).count();
        let all = inventory.objects.iter().filter(counts).count();
        (going * 2 > all).then(|| format!("it would delete {going} of {all} objects, {first} among them"))
    })
}

/// Removes the entries that are finished from `inventory`, and returns a finding for each that must wait.
pub fn record(inventory: &mut Inventory, candidates: &[Candidate], dispositions: &[Disposition]) -> Findings {
    let mut findings = Findings::default();
    let mut finished = HashSet::new();
    for (candidate, disposition) in candidates.iter().zip(dispositions) {
        let id = &candidate.entry.id;
        match disposition {
            Disposition::Gone | Disposition::Release => _ = finished.insert(id),
            // A withdrawal does not wait for the other Delivery.
            Disposition::HandOver if inventory.leaving_since.is_some() => _ = finished.insert(id),
            Disposition::HandOver => {
                findings.add(Reason::Contested, format!("{id} waits for another Delivery to take it over"));
                findings.requeue_in(POLL_INTERVAL);
            }
            Disposition::Suspended => findings.add(Reason::Suspended, format!("{id} is not pruned: it has {SUSPEND}")),
            Disposition::Terminating => findings.add(Reason::Pruning, format!("{id} is deleted and has not gone yet")),
            Disposition::Delete => {}
        }
    }
    inventory.objects.retain(|entry| !finished.contains(&entry.id));
    findings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::delivery::fixtures::{entry, live, owner};

    struct Case {
        inventory: Inventory,
        found: Vec<Candidate>,
        others: Vec<Inventory>,
    }

    fn case(held: &[&str], dropped: &[&str]) -> Case {
        let dropped: Vec<_> = dropped.iter().map(|object| entry(object, EntryState::Dropped)).collect();
        let objects = held.iter().map(|object| entry(object, EntryState::Owned)).chain(dropped.clone()).collect();
        let found = dropped.into_iter().map(|entry| Candidate { live: Some(live(&entry, "us")), entry }).collect();
        Case { inventory: Inventory { owner: owner("us"), objects, ..Inventory::default() }, found, others: Vec::new() }
    }

    impl Case {
        fn plan(&self) -> PrunePlan {
            plan(&self.inventory, &self.found, &self.others, &HashSet::new(), false)
        }
    }

    #[test]
    fn a_delete_needs_our_record_our_mark_and_the_same_object() {
        let disposition = |edit: fn(&mut LiveObject)| {
            let mut case = case(&["ConfigMap ns/a"], &["ConfigMap ns/b"]);
            edit(case.found[0].live.as_mut().unwrap());
            case.plan().dispositions[0]
        };
        assert_eq!(disposition(|_| {}), Disposition::Delete);
        assert_eq!(disposition(|live| live.marks.owner = None), Disposition::Release);
        assert_eq!(disposition(|live| live.marks.owner = Some(owner("them"))), Disposition::Release);
        assert_eq!(disposition(|live| live.metadata.uid = "a copy".into()), Disposition::Release);
        assert_eq!(disposition(|live| live.marks.keep = true), Disposition::Release);
        assert_eq!(disposition(|live| live.marks.suspended = true), Disposition::Suspended);
    }

    #[test]
    fn an_object_that_is_wanted_under_another_name_stays() {
        let mut case = case(&["Event ns/a"], &["OldEvent ns/a"]);
        case.inventory.objects[0].applied = case.found[0].entry.applied.clone();
        assert_eq!(case.plan().dispositions, [Disposition::Release]);
    }

    #[test]
    fn half_may_go_but_not_more_and_new_objects_do_not_count() {
        assert_eq!(case(&["A ns/a"], &["A ns/b"]).plan().needs_approval_because, None);
        assert!(case(&["A ns/a"], &["A ns/b", "A ns/c"]).plan().needs_approval_because.unwrap().contains("2 of 3"));
        let mut replaced = case(&["A ns/a", "A ns/b"], &["A ns/c", "A ns/d"]);
        replaced.inventory.objects[..2].iter_mut().for_each(|entry| entry.added_since_prune = true);
        assert!(replaced.plan().needs_approval_because.unwrap().contains("2 of 2"));
    }

    #[test]
    fn a_namespace_a_claim_or_an_unknown_past_needs_approval() {
        for object in ["Namespace /gone", "PersistentVolumeClaim ns/data"] {
            assert!(
                case(&["A ns/a", "A ns/b"], &[object]).plan().needs_approval_because.unwrap().contains(&object[..9])
            );
        }
        let mut restored = case(&["A ns/a", "A ns/b"], &["A ns/c"]);
        restored.inventory.unrecognised = true;
        assert!(restored.plan().needs_approval_because.unwrap().contains("no record"));
    }

    #[test]
    fn a_namespace_stays_while_anything_in_it_does() {
        assert_eq!(case(&["A ns/a"], &["Namespace /ns"]).plan().dispositions, [Disposition::Release]);
        let mut case = case(&[], &["Namespace /ns", "A ns/a"]);
        assert_eq!(case.plan().dispositions, [Disposition::Delete, Disposition::Delete]);
        let objects = vec![entry("A ns/a", EntryState::OwnedByOther)];
        case.others.push(Inventory { owner: owner("them"), objects, ..Inventory::default() });
        assert_eq!(case.plan().dispositions, [Disposition::Release, Disposition::HandOver]);
    }

    #[test]
    fn an_approval_lifts_the_hold_and_changes_no_disposition() {
        let case = case(&["A ns/a"], &["PersistentVolumeClaim ns/data"]);
        let approved = plan(&case.inventory, &case.found, &[], &HashSet::new(), true);
        assert_eq!(approved, PrunePlan { needs_approval_because: None, ..case.plan() });
    }

    #[test]
    fn an_entry_stays_until_its_object_has_gone_or_is_released() {
        use Disposition::*;
        let mut case = case(&[], &["A ns/a", "A ns/b", "A ns/c", "A ns/d", "A ns/e", "A ns/f"]);
        let dispositions = [Gone, Release, HandOver, Suspended, Terminating, Delete];
        let mut left = |leaving_since| {
            case.inventory.leaving_since = leaving_since;
            record(&mut case.inventory, &case.found, &dispositions);
            case.inventory.objects.iter().map(|entry| entry.id.name.clone()).collect::<String>()
        };
        assert_eq!(left(None), "cdef");
        assert_eq!(left(Some(jiff::Timestamp::UNIX_EPOCH)), "def");
    }
}
