//! The rules that admission, the controllers and the CLI share.
//!
//! Nothing here does I/O or keeps state, so the same input gives the same result in all three.

pub mod access;
pub mod addon;
pub mod cause;
pub mod child_sync;
pub mod cleanup;
pub mod delivery;
pub mod duration;
pub mod escape;
pub mod expression;
pub mod footprint;
pub mod hash;
pub mod helm;
pub mod hooks;
pub mod manifest;
pub mod member;
pub mod names;
pub mod nested_readiness;
pub mod patch;
pub mod pruning;
pub mod remote;
pub mod resource_set;
pub mod schema;
pub mod selector;
pub mod source;
pub mod watch_scope;
pub mod windows;

/// Property tests replay the same cases on every run and leave no files behind.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(0x6875_6274), failure_persistence: None, ..Config::default() }
}
