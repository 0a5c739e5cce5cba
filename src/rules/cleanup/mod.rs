//! What a CleanupPolicy may say, and which finalizers it removes after an owner is deleted.
//!
//! A [`Rule`] is a validated policy. A [`Claim`] is that policy rendered for one owner: the objects that count as
//! the owner's. A [`Planner`] decides whether an owner is leaving, and when its wait ends.
//!
//! A policy that would give the same objects to every owner is refused. Other overlaps show only in the owners
//! themselves, so the controller also renders the claims of the owners that stay, and leaves their objects alone.

mod built_in;
mod claim;
pub mod messages;
mod namespace;
mod planner;
mod rule;
mod selector;
#[cfg(test)]
mod tests;
mod validate;

pub use self::{
    built_in::{DEFAULT_FLEET_WAIT, FLEET, fleet},
    claim::Claim,
    planner::{Departure, InvalidPolicy, Planner, group_kind},
    rule::Rule,
    validate::Scopes,
};
