//! The record on the hub: Bindings, owner references, and which cluster a record is about.

use serde_json::{Value, json};
use testbed::capi::{Capi, hash};
use testbed::{User, in_parallel};

use crate::world::{MEMBERS, Scene, World, capi_hub, empty_cluster, entry, owners, reference_to, sets_in};

const IDENTITY: &str = "hubtender.dev/cluster-identity";

#[test]
fn a_binding_and_the_sources_have_cluster_apis_shape() {
    let scene = Scene::shared();
    let cluster = scene.cluster("edge", 0);
    scene.put_marker("settings", "1");
    let set = scene.apply_once("addons", &["settings"]);
    scene.wait_applied("addons", 1);

    let binding = scene.bindings().get("edge").unwrap();
    let time = &entry(&binding, "addons", "settings")["lastAppliedTime"];
    assert!(time.is_string(), "{binding}");
    let hash = hash(&scene.marker("settings", "1"));
    let resource =
        json!({"kind": "ConfigMap", "name": "settings", "applied": true, "hash": hash, "lastAppliedTime": time});
    let bindings = json!([{"clusterResourceSetName": "addons", "resources": [resource]}]);
    assert_eq!(binding["spec"], json!({"clusterName": "edge", "bindings": bindings}));

    let owner = json!([reference_to(&set)]);
    assert_eq!(binding["metadata"]["ownerReferences"], owner);
    scene.sources().wait("settings", "is owned", |source| source["metadata"]["ownerReferences"] == owner);
    assert_eq!(binding["metadata"]["labels"]["hubtender.dev/parent-uid"], cluster["metadata"]["uid"]);
    let system = MEMBERS[0].api().objects("v1", "Namespace").get("kube-system").unwrap();
    assert_eq!(binding["metadata"]["annotations"][IDENTITY], system["metadata"]["uid"]);
}

#[test]
fn sets_made_at_once_keep_each_others_entries_and_owners() {
    let scene = Scene::shared();
    scene.cluster("edge", 0);
    scene.put_marker("common", "1");
    let names: Vec<_> = (0..8).map(|index| format!("set-{index}")).collect();
    in_parallel(&names, |name| scene.apply_once(name, &["common"]));
    for name in &names {
        scene.wait_applied(name, 1);
    }
    let binding = scene.bindings().get("edge").unwrap();
    assert_eq!(sets_in(&binding), names);
    assert_eq!(owners(&binding), names);
    scene.sources().wait("common", "has every owner", |source| owners(source) == names);
}

#[test]
fn sources_are_owned_before_a_cluster_is_reachable_and_despite_a_bad_neighbour() {
    let scene = Scene::shared();
    scene.bare_cluster("edge");
    scene.put_marker("settings", "1");
    scene.apply_once("addons", &["Secret/wrong", "settings"]);
    let mut wrong = scene.secret("wrong", "hunter2");
    wrong["type"] = json!("Opaque");
    scene.hub().create(&wrong).unwrap();
    scene.sources().wait("settings", "is owned", |source| owners(source) == ["addons"]);

    scene.put_kubeconfig("edge", &MEMBERS[0].kubeconfig(User::Hubtender));
    scene.wait_marker(0, "settings", "1");
    scene.wait_reason("addons", "WrongSecretType", &["wrong"]);
    // An owner would get somebody's password collected with the set.
    assert!(owners(&scene.on_hub("v1", "Secret").get("wrong").unwrap()).is_empty());
}

#[test]
fn a_binding_stays_while_its_cluster_is_held_by_a_hook_or_moved() {
    let scene = Scene::shared();
    for name in ["hooked", "moved", "plain"] {
        scene.cluster(name, 0);
    }
    let topology = match scene.capi {
        Capi::V1beta1 => json!({"class": "small", "version": "v1.34.0"}),
        Capi::V1beta2 => json!({"classRef": {"name": "small"}, "version": "v1.34.0"}),
    };
    let change = |name, patch| scene.clusters().patch(name, &patch).unwrap();
    change("hooked", json!({"metadata": {"finalizers": ["example.org/hold"]}, "spec": {"topology": topology}}));
    scene.put_marker("settings", "1");
    scene.apply_once("addons", &["settings"]);
    scene.wait_applied("addons", 3);

    change("moved", json!({"metadata": {"annotations": {"clusterctl.cluster.x-k8s.io/delete-for-move": ""}}}));
    for name in ["hooked", "moved", "plain"] {
        scene.clusters().delete(name).unwrap();
    }
    scene.bindings().wait_gone("plain");
    assert!(scene.bindings().exists("hooked") && scene.bindings().exists("moved"));
    change("hooked", json!({"metadata": {"annotations": {"runtime.cluster.x-k8s.io/ok-to-delete": ""}}}));
    scene.bindings().wait_gone("hooked");
}

#[test]
fn a_binding_goes_when_its_cluster_is_deleting_or_gone() {
    let scene = Scene::shared();
    scene.cluster("gone", 0);
    scene.cluster("deleting", 0);
    scene.cluster("stays", 0);
    scene.clusters().patch("deleting", &json!({"metadata": {"finalizers": ["example.org/hold"]}})).unwrap();
    scene.put_marker("settings", "1");
    scene.apply_once("addons", &["settings"]);
    scene.wait_applied("addons", 3);
    for name in ["gone", "deleting"] {
        scene.clusters().delete(name).unwrap();
        scene.bindings().wait_gone(name);
    }
    scene.wait_applied("addons", 1);
    assert!(scene.bindings().exists("stays") && scene.delivered(0).exists("settings"));
}

