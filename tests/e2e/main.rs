//! Black-box tests of the `hubtender` binary against real API servers.
//!
//! This is the only integration test binary, so that the servers start once. Add a module per feature, and begin each
//! test with a [`world::Scene`].

mod addon_labels;
mod admission;
mod child_sync;
mod cleanup;
mod cli;
mod deliveries;
mod faults;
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
mod upgrade;
mod world;
