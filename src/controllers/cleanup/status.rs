//! Reconciles a policy's status: which owners are leaving, their deadlines, and what blocks their cleanup.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    error::PolicyError,
    policy::{ActivePolicy, LoadedPolicy, OwnerReport, is_same_generation},
    state::CleanupState,
};
use crate::{
    api::{
        Key,
        cleanup_policy::{CleanupPolicyStatus, PendingOwner, PolicyReason, Progress},
        condition::{Condition, READY, shortened, whole_seconds},
    },
    rules::cleanup::Departure,
    runtime::{ApiError, Outcome, Watch, access::Right, write_status},
};

const PENDING_SHOWN: usize = 100;
const MESSAGE_LIMIT: usize = 1024;

pub async fn reconcile(state: Arc<CleanupState>, name: String) -> Result<Outcome, ApiError> {
    let Some(policies) = &state.policies else { return Ok(Outcome::Done) };
    let loaded = state.loaded.lock().get(&name).cloned();
    let Some((policy, loaded)) = policies.get(&Key::cluster_scoped(&name)).zip(loaded) else {
        return Ok(Outcome::Done);
    };
    // The status is requeued when the watches have listed, and when the new spec has been loaded.
    let is_listing = |watch: &Watch| !watch.is_listed() && watch.error().is_none();
    let is_starting = loaded.active.iter().flat_map(|active| active.watches()).any(is_listing);
    if is_starting || !is_same_generation(loaded.metadata.as_ref(), Some(&policy.metadata)) {
        return Ok(Outcome::Done);
    }
    let before: CleanupPolicyStatus = policy.status().unwrap_or_default();
    let status = next_status(&loaded, &before, policy.metadata.generation, Timestamp::now());
    if status == before {
        return Ok(Outcome::Done);
    }
    // The patch is made against the stored JSON. Against `before`, a first `pendingCount: 0` would not be written.
    let stored: Value = policy.status().unwrap_or_default();
    let mut after = stored.clone();
    json_patch::merge(&mut after, &json!(status));
    Outcome::of_write(write_status(&state.context.hub, policies, &policy.metadata, &stored, &after).await.map(drop))
}

fn next_status(
    loaded: &LoadedPolicy,
    before: &CleanupPolicyStatus,
    generation: i64,
    now: Timestamp,
) -> CleanupPolicyStatus {
    let is_current =
        Condition::find(&before.conditions, READY).is_some_and(|it| it.observed_generation == Some(generation));
    let stored = if is_current { before.pending.as_slice() } else { &[] };
    let mut pending = loaded.active.as_ref().map(|policy| pending_owners(policy, stored, now)).unwrap_or_default();
    let (reason, message) = readiness(loaded, &pending);
    let mut conditions = before.conditions.clone();
    Condition::observed(READY, reason.is_ready(), reason, &message, generation).set_in(&mut conditions, now);
    let pending_count = pending.len().try_into().unwrap_or(i64::MAX);
    pending.truncate(PENDING_SHOWN);
    let missing_permissions = loaded.missing_rights.iter().map(ToString::to_string).collect();
    CleanupPolicyStatus { conditions, pending_count, pending, missing_permissions }
}

/// The owners that are leaving, earliest deadline first.
fn pending_owners(policy: &ActivePolicy, stored: &[PendingOwner], now: Timestamp) -> Vec<PendingOwner> {
    let entry = |key: Key| {
        let departure = policy.departure(&key)?;
        let report = policy.overdue.lock().get(&key).and_then(|overdue| overdue.report.clone());
        Some(pending_owner(departure, report, stored, now))
    };
    let mut pending: Vec<_> = policy.candidates().into_iter().filter_map(entry).collect();
    pending.sort_by(|a, b| a.deadline.cmp(&b.deadline));
    pending
}

