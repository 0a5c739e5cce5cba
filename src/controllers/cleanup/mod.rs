//! Removes the finalizers that a deleted owner left stuck, as CleanupPolicies and the built-in Fleet policy say.
//!
//! Nothing is stored: deadlines follow from deletion timestamps, so they hold across restarts. Watches only say where
//! to look. Each batch of removals follows a live read of the policy, the owner, its namespace and the other owners.
//!
//! | Reconciler | Key | Job |
//! |---|---|---|
//! | [`load`] | policy | discover its kinds, compile it, check our rights, and watch its owners |
//! | [`owner`] | policy and owner | wait for the deadline, confirm with live reads, and remove finalizers |
//! | [`status`] | policy | write its status |

mod backoff;
mod confirm;
mod error;
mod events;
mod load;
mod owner;
mod plan;
mod policy;
mod pool;
mod state;
mod status;
mod triggers;

use std::{sync::Arc, time::Duration};

use self::state::{CleanupState, FleetKinds};
use super::{context::Context, settings::Controller};
use crate::{
    api::{
        cleanup_policy::CLEANUP_POLICY,
        fleet::{ENDPOINT_SLICE_IMPORT, MEMBER_CLUSTER},
    },
    rules::cleanup::FLEET,
    runtime::{Runner, Served, WatchSpec},
};

const OWNER_RUNNER: Runner =
    Runner { concurrency: 32, deadline: Duration::from_mins(30), ..Runner::new("cleanup/owners") };

pub(super) async fn run(context: Arc<Context>) {
    let wanted = [CLEANUP_POLICY, MEMBER_CLUSTER, ENDPOINT_SLICE_IMPORT];
    context.catalog.follow(wanted, |served| run_with(context.clone(), served)).await;
}

async fn run_with(context: Arc<Context>, served: [Option<Served>; 3]) {
    let [policies, members, imports] = served.map(|served| served.map(|served| served.kind));
    let policies = policies.map(|kind| context.hub.watch(WatchSpec::all(kind)));
    let fleet = members.zip(imports).map(|(members, imports)| FleetKinds { members, imports });
    match &policies {
        // Only the list tells whether a CleanupPolicy replaces the built-in policy.
        Some(policies) => policies.listed().await,
        None if fleet.is_none() => return,
        None => {}
    }
    let state = Arc::new(CleanupState::new(context, policies, fleet));
    state.policy_queue.add(FLEET.into());
    let _subscriptions = triggers::subscribe(&state);
    let _running = Controller::Cleanup.running();
    tokio::join!(
        Runner::new("cleanup/policies").run(&state.policy_queue, |name| load::reconcile(state.clone(), name)),
        OWNER_RUNNER.run(&state.owner_queue, |key| owner::reconcile(state.clone(), key)),
        Runner::new("cleanup/status").run(&state.status_queue, |name| status::reconcile(state.clone(), name)),
    );
}
