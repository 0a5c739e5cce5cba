//! The health of each Delivery in each Member, from the reports in the Member's status.

use std::{collections::BTreeMap, sync::Arc};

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
    rules::delivery::{Annotations, Rollback},
    view::{held::Held, reach::crosses_namespaces},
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
        let mut reports = Vec::new();
        let (delivery, is_across) = (object.key(), crosses_namespaces(object));
        for (key, member) in members.iter().filter(|(key, _)| is_across || key.namespace == delivery.namespace) {
            let Some(summary) = summaries.get_mut(key) else { continue };
            let (name, member_name) = (delivery.name_from(&key.namespace), key.name_from(&delivery.namespace));
            let report = member.status.deliveries.get(&name).map(Arc::as_ref);
            reports.extend(report.map(|report| (member_name.clone(), report)));
            let health = match report {
                // Namespaces are not read, so another namespace's Member counts from its first report.
                None if key.namespace != delivery.namespace => continue,
                None if member.matches(&spec.member_selector) != Some(true) => continue,
                _ if summary.is_unreachable() => summary.connection.clone(),
                None => Health::unreported(),
                Some(report) => health_in_member(report, status.revision.as_deref()),
            };
            summary.deliveries.insert(name, health.clone());
            by_member.push((member_name, health));
        }
        let unknown = || Health::new(State::Waiting, ViewReason::Unknown, "its Members cannot be read");
        let knows_members = snapshot.knows_members_of(object);
        let mut members_on = BTreeMap::new();
        for revision in reports.iter().filter_map(|(_, report)| report.revision.clone()) {
            *members_on.entry(revision).or_default() += 1;
        }
        let reports = reports.iter().map(|(name, report)| (name.as_str(), *report)).collect();
        let held = Held::waiting(object, knows_members.then_some(reports));
        let blocker = blocker(object, &held).or_else(|| (!knows_members).then(unknown));
        let mut rollout = RolloutSummary::of(object, blocker, &by_member);
        if let Some(rollback) = rollback(object) {
            rollout.health = rolled_back(rollout.health, &rollback);
            rollout.rolled_back_from = Some(rollback.from);
            rollout.is_blocked = true;
        }
        rollouts.push(RolloutSummary { revision: status.revision, stage: status.stage, held, members_on, ..rollout });
    }
    // A tenant cannot read a platform's Delivery, but sees how it fares in the tenant's Members.
    for (key, member) in members {
        let Some(summary) = summaries.get_mut(key) else { continue };
        for (name, report) in member.status.deliveries.iter().filter(|(name, _)| name.contains('/')) {
            summary.deliveries.entry(name.clone()).or_insert_with(|| health_in_member(report, None));
        }
    }
    rollouts
}

/// The rollback that is in force, by the Delivery's status.
pub fn rollback(delivery: &Object) -> Option<Rollback> {
    let status: DeliveryStatus = delivery.status().ok()?;
    let asked = Annotations::of(&delivery.metadata).rollback.filter(|_| !delivery.metadata.is_deleting())?;
    (status.rolled_back_from() == Some(&asked.from) && status.revision.as_ref() == Some(&asked.to)).then_some(asked)
}

/// Healthy members do not make a Delivery ready while it waits for someone to mend its sources.
fn rolled_back(health: Health, Rollback { from, to }: &Rollback) -> Health {
    let note = format!("it is rolled back to revision {to}, from its sources' revision {from}");
    match &health.message {
        Some(message) => Health { message: Some(format!("{note}; {message}")), ..health },
        None => Health::new(health.state.min(State::Attention), ViewReason::RolledBack, note),
    }
}

/// `current` is the revision that the Delivery is rolling out.
fn health_in_member(report: &MemberDelivery, current: Option<&str>) -> Health {
    let state = match (report.state, report.reason) {
        (delivery::State::Failed, _) => State::Failed,
        (delivery::State::Unreachable, _) => State::Unreachable,
        (delivery::State::Waiting, _) | (_, Some(Reason::OutsideWindow)) => State::Waiting,
        (delivery::State::Withdrawing, Some(Reason::PruneHeld)) => State::Attention,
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
pub fn blocker(delivery: &Object, held: &[Held]) -> Option<Health> {
    let health = Health::of_ready(delivery, State::Failed);
    health.reason.as_ref()?;
    let state = match health.reason_as() {
        Some(ReadyReason::Withdrawing) if !held.is_empty() => {
            let message = "it is being deleted, and its deletes wait for `hubtender rollout approve --prune`";
            return Some(Health::new(State::Attention, ReadyReason::Withdrawing, message));
        }
        Some(ReadyReason::Paused) => State::Paused,
        Some(ReadyReason::AwaitingApproval) => State::Attention,
        Some(ReadyReason::Soaking | ReadyReason::AwaitingWindow) => State::Waiting,
        Some(ReadyReason::Fetching | ReadyReason::RollingOut | ReadyReason::Withdrawing) => State::Progressing,
        Some(ReadyReason::Pruning | ReadyReason::Member(_)) => return None,
        _ => health.state,
    };
    Some(Health { state, ..health })
}
