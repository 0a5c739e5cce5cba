//! Admission webhooks and controllers for multi-cluster Kubernetes hubs.
//!
//! The product is the `hubtender` binary. `docs/architecture.md` lists the modules, and which may import which. A test
//! in `layout` checks those imports.

mod admission;
mod api;
mod apply;
mod cli;
mod clusters;
mod controllers;
mod delivery;
#[cfg(fuzzing)]
pub mod fuzzing;
#[cfg(all(test, not(fuzzing)))]
mod fuzzing;
#[cfg(test)]
mod layout;
mod registration;
mod resource_set;
mod rules;
mod runtime;
mod server;
mod sources;
mod tls;
mod view;
mod web;

pub use cli::main;

/// Takes a ChildSync's decisions in Rust, where expressions do not suffice.
pub mod child_sync {
    pub use crate::{
        cli::main_with,
        rules::child_sync::decisions::{Decisions, Error, Parent},
    };
}
