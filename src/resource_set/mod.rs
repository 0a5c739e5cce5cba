//! Cluster API's ClusterResourceSets and their Bindings, for the controller and the commands.
//!
//! A set lists ConfigMaps and Secrets, its sources, and selects Clusters. Each Cluster has one
//! ClusterResourceSetBinding, which records the sources that each set has applied to it.

mod binding;
pub mod condition;
pub mod deletion;
pub mod owner_references;
pub mod plan;
mod set;
mod update;

pub use binding::Binding;
pub use set::{ResourceSet, SourceState};
pub use update::update_binding;
