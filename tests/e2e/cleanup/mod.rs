//! Cleanup after a departed owner. A policy covers the whole hub, so each test has names or kinds of its own.

mod admission;
mod fleet;
mod policies;
mod restarts;

use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use serde_json::{Value, json};
use testbed::{Api, Objects, Request, User, crds, eventually, parse_yaml};

use crate::world::{World, assert_mentions, reference_to};

const WAIT: &[&str] = &["--force-delete-wait-time", "2s"];
const NETWORKING: &str = "networking.fleet.azure.com/v1alpha1";
const HOLD: &str = "example.org/hold";

/// It has no controller manager, so a deleted namespace stays terminating.
fn world() -> Arc<World> {
    static WORLD: LazyLock<Arc<World>> = LazyLock::new(|| World::start(WAIT));
    WORLD.service.show_log_on_failure("");
    WORLD.clone()
}

fn example(file: &str) -> Vec<Value> {
    let path = format!("{}/examples/cleanup/{file}.yaml", env!("CARGO_MANIFEST_DIR"));
    parse_yaml(&std::fs::read_to_string(path).unwrap()).unwrap()
}

fn merged(mut object: Value, changes: Value) -> Value {
    json_patch::merge(&mut object, &changes);
    object
}

fn policies(api: &Api) -> Objects {
    api.objects("hubtender.dev/v1alpha1", "CleanupPolicy")
}

fn policy(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "hubtender.dev/v1alpha1", "kind": "CleanupPolicy", "metadata": {"name": name}, "spec": spec})
}

#[track_caller]
fn wait_ready(api: &Api, name: &str, reason: &str) -> Value {
    policies(api).wait(name, &format!("is {reason}"), |policy| {
        let ready = &policy["status"]["conditions"][0];
        ready["reason"] == reason && ready["observedGeneration"] == policy["metadata"]["generation"]
    })
}

/// Waits for an owner's entry in a policy's status.
#[track_caller]
fn wait_state(api: &Api, policy: &str, owner: &str, state: &str) -> Value {
    let find = |policy: &Value| {
        policy["status"]["pending"].as_array()?.iter().find(|it| it["name"] == owner && it["state"] == state).cloned()
    };
    find(&policies(api).wait(policy, &format!("has {owner} as {state}"), |policy| find(policy).is_some())).unwrap()
}

#[track_caller]
fn wait_event(api: &Api, about: &str, reason: &str, parts: &[&str]) {
    let messages = || {
        let events = api.objects("v1", "Event").list().unwrap().into_iter();
        let events = events.filter(|event| event["involvedObject"]["name"] == about && event["reason"] == reason);
        events.map(|event| event["message"].to_string()).collect::<String>()
    };
    eventually(&format!("{about} has {reason}"), messages, |all| {
        !all.is_empty() && parts.iter().all(|it| all.contains(it))
    });
}

/// Installs a kind that takes any content.
fn define(api: &Api, api_version: &str, kind: &str, scope: &str) -> Objects {
    let ((group, version), plural) = (api_version.split_once('/').unwrap(), kind.to_lowercase() + "s");
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "scope": scope, "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
        },
    });
    crds::install(api, &[crd]).unwrap();
    api.objects(api_version, kind)
}

/// Gives the user `unprivileged` one more rule.
fn grant(api: &Api, name: &str, rule: Value) {
    let rbac = |kind, rest| {
        let head = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": name}});
        api.create(&merged(head, rest)).unwrap();
    };
    rbac("ClusterRole", json!({"rules": [rule]}));
    let subjects = json!([{"kind": "User", "name": User::Unprivileged.name()}]);
    rbac("ClusterRoleBinding", json!({"roleRef": {"kind": "ClusterRole", "name": name}, "subjects": subjects}));
}

fn finalizers(objects: &Objects, name: &str) -> Value {
    objects.get(name).unwrap()["metadata"]["finalizers"].clone()
}

fn deadline(deleted: &Value, seconds: i64) -> Timestamp {
    let since: Timestamp = deleted["metadata"]["deletionTimestamp"].as_str().unwrap().parse().unwrap();
    since + jiff::SignedDuration::from_secs(seconds)
}

/// A Fleet member and its namespace.
struct Member {
    world: Arc<World>,
    name: String,
    ns: String,
    clusters: Objects,
    imports: Objects,
}

impl Member {
    fn join(world: &Arc<World>, name: &str) -> Self {
        let api = world.hub.api();
        let ns = format!("fleet-member-{name}");
        let clusters = api.objects("cluster.kubernetes-fleet.io/v1beta1", "MemberCluster");
        let imports = api.objects(NETWORKING, "EndpointSliceImport").within(&ns);
        let member = Self { world: world.clone(), name: name.into(), ns, clusters, imports };
        let metadata = json!({"name": member.ns, "ownerReferences": [reference_to(&member.register())]});
        api.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})).unwrap();
        member
    }

    fn api(&self) -> &Api {
        self.world.hub.api()
    }

    fn register(&self) -> Value {
        let changes = json!({"metadata": {"name": self.name}, "spec": {"deleteOptions": {"validationMode": "Skip"}}});
        self.api().create(&merged(example("sample/dead-member").remove(0), changes)).unwrap()
    }

    fn add(&self, kind: &str, name: &str, finalizers: &[&str]) {
        static SAMPLE: LazyLock<Value> = LazyLock::new(|| example("sample/dead-member").remove(2));
        let changes = json!({"kind": kind, "metadata": {"name": name, "namespace": self.ns, "finalizers": finalizers}});
        self.api().create(&merged(SAMPLE.clone(), changes)).unwrap();
    }

    fn import(&self, name: &str) {
        self.add("EndpointSliceImport", name, &[HOLD]);
    }

    fn leave(&self) -> Value {
        self.clusters.delete(&self.name).unwrap()
    }

    fn remove_by_hand(&self) {
        self.leave();
        self.clusters.patch(&self.name, &json!({"metadata": {"finalizers": null}})).unwrap();
    }

    fn delete_namespace(&self) -> Value {
        self.api().objects("v1", "Namespace").delete(&self.ns).unwrap()
    }

    #[track_caller]
    fn wait_released(&self, import: &str) {
        self.imports.wait(import, "has no finalizers", |import| import["metadata"]["finalizers"].is_null());
    }

    /// Waits until a member that leaves later is cleaned up. By then, any cleanup of this one would have happened.
    fn wait_past_the_deadline(&self) {
        let sentinel = Self::join(&self.world, &format!("{}-sentinel", self.name));
        sentinel.import("a");
        sentinel.leave();
        sentinel.wait_released("a");
    }

    fn writes(&self) -> Vec<Request> {
        self.world.hub.audit().writes(User::Hubtender, &self.ns)
    }

    #[track_caller]
    fn assert_logged(&self, import: &str, parts: &[&str]) {
        let object = format!("{}/{import}", self.ns);
        let find = || self.world.service.log().lines().find(|line| line.contains(&object)).map(String::from);
        assert_mentions(&eventually("the removal is logged", find, Option::is_some).unwrap(), parts);
    }
}
