//! The parts of Open Cluster Management that hubtender uses.

use super::CustomKind;

pub const MANAGED_CLUSTER: CustomKind =
    CustomKind { group: "cluster.open-cluster-management.io", kind: "ManagedCluster", plural: "managedclusters" };
pub const ADDON: CustomKind = CustomKind {
    group: "addon.open-cluster-management.io",
    kind: "ManagedClusterAddOn",
    plural: "managedclusteraddons",
};

/// The condition that says whether an add-on works.
pub const ADDON_AVAILABLE: &str = "Available";
