//! What the rollout half remembers about each Delivery, and the changes that requeue one.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::revision::SourceRevision;
use crate::{
    api::{
        Key, Object,
        capi::{SourceKind, SourceRef},
        delivery::{DeliverySource, DeliverySpec, StageStatus},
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
};

/// How long to wait after a source changes, so that sources which are applied together become one revision.
const SOURCE_DEBOUNCE: Duration = Duration::from_millis(500);

pub struct RolloutHalf {
    pub(super) hub: Arc<Hub>,
    pub(super) exchange: RolloutEnd,
    /// Lock this before the desired states, never after.
    tracked: Mutex<BTreeMap<Key, Tracked>>,
}

#[derive(Default)]
struct Tracked {
    sources: Vec<SourceRef>,
    /// How often the spec or a source has changed.
    changes: u64,
    /// `None` before the first reconcile.
    state: Arc<tokio::sync::Mutex<Option<DeliveryState>>>,
}

/// What one reconcile of a Delivery leaves for the next.
#[derive(Default)]
pub struct DeliveryState {
    pub spec: Option<CompiledSpec>,
    pub source: Option<SourceRevision>,
    /// The revision that `stages` and `progress` are about.
    pub target: Option<String>,
    pub stages: Vec<StageStatus>,
    pub progress: Arc<RolloutProgress>,
    pub status_written_at: Option<Instant>,
}

#[derive(Clone)]
pub struct CompiledSpec {
    pub generation: i64,
    pub epoch: Epoch,
    /// The error says what is wrong with the spec.
    pub policy: Result<Arc<Policy>, String>,
}

impl RolloutHalf {
    pub fn new(hub: Arc<Hub>, exchange: RolloutEnd) -> Self {
        Self { hub, exchange, tracked: Mutex::default() }
    }

    /// Requeues a Delivery that is new or has changed.
    pub fn track(&self, delivery: &Object, has_new_spec: bool) {
        let key = delivery.key();
        let mut all = self.tracked.lock();
        if has_new_spec || !all.contains_key(&key) {
            let tracked = all.entry(key.clone()).or_default();
            let sources = delivery.spec::<DeliverySpec>().unwrap_or_default().sources;
            tracked.sources = sources.iter().map(DeliverySource::reference).collect();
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
            self.mark_changed(key, tracked);
            self.exchange.queues.rollout.add_after(key.clone(), SOURCE_DEBOUNCE);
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
        self.exchange.desired.write().entry(key.clone()).or_default().is_current = false;
    }

    /// A Delivery's state, and how many changes it has had so far.
    pub(super) fn begin(&self, key: &Key) -> Option<(Arc<tokio::sync::Mutex<Option<DeliveryState>>>, u64)> {
        self.tracked.lock().get(key).map(|tracked| (tracked.state.clone(), tracked.changes))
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
