//! Objects that two Deliveries want, that exist already, or that must be recreated.

use super::*;

#[test]
fn a_contested_object_stays_with_the_first_and_moves_without_being_deleted() {
    let fleet = Fleet::new();
    fleet.deliver("first", &maps("a b shared together"), json!({}));
    fleet.wait_delivered("first", "");
    fleet.deliver("second", &[map("shared", "2")], json!({}));
    fleet.wait_detail("edge", "second", "Conflict", &["/shared", "/first"]);
    fleet.wait_detail("edge", "first", "Contested", &["/shared", "/second"]);
    assert_eq!(fleet.value(0, "shared"), "1");

    fleet.put("second", &[map("shared", "2"), map("together", "2")]);
    fleet.put("first", &maps("a b"));
    fleet.wait_marker(0, "shared", "2");
    fleet.wait_marker(0, "together", "2");
    fleet.all().wait("first", "has no problem", |delivery| delivery["status"]["problems"].is_null());
    assert_eq!(fleet.deleted(), [""; 0]);
}

#[test]
fn what_a_set_applied_is_adopted_in_place() {
    let fleet = Fleet::new();
    let create = |(name, manager)| {
        let object = fleet.config_map(name, json!({"value": "old", "dropped": "old"}));
        MEMBERS[0].api().with_manager(manager).create(&object).unwrap()
    };
    let before = [("a", "manager"), ("b", "hubtender/hub/set/base")].map(create);
    fleet.deliver("app", &maps("a b"), json!({}));
    fleet.wait_delivered("app", "");
    for old in before {
        let new = MEMBERS[0].api().refresh(&old).unwrap();
        assert_eq!((&new["metadata"]["uid"], &new["data"]), (&old["metadata"]["uid"], &json!({"value": "1"})));
    }
}

#[test]
fn an_immutable_field_is_named_and_only_a_valid_replacement_is_recreated() {
    let fleet = Fleet::new();
    fleet.deliver("app", &[deployment("web", "one")], json!({}));
    fleet.wait_detail("edge", "app", "NotHealthyYet", &[]);
    fleet.put("app", &[deployment("web", "two")]);
    fleet.wait_state("app", "Immutable", &["spec.selector", "hubtender.dev/recreate"]);
    let mut invalid = asking("recreate", deployment("web", "two"));
    invalid["spec"]["replicas"] = json!(-1);
    fleet.put("app", &[invalid]);
    fleet.wait_state("app", "ApplyFailed", &["spec.replicas"]);
    assert_eq!(fleet.deleted(), [""; 0]);
    fleet.put("app", &[asking("recreate", deployment("web", "two"))]);
    let is_new = |web: &Value| web["spec"]["selector"]["matchLabels"]["app"] == "two";
    fleet.in_member(0, "apps/v1", "Deployment").wait("web", "is new", is_new);
}

#[test]
fn two_members_of_one_cluster_are_served_once() {
    let fleet = Fleet::new();
    fleet.deliver("app", &maps("a"), json!({}));
    fleet.wait_delivered("app", "");
    fleet.join("twin", &MEMBERS[0].kubeconfig(User::Hubtender));
    fleet.wait_detail("twin", "app", "Duplicate", &["Member edge"]);
    assert_eq!(fleet.member_writes(0).len(), 1);
}

#[test]
fn a_members_account_binds_every_delivery() {
    let fleet = Fleet::new();
    let account = json!({"serviceAccount": {"namespace": fleet.ns, "name": "limited"}});
    fleet.fleet_members().patch("edge", &json!({"spec": account})).unwrap();
    fleet.deliver("app", &maps("a"), json!({"serviceAccount": {"namespace": fleet.ns, "name": "other"}}));
    fleet.wait_state("app", "ApplyFailed", &["forbidden", ":limited"]);
}
