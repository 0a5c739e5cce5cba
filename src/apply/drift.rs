//! Detects drift from `managedFields`.
//!
//! The set of fields that we own shrinks when someone edits or removes one of them. It stays the same when status, a
//! scale or anyone's other fields change.

use serde_json::Value;

use super::ownership::Ownership;
use crate::rules::hash::sha256_hex;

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
