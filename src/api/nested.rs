//! The parts of Cluster API's nested provider that hubtender uses, and the fields of a Cluster that lead to them.

use serde::Deserialize;

use super::{CustomKind, kind::group_of};

pub const NESTED_CLUSTER: CustomKind =
    CustomKind { group: "infrastructure.cluster.x-k8s.io", kind: "NestedCluster", plural: "nestedclusters" };
pub const CONTROL_PLANE: CustomKind =
    CustomKind { group: "controlplane.cluster.x-k8s.io", kind: "NestedControlPlane", plural: "nestedcontrolplanes" };

/// Annotation on an infrastructure cluster whose readiness someone else sets.
pub const MANAGED_BY: &str = "cluster.x-k8s.io/managed-by";

/// The status of a NestedControlPlane. A NestedCluster's has only `ready`.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    pub ready: bool,
    pub initialized: bool,
    pub failure_message: String,
}

/// The spec of a Cluster. A NestedCluster's has only the endpoint.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Spec {
    pub control_plane_ref: Reference,
    pub control_plane_endpoint: Endpoint,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Endpoint {
    pub host: String,
}

/// v1beta1 has `apiVersion` and `namespace`; v1beta2 has `apiGroup` instead.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Reference {
    api_version: String,
    api_group: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl Reference {
    pub fn group(&self) -> &str {
        if self.api_group.is_empty() { group_of(&self.api_version) } else { &self.api_group }
    }
}
