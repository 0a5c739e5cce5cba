//! Detects drift from `managedFields`, for Deliveries and children alike.
//!
//! The set of fields that we own shrinks when someone edits or removes one of them. It stays the same when status, a
//! scale or anyone's other fields change. So an object has drifted if its manifest names a field that we have lost.
//!
//! Our own write can leave some fields lost, such as those that the server drops. A Delivery tells these from drift by
//! the digest in its inventory. A ChildSync has no inventory, and remembers a [`Baseline`].

mod digest;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use json_patch::jsonptr::{PointerBuf, Token};
use serde_json::{Value, json};

pub use self::digest::owned_fields_digest;
use super::{
    field_set::{has_key, item_key},
    filled,
    ownership::{Fields, Ownership},
};
use crate::api::kind::group_of;

/// How many fields a message names.
const NAMED_FIELDS: usize = 3;
const SUGGESTED_FIELDS: usize = 8;
/// Groups whose objects are stored as Go structs, which lose every empty list and the empty fields listed below.
const BUILT_IN_GROUPS: [&str; 7] =
    ["", "apps", "autoscaling", "batch", "policy", "networking.k8s.io", "rbac.authorization.k8s.io"];
/// The commonest such fields. One that is missing here costs a dry run after a restart.
const OMITTED_IF_EMPTY: &str = "annotations labels data nodeSelector limits requests hostNetwork hostPID hostIPC hostPort \
    paused minReadySeconds initialDelaySeconds readOnly subPath stdin tty value publishNotReadyAddresses";
/// Maps whose keys are the user's. They do store an empty value.
const STRING_MAPS: [&str; 7] =
    ["annotations", "labels", "data", "binaryData", "nodeSelector", "matchLabels", "selector"];

/// The fields that `manager` owns, for [`lost_fields`]. A node without children is a value that it owns whole.
pub fn owned_fields(object: &Value, manager: &str) -> Fields {
    let ownership = Ownership::of(object, manager);
    let others = ownership.others();
    let mut ours = ownership.ours();
    // Applying a Secret's `stringData` overwrites those keys of `data` without taking them from their owner.
    if let (Some(Value::Object(data)), Some(Value::Object(plain))) =
        (ours.get_mut("f:data"), others.get("f:stringData"))
    {
        data.retain(|key, _| !plain.contains_key(key));
        data.insert(".".into(), json!({}));
    }
    mark_emptied(&mut ours, &others);
    ours
}

/// A map or list whose last entry was taken from us has no children, like an atomic one. This gives it a `.` child.
fn mark_emptied(ours: &mut Fields, others: &Fields) {
    for (step, ours) in ours {
        let (Value::Object(ours), Some(Value::Object(others))) = (ours, others.get(step)) else { continue };
        if ours.is_empty() && !others.is_empty() {
            ours.insert(".".into(), json!({}));
        }
        mark_emptied(ours, others);
    }
}

/// A field that a manifest names, and that we do not own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LostField {
    path: Vec<Step>,
    /// A digest of its wanted and its live value. It is not stable between builds.
    values: u64,
    difference: Difference,
    /// A part of it certainly differs, and is the better thing to name.
    holds_certain: bool,
    /// The wanted value, if it is an empty one and the field is absent.
    absent_empty: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Step {
    Field(String),
    /// A position in the live list. A key would be a value, and may come from a Secret.
    Item(usize),
}

/// Whether the live value differs from the manifest's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Difference {
    None,
    /// An empty value is absent, or a value has more in it. That may be the server's doing.
    Possible,
    Certain,
}

impl LostField {
    fn under(mut self, step: Step) -> Self {
        self.path.insert(0, step);
        self
    }

    fn digest(&self) -> u64 {
        digest((&self.path, self.values))
    }

    fn differs(&self) -> bool {
        self.difference != Difference::None
    }

    /// Whether a built-in kind would not store the wanted value, so that its absence is no drift.
    fn is_never_stored(&self) -> bool {
        match (&self.absent_empty, self.path.as_slice()) {
            (Some(Value::Array(_)), _) => true,
            (Some(_), [.., Step::Field(parent), _]) if STRING_MAPS.contains(&parent.as_str()) => false,
            (Some(_), [.., Step::Field(name)]) => OMITTED_IF_EMPTY.split(' ').any(|omitted| omitted == name),
            _ => false,
        }
    }

    /// The path, as in `spec.ports[0].name`.
    fn name(&self) -> String {
        let step = |step: &Step| match step {
            Step::Field(name) => format!(".{name}"),
            Step::Item(position) => format!("[{position}]"),
        };
        self.path.iter().map(step).collect::<String>().trim_start_matches('.').into()
    }

    /// Whether an entry of `managedFields` has this field, a part of it, or an atomic value that holds it.
    fn is_in(&self, entry: &Value, live: &Value) -> bool {
        let mut node = &entry["fieldsV1"];
        let mut live = live;
        for step in &self.path {
            (node, live) = match step {
                Step::Field(name) => (&node[format!("f:{name}")], &live[name]),
                Step::Item(position) => {
                    let mut items = node.as_object().into_iter().flatten();
                    let item =
                        items.find(|(step, _)| item_key(step).is_some_and(|key| is_key_of(&key, &live[position])));
                    (item.map_or(&Value::Null, |(_, node)| node), &live[position])
                }
            };
            if node.as_object().is_some_and(Fields::is_empty) {
                return true;
            }
        }
        node.is_object()
    }
}

