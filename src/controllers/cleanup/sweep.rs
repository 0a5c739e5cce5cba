//! Waits for one owner's deadline, then removes finalizers for as long as the owner is leaving.
//!
//! Objects are picked before the live reads and patched under a version check after them, so an object that was made
//! or changed for a successor cannot be hit. One object's failure stops no other.

use std::{collections::HashSet, sync::Arc};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::json;
use tokio::time::Instant;

use super::{
    CONCURRENT_PATCHES, Cleanup, Job, SETTLE,
    confirm::{Confirmed, Stop, confirm},
    pace::Pace,
    plan::{Departure, identity},
    policy::Active,
    record::{Recorder, Removal, summaries},
};
use crate::{
    api::{Key, Kind, Metadata, cleanup_policy::Progress, condition::whole_seconds},
    rules::cleanup::Claim,
    runtime::{Outcome, Watch, WatchEvent, WatchSpec, events::Severity, listeners::Subscription},
};

/// How many objects are patched on the strength of one round of live reads.
const BATCH: usize = 250;

/// What is kept between the passes of an owner whose time is up.
#[derive(Default)]
pub struct Tracked {
    /// The deadline that the last pass worked to, and how it ended.
    pub report: Option<(Timestamp, Progress, String)>,
    /// Whether the last pass found nothing that a neighbour holds back. False while one is looking.
    pub is_unhindered: bool,
    pace: Pace,
    watches: Vec<(Watch, Subscription)>,
    /// The object versions that are known to be out of date, although the watch may still hold them.
    outdated: HashSet<Version>,
}

type Version = (String, String);
/// `None` while there is nothing new to say.
type Ending = Option<(Progress, String)>;

fn version(object: &Metadata) -> Version {
    (object.uid.clone(), object.resource_version.clone())
}

struct Sweep<'a> {
    cleanup: &'a Cleanup,
    active: &'a Active,
    key: &'a Key,
    recorder: Recorder<'a>,
}

pub async fn pass(cleanup: Arc<Cleanup>, job: Job) -> Result<Outcome, Stop> {
    let Some(active) = cleanup.active(&job.policy) else { return Ok(Outcome::Done) };
    let Some(departure) = active.departure(&job.owner) else {
        active.tracked.lock().remove(&job.owner);
        return Ok(Outcome::Done);
    };
    let recorder = Recorder { cleanup: &cleanup, active: &active, departure: &departure };
    if let Some(remaining) = departure.remaining(Timestamp::now()) {
        active.tracked.lock().remove(&job.owner);
        let verb = if active.planner.rule.spec.dry_run { "A dry run starts" } else { "Finalizers will be removed" };
        recorder.event(Severity::Normal, super::SCHEDULED, &format!("{verb} at {}", whole_seconds(departure.deadline)));
        return Ok(Outcome::After(remaining));
    }
    let sweep = Sweep { cleanup: &cleanup, active: &active, key: &job.owner, recorder };
    let stop = match sweep.run().await {
        Ok(ending) => {
            sweep.report(&departure, ending);
            return Ok(Outcome::Done);
        }
        Err(Stop::Stale) => return Ok(Outcome::Retry),
        Err(stop) => stop,
    };
    sweep.recorder.event(Severity::Warning, "CleanupBlocked", &stop.to_string());
    sweep.report(&departure, Some((Progress::Blocked, stop.to_string())));
    if matches!(&stop, Stop::Failed(_, error) if error.code() == Some(403) || error.is_unknown_kind()) {
        cleanup.policy_queue.add(job.policy.clone());
    }
    match stop {
        // No watch will tell when this namespace changes hands.
        Stop::Foreign(_) if active.namespaces.is_none() => Ok(Outcome::Retry),
        Stop::Foreign(_) | Stop::Obstacle(_) => {
            sweep.tracked(|tracked| tracked.is_unhindered = true);
            Ok(Outcome::Done)
        }
        _ => Err(stop),
    }
}

