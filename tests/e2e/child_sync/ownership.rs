//! Which objects count as a parent's child, and where a child may be written.

use serde_json::json;

use super::{OURS, PARENT_UID, REFERENCE, SYNC, SyncScene, backup, uid};
use crate::world::{MEMBERS, assert_mentions};

#[test]
fn a_strangers_object_is_reported_and_neither_overwritten_nor_deleted() {
    let scene = SyncScene::start(&json!({}));
    let stranger = MEMBERS[0].api().create(&scene.manifest("a-child", "theirs")).unwrap();
    scene.hub().create(&scene.manifest("a", "m0")).unwrap();
    assert_mentions(&scene.wait_event("a", "NameClash"), &["a-child in member m0"]);
    scene.wait_status(&json!({"failing": 1}));
    scene.parents().delete("a").unwrap();
    scene.parents().wait_gone("a");
    assert_eq!(MEMBERS[0].api().refresh(&stranger).unwrap(), stranger);
}

#[test]
fn duplicates_are_reported_and_all_go_with_the_parent() {
    let scene = SyncScene::start(&json!({}));
    let mut copy = backup(&scene.create_synced("a", 0));
    MEMBERS[1].api().create(&copy).unwrap();
    copy["metadata"]["name"] = json!("copy");
    MEMBERS[0].api().create(&copy).unwrap();
    scene.wait_problem("2 more object(s) claim to be its child");
    scene.set("a", "value", "2");
    scene.wait_marker(0, "a-child", "2");
    assert!(scene.delivered(0).exists("copy") && scene.delivered(1).exists("a-child"));
    scene.parents().delete("a").unwrap();
    scene.parents().wait_gone("a");
    assert!((0..2).all(|member| scene.delivered(member).list_labelled(SYNC).unwrap().is_empty()));
}

#[test]
fn copied_labels_do_not_replace_ours_so_a_child_can_be_a_parent() {
    let scene = SyncScene::start(&json!({"child": {"copyLabels": true}}));
    let next = format!("{}-next", scene.ns);
    let changes = json!({
        "parent": {"location": "Members"},
        "child": {"member": null, "copyLabels": true, "template": {"kind": "ServiceAccount", "data": null}},
    });
    scene.hub().create(&scene.sync(&next, &changes)).unwrap();
    let child = scene.create_synced("a", 0);
    let accounts = scene.on_hub("v1", "ServiceAccount");
    let labels = accounts.wait_present("a-child-child")["metadata"]["labels"].take();
    assert_eq!(labels, json!({"parent": "yes", SYNC: next, PARENT_UID: uid(&child)}));

    scene.set("a", "value", "2");
    assert!(scene.wait_marker(0, "a-child", "2")["metadata"]["finalizers"].is_array());
    scene.parents().delete("a").unwrap();
    scene.parents().wait_gone("a");
    assert!(!accounts.exists("a-child-child"));
}

#[test]
fn a_custom_selector_adopts_admiraltys_child_under_its_own_name() {
    const LABEL: &str = "multicluster.admiralty.io/parent-uid";
    let scene = SyncScene::of(crate::world::Scene::shared());
    let parent = scene.hub().create(&scene.manifest("a", "m0")).unwrap();
    let mut theirs = scene.manifest("a-x7k2p", "");
    theirs["metadata"]["labels"] = json!({LABEL: uid(&parent)});
    let theirs = MEMBERS[0].api().create(&theirs).unwrap();
    scene.create_sync(&json!({"child": {"selector": {LABEL: "${parent.metadata.uid}"}}}));
    scene.set("a", "value", "2");
    assert_eq!(uid(&scene.wait_marker(0, "a-x7k2p", "2")), uid(&theirs));
    scene.wait_status(&json!({"synced": 1}));
    assert!(!scene.delivered(0).exists("a-child"));
    scene.parents().delete("a").unwrap();
    scene.parents().wait_gone("a");
    assert!(!scene.delivered(0).exists("a-x7k2p"));
}

#[test]
fn a_reference_that_gives_a_cluster_scoped_parent_a_namespace_names_no_parent() {
    let scene = SyncScene::of(crate::world::Scene::shared());
    let rbac = "rbac.authorization.k8s.io/v1";
    let labels = json!({"parent": null, "family": scene.ns});
    let template = json!({"metadata": {"name": null, "namespace": scene.ns}, "data": null});
    scene.create_sync(&json!({
        "parent": {"apiVersion": rbac, "kind": "ClusterRole", "namespace": null, "selector": {"matchLabels": labels}},
        "child": {"member": "m0", "template": template},
    }));
    let metadata = json!({"name": scene.ns, "labels": {"family": scene.ns}});
    scene.hub().create(&json!({"apiVersion": rbac, "kind": "ClusterRole", "metadata": metadata})).unwrap();
    scene.wait_status(&json!({"synced": 1}));
    let named = json!({"apiVersion": rbac, "kind": "ClusterRole", "name": scene.ns, "namespace": "default"});
    let mut by_hand = scene.manifest("by-hand", "");
    by_hand["metadata"]["labels"] = json!({SYNC: scene.ns});
    by_hand["metadata"]["annotations"] = json!({REFERENCE: named.to_string()});
    MEMBERS[0].api().create(&by_hand).unwrap();
    scene.wait_status(&json!({"synced": 1, "orphans": 1}));
}

#[test]
fn a_parent_cannot_steer_its_child_out_of_bounds() {
    let scene = SyncScene::start(&json!({
        "members": {"selector": {"matchLabels": {"allowed": "yes"}}},
        "child": {"template": {"metadata": {"namespace": "${parent.data.?namespace}"}}},
    }));
    scene.on_hub(OURS, "Member").patch("m0", &json!({"metadata": {"labels": {"allowed": "yes"}}})).unwrap();
    let bystander = scene.create_synced("bystander", 0);
    let mut elsewhere = scene.manifest("namespace", "m0");
    elsewhere["data"]["namespace"] = json!("default");
    for parent in [elsewhere, scene.manifest("member", "m1"), scene.manifest("hub", "")] {
        scene.hub().create(&parent).unwrap();
    }
    assert_mentions(&scene.wait_event("namespace", "InvalidChild"), &["allowedNamespaces"]);
    assert_mentions(&scene.wait_event("member", "MemberNotAllowed"), &["member m1"]);
    assert_mentions(&scene.wait_event("hub", "ExpressionFailed"), &["not a Member's name"]);

    let place = json!({"member": "m0", "namespace": scene.ns, "name": "bystander-child"});
    let hint =
        json!({format!("placement.hubtender.dev/{}", scene.ns): json!({"version": 1, "places": [place]}).to_string()});
    scene.parents().patch("hub", &json!({"metadata": {"annotations": hint}})).unwrap();
    scene.parents().delete("hub").unwrap();
    scene.parents().wait_gone("hub");
    assert_eq!(MEMBERS[0].api().refresh(&bystander).unwrap(), bystander);
    assert_eq!((scene.member_writes(0).len(), scene.member_writes(1).len()), (1, 0));
}
