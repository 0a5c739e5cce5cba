//! A ChildSync's status, and the end of its deletion.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use serde_json::json;

use super::{
    Context, Run,
    ledger::State,
    sites::{Blocked, Role},
};
use crate::{
    api::{
        Object,
        child_sync::{ChildSyncStatus, FINALIZER, INVALID_SPEC},
        condition::{Condition, READY, shortened},
    },
    rules::{
        cause::Cause,
        child_sync::{
            marks::{self, Place, cluster_name},
            plan::Found,
        },
    },
    runtime::{ApiError, Outcome, Watch, WatchSpec, events::Severity},
};

const LISTED_LIMIT: usize = 10;
const PROBLEM_LIMIT: usize = 512;
/// How long a run may take to see all its parents before it reports some as pending. It spares a restart any write.
const SETTLING: Duration = Duration::from_secs(60);

#[derive(Default)]
struct Summary {
    status: ChildSyncStatus,
    /// Causes, the gravest first: clusters, failing parents, pending parents, orphans.
    problems: [Vec<String>; 4],
    permissions: BTreeSet<String>,
    is_settling: bool,
}

pub async fn pass(run: Arc<Run>) -> Result<Outcome, ApiError> {
    let sync = run.syncs.get(&run.sync.key()).filter(|sync| sync.metadata.uid == run.rule.uid);
    let Some(sync) = sync else { return Ok(Outcome::Done) };
    let mut outcome = Outcome::Done;
    if run.decisions.is_none() {
        let Some(wait) = unreleased(&run).await? else {
            let patch = sync.metadata.removing_finalizer(FINALIZER);
            return Outcome::of_write(run.context.hub.patch(run.syncs.kind(), &sync.metadata, patch).await.map(drop));
        };
        outcome = wait;
    }
    forget_what_is_settled(&run);
    let (present, summary) = (sync.status::<ChildSyncStatus>().unwrap_or_default(), summarise(&run));
    let generation = run.sync.metadata.generation;
    let ready = Condition::find(&present.conditions, READY);
    let is_restart = ready.is_some_and(|ready| ready.observed_generation == Some(generation));
    if let Some(left) = SETTLING.checked_sub(run.started.elapsed())
        && (is_restart && summary.is_settling && summary.status.abandoned == present.abandoned)
    {
        return Ok(Outcome::After(left));
    }
    let status = summary.finish(present.conditions.clone(), generation, run.decisions.is_none());
    if status != present {
        let written = run.context.hub.patch_status(run.syncs.kind(), &sync.metadata, json!(status)).await;
        if Outcome::of_write(written.map(|written| run.syncs.record_write(written)))? == Outcome::Retry {
            return Ok(Outcome::Retry);
        }
    }
    let mut abandoned = run.ledger.abandoned.lock();
    status.abandoned.iter().for_each(|entry| _ = abandoned.get_mut(entry).map(|is_stored| *is_stored = true));
    Ok(outcome)
}

pub async fn report_invalid(context: &Context, syncs: &Watch, sync: &Object, causes: &[Cause]) -> Result<(), ApiError> {
    let present = sync.status::<ChildSyncStatus>().unwrap_or_default().conditions;
    let message = causes.iter().map(Cause::to_string).collect::<Vec<_>>().join("; ");
    let mut conditions = present.clone();
    Condition::observed(READY, false, INVALID_SPEC, &message, sync.metadata.generation)
        .set_in(&mut conditions, Timestamp::now());
    if conditions != present {
        syncs.record_write(
            context.hub.patch_status(syncs.kind(), &sync.metadata, json!({"conditions": conditions})).await?,
        );
    }
    Ok(())
}

/// For a deleted ChildSync: when to ask again, or `None` once live lists show that no parent is held.
async fn unreleased(run: &Run) -> Result<Option<Outcome>, ApiError> {
    let deleted = run.sync.metadata.deletion_timestamp.unwrap_or_default();
    let waited = Duration::try_from(Timestamp::now().duration_since(deleted)).unwrap_or_default();
    let patience = run.rule.abandon_after.map(|after| after.saturating_sub(waited));
    for site in run.sites.all() {
        let access = site.access.lock().clone();
        match access {
            Ok(home) => {
                let holds = |parent: &Object| run.rule.holds(&parent.metadata);
                if home.everything.all().iter().any(|parent| holds(parent)) {
                    return Ok(Some(Outcome::Done));
                }
                let all = WatchSpec::all(home.kind().clone()).in_namespace(&run.rule.spec.parent.namespace);
                if home.client.list(&all.metadata_only()).await?.iter().any(holds) {
                    return Ok(Some(Outcome::Retry));
                }
            }
            Err(Blocked::UnknownKind(_)) => {}
            Err(Blocked::Starting) => return Ok(Some(Outcome::Done)),
            Err(_) if !run.ledger.holds_parents_in(&site.member) => {}
            Err(blocked) if patience == Some(Duration::ZERO) => {
                let (cluster, finalizer) = (cluster_name(&site.member), &run.rule.finalizer);
                let message = format!("parents in {cluster} keep the finalizer {finalizer}: {blocked}");
                run.context.events.publish(
                    run.syncs.kind(),
                    &run.sync.metadata,
                    Severity::Warning,
                    "Abandoned",
                    &message,
                );
            }
            Err(_) => return Ok(Some(patience.map_or(Outcome::Done, Outcome::After))),
        }
    }
    Ok(None)
}

