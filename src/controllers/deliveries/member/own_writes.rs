//! Spares a Delivery the reconcile that its own write of its inventory would cause, if the one that wrote left nothing to do.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::{clusters::Users, controllers::deliveries::exchange::MemberTask, runtime::Change};

/// By the name of each inventory whose Delivery is being reconciled.
#[derive(Default)]
pub struct OwnWrites(Mutex<BTreeMap<String, Seen>>);

#[derive(Debug, PartialEq, Eq)]
enum Seen {
    Nothing,
    /// The version after the last change that was announced.
    Version(String),
    Deletion,
}

/// Requeues the reconcile when it is dropped, if its inventory has changed meanwhile.
pub struct Expected<'a> {
    writes: &'a OwnWrites,
    name: String,
    users: &'a Users<MemberTask>,
    task: MemberTask,
    settled: Seen,
}

impl OwnWrites {
    pub fn expect<'a>(&'a self, name: String, users: &'a Users<MemberTask>, task: MemberTask) -> Expected<'a> {
        self.0.lock().insert(name.clone(), Seen::Nothing);
        Expected { writes: self, name, users, task, settled: Seen::Nothing }
    }

    /// Returns whether a running reconcile has taken on the requeue for this change.
    pub fn hold_back(&self, change: &Change) -> bool {
        let mut all = self.0.lock();
        let Some(seen) = all.get_mut(&change.key.name) else { return false };
        let now =
            change.new.as_ref().map_or(Seen::Deletion, |new| Seen::Version(new.metadata.resource_version.clone()));
        // Changes can be announced out of order, and another writer's must not be hidden behind our own.
        let is_later = match (&*seen, &now) {
            (Seen::Version(before), Seen::Version(after)) => (after.len(), after) > (before.len(), before),
            (before, _) => *before != Seen::Deletion,
        };
        if is_later {
            *seen = now;
        }
        is_later
    }
}

impl Expected<'_> {
    /// The reconcile has found nothing more to do for this `version` of the inventory.
    pub fn settle(mut self, version: &str) {
        self.settled = Seen::Version(version.into());
    }
}

impl Drop for Expected<'_> {
    fn drop(&mut self) {
        let mut all = self.writes.0.lock();
        let seen = all.remove(&self.name);
        if all.is_empty() {
            *all = BTreeMap::new();
        }
        drop(all);
        if seen.is_some_and(|seen| seen != Seen::Nothing && seen != self.settled) {
            self.users.requeue(self.task.clone());
        }
    }
}
