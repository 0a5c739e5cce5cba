//! `--cascade=orphan` leaves a Delivery's objects, even if the `orphan` finalizer has come and gone unseen.

use testbed::{FaultProxy, eventually};

use super::*;

#[test]
fn a_delivery_that_is_deleted_with_cascade_orphan_leaves_its_objects() {
    let fleet = Fleet::new();
    fleet.deliver("app", &maps("a"), json!({"onWithdraw": "Delete"}));
    fleet.annotate("app", "approve-prune", &fleet.wait_delivered("app", ""));
    let mut kubectl = fleet.world.hub.kubectl().unwrap();
    kubectl.args(["delete", "deliveries.hubtender.dev/app", "--cascade=orphan", "--wait=false", "-n", &fleet.ns]);
    assert!(kubectl.output().unwrap().status.success());
    fleet.all().wait_gone("app");
    assert_eq!(fleet.deleted(), [""; 0]);
}

/// `app` is delivered, and its deletes are approved. The hub has no garbage collector, and is behind the proxy.
fn delivered_through_a_proxy() -> (Fleet, FaultProxy) {
    let fleet = Fleet(Scene::own(&[]));
    let (proxy, through_it) = fleet.hub_proxy();
    fleet.service().restart_with(&[&through_it]).unwrap();
    fleet.join("edge", &MEMBERS[0].kubeconfig(User::Hubtender));
    fleet.put("app", &maps("a"));
    retry("it is admitted", || fleet.hub().create(&fleet.delivery("app", &json!({"onWithdraw": "Delete"}))));
    let first = fleet.wait_delivered("app", "");
    fleet.put("app", &maps("a b"));
    fleet.annotate("app", "approve-prune", &fleet.wait_delivered("app", &first));
    (fleet, proxy)
}

fn is_first(revision: &Value) -> bool {
    revision["metadata"]["annotations"]["hubtender.dev/initial"].is_string()
}

impl Fleet {
    fn revision_secrets(&self) -> Vec<Value> {
        self.on_hub("v1", "Secret").list_labelled("hubtender.dev/revision-of=app").unwrap()
    }

    /// Takes the owner from some revisions, as the garbage collector does before it removes the `orphan` finalizer.
    fn disown(&self, is_seen: impl Fn(&Value) -> bool) {
        for secret in self.revision_secrets().into_iter().filter(is_seen) {
            let patch = json!({"metadata": {"ownerReferences": null}});
            self.on_hub("v1", "Secret").patch(secret["metadata"]["name"].as_str().unwrap(), &patch).unwrap();
        }
    }

    #[track_caller]
    fn assert_goes_and_leaves_its_objects(&self) {
        self.all().wait_gone("app");
        assert_eq!(self.names_in(0), "a b");
    }
}

#[test]
fn a_revision_that_the_garbage_collector_has_missed_does_not_hide_it() {
    let (fleet, _proxy) = delivered_through_a_proxy();
    fleet.service().kill();
    fleet.all().delete("app").unwrap();
    fleet.disown(is_first);
    fleet.service().restart().unwrap();
    fleet.assert_goes_and_leaves_its_objects();
}

#[test]
fn a_lagging_watch_of_revisions_does_not_hide_it() {
    let (fleet, proxy) = delivered_through_a_proxy();
    let has_grant = |secret: &Value| secret["metadata"]["annotations"]["hubtender.dev/approved"].is_string();
    eventually("the approval is noted", || fleet.revision_secrets(), |all| all.iter().any(has_grant));
    proxy.hold_events_of("revision-of");
    // Only the first revision, which is no longer written to. A write would show that the watch is behind.
    fleet.disown(is_first);
    fleet.all().delete("app").unwrap();
    fleet.assert_goes_and_leaves_its_objects();
}

#[test]
fn a_leader_that_has_not_seen_the_deletion_leaves_the_trace_for_the_next() {
    let (fleet, proxy) = delivered_through_a_proxy();
    proxy.hold_events_of("/deliveries");
    let reads = || proxy.forwarded(&fleet.all().path("app").unwrap());
    let before = reads();
    fleet.all().delete("app").unwrap();
    fleet.disown(|_| true);
    let owned = || fleet.revision_secrets().iter().filter(|it| it["metadata"]["ownerReferences"].is_array()).count();
    eventually("it has noticed the lost owners", || reads() - before + owned() as u64, |signs| *signs > 0);
    fleet.service().kill();
    assert_eq!(owned(), 0);
    proxy.hold_events(false);
    fleet.service().restart().unwrap();
    fleet.assert_goes_and_leaves_its_objects();
}