/// Drops the abandoned children that have been dealt with, and the members that hold no parent of ours.
fn forget_what_is_settled(run: &Run) {
    let awaited_in = |member: &str| -> Option<HashSet<String>> {
        let children = run.sites.access(Role::Children, member)?.ok()?.objects.all();
        let awaited = children.into_iter().map(|child| Found::new(member, child)).filter(|child| !child.is_left());
        Some(awaited.filter_map(|child| Some(child.metadata().label(marks::PARENT_UID)?.to_owned())).collect())
    };
    let mut awaited = HashMap::new();
    run.ledger.abandoned.lock().retain(|entry, _| {
        match awaited.entry(entry.member.clone()).or_insert_with(|| awaited_in(&entry.member)) {
            Some(uids) => uids.contains(&entry.parent_uid),
            None => entry.keep || entry.member.is_empty() || run.member(&entry.member).is_some(),
        }
    });
    run.ledger.parent_members.lock().retain(|member| match run.sites.access(Role::Parents, member) {
        Some(Ok(home)) => {
            let mut parents = home.objects.all().into_iter().chain(home.everything.all());
            let holds_any = parents.any(|parent| run.rule.holds(&parent.metadata));
            if !holds_any && run.excludes(member) {
                run.sites.close(Role::Parents, member);
            }
            holds_any
        }
        _ => run.member(member).is_some(),
    });
}

fn summarise(run: &Run) -> Summary {
    let mut summary = Summary::default();
    for site in run.sites.all() {
        let Err(blocked) = site.access.lock().clone() else { continue };
        if let Blocked::Refused(_, missing) = &blocked {
            summary.permissions.extend(missing.iter().cloned());
        }
        summary.is_settling |= blocked == Blocked::Starting;
        // A member that only might get children matters once a parent says so.
        if run.needs(site.role, &site.member) && (site.role == Role::Parents || site.member.is_empty()) {
            summary.problems[0].push(format!("{}: {blocked}", cluster_name(&site.member)));
        }
    }
    for (parent, record) in run.ledger.records.lock().iter() {
        summary.count(parent, &record.state);
    }
    summary.status.abandoned = run.ledger.abandoned.lock().keys().cloned().collect();
    summary.status.holds_hub_parents = run.ledger.holds_parents_in("");
    summary.status.parent_members = run.ledger.parent_members.lock().iter().cloned().collect();
    summary
}

impl Summary {
    fn count(&mut self, parent: &Place, state: &State) {
        let mut list = |rank: usize, cause: &dyn std::fmt::Display| {
            if self.problems[rank].len() < LISTED_LIMIT {
                self.problems[rank].push(format!("{parent}: {cause}"));
            }
        };
        match state {
            State::Synced => self.status.synced += 1,
            State::Unknown => {
                self.status.pending += 1;
                self.is_settling = true;
            }
            State::Pending(cause) => {
                self.status.pending += 1;
                list(2, cause);
            }
            State::Failing(problem) => {
                self.status.failing += 1;
                self.permissions.extend(problem.permission.clone());
                list(1, &problem.message);
            }
            State::Orphaned(children) => {
                for child in children {
                    self.status.orphans += 1;
                    list(3, &format_args!("it is gone, and its child {child} is not"));
                }
            }
        }
    }

    fn finish(self, mut conditions: Vec<Condition>, generation: i64, is_deleting: bool) -> ChildSyncStatus {
        let ChildSyncStatus { synced, pending, failing, .. } = self.status;
        let reason = match () {
            () if is_deleting => "Releasing",
            () if failing == 0 && pending == 0 && self.problems[0].is_empty() => "Synced",
            () if !self.permissions.is_empty() => "MissingPermissions",
            () if failing > 0 => "ParentsFailing",
            () if self.problems[0].is_empty() => "ParentsPending",
            () => "ClusterUnavailable",
        };
        let problems = self.problems.iter().flatten().take(LISTED_LIMIT);
        let problems: Vec<_> = problems.map(|problem| shortened(problem, PROBLEM_LIMIT)).collect();
        let first = problems.first().map(|problem| format!("; {problem}")).unwrap_or_default();
        let message = format!("{synced} of {} parents are synced{first}", synced + pending + failing);
        Condition::observed(READY, reason == "Synced", reason, &message, generation)
            .set_in(&mut conditions, Timestamp::now());
        let missing_permissions = self.permissions.into_iter().take(2 * LISTED_LIMIT).collect();
        ChildSyncStatus { conditions, problems, missing_permissions, ..self.status }
    }
}
