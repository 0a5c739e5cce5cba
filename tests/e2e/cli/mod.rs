//! The commands other than `run`.

mod habits;
