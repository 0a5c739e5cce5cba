//! One new set of 10 objects reaches 100 Clusters, which are two real API servers 50 ms away.
//!
//! The clock runs from the set's creation until its condition counts every cluster, connecting included. Since 50
//! Clusters share each server, all but the first to arrive find the objects there already.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;
use testbed::capi::{Capi, kubeconfig_secret};
use testbed::{ControlPlane, Proxy, Service, User, crds, in_parallel};

use crate::HUBTENDER;
use crate::measure::{Measurement, measure};

const CLUSTERS: usize = 100;
const OBJECTS: usize = 10;
const ROUND_TRIP: Duration = Duration::from_millis(50);
const NAMESPACE: &str = "default";

pub fn run(strategy: &str) -> Result<Measurement> {
    let planes = in_parallel(["hub", "member-0", "member-1"], ControlPlane::start);
    let mut members = planes.into_iter().collect::<Result<Vec<_>>>()?;
    let (hub, capi, labels) = (members.remove(0), Capi::from_env(), json!({"fleet": "all"}));
    crds::install_all(hub.api(), HUBTENDER.as_ref())?;

    let proxies =
        members.iter().map(|member| Proxy::start(member.address(), ROUND_TRIP)).collect::<Result<Vec<_>>>()?;
    for (index, (member, proxy)) in members.iter().zip(&proxies).cycle().take(CLUSTERS).enumerate() {
        let name = format!("edge-{index}");
        let kubeconfig = member.kubeconfig_for(proxy.address(), &member.token(User::Hubtender));
        hub.api().create(&kubeconfig_secret(NAMESPACE, &name, &kubeconfig))?;
        capi.create_cluster(hub.api(), NAMESPACE, &name, &labels)?;
    }
    let config_map = |name: &str, value: String| {
        let metadata = json!({"name": name, "namespace": NAMESPACE, "labels": {"bench": "fan-out"}});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"value": value}})
    };
    let objects: Vec<_> = (0..OBJECTS).map(|index| config_map(&format!("map-{index}"), "x".repeat(200))).collect();
    hub.api().create(&config_map("payload", json!(objects).to_string()))?;

    let service = Service::start(HUBTENDER, &hub, &[])?;
    service.wait_controller("resource-sets", true);
    capi.wait_for_admission(hub.api());
    let mut set = capi.set(NAMESPACE, "fan-out", &labels, &["payload"]);
    set["spec"]["strategy"] = json!(strategy);
    let done = format!("Applied to {CLUSTERS} of {CLUSTERS} clusters");
    let measurement = measure(&service, &hub, &members, || {
        hub.api().create(&set)?;
        capi.sets(hub.api(), NAMESPACE).wait("fan-out", "is applied", |set| capi.condition(set)["message"] == *done);
        Ok(())
    })?;

    ensure!(capi.bindings(hub.api(), NAMESPACE).list()?.len() == CLUSTERS, "Bindings are missing");
    for member in &members {
        let delivered = member.api().objects("v1", "ConfigMap").list_labelled("bench")?;
        ensure!(delivered.len() == OBJECTS, "{} holds {} objects", member.name(), delivered.len());
    }
    Ok(measurement)
}
