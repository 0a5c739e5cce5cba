//! One set's pass: own its sources, and say how its clusters stand. Success is read from the Bindings alone.

use std::{collections::HashSet, sync::Arc, time::Duration};

use jiff::Timestamp;
use serde_json::Value;
use tokio::time::Instant;

use super::{
    Delivering,
    binding::Record,
    condition::{Failure, Layout, Reason, Standing, verdict},
    owners, plan,
    set::{Set, SourceState},
};
use crate::{
    api::{Key, Object, capi::cluster_is_paused},
    rules::{
        resource_set::check_selector,
        source::{SourceError, binary_data_warning},
    },
    runtime::{ApiError, Outcome, events::Severity},
    sources::LoadError,
};

/// Changes within this become one pass.
const COALESCE: Duration = Duration::from_millis(100);
/// Passes that end within this are never shown as in progress, and progress is written no more often.
const HOLD_PROGRESS: Duration = Duration::from_secs(2);
/// After a restart, a known failure stays in the status for as long as finding it again can take.
const HOLD_FAILURE: Duration = Duration::from_secs(15);

impl Delivering {
    pub(super) fn report_soon(&self, set: Key) {
        self.report_queue.add_after(set, COALESCE);
    }

    /// Lets go of the sources that no active set lists.
    pub(super) fn forget_unlisted_sources(&self) {
        let sets = self.sets.all().into_iter().filter_map(|set| Set::active(set, &self.context.settings.sets));
        let listed = |set: Set| {
            let namespace = set.metadata().namespace.clone();
            set.spec.resources.into_iter().map(move |source| (namespace.clone(), source))
        };
        self.sources.retain(&sets.flat_map(listed).collect::<HashSet<_>>());
    }
}

pub async fn pass(shared: Arc<Delivering>, key: Key) -> Result<Outcome, ApiError> {
    let held_since = shared.held_since.lock().remove(&key);
    let Some(set) = shared.sets.get(&key).and_then(|set| Set::active(set, &shared.context.settings.sets)) else {
        return Ok(Outcome::Done);
    };
    let sources = set.load(&shared.sources).await;
    warn_of_binary_data(&shared, &set, &sources);
    let mut clusters = shared.clusters.in_namespace(&key.namespace);
    clusters.retain(|cluster| set.matches(&cluster.metadata));
    let unowned = owners::reconcile(&shared, &set, &sources, !clusters.is_empty()).await;

    let mut problems: Vec<Failure> = sources.iter().filter_map(problem_with).collect();
    let standings: Vec<_> = clusters
        .iter()
        .map(|cluster| (cluster.metadata.name.as_str(), standing(&shared, &set, &sources, cluster)))
        .collect();
    let bad_selector = check_selector(&set.spec).into_iter();
    problems
        .extend(bad_selector.map(|cause| Failure { reason: Reason::ClusterMatchFailed, message: cause.to_string() }));
    let must_retry = !unowned.is_empty() || sources.iter().any(SourceState::is_unread);
    problems.extend(unowned.into_iter().flatten());
    let outcome = if must_retry { Outcome::Retry } else { Outcome::Done };

    let layout = Layout::new(&shared.sets.kind().api_version, &shared.set_status_fields);
    let status = set.object().decode::<Value>().unwrap_or_default()["status"].take();
    let present = layout.present(&status);
    if standings.iter().any(|(_, standing)| *standing == Standing::InProgress) {
        let is_failure = present.as_ref().is_some_and(|present| present.status == "False");
        let hold = if is_failure && shared.started.elapsed() < HOLD_FAILURE { HOLD_FAILURE } else { HOLD_PROGRESS };
        let since = held_since.unwrap_or_else(Instant::now);
        if let Some(remaining) = hold.checked_sub(since.elapsed()) {
            shared.held_since.lock().insert(key, since);
            return Ok(Outcome::After(remaining.min(HOLD_PROGRESS)));
        }
    }
    // `kubectl wait` must not pass on a set whose first cluster is yet to come.
    if clusters.is_empty() && problems.is_empty() && present.is_none() {
        return Ok(outcome);
    }
    let patch = layout.patch(&status, &verdict(&problems, &standings), set.metadata().generation, Timestamp::now());
    let Some(patch) = patch else { return Ok(outcome) };
    match shared.context.hub.patch_status(shared.sets.kind(), set.metadata(), patch).await {
        Ok(written) => shared.sets.record_write(written),
        Err(error) if error.is_stale_write(&key.name) => return Ok(Outcome::Retry),
        Err(error) => return Err(error),
    }
    Ok(outcome)
}

fn problem_with(state: &SourceState) -> Option<Failure> {
    let (reason, cause) = match &state.loaded {
        Ok(loaded) => (Reason::ApplyFailed, loaded.payload.objects.as_ref().err()?.to_string()),
        Err(error @ LoadError::Unusable(SourceError::WrongType { .. })) => (Reason::WrongSecretType, error.to_string()),
        Err(error) => (Reason::RetrievingResourceFailed, error.to_string()),
    };
    Some(Failure { reason, message: format!("{}: {cause}", state.source) })
}

fn standing(shared: &Delivering, set: &Set, sources: &[SourceState], cluster: &Object) -> Standing {
    let key = cluster.key();
    let record = Record::of(shared.bindings.get(&key).as_deref()).unwrap_or_default();
    let is_trusted = !record.predates(&cluster.metadata);
    if is_trusted && plan::is_applied(set, sources, &record) {
        return Standing::Applied;
    }
    if cluster_is_paused(cluster) {
        return Standing::Held(Failure { reason: Reason::WaitingForCluster, message: "the Cluster is paused".into() });
    }
    let failure = shared.attended.lock().get(&key).and_then(|known| known.failures.get(&set.metadata().uid).cloned());
    let has_work = !is_trusted || plan::due(set, sources, &record).iter().any(|due| due.objects.is_some());
    let only_sources_are_at_fault = || sources.iter().find_map(problem_with).filter(|_| !has_work);
    failure.or_else(only_sources_are_at_fault).map_or(Standing::InProgress, Standing::Held)
}

fn warn_of_binary_data(shared: &Delivering, set: &Set, sources: &[SourceState]) {
    for state in sources {
        if let Some(warning) = state.loaded.as_ref().ok().and_then(|loaded| binary_data_warning(&loaded.ignored_keys)) {
            let message = format!("{}: {warning}", state.source);
            shared.context.events.publish(
                shared.sets.kind(),
                set.metadata(),
                Severity::Warning,
                "BinaryDataIgnored",
                &message,
            );
        }
    }
}
