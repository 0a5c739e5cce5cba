//! What a user can ask of a Delivery: approve, pause, resume and roll back. The commands and the pages share it.
//!
//! A request is one annotation. It is written with the resourceVersion that it was worked out from.

mod pause;
mod proposal;
mod prune;
mod request;
mod revision;

pub use self::{
    pause::pause,
    proposal::{Action, Proposal},
    prune::PruneDecision,
    request::{CHANGED, CONFLICT_RETRIES, Request},
    revision::Rollout,
};
