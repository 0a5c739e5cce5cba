//! The commands other than `run`.

mod changes;
mod check;
mod diff;
mod doctor;
mod habits;
mod import;
mod member_add;
mod reading;
mod rollout;
mod status;
mod terminating;
mod why;
