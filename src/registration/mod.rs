//! Which requests the API server sends to the webhooks, and keeping it so.

pub mod addons;
pub mod child_sync;
pub mod cleanup;
pub mod deliveries;
mod entry;
mod installation;
mod keeper;
pub mod members;
pub mod resource_sets;
mod trust;

pub use entry::{Entry, NamedKindEntries, Phase};
pub use installation::{Configuration, Installation};
pub use keeper::{Address, Duty, Registration, Trust};
pub use trust::stored_entries;
