//! Reconciles one ClusterResourceSet on the hub: the owner references on its sources (the ConfigMaps and Secrets that
//! it lists), and its `ResourcesApplied` condition.
//!
//! A cluster counts as applied only if its ClusterResourceSetBinding says so. Failures come from the Cluster's last
//! reconcile, and are kept only in memory.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use serde_json::Value;
use tokio::time::Instant;

use super::{
    owners::{self, OwnerWriteError},
    state::SetsState,
};
use crate::{
    api::{
        Key, Object,
        capi::{SetEventReason, SetFailureReason, cluster_is_paused},
        condition::Condition,
    },
    resource_set::{
        Binding, ResourceSet, SourceState,
        condition::{ClusterState, SetFailure, summarize},
        plan,
    },
    rules::{
        resource_set::check_selector,
        source::{SourceError, binary_data_warning},
    },
    runtime::{ApiError, Outcome, events::Severity, write_status},
    sources::LoadError,
};

/// How long a status write waits while some cluster is in progress. A quick apply is then never shown as in progress,
/// and a slow one causes at most one write in this time.
const PROGRESS_DELAY: Duration = Duration::from_secs(2);
/// How long a False condition is kept just after a restart. The failures in memory are lost, and the Clusters'
/// reconciles need time to run into them again.
const RESTART_DELAY: Duration = Duration::from_secs(15);

pub async fn reconcile(state: Arc<SetsState>, key: Key) -> Result<Outcome, ApiError> {
    let delayed_since = state.status_delayed_since.lock().remove(&key);
    let Some(set) = state.sets.get(&key).and_then(|set| state.active(set)) else { return Ok(Outcome::Done) };
    let sources = set.load_sources(&state.sources).await;
    warn_of_binary_data(&state, &set, &sources);
    let mut clusters = state.clusters.in_namespace(&key.namespace);
    clusters.retain(|cluster| set.matches(&cluster.metadata));
    let owner_errors = owners::reconcile(&state, &set, &sources, !clusters.is_empty()).await;
    let must_retry = !owner_errors.is_empty() || sources.iter().any(SourceState::needs_retry);
    let outcome = if must_retry { Outcome::Retry } else { Outcome::Done };

    let problems = set_problems(&set, &sources, owner_errors);
    let state_of_cluster = |cluster: &Object| {
        let binding = Binding::of(state.bindings.get(&cluster.key()).as_deref()).unwrap_or_default();
        cluster_state(&set, &sources, cluster, &binding, state.last_failure(&cluster.key(), set.metadata()))
    };
    let states: Vec<_> =
        clusters.iter().map(|cluster| (cluster.metadata.name.as_str(), state_of_cluster(cluster))).collect();
    let before: Value = set.object().status().unwrap_or_default();
    let condition = state.status_layout.condition(&before);
    if states.iter().any(|(_, state)| *state == ClusterState::InProgress) {
        let since = delayed_since.unwrap_or_else(Instant::now);
        if let Some(remaining) = write_delay(condition.as_ref(), state.started.elapsed()).checked_sub(since.elapsed()) {
            state.status_delayed_since.lock().insert(key, since);
            return Ok(Outcome::After(remaining.min(PROGRESS_DELAY)));
        }
    }
    // A set that has never matched a cluster gets no condition, or `kubectl wait` would succeed too early.
    if clusters.is_empty() && problems.is_empty() && condition.is_none() {
        return Ok(outcome);
    }
    let summary = summarize(&problems, &states);
    let after = state.status_layout.with_condition(&before, &summary, set.metadata().generation, Timestamp::now());
    match write_status(&state.context.hub, &state.sets, set.metadata(), &before, &after).await {
        Ok(_) => Ok(outcome),
        Err(error) if error.is_stale_write(&key.name) => Ok(Outcome::Retry),
        Err(error) => Err(error),
    }
}

/// How long to keep the present condition while some cluster is in progress.
fn write_delay(present: Option<&Condition>, uptime: Duration) -> Duration {
    let is_failure = present.is_some_and(|present| present.status == "False");
    if is_failure && uptime < RESTART_DELAY { RESTART_DELAY } else { PROGRESS_DELAY }
}

/// What is wrong with the set itself, whichever clusters it matches.
fn set_problems(set: &ResourceSet, sources: &[SourceState], owner_errors: Vec<OwnerWriteError>) -> Vec<SetFailure> {
    let of_selector = check_selector(&set.spec)
        .into_iter()
        .map(|cause| SetFailure { reason: SetFailureReason::ClusterMatchFailed, message: cause.to_string() });
    let of_owners = owner_errors.into_iter().filter_map(OwnerWriteError::into_failure);
    sources.iter().filter_map(source_problem).chain(of_selector).chain(of_owners).collect()
}

