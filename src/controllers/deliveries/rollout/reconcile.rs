//! Reconciles one Delivery: publishes its desired state, advances its rollout, and writes its status.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use jiff::Timestamp;
use serde_json::Value;
use tokio::time::Instant;

use super::{
    deletion::{self, Deletion},
    reconciler::Reconciler,
    rows::{self, MemberRow},
    state::{CompiledSpec, DeliveryState, RolloutHalf, Start},
    status::{self, Summary},
    target::TargetUpdate,
    windows::Waiting,
};
use crate::{
    api::{
        Key, Object,
        capi::is_moving,
        delivery::{DeliveryStatus, EventReason, FINALIZER},
        source::SourceStatus,
    },
    controllers::deliveries::exchange::MemberTask,
    delivery::{
        desired::{DesiredState, Epoch, RollbackState, RolloutProgress},
        inventory::Owner,
    },
    rules::delivery::{
        Annotations, Policy,
        rollout::{self, Phase, Plan},
    },
    runtime::{ApiError, Outcome, blocking::BLOCKING, events::Severity, write_status},
};

/// The least time between status writes that change neither the generation nor the revision.
const STATUS_SPACING: Duration = Duration::from_secs(1);
/// The API server adds it for `--cascade=orphan`, and the garbage collector soon removes it.
const ORPHAN_FINALIZER: &str = "orphan";
/// A member that has a revision to take passes the checks of the others, of which a restart queues a whole fleet's.
const HEAD_START: Duration = Duration::from_mins(1);
const SCANS_RECHECK: Duration = Duration::from_millis(500);

pub async fn reconcile_delivery(half: Arc<RolloutHalf>, key: Key) -> Result<Outcome, ApiError> {
    let Some(Start { state, changes, last_unpruned_change, is_in_burst }) = half.begin(&key) else {
        return Ok(Outcome::Done);
    };
    let Some(delivery) = half.hub.delivery(&key) else { return Ok(Outcome::Done) };
    let Some(cache) = half.publish(&key, |published| published.revisions.clone()) else { return Ok(Outcome::Done) };
    let mut state = state.lock().await;
    let state = state.get_or_insert_with(|| restore_state(&half, &delivery));
    // A new spec would have the sources read at once, and it may belong to the same edit.
    if is_in_burst && state.spec.as_ref().is_some_and(|spec| spec.generation != delivery.metadata.generation) {
        return Ok(Outcome::Done);
    }
    let result =
        Reconciler { half: &half, hub: &half.hub, key: &key, delivery, state, cache, changes, last_unpruned_change }
            .run()
            .await;
    // This runs after a failure too, or one broken Delivery could stop the pruning of all others in its namespace.
    // They do wait for a first fetch, which may bring objects that one of them has dropped.
    if !std::mem::take(&mut state.is_fetching) {
        half.finish(&key, changes);
    }
    result.or_else(|error| Outcome::of_write(Err(error)))
}

/// Continues from the status that an earlier process wrote, so that a restart changes no stage and no timer.
fn restore_state(half: &RolloutHalf, delivery: &Object) -> DeliveryState {
    let has_revisions = !half.hub.history(&delivery.metadata).revisions().is_empty();
    half.publish(&delivery.key(), |published| published.predates_process = has_revisions);
    let DeliveryStatus { revision, stages, .. } = delivery.status().unwrap_or_default();
    DeliveryState { target: revision, stages, ..DeliveryState::default() }
}

