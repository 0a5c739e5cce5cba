//! Objects that several workloads put on a hub, all in one namespace.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testbed::capi::kubeconfig_secret;
use testbed::{ControlPlane, Simulator};

pub const API_VERSION: &str = "hubtender.dev/v1alpha1";
pub const NAMESPACE: &str = "default";

pub fn config_map(namespace: &str, name: &str) -> Value {
    let metadata = json!({"name": name, "namespace": namespace});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"value": "x".repeat(200)}})
}

/// A ConfigMap whose payload is `objects`.
pub fn source(name: &str, objects: &[Value]) -> Value {
    let mut source = config_map(NAMESPACE, name);
    source["data"]["value"] = json!(objects).to_string().into();
    source
}

/// A Delivery of the [`source`] of the same name to every Member.
pub fn delivery(name: &str) -> Value {
    let spec =
        json!({"memberSelector": {"matchLabels": {"fleet": "all"}}, "sources": [{"kind": "ConfigMap", "name": name}]});
    let metadata = json!({"name": name, "namespace": NAMESPACE});
    json!({"apiVersion": API_VERSION, "kind": "Delivery", "metadata": metadata, "spec": spec})
}

pub fn add_member(hub: &ControlPlane, name: &str, kubeconfig: &Value) -> Result<()> {
    hub.api().create(&kubeconfig_secret(NAMESPACE, name, kubeconfig))?;
    hub.api().create(&json!({
        "apiVersion": API_VERSION, "kind": "Member",
        "metadata": {"name": name, "namespace": NAMESPACE, "labels": {"fleet": "all"}},
        "spec": {"kubeconfigSecretRef": {"name": format!("{name}-kubeconfig")}},
    }))?;
    Ok(())
}

/// Fails if the service made a call that the members could not answer.
pub fn ensure_simulated(members: &Simulator) -> Result<()> {
    let unserved = members.unserved();
    ensure!(unserved.is_empty(), "{} calls were not simulated, such as {}", unserved.len(), unserved[0]);
    Ok(())
}
