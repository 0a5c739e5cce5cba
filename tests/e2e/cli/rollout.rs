//! `hubtender rollout`

use serde_json::{Value, json};
use testbed::cli::{Ran, assert_snapshot};
use testbed::{User, eventually, retry};

use super::{
    delivery_helpers::{delivery, markers, normalized, rolled_out, two_members},
    diff::diff,
    status_helpers::{OURS, wait_shown},
};
use crate::world::{Scene, assert_mentions};

fn rollout(scene: &Scene, verb: &str, more: &[&str]) -> Ran {
    scene.cli(&[&["rollout", verb, "delivery/app"], more].concat())
}

fn history(scene: &Scene) -> Value {
    rollout(scene, "history", &["-o", "json"]).exits(0).json()
}

fn approvals(scene: &Scene) -> Value {
    scene.on_hub(OURS, "Delivery").get("app").unwrap()["metadata"]["annotations"]["hubtender.dev/approve-prune"].take()
}

/// Waits until `rollout status` gives this reason, and returns its text.
#[track_caller]
pub fn wait_for(scene: &Scene, reason: &str) -> String {
    let look = || rollout(scene, "status", &["--watch=false"]).stdout;
    eventually(reason, look, |text| text.lines().next().is_some_and(|title| title.ends_with(reason)))
}

