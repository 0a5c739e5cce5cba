//! Which clusters get what, and what wakes the controller.

use serde_json::json;
use testbed::capi::resources;
use testbed::{User, in_parallel};

use crate::world::{MEMBERS, Scene, entry, owners, reference_to};

#[test]
fn both_kinds_of_source_reach_every_matching_cluster() {
    let scene = Scene::shared();
    scene.cluster("edge-0", 0);
    scene.cluster("edge-1", 1);
    scene.put_marker("settings", "plain");
    scene.hub().create(&scene.secret("token", &scene.marker("token", "hidden"))).unwrap();
    scene.apply_once("addons", &["settings", "Secret/token"]);
    scene.wait_applied("addons", 2);
    for member in [0, 1] {
        assert_eq!(scene.delivered(member).get("settings").unwrap()["data"]["value"], "plain");
        assert_eq!(scene.delivered(member).get("token").unwrap()["data"]["value"], "hidden");
    }
}

#[test]
fn a_cluster_is_served_once_its_labels_match() {
    let scene = Scene::shared();
    scene.cluster("edge-0", 0);
    scene.cluster("edge-1", 1);
    scene.put_marker("settings", "1");
    let mut set = scene.set("addons", &["settings"]);
    set["spec"]["clusterSelector"] = json!({"matchExpressions": [
        {"key": "fleet", "operator": "Exists"},
        {"key": "name", "operator": "NotIn", "values": ["edge-1"]},
    ]});
    scene.hub().create(&set).unwrap();
    scene.wait_applied("addons", 1);
    assert!(!scene.delivered(1).exists("settings") && !scene.bindings().exists("edge-1"));

    scene.clusters().patch("edge-1", &json!({"metadata": {"labels": {"name": null}}})).unwrap();
    scene.wait_applied("addons", 2);
    assert!(scene.delivered(1).exists("settings"));
}

#[test]
fn clusters_and_sources_of_other_namespaces_do_not_count() {
    let scene = Scene::shared();
    let neighbour = Scene::shared();
    neighbour.cluster("theirs", 1);
    neighbour.put_source("elsewhere", &scene.marker("elsewhere", "1"));
    scene.cluster("ours", 0);
    scene.put_marker("settings", "1");
    scene.apply_once("addons", &["settings", "elsewhere"]);
    scene.wait_reason("addons", "RetrievingResourceFailed", &["0 of 1", "elsewhere"]);
    scene.wait_marker(0, "settings", "1");
    neighbour.settle("theirs");
    assert!(!scene.delivered(0).exists("elsewhere"));
    assert_eq!(scene.member_writes(1), []);
}

#[test]
fn set_cluster_kubeconfig_and_sources_may_come_in_any_order() {
    let scene = Scene::shared();
    scene.apply_once("addons", &["settings", "Secret/token"]);
    scene.bare_cluster("edge");
    scene.put_marker("settings", "1");
    // No Cluster API label is on this Secret, and it still has to wake the set.
    scene.hub().create(&scene.secret("token", &scene.marker("token", "1"))).unwrap();
    scene.wait_reason("addons", "RemoteClusterClientFailed", &["edge", "edge-kubeconfig"]);
    scene.put_kubeconfig("edge", &MEMBERS[0].kubeconfig(User::Hubtender));
    scene.wait_applied("addons", 1);
    assert!(scene.delivered(0).exists("settings") && scene.delivered(0).exists("token"));
}

#[test]
fn a_change_to_an_unlabelled_secret_is_delivered() {
    let scene = Scene::shared();
    scene.cluster("edge", 0);
    scene.hub().apply(&scene.secret("token", &scene.marker("token", "1"))).unwrap();
    scene.reconcile("addons", &["Secret/token"]);
    scene.wait_applied("addons", 1);
    scene.hub().apply(&scene.secret("token", &scene.marker("token", "2"))).unwrap();
    scene.wait_marker(0, "token", "2");
}

#[test]
fn a_source_wakes_every_set_that_lists_it_and_not_only_its_owners() {
    let scene = Scene::shared();
    scene.cluster("edge", 0);
    scene.reconcile("addons", &["settings"]);
    scene.wait_reason("addons", "RetrievingResourceFailed", &["settings"]);
    let other = scene.hub().create(&scene.unmanaged_set("other", &["settings"])).unwrap();
    let mut source = scene.config_map("settings", json!({"payload": scene.marker("settings", "1")}));
    source["metadata"]["ownerReferences"] = json!([reference_to(&other)]);
    scene.hub().create(&source).unwrap();
    scene.wait_marker(0, "settings", "1");
    scene.sources().wait("settings", "has both owners", |source| owners(source) == ["addons", "other"]);
}

#[test]
fn a_source_added_later_is_applied_and_one_taken_off_is_forgotten() {
    let scene = Scene::shared();
    scene.cluster("edge", 0);
    scene.put_marker("old", "1");
    scene.put_marker("new", "1");
    scene.apply_once("addons", &["old"]);
    scene.wait_applied("addons", 1);
    scene.sources().wait("old", "is owned", |source| owners(source) == ["addons"]);

    scene.sets().patch("addons", &json!({"spec": {"resources": resources(&["new", "new"])}})).unwrap();
    scene.wait_applied("addons", 1);
    let binding =
        scene.bindings().wait("edge", "drops the old entry", |binding| entry(binding, "addons", "old").is_null());
    assert_eq!(binding["spec"]["bindings"][0]["resources"].as_array().unwrap().len(), 1);
    scene.sources().wait("old", "has no owner", |source| owners(source).is_empty());
    assert!(scene.delivered(0).exists("old") && scene.delivered(0).exists("new"));
}

#[test]
fn a_source_is_not_fetched_per_cluster_and_members_are_not_watched() {
    let scene = Scene::shared();
    in_parallel(0..12, |index| scene.cluster(&format!("edge-{index}"), index % 2));
    scene.put_marker("settings", "1");
    scene.reconcile("addons", &["settings"]);
    scene.wait_applied("addons", 12);

    let fetches = scene.world.hub.audit().matching(|request| {
        request.user == "hubtender"
            && request.verb == "get"
            && request.namespace == scene.ns
            && request.name == "settings"
    });
    // Admission reads it, the controller reads it, and giving it an owner makes a new version.
    assert!(fetches.len() <= 4, "{fetches:#?}");
    let in_member = MEMBERS[0].audit().requests(User::Hubtender);
    // Other tests' ChildSyncs watch their own namespaces in the same member.
    let caching = |request: &&testbed::Request| {
        request.resource == "configmaps" && request.verb == "watch" && ["", &scene.ns].contains(&&*request.namespace)
    };
    assert_eq!(in_member.iter().find(|request| caching(request) && !request.uri.contains("Selector")), None);
}
