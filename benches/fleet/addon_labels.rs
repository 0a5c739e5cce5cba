//! A cold start labels 2,000 ManagedClusters with 10 add-ons each, and must take one patch for each cluster.
//!
//! The clock runs from the start of the process until the last patch. `BENCH_MANAGED_CLUSTERS` sets another size.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testbed::{Api, ControlPlane, Service, User, addons, crds, eventually, in_parallel};

use crate::HUBTENDER;
use crate::measure::{Measurement, measure};

const CLUSTERS: usize = 2000;
const ADDONS: usize = 10;
const WRITERS: usize = 8;

pub fn run() -> Result<Measurement> {
    let size = std::env::var("BENCH_MANAGED_CLUSTERS").map_or(Ok(CLUSTERS), |size| size.parse());
    let size = size.context("BENCH_MANAGED_CLUSTERS must be a number")?;
    let hub = ControlPlane::start("hub")?;
    crds::install_all(hub.api(), HUBTENDER.as_ref())?;
    let fill = |first| (first..size).step_by(WRITERS).try_for_each(|index| add_cluster(hub.api(), index));
    in_parallel(0..WRITERS, fill).into_iter().collect::<Result<()>>()?;

    let patches = || {
        let ours = hub.audit().matching(|request| request.user == User::Hubtender.name() && request.is_write());
        ours.iter().filter(|request| request.resource == "managedclusters").count()
    };
    // Reads the set-up's share of the audit log before the clock starts.
    ensure!(patches() == 0, "the hub is not fresh");
    let service = Service::spawn(HUBTENDER, &hub, &[])?;
    let measurement = measure(&service, &hub, &[], || {
        eventually("every cluster is patched", patches, |patches| *patches >= size);
        Ok(())
    })?;

    let wanted: Value = addon_names().map(|name| (name, "available")).collect();
    let labelled = addons::clusters(hub.api()).list()?.iter().filter(|one| addons::labels(one) == wanted).count();
    ensure!(labelled == size, "{labelled} of {size} clusters have the right labels");
    ensure!(patches() == size, "{size} clusters took {} patches", patches());
    Ok(measurement)
}

fn addon_names() -> impl Iterator<Item = String> {
    (0..ADDONS).map(|index| format!("feature-agent-{index}"))
}

fn add_cluster(hub: &Api, index: usize) -> Result<()> {
    let cluster = format!("edge-{index}");
    hub.create_namespace(&cluster)?;
    addons::create_cluster(hub, &cluster, &json!({"name": cluster, "region": "eu"}))?;
    for name in addon_names() {
        addons::create(hub, &cluster, &name)?;
        addons::set_available(hub, &cluster, &name, "True")?;
    }
    Ok(())
}
