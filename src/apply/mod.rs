//! Applies objects to a cluster, for ClusterResourceSets, Deliveries and ChildSyncs alike: in dependency order, in
//! parallel, and touching only the fields that the manifest owns.

mod adoption;
pub mod allocation;
mod contradictions;
mod converge;
mod desired;
pub mod drift;
mod engine;
mod field_set;
pub mod fights;
pub mod filled;
pub mod ignored;
mod installers;
pub mod order;
pub mod ownership;
pub mod preview;
pub mod recreate;
pub mod removed_kind;
mod replace;
mod takeover;
mod three_way;
pub mod unknown_fields;

pub use converge::{converge, converge_ignoring};
pub use desired::Desired;
#[cfg(test)]
pub use desired::tests::desired;
pub use engine::{ApplyError, Mode, apply_all, in_waves};
pub use takeover::{EarlierWriter, may_drop_service_account};
