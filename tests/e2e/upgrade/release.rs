//! The state that the release leaves behind. The names of a Delivery's or a set's objects start with its own name.

use serde_json::{Value, json};
use testbed::parse_yaml;

use super::fleet::{Fleet, NAMESPACE, OURS, config_map, config_maps, objects, set_value, wait_value};

/// The ChildSyncs of child-syncs.yaml. Each sets `example.org/<name>` on a parent to its child's UID.
pub const CHILD_SYNCS: [&str; 4] = ["on-hub", "secrets", "services", "workloads"];
/// The parents, named after what happens to them or their children.
pub const PARENTS: [&str; 5] = ["changed", "deleted", "drifting", "extended", "updated"];

const TEMPLATED: &str = include_str!("../../released/upgrade/templated.yaml");
const SYNCS: &str = include_str!("../../released/upgrade/child-syncs.yaml");

/// Gives the running release its work, and waits until it has done all of it.
pub fn populate(fleet: &Fleet) {
    fleet.add_cluster("canary", "all", &fleet.canary);
    fleet.add_cluster("prod", "all", &fleet.prod);
    // A stage with no Member yet would be passed.
    for member in ["canary", "prod"] {
        fleet.members().wait(member, "is reachable", |it| it["status"]["conditions"][0]["reason"] == "Reachable");
    }
    let steps: [fn(&Fleet); 7] = [sets, templated, staged, held_prune, histories, withdrawn, child_syncs];
    testbed::in_parallel(steps, |step| step(fleet));
    wait_for_reports(fleet);
}

/// A Member's status is written apart from a Delivery's, and can lag behind it.
fn wait_for_reports(fleet: &Fleet) {
    for delivery in fleet.deliveries().list().unwrap() {
        let name = delivery["metadata"]["name"].as_str().unwrap();
        for member in ["canary", "prod"] {
            let is_held_back = name == "staged" && member == "prod";
            let revision = &delivery["status"]["history"][usize::from(is_held_back)]["revision"];
            fleet.members().wait(member, &format!("is healthy on revision {revision} of {name}"), |member| {
                let report = &member["status"]["deliveries"][name];
                report["state"] == "Healthy" && report["revision"] == *revision
            });
        }
    }
}

fn sets(fleet: &Fleet) {
    fleet.add_cluster("retired", "none", &fleet.prod);
    fleet.add_cluster("spare", "none", &fleet.prod);
    for (name, strategy, selector, clusters) in [
        ("once", "ApplyOnce", json!({"fleet": "all"}), 2),
        ("reconciled", "Reconcile", json!({"fleet": "all"}), 2),
        ("retired", "ApplyOnce", json!({"name": "retired"}), 1),
        ("spare", "ApplyOnce", json!({"name": "spare"}), 1),
    ] {
        fleet.put_source(name, &[name], "1");
        let mut set = fleet.capi.set(NAMESPACE, name, &selector, &[name]);
        set["spec"]["strategy"] = strategy.into();
        fleet.apply(&set);
        fleet.wait_applied(name, clusters);
    }
    // Only the Binding says that these are done. A binary that misread it would write them again.
    config_maps(&fleet.prod).delete("once").unwrap();
    set_value(&fleet.prod, "reconciled", "edited");
}

/// Creates a Delivery, to both members, of the source of the same name.
fn deliver(fleet: &Fleet, name: &str, changes: &Value) {
    let mut spec =
        json!({"memberSelector": {"matchLabels": {"fleet": "all"}}, "sources": [{"kind": "ConfigMap", "name": name}]});
    json_patch::merge(&mut spec, changes);
    let metadata = json!({"name": name, "namespace": NAMESPACE});
    fleet.apply(&json!({"apiVersion": OURS, "kind": "Delivery", "metadata": metadata, "spec": spec}));
}

fn templated(fleet: &Fleet) {
    parse_yaml(TEMPLATED).unwrap().iter().for_each(|object| fleet.apply(object));
    fleet.wait_delivery("templated", "Delivered");
}

/// Value 2 has reached `canary`, and `prod` keeps value 1 until its stage is approved.
fn staged(fleet: &Fleet) {
    let stages = json!([
        {"name": "canary", "selector": {"matchLabels": {"name": "canary"}}},
        {"name": "prod", "selector": {"matchLabels": {"name": "prod"}}, "approval": "Manual"},
    ]);
    fleet.put_source("staged", &["staged"], "1");
    deliver(fleet, "staged", &json!({"rollout": {"stages": stages}}));
    let first = fleet.wait_delivery("staged", "AwaitingApproval");
    fleet.annotate("staged", "approve-stage", &format!("{first}/prod"));
    fleet.wait_delivery("staged", "Delivered");
    fleet.put_source("staged", &["staged"], "2");
    fleet.wait_revision("staged", "AwaitingApproval", |revision| revision != first);
}

