//! The parts of Open Cluster Management that hubtender uses.

use super::CustomKind;

pub const MANAGED_CLUSTER: CustomKind =
    CustomKind { group: "cluster.open-cluster-management.io", kind: "ManagedCluster", plural: "managedclusters" };
