//! One namespace of the shared world, with a Delivery in each state, a set and a ChildSync. Tests only read it.

use std::sync::LazyLock;

use serde_json::{Value, json};
use testbed::retry;

use crate::world::Scene;

pub const OURS: &str = "hubtender.dev/v1alpha1";

/// The scene, whose Cluster `edge` is the first member and whose Cluster `dead` has no kubeconfig.
pub fn fleet() -> &'static Scene {
    static FLEET: LazyLock<Scene> = LazyLock::new(|| {
        let scene = Scene::shared();
        scene.cluster("edge", 0);
        scene.bare_cluster("dead");
        scene.put_marker("base", "1");
        scene.reconcile("base", &["base"]);
        create_child_sync(&scene);
        create_deliveries(&scene);
        scene.wait_false("base", &["Applied to 1 of 2", "dead"]);
        scene.hub().objects(OURS, "ChildSync").wait(&scene.ns, "is synced", |sync| sync["status"]["synced"] == 1);
        scene
    });
    FLEET.service().show_log_on_failure(&FLEET.ns);
    &FLEET
}

pub fn config_map(name: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"value": value}})
}

/// An object of a payload, with `hubtender.dev/<annotation>: "true"`.
pub fn annotated(mut object: Value, annotation: &str) -> Value {
    object["metadata"]["annotations"] = json!({format!("hubtender.dev/{annotation}"): "true"});
    object
}

/// A ConfigMap whose value the API server refuses to change.
pub fn immutable(name: &str, value: &str) -> Value {
    let mut object = config_map(name, value);
    object["immutable"] = true.into();
    object
}

/// A Delivery to `edge` of the ConfigMap of its own name, with `changes` merged in. It is not yet created.
pub fn delivery(scene: &Scene, name: &str, changes: &Value) -> Value {
    let mut delivery = json!({
        "apiVersion": OURS,
        "kind": "Delivery",
        "metadata": {"name": name, "namespace": scene.ns},
        "spec": {
            "memberSelector": {"matchLabels": {"name": "edge"}},
            "sources": [{"kind": "ConfigMap", "name": name}],
            "defaultNamespace": scene.ns,
        },
    });
    json_patch::merge(&mut delivery, changes);
    delivery
}

fn create_deliveries(scene: &Scene) {
    let put = |name: &str, objects: &[Value]| scene.put_source(name, &json!(objects).to_string());
    let deliver = |name: &str, objects: &[Value], changes: Value| {
        put(name, objects);
        retry("the Delivery is admitted", || scene.hub().create(&delivery(scene, name, &changes)));
    };
    let wait = |name: &str, reason: &str| {
        let has_reason = |delivery: &Value| delivery["status"]["conditions"][0]["reason"] == reason;
        scene.on_hub(OURS, "Delivery").wait(name, &format!("is {reason}"), has_reason);
    };
    let staying = [
        config_map("changed", "1"),
        config_map("dropped", "1"),
        annotated(config_map("kept", "1"), "keep"),
        annotated(immutable("recreated", "1"), "recreate"),
        annotated(config_map("suspended", "1"), "suspend"),
    ];
    let never_healthy = json!({"apiVersion": "v1", "kind": "ConfigMap", "healthy": "${false}"});
    let manual = json!({"name": "prod", "selector": {"matchLabels": {"name": "edge"}}, "approval": "Manual"});
    deliver("ready", &[&staying[..], &[config_map("pruned", "1")]].concat(), json!({}));
    deliver("held", &[config_map("held-old", "1")], json!({}));
    deliver("failed", &[config_map("Not_A_Name", "1")], json!({}));
    deliver("slow", &[config_map("slow", "1")], json!({"spec": {"health": {"checks": [never_healthy]}}}));
    deliver("staged", &[config_map("staged", "1")], json!({"spec": {"rollout": {"stages": [manual]}}}));
    deliver("paused", &[config_map("paused", "1")], json!({"metadata": {"annotations": {"hubtender.dev/paused": ""}}}));

    wait("held", "Delivered");
    put("held", &[config_map("held-new", "1")]);
    wait("ready", "Delivered");
    put("ready", &staying);
    scene.delivered(0).wait_gone("pruned");
    scene.delivered(0).patch("changed", &json!({"data": {"value": "edited"}})).unwrap();
    scene.wait_marker(0, "changed", "1");

    wait("ready", "Delivered");
    wait("held", "PruneHeld");
    wait("failed", "ApplyFailed");
    wait("staged", "AwaitingApproval");
    wait("paused", "Paused");
    let is_slow = |member: &Value| member["status"]["deliveries"]["slow"]["reason"] == "NotHealthyYet";
    scene.on_hub(OURS, "Member").wait("edge", "reports the slow Delivery", is_slow);
}

fn create_child_sync(scene: &Scene) {
    let labels = json!({"parent": "yes"});
    let spec = json!({
        "members": {"namespace": scene.ns, "selector": {"matchLabels": {"name": "edge"}}},
        "parent": {"apiVersion": "v1", "kind": "ConfigMap", "namespace": scene.ns, "selector": {"matchLabels": labels}},
        "child": {"member": "edge", "template": config_map("child", "1")},
    });
    let sync = json!({"apiVersion": OURS, "kind": "ChildSync", "metadata": {"name": scene.ns}, "spec": spec});
    retry("the ChildSync is admitted", || scene.hub().create(&sync));
    let mut parent = scene.config_map("parent", json!({}));
    parent["metadata"]["labels"] = labels;
    scene.hub().create(&parent).unwrap();
}
