//! Tests of which objects a prune deletes, and of when it waits for approval.

use std::collections::BTreeSet;

use super::{past::Past, *};
use crate::{
    api::delivery::HoldCause,
    delivery::{
        approval::Occasion,
        fixtures::{at, entry, live, owner},
        inventory::{EntryState, Inventory},
        live::LiveObject,
        plan::{MakeWay, Removal},
    },
};

struct Case {
    inventory: Inventory,
    found: Vec<Candidate>,
    neighbours: Neighbours,
    approvals: BTreeSet<String>,
    makes_way: Option<MakeWay>,
}

fn case(held: &[&str], dropped: &[&str]) -> Case {
    let dropped: Vec<_> = dropped.iter().map(|object| entry(object, EntryState::Dropped)).collect();
    let objects = held.iter().map(|object| entry(object, EntryState::Owned)).chain(dropped.clone()).collect();
    let found = dropped
        .into_iter()
        .map(|entry| Candidate { live: Some(live(&entry, "us")), entry, past: Past::default() })
        .collect();
    Case {
        inventory: Inventory { owner: owner("us"), objects, ..Inventory::default() },
        found,
        neighbours: Neighbours::default(),
        approvals: BTreeSet::new(),
        makes_way: None,
    }
}

impl Case {
    fn plan(&self) -> PrunePlan {
        let occasion = Occasion { revision: "new".into(), cause: HoldCause::Revision, at: at(1), only_for: None };
        let removal = Removal {
            entries: Vec::new(),
            deletes: true,
            occasion,
            postponed: None,
            makes_way: self.makes_way.clone(),
        };
        plan(&self.inventory, &self.found, &self.neighbours, &removal, &self.approvals)
    }

