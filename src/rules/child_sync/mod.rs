//! The rules of a ChildSync: what its spec may be, which objects are its parents and children, and what a child holds.
//!
//! A custom binary can supply its own [`decisions`]. [`desired`] checks their answers against the ChildSync's limits,
//! and [`ownership`] and [`plan`], which decide every delete, never consult them.

mod cycles;
pub mod decisions;
pub mod desired;
pub mod marks;
pub mod ownership;
pub mod patch;
pub mod plan;
mod rule;
mod templates;
mod validate;

pub use self::{
    rule::{Rule, active_spec, decisions_of, wants_child},
    validate::{validate, validate_change},
};

#[cfg(test)]
mod tests;
