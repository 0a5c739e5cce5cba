//! Where each Cluster stands with each set: what its Binding records, and what the set's condition says of it.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{MemberSummary, Resource, RolloutSummary, Snapshot, State, Status};
use crate::{
    api::{Key, Metadata, Object, capi, condition::Condition, marks},
    clusters::{KubeconfigRef, Member},
    resource_set::{
        Binding, ResourceSet,
        condition::{ConditionMessage, IN_PROGRESS, StatusLayout},
    },
    rules::resource_set::{SetScope, is_paused},
};

/// Whether a set has opted in, or an installation that serves every set has taken it.
pub fn is_ours(set: &Metadata) -> bool {
    SetScope::default().manages(set) || set.annotation(capi::PAUSED) == Some(marks::HANDOVER)
}

/// The set's condition, if it is about the present spec.
pub fn condition(set: &Object, seen: &Snapshot) -> Option<Condition> {
    let status = set.decode::<Value>().unwrap_or_default()["status"].take();
    let fields: Vec<_> = status.as_object()?.keys().cloned().collect();
    let present = StatusLayout::new(&seen.kind(Resource::Sets)?.api_version, &fields).condition(&status)?;
    present.observed_generation.is_none_or(|seen| seen == set.metadata.generation).then_some(present)
}

pub(super) fn spread(
    seen: &Snapshot,
    members: &BTreeMap<Key, Member>,
    rows: &mut BTreeMap<Key, MemberSummary>,
) -> Vec<RolloutSummary> {
    let record = |binding: &Object| (binding.key(), Binding::of(Some(binding)).unwrap_or_default());
    let records: BTreeMap<_, _> = seen.all(Resource::Bindings).iter().map(|binding| record(binding)).collect();
    let mut spreads = Vec::new();
    for object in seen.all(Resource::Sets) {
        let condition = condition(object, seen).filter(|condition| condition.status != "True");
        let message = condition.as_ref().and_then(|condition| condition.message.as_deref());
        let told = message.map(ConditionMessage::parse).unwrap_or_default();
        let Some(set) = ResourceSet::of(object.clone())
            .filter(|_| seen.knows(Resource::Clusters) && seen.knows(Resource::Bindings))
        else {
            let unknown = Status::new(State::Waiting, "Unknown", "it, its Clusters or its Bindings cannot be read");
            spreads.push(RolloutSummary::of(object, Some(unknown), &[]));
            continue;
        };
        let mut cells = Vec::new();
        for cluster in seen.all(Resource::Clusters) {
            let key = cluster.key();
            let row = rows.get_mut(&key).filter(|_| key.namespace == object.metadata.namespace);
            let Some(row) = row.filter(|_| set.matches(&cluster.metadata)) else { continue };
            let shares_link = members.get(&key).is_some_and(|it| it.kubeconfig() == KubeconfigRef::of_cluster(&key));
            let cell = match cell(&set, cluster, records.get(&key), &told) {
                cell if cell.state != State::Ready && shares_link && row.own.state == State::Unreachable => {
                    row.own.clone()
                }
                cell => cell,
            };
            row.sets.insert(object.metadata.name.clone(), cell.clone());
            cells.push((key.name, cell));
        }
        spreads.push(RolloutSummary::of(object, own(&object.metadata, message, &told, &cells), &cells));
    }
    spreads
}

fn cell(set: &ResourceSet, cluster: &Object, record: Option<&Binding>, told: &ConditionMessage<'_>) -> Status {
    let record = record.filter(|record| !record.predates(&cluster.metadata));
    let entries = || set.spec.resources.iter().map(|source| record?.source(set.metadata(), source));
    let is_applied = entries().all(|entry| entry.is_some_and(|entry| entry.applied));
    let refused = entries().flatten().find(|entry| !entry.applied);
    match told.cause_for(&cluster.metadata.name).or_else(|| told.cause_for_unnamed_clusters().filter(|_| !is_applied)) {
        None if is_applied => Status::default(),
        _ if is_paused(set.metadata()) => Status::new(State::Paused, "SetPaused", "the set is paused"),
        _ if capi::cluster_is_paused(cluster) => Status::new(State::Paused, "Paused", "the Cluster is paused"),
        Some(IN_PROGRESS) => Status::new(State::Progressing, "InProgress", IN_PROGRESS),
        Some(cause) => Status::new(State::Failed, "NotApplied", cause),
        None => refused.map_or_else(
            || Status::new(State::Waiting, "Unseen", "nothing is recorded in its Binding yet"),
            |entry| Status::new(State::Failed, "NotApplied", format!("{} was not applied", entry.source)),
        ),
    }
}

fn own(
    set: &Metadata,
    failure: Option<&str>,
    told: &ConditionMessage<'_>,
    cells: &[(String, Status)],
) -> Option<Status> {
    if is_paused(set) {
        return Some(Status::new(State::Paused, "Paused", "the set is paused"));
    }
    if set.is_deleting() {
        return Some(Status::new(State::Progressing, "Deleting", "it is being deleted"));
    }
    // Cluster API's own messages name no cluster.
    let unexplained = failure.filter(|_| cells.iter().all(|(_, cell)| cell.state == State::Ready));
    told.set_problem().or(unexplained).map(|problem| Status::new(State::Failed, "NotApplied", problem))
}
