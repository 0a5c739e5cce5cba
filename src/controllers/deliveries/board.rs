//! What the passes tell each other: each Delivery's orders, and each member's report.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use parking_lot::Mutex;

use super::{direct::Notes, equip::Memory};
use crate::{
    api::{Key, Metadata, capi::SourceRef, delivery::MemberDelivery},
    delivery::{
        history::{self, ReadError, Stored},
        inventory::Owner,
        revision::Revision,
    },
    rules::delivery::{Annotations, Policy},
    runtime::Client,
};

/// What a Delivery asks of every member.
pub struct Orders {
    /// Changes with the spec, and at deletion. Reports from another epoch are only hints.
    pub epoch: u64,
    pub metadata: Metadata,
    pub owner: Owner,
    pub policy: Arc<Policy>,
    pub requests: Annotations,
    /// Newest first. The first is the target.
    pub history: Vec<Stored>,
    /// Nothing is pruned while a source is missing, empty or broken.
    pub sources_are_sound: bool,
    pub shelf: Arc<Shelf>,
}

impl Orders {
    pub fn target(&self) -> Option<&Stored> {
        self.history.first()
    }

    pub fn stored(&self, revision: &str) -> Option<&Stored> {
        self.history.iter().find(|stored| stored.name == revision)
    }

    /// Whether a member would do the same under both.
    pub fn is_like(&self, other: &Self) -> bool {
        (self.epoch, &self.requests, self.sources_are_sound) == (other.epoch, &other.requests, other.sources_are_sound)
            && other.target() == self.target()
            && self.history.iter().all(|stored| other.stored(&stored.name).is_some())
    }

    pub async fn revision(&self, hub: &Client, name: &str) -> Result<Arc<Revision>, ReadError> {
        self.stored(name).ok_or(ReadError::Missing)?;
        let mut shelf = self.shelf.0.lock().await;
        if let Some(revision) = shelf.get(name) {
            return Ok(revision.clone());
        }
        let revision = Arc::new(history::read(hub, &self.metadata.key(), name).await?);
        shelf.insert(name.into(), revision.clone());
        Ok(revision)
    }
}

/// The revisions that are in use, each read and compiled once for the whole fleet.
#[derive(Default)]
pub struct Shelf(pub tokio::sync::Mutex<HashMap<String, Arc<Revision>>>);

/// One member, as one Delivery knows it.
#[derive(Default)]
pub struct Place {
    /// `None` before the first visit, and after withdrawal.
    pub report: Option<Arc<MemberDelivery>>,
    /// The epoch that the report is about; 0 for one read from the Member's status at start.
    pub epoch: u64,
    /// The member may have an inventory that no report shows, so only a look there can end a withdrawal.
    pub may_hold: bool,
    /// Only a survey says that it has the Delivery.
    pub is_unreported: bool,
    pub memory: Memory,
}

impl Place {
    pub fn has_revision(&self) -> bool {
        self.report.as_ref().is_some_and(|report| report.revision.is_some())
    }
}

#[derive(Default)]
pub struct Book {
    pub orders: Option<Arc<Orders>>,
    pub sources: Vec<SourceRef>,
    /// How often the spec or a source has changed, and how many of those changes the orders reflect.
    pub changes: u64,
    pub settled: u64,
    pub admitted: BTreeSet<String>,
    pub for_joiners: Vec<Option<String>>,
    /// Whether the reports in the Members' status have been taken over.
    pub is_seeded: bool,
    /// An earlier process may have delivered it.
    pub is_inherited: bool,
    pub places: HashMap<String, Place>,
    pub notes: Arc<tokio::sync::Mutex<Notes>>,
}

impl Book {
    pub fn is_settled(&self) -> bool {
        self.changes == self.settled
    }
}

#[derive(Default)]
pub struct Board(pub Mutex<BTreeMap<Key, Book>>);

impl Board {
    pub fn with<T>(&self, delivery: &Key, work: impl FnOnce(&mut Book) -> T) -> Option<T> {
        self.0.lock().get_mut(delivery).map(work)
    }

    /// What `pick` finds in each of a namespace's books.
    pub fn each<T>(&self, namespace: &str, mut pick: impl FnMut(&Key, &mut Book) -> Option<T>) -> Vec<T> {
        let mut books = self.0.lock();
        let books = books.range_mut(Key::new(namespace, "")..).take_while(|(key, _)| key.namespace == namespace);
        books.filter_map(|(key, book)| pick(key, book)).collect()
    }
}
