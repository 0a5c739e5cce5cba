//! Decides what to do with a parent, and which of its children to keep or delete.

use super::{
    marks::{self, ObjectRef, Placement},
    ownership::Child,
    rule::{Rule, wants_child},
};
use crate::api::{
    Metadata,
    child_sync::{Location, Orphans},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParentAction {
    /// Create or update its child.
    Sync,
    /// Delete or detach its children, and then remove the finalizer.
    Finalize,
    /// Remove the finalizer, and leave its children as they are.
    Release,
    /// It is gone or is no parent any more, so the children that name it are orphans.
    HandleOrphans,
    Forget,
}

/// `only_release` is set while the ChildSync is being deleted, and when it no longer selects the parent's Member.
pub fn parent_action(rule: &Rule, parent: Option<&Metadata>, only_release: bool) -> ParentAction {
    match parent {
        Some(parent) if only_release && rule.holds(parent) => ParentAction::Release,
        _ if only_release => ParentAction::Forget,
        Some(parent) if wants_child(&rule.spec, parent) => ParentAction::Sync,
        Some(parent) if rule.holds(parent) => ParentAction::Finalize,
        _ => ParentAction::HandleOrphans,
    }
}

/// Picks the child to keep: one that we have written, else the one with the right name, else the oldest.
pub fn current_child<'a>(children: &'a [Child], target: &ObjectRef) -> Option<&'a Child> {
    children.iter().filter(|child| child.satisfies(target)).min_by_key(|child| {
        (child.own_origin().is_none(), child.id != *target, child.metadata().creation_timestamp, &child.id)
    })
}

/// Whether we put this child where its parent no longer wants it. Any other extra child is a duplicate.
pub fn is_superseded(rule: &Rule, child: &Child, target: &ObjectRef, recorded: &[Placement]) -> bool {
    let was_target = |placement: &Placement| placement.child != *target && child.satisfies(&placement.child);
    let is_recorded = child.own_origin().is_some() && !child.is_detached() && recorded.iter().any(was_target);
    !child.satisfies(target) && (child.is_written_by(rule) || is_recorded)
}

/// What is known of an orphan's parent, which no longer has our finalizer.
pub struct FormerParent<'a> {
    /// The object under the parent's name, if there is one. It may be a new object.
    pub live: Option<&'a Metadata>,
    /// The present identity of the parent's cluster.
    pub cluster_identity: Option<&'a str>,
    /// Whether the parent was to keep its children, if that was recorded when it was deleted.
    pub keeps_children: Option<bool>,
    /// Whether the parent was deleted just as we added the finalizer, which then had no effect.
    pub escaped_finalizer: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OrphanAction {
    Ignore,
    /// Mark it as kept on purpose.
    Detach,
    Delete,
    Report,
    /// Report it, and delete it after `sweepAfter`.
    Sweep,
}

pub fn orphan_action(rule: &Rule, child: &Child, parent: &FormerParent<'_>) -> OrphanAction {
    let is_own_parent = |live: &Metadata| child.metadata().label(marks::PARENT_UID) == Some(&live.uid);
    // A rebuilt cluster has lost its parents without deleting them. On a rebuilt hub the ChildSync has a new UID, but
    // a rebuilt member shows only in its identity.
    let would_show_rebuild = parent.cluster_identity.is_some() || rule.spec.parent.location == Location::Hub;
    let is_same_cluster = would_show_rebuild
        && child.origin.as_ref().is_some_and(|origin| origin.parent_cluster.as_deref() == parent.cluster_identity);
    let is_ours = child.is_written_by(rule);
    match (parent.keeps_children, parent.live) {
        _ if child.is_detached() || child.metadata().is_deleting() => OrphanAction::Ignore,
        (Some(true), _) => OrphanAction::Detach,
        (Some(false), _) => OrphanAction::Delete,
        (None, Some(live)) if is_own_parent(live) && marks::keeps_children(live) => OrphanAction::Detach,
        // The parent stopped matching the selector and lost the finalizer in one write.
        (None, Some(live)) if is_own_parent(live) && !live.is_deleting() && is_ours => OrphanAction::Delete,
        (None, _) if parent.escaped_finalizer && is_same_cluster => OrphanAction::Delete,
        (None, None) if rule.spec.orphans == Orphans::Delete && is_ours && is_same_cluster => OrphanAction::Sweep,
        (None, _) => OrphanAction::Report,
    }
}
