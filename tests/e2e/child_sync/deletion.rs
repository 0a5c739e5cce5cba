use serde_json::json;
use testbed::{eventually, in_parallel};

use super::{Family, PARENT_UID, SYNC, backup, uid};
use crate::world::{Ban, MEMBERS};

#[test]
fn the_place_is_recorded_before_the_child_exists_and_the_parent_outlasts_it() {
    let family = Family::start(&json!({}));
    let probe = family.manifest("probe", "");
    let ban = Ban::start(MEMBERS[0].api(), (&family.ns, "configmaps"), &["CREATE"], |api| api.create(&probe));
    family.hub().create(&family.manifest("a", "m0")).unwrap();
    family.wait_problem(Ban::MESSAGE);
    let metadata = &family.parents().get("a").unwrap()["metadata"];
    assert_eq!(metadata["finalizers"], json!([family.finalizer()]));
    assert!(metadata["annotations"][format!("placement.hubtender.dev/{}", family.ns)].to_string().contains("a-child"));
    ban.lift();

    family.wait_marker(0, "a-child", "1");
    family.delivered(0).patch("a-child", &json!({"metadata": {"finalizers": ["example.org/hold"]}})).unwrap();
    family.parents().delete("a").unwrap();
    family.wait_problem("is being deleted");
    assert!(family.parents().exists("a"));
    family.delivered(0).patch("a-child", &json!({"metadata": {"finalizers": null}})).unwrap();
    family.parents().wait_gone("a");
}

#[test]
fn parents_that_are_created_and_deleted_at_once_leave_nothing() {
    // In a member no webhook adds the finalizer, so adding it races with the delete.
    for location in ["Hub", "Members"] {
        let family = Family::start(&json!({"parent": {"location": location}}));
        let home = if location == "Hub" { family.hub() } else { MEMBERS[1].api() };
        let parents = home.objects("v1", "ConfigMap").within(&family.ns);
        home.create(&family.manifest("first", "m0")).unwrap();
        family.wait_marker(0, "first-child", "1");
        in_parallel(0..30, |at| {
            let name = format!("p{at}");
            home.create(&family.manifest(&name, "m0")).unwrap();
            parents.delete(&name).unwrap();
            parents.wait_gone(&name);
        });
        family.wait_status(&json!({"synced": 1, "pending": 0, "orphans": 0}));
        let children = || family.delivered(0).list_labelled(SYNC).unwrap().len();
        eventually("only the first child is left", children, |count| *count == 1);
    }
}

#[test]
fn a_parent_that_leaves_one_selector_loses_that_child_and_that_finalizer() {
    let family = Family::start(&json!({}));
    let other = format!("{}-other", family.ns);
    let changes = json!({"parent": {"selector": null}, "child": {"member": "m1"}});
    family.hub().create(&family.sync(&other, &changes)).unwrap();
    family.placed("a", 0);
    family.wait_marker(1, "a-child", "1");

    family.parents().patch("a", &json!({"metadata": {"labels": null}})).unwrap();
    let only_the_other = json!([format!("children.hubtender.dev/{other}")]);
    family.parents().wait("a", "is released", |it| it["metadata"]["finalizers"] == only_the_other);
    assert!(!family.delivered(0).exists("a-child") && family.delivered(1).exists("a-child"));
}

#[test]
fn deleting_a_child_sync_releases_its_parents_and_leaves_the_children() {
    let family = Family::start(&json!({"orphans": "Delete", "sweepAfter": "0s"}));
    let child = family.placed("a", 0);
    family.syncs().delete(&family.ns).unwrap();
    family.syncs().wait_gone(&family.ns);
    let parent = family.parents().get("a").unwrap();
    assert!(parent["metadata"]["finalizers"].is_null() && parent["metadata"]["annotations"].is_null(), "{parent}");
    assert_eq!(family.delivered(0).get("a-child").unwrap(), child);

    // As a restore that brings the ChildSync back before the parent.
    family.parents().delete("a").unwrap();
    family.create_sync(&json!({"orphans": "Delete", "sweepAfter": "0s"}));
    family.wait_status(&json!({"orphans": 1}));
    let restored = family.hub().create(&backup(&parent)).unwrap();
    let adopted =
        family.delivered(0).wait("a-child", "is adopted", |it| it["metadata"]["labels"][PARENT_UID] == *uid(&restored));
    assert_eq!(uid(&adopted), uid(&child));
    family.wait_status(&json!({"orphans": 0, "synced": 1}));
}

#[test]
fn an_orphan_is_reported_and_swept_only_when_asked_and_after_the_grace_period() {
    let family = Family::start(&json!({"sweepAfter": "0s"}));
    family.placed("a", 0);
    family.force_away("a");
    family.wait_problem("it is gone, and its child");
    family.change_sync(&json!({"orphans": "Delete", "sweepAfter": "1h"}));
    family.wait_status(&json!({"orphans": 1}));
    assert!(family.delivered(0).exists("a-child"));
    family.change_sync(&json!({"sweepAfter": "1s"}));
    family.delivered(0).wait_gone("a-child");
    family.wait_status(&json!({"orphans": 0}));
}

#[test]
fn orphan_style_deletion_and_a_move_leave_the_child_even_where_orphans_are_swept() {
    let family = Family::start(&json!({"orphans": "Delete", "sweepAfter": "0s"}));
    let before = ["orphaned", "moved"].map(|name| family.placed(name, 0));
    let orphan = json!({"propagationPolicy": "Orphan"});
    family.hub().request("DELETE", &family.parents().path("orphaned").unwrap(), Some(&orphan)).unwrap();
    // clusterctl's three steps.
    let annotation = json!({"clusterctl.cluster.x-k8s.io/delete-for-move": ""});
    family.parents().patch("moved", &json!({"metadata": {"annotations": annotation}})).unwrap();
    family.parents().patch("moved", &json!({"metadata": {"finalizers": []}})).unwrap();
    family.parents().delete("moved").unwrap();
    for name in ["orphaned", "moved"] {
        family.parents().wait_gone(name);
        family.delivered(0).wait(&format!("{name}-child"), "is marked as left", |it| {
            it["metadata"]["annotations"]["hubtender.dev/origin"].as_str().unwrap().contains(r#""syncUid":"""#)
        });
    }
    // A new run remembers nothing of the first.
    family.change_sync(&json!({"abandonAfter": "1h"}));
    family.placed("later", 0);
    family.wait_status(&json!({"synced": 1, "pending": 0, "orphans": 0}));
    for child in before {
        assert_eq!(uid(&MEMBERS[0].api().refresh(&child).unwrap()), uid(&child));
    }
}
