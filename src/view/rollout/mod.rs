//! The progress, the history and the revisions of one Delivery's rollout.

mod handle;
mod history;
mod holds;
mod pipeline;
pub mod requests;
mod revisions;
mod status;

pub use self::{
    handle::DeliveryHandle,
    history::{History, StoredRevision},
    holds::Holds,
    pipeline::{Pipeline, Step},
    revisions::{Named, PartAction, PartChange, RevisionDiff, ShownRevision},
    status::{Phase, RolloutStatus, Stage, is_behind},
};
