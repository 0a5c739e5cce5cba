//! What every controller is started with.

use super::settings::Settings;
use crate::{
    clusters::Pool,
    registration::NamedKindEntries,
    runtime::{Catalog, Client, events::Events},
};

pub struct Context {
    pub hub: Client,
    pub catalog: Catalog,
    pub pool: Pool,
    pub events: Events,
    pub settings: Settings,
    pub named_kind_entries: NamedKindEntries,
}
