//! Finds the members that hold a Delivery which their status does not name.
//!
//! A member is written to before that is reported, so a process that ends in between leaves only the inventory. Each
//! Member's inventories are therefore read once after a start, whether or not a Delivery selects it.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;

use super::{Fleet, Pair, board::Place, site::Connection};
use crate::{
    api::Key,
    delivery::inventory::{Inventory, Packed},
};

/// The Members that are still to be read, and whether that has been tried and has failed.
#[derive(Default)]
pub struct Surveys(Mutex<BTreeMap<Key, bool>>);

impl Surveys {
    pub fn is_due(&self, member: &Key) -> bool {
        self.0.lock().contains_key(member)
    }

    /// Whether a Member of the namespace has yet to answer or to fail.
    pub fn are_under_way(&self, namespace: &str) -> bool {
        let due = self.0.lock();
        let from_start = due.range(Key::new(namespace, "")..);
        from_start.take_while(|(key, _)| key.namespace == namespace).any(|(_, has_failed)| !has_failed)
    }
}

impl Pair {
    /// A survey attends its member as a Delivery with no name, and so shares the Deliveries' watch.
    pub fn survey(member: &Key) -> Self {
        Self { member: member.clone(), delivery: String::new() }
    }

    pub fn is_survey(&self) -> bool {
        self.delivery.is_empty()
    }
}

/// A revision is stored before it is delivered, so a namespace without one needs no survey.
pub fn begin(fleet: &Fleet) {
    let revisions = fleet.revisions.all();
    let namespaces: BTreeSet<_> = revisions.iter().map(|it| &it.metadata.namespace).collect();
    for known in namespaces.into_iter().flat_map(|namespace| fleet.members_in(namespace)) {
        let member = known.member.metadata().key();
        fleet.pair_queue.add(Pair::survey(&member));
        fleet.surveys.0.lock().insert(member, false);
    }
}

/// The site calls back whenever it is worth another try.
pub fn pass(fleet: &Fleet, pair: &Pair) {
    if let Some(known) = fleet.member(&pair.member).filter(|_| fleet.surveys.is_due(&pair.member)) {
        match fleet.attend(pair, known.member.kubeconfig()).connection() {
            Ok(Some(connection)) if connection.inventories.is_listed() => read(fleet, &pair.member, &connection),
            Ok(connection) if connection.as_ref().is_none_or(|it| it.inventories.error().is_none()) => return,
            // Without that right, no Delivery can be served there either.
            Ok(Some(connection)) if connection.inventories.error().is_some_and(|it| it.code() == Some(403)) => {}
            _ => {
                fleet.surveys.0.lock().insert(pair.member.clone(), true);
                return;
            }
        }
    }
    fleet.surveys.0.lock().remove(&pair.member);
    fleet.leave(pair);
}

fn read(fleet: &Fleet, member: &Key, connection: &Connection) {
    for secret in connection.inventories.all() {
        let Ok(Packed { owner, .. }) = secret.decode() else { continue };
        let Some(delivery) = owner.name_in(fleet.hub_name(), &member.namespace) else { continue };
        let pair = Pair { member: member.clone(), delivery: delivery.into() };
        let is_known = fleet
            .board
            .with(&pair.delivery_key(), |book| book.places.get(&member.name).is_some_and(Place::has_revision));
        // Another Member may lead to the same cluster.
        if is_known == Some(false) && Inventory::decode(&secret).is_ok_and(|it| it.member == member.name) {
            fleet.board.with(&pair.delivery_key(), |book| {
                let place = book.places.entry(member.name.clone()).or_default();
                (place.may_hold, place.is_unreported) = (true, true);
            });
            fleet.pair_queue.add(pair);
        }
    }
}
