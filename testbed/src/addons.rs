//! Open Cluster Management's clusters and add-ons.

use serde_json::{Value, json};

use crate::{Api, ApiError, Objects};

/// What an add-on's name follows in its label's key.
pub const PREFIX: &str = "feature.open-cluster-management.io/addon-";
const CLUSTERS: &str = "cluster.open-cluster-management.io/v1";
const ADDONS: &str = "addon.open-cluster-management.io/v1alpha1";

/// The ManagedClusters.
pub fn clusters(hub: &Api) -> Objects {
    hub.objects(CLUSTERS, "ManagedCluster")
}

/// The add-ons of one cluster.
pub fn of(hub: &Api, cluster: &str) -> Objects {
    hub.objects(ADDONS, "ManagedClusterAddOn").within(cluster)
}

/// Creates a ManagedCluster with no conditions. Its add-ons need a namespace of the same name.
pub fn create_cluster(hub: &Api, name: &str, labels: &Value) -> Result<Value, ApiError> {
    let metadata = json!({"name": name, "labels": labels});
    let spec = json!({"hubAcceptsClient": true});
    hub.create(&json!({"apiVersion": CLUSTERS, "kind": "ManagedCluster", "metadata": metadata, "spec": spec}))
}

/// Creates an add-on with no conditions.
pub fn create(hub: &Api, cluster: &str, name: &str) -> Result<Value, ApiError> {
    let metadata = json!({"name": name, "namespace": cluster});
    hub.create(&json!({"apiVersion": ADDONS, "kind": "ManagedClusterAddOn", "metadata": metadata, "spec": {}}))
}

/// A status that holds one condition.
pub fn status(condition: &str, status: &str) -> Value {
    json!({"conditions": [{
        "type": condition,
        "status": status,
        "reason": "LeaseChecked",
        "message": "The agent's lease was checked.",
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    }]})
}

/// Sets an add-on's `Available` condition, as its agent's lease would.
pub fn set_available(hub: &Api, cluster: &str, name: &str, available: &str) -> Result<Value, ApiError> {
    of(hub, cluster).patch_status(name, &status("Available", available))
}

/// A ManagedCluster's add-on labels, by add-on name.
pub fn labels(cluster: &Value) -> Value {
    let all = cluster["metadata"]["labels"].as_object().into_iter().flatten();
    all.filter_map(|(key, value)| Some((key.strip_prefix(PREFIX)?, value.clone()))).collect()
}
