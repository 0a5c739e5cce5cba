//! How far a Delivery's rollout has come. The JSON form is a released interface.
//!
//! A source can change while its Delivery's generation stays the same. So a rollout counts as done or failed only if
//! the status has the revision that the sources make now. Otherwise `kubectl apply && hubtender rollout status` would
//! succeed on the previous rollout's result.

use serde::Serialize;

use super::handle::DeliveryHandle;
use crate::{
    api::{
        Object,
        condition::{Condition, READY},
        delivery::{DeliverySpec, DeliveryStatus, LAST_STAGE, Problem, RENDER_AGAIN, ReadyReason, StageStatus, State},
    },
    delivery::{
        history,
        revision::Revision,
        rollback::{Choice, choose},
    },
    rules::delivery::Annotations,
    runtime::ApiError,
    sources::{Artifacts, Inputs, Reader, SourcesError, location_of},
    view::{Error, held::revision_of},
};

/// With these reasons the rollout does not go on until someone acts.
const STOPPED: [ReadyReason; 5] = [
    ReadyReason::InvalidSpec,
    ReadyReason::RollbackInvalid,
    ReadyReason::DependencyCycle,
    ReadyReason::Paused,
    ReadyReason::Withdrawing,
];

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Progressing,
    Done,
    Failed,
}

#[derive(PartialEq, Eq, Serialize)]
pub struct RolloutStatus {
    pub state: Phase,
    /// The Ready condition's reason, or `Pending` while the status is older than the latest change.
    pub reason: String,
    pub message: String,
    pub revision: Option<String>,
    pub stages: Vec<Stage>,
    /// The members' problems that `message` does not mention.
    #[serde(skip)]
    pub problems: Vec<String>,
    /// The revision of the first deletes that wait for approval. A member that lags holds them on its own.
    #[serde(skip)]
    pub held_on: Option<String>,
}

#[derive(PartialEq, Eq, Serialize)]
pub struct Stage {
    pub name: String,
    pub members: usize,
    pub updated: usize,
    pub healthy: usize,
    /// `Passed`, `Waiting`, or for the stage that the rollout is in, the rollout's reason.
    #[serde(skip)]
    pub state: String,
}

impl RolloutStatus {
    /// Reads the sources and the failed members where the status alone does not show the phase. `on_warning` is called
    /// if the user may not read the sources.
    pub async fn read(handle: &DeliveryHandle, delivery: &Object, on_warning: &dyn Fn(&str)) -> Result<Self, Error> {
        let status: DeliveryStatus = delivery.status()?;
        let ready = Condition::find(&status.conditions, READY);
        let ready = ready.filter(|_| status.observed_generation == Some(delivery.metadata.generation));
        let reported = ready.and_then(|ready| ready.reason.as_deref());
        let reason = reported.and_then(ReadyReason::parse);
        let is_ready = ready.is_some_and(|ready| ready.status == "True");
        let is_halted = reason == Some(ReadyReason::Halted);
        // Within `maxFailures`, the rollout goes on. Its failed members count once it is through.
        let tolerates = |spec: DeliverySpec| spec.rollout.is_some_and(|rollout| rollout.max_failures.is_some());
        let goes_on = status.stage.is_some() && delivery.spec().is_ok_and(tolerates);
        let is_rolled_back = status.rollback_cause.is_some();
        let is_failing = is_halted
            || is_rolled_back
            || reason == Some(ReadyReason::SourceUnusable)
            || (ready.is_some() && !goes_on && has_failed_member(handle, &status).await?);
        let is_final = is_ready || is_failing || reason == Some(ReadyReason::RollbackInvalid);
        let is_stale = ready.is_none()
            || (reason == Some(ReadyReason::Paused) && !Annotations::of(&delivery.metadata).paused)
            || (is_final && !is_current(handle, delivery, &status, reason, on_warning).await?)
            || (is_halted && is_halted_by_old_failure(handle, &status).await);
        let state = match () {
            () if is_stale => Phase::Progressing,
            () if is_ready && !is_rolled_back => Phase::Done,
            () if is_failing || reason.is_some_and(|reason| STOPPED.contains(&reason)) => Phase::Failed,
            () => Phase::Progressing,
        };
        let (reason, message) = match ready.and_then(|ready| ready.message.as_deref()).filter(|_| !is_stale) {
            Some(message) => (reported.unwrap_or_default(), message),
            None => ("Pending", "the service has not seen the latest change yet"),
        };
        let unmentioned = status.problems.iter().filter(|problem| !is_stale && !message.contains(&problem.message));
        Ok(Self {
            state,
            problems: unmentioned.map(|it| format!("{}: {:?}: {}", it.member, it.reason, it.message)).collect(),
            held_on: status.held.first().map(|group| revision_of(&group.deletes.approval).into()),
            stages: stages(&status, reason),
            reason: reason.into(),
            message: message.into(),
            revision: status.revision.clone(),
        })
    }
}

