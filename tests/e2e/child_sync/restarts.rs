//! ChildSyncs across kills and restarts of the service. Each test has a hub of its own.

use serde_json::json;
use testbed::{Mode, Request, User};

use super::{PARENT_UID, SYNC, SyncScene, backup, uid};
use crate::world::{Ban, MEMBERS, Scene, assert_mentions};

/// Holds each write back in turn, and kills the service once it has tried it.
#[test]
fn a_kill_between_any_two_steps_loses_nothing() {
    let scene = SyncScene::of(Scene::own(&[]));
    scene.create_sync(&json!({}));
    let mut probe = scene.manifest("probe", "");
    probe["metadata"]["labels"] = json!({});
    let hub = scene.hub();
    let m0 = MEMBERS[0].api();
    let m1 = MEMBERS[1].api();
    [hub, m0, m1].iter().for_each(|api| drop(api.create(&probe).unwrap()));
    let ban = |api, operation| {
        Ban::start(api, (&scene.ns, "configmaps"), &[operation], |api| match operation {
            "CREATE" => api.create(&scene.manifest("other", "")),
            "UPDATE" => api.replace(&probe),
            _ => api.objects("v1", "ConfigMap").within(&scene.ns).delete("probe"),
        })
    };
    let kill_at = |ban: Ban, problem: &str| {
        scene.wait_problem(problem);
        scene.service().restart().unwrap();
        ban.lift();
    };
    let record = ban(hub, "UPDATE");
    let create = ban(m0, "CREATE");
    hub.create(&scene.manifest("a", "m0")).unwrap();
    kill_at(record, "cannot patch");
    kill_at(create, "cannot create");
    scene.wait_marker(0, "a-child", "1");

    let delete_old = ban(m0, "DELETE");
    let delete = ban(m1, "DELETE");
    scene.set("a", "member", "m1");
    kill_at(delete_old, "a-child in member m0");
    scene.wait_status(&json!({"synced": 1}));
    let release = ban(hub, "UPDATE");
    scene.parents().delete("a").unwrap();
    kill_at(delete, "a-child in member m1");
    kill_at(release, "cannot patch");
    scene.parents().wait_gone("a");
    for member in [0, 1] {
        assert!(scene.delivered(member).list_labelled(SYNC).unwrap().is_empty());
        let is_create = |write: &&Request| write.verb == "create" && write.code == 201;
        assert_eq!(scene.member_writes(member).iter().filter(is_create).count(), 1);
    }
}

#[test]
fn a_restart_writes_nothing() {
    let scene = SyncScene::of(Scene::own(&[]));
    scene.create_sync(&json!({"parentPatch": {"metadata": {"annotations": {"placed": "${string(child != null)}"}}}}));
    scene.create_synced("a", 0);
    scene.wait_status(&json!({"synced": 1, "pending": 0}));
    let writes = || {
        let is_ours = |request: &Request| {
            let is_on_parent = request.namespace == scene.ns && request.name == "a";
            request.user == User::Hubtender.name() && request.is_write() && (is_on_parent || request.name == scene.ns)
        };
        (scene.world.hub.audit().matching(is_ours).len(), scene.member_writes(0).len())
    };
    let before = writes();
    scene.service().restart().unwrap();
    scene.delivered(0).delete("a-child").unwrap();
    scene.wait_marker(0, "a-child", "1");
    testbed::eventually("only the child is made again", writes, |now| *now == (before.0, before.1 + 1));
}

#[test]
fn an_abandoned_child_is_deleted_when_its_member_returns_even_after_a_restart() {
    let scene = SyncScene::of(Scene::own(&[]));
    let proxy = scene.proxy_m0();
    scene.create_sync(&json!({"abandonAfter": "1s"}));
    scene.create_synced("a", 0);
    proxy.set_mode(Mode::Refuse);
    scene.parents().delete("a").unwrap();
    scene.parents().wait_gone("a");
    assert_mentions(&scene.wait_event("a", "Abandoned"), &["member m0 is unreachable"]);
    scene.service().restart().unwrap();
    assert!(scene.delivered(0).exists("a-child"));
    proxy.set_mode(Mode::Forward);
    scene.delivered(0).wait_gone("a-child");
    scene.wait_status(&json!({"abandoned": []}));
}

