//! Edits a ClusterResourceSetBinding, which other sets and Cluster API share, under a version check.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::{Value, json};

use crate::{
    api::{
        Key, Metadata, Object, OwnerReference,
        capi::{BindingSpec, CLUSTER, RESOURCE_SET, SetEntry, SourceEntry, SourceRef},
        marks,
    },
    apply::Past,
    runtime::{ApiError, Client, Watch},
};

const FORMAT: &str = "1";
const CONFLICT_RETRIES: usize = 8;

/// The parts of a Binding that we read and write.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    pub spec: BindingSpec,
    pub owners: Vec<OwnerReference>,
    pub cluster_uid: Option<String>,
    pub identity: Option<String>,
    own_sets: BTreeSet<String>,
}

impl Record {
    pub fn of(binding: Option<&Object>) -> Result<Self, ApiError> {
        let Some(binding) = binding else { return Ok(Self::default()) };
        Ok(Self {
            spec: binding.spec().map_err(|_| ApiError::Undecodable)?,
            owners: binding.metadata.owner_references.clone(),
            cluster_uid: binding.metadata.label(marks::PARENT_UID).map(Into::into),
            identity: binding.metadata.annotation(marks::CLUSTER_IDENTITY).map(Into::into),
            own_sets: binding
                .metadata
                .annotation(marks::OWN_SETS)
                .unwrap_or_default()
                .split_terminator(',')
                .map(Into::into)
                .collect(),
        })
    }

    /// What the set has applied. An entry left by an earlier set of the same name does not count.
    pub fn entry(&self, set: &Metadata) -> Option<&SetEntry> {
        let is_namesake = |owner: &OwnerReference| is_set(owner, &set.name) && owner.uid != set.uid;
        let entry = self.spec.bindings.iter().find(|entry| entry.cluster_resource_set_name == set.name);
        entry.filter(|_| !self.owners.iter().any(is_namesake))
    }

    /// Who may have applied the set to this cluster before.
    pub fn past(&self, set: &Metadata) -> Past {
        match self.entry(set) {
            None => Past::None,
            Some(_) if self.own_sets.contains(&set.name) => Past::Ours,
            Some(_) => Past::Upstreams,
        }
    }

    pub fn source(&self, set: &Metadata, source: &SourceRef) -> Option<&SourceEntry> {
        self.entry(set)?.resources.iter().find(|entry| entry.source == *source)
    }

    /// Notes which cluster the record is about. Nothing has been applied to a new one, by any set.
    pub fn describe(&mut self, cluster: &Metadata, identity: Option<&str>) {
        if self.is_of_another_cluster(identity) {
            self.spec.bindings.iter_mut().for_each(|entry| entry.resources.clear());
        }
        self.identity = identity.map(Into::into).or(self.identity.take());
        self.cluster_uid = Some(cluster.uid.clone());
        self.name_cluster(&cluster.name);
    }

    /// Cluster API before 1.4 had no `clusterName`, and made the Cluster an owner.
    pub fn name_cluster(&mut self, name: &str) {
        if self.spec.cluster_name.is_empty() {
            self.spec.cluster_name = name.into();
        }
        self.owners.retain(|owner| !owner.is(&CLUSTER));
    }

    pub fn is_of_another_cluster(&self, identity: Option<&str>) -> bool {
        self.identity.as_deref().zip(identity).is_some_and(|(recorded, live)| recorded != live)
    }

    /// The Cluster object has been replaced, by a restore or by a new cluster. Only its identity can tell which.
    pub fn predates(&self, cluster: &Metadata) -> bool {
        self.cluster_uid.as_ref().is_some_and(|uid| *uid != cluster.uid)
    }

    /// Gives the set an entry and an owner reference, and enters `attempts` in it.
    pub fn enter(&mut self, set: &Metadata, owner: OwnerReference, attempts: &[SourceEntry]) {
        if self.entry(set).is_none() {
            self.own_sets.insert(set.name.clone());
        }
        let mut resources = self.entry(set).map(|entry| entry.resources.clone()).unwrap_or_default();
        for attempt in attempts {
            match resources.iter_mut().find(|entry| entry.source == attempt.source) {
                // The same outcome again is not worth a write.
                Some(entry) if entry.applied == attempt.applied && entry.hash == attempt.hash => {}
                Some(entry) => *entry = attempt.clone(),
                None => resources.push(attempt.clone()),
            }
        }
        match self.entry_mut(&set.name) {
            Some(entry) => entry.resources = resources,
            None => self.spec.bindings.push(SetEntry { cluster_resource_set_name: set.name.clone(), resources }),
        }
        put_owner(&mut self.owners, owner);
    }

    /// Marks a source as not applied, if it has an entry.
    pub fn reopen(&mut self, set_name: &str, source: &SourceRef) {
        let entries = self.entry_mut(set_name).into_iter().flat_map(|entry| &mut entry.resources);
        entries.filter(|entry| entry.source == *source).for_each(|entry| entry.applied = false);
    }

    /// Drops the set's entries for sources that it no longer lists.
    pub fn keep_listed(&mut self, set: &Metadata, listed: &[SourceRef]) {
        if let Some(entry) = self.entry_mut(&set.name) {
            entry.resources.retain(|entry| listed.contains(&entry.source));
        }
    }

