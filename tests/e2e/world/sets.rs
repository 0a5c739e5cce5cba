//! A scene's ClusterResourceSets, sources and Bindings.

use serde_json::{Value, json};
use testbed::Objects;
use testbed::capi::SECRET_TYPE;

use super::scene::{Scene, unique};

pub const FINALIZER: &str = "addons.cluster.x-k8s.io";
pub const MANAGED: &str = "hubtender.dev/managed";
pub const PAUSED: &str = "cluster.x-k8s.io/paused";

impl Scene {
    pub fn sets(&self) -> Objects {
        self.capi.sets(self.hub(), &self.ns)
    }

    pub fn bindings(&self) -> Objects {
        self.capi.bindings(self.hub(), &self.ns)
    }

    /// The ConfigMaps on the hub.
    pub fn sources(&self) -> Objects {
        self.on_hub("v1", "ConfigMap")
    }

    /// A ConfigMap for the hub, not yet created.
    pub fn config_map(&self, name: &str, data: Value) -> Value {
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": self.ns}, "data": data})
    }

    /// A Secret of the resource-set type with the key `payload`, not yet created.
    pub fn secret(&self, name: &str, payload: &str) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": name, "namespace": self.ns},
            "type": SECRET_TYPE,
            "stringData": {"payload": payload},
        })
    }

    /// Creates or changes a ConfigMap with the key `payload`.
    #[track_caller]
    pub fn put_source(&self, name: &str, payload: &str) {
        self.hub().apply(&self.config_map(name, json!({"payload": payload}))).unwrap();
    }

    /// Creates or changes a ConfigMap that holds a marker of the same name.
    #[track_caller]
    pub fn put_marker(&self, name: &str, value: &str) {
        self.put_source(name, &self.marker(name, value));
    }

    /// A set for all of the scene's Clusters, not yet created. A source is `name` or `Secret/name`.
    pub fn set(&self, name: &str, sources: &[&str]) -> Value {
        self.capi.set(&self.ns, name, &json!({"fleet": "all"}), sources)
    }

    /// As [`Self::set`], without the label that opts in.
    pub fn unmanaged_set(&self, name: &str, sources: &[&str]) -> Value {
        let mut set = self.set(name, sources);
        set["metadata"]["labels"] = json!({});
        set
    }

    /// Creates a set with the default strategy, `ApplyOnce`.
    #[track_caller]
    pub fn apply_once(&self, name: &str, sources: &[&str]) -> Value {
        self.hub().create(&self.set(name, sources)).unwrap()
    }

    /// Creates a set with the strategy `Reconcile`.
    #[track_caller]
    pub fn reconcile(&self, name: &str, sources: &[&str]) -> Value {
        let mut set = self.set(name, sources);
        set["spec"]["strategy"] = json!("Reconcile");
        self.hub().create(&set).unwrap()
    }

    /// A Binding as Cluster API would write it, not yet created.
    pub fn binding(&self, cluster: &str, bindings: Value) -> Value {
        json!({
            "apiVersion": self.capi.addons(),
            "kind": "ClusterResourceSetBinding",
            "metadata": {"name": cluster, "namespace": self.ns},
            "spec": {"clusterName": cluster, "bindings": bindings},
        })
    }

    /// Waits until the set's current generation is applied to this many clusters, which are all that match.
    #[track_caller]
    pub fn wait_applied(&self, name: &str, clusters: usize) -> Value {
        let count = format!("Applied to {clusters} of {clusters} cluster");
        self.sets().wait(name, &format!("is {count:?}"), |set| {
            let condition = self.capi.condition(set);
            condition["status"] == "True"
                && condition["message"].as_str().is_some_and(|message| message.starts_with(&count))
                && set["status"]["observedGeneration"] == set["metadata"]["generation"]
        })
    }

    /// Waits until the set's condition is False with a message that holds every one of `parts`.
    #[track_caller]
    pub fn wait_false(&self, name: &str, parts: &[&str]) -> Value {
        self.sets().wait(name, &format!("is not applied, and mentions {parts:?}"), |set| {
            let condition = self.capi.condition(set);
            let message = condition["message"].as_str().unwrap_or_default();
            condition["status"] == "False" && parts.iter().all(|part| message.contains(part))
        })
    }

    /// As [`Self::wait_false`], and with this reason in the old shape of the condition.
    #[track_caller]
    pub fn wait_reason(&self, name: &str, old_reason: &str, parts: &[&str]) -> Value {
        self.sets().wait(name, &format!("is False for {old_reason}, and mentions {parts:?}"), |set| {
            let condition = self.capi.old_condition(set);
            let message = condition["message"].as_str().unwrap_or_default();
            (condition["status"] == "False" && condition["reason"] == old_reason)
                && parts.iter().all(|part| message.contains(part))
        })
    }

    /// Sends a new set through one cluster, so that earlier changes have been reconciled too.
    ///
    /// It writes outside this namespace in the member. On the hub it writes the Binding and objects named `sentinel-…`.
    #[track_caller]
    pub fn settle(&self, cluster: &str) {
        let name = unique("sentinel");
        self.put_source(&name, &self.marker(&name, "").replace(&self.ns, "default"));
        self.hub().create(&self.capi.set(&self.ns, &name, &json!({"name": cluster}), &[&name])).unwrap();
        self.wait_applied(&name, 1);
    }
}

/// A Binding's entry for one source of one set, or null.
pub fn entry<'a>(binding: &'a Value, set: &str, source: &str) -> &'a Value {
    let set = items(&binding["spec"]["bindings"]).find(|entry| entry["clusterResourceSetName"] == set);
    set.and_then(|set| items(&set["resources"]).find(|entry| entry["name"] == source)).unwrap_or(&Value::Null)
}

/// The names of the sets that a Binding has entries for, sorted.
pub fn sets_in(binding: &Value) -> Vec<&str> {
    sorted(&binding["spec"]["bindings"], "clusterResourceSetName")
}

/// A plain owner reference to a stored object.
pub fn reference_to(owner: &Value) -> Value {
    let name = &owner["metadata"]["name"];
    let uid = &owner["metadata"]["uid"];
    json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid})
}

/// The names of an object's owners, sorted.
pub fn owners(object: &Value) -> Vec<&str> {
    sorted(&object["metadata"]["ownerReferences"], "name")
}

fn sorted<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    let mut names: Vec<_> = items(list).filter_map(|item| item[field].as_str()).collect();
    names.sort_unstable();
    names
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
