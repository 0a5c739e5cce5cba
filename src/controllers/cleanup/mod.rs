//! Removes the finalizers that a departed owner left stuck, as CleanupPolicies and the built-in Fleet policy say.
//!
//! Nothing is stored: deadlines follow from deletion timestamps, so they hold across restarts. Watches only say where
//! to look. Each batch of removals follows a live read of the policy, the owner, its namespace and its neighbours.
//!
//! | Runner | Key | Job |
//! |---|---|---|
//! | [`policy`] | policy | compile it, find its kinds, watch its owners, check our rights |
//! | [`sweep`] | policy and owner | wait, confirm, remove |
//! | [`status`] | policy | report |

mod confirm;
mod pace;
mod plan;
mod policy;
mod record;
mod status;
mod sweep;

use std::{collections::HashMap, fmt, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use self::policy::{Active, Loaded};
pub use self::{
    plan::{Departure, Planner, identity},
    policy::compile,
    record::{SCHEDULED, announced_deadline},
};
use super::{Context, Controller};
use crate::{
    api::{
        Key, Kind,
        cleanup_policy::CLEANUP_POLICY,
        fleet::{ENDPOINT_SLICE_IMPORT, MEMBER_CLUSTER},
    },
    rules::cleanup::FLEET,
    runtime::{Queue, Runner, Served, Watch, WatchSpec},
};

/// Patches in flight, over all policies and owners.
const CONCURRENT_PATCHES: usize = 16;
/// Turns a burst of changes into one pass.
const SETTLE: Duration = Duration::from_millis(100);
const SWEEP: Runner = Runner { concurrency: 32, deadline: Duration::from_mins(30), ..Runner::new("cleanup/owners") };

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Job {
    policy: String,
    owner: Key,
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} under policy {}", self.owner, self.policy)
    }
}

struct Cleanup {
    context: Arc<Context>,
    /// `None` while the hub lacks the CRD.
    policies: Option<Watch>,
    /// MemberCluster and EndpointSliceImport, if the hub has both.
    fleet: Option<(Kind, Kind)>,
    loaded: Mutex<HashMap<String, Loaded>>,
    policy_queue: Queue<String>,
    owner_queue: Queue<Job>,
    status_queue: Queue<String>,
    patches: Semaphore,
}

pub(super) async fn run(context: Arc<Context>) {
    let wanted = [CLEANUP_POLICY, MEMBER_CLUSTER, ENDPOINT_SLICE_IMPORT];
    context.catalog.follow(wanted, |served| run_with(context.clone(), served)).await;
}

async fn run_with(context: Arc<Context>, served: [Option<Served>; 3]) {
    let [policies, members, imports] = served.map(|served| served.map(|served| served.kind));
    let (policies, fleet) = (policies.map(|kind| context.hub.watch(WatchSpec::all(kind))), members.zip(imports));
    match &policies {
        // Until then, nobody knows whether the built-in policy has been replaced.
        Some(policies) => policies.listed().await,
        None if fleet.is_none() => return,
        None => {}
    }
    let cleanup = Arc::new(Cleanup {
        context,
        policies,
        fleet,
        loaded: Mutex::default(),
        policy_queue: Queue::default(),
        owner_queue: Queue::default(),
        status_queue: Queue::default(),
        patches: Semaphore::new(CONCURRENT_PATCHES),
    });
    cleanup.policy_queue.add(FLEET.into());
    let this = cleanup.clone();
    let _on_policy = cleanup.policies.as_ref().map(|policies| {
        policies.on_change(move |change| {
            if change.affects(|policy| (policy.metadata.generation, policy.metadata.is_deleting())) {
                this.policy_queue.add(change.key.name.clone());
            }
            this.status_queue.add_after(change.key.name.clone(), SETTLE);
        })
    });
    let this = cleanup.clone();
    let _on_crd = cleanup.context.catalog.on_change(move || {
        this.loaded.lock().keys().for_each(|name| this.policy_queue.add_after(name.clone(), 5 * SETTLE));
    });
    let _running = Controller::Cleanup.running();
    tokio::join!(
        Runner::new("cleanup/policies").run(&cleanup.policy_queue, |name| policy::pass(cleanup.clone(), name)),
        SWEEP.run(&cleanup.owner_queue, |job| sweep::pass(cleanup.clone(), job)),
        Runner::new("cleanup/status").run(&cleanup.status_queue, |name| status::pass(cleanup.clone(), name)),
    );
}

impl Cleanup {
    fn active(&self, name: &str) -> Option<Arc<Active>> {
        self.loaded.lock().get(name)?.active.clone().ok()
    }
}

/// Compiling and rendering can block.
async fn off_the_runtime<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down.
        Err(Err(_)) => std::future::pending().await,
    }
}
