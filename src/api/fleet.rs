//! The parts of Fleet that hubtender uses.

use super::CustomKind;

pub const MEMBER_CLUSTER: CustomKind =
    CustomKind { group: "cluster.kubernetes-fleet.io", kind: "MemberCluster", plural: "memberclusters" };

pub const ENDPOINT_SLICE_IMPORT: CustomKind =
    CustomKind { group: "networking.fleet.azure.com", kind: "EndpointSliceImport", plural: "endpointsliceimports" };
