//! Labels and annotations that hubtender reads or stores. Their names and values are a stored format.

/// Label: `"true"` hands a ClusterResourceSet to hubtender.
pub const MANAGED: &str = "hubtender.dev/managed";
/// Label: the UID of the object that this one exists for.
pub const PARENT_UID: &str = "hubtender.dev/parent-uid";
/// Annotation: the user's pause, for tools that will not overwrite our handover value.
pub const PAUSED: &str = "hubtender.dev/paused";
/// Annotation: the UID of a member's `kube-system` namespace.
pub const CLUSTER_IDENTITY: &str = "hubtender.dev/cluster-identity";
/// Annotation on a Binding: the sets, separated by commas, whose entry hubtender began rather than inherited.
pub const OWN_SETS: &str = "hubtender.dev/own-sets";
/// Annotation: the version of whatever hubtender stores in this object.
pub const FORMAT: &str = "hubtender.dev/format";
/// Annotation on the Member of a Cluster API Cluster: what it has from that Cluster, as versioned JSON.
pub const MIRRORED: &str = "hubtender.dev/mirrored";
/// Annotation on an installation's Lease: its replicas must do nothing.
pub const UNINSTALLED: &str = "hubtender.dev/uninstalled";
/// The value of Cluster API's pause annotation that marks a handover rather than a user's pause.
pub const HANDOVER: &str = "hubtender";
