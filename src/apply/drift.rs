//! Detects drift from `managedFields`.
//!
//! The set of fields that we own shrinks when someone edits or removes one of them. It stays the same when status, a
//! scale or anyone's other fields change.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::{Value, json};

use super::{
    ownership::{Fields, Ownership},
    three_way::has_key,
};
use crate::rules::hash::sha256_hex;

/// The server stores an empty value in these maps, whereas it drops one from most fields of a built-in kind.
const STRING_MAPS: [&str; 3] = ["data", "labels", "annotations"];

/// A digest of the fields that `manager` owns. Inventories store it, so it is a stored format.
pub fn owned_fields_digest(object: &Value, manager: &str) -> String {
    let fields = Value::from(Ownership::of(object, manager).ours());
    sha256_hex([fields.to_string()])[..16].into()
}

/// Who wrote to the object last, other than `ours` and the writers of its status.
pub fn last_writer(object: &Value, ours: &str) -> Option<String> {
    let entries = object["metadata"]["managedFields"].as_array()?.iter();
    let others = entries.filter(|entry| entry["manager"] != ours && entry["subresource"] != "status");
    Some(others.max_by_key(|entry| entry["time"].as_str())?["manager"].as_str()?.into())
}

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

/// A field that a manifest names, that we do not own, and that does not have the manifest's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LostField {
    /// A digest of its path and its live value. It is not stable between builds.
    pub digest: u64,
    /// It is absent and its value is empty, such as `false`. The server may have dropped it, or someone removed it.
    pub may_be_omitted: bool,
}

/// The fields of `manifest` that `live` has lost, given the [`owned_fields`] of its writer.
///
/// A field that we own is never compared, so defaults and respelled values do not count.
pub fn lost_fields(manifest: &Value, live: &Value, owned: &Fields) -> Vec<LostField> {
    let owned = Some(owned).filter(|owned| !owned.is_empty());
    Field { path: 0, wanted: manifest, live, owned, keeps_empty: false }.lost()
}

/// One position in the manifest, the live object and the tree of owned fields.
#[derive(Clone, Copy)]
struct Field<'a> {
    /// A digest of the path.
    path: u64,
    wanted: &'a Value,
    live: &'a Value,
    owned: Option<&'a Fields>,
    /// Whether it is one of the [`STRING_MAPS`].
    keeps_empty: bool,
}

impl<'a> Field<'a> {
    fn lost(self) -> Vec<LostField> {
        let is_owned_whole = self.owned.is_some_and(Fields::is_empty);
        match self.wanted {
            Value::Null => Vec::new(),
            Value::Object(entries) => {
                let entries = entries.keys().filter(|name| !is_owned_whole || self.live[name].is_null());
                entries.flat_map(|name| self.lost_in_entry(name)).collect()
            }
            Value::Array(items) if is_owned_whole && self.live_items().len() >= items.len() => Vec::new(),
            Value::Array(items) if !items.is_empty() => {
                (0..items.len()).flat_map(|index| self.lost_in_item(items, index)).collect()
            }
            Value::Array(_) if self.live != self.wanted => vec![self.as_lost()],
            _ if self.owned.is_some() || self.live == self.wanted => Vec::new(),
            _ => vec![self.as_lost()],
        }
    }

    fn lost_in_entry(self, name: &str) -> Vec<LostField> {
        let entry = Self {
            path: digest((self.path, name)),
            wanted: &self.wanted[name],
            live: &self.live[name],
            owned: self.owned.and_then(|owned| owned.get(&format!("f:{name}"))?.as_object()),
            keeps_empty: STRING_MAPS.contains(&name),
        };
        let mut lost = entry.lost();
        if self.keeps_empty && entry.wanted.is_string() {
            lost.iter_mut().for_each(|field| field.may_be_omitted = false);
        }
        lost
    }

    fn lost_in_item(self, items: &'a [Value], index: usize) -> Vec<LostField> {
        let wanted = &items[index];
        let live_items = self.live_items();
        let item = Self { path: digest((self.path, index)), wanted, live: self.live, owned: None, keeps_empty: false };
        if let Some((key, owned)) = self.owned_item(items, wanted) {
            let live = live_items.iter().find(|live| is_key_of(&key, live)).unwrap_or(&Value::Null);
            return Self { live, owned: Some(owned), ..item }.lost();
        }
        // An injector that adds to an atomic list, such as `imagePullSecrets`, takes all of it. Our items are then found
        // by name, since writing the list back would start a fight.
        let candidates = live_items.iter().enumerate().filter(|(position, live)| match wanted["name"].as_str() {
            Some(name) => live["name"] == name,
            None => *position == index && live_items.len() == items.len(),
        });
        // The server may have dropped an item's empty values while the list was ours, and so before we compared them.
        let lost_from = |live| {
            let mut lost = Self { live, ..item }.lost();
            lost.retain(|field| !(field.may_be_omitted && wanted["name"].is_string()));
            lost
        };
        let closest = candidates.map(|(_, live)| lost_from(live)).min_by_key(Vec::len);
        closest.unwrap_or_else(|| vec![LostField { may_be_omitted: false, ..item.as_lost() }])
    }

