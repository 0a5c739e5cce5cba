//! The member half: reconciles one Delivery in one member.
//!
//! It reads the desired state, observes the member, and carries out what [`crate::delivery::plan`] decides. It then
//! publishes a report, which goes to the rollout half and into the Member's status.

mod apply;
mod brakes;
mod claims;
mod dependencies;
mod event_budget;
mod health;
mod hooks;
mod inventories;
mod inventory;
mod kind_watches;
mod memory;
mod observe;
mod own_writes;
mod reconcile;
mod releases;
mod relocation;
mod remove;
mod scan;
mod scope;
mod session;
mod state;
mod status;
mod unknown_fields;

use std::{convert::Infallible, sync::Arc, time::Duration};

use tokio::task::JoinSet;

pub use self::{
    scan::{scan_in_reach_of, start_inventory_scans},
    state::MemberHalf,
};
use super::exchange::MemberTask;
use crate::runtime::{Backoff, Outcome, Runner};

/// These reconciles mostly wait for a member's API server, so many run at once. A session limits each member's share.
const RUNNER: Runner = Runner {
    name: "deliveries/members",
    concurrency: 256,
    spare_workers: 1792,
    deadline: Duration::from_mins(10),
    backoff: Backoff { first: Duration::from_millis(250), cap: Duration::from_secs(60) },
};

pub async fn run(half: &Arc<MemberHalf>) {
    // Each is a task of its own. Otherwise the end of each reconcile would wake the main thread, to poll every controller.
    let mut runners = JoinSet::new();
    let (members, statuses) = (half.clone(), half.clone());
    runners.spawn(
        async move { RUNNER.run(&members.exchange.queues.member, |task| run_task(members.clone(), task)).await },
    );
    runners.spawn(async move {
        Runner::new("deliveries/status").run(&statuses.status_queue, |key| status::write(statuses.clone(), key)).await
    });
    runners.join_all().await;
}

async fn run_task(half: Arc<MemberHalf>, task: MemberTask) -> Result<Outcome, Infallible> {
    match task {
        MemberTask::Reconcile(pair) => Ok(reconcile::reconcile_member(&half, &pair).await),
        MemberTask::ScanInventories(member) => {
            scan::scan_inventories(&half, &member);
            Ok(Outcome::Done)
        }
    }
}
