//! Reconciles one parent: reads it, chooses what to do, and reports the result.

use std::{convert::Infallible, sync::Arc};

use super::{
    clusters::Clusters,
    connection::{Connection, Unavailable},
    error::{ReconcileError, UnavailableCluster},
    finalize::{finalize, release},
    observe::cached_children,
    orphans::{handle_orphans, report_children_of_lost_cluster},
    reconciler::{Reconciler, Report},
    state::ParentStatus,
    sync_child::sync_child,
    sync_context::SyncContext,
};
use crate::{
    api::Object,
    rules::child_sync::{
        marks::ObjectRef,
        plan::{ParentAction, parent_action},
    },
    runtime::{Outcome, events::Severity},
};

pub async fn reconcile_parent(
    sync: Arc<SyncContext>,
    clusters: Arc<Clusters>,
    parent: ObjectRef,
) -> Result<Outcome, Infallible> {
    if let Some(wait) = sync.state.with_parent(&parent, |state| state.throttle()) {
        return Ok(Outcome::After(wait));
    }
    let mut reconciler = Reconciler::new(sync, clusters, parent);
    let report = match Box::pin(reconcile(&mut reconciler)).await {
        Ok(report) => report,
        Err(error) if error.is_transient() => return Ok(Outcome::Done),
        Err(ReconcileError::Conflict) => return Ok(Outcome::Retry),
        Err(ReconcileError::Unavailable(cluster)) => Report::new(cluster.parent_status(), Outcome::Done),
        Err(ReconcileError::Terminal(problem)) => Report::new(ParentStatus::Failing(problem), Outcome::Done),
        Err(ReconcileError::Retryable(problem)) => Report::new(ParentStatus::Failing(problem), Outcome::Retry),
    };
    store_status(&reconciler, report.status);
    Ok(report.outcome)
}

async fn reconcile(reconciler: &mut Reconciler) -> Result<Report, ReconcileError> {
    let connection = match reconciler.connect_to_parent() {
        Err(ReconcileError::Unavailable(UnavailableCluster {
            cause: Unavailable::NoSuchMember | Unavailable::NotSelected,
            ..
        })) => return Ok(report_children_of_lost_cluster(reconciler)),
        connection => connection?,
    };
    reconciler.parent = observe_parent(reconciler, &connection).await?;
    let only_release = reconciler.sync.is_deleting() || reconciler.sync.excludes(&connection.cluster);
    let parent = reconciler.parent.as_ref().map(|parent| &parent.metadata);
    match parent_action(reconciler.rule(), parent, only_release) {
        ParentAction::Sync => sync_child(reconciler).await,
        ParentAction::Finalize => finalize(reconciler).await,
        ParentAction::Release => release(reconciler).await,
        ParentAction::HandleOrphans => handle_orphans(reconciler).await,
        ParentAction::Forget => Ok(Report::FORGET),
    }
}

/// The cached parent. One that is not selected is read live if it still has our finalizer or a child.
async fn observe_parent(
    reconciler: &Reconciler,
    connection: &Connection,
) -> Result<Option<Arc<Object>>, ReconcileError> {
    let key = reconciler.parent_ref.key();
    if let Some(selected) = connection.selected.get(&key) {
        return Ok(Some(selected));
    }
    let is_held = connection.all.get(&key).is_some_and(|parent| reconciler.rule().holds(&parent.metadata));
    if !is_held && cached_children(reconciler).children.is_empty() {
        return Ok(None);
    }
    // A child's reference can give a namespace to a cluster-scoped parent, and the read would ignore it.
    Ok(reconciler.get_parent(connection).await?.filter(|parent| parent.key() == key).map(Arc::new))
}

fn store_status(reconciler: &Reconciler, status: Option<ParentStatus>) {
    if let Some(ParentStatus::Failing(problem)) = &status {
        reconciler.event(Severity::Warning, problem.reason, &problem.message);
    }
    match status {
        Some(status) => reconciler.with_state(|state| {
            if reconciler.has_written {
                state.count_write();
            }
            if !matches!(status, ParentStatus::Orphaned(_)) {
                state.orphaned_since = None;
            }
            state.status = status;
        }),
        None => drop(reconciler.sync.state.parents.lock().remove(&reconciler.parent_ref)),
    }
    reconciler.sync.requeue_status();
}
