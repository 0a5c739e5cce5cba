//! The entries for Deliveries.

use super::{Entry, Phase, entry::SPEC_CHANGED};
use crate::{api::delivery::DELIVERY, rules::resource_set::Share};

pub fn mutate(share: &Share) -> Entry {
    let entry = Entry::new(Phase::Mutate, DELIVERY.kind, DELIVERY.group, DELIVERY.plural);
    Entry { objects: share.selector(), ..entry.in_namespaces_of(share) }
}

pub fn validate(share: &Share) -> Entry {
    Entry { phase: Phase::Validate, fails_closed: true, ..mutate(share) }.only_if(SPEC_CHANGED)
}
