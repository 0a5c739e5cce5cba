//! Member: a cluster that the hub can reach.

use std::{collections::BTreeMap, fmt, sync::Arc};

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CustomKind, condition::Condition, reason::display_reasons, report::MemberDelivery, window::Window};

pub const MEMBER: CustomKind = CustomKind { group: "hubtender.dev", kind: "Member", plural: "members" };
/// The type of the condition that a Member with `labelsFrom` has.
pub const LABELS_COPIED: &str = "LabelsCopied";
pub const DEFAULT_INVENTORY_NAMESPACE: &str = "kube-system";

/// How to reach the cluster, and how it may be used.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "hubtender.dev",
    version = "v1alpha1",
    kind = "Member",
    namespaced,
    category = "hubtender",
    label("clusterctl.cluster.x-k8s.io", ""),
    status = "MemberStatus",
    doc = "A cluster that the hub can reach. Deleting a Member leaves everything in its cluster.",
    printcolumn = r#"{"name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type=='Ready')].status"}"#,
    printcolumn = r#"{"name": "State", "type": "string", "jsonPath": ".status.conditions[?(@.type=='Ready')].reason"}"#,
    printcolumn = r#"{"name": "Version", "type": "string", "jsonPath": ".status.version"}"#,
    printcolumn = r#"{"name": "Paused", "type": "boolean", "jsonPath": ".spec.paused"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name": "Expires", "type": "string", "priority": 1, "jsonPath": ".status.credentialExpiresAt"}"#,
    printcolumn = r#"{"name": "Message", "type": "string", "priority": 1, "jsonPath": ".status.conditions[?(@.type=='Ready')].message"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct MemberSpec {
    /// The Secret, in the Member's namespace, that holds the kubeconfig. The Member's author must be able to get it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kubeconfig_secret_ref: Option<SecretKeyRef>,
    /// A server and a way to log in to it, in place of kubeconfigSecretRef.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub access: Option<MemberAccess>,
    /// Copies labels from the cluster's ManagedCluster or MemberCluster. The Member's own labels win.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub labels_from: Option<LabelsFrom>,
    /// Binds every Delivery to this account in the cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service_account: Option<ServiceAccountRef>,
    /// The namespace in the cluster that holds the inventories. The default is --inventory-namespace. A change moves them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub inventory_namespace: Option<String>,
    /// The cluster takes a new revision only while one of these is open, and one of its stage's. The default is always.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub windows: Vec<Window>,
    /// While true, nothing is written to or deleted from the cluster.
    #[serde(default)]
    pub paused: bool,
}

/// One key of a Secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SecretKeyRef {
    /// The Secret's name.
    pub name: String,
    /// The key that holds the kubeconfig.
    #[serde(default = "default_key")]
    pub key: String,
}

fn default_key() -> String {
    "value".into()
}

/// A server, with either tokenSecretRef or provider.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MemberAccess {
    /// The API server's https:// URL. It may have a path.
    pub server: String,
    /// The CA that signs the server's certificate: PEM in base64, as in a kubeconfig. The default is the public CAs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ca_data: Option<String>,
    /// The Secret, in the Member's namespace, that holds a bearer token. The Member's author must be able to get it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token_secret_ref: Option<TokenSecretRef>,
    /// A credential plugin that --access-providers offers to this namespace and server.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider: Option<String>,
    /// The cluster's name for the provider.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_name: Option<String>,
}

/// The key of a Secret that holds a token.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct TokenSecretRef {
    /// The Secret's name.
    pub name: String,
    /// The key that holds the token.
    #[serde(default = "default_token_key")]
    pub key: String,
}

fn default_token_key() -> String {
    "token".into()
}

/// An object to copy labels from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LabelsFrom {
    /// ManagedCluster (Open Cluster Management) or MemberCluster (Fleet).
    pub kind: LabelSource,
    /// The object's name.
    pub name: String,
    /// Only labels whose key starts with one of these are copied.
    #[schemars(length(min = 1, max = 32))]
    pub prefixes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum LabelSource {
    ManagedCluster,
    MemberCluster,
}

/// A ServiceAccount in the member cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ServiceAccountRef {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
}

/// The form of the `service-account` annotation.
impl fmt::Display for ServiceAccountRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// What was last seen of the cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MemberStatus {
    /// Ready is True while the cluster answers. LabelsCopied is there if labelsFrom is set.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The Kubernetes version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The UID of the cluster's kube-system namespace. Only a change here means a new cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity: Option<String>,
    /// When the client certificate or token expires, if it says so. A provider's token counts only while it cannot be
    /// renewed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub credential_expires_at: Option<String>,
    /// The service-account annotation of its Cluster or ClusterProfile, when that last agreed with spec.serviceAccount.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mirrored_service_account: Option<String>,
    /// The UID of the object that had that annotation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mirrored_from: Option<String>,
    /// The labels that selectors see: the copied ones, and the Member's own.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// The labels last read through labelsFrom. Absent until the first successful read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copied_labels: Option<BTreeMap<String, String>>,
    /// How each Delivery fares in the cluster, by the Delivery's name, or its namespace/name if that is another namespace.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub deliveries: BTreeMap<String, Arc<MemberDelivery>>,
    /// The namespace in the cluster that holds the inventories now, by hub name. Without an entry, it is kube-system.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub inventory_namespaces: BTreeMap<String, String>,
    /// The inventories in the cluster whose Delivery is not in this namespace, as after a move that left it behind.
    /// Nothing repairs or prunes their objects.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unserved_inventories: Vec<UnservedInventory>,
}

/// An inventory that no Delivery serves.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct UnservedInventory {
    /// The hub name that it was written under.
    pub hub: String,
    /// The name of the Delivery that wrote it.
    pub delivery: String,
    /// The name of its Secret in the cluster.
    pub secret: String,
    /// That Secret's namespace, unless it is kube-system.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
}

/// The reason of a Member's Ready condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum MemberReason {
    Reachable,
    NoKubeconfig,
    BadKubeconfig,
    AccessRefused,
    ProviderFailed,
    Unauthorized,
    Unreachable,
}

impl MemberReason {
    /// `None` for a reason that this version does not know.
    pub fn parse(reason: &str) -> Option<Self> {
        serde_json::from_value(reason.into()).ok()
    }
}

/// The reason of a Member's LabelsCopied condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub enum LabelsReason {
    Copied,
    SourceUnreadable,
}

/// The reason of an Event on a Cluster or a ClusterProfile about its Member.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub enum MemberEventReason {
    MemberNameTaken,
    MemberNotWritten,
    BadServiceAccount,
    BindingNotRecorded,
    NoAccessProvider,
}

display_reasons!(MemberReason, LabelsReason, MemberEventReason);
