//! `hubtender rollout`

use serde_json::json;
use testbed::cli::{Ran, assert_snapshot};
use testbed::{User, eventually};

use super::delivery_helpers::{delivery, markers, normalized, rolled_out, two_members};
use crate::world::{Scene, assert_mentions};

fn rollout(scene: &Scene, verb: &str, more: &[&str]) -> Ran {
    scene.cli(&[&["rollout", verb, "delivery/app"], more].concat())
}

/// Waits until `rollout status` gives this reason, and returns its text.
#[track_caller]
fn wait_for(scene: &Scene, reason: &str) -> String {
    let look = || rollout(scene, "status", &["--watch=false"]).stdout;
    eventually(reason, look, |text| text.lines().next().is_some_and(|title| title.ends_with(reason)))
}

/// Delivers the value `one` through the stages `canary` and `prod`. Later revisions wait for approval before `prod`.
fn staged() -> Scene {
    let scene = two_members();
    let stage = |name, member| json!({"name": name, "selector": {"matchLabels": {"name": member}}});
    let mut stages = json!([stage("canary", "edge-0"), stage("prod", "edge-1")]);
    scene.put_marker("app", "one");
    scene.hub().apply(&delivery(&scene, "app", &json!({"rollout": {"stages": stages}}))).unwrap();
    rolled_out(&scene, "app").exits(0);
    stages[1]["approval"] = "Manual".into();
    scene.hub().apply(&delivery(&scene, "app", &json!({"rollout": {"stages": stages}}))).unwrap();
    rolled_out(&scene, "app").exits(0);
    scene
}

/// Delivers the ConfigMaps `a`, `b` and `c`, with no stages.
fn unstaged() -> Scene {
    let scene = two_members();
    scene.put_source("app", &markers(&scene, &[("a", "1"), ("b", "1"), ("c", "1")]));
    scene.hub().apply(&delivery(&scene, "app", &json!({}))).unwrap();
    rolled_out(&scene, "app").exits(0);
    scene
}

#[test]
fn the_last_rollouts_success_does_not_count_after_a_change() {
    let scene = staged();
    scene.put_marker("app", "two");
    rollout(&scene, "status", &["--watch=false"]).exits(1);
    wait_for(&scene, "AwaitingApproval");
    assert_mentions(&rollout(&scene, "status", &["--timeout=1ms"]).exits(1).stderr, &["not done within"]);
}

#[test]
fn a_wrong_revision_a_wrong_stage_and_a_dry_run_approve_nothing() {
    let scene = staged();
    scene.put_marker("app", "two");
    wait_for(&scene, "AwaitingApproval");
    assert_mentions(&rollout(&scene, "approve", &["--revision=other"]).exits(3).stderr, &["not other"]);
    assert_mentions(&rollout(&scene, "approve", &["--stage=canary"]).exits(3).stderr, &["one of prod"]);
    rollout(&scene, "approve", &["--dry-run"]).exits(0);
    let stored = scene.on_hub("hubtender.dev/v1alpha1", "Delivery").get("app").unwrap();
    assert!(stored["metadata"]["annotations"]["hubtender.dev/approve-stage"].is_null());
}

#[test]
fn an_approved_stage_gets_the_revision() {
    let scene = staged();
    scene.put_marker("app", "two");
    let mut said = wait_for(&scene, "AwaitingApproval");
    said += &rollout(&scene, "approve", &[]).exits(0).stdout;
    rolled_out(&scene, "app").exits(0);
    assert_eq!(scene.delivered(1).get("app").unwrap()["data"]["value"], "two");
    assert_snapshot("rollout-approve", &normalized(&scene, &said));
}

#[test]
fn the_first_revision_cannot_be_undone() {
    assert_mentions(&rollout(&unstaged(), "undo", &[]).exits(3).stderr, &["no earlier revision"]);
}

#[test]
fn a_halted_revision_is_undone_and_history_says_so() {
    let scene = staged();
    scene.put_marker("app", "two");
    wait_for(&scene, "AwaitingApproval");
    rollout(&scene, "approve", &[]).exits(0);
    rolled_out(&scene, "app").exits(0);

    scene.put_source("app", &scene.marker("app", "three").replace(&scene.ns, "no-such-namespace"));
    rolled_out(&scene, "app").exits(1);
    let mut said = wait_for(&scene, "Halted");
    said += &rollout(&scene, "undo", &[]).exits(0).stdout;
    rolled_out(&scene, "app").exits(0);
    said += &rollout(&scene, "status", &["-o", "json"]).exits(0).stdout;
    assert_mentions(&rollout(&scene, "undo", &[]).exits(3).stderr, &["already rolled back"]);

    let history = || rollout(&scene, "history", &["-o", "json"]).exits(0).json();
    let history = eventually("both members have it", history, |history| history["revisions"][0]["members"] == 2);
    assert_eq!(history["revisions"][0]["current"], true);
    assert_eq!(history["revisions"][1]["inSources"], true);
    let table = rollout(&scene, "history", &[]).exits(0).stdout;
    said.extend(table.lines().map(|row| format!("{}\n", row.rsplit_once(' ').unwrap().0.trim_end())));
    assert_snapshot("rollout-undo", &normalized(&scene, &said));
}

#[test]
fn a_held_prune_needs_its_own_flag() {
    let scene = unstaged();
    scene.put_source("app", &scene.marker("a", "1"));
    assert_mentions(&wait_for(&scene, "PruneHeld"), &["rollout approve", "--prune"]);
    let hub = format!("--kubeconfig={}", scene.world.hub.kubeconfig_path(User::Admin).display());
    assert_mentions(&rollout(&scene, "status", &["--watch=false", "-n", &scene.ns, &hub]).stdout, &[&hub]);
    assert_mentions(&rollout(&scene, "approve", &[]).exits(3).stderr, &["pass --prune"]);
    assert!(scene.delivered(0).exists("b"));
    rollout(&scene, "approve", &["--prune"]).exits(0);
    rolled_out(&scene, "app").exits(0);
    assert!(!scene.delivered(0).exists("b"));
}

#[test]
fn a_failed_apply_ends_the_wait_without_stages_too() {
    let scene = unstaged();
    scene.put_source("app", &scene.marker("a", "1").replace(&scene.ns, "no-such-namespace"));
    assert_mentions(&rolled_out(&scene, "app").exits(1).stdout, &["ApplyFailed", "no-such-namespace"]);
}

#[test]
fn only_a_delivery_has_a_rollout() {
    assert_mentions(&Scene::shared().cli(&["rollout", "status", "crs/app"]).exits(2).stderr, &["takes delivery/NAME"]);
}
