//! Which requests the API server sends to the webhooks, and keeping it so.

mod entry;
mod keeper;
pub mod resource_sets;

pub use entry::{Entry, NamedKindEntries, Phase};
pub use keeper::Registration;
