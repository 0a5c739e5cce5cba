//! The controllers, and what they share. Each observes, plans with pure functions, acts and reports.

mod addon_labels;
mod child_sync;
pub mod cleanup;
pub mod deliveries;
mod members;
pub mod nested_readiness;
pub mod resource_sets;

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};

pub use self::resource_sets::finish_set_deletion;
use crate::{
    members::Pool,
    registration::NamedKindEntries,
    rules::resource_set::SetScope,
    runtime::{
        Catalog, Client,
        events::Events,
        metrics::{self, Gauges, Raised},
    },
};

static RUNNING: Gauges<1> =
    LazyLock::new(|| metrics::register("controller_running", "1 while a controller has its CRDs and is working"));

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Controller {
    /// Label each ManagedCluster with the state of its add-ons
    AddonLabels,
    /// Remove the finalizers that a departed cluster left stuck
    Cleanup,
    /// Keep a child, in any cluster, for each parent that a ChildSync names
    ChildSync,
    /// Mark a NestedCluster ready once its control plane is
    NestedReadiness,
    /// Apply Cluster API's ClusterResourceSets
    ResourceSets,
    /// Keep a Member for each Cluster API Cluster, and report on every Member
    Members,
    /// Keep each Delivery's objects in the Members that it selects
    Deliveries,
}

impl Controller {
    pub fn name(self) -> &'static str {
        match self {
            Self::AddonLabels => "addon-labels",
            Self::Cleanup => "cleanup",
            Self::ChildSync => "child-sync",
            Self::NestedReadiness => "nested-readiness",
            Self::ResourceSets => "resource-sets",
            Self::Members => "members",
            Self::Deliveries => "deliveries",
        }
    }

    fn gauge(self) -> prometheus_client::metrics::gauge::Gauge {
        RUNNING.get_or_create_owned(&[("controller", self.name())])
    }

    /// Shows the controller as running for as long as the result lives.
    fn running(self) -> Raised {
        tracing::info!(controller = self.name(), "controller started");
        Raised::new(self.gauge())
    }

    fn run(self, context: Arc<Context>) -> BoxFuture<'static, ()> {
        match self {
            Self::AddonLabels => addon_labels::run(context).boxed(),
            Self::Cleanup => cleanup::run(context).boxed(),
            Self::ChildSync => child_sync::run(context).boxed(),
            Self::NestedReadiness => nested_readiness::run(context).boxed(),
            Self::ResourceSets => resource_sets::run(context).boxed(),
            Self::Members => members::run(context).boxed(),
            Self::Deliveries => deliveries::run(context).boxed(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub enabled: Vec<Controller>,
    pub force_delete_wait: Duration,
    pub hub_name: String,
    pub implementations: crate::rules::child_sync::decisions::Implementations,
    pub sets: SetScope,
    pub orphaned_binding_grace: Duration,
}

pub struct Context {
    hub: Client,
    catalog: Catalog,
    pool: Pool,
    events: Events,
    settings: Settings,
    named_kind_entries: NamedKindEntries,
}

/// Runs the enabled controllers until the future is dropped, which stops all their work.
pub async fn run(hub: &Client, catalog: &Catalog, settings: &Settings, named_kind_entries: &NamedKindEntries) {
    let context = Arc::new(Context {
        hub: hub.clone(),
        catalog: catalog.clone(),
        pool: Pool::new(hub, &settings.sets.share.namespace),
        events: Events::new(hub),
        settings: settings.clone(),
        named_kind_entries: named_kind_entries.clone(),
    });
    let start = |controller: &Controller| {
        // Reported as 0 until its CRDs are there.
        controller.gauge();
        controller.run(context.clone())
    };
    futures::future::join_all(settings.enabled.iter().map(start)).await;
    std::future::pending().await
}
