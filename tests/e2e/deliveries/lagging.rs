//! A member that misses revisions ends as one that took each of them.

use super::{rollout::staged, *};

/// `edge` takes every revision at once, and `prod` waits for approval.
fn canary_and_laggard(objects: &[Value], changes: &Value) -> (Fleet, String) {
    let fleet = Fleet::new();
    fleet.join("prod", &MEMBERS[1].kubeconfig(User::Hubtender));
    let mut spec = staged("0s");
    json_patch::merge(&mut spec, changes);
    fleet.deliver("app", objects, spec);
    let first = fleet.wait_canary("");
    fleet.finish_rollout(&first);
    (fleet, first)
}

impl Fleet {
    /// Waits until the canary has finished with a revision other than `before`, and returns it.
    #[track_caller]
    fn wait_canary(&self, before: &str) -> String {
        let is_done = |it: &Value| {
            ready(it)["reason"] == "AwaitingApproval"
                && it["status"]["revision"] != before
                && it["status"]["problems"].is_null()
        };
        revision(&self.all().wait("app", "has been through the canary", is_done))
    }

    #[track_caller]
    fn finish_rollout(&self, revision: &str) {
        self.annotate("app", "approve-stage", &format!("{revision}/prod"));
        self.wait_state("app", "Delivered", &["2 of 2", revision]);
    }

    pub(super) fn names_in(&self, member: usize) -> String {
        let maps = self.delivered(member).list_labelled("hubtender.dev/delivered-by").unwrap();
        maps.iter().map(|map| map["metadata"]["name"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    }
}

#[test]
fn what_a_missed_revision_kept_or_suspended_stays_even_past_the_history_limit() {
    let base = maps("a b c d e");
    let (fleet, mut last) = canary_and_laggard(
        &[base.clone(), maps("dropped kept suspended unkept")].concat(),
        &json!({"revisionHistoryLimit": 2}),
    );
    let marked = |unkept| [asking("keep", map("kept", "1")), asking("suspend", map("suspended", "1")), unkept];
    let revisions = [
        [&base[..], &marked(asking("keep", map("unkept", "1"))), &maps("dropped")].concat(),
        [&base[..], &marked(map("unkept", "1")), &maps("dropped")].concat(),
        base.clone(),
        [base.clone(), maps("f")].concat(),
        [base, maps("f g")].concat(),
    ];
    for objects in revisions {
        fleet.put("app", &objects);
        let is_taken = |it: &Value| {
            let detail = &it["status"]["deliveries"]["app"];
            detail["revision"] != last && detail["state"] == "Healthy" && detail["reason"] != "Pruning"
        };
        let edge = fleet.fleet_members().wait("edge", "has taken the revision", is_taken);
        last = edge["status"]["deliveries"]["app"]["revision"].as_str().unwrap().into();
    }
    fleet.finish_rollout(&last);
    assert_eq!([0, 1].map(|member| fleet.names_in(member)), ["a b c d e f g kept suspended"; 2]);
}

#[test]
fn what_was_dropped_under_prune_false_stays_in_a_member_that_missed_it() {
    let (fleet, first) = canary_and_laggard(&maps("a b c left pruned"), &json!({"prune": false}));
    fleet.put("app", &maps("a b c pruned"));
    let second = fleet.wait_canary(&first);
    fleet.all().patch("app", &json!({"spec": {"prune": true}})).unwrap();
    fleet.wait_state("app", "AwaitingApproval", &[]);
    fleet.put("app", &maps("a b c"));
    fleet.finish_rollout(&fleet.wait_canary(&second));
    assert_eq!([0, 1].map(|member| fleet.names_in(member)), ["a b c left"; 2]);
}

#[test]
fn a_namespace_stays_while_an_object_that_was_kept_earlier_is_in_it() {
    let fleet = Fleet::new();
    let name = format!("{}-extra", fleet.ns);
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
    let mut kept = asking("keep", map("kept", "1"));
    kept["metadata"]["namespace"] = name.as_str().into();
    fleet.deliver("app", &[maps("a b"), vec![namespace.clone(), kept]].concat(), json!({}));
    let first = fleet.wait_delivered("app", "");
    fleet.put("app", &[maps("a b"), vec![namespace]].concat());
    let second = fleet.wait_delivered("app", &first);
    fleet.put("app", &maps("a b"));
    fleet.wait_delivered("app", &second);
    let live = MEMBERS[0].api().objects("v1", "Namespace").get(&name).unwrap();
    assert!(live["metadata"]["deletionTimestamp"].is_null());
}

#[test]
fn an_object_that_moves_between_sources_in_two_steps_is_not_deleted() {
    let fleet = Fleet::new();
    fleet.put("other", &maps("c"));
    let sources = json!([{"kind": "ConfigMap", "name": "app"}, {"kind": "ConfigMap", "name": "other"}]);
    fleet.deliver("app", &maps("a b moved"), json!({"sources": sources}));
    let first = fleet.wait_delivered("app", "");
    fleet.put("app", &maps("a b"));
    // The second edit comes so late that the first has made a revision of its own.
    fleet.wait_state("app", "Pruning", &["sources to be still"]);
    fleet.put("other", &maps("c moved"));
    fleet.wait_delivered("app", &first);
    assert_eq!(fleet.deleted(), [""; 0]);
}

#[test]
fn prune_false_counts_even_if_it_begins_and_ends_during_a_pause() {
    let fleet = Fleet::new();
    fleet.deliver("app", &maps("a b left"), json!({}));
    let first = fleet.wait_delivered("app", "");
    fleet.annotate("app", "paused", "");
    for (prune, names) in [(false, "a b"), (true, "a b c")] {
        fleet.all().patch("app", &json!({"spec": {"prune": prune}})).unwrap();
        fleet.wait_state("app", "Paused", &[]);
        fleet.put("app", &maps(names));
    }
    fleet.all().patch("app", &json!({"metadata": {"annotations": {"hubtender.dev/paused": null}}})).unwrap();
    fleet.wait_delivered("app", &first);
    assert_eq!(fleet.names_in(0), "a b c left");
}
