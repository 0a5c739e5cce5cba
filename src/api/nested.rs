//! The parts of Cluster API's nested provider that hubtender uses, and the fields of a Cluster that lead to them.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::{CustomKind, kind::group_of, reason::display_reasons};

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
    #[serde(deserialize_with = "empty_as_none")]
    pub failure_message: Option<String>,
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
    #[serde(deserialize_with = "empty_as_none")]
    pub host: Option<String>,
}

/// A Cluster's `controlPlaneRef`. v1beta1 has `apiVersion` and `namespace`; v1beta2 has `apiGroup` instead.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Reference {
    api_version: String,
    #[serde(deserialize_with = "empty_as_none")]
    api_group: Option<String>,
    pub kind: String,
    #[serde(deserialize_with = "empty_as_none")]
    pub namespace: Option<String>,
    #[serde(deserialize_with = "empty_as_none")]
    pub name: Option<String>,
}

impl Reference {
    pub fn group(&self) -> &str {
        self.api_group.as_deref().unwrap_or_else(|| group_of(&self.api_version))
    }
}

/// The reason of an Event about a NestedCluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub enum NestedEventReason {
    Paused,
    WaitingForOwner,
    OwnerReplaced,
    OwnerDeleting,
    WaitingForControlPlaneRef,
    UnusableControlPlaneRef,
    WaitingForControlPlane,
    ControlPlaneFailed,
    WaitingForEndpoint,
    ReadinessFailed,
}

impl NestedEventReason {
    /// Whether someone must act. The other reasons are a normal wait.
    pub fn is_warning(self) -> bool {
        matches!(
            self,
            Self::OwnerReplaced
                | Self::UnusableControlPlaneRef
                | Self::ControlPlaneFailed
                | Self::WaitingForEndpoint
                | Self::ReadinessFailed
        )
    }
}

display_reasons!(NestedEventReason);

/// Go programs write an unset string as an empty one.
fn empty_as_none<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    Ok(Some(String::deserialize(input)?).filter(|text| !text.is_empty()))
}
