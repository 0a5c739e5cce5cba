//! Which change queues which Clusters and sets.

use std::sync::Arc;

use super::{Delivering, binding::Record, set::Set};
use crate::{
    api::{
        Key, Object,
        capi::{RESOURCE_SET, SourceKind, cluster_is_paused},
    },
    runtime::{Change, listeners::Subscription},
    sources::Address,
};

pub fn subscribe(shared: &Arc<Delivering>) -> Vec<Subscription> {
    let on = |handler: fn(&Delivering, &Change)| {
        let shared = shared.clone();
        move |change: &Change| handler(&shared, change)
    };
    let for_sources = shared.clone();
    vec![
        shared.sources.on_change(move |address| source_changed(&for_sources, address)),
        shared.sources.watch(SourceKind::ConfigMap).on_change(on(owned_object_changed)),
        shared.sources.watch(SourceKind::Secret).on_change(on(owned_object_changed)),
        shared.sets.on_change(on(set_changed)),
        shared.clusters.on_change(on(cluster_changed)),
        shared.bindings.on_change(on(binding_changed)),
    ]
}

fn set_changed(shared: &Delivering, change: &Change) {
    shared.report_soon(change.key.clone());
    let active = |state: &Option<Arc<Object>>| Set::active(state.clone()?, &shared.context.settings.sets);
    let (old, new) = (active(&change.old), active(&change.new));
    let inputs = |set: &Option<Set>| set.as_ref().map(|set| (set.metadata().uid.clone(), set.spec.clone()));
    if inputs(&old) != inputs(&new) {
        // Not only the matching ones: a Cluster that matched once may hold entries for sources now unlisted.
        for cluster in shared.clusters.in_namespace(&change.key.namespace) {
            shared.cluster_queue.add(cluster.key());
        }
        if old.is_some() {
            shared.forget_unlisted_sources();
        }
    }
}

fn cluster_changed(shared: &Delivering, change: &Change) {
    if change.affects(|cluster| (&cluster.metadata.labels, cluster.metadata.is_deleting(), cluster_is_paused(cluster)))
    {
        shared.cluster_queue.add(change.key.clone());
        for set in shared.sets.in_namespace(&change.key.namespace) {
            shared.report_soon(set.key());
        }
    }
}

fn binding_changed(shared: &Delivering, change: &Change) {
    // Our own write of a failure is followed by a retry anyway, and an early one finds nothing new to write.
    shared.cluster_queue.add(change.key.clone());
    for record in change.states().filter_map(|binding| Record::of(Some(binding)).ok()) {
        for entry in record.spec.bindings {
            shared.report_soon(Key::new(&change.key.namespace, entry.cluster_resource_set_name));
        }
    }
}

/// Wakes every set that lists the source, whether or not it owns it.
fn source_changed(shared: &Delivering, (namespace, source): &Address) {
    for set in shared.active_sets(namespace).iter().filter(|set| set.spec.resources.contains(source)) {
        shared.report_soon(set.metadata().key());
        for cluster in shared.clusters.in_namespace(namespace).iter().filter(|cluster| set.matches(&cluster.metadata)) {
            shared.cluster_queue.add(cluster.key());
        }
    }
}

fn owned_object_changed(shared: &Delivering, change: &Change) {
    let owners = change.new.iter().flat_map(|object| &object.metadata.owner_references);
    for owner in owners.filter(|owner| owner.is(&RESOURCE_SET)) {
        shared.report_soon(Key::new(&change.key.namespace, &owner.name));
    }
}
