//! `hubtender uninstall`, with the service alive and dead.

use std::process::Command;

use serde_json::{Value, json};
use testbed::{ControlPlane, User, capi::kubeconfig_secret};

use super::installed::{ADMISSION, Installed, MUTATING, VALIDATING, wait_leading};
use crate::world::{FINALIZER, HUBTENDER, MEMBERS, OWN_CRDS, PAUSED, Scene, assert_mentions, hub_with, sets_in};

const OURS: &str = "hubtender.dev/v1alpha1";

/// Returns whether it succeeded, and all that it printed.
fn uninstall(hub: &ControlPlane, args: &[&str]) -> (bool, String) {
    let mut command = Command::new(HUBTENDER);
    command.env_clear().args(["uninstall", "--kubeconfig"]).arg(hub.kubeconfig_path(User::Hubtender));
    let output = command.args(args).output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[track_caller]
fn uninstalled(hub: &ControlPlane, args: &[&str]) -> String {
    let (succeeded, printed) = uninstall(hub, args);
    assert!(succeeded, "{printed}");
    printed
}

fn has_entries(hub: &ControlPlane) -> bool {
    let all = [MUTATING, VALIDATING].map(|kind| hub.api().objects(ADMISSION, kind).list().unwrap()).concat();
    all.iter().any(|configuration| configuration["webhooks"].is_array())
}

fn marks(object: &Value) -> Value {
    json!([object["metadata"]["finalizers"], object["metadata"]["annotations"][PAUSED]])
}

#[test]
fn live_replicas_stop_and_stay_stopped_until_a_fresh_install() {
    let installed = Installed::start();
    let hub = &installed.hub;
    let capi = installed.capi;
    let replicas = [(); 2].map(|()| installed.replica(&["--lease-duration=1m"]));
    capi.wait_for_admission(hub.api());
    let sets = capi.sets(hub.api(), "default");
    hub.api().create(&capi.set("default", "addons", &json!({"a": "b"}), &["a"])).unwrap();

    let printed = uninstalled(hub, &["--dry-run"]);
    assert_mentions(
        &printed,
        &["ClusterResourceSet default/addons: would remove finalizer", "would remove every entry"],
    );
    assert!(has_entries(hub));
    assert_eq!(marks(&sets.get("addons").unwrap()), json!([[FINALIZER], "hubtender"]));

    uninstalled(hub, &[]);
    replicas.iter().for_each(|replica| assert_eq!(replica.metric("hubtender_leader"), Some(0.0)));
    replicas[0].restart().unwrap();
    assert!(!uninstalled(hub, &[]).contains("remove"));
    assert!(!has_entries(hub));
    assert_eq!(marks(&sets.get("addons").unwrap()), json!([null, null]));

    replicas[1].kill();
    installed.ship_configurations();
    wait_leading(&replicas[0], true);
    sets.wait("addons", "is taken over again", |set| marks(set) == json!([[FINALIZER], "hubtender"]));
}

#[test]
fn with_the_service_dead_marks_come_off_and_members_are_untouched() {
    let scene = Scene::own(&[]);
    let hub = &scene.world.hub;
    let sets = scene.sets();
    scene.cluster("edge", 0);
    for name in ["kept", "deleted", "paused"] {
        scene.put_marker(name, "1");
        scene.apply_once(name, &[name]);
        scene.wait_applied(name, 1);
    }
    let members = scene.on_hub("hubtender.dev/v1alpha1", "Member");
    members.wait_present("edge");
    scene.service().kill();
    members.patch("edge", &json!({"metadata": {"finalizers": ["a.hubtender.dev/b", "example.org/c"]}})).unwrap();
    sets.patch("paused", &json!({"metadata": {"annotations": {"hubtender.dev/paused": ""}}})).unwrap();
    sets.delete("deleted").unwrap();
    let before = scene.member_writes(0);

    uninstalled(hub, &[]);
    assert!(!has_entries(hub) && !sets.exists("deleted"));
    assert_eq!(marks(&sets.get("kept").unwrap()), json!([null, null]));
    assert_eq!(marks(&sets.get("paused").unwrap()), json!([null, "true"]));
    assert_eq!(sets_in(&scene.bindings().get("edge").unwrap()), ["kept", "paused"]);
    assert_eq!(members.get("edge").unwrap()["metadata"]["finalizers"], json!(["example.org/c"]));
    assert_eq!(scene.member_writes(0), before);

    scene.service().restart().unwrap();
    sets.wait("kept", "is taken over again", |set| marks(set) == json!([[FINALIZER], "hubtender"]));
}

#[test]
fn parents_are_released_on_the_hub_and_in_members_and_an_unreachable_member_is_named() {
    const NS: &str = "uninstalled-parents";
    let hub = hub_with(&OWN_CRDS);
    let member = &MEMBERS[0];
    for (plane, sync, location) in [(&*hub, "near", "Hub"), (member, "far-uninstalled", "Members")] {
        plane.api().create_namespace(NS).unwrap();
        let finalizers = [format!("children.hubtender.dev/{sync}"), "children.hubtender.dev/unknown".into()];
        let annotations = json!({format!("placement.hubtender.dev/{sync}"): "{}"});
        let metadata = json!({"name": "parent", "namespace": NS, "finalizers": finalizers, "annotations": annotations});
        plane.api().create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})).unwrap();
        let spec = json!({
            "members": {"namespace": NS},
            "parent": {"apiVersion": "v1", "kind": "ConfigMap", "location": location},
            "child": {"template": {"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": NS}}},
        });
        let metadata = json!({"name": sync, "finalizers": ["hubtender.dev/child-sync"]});
        hub.api()
            .create(&json!({"apiVersion": OURS, "kind": "ChildSync", "metadata": metadata, "spec": spec}))
            .unwrap();
    }
    hub.api().create(&kubeconfig_secret(NS, "edge", &member.kubeconfig(User::Hubtender))).unwrap();
    for name in ["edge", "lost"] {
        let metadata = json!({"name": name, "namespace": NS});
        let spec = json!({"kubeconfigSecretRef": {"name": format!("{name}-kubeconfig")}});
        hub.api().create(&json!({"apiVersion": OURS, "kind": "Member", "metadata": metadata, "spec": spec})).unwrap();
    }
    let syncs = hub.api().objects(OURS, "ChildSync");
    syncs.delete("far-uninstalled").unwrap();

    let (succeeded, printed) = uninstall(&hub, &[]);
    assert!(!succeeded && syncs.exists("far-uninstalled"), "{printed}");
    assert_mentions(&printed, &["in member uninstalled-parents/lost", "lost-kubeconfig"]);
    let left = |plane: &ControlPlane| {
        let metadata = plane.api().objects("v1", "ConfigMap").within(NS).get("parent").unwrap()["metadata"].take();
        json!([metadata["finalizers"], metadata["annotations"]])
    };
    assert_eq!(left(&hub), json!([null, null]));
    assert_eq!(left(member), json!([["children.hubtender.dev/unknown"], null]), "another hub's mark stays");

    hub.api().objects(OURS, "Member").within(NS).delete("lost").unwrap();
    uninstalled(&hub, &[]);
    assert!(!syncs.exists("far-uninstalled") && syncs.get("near").unwrap()["metadata"]["finalizers"].is_null());
}

#[test]
fn marks_come_off_although_a_terminating_namespace_takes_no_lease() {
    let hub = hub_with(&OWN_CRDS);
    let spec = json!({
        "members": {"namespace": "default"},
        "parent": {"apiVersion": "v1", "kind": "ConfigMap"},
        "child": {"template": {"apiVersion": "v1", "kind": "Secret"}},
    });
    let metadata = json!({"name": "near", "finalizers": ["hubtender.dev/child-sync"]});
    hub.api().create(&json!({"apiVersion": OURS, "kind": "ChildSync", "metadata": metadata, "spec": spec})).unwrap();
    hub.api().create_namespace("leaving").unwrap();
    hub.api().objects("v1", "Namespace").delete("leaving").unwrap();
    let printed = uninstalled(&hub, &["--namespace=leaving"]);
    assert_mentions(&printed, &["ChildSync near: remove finalizer"]);
}
