//! The progress and the history of one Delivery's rollout.

pub mod history;
pub mod status;