/// The fields of `manifest` that `live` has lost, given the [`owned_fields`] of its writer.
///
/// A field that we own is never compared, so defaults and respelled values do not count. Nor do those that a controller
/// fills in.
pub fn lost_fields(manifest: &Value, live: &Value, owned: &Fields) -> Vec<LostField> {
    let root = Field { wanted: &filled::claimed(manifest, live), live, owned: Some(owned) };
    // Nobody owns the fields that identify an object.
    let metadata = root.entry("metadata").lost_in_entries(|name| !matches!(name, "name" | "namespace"));
    let mut lost = root.lost_in_entries(|name| !matches!(name, "apiVersion" | "kind" | "metadata"));
    lost.extend(metadata.into_iter().map(|field| field.under(Step::Field("metadata".into()))));
    lost
}

/// Who took which fields of `manifest` from `manager`, as in "changed by kubectl-edit in data.level". `None` if it has
/// lost none. `live` must have its `managedFields`.
pub fn describe(manifest: &Value, live: &Value, manager: &str) -> Option<String> {
    let mut lost = lost_fields(manifest, live, &owned_fields(live, manager));
    lost.retain(|field| !field.holds_certain);
    let entries = live["metadata"]["managedFields"].as_array().into_iter().flatten();
    let mut others: Vec<&Value> = entries.filter(|entry| entry["manager"] != manager).collect();
    others.sort_by_key(|entry| entry["time"].as_str());
    let writer_of = |field: &LostField| others.iter().copied().rfind(|entry| field.is_in(entry, live));
    let rank = |field: &LostField| (field.differs(), writer_of(field).is_some(), field.difference);
    let plainest = lost.iter().max_by_key(|field| rank(field))?;
    let writer = writer_of(plainest);
    let alike = lost.iter().filter(|field| rank(field) == rank(plainest) && writer_of(field) == writer);
    let mut names: Vec<String> = alike.map(LostField::name).collect();
    names.dedup();
    let more = if names.len() > NAMED_FIELDS { " and more" } else { "" };
    names.truncate(NAMED_FIELDS);
    // Kubernetes does not record who removed a field.
    let by = match (writer, others.iter().rfind(|entry| entry["subresource"] != "status")) {
        (Some(writer), _) => format!(" by {}", writer_name(writer)),
        (None, Some(last)) => format!(", probably by {},", writer_name(last)),
        (None, None) => " by an unrecorded writer".into(),
    };
    Some(format!("changed{by} in {}{more}", names.join(", ")))
}

/// The JSON Pointers of the first few fields of `manifest` that `manager` has lost, and that have another value in `live`.
pub fn differing_paths(manifest: &Value, live: &Value, manager: &str) -> Vec<String> {
    let mut lost = lost_fields(manifest, live, &owned_fields(live, manager));
    lost.retain(|field| field.differs() && !field.holds_certain && !field.is_never_stored());
    let plainest = lost.iter().map(|field| field.difference).max();
    let token = |step: &Step| match step {
        Step::Field(name) => Token::new(name.clone()),
        Step::Item(position) => Token::from(*position),
    };
    let pointer = |field: &LostField| PointerBuf::from_tokens(field.path.iter().map(token)).to_string();
    let mut paths: Vec<_> = lost.iter().filter(|field| Some(field.difference) == plainest).map(pointer).collect();
    paths.dedup();
    paths.truncate(SUGGESTED_FIELDS);
    paths
}

fn writer_name(entry: &Value) -> String {
    let manager = entry["manager"].as_str().unwrap_or_default();
    entry["subresource"].as_str().map_or_else(|| manager.into(), |part| format!("{manager} (through /{part})"))
}

/// The lost fields, with their values, of an object that a write would not change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Baseline(Box<[u64]>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    InSync,
    /// Only a dry run can tell.
    Unsure,
    Drifted,
}

impl Baseline {
    pub fn of(lost: &[LostField]) -> Self {
        let mut digests: Box<[u64]> = lost.iter().filter(|field| field.differs()).map(LostField::digest).collect();
        digests.sort_unstable();
        Self(digests)
    }
}

/// Judges the `lost` fields of `live`. After a restart there is no `baseline`.
pub fn verdict(lost: &[LostField], live: &Value, baseline: Option<&Baseline>) -> Verdict {
    // At its first generation, an object's content is as the server stored it from our create.
    let is_as_created = |field: &LostField| {
        live["metadata"]["generation"] == 1
            && field.difference == Difference::Possible
            && field.path.first() != Some(&Step::Field("metadata".into()))
    };
    let is_built_in = live["apiVersion"].as_str().is_some_and(|it| BUILT_IN_GROUPS.contains(&group_of(it)));
    let is_excused = |field: &&LostField| match baseline {
        _ if is_built_in && field.is_never_stored() => true,
        Some(Baseline(digests)) => digests.binary_search(&field.digest()).is_ok(),
        None => is_as_created(field),
    };
    match lost.iter().filter(|field| !is_excused(field)).map(|field| field.difference).max() {
        None | Some(Difference::None) => Verdict::InSync,
        Some(Difference::Certain) if baseline.is_some() => Verdict::Drifted,
        Some(_) => Verdict::Unsure,
    }
}

