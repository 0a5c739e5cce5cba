//! Reconciles a set's finalizer and handover annotation.
//!
//! It adds them where the webhook missed them, hands back a set that is no longer ours, and cleans up after a deletion.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::RwLock;

use super::namespaces::is_terminating;
use crate::{
    api::{
        Key, Metadata, Object,
        capi::{self, RESOURCE_SET_FINALIZER, SetEventReason, is_moving},
        marks,
    },
    controllers::context::Context,
    resource_set::{Binding, deletion},
    rules::resource_set::{SetScope, is_paused, missing_marks},
    runtime::{ApiError, Change, Outcome, Queue, Runner, Watch, events::Severity},
};

/// How often a set that is both paused and deleted checks its namespace. The case is too rare to be worth a watch.
const NAMESPACE_RECHECK: Duration = Duration::from_secs(15);

pub struct Lifecycle {
    context: Arc<Context>,
    scope: SetScope,
    sets: Watch,
    /// `None` while the hub lacks the CRD.
    bindings: Option<Watch>,
    /// Read-locked while results are written to a Binding, so that a set's deletion can wait for those writes.
    binding_writes: Arc<RwLock<()>>,
    /// Sets that are gone. If someone removed the finalizer by force, their entries are still in the Bindings.
    deleted_sets: Mutex<HashMap<Key, Arc<Object>>>,
}

impl Lifecycle {
    pub fn new(context: &Arc<Context>, sets: &Watch, bindings: Option<&Watch>) -> Arc<Self> {
        Arc::new(Self {
            context: context.clone(),
            scope: context.settings.set_scope(),
            sets: sets.clone(),
            bindings: bindings.cloned(),
            binding_writes: Arc::default(),
            deleted_sets: Mutex::default(),
        })
    }

    pub fn binding_writes(&self) -> Arc<RwLock<()>> {
        self.binding_writes.clone()
    }

    pub async fn run(self: Arc<Self>) {
        let queue = Queue::default();
        let this = self.clone();
        let for_changes = queue.clone();
        let _subscription = self.sets.on_change(move |change| {
            this.remember_deletion(change);
            for_changes.add(change.key.clone());
        });
        Runner::new("resource-sets/lifecycle").run(&queue, |key| self.clone().reconcile(key)).await;
    }

    fn remember_deletion(&self, change: &Change) {
        let is_ours = |set: &&Arc<Object>| self.scope.manages(&set.metadata) && !is_moving(&set.metadata);
        if let Some(set) = change.deleted().filter(is_ours) {
            self.deleted_sets.lock().insert(change.key.clone(), set.clone());
        }
    }

    async fn reconcile(self: Arc<Self>, key: Key) -> Result<Outcome, ApiError> {
        match self.update_set(&key).await {
            Ok(()) if self.is_deletion_paused(&key) => Ok(Outcome::After(NAMESPACE_RECHECK)),
            Ok(()) => Ok(Outcome::Done),
            Err(error) if error.is_stale_write(&key.name) => Ok(Outcome::Retry),
            Err(error) => {
                let message = format!("cannot mark or release the set: {error}");
                self.publish(&key, Severity::Warning, SetEventReason::UpdateFailed, &message);
                Err(error)
            }
        }
    }

    async fn update_set(&self, key: &Key) -> Result<(), ApiError> {
        self.remove_leftover_entries(key).await?;
        let Some(set) = self.sets.get(key) else { return Ok(()) };
        if self.scope.must_hand_back(&set.metadata) {
            self.patch(&set.metadata, json!({"metadata": {"annotations": {capi::PAUSED: null}}})).await
        } else if !self.scope.manages(&set.metadata) {
            Ok(())
        } else if set.metadata.is_deleting() {
            self.finalize(&set).await
        } else {
            self.add_missing_marks(&set).await
        }
    }

