//! Members that are paused or replaced, and a hub namespace that is deleted.

use super::*;

#[test]
fn a_paused_member_is_not_written_to() {
    let fleet = Fleet::new();
    fleet.fleet_members().patch("edge", &json!({"spec": {"paused": true}})).unwrap();
    fleet.deliver("app", &maps("a"), json!({}));
    fleet.wait_detail("edge", "app", "Paused", &[]);
    assert_eq!(fleet.member_writes(0), []);
    fleet.fleet_members().patch("edge", &json!({"spec": {"paused": false}})).unwrap();
    fleet.wait_marker(0, "a", "1");
}

#[test]
fn a_member_that_leads_to_a_new_cluster_is_delivered_to_and_the_old_one_left_alone() {
    let fleet = Fleet::new();
    fleet.deliver("app", &maps("a b"), json!({"onWithdraw": "Delete"}));
    fleet.wait_delivered("app", "");
    fleet.put_kubeconfig("edge", &MEMBERS[1].kubeconfig(User::Hubtender));
    fleet.wait_marker(1, "a", "1");
    fleet.wait_marker(1, "b", "1");
    assert_eq!(fleet.deleted(), [""; 0]);
}

#[test]
fn deleting_the_hubs_namespace_is_not_held_and_deletes_nothing_in_the_member() {
    let fleet = Fleet::new();
    fleet.deliver("app", &maps("a b"), json!({"onWithdraw": "Delete"}));
    fleet.wait_delivered("app", "");
    let namespaces = fleet.hub().objects("v1", "Namespace");
    namespaces.delete(&fleet.ns).unwrap();
    namespaces.wait_gone(&fleet.ns);
    assert_eq!(["a", "b"].map(|name| fleet.value(0, name)), ["1", "1"]);
    assert_eq!(fleet.deleted(), [""; 0]);
}
