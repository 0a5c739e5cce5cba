//! The health of each ClusterResourceSet in each Cluster, from the Cluster's Binding and the set's condition.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    health::{Health, State, ViewReason},
    snapshot::{Resource, Snapshot},
    summaries::{MemberSummary, RolloutSummary},
};
use crate::{
    api::{Key, Metadata, Object, capi, condition::Condition, marks},
    clusters::{KubeconfigRef, Member},
    resource_set::{
        Binding, ResourceSet,
        condition::{ConditionMessage, IN_PROGRESS, StatusLayout},
    },
    rules::resource_set::{SetScope, is_paused},
};

/// Whether hubtender manages a set: the set has opted in, or an installation has put the handover annotation on it.
pub fn is_ours(set: &Metadata) -> bool {
    SetScope::default().manages(set) || set.annotation(capi::PAUSED) == Some(marks::HANDOVER)
}

/// The set's condition, unless it is about an earlier generation.
fn condition(set: &Object, snapshot: &Snapshot) -> Option<Condition> {
    let status = set.decode::<Value>().unwrap_or_default()["status"].take();
    let fields: Vec<_> = status.as_object()?.keys().cloned().collect();
    let present = StatusLayout::new(&snapshot.kind(Resource::Sets)?.api_version, &fields).condition(&status)?;
    present.observed_generation.is_none_or(|observed| observed == set.metadata.generation).then_some(present)
}

/// Summarises each set, and adds its health in each Cluster to that member's summary.
pub(super) fn summarise(
    snapshot: &Snapshot,
    members: &BTreeMap<Key, Member>,
    summaries: &mut BTreeMap<Key, MemberSummary>,
) -> Vec<RolloutSummary> {
    let record = |binding: &Object| (binding.key(), Binding::of(Some(binding)).unwrap_or_default());
    let records: BTreeMap<_, _> = snapshot.all(Resource::Bindings).iter().map(|binding| record(binding)).collect();
    let mut rollouts = Vec::new();
    for object in snapshot.all(Resource::Sets) {
        let condition = condition(object, snapshot).filter(|condition| condition.status != "True");
        let message = condition.as_ref().and_then(|condition| condition.message.as_deref());
        let reported = message.map(ConditionMessage::parse).unwrap_or_default();
        let Some(set) = ResourceSet::of(object.clone())
            .filter(|_| snapshot.is_known(Resource::Clusters) && snapshot.is_known(Resource::Bindings))
        else {
            let unknown =
                Health::new(State::Waiting, ViewReason::Unknown, "it, its Clusters or its Bindings cannot be read");
            rollouts.push(RolloutSummary::of(object, Some(unknown), &[]));
            continue;
        };
        let mut by_member = Vec::new();
        for cluster in snapshot.all(Resource::Clusters) {
            let key = cluster.key();
            let summary = summaries.get_mut(&key).filter(|_| key.namespace == object.metadata.namespace);
            let Some(summary) = summary.filter(|_| set.matches(&cluster.metadata)) else { continue };
            // The Member's connection explains a failure only if it uses the Cluster's own kubeconfig.
            let shares_kubeconfig =
                members.get(&key).is_some_and(|it| it.kubeconfig() == KubeconfigRef::of_cluster(&key));
            let health = match health_in_cluster(&set, cluster, records.get(&key), &reported) {
                health if health.state != State::Ready && shares_kubeconfig && summary.is_unreachable() => {
                    summary.connection.clone()
                }
                health => health,
            };
            summary.sets.insert(object.metadata.name.clone(), health.clone());
            by_member.push((key.name, health));
        }
        rollouts.push(RolloutSummary::of(
            object,
            blocker(&object.metadata, message, &reported, &by_member),
            &by_member,
        ));
    }
    rollouts
}

fn health_in_cluster(
    set: &ResourceSet,
    cluster: &Object,
    record: Option<&Binding>,
    reported: &ConditionMessage<'_>,
) -> Health {
    let record = record.filter(|record| !record.predates(&cluster.metadata));
    let entries = || set.spec.resources.iter().map(|source| record?.source(set.metadata(), source));
    let is_applied = entries().all(|entry| entry.is_some_and(|entry| entry.applied));
    let refused = entries().flatten().find(|entry| !entry.applied);
    match reported
        .cause_for(&cluster.metadata.name)
        .or_else(|| reported.cause_for_unnamed_clusters().filter(|_| !is_applied))
    {
        None if is_applied => Health::default(),
        _ if is_paused(set.metadata()) => Health::new(State::Paused, ViewReason::SetPaused, "the set is paused"),
        _ if capi::cluster_is_paused(cluster) => {
            Health::new(State::Paused, ViewReason::Paused, "the Cluster is paused")
        }
        Some(IN_PROGRESS) => Health::new(State::Progressing, ViewReason::InProgress, IN_PROGRESS),
        Some(cause) => Health::new(State::Failed, ViewReason::NotApplied, cause),
        None => refused.map_or_else(
            || Health::new(State::Waiting, ViewReason::Unseen, "nothing is recorded in its Binding yet"),
            |entry| Health::new(State::Failed, ViewReason::NotApplied, format!("{} was not applied", entry.source)),
        ),
    }
}

/// What holds up the whole set. `failure` is its condition's message, if the condition is not True.
fn blocker(
    set: &Metadata,
    failure: Option<&str>,
    reported: &ConditionMessage<'_>,
    by_member: &[(String, Health)],
) -> Option<Health> {
    if is_paused(set) {
        return Some(Health::new(State::Paused, ViewReason::Paused, "the set is paused"));
    }
    if set.is_deleting() {
        return Some(Health::new(State::Progressing, ViewReason::Deleting, "it is being deleted"));
    }
    // Cluster API's own messages name no cluster.
    let unexplained = failure.filter(|_| by_member.iter().all(|(_, health)| health.state == State::Ready));
    reported.set_problem().or(unexplained).map(|problem| Health::new(State::Failed, ViewReason::NotApplied, problem))
}
