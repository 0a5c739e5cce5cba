//! A three-way merge, for manifests that server-side apply refuses. No I/O.
//!
//! The manifest's fields are set. Fields that only we own and the manifest no longer names are removed. All others
//! stay.

use serde_json::{Map, Value};

use super::ownership::{Fields, Ownership};

/// The subtrees of `managedFields` at one path in the object: ours, and that of all other managers.
#[derive(Clone, Copy)]
struct Owners<'a> {
    ours: Option<&'a Fields>,
    others: Option<&'a Fields>,
}

impl<'a> Owners<'a> {
    fn at(self, step: &str) -> Self {
        let down = |fields: Option<&'a Fields>| fields?.get(step)?.as_object();
        Self { ours: down(self.ours), others: down(self.others) }
    }

    fn field(self, name: &str) -> Self {
        self.at(&format!("f:{name}"))
    }

    fn steps(self) -> impl Iterator<Item = &'a String> {
        self.ours.into_iter().chain(self.others).flat_map(Fields::keys)
    }
}

pub fn merge(live: &Value, manifest: &Value, ownership: &Ownership) -> Value {
    let ours = ownership.ours();
    let others = ownership.others();
    // Further down, an empty tree means that we own a whole atomic value. At the top it means that we own nothing.
    merge_value(live, manifest, Owners { ours: Some(&ours).filter(|ours| !ours.is_empty()), others: Some(&others) })
}

fn merge_value(live: &Value, manifest: &Value, owners: Owners) -> Value {
    match (live, manifest) {
        (Value::Object(live), Value::Object(manifest)) => merge_map(live, manifest, owners).into(),
        (Value::Array(live), Value::Array(manifest)) => merge_list(live, manifest, owners).into(),
        _ => manifest.clone(),
    }
}

fn merge_map(live: &Map<String, Value>, manifest: &Map<String, Value>, owners: Owners) -> Map<String, Value> {
    // We own a map with no children named when it is atomic, like a selector.
    if owners.ours.is_some_and(Fields::is_empty) && owners.others.is_none_or(Fields::is_empty) {
        return manifest.clone();
    }
    let named = manifest.iter().filter(|(_, value)| !value.is_null());
    let named = named
        .map(|(name, value)| (name, merge_value(live.get(name).unwrap_or(&Value::Null), value, owners.field(name))));
    let unnamed = live.iter().filter(|(name, _)| manifest.get(*name).is_none_or(Value::is_null));
    let unnamed = unnamed.filter_map(|(name, value)| Some((name, without_ours(value, owners.field(name))?)));
    named.chain(unnamed).map(|(name, value)| (name.clone(), value)).collect()
}

/// What is left of a value that the manifest does not name.
fn without_ours(live: &Value, owners: Owners) -> Option<Value> {
    match (owners.ours, owners.others, live) {
        (Some(_), None, _) => None,
        (Some(_), Some(_), Value::Object(live)) if owners.steps().next().is_some() => {
            Some(merge_map(live, &Map::new(), owners).into())
        }
        (Some(_), Some(_), Value::Array(live)) if owners.steps().next().is_some() => {
            Some(merge_list(live, &[], owners).into())
        }
        _ => Some(live.clone()),
    }
}

/// The manifest's items in its order, then those that others added. A list without keys is replaced.
fn merge_list(live: &[Value], manifest: &[Value], owners: Owners) -> Vec<Value> {
    let keys: Vec<(&String, Value)> =
        owners.steps().filter_map(|step| Some((step, serde_json::from_str(step.get(2..)?).ok()?))).collect();
    let mut unnamed: Vec<(&Value, &(&String, Value))> =
        live.iter().filter_map(|item| Some((item, keys.iter().find(|(_, key)| has_key(item, key))?))).collect();
    let mut merged = Vec::new();
    for item in manifest {
        merged.push(match unnamed.iter().position(|(_, (_, key))| has_key(item, key)).map(|at| unnamed.remove(at)) {
            // The server records nothing inside items whose key repeats, so those are replaced whole.
            Some((live, (step, _))) => merge_value(live, item, owners.at(step)),
            None => item.clone(),
        });
    }
    let is_anothers = |step: &str| owners.at(step).ours.is_none();
    let is_named = |key: &Value| manifest.iter().any(|item| has_key(item, key));
    merged.extend(
        unnamed
            .into_iter()
            .filter(|(_, (step, key))| is_anothers(step) && !is_named(key))
            .map(|(item, _)| item.clone()),
    );
    merged
}