impl Reconciler<'_> {
    async fn run(&mut self) -> Result<Outcome, ApiError> {
        let is_deleting = self.delivery.metadata.is_deleting();
        let is_active = !is_deleting && !Annotations::of(&self.delivery.metadata).paused;
        if is_active && !self.delivery.metadata.has_finalizer(FINALIZER) {
            self.patch(self.delivery.metadata.adding_finalizer(FINALIZER)).await?;
        }
        let CompiledSpec { generation, epoch, policy } = self.compile_spec().await;
        let metadata = &self.delivery.metadata;
        // After `clusterctl move`, the objects in the members belong to the copy on the new hub.
        if is_deleting && (is_moving(metadata) || !metadata.has_finalizer(FINALIZER) || policy.is_err()) {
            self.half.publish(self.key, |published| published.desired = None);
            return self.remove_finalizer().await;
        }
        let policy = match policy {
            Ok(policy) => policy,
            Err(message) => {
                self.half.publish(self.key, |published| published.desired = None);
                return self.write_status(status::invalid(self.status(), generation, &message, Timestamp::now())).await;
            }
        };
        let update = if is_active { self.update_target(&policy, epoch).await? } else { TargetUpdate::default() };
        // The watch on revisions may lag behind that on Deliveries, and so hide `--cascade=orphan`.
        if is_deleting && self.state.was_orphaned.is_none() {
            self.state.was_orphaned = Some(self.history().read_is_orphaned().await?);
        }
        let mut desired = self.desired_state(epoch, policy, &update);
        // In a restore, revisions keep arriving. One that arrived just now must not be published as the target.
        if update.target.as_ref().is_some_and(|name| desired.target().is_none_or(|target| target.name != *name)) {
            return Ok(Outcome::Retry);
        }
        let rows = self.rows(&desired);
        if !desired.annotations.paused {
            self.record_notes(&mut desired, &rows).await?;
        }
        let now = Timestamp::now();
        let plan = self.plan_rollout(&desired, &rows, now);
        let progress = if desired.is_frozen() { RolloutProgress::default() } else { RolloutProgress::of(&plan) };
        // Reconciles in members hold on to desired states, so an unchanged list of members is shared between them.
        let progress = if progress == *self.state.progress { self.state.progress.clone() } else { Arc::new(progress) };
        desired.rollout = desired.policy.rollout.is_some().then(|| progress.clone());
        let desired = Arc::new(desired);
        self.publish(&desired, &rows, progress, now);
        self.state.series.set_members(&desired, &rows);
        if is_deleting && self.may_finish_deletion(&desired) {
            return self.remove_finalizer().await;
        }
        Waiting::of(&desired, &rows, now).recheck_in(now).into_iter().for_each(|delay| self.requeue_after(delay));
        let on_failure = self.roll_back_if_due(&desired, &rows, &plan).await?;

        let source = self.state.source.as_ref().map(|source| &source.name);
        let must_retry = !is_deleting && matches!(source, Some(Err(error)) if error.is_transient());
        let source_revision = source.and_then(|name| name.clone().ok());
        let before = self.status();
        let earlier = if before.observed_generation == Some(generation) { &before.sources[..] } else { &[] };
        let sources = if is_active { self.state.fetched.status(earlier) } else { before.sources.clone() };
        let own_problem = update.problem;
        let summary =
            Summary { desired: &desired, rows: &rows, plan: &plan, source_revision, sources, own_problem, on_failure };
        let outcome = self.write_status(summary.status(&before, Timestamp::now())).await?;
        self.prune_history(&desired, &rows, &plan).await?;
        Ok(if must_retry { Outcome::Retry } else { outcome })
    }

    async fn remove_finalizer(&self) -> Result<Outcome, ApiError> {
        deletion::remove_finalizer(self.hub.client(), &self.hub.deliveries, &self.delivery.metadata).await?;
        Ok(Outcome::Done)
    }

    /// Compiles the spec once for each generation.
    async fn compile_spec(&mut self) -> CompiledSpec {
        static EPOCHS: AtomicU64 = AtomicU64::new(1);
        let generation = self.delivery.metadata.generation;
        if let Some(spec) = self.state.spec.as_ref().filter(|spec| spec.generation == generation) {
            return spec.clone();
        }
        let delivery = self.delivery.clone();
        let policy = BLOCKING.run(move || Policy::of_delivery(&delivery).map(Arc::new)).await;
        let epoch = Epoch(EPOCHS.fetch_add(1, Ordering::Relaxed));
        self.state.spec.insert(CompiledSpec { generation, epoch, policy }).clone()
    }

    /// The desired state without the approvals and the rollout's progress, which are worked out from it afterwards.
    fn desired_state(&self, epoch: Epoch, policy: Arc<Policy>, update: &TargetUpdate) -> DesiredState {
        let metadata = &self.delivery.metadata;
        let mut desired = DesiredState {
            epoch,
            metadata: metadata.clone(),
            owner: Owner::new(self.hub.name(), self.key),
            policy,
            annotations: Annotations::of(metadata),
            history: self.history().revisions(),
            sources_are_usable: update.sources_are_usable,
            sources_read_at: self.sources_read_at(),
            rollback: update.rollback,
            approvals: BTreeSet::new(),
            orphans: metadata.is_deleting()
                && (metadata.has_finalizer(ORPHAN_FINALIZER)
                    || self.state.was_orphaned == Some(true)
                    || self.history().is_orphaned()),
            rollout: None,
        };
        // The garbage collector can remove the revisions or the `orphan` finalizer before the withdrawal is over.
        let earlier = self.half.exchange.desired.read().get(self.key).and_then(|published| published.desired.clone());
        if let Some(earlier) = earlier.filter(|_| metadata.is_deleting()) {
            desired.orphans |= earlier.orphans;
            if earlier.history.len() > desired.history.len() {
                desired.history.clone_from(&earlier.history);
            }
        }
        desired
    }

    fn rows(&self, desired: &DesiredState) -> Vec<MemberRow> {
        let members = self.hub.members_in_reach_of(&self.key.namespace);
        let reports = self.half.exchange.reports.read();
        reports.by_delivery.get(self.key).map(|reports| rows::rows(desired, members, reports)).unwrap_or_default()
    }

    fn plan_rollout(&mut self, desired: &DesiredState, rows: &[MemberRow], now: Timestamp) -> Plan {
        let Some((strategy, target)) = desired.policy.rollout.as_ref().zip(desired.target()) else {
            return Plan::default();
        };
        if desired.is_frozen() {
            return Plan { stages: self.state.stages.clone(), ..Plan::default() };
        }
        let mut admitted = self.state.progress.admitted.clone();
        if self.state.target.replace(target.name.clone()).as_ref() != Some(&target.name) {
            admitted.clear();
            for stage in &mut self.state.stages {
                stage.passed = false;
                stage.soaking_since = None;
            }
        }
        let plan = rollout::plan(&rollout::Inputs {
            strategy,
            target: &target.name,
            is_rollback: desired.rollback == RollbackState::InForce,
            approved_stages: &desired.annotations.approved_stages(&target.name),
            members: &rows::staged(desired, rows, now),
            stages: &self.state.stages,
            admitted: &admitted,
            now,
        });
        if let Some((_, Phase::Soaking(until))) = &plan.current
            && now < *until
        {
            self.requeue_after(until.duration_since(now).unsigned_abs());
        }
        self.state.stages.clone_from(&plan.stages);
        plan
    }

    /// Publishes the desired state, and requeues the members for which it changes something.
    fn publish(
        &mut self,
        desired: &Arc<DesiredState>,
        rows: &[MemberRow],
        progress: Arc<RolloutProgress>,
        now: Timestamp,
    ) {
        let earlier = self.half.publish(self.key, |published| published.desired.replace(desired.clone())).flatten();
        let affects_all = earlier.is_none_or(|earlier| !desired.asks_the_same_as(&earlier));
        let affects_new_members = progress.for_new_members != self.state.progress.for_new_members;
        for row in rows {
            let admission =
                |it: &RolloutProgress| (it.admitted.contains(&row.name), it.awaiting_window.contains(&row.name));
            let changes_admission = admission(&progress) != admission(&self.state.progress);
            if affects_all || changes_admission || (affects_new_members && row.revision().is_none()) {
                let head_start = if row.has_work(desired, now) { HEAD_START } else { Duration::ZERO };
                let task = MemberTask::reconcile(self.key, row.member.key());
                self.half.exchange.queues.member.add_ahead(task, head_start);
            }
        }
        self.state.progress = progress;
    }

    /// Call this after publishing the deletion. A member that writes its first inventory reports that it may have one,
    /// and only then checks for a deletion, so one of the two always sees the other.
    fn may_finish_deletion(&self, desired: &DesiredState) -> bool {
        let predates_process = self.half.exchange.desired.read().get(self.key).is_some_and(|it| it.predates_process);
        // A scan may still find a member to withdraw from. It adds to the reports, so those are read afterwards.
        let is_in_reach = |member: &Key| self.hub.platform().reaches(&self.key.namespace, &member.namespace);
        if predates_process && self.half.exchange.reports.read().has_pending_scans(is_in_reach) {
            self.requeue_after(SCANS_RECHECK);
            return false;
        }
        match deletion::decide(desired, &self.rows(desired), Timestamp::now()) {
            Deletion::Finished => true,
            Deletion::WaitFor(delay) => {
                self.requeue_after(delay);
                false
            }
            Deletion::WaitForReports => false,
            Deletion::Abandon(message) => {
                self.hub.publish_event(&self.delivery.metadata, Severity::Warning, EventReason::Abandoned, &message);
                true
            }
        }
    }

    async fn write_status(&mut self, status: DeliveryStatus) -> Result<Outcome, ApiError> {
        self.state.series.set_state(self.key, &status);
        let before = self.status();
        if status == before {
            return Ok(Outcome::Done);
        }
        let is_urgent = status.observed_generation != before.observed_generation || status.revision != before.revision;
        let wait =
            self.state.status_written_at.map_or(Duration::ZERO, |at| STATUS_SPACING.saturating_sub(at.elapsed()));
        if !wait.is_zero() && !is_urgent {
            return Ok(Outcome::After(wait));
        }
        // As stored, so that a status that does not decode is replaced whole.
        let stored = self.delivery.status::<Value>().unwrap_or_default();
        write_status(self.hub.client(), &self.hub.deliveries, &self.delivery.metadata, &stored, &status).await?;
        self.state.status_written_at = Some(Instant::now());
        self.hub.notifier.status_changed(self.key, &before, &status);
        if let Some((severity, reason, message)) = status::event(&before, &status) {
            self.hub.publish_event(&self.delivery.metadata, severity, reason, message);
        }
        for message in status.sources.iter().filter(|it| !before.sources.contains(it)).filter_map(SourceStatus::failure)
        {
            self.hub.publish_event(&self.delivery.metadata, Severity::Warning, EventReason::FetchFailed, &message);
        }
        Ok(Outcome::Done)
    }
}
