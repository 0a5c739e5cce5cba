//! Memory on an idle hub with every CRD, and then with 20,000 Secrets and ConfigMaps that the service does not use.
//!
//! The service sees those objects twice: as watch events while they are created, and in lists after a restart.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use testbed::Service;

use crate::HUBTENDER;
use crate::figure::Figure;
use crate::fixtures::NAMESPACE;
use crate::measure::{create_all, hub};

const UNRELATED: usize = 20_000;
const IDLE: Duration = Duration::from_secs(10);

pub fn run() -> Result<Vec<Figure>> {
    let hub = hub()?;
    let service = Service::start(HUBTENDER, &hub, &[])?;
    let peak = || {
        // Both wait for the lists of Secrets and ConfigMaps.
        service.wait_controller("resource-sets", true);
        service.wait_controller("deliveries", true);
        sleep(IDLE);
        anyhow::Ok(service.usage()?.peak_rss_mib)
    };
    let empty = peak()?;
    create_all(UNRELATED, |index| {
        let (kind, field) = [("ConfigMap", "data"), ("Secret", "stringData")][index % 2];
        let metadata = json!({"name": format!("unrelated-{index}"), "namespace": NAMESPACE});
        let mut object =
            json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, field: {"a": "x".repeat(1024)}});
        // As `kubectl apply` leaves it, so that a watch of metadata carries the content too.
        object["metadata"]["annotations"] =
            json!({"kubectl.kubernetes.io/last-applied-configuration": object.to_string()});
        Ok(hub.api().create(&object).map(drop)?)
    })?;
    let watched = peak()?;
    service.restart()?;
    Ok(vec![
        Figure::new("peak memory", empty, "MiB").at_most(25.0),
        Figure::new("added while 20,000 unrelated objects are created", watched - empty, "MiB").at_most(10.0),
        Figure::new("added by a restart among them", peak()? - empty, "MiB").at_most(10.0),
    ])
}
