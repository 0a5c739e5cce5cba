//! Deletes a Binding after its Cluster, and fills in `clusterName` on Bindings that lack it.
//!
//! A restore can bring back a Binding before its Cluster, and losing the Binding would apply every `ApplyOnce` set
//! again. So a Cluster that is absent, but was not seen to be deleted, counts as gone only after a grace period.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::{
    api::{
        Key, Object,
        capi::{CLUSTER, ClusterSpec, OK_TO_DELETE, PAUSED, cluster_is_paused, is_moving},
    },
    controllers::context::Context,
    resource_set::{Binding, update_binding},
    rules::resource_set::{SetScope, Takeover},
    runtime::{ApiError, Change, Outcome, Queue, Runner, Watch},
};

pub struct BindingCollector {
    context: Arc<Context>,
    scope: SetScope,
    sets: Watch,
    bindings: Watch,
    clusters: Watch,
    /// For each Binding whose Cluster was seen to be deleted, the time from which it may be deleted too.
    deletable_from: Mutex<HashMap<Key, Timestamp>>,
}

impl BindingCollector {
    pub fn new(context: &Arc<Context>, sets: &Watch, bindings: &Watch, clusters: &Watch) -> Arc<Self> {
        Arc::new(Self {
            context: context.clone(),
            scope: context.settings.set_scope(),
            sets: sets.clone(),
            bindings: bindings.clone(),
            clusters: clusters.clone(),
            deletable_from: Mutex::default(),
        })
    }

    pub async fn run(self: Arc<Self>) {
        let queue = Queue::default();
        let this = self.clone();
        let for_clusters = queue.clone();
        let for_bindings = queue.clone();
        let _subscriptions = [
            self.bindings.on_change(move |change| for_bindings.add(change.key.clone())),
            self.clusters.on_change(move |change| this.cluster_changed(change, &for_clusters)),
        ];
        Runner::new("resource-sets/bindings").run(&queue, |key| self.clone().reconcile(key)).await;
    }

    fn cluster_changed(&self, change: &Change, queue: &Queue<Key>) {
        if let (Some(cluster), None) = (&change.old, &change.new) {
            let from = if is_moving(&cluster.metadata) { self.after_grace(Timestamp::now()) } else { Timestamp::MIN };
            self.deletable_from.lock().insert(change.key.clone(), from);
        }
        if change.old.is_none() || change.new.as_ref().is_none_or(|cluster| cluster.metadata.is_deleting()) {
            queue.add(change.key.clone());
        }
    }

    async fn reconcile(self: Arc<Self>, key: Key) -> Result<Outcome, ApiError> {
        let outcome = self.collect(&key).await?;
        if outcome == Outcome::Done {
            self.deletable_from.lock().remove(&key);
        }
        Ok(outcome)
    }

    async fn collect(&self, key: &Key) -> Result<Outcome, ApiError> {
        let hub = &self.context.hub;
        let Some(object) = self.bindings.get(key) else { return Ok(Outcome::Done) };
        let binding = Binding::of(Some(&object))?;
        let cluster_key = Key::new(&key.namespace, cluster_name(&binding, key));
        let cached = self.clusters.get(&cluster_key);
        if !self.is_ours(&object, &binding) {
            return Ok(Outcome::Done);
        }
        if let Some(cluster) = cached.as_deref().filter(|cluster| needs_binding(cluster)) {
            if binding.cluster_name().is_none() {
                let name = |binding: &mut Binding| binding.set_cluster_name(&cluster.metadata.name);
                update_binding(hub, &self.bindings, key, Some(object), name).await?;
            }
            return Ok(Outcome::Done);
        }
        let created = object.metadata.creation_timestamp.unwrap_or(Timestamp::MAX);
        let from = self.deletable_from.lock().get(key).copied().unwrap_or_else(|| self.after_grace(created));
        if cached.is_none()
            && let Ok(remaining) = Duration::try_from(from.duration_since(Timestamp::now()))
        {
            return Ok(Outcome::After(remaining));
        }
        // The cache may lag, so the delete follows a live read.
        if hub.get::<Object>(self.clusters.kind(), &cluster_key).await?.is_some_and(|live| needs_binding(&live)) {
            return Ok(Outcome::Done);
        }
        match hub.delete(self.bindings.kind(), &object.metadata).await {
            Err(error) if error.is_conflict() => return Ok(Outcome::Retry),
            deleted => deleted?,
        }
        tracing::info!(binding = %key, "deleted the Binding of a departed Cluster");
        Ok(Outcome::Done)
    }

    /// Whether this controller handles the Binding. The others are left to Cluster API's own controller, which runs
    /// beside us unless we take over all sets.
    fn is_ours(&self, object: &Object, binding: &Binding) -> bool {
        let is_managed = |name: &String| {
            let set = self.sets.get(&Key::new(&object.metadata.namespace, name));
            set.is_some_and(|set| self.scope.manages(&set.metadata))
        };
        let is_left_alone = object.metadata.is_deleting() || object.metadata.annotations.contains_key(PAUSED);
        let has_our_mark = binding.identity.is_some()
            || binding.spec.bindings.iter().any(|entry| is_managed(&entry.cluster_resource_set_name));
        !is_left_alone && (self.scope.takeover == Takeover::All || has_our_mark)
    }

    fn after_grace(&self, from: Timestamp) -> Timestamp {
        from.checked_add(self.context.settings.orphaned_binding_grace).unwrap_or(Timestamp::MAX)
    }
}

/// Old Bindings name their Cluster only in an owner reference. Without one, the Binding's own name is the Cluster's.
fn cluster_name<'a>(binding: &'a Binding, key: &'a Key) -> &'a str {
    let owner = || binding.owners.iter().find(|owner| owner.is(&CLUSTER)).map(|owner| owner.name.as_str());
    binding.cluster_name().or_else(owner).unwrap_or(&key.name)
}

/// Whether a Cluster that exists keeps its Binding. One with a managed topology keeps it into its deletion, because a
/// lifecycle hook can keep the cluster running for any length of time.
fn needs_binding(cluster: &Object) -> bool {
    let has_topology = cluster.spec::<ClusterSpec>().map_or(true, |spec| spec.topology.is_some());
    let waits_for_hooks = has_topology && !cluster.metadata.annotations.contains_key(OK_TO_DELETE);
    !cluster.metadata.is_deleting() || cluster_is_paused(cluster) || is_moving(&cluster.metadata) || waits_for_hooks
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::capi::DELETE_FOR_MOVE;

    #[test]
    fn a_binding_goes_only_once_its_cluster_is_really_being_deleted() {
        for (change, is_needed) in [
            (json!({}), false),
            (json!({"metadata": {"deletionTimestamp": null}}), true),
            (json!({"spec": {"paused": true}}), true),
            (json!({"metadata": {"annotations": {DELETE_FOR_MOVE: ""}}}), true),
            (json!({"spec": {"topology": {}}}), true),
            (json!({"spec": {"topology": {}}, "metadata": {"annotations": {OK_TO_DELETE: ""}}}), false),
        ] {
            let mut cluster = json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}});
            json_patch::merge(&mut cluster, &change);
            assert_eq!(needs_binding(&serde_json::from_value(cluster).unwrap()), is_needed, "{change}");
        }
    }
}
