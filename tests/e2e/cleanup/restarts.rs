//! Cleanup tests that need a hub of their own: late CRDs, restarts, a policy named fleet, and too few rights.

use testbed::capi::Capi;

use super::*;
use crate::world::{empty_cluster, hub_with};

#[test]
fn the_controller_starts_when_fleets_crds_arrive() {
    let world = World::on(empty_cluster(), Capi::from_env(), WAIT);
    world.service.wait_controller("cleanup", false);
    crds::install(world.hub.api(), &fleet_crds()).unwrap();
    let member = Member::join(&world, "late");
    member.import("a");
    member.leave();
    member.wait_released("a");
}

fn fleet_crds() -> Vec<Value> {
    ["fleet", "fleet-networking"].map(|group| crds::group(group).unwrap()).concat()
}

#[test]
fn a_deletion_that_began_while_it_was_down_is_finished_by_the_next_leader() {
    let member = Member::join(&World::on(hub_with(&fleet_crds()), Capi::from_env(), WAIT), "down");
    member.import("a");
    member.world.service.kill();
    let deleted = member.leave();
    member.world.service.restart_with(&["--force-delete-wait-time", "1h", "--leader-elect=true"]).unwrap();
    wait_event(member.api(), "down", "CleanupScheduled", &[&deadline(&deleted, 3600).to_string()]);
    assert_eq!(member.writes(), []);
    assert!(member.world.service.terminate().success());
    member.world.service.restart_with(&[WAIT, &["--leader-elect=true"]].concat()).unwrap();
    member.wait_released("a");
}

/// The member `replaced`, and another with no imports, `down`, which has left already.
fn two_members() -> Member {
    let world = World::start(WAIT);
    Member::join(&world, "down").leave();
    Member::join(&world, "replaced")
}

/// A departed member with the import `a`, which a policy named fleet only reports.
fn in_a_dry_run() -> Member {
    let member = two_members();
    let api = member.api();
    let policy = merged(example("fleet").remove(0), json!({"spec": {"after": "0s", "dryRun": true}}));
    testbed::retry("the policy is admitted", || api.create(&policy));
    wait_ready(api, "fleet", "DryRun");
    member.import("a");
    member.leave();
    wait_state(api, "fleet", "replaced", "DryRun");
    wait_state(api, "fleet", "down", "DryRun");
    member
}

#[test]
fn an_invalid_policy_named_fleet_stops_the_built_in_one() {
    let member = two_members();
    let api = member.api();
    let service = &member.world.service;
    service.kill();
    let validating = api.objects("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
    validating.patch("hubtender", &json!({"webhooks": null})).unwrap();
    let invalid = merged(example("fleet").remove(0), json!({"spec": {"after": "soon", "dryRun": false}}));
    testbed::retry("the policy is stored unchecked", || api.create(&invalid));
    member.import("a");
    member.leave();
    service.restart_with(&["--force-delete-wait-time", "0s"]).unwrap();
    assert_mentions(&wait_ready(api, "fleet", "Invalid")["status"].to_string(), &["spec.after"]);
    policies(api).patch("fleet", &json!({"spec": {"after": "0s", "dryRun": true}})).unwrap();
    wait_state(api, "fleet", "replaced", "DryRun");
    wait_state(api, "fleet", "down", "DryRun");
    assert_eq!(member.writes(), []);
}

#[test]
fn a_restart_writes_nothing() {
    let member = in_a_dry_run();
    let version = || policies(member.api()).get("fleet").unwrap()["metadata"]["resourceVersion"].clone();
    let before = version();
    let service = &member.world.service;
    service.restart().unwrap();
    for runner in ["owners", "status"] {
        let series = format!("hubtender_passes_total{{runner=\"cleanup/{runner}\",result=\"success\"}}");
        eventually("reconciles have run", || service.metric(&series), |passes| *passes >= Some(2.0));
    }
    assert_eq!(version(), before);
}

#[test]
fn a_missing_right_is_shown_until_it_is_granted() {
    let member = in_a_dry_run();
    let api = member.api();
    let world = &member.world;
    let allow = |name, verbs: &[&str], groups: &[&str]| {
        grant(api, name, json!({"verbs": verbs, "apiGroups": groups, "resources": ["*"]}));
    };
    allow(
        "own",
        &["*"],
        &["", "hubtender.dev", "apiextensions.k8s.io", "admissionregistration.k8s.io", "coordination.k8s.io"],
    );
    allow("review", &["create"], &["authorization.k8s.io"]);
    allow("follow", &["list", "watch"], &["cluster.kubernetes-fleet.io"]);
    let kubeconfig = world.hub.kubeconfig_path(User::Unprivileged);
    world.service.restart_with(&[WAIT, &["--kubeconfig", kubeconfig.to_str().unwrap()]].concat()).unwrap();
    policies(api).patch("fleet", &json!({"spec": {"dryRun": false}})).unwrap();
    let missing = wait_ready(api, "fleet", "MissingPermission")["status"]["missingPermissions"].to_string();
    assert_mentions(&missing, &["get memberclusters", "patch endpointsliceimports"]);

    let wait_blocked = |by: &str| {
        let message = || wait_state(api, "fleet", "replaced", "Blocked")["message"].to_string();
        eventually("the cause is shown", message, |message| message.contains(by));
        assert_eq!(finalizers(&member.imports, "a"), json!([HOLD]));
    };
    wait_blocked("cannot read the owner");
    allow("confirm", &["get"], &["cluster.kubernetes-fleet.io"]);
    wait_blocked("cannot list endpointsliceimports");
    allow("release", &["list", "watch", "patch"], &["networking.fleet.azure.com"]);
    member.wait_released("a");
}

#[test]
fn deleting_the_policy_named_fleet_brings_the_built_in_one_back() {
    let member = in_a_dry_run();
    policies(member.api()).delete("fleet").unwrap();
    member.wait_released("a");
}
