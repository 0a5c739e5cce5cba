//! The entry for Members.

use super::{Entry, Phase, entry::SPEC_CHANGED};
use crate::{api::member::MEMBER, rules::resource_set::Share};

/// Fails closed, because it is what keeps a user from using a Secret that they may not read.
pub fn validate(share: &Share) -> Entry {
    let entry = Entry::new(Phase::Validate, MEMBER.kind, MEMBER.group, MEMBER.plural);
    Entry { fails_closed: true, ..entry }.in_namespaces_of(share).only_if(SPEC_CHANGED)
}