/// A Binding that we once wrote about the first member, on a hub where its Cluster had another UID.
fn from_a_backup(scene: &Scene, cluster: &str, entries: Value) -> Value {
    let system = MEMBERS[0].api().objects("v1", "Namespace").get("kube-system").unwrap();
    let mut binding = scene.binding(cluster, entries);
    binding["metadata"]["annotations"] = json!({IDENTITY: system["metadata"]["uid"]});
    binding["metadata"]["labels"] = json!({"hubtender.dev/parent-uid": "from-the-old-hub"});
    binding
}

#[test]
fn a_binding_restored_before_its_cluster_is_kept_and_believed() {
    let scene = Scene::shared();
    scene.put_marker("settings", "1");
    let applied =
        json!({"kind": "ConfigMap", "name": "settings", "applied": true, "hash": hash(&scene.marker("settings", "1"))});
    let entries = json!([{"clusterResourceSetName": "addons", "resources": [applied]}]);
    scene.hub().create(&from_a_backup(&scene, "edge", entries)).unwrap();
    scene.cluster("other", 1);
    scene.settle("other");

    // The Cluster comes before the set, too.
    scene.cluster("edge", 0);
    scene.settle("edge");
    scene.reconcile("addons", &["settings"]);
    scene.wait_applied("addons", 2);
    assert_eq!(scene.member_writes(0), []);
}

#[test]
fn a_binding_whose_cluster_never_comes_goes_after_the_grace() {
    let scene = Scene::own(&["--orphaned-binding-grace", "2s"]);
    scene.bare_cluster("present");
    let entries = json!([{"clusterResourceSetName": "addons"}]);
    // With no mark of ours, this one is Cluster API's to delete.
    scene.hub().create(&scene.binding("theirs", entries.clone())).unwrap();
    for name in ["present", "absent"] {
        scene.hub().create(&from_a_backup(&scene, name, entries.clone())).unwrap();
    }
    scene.bindings().wait_gone("absent");
    assert!(scene.bindings().exists("present") && scene.bindings().exists("theirs"));
}

#[test]
fn only_a_new_cluster_behind_an_old_name_is_applied_to_again() {
    let scene = Scene::own(&[]);
    let rebuilt = empty_cluster();
    rebuilt.api().create_namespace(&scene.ns).unwrap();
    scene.cluster("restored", 0);
    scene.cluster_at("rebuilt", &rebuilt.kubeconfig(User::Hubtender));
    scene.put_marker("settings", "1");
    scene.apply_once("addons", &["settings"]);
    scene.wait_applied("addons", 2);

    scene.service().kill();
    scene.delivered(0).delete("settings").unwrap();
    rebuilt.wipe().unwrap();
    rebuilt.api().create_namespace(&scene.ns).unwrap();
    let uids = ["restored", "rebuilt"].map(|name| {
        scene.clusters().delete(name).unwrap();
        scene.bare_cluster(name)["metadata"]["uid"].take()
    });
    scene.service().restart().unwrap();

    rebuilt.api().objects("v1", "ConfigMap").within(&scene.ns).wait_present("settings");
    let identity = rebuilt.api().objects("v1", "Namespace").get("kube-system").unwrap()["metadata"]["uid"].take();
    scene
        .bindings()
        .wait("rebuilt", "has the new identity", |binding| binding["metadata"]["annotations"][IDENTITY] == identity);
    scene.bindings().wait("restored", "has the new UID", |binding| {
        binding["metadata"]["labels"]["hubtender.dev/parent-uid"] == uids[0]
    });
    scene.settle("restored");
    assert!(!scene.delivered(0).exists("settings"));
}

#[test]
fn a_kubeconfig_that_now_leads_to_another_cluster_gets_it_everything() {
    let scene = Scene::shared();
    scene.cluster("edge", 0);
    scene.put_marker("settings", "1");
    scene.apply_once("addons", &["settings"]);
    scene.wait_applied("addons", 1);
    scene.put_kubeconfig("edge", &MEMBERS[1].kubeconfig(User::Hubtender));
    scene.wait_marker(1, "settings", "1");
}

#[test]
fn an_old_binding_gets_its_cluster_name_from_its_owner() {
    let capi = Capi::V1beta1;
    let scene = Scene::within(World::on(capi_hub(capi), capi, &["--cluster-resource-sets", "all"]));
    let cluster = scene.cluster("edge", 0);
    let mut binding = scene.binding("edge", json!([]));
    binding["spec"] = json!({"bindings": [{"clusterResourceSetName": "theirs"}]});
    binding["metadata"]["ownerReferences"] = json!([reference_to(&cluster)]);
    scene.hub().create(&binding).unwrap();
    scene.bindings().wait("edge", "names its cluster and has no owner", |binding| {
        binding["spec"]["clusterName"] == "edge" && owners(binding).is_empty()
    });
}
