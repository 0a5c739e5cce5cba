use jiff::Timestamp;
use serde_json::{Value, json};

use super::PruneDecision as Decision;
use crate::{
    api::delivery::APPROVE_PRUNE,
    view::{held::Held, rollout::Holds},
};

const SINCE: &str = "2030-01-01T12:00:00Z";

fn held(approval: &str, cause: &str) -> Value {
    json!({"approval": approval, "cause": cause, "count": 3, "objects": ["Namespace team"]})
}

fn holding(approval: &str, cause: &str) -> Value {
    let state = if ["Deletion", "Unselected"].contains(&cause) { "Withdrawing" } else { "Healthy" };
    json!({"state": state, "revision": &approval[..1], "reason": "PruneHeld", "held": [held(approval, cause)]})
}

/// A Delivery at revision `c`, changed by a merge patch. `None` for a user who may not list Members.
fn holds(changes: &Value, reports: Option<&[Value]>) -> Holds {
    let status = json!({"revision": "c", "history": [{"revision": "c", "since": SINCE}]});
    let spec = json!({"memberSelector": {}, "sources": [], "onWithdraw": "Delete"});
    let mut delivery = json!({"metadata": {"uid": "1"}, "spec": spec, "status": status});
    json_patch::merge(&mut delivery, changes);
    let report = |(at, report): (usize, &Value)| (format!("m{at}"), serde_json::from_value(report.clone()).unwrap());
    let reports = reports.map(|reports| reports.iter().enumerate().map(report).collect());
    Holds::of(serde_json::from_value(delivery).unwrap(), reports).unwrap()
}

fn annotated(value: &str) -> Value {
    json!({"metadata": {"annotations": {APPROVE_PRUNE: value}}})
}

fn value(holds: &Holds, named: Option<&str>) -> Result<String, String> {
    Decision::of(holds, named)?.annotation(holds)
}

#[test]
fn only_one_revisions_holds_are_approved() {
    let [a, b, c] = ["a/1", "b/2", "c/3"].map(|approval| holding(approval, "Revision"));
    let of = |reports: &[Value], named| value(&holds(&json!({}), Some(reports)), named);
    let all = [a, b, c];
    assert_eq!(of(&all, None).unwrap(), "c/3");
    assert_eq!(of(&all, Some("a")).unwrap(), "a/1");
    assert_eq!(of(&all[..1], None).unwrap(), "a/1");
    assert_eq!(of(&all[..1], Some("c")).unwrap(), "c");
    assert!(of(&all[..2], None).unwrap_err().contains("--revision with one of a, b"));
    assert!(of(&all[..1], Some("b")).unwrap_err().contains("not b"));
}

#[test]
fn values_are_dropped_only_if_no_member_is_known_to_have_their_revision() {
    let reports = [holding("c/3", "Recreate"), json!({"state": "Healthy", "revision": "b"})];
    let mut changes = annotated("a,a/1, b/2,c/0");
    assert_eq!(value(&holds(&changes, Some(&reports)), None).unwrap(), "b/2,c/0,c/3");

    let mut group = held("c/3", "Recreate");
    json_patch::merge(&mut group, &json!({"memberCount": 1, "members": ["m0"]}));
    changes["status"] = json!({"held": [group]});
    let without_members = holds(&changes, None);
    assert_eq!(value(&without_members, None).unwrap(), "a,a/1,b/2,c/0,c/3");
    assert!(Decision::of(&without_members, None).unwrap().warnings[0].contains("may not list Members"));
}

#[test]
fn thousands_of_holds_are_listed_once_and_approved_as_far_as_they_fit() {
    let reports: Vec<_> = (0..12_000).map(|at| holding(&format!("c/{at:021}"), "Unselected")).collect();
    let first = holds(&json!({"metadata": {"annotations": {"other": "x".repeat(100 << 10)}}}), Some(&reports));
    let decision = Decision::of(&first, None).unwrap();
    let written = decision.annotation(&first).unwrap();
    assert!(written.len() < 156 << 10);
    assert_eq!(written.split(',').count(), 5973);
    assert!(decision.warnings[0].starts_with("only the first 5973 of 12000 approvals fit"));
    let [listed] = &Held::joined(&decision.groups)[..] else { panic!("they are listed more than once") };
    assert!(listed.heading(8).starts_with("3 objects in 5973 members (m0, m1, m10,"), "{listed:?}");
    assert_eq!(listed.listed_objects(), ["Namespace team", "and 2 more objects"]);

    let full = json!({"metadata": {"annotations": {"other": "x".repeat(100 << 10), APPROVE_PRUNE: written}}});
    assert!(value(&holds(&full, Some(&reports)), None).unwrap_err().contains("no room"));
}

#[test]
fn a_retry_approves_no_more_than_was_decided() {
    let reports = [holding("c/1", "Revision"), holding("c/2", "Unselected")];
    let listed = Decision::of(&holds(&json!({}), Some(&reports[..1])), None).unwrap();
    assert_eq!(listed.annotation(&holds(&annotated("c/9"), Some(&reports))).unwrap(), "c/9,c/1");

    let in_advance = Decision::of(&holds(&json!({}), Some(&[])), None).unwrap();
    assert_eq!(in_advance.annotation(&holds(&json!({}), Some(&reports[..1]))).unwrap(), "c");
    for later in [
        holds(&json!({}), Some(&reports)),
        holds(&json!({"status": {"revision": "d"}}), Some(&[])),
        holds(&json!({"metadata": {"uid": "2"}}), Some(&[])),
    ] {
        assert!(in_advance.annotation(&later).unwrap_err().contains("changed meanwhile"));
    }
}

#[test]
fn a_spent_approval_in_advance_is_refused_and_a_listed_delete_is_not() {
    let spent = json!({"status": {"history": [{"revision": "c", "since": SINCE, "approvalSpent": true}]}});
    assert!(value(&holds(&spent, Some(&[])), None).unwrap_err().contains("is spent"));
    assert_eq!(value(&holds(&spent, Some(&[holding("c/1", "Deletion")])), None).unwrap(), "c/1");
}

#[test]
fn a_deletion_waits_for_every_member_that_can_answer_and_not_for_holds_from_before_it() {
    let deleted = json!({"metadata": {"deletionTimestamp": SINCE}});
    let with = |report: Value| holds(&deleted, Some(&[holding("c/1", "Deletion"), report]));
    assert!(with(json!({"state": "Healthy", "revision": "c"})).expects_more(Timestamp::MAX));
    assert!(!with(json!({"state": "Withdrawing", "reason": "Unreachable"})).expects_more(Timestamp::MAX));
    let stale = with(holding("c/2", "Unselected"));
    assert!(stale.expects_more(Timestamp::MAX));
    assert_eq!(value(&stale, None).unwrap(), "c/1");
}
