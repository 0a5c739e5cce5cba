//! Deliveries, from the hub to real members.

mod access;
mod adoption;
mod approvals;
mod brake;
mod charts;
mod cluster_shape;
mod connections;
mod contradictions;
mod customization;
mod differential;
mod drift;
mod fights;
mod health;
mod hooks;
mod incidents;
mod installers;
mod interruptions;
mod lagging;
mod lifecycle;
mod moves;
mod on_call;
mod orphaning;
mod ownership;
mod payloads;
mod prune;
mod restores;
mod rollout;
mod scale;
mod secrets;
mod sources;
mod splits;
mod stale_watches;
mod teams;
mod unattended;
mod unknown_fields;
mod versions;

use serde_json::{Value, json};
use testbed::{Objects, User, retry};

use crate::world::{MEMBERS, Scene, assert_mentions};

const VERSION: &str = "hubtender.dev/v1alpha1";

/// A scene whose Members are labelled `fleet: all` and `name: <name>`.
struct Fleet(Scene);

impl std::ops::Deref for Fleet {
    type Target = Scene;

    fn deref(&self) -> &Scene {
        &self.0
    }
}

fn ready(delivery: &Value) -> &Value {
    &delivery["status"]["conditions"][0]
}

fn revision(delivery: &Value) -> String {
    delivery["status"]["revision"].as_str().unwrap().into()
}

impl Fleet {
    /// With one Member, `edge`.
    fn new() -> Self {
        let fleet = Self(Scene::shared());
        fleet.join("edge", &MEMBERS[0].kubeconfig(User::Hubtender));
        fleet
    }

    fn join(&self, name: &str, kubeconfig: &Value) {
        self.put_kubeconfig(name, kubeconfig);
        let metadata = json!({"name": name, "namespace": self.ns, "labels": {"fleet": "all", "name": name}});
        let spec = json!({"kubeconfigSecretRef": {"name": format!("{name}-kubeconfig")}});
        self.hub()
            .apply(&json!({"apiVersion": VERSION, "kind": "Member", "metadata": metadata, "spec": spec}))
            .unwrap();
    }

    fn fleet_members(&self) -> Objects {
        self.on_hub(VERSION, "Member")
    }

    fn label(&self, member: &str, labels: Value) {
        self.fleet_members().patch(member, &json!({"metadata": {"labels": labels}})).unwrap();
    }

    fn all(&self) -> Objects {
        self.on_hub(VERSION, "Delivery")
    }

    /// A Delivery of the ConfigMap of its own name, not yet created.
    fn delivery(&self, name: &str, changes: &Value) -> Value {
        let mut spec = json!({
            "memberSelector": {"matchLabels": {"fleet": "all"}},
            "sources": [{"kind": "ConfigMap", "name": name}],
            "defaultNamespace": self.ns,
        });
        json_patch::merge(&mut spec, changes);
        json!({"apiVersion": VERSION, "kind": "Delivery", "metadata": {"name": name, "namespace": self.ns}, "spec": spec})
    }

    fn put(&self, source: &str, objects: &[Value]) {
        self.put_source(source, &json!(objects).to_string());
    }

    fn deliver(&self, name: &str, objects: &[Value], changes: Value) {
        self.put(name, objects);
        self.hub().create(&self.delivery(name, &changes)).unwrap();
    }

    fn edit_spec(&self, spec: Value) {
        self.all().patch("app", &json!({"spec": spec})).unwrap();
    }

    fn annotate(&self, name: &str, key: &str, value: &str) {
        self.all().patch(name, &json!({"metadata": {"annotations": {format!("hubtender.dev/{key}"): value}}})).unwrap();
    }

    /// Waits for the Ready condition to have this reason and to mention every one of `parts`.
    #[track_caller]
    fn wait_state(&self, name: &str, reason: &str, parts: &[&str]) -> Value {
        self.all().wait(name, &format!("is {reason}, mentioning {parts:?}"), |delivery| {
            let (ready, message) = (ready(delivery), ready(delivery)["message"].as_str().unwrap_or_default());
            ready["reason"] == reason
                && ready["observedGeneration"] == delivery["metadata"]["generation"]
                && parts.iter().all(|part| message.contains(part))
        })
    }

    /// Waits until a revision other than `before` is delivered, and returns it.
    #[track_caller]
    fn wait_delivered(&self, name: &str, before: &str) -> String {
        let is_new = |it: &Value| ready(it)["reason"] == "Delivered" && it["status"]["revision"] != before;
        revision(&self.all().wait(name, "has delivered a new revision", is_new))
    }

    /// Waits for a Member's own detail to have this reason, and checks its message.
    #[track_caller]
    fn wait_detail(&self, member: &str, delivery: &str, reason: &str, parts: &[&str]) -> Value {
        let has = |member: &Value| member["status"]["deliveries"][delivery]["reason"] == reason;
        let detail = self.fleet_members().wait(member, &format!("reports {reason}"), has)["status"]["deliveries"]
            [delivery]
            .take();
        assert_mentions(detail["message"].as_str().unwrap(), parts);
        detail
    }

    /// The names that the service has tried to delete in this namespace of the first member, in order.
    fn deleted(&self) -> Vec<String> {
        self.member_writes(0).into_iter().filter(|write| write.verb == "delete").map(|write| write.name).collect()
    }

    fn edit(&self, name: &str, value: &str) {
        self.delivered(0).patch(name, &json!({"data": {"value": value}})).unwrap();
    }

    fn value(&self, member: usize, name: &str) -> Value {
        self.delivered(member).get(name).unwrap()["data"]["value"].take()
    }

    /// Does for a Deployment what its controller would.
    fn make_available(&self, name: &str) {
        let deployments = self.in_member(0, "apps/v1", "Deployment");
        retry("the Deployment's status is set", || {
            let live = deployments.get(name)?;
            let count = &live["spec"]["replicas"];
            let generation = &live["metadata"]["generation"];
            deployments.patch_status(
                name,
                &json!({
                    "observedGeneration": generation, "replicas": count, "updatedReplicas": count,
                    "readyReplicas": count, "availableReplicas": count,
                }),
            )
        });
    }
}

fn map(name: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"value": value}})
}

fn maps(names: &str) -> Vec<Value> {
    names.split(' ').map(|name| map(name, "1")).collect()
}

fn asking(annotation: &str, mut object: Value) -> Value {
    object["metadata"]["annotations"] = json!({format!("hubtender.dev/{annotation}"): "true"});
    object
}

fn deployment(name: &str, app: &str) -> Value {
    let pod =
        json!({"metadata": {"labels": {"app": app}}, "spec": {"containers": [{"name": "app", "image": "app:1"}]}});
    let spec = json!({"selector": {"matchLabels": {"app": app}}, "template": pod});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec})
}

fn claim(name: &str) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec})
}

/// Health that a ConfigMap's own value decides.
fn by_value() -> Value {
    let healthy = "${object.data.value != 'slow'}";
    let failed = "${object.data.value == 'bad'}";
    json!({"checks": [{"apiVersion": "v1", "kind": "ConfigMap", "healthy": healthy, "failed": failed}]})
}
