//! Writes a ChildSync's status, and removes its finalizer once it is deleted and its parents are released.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;

use super::{
    cache,
    clusters::Clusters,
    connection::{Role, Unavailable},
    summary::Summary,
    sync_context::SyncContext,
};
use crate::{
    api::{
        Object,
        child_sync::{ChildSyncStatus, ClusterRef, EventReason, FINALIZER, ReadyReason},
        condition::{Condition, READY},
    },
    rules::{cause::Cause, child_sync::marks},
    runtime::{ApiError, Client, Outcome, Watch, WatchSpec, events::Severity, write_status},
};

/// How long a restarted worker may take to reconcile its parents before it reports some as pending. Without this wait,
/// every restart would write the status.
const STARTUP_GRACE: Duration = Duration::from_secs(60);

pub async fn reconcile(sync: Arc<SyncContext>, clusters: Arc<Clusters>) -> Result<Outcome, ApiError> {
    let object = sync.syncs.get(&sync.object.key()).filter(|object| object.metadata.uid == sync.rule.uid);
    let Some(object) = object else { return Ok(Outcome::Done) };
    let hub = &sync.context.hub;
    let mut outcome = Outcome::Done;
    if sync.is_deleting() {
        let Some(wait) = wait_for_release(&sync, &clusters).await? else {
            let patch = object.metadata.removing_finalizer(FINALIZER);
            return Outcome::of_write(hub.patch(sync.syncs.kind(), &object.metadata, patch).await.map(drop));
        };
        outcome = wait;
    }
    prune_abandoned(&sync, &clusters);
    prune_parent_clusters(&sync, &clusters);
    let present = object.status::<ChildSyncStatus>().unwrap_or_default();
    let summary = summarize(&sync, &clusters);
    let is_incomplete = summary.is_incomplete;
    let mut status = summary.into_status(present.conditions.clone(), &sync.object.metadata, Timestamp::now());
    add_persistent_state(&sync, &mut status);
    let ready = Condition::find(&present.conditions, READY);
    let is_restart = ready.is_some_and(|ready| ready.observed_generation == Some(sync.object.metadata.generation));
    if let Some(remaining) = STARTUP_GRACE.checked_sub(sync.started.elapsed())
        && (is_restart && is_incomplete && status.abandoned == present.abandoned)
    {
        return Ok(Outcome::After(remaining));
    }
    let written = write_status(hub, &sync.syncs, &object.metadata, &present, &status).await;
    if Outcome::of_write(written.map(drop))? == Outcome::Retry {
        return Ok(Outcome::Retry);
    }
    for (entry, is_stored) in sync.state.abandoned.lock().iter_mut() {
        *is_stored |= status.abandoned.binary_search(entry).is_ok();
    }
    Ok(outcome)
}

pub async fn report_invalid(hub: &Client, syncs: &Watch, sync: &Object, causes: &[Cause]) -> Result<(), ApiError> {
    let present = sync.status::<ChildSyncStatus>().unwrap_or_default();
    let message = causes.iter().map(Cause::to_string).collect::<Vec<_>>().join("; ");
    let mut status = present.clone();
    Condition::observed(READY, false, ReadyReason::InvalidSpec, &message, sync.metadata.generation)
        .set_in(&mut status.conditions, Timestamp::now());
    write_status(hub, syncs, &sync.metadata, &present, &status).await.map(drop)
}