/// An overdue owner that has no `report` yet keeps its `stored` entry, so that a restart writes nothing.
fn pending_owner(
    departure: Departure,
    report: Option<OwnerReport>,
    stored: &[PendingOwner],
    now: Timestamp,
) -> PendingOwner {
    let Key { namespace, name } = departure.owner.key();
    let deadline = whole_seconds(departure.deadline);
    let entry = |state, message: Option<String>| PendingOwner {
        name: name.clone(),
        namespace: namespace.clone(),
        deadline: deadline.clone(),
        state,
        message: message.unwrap_or_default(),
    };
    if departure.remaining(now).is_some() {
        return entry(Progress::Waiting, departure.obstacle);
    }
    if let Some(report) = report.filter(|report| report.deadline == departure.deadline) {
        return entry(report.progress, report.message.map(|message| shortened(&message, MESSAGE_LIMIT)));
    }
    let stored = stored.iter().find(|it| it.name == name && it.namespace == namespace && it.deadline == deadline);
    stored.filter(|it| it.state != Progress::Waiting).cloned().unwrap_or_else(|| entry(Progress::Releasing, None))
}

/// The reason and message of the Ready condition.
fn readiness(loaded: &LoadedPolicy, pending: &[PendingOwner]) -> (PolicyReason, String) {
    let policy = match &loaded.active {
        Ok(policy) => policy,
        Err(error) => return (reason_of(error), error.to_string()),
    };
    if !loaded.missing_rights.is_empty() {
        let rules: Vec<_> = loaded.missing_rights.iter().map(Right::rule).collect();
        return (PolicyReason::MissingPermission, format!("Grant hubtender {}", rules.join(", ")));
    }
    if let Some((kind, error)) = policy.watches().find_map(|watch| Some((watch.kind(), watch.error()?))) {
        return (PolicyReason::WatchFailed, format!("Cannot watch {kind}: {error}"));
    }
    let kind = &policy.planner.owner.kind;
    if let Some(owner) = pending.iter().find(|owner| owner.state == Progress::Blocked) {
        let key = Key::new(&owner.namespace, &owner.name);
        return (PolicyReason::Blocked, format!("{kind} {key}: {}", owner.message));
    }
    let spec = &policy.planner.rule.spec;
    if spec.dry_run {
        return (PolicyReason::DryRun, format!("Reporting what would be removed after a {kind} leaves"));
    }
    (PolicyReason::Active, format!("Removing finalizers {} after a {kind} starts to leave", spec.after))
}

fn reason_of(error: &PolicyError) -> PolicyReason {
    match error {
        PolicyError::Undecodable(_) | PolicyError::Invalid(_) => PolicyReason::Invalid,
        PolicyError::Lookup(error) if error.is_unknown_kind() => PolicyReason::UnknownKind,
        PolicyError::Lookup(_) => PolicyReason::LookupFailed,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Metadata;

    const DEADLINE: Timestamp = Timestamp::UNIX_EPOCH;

    fn entry(report: Option<(Timestamp, Progress)>, stored: &[PendingOwner], now: Timestamp) -> PendingOwner {
        let owner = Metadata { name: "a".into(), ..Metadata::default() };
        let departure = Departure { owner, deadline: DEADLINE, left_behind: None, obstacle: None };
        let report = report.map(|(deadline, progress)| OwnerReport { deadline, progress, message: Some("why".into()) });
        pending_owner(departure, report, stored, now)
    }

    #[test]
    fn a_restart_keeps_an_overdue_owners_entry_until_there_is_a_new_report() {
        let stored = [entry(Some((DEADLINE, Progress::Blocked)), &[], DEADLINE)];
        assert_eq!((stored[0].state, stored[0].message.as_str()), (Progress::Blocked, "why"));
        assert_eq!(entry(None, &stored, DEADLINE), stored[0]);
        assert_eq!(entry(Some((DEADLINE, Progress::Released)), &stored, DEADLINE).state, Progress::Released);
    }

    #[test]
    fn waiting_ends_at_the_deadline_and_a_report_about_another_deadline_is_ignored() {
        let stored = [entry(None, &[], Timestamp::MIN)];
        assert_eq!(stored[0].state, Progress::Waiting);
        assert_eq!(entry(Some((Timestamp::MIN, Progress::Released)), &stored, DEADLINE).state, Progress::Releasing);
    }
}
