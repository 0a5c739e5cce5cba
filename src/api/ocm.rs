//! The parts of Open Cluster Management that hubtender uses.

use schemars::JsonSchema;
use serde::Serialize;

use super::{CustomKind, reason::display_reasons};

pub const MANAGED_CLUSTER: CustomKind =
    CustomKind { group: "cluster.open-cluster-management.io", kind: "ManagedCluster", plural: "managedclusters" };
pub const ADDON: CustomKind = CustomKind {
    group: "addon.open-cluster-management.io",
    kind: "ManagedClusterAddOn",
    plural: "managedclusteraddons",
};

/// The condition that says whether an add-on works.
pub const ADDON_AVAILABLE: &str = "Available";

/// The reason of an Event about a ManagedCluster's add-on labels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub enum AddOnEventReason {
    AddOnLabelsFailed,
    AddOnNameTooLong,
}

display_reasons!(AddOnEventReason);
