//! Resource types: hubtender's own, and the fields that it uses of other projects'. No I/O.

pub mod capi;
pub mod child_sync;
pub mod cleanup_policy;
pub mod cluster_profile;
pub mod condition;
pub mod customization;
pub mod delivery;
pub mod fleet;
pub mod head;
pub mod kind;
pub mod marks;
pub mod member;
pub mod nested;
pub mod object;
pub mod ocm;
mod reason;
#[cfg(test)]
mod released;
mod report;
mod rollout;
pub mod secret;
pub mod selector;
pub mod source;
mod version;
pub mod window;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

pub use kind::{CustomKind, Kind};
pub use object::{Key, LAST_APPLIED, Metadata, Object, OwnerReference, ShapeError, non_empty};

/// Our own CRDs, never upstream's.
pub fn definitions() -> Vec<CustomResourceDefinition> {
    vec![
        child_sync::ChildSync::crd(),
        cleanup_policy::CleanupPolicy::crd(),
        delivery::Delivery::crd(),
        member::Member::crd(),
    ]
}