    pub fn remove(&mut self, set_name: &str) {
        self.spec.bindings.retain(|entry| entry.cluster_resource_set_name != set_name);
        self.owners.retain(|owner| !is_set(owner, set_name));
        self.own_sets.remove(set_name);
    }

    fn entry_mut(&mut self, set_name: &str) -> Option<&mut SetEntry> {
        self.spec.bindings.iter_mut().find(|entry| entry.cluster_resource_set_name == set_name)
    }

    /// A merge patch, which is also all that a new Binding needs beside its name.
    fn to_patch(&self) -> Value {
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

pub fn is_set(owner: &OwnerReference, name: &str) -> bool {
    owner.is(&RESOURCE_SET) && owner.name == name
}

/// Adds a set's owner reference, in the place of any to a set of the same name.
pub fn put_owner(owners: &mut Vec<OwnerReference>, owner: OwnerReference) {
    match owners.iter_mut().find(|present| is_set(present, &owner.name)) {
        Some(present) => *present = owner,
        None => owners.push(owner),
    }
}

/// Applies `edit` to the Binding last seen as `seen`: creates, patches or, when emptied, deletes it. After a conflict
/// the edit is made again on a live read, so nobody's entries are lost.
pub async fn update(
    hub: &Client,
    bindings: &Watch,
    key: &Key,
    mut seen: Option<Arc<Object>>,
    edit: impl Fn(&mut Record),
) -> Result<(), ApiError> {
    let mut retries = 0;
    loop {
        let before = Record::of(seen.as_deref())?;
        let mut after = before.clone();
        edit(&mut after);
        if after == before {
            return Ok(());
        }
        match write(hub, bindings, key, seen.as_deref(), &after).await {
            Err(error) if error.is_stale_write(&key.name) && retries < CONFLICT_RETRIES => retries += 1,
            result => return result,
        }
        seen = hub.get(bindings.kind(), key).await?.map(Arc::new);
    }
}

async fn write(
    hub: &Client,
    bindings: &Watch,
    key: &Key,
    seen: Option<&Object>,
    record: &Record,
) -> Result<(), ApiError> {
    let kind = bindings.kind();
    match (seen, record.spec.bindings.is_empty()) {
        (None, true) => {}
        (Some(seen), true) => hub.delete(kind, &seen.metadata).await?,
        (Some(seen), false) => bindings.record_write(hub.patch(kind, &seen.metadata, record.to_patch()).await?),
        (None, false) => {
            let mut binding =
                json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": key.name}});
            json_patch::merge(&mut binding, &record.to_patch());
            bindings.record_write(hub.create(kind, &key.namespace, &binding).await?);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::capi::SourceKind;

    fn named(name: &str, uid: &str) -> Metadata {
        Metadata { name: name.into(), uid: uid.into(), ..Metadata::default() }
    }

    fn enter(record: &mut Record, set: &Metadata, source: &str, applied: bool, time: &str) {
        let owner = json!({"apiVersion": "addons.cluster.x-k8s.io/v1beta2", "kind": "ClusterResourceSet", "name": set.name, "uid": set.uid});
        let source = SourceRef { kind: SourceKind::ConfigMap, name: source.into() };
        let attempt = SourceEntry { source, applied, hash: Some("h".into()), last_applied_time: Some(time.into()) };
        record.enter(set, serde_json::from_value(owner).unwrap(), &[attempt]);
    }

    fn sources(record: &Record, set: &Metadata) -> Option<Vec<String>> {
        Some(record.entry(set)?.resources.iter().map(|entry| entry.source.name.clone()).collect())
    }

    #[test]
    fn a_new_set_does_not_inherit_from_its_namesake() {
        let (old, new, mut record) = (named("cni", "1"), named("cni", "2"), Record::default());
        enter(&mut record, &old, "a", true, "then");
        assert_eq!(sources(&record, &new), None);
        enter(&mut record, &new, "b", true, "now");
        assert_eq!(sources(&record, &new).unwrap(), ["b"]);
        assert_eq!(record.owners.iter().map(|owner| &owner.uid).collect::<Vec<_>>(), ["2"]);
    }

    #[test]
    fn only_a_new_identity_makes_a_new_cluster() {
        let (set, mut record) = (named("cni", "1"), Record::default());
        enter(&mut record, &set, "a", true, "then");
        for (uid, identity) in [("first", Some("x")), ("restored", Some("x")), ("restored", None)] {
            record.describe(&named("edge", uid), identity);
            assert_eq!(sources(&record, &set).unwrap(), ["a"]);
        }
        record.describe(&named("edge", "restored"), Some("y"));
        assert_eq!(sources(&record, &set), Some(Vec::new()));
    }

    #[test]
    fn the_same_failure_again_changes_nothing() {
        let (set, mut record) = (named("cni", "1"), Record::default());
        enter(&mut record, &set, "a", false, "then");
        let before = record.clone();
        enter(&mut record, &set, "a", false, "now");
        assert_eq!(record, before);
    }
}
