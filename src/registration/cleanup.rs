//! The entry for CleanupPolicies.

use super::{Entry, Phase, entry::SPEC_CHANGED};
use crate::api::{CustomKind, cleanup_policy::CLEANUP_POLICY};

/// Fails closed: it is the only check of the author's rights.
pub fn validate_policy() -> Entry {
    let CustomKind { group, kind, plural } = CLEANUP_POLICY;
    Entry { fails_closed: true, ..Entry::new(Phase::Validate, kind, group, plural) }.only_if(SPEC_CHANGED)
}
