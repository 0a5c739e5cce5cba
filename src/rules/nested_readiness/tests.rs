//! Each case changes a NestedCluster, a Cluster and a control plane that would otherwise lead to readiness.

use serde_json::{Value, json};

use super::*;

const DELETED: &str = "2026-01-01T00:00:00Z";

fn owner() -> Value {
    json!({"apiVersion": "cluster.x-k8s.io/v1alpha4", "kind": "Cluster", "name": "c", "uid": "1"})
}

fn objects(change: &Value) -> [Option<Object>; 3] {
    let reference = json!({"apiGroup": "controlplane.cluster.x-k8s.io", "kind": "NestedControlPlane", "name": "p"});
    let mut all = json!({
        "nested": {"metadata": {"name": "n", "namespace": "ns", "ownerReferences": [owner()]}},
        "cluster": {"metadata": {"name": "c", "namespace": "ns", "uid": "1"}, "spec": {"controlPlaneRef": reference}},
        "plane": {"metadata": {"name": "p", "namespace": "ns"}, "status": {"ready": true, "initialized": true}},
    });
    json_patch::merge(&mut all, change);
    ["nested", "cluster", "plane"].map(|name| serde_json::from_value(all[name].take()).unwrap())
}

fn planned(change: &Value) -> ReadinessPlan {
    let [nested, cluster, plane] = objects(change);
    plan(&nested.unwrap(), cluster.as_ref(), plane.as_ref())
}

fn reference(change: Value) -> Value {
    json!({"cluster": {"spec": {"controlPlaneRef": change}}})
}

#[test]
fn either_shape_of_reference_leads_to_readiness() {
    let old =
        |namespace| json!({"apiGroup": null, "apiVersion": "controlplane.cluster.x-k8s.io/v1", "namespace": namespace});
    let other_group = json!({"apiVersion": "example.org/v1", "kind": "Cluster", "name": "other", "uid": "2"});
    let second_owner = json!({"nested": {"metadata": {"ownerReferences": [other_group, owner()]}}});
    for change in [json!({}), reference(old("ns")), reference(old("")), second_owner] {
        let plan = planned(&change);
        assert!(plan.ready && plan.event.is_none(), "{change}: {:?}", plan.event);
    }
}

#[test]
fn each_wait_names_what_is_awaited() {
    let metadata = |object: &str, metadata: Value| json!({object: {"metadata": metadata}});
    let paused = json!({"annotations": {"cluster.x-k8s.io/paused": ""}});
    let status = |status: Value| json!({"plane": {"status": status}});
    let endpoint = json!({"spec": {"controlPlaneEndpoint": {"host": "h"}}});
    for (change, reason, words) in [
        (metadata("nested", json!({"ownerReferences": []})), "WaitingForOwner", "an owner reference"),
        (json!({"cluster": null}), "WaitingForOwner", "Cluster c, to exist"),
        (metadata("cluster", json!({"uid": "2"})), "OwnerReplaced", "another UID"),
        (metadata("cluster", json!({"deletionTimestamp": DELETED})), "OwnerDeleting", "Cluster c"),
        (metadata("nested", paused.clone()), "Paused", "annotation"),
        (metadata("cluster", paused), "Paused", "Cluster c"),
        (json!({"cluster": {"spec": {"paused": true}}}), "Paused", "Cluster c"),
        (reference(json!(null)), "WaitingForControlPlaneRef", "spec.controlPlaneRef"),
        (reference(json!({"kind": "KubeadmControlPlane"})), "UnusableControlPlaneRef", "KubeadmControlPlane"),
        (reference(json!({"apiGroup": "example.org"})), "UnusableControlPlaneRef", "example.org"),
        (reference(json!({"namespace": "other"})), "UnusableControlPlaneRef", "namespace other"),
        (reference(json!({"name": "a/b"})), "UnusableControlPlaneRef", "its name must"),
        (reference(json!(7)), "UnusableControlPlaneRef", "expected shape"),
        (json!({"plane": null}), "WaitingForControlPlane", "p to exist"),
        (metadata("plane", json!({"deletionTimestamp": DELETED})), "WaitingForControlPlane", "being deleted"),
        (status(json!(null)), "WaitingForControlPlane", "ready and initialized"),
        (status(json!({"ready": false})), "WaitingForControlPlane", "ready and initialized"),
        (status(json!({"initialized": false})), "WaitingForControlPlane", "ready and initialized"),
        (status(json!({"ready": false, "failureMessage": "no etcd"})), "ControlPlaneFailed", "no etcd"),
        (json!({"nested": endpoint, "plane": {"status": null}}), "WaitingForEndpoint", "Cluster c"),
        (json!({"nested": endpoint, "cluster": endpoint, "plane": {"status": null}}), "WaitingForControlPlane", "p"),
    ] {
        let ReadinessPlan { ready, event } = planned(&change);
        let event = event.unwrap();
        assert!(!ready && event.reason.to_string() == reason && event.message.contains(words), "{change}: {event:?}");
    }
}

#[test]
fn a_failure_of_a_ready_control_plane_is_reported_and_holds_nothing_up() {
    let plan = planned(&json!({"plane": {"status": {"failureMessage": "slow disk"}}}));
    assert!(plan.ready && plan.event.unwrap().message.contains("slow disk"));
}

#[test]
fn ready_deleting_and_others_objects_are_not_pending() {
    let pending = |nested: Value, scope| is_pending(objects(&json!({"nested": nested}))[0].as_ref().unwrap(), scope);
    let all = WatchScope::default();
    let blue = WatchScope { filter: Some("blue".into()), ..WatchScope::default() };
    assert!(pending(json!({"status": {"ready": false}}), &all));
    assert!(!pending(json!({"status": {"ready": true}}), &all));
    assert!(!pending(json!({"metadata": {"deletionTimestamp": DELETED}}), &all));
    assert!(!pending(json!({"metadata": {"annotations": {"cluster.x-k8s.io/managed-by": ""}}}), &all));
    assert!(!pending(json!({}), &blue));
    assert!(pending(json!({"metadata": {"labels": {"cluster.x-k8s.io/watch-filter": "blue"}}}), &blue));
}
