//! The entries for Deliveries.

use super::{Entry, Phase, entry::SPEC_CHANGED};
use crate::{api::delivery::DELIVERY, rules::watch_scope::WatchScope};

pub fn mutate(scope: &WatchScope) -> Entry {
    let entry = Entry::new(Phase::Mutate, DELIVERY.kind, DELIVERY.group, DELIVERY.plural);
    Entry { objects: scope.selector(), ..entry.in_namespaces_of(scope) }
}

pub fn validate(scope: &WatchScope) -> Entry {
    Entry { phase: Phase::Validate, fails_closed: true, ..mutate(scope) }.only_if(SPEC_CHANGED)
}
