//! What a member's objects need, and what its inventory must say before any of it is done. No I/O.

use std::collections::{HashMap, HashSet};

use super::{
    inventory::{Entry, Inventory, ObjectId, Owner, Standing},
    live::Live,
    placement::{Placed, Placement},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// It is as we left it.
    InSync,
    /// It has never had this content.
    Apply,
    /// It had this content, and was edited or deleted.
    Drifted,
    /// Someone asked for it to be left alone. `is_due` says that it has not had this content.
    Suspended { is_due: bool },
    /// It is being deleted, and can be created when it has gone.
    Terminating,
    /// It is this other Delivery's.
    Taken(Owner),
}

/// The objects that other Deliveries hold.
#[derive(Default)]
pub struct Holdings<'a>(HashMap<&'a ObjectId, Vec<&'a Owner>>);

impl<'a> Holdings<'a> {
    pub fn of(others: &'a [Inventory]) -> Self {
        let mut holdings = Self::default();
        for other in others {
            other.with_standing(Standing::Held).for_each(|id| holdings.0.entry(id).or_default().push(&other.owner));
        }
        holdings
    }
}

/// Whether the object is this Delivery's beyond doubt, so that no other inventory needs reading.
pub fn is_settled(owner: &Owner, entry: Option<&Entry>, live: Option<&Live>) -> bool {
    let is_anothers = live.is_some_and(|live| live.marks.owner.is_some() && !live.is_marked_by(owner));
    entry.is_some_and(|entry| entry.standing == Standing::Held) && !is_anothers
}

pub fn step(owner: &Owner, placed: &Placed, entry: Option<&Entry>, live: Option<&Live>, others: &Holdings<'_>) -> Step {
    let held = entry.filter(|entry| entry.standing == Standing::Held);
    // If two inventories hold it, as after a race through two Members, the mark on the object decides.
    let wins = |other: &&&Owner| held.is_none() || live.is_some_and(|live| live.is_marked_by(other));
    if let Some(other) = others.0.get(&placed.id).and_then(|holders| holders.iter().find(wins)) {
        return Step::Taken((*other).clone());
    }
    let applied = held.and_then(|entry| entry.applied.as_ref()).filter(|applied| applied.content == placed.item.digest);
    match (live, applied) {
        (Some(live), _) if live.marks.suspended => Step::Suspended { is_due: applied.is_none() },
        (live, Some(_)) if live.is_none_or(|live| live.metadata.is_deleting()) && expires(placed) => Step::InSync,
        (Some(live), _) if live.metadata.is_deleting() => Step::Terminating,
        (_, None) => Step::Apply,
        (Some(live), Some(applied))
            if live.is_marked_by(owner) && live.metadata.uid == applied.uid && live.marks.fields == applied.fields =>
        {
            Step::InSync
        }
        _ => Step::Drifted,
    }
}

/// A Job that asks to be removed when it has finished. Putting it back would run it again and again.
pub fn expires(placed: &Placed) -> bool {
    let asks = placed.item.desired.body()["spec"]["ttlSecondsAfterFinished"].is_number();
    asks && placed.id.group == "batch" && placed.id.kind == "Job"
}

/// The entries to store before taking `steps`: one for each placed object, in order, and then the dropped ones.
pub fn entries(before: &[Entry], placement: &Placement, steps: &[Step]) -> Vec<Entry> {
    let known: HashMap<&ObjectId, &Entry> = before.iter().map(|entry| (&entry.id, entry)).collect();
    let enter = |(placed, step): (&Placed, &Step)| {
        let known = known.get(&placed.id).filter(|entry| entry.standing != Standing::Claimed);
        let is_taken = matches!(step, Step::Taken(_));
        Entry {
            id: placed.id.clone(),
            api_version: placed.kind.api_version.clone(),
            plural: placed.kind.plural.clone(),
            standing: if is_taken { Standing::Claimed } else { Standing::Held },
            applied: known.and_then(|entry| entry.applied.clone()).filter(|_| !is_taken && *step != Step::Apply),
            keep: placed.item.is_kept(),
            fresh: !is_taken && known.is_none_or(|entry| entry.fresh),
            failed: !is_taken && *step != Step::Apply && known.is_some_and(|entry| entry.failed),
        }
    };
    let wanted: HashSet<&ObjectId> = placement.placed.iter().map(|placed| &placed.id).collect();
    let unwanted = before.iter().filter(|entry| !wanted.contains(&entry.id) && entry.standing != Standing::Claimed);
    // An object that could not be placed may be any of these.
    let give_up = |entry: &Entry| match placement.faults.is_empty() {
        true => Entry { standing: Standing::Dropped, ..entry.clone() },
        false => entry.clone(),
    };
    placement.placed.iter().zip(steps).map(enter).chain(unwanted.map(give_up)).collect()
}

