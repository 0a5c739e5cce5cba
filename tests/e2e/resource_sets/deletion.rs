//! Deleting a set clears its record on the hub, and takes nothing from any cluster.

use serde_json::json;
use testbed::eventually;

use crate::world::{Ban, FINALIZER, Scene, owners, sets_in};

#[test]
fn a_deleted_set_leaves_the_clusters_and_other_sets_alone() {
    let scene = Scene::shared();
    scene.cluster("shared", 0);
    scene.cluster("sole", 1);
    scene.put_marker("settings", "1");
    scene.put_marker("other", "1");
    scene.apply_once("addons", &["settings"]);
    scene.hub().create(&scene.capi.set(&scene.ns, "other", &json!({"name": "shared"}), &["other"])).unwrap();
    scene.wait_applied("addons", 2);
    scene.wait_applied("other", 1);

    scene.sets().delete("addons").unwrap();
    scene.sets().wait_gone("addons");
    assert!(!scene.bindings().exists("sole"));
    let binding = scene.bindings().get("shared").unwrap();
    assert_eq!((sets_in(&binding), owners(&binding)), (vec!["other"], vec!["other"]));
    // Kubernetes collects a source with its last owner, as it does under Cluster API.
    scene.sources().wait_gone("settings");
    assert!(scene.delivered(0).exists("settings") && scene.delivered(1).exists("settings"));
}

#[test]
fn deletion_reaches_every_binding_so_a_new_set_of_that_name_starts_afresh() {
    // With no garbage collector, only the service can remove a Binding.
    let scene = Scene::own(&[]);
    scene.bare_cluster("a-never-reached");
    scene.cluster("b-stops-matching", 0);
    scene.cluster("c-matches", 1);
    scene.put_marker("settings", "1");
    scene.apply_once("addons", &["settings"]);
    scene.wait_false("addons", &["Applied to 2 of 3"]);
    let relabel =
        |fleet| scene.clusters().patch("b-stops-matching", &json!({"metadata": {"labels": {"fleet": fleet}}})).unwrap();
    relabel("none");
    scene.wait_false("addons", &["Applied to 1 of 2"]);

    scene.sets().delete("addons").unwrap();
    scene.sets().wait_gone("addons");
    assert_eq!(scene.bindings().list().unwrap(), Vec::<serde_json::Value>::new());

    relabel("all");
    scene.delivered(0).delete("settings").unwrap();
    let uid = scene.apply_once("addons", &["settings"])["metadata"]["uid"].take();
    scene.wait_marker(0, "settings", "1");
    scene.sources().wait("settings", "has the new owner only", |source| {
        owners(source) == ["addons"] && source["metadata"]["ownerReferences"][0]["uid"] == uid
    });
}

#[test]
fn the_finalizer_stays_while_a_binding_cannot_be_cleared() {
    let scene = Scene::shared();
    scene.cluster("edge", 0);
    scene.put_marker("settings", "1");
    scene.apply_once("addons", &["settings"]);
    scene.wait_applied("addons", 1);
    let probe = |hub: &testbed::Api| scene.capi.bindings(hub, &scene.ns).delete("edge");
    let ban = Ban::start(scene.hub(), (&scene.ns, "clusterresourcesetbindings"), &["UPDATE", "DELETE"], probe);

    scene.sets().delete("addons").unwrap();
    let refusals = || scene.hub_writes().iter().filter(|write| write.code == 422).count();
    eventually("the cleanup is refused and tried again", refusals, |count| *count >= 2);
    assert_eq!(scene.sets().get("addons").unwrap()["metadata"]["finalizers"], json!([FINALIZER]));
    ban.lift();
    scene.sets().wait_gone("addons");
    assert!(!scene.bindings().exists("edge"));
}

#[test]
fn a_set_whose_finalizer_is_forced_off_still_leaves_the_bindings() {
    let scene = Scene::shared();
    scene.cluster("edge", 0);
    scene.put_marker("settings", "1");
    for name in ["forced", "stays"] {
        scene.apply_once(name, &["settings"]);
        scene.wait_applied(name, 1);
    }
    // The pause keeps the ordinary cleanup from getting there first.
    scene.sets().patch("forced", &json!({"metadata": {"annotations": {"hubtender.dev/paused": "true"}}})).unwrap();
    scene.sets().delete("forced").unwrap();
    scene.sets().patch("forced", &json!({"metadata": {"finalizers": null}})).unwrap();
    scene.bindings().wait("edge", "has one entry", |binding| sets_in(binding) == ["stays"]);
}

#[test]
fn only_our_finalizer_is_removed_and_it_is_not_put_back() {
    let scene = Scene::shared();
    let mut set = scene.set("addons", &["settings"]);
    set["metadata"]["finalizers"] = json!(["example.org/hold"]);
    scene.hub().create(&set).unwrap();
    scene.sets().delete("addons").unwrap();
    scene
        .sets()
        .wait("addons", "is released by us", |set| set["metadata"]["finalizers"] == json!(["example.org/hold"]));
    let touched = scene.sets().patch("addons", &json!({"metadata": {"labels": {"a": "b"}}})).unwrap();
    assert_eq!(touched["metadata"]["finalizers"], json!(["example.org/hold"]));
}

#[test]
fn sets_deleted_as_soon_as_they_are_made_leave_no_entry() {
    let scene = Scene::shared();
    scene.cluster("edge", 0);
    scene.put_marker("settings", "1");
    scene.apply_once("stays", &["settings"]);
    scene.wait_applied("stays", 1);
    testbed::in_parallel(0..8, |index| {
        let name = format!("brief-{index}");
        scene.apply_once(&name, &["settings"]);
        scene.sets().delete(&name).unwrap();
        scene.sets().wait_gone(&name);
    });
    scene.settle("edge");
    let binding = scene.bindings().get("edge").unwrap();
    assert!(!sets_in(&binding).iter().any(|set| set.starts_with("brief")), "{binding}");
}

#[test]
fn a_namespace_with_sets_in_it_can_be_deleted() {
    let scene = Scene::shared();
    scene.cluster("edge", 0);
    scene.put_marker("settings", "1");
    scene.reconcile("addons", &["settings"]);
    scene.wait_applied("addons", 1);
    let namespaces = scene.on_hub("v1", "Namespace");
    namespaces.delete(&scene.ns).unwrap();
    namespaces.wait_gone(&scene.ns);
    assert!(scene.delivered(0).exists("settings"));
}

#[test]
fn a_terminating_namespace_applies_nothing_again_and_is_not_held_by_a_paused_set() {
    // With no controller manager, the test plays the namespace controller, in the worst order.
    let scene = Scene::own(&[]);
    scene.cluster("edge", 0);
    scene.put_marker("settings", "1");
    scene.apply_once("addons", &["settings"]);
    scene.wait_applied("addons", 1);
    scene.delivered(0).delete("settings").unwrap();
    let mut paused = scene.set("paused", &["settings"]);
    paused["metadata"]["annotations"] = json!({"hubtender.dev/paused": "true"});
    scene.hub().create(&paused).unwrap();
    scene.sets().delete("paused").unwrap();
    let events = || json!(scene.on_hub("v1", "Event").list().unwrap()).to_string();
    eventually("the deletion is held", events, |events| events.contains("deletion waits"));

    scene.on_hub("v1", "Namespace").delete(&scene.ns).unwrap();
    scene.bindings().delete("edge").unwrap();
    scene.wait_false("addons", &["edge: its namespace is being deleted"]);
    assert!(!scene.delivered(0).exists("settings"));
    scene.sets().wait_gone("paused");
}
