//! What every controller is started with.

use super::settings::Settings;
use crate::{
    clusters::Pool,
    registration::NamedKindEntries,
    runtime::{Catalog, Client, events::Events},
};

pub struct Context {
    pub hub: Client,
    /// The CRDs that the hub serves.
    pub catalog: Catalog,
    /// The connections to member clusters.
    pub pool: Pool,
    pub events: Events,
    pub settings: Settings,
    pub named_kind_entries: NamedKindEntries,
}
