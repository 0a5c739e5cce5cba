//! The commands other than `run`.

mod changes;
mod check;
mod diff;
mod habits;
mod import;
mod member_add;
mod rollout;
