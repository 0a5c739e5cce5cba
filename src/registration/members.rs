//! The entry for Members.

use super::{Entry, Phase, entry::SPEC_CHANGED};
use crate::{api::member::MEMBER, rules::watch_scope::WatchScope};

/// Fails closed, because it is what keeps a user from using a Secret that they may not read.
pub fn validate(scope: &WatchScope) -> Entry {
    let entry = Entry::new(Phase::Validate, MEMBER.kind, MEMBER.group, MEMBER.plural);
    Entry { fails_closed: true, ..entry }.in_namespaces_of(scope).only_if(SPEC_CHANGED)
}
