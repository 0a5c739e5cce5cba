//! Pauses and filters hold work back, however the controller was woken.

use serde_json::{Value, json};

use crate::world::{FINALIZER, PAUSED, Scene};

fn assert_annotation_pauses(key: &str, value: &str) {
    let scene = Scene::shared();
    let annotate =
        |value: Value| scene.sets().patch("addons", &json!({"metadata": {"annotations": {key: value}}})).unwrap();
    let mut set = scene.set("addons", &["settings"]);
    set["metadata"]["annotations"] = json!({key: value});
    assert_eq!(scene.hub().create(&set).unwrap()["metadata"]["annotations"][key], value);
    // Events of the Cluster and the source must not get round the pause.
    scene.cluster("edge", 0);
    scene.put_marker("settings", "1");
    scene.settle("edge");
    assert_eq!(scene.member_writes(0), []);

    assert_eq!(annotate(Value::Null)["metadata"]["annotations"], json!({PAUSED: "hubtender"}));
    scene.wait_applied("addons", 1);

    annotate(json!(value));
    scene.sets().delete("addons").unwrap();
    scene.settle("edge");
    assert_eq!(scene.sets().get("addons").unwrap()["metadata"]["finalizers"], json!([FINALIZER]));
    annotate(Value::Null);
    scene.sets().wait_gone("addons");
}

#[test]
fn the_users_own_value_of_cluster_apis_annotation_pauses_a_set() {
    assert_annotation_pauses(PAUSED, "");
}

#[test]
fn our_annotation_pauses_a_set() {
    assert_annotation_pauses("hubtender.dev/paused", "true");
}

#[test]
fn a_paused_cluster_waits_and_is_named() {
    let scene = Scene::shared();
    scene.cluster("running", 0);
    scene.cluster("by-field", 1);
    scene.cluster("by-annotation", 1);
    scene.clusters().patch("by-field", &json!({"spec": {"paused": true}})).unwrap();
    scene.clusters().patch("by-annotation", &json!({"metadata": {"annotations": {PAUSED: ""}}})).unwrap();
    scene.settle("running");
    scene.put_marker("settings", "1");
    scene.apply_once("addons", &["settings"]);
    scene.wait_reason(
        "addons",
        "WaitingForCluster",
        &["Applied to 1 of 3 clusters", "by-field", "by-annotation", "paused"],
    );
    assert_eq!(scene.member_writes(1), []);
    assert!(!scene.bindings().exists("by-field"));

    scene.clusters().patch("by-field", &json!({"spec": {"paused": false}})).unwrap();
    scene.clusters().patch("by-annotation", &json!({"metadata": {"annotations": null}})).unwrap();
    scene.wait_applied("addons", 3);
}

#[test]
fn a_watch_filter_picks_sets_and_a_watch_namespace_picks_namespaces() {
    let scene = Scene::own(&[]);
    let outside = Scene::within(scene.world.clone());
    scene
        .service()
        .restart_with(&["--name=hubtender", "--watch-filter", "blue", "--watch-namespace", &scene.ns])
        .unwrap();
    for (scene, name, filter) in [(&outside, "blue", "blue"), (&scene, "green", "green"), (&scene, "blue", "blue")] {
        scene.put_marker(name, "1");
        let mut set = scene.set(name, &[name]);
        set["metadata"]["labels"]["cluster.x-k8s.io/watch-filter"] = json!(filter);
        testbed::retry("the new process admits it", || scene.hub().create(&set));
    }
    scene.put_marker("unlabelled", "1");
    scene.apply_once("unlabelled", &["unlabelled"]);
    // Neither Clusters nor sources need the label.
    outside.cluster("edge", 0);
    scene.cluster("edge", 0);
    scene.wait_applied("blue", 1);
    assert_eq!(scene.member_writes(0).len(), 1);
    assert_eq!((outside.member_writes(0), outside.hub_writes()), (vec![], vec![]));
}
