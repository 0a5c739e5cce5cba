//! Reconciles one owner under one policy: waits for its deadline, then removes finalizers while the owner is leaving.
//!
//! Objects are chosen before the live reads, and patched under a version check after them. An object that was created
//! or changed for a new owner of the same name therefore cannot be hit. One object's failure stops no other.

use std::sync::Arc;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::json;
use tokio::time::Instant;

use super::{
    confirm::confirm,
    error::CleanupError,
    events::Recorder,
    plan::{Confirmed, Removal, RemovalPlan, describe},
    policy::{ActivePolicy, OverdueOwner, OwnerKey, OwnerReport},
    state::{CONCURRENT_PATCHES, CleanupState, DEBOUNCE},
};
use crate::{
    api::{
        Key, Kind, Metadata,
        cleanup_policy::{CleanupEventReason, Progress},
    },
    rules::cleanup::{Claim, group_kind, messages},
    runtime::{Outcome, Watch, WatchEvent, WatchSpec, events::Severity},
};

/// How many objects are patched after one round of live reads.
const BATCH: usize = 250;

/// One reconcile of an owner whose deadline has passed.
struct OwnerCleanup<'a> {
    state: &'a CleanupState,
    policy: &'a ActivePolicy,
    key: &'a Key,
    recorder: Recorder<'a>,
}

pub async fn reconcile(state: Arc<CleanupState>, key: OwnerKey) -> Result<Outcome, CleanupError> {
    let Some(policy) = state.active_policy(&key.policy) else { return Ok(Outcome::Done) };
    let Some(departure) = policy.departure(&key.owner) else {
        policy.overdue.lock().remove(&key.owner);
        return Ok(Outcome::Done);
    };
    let recorder = Recorder { state: &state, policy: &policy, departure: &departure };
    if let Some(remaining) = departure.remaining(Timestamp::now()) {
        policy.overdue.lock().remove(&key.owner);
        let message = messages::scheduled(policy.planner.rule.spec.dry_run, departure.deadline);
        recorder.event(Severity::Normal, CleanupEventReason::CleanupScheduled, &message);
        return Ok(Outcome::After(remaining));
    }
    let cleanup = OwnerCleanup { state: &state, policy: &policy, key: &key.owner, recorder };
    match cleanup.run().await {
        Ok(()) => {
            state.requeue_status(&policy.name);
            Ok(Outcome::Done)
        }
        Err(CleanupError::StaleCache) => Ok(Outcome::Retry),
        Err(error) => cleanup.report_blocked(error),
    }
}

