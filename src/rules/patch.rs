//! Patches that name only what changes, so that fields we do not know cannot be lost.

use json_patch::{AddOperation, Patch, PatchOperation, jsonptr::PointerBuf};
use serde_json::{Value, json};

/// Builds a mutating webhook's JSON patch, which has only `add` operations. Setting a value that is present adds none.
pub struct Additions {
    /// The object with the patch so far applied.
    object: Value,
    operations: Vec<PatchOperation>,
}

impl Additions {
    pub fn to(object: Value) -> Self {
        Self { object, operations: Vec::new() }
    }

    /// Sets the field at `path`, with any maps that are missing on the way.
    pub fn set(&mut self, path: &[&str], value: Value) {
        let at = |depth: usize| path[..depth].iter().fold(&self.object, |value, step| &value[step]);
        if path.is_empty() || *at(path.len()) == value {
            return;
        }
        let depth = (1..path.len()).find(|&depth| !at(depth).is_object()).unwrap_or(path.len());
        self.add(&path[..depth], path[depth..].iter().rev().fold(value, |inner, step| json!({*step: inner})));
    }

    pub fn finalizer(&mut self, name: &str) {
        match self.object["metadata"]["finalizers"].as_array() {
            Some(present) if present.iter().any(|present| present == name) => {}
            Some(_) => self.add(&["metadata", "finalizers", "-"], name.into()),
            None => self.set(&["metadata", "finalizers"], json!([name])),
        }
    }

    pub fn into_patch(self) -> Patch {
        Patch(self.operations)
    }

    fn add(&mut self, path: &[&str], value: Value) {
        let operation =
            PatchOperation::Add(AddOperation { path: PointerBuf::from_tokens(path.iter().copied()), value });
        if json_patch::patch_unsafe(&mut self.object, std::slice::from_ref(&operation)).is_ok() {
            self.operations.push(operation);
        }
    }
}

/// The merge patch that turns `old` into `new`; empty if two maps are equal. Neither may hold a null.
pub fn merge_patch(old: &Value, new: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (old, new) else { return new.clone() };
    let removed = old.keys().filter(|name| !new.contains_key(*name)).map(|name| (name.clone(), Value::Null));
    let changed = new.iter().filter(|(name, value)| old.get(*name) != Some(value));
    let changed =
        changed.map(|(name, value)| (name.clone(), merge_patch(old.get(name).unwrap_or(&Value::Null), value)));
    removed.chain(changed).collect()
}

#[cfg(test)]
mod tests {
    use proptest::{collection, option, prelude::*};

    use super::*;

    /// Metadata whose parts are each absent, null, empty or filled, with keys that a JSON pointer must escape.
    fn objects() -> impl Strategy<Value = Value> {
        let labels = option::of(option::of(collection::btree_map("[a~/01]{1,3}", "[xy]", 0..4)));
        let finalizers = option::of(option::of(collection::btree_set("[fg]", 0..3)));
        (labels, finalizers, any::<bool>()).prop_map(|(labels, finalizers, has_metadata)| {
            let parts =
                [("labels", labels.map(|part| json!(part))), ("finalizers", finalizers.map(|part| json!(part)))];
            let mut object = json!({"unknown": {"kept": [1, null]}});
            if has_metadata {
                object["metadata"] = parts.into_iter().filter_map(|(name, part)| Some((name, part?))).collect();
            }
            object
        })
    }

    fn trees() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![Just(json!(1)), Just(json!("x")), Just(json!([1]))];
        leaf.prop_recursive(3, 16, 3, |inner| collection::btree_map("[abc]", inner, 0..3).prop_map(|map| json!(map)))
    }

    fn patch_for(object: &Value, key: &str) -> Patch {
        let mut additions = Additions::to(object.clone());
        additions.set(&["metadata", "labels", key], "x".into());
        additions.finalizer("f");
        additions.into_patch()
    }

    proptest! {
        #![proptest_config(crate::rules::seeded())]

        #[test]
        fn a_merge_patch_leads_from_old_to_new(old in trees(), new in trees()) {
            let mut patched = old.clone();
            json_patch::merge(&mut patched, &merge_patch(&old, &new));
            prop_assert_eq!(patched, new);
        }

        #[test]
        fn a_patch_adds_what_was_asked_and_nothing_else_and_only_once(object in objects(), key in "[a~/01]{1,3}") {
            let mut expected = object.clone();
            expected["metadata"]["labels"][&key] = "x".into();
            let mut finalizers = object["metadata"]["finalizers"].as_array().cloned().unwrap_or_default();
            if !finalizers.contains(&json!("f")) {
                finalizers.push("f".into());
            }
            expected["metadata"]["finalizers"] = finalizers.into();

            let mut patched = object.clone();
            json_patch::patch(&mut patched, &patch_for(&object, &key)).unwrap();
            prop_assert_eq!(&patched, &expected);
            prop_assert!(patch_for(&patched, &key).is_empty());
        }
    }
}