    /// The key of `item` in this list, and what we own of that item.
    fn owned_item(self, items: &[Value], item: &Value) -> Option<(Value, &'a Fields)> {
        let parse = |(step, owned): (&String, &'a Value)| {
            Some((serde_json::from_str::<Value>(step.get(2..)?).ok()?, owned.as_object()?))
        };
        // An item that leaves out a part of its key, such as a port's protocol, must not take another item's key.
        let fits = |key: &Value| {
            is_key_of(key, item) || (has_key(item, key) && !items.iter().any(|other| is_key_of(key, other)))
        };
        self.owned?.iter().filter_map(parse).find(|(key, _)| fits(key))
    }

    fn live_items(self) -> &'a [Value] {
        self.live.as_array().map_or(&[], Vec::as_slice)
    }

    fn as_lost(self) -> LostField {
        let is_empty = [json!(false), json!(0), json!(""), json!([])].contains(self.wanted);
        LostField { digest: digest((self.path, self.live)), may_be_omitted: is_empty && self.live.is_null() }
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
mod tests {
    use super::*;

    /// For each lost field, whether the server may have omitted it.
    fn lost(manifest: &Value, live: &Value, ours: &Value, others: &Value) -> Vec<bool> {
        let entries = json!([{"manager": "us", "fieldsV1": ours}, {"manager": "them", "fieldsV1": others}]);
        let owned = owned_fields(&json!({"metadata": {"managedFields": entries}}), "us");
        lost_fields(manifest, live, &owned).iter().map(|field| field.may_be_omitted).collect()
    }

    #[test]
    fn an_owned_field_is_not_compared() {
        let manifest = json!({"cpu": 0.1, "claims": [{"size": "1024Mi"}], "ref": {"divisor": "1000m"}});
        let live = json!({"cpu": "100m", "claims": [{"size": "1Gi"}], "ref": {"divisor": "1"}, "default": 1});
        assert!(lost(&manifest, &live, &json!({"f:cpu": {}, "f:claims": {}, "f:ref": {}}), &json!({})).is_empty());
        assert_eq!(lost(&manifest, &live, &json!({}), &json!({})), [false; 3]);
    }

    #[test]
    fn a_field_that_another_writer_took_is_lost_unless_it_has_our_value() {
        let taken = |live| lost(&json!({"a": 1}), &live, &json!({"f:b": {}}), &json!({"f:a": {}}));
        assert_eq!(taken(json!({"a": 2})), [false]);
        assert!(taken(json!({"a": 1})).is_empty());
    }

    #[test]
    fn an_emptied_map_or_list_is_not_taken_for_an_atomic_one() {
        let manifest = json!({"map": {"a": 1}, "list": [{"name": "a"}]});
        let ours = json!({"f:map": {}, "f:list": {}});
        let others = json!({"f:map": {"f:a": {}}, "f:list": {r#"k:{"name":"b"}"#: {}}});
        assert_eq!(lost(&manifest, &json!({"map": {"a": 2}, "list": [{"name": "b"}]}), &ours, &others), [false; 2]);
        assert_eq!(lost(&manifest, &json!({"map": {}, "list": []}), &ours, &json!({})), [false; 2]);
    }

    #[test]
    fn only_an_absent_empty_value_outside_a_string_map_may_be_omitted() {
        let unowned = |manifest, live| lost(&manifest, &live, &json!({}), &json!({}));
        assert_eq!(unowned(json!({"a": false, "b": 0, "c": "", "d": [], "e": {}, "f": null}), json!({})), [true; 4]);
        assert_eq!(unowned(json!({"a": false, "d": []}), json!({"a": true, "d": [1]})), [false; 2]);
        assert_eq!(unowned(json!({"data": {"a": ""}, "items": [{}]}), json!({})), [false; 2]);
    }

    #[test]
    fn list_items_are_matched_by_their_key() {
        let manifest = json!({"ports": [{"port": 53, "protocol": "UDP"}, {"port": 53}]});
        let udp = json!({"port": 53, "protocol": "UDP"});
        let mut ours = json!({"f:ports": {r#"k:{"port":53,"protocol":"UDP"}"#: {"f:port": {}, "f:protocol": {}}}});
        assert_eq!(lost(&manifest, &json!({"ports": [udp]}), &ours, &json!({})), [false]);
        ours["f:ports"][r#"k:{"port":53,"protocol":"TCP"}"#] = json!({"f:port": {}});
        let live = json!({"ports": [{"port": 9}, {"port": 53, "protocol": "TCP"}, udp]});
        assert!(lost(&manifest, &live, &ours, &json!({})).is_empty());
    }

    #[test]
    fn others_may_add_to_an_atomic_list_only_if_its_items_have_names() {
        let taken = |wanted, live| lost(&json!({"l": wanted}), &json!({"l": live}), &json!({}), &json!({"f:l": {}}));
        assert!(taken(json!([{"name": "a"}]), json!([{"name": "injected"}, {"name": "a"}])).is_empty());
        assert!(taken(json!([{"name": "a", "apiGroup": ""}]), json!([{"name": "a"}, {"name": "injected"}])).is_empty());
        assert_eq!(taken(json!([{"name": "a"}]), json!([{"name": "injected"}])), [false]);
        assert_eq!(taken(json!([{"verbs": ["get"]}]), json!([{"verbs": ["get"]}, {"verbs": ["*"]}])), [false]);
    }

    #[test]
    fn applied_string_data_takes_its_key_in_data() {
        let ours = json!({"f:data": {"f:a": {}}});
        let others = json!({"f:stringData": {"f:a": {}}});
        assert_eq!(lost(&json!({"data": {"a": "b2xk"}}), &json!({"data": {"a": "bmV3"}}), &ours, &others), [false]);
    }
}
