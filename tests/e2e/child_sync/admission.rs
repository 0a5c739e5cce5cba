//! Admission of ChildSyncs, their parents and their children.

use serde_json::{Value, json};
use testbed::{Api, User, eventually, retry};

use super::{OURS, PARENT_UID, REFERENCE, SYNC, SyncScene, uid};
use crate::world::{Scene, assert_denied, assert_mentions};

/// Lets the unprivileged user do `verbs` on resources of the scene's namespace.
fn grant(scene: &SyncScene, name: &str, resources: &[&str], verbs: &[&str]) {
    let rbac = "rbac.authorization.k8s.io/v1";
    let metadata = json!({"name": name, "namespace": scene.ns});
    let rules = json!([{"apiGroups": ["", "hubtender.dev"], "resources": resources, "verbs": verbs}]);
    let scope = if resources == ["childsyncs"] { "Cluster" } else { "" };
    let role = format!("{scope}Role");
    let subjects = json!([{"kind": "User", "name": "unprivileged"}]);
    scene.hub().create(&json!({"apiVersion": rbac, "kind": role, "metadata": metadata, "rules": rules})).unwrap();
    let binding = json!({
        "apiVersion": rbac, "kind": format!("{role}Binding"), "metadata": metadata,
        "roleRef": {"kind": role, "name": name}, "subjects": subjects,
    });
    scene.hub().create(&binding).unwrap();
}

#[test]
fn mistakes_are_denied_with_their_fields() {
    let scene = SyncScene::start(&json!({}));
    let wrong = json!({
        "parent": {"selector": {"matchExpressions": [{"key": "a", "operator": "In"}]}},
        "child": {"member": "${parent.", "impersonate": "${parent.data.user}", "template": {"kind": "${parent.kind}"}},
    });
    let fields = [
        "spec.parent.selector.matchExpressions[0].values",
        "spec.child.member",
        "spec.child.impersonate",
        "spec.child.template.kind",
    ];
    assert_denied(scene.hub().dry_run().create(&scene.sync("wrong", &wrong)), &fields);
    let other_kind = json!({"spec": {"parent": {"kind": "Secret"}}});
    assert_denied(scene.syncs().patch(&scene.ns, &other_kind), &["spec.parent.kind: field is immutable"]);
}

#[test]
fn a_child_sync_that_would_feed_itself_is_denied_with_the_cycle() {
    let scene = SyncScene::start(&json!({}));
    let own = json!({"child": {"member": null, "copyLabels": true}});
    assert_denied(scene.hub().dry_run().create(&scene.sync("own", &own)), &["feeds itself (own -> own)"]);
    scene.wait_status(&json!({"synced": 0}));
    let back = json!({
        "parent": {"location": "Members", "selector": null},
        "child": {"member": null, "template": {"metadata": {"labels": {"parent": "yes"}}}},
    });
    let path = format!("(back -> {} -> back)", scene.ns);
    assert_denied(scene.hub().dry_run().create(&scene.sync("back", &back)), &["spec.parent.selector", &path]);
}

#[test]
fn an_author_needs_the_rights_that_the_child_sync_uses() {
    let scene = SyncScene::of(Scene::shared());
    let author = scene.world.hub.api_as(User::Unprivileged).dry_run();
    grant(&scene, &scene.ns, &["childsyncs"], &["create"]);
    let sync = scene.sync("mine", &json!({"child": {"member": null, "template": {"kind": "Secret"}}}));
    let denial =
        eventually("RBAC lets it through", || author.create(&sync), |it| it.as_ref().is_err_and(|e| e.code == 422));
    assert_denied(denial, &["use members.hubtender.dev", "watch configmaps", "create secrets", "verbs: [use]"]);
    grant(&scene, "all", &["members", "configmaps", "secrets"], &["*"]);
    assert_eq!(
        retry("it is admitted", || author.create(&sync))["metadata"]["finalizers"],
        json!(["hubtender.dev/child-sync"])
    );
    let as_admin = scene.sync("mine", &json!({"child": {"member": null, "impersonate": "admin"}}));
    assert_denied(author.create(&as_admin), &["impersonate users named admin"]);
    let padded = scene.sync("mine", &json!({"child": {"member": null, "impersonate": " system:serviceaccount:a:b"}}));
    assert_denied(author.create(&padded), &["impersonate serviceaccounts"]);
    // The author may write Members, but only ones whose Secret they may read.
    let member = json!({"apiVersion": OURS, "kind": "Member", "data": null});
    let as_us = scene.sync("mine", &json!({"child": {"member": null, "template": member}}));
    assert_denied(author.create(&as_us), &["spec.child", "verbs: [*]"]);
}

#[test]
fn a_parent_gets_the_finalizer_at_create_and_keeps_its_marks_through_a_replace() {
    let scene = SyncScene::start(&json!({}));
    let dry = scene.hub().dry_run();
    let mut parent = scene.manifest("a", "m0");
    let is_held = |it: &Value| it["metadata"]["finalizers"] == json!([scene.finalizer()]);
    eventually("the entry is in force", || dry.create(&parent).unwrap(), is_held);
    scene.create_synced("a", 0);
    let annotations = scene.parents().get("a").unwrap()["metadata"]["annotations"].take();
    eventually(
        "both marks are kept",
        || dry.replace(&parent).unwrap(),
        |it| is_held(it) && it["metadata"]["annotations"] == annotations,
    );
    parent["metadata"] = json!({"name": "unselected", "namespace": scene.ns});
    assert!(!is_held(&dry.create(&parent).unwrap()));
}

#[test]
fn a_child_made_on_the_hub_is_stamped_only_for_someone_who_may_update_its_parent() {
    let scene = SyncScene::start(&json!({"child": {"member": null, "template": {"kind": "Secret", "data": null}}}));
    let parent = scene.hub().create(&scene.manifest("a", "")).unwrap();
    let named = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "a", "namespace": scene.ns});
    let metadata = json!({"name": "by-hand", "namespace": scene.ns, "annotations": {REFERENCE: named.to_string()}});
    let mut child = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata});
    let labels = |api: &Api| api.dry_run().create(&child).map(|mut it| it["metadata"]["labels"].take());
    let stamped = json!({PARENT_UID: uid(&parent), SYNC: scene.ns});
    eventually("the child is stamped", || labels(scene.hub()).unwrap(), |labels| *labels == stamped);

    grant(&scene, "secrets", &["secrets"], &["create"]);
    let user = scene.world.hub.api_as(User::Unprivileged);
    let warned = || user.warnings_of(|api| labels(api).inspect(|labels| assert!(labels.is_null())));
    let warnings = eventually("it is admitted", warned, |it| it.as_ref().is_ok_and(|all| !all.is_empty())).unwrap();
    assert_mentions(&warnings[0], &["no parent that you may update"]);

    // With a label that the webhook leaves alone, as it would be after an outage.
    child["metadata"]["labels"] = json!({SYNC: scene.ns, PARENT_UID: "stale"});
    scene.hub().create(&child).unwrap();
    scene.on_hub("v1", "Secret").wait("by-hand", "is backfilled", |it| it["metadata"]["labels"] == stamped);
}
