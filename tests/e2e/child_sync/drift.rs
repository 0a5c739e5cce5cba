//! Which edits to a child are repaired, and which differences cause no write.

use serde_json::{Value, json};
use testbed::Objects;

use super::SyncScene;
use crate::world::{MEMBERS, Scene};

/// Creates a parent whose child has this template. Returns the objects of the child's kind once the child exists.
fn with_child(scene: &SyncScene, mut template: Value) -> Objects {
    let children = scene.in_member(0, template["apiVersion"].as_str().unwrap(), template["kind"].as_str().unwrap());
    // A null removes the `data` of the usual template.
    template.as_object_mut().unwrap().entry("data").or_insert(Value::Null);
    let seen = "${child == null ? 'none' : child.metadata.resourceVersion}";
    scene.create_sync(
        &json!({"child": {"template": template}, "parentPatch": {"metadata": {"annotations": {"seen": seen}}}}),
    );
    scene.hub().create(&scene.manifest("a", "m0")).unwrap();
    children.wait_present("a-child");
    children
}

/// Changes the child in a way that is not drift, and waits until a reconcile has seen the change.
#[track_caller]
fn wait_reconciled(scene: &SyncScene, children: &Objects) {
    let before = children.get("a-child").unwrap()["metadata"]["resourceVersion"].take();
    children.patch("a-child", &json!({"metadata": {"annotations": {"touched": before}}})).unwrap();
    scene.parents().wait("a", "has seen the child's present version", |parent| {
        parent["metadata"]["annotations"]["seen"] == children.get("a-child").unwrap()["metadata"]["resourceVersion"]
    });
}

/// Has values that the server respells, drops as empty, and completes with defaults.
fn deployment() -> Value {
    let labels = json!({"app": "web"});
    let container = json!({
        "name": "web", "image": "web:1", "args": [], "ports": [{"containerPort": 80}],
        "env": [{"name": "EMPTY", "value": ""}], "resources": {"requests": {"cpu": "0.1", "memory": "1024Mi"}},
    });
    let pod = json!({"automountServiceAccountToken": false, "hostNetwork": false, "containers": [container]});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    })
}

fn patch_pod(children: &Objects, pod: &Value) {
    children.patch("a-child", &json!({"spec": {"template": {"spec": pod}}})).unwrap();
}

#[test]
fn a_removed_false_is_put_back() {
    let scene = SyncScene::of(Scene::shared());
    let children = with_child(&scene, deployment());
    // The child was created before the first removal, and applied before the second.
    for _ in 0..2 {
        patch_pod(&children, &json!({"automountServiceAccountToken": null}));
        children.wait("a-child", "is repaired", |it| {
            it["spec"]["template"]["spec"]["automountServiceAccountToken"] == false
        });
    }
}

#[test]
fn a_field_that_the_server_dropped_as_empty_is_still_repaired() {
    let scene = SyncScene::of(Scene::shared());
    let children = with_child(&scene, deployment());
    patch_pod(&children, &json!({"hostNetwork": true}));
    children.wait("a-child", "is repaired", |it| it["spec"]["template"]["spec"]["hostNetwork"].is_null());
}

#[test]
fn the_servers_changes_and_an_injected_container_cause_no_write_even_after_a_restart() {
    let scene = SyncScene::of(Scene::own(&[]));
    let children = with_child(&scene, deployment());
    let sidecar = json!({"name": "sidecar", "image": "proxy:1"});
    let inject = json!([{"op": "add", "path": "/spec/template/spec/containers/0", "value": sidecar}]);
    children.json_patch("a-child", &inject).unwrap();
    wait_reconciled(&scene, &children);
    scene.service().restart().unwrap();
    wait_reconciled(&scene, &children);
    assert_eq!(scene.member_writes(0).len(), 1);
}

#[test]
fn an_item_injected_into_an_atomic_list_stays_and_a_removed_one_returns() {
    let scene = SyncScene::of(Scene::shared());
    let children = with_child(
        &scene,
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "imagePullSecrets": [{"name": "ours"}]}),
    );
    children.patch("a-child", &json!({"imagePullSecrets": [{"name": "ours"}, {"name": "injected"}]})).unwrap();
    wait_reconciled(&scene, &children);
    assert_eq!(scene.member_writes(0).len(), 1);
    children.patch("a-child", &json!({"imagePullSecrets": [{"name": "injected"}]})).unwrap();
    children.wait("a-child", "is repaired", |it| it["imagePullSecrets"][0]["name"] == "ours");
}

#[test]
fn a_key_overwritten_by_applied_string_data_is_repaired() {
    let scene = SyncScene::of(Scene::shared());
    let children = with_child(&scene, json!({"apiVersion": "v1", "kind": "Secret", "stringData": {"key": "1"}}));
    let metadata = json!({"name": "a-child", "namespace": scene.ns});
    for value in ["2", "3"] {
        let edit = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"key": value}});
        assert_ne!(MEMBERS[0].api().apply(&edit).unwrap()["data"]["key"], "MQ==");
        children.wait("a-child", "is repaired", |it| it["data"]["key"] == "MQ==");
    }
}

#[test]
fn a_child_that_cannot_be_applied_is_repaired_and_then_left_alone() {
    let scene = SyncScene::of(Scene::shared());
    let template = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"value": "1"}, "unknownField": "x"});
    let children = with_child(&scene, template);
    children.patch("a-child", &json!({"data": {"value": "edited"}})).unwrap();
    scene.wait_marker(0, "a-child", "1");
    wait_reconciled(&scene, &children);
    let writes = scene.member_writes(0).len();
    wait_reconciled(&scene, &children);
    assert_eq!(scene.member_writes(0).len(), writes);
}
