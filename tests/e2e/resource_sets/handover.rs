//! Taking sets over from Cluster API, living beside it, and giving them back.

use serde_json::{Value, json};
use testbed::capi::hash;

use crate::world::{FINALIZER, MANAGED, MEMBERS, PAUSED, Scene, entry, owners, reference_to, sets_in};

/// Leaves things as Cluster API would after applying each `(set, strategy)`, whose source and object have its name.
fn as_upstream_left_it(scene: &Scene, sets: &[(&str, &str)]) -> Value {
    let hub = scene.hub().with_manager("manager");
    let member = MEMBERS[0].api().with_manager("manager");
    scene.cluster("edge", 0);
    let mut entries = Vec::new();
    let mut references = Vec::new();
    for (name, strategy) in sets {
        let object = scene.config_map(name, json!({"value": "1", "goes": "1"}));
        member.create(&object).unwrap();
        scene.put_source(name, &object.to_string());
        let mut set = scene.unmanaged_set(name, &[name]);
        set["spec"]["strategy"] = json!(strategy);
        set["metadata"]["finalizers"] = json!([FINALIZER]);
        let set = hub.create(&set).unwrap();
        references.push(reference_to(&set));
        let hash = hash(&object.to_string());
        let time = "2024-01-01T00:00:00Z";
        let resource =
            json!({"kind": "ConfigMap", "name": name, "applied": true, "hash": hash, "lastAppliedTime": time});
        entries.push(json!({"clusterResourceSetName": name, "resources": [resource]}));
    }
    let mut binding = scene.binding("edge", json!(entries));
    binding["metadata"]["ownerReferences"] = json!(references);
    hub.create(&binding).unwrap()
}

fn label(scene: &Scene, set: &str, managed: Value) {
    scene.sets().patch(set, &json!({"metadata": {"labels": {MANAGED: managed}}})).unwrap();
}

#[test]
fn opting_in_writes_nothing_to_the_cluster_and_keeps_the_record() {
    let scene = Scene::shared();
    let before = as_upstream_left_it(&scene, &[("once", "ApplyOnce"), ("theirs", "Reconcile"), ("kept", "Reconcile")]);
    for name in ["once", "kept"] {
        label(&scene, name, json!("true"));
        assert_eq!(scene.wait_applied(name, 1)["metadata"]["annotations"][PAUSED], "hubtender");
    }
    assert_eq!(scene.bindings().get("edge").unwrap()["spec"], before["spec"]);
    scene.settle("edge");
    assert_eq!(scene.member_writes(0), []);
}

#[test]
fn after_a_takeover_reconcile_drops_a_field_that_cluster_api_wrote() {
    let scene = Scene::shared();
    as_upstream_left_it(&scene, &[("kept", "Reconcile")]);
    scene.delivered(0).patch("kept", &json!({"data": {"theirs": "1"}})).unwrap();
    label(&scene, "kept", json!("true"));
    scene.wait_applied("kept", 1);
    scene.put_marker("kept", "2");
    assert_eq!(scene.wait_marker(0, "kept", "2")["data"], json!({"value": "2", "theirs": "1"}));
}

#[test]
fn a_set_that_has_not_opted_in_is_left_to_cluster_api() {
    let scene = Scene::shared();
    let before = as_upstream_left_it(&scene, &[("theirs", "Reconcile")]);
    let set = scene.sets().get("theirs").unwrap();
    scene.put_marker("theirs", "2");
    scene.put_marker("ours", "1");
    scene.apply_once("ours", &["ours"]);
    scene.wait_applied("ours", 1);
    scene.sets().delete("ours").unwrap();
    scene.sets().wait_gone("ours");

    let binding = scene.bindings().get("edge").unwrap();
    assert_eq!((&binding["spec"], owners(&binding)), (&before["spec"], vec!["theirs"]));
    assert_eq!(scene.sets().get("theirs").unwrap(), set);
    assert_eq!(scene.delivered(0).get("theirs").unwrap()["data"]["value"], "1");
}