impl Sweep<'_> {
    fn tracked<T>(&self, access: impl FnOnce(&mut Tracked) -> T) -> T {
        access(self.active.tracked.lock().entry(self.key.clone()).or_default())
    }

    fn report(&self, departure: &Departure, ending: Ending) {
        if let Some((progress, message)) = ending {
            self.tracked(|tracked| tracked.report = Some((departure.deadline, progress, message)));
        }
        self.cleanup.status_queue.add_after(self.active.name.clone(), SETTLE);
    }

    async fn run(&self) -> Result<Ending, Stop> {
        self.tracked(|tracked| tracked.is_unhindered = false);
        let confirmed = confirm(self.cleanup, self.active, self.key).await?;
        let watches = self.watch_targets(&confirmed.claim);
        if watches.iter().any(|watch| !watch.is_listed() && watch.error().is_none()) {
            return Ok(None);
        }
        let (shared, mut removals): (Vec<_>, Vec<_>) =
            pick(&watches, &confirmed).into_iter().partition(|removal| self.is_shared(&confirmed, removal));
        self.tracked(|tracked| tracked.is_unhindered = shared.is_empty());
        let mut notes = Vec::new();
        if let Some(first) = shared.first() {
            let (count, kind) = (shared.len(), &self.active.planner.owner.kind);
            notes.push(format!("Left {count} alone that another {kind} also has, such as {first}"));
            self.recorder.event(Severity::Warning, "CleanupSkipped", &notes[0]);
        }
        let progress = if self.active.planner.rule.spec.dry_run {
            let plans = summaries("Would remove", &removals);
            plans.iter().for_each(|plan| self.recorder.event(Severity::Normal, "CleanupDryRun", plan));
            notes.extend(plans);
            Progress::DryRun
        } else {
            let is_finished = removals.is_empty();
            let earlier = self.tracked(|tracked| std::mem::take(&mut tracked.outdated));
            let outdated = removals.extract_if(.., |removal| earlier.contains(&version(&removal.object.metadata)));
            let outdated = outdated.map(|removal| version(&removal.object.metadata)).collect();
            self.tracked(|tracked| tracked.outdated = outdated);
            self.postpone_contested(&mut removals);
            self.remove_all(&confirmed, &removals).await?;
            if is_finished { Progress::Released } else { Progress::Releasing }
        };
        match watches.iter().find_map(|watch| Some((watch.kind(), watch.error()?))) {
            Some((kind, error)) => Err(Stop::Failed(format!("list {kind}"), error)),
            None => Ok(Some((progress, notes.join(". ")))),
        }
    }

    /// Takes out the objects whose finalizers keep coming back, until their pause is over.
    fn postpone_contested(&self, removals: &mut Vec<Removal>) {
        let now = Instant::now();
        let mut contested = None;
        self.tracked(|tracked| {
            tracked.pace.forget_quiet(now);
            removals.retain(|removal| {
                let Some(pause) = tracked.pace.pause(&removal.object.metadata, now) else { return true };
                contested.get_or_insert_with(|| removal.kind.clone());
                if !pause.is_zero() {
                    self.cleanup.owner_queue.add_after(self.active.job(self.key.clone()), pause.max(SETTLE));
                }
                pause.is_zero()
            });
        });
        if let Some(kind) = contested {
            let message = format!("Something keeps adding finalizers to live {kind}; removing them less often");
            self.recorder.event(Severity::Warning, "FinalizersContested", &message);
        }
    }

    /// Only objects that the claim releases wake the owner, as each pass reads all its neighbours.
    fn watch_targets(&self, claim: &Claim) -> Vec<Watch> {
        let start = |kind: &Kind| {
            let within = if kind.namespaced { claim.namespace.as_str() } else { "" };
            let watch =
                self.cleanup.context.hub.watch(WatchSpec::all(kind.clone()).in_namespace(within).metadata_only());
            let (queue, job) = (self.cleanup.owner_queue.clone(), self.active.job(self.key.clone()));
            let (claim, kind) = (claim.clone(), kind.clone());
            let is_spared = move |object: &Metadata| claim.releases(identity(&kind), object).is_empty();
            let subscription = watch.on_event(move |event| match event {
                WatchEvent::Changed(change) if change.states().all(|it| is_spared(&it.metadata)) => {}
                _ => queue.add_after(job.clone(), SETTLE),
            });
            (watch, subscription)
        };
        let started: Vec<_> = self.active.planner.targets.iter().map(start).collect();
        let watches = started.iter().map(|(watch, _)| watch.clone()).collect();
        self.tracked(|tracked| tracked.watches = started);
        watches
    }

    fn is_shared(&self, confirmed: &Confirmed, removal: &Removal) -> bool {
        let Confirmed { departure, neighbours, .. } = confirmed;
        self.active.planner.is_shared(&departure.owner, neighbours, &removal.kind, &removal.object.metadata)
    }

    /// Tries every removal, and returns the first failure.
    async fn remove_all(&self, planned: &Confirmed, removals: &[Removal]) -> Result<(), Stop> {
        let mut outcome = Ok(());
        for batch in removals.chunks(BATCH) {
            let confirmed = confirm(self.cleanup, self.active, self.key).await?;
            if confirmed.claim != planned.claim || batch.iter().any(|removal| self.is_shared(&confirmed, removal)) {
                return Err(Stop::Stale);
            }
            let patches: Vec<_> = batch.iter().map(|removal| self.remove(removal)).collect();
            let results: Vec<_> = stream::iter(patches).buffered(CONCURRENT_PATCHES).collect().await;
            let done = batch.iter().zip(&results).filter(|(_, result)| matches!(result, Ok(true)));
            for summary in summaries("Removed", done.map(|(removal, _)| removal)) {
                self.recorder.event(Severity::Warning, "FinalizersRemoved", &summary);
            }
            outcome = outcome.and(results.into_iter().try_for_each(|result| result.map(drop)));
        }
        outcome
    }

    /// False if the object has changed or gone, which the watch is about to tell.
    async fn remove(&self, removal: &Removal) -> Result<bool, Stop> {
        let _permit = self.cleanup.patches.acquire().await;
        let seen = &removal.object.metadata;
        let kept: Vec<_> = seen.finalizers.iter().filter(|name| !removal.finalizers.contains(name)).collect();
        let patch = json!({"metadata": {"finalizers": kept}});
        let written = self.cleanup.context.hub.patch(&removal.kind, seen, patch).await;
        if written.is_ok() {
            self.tracked(|tracked| tracked.pace.count(seen, Instant::now()));
        }
        let is_removed = match written {
            Ok(stored) if removal.finalizers.iter().any(|name| stored.metadata.has_finalizer(name)) => {
                return Err(Stop::PutBack(removal.to_string()));
            }
            Ok(_) => true,
            Err(error) if error.is_stale_write(&seen.name) => false,
            Err(error) => {
                let error = if removal.kind.kind == "Secret" { error.without_values() } else { error };
                return Err(Stop::Failed(format!("patch {removal}"), error));
            }
        };
        self.tracked(|tracked| tracked.outdated.insert(version(seen)));
        if is_removed {
            self.recorder.removed(removal);
        }
        Ok(is_removed)
    }
}

fn pick(watches: &[Watch], confirmed: &Confirmed) -> Vec<Removal> {
    let mut removals = Vec::new();
    for watch in watches {
        let kind = Arc::new(watch.kind().clone());
        for object in watch.all() {
            let finalizers = confirmed.claim.releases(identity(&kind), &object.metadata);
            if !finalizers.is_empty() {
                removals.push(Removal { kind: kind.clone(), object, finalizers });
            }
        }
    }
    removals
}
