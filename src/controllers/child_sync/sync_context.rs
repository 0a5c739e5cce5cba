//! What the tasks of one ChildSync's worker share.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::state::SyncState;
use crate::{
    api::{
        Key, Object,
        child_sync::{ClusterRef, EventReason},
    },
    clusters::Member,
    controllers::context::Context,
    rules::child_sync::{Rule, decisions::Decisions, marks::ObjectRef},
    runtime::{Queue, Watch, blocking::BlockingPool, events::Severity},
};

/// Gathers the results of a burst of parents into one status write.
const STATUS_DELAY: Duration = Duration::from_millis(300);
const DECISION_THREADS: usize = 4;

/// One generation of one ChildSync.
pub struct SyncContext {
    pub context: Arc<Context>,
    pub syncs: Watch,
    pub members: Watch,
    /// The ChildSync when the worker started.
    pub object: Arc<Object>,
    pub rule: Rule,
    /// `None` while the ChildSync is being deleted.
    pub decisions: Option<Arc<dyn Decisions>>,
    /// Each ChildSync has its own pool, so that slow decisions hold up no other.
    pub decision_pool: BlockingPool,
    pub state: SyncState,
    /// The parents to reconcile.
    pub queue: Queue<ObjectRef>,
    pub status_queue: Queue<Key>,
    pub started: Instant,
}

impl SyncContext {
    pub fn new(
        context: &Arc<Context>,
        syncs: &Watch,
        members: &Watch,
        object: Arc<Object>,
        decisions: Option<Arc<dyn Decisions>>,
    ) -> Self {
        Self {
            context: context.clone(),
            syncs: syncs.clone(),
            members: members.clone(),
            rule: Rule::new(&object.metadata, object.spec().unwrap_or_default(), &context.settings.hub_name),
            decisions,
            decision_pool: BlockingPool::new(DECISION_THREADS),
            state: SyncState::from_status(&object.status().unwrap_or_default()),
            queue: Queue::default(),
            status_queue: Queue::default(),
            started: Instant::now(),
            object,
        }
    }

    /// Whether the ChildSync is being deleted, in which case parents are only released.
    pub fn is_deleting(&self) -> bool {
        self.object.metadata.is_deleting()
    }

    /// Queues a parent. A new one counts as pending until it has been reconciled.
    pub fn enqueue(&self, parent: ObjectRef) {
        self.state.with_parent(&parent, |_| ());
        self.queue.add(parent);
    }

    /// Queues the parents that use a cluster, after its availability has changed.
    pub fn requeue_users_of(&self, cluster: &ClusterRef) {
        self.state.users_of(cluster).into_iter().for_each(|parent| self.queue.add(parent));
        self.requeue_status();
    }

    pub fn requeue_status(&self) {
        self.status_queue.add_after(self.object.key(), STATUS_DELAY);
    }

    /// Records an Event on the ChildSync.
    pub fn event(&self, severity: Severity, reason: EventReason, message: &str) {
        self.context.events.publish(self.syncs.kind(), &self.object.metadata, severity, reason, message);
    }

    /// The key of a cluster's Member. `None` for the hub, and if the ChildSync has no `spec.members`.
    pub fn member_key(&self, cluster: &ClusterRef) -> Option<Key> {
        Some(Key::new(&self.rule.spec.members.as_ref()?.namespace, cluster.member()?))
    }

    pub fn member(&self, cluster: &ClusterRef) -> Option<Member> {
        Member::of(self.members.get(&self.member_key(cluster)?)?).ok()
    }

    /// Whether `spec.members` selects a Member. `None` while its labels are unknown.
    pub fn selects(&self, member: &Member) -> Option<bool> {
        member.matches(&self.rule.spec.members.as_ref()?.selector)
    }

    /// Whether the cluster's Member exists and is known not to match `spec.members`.
    pub fn excludes(&self, cluster: &ClusterRef) -> bool {
        self.member(cluster).is_some_and(|member| self.selects(&member) == Some(false))
    }
}
