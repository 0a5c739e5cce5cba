//! The entry for ManagedClusterAddOns.

use super::{Entry, Phase};
use crate::{api::ocm::ADDON, rules::addon::LONGEST_NAME};

/// Matches only names that get a warning, so other writes to add-ons never wait for hubtender.
pub fn validate_addon() -> Entry {
    Entry::new(Phase::Validate, ADDON.kind, ADDON.group, ADDON.plural)
        .only_if(format!("size(object.metadata.name) > {LONGEST_NAME}"))
}