#[test]
fn changes_made_while_the_service_was_down_are_caught_up_with() {
    let scene = SyncScene::of(Scene::own(&[]));
    scene.create_sync(&json!({"orphans": "Delete", "sweepAfter": "0s"}));
    let child = scene.create_synced("restored", 0);
    ["deselected", "replaced"].iter().for_each(|name| drop(scene.create_synced(name, 0)));
    scene.service().kill();
    scene.parents().patch("deselected", &json!({"metadata": {"labels": null}})).unwrap();
    scene.hub().replace(&scene.manifest("replaced", "m1")).unwrap();
    let saved = backup(&scene.parents().get("restored").unwrap());
    scene.parents().patch("restored", &json!({"metadata": {"finalizers": null}})).unwrap();
    scene.parents().delete("restored").unwrap();
    let restored = scene.hub().create(&saved).unwrap();
    assert!(scene.hub().create(&scene.manifest("unmarked", "m0")).unwrap()["metadata"]["finalizers"].is_null());
    scene.service().restart().unwrap();

    scene.parents().wait("deselected", "is released", |it| it["metadata"]["finalizers"].is_null());
    assert!(!scene.delivered(0).exists("deselected-child"));
    scene.wait_marker(1, "replaced-child", "1");
    scene.delivered(0).wait_gone("replaced-child");
    scene.parents().wait("unmarked", "is backfilled", |it| it["metadata"]["finalizers"] == json!([scene.finalizer()]));
    let is_adopted = |it: &serde_json::Value| it["metadata"]["labels"][PARENT_UID] == *uid(&restored);
    assert_eq!(uid(&scene.delivered(0).wait("restored-child", "is adopted", is_adopted)), uid(&child));
}

#[test]
fn a_missing_right_on_parents_is_named_and_holds_nothing_up() {
    let scene = SyncScene::of(Scene::own(&[]));
    let hub = scene.hub();
    let rbac = "rbac.authorization.k8s.io/v1";
    let metadata = json!({"name": "all-but-parents"});
    let rules = json!([
        {"apiGroups": [""], "resources": ["secrets", "namespaces", "events"], "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": ["hubtender.dev"], "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": ["apiextensions.k8s.io", "coordination.k8s.io"], "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": ["admissionregistration.k8s.io", "authorization.k8s.io"], "resources": ["*"], "verbs": ["*"]},
    ]);
    hub.create(&json!({"apiVersion": rbac, "kind": "ClusterRole", "metadata": metadata, "rules": rules})).unwrap();
    let binding = json!({
        "apiVersion": rbac, "kind": "ClusterRoleBinding", "metadata": metadata,
        "roleRef": {"kind": "ClusterRole", "name": "all-but-parents"},
        "subjects": [{"kind": "User", "name": "unprivileged"}],
    });
    hub.create(&binding).unwrap();
    let kubeconfig = scene.world.hub.kubeconfig_path(User::Unprivileged).display().to_string();
    let args = ["--controllers", "child-sync", "--kubeconfig", &kubeconfig];
    scene.service().restart_with(&args).unwrap();
    scene.create_sync(&json!({}));
    let rule = r#"in the hub: {apiGroups: [""], resources: [configmaps], verbs: [patch]}"#;
    scene.wait_status(&json!({"missingPermissions": [rule]}));
    assert!(hub.create(&scene.manifest("a", "m0")).unwrap()["metadata"]["finalizers"].is_null());
    scene.syncs().delete(&scene.ns).unwrap();
    scene.syncs().wait_gone(&scene.ns);
}
