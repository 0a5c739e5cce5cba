//! Our resource types, and the fields we use of upstream's.

pub mod capi;
pub mod condition;
pub mod kind;
pub mod marks;
pub mod object;
pub mod selector;

pub use kind::{CustomKind, Kind};
pub use object::{Key, Metadata, Object, OwnerReference};

/// Our own CRDs, never upstream's.
pub fn definitions() -> Vec<k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition>
{
    vec![]
}
