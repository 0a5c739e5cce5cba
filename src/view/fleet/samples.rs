//! Sample fleets for tests. Of every 100 members the second is unreachable, and the third refuses an object.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::snapshot::{Resource, Snapshot};
use crate::{
    api::{Kind, capi, condition::Condition, marks},
    view::advice::Advice,
};

const DOWN: &str = "the API server is unreachable: no TLS handshake within 7 s";
const REFUSED: &str = "DaemonSet kube-system/calico-node: violates PodSecurity \"baseline:latest\"";

pub fn now() -> Timestamp {
    "2030-01-01T12:00:00Z".parse().unwrap()
}

pub fn advice() -> Advice {
    Advice { program: "hubtender", hub_flags: Vec::new() }
}

fn insert(snapshot: &mut Snapshot, resource: Resource, objects: impl IntoIterator<Item = Value>) {
    let kind = Kind { api_version: "x/v1beta2".into(), kind: String::new(), plural: String::new(), namespaced: true };
    snapshot.insert(
        resource,
        &kind,
        objects.into_iter().map(|it| Arc::new(serde_json::from_value(it).unwrap())).collect(),
    );
}

fn object(name: &str, spec: Value, status: Value) -> Value {
    let metadata = json!({"name": name, "namespace": "fleet", "generation": 1, "labels": {"region": "eu"}});
    json!({"metadata": metadata, "spec": spec, "status": status})
}

fn conditions(r#type: &str, holds: bool, reason: &str, message: &str) -> Value {
    json!([Condition::observed(r#type, holds, reason, message, 1)])
}

fn member(number: usize, deliveries: &[String]) -> Value {
    let report = |name: &String| match number % 100 {
        3 if name == "cni" => json!({"state": "Failed", "revision": "a1", "reason": "ApplyFailed", "message": REFUSED}),
        50.. if name == "cni" => json!({"state": "Healthy", "revision": "a1"}),
        _ => json!({"state": "Healthy", "revision": "b2"}),
    };
    let ready = match number % 100 {
        2 => conditions("Ready", false, "Unreachable", DOWN),
        _ => conditions("Ready", true, "Reachable", ""),
    };
    let reports: serde_json::Map<_, _> = deliveries.iter().map(|name| (name.clone(), report(name))).collect();
    let status = json!({"conditions": ready, "version": "v1.34.3", "deliveries": reports});
    let secret = json!({"name": format!("edge-{number}-kubeconfig")});
    object(&format!("edge-{number}"), json!({"kubeconfigSecretRef": secret}), status)
}

/// A hub with this many members and Deliveries, and one set, one ChildSync and one CleanupPolicy.
pub fn fleet(members: usize, deliveries: usize) -> Snapshot {
    let mut snapshot = Snapshot::default();
    let europe = json!({"matchLabels": {"region": "eu"}});
    let names: Vec<_> = ["cni".into()].into_iter().chain((1..deliveries).map(|at| format!("app-{at}"))).collect();
    insert(&mut snapshot, Resource::Members, (1..=members).map(|number| member(number, &names)));
    insert(
        &mut snapshot,
        Resource::Clusters,
        (1..=members).map(|at| object(&format!("edge-{at}"), json!({}), json!({}))),
    );

    let resources = json!([{"kind": "ConfigMap", "name": "baseline", "applied": true}]);
    let applied = json!({"bindings": [{"clusterResourceSetName": "baseline", "resources": resources}]});
    let bindings = (1..=members).filter(|at| at % 100 != 2);
    insert(
        &mut snapshot,
        Resource::Bindings,
        bindings.map(|at| object(&format!("edge-{at}"), applied.clone(), json!({}))),
    );
    let not_applied = conditions("ResourcesApplied", false, "InternalError", &format!("Applied\n* edge-2: {DOWN}"));
    let spec = json!({"clusterSelector": europe, "resources": resources});
    let mut set = object("baseline", spec, json!({"conditions": not_applied}));
    set["metadata"]["annotations"] = json!({capi::PAUSED: marks::HANDOVER});
    insert(&mut snapshot, Resource::Sets, [set]);

    let delivery = |name: &String| {
        let mut status = json!({"revision": "b2", "conditions": conditions("Ready", true, "Healthy", "")});
        if name == "cni" {
            status["stage"] = "canary".into();
            status["conditions"] = conditions("Ready", false, "Halted", "stage canary is halted by edge-3");
        }
        object(name, json!({"memberSelector": europe, "sources": []}), status)
    };
    insert(&mut snapshot, Resource::Deliveries, names.iter().map(delivery));

    let synced = json!({"synced": 42, "conditions": conditions("Ready", true, "Synced", "")});
    insert(&mut snapshot, Resource::Syncs, [object("databases", json!({}), synced)]);
    let pending = json!([{"name": "edge-0", "deadline": "2030-01-01T12:12:00Z", "state": "Waiting"}]);
    let spec = json!({"owner": {"apiVersion": "x/v1", "kind": "ManagedCluster"}, "targets": []});
    let status = json!({"pending": pending, "conditions": conditions("Ready", true, "Active", "")});
    insert(&mut snapshot, Resource::Policies, [object("ocm-works", spec, status)]);
    snapshot
}
