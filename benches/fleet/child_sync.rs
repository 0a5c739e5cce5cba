//! One new ChildSync meets 2,000 parents, and gives each a child in one member.
//!
//! The clock runs from the ChildSync's creation until its status counts every parent. A bare client then makes the
//! same two writes for each of as many other parents, with as many calls at once and past the same webhook entries.
//! `BENCH_PARENTS` sets another size.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testbed::capi::kubeconfig_secret;
use testbed::{ControlPlane, Service, User, crds, in_parallel, retry};

use crate::HUBTENDER;
use crate::measure::{Measurement, measure};

pub const OURS: &str = "hubtender.dev/v1alpha1";
/// What the service allows one member.
const AT_ONCE: usize = 16;
const FINALIZER: &str = "children.hubtender.dev/bench";
const UID: &str = "00000000-0000-0000-0000-000000000000";

pub fn run() -> Result<Measurement> {
    let parents = std::env::var("BENCH_PARENTS").map_or(Ok(2000), |count| count.parse())?;
    let planes = hub_and_member()?;
    let (hub, member) = (&planes[0], &planes[1]);
    for namespace in ["bare", "synced"] {
        planes.iter().try_for_each(|plane| plane.api().create_namespace(namespace).map(drop))?;
        for_each(parents, |name| Ok(hub.api().create(&config_map(namespace, name))?))?;
    }

    let service = Service::start(HUBTENDER, hub, &[])?;
    service.wait_controller("child-sync", true);
    let sync = config_map_sync();
    retry("a ChildSync is admitted", || hub.api().dry_run().create(&sync));
    let measurement = measure(&service, hub, &planes[1..], || {
        hub.api().create(&sync)?;
        // The testbed's waits look only four times a second, which would count against the service.
        let (syncs, started) = (hub.api().objects(OURS, "ChildSync"), Instant::now());
        while syncs.get("bench")?["status"]["synced"] != parents {
            ensure!(started.elapsed() < testbed::timeout(), "the ChildSync has not counted every parent");
            sleep(Duration::from_millis(50));
        }
        Ok(())
    })?;
    let children = member.api().objects("v1", "ConfigMap").list_labelled("hubtender.dev/sync=bench")?.len();
    ensure!(children == parents, "the member holds {children} children");
    // Its watches and its later passes would count against the bare client.
    service.kill();
    turn_entry_to_bare(hub)?;
    let started = Instant::now();
    for_each(parents, |name| bare_writes(hub, member, name))?;
    Ok(Measurement { bare_seconds: Some(started.elapsed().as_secs_f64()), ..measurement })
}

/// A hub, and the cluster of its Member `default/edge`.
pub fn hub_and_member() -> Result<Vec<ControlPlane>> {
    let planes = in_parallel(["hub", "member"], ControlPlane::start).into_iter().collect::<Result<Vec<_>>>()?;
    let (hub, member) = (&planes[0], &planes[1]);
    crds::install_all(hub.api(), HUBTENDER.as_ref())?;
    hub.api().create(&kubeconfig_secret("default", "edge", &member.kubeconfig(User::Hubtender)))?;
    hub.api().create(&json!({
        "apiVersion": OURS, "kind": "Member", "metadata": {"name": "edge", "namespace": "default", "labels": {"fleet": "all"}},
        "spec": {"kubeconfigSecretRef": {"name": "edge-kubeconfig"}},
    }))?;
    Ok(planes)
}

/// Copies the ConfigMaps of the namespace `synced` to that Member.
pub fn config_map_sync() -> Value {
    json!({"apiVersion": OURS, "kind": "ChildSync", "metadata": {"name": "bench"}, "spec": {
        "members": {"namespace": "default"},
        "parent": {"apiVersion": "v1", "kind": "ConfigMap", "namespace": "synced"},
        "child": {"member": "edge", "template": {"apiVersion": "v1", "kind": "ConfigMap", "data": "${parent.data}"}},
    }})
}

/// The API server evaluates the entry's condition on each write to a parent, though it sends none of them on.
fn turn_entry_to_bare(hub: &ControlPlane) -> Result<()> {
    let all = hub.api().objects("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration");
    let ours = all.list()?.into_iter().find(|it| it.to_string().contains(FINALIZER)).context("no entry for parents")?;
    let webhooks: Value = serde_json::from_str(&ours["webhooks"].to_string().replace(r#""synced""#, r#""bare""#))?;
    all.patch(ours["metadata"]["name"].as_str().unwrap_or_default(), &json!({"webhooks": webhooks}))?;
    Ok(())
}

pub fn config_map(namespace: &str, name: &str) -> Value {
    let metadata = json!({"name": name, "namespace": namespace});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"value": "x".repeat(200)}})
}

fn for_each(count: usize, work: impl Fn(&str) -> Result<Value> + Sync) -> Result<()> {
    let share = |first| (first..count).step_by(AT_ONCE).try_for_each(|at| work(&format!("parent-{at}")).map(drop));
    in_parallel(0..AT_ONCE, share).into_iter().collect()
}

/// The service's writes, with marks of the same size.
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
