//! A cold start labels 2,000 ManagedClusters with 10 add-ons each, and must take one patch for each cluster.
//!
//! The clock runs from the start of the process until the last patch. `BENCH_MANAGED_CLUSTERS` sets another size.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testbed::{Api, Service, User, addons};

use crate::HUBTENDER;
use crate::figure::Figure;
use crate::measure::{create_all, env_number, hub, measure, wait};

const CLUSTERS: usize = 2000;
const ADDONS: usize = 10;

pub fn run() -> Result<Vec<Figure>> {
    let size = env_number("BENCH_MANAGED_CLUSTERS", CLUSTERS)?;
    let hub = hub()?;
    create_all(size, |index| add_cluster(hub.api(), index))?;

    let patches =
        || hub.audit().count(User::Hubtender, |request| request.is_write() && request.resource == "managedclusters");
    // This also reads the audit log of the set-up, so that reading it is not timed.
    ensure!(patches() == 0, "the hub is not fresh");
    let service = Service::spawn(HUBTENDER, &hub, &[])?;
    let cost = measure(|| service.usage(), &hub, || wait("every cluster is patched", || Ok(patches() >= size)))?;

    let wanted: Value = addon_names().map(|name| (name, "available")).collect();
    let labelled = addons::clusters(hub.api()).list()?.iter().filter(|one| addons::labels(one) == wanted).count();
    ensure!(labelled == size, "{labelled} of {size} clusters have the right labels");
    let each = Figure::new("patches for each cluster", patches() as f64 / size as f64, "").at_most(1.0);
    Ok(vec![cost.time(), cost.memory().at_most(60.0), cost.cpu(), each])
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