#[cfg(test)]
pub(super) mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::{
        super::{inventory::Applied, live::Marks},
        *,
    };
    use crate::api::{
        Key, Metadata,
        capi::{SourceKind, SourceRef},
    };
    use crate::{
        apply::desired,
        sources::{Origin, RenderedObject},
    };

    pub fn owner(name: &str) -> Owner {
        Owner::new("hub", &Key::new("ns", name))
    }

    /// An entry whose object was applied, from `Kind namespace/name` or `Kind /name`.
    pub fn entry(object: &str, standing: Standing) -> Entry {
        let (kind, key) = object.split_once(' ').unwrap();
        let (namespace, name) = key.split_once('/').unwrap();
        let id = ObjectId { group: String::new(), kind: kind.into(), namespace: namespace.into(), name: name.into() };
        let applied = Applied { uid: object.into(), content: "content".into(), fields: "fields".into() };
        Entry { id, standing, applied: Some(applied), ..Entry::default() }
    }

    pub fn live(entry: &Entry, marked_by: &str) -> Live {
        let metadata = Metadata { uid: entry.applied.clone().unwrap().uid, ..Metadata::default() };
        Live { metadata, marks: Marks { owner: Some(owner(marked_by)), fields: "fields".into(), ..Marks::default() } }
    }

    fn placed(entry: &Entry, digest: &str) -> Placed {
        let source = SourceRef { kind: SourceKind::ConfigMap, name: "src".into() };
        let item = RenderedObject {
            desired: desired(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}})),
            origin: Origin { source, key: "a".into(), line: 1, template: false },
            digest: digest.into(),
        };
        Placed { item: Arc::new(item), id: entry.id.clone(), kind: Arc::new(entry.kind()), is_served: true }
    }

    #[test]
    fn a_change_of_content_is_told_from_drift() {
        let ours = entry("ConfigMap ns/a", Standing::Held);
        let step = |digest, edit: fn(&mut Live)| {
            let mut live = live(&ours, "us");
            edit(&mut live);
            step(&owner("us"), &placed(&ours, digest), Some(&ours), Some(&live), &Holdings::default())
        };
        assert_eq!(step("content", |_| {}), Step::InSync);
        assert_eq!(step("newer", |_| {}), Step::Apply);
        assert_eq!(step("content", |live| live.marks.fields.clear()), Step::Drifted);
        assert_eq!(step("content", |live| live.metadata.uid.clear()), Step::Drifted);
        assert_eq!(step("newer", |live| live.marks.suspended = true), Step::Suspended { is_due: true });
    }

    #[test]
    fn an_object_stays_with_its_holder_until_that_lets_go() {
        let held = entry("ConfigMap ns/a", Standing::Held);
        let step = |ours: Option<&Entry>, theirs, marked_by| {
            let objects = vec![Entry { standing: theirs, ..held.clone() }];
            let others = [Inventory { owner: owner("them"), objects, ..Inventory::default() }];
            step(&owner("us"), &placed(&held, "content"), ours, Some(&live(&held, marked_by)), &Holdings::of(&others))
        };
        assert_eq!(step(None, Standing::Held, "them"), Step::Taken(owner("them")));
        assert_eq!(step(None, Standing::Dropped, "them"), Step::Apply);
        assert_eq!(step(Some(&held), Standing::Held, "them"), Step::Taken(owner("them")));
        assert_eq!(step(Some(&held), Standing::Held, "us"), Step::InSync);
    }

    #[test]
    fn nothing_is_dropped_while_an_object_has_no_address() {
        let before = [entry("ConfigMap ns/a", Standing::Held), entry("ConfigMap ns/b", Standing::Held)];
        let mut placement = Placement { placed: vec![placed(&before[0], "newer")], faults: Vec::new() };
        let after = entries(&before, &placement, &[Step::Apply]);
        assert_eq!((&after[0].applied, after[1].standing), (&None, Standing::Dropped));
        placement.faults.push("unknown kind".into());
        assert_eq!(entries(&before, &placement, &[Step::Apply])[1].standing, Standing::Held);
    }
}
