//! Turns watch events into queued work.

use super::{cache, sync_context::SyncContext};
use crate::{
    api::{Key, capi, child_sync::ClusterRef},
    rules::child_sync::{
        marks::{self, ObjectRef},
        ownership::parent_of,
    },
    runtime::{Change, Queue, Watch, listeners::Subscription},
};

/// Queues every ChildSync when one changes, because that can close or open a loop through the others.
pub fn on_sync_change(syncs: &Watch, queue: &Queue<Key>) -> Subscription {
    let queue = queue.clone();
    let all = syncs.clone();
    syncs.on_change(move |change| {
        if change.affects(|sync| (sync.metadata.generation, &sync.metadata.finalizers)) {
            all.all().iter().map(|sync| sync.key()).chain([change.key.clone()]).for_each(|key| queue.add(key));
        }
    })
}

/// Queues the parents that a child names, before and after the change.
pub fn child_changed(sync: &SyncContext, cluster: &ClusterRef, change: &Change) {
    for child in change.states().filter_map(|entry| cache::decode(cluster, entry)) {
        if let Some(parent) = parent_of(&sync.rule, child.metadata()) {
            sync.state.index_child(&parent, child.id);
            sync.enqueue(parent);
        }
    }
}

/// Queues a parent, and records what only this event shows about its deletion.
pub fn parent_changed(sync: &SyncContext, cluster: &ClusterRef, change: &Change) {
    let is_held = change.states().any(|parent| sync.rule.holds(&parent.metadata));
    let is_selected = change.states().any(|parent| sync.rule.spec.parent.selector.matches(&parent.metadata.labels));
    if !is_held && !is_selected {
        return;
    }
    let parent_ref = ObjectRef::new(cluster.clone(), change.key.clone());
    for parent in change.states().map(|parent| &parent.metadata) {
        let is_going = parent.is_deleting() || capi::is_moving(parent) || change.new.is_none();
        if is_going && marks::keeps_children(parent) {
            sync.state.keep_children.lock().insert(parent_ref.clone(), parent.uid.clone());
        }
    }
    let deleted = change.old.as_ref().filter(|_| change.new.is_none()).map(|parent| &parent.metadata);
    let vanished = deleted.filter(|parent| is_held && !parent.is_deleting()).map(|parent| &parent.uid);
    sync.state.with_parent(&parent_ref, |state| state.record_vanished(vanished));
    // The hub is added only once an access review has shown that we may patch its parents.
    if is_held && *cluster != ClusterRef::Hub {
        sync.state.parent_clusters.lock().insert(cluster.clone());
    }
    sync.enqueue(parent_ref);
}
