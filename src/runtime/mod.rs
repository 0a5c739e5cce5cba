//! What every controller is built on: a client, shared watches, a work queue and its runner, Events and metrics.
//!
//! Everything here stops when its handle or future is dropped, so dropping a controller ends all its work.

pub mod access;
pub mod api_set;
mod apply_body;
pub mod blocking;
mod brake;
pub mod catalog;
pub mod client;
pub mod client_certificate;
mod connections;
mod corked;
mod dial;
pub mod discovery;
pub mod election;
pub mod error;
pub mod events;
mod http2;
pub mod interner;
mod limits;
pub mod listeners;
pub mod metrics;
mod objects;
mod paths;
pub mod queue;
mod reflector;
mod rest;
mod retry;
mod route;
pub mod runner;
mod status;
mod store;
pub mod transport;
mod warnings;
pub mod watch;
mod watch_spec;
mod workers;

pub use apply_body::{ConditionalApply, json_that_is_yaml};
pub use brake::Brake;
pub use catalog::{Catalog, Served};
pub use client::Client;
pub use connections::Lane;
pub use error::ApiError;
pub use queue::Queue;
pub use reflector::WatchEvent;
pub use rest::ClusterType;
pub use runner::{Backoff, Outcome, Runner};
pub use status::write_status;
pub use store::Change;
pub use warnings::Warnings;
pub use watch::Watch;
pub use watch_spec::WatchSpec;
