//! Puts objects into a cluster: in order, in parallel, and touching only what the manifest owns.

mod converge;
mod desired;
mod engine;
mod order;
mod ownership;
pub mod sources;
mod three_way;

pub use converge::converge;
pub use desired::Desired;
pub use engine::{ApplyError, Mode, apply_all};
