//! The commands other than `run`.

mod check;
mod conventions;
pub mod delivery_helpers;
mod diff;
mod doctor;
mod import;
mod member_add;
mod member_import;
mod roles;
pub mod rollout;
mod status;
pub mod status_helpers;
mod terminating;
mod why;
