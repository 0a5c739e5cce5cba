//! An action does what was shown, or nothing.

use serde_json::json;

use super::helpers::{annotation, confirmation, revision, submit, ui_of, wait_page};
use crate::cli::rollout::{staged, unstaged, wait_for};
use crate::cli::status_helpers::OURS;
use crate::world::assert_mentions;

#[test]
fn every_action_fails_once_the_revision_that_it_showed_has_changed() {
    let scene = staged();
    scene.put_marker("app", "two");
    wait_for(&scene, "AwaitingApproval");
    let (ui, page, shown) =
        (ui_of(&scene, &["--allow-actions"]), format!("delivery/{}/app", scene.ns), revision(&scene));
    wait_page(&ui, &format!("why?of={page}"), &["rollout approve", " --context=", &format!(" --revision {shown}<")]);
    let forms = ["action=stage", "action=pause", "action=rollback"].map(|query| confirmation(&ui, &page, query));
    assert_mentions(
        &submit(&ui, &scene, &forms[0].replace("digest=", "digest=0"), 409),
        &["no longer do what was shown"],
    );
    assert_mentions(&submit(&ui, &scene, "action=delete", 400), &["no such action"]);

    scene.put_marker("app", "three");
    scene.wait_marker(0, "app", "three");
    scene.on_hub(OURS, "Delivery").wait("app", "has a new revision", |it| it["status"]["revision"] != shown);
    let changed = format!("its revision has changed from {shown} to {}", revision(&scene));
    for form in &forms {
        assert_mentions(&submit(&ui, &scene, form, 409), &[&changed]);
    }
    wait_page(&ui, &format!("act/{}/app?action=pause&revision={shown}", scene.ns), &[&changed]);
    assert!(["approve-stage", "paused", "rollback"].iter().all(|name| annotation(&scene, name).is_null()));
}

#[test]
fn a_prune_approval_fails_once_other_deletes_are_held_than_it_showed() {
    let scene = unstaged();
    let withdraws = json!({"spec": {"onWithdraw": "Delete"}});
    let deliveries = scene.on_hub(OURS, "Delivery");
    deliveries.patch("app", &withdraws).unwrap();
    scene.put_source("app", &scene.marker("a", "1"));
    let holding = |it: &serde_json::Value| it["status"]["held"][0]["memberCount"] == 2;
    deliveries.wait("app", "holds deletes in both members", holding);
    let ui = ui_of(&scene, &["--allow-actions"]);
    let form = confirmation(&ui, "", "action=prune");

    deliveries.delete("app").unwrap();
    wait_page(&ui, "", &["in 2 members, because the Delivery is being deleted"]);
    assert_mentions(&submit(&ui, &scene, &form, 409), &["no longer do what was shown"]);
    assert!(annotation(&scene, "approve-prune").is_null() && scene.delivered(0).exists("a"));
    submit(&ui, &scene, &confirmation(&ui, "", "action=prune"), 303);
    deliveries.wait_gone("app");
    assert!(!scene.delivered(0).exists("a"));
}