/// For a deleted ChildSync: when to check again, or `None` once live lists show that no parent has its finalizer.
async fn wait_for_release(sync: &SyncContext, clusters: &Clusters) -> Result<Option<Outcome>, ApiError> {
    let rule = &sync.rule;
    let deleted_at = sync.object.metadata.deletion_timestamp.unwrap_or_default();
    let waited = Duration::try_from(Timestamp::now().duration_since(deleted_at)).unwrap_or_default();
    let remaining = rule.abandon_after.map(|limit| limit.saturating_sub(waited));
    for watcher in clusters.watchers() {
        match watcher.availability() {
            Ok(connection) => {
                let is_held = |parent: &Object| rule.holds(&parent.metadata);
                if connection.all.all().iter().any(|parent| is_held(parent)) {
                    return Ok(Some(Outcome::Done));
                }
                let all = WatchSpec::all(connection.kind().clone()).within(rule.spec.parent.namespace.as_deref());
                if connection.client.list(&all.metadata_only()).await?.iter().any(is_held) {
                    return Ok(Some(Outcome::Retry));
                }
            }
            Err(Unavailable::UnknownKind(_)) => {}
            Err(Unavailable::Connecting) => return Ok(Some(Outcome::Done)),
            Err(_) if !sync.state.holds_parents_in(&watcher.cluster) => {}
            Err(cause) if remaining == Some(Duration::ZERO) => {
                let message = format!("parents in {} keep the finalizer {}: {cause}", watcher.cluster, rule.finalizer);
                sync.event(Severity::Warning, EventReason::Abandoned, &message);
            }
            Err(_) => return Ok(Some(remaining.map_or(Outcome::Done, Outcome::After))),
        }
    }
    Ok(None)
}

/// Forgets the abandoned children that have been deleted or detached, and those to delete whose Member is gone.
fn prune_abandoned(sync: &SyncContext, clusters: &Clusters) {
    let parent_uids_in = |cluster: &ClusterRef| -> Option<HashSet<String>> {
        let entries = clusters.availability(Role::Children, cluster)?.ok()?.selected.all();
        let children = entries.iter().filter_map(|entry| cache::decode(cluster, entry));
        let attached = children.filter(|child| !child.is_detached());
        Some(attached.filter_map(|child| Some(child.metadata().label(marks::PARENT_UID)?.to_owned())).collect())
    };
    let mut parent_uids = HashMap::new();
    sync.state.abandoned.lock().retain(|entry, _| {
        match parent_uids.entry(entry.cluster.clone()).or_insert_with(|| parent_uids_in(&entry.cluster)) {
            Some(uids) => uids.contains(&entry.parent_uid),
            None => entry.keep || entry.cluster == ClusterRef::Hub || sync.member(&entry.cluster).is_some(),
        }
    });
}

/// Forgets the members in which no parent has our finalizer, and stops watching those that are no longer selected.
fn prune_parent_clusters(sync: &SyncContext, clusters: &Clusters) {
    let holds_parents = |cluster: &ClusterRef| {
        let Some(Ok(connection)) = clusters.availability(Role::Parents, cluster) else {
            return sync.member(cluster).is_some();
        };
        let mut parents = connection.selected.all().into_iter().chain(connection.all.all());
        let holds_any = parents.any(|parent| sync.rule.holds(&parent.metadata));
        if !holds_any && sync.excludes(cluster) {
            clusters.stop_watching(Role::Parents, cluster);
        }
        holds_any
    };
    sync.state.parent_clusters.lock().retain(|cluster| *cluster == ClusterRef::Hub || holds_parents(cluster));
}

fn summarize(sync: &SyncContext, clusters: &Clusters) -> Summary {
    let mut summary = Summary::default();
    for watcher in clusters.watchers() {
        let Err(cause) = watcher.availability() else { continue };
        // A member that only might get children is reported through the parents that wait for it.
        let is_required = clusters.always_watches(watcher.role, &watcher.cluster)
            && (watcher.role == Role::Parents || watcher.cluster == ClusterRef::Hub);
        summary.add_cluster(&watcher.cluster, &cause, is_required);
    }
    for (parent, state) in sync.state.parents.lock().iter() {
        summary.add_parent(parent, &state.status);
    }
    summary
}

/// Adds what a worker reads back from the status after a restart.
fn add_persistent_state(sync: &SyncContext, status: &mut ChildSyncStatus) {
    status.abandoned = sync.state.abandoned.lock().keys().cloned().collect();
    let clusters = sync.state.parent_clusters.lock();
    status.holds_hub_parents = clusters.contains(&ClusterRef::Hub);
    status.parent_members = clusters.iter().filter_map(ClusterRef::member).map(Into::into).collect();
}
