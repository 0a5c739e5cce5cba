//! What every step of one reconcile in one member reads, and how a step can end it early.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use parking_lot::Mutex;

use super::{
    brakes::Brakes,
    session::{Cluster, MemberIsBusy},
    state::MemberHalf,
};
use crate::{
    api::delivery::Reason,
    controllers::deliveries::exchange::{DeliveryInMember, Report},
    delivery::{
        cache::RevisionCache,
        desired::DesiredState,
        findings::Findings,
        members::LabeledMember,
        release::Release,
        releases::{self, RenderMemory},
    },
    rules::delivery::health::scaling::HealthyWorkloads,
    runtime::{
        ApiError, Client,
        metrics::{self, Counters},
    },
};

pub static OBJECT_WRITES: Counters<1> =
    LazyLock::new(|| metrics::register("delivery_objects", "Objects that Deliveries applied, repaired or pruned"));

/// The desired state, the Member and the last report, as they were when the reconcile began.
pub struct Snapshot {
    pub desired: Arc<DesiredState>,
    pub revisions: Arc<RevisionCache>,
    pub member: Arc<LabeledMember>,
    pub report: Report,
}

impl Snapshot {
    pub fn is_behind(&self) -> bool {
        self.desired.is_due_in(&self.member, self.report.status.as_deref())
    }
}

/// What every step of a reconcile reads, once the member is connected.
pub struct Scope<'a> {
    /// The state that all reconciles in members share.
    pub half: &'a MemberHalf,
    /// The Delivery and the Member that are being reconciled.
    pub pair: &'a DeliveryInMember,
    pub desired: &'a DesiredState,
    pub revisions: &'a RevisionCache,
    pub member: &'a Arc<LabeledMember>,
    pub report: &'a Report,
    pub cluster: &'a Cluster,
    /// The client for the delivered objects. It impersonates the ServiceAccount, if there is one; `cluster.client` does
    /// not.
    pub client: Client,
    /// `client` has the one for objects.
    pub brakes: Brakes,
    pub renders: Arc<RenderMemory>,
    pub workloads: Arc<Mutex<HealthyWorkloads>>,
}

impl Scope<'_> {
    /// For the charts of a member whose inventory has these records.
    pub fn charts<'a>(&'a self, recorded: &'a [Release]) -> releases::Context<'a> {
        releases::Context {
            desired: self.desired,
            recorded,
            tools: &self.half.hub.context.settings.tools,
            member: &self.client,
            connection: &self.cluster.client,
            namespace: &self.cluster.inventories.namespace,
            apis: &self.cluster.apis,
            memory: &self.renders,
        }
    }
}

/// Why a reconcile ends early.
pub enum Stop {
    /// There is nothing to report yet. The session requeues the reconcile when a watch has listed or a permit is free.
    AwaitEvent,
    /// The reconcile worked from a stale cache or snapshot. It is retried without a report.
    Stale,
    /// The member or Helm is busy, or the inventories have just moved. It is tried again within this long, without a report.
    Busy(Duration),
    /// The member did not answer.
    Outage(ApiError),
    /// The reconcile cannot go on, for these reasons.
    Blocked(Findings),
}

impl From<MemberIsBusy> for Stop {
    fn from(busy: MemberIsBusy) -> Self {
        busy.ask_again_in.map_or(Self::AwaitEvent, Self::Busy)
    }
}

impl Stop {
    pub fn blocked(reason: Reason, message: impl Into<String>) -> Self {
        Self::Blocked(Findings::of(reason, message))
    }
}