/// Two of three objects have left the source, and wait for approval to be pruned.
fn held_prune(fleet: &Fleet) {
    fleet.put_source("pruning", &["pruning-a", "pruning-b", "pruning-c"], "1");
    deliver(fleet, "pruning", &json!({}));
    fleet.wait_delivery("pruning", "Delivered");
    fleet.put_source("pruning", &["pruning-a"], "1");
    for member in ["canary", "prod"] {
        let is_held = |member: &Value| member["status"]["deliveries"]["pruning"]["reason"] == "PruneHeld";
        fleet.members().wait(member, "holds the prune", is_held);
    }
    fleet.wait_delivery("pruning", "PruneHeld");
}

/// Both have had values 1 and 2. `rolled-back` has been taken back to 1.
fn histories(fleet: &Fleet) {
    let deliver_twice = |name: &str| {
        fleet.put_source(name, &[name], "1");
        deliver(fleet, name, &json!({}));
        let first = fleet.wait_delivery(name, "Delivered");
        fleet.put_source(name, &[name], "2");
        let second = fleet.wait_revision(name, "Delivered", |revision| revision != first);
        [first, second]
    };
    deliver_twice("history");
    let [first, second] = deliver_twice("rolled-back");
    fleet.annotate("rolled-back", "rollback", &format!("{second}/{first}"));
    fleet.wait_revision("rolled-back", "Delivered", |revision| revision == first);
}

/// Its objects may be deleted with it.
fn withdrawn(fleet: &Fleet) {
    fleet.put_source("withdrawn", &["withdrawn"], "1");
    deliver(fleet, "withdrawn", &json!({"onWithdraw": "Delete"}));
    fleet.annotate("withdrawn", "approve-prune", &fleet.wait_delivery("withdrawn", "Delivered"));
}

fn child_syncs(fleet: &Fleet) {
    parse_yaml(SYNCS).unwrap().iter().for_each(|object| fleet.apply(object));
    for name in PARENTS {
        let mut parent = config_map(name, json!({"value": "1"}));
        parent["metadata"]["labels"] = json!({"role": "parent"});
        fleet.apply(&parent);
    }
    wait_for_children(fleet);

    // A child that was updated has other managedFields than one that was only created.
    set_value(&fleet.hub, "updated", "2");
    wait_for_value_2(fleet, "updated");

    // Another controller's additions are not drift.
    let additions = json!([
        {"op": "replace", "path": "/spec/replicas", "value": 3},
        {"op": "add", "path": "/spec/template/spec/containers/-", "value": {"name": "proxy", "image": "proxy:1"}},
    ]);
    objects(&fleet.canary, "apps/v1", "Deployment").json_patch("extended-child", &additions).unwrap();
}

/// Waits until every ChildSync has noted its child on every parent.
pub fn wait_for_children(fleet: &Fleet) {
    let has_child = |parent: &Value, sync: &str| {
        parent["metadata"]["annotations"][format!("example.org/{sync}")].as_str().is_some_and(|uid| !uid.is_empty())
    };
    for name in PARENTS {
        config_maps(&fleet.hub).wait(name, "has all its children", |it| CHILD_SYNCS.iter().all(|s| has_child(it, s)));
    }
    for name in CHILD_SYNCS {
        objects(&fleet.hub, OURS, "ChildSync").wait(name, "is synced", |it| it["status"]["synced"] == PARENTS.len());
    }
}

/// The name of a parent's Service, which ends in a hash.
pub fn service_of(fleet: &Fleet, parent: &str) -> String {
    let services = objects(&fleet.canary, "v1", "Service").list_labelled("hubtender.dev/sync=services").unwrap();
    let mut names = services.iter().filter_map(|service| service["metadata"]["name"].as_str());
    names.find(|name| name.starts_with(parent)).expect("the parent has a Service").into()
}

/// Waits until all four children of a parent show its second value.
pub fn wait_for_value_2(fleet: &Fleet, parent: &str) {
    let child = format!("{parent}-child");
    wait_value(&fleet.hub, &child, "2");
    objects(&fleet.canary, "v1", "Secret").wait(&child, "holds 2", |it| it["data"]["value"] == "Mg==");
    let selects_2 = |service: &Value| service["spec"]["selector"]["value"] == "2";
    objects(&fleet.canary, "v1", "Service").wait(&service_of(fleet, parent), "selects 2", selects_2);
    let runs_2 = |it: &Value| it["spec"]["template"]["spec"]["containers"][0]["image"] == "example.org/web:2";
    objects(&fleet.canary, "apps/v1", "Deployment").wait(&child, "runs 2", runs_2);
}
