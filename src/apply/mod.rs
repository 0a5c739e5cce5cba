//! Puts objects into a cluster: in order, in parallel, and touching only what the manifest owns.
//!
//! For Deliveries, a `revision` from the hub's `history` gets its `placement` in a member. `plan` compares that with
//! the member's `inventory` and what is `live`, and `prune` removes what is no longer wanted.

mod converge;
mod desired;
mod engine;
pub mod history;
pub mod inventory;
pub mod live;
mod order;
mod ownership;
pub mod placement;
pub mod plan;
pub mod preview;
pub mod prune;
pub mod revision;
pub mod sources;
mod three_way;

pub use converge::{Past, converge};
pub use desired::Desired;
pub use engine::{ApplyError, Mode, apply_all, in_waves};