impl OwnerCleanup<'_> {
    async fn run(&self) -> Result<(), CleanupError> {
        let planner = &self.policy.planner;
        self.with_overdue(|overdue| overdue.shares_nothing = false);
        let confirmed = confirm(self.state, self.policy, self.key).await?;
        let watches = self.watch_targets(&confirmed.claim);
        // Each watch requeues the owner when it has listed.
        if watches.iter().any(|watch| !watch.is_listed() && watch.error().is_none()) {
            return Ok(());
        }
        let RemovalPlan { mut removals, shared } =
            confirmed.plan(planner, watches.iter().map(|watch| (watch.kind(), watch.all())));
        self.with_overdue(|overdue| overdue.shares_nothing = shared.is_empty());
        let mut sentences = Vec::new();
        if let Some(first) = shared.first() {
            let kind = &planner.owner.kind;
            let skipped = format!("Left {} alone that another {kind} also has, such as {first}", shared.len());
            self.recorder.event(Severity::Warning, CleanupEventReason::CleanupSkipped, &skipped);
            sentences.push(skipped);
        }
        let progress = if planner.rule.spec.dry_run {
            for sentence in describe("Would remove", &removals) {
                self.recorder.event(Severity::Normal, CleanupEventReason::CleanupDryRun, &sentence);
                sentences.push(sentence);
            }
            Progress::DryRun
        } else {
            let progress = if removals.is_empty() { Progress::Released } else { Progress::Releasing };
            self.skip_outdated(&mut removals);
            self.postpone_contested(&mut removals);
            self.remove_all(&confirmed, &removals).await?;
            progress
        };
        if let Some((kind, error)) = watches.iter().find_map(|watch| Some((watch.kind(), watch.error()?))) {
            return Err(CleanupError::Api { action: format!("list {kind}"), error });
        }
        self.store_report(progress, (!sentences.is_empty()).then(|| sentences.join(". ")));
        Ok(())
    }

    /// Publishes why the cleanup stopped, and decides whether to retry it.
    fn report_blocked(&self, error: CleanupError) -> Result<Outcome, CleanupError> {
        self.recorder.event(Severity::Warning, CleanupEventReason::CleanupBlocked, &error.to_string());
        self.store_report(Progress::Blocked, Some(error.to_string()));
        self.state.requeue_status(&self.policy.name);
        // Loading the policy again puts the missing right or kind in its status.
        if matches!(&error, CleanupError::Api { error, .. } if error.code() == Some(403) || error.is_unknown_kind()) {
            self.state.policy_queue.add(self.policy.name.clone());
        }
        match error {
            // Namespaces are not watched for this policy, so no event comes when this one changes its owner.
            CleanupError::ForeignNamespace(_) if self.policy.namespaces.is_none() => Ok(Outcome::Retry),
            CleanupError::ForeignNamespace(_) | CleanupError::Render(_) => {
                self.with_overdue(|overdue| overdue.shares_nothing = true);
                Ok(Outcome::Done)
            }
            _ => Err(error),
        }
    }

    fn with_overdue<T>(&self, access: impl FnOnce(&mut OverdueOwner) -> T) -> T {
        access(self.policy.overdue.lock().entry(self.key.clone()).or_default())
    }

    fn store_report(&self, progress: Progress, message: Option<String>) {
        let report = OwnerReport { deadline: self.recorder.departure.deadline, progress, message };
        self.with_overdue(|overdue| overdue.report = Some(report));
    }

    /// Watches each target kind. Only objects with finalizers to remove requeue the owner, because each reconcile lists
    /// all the other owners.
    fn watch_targets(&self, claim: &Claim) -> Vec<Watch> {
        let start = |kind: &Kind| {
            let namespace = claim.namespace.as_deref().filter(|_| kind.namespaced);
            let watch = self.state.context.hub.watch(WatchSpec::all(kind.clone()).within(namespace).metadata_only());
            let queue = self.state.owner_queue.clone();
            let key = self.policy.owner_key(self.key.clone());
            let claim = claim.clone();
            let kind = kind.clone();
            let is_unaffected = move |object: &Metadata| claim.releases(group_kind(&kind), object).is_empty();
            let subscription = watch.on_event(move |event| match event {
                WatchEvent::Changed(change) if change.states().all(|it| is_unaffected(&it.metadata)) => {}
                _ => queue.add_after(key.clone(), DEBOUNCE),
            });
            (watch, subscription)
        };
        let started: Vec<_> = self.policy.planner.targets.iter().map(start).collect();
        let watches = started.iter().map(|(watch, _)| watch.clone()).collect();
        self.with_overdue(|overdue| overdue.target_watches = started);
        watches
    }

    /// Drops the removals that were planned from an outdated version, and forgets the versions that left the cache.
    fn skip_outdated(&self, removals: &mut Vec<Removal>) {
        let known = self.with_overdue(|overdue| std::mem::take(&mut overdue.outdated));
        let skipped = removals.extract_if(.., |removal| known.contains(&removal.version()));
        let still_cached = skipped.map(|removal| removal.version()).collect();
        self.with_overdue(|overdue| overdue.outdated = still_cached);
    }

    /// Drops the removals from objects whose finalizers keep coming back, and requeues the owner after their backoff.
    fn postpone_contested(&self, removals: &mut Vec<Removal>) {
        let now = Instant::now();
        let mut contested = None;
        self.with_overdue(|overdue| {
            overdue.backoff.forget_expired(now);
            removals.retain(|removal| {
                let Some(delay) = overdue.backoff.remaining(&removal.object.metadata, now) else { return true };
                contested.get_or_insert_with(|| removal.kind.clone());
                if !delay.is_zero() {
                    self.state.owner_queue.add_after(self.policy.owner_key(self.key.clone()), delay.max(DEBOUNCE));
                }
                delay.is_zero()
            });
        });
        if let Some(kind) = contested {
            let message = format!("Something keeps adding finalizers to live {kind}; removing them less often");
            self.recorder.event(Severity::Warning, CleanupEventReason::FinalizersContested, &message);
        }
    }

    /// Tries every removal, confirming again before each batch. Returns the first failure.
    async fn remove_all(&self, planned: &Confirmed, removals: &[Removal]) -> Result<(), CleanupError> {
        let mut outcome = Ok(());
        for batch in removals.chunks(BATCH) {
            let confirmed = confirm(self.state, self.policy, self.key).await?;
            let is_shared = |removal| confirmed.is_shared(&self.policy.planner, removal);
            if confirmed.claim != planned.claim || batch.iter().any(is_shared) {
                return Err(CleanupError::StaleCache);
            }
            let patches: Vec<_> = batch.iter().map(|removal| self.remove(removal)).collect();
            let results: Vec<_> = stream::iter(patches).buffered(CONCURRENT_PATCHES).collect().await;
            let done = batch.iter().zip(&results).filter(|(_, result)| matches!(result, Ok(true)));
            for sentence in describe("Removed", done.map(|(removal, _)| removal)) {
                self.recorder.event(Severity::Warning, CleanupEventReason::FinalizersRemoved, &sentence);
            }
            outcome = outcome.and(results.into_iter().try_for_each(|result| result.map(drop)));
        }
        outcome
    }

    /// Returns false if the object has changed or gone. Its watch then requeues the owner.
    async fn remove(&self, removal: &Removal) -> Result<bool, CleanupError> {
        let _permit = self.state.patch_permits.acquire().await;
        let object = &removal.object.metadata;
        let kept: Vec<_> = object.finalizers.iter().filter(|name| !removal.finalizers.contains(name)).collect();
        let patch = json!({"metadata": {"finalizers": kept}});
        let written = self.state.context.hub.patch(&removal.kind, object, patch).await;
        if written.is_ok() {
            self.with_overdue(|overdue| overdue.backoff.record_removal(object, Instant::now()));
        }
        let is_removed = match written {
            Ok(stored) if removal.finalizers.iter().any(|name| stored.metadata.has_finalizer(name)) => {
                return Err(CleanupError::FinalizersRestored { object: removal.to_string() });
            }
            Ok(_) => true,
            Err(error) if error.is_stale_write(&object.name) => false,
            Err(error) => {
                let error = if removal.kind.kind == "Secret" { error.without_values() } else { error };
                return Err(CleanupError::Api { action: format!("patch {removal}"), error });
            }
        };
        self.with_overdue(|overdue| overdue.outdated.insert(removal.version()));
        if is_removed {
            self.recorder.removed(removal);
        }
        Ok(is_removed)
    }
}
