//! The merge patches that a ChildSync sends: its marks on a child, and `parentPatch` on a parent.

use serde_json::{Map, Value, json};

use super::{
    marks::{self, ObjectRef, Origin, Reference},
    rule::Rule,
};

/// The labels and annotations that tie a child to its parent.
pub fn child_marks(rule: &Rule, parent: &ObjectRef, parent_uid: &str, origin: Option<&Origin>) -> Value {
    let reference = Reference {
        api_version: rule.spec.parent.api_version.clone(),
        kind: rule.spec.parent.kind.clone(),
        name: parent.name.clone(),
        uid: parent_uid.into(),
        controller: true,
        block_owner_deletion: true,
        cluster_name: Some(parent.cluster.member().unwrap_or(&rule.hub).into()),
        namespace: parent.namespace.clone(),
    };
    json!({"metadata": {
        "labels": {marks::PARENT_UID: parent_uid, marks::SYNC: rule.name},
        "annotations": {marks::REFERENCE: marks::to_text(&reference), marks::ORIGIN: origin.map(marks::to_text)},
    }})
}

/// The writes that a parent needs. Each is `None` if it would change nothing.
pub struct ParentPatch {
    /// A patch for the object, with only labels and annotations.
    pub metadata: Option<Value>,
    /// A patch for the content of `status`.
    pub status: Option<Value>,
}

impl ParentPatch {
    /// Keeps the parts of a rendered `patch` that a ChildSync may write to `parent`.
    pub fn new(parent: &Value, patch: &Value) -> Self {
        let unreserved = |field: &str| -> Map<String, Value> {
            let mut entries = patch["metadata"][field].as_object().cloned().unwrap_or_default();
            entries.retain(|key, _| !marks::is_reserved(key));
            entries
        };
        let metadata = json!({"metadata": {"labels": unreserved("labels"), "annotations": unreserved("annotations")}});
        let status = &patch["status"];
        Self {
            metadata: changes(parent, &metadata).then_some(metadata),
            status: (status.is_object() && changes(&parent["status"], status)).then(|| status.clone()),
        }
    }
}

/// Whether a JSON merge patch would change `present`.
pub fn changes(present: &Value, patch: &Value) -> bool {
    match patch {
        Value::Object(patch) => patch.iter().any(|(key, patch)| changes(&present[key], patch)),
        Value::Array(items) if items.is_empty() && present.is_null() => false,
        _ => present != patch,
    }
}