    fn approve(&mut self) {
        self.approvals.insert(self.plan().hold.unwrap().1.approval);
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
    assert_eq!(disposition(|live| live.marks.keep = true), Disposition::Keep);
    assert_eq!(disposition(|live| live.marks.suspended = true), Disposition::Suspended);
}

#[test]
fn an_object_that_is_wanted_under_another_name_stays() {
    let mut case = case(&["Event ns/a"], &["OldEvent ns/a"]);
    case.inventory.objects[0].applied = case.found[0].entry.applied.clone();
    assert_eq!(case.plan().dispositions, [Disposition::Release]);
}

#[test]
fn an_object_that_another_delivery_has_taken_without_a_write_is_let_go() {
    let mut case = case(&["A ns/a"], &["A ns/b"]);
    let objects = vec![entry("A ns/b", EntryState::Owned)];
    case.neighbours.inventories.push(Inventory { owner: owner("them"), objects, ..Inventory::default() });
    assert_eq!(case.plan().dispositions, [Disposition::Release]);
    case.neighbours.inventories[0].objects[0].applied = None;
    assert_eq!(case.plan().dispositions, [Disposition::HandOver]);
}

#[test]
fn an_object_that_joins_an_interrupted_prune_needs_its_own_approval() {
    let mut case = case(&[], &["A ns/a", "A ns/b", "A ns/c"]);
    case.approvals.insert("begun".into());
    case.found[..2].iter_mut().for_each(|it| it.entry.approved = Some("begun".into()));
    assert_eq!(case.plan().hold.unwrap().1.objects, ["A ns/c"]);
    case.approve();
    assert_eq!(case.plan().hold, None);
}

#[test]
fn half_may_go_but_not_more_and_new_objects_do_not_count() {
    assert_eq!(case(&["A ns/a"], &["A ns/b"]).plan().hold, None);
    assert!(case(&["A ns/a"], &["A ns/b", "A ns/c"]).plan().hold.unwrap().0.contains("2 of 3"));
    let mut replaced = case(&["A ns/a", "A ns/b"], &["A ns/c", "A ns/d"]);
    replaced.inventory.objects[..2].iter_mut().for_each(|entry| entry.added_since_prune = true);
    assert!(replaced.plan().hold.unwrap().0.contains("2 of 2"));
}

#[test]
fn a_namespace_a_claim_or_an_unknown_past_needs_approval() {
    for object in ["Namespace /gone", "PersistentVolumeClaim ns/data"] {
        assert!(case(&["A ns/a", "A ns/b"], &[object]).plan().hold.unwrap().0.contains(&object[..9]));
    }
    let mut restored = case(&["A ns/a", "A ns/b"], &["A ns/c"]);
    restored.inventory.unrecognised = true;
    assert!(restored.plan().hold.unwrap().0.contains("no record"));
}

#[test]
fn a_namespace_stays_while_anything_in_it_does() {
    assert_eq!(case(&["A ns/a"], &["Namespace /ns"]).plan().dispositions, [Disposition::Release]);
    let mut case = case(&[], &["Namespace /ns", "A ns/a"]);
    assert_eq!(case.plan().dispositions, [Disposition::Delete, Disposition::Delete]);
    let objects = vec![entry("A ns/a", EntryState::OwnedByOther)];
    case.neighbours.inventories.push(Inventory { owner: owner("them"), objects, ..Inventory::default() });
    assert_eq!(case.plan().dispositions, [Disposition::Release, Disposition::HandOver]);
}

#[test]
fn a_namespace_stays_for_an_object_that_was_kept_earlier() {
    let mut earlier = case(&["Namespace /ns"], &["Secret ns/kept"]);
    earlier.found[0].past.is_protected = true;
    let plan = earlier.plan();
    record(&mut earlier.inventory, &earlier.found, &plan);
    let mut later = case(&[], &["Namespace /ns"]);
    later.neighbours.kept = earlier.inventory.kept;
    assert_eq!(later.plan().dispositions, [Disposition::Release]);
}

#[test]
fn an_approval_covers_the_same_claims_beside_harmless_deletes_and_no_other_claim() {
    let staying = ["A ns/a", "A ns/b"];
    let mut canary = case(&staying, &["PersistentVolumeClaim ns/scratch"]);
    canary.approve();
    let is_held = |also| {
        let other = case(&staying, &["PersistentVolumeClaim ns/scratch", also]);
        Case { approvals: canary.approvals.clone(), ..other }.plan().hold.is_some()
    };
    assert_eq!(canary.plan().hold, None);
    assert!(!is_held("A ns/c"));
    assert!(is_held("PersistentVolumeClaim ns/data"));
}

#[test]
fn an_interrupted_prune_goes_on_for_as_long_as_its_approval_is_there() {
    let mut case = case(&[], &["PersistentVolumeClaim ns/a", "PersistentVolumeClaim ns/b"]);
    case.approve();
    let plan = case.plan();
    record_approval(&mut case.inventory, &case.found, &plan);
    case.found[0].live = None;
    case.found[1].entry = case.inventory.objects[1].clone();
    assert_eq!(case.plan().hold, None);
    case.approvals.clear();
    assert_eq!(case.plan().hold.unwrap().1.objects, ["PersistentVolumeClaim ns/b"]);
}

#[test]
fn an_object_whose_history_is_gone_needs_approval() {
    let mut case = case(&["A ns/a", "A ns/b"], &["A ns/c"]);
    case.found[0].past.is_unknown = true;
    assert_eq!(case.plan().hold.unwrap().1.cause, HoldCause::UnknownHistory);
}

#[test]
fn an_entry_stays_until_its_object_has_gone_or_is_released() {
    use Disposition::*;
    let mut case = case(&[], &["A ns/a", "A ns/b", "A ns/c", "A ns/d", "A ns/e", "A ns/f"]);
    let dispositions = vec![Gone, Release, HandOver, Suspended, Terminating, Delete];
    let plan = PrunePlan { dispositions, hold: None, approved_by: None };
    let mut left = |leaving_since| {
        case.inventory.leaving_since = leaving_since;
        record(&mut case.inventory, &case.found, &plan);
        case.inventory.objects.iter().map(|entry| entry.id.name.as_str()).collect::<String>()
    };
    assert_eq!(left(None), "cdef");
    assert_eq!(left(Some(jiff::Timestamp::UNIX_EPOCH)), "def");
}

#[test]
fn making_way_needs_an_approval_or_the_successors_recreate_annotation() {
    let hold = |may_recreate| {
        let mut case = case(&["Service ns/new", "A ns/a", "A ns/b"], &["Service ns/old"]);
        case.makes_way = Some(MakeWay { successor: case.inventory.objects[0].id.clone(), may_recreate });
        case.plan().hold.map(|(why, _)| why)
    };
    assert_eq!(hold(false).unwrap(), "it would delete Service ns/old before Service ns/new exists");
    assert_eq!(hold(true), None);
}
