//! What a Delivery stores, and what it does in one member. The controller and the commands share all of it.
//!
//! The hub keeps a [`history`] of [`revision`]s, and each member keeps an [`inventory`] of what it has received.
//! [`plan`] compares the [`desired`] state with that inventory and with what was [`observed`] in the member. It does no
//! I/O. [`write`] and [`prune`] carry its plans out, and [`preview`] tries them by dry run.

pub mod approval;
pub mod cache;
pub mod cluster_version;
pub mod dependents;
pub mod desired;
pub mod findings;
#[cfg(test)]
pub mod fixtures;
pub mod history;
pub mod inventory;
pub mod inventory_decoder;
pub mod live;
pub mod members;
pub mod notes;
pub mod observed;
pub mod parts;
pub mod plan;
pub mod preview;
pub mod prune;
pub mod release;
pub mod releases;
pub mod resolve;
pub mod revision;
pub mod rights;
pub mod rollback;
mod stored_form;
pub mod unknown;
pub mod versions;
pub mod windows;
pub mod write;
