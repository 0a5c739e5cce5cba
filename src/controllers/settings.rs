//! Which controllers there are, and the flags that steer them.

use std::{sync::LazyLock, time::Duration};

use crate::{
    rules::resource_set::SetScope,
    runtime::metrics::{self, GaugeGuard, Gauges},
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

    pub(super) fn gauge(self) -> prometheus_client::metrics::gauge::Gauge {
        RUNNING.get_or_create_owned(&[("controller", self.name())])
    }

    /// Shows the controller as running for as long as the result lives.
    pub(super) fn running(self) -> GaugeGuard {
        tracing::info!(controller = self.name(), "controller started");
        GaugeGuard::new(self.gauge())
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
