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
    tokio::join!(
        RUNNER.run(&half.exchange.queues.member, |task| run_task(half.clone(), task)),
        Runner::new("deliveries/status").run(&half.status_queue, |key| status::write(half.clone(), key)),
    );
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
