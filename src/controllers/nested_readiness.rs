//! Marks a NestedCluster ready once its owner Cluster's NestedControlPlane is, and says in an Event what it waits for.
//!
//! Readiness is never taken back, so it must not rest on a stale cache. The watches on Clusters and control planes only
//! requeue a NestedCluster, and its reconcile reads both live. A NestedCluster that is ready costs no request.

use std::sync::Arc;

use serde_json::json;

use super::{context::Context, settings::Controller};
use crate::{
    api::{
        Key, Object,
        capi::CLUSTER,
        nested::{CONTROL_PLANE, NESTED_CLUSTER, NestedEventReason},
    },
    rules::nested_readiness::{Event, ReadinessPlan, control_plane_key, is_pending, owner_key, plan},
    runtime::{ApiError, Outcome, Queue, Runner, Served, Watch, WatchSpec, events::Severity, write_status},
};

struct ReadinessController {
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
    let spec = |served: Served| WatchSpec::all(served.kind).within(context.settings.watch_scope.namespace.as_deref());
    let [nested, clusters, planes] =
        [spec(nested), spec(clusters), spec(planes).metadata_only()].map(|spec| context.hub.watch(spec));
    tokio::join!(nested.listed(), clusters.listed(), planes.listed());

    let this = Arc::new(ReadinessController { context, nested, clusters, planes, queue: Queue::default() });
    let queue = this.queue.clone();
    let for_clusters = this.clone();
    let for_planes = this.clone();
    let _subscriptions = [
        this.nested.on_change(move |change| queue.add(change.key.clone())),
        this.clusters
            .on_change(move |change| for_clusters.requeue(&change.key.namespace, |owner| *owner == change.key)),
        this.planes.on_change(move |change| for_planes.plane_changed(&change.key)),
    ];
    let _running = Controller::NestedReadiness.running();
    Runner::new("nested-readiness").run(&this.queue, |key| this.clone().reconcile(key)).await;
}

impl ReadinessController {
    /// Requeues the namespace's NestedClusters whose owner `is_affected`.
    fn requeue(&self, namespace: &str, is_affected: impl Fn(&Key) -> bool) {
        for nested in self.nested.in_namespace(namespace) {
            if owner_key(&nested).is_some_and(|owner| is_affected(&owner)) {
                self.queue.add(nested.key());
            }
        }
    }

    /// Only a Cluster refers to a control plane, so the affected NestedClusters are found through their owners.
    fn plane_changed(&self, plane: &Key) {
        self.requeue(&plane.namespace, |owner| {
            self.clusters.get(owner).is_some_and(|cluster| control_plane_key(&cluster).is_ok_and(|key| key == *plane))
        });
    }

    async fn reconcile(self: Arc<Self>, key: Key) -> Result<Outcome, ApiError> {
        let scope = &self.context.settings.watch_scope;
        let Some(nested) = self.nested.get(&key).filter(|nested| is_pending(nested, scope)) else {
            return Ok(Outcome::Done);
        };
        let outcome = Outcome::of_write(self.update_readiness(&nested).await);
        if let Err(refusal @ ApiError::Refused(_)) = &outcome {
            let message = format!("Cannot update readiness, and will try again: {refusal}");
            self.publish(&nested, &Event::new(NestedEventReason::ReadinessFailed, message));
        }
        outcome
    }

    async fn update_readiness(&self, nested: &Object) -> Result<(), ApiError> {
        let cluster = self.read(&self.clusters, owner_key(nested)).await?;
        let plane =
            self.read(&self.planes, cluster.as_ref().and_then(|cluster| control_plane_key(cluster).ok())).await?;
        let ReadinessPlan { ready, event } = plan(nested, cluster.as_ref(), plane.as_ref());
        if ready {
            let before = json!({"ready": false});
            let after = json!({"ready": true});
            write_status(&self.context.hub, &self.nested, &nested.metadata, &before, &after).await?;
            tracing::info!(nested_cluster = %nested.key(), "marked ready");
        }
        if let Some(event) = event {
            self.publish(nested, &event);
        }
        Ok(())
    }

    async fn read(&self, watch: &Watch, key: Option<Key>) -> Result<Option<Object>, ApiError> {
        let Some(key) = key else { return Ok(None) };
        self.context.hub.get(watch.kind(), &key).await
    }

    fn publish(&self, nested: &Object, event: &Event) {
        let severity = if event.reason.is_warning() { Severity::Warning } else { Severity::Normal };
        self.context.events.publish(self.nested.kind(), &nested.metadata, severity, event.reason, &event.message);
    }
}
