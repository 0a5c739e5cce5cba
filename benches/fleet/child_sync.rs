//! One new ChildSync finds 2,000 parents, and creates a child for each in one member.
//!
//! The time runs from the ChildSync's creation until its status counts every parent. As a baseline, a bare client then
//! makes the same two writes for as many other parents, with the same concurrency and the same webhook entries.
//! `BENCH_PARENTS` sets another size.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testbed::{ControlPlane, Service, User, crds, in_parallel, retry};

use crate::HUBTENDER;
use crate::figure::Figure;
use crate::fixtures::{API_VERSION, add_member, config_map};
use crate::measure::{create_all, env_number, measure, wait};

const FINALIZER: &str = "children.hubtender.dev/bench";
const UID: &str = "00000000-0000-0000-0000-000000000000";

pub fn run() -> Result<Vec<Figure>> {
    let parents = env_number("BENCH_PARENTS", 2000)?;
    let planes = hub_and_member()?;
    let hub = &planes[0];
    let member = &planes[1];
    for namespace in ["bare", "synced"] {
        planes.iter().try_for_each(|plane| plane.api().create_namespace(namespace).map(drop))?;
        for_each(parents, |name| Ok(hub.api().create(&config_map(namespace, name))?))?;
    }

    let service = Service::start(HUBTENDER, hub, &[])?;
    service.wait_controller("child-sync", true);
    let sync = config_map_sync();
    retry("a ChildSync is admitted", || hub.api().dry_run().create(&sync));
    let syncs = hub.api().objects(API_VERSION, "ChildSync");
    let work = || {
        hub.api().create(&sync)?;
        wait("the ChildSync counts every parent", || Ok(syncs.get("bench")?["status"]["synced"] == parents))
    };
    let cost = measure(|| service.usage(), hub, work)?;
    let children = member.api().objects("v1", "ConfigMap").list_labelled("hubtender.dev/sync=bench")?.len();
    ensure!(children == parents, "the member holds {children} children");
    // The service's watches and later reconciles would slow the bare client down.
    service.kill();
    point_webhook_at_bare_namespace(hub)?;
    let started = Instant::now();
    for_each(parents, |name| bare_writes(hub, member, name))?;
    let against = Figure::new("time against a bare client", cost.seconds / started.elapsed().as_secs_f64(), "times");
    Ok(vec![cost.time(), against.at_most(1.5), cost.memory().at_most(80.0), cost.cpu()])
}

/// A hub, and the cluster of its Member `default/edge`.
pub fn hub_and_member() -> Result<Vec<ControlPlane>> {
    let planes = in_parallel(["hub", "member"], ControlPlane::start).into_iter().collect::<Result<Vec<_>>>()?;
    let hub = &planes[0];
    let member = &planes[1];
    crds::install_all(hub.api(), HUBTENDER.as_ref())?;
    add_member(hub, "edge", &member.kubeconfig(User::Hubtender))?;
    Ok(planes)
}

/// Copies the ConfigMaps of the namespace `synced` to that Member.
pub fn config_map_sync() -> Value {
    json!({"apiVersion": API_VERSION, "kind": "ChildSync", "metadata": {"name": "bench"}, "spec": {
        "members": {"namespace": "default"},
        "parent": {"apiVersion": "v1", "kind": "ConfigMap", "namespace": "synced"},
        "child": {"member": "edge", "template": {"apiVersion": "v1", "kind": "ConfigMap", "data": "${parent.data}"}},
    }})
}

/// Makes the bare client's writes cost what the service's did: the API server evaluates the webhook's match condition
/// on each write to a parent, though it never calls the webhook.
fn point_webhook_at_bare_namespace(hub: &ControlPlane) -> Result<()> {
    let all = hub.api().objects("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration");
    let ours = all.list()?.into_iter().find(|it| it.to_string().contains(FINALIZER)).context("no entry for parents")?;
    let webhooks: Value = serde_json::from_str(&ours["webhooks"].to_string().replace(r#""synced""#, r#""bare""#))?;
    all.patch(ours["metadata"]["name"].as_str().unwrap_or_default(), &json!({"webhooks": webhooks}))?;
    Ok(())
}

fn for_each(count: usize, work: impl Fn(&str) -> Result<Value> + Sync) -> Result<()> {
    create_all(count, |at| work(&format!("parent-{at}")).map(drop))
}

/// The two writes that the service makes for a parent, with labels and annotations of the same size.
fn bare_writes(hub: &ControlPlane, member: &ControlPlane, name: &str) -> Result<Value> {
    let placement = json!({"placement.hubtender.dev/bench": "x".repeat(150)});
    let marks = json!({"metadata": {"finalizers": [FINALIZER], "annotations": placement}});
    hub.api().objects("v1", "ConfigMap").within("bare").patch(name, &marks)?;
    let mut child = config_map("bare", name);
    child["metadata"]["labels"] = json!({"hubtender.dev/sync": "bare", "hubtender.dev/parent-uid": UID});
    child["metadata"]["annotations"] =
        json!({"hubtender.dev/controller-reference": "x".repeat(190), "hubtender.dev/origin": "x".repeat(290)});
    Ok(member.api().create(&child)?)
}
