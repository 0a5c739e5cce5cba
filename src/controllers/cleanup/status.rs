//! A policy's status: who is leaving, by when, and what is in the way. It is written only when it differs.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;

use super::{
    Cleanup,
    policy::{Active, Fault, Loaded, revision},
};
use crate::{
    api::{
        Key,
        cleanup_policy::{CleanupPolicyStatus, PendingOwner, Progress},
        condition::{Condition, READY, shortened, whole_seconds},
    },
    runtime::{ApiError, Outcome, access::Right},
};

const PENDING_SHOWN: usize = 100;
const MESSAGE_LIMIT: usize = 1024;

pub async fn pass(cleanup: Arc<Cleanup>, name: String) -> Result<Outcome, ApiError> {
    let Some(policies) = &cleanup.policies else { return Ok(Outcome::Done) };
    let loaded = cleanup.loaded.lock().get(&name).cloned();
    let Some((policy, loaded)) = policies.get(&Key::cluster_scoped(&name)).zip(loaded) else {
        return Ok(Outcome::Done);
    };
    let is_starting =
        loaded.active.iter().flat_map(|active| active.watches()).any(|it| !it.is_listed() && it.error().is_none());
    if is_starting || revision(loaded.source.as_ref()) != revision(Some(&policy.metadata)) {
        return Ok(Outcome::Done);
    }
    let (now, generation) = (Timestamp::now(), policy.metadata.generation);
    let before: CleanupPolicyStatus = policy.status().unwrap_or_default();
    let is_current =
        Condition::find(&before.conditions, READY).is_some_and(|it| it.observed_generation == Some(generation));
    let earlier = if is_current { before.pending.as_slice() } else { &[] };
    let mut pending = loaded.active.as_ref().map(|active| pending(active, earlier, now)).unwrap_or_default();
    let (holds, reason, message) = readiness(&loaded, &pending);
    let pending_count = pending.len().try_into().unwrap_or(i64::MAX);
    pending.truncate(PENDING_SHOWN);
    let missing_permissions = loaded.missing.iter().map(ToString::to_string).collect();
    let mut status =
        CleanupPolicyStatus { conditions: before.conditions.clone(), pending_count, pending, missing_permissions };
    Condition::observed(READY, holds, reason, &message, generation).set_in(&mut status.conditions, now);
    if status == before {
        return Ok(Outcome::Done);
    }
    let written = cleanup.context.hub.patch_status(policies.kind(), &policy.metadata, json!(status)).await;
    Outcome::of_write(written.map(|written| policies.record_write(written)))
}

/// An overdue owner that this process has not swept yet keeps its `earlier` entry, so that a restart writes nothing.
fn pending(active: &Active, earlier: &[PendingOwner], now: Timestamp) -> Vec<PendingOwner> {
    let entry = |key: Key| {
        let departure = active.departure(&key)?;
        let deadline = whole_seconds(departure.deadline);
        let report = active.tracked.lock().get(&key).and_then(|tracked| tracked.report.clone());
        let (state, message) = match report {
            _ if departure.remaining(now).is_some() => (Progress::Waiting, departure.obstacle.unwrap_or_default()),
            Some((of, state, message)) if of == departure.deadline => (state, shortened(&message, MESSAGE_LIMIT)),
            _ => earlier
                .iter()
                .find(|it| (&it.name, &it.namespace, &it.deadline) == (&key.name, &key.namespace, &deadline))
                .filter(|it| it.state != Progress::Waiting)
                .map_or((Progress::Releasing, String::new()), |it| (it.state, it.message.clone())),
        };
        Some(PendingOwner { name: key.name, namespace: key.namespace, deadline, state, message })
    };
    let mut pending: Vec<_> = active.candidates().into_iter().filter_map(entry).collect();
    pending.sort_by(|a, b| a.deadline.cmp(&b.deadline));
    pending
}

fn readiness(loaded: &Loaded, pending: &[PendingOwner]) -> (bool, &'static str, String) {
    let active = match &loaded.active {
        Ok(active) => active,
        Err(Fault::Invalid(causes)) => return (false, "Invalid", causes.clone()),
        Err(Fault::Lookup(error)) if error.is_unknown_kind() => return (false, "UnknownKind", error.to_string()),
        Err(Fault::Lookup(error)) => return (false, "LookupFailed", error.to_string()),
    };
    if !loaded.missing.is_empty() {
        let rules: Vec<_> = loaded.missing.iter().map(Right::rule).collect();
        return (false, "MissingPermission", format!("Grant hubtender {}", rules.join(", ")));
    }
    if let Some((kind, error)) = active.watches().find_map(|watch| Some((watch.kind(), watch.error()?))) {
        return (false, "WatchFailed", format!("Cannot watch {kind}: {error}"));
    }
    let kind = &active.planner.owner.kind;
    if let Some(owner) = pending.iter().find(|owner| owner.state == Progress::Blocked) {
        return (false, "Blocked", format!("{kind} {}: {}", Key::new(&owner.namespace, &owner.name), owner.message));
    }
    if active.planner.rule.spec.dry_run {
        return (true, "DryRun", format!("Reporting what would be removed after a {kind} leaves"));
    }
    (true, "Active", format!("Removing finalizers {} after a {kind} starts to leave", active.planner.rule.spec.after))
}
