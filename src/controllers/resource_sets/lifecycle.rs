//! A set's marks, from takeover to release: backfill what the webhook missed, hand back, and clean up on deletion.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::RwLock;

use super::{
    binding::{self, Record},
    namespaces::is_terminating,
    owners,
};
use crate::{
    api::{
        Key, Kind, Metadata, Object,
        capi::{self, RESOURCE_SET_FINALIZER, ResourceSetSpec, is_moving},
        marks,
    },
    controllers::Context,
    rules::resource_set::{is_paused, missing_marks},
    runtime::{ApiError, Change, Client, Outcome, Queue, Runner, Watch, WatchSpec, events::Severity},
};

const CONCURRENT_BINDINGS: usize = 16;
/// How often a set that is both paused and deleted looks at its namespace. That is too rare to be worth a watch.
const NAMESPACE_RECHECK: Duration = Duration::from_secs(15);

pub struct Lifecycle {
    context: Arc<Context>,
    sets: Watch,
    bindings: Option<Watch>,
    /// Read-locked around each write of a new entry, so that cleanup can wait for those under way.
    binding_writes: Arc<RwLock<()>>,
    /// Sets that went without our cleanup, because someone forced the finalizer off.
    forced_out: Mutex<HashMap<Key, Arc<Object>>>,
}

impl Lifecycle {
    pub fn new(context: &Arc<Context>, sets: &Watch, bindings: Option<&Watch>) -> Arc<Self> {
        let (context, sets, bindings) = (context.clone(), sets.clone(), bindings.cloned());
        Arc::new(Self { context, sets, bindings, binding_writes: Arc::default(), forced_out: Mutex::default() })
    }

    pub fn binding_writes(&self) -> Arc<RwLock<()>> {
        self.binding_writes.clone()
    }

    pub async fn run(self: Arc<Self>) {
        let queue = Queue::default();
        let (this, keys) = (self.clone(), queue.clone());
        let _subscription = self.sets.on_change(move |change| {
            this.remember_departure(change);
            keys.add(change.key.clone());
        });
        Runner::new("resource-sets/lifecycle").run(&queue, |key| self.clone().pass(key)).await;
    }

    fn remember_departure(&self, change: &Change) {
        let is_ours =
            |set: &&Arc<Object>| self.context.settings.sets.manages(&set.metadata) && !is_moving(&set.metadata);
        if let Some(set) = change.deleted().filter(is_ours) {
            self.forced_out.lock().insert(change.key.clone(), set.clone());
        }
    }

    async fn pass(self: Arc<Self>, key: Key) -> Result<Outcome, ApiError> {
        let result = async {
            self.clean_up_after_departed(&key).await?;
            let Some(set) = self.sets.get(&key) else { return Ok(()) };
            let scope = &self.context.settings.sets;
            if scope.must_hand_back(&set.metadata) {
                self.patch(&set.metadata, json!({"metadata": {"annotations": {capi::PAUSED: null}}})).await
            } else if !scope.manages(&set.metadata) {
                Ok(())
            } else if set.metadata.is_deleting() {
                self.release(&set).await
            } else {
                self.backfill(&set).await
            }
        };
        match result.await {
            Ok(()) if self.is_held_by_pause(&key) => Ok(Outcome::After(NAMESPACE_RECHECK)),
            Ok(()) => Ok(Outcome::Done),
            Err(error) if error.is_stale_write(&key.name) => Ok(Outcome::Retry),
            Err(error) => {
                self.publish(
                    &key,
                    Severity::Warning,
                    "UpdateFailed",
                    &format!("cannot mark or release the set: {error}"),
                );
                Err(error)
            }
        }
    }

    fn is_held_by_pause(&self, key: &Key) -> bool {
        let is_held = |set: &Metadata| set.is_deleting() && is_paused(set) && set.has_finalizer(RESOURCE_SET_FINALIZER);
        self.sets
            .get(key)
            .is_some_and(|set| self.context.settings.sets.manages(&set.metadata) && is_held(&set.metadata))
    }

    async fn backfill(&self, set: &Object) -> Result<(), ApiError> {
        let missing = missing_marks(&set.metadata, &set.spec().map_err(|_| ApiError::Undecodable)?);
        let mut patch =
            if missing.finalizer { set.metadata.adding_finalizer(RESOURCE_SET_FINALIZER) } else { Value::Null };
        if missing.handover {
            patch["metadata"]["annotations"][capi::PAUSED] = marks::HANDOVER.into();
        }
        // In a later pass, since a spec change fails while the webhook is out of reach and must not hold up the rest.
        if missing.strategy && patch.is_null() {
            patch["spec"]["strategy"] = "ApplyOnce".into();
        }
        if is_paused(&set.metadata) {
            self.publish(
                &set.key(),
                Severity::Normal,
                "Paused",
                "the set is paused by an annotation; nothing is applied",
            );
        }
        if patch.is_null() { Ok(()) } else { self.patch(&set.metadata, patch).await }
    }

