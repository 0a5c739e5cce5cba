//! One new ClusterResourceSet of 10 objects is applied to 100 Clusters, which are two real API servers 50 ms away.
//!
//! The time runs from the set's creation on a quiet hub until the set and every Binding report that it is applied.
//! Since 50 Clusters share each server, all but the first find that the objects already exist.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testbed::capi::{Capi, kubeconfig_secret};
use testbed::{ControlPlane, Proxy, User, in_parallel};

use crate::figure::Figure;
use crate::fixtures::{NAMESPACE, config_map, source};
use crate::measure::{hub, measure, wait, wait_until_quiet};
use crate::process::{Start, compare};

const CLUSTERS: usize = 100;
const OBJECTS: usize = 10;
const ROUND_TRIP: Duration = Duration::from_millis(50);

pub fn run(strategy: &str) -> Result<Vec<Figure>> {
    compare(|start| fan_out(start, strategy))
}

fn fan_out(start: Start, strategy: &str) -> Result<Vec<Figure>> {
    let members = in_parallel(["member-0", "member-1"], ControlPlane::start).into_iter().collect::<Result<Vec<_>>>()?;
    let hub = hub()?;
    let capi = Capi::from_env();
    let labels = json!({"fleet": "all"});
    let proxies =
        members.iter().map(|member| Proxy::start(member.address(), ROUND_TRIP)).collect::<Result<Vec<_>>>()?;
    for (index, (member, proxy)) in members.iter().zip(&proxies).cycle().take(CLUSTERS).enumerate() {
        let name = format!("edge-{index}");
        let kubeconfig = member.kubeconfig_for(proxy.address(), &member.token(User::Hubtender));
        hub.api().create(&kubeconfig_secret(NAMESPACE, &name, &kubeconfig))?;
        capi.create_cluster(hub.api(), NAMESPACE, &name, &labels)?;
    }
    let objects: Vec<_> = (0..OBJECTS).map(|index| config_map(NAMESPACE, &format!("map-{index}"))).collect();
    hub.api().create(&source("payload", &objects))?;

    let process = start(&hub)?;
    let calls = || members.iter().map(|member| member.audit().count(User::Hubtender, |_| true)).sum::<usize>();
    wait("the Clusters are being probed", || Ok(calls() >= CLUSTERS))?;
    wait_until_quiet(&hub)?;
    let mut set = capi.set(NAMESPACE, "fan-out", &labels, &["payload"]);
    set["spec"]["strategy"] = json!(strategy);
    let sets = capi.sets(hub.api(), NAMESPACE);
    let bindings = capi.bindings(hub.api(), NAMESPACE);
    let is_applied = |binding: &&Value| binding["spec"]["bindings"][0]["resources"][0]["applied"] == true;
    let work = || {
        hub.api().create(&set)?;
        wait("the set is applied", || Ok(capi.condition(&sets.get("fan-out")?)["status"] == "True"))?;
        wait("every Binding says so", || Ok(bindings.list()?.iter().filter(is_applied).count() == CLUSTERS))
    };
    let cost = measure(|| process.usage(), &hub, work)?;

    for member in &members {
        let maps = member.api().objects("v1", "ConfigMap").within(NAMESPACE).list()?;
        ensure!(maps.len() == OBJECTS, "{} holds {} objects", member.name(), maps.len());
    }
    Ok(vec![
        cost.time().at_most(119.0 / 25.0),
        cost.memory().at_most(40.0),
        cost.cpu().at_most(3.8 / 4.0),
        cost.hub_requests().at_most(130.0),
    ])
}
