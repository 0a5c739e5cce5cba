//! Which requests the API server sends to the webhooks, and keeping it so.

pub mod addons;
mod entry;
mod keeper;
pub mod members;
pub mod resource_sets;

pub use entry::{Entry, NamedKindEntries, Phase};
pub use keeper::Registration;