    async fn release(&self, set: &Object) -> Result<(), ApiError> {
        let metadata = &set.metadata;
        if !metadata.has_finalizer(RESOURCE_SET_FINALIZER) {
            return Ok(());
        }
        if is_paused(metadata)
            && !is_moving(metadata)
            && is_terminating(&self.context.hub, &metadata.namespace).await != Ok(true)
        {
            self.publish(
                &set.key(),
                Severity::Warning,
                "Paused",
                "deletion waits until the pause annotation is removed",
            );
            return Ok(());
        }
        drop(self.binding_writes.write().await);
        self.sets.record_write(let_go(&self.context.hub, self.sets.kind(), self.bindings.as_ref(), set).await?);
        Ok(())
    }

    async fn clean_up_after_departed(&self, key: &Key) -> Result<(), ApiError> {
        let Some(set) = self.forced_out.lock().get(key).cloned() else { return Ok(()) };
        // Asked anew for each write, since a successor of the same name may be entering its own results.
        let is_left_over = |record: &Record| {
            let is_owner = record.owners.iter().any(|owner| owner.uid == set.metadata.uid);
            is_owner || (record.entry(&set.metadata).is_some() && self.sets.get(key).is_none())
        };
        let cached = self.bindings.iter().flat_map(|bindings| bindings.in_namespace(&key.namespace));
        if cached.filter_map(|binding| Record::of(Some(&binding)).ok()).any(|record| is_left_over(&record)) {
            let leave = |record: &mut Record| {
                if is_left_over(record) {
                    record.remove(&key.name);
                }
            };
            drop(self.binding_writes.write().await);
            leave_bindings(&self.context.hub, self.bindings.as_ref(), &key.namespace, leave).await?;
        }
        self.forced_out.lock().retain(|_, remembered| !Arc::ptr_eq(remembered, &set));
        Ok(())
    }

    async fn patch(&self, set: &Metadata, patch: Value) -> Result<(), ApiError> {
        self.sets.record_write(self.context.hub.patch(self.sets.kind(), set, patch).await?);
        Ok(())
    }

    fn publish(&self, key: &Key, severity: Severity, reason: &str, message: &str) {
        if let Some(set) = self.sets.get(key) {
            self.context.events.publish(self.sets.kind(), &set.metadata, severity, reason, message);
        }
    }
}

/// Cleans up after a deleted set and takes the finalizer off, where no controller runs.
pub async fn finish_set_deletion(
    hub: &Client,
    sets: &Kind,
    bindings: Option<Kind>,
    set: &Object,
) -> Result<(), ApiError> {
    let bindings = bindings.map(|kind| hub.watch(WatchSpec::all(kind).in_namespace(&set.metadata.namespace)));
    let_go(hub, sets, bindings.as_ref(), set).await.map(drop)
}

async fn let_go(hub: &Client, sets: &Kind, bindings: Option<&Watch>, set: &Object) -> Result<Object, ApiError> {
    let metadata = &set.metadata;
    // The target of a move may still be reading the Bindings here.
    if !is_moving(metadata) {
        let spec: ResourceSetSpec = set.spec().map_err(|_| ApiError::Undecodable)?;
        owners::disown_unlisted(hub, metadata, &spec.resources).await?;
        leave_bindings(hub, bindings, &metadata.namespace, |record| record.remove(&metadata.name)).await?;
    }
    hub.patch(sets, metadata, metadata.removing_finalizer(RESOURCE_SET_FINALIZER)).await
}

/// Edits every Binding in a live list, whether or not its Cluster still matches. One failure stops no other.
async fn leave_bindings(
    hub: &Client,
    bindings: Option<&Watch>,
    namespace: &str,
    edit: impl Fn(&mut Record) + Sync,
) -> Result<(), ApiError> {
    let (Some(bindings), edit) = (bindings, &edit) else { return Ok(()) };
    let live = hub.list(&WatchSpec::all(bindings.kind().clone()).in_namespace(namespace)).await?;
    let leave =
        |seen: Object| async move { binding::update(hub, bindings, &seen.key(), Some(Arc::new(seen)), edit).await };
    let results: Vec<_> = stream::iter(live).map(leave).buffer_unordered(CONCURRENT_BINDINGS).collect().await;
    results.into_iter().collect()
}
