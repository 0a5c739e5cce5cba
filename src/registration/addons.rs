//! The entry for ManagedClusterAddOns.

use super::{Entry, Phase};
use crate::{api::ocm::ADDON, rules::addon::LONGEST_NAME};

/// Only names that earn a warning reach us, so other add-on writes never wait on this process.
pub fn validate_addon() -> Entry {
    Entry::new(Phase::Validate, ADDON.kind, ADDON.group, ADDON.plural)
        .only_if(format!("size(object.metadata.name) > {LONGEST_NAME}"))
}
