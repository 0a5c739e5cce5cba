//! What the rollout half remembers about each Delivery, and the changes that requeue one.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{fetched::FetchedSources, metrics::Series, notes::Recorder, revision::SourceRevision};
use crate::{
    api::{
        Key, Object,
        capi::{SourceKind, SourceRef},
        delivery::{DeliverySpec, StageStatus},
    },
    controllers::deliveries::{
        exchange::{Published, RolloutEnd},
        hub::Hub,
    },
    delivery::{
        desired::{Epoch, RolloutProgress},
        history,
    },
    rules::delivery::Policy,
    runtime::Change,
    sources::{follow::Followers, remote::Fetcher},
};

/// How long the sources must be left alone before they are read, so that edits which arrive together make one revision.
const QUIET_FOR_ONE_SOURCE: Duration = Duration::from_millis(500);
const QUIET_FOR_SEVERAL: Duration = Duration::from_secs(2);
/// Sources that never stop changing are read this often.
const LONGEST_BURST: Duration = Duration::from_secs(10);

pub struct RolloutHalf {
    pub(super) hub: Arc<Hub>,
    pub(super) exchange: RolloutEnd,
    pub(super) followers: Followers,
    /// Lock this before the desired states, never after.
    tracked: Mutex<BTreeMap<Key, Tracked>>,
}

#[derive(Default)]
struct Tracked {
    sources: Vec<SourceRef>,
    /// How many of its sources are fetched.
    fetched: usize,
    /// How often the spec or a source has changed.
    changes: u64,
    /// `spec.prune` is false.
    is_unpruned: bool,
    /// The value of `changes` after the last change under `is_unpruned`. That may be over before the change is read.
    last_unpruned_change: u64,
    burst: Option<Burst>,
    /// `None` before the first reconcile.
    state: Arc<tokio::sync::Mutex<Option<DeliveryState>>>,
}

/// Changes of the sources that may not be complete yet.
#[derive(Clone, Copy)]
struct Burst {
    changes_before: u64,
    began_at: Instant,
    ends_at: Instant,
}

/// What a reconcile starts from.
pub struct Start {
    pub state: Arc<tokio::sync::Mutex<Option<DeliveryState>>>,
    /// How many changes of the spec or a source it is to take in.
    pub changes: u64,
    pub last_unpruned_change: u64,
    /// More changes have been seen, and others may follow. A reconcile is queued for when they are over.
    pub is_in_burst: bool,
}

/// What one reconcile of a Delivery leaves for the next.
#[derive(Default)]
pub struct DeliveryState {
    pub spec: Option<CompiledSpec>,
    pub fetched: FetchedSources,
    /// Set by a reconcile that has found a source with no result yet.
    pub is_fetching: bool,
    /// Whether a revision had no owner when the deletion was first seen.
    pub was_orphaned: Option<bool>,
    pub source: Option<SourceRevision>,
    /// The revision that `stages` and `progress` are about.
    pub target: Option<String>,
    pub stages: Vec<StageStatus>,
    pub progress: Arc<RolloutProgress>,
    pub status_written_at: Option<Instant>,
    pub series: Series,
    pub recorder: Recorder,
    /// [`Revision::protects`](crate::delivery::revision::Revision::protects), for the old revisions that have been read.
    pub protects: HashMap<String, bool>,
}

#[derive(Clone)]
pub struct CompiledSpec {
    pub generation: i64,
    pub epoch: Epoch,
    /// The error says what is wrong with the spec.
    pub policy: Result<Arc<Policy>, String>,
}

impl Tracked {
    /// Call this before counting the change. Returns how long it is until the burst ends.
    fn extend_burst(&mut self) -> Duration {
        let now = Instant::now();
        let quiet = if self.sources.len() + self.fetched > 1 { QUIET_FOR_SEVERAL } else { QUIET_FOR_ONE_SOURCE };
        let burst = self.burst.get_or_insert(Burst { changes_before: self.changes, began_at: now, ends_at: now });
        burst.ends_at = (now + quiet).min(burst.began_at + LONGEST_BURST);
        burst.ends_at.saturating_duration_since(now)
    }
}

impl RolloutHalf {
    pub fn new(hub: Arc<Hub>, exchange: RolloutEnd) -> Self {
        let settings = &hub.context.settings;
        let fetcher = Fetcher::new(settings.source_hosts.clone(), settings.tools.clone());
        let followers = Followers::new(fetcher, hub.client().clone(), settings.watch_scope.namespace.clone());
        Self { hub, exchange, followers, tracked: Mutex::default() }
    }