/// Why a source cannot be loaded or parsed. `None` if it is usable.
fn source_problem(state: &SourceState) -> Option<SetFailure> {
    let reason = match &state.loaded {
        Ok(_) => SetFailureReason::ApplyFailed,
        Err(LoadError::Unusable(SourceError::WrongType { .. })) => SetFailureReason::WrongSecretType,
        Err(_) => SetFailureReason::RetrievingResourceFailed,
    };
    let cause = match &state.loaded {
        Ok(loaded) => loaded.payload.objects.as_ref().err()?.to_string(),
        Err(error) => error.to_string(),
    };
    Some(SetFailure { reason, message: format!("{}: {cause}", state.source) })
}

/// How far the set has come in one cluster. A Binding from an earlier Cluster of the same name does not count.
fn cluster_state(
    set: &ResourceSet,
    sources: &[SourceState],
    cluster: &Object,
    binding: &Binding,
    last_failure: Option<SetFailure>,
) -> ClusterState {
    let is_binding_current = !binding.predates(&cluster.metadata);
    if is_binding_current && plan::is_applied(set, sources, binding) {
        return ClusterState::Applied;
    }
    if cluster_is_paused(cluster) {
        let message = "the Cluster is paused".into();
        return ClusterState::Failed(SetFailure { reason: SetFailureReason::WaitingForCluster, message });
    }
    let has_work =
        !is_binding_current || plan::pending(set, sources, binding).iter().any(|source| source.objects.is_some());
    // With nothing left to apply, the cluster can only be waiting for a broken source.
    let broken_source = || sources.iter().find_map(source_problem).filter(|_| !has_work);
    last_failure.or_else(broken_source).map_or(ClusterState::InProgress, ClusterState::Failed)
}

fn warn_of_binary_data(state: &SetsState, set: &ResourceSet, sources: &[SourceState]) {
    for SourceState { source, loaded } in sources {
        if let Some(warning) = loaded.as_ref().ok().and_then(|loaded| binary_data_warning(&loaded.ignored_keys)) {
            let reason = SetEventReason::BinaryDataIgnored;
            let message = format!("{source}: {warning}");
            state.context.events.publish(state.sets.kind(), set.metadata(), Severity::Warning, reason, &message);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::capi::{SourceKind, SourceRef};

    fn state_of(sources: &[SourceState], binding: &Binding, is_paused: bool, last: Option<&str>) -> String {
        let object = |value| serde_json::from_value::<Object>(value).unwrap();
        let set = ResourceSet::of(Arc::new(object(json!({"metadata": {"name": "cni"}})))).unwrap();
        let cluster = object(json!({"metadata": {"uid": "now"}, "spec": {"paused": is_paused}}));
        let last = last.map(|message| SetFailure { reason: SetFailureReason::ApplyFailed, message: message.into() });
        match cluster_state(&set, sources, &cluster, binding, last) {
            ClusterState::Failed(failure) => failure.reason.to_string(),
            state => format!("{state:?}"),
        }
    }

    #[test]
    fn a_pause_explains_more_than_a_failure_and_a_failure_more_than_a_broken_source() {
        let source = SourceRef { kind: SourceKind::ConfigMap, name: "a".into() };
        let missing = [SourceState { source, loaded: Err(LoadError::Missing) }];
        let binding = Binding::default();
        assert_eq!(state_of(&missing, &binding, true, Some("refused")), "WaitingForCluster");
        assert_eq!(state_of(&missing, &binding, false, Some("refused")), "ApplyFailed");
        assert_eq!(state_of(&missing, &binding, false, None), "RetrievingResourceFailed");
    }

    #[test]
    fn the_binding_of_an_earlier_cluster_object_does_not_count_as_applied() {
        let mut binding = Binding::default();
        binding.cluster_uid = Some("now".into());
        assert_eq!(state_of(&[], &binding, false, None), "Applied");
        binding.cluster_uid = Some("earlier".into());
        assert_eq!(state_of(&[], &binding, false, None), "InProgress");
    }

    #[test]
    fn only_a_failure_just_after_a_restart_is_kept_for_long() {
        let delay = |holds, uptime| write_delay(Some(&Condition::new("ResourcesApplied", holds)), uptime);
        assert_eq!(delay(false, Duration::ZERO), RESTART_DELAY);
        assert_eq!(delay(false, RESTART_DELAY), PROGRESS_DELAY);
        assert_eq!(delay(true, Duration::ZERO), PROGRESS_DELAY);
    }
}
