//! What the controller keeps in memory for a policy: its compiled form, its watches and its overdue owners.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    fmt,
    sync::Arc,
};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use parking_lot::Mutex;

use super::{backoff::RemovalBackoff, error::PolicyError, plan::ObjectVersion};
use crate::{
    api::{Key, Kind, Metadata, cleanup_policy::Progress},
    rules::cleanup::{Departure, Planner},
    runtime::{Client, Watch, WatchSpec, access::Right, listeners::Subscription},
};

/// The work queue's key for one owner under one policy.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OwnerKey {
    pub policy: String,
    pub owner: Key,
}

impl fmt::Display for OwnerKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} under policy {}", self.owner, self.policy)
    }
}

/// The result of loading a policy.
#[derive(Clone)]
pub struct LoadedPolicy {
    /// The CleanupPolicy's metadata. `None` for the built-in policy.
    pub metadata: Option<Metadata>,
    pub active: Result<Arc<ActivePolicy>, PolicyError>,
    pub missing_rights: Vec<Right>,
}

/// A valid policy, whose owners are being watched. A change to its spec replaces it.
pub struct ActivePolicy {
    pub name: String,
    /// The CleanupPolicy's metadata. `None` for the built-in policy.
    pub metadata: Option<Metadata>,
    pub planner: Arc<Planner>,
    pub owners: Watch,
    /// Watched only if each owner has its own namespace, which can show that a deleted owner left something stuck.
    pub namespaces: Option<Watch>,
    /// The owners whose deadline has passed.
    pub overdue: Mutex<HashMap<Key, OverdueOwner>>,
    pub subscriptions: Mutex<Vec<Subscription>>,
}

/// What is kept between the reconciles of an owner whose deadline has passed.
#[derive(Default)]
pub struct OverdueOwner {
    pub report: Option<OwnerReport>,
    /// Whether the last reconcile skipped no object for belonging to another owner too. False while a reconcile runs.
    pub shares_nothing: bool,
    pub backoff: RemovalBackoff,
    /// Keeps the watches on the owner's targets running.
    pub target_watches: Vec<(Watch, Subscription)>,
    /// The object versions that were patched or had changed, although the cache may still hold them.
    pub outdated: HashSet<ObjectVersion>,
}

/// How an owner's last reconcile ended, for the policy's status.
#[derive(Clone)]
pub struct OwnerReport {
    /// The deadline that the report is about. A new owner of the same name has another one.
    pub deadline: Timestamp,
    pub progress: Progress,
    pub message: Option<String>,
}

/// Whether two reads of a policy have the same spec and deletion state. `None` is the built-in policy.
pub fn is_same_generation(a: Option<&Metadata>, b: Option<&Metadata>) -> bool {
    fn generation(policy: &Metadata) -> (&str, i64, bool) {
        (&policy.uid, policy.generation, policy.is_deleting())
    }
    a.map(generation) == b.map(generation)
}

impl ActivePolicy {
    pub fn new(hub: &Client, name: &str, metadata: Option<Metadata>, planner: Planner) -> Arc<Self> {
        let watch = |kind| hub.watch(WatchSpec::all(kind).metadata_only());
        Arc::new(Self {
            name: name.into(),
            metadata,
            owners: watch(planner.owner.clone()),
            namespaces: planner.has_private_namespaces().then(|| watch(Kind::of::<Namespace>())),
            planner: Arc::new(planner),
            overdue: Mutex::default(),
            subscriptions: Mutex::default(),
        })
    }

    pub fn watches(&self) -> impl Iterator<Item = &Watch> {
        [&self.owners].into_iter().chain(&self.namespaces)
    }

    /// The owner's departure according to the caches. `None` until the watches have listed.
    pub fn departure(&self, owner: &Key) -> Option<Departure> {
        if !self.watches().all(Watch::is_listed) {
            return None;
        }
        let namespace = self.namespaces.as_ref().zip(self.planner.rule.namespace_named_after(&owner.name));
        let namespace = namespace.and_then(|(namespaces, name)| namespaces.get(&Key::cluster_scoped(name)));
        let owner = self.owners.get(owner);
        self.planner.departure(owner.as_ref().map(|it| &it.metadata), namespace.as_ref().map(|it| &it.metadata))
    }

    /// The owners that may be leaving: those being deleted, and those whose namespace is.
    pub fn candidates(&self) -> BTreeSet<Key> {
        let deleting = |watch: &Watch| watch.all().into_iter().filter(|object| object.metadata.is_deleting());
        let namespaces = self.namespaces.iter().flat_map(deleting);
        let named = namespaces.filter_map(|namespace| self.owner_of_namespace(&namespace.metadata.name));
        deleting(&self.owners).map(|owner| owner.key()).chain(named).collect()
    }

    pub fn owner_of_namespace(&self, namespace: &str) -> Option<Key> {
        self.planner.rule.owner_named_in(namespace).map(Key::cluster_scoped)
    }

    pub fn owner_key(&self, owner: Key) -> OwnerKey {
        OwnerKey { policy: self.name.clone(), owner }
    }
}
