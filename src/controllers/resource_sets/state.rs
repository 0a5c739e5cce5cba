//! The watches, queues and sessions that the Cluster and status reconcilers share.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::RwLock, time::Instant};

use super::namespaces::NamespaceCache;
use crate::{
    api::{Key, Metadata, Object},
    clusters::{KubeconfigRef, Session},
    controllers::context::Context,
    resource_set::{
        ResourceSet,
        condition::{SetFailure, StatusLayout},
    },
    rules::resource_set::SetScope,
    runtime::{Queue, Watch},
    sources::Sources,
};

/// Changes within this time share one reconcile of a set's status.
const STATUS_DEBOUNCE: Duration = Duration::from_millis(100);

pub struct SetsState {
    pub context: Arc<Context>,
    pub scope: SetScope,
    pub sets: Watch,
    pub status_layout: StatusLayout,
    pub clusters: Watch,
    pub bindings: Watch,
    pub sources: Sources,
    pub namespaces: NamespaceCache,
    /// Read-locked while results are written to a Binding, so that a set's deletion can wait for those writes.
    pub binding_writes: Arc<RwLock<()>>,
    pub cluster_queue: Queue<Key>,
    pub status_queue: Queue<Key>,
    pub matched_clusters: Mutex<HashMap<Key, MatchedCluster>>,
    /// When each set's status write began to wait for applies that are under way.
    pub status_delayed_since: Mutex<HashMap<Key, Instant>>,
    pub started: Instant,
}

/// What is kept for a Cluster while some set matches it.
pub struct MatchedCluster {
    session: Arc<Session<Key>>,
    /// Why the last reconcile failed, by the set's UID.
    failures: HashMap<String, SetFailure>,
}

impl SetsState {
    /// The set, if it is ours to apply now.
    pub fn active(&self, set: Arc<Object>) -> Option<ResourceSet> {
        ResourceSet::active(set, &self.scope)
    }

    pub fn active_sets(&self, namespace: &str) -> Vec<ResourceSet> {
        self.sets.in_namespace(namespace).into_iter().filter_map(|set| self.active(set)).collect()
    }

    pub fn requeue_status(&self, set: Key) {
        self.status_queue.add_after(set, STATUS_DEBOUNCE);
    }

    /// The session with a Cluster's member, opened on first use. It requeues the Cluster when its state changes.
    pub fn session(&self, cluster: &Key) -> Arc<Session<Key>> {
        let open = || {
            let session = self.context.pool.session(&KubeconfigRef::of_cluster(cluster), &self.cluster_queue);
            session.join(cluster.clone());
            MatchedCluster { session: Arc::new(session), failures: HashMap::new() }
        };
        self.matched_clusters.lock().entry(cluster.clone()).or_insert_with(open).session.clone()
    }

    /// Closes a Cluster's session, and forgets its failures.
    pub fn forget_cluster(&self, cluster: &Key) {
        self.matched_clusters.lock().remove(cluster);
    }

    pub fn store_failures(&self, cluster: &Key, failures: HashMap<String, SetFailure>) {
        if let Some(matched) = self.matched_clusters.lock().get_mut(cluster) {
            matched.failures = failures;
        }
    }

    pub fn last_failure(&self, cluster: &Key, set: &Metadata) -> Option<SetFailure> {
        self.matched_clusters.lock().get(cluster)?.failures.get(&set.uid).cloned()
    }
}
