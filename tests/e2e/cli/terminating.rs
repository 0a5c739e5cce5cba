//! `hubtender why`, for what is stuck terminating.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use testbed::{parse_yaml, retry};

use super::status_helpers::{OURS, wait_shown};
use crate::world::{Scene, assert_mentions};

fn deadline(deleted: &Value, minutes: i64) -> String {
    let since: Timestamp = deleted["metadata"]["deletionTimestamp"].as_str().unwrap().parse().unwrap();
    (since + SignedDuration::from_mins(minutes)).to_string()
}

#[test]
fn a_namespace_names_the_objects_and_finalizers_that_hold_it() {
    let scene = Scene::shared();
    for name in ["a", "b"] {
        scene.hub().create(&scene.config_map(name, json!({}))).unwrap();
        scene.sources().patch(name, &json!({"metadata": {"finalizers": ["example.org/hold"]}})).unwrap();
    }
    let target = format!("ns/{}", scene.ns);
    wait_shown(&scene, &["why", &target], &["is not terminating"]).exits(0);
    scene.hub().objects("v1", "Namespace").delete(&scene.ns).unwrap();
    let held = ["Namespace NS has been terminating", "ConfigMap a, b: finalizer example.org/hold", "no cleanup policy"];
    wait_shown(&scene, &["why", &target], &held).exits(1);
    wait_shown(&scene, &["why", "configmaps/a"], &["it has the finalizer example.org/hold"]).exits(1);
}

#[test]
fn a_fleet_member_says_what_it_left_and_when_that_is_released() {
    let scene = Scene::own(&["--force-delete-wait-time", "40m"]);
    scene.hub().apply_yaml(include_str!("../../../examples/cleanup/sample/dead-member.yaml")).unwrap();
    let members = scene.hub().objects("cluster.kubernetes-fleet.io/v1beta1", "MemberCluster");
    let leaving = members.delete("lost").unwrap();
    let left = scene.hub().objects("v1", "Namespace").delete("fleet-member-lost").unwrap();

    let due = format!("cleanup policy fleet removes it at {} (in ", deadline(&leaving, 40));
    let import = "EndpointSliceImport web: finalizer networking.fleet.azure.com/endpointsliceimport-cleanup";
    let text = wait_shown(&scene, &["why", "membercluster/lost"], &[&due, import]).exits(1).stdout;
    assert_mentions(&text, &["kubernetes-fleet.io/membercluster-finalizer", "in namespace fleet-member-lost"]);
    assert!(!text.contains("at its default"), "{text}");
    wait_shown(&scene, &["why", "namespace/fleet-member-lost"], &[&due, import]).exits(1);
    wait_shown(&scene, &["status"], &["membercluster/lost", "Waiting", "fleet", "in 3"]);

    members.patch("lost", &json!({"metadata": {"finalizers": null}})).unwrap();
    wait_shown(&scene, &["why", "ns/fleet-member-lost"], &[&format!("removes it at {}", deadline(&left, 40))]);
    wait_shown(&scene, &["status"], &["membercluster/lost", "next: hubtender why namespace/fleet-member-lost"]);

    let policy = parse_yaml(include_str!("../../../examples/cleanup/fleet.yaml")).unwrap().remove(0);
    assert_eq!((&policy["apiVersion"], &policy["spec"]["dryRun"]), (&json!(OURS), &json!(true)));
    retry("the policy is admitted", || scene.hub().create(&policy));
    wait_shown(&scene, &["why", "ns/fleet-member-lost"], &["would remove it", "next: clear spec.dryRun"]).exits(1);
    wait_shown(&scene, &["why", "cleanuppolicy/fleet"], &["MemberCluster lost is due at"]).exits(1);
}
