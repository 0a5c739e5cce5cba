//! What a CleanupPolicy adds to `status -o json` and to the metrics.

use serde_json::{Value, json};
use testbed::pins::{Facts, wait_kept};

use super::fleet::OURS;
use super::json_output::add_fields;
use super::service::metrics;
use super::values::items;
use crate::world::{Scene, reference_to};

#[test]
fn a_cleanup_keeps_its_fields_and_its_metric() {
    let scene = Scene::shared();
    // A policy covers the whole hub. No other test's object has this finalizer.
    let finalizer = format!("example.org/{}", scene.ns);
    let metadata = json!({"name": "leaving", "namespace": scene.ns, "finalizers": [finalizer]});
    let owner = scene.hub().create(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}));
    let mut target = scene.config_map("held", json!({}));
    target["metadata"]["finalizers"] = json!([finalizer]);
    target["metadata"]["ownerReferences"] = json!([reference_to(&owner.unwrap())]);
    scene.hub().create(&target).unwrap();
    scene.sources().delete("held").unwrap();
    scene.on_hub("v1", "ServiceAccount").delete("leaving").unwrap();

    let spec = json!({
        "owner": {"apiVersion": "v1", "kind": "ServiceAccount"},
        "after": "0s",
        "targets": [{"apiVersion": "v1", "kind": "ConfigMap", "finalizers": [finalizer], "ownedBy": true}],
    });
    let policy = json!({"apiVersion": OURS, "kind": "CleanupPolicy", "metadata": {"name": scene.ns}, "spec": spec});
    scene.hub().create(&policy).unwrap();
    let policies = scene.hub().objects(OURS, "CleanupPolicy");
    let is_released = |owner: &Value| owner["namespace"] == scene.ns && owner["state"] == "Released";
    policies.wait(&scene.ns, "has released its target", |it| items(&it["status"]["pending"]).any(is_released));

    wait_kept("cleanup", || {
        let mut facts: Facts = metrics(scene.service());
        facts.retain(|fact| fact.starts_with("hubtender_cleanup_"));
        let status = scene.cli(&["status", "-o", "json"]).exits(0).json();
        for cleanup in items(&status["cleanups"]).filter(|cleanup| cleanup["policy"] == scene.ns) {
            add_fields(&mut facts, "status", ".cleanups[]", cleanup);
        }
        facts
    });
    policies.delete(&scene.ns).unwrap();
}
