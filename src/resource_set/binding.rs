//! What a ClusterResourceSetBinding records, and the edits that we make to it. Nothing here does I/O.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::owner_references::{is_to_set, upsert};
use crate::{
    api::{
        Metadata, Object, OwnerReference,
        capi::{BindingSpec, CLUSTER, SetEntry, SourceEntry, SourceRef},
        marks, non_empty,
    },
    apply::EarlierWriter,
    runtime::ApiError,
};

const FORMAT: &str = "1";

/// The parts of a Binding that we read and write. The default stands for a Binding that does not exist.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Binding {
    pub spec: BindingSpec,
    pub owners: Vec<OwnerReference>,
    /// The UID of the Cluster object on the hub.
    pub cluster_uid: Option<String>,
    /// The UID of the member's kube-system namespace.
    pub identity: Option<String>,
    /// The sets whose entries we created, as opposed to Cluster API.
    own_sets: BTreeSet<String>,
}

impl Binding {
    pub fn of(object: Option<&Object>) -> Result<Self, ApiError> {
        let Some(object) = object else { return Ok(Self::default()) };
        let own_sets = object.metadata.annotation(marks::OWN_SETS).unwrap_or_default();
        Ok(Self {
            spec: object.spec().map_err(|_| ApiError::Undecodable)?,
            owners: object.metadata.owner_references.clone(),
            cluster_uid: object.metadata.label(marks::PARENT_UID).map(Into::into),
            identity: object.metadata.annotation(marks::CLUSTER_IDENTITY).map(Into::into),
            own_sets: own_sets.split_terminator(',').map(Into::into).collect(),
        })
    }

    /// What the set has applied. An entry left by an earlier set of the same name does not count.
    pub fn entry(&self, set: &Metadata) -> Option<&SetEntry> {
        let is_earlier_set = |owner: &OwnerReference| is_to_set(owner, &set.name) && owner.uid != set.uid;
        let entry = self.spec.bindings.iter().find(|entry| entry.cluster_resource_set_name == set.name);
        entry.filter(|_| !self.owners.iter().any(is_earlier_set))
    }

    /// Who may have applied the set to this cluster before: nobody, hubtender or Cluster API.
    pub fn earlier_writer(&self, set: &Metadata) -> EarlierWriter {
        match self.entry(set) {
            None => EarlierWriter::None,
            Some(_) if self.own_sets.contains(&set.name) => EarlierWriter::Ours,
            Some(_) => EarlierWriter::ClusterApi,
        }
    }

    pub fn source(&self, set: &Metadata, source: &SourceRef) -> Option<&SourceEntry> {
        self.entry(set)?.resources.iter().find(|entry| entry.source == *source)
    }

    /// `None` in a Binding from before Cluster API 1.4, which names its Cluster only in an owner reference.
    pub fn cluster_name(&self) -> Option<&str> {
        non_empty(&self.spec.cluster_name)
    }

    /// Records which cluster the Binding is about. A new identity means a new cluster, to which nothing is applied.
    pub fn set_cluster(&mut self, cluster: &Metadata, identity: Option<&str>) {
        if self.is_of_another_cluster(identity) {
            self.spec.bindings.iter_mut().for_each(|entry| entry.resources.clear());
        }
        self.identity = identity.map(Into::into).or(self.identity.take());
        self.cluster_uid = Some(cluster.uid.clone());
        self.set_cluster_name(&cluster.name);
    }

    /// Fills in a missing `clusterName`, and drops the owner reference that old Bindings have in its place.
    pub fn set_cluster_name(&mut self, name: &str) {
        if self.cluster_name().is_none() {
            self.spec.cluster_name = name.into();
        }
        self.owners.retain(|owner| !owner.is(&CLUSTER));
    }

    pub fn is_of_another_cluster(&self, identity: Option<&str>) -> bool {
        self.identity.as_deref().zip(identity).is_some_and(|(recorded, live)| recorded != live)
    }

    /// Whether the Binding was written for an earlier Cluster object of the same name. That can mean a restore or a new
    /// cluster, which only `identity` tells apart.
    pub fn predates(&self, cluster: &Metadata) -> bool {
        self.cluster_uid.as_ref().is_some_and(|uid| *uid != cluster.uid)
    }

    /// Gives the set an entry and an owner reference, and records in the entry how applying each source ended.
    pub fn record_results(&mut self, set: &Metadata, owner: OwnerReference, results: &[SourceEntry]) {
        if self.entry(set).is_none() {
            self.own_sets.insert(set.name.clone());
        }
        let mut resources = self.entry(set).map(|entry| entry.resources.clone()).unwrap_or_default();
        for result in results {
            match resources.iter_mut().find(|entry| entry.source == result.source) {
                // The same result at a later time is not worth a write.
                Some(entry) if entry.applied == result.applied && entry.hash == result.hash => {}
                Some(entry) => *entry = result.clone(),
                None => resources.push(result.clone()),
            }
        }
        match self.entry_mut(&set.name) {
            Some(entry) => entry.resources = resources,
            None => self.spec.bindings.push(SetEntry { cluster_resource_set_name: set.name.clone(), resources }),
        }
        upsert(&mut self.owners, owner);
    }

