use serde_json::json;

use super::{Family, OURS, PARENT_UID, REFERENCE, SYNC, backup, uid};
use crate::world::{MEMBERS, assert_mentions};

#[test]
fn a_strangers_object_is_reported_and_neither_overwritten_nor_deleted() {
    let family = Family::start(&json!({}));
    let stranger = MEMBERS[0].api().create(&family.manifest("a-child", "theirs")).unwrap();
    family.hub().create(&family.manifest("a", "m0")).unwrap();
    assert_mentions(&family.wait_event("a", "NameClash"), &["a-child in member m0"]);
    family.wait_status(&json!({"failing": 1}));
    family.parents().delete("a").unwrap();
    family.parents().wait_gone("a");
    assert_eq!(MEMBERS[0].api().refresh(&stranger).unwrap(), stranger);
}

#[test]
fn duplicates_are_reported_and_all_go_with_the_parent() {
    let family = Family::start(&json!({}));
    let mut copy = backup(&family.placed("a", 0));
    MEMBERS[1].api().create(&copy).unwrap();
    copy["metadata"]["name"] = json!("copy");
    MEMBERS[0].api().create(&copy).unwrap();
    family.wait_problem("2 more object(s) claim to be its child");
    family.set("a", "value", "2");
    family.wait_marker(0, "a-child", "2");
    assert!(family.delivered(0).exists("copy") && family.delivered(1).exists("a-child"));
    family.parents().delete("a").unwrap();
    family.parents().wait_gone("a");
    assert!((0..2).all(|member| family.delivered(member).list_labelled(SYNC).unwrap().is_empty()));
}

#[test]
fn copied_labels_do_not_replace_ours_so_a_child_can_be_a_parent() {
    let family = Family::start(&json!({"child": {"copyLabels": true}}));
    let next = format!("{}-next", family.ns);
    let changes = json!({
        "parent": {"location": "Members"},
        "child": {"member": null, "copyLabels": true, "template": {"kind": "ServiceAccount", "data": null}},
    });
    family.hub().create(&family.sync(&next, &changes)).unwrap();
    let child = family.placed("a", 0);
    let accounts = family.on_hub("v1", "ServiceAccount");
    let labels = accounts.wait_present("a-child-child")["metadata"]["labels"].take();
    assert_eq!(labels, json!({"parent": "yes", SYNC: next, PARENT_UID: uid(&child)}));

    family.set("a", "value", "2");
    assert!(family.wait_marker(0, "a-child", "2")["metadata"]["finalizers"].is_array());
    family.parents().delete("a").unwrap();
    family.parents().wait_gone("a");
    assert!(!accounts.exists("a-child-child"));
}

#[test]
fn a_custom_selector_adopts_admiraltys_child_under_its_own_name() {
    const LABEL: &str = "multicluster.admiralty.io/parent-uid";
    let family = Family::of(crate::world::Scene::shared());
    let parent = family.hub().create(&family.manifest("a", "m0")).unwrap();
    let mut theirs = family.manifest("a-x7k2p", "");
    theirs["metadata"]["labels"] = json!({LABEL: uid(&parent)});
    let theirs = MEMBERS[0].api().create(&theirs).unwrap();
    family.create_sync(&json!({"child": {"selector": {LABEL: "${parent.metadata.uid}"}}}));
    family.set("a", "value", "2");
    assert_eq!(uid(&family.wait_marker(0, "a-x7k2p", "2")), uid(&theirs));
    family.wait_status(&json!({"synced": 1}));
    assert!(!family.delivered(0).exists("a-child"));
    family.parents().delete("a").unwrap();
    family.parents().wait_gone("a");
    assert!(!family.delivered(0).exists("a-x7k2p"));
}

#[test]
fn a_reference_that_gives_a_cluster_scoped_parent_a_namespace_names_no_parent() {
    let family = Family::of(crate::world::Scene::shared());
    let (rbac, labels) = ("rbac.authorization.k8s.io/v1", json!({"parent": null, "family": family.ns}));
    let template = json!({"metadata": {"name": null, "namespace": family.ns}, "data": null});
    family.create_sync(&json!({
        "parent": {"apiVersion": rbac, "kind": "ClusterRole", "namespace": null, "selector": {"matchLabels": labels}},
        "child": {"member": "m0", "template": template},
    }));
    let metadata = json!({"name": family.ns, "labels": {"family": family.ns}});
    family.hub().create(&json!({"apiVersion": rbac, "kind": "ClusterRole", "metadata": metadata})).unwrap();
    family.wait_status(&json!({"synced": 1}));
    let named = json!({"apiVersion": rbac, "kind": "ClusterRole", "name": family.ns, "namespace": "default"});
    let mut by_hand = family.manifest("by-hand", "");
    by_hand["metadata"]["labels"] = json!({SYNC: family.ns});
    by_hand["metadata"]["annotations"] = json!({REFERENCE: named.to_string()});
    MEMBERS[0].api().create(&by_hand).unwrap();
    family.wait_status(&json!({"synced": 1, "orphans": 1}));
}

#[test]
fn a_parent_cannot_steer_its_child_out_of_bounds() {
    let family = Family::start(&json!({
        "members": {"selector": {"matchLabels": {"allowed": "yes"}}},
        "child": {"template": {"metadata": {"namespace": "${parent.data.?namespace}"}}},
    }));
    family.on_hub(OURS, "Member").patch("m0", &json!({"metadata": {"labels": {"allowed": "yes"}}})).unwrap();
    let bystander = family.placed("bystander", 0);
    let mut elsewhere = family.manifest("namespace", "m0");
    elsewhere["data"]["namespace"] = json!("default");
    for parent in [elsewhere, family.manifest("member", "m1"), family.manifest("hub", "")] {
        family.hub().create(&parent).unwrap();
    }
    assert_mentions(&family.wait_event("namespace", "InvalidChild"), &["allowedNamespaces"]);
    assert_mentions(&family.wait_event("member", "MemberNotAllowed"), &["member m1"]);
    assert_mentions(&family.wait_event("hub", "ExpressionFailed"), &["not a Member's name"]);

    let place = json!({"member": "m0", "namespace": family.ns, "name": "bystander-child"});
    let hint =
        json!({format!("placement.hubtender.dev/{}", family.ns): json!({"version": 1, "places": [place]}).to_string()});
    family.parents().patch("hub", &json!({"metadata": {"annotations": hint}})).unwrap();
    family.parents().delete("hub").unwrap();
    family.parents().wait_gone("hub");
    assert_eq!(MEMBERS[0].api().refresh(&bystander).unwrap(), bystander);
    assert_eq!((family.member_writes(0).len(), family.member_writes(1).len()), (1, 0));
}
