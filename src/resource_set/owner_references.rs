//! A set's owner references on its sources and Bindings.
//!
//! They make `clusterctl move` carry those objects with the set, and make the garbage collector delete them after it.

use serde_json::json;

use crate::{
    api::{
        Kind, Metadata, Object, OwnerReference,
        capi::{RESOURCE_SET, SourceKind, SourceRef},
    },
    runtime::{ApiError, Client},
};

/// Whether a reference is to a set of this name, whatever its UID.
pub fn is_to_set(owner: &OwnerReference, name: &str) -> bool {
    owner.is(&RESOURCE_SET) && owner.name == name
}

/// Adds a set's owner reference, or replaces the one to a set of the same name.
pub fn upsert(owners: &mut Vec<OwnerReference>, owner: OwnerReference) {
    match owners.iter_mut().find(|present| is_to_set(present, &owner.name)) {
        Some(present) => *present = owner,
        None => owners.push(owner),
    }
}

/// The owners that a source should have, if the set owns it and no longer lists it. `None` if nothing must change.
pub fn without_set(
    object: &Metadata,
    source: &SourceRef,
    set: &Metadata,
    listed: &[SourceRef],
) -> Option<Vec<OwnerReference>> {
    // We never set `controller`, so a reference that has it is someone else's.
    let is_ours =
        |owner: &OwnerReference| is_to_set(owner, &set.name) && owner.uid == set.uid && owner.controller.is_none();
    let is_obsolete = !listed.contains(source) && object.owner_references.iter().any(is_ours);
    is_obsolete.then(|| object.owner_references.iter().filter(|owner| !is_ours(owner)).cloned().collect())
}

/// Replaces a source's owner references, unless the source has changed since it was read.
pub async fn write(
    hub: &Client,
    kind: &Kind,
    source: &Metadata,
    owners: &[OwnerReference],
) -> Result<Object, ApiError> {
    hub.patch(kind, source, json!({"metadata": {"ownerReferences": owners}})).await
}

/// Takes the values out of an error about a Secret, because another webhook's refusal can quote the Secret.
pub fn redact(kind: SourceKind, error: ApiError) -> ApiError {
    if kind == SourceKind::Secret { error.without_values() } else { error }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn reference(uid: &str, controller: Option<bool>) -> Value {
        let api_version = "addons.cluster.x-k8s.io/v1beta2";
        json!({"apiVersion": api_version, "kind": "ClusterResourceSet", "name": "cni", "uid": uid, "controller": controller})
    }

    #[test]
    fn only_our_reference_is_removed_and_only_from_an_unlisted_source() {
        let set = Metadata { name: "cni".into(), uid: "1".into(), ..Metadata::default() };
        let source = SourceRef { kind: SourceKind::ConfigMap, name: "a".into() };
        let remaining = |references: Value, listed: &[SourceRef]| {
            let object = serde_json::from_value(json!({"ownerReferences": references})).unwrap();
            without_set(&object, &source, &set, listed).map(|owners| owners.len())
        };
        assert_eq!(remaining(json!([reference("1", None), reference("2", None)]), &[]), Some(1));
        assert_eq!(remaining(json!([reference("1", None)]), std::slice::from_ref(&source)), None);
        assert_eq!(remaining(json!([reference("1", Some(true))]), &[]), None);
    }
}