    /// Requeues a Delivery that is new or has changed.
    pub fn track(&self, delivery: &Object, has_new_spec: bool) {
        let key = delivery.key();
        let mut all = self.tracked.lock();
        if has_new_spec || !all.contains_key(&key) {
            let tracked = all.entry(key.clone()).or_default();
            let spec: DeliverySpec = delivery.spec().unwrap_or_default();
            tracked.is_unpruned = spec.prune == Some(false);
            tracked.fetched = spec.sources.iter().filter(|source| source.is_fetched()).count();
            let before = std::mem::replace(&mut tracked.sources, spec.content_references().collect());
            if !before.is_empty() && before != tracked.sources {
                tracked.extend_burst();
            }
            self.mark_changed(&key, tracked);
        }
        self.exchange.queues.rollout.add(key);
    }

    pub fn forget(&self, delivery: &Key) {
        let mut all = self.tracked.lock();
        all.remove(delivery);
        self.exchange.desired.write().remove(delivery);
    }

    /// As [`Self::forget`], but leaves a desired state that is not current, so that the namespace's other Deliveries do
    /// not prune until this one has been reconciled.
    pub fn reset(&self, delivery: &Key) {
        let mut all = self.tracked.lock();
        all.remove(delivery);
        self.exchange.desired.write().insert(delivery.clone(), Published::default());
    }

    /// With no `source`, any source of this kind may have changed.
    pub fn source_changed(&self, kind: SourceKind, source: Option<&Key>) {
        let mut all = self.tracked.lock();
        let start = source.map(|source| Key::new(&source.namespace, "")).unwrap_or_default();
        let in_reach =
            all.range_mut(start..).take_while(|(key, _)| source.is_none_or(|it| it.namespace == key.namespace));
        let is_it = |listed: &SourceRef| listed.kind == kind && source.is_none_or(|source| source.name == listed.name);
        for (key, tracked) in in_reach.filter(|(_, tracked)| tracked.sources.iter().any(is_it)) {
            let quiet = tracked.extend_burst();
            self.mark_changed(key, tracked);
            self.exchange.queues.rollout.add_after(key.clone(), quiet);
        }
    }

    /// A poll of one of the Delivery's fetched sources has a new result.
    pub(super) fn fetch_changed(&self, key: &Key) {
        if let Some(tracked) = self.tracked.lock().get_mut(key) {
            // The other sources may be about to follow, as when they are paths of one repository.
            let quiet = if tracked.fetched > 1 { tracked.extend_burst() } else { Duration::ZERO };
            self.mark_changed(key, tracked);
            self.exchange.queues.rollout.add_after(key.clone(), quiet);
        }
    }

    /// The Delivery has a new `version` annotation, which may be the first part of an edit of its sources.
    pub fn version_changed(&self, key: &Key) {
        if let Some(tracked) = self.tracked.lock().get_mut(key) {
            tracked.extend_burst();
            self.mark_changed(key, tracked);
        }
    }

    pub fn revision_changed(&self, change: &Change) {
        let is_owner =
            |delivery: &Key| change.states().any(|secret| history::belongs_to(&secret.metadata, &delivery.name));
        self.requeue_where(&change.key.namespace, is_owner);
    }

    pub fn requeue_namespace(&self, namespace: &str) {
        self.requeue_where(namespace, |_| true);
    }

    fn requeue_where(&self, namespace: &str, is_affected: impl Fn(&Key) -> bool) {
        let delay = self.hub.batch_delay();
        for (key, _) in Key::range(&self.tracked.lock(), namespace).filter(|(key, _)| is_affected(key)) {
            self.exchange.queues.rollout.add_after(key.clone(), delay);
        }
    }

    fn mark_changed(&self, key: &Key, tracked: &mut Tracked) {
        tracked.changes += 1;
        if tracked.is_unpruned {
            tracked.last_unpruned_change = tracked.changes;
        }
        self.exchange.desired.write().entry(key.clone()).or_default().is_current = false;
    }

    pub(super) fn begin(&self, key: &Key) -> Option<Start> {
        let mut all = self.tracked.lock();
        let tracked = all.get_mut(key)?;
        let now = Instant::now();
        tracked.burst.take_if(|burst| burst.ends_at <= now);
        if let Some(burst) = tracked.burst {
            self.exchange.queues.rollout.add_after(key.clone(), burst.ends_at - now);
        }
        let changes = tracked.burst.map_or(tracked.changes, |burst| burst.changes_before);
        Some(Start {
            state: tracked.state.clone(),
            changes,
            last_unpruned_change: tracked.last_unpruned_change,
            is_in_burst: tracked.burst.is_some(),
        })
    }

    /// Marks the desired state as current, unless there have been more than `changes` changes by now.
    pub(super) fn finish(&self, key: &Key, changes: u64) {
        let all = self.tracked.lock();
        if all.get(key).is_some_and(|tracked| tracked.changes <= changes) {
            self.publish(key, |published| published.is_current = true);
        }
    }

    /// Edits what is published about a Delivery, unless it has been forgotten.
    pub(super) fn publish<T>(&self, key: &Key, edit: impl FnOnce(&mut Published) -> T) -> Option<T> {
        self.exchange.desired.write().get_mut(key).map(edit)
    }
}
