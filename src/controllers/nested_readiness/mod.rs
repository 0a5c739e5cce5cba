//! Marks a NestedCluster ready once its owner Cluster's NestedControlPlane is, and says in an Event what it waits for.
//!
//! Readiness is never taken back, so the watches on Clusters and control planes only wake a pass, which reads both
//! live. A NestedCluster that is ready costs no request.

pub mod plan;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde_json::json;

use self::plan::{Note, Plan};
use super::{Context, Controller};
use crate::{
    api::{
        Key, Object,
        capi::CLUSTER,
        nested::{CONTROL_PLANE, NESTED_CLUSTER},
    },
    runtime::{ApiError, Outcome, Queue, Runner, Served, Watch, WatchSpec},
};

struct Readiness {
    context: Arc<Context>,
    nested: Watch,
    clusters: Watch,
    planes: Watch,
    queue: Queue<Key>,
}

pub(super) async fn run(context: Arc<Context>) {
    context.catalog.follow([NESTED_CLUSTER, CLUSTER, CONTROL_PLANE], |served| run_with(context.clone(), served)).await;
}

async fn run_with(context: Arc<Context>, served: [Option<Served>; 3]) {
    let [Some(nested), Some(clusters), Some(planes)] = served else { return };
    let spec = |served: Served| WatchSpec::all(served.kind).in_namespace(&context.settings.sets.share.namespace);
    let [nested, clusters, planes] =
        [spec(nested), spec(clusters), spec(planes).metadata_only()].map(|spec| context.hub.watch(spec));
    tokio::join!(nested.listed(), clusters.listed(), planes.listed());

    let this = Arc::new(Readiness { context, nested, clusters, planes, queue: Queue::default() });
    let (queue, for_clusters, for_planes) = (this.queue.clone(), this.clone(), this.clone());
    let _subscriptions = [
        this.nested.on_change(move |change| queue.add(change.key.clone())),
        this.clusters.on_change(move |change| for_clusters.wake(&change.key.namespace, |owner| *owner == change.key)),
        this.planes.on_change(move |change| for_planes.plane_changed(&change.key)),
    ];
    let _running = Controller::NestedReadiness.running();
    Runner::new("nested-readiness").run(&this.queue, |key| this.clone().pass(key)).await;
}

impl Readiness {
    /// Queues the namespace's NestedClusters whose owner `is_affected`.
    fn wake(&self, namespace: &str, is_affected: impl Fn(&Key) -> bool) {
        for nested in self.nested.in_namespace(namespace) {
            if plan::owner_key(&nested).is_some_and(|owner| is_affected(&owner)) {
                self.queue.add(nested.key());
            }
        }
    }

    /// A control plane belongs to the Cluster, not to the NestedCluster, so the way leads through the Cluster.
    fn plane_changed(&self, plane: &Key) {
        self.wake(&plane.namespace, |owner| {
            self.clusters.get(owner).is_some_and(|cluster| plan::plane_key(&cluster).is_ok_and(|key| key == *plane))
        });
    }

    async fn pass(self: Arc<Self>, key: Key) -> Result<Outcome, ApiError> {
        let share = &self.context.settings.sets.share;
        let Some(nested) = self.nested.get(&key).filter(|nested| plan::is_pending(nested, share)) else {
            return Ok(Outcome::Done);
        };
        let outcome = Outcome::of_write(self.advance(&nested).await);
        if let Err(refusal @ ApiError::Refused(_)) = &outcome {
            let message = format!("Cannot update readiness, and will try again: {refusal}");
            self.report(&nested, &Note::warning("ReadinessFailed", message));
        }
        outcome
    }

    async fn advance(&self, nested: &Object) -> Result<(), ApiError> {
        let cluster = self.read(&self.clusters, plan::owner_key(nested)).await?;
        let plane = self.read(&self.planes, cluster.as_ref().and_then(|cluster| plan::plane_key(cluster).ok())).await?;
        let Plan { ready, note } = plan::plan(nested, cluster.as_ref(), plane.as_ref());
        if ready {
            let written = self.context.hub.patch_status(self.nested.kind(), &nested.metadata, json!({"ready": true}));
            self.nested.record_write(written.await?);
            tracing::info!(nested_cluster = %nested.key(), "marked ready");
        }
        if let Some(note) = note {
            self.report(nested, &note);
        }
        Ok(())
    }

    async fn read(&self, watch: &Watch, key: Option<Key>) -> Result<Option<Object>, ApiError> {
        let Some(key) = key else { return Ok(None) };
        self.context.hub.get(watch.kind(), &key).await
    }

    fn report(&self, nested: &Object, note: &Note) {
        self.context.events.publish(self.nested.kind(), &nested.metadata, note.severity, note.reason, &note.message);
    }
}
