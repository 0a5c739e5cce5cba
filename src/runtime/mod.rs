//! What every controller stands on: a bounded client, shared watches, the runner, discovery, events and metrics.
//!
//! Everything here stops when its handle or future is dropped, so dropping a controller ends its work.

pub mod access;
pub mod blocking;
mod bounds;
pub mod catalog;
pub mod client;
pub mod discovery;
pub mod election;
pub mod error;
pub mod events;
pub mod listeners;
pub mod metrics;
pub mod queue;
pub mod runner;
mod status;
mod store;
mod sync;
pub mod transport;
pub mod watch;

pub use catalog::{Catalog, Served};
pub use client::{Client, ClusterType};
pub use error::ApiError;
pub use queue::Queue;
pub use runner::{Backoff, Outcome, Runner};
pub use status::write_status;
pub use watch::{Change, Watch, WatchEvent, WatchSpec};
