//! Stages, rollbacks and the limits of a rollout.

use testbed::{Mode, Proxy};

use super::*;

pub fn staged(soak: &str) -> Value {
    let stages = json!([
        {"name": "canary", "selector": {"matchLabels": {"name": "edge"}}, "soak": soak},
        {"name": "prod", "selector": {"matchLabels": {"name": "prod"}}, "approval": "Manual"},
    ]);
    json!({"health": by_value(), "rollout": {"maxUnavailable": 1, "stages": stages}})
}

#[test]
fn a_bad_revision_stops_at_the_canary_and_a_rollback_sticks_until_the_sources_change() {
    let fleet = Fleet::new();
    fleet.deliver("app", &maps("a"), staged("1s"));
    let good = fleet.wait_delivered("app", "");
    fleet.annotate("app", "approve-stage", &format!("{good}/prod"));
    fleet.all().wait("app", "has passed every stage", |delivery| delivery["status"]["stages"][1]["passed"] == true);

    fleet.put("app", &[map("a", "bad")]);
    let bad = revision(&fleet.wait_state("app", "Halted", &["stage canary", "Member edge"]));
    // It joins in mid-rollout, gets its stage's revision, and is repaired to that one.
    fleet.join("prod", &MEMBERS[1].kubeconfig(User::Hubtender));
    fleet.wait_marker(1, "a", "1");
    fleet.delivered(1).delete("a").unwrap();
    fleet.wait_marker(1, "a", "1");

    fleet.annotate("app", "rollback", &format!("{bad}/{good}"));
    assert_eq!(fleet.wait_state("app", "Delivered", &["2 of 2", &good])["status"]["sourceRevision"], bad);
    assert_eq!(fleet.value(0, "a"), "1");

    fleet.put("app", &[map("a", "2")]);
    let waiting = fleet.wait_state("app", "AwaitingApproval", &["stage prod"]);
    assert!(waiting["metadata"]["annotations"]["hubtender.dev/rollback"].is_null());
    assert_eq!([fleet.value(0, "a"), fleet.value(1, "a")], ["2", "1"]);
    fleet.annotate("app", "approve-stage", &format!("{}/prod", revision(&waiting)));
    fleet.wait_marker(1, "a", "2");
}

#[test]
fn max_unavailable_holds_the_next_member_back_and_history_is_bounded() {
    let fleet = Fleet::new();
    fleet.join("later", &MEMBERS[1].kubeconfig(User::Hubtender));
    let spec = json!({"health": by_value(), "rollout": {"maxUnavailable": "50%"}, "revisionHistoryLimit": 2});
    fleet.deliver("app", &maps("a"), spec);
    let first = fleet.wait_delivered("app", "");
    fleet.put("app", &[map("a", "slow")]);
    fleet.wait_detail("edge", "app", "NotHealthyYet", &[]);
    assert_eq!(fleet.value(1, "a"), "1");
    fleet.put("app", &[map("a", "2")]);
    fleet.wait_delivered("app", &first);
    let stored = || fleet.on_hub("v1", "Secret").list_labelled("hubtender.dev/revision-of=app").unwrap();
    let kept = testbed::eventually("two revisions are left", stored, |stored| stored.len() == 2);
    assert!(
        kept.iter().all(|it| it["immutable"] == true && it["metadata"]["labels"]["hubtender.dev/revision"] != first)
    );
}

#[test]
fn an_unreachable_member_is_passed_over_catches_up_and_is_abandoned() {
    let fleet = Fleet::new();
    let proxy = Proxy::start(MEMBERS[1].address(), std::time::Duration::ZERO).unwrap();
    proxy.set_mode(Mode::Refuse);
    fleet.join("away", &MEMBERS[1].kubeconfig_for(proxy.address(), &MEMBERS[1].token(User::Hubtender)));
    fleet.deliver("app", &maps("a"), json!({"rollout": {"maxUnavailable": 1}, "abandonAfter": "1s"}));
    fleet.wait_state("app", "Unreachable", &["1 of 2", "Member away"]);
    proxy.set_mode(Mode::Forward);
    fleet.wait_state("app", "Delivered", &["2 of 2"]);
    proxy.set_mode(Mode::Refuse);
    fleet.wait_state("app", "Unreachable", &[]);
    fleet.all().delete("app").unwrap();
    fleet.all().wait_gone("app");
}

#[test]
fn a_failed_job_that_removes_itself_stays_failed() {
    let fleet = Fleet::new();
    let pod = json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "app", "image": "app:1"}]}});
    let spec = json!({"ttlSecondsAfterFinished": 60, "template": pod});
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "migrate"}, "spec": spec});
    let check = json!({"apiVersion": "batch/v1", "kind": "Job", "healthy": "${false}", "failed": "${true}"});
    fleet.deliver("app", &[job], json!({"health": {"checks": [check]}}));
    fleet.wait_state("app", "Unhealthy", &["`failed` check"]);
    let jobs = fleet.in_member(0, "batch/v1", "Job");
    jobs.delete("migrate").unwrap();
    // A Job's delete orphans its pods by default, which waits for a garbage collector.
    let _ = jobs.patch("migrate", &json!({"metadata": {"finalizers": null}}));
    fleet.wait_state("app", "Unhealthy", &["failed and was removed"]);
}
