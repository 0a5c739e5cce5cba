//! Black-box tests of the `hubtender` binary against real API servers.
//!
//! This is the only integration test binary, so that the servers start once. Add a module per feature, and begin each
//! test with a [`world::Scene`].
//!
//! Tests start in alphabetical order, so give one that takes minutes a module whose name sorts early.

mod addon_labels;
mod admission;
mod chaos;
mod child_sync;
mod cleanup;
mod cli;
mod deliveries;
mod getting_started;
mod install;
mod limits;
mod members;
mod nested_readiness;
mod operations;
mod released;
mod resource_sets;
mod service;
mod simulator;
mod ui;
mod upgrade;
mod world;
