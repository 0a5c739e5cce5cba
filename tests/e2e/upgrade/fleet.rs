//! A hub and two members that no other test uses, so that every write in their audit logs counts.

use serde_json::{Value, json};
use testbed::capi::{Capi, kubeconfig_secret};
use testbed::{ControlPlane, Objects, Request, User, in_parallel, retry};

pub const NAMESPACE: &str = "fleet";
pub const OURS: &str = "hubtender.dev/v1alpha1";

pub struct Fleet {
    pub hub: ControlPlane,
    pub canary: ControlPlane,
    pub prod: ControlPlane,
    pub capi: Capi,
}

impl Fleet {
    /// None of them has a garbage collector, so only hubtender deletes anything.
    pub fn start() -> Self {
        let planes = in_parallel(["hub", "canary", "prod"], |name| {
            let plane = ControlPlane::start(name).unwrap();
            plane.api().create_namespace(NAMESPACE).unwrap();
            plane
        });
        let [hub, canary, prod] = planes.try_into().unwrap();
        Self { hub, canary, prod, capi: Capi::from_env() }
    }

    /// Adds a Cluster with the labels `name: <name>` and `fleet: <fleet>`.
    pub fn add_cluster(&self, name: &str, fleet: &str, plane: &ControlPlane) {
        self.apply(&kubeconfig_secret(NAMESPACE, name, &plane.kubeconfig(User::Hubtender)));
        self.capi.create_cluster(self.hub.api(), NAMESPACE, name, &json!({"fleet": fleet, "name": name})).unwrap();
    }

    /// Applies an object to the hub.
    #[track_caller]
    pub fn apply(&self, object: &Value) {
        retry("the object is admitted", || self.hub.api().apply(object));
    }

    /// Creates or changes a source, whose payload is one ConfigMap for each of `names`.
    #[track_caller]
    pub fn put_source(&self, source: &str, names: &[&str], value: &str) {
        let payload: Value = names.iter().map(|name| config_map(name, json!({"value": value}))).collect();
        self.apply(&config_map(source, json!({"payload": payload.to_string()})));
    }

    pub fn deliveries(&self) -> Objects {
        objects(&self.hub, OURS, "Delivery")
    }

    pub fn members(&self) -> Objects {
        objects(&self.hub, OURS, "Member")
    }

    pub fn sets(&self) -> Objects {
        self.capi.sets(self.hub.api(), NAMESPACE)
    }

    pub fn bindings(&self) -> Objects {
        self.capi.bindings(self.hub.api(), NAMESPACE)
    }

    /// Sets `hubtender.dev/<key>` on a Delivery.
    pub fn annotate(&self, delivery: &str, key: &str, value: &str) {
        let annotations = json!({format!("hubtender.dev/{key}"): value});
        self.deliveries().patch(delivery, &json!({"metadata": {"annotations": annotations}})).unwrap();
    }

    /// Waits until a Delivery's Ready condition has this reason, and returns its revision.
    #[track_caller]
    pub fn wait_delivery(&self, name: &str, reason: &str) -> String {
        self.wait_revision(name, reason, |_| true)
    }

    /// As [`Self::wait_delivery`], on a revision that `is_wanted` accepts.
    #[track_caller]
    pub fn wait_revision(&self, name: &str, reason: &str, is_wanted: impl Fn(&str) -> bool) -> String {
        let delivery = self.deliveries().wait(name, &format!("is {reason} on the wanted revision"), |delivery| {
            let status = &delivery["status"];
            status["conditions"][0]["reason"] == reason && status["revision"].as_str().is_some_and(&is_wanted)
        });
        delivery["status"]["revision"].as_str().unwrap().into()
    }

    /// Waits until a set is applied to this many clusters, which are all that it selects.
    #[track_caller]
    pub fn wait_applied(&self, set: &str, clusters: usize) {
        let count = format!("Applied to {clusters} of {clusters} cluster");
        self.sets().wait(set, &format!("is {count:?}"), |set| {
            self.capi.condition(set)["message"].as_str().is_some_and(|message| message.starts_with(&count))
        });
    }
}

pub fn objects(plane: &ControlPlane, api_version: &str, kind: &str) -> Objects {
    plane.api().objects(api_version, kind).within(NAMESPACE)
}

pub fn config_maps(plane: &ControlPlane) -> Objects {
    objects(plane, "v1", "ConfigMap")
}

pub fn config_map(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": NAMESPACE}, "data": data})
}

/// Changes a ConfigMap's `value` as someone other than hubtender.
#[track_caller]
pub fn set_value(plane: &ControlPlane, name: &str, value: &str) {
    config_maps(plane).patch(name, &json!({"data": {"value": value}})).unwrap();
}

#[track_caller]
pub fn wait_value(plane: &ControlPlane, name: &str, value: &str) {
    config_maps(plane).wait(name, &format!("holds {value:?} in {}", plane.name()), |it| it["data"]["value"] == value);
}

/// Every write that hubtender has tried in a cluster, dry runs included, oldest first.
pub fn writes(plane: &ControlPlane) -> Vec<Request> {
    plane.audit().matching(|request| request.user == User::Hubtender.name() && request.is_write())
}
