//! The health of each Delivery in each Member, from the reports in the Member's status.

use std::collections::BTreeMap;

use super::{
    health::{Health, State, ViewReason},
    snapshot::{Resource, Snapshot},
    summaries::{MemberSummary, RolloutSummary},
};
use crate::{
    api::{
        Key, Object,
        delivery::{self, DeliverySpec, DeliveryStatus, MemberDelivery, ReadyReason, Reason},
    },
    clusters::Member,
};

/// Summarises each Delivery, and adds its health in each member to that member's summary.
pub(super) fn summarise(
    snapshot: &Snapshot,
    members: &BTreeMap<Key, Member>,
    summaries: &mut BTreeMap<Key, MemberSummary>,
) -> Vec<RolloutSummary> {
    let mut rollouts = Vec::new();
    for object in snapshot.all(Resource::Deliveries) {
        let spec: DeliverySpec = object.spec().unwrap_or_default();
        let status: DeliveryStatus = object.status().unwrap_or_default();
        let mut by_member = Vec::new();
        for (key, member) in members.iter().filter(|(key, _)| key.namespace == object.metadata.namespace) {
            let Some(summary) = summaries.get_mut(key) else { continue };
            let health = match member.status.deliveries.get(&object.metadata.name) {
                None if member.matches(&spec.member_selector) != Some(true) => continue,
                _ if summary.is_unreachable() => summary.connection.clone(),
                None => Health::unreported(),
                Some(report) => health_in_member(report, status.revision.as_deref()),
            };
            summary.deliveries.insert(object.metadata.name.clone(), health.clone());
            by_member.push((key.name.clone(), health));
        }
        let unknown = || Health::new(State::Waiting, ViewReason::Unknown, "its Members cannot be read");
        let blocker = blocker(object).or_else(|| (!snapshot.is_known(Resource::Members)).then(unknown));
        let rollout = RolloutSummary::of(object, blocker, &by_member);
        rollouts.push(RolloutSummary { revision: status.revision, stage: status.stage, ..rollout });
    }
    rollouts
}

/// `current` is the revision that the Delivery is rolling out.
fn health_in_member(report: &MemberDelivery, current: Option<&str>) -> Health {
    let state = match (report.state, report.reason) {
        (delivery::State::Failed, _) => State::Failed,
        (delivery::State::Unreachable, _) => State::Unreachable,
        (delivery::State::Waiting, _) => State::Waiting,
        (delivery::State::Progressing | delivery::State::Withdrawing, _) | (_, Some(Reason::Pruning)) => {
            State::Progressing
        }
        (delivery::State::Skipped, Some(Reason::Paused)) => State::Paused,
        (delivery::State::Skipped, _) | (delivery::State::Healthy, Some(_)) => State::Attention,
        (delivery::State::Healthy, None) if current.is_none() || report.revision.as_deref() == current => {
            return Health::default();
        }
        (delivery::State::Healthy, None) => {
            let has = report.revision.as_deref().unwrap_or_default();
            let message = format!("healthy on revision {has}; the rollout has not reached it");
            return Health::new(State::Waiting, Reason::NotReached, message);
        }
    };
    let reason = report.reason.map_or_else(|| format!("{:?}", report.state), |reason| format!("{reason:?}"));
    Health::new(state, &reason, report.message.as_ref().unwrap_or(&reason))
}

/// What holds up the whole Delivery, such as a pause. `None` if it is ready, or only some members hold it up.
pub fn blocker(delivery: &Object) -> Option<Health> {
    let health = Health::of_ready(delivery, State::Failed);
    health.reason.as_ref()?;
    let state = match health.reason_as() {
        Some(ReadyReason::Paused) => State::Paused,
        Some(ReadyReason::AwaitingApproval) => State::Attention,
        Some(ReadyReason::Soaking) => State::Waiting,
        Some(ReadyReason::RollingOut | ReadyReason::Withdrawing) => State::Progressing,
        Some(ReadyReason::Pruning | ReadyReason::Member(_)) => return None,
        _ => health.state,
    };
    Some(Health { state, ..health })
}
