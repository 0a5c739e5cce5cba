//! What users of a release rely on: additions pass, and removals fail.
//!
//! Each test collects facts from today's binary or chart, and [`testbed::pins`] compares them with `tests/released/`.

mod cleanup;
mod command_line;
mod fleet;
mod json_output;
mod library;
mod schemas;
mod service;
mod values;

pub use service::webhook_entries;
