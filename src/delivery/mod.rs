//! What a Delivery stores, and what it does in one member. The controller and the commands share all of it.

pub mod history;
pub mod inventory;
pub mod live;
pub mod placement;
pub mod plan;
pub mod preview;
pub mod prune;
pub mod revision;
pub mod rollback;
