//! What a run remembers between passes. Only abandoned children outlive the process, in the ChildSync's status.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    api::child_sync::{Abandoned, ChildSyncStatus},
    rules::child_sync::marks::Place,
};

/// Slows a fight with another writer, or a patch that changes its own input, to this many passes in a window.
const WRITING_PASSES_LIMIT: u32 = 30;
const WINDOW: Duration = Duration::from_secs(10);
/// An API server ends any request after a minute.
const SLIP_WINDOW: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default, PartialEq)]
pub enum State {
    /// No pass has ended yet.
    #[default]
    Unknown,
    Synced,
    Pending(String),
    Failing(Problem),
    /// The parent is gone, and these children are not.
    Orphaned(Vec<Place>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub reason: &'static str,
    pub message: String,
    /// The RBAC rule that would mend it, with its cluster.
    pub permission: Option<String>,
}

#[derive(Default)]
pub struct Record {
    pub state: State,
    /// The clusters that its passes have asked for.
    pub clusters: Vec<String>,
    /// A version of the child that an update left unchanged. Its differences are the server's respelling, not drift.
    pub settled_at: Option<String>,
    /// The versions of the parent and of its new child, as the last pass wrote them.
    pub created_at: Option<(String, String)>,
    pub orphaned_since: Option<Instant>,
    /// When we last added the finalizer ourselves.
    pub backfilled_at: Option<Instant>,
    /// The UID of a parent that a delete, already under way then, has removed in spite of the finalizer.
    pub slipped: Option<String>,
    writing_passes: Option<(Instant, u32)>,
}

#[derive(Default)]
pub struct Ledger {
    pub records: Mutex<BTreeMap<Place, Record>>,
    /// Where each parent's children have been seen. Readers drop what is no longer there.
    pub sightings: Mutex<HashMap<Place, Vec<Place>>>,
    /// The UID of each parent seen to go orphan-style, a sign that does not last on the object.
    pub keeping: Mutex<HashMap<Place, String>>,
    /// Whether each has reached the ChildSync's status.
    pub abandoned: Mutex<BTreeMap<Abandoned, bool>>,
    pub parent_members: Mutex<BTreeSet<String>>,
    pub holds_hub_parents: AtomicBool,
}

impl Ledger {
    pub fn restored(status: &ChildSyncStatus) -> Self {
        Self {
            abandoned: Mutex::new(status.abandoned.iter().map(|entry| (entry.clone(), true)).collect()),
            parent_members: Mutex::new(status.parent_members.iter().cloned().collect()),
            holds_hub_parents: status.holds_hub_parents.into(),
            ..Self::default()
        }
    }

    pub fn with<T>(&self, parent: &Place, edit: impl FnOnce(&mut Record) -> T) -> T {
        edit(self.records.lock().entry(parent.clone()).or_default())
    }

    pub fn expect(&self, parent: &Place) {
        self.with(parent, |_| ());
    }

    pub fn sight(&self, parent: &Place, child: Place) {
        let mut sightings = self.sightings.lock();
        let places = sightings.entry(parent.clone()).or_default();
        if !places.contains(&child) {
            places.reserve_exact(1);
            places.push(child);
        }
    }

    pub fn keeps(&self, parent: &Place, uid: &str) -> bool {
        self.keeping.lock().get(parent).is_some_and(|kept| kept == uid)
    }

    /// Whether parents in a cluster may carry our finalizer.
    pub fn holds_parents_in(&self, member: &str) -> bool {
        match member {
            "" => self.holds_hub_parents.load(Ordering::Relaxed),
            member => self.parent_members.lock().contains(member),
        }
    }

    /// The parents whose passes have asked for a cluster.
    pub fn concerned_with(&self, member: &str) -> Vec<Place> {
        let records = self.records.lock();
        let concerned = records.iter().filter(|(_, record)| record.clusters.iter().any(|asked| asked == member));
        concerned.map(|(parent, _)| parent.clone()).collect()
    }
}

impl Record {
    /// The API server looks for finalizers before it deletes, and not again, so one added in between does not hold.
    /// `vanished` is the UID of a parent that went with our finalizer on and without ever terminating.
    pub fn note_parent(&mut self, vanished: Option<&String>) {
        self.slipped = vanished.filter(|_| self.backfilled_at.is_some_and(|at| at.elapsed() < SLIP_WINDOW)).cloned();
    }

    pub fn count_writing_pass(&mut self) {
        let current = self.writing_passes.filter(|(since, _)| since.elapsed() < WINDOW);
        let (since, count) = current.unwrap_or_else(|| (Instant::now(), 0));
        self.writing_passes = Some((since, count + 1));
    }

    /// How long the next pass must wait.
    pub fn throttle(&self) -> Option<Duration> {
        let (since, _) = self.writing_passes.filter(|(_, count)| *count >= WRITING_PASSES_LIMIT)?;
        WINDOW.checked_sub(since.elapsed())
    }
}
