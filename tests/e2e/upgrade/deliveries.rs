//! Deliveries go on from the revisions and inventories that the release stored.

use serde_json::{Value, json};
use testbed::User;
use testbed::cli::{Ran, command};

use super::fleet::{NAMESPACE, config_maps, objects, set_value, wait_value};
use super::swap::upgraded;
use crate::world::HUBTENDER;

/// A revision's name, as the release wrote it at this path of a Delivery's status.
fn released(delivery: &str, pointer: &str) -> &'static str {
    upgraded().before.delivery_statuses[delivery].pointer(pointer).and_then(Value::as_str).expect(pointer)
}

#[test]
fn drift_is_repaired_with_the_members_own_values() {
    let fleet = &upgraded().fleet;
    set_value(&fleet.canary, "templated-settings", "edited");
    objects(&fleet.prod, "v1", "Secret").delete("templated-login").unwrap();
    wait_value(&fleet.canary, "templated-settings", "canary");
    objects(&fleet.prod, "v1", "Secret").wait_present("templated-login");
    assert_eq!(upgraded().written(&fleet.canary, "templated"), ["configmaps/templated-settings"]);
    assert_eq!(upgraded().written(&fleet.prod, "templated"), ["secrets/templated-login"]);
}

#[test]
fn a_waiting_stage_keeps_its_old_revision_until_it_is_approved() {
    let fleet = &upgraded().fleet;
    // Value 1 is no longer in the source, so the repair comes from the stored revision.
    set_value(&fleet.prod, "staged", "edited");
    wait_value(&fleet.prod, "staged", "1");

    let revision = released("staged", "/revision");
    fleet.annotate("staged", "approve-stage", &format!("{revision}/prod"));
    wait_value(&fleet.prod, "staged", "2");
    assert_eq!(fleet.wait_delivery("staged", "Delivered"), revision);
    assert_eq!(upgraded().written(&fleet.canary, "staged"), [""; 0]);
}

#[test]
fn an_approved_prune_deletes_what_the_release_held_back() {
    let fleet = &upgraded().fleet;
    fleet.annotate("pruning", "approve-prune", released("pruning", "/revision"));
    fleet.wait_delivery("pruning", "Delivered");
    for member in [&fleet.canary, &fleet.prod] {
        let exist = ["pruning-a", "pruning-b", "pruning-c"].map(|name| config_maps(member).exists(name));
        assert_eq!(exist, [true, false, false], "in {}", member.name());
        assert_eq!(upgraded().written(member, "pruning"), ["configmaps/pruning-b", "configmaps/pruning-c"]);
    }
}

#[test]
fn undo_goes_back_to_a_revision_that_the_release_stored() {
    let fleet = &upgraded().fleet;
    let kubeconfig = fleet.hub.kubeconfig_path(User::Admin);
    Ran::of(&mut command(HUBTENDER, Some(&kubeconfig), &["rollout", "undo", "history", "-n", NAMESPACE]), b"").exits(0);
    let first = released("history", "/history/1/revision");
    fleet.wait_revision("history", "Delivered", |revision| revision == first);
    wait_value(&fleet.canary, "history", "1");
    wait_value(&fleet.prod, "history", "1");
}

#[test]
fn the_releases_rollback_ends_when_the_source_changes() {
    let fleet = &upgraded().fleet;
    assert_eq!(config_maps(&fleet.prod).get("rolled-back").unwrap()["data"], json!({"value": "1"}));
    fleet.put_source("rolled-back", &["rolled-back"], "3");
    wait_value(&fleet.prod, "rolled-back", "3");
    let has_no_rollback = |delivery: &Value| delivery["metadata"]["annotations"]["hubtender.dev/rollback"].is_null();
    fleet.deliveries().wait("rolled-back", "has lost its annotation", has_no_rollback);
}

#[test]
fn a_deleted_delivery_takes_its_objects_and_its_inventories() {
    let fleet = &upgraded().fleet;
    let inventory = "hubtender.hub.fleet.withdrawn";
    let inventories = [&fleet.canary, &fleet.prod].map(|it| it.api().objects("v1", "Secret").within("kube-system"));
    assert!(inventories.iter().all(|secrets| secrets.exists(inventory)));
    fleet.deliveries().delete("withdrawn").unwrap();
    fleet.deliveries().wait_gone("withdrawn");
    assert!(!inventories.iter().any(|secrets| secrets.exists(inventory)));
    assert!(!config_maps(&fleet.canary).exists("withdrawn") && !config_maps(&fleet.prod).exists("withdrawn"));
}
