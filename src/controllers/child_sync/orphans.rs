//! Reports, detaches or deletes the children of a parent that is gone, or that has lost both selection and finalizer.

use tokio::time::Instant;

use super::{
    error::ReconcileError,
    observe::{CachedChildren, cached_children},
    reconciler::{Reconciler, Report},
    state::ParentStatus,
};
use crate::{
    api::child_sync::{Abandoned, EventReason},
    rules::child_sync::{
        marks,
        ownership::Child,
        plan::{FormerParent, OrphanAction, orphan_action},
    },
    runtime::{Outcome, events::Severity},
};

pub async fn handle_orphans(reconciler: &mut Reconciler) -> Result<Report, ReconcileError> {
    let connection = reconciler.connect_to_parent()?;
    let parent = reconciler.parent.clone();
    let kept_uid = reconciler.sync.state.keep_children.lock().get(&reconciler.parent_ref).cloned();
    let escaped_uid = reconciler.with_state(|state| state.escaped_uid.clone());
    let CachedChildren { children, unreachable } = cached_children(reconciler);
    let mut orphans = Vec::new();
    let mut outcome = Outcome::Done;
    for child in &children {
        let parent_uid = child.metadata().label(marks::PARENT_UID);
        let former = FormerParent {
            live: parent.as_ref().map(|parent| &parent.metadata),
            cluster_identity: connection.identity.as_deref(),
            keeps_children: recorded_keep(reconciler, child),
            escaped_finalizer: escaped_uid.is_some() && escaped_uid.as_deref() == parent_uid,
        };
        match orphan_action(reconciler.rule(), child, &former) {
            OrphanAction::Ignore => {}
            OrphanAction::Detach => reconciler.detach_child(child).await?,
            OrphanAction::Delete => reconciler.delete_child(child).await?,
            action @ (OrphanAction::Report | OrphanAction::Sweep) => {
                let since = reconciler.with_state(|state| *state.orphaned_since.get_or_insert_with(Instant::now));
                if action == OrphanAction::Sweep {
                    let Some(remaining) = reconciler.rule().sweep_after.checked_sub(since.elapsed()) else {
                        sweep(reconciler, child).await?;
                        continue;
                    };
                    outcome = Outcome::After(remaining);
                }
                let message = format!("it is gone, and its child {} is not", child.id);
                reconciler.event(Severity::Warning, EventReason::Orphaned, &message);
                orphans.push(child.id.clone());
            }
        }
    }
    if !orphans.is_empty() || !unreachable.is_empty() {
        return Ok(Report::new(ParentStatus::Orphaned(orphans), outcome));
    }
    // A new parent of the same name may have replaced the entry meanwhile.
    let mut keep_children = reconciler.sync.state.keep_children.lock();
    if keep_children.get(&reconciler.parent_ref) == kept_uid.as_ref() {
        keep_children.remove(&reconciler.parent_ref);
    }
    Ok(Report::FORGET)
}

/// For a parent whose Member is gone or is no longer selected. Its children are reported, and never touched.
pub fn report_children_of_lost_cluster(reconciler: &Reconciler) -> Report {
    let children: Vec<_> = cached_children(reconciler).children.into_iter().map(|child| child.id).collect();
    if children.is_empty() { Report::FORGET } else { Report::new(ParentStatus::Orphaned(children), Outcome::Done) }
}

async fn sweep(reconciler: &mut Reconciler, child: &Child) -> Result<(), ReconcileError> {
    reconciler.delete_child(child).await?;
    reconciler.event(Severity::Normal, EventReason::OrphanDeleted, &format!("deleted its child {}", child.id));
    Ok(())
}

/// Whether the child's parent was to keep its children, if a watch event or an abandonment has recorded that.
fn recorded_keep(reconciler: &Reconciler, child: &Child) -> Option<bool> {
    let state = &reconciler.sync.state;
    let uid = child.metadata().label(marks::PARENT_UID)?;
    if state.keeps_children(&reconciler.parent_ref, uid) {
        return Some(true);
    }
    let entry = |keep| Abandoned { cluster: child.id.cluster.clone(), parent_uid: uid.into(), keep };
    [true, false].into_iter().find(|keep| state.abandoned.lock().contains_key(&entry(*keep)))
}
