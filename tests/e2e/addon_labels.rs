//! Add-on labels on ManagedClusters. Each test's cluster is named after its namespace.

use serde_json::{Value, json};
use testbed::addons::{self, PREFIX};
use testbed::{Objects, Request, User, eventually};

use crate::world::{Scene, assert_mentions};

struct ManagedCluster(Scene);

impl ManagedCluster {
    fn create(&self, labels: &Value) {
        addons::create_cluster(self.0.hub(), &self.0.ns, labels).unwrap();
    }

    fn clusters(&self) -> Objects {
        addons::clusters(self.0.hub())
    }

    fn addons(&self) -> Objects {
        addons::of(self.0.hub(), &self.0.ns)
    }

    fn add(&self, name: &str) {
        addons::create(self.0.hub(), &self.0.ns, name).unwrap();
    }

    fn set(&self, name: &str, available: &str) {
        addons::set_available(self.0.hub(), &self.0.ns, name, available).unwrap();
    }

    fn edit(&self, metadata: Value) {
        self.clusters().patch(&self.0.ns, &json!({"metadata": metadata})).unwrap();
    }

    #[track_caller]
    fn wait(&self, wanted: &Value) -> Value {
        self.clusters().wait(&self.0.ns, &format!("shows {wanted}"), |cluster| addons::labels(cluster) == *wanted)
    }

    fn writes(&self) -> Vec<Request> {
        self.0.world.hub.audit().matching(|request| {
            let is_ours = request.user == User::Hubtender.name() && request.is_write();
            is_ours && request.resource == "managedclusters" && request.name == self.0.ns
        })
    }

    fn live_lists(&self) -> usize {
        let ours = self.0.world.hub.audit().requests(User::Hubtender).into_iter();
        ours.filter(|request| request.resource == "managedclusteraddons" && request.namespace == self.0.ns).count()
    }

    /// Waits until later changes, to another cluster, have come through both watches.
    fn settle(&self) {
        let sentinel = Self(Scene::within(self.0.world.clone()));
        sentinel.create(&json!({}));
        sentinel.add("sentinel");
        sentinel.wait(&json!({"sentinel": "unreachable"}));
        sentinel.set("sentinel", "True");
        sentinel.wait(&json!({"sentinel": "available"}));
        self.0.service().show_log_on_failure(&self.0.ns);
    }
}

fn key(addon: &str) -> String {
    format!("{PREFIX}{addon}")
}

fn hold() -> Value {
    json!({"finalizers": ["example.org/hold"]})
}

#[test]
fn a_label_follows_its_addon_on_a_cluster_with_no_availability_condition() {
    let cluster = ManagedCluster(Scene::shared());
    cluster.create(&json!({}));
    cluster.add("search");
    cluster.wait(&json!({"search": "unreachable"}));
    for (status, value) in [("True", "available"), ("False", "unhealthy"), ("Unknown", "unreachable")] {
        cluster.set("search", status);
        cluster.wait(&json!({"search": value}));
    }
    cluster.addons().delete("search").unwrap();
    cluster.wait(&json!({}));
    eventually("a live list has confirmed the removal", || cluster.live_lists(), |lists| *lists > 0);
}

#[test]
fn addons_that_come_before_their_cluster_are_labelled_in_one_patch_that_touches_nothing_else() {
    let cluster = ManagedCluster(Scene::shared());
    for name in ["new", "leaving", "working"] {
        cluster.add(name);
    }
    cluster.set("working", "True");
    cluster.addons().patch("leaving", &json!({"metadata": hold()})).unwrap();
    cluster.addons().delete("leaving").unwrap();
    cluster.settle();
    assert_eq!(cluster.writes(), []);
    assert!(!cluster.0.service().log().lines().any(|line| line.contains("WARN") && line.contains(&cluster.0.ns)));

    let other = "feature.open-cluster-management.io/gpu";
    cluster.create(&json!({key("leaving"): "available", key("gone"): "available", other: "yes", "region": "eu"}));
    let stored = cluster.wait(&json!({"new": "unreachable", "working": "available"}));
    let wanted = json!({key("new"): "unreachable", key("working"): "available", other: "yes", "region": "eu"});
    assert_eq!(stored["metadata"]["labels"], wanted);
    assert_eq!((&stored["spec"]["hubAcceptsClient"], &stored["metadata"]["annotations"]), (&json!(true), &Value::Null));
    cluster.settle();
    assert_eq!(cluster.writes().iter().map(|write| write.verb.as_str()).collect::<Vec<_>>(), ["patch"]);
}

#[test]
fn tampered_labels_are_put_right() {
    let cluster = ManagedCluster(Scene::shared());
    cluster.create(&json!({}));
    let available = addons::status("ManagedClusterConditionAvailable", "True");
    cluster.clusters().patch_status(&cluster.0.ns, &available).unwrap();
    cluster.add("search");
    cluster.wait(&json!({"search": "unreachable"}));
    for labels in [json!({key("search"): "available"}), json!({key("search"): null}), json!({key("fake"): "available"})]
    {
        cluster.edit(json!({"labels": labels}));
        cluster.wait(&json!({"search": "unreachable"}));
    }
}

