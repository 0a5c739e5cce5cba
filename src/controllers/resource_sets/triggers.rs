//! Which changes requeue which Clusters and sets.

use std::{collections::HashSet, sync::Arc};

use super::state::SetsState;
use crate::{
    api::{
        Key, Object,
        capi::{RESOURCE_SET, SourceKind, cluster_is_paused},
    },
    resource_set::{Binding, ResourceSet},
    runtime::{Change, listeners::Subscription},
    sources::NamespacedSource,
};

pub fn subscribe(state: &Arc<SetsState>) -> Vec<Subscription> {
    let on = |handler: fn(&SetsState, &Change)| {
        let state = state.clone();
        move |change: &Change| handler(&state, change)
    };
    let for_sources = state.clone();
    vec![
        state.sources.on_change(move |address| source_changed(&for_sources, address)),
        state.sources.watch(SourceKind::ConfigMap).on_change(on(owned_object_changed)),
        state.sources.watch(SourceKind::Secret).on_change(on(owned_object_changed)),
        state.sets.on_change(on(set_changed)),
        state.clusters.on_change(on(cluster_changed)),
        state.bindings.on_change(on(binding_changed)),
    ]
}

fn set_changed(state: &SetsState, change: &Change) {
    state.requeue_status(change.key.clone());
    let active = |set: &Option<Arc<Object>>| state.active(set.clone()?);
    let old = active(&change.old);
    let new = active(&change.new);
    let inputs = |set: &Option<ResourceSet>| set.as_ref().map(|set| (set.metadata().uid.clone(), set.spec.clone()));
    if inputs(&old) != inputs(&new) {
        // A Cluster that no longer matches may still have Binding entries for sources that are now unlisted.
        for cluster in state.clusters.in_namespace(&change.key.namespace) {
            state.cluster_queue.add(cluster.key());
        }
        if old.is_some() {
            evict_unlisted_sources(state);
        }
    }
}

/// Drops from the source cache what no active set lists.
fn evict_unlisted_sources(state: &SetsState) {
    let sets = state.sets.all().into_iter().filter_map(|set| state.active(set));
    let listed = |set: ResourceSet| {
        let namespace = set.metadata().namespace.clone();
        set.spec.resources.into_iter().map(move |source| (namespace.clone(), source))
    };
    state.sources.retain(&sets.flat_map(listed).collect::<HashSet<_>>());
}

fn cluster_changed(state: &SetsState, change: &Change) {
    if change.affects(|cluster| (&cluster.metadata.labels, cluster.metadata.is_deleting(), cluster_is_paused(cluster)))
    {
        state.cluster_queue.add(change.key.clone());
        for set in state.sets.in_namespace(&change.key.namespace) {
            state.requeue_status(set.key());
        }
    }
}

fn binding_changed(state: &SetsState, change: &Change) {
    // Our own writes requeue the Cluster too. That cannot loop, because the same result is not written twice.
    state.cluster_queue.add(change.key.clone());
    for binding in change.states().filter_map(|binding| Binding::of(Some(binding)).ok()) {
        for entry in binding.spec.bindings {
            state.requeue_status(Key::new(&change.key.namespace, entry.cluster_resource_set_name));
        }
    }
}

/// Requeues every set that lists the source, and the Clusters that those sets match.
fn source_changed(state: &SetsState, (namespace, source): &NamespacedSource) {
    for set in state.active_sets(namespace).iter().filter(|set| set.spec.resources.contains(source)) {
        state.requeue_status(set.metadata().key());
        for cluster in state.clusters.in_namespace(namespace).iter().filter(|cluster| set.matches(&cluster.metadata)) {
            state.cluster_queue.add(cluster.key());
        }
    }
}

/// Requeues the sets that own a ConfigMap or Secret, so that they disown it if they no longer list it.
fn owned_object_changed(state: &SetsState, change: &Change) {
    let owners = change.new.iter().flat_map(|object| &object.metadata.owner_references);
    for owner in owners.filter(|owner| owner.is(&RESOURCE_SET)) {
        state.requeue_status(Key::new(&change.key.namespace, &owner.name));
    }
}
