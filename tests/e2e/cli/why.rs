//! `hubtender why`, for what is delivered.

use serde_json::json;
use testbed::cli::assert_snapshot;
use testbed::retry;

use super::status_helpers::{OURS, deliver, refused, wait_shown};
use crate::world::{Scene, assert_mentions, reference_to};

#[test]
fn a_selector_miss_names_the_nearest_clusters() {
    let scene = Scene::shared();
    scene.bare_cluster("edge");
    scene.put_marker("app", "1");
    let labels = json!({"fleet": "al", "region": "eu"});
    scene.hub().create(&scene.capi.set(&scene.ns, "app", &labels, &["app"])).unwrap();
    deliver(&scene, "app", &json!({"memberSelector": {"matchLabels": labels}}));
    scene.on_hub(OURS, "Delivery").wait("app", "is seen", |it| it["status"]["conditions"][0]["reason"] == "NoMembers");
    let set = wait_shown(&scene, &["why", "crs/app"], &["edge has"]).exits(1).stdout;
    let delivery = wait_shown(&scene, &["why", "dlv/app"], &["edge has"]).exits(1).stdout;
    let member = wait_shown(&scene, &["why", "member/edge"], &["does not exist"]).exits(1).stdout;
    assert_snapshot("why/selector-miss", &[set, delivery, member].join("\n"));
}

#[test]
fn a_set_is_followed_from_a_missing_source_and_a_dead_member_to_ready() {
    let scene = Scene::shared();
    scene.cluster("edge", 0);
    scene.bare_cluster("dead");
    scene.reconcile("app", &["app"]);
    let missing = ["source ConfigMap app does not exist", "dead: kubeconfig Secret dead-kubeconfig does not exist"];
    wait_shown(&scene, &["why", "crs/app"], &missing).exits(1);

    scene.put_source("app", &refused(&scene));
    wait_shown(&scene, &["why", "crs/app"], &["1 member has failed", "Not_A_Name", "next: mend the source"]).exits(1);
    scene.put_marker("app", "1");
    scene.clusters().delete("dead").unwrap();
    wait_shown(&scene, &["why", "crs/app"], &["NS/app is ready", "1 member is up to date"]).exits(0);
}

#[test]
fn a_delivery_is_followed_from_a_missing_source_through_a_stage_to_a_held_prune() {
    let scene = Scene::shared();
    let why = ["why", "delivery/app"];
    scene.cluster("edge", 0);
    scene.bare_cluster("dead");
    let stage = json!({"name": "prod", "selector": {"matchLabels": {"name": "edge"}}, "approval": "Manual"});
    deliver(&scene, "app", &json!({"rollout": {"stages": [stage]}}));
    let missing = ["ConfigMap app: it does not exist", "next: create or mend it", "1 member cannot be reached"];
    wait_shown(&scene, &why, &missing).exits(1);
    scene.clusters().delete("dead").unwrap();

    scene.put_marker("app", "1");
    wait_shown(&scene, &why, &["stage prod waits", "next: hubtender rollout approve delivery/app -n NS"]).exits(1);
    scene.on_hub(OURS, "Delivery").patch("app", &json!({"spec": {"rollout": null}})).unwrap();
    wait_shown(&scene, &why, &["NS/app is ready"]).exits(0);

    scene.put_source("app", &scene.marker("other", "1"));
    wait_shown(&scene, &why, &["needs attention", "pruning is held", "rollout approve delivery/app --prune"]).exits(1);
    scene.put_source("app", &refused(&scene));
    wait_shown(&scene, &why, &["is not ready", "1 member has failed", "Not_A_Name"]).exits(1);
}

