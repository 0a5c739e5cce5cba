use super::{rollout::staged, *};
use crate::world::World;

/// Creates an object on another hub as a move or a restore does: with a new UID and no status.
fn copy(object: &Value, to: &Scene) {
    let mut object = object.clone();
    let Value::Object(fields) = &mut object["metadata"] else { unreachable!() };
    fields.retain(|field, _| ["name", "namespace", "labels", "annotations"].contains(&field.as_str()));
    to.hub().create(&object).unwrap();
}

#[test]
fn a_restart_a_move_and_an_old_backup_rewrite_nothing() {
    let old = Fleet(Scene::own(&[]));
    old.service().wait_controller("deliveries", true);
    let join = |fleet: &Fleet| {
        fleet.join("edge", &MEMBERS[0].kubeconfig(User::Hubtender));
        fleet.join("prod", &MEMBERS[1].kubeconfig(User::Hubtender));
    };
    join(&old);
    old.deliver("app", &maps("a b"), json!({}));
    let first = old.wait_delivered("app", "");
    let revisions = || old.on_hub("v1", "Secret").list_labelled("hubtender.dev/revision-of").unwrap();
    let backup = || [revisions(), vec![old.sources().get("app").unwrap(), old.all().get("app").unwrap()]].concat();
    let early = backup();
    old.all().patch("app", &json!({"spec": staged("0s")})).unwrap();
    old.put("app", &maps("a b new"));
    let second = revision(&old.wait_state("app", "AwaitingApproval", &[]));
    for (member, held) in [("edge", &second), ("prod", &first)] {
        old.fleet_members().wait(member, "is reported", |it| it["status"]["deliveries"]["app"]["revision"] == **held);
    }

    let is_its = |it: &testbed::Request| it.is_write() && (it.namespace == old.ns || it.name.contains(&old.ns));
    let in_members =
        || MEMBERS.iter().map(|it| it.audit().matching(|r| is_its(r) && r.user == "hubtender").len()).sum::<usize>();
    // Each repair shows that its member has been visited, and is the only write.
    let visit_both = |before: usize| {
        for member in 0..2 {
            old.delivered(member).patch("a", &json!({"data": {"value": "edited"}})).unwrap();
            old.wait_marker(member, "a", "1");
        }
        assert_eq!(testbed::eventually("the repairs are logged", in_members, |now| *now >= before + 2), before + 2);
    };
    let on_hub = || old.hub_writes().iter().filter(|write| write.resource != "events").count();
    let before = (on_hub(), in_members());
    old.service().restart().unwrap();
    visit_both(before.1);
    assert_eq!(on_hub(), before.0);

    let (latest, before) = (backup(), in_members());
    old.service().kill();
    let hub = |objects: &[Value]| {
        let world = World::shared();
        let _ = world.hub.api().create_namespace(&old.ns);
        let new = Fleet(Scene { capi: world.capi, ns: old.ns.clone(), world });
        join(&new);
        let secret = json!({"apiVersion": "v1", "kind": "Secret"});
        for mut object in objects.iter().cloned() {
            if object["kind"].is_null() {
                json_patch::merge(&mut object, &secret);
            }
            copy(&object, &new);
        }
        new
    };
    let moved = hub(&latest);
    moved.wait_state("app", "AwaitingApproval", &[&second]);
    visit_both(before);

    let before = in_members();
    let leaving = json!({"clusterctl.cluster.x-k8s.io/delete-for-move": ""});
    moved.all().patch("app", &json!({"metadata": {"annotations": leaving}})).unwrap();
    moved.all().delete("app").unwrap();
    moved.all().wait_gone("app");
    moved.sources().delete("app").unwrap();
    let secrets = moved.on_hub("v1", "Secret");
    for secret in secrets.list_labelled("hubtender.dev/revision-of").unwrap() {
        let _ = secrets.delete(secret["metadata"]["name"].as_str().unwrap());
    }
    let restored = hub(&early);
    restored.wait_state("app", "AheadOfHub", &["Member edge", &second]);
    assert_eq!(in_members(), before);
    restored.annotate("app", "approve-stage", &format!("{first}/restored"));
    restored.wait_state("app", "PruneHeld", &["no record"]);
}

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
fn a_member_that_leads_to_a_new_cluster_is_equipped_and_the_old_one_left_alone() {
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
