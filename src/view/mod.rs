//! What `status`, `why`, `diff`, `rollout`, `doctor` and the pages show, as typed values.
//!
//! A view reads the hub, and `diff` and `why` also read members. None prints anything or parses arguments, so the
//! command line and the pages render the same values. The only write is a user's request on a Delivery.

pub mod advice;
pub mod diff;
pub mod doctor;
mod error;
pub mod events;
pub mod files;
pub mod finding;
pub mod fleet;
pub mod held;
pub mod lookup;
mod reach;
pub mod render;
pub mod review;
pub mod rollout;
mod unserved;
pub mod why;
pub mod wording;

pub use self::error::Error;
