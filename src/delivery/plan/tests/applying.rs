//! Tests of the plans that apply a revision to a member.

use std::time::Duration;

use super::*;
use crate::{
    api::delivery::{KEEP, RECREATE},
    apply::recreate::Obstacle,
    delivery::write::Blocked,
    rules::delivery::health::Health,
};

fn actions(plan: &ApplyPlan) -> Vec<Action> {
    plan.objects.iter().map(|object| object.action).collect()
}

#[test]
fn a_member_in_sync_needs_no_write_and_no_other_inventory() {
    let mut case = settled();
    let plan = case.apply();
    assert_eq!(actions(&plan), [Action::Skip; 2]);
    assert_eq!(Some(plan.inventory), case.stored);
    assert_eq!(plan.findings, Findings::default());
    assert_eq!(case.reads, ["old"]);
}

#[test]
fn a_new_member_gets_every_object_recorded_before_it_is_applied() {
    let mut case = Case { stored: None, ..settled() };
    case.objects.iter_mut().for_each(|(_, found)| found.live = None);
    let plan = case.apply();
    assert_eq!(actions(&plan), [Action::Apply; 2]);
    assert!(
        plan.inventory
            .objects
            .iter()
            .all(|it| it.state == EntryState::Owned && it.applied.is_none() && it.added_since_prune)
    );
    assert_eq!(plan.inventory.member.as_deref(), Some("edge"));
    assert_eq!(case.reads, ["old", "cached"]);
}

#[test]
fn only_the_objects_that_a_revision_changes_are_applied() {
    let mut case = updating(&json!({}));
    case.set_manifest("newer", &json!({"metadata": {"annotations": {KEEP: "true"}}}));
    let plan = case.apply();
    assert_eq!(actions(&plan), [Action::Apply, Action::Skip]);
    assert_eq!((plan.inventory.revision.as_deref(), plan.inventory.since), (Some("new"), at(2)));
    assert!(plan.inventory.objects[0].keep && plan.inventory.objects[0].applied.is_none());
}

#[test]
fn drift_is_repaired_reported_or_ignored_as_the_spec_says() {
    let edits: [fn(&mut Case); 4] = [
        |case| case.live().marks.fields = "".into(),
        |case| case.live().metadata.uid.clear(),
        |case| case.live().marks.owner = None,
        |case| case.objects[0].1.live = None,
    ];
    let modes = [
        ("Repair", Action::Repair, vec![]),
        ("Report", Action::Skip, vec![Reason::Drifted]),
        ("Ignore", Action::Skip, vec![]),
    ];
    for (drift, action, expected) in modes {
        for edit in edits {
            let mut case = case(&json!({"drift": drift}), &["old"]);
            edit(&mut case);
            let plan = case.apply();
            assert_eq!(plan.objects[0], ObjectPlan { state: ObjectState::Drifted, action });
            assert_eq!(reasons(&plan.findings), expected);
        }
    }
}

#[test]
fn a_repair_that_can_make_a_new_object_first_forgets_the_old_uid() {
    let forgets = |edit: fn(&mut Case)| {
        let mut case = settled();
        case.live().marks.fields = "".into();
        edit(&mut case);
        case.apply().inventory.objects[0].applied.is_none()
    };
    assert!(!forgets(|_| {}));
    assert!(forgets(|case| case.objects[0].1.live = None));
    assert!(forgets(|case| case.set_manifest("content", &json!({"metadata": {"annotations": {RECREATE: "true"}}}))));
}

#[test]
fn a_repair_that_backs_off_stays_a_repair() {
    let mut case = settled();
    case.objects[0].1 = ObservedObject { repair_backoff: Some(Duration::from_secs(10)), ..ObservedObject::ABSENT };
    let plan = case.apply();
    assert_eq!(actions(&plan), [Action::BackOff, Action::Skip]);
    assert_eq!(plan.findings.requeue_after, Some(Duration::from_secs(10)));
    assert_eq!(Some(plan.inventory), case.stored);
}

#[test]
fn a_suspended_object_is_left_alone_and_its_pending_update_holds_the_prune() {
    let mut case = settled();
    case.live().marks.suspended = true;
    let plan = case.apply();
    assert_eq!((reasons(&plan.findings), plan.is_complete), (vec![Reason::Suspended], true));
    case.set_manifest("newer", &json!({}));
    let plan = case.apply();
    assert_eq!((reasons(&plan.findings), plan.is_complete), (vec![Reason::NotHealthyYet], false));
    assert_eq!(actions(&plan), [Action::Skip; 2]);
}

#[test]
fn a_finished_job_with_a_ttl_is_not_created_again_and_its_failure_is_remembered() {
    let mut case = settled();
    let id = &mut case.inventory().objects[0].id;
    id.group = "batch".into();
    id.kind = "Job".into();
    case.set_manifest("content", &json!({"spec": {"ttlSecondsAfterFinished": 1}}));
    case.objects[0].1.health = Health::Failed("it failed".into());
    let mut plan = case.apply();
    assess_health(&mut plan);
    case.stored = Some(plan.inventory);
    case.objects[0].1 = ObservedObject::ABSENT;
    let mut plan = case.apply();
    assess_health(&mut plan);
    assert_eq!(actions(&plan), [Action::Skip; 2]);
    assert!(plan.findings.message().contains("it failed and was removed; change it to retry"));
}

