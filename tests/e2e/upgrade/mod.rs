//! An upgrade from the last release to today's binary. `make test-upgrade` runs it, and `make test` skips it.
//!
//! The release serves sets, Deliveries and ChildSyncs, and is then replaced. That happens once, in [`swap`]. Each test
//! then looks at what the swap wrote, or carries on with objects of its own from the state that the release stored.

mod child_syncs;
mod deliveries;
mod fleet;
mod quiet;
mod release;
mod sets;
mod swap;
