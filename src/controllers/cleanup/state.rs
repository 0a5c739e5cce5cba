//! The policies and queues that the three cleanup reconcilers share.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::policy::{ActivePolicy, LoadedPolicy, OwnerKey};
use crate::{
    api::Kind,
    controllers::context::Context,
    runtime::{Queue, Watch},
};

/// The most patches in flight, over all policies and owners.
pub const CONCURRENT_PATCHES: usize = 16;
/// Changes within this time share one reconcile.
pub const DEBOUNCE: Duration = Duration::from_millis(100);

pub struct CleanupState {
    pub context: Arc<Context>,
    /// `None` while the hub lacks the CRD.
    pub policies: Option<Watch>,
    /// `None` unless the hub serves both kinds.
    pub fleet: Option<FleetKinds>,
    /// By the policy's name.
    pub loaded: Mutex<HashMap<String, LoadedPolicy>>,
    pub policy_queue: Queue<String>,
    pub owner_queue: Queue<OwnerKey>,
    pub status_queue: Queue<String>,
    pub patch_permits: Semaphore,
}

/// The kinds of the built-in policy: MemberCluster and EndpointSliceImport.
pub struct FleetKinds {
    pub members: Kind,
    pub imports: Kind,
}

impl CleanupState {
    pub fn new(context: Arc<Context>, policies: Option<Watch>, fleet: Option<FleetKinds>) -> Self {
        Self {
            context,
            policies,
            fleet,
            loaded: Mutex::default(),
            policy_queue: Queue::default(),
            owner_queue: Queue::default(),
            status_queue: Queue::default(),
            patch_permits: Semaphore::new(CONCURRENT_PATCHES),
        }
    }

    pub fn active_policy(&self, name: &str) -> Option<Arc<ActivePolicy>> {
        self.loaded.lock().get(name)?.active.clone().ok()
    }

    pub fn requeue_status(&self, policy: &str) {
        self.status_queue.add_after(policy.into(), DEBOUNCE);
    }
}
