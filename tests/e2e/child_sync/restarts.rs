//! ChildSyncs across kills and restarts of the service. Each test has a hub of its own.

use serde_json::json;
use testbed::{Mode, Request, User};

use super::{Family, PARENT_UID, SYNC, backup, uid};
use crate::world::{Ban, MEMBERS, Scene, assert_mentions};

/// Holds each write back in turn, and kills the service once it has tried it.
#[test]
fn a_kill_between_any_two_steps_loses_nothing() {
    let family = Family::of(Scene::own(&[]));
    family.create_sync(&json!({}));
    let mut probe = family.manifest("probe", "");
    probe["metadata"]["labels"] = json!({});
    let (hub, m0, m1) = (family.hub(), MEMBERS[0].api(), MEMBERS[1].api());
    [hub, m0, m1].iter().for_each(|api| drop(api.create(&probe).unwrap()));
    let ban = |api, operation| {
        Ban::start(api, (&family.ns, "configmaps"), &[operation], |api| match operation {
            "CREATE" => api.create(&family.manifest("other", "")),
            "UPDATE" => api.replace(&probe),
            _ => api.objects("v1", "ConfigMap").within(&family.ns).delete("probe"),
        })
    };
    let kill_at = |ban: Ban, problem: &str| {
        family.wait_problem(problem);
        family.service().restart().unwrap();
        ban.lift();
    };
    let (record, create) = (ban(hub, "UPDATE"), ban(m0, "CREATE"));
    hub.create(&family.manifest("a", "m0")).unwrap();
    kill_at(record, "cannot patch");
    kill_at(create, "cannot create");
    family.wait_marker(0, "a-child", "1");

    let (delete_old, delete) = (ban(m0, "DELETE"), ban(m1, "DELETE"));
    family.set("a", "member", "m1");
    kill_at(delete_old, "a-child in member m0");
    family.wait_status(&json!({"synced": 1}));
    let release = ban(hub, "UPDATE");
    family.parents().delete("a").unwrap();
    kill_at(delete, "a-child in member m1");
    kill_at(release, "cannot patch");
    family.parents().wait_gone("a");
    for member in [0, 1] {
        assert!(family.delivered(member).list_labelled(SYNC).unwrap().is_empty());
        let is_create = |write: &&Request| write.verb == "create" && write.code == 201;
        assert_eq!(family.member_writes(member).iter().filter(is_create).count(), 1);
    }
}

#[test]
fn a_restart_writes_nothing() {
    let family = Family::of(Scene::own(&[]));
    family.create_sync(&json!({"parentPatch": {"metadata": {"annotations": {"placed": "${string(child != null)}"}}}}));
    family.placed("a", 0);
    family.wait_status(&json!({"synced": 1, "pending": 0}));
    let writes = || {
        let is_ours = |request: &Request| {
            let is_on_parent = request.namespace == family.ns && request.name == "a";
            request.user == User::Hubtender.name() && request.is_write() && (is_on_parent || request.name == family.ns)
        };
        (family.world.hub.audit().matching(is_ours).len(), family.member_writes(0).len())
    };
    let before = writes();
    family.service().restart().unwrap();
    family.delivered(0).delete("a-child").unwrap();
    family.wait_marker(0, "a-child", "1");
    testbed::eventually("only the child is made again", writes, |now| *now == (before.0, before.1 + 1));
}

#[test]
fn an_abandoned_child_is_deleted_when_its_member_returns_even_after_a_restart() {
    let family = Family::of(Scene::own(&[]));
    let proxy = family.proxy_m0();
    family.create_sync(&json!({"abandonAfter": "1s"}));
    family.placed("a", 0);
    proxy.set_mode(Mode::Refuse);
    family.parents().delete("a").unwrap();
    family.parents().wait_gone("a");
    assert_mentions(&family.wait_event("a", "Abandoned"), &["member m0 is unreachable"]);
    family.service().restart().unwrap();
    assert!(family.delivered(0).exists("a-child"));
    proxy.set_mode(Mode::Forward);
    family.delivered(0).wait_gone("a-child");
    family.wait_status(&json!({"abandoned": []}));
}

#[test]
fn changes_made_while_the_service_was_down_are_caught_up_with() {
    let family = Family::of(Scene::own(&[]));
    family.create_sync(&json!({"orphans": "Delete", "sweepAfter": "0s"}));
    let child = family.placed("restored", 0);
    ["deselected", "replaced"].iter().for_each(|name| drop(family.placed(name, 0)));
    family.service().kill();
    family.parents().patch("deselected", &json!({"metadata": {"labels": null}})).unwrap();
    family.hub().replace(&family.manifest("replaced", "m1")).unwrap();
    let saved = backup(&family.parents().get("restored").unwrap());
    family.parents().patch("restored", &json!({"metadata": {"finalizers": null}})).unwrap();
    family.parents().delete("restored").unwrap();
    let restored = family.hub().create(&saved).unwrap();
    assert!(family.hub().create(&family.manifest("unmarked", "m0")).unwrap()["metadata"]["finalizers"].is_null());
    family.service().restart().unwrap();

    family.parents().wait("deselected", "is released", |it| it["metadata"]["finalizers"].is_null());
    assert!(!family.delivered(0).exists("deselected-child"));
    family.wait_marker(1, "replaced-child", "1");
    family.delivered(0).wait_gone("replaced-child");
    family
        .parents()
        .wait("unmarked", "is backfilled", |it| it["metadata"]["finalizers"] == json!([family.finalizer()]));
    let is_adopted = |it: &serde_json::Value| it["metadata"]["labels"][PARENT_UID] == *uid(&restored);
    assert_eq!(uid(&family.delivered(0).wait("restored-child", "is adopted", is_adopted)), uid(&child));
}

#[test]
fn a_missing_right_on_parents_is_named_and_holds_nothing_up() {
    let family = Family::of(Scene::own(&[]));
    let (hub, rbac, metadata) = (family.hub(), "rbac.authorization.k8s.io/v1", json!({"name": "all-but-parents"}));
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
    let kubeconfig = family.world.hub.kubeconfig_path(User::Unprivileged).display().to_string();
    let args = ["--controllers", "child-sync", "--kubeconfig", &kubeconfig];
    family.service().restart_with(&args).unwrap();
    family.create_sync(&json!({}));
    let rule = r#"in the hub: {apiGroups: [""], resources: [configmaps], verbs: [patch]}"#;
    family.wait_status(&json!({"missingPermissions": [rule]}));
    assert!(hub.create(&family.manifest("a", "m0")).unwrap()["metadata"]["finalizers"].is_null());
    family.syncs().delete(&family.ns).unwrap();
    family.syncs().wait_gone(&family.ns);
}
