//! Deletes a Binding after its Cluster, and gives an old one the name of its Cluster.
//!
//! A restore can bring a Binding before its Cluster, and losing it would apply every `ApplyOnce` set again. So a
//! Cluster that is merely absent counts as gone only after a grace period.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::binding::{self, Record};
use crate::{
    api::{
        Key, Object,
        capi::{CLUSTER, ClusterSpec, OK_TO_DELETE, PAUSED, cluster_is_paused, is_moving},
    },
    controllers::Context,
    rules::resource_set::Takeover,
    runtime::{ApiError, Change, Outcome, Queue, Runner, Watch},
};

pub struct Reaper {
    context: Arc<Context>,
    sets: Watch,
    bindings: Watch,
    clusters: Watch,
    /// For Bindings whose Cluster was seen to go: from when they may be deleted.
    released: Mutex<HashMap<Key, Timestamp>>,
}

impl Reaper {
    pub fn new(context: &Arc<Context>, sets: &Watch, bindings: &Watch, clusters: &Watch) -> Arc<Self> {
        let (context, sets, bindings, clusters) = (context.clone(), sets.clone(), bindings.clone(), clusters.clone());
        Arc::new(Self { context, sets, bindings, clusters, released: Mutex::default() })
    }

    pub async fn run(self: Arc<Self>) {
        let queue = Queue::default();
        let (this, for_clusters, for_bindings) = (self.clone(), queue.clone(), queue.clone());
        let _subscriptions = [
            self.bindings.on_change(move |change| for_bindings.add(change.key.clone())),
            self.clusters.on_change(move |change| this.follow_cluster(change, &for_clusters)),
        ];
        Runner::new("resource-sets/bindings").run(&queue, |key| self.clone().pass(key)).await;
    }

    fn follow_cluster(&self, change: &Change, queue: &Queue<Key>) {
        if let (Some(cluster), None) = (&change.old, &change.new) {
            self.released.lock().insert(
                change.key.clone(),
                if is_moving(&cluster.metadata) { self.after_grace(Timestamp::now()) } else { Timestamp::MIN },
            );
        }
        if change.old.is_none() || change.new.as_ref().is_none_or(|cluster| cluster.metadata.is_deleting()) {
            queue.add(change.key.clone());
        }
    }

    async fn pass(self: Arc<Self>, key: Key) -> Result<Outcome, ApiError> {
        let outcome = self.reap(&key).await?;
        if outcome == Outcome::Done {
            self.released.lock().remove(&key);
        }
        Ok(outcome)
    }

    async fn reap(&self, key: &Key) -> Result<Outcome, ApiError> {
        let Some(binding) = self.bindings.get(key) else { return Ok(Outcome::Done) };
        let record = Record::of(Some(&binding))?;
        let cluster_key = Key::new(&key.namespace, cluster_name(&record, key));
        let cached = self.clusters.get(&cluster_key);
        if !self.is_ours(&binding, &record) {
            return Ok(Outcome::Done);
        }
        if let Some(cluster) = cached.as_deref().filter(|cluster| !lets_go(cluster)) {
            if record.spec.cluster_name.is_empty() {
                let name = |record: &mut Record| record.name_cluster(&cluster.metadata.name);
                binding::update(&self.context.hub, &self.bindings, key, Some(binding), name).await?;
            }
            return Ok(Outcome::Done);
        }
        let created = binding.metadata.creation_timestamp.unwrap_or(Timestamp::MAX);
        let from = self.released.lock().get(key).copied().unwrap_or_else(|| self.after_grace(created));
        if let (None, Ok(remaining)) = (&cached, Duration::try_from(from.duration_since(Timestamp::now()))) {
            return Ok(Outcome::After(remaining));
        }
        let hub = &self.context.hub;
        if hub.get::<Object>(self.clusters.kind(), &cluster_key).await?.is_some_and(|live| !lets_go(&live)) {
            return Ok(Outcome::Done);
        }
        match hub.delete(self.bindings.kind(), &binding.metadata).await {
            Err(error) if error.is_conflict() => return Ok(Outcome::Retry),
            deleted => deleted?,
        }
        tracing::info!(binding = %key, "deleted the Binding of a departed Cluster");
        Ok(Outcome::Done)
    }

    /// Other Bindings are left to Cluster API's own controller, which runs beside us unless we have all sets.
    fn is_ours(&self, binding: &Object, record: &Record) -> bool {
        let scope = &self.context.settings.sets;
        let is_managed = |name: &String| {
            self.sets.get(&Key::new(&binding.metadata.namespace, name)).is_some_and(|set| scope.manages(&set.metadata))
        };
        let is_left_alone = binding.metadata.is_deleting() || binding.metadata.annotations.contains_key(PAUSED);
        let has_our_mark = record.identity.is_some()
            || record.spec.bindings.iter().any(|entry| is_managed(&entry.cluster_resource_set_name));
        !is_left_alone && (scope.takeover == Takeover::All || has_our_mark)
    }

    fn after_grace(&self, from: Timestamp) -> Timestamp {
        from.checked_add(self.context.settings.orphaned_binding_grace).unwrap_or(Timestamp::MAX)
    }
}

/// Old Bindings name their Cluster only in an owner reference.
fn cluster_name<'a>(record: &'a Record, binding: &'a Key) -> &'a str {
    match record.spec.cluster_name.as_str() {
        "" => record.owners.iter().find(|owner| owner.is(&CLUSTER)).map_or(&binding.name, |owner| &owner.name),
        name => name,
    }
}

/// Whether a Cluster that still exists is far enough into its deletion. A hook on a managed topology can hold it, in
/// working order, for any time.
fn lets_go(cluster: &Object) -> bool {
    let annotations = &cluster.metadata.annotations;
    let has_topology = cluster.spec::<ClusterSpec>().map_or(true, |spec| spec.topology.is_some());
    cluster.metadata.is_deleting()
        && !cluster_is_paused(cluster)
        && !is_moving(&cluster.metadata)
        && (!has_topology || annotations.contains_key(OK_TO_DELETE))
}