#[test]
fn an_object_stays_with_the_delivery_that_holds_it_until_that_drops_it() {
    let plan = |theirs, is_ours_too: bool, marked_by| {
        let mut case = settled();
        let objects = vec![entry("ConfigMap ns/a", theirs)];
        case.others.push(Inventory { objects, ..Inventory::empty(&owner("them")) });
        case.live().marks.owner = Some(owner(marked_by));
        case.inventory().objects.drain(..usize::from(!is_ours_too));
        let mut plan = case.apply();
        (plan.objects.remove(0).state, plan.inventory.objects[0].state, case.reads.join(" "))
    };
    let theirs = (ObjectState::OwnedBy(owner("them")), EntryState::OwnedByOther, "old cached".to_owned());
    assert_eq!(plan(EntryState::Owned, false, "them"), theirs);
    assert_eq!(plan(EntryState::Owned, true, "them"), theirs);
    assert_eq!(plan(EntryState::Owned, true, "us"), (ObjectState::InSync, EntryState::Owned, "old".into()));
    // Taking an object over is never decided from a cache.
    assert_eq!(
        plan(EntryState::Dropped, false, "them"),
        (ObjectState::Outdated, EntryState::Owned, "old cached live".into())
    );
}

#[test]
fn the_holder_of_a_contested_object_reports_it_too() {
    let claiming = Inventory {
        objects: vec![entry("ConfigMap ns/a", EntryState::OwnedByOther)],
        ..Inventory::empty(&owner("them"))
    };
    let findings = contested_objects(settled().inventory(), &[claiming]);
    assert_eq!(findings.message(), "ConfigMap ns/a is also in Delivery hub/ns/them, and stays with this one");
}

#[test]
fn an_object_that_leaves_the_revision_is_dropped_and_deleted_unless_pruning_is_off() {
    for prunes in [true, false] {
        let mut case = updating(&json!({"prune": prunes}));
        case.objects.pop();
        let ApplyPlan { removal, inventory, .. } = case.apply();
        assert_eq!(removal.entries, [entry("ConfigMap ns/b", EntryState::Dropped)]);
        assert_eq!(removal.entries, inventory.objects[1..]);
        assert_eq!((removal.deletes, removal.occasion.revision.as_str(), removal.postponed), (prunes, "new", None));
    }
}

#[test]
fn nothing_is_dropped_while_an_object_cannot_be_resolved() {
    let mut case = updating(&json!({}));
    case.objects.pop();
    case.faults.push("unknown kind".into());
    let mut plan = case.apply();
    assert_eq!(plan.inventory.objects[1].state, EntryState::Owned);
    assert!(plan.removal.entries.is_empty() && !plan.is_complete);
    assess_health(&mut plan);
    assert_eq!(plan.findings, Findings::of(Reason::ApplyFailed, "unknown kind").retrying());
}

#[test]
fn nothing_is_pruned_while_the_sources_are_unusable() {
    let mut case = updating(&json!({}));
    case.objects.pop();
    case.desired.sources_are_usable = false;
    assert!(case.apply().removal.postponed.is_some());
}

#[test]
fn an_object_that_a_label_renamed_is_pruned_only_after_the_grace_period() {
    let mut case = Case { is_templated: true, ..settled() };
    case.objects.pop();
    let plan = case.apply();
    assert_eq!(plan.removal.postponed.unwrap().requeue_after, Some(Duration::from_mins(10)));
    case.stored = Some(plan.inventory);
    case.observed.now = at(NOW + 599);
    assert!(case.apply().removal.postponed.is_some());
    case.observed.now = at(NOW + 600);
    assert!(case.apply().removal.postponed.is_none());
}

#[test]
fn a_failed_write_makes_the_plan_incomplete_and_hides_the_old_health() {
    let mut case = updating(&json!({}));
    case.set_manifest("newer", &json!({}));
    case.objects[0].1.health = Health::Failed("of the old content".into());
    let mut plan = case.apply();
    let blocked = Blocked::Immutable("spec.selector".into(), Obstacle::NotRequested);
    record_write(&mut plan, 0, WriteResult::Blocked(blocked));
    assess_health(&mut plan);
    assert_eq!(reasons(&plan.findings), [Reason::Immutable]);
    assert!(!plan.is_complete && plan.findings.must_retry);
}

#[test]
fn a_recorded_write_is_in_sync_the_next_time() {
    let mut case = updating(&json!({}));
    case.set_manifest("newer", &json!({}));
    let mut plan = case.apply();
    record_write(&mut plan, 0, WriteResult::Applied(Box::new(case.objects[0].1.clone())));
    case.stored = Some(plan.inventory);
    assert_eq!(actions(&case.apply()), [Action::Skip; 2]);
}
