//! Small values for the tests of planners.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    desired::{DesiredState, Epoch, RollbackState},
    history::StoredRevision,
    inventory::{Applied, Entry, EntryState, ObjectId, Owner},
    live::{LiveObject, Marks},
    members::LabeledMember,
};
use crate::{
    api::{Key, Metadata},
    clusters::Member,
    rules::delivery::{Annotations, policy},
};

pub fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

pub fn owner(name: &str) -> Owner {
    Owner::new("hub", &Key::new("ns", name))
}

/// The Delivery `us`, with `spec` merged into a minimal one. `history` is newest first, with the oldest at second 1.
pub fn desired(spec: &Value, history: &[&str]) -> DesiredState {
    let stored = |(index, name): (usize, &&str)| StoredRevision {
        name: (*name).into(),
        since: at((history.len() - index) as i64),
        ..StoredRevision::default()
    };
    DesiredState {
        epoch: Epoch(1),
        metadata: Metadata { namespace: "ns".into(), ..Metadata::default() },
        owner: owner("us"),
        policy: Arc::new(policy(spec).unwrap()),
        annotations: Annotations::default(),
        history: history.iter().enumerate().map(stored).collect(),
        sources_are_usable: true,
        sources_read_at: at(1000),
        rollback: RollbackState::None,
        approvals: BTreeSet::new(),
        orphans: false,
        rollout: None,
    }
}

/// A Member that [`desired`] selects, or does not.
pub fn member(name: &str, is_selected: bool) -> Arc<LabeledMember> {
    let labels = json!({"a": if is_selected { "b" } else { "other" }});
    let object = json!({
        "metadata": {"namespace": "ns", "name": name, "labels": labels},
        "spec": {"kubeconfigSecretRef": {"name": name}},
    });
    LabeledMember::new(Member::of(Arc::new(serde_json::from_value(object).unwrap())).unwrap(), None)
}

/// An entry whose object was applied, from `Kind namespace/name` or `Kind /name`.
pub fn entry(object: &str, state: EntryState) -> Entry {
    let (kind, key) = object.split_once(' ').unwrap();
    let (namespace, name) = key.split_once('/').unwrap();
    let id = ObjectId { group: "".into(), kind: kind.into(), namespace: namespace.into(), name: name.into() };
    let applied =
        Applied { uid: object.into(), content: "content".into(), fields: "fields".into(), ignored: Vec::new() };
    Entry { id, state, applied: Some(applied), ..Entry::default() }
}

/// The object of an [`entry`], as it was applied.
pub fn live(entry: &Entry, marked_by: &str) -> LiveObject {
    let metadata = Metadata { uid: entry.applied.clone().unwrap().uid.into(), ..Metadata::default() };
    LiveObject { metadata, marks: Marks { owner: Some(owner(marked_by)), fields: "fields".into(), ..Marks::default() } }
}