#[test]
fn a_bare_or_deleting_cluster_is_not_written() {
    let cluster = ManagedCluster(Scene::shared());
    cluster.create(&json!({"region": "eu"}));
    cluster.settle();
    cluster.edit(hold());
    cluster.clusters().delete(&cluster.0.ns).unwrap();
    cluster.edit(json!({"labels": {key("gone"): "available"}}));
    cluster.add("late");
    cluster.settle();
    assert_eq!(cluster.writes(), []);
}

#[test]
fn a_name_too_long_gets_a_warning_and_one_event_and_holds_up_no_other_label() {
    let cluster = ManagedCluster(Scene::shared());
    let fits = "n".repeat(57);
    let long = "n".repeat(58);
    let warnings = |name| cluster.0.hub().warnings_of(|hub| addons::create(hub, &cluster.0.ns, name)).unwrap();
    cluster.create(&json!({}));
    assert_mentions(&warnings(&long).join("\n"), &["metadata.name", "58 characters", "only 57"]);
    assert_eq!(warnings(&fits), [""; 0]);
    cluster.wait(&json!({&fits: "unreachable"}));
    cluster.set(&long, "True");
    cluster.set(&fits, "True");
    cluster.wait(&json!({&fits: "available"}));

    let events = eventually("there is an Event", || cluster.0.on_hub("v1", "Event").list().unwrap(), |e| !e.is_empty());
    let [event] = &events[..] else { panic!("{events:#?}") };
    assert_eq!((&event["reason"], &event["involvedObject"]["name"]), (&json!("AddOnNameTooLong"), &json!(long)));
}

#[test]
fn a_refused_patch_is_explained_and_tried_again() {
    let cluster = ManagedCluster(Scene::shared());
    let hub = cluster.0.hub();
    let name = &cluster.0.ns;
    let group = "admissionregistration.k8s.io/v1";
    cluster.create(&json!({}));
    let rule = json!({
        "apiGroups": ["*"], "apiVersions": ["*"], "operations": ["UPDATE"],
        "resources": ["managedclusters"], "resourceNames": [name],
    });
    let validation = json!({"expression": "false", "message": "frozen by the test"});
    for (kind, spec) in [
        (
            "ValidatingAdmissionPolicy",
            json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]}),
        ),
        ("ValidatingAdmissionPolicyBinding", json!({"policyName": name, "validationActions": ["Deny"]})),
    ] {
        hub.create(&json!({"apiVersion": group, "kind": kind, "metadata": {"name": name}, "spec": spec})).unwrap();
    }
    let probe = || addons::clusters(&hub.dry_run()).patch(name, &json!({"metadata": {"labels": {"a": "b"}}})).is_err();
    eventually("the policy is in force", probe, |refused| *refused);

    cluster.add("search");
    let events = || hub.objects("v1", "Event").within("default").list().unwrap();
    eventually("an Event gives the cause", events, |events| {
        let mut ours = events.iter().filter(|event| event["involvedObject"]["name"] == **name);
        ours.any(|event| event["reason"] == "AddOnLabelsFailed" && event["message"].to_string().contains("frozen"))
    });
    hub.objects(group, "ValidatingAdmissionPolicyBinding").delete(name).unwrap();
    cluster.wait(&json!({"search": "unreachable"}));
}

/// A hub of the test's own, with one cluster whose ten add-ons became available in one burst.
fn after_a_burst() -> ManagedCluster {
    let cluster = ManagedCluster(Scene::own(&[]));
    cluster.create(&json!({}));
    cluster.settle();

    // The process is stopped, so that a slow machine cannot spread the burst out.
    let names: Vec<_> = (0..10).map(|index| format!("addon{index}")).collect();
    cluster.0.service().signal("STOP").unwrap();
    for name in &names {
        cluster.add(name);
        cluster.set(name, "True");
    }
    cluster.0.service().signal("CONT").unwrap();
    cluster.wait(&names.iter().map(|name| (name, "available")).collect());
    cluster.settle();
    cluster
}

#[test]
fn a_burst_is_one_patch() {
    assert_eq!(after_a_burst().writes().len(), 1);
}

#[test]
fn labels_that_upstream_has_already_written_cause_no_patch() {
    let cluster = after_a_burst();
    let before = cluster.writes().len();
    cluster.0.service().signal("STOP").unwrap();
    cluster.edit(json!({"labels": {key("addon0"): "unhealthy", key("extra"): "unreachable"}}));
    cluster.set("addon0", "False");
    cluster.add("extra");
    cluster.0.service().signal("CONT").unwrap();
    cluster.settle();
    assert_eq!(cluster.writes().len(), before);
    assert_eq!(cluster.live_lists(), 0);
}

#[test]
fn the_webhook_fails_open_and_a_restart_causes_no_patch() {
    let cluster = after_a_burst();
    let before = cluster.writes().len();
    cluster.0.service().kill();
    addons::create(&cluster.0.hub().dry_run(), &cluster.0.ns, &"n".repeat(58)).expect("the webhook fails open");
    cluster.0.service().restart().unwrap();
    cluster.settle();
    assert_eq!(cluster.writes().len(), before);
    assert_eq!(cluster.live_lists(), 0, "a reconcile ran before the add-ons were listed");
}
