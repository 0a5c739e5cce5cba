//! What is known about Helm charts without running Helm.

pub mod chart;
pub mod errors;
pub mod hooks;
pub mod options;
pub mod repeatable;
pub mod traits;
pub mod values;
pub mod volatile;

/// Annotation: `keep` means that Helm never deletes the object.
pub const RESOURCE_POLICY: &str = "helm.sh/resource-policy";

/// Whether these annotations have Helm's `keep`.
pub fn is_kept(annotations: &serde_json::Value) -> bool {
    annotations[RESOURCE_POLICY].as_str().is_some_and(is_keep)
}

pub fn is_keep(resource_policy: &str) -> bool {
    resource_policy.trim().eq_ignore_ascii_case("keep")
}