    fn is_deletion_paused(&self, key: &Key) -> bool {
        let waits = |set: &Metadata| set.is_deleting() && is_paused(set) && set.has_finalizer(RESOURCE_SET_FINALIZER);
        self.sets.get(key).is_some_and(|set| self.scope.manages(&set.metadata) && waits(&set.metadata))
    }

    async fn add_missing_marks(&self, set: &Object) -> Result<(), ApiError> {
        let missing = missing_marks(&set.metadata, &set.spec().map_err(|_| ApiError::Undecodable)?);
        let mut patch =
            if missing.finalizer { set.metadata.adding_finalizer(RESOURCE_SET_FINALIZER) } else { Value::Null };
        if missing.handover {
            patch["metadata"]["annotations"][capi::PAUSED] = marks::HANDOVER.into();
        }
        // The strategy gets a patch of its own, because a spec change is refused while the webhook is down.
        if missing.strategy && patch.is_null() {
            patch["spec"]["strategy"] = "ApplyOnce".into();
        }
        if is_paused(&set.metadata) {
            let message = "the set is paused by an annotation; nothing is applied";
            self.publish(&set.key(), Severity::Normal, SetEventReason::Paused, message);
        }
        if patch.is_null() { Ok(()) } else { self.patch(&set.metadata, patch).await }
    }

    async fn finalize(&self, set: &Object) -> Result<(), ApiError> {
        let metadata = &set.metadata;
        if !metadata.has_finalizer(RESOURCE_SET_FINALIZER) {
            return Ok(());
        }
        // A pause holds up the deletion, unless that would block `clusterctl move` or the namespace's deletion.
        if is_paused(metadata)
            && !is_moving(metadata)
            && is_terminating(&self.context.hub, &metadata.namespace).await != Ok(true)
        {
            let message = "deletion waits until the pause annotation is removed";
            self.publish(&set.key(), Severity::Warning, SetEventReason::Paused, message);
            return Ok(());
        }
        self.wait_for_binding_writes().await;
        self.sets
            .record_write(deletion::finalize(&self.context.hub, self.sets.kind(), self.bindings.as_ref(), set).await?);
        Ok(())
    }

    /// Takes a set out of the Bindings after it was deleted without [`Self::finalize`].
    async fn remove_leftover_entries(&self, key: &Key) -> Result<(), ApiError> {
        let Some(set) = self.deleted_sets.lock().get(key).cloned() else { return Ok(()) };
        // This is checked again for each write, since a new set of the same name may be recording its own results.
        let has_leftover = |binding: &Binding| {
            let is_owner = binding.owners.iter().any(|owner| owner.uid == set.metadata.uid);
            is_owner || (binding.entry(&set.metadata).is_some() && self.sets.get(key).is_none())
        };
        let needs_edit = |cached: &Arc<Object>| Binding::of(Some(cached)).is_ok_and(|binding| has_leftover(&binding));
        if let Some(bindings) = &self.bindings
            && bindings.in_namespace(&key.namespace).iter().any(needs_edit)
        {
            let remove = |binding: &mut Binding| {
                if has_leftover(binding) {
                    binding.remove_set(&key.name);
                }
            };
            self.wait_for_binding_writes().await;
            deletion::update_all_bindings(&self.context.hub, bindings, &key.namespace, remove).await?;
        }
        self.deleted_sets.lock().retain(|_, remembered| !Arc::ptr_eq(remembered, &set));
        Ok(())
    }

    /// A write that is under way could add an entry for the set after its entries were removed.
    async fn wait_for_binding_writes(&self) {
        drop(self.binding_writes.write().await);
    }

    async fn patch(&self, set: &Metadata, patch: Value) -> Result<(), ApiError> {
        self.sets.record_write(self.context.hub.patch(self.sets.kind(), set, patch).await?);
        Ok(())
    }

    fn publish(&self, key: &Key, severity: Severity, reason: SetEventReason, message: &str) {
        if let Some(set) = self.sets.get(key) {
            self.context.events.publish(self.sets.kind(), &set.metadata, severity, reason, message);
        }
    }
}