/// Without `spec.rollout`, all members are in one stage.
pub(super) fn stages(status: &DeliveryStatus, reason: &str) -> Vec<Stage> {
    let whole = status.members.iter().filter(|_| status.stages.is_empty()).map(|counts| StageStatus {
        name: "all".into(),
        members: counts.matched,
        updated: counts.updated,
        healthy: counts.healthy,
        ..StageStatus::default()
    });
    let stage = |stage: StageStatus| {
        let is_active = status.stages.is_empty() || status.stage.as_ref() == Some(&stage.name);
        let state = if is_active {
            reason
        } else if stage.passed || status.stage.is_none() {
            "Passed"
        } else {
            "Waiting"
        };
        let count = |count: i32| count.try_into().unwrap_or(0);
        Stage {
            name: stage.name,
            members: count(stage.members),
            updated: count(stage.updated),
            healthy: count(stage.healthy),
            state: state.into(),
        }
    };
    let listed = status.stages.iter().filter(|stage| stage.name != LAST_STAGE || stage.members > 0).cloned();
    listed.chain(whole).map(stage).collect()
}

/// Whether the status is older than the Delivery's spec, its sources or its rollback annotation.
pub async fn is_behind(handle: &DeliveryHandle, delivery: &Object) -> Result<bool, Error> {
    let status: DeliveryStatus = delivery.status()?;
    let reason = ReadyReason::of(&status);
    Ok(status.observed_generation != Some(delivery.metadata.generation)
        || (reason != Some(ReadyReason::InvalidSpec)
            && !is_current(handle, delivery, &status, reason, &|_| ()).await?))
}

fn failures(status: &DeliveryStatus) -> impl Iterator<Item = &Problem> {
    status.problems.iter().filter(|problem| problem.reason.state() == State::Failed)
}

/// Whether a member has failed on the current revision. A failure on an earlier one does not count.
async fn has_failed_member(handle: &DeliveryHandle, status: &DeliveryStatus) -> Result<bool, Error> {
    for problem in failures(status) {
        if fails_on_current(handle, status, &problem.member).await? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Just after a rollback, a member that could not take the rejected revision has the current one, and is still failed.
async fn is_halted_by_old_failure(handle: &DeliveryHandle, status: &DeliveryStatus) -> bool {
    let message = Condition::find(&status.conditions, READY).and_then(|ready| ready.message.as_deref());
    let halts = |problem: &&Problem| message.is_some_and(|it| it.contains(&format!("by Member {}:", problem.member)));
    let Some(problem) = failures(status).find(halts) else { return false };
    matches!(fails_on_current(handle, status, &problem.member).await, Ok(false))
}

async fn fails_on_current(handle: &DeliveryHandle, status: &DeliveryStatus, member: &str) -> Result<bool, Error> {
    let report = handle.report(member).await?;
    Ok(report.is_some_and(|it| it.state == State::Failed && it.target.or(it.revision) == status.revision))
}

/// Whether the status is about the revision that the sources and the rollback annotation ask for now.
async fn is_current(
    handle: &DeliveryHandle,
    delivery: &Object,
    status: &DeliveryStatus,
    reason: Option<ReadyReason>,
    on_warning: &dyn Fn(&str),
) -> Result<bool, Error> {
    let spec: DeliverySpec = delivery.spec()?;
    let annotations = Annotations::of(&delivery.metadata);
    let reports_unusable = reason == Some(ReadyReason::SourceUnusable);
    // What a server has is only known from the status.
    if status.sources.iter().any(|source| source.version.is_none() || (source.message.is_some() && reports_unusable)) {
        return Ok(true);
    }
    let source = match source_revision(handle, delivery, &spec, status).await {
        Err(error) if error.code() == Some(403) => {
            on_warning(&format!("this may be about earlier sources, which cannot be read: {error}"));
            status.source_revision.clone().filter(|_| !reports_unusable)
        }
        source => source?,
    };
    let is_stored = |name: &str| status.history.iter().any(|entry| entry.revision == name);
    let reports_invalid = reason == Some(ReadyReason::RollbackInvalid);
    Ok(match (choose(&annotations, source.as_deref(), is_stored), &source) {
        (Choice::Invalid(_), _) => reports_invalid,
        (_, None) => reports_unusable,
        _ if reports_unusable || reports_invalid => false,
        (Choice::Rollback(to), _) => status.revision.as_deref() == Some(to),
        _ => status.revision == source,
    })
}

/// The revision that the sources make now, of what was last fetched. `None` if one of them is missing or invalid.
async fn source_revision(
    handle: &DeliveryHandle,
    delivery: &Object,
    spec: &DeliverySpec,
    status: &DeliveryStatus,
) -> Result<Option<String>, ApiError> {
    let mut artifacts = Artifacts::new();
    if let Some(last) = status.source_revision.as_ref().filter(|_| !status.sources.is_empty()) {
        // By position, since another name or range can have made the same revision.
        let stored = history::read_artifacts(&handle.hub, &handle.key, last).await?.into_iter().map(|(_, it)| it);
        artifacts.extend(spec.sources.iter().filter(|it| it.is_fetched()).map(location_of).zip(stored));
    }
    let reader = &Reader::of_hub(&handle.hub, &handle.key.namespace);
    let render_again = delivery.metadata.annotation(RENDER_AGAIN);
    match Revision::load(Inputs { reader, spec, render_again, artifacts: &artifacts }).await {
        Ok((revision, _)) => Ok(Some(revision.name)),
        Err(SourcesError::Unusable(_)) => Ok(None),
        Err(SourcesError::Unreadable(_, error)) => Err(error),
    }
}