#[test]
fn entries_that_another_controller_writes_meanwhile_survive() {
    let scene = Scene::shared();
    as_upstream_left_it(&scene, &[("theirs", "ApplyOnce")]);
    scene.put_marker("settings", "1");
    testbed::in_parallel(0..6, |index| {
        scene.apply_once(&format!("ours-{index}"), &["settings"]);
        let value = json!({"clusterResourceSetName": format!("theirs-{index}")});
        scene
            .bindings()
            .json_patch("edge", &json!([{"op": "add", "path": "/spec/bindings/-", "value": value}]))
            .unwrap();
        scene.wait_applied(&format!("ours-{index}"), 1);
    });
    assert_eq!(sets_in(&scene.bindings().get("edge").unwrap()).len(), 13);
}

#[test]
fn opting_out_gives_the_set_back_with_its_finalizer_and_record() {
    let scene = Scene::shared();
    scene.cluster("edge", 0);
    scene.put_marker("settings", "1");
    scene.reconcile("addons", &["settings"]);
    scene.wait_applied("addons", 1);
    label(&scene, "addons", Value::Null);
    let set = scene.sets().wait("addons", "is unpaused", |set| set["metadata"]["annotations"][PAUSED].is_null());
    assert_eq!(set["metadata"]["finalizers"], json!([FINALIZER]));

    scene.put_marker("settings", "2");
    scene.settle("edge");
    assert_eq!(scene.delivered(0).get("settings").unwrap()["data"]["value"], "1");
    assert_eq!(entry(&scene.bindings().get("edge").unwrap(), "addons", "settings")["applied"], true);
}

#[test]
fn mode_all_takes_every_set_over_and_opt_in_gives_them_back() {
    let scene = Scene::own(&[]);
    as_upstream_left_it(&scene, &[("once", "ApplyOnce"), ("kept", "Reconcile")]);
    scene.service().restart_with(&["--cluster-resource-sets", "all"]).unwrap();
    for name in ["once", "kept"] {
        assert_eq!(scene.wait_applied(name, 1)["metadata"]["annotations"][PAUSED], "hubtender");
    }
    assert_eq!(scene.member_writes(0), []);
    let admit = || scene.hub().dry_run().create(&scene.unmanaged_set("new", &["once"])).unwrap();
    testbed::eventually("admission marks a set with no label", admit, |set| {
        set["metadata"]["annotations"][PAUSED] == "hubtender"
    });

    scene.service().restart_with(&[]).unwrap();
    scene.sets().wait("kept", "is unpaused", |set| set["metadata"]["annotations"][PAUSED].is_null());
}

#[test]
fn sets_that_never_met_a_webhook_are_backfilled_or_reported_and_harm_no_other() {
    let scene = Scene::own(&[]);
    scene.put_marker("settings", "1");
    let unknown_operator = json!({"matchExpressions": [{"key": "fleet", "operator": "Near"}]});
    for (name, selector) in [("empty", json!({})), ("invalid", unknown_operator)] {
        let mut set = scene.unmanaged_set(name, &["settings"]);
        set["spec"]["clusterSelector"] = selector;
        scene.hub().create(&set).unwrap();
    }
    scene.hub().create(&scene.unmanaged_set("plain", &["settings"])).unwrap();
    scene.service().restart_with(&["--cluster-resource-sets", "all"]).unwrap();
    scene.sets().wait("plain", "is backfilled", |set| {
        set["metadata"]["finalizers"] == json!([FINALIZER]) && set["metadata"]["annotations"][PAUSED] == "hubtender"
    });
    scene.wait_reason("invalid", "ClusterMatchFailed", &["Near"]);

    scene.cluster("edge", 0);
    scene.wait_applied("plain", 1);
    assert_eq!(sets_in(&scene.bindings().get("edge").unwrap()), ["plain"]);
    for name in ["empty", "invalid"] {
        scene.sets().delete(name).unwrap();
        scene.sets().wait_gone(name);
    }
}

#[test]
fn a_set_that_upstream_never_applied_spares_an_operator_of_upstreams_name() {
    let scene = Scene::shared();
    scene.cluster("edge", 0);
    scene.put_marker("first", "1");
    scene.reconcile("addons", &["first"]);
    scene.wait_applied("addons", 1);
    let operator = MEMBERS[0].api().with_manager("manager");
    operator.create(&scene.config_map("shared", json!({"theirs": "kept"}))).unwrap();

    scene.put_source("first", &scene.marker("shared", "ours"));
    assert_eq!(scene.wait_marker(0, "shared", "ours")["data"], json!({"theirs": "kept", "value": "ours"}));
}