    /// Marks a source as not applied, if it has an entry.
    pub fn mark_unapplied(&mut self, set_name: &str, source: &SourceRef) {
        let entries = self.entry_mut(set_name).into_iter().flat_map(|entry| &mut entry.resources);
        entries.filter(|entry| entry.source == *source).for_each(|entry| entry.applied = false);
    }

    /// Drops the set's entries for sources that it no longer lists.
    pub fn retain_sources(&mut self, set: &Metadata, listed: &[SourceRef]) {
        if let Some(entry) = self.entry_mut(&set.name) {
            entry.resources.retain(|entry| listed.contains(&entry.source));
        }
    }

    pub fn remove_set(&mut self, set_name: &str) {
        self.spec.bindings.retain(|entry| entry.cluster_resource_set_name != set_name);
        self.owners.retain(|owner| !is_to_set(owner, set_name));
        self.own_sets.remove(set_name);
    }

    fn entry_mut(&mut self, set_name: &str) -> Option<&mut SetEntry> {
        self.spec.bindings.iter_mut().find(|entry| entry.cluster_resource_set_name == set_name)
    }

    /// A merge patch, which is also all that a new Binding needs beside its kind and name.
    pub(super) fn to_patch(&self) -> Value {
        let mut metadata = json!({"ownerReferences": self.owners});
        if let Some(uid) = &self.cluster_uid {
            metadata["labels"] = json!({marks::PARENT_UID: uid});
        }
        if let Some(identity) = &self.identity {
            metadata["annotations"] = json!({marks::CLUSTER_IDENTITY: identity, marks::FORMAT: FORMAT});
        }
        let own_sets: Vec<&str> = self.own_sets.iter().map(String::as_str).collect();
        metadata["annotations"][marks::OWN_SETS] = json!((!own_sets.is_empty()).then(|| own_sets.join(",")));
        json!({"metadata": metadata, "spec": self.spec})
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::capi::SourceKind;

    fn named(name: &str, uid: &str) -> Metadata {
        Metadata { name: name.into(), uid: uid.into(), ..Metadata::default() }
    }

    fn record(binding: &mut Binding, set: &Metadata, source: &str, applied: bool, time: &str) {
        let owner = json!({"apiVersion": "addons.cluster.x-k8s.io/v1beta2", "kind": "ClusterResourceSet", "name": set.name, "uid": set.uid});
        let source = SourceRef { kind: SourceKind::ConfigMap, name: source.into() };
        let result = SourceEntry { source, applied, hash: Some("h".into()), last_applied_time: Some(time.into()) };
        binding.record_results(set, serde_json::from_value(owner).unwrap(), &[result]);
    }

    fn sources(binding: &Binding, set: &Metadata) -> Option<Vec<String>> {
        Some(binding.entry(set)?.resources.iter().map(|entry| entry.source.name.clone()).collect())
    }

    #[test]
    fn a_new_set_does_not_inherit_from_an_earlier_set_of_its_name() {
        let old = named("cni", "1");
        let new = named("cni", "2");
        let mut binding = Binding::default();
        record(&mut binding, &old, "a", true, "then");
        assert_eq!(sources(&binding, &new), None);
        record(&mut binding, &new, "b", true, "now");
        assert_eq!(sources(&binding, &new).unwrap(), ["b"]);
        assert_eq!(binding.owners.iter().map(|owner| &owner.uid).collect::<Vec<_>>(), ["2"]);
    }

    #[test]
    fn only_a_new_identity_makes_a_new_cluster() {
        let set = named("cni", "1");
        let mut binding = Binding::default();
        record(&mut binding, &set, "a", true, "then");
        for (uid, identity) in [("first", Some("x")), ("restored", Some("x")), ("restored", None)] {
            binding.set_cluster(&named("edge", uid), identity);
            assert_eq!(sources(&binding, &set).unwrap(), ["a"]);
        }
        binding.set_cluster(&named("edge", "restored"), Some("y"));
        assert_eq!(sources(&binding, &set), Some(Vec::new()));
    }

    #[test]
    fn the_same_failure_again_changes_nothing() {
        let set = named("cni", "1");
        let mut binding = Binding::default();
        record(&mut binding, &set, "a", false, "then");
        let before = binding.clone();
        record(&mut binding, &set, "a", false, "now");
        assert_eq!(binding, before);
    }
}
