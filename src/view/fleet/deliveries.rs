//! Where each Member stands with each Delivery, from the Member's own status.

use std::collections::BTreeMap;

use super::{MemberSummary, Resource, RolloutSummary, Snapshot, State, Status};
use crate::{
    api::{
        Key, Object,
        delivery::{self, DeliverySpec, DeliveryStatus, MemberDelivery, Reason},
    },
    clusters::Member,
};

pub(super) fn spread(
    seen: &Snapshot,
    members: &BTreeMap<Key, Member>,
    rows: &mut BTreeMap<Key, MemberSummary>,
) -> Vec<RolloutSummary> {
    let mut spreads = Vec::new();
    for object in seen.all(Resource::Deliveries) {
        let spec: DeliverySpec = object.spec().unwrap_or_default();
        let status: DeliveryStatus = object.status().unwrap_or_default();
        let mut cells = Vec::new();
        for (key, member) in members.iter().filter(|(key, _)| key.namespace == object.metadata.namespace) {
            let Some(row) = rows.get_mut(key) else { continue };
            let cell = match member.status.deliveries.get(&object.metadata.name) {
                None if member.matches(&spec.member_selector) != Some(true) => continue,
                _ if row.own.state == State::Unreachable => row.own.clone(),
                None => Status::unseen(),
                Some(report) => cell(report, status.revision.as_deref()),
            };
            row.deliveries.insert(object.metadata.name.clone(), cell.clone());
            cells.push((key.name.clone(), cell));
        }
        let unknown = || Status::new(State::Waiting, "Unknown", "its Members cannot be read");
        let own = own(object).or_else(|| (!seen.knows(Resource::Members)).then(unknown));
        spreads.push(RolloutSummary {
            revision: status.revision,
            stage: status.stage,
            ..RolloutSummary::of(object, own, &cells)
        });
    }
    spreads
}

fn cell(report: &MemberDelivery, current: Option<&str>) -> Status {
    let reason = report.reason.map(|reason| format!("{reason:?}"));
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
            return Status::default();
        }
        (delivery::State::Healthy, None) => {
            let has = report.revision.as_deref().unwrap_or_default();
            let message = format!("healthy on revision {has}; the rollout has not reached it");
            return Status::new(State::Waiting, format!("{:?}", Reason::NotReached), message);
        }
    };
    let reason = reason.unwrap_or_else(|| format!("{:?}", report.state));
    Status::new(state, &reason, report.message.as_ref().unwrap_or(&reason))
}

/// The reason of a [`Status`], if it is one that concerns a member.
pub fn reason(word: &str) -> Option<Reason> {
    serde_json::from_value(word.into()).ok()
}

/// What holds up the whole Delivery, rather than some of its members.
pub fn own(delivery: &Object) -> Option<Status> {
    let own = Status::of_ready(delivery, State::Failed);
    let state = match own.reason.as_str() {
        "Paused" => State::Paused,
        "AwaitingApproval" => State::Attention,
        "Soaking" => State::Waiting,
        "RollingOut" | "Withdrawing" => State::Progressing,
        word if word.is_empty() || reason(word).is_some() => return None,
        _ => own.state,
    };
    Some(Status { state, ..own })
}