#[test]
fn a_parent_leads_to_its_child_and_to_what_holds_that() {
    let scene = Scene::shared();
    scene.cluster("edge", 0);
    let child = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "child"}, "data": {"value": "${parent.data.value}"}});
    let selector = json!({"matchLabels": {"parent": "yes"}});
    let spec = json!({
        "members": {"namespace": scene.ns},
        "parent": {"apiVersion": "v1", "kind": "ConfigMap", "namespace": scene.ns, "selector": selector},
        "child": {"member": "edge", "template": child},
    });
    let sync = json!({"apiVersion": OURS, "kind": "ChildSync", "metadata": {"name": scene.ns}, "spec": spec});
    retry("the ChildSync is admitted", || scene.hub().create(&sync));
    scene.hub().create(&scene.config_map("parent", json!({"other": "1"}))).unwrap();
    let why = ["why", "cm/parent"];
    let parents = scene.sources();
    wait_shown(&scene, &why, &["ChildSync NS does not select it: it lacks parent=yes"]).exits(0);

    parents.patch("parent", &json!({"metadata": {"labels": {"parent": "yes"}}})).unwrap();
    wait_shown(&scene, &why, &["is not ready", "spec.child.template.data.value", "why childsync/NS"]).exits(1);
    wait_shown(&scene, &["why", &format!("sync/{}", scene.ns)], &["NS/parent in the hub"]).exits(1);
    wait_shown(&scene, &["status", "-o", "wide"], &["SYNC", "NS/parent in the hub"]);
    parents.patch("parent", &json!({"data": {"value": "1"}})).unwrap();
    wait_shown(&scene, &why, &["is ready", "ConfigMap NS/child in member edge exists"]).exits(0);

    scene.delivered(0).patch("child", &json!({"metadata": {"finalizers": ["example.org/hold"]}})).unwrap();
    parents.delete("parent").unwrap();
    wait_shown(&scene, &why, &["has been terminating", "is terminating, held by example.org/hold"]).exits(1);
}

#[test]
fn a_nested_cluster_says_what_it_awaits_and_cluster_text_is_escaped() {
    let scene = Scene::shared();
    let why = ["why", "nc/tenant"];
    let nested = "infrastructure.cluster.x-k8s.io/v1alpha4";
    let planes = "controlplane.cluster.x-k8s.io/v1alpha4";
    let create = |api_version: &str, kind: &str, spec| {
        let metadata = json!({"name": "tenant", "namespace": scene.ns});
        scene
            .hub()
            .create(&json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}))
            .unwrap()
    };
    create(nested, "NestedCluster", json!({}));
    wait_shown(&scene, &why, &["is waiting", "an owner reference to a Cluster"]).exits(1);

    let plane = json!({"apiVersion": planes, "apiGroup": "controlplane.cluster.x-k8s.io", "kind": "NestedControlPlane", "name": "tenant"});
    let owner =
        create(&format!("cluster.x-k8s.io/{}", scene.capi.version()), "Cluster", json!({"controlPlaneRef": plane}));
    let owned = json!({"metadata": {"ownerReferences": [reference_to(&owner)]}});
    scene.on_hub(nested, "NestedCluster").patch("tenant", &owned).unwrap();
    wait_shown(&scene, &why, &["NestedControlPlane tenant to exist"]).exits(1);

    create(planes, "NestedControlPlane", json!({}));
    let set_plane = |status| scene.on_hub(planes, "NestedControlPlane").patch_status("tenant", &status).unwrap();
    set_plane(json!({"ready": false, "failureMessage": "\u{1b}[2J\u{9b}etcd\ndown"}));
    wait_shown(&scene, &why, &["is not ready", r"\u{1b}[2J\u{9b}etcd\ndown"]).exits(1);
    for format in ["json", "yaml"] {
        let text = scene.cli(&["why", "nc/tenant", "-o", format]).exits(1).stdout;
        assert!(text.contains("etcd") && !text.contains(['\u{1b}', '\u{9b}']), "{text:?}");
    }
    set_plane(json!({"ready": true, "initialized": true}));
    wait_shown(&scene, &why, &["NS/tenant is ready"]).exits(0);
}

#[test]
fn what_is_not_there_is_named() {
    let scene = Scene::shared();
    assert_mentions(&scene.cli(&["why", "delivery/none"]).exits(3).stderr, &["no Delivery none", &scene.ns, "-n"]);
    assert_mentions(&scene.cli(&["why", "gadget/none"]).exits(3).stderr, &["no kind called gadget"]);
    assert_mentions(&scene.cli(&["why", "none"]).exits(2).stderr, &["KIND/NAME"]);
}
