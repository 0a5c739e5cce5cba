//! The clusters that one ChildSync may use, each with a [`Watcher`].
//!
//! A reconcile never waits for a cluster. It is told why the cluster is unavailable, and is requeued when that changes.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    connection::{Availability, Role, Unavailable},
    sync_context::SyncContext,
    watcher::Watcher,
};
use crate::{
    api::{Object, child_sync::ClusterRef},
    clusters::{KubeconfigRef, Member},
    runtime::listeners::Subscription,
};

pub struct Clusters {
    sync: Arc<SyncContext>,
    running: Mutex<BTreeMap<(Role, ClusterRef), RunningWatcher>>,
    stop: CancellationToken,
}

struct RunningWatcher {
    watcher: Arc<Watcher>,
    _stop: DropGuard,
}

impl Clusters {
    pub fn new(sync: Arc<SyncContext>) -> Self {
        Self { sync, running: Mutex::default(), stop: CancellationToken::new() }
    }

    /// Starts the watchers that the ChildSync needs, and follows its Members. Dropping the result stops them all.
    pub fn start(self: &Arc<Self>) -> (DropGuard, Subscription) {
        let stop = self.stop.clone().drop_guard();
        self.refresh(&ClusterRef::Hub);
        let clusters = self.clone();
        let subscription = self.sync.members.on_change(move |change| {
            let relevant_fields = |object: &Option<Arc<Object>>| {
                let member = Member::of(object.clone()?).ok()?;
                Some((member.labels(), member.metadata().is_deleting(), member.spec))
            };
            let scope = clusters.sync.rule.spec.members.as_ref();
            let is_in_scope = scope.is_some_and(|scope| scope.namespace == change.key.namespace);
            if is_in_scope && relevant_fields(&change.old) != relevant_fields(&change.new) {
                clusters.refresh(&ClusterRef::Member(change.key.name.clone()));
            }
        });
        (stop, subscription)
    }

    pub fn watchers(&self) -> Vec<Arc<Watcher>> {
        self.running.lock().values().map(|running| running.watcher.clone()).collect()
    }

    /// `None` if the cluster is not being watched.
    pub fn availability(&self, role: Role, cluster: &ClusterRef) -> Option<Availability> {
        self.running.lock().get(&(role, cluster.clone())).map(|running| running.watcher.availability())
    }

    pub fn stop_watching(&self, role: Role, cluster: &ClusterRef) {
        self.running.lock().remove(&(role, cluster.clone()));
    }

    /// Whether a cluster is watched even if no parent uses it. Children are watched everywhere, to find orphans.
    pub fn always_watches(&self, role: Role, cluster: &ClusterRef) -> bool {
        let spec = &self.sync.rule.spec;
        match role {
            Role::Parents => spec.parent.location == cluster.location(),
            Role::Children => !self.sync.is_deleting() && spec.child_location() == cluster.location(),
        }
    }

    /// The cluster's watcher, which is started if need be. Fails if the ChildSync may not write there now.
    pub fn watcher(&self, role: Role, cluster: &ClusterRef) -> Result<Arc<Watcher>, Unavailable> {
        if *cluster == ClusterRef::Hub {
            return Ok(self.ensure_running(role, cluster, None));
        }
        let member = self.sync.member(cluster).ok_or(Unavailable::NoSuchMember)?;
        // Parents in a Member that is no longer selected must still be released.
        let has_finalizers = role == Role::Parents && self.sync.state.holds_parents_in(cluster);
        if !self.sync.selects(&member).ok_or(Unavailable::LabelsUnknown)? && !has_finalizers {
            return Err(Unavailable::NotSelected);
        }
        let watcher = self.ensure_running(role, cluster, Some(&member.kubeconfig()));
        if member.spec.paused { Err(Unavailable::Paused) } else { Ok(watcher) }
    }

    /// Starts, replaces or stops a cluster's watchers after its Member has changed.
    fn refresh(&self, cluster: &ClusterRef) {
        for role in [Role::Parents, Role::Children] {
            let is_used = self.always_watches(role, cluster) || self.availability(role, cluster).is_some();
            if is_used
                && matches!(self.watcher(role, cluster), Err(Unavailable::NoSuchMember | Unavailable::NotSelected))
            {
                self.stop_watching(role, cluster);
            }
        }
        self.sync.requeue_users_of(cluster);
    }

    fn ensure_running(&self, role: Role, cluster: &ClusterRef, kubeconfig: Option<&KubeconfigRef>) -> Arc<Watcher> {
        let mut running = self.running.lock();
        let key = (role, cluster.clone());
        if let Some(present) = running.get(&key).filter(|present| present.watcher.kubeconfig() == kubeconfig) {
            return present.watcher.clone();
        }
        let watcher = Arc::new(Watcher::new(self.sync.clone(), role, cluster.clone(), kubeconfig));
        let stop = self.stop.child_token();
        tokio::spawn(stop.clone().run_until_cancelled_owned(watcher.clone().run()));
        running.insert(key, RunningWatcher { watcher: watcher.clone(), _stop: stop.drop_guard() });
        watcher
    }
}
