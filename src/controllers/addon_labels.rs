//! Keeps a label on each ManagedCluster for each of its add-ons.
//!
//! One reconcile writes all of a cluster's labels in one patch. Nothing is written before both watches have listed.
//! A label is removed only after a live list, because Placements and Deliveries that select on it then withdraw
//! their objects from the cluster.

use std::{sync::Arc, time::Duration};

use serde_json::json;

use super::{context::Context, settings::Controller};
use crate::{
    api::{
        Key, Metadata, Object,
        ocm::{ADDON, ADDON_AVAILABLE, AddOnEventReason, MANAGED_CLUSTER},
    },
    rules::addon::{label_changes, label_key},
    runtime::{ApiError, Outcome, Queue, Runner, Served, Watch, WatchSpec, events::Severity},
};

/// Changes within this time share one patch.
const DEBOUNCE: Duration = Duration::from_millis(500);

struct Labeller {
    context: Arc<Context>,
    clusters: Watch,
    addons: Watch,
}

pub(super) async fn run(context: Arc<Context>) {
    context.catalog.follow([MANAGED_CLUSTER, ADDON], |served| run_with(context.clone(), served)).await;
}

async fn run_with(context: Arc<Context>, served: [Option<Served>; 2]) {
    let [Some(clusters), Some(addons)] = served else { return };
    let clusters = context.hub.watch(WatchSpec::all(clusters.kind).metadata_only());
    let addons = context.hub.watch(WatchSpec::all(addons.kind).condition_only(ADDON_AVAILABLE));
    tokio::join!(clusters.listed(), addons.listed());

    let queue = Queue::default();
    let for_clusters = queue.clone();
    let for_addons = queue.clone();
    let _subscriptions = [
        clusters.on_change(move |change| {
            if change.affects(|cluster| &cluster.metadata.labels) {
                for_clusters.add_after(change.key.clone(), DEBOUNCE);
            }
        }),
        // An add-on lives in the namespace that is named after its ManagedCluster.
        addons.on_change(move |change| for_addons.add_after(Key::cluster_scoped(&change.key.namespace), DEBOUNCE)),
    ];
    let labeller = Arc::new(Labeller { context, clusters, addons });
    let _running = Controller::AddonLabels.running();
    Runner::new("addon-labels").run(&queue, |key| labeller.clone().reconcile(key)).await;
}

impl Labeller {
    async fn reconcile(self: Arc<Self>, key: Key) -> Result<Outcome, ApiError> {
        let Some(cluster) = self.clusters.get(&key).filter(|cluster| !cluster.metadata.is_deleting()) else {
            return Ok(Outcome::Done);
        };
        let addons = self.addons.in_namespace(&key.name);
        self.warn_of_unusable_names(&addons);
        let outcome =
            self.update_labels(&cluster.metadata, &addons).await.or_else(|error| Outcome::of_write(Err(error)));
        if let Err(refusal @ ApiError::Refused(_)) = &outcome {
            let message = format!("Cannot update the add-on labels, and will try again: {refusal}");
            let reason = AddOnEventReason::AddOnLabelsFailed;
            self.context.events.publish(self.clusters.kind(), &cluster.metadata, Severity::Warning, reason, &message);
        }
        outcome
    }

    async fn update_labels(&self, cluster: &Metadata, addons: &[Arc<Object>]) -> Result<Outcome, ApiError> {
        let hub = &self.context.hub;
        let cached = label_changes(&cluster.labels, addons.iter().map(Arc::as_ref));
        // While the watch is failing, a label that differs from the cache may be a newer one that Open Cluster
        // Management wrote. So every change then needs a live list, as a removal always does.
        let changes = if cached.values().any(|value| value.is_none() || self.addons.error().is_some()) {
            let live = hub.list(&WatchSpec::all(self.addons.kind().clone()).in_namespace(&cluster.name)).await?;
            label_changes(&cluster.labels, &live)
        } else {
            cached.clone()
        };
        if !changes.is_empty() {
            let patch = json!({"metadata": {"uid": cluster.uid, "labels": changes}});
            self.clusters.record_write(hub.patch(self.clusters.kind(), cluster, patch).await?);
            tracing::debug!(cluster = cluster.name, changed = changes.len(), "add-on labels updated");
        }
        // A watch that is behind may never announce an add-on that only the live list saw.
        Ok(if changes == cached { Outcome::Done } else { Outcome::Retry })
    }

    fn warn_of_unusable_names(&self, addons: &[Arc<Object>]) {
        for addon in addons.iter().map(|addon| &addon.metadata).filter(|addon| !addon.is_deleting()) {
            if let Err(cause) = label_key(&addon.name) {
                let reason = AddOnEventReason::AddOnNameTooLong;
                self.context.events.publish(self.addons.kind(), addon, Severity::Warning, reason, &cause.to_string());
            }
        }
    }
}