/// A manifest may leave out a part of the key that has a default, like a port's protocol.
pub(super) fn has_key(item: &Value, key: &Value) -> bool {
    let Some(key) = key.as_object() else { return item == key };
    let mut given = key.iter().filter_map(|(name, value)| Some(item.get(name)? == value)).peekable();
    given.peek().is_some() && given.all(|is_equal| is_equal)
}

/// Removes the field at a dotted `path` if the manifest does not name it and no other writer owns it.
pub fn drop_default(merged: &mut Value, path: &str, manifest: &Value, ownership: &Ownership) -> bool {
    let Some((parents, name)) = path.rsplit_once('.') else { return false };
    let others = ownership.others();
    let owners = path.split('.').fold(Owners { ours: None, others: Some(&others) }, Owners::field);
    let is_named = !path.split('.').fold(manifest, |value, step| &value[step]).is_null();
    if is_named || owners.others.is_some() {
        return false;
    }
    let parent = parents.split('.').try_fold(merged, |value, step| value.get_mut(step));
    parent.and_then(Value::as_object_mut).and_then(|parent| parent.remove(name)).is_some()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn ownership(ours: &Value, others: &Value) -> Ownership<'static> {
        let entries = json!([{"manager": "us", "fieldsV1": ours}, {"manager": "them", "fieldsV1": others}]);
        Ownership::of(&json!({"metadata": {"managedFields": entries}}), "us")
    }

    #[test]
    fn only_fields_that_are_ours_alone_are_dropped() {
        let live = json!({"a": {"mine": 1, "shared": 1, "theirs": 1}, "b": {"mine": 1}, "default": 1, "set": 1});
        let ours = json!({"f:a": {"f:mine": {}, "f:shared": {}}, "f:b": {"f:mine": {}}, "f:set": {}});
        let others = json!({"f:a": {"f:shared": {}, "f:theirs": {}}});
        assert_eq!(
            merge(&live, &json!({"set": 2, "new": 2}), &ownership(&ours, &others)),
            json!({"a": {"shared": 1, "theirs": 1}, "default": 1, "set": 2, "new": 2})
        );
    }

    #[test]
    fn an_object_with_no_record_of_owners_loses_nothing() {
        let live = json!({"metadata": {"resourceVersion": "7", "finalizers": ["theirs"]}, "data": {"a": 1, "b": 1}});
        let merged = merge(&live, &json!({"metadata": {}, "data": {"a": 2}}), &Ownership::of(&live, "us"));
        assert_eq!(merged, json!({"metadata": live["metadata"], "data": {"a": 2, "b": 1}}));
    }

    #[test]
    fn a_keyed_list_keeps_repeats_and_the_items_of_others() {
        let live = json!({"env": [{"name": "A", "value": "0"}, {"name": "OLD"}, {"name": "INJECTED"}]});
        let ours = json!({"f:env": {r#"k:{"name":"A"}"#: {"f:name": {}, "f:value": {}}, r#"k:{"name":"OLD"}"#: {}}});
        let others = json!({"f:env": {r#"k:{"name":"INJECTED"}"#: {}}});
        let manifest = json!({"env": [{"name": "A", "value": "1"}, {"name": "A", "value": "2"}]});
        assert_eq!(
            merge(&live, &manifest, &ownership(&ours, &others)),
            json!({"env": [{"name": "A", "value": "1"}, {"name": "A", "value": "2"}, {"name": "INJECTED"}]})
        );
    }

    #[test]
    fn atomic_lists_and_maps_are_replaced() {
        let live = json!({"args": ["a", "b"], "selector": {"a": "1", "b": "1"}});
        let manifest = json!({"args": ["c"], "selector": {"a": "2"}});
        assert_eq!(merge(&live, &manifest, &ownership(&json!({"f:args": {}, "f:selector": {}}), &json!({}))), manifest);
    }

    #[test]
    fn a_default_is_dropped_only_if_nobody_chose_it() {
        let ownership = ownership(&json!({}), &json!({"f:spec": {"f:theirs": {}}}));
        let mut merged = json!({"spec": {"default": 1, "named": 1, "theirs": 1}});
        let dropped = ["spec.default", "spec.named", "spec.theirs", "spec.absent"]
            .map(|path| drop_default(&mut merged, path, &json!({"spec": {"named": 1}}), &ownership));
        assert_eq!(dropped, [true, false, false, false]);
        assert_eq!(merged, json!({"spec": {"named": 1, "theirs": 1}}));
    }
}
