//! CleanupPolicy: removes the finalizers that a deleted owner left stuck. The fields' comments become the CRD's text.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CustomKind, condition::Condition, reason::display_reasons, selector::Selector};

pub const CLEANUP_POLICY: CustomKind =
    CustomKind { group: "hubtender.dev", kind: "CleanupPolicy", plural: "cleanuppolicies" };

/// Whose departure to wait for, and which finalizers to remove then.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "hubtender.dev",
    version = "v1alpha1",
    kind = "CleanupPolicy",
    plural = "cleanuppolicies",
    category = "hubtender",
    status = "CleanupPolicyStatus",
    doc = "Removes finalizers from what a departed owner left stuck. One named fleet replaces the built-in Fleet rule.",
    printcolumn = r#"{"name": "Owner", "type": "string", "jsonPath": ".spec.owner.kind"}"#,
    printcolumn = r#"{"name": "After", "type": "string", "jsonPath": ".spec.after"}"#,
    printcolumn = r#"{"name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type=='Ready')].status"}"#,
    printcolumn = r#"{"name": "State", "type": "string", "jsonPath": ".status.conditions[?(@.type=='Ready')].reason"}"#,
    printcolumn = r#"{"name": "Pending", "type": "integer", "jsonPath": ".status.pendingCount"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name": "Message", "type": "string", "priority": 1, "jsonPath": ".status.conditions[?(@.type=='Ready')].message"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct CleanupPolicySpec {
    /// The kind whose deletion starts the wait. The policy's author must be able to list it.
    pub owner: OwnerKind,
    /// How long an owner must have been deleting, counted from its deletionTimestamp.
    #[serde(default = "default_after")]
    pub after: String,
    /// Where the targets are. Expressions see `owner`. Defaults to the owner's own namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The key of a label whose value, on a namespace, is its owner's name. It identifies a terminating namespace
    /// whose owner is already gone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace_label: Option<String>,
    /// What to release. The policy's author must be able to patch these kinds.
    #[schemars(length(min = 1, max = 16))]
    pub targets: Vec<Target>,
    /// While true, status and Events say what would be removed, and nothing is.
    #[serde(default)]
    pub dry_run: bool,
}

fn default_after() -> String {
    "15m".into()
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OwnerKind {
    /// The group and version that expressions see the owner in.
    pub api_version: String,
    /// The owner's kind.
    pub kind: String,
}

/// Objects of one kind, and the finalizers to remove from them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Target {
    /// The group and a served version. A custom resource is patched through the version that the hub stores.
    pub api_version: String,
    /// The targets' kind.
    pub kind: String,
    /// The finalizers to remove. "*" is every one but `orphan`, which keeps dependents alive and must be named.
    #[schemars(length(min = 1, max = 32))]
    pub finalizers: Vec<String>,
    /// Also release objects that are not themselves terminating.
    #[serde(default)]
    pub include_live: bool,
    /// Only objects with an owner reference to the owner's UID.
    #[serde(default)]
    pub owned_by: bool,
    /// Only objects with these labels. Values may hold expressions, which see `owner`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<Selector>,
}

/// Who is leaving, and what stands in the way.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct CleanupPolicyStatus {
    /// Ready is True while the policy is in force and nothing blocks it.
    pub conditions: Vec<Condition>,
    /// How many owners are leaving.
    pub pending_count: i64,
    /// The 100 of them with the earliest deadlines.
    pub pending: Vec<PendingOwner>,
    /// The rights that hubtender lacks for this policy.
    pub missing_permissions: Vec<String>,
}

/// An owner that is deleting, or is gone and has left a terminating namespace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PendingOwner {
    /// The owner's name.
    pub name: String,
    /// The owner's namespace, if it has one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// When finalizers start to be removed.
    pub deadline: String,
    /// Waiting, Releasing, Released, DryRun or Blocked.
    pub state: Progress,
    /// What blocks it, what was left alone, or what a dry run would remove.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Progress {
    Waiting,
    Releasing,
    Released,
    DryRun,
    Blocked,
}

/// The reason of a policy's Ready condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub enum PolicyReason {
    Active,
    DryRun,
    Invalid,
    UnknownKind,
    LookupFailed,
    MissingPermission,
    WatchFailed,
    Blocked,
}

impl PolicyReason {
    pub fn is_ready(self) -> bool {
        matches!(self, Self::Active | Self::DryRun)
    }
}

/// The reason of an Event about an owner that is leaving. The policy gets the same Event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub enum CleanupEventReason {
    CleanupScheduled,
    CleanupDryRun,
    CleanupSkipped,
    CleanupBlocked,
    FinalizersRemoved,
    FinalizersContested,
}

display_reasons!(Progress, PolicyReason, CleanupEventReason);
