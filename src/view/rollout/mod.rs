//! The progress and the history of one Delivery's rollout.

mod handle;
mod history;
mod status;

pub use self::{
    handle::DeliveryHandle,
    history::History,
    status::{Phase, RolloutStatus, Stage},
};