/// One position in the manifest, the live object and the tree of owned fields.
#[derive(Clone, Copy)]
struct Field<'a> {
    wanted: &'a Value,
    live: &'a Value,
    owned: Option<&'a Fields>,
}

impl<'a> Field<'a> {
    fn lost(self) -> Vec<LostField> {
        let is_owned_whole = self.owned.is_some_and(Fields::is_empty);
        let mut inside = match self.wanted {
            Value::Object(_) => self.lost_in_entries(|name| !is_owned_whole || self.live[name].is_null()),
            Value::Array(items) if is_owned_whole && self.live_items().len() >= items.len() => Vec::new(),
            Value::Array(items) => (0..items.len()).flat_map(|index| self.lost_in_item(items, index)).collect(),
            _ => Vec::new(),
        };
        if self.owned.is_some() {
            return inside;
        }
        let difference = match self.wanted {
            // A null leaves a single value to others. In place of a list or a map, it means an empty one.
            Value::Null if !self.live.is_array() && !self.live.is_object() => return Vec::new(),
            wanted if wanted == self.live => Difference::None,
            Value::Null | Value::Object(_) | Value::Array(_) => Difference::Possible,
            _ if self.absent_empty().is_some() => Difference::Possible,
            _ => Difference::Certain,
        };
        // The value as a whole counts too, since it may have gained a part that the manifest does not name.
        inside.retain(LostField::differs);
        let holds_certain = inside.iter().any(|field| field.difference == Difference::Certain);
        inside.push(LostField { holds_certain, ..self.as_lost(difference) });
        inside
    }

    fn entry(self, name: &str) -> Self {
        let owned = self.owned.and_then(|owned| owned.get(&format!("f:{name}"))?.as_object());
        Self { wanted: &self.wanted[name], live: &self.live[name], owned }
    }

    fn lost_in_entries(self, is_compared: impl Fn(&str) -> bool) -> Vec<LostField> {
        let names = self.wanted.as_object().into_iter().flat_map(Fields::keys).filter(|name| is_compared(name));
        let lost_in =
            |name: &'a String| self.entry(name).lost().into_iter().map(|field| field.under(Step::Field(name.clone())));
        names.flat_map(lost_in).collect()
    }

    fn lost_in_item(self, items: &'a [Value], index: usize) -> Vec<LostField> {
        let wanted = &items[index];
        let owned = self.owned_item(items, wanted);
        let is_candidate = |(position, live): &(usize, &Value)| match (&owned, wanted["name"].as_str()) {
            (Some((key, _)), _) => is_key_of(key, live),
            (None, Some(name)) => live["name"] == name,
            (None, None) => *position == index && self.live_items().len() == items.len(),
        };
        let lost_from = |(position, live)| {
            let lost = Self { wanted, live, owned: owned.as_ref().map(|(_, owned)| *owned) }.lost();
            lost.into_iter().map(|field| field.under(Step::Item(position))).collect::<Vec<_>>()
        };
        let candidates = self.live_items().iter().enumerate().filter(is_candidate).map(lost_from);
        let closest = candidates.min_by_key(|lost| lost.iter().filter(|field| field.differs()).count());
        closest.unwrap_or_else(|| vec![Self { wanted, ..self }.as_lost(Difference::Certain)])
    }

    /// The key of `item` in this list, and what we own of that item.
    fn owned_item(self, items: &[Value], item: &Value) -> Option<(Value, &'a Fields)> {
        let parse = |(step, owned): (&String, &'a Value)| item_key(step).zip(owned.as_object());
        // An item that leaves out a part of its key, such as a port's protocol, must not take another item's key.
        let fits = |key: &Value| {
            is_key_of(key, item) || (has_key(item, key) && !items.iter().any(|other| is_key_of(key, other)))
        };
        self.owned?.iter().filter_map(parse).find(|(key, _)| fits(key))
    }

    fn live_items(self) -> &'a [Value] {
        self.live.as_array().map_or(&[], Vec::as_slice)
    }

    fn absent_empty(self) -> Option<Value> {
        let empties = [json!(false), json!(0), json!(""), json!([]), json!({})];
        empties.into_iter().find(|empty| self.live.is_null() && empty == self.wanted)
    }

    fn as_lost(self, difference: Difference) -> LostField {
        let values = digest((self.wanted, self.live));
        LostField { path: Vec::new(), values, difference, holds_certain: false, absent_empty: self.absent_empty() }
    }
}

/// Whether a list item has every part of a key.
fn is_key_of(key: &Value, item: &Value) -> bool {
    key.as_object().map_or(item == key, |parts| parts.iter().all(|(name, value)| item[name] == *value))
}

fn digest(value: impl std::hash::Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

#[cfg(test)]
mod tests;
