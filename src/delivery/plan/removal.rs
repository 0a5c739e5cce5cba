//! The part of a plan that takes objects out of a Delivery.

use crate::delivery::{findings::Findings, inventory::Entry};

/// Entries that are no longer wanted. [`prune::plan`](crate::delivery::prune::plan) decides about each of their
/// objects.
#[derive(Debug)]
pub struct Removal {
    pub entries: Vec<Entry>,
    /// If false, the entries go and their objects stay in the cluster.
    pub deletes: bool,
    /// The revision that an approval of these deletes must name.
    pub revision: String,
    /// Set while nothing may be deleted yet, with what there is to report about that.
    pub postponed: Option<Findings>,
}