/// Delivers the value `one` through the stages `canary` and `prod`. Later revisions wait for approval before `prod`.
pub fn staged() -> Scene {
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
pub fn unstaged() -> Scene {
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

    let history = eventually("both members have it", || history(&scene), |it| it["revisions"][0]["members"] == 2);
    assert_eq!(history["revisions"][0]["current"], true);
    assert_eq!(history["revisions"][1]["inSources"], true);
    let table = rollout(&scene, "history", &[]).exits(0).stdout;
    let times = table.find("SINCE").unwrap();
    said.extend(table.lines().map(|row| format!("{}\n", row[..times].trim_end())));
    assert_snapshot("rollout-undo", &normalized(&scene, &said));
}

#[test]
fn undo_passes_over_a_failed_revision_even_without_status_and_every_view_says_it_is_rolled_back() {
    let scene = two_members();
    let canary = json!({"name": "canary", "selector": {"matchLabels": {"name": "edge-0"}}});
    let sources = json!([{"kind": "ConfigMap", "name": "app", "template": true}]);
    let roll_out = |value: &str, code| {
        scene.put_marker("app", value);
        rolled_out(&scene, "app").exits(code);
        history(&scene)["revisions"][0]["revision"].as_str().unwrap().to_owned()
    };
    scene.put_marker("app", "good1");
    scene.hub().apply(&delivery(&scene, "app", &json!({"sources": sources, "rollout": {"stages": [canary]}}))).unwrap();
    let bad_value = "${member.metadata.labels.missing}";
    let [good1, bad, good2] = [("good1", 0), (bad_value, 1), ("good2", 0)].map(|(value, code)| roll_out(value, code));
    let goes_to_good1 = format!("rolling back to revision {good1}");
    assert_mentions(&rollout(&scene, "undo", &["--dry-run"]).exits(0).stdout, &[&goes_to_good1]);
    assert_mentions(&rollout(&scene, "undo", &["--dry-run", "--to-revision", &bad]).exits(0).stderr, &["has failed"]);

    let path = format!("/apis/{OURS}/namespaces/{}/deliveries/app/status", scene.ns);
    retry("the status is lost", || {
        let mut stored = scene.on_hub(OURS, "Delivery").get("app")?;
        stored["status"] = json!({});
        scene.hub().request("PUT", &path, Some(&stored))
    });
    rolled_out(&scene, "app").exits(0);
    let outcomes: Vec<_> = (0..3).map(|age| history(&scene)["revisions"][age]["outcome"].take()).collect();
    assert_eq!(outcomes, ["Passed", "Failed", "Passed"]);
    assert_mentions(&rollout(&scene, "undo", &[]).exits(0).stdout, &[&goes_to_good1]);
    rolled_out(&scene, "app").exits(0);
    scene.wait_marker(1, "app", "good1");

    let rolled_back = format!("rolled back to revision {good1}");
    wait_shown(&scene, &["status"], &["delivery/app  Attention", &rolled_back]).exits(0);
    assert_eq!(scene.cli(&["status", "-o", "json"]).json()["deliveries"][0]["rolledBackFrom"], good2);
    wait_shown(&scene, &["why", "delivery/app"], &["is ready", "rolled back", &format!("--to-revision {good2}")])
        .exits(0);
    let source = |value| scene.config_map("app", json!({"payload": scene.marker("app", value)}));
    let rejected = diff(&scene, &[&source("good2")], &[]).exits(0).stdout;
    assert_mentions(&rejected, &[&rolled_back, &format!("rejected revision {good2}"), "stays in force in 2 members"]);
    let mended = diff(&scene, &[&source("good3")], &["-o", "json"]).exits(1).json();
    assert_eq!(mended["rollbacks"][0]["ends"], true);

    // The canary cannot render this revision, so it is failed while it has the one that `undo` goes to.
    roll_out(bad_value, 1);
    assert_mentions(&rollout(&scene, "undo", &[]).exits(0).stdout, &[&goes_to_good1]);
    rolled_out(&scene, "app").exits(0);
}

#[test]
fn a_held_prune_needs_its_own_flag() {
    let scene = unstaged();
    scene.put_source("app", &scene.marker("a", "1"));
    assert_mentions(&wait_for(&scene, "PruneHeld"), &["rollout approve", "--prune"]);
    let hub = format!("--kubeconfig={}", scene.world.hub.kubeconfig_path(User::Admin).display());
    assert_mentions(&rollout(&scene, "status", &["--watch=false", "-n", &scene.ns, &hub]).stdout, &[&hub]);
    assert_mentions(&rollout(&scene, "approve", &[]).exits(3).stderr, &["pass --prune"]);
    let listed = ["2 objects in 2 members (edge-0, edge-1), because the revision", "ConfigMap NS/b", "ConfigMap NS/c"];
    wait_shown(&scene, &["why", "delivery/app"], &listed).exits(1);
    wait_shown(&scene, &["why", "member/edge-1"], &["in 1 member (edge-1)", "ConfigMap NS/b, ConfigMap NS/c"]).exits(1);
    wait_shown(
        &scene,
        &["status"],
        &["Revision  edge-0, edge-1  ConfigMap NS/b, ConfigMap NS/c", "next: hubtender why"],
    );
    wait_shown(&scene, &["rollout", "approve", "app", "--prune", "--dry-run"], &listed).exits(0);
    assert!(approvals(&scene).is_null() && scene.delivered(0).exists("b"));

    let approval = scene.on_hub(OURS, "Delivery").get("app").unwrap()["status"]["held"][0]["approval"].take();
    let (revision, _) = approval.as_str().unwrap().split_once('/').unwrap();
    for (value, is_held) in [(approval.as_str().unwrap(), false), (revision, false), ("another", true)] {
        let mut approved = delivery(&scene, "app", &json!({}));
        approved["metadata"]["annotations"] = json!({"hubtender.dev/approve-prune": value});
        assert_eq!(diff(&scene, &[&approved], &[]).exits(1).stdout.contains("only after"), is_held, "{value}");
    }

    let said = rollout(&scene, "approve", &["--prune"]).exits(0).stdout;
    assert_snapshot("rollout-approve-prune", &normalized(&scene, &said));
    assert_eq!(approvals(&scene), approval);
    rolled_out(&scene, "app").exits(0);
    assert!(!scene.delivered(0).exists("b"));
}

#[test]
fn a_deletion_is_approved_right_after_the_delete_although_the_approval_in_advance_is_spent() {
    let scene = unstaged();
    let deliveries = scene.on_hub(OURS, "Delivery");
    scene.put_source("app", &scene.marker("a", "1"));
    wait_for(&scene, "PruneHeld");
    let revision = deliveries.get("app").unwrap()["status"]["revision"].take();
    let annotations = json!({"hubtender.dev/approve-prune": revision});
    deliveries
        .patch("app", &json!({"metadata": {"annotations": annotations}, "spec": {"onWithdraw": "Delete"}}))
        .unwrap();
    rolled_out(&scene, "app").exits(0);
    let again = || rollout(&scene, "approve", &["--prune", "--dry-run"]);
    eventually("nothing is left to approve", again, |ran| ran.stderr.contains("is spent")).exits(3);

    deliveries.delete("app").unwrap();
    let said = rollout(&scene, "approve", &["--prune"]).exits(0).stdout;
    assert_mentions(&said, &["1 object in 2 members", "the Delivery is being deleted"]);
    deliveries.wait_gone("app");
    assert!(!scene.delivered(0).exists("a") && !scene.delivered(1).exists("a"));
}

#[test]
fn a_deleted_delivery_that_waits_for_approval_needs_attention_and_has_no_time_limit() {
    let scene = unstaged();
    let deliveries = scene.on_hub(OURS, "Delivery");
    deliveries.patch("app", &json!({"spec": {"onWithdraw": "Delete"}})).unwrap();
    assert_mentions(&rollout(&scene, "approve", &["--prune", "--dry-run"]).exits(0).stdout, &["approved in advance"]);
    deliveries.delete("app").unwrap();
    let command = "hubtender rollout approve delivery/app --prune";
    wait_shown(
        &scene,
        &["status"],
        &["2 to attend to", "delivery/app  Attention", "Deletion", &format!("next: {command}")],
    );
    let why =
        wait_shown(&scene, &["why", "delivery/app"], &[command, "ConfigMap NS/c", "however long"]).exits(1).stdout;
    assert!(!why.contains("abandonAfter"), "{why}");
    deliveries.patch("app", &json!({"spec": {"onWithdraw": "Orphan"}})).unwrap();
    deliveries.wait_gone("app");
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
