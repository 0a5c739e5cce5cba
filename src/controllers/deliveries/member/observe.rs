//! Renders a revision for the member, and reads the present state of each of its objects.
//!
//! An object that a watch shows as we left it is not read again, and a write to it is conditional on that version. Any
//! other is read from the API server. So a watch that lags causes no wrong write.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use serde_json::Value;
use tokio::time::Instant;

use super::{
    claims, health, hooks,
    memory::Memory,
    scope::{Scope, Stop},
};
use crate::{
    api::{Kind, delivery::Reason, source::SourceInMember},
    apply::unknown_fields::may_be_custom,
    delivery::{
        cluster_version::ConvertError,
        findings::{Findings, POLL_INTERVAL},
        history::StoredRevision,
        inventory::{Entry, EntryState, Inventory},
        live::LiveObject,
        observed::{ObservedObject, ObservedRevision},
        plan,
        releases::{Objects, ReleaseError},
        resolve::{self, Resolved, ResolvedObject},
        revision::Revision,
    },
    rules::delivery::health::Health,
    runtime::{ApiError, Watch, blocking::BLOCKING},
    sources::helm::RenderError,
};

/// Also returns what the Member's status is to say of the revision's fetched sources.
pub async fn observe_revision(
    scope: &Scope<'_>,
    stored: StoredRevision,
    inventory: Option<&Inventory>,
    memory: &mut Memory,
    findings: &mut Findings,
) -> Result<(ObservedRevision, Vec<SourceInMember>), Stop> {
    let revision = scope.revisions.get(scope.half.hub.client(), scope.desired, &stored.name).await;
    let revision = revision.map_err(|error| {
        Stop::Blocked(Findings::of(Reason::RevisionMissing, error.in_member(&stored.name)).retrying())
    })?;
    memory.ignores_cluster = !revision.reads_cluster_body();
    let fixed = revision.fixed();
    let is_templated = fixed.is_none();
    let rendered = match fixed {
        Some(objects) => Objects::of(objects),
        None => Box::pin(render(scope, &revision, inventory)).await?,
    };
    let default_namespace = revision.default_namespace.as_deref();
    let resolved = resolve::resolve(&scope.client, &rendered.applied, &rendered.created, default_namespace).await;
    let Resolved { objects, faults } =
        resolved.map_err(Stop::Outage)?.for_delivery(&scope.desired.policy, &scope.cluster.inventories.namespace);
    let watches = start_watches(scope, &objects, hooks::watched_kinds(&rendered.releases), inventory, findings)?;
    if let Some(delay) = scope.cluster.apis.settles_in().filter(|_| rendered.releases.iter().any(|it| it.asks_apis)) {
        findings.requeue_in(delay);
    }
    let (is_resync, until_resync) = memory.take_resync(Instant::now());
    findings.requeue_in(until_resync);

    let results = observe_objects(scope, &objects, inventory, if is_resync { &[] } else { &watches }, memory).await?;
    let sources = rendered.sources(&revision.fetched);
    let mut observed = ObservedRevision {
        stored,
        is_templated,
        objects: Vec::with_capacity(objects.len()),
        faults,
        forbidden: Vec::new(),
        releases: rendered.releases,
        unmatched: rendered.unmatched,
    };
    for (object, result) in objects.into_iter().zip(results) {
        match result {
            Ok(found) => {
                if health::is_provisional(scope, &object, &found.health) {
                    findings.requeue_in(health::RECHECK);
                }
                let repair_backoff = memory.repair_backoff(&object.id, Instant::now());
                observed.objects.push((object, ObservedObject { repair_backoff, ..found }));
            }
            Err(error) => {
                if error.is_unknown_kind() {
                    scope.client.forget_kind(&object.kind);
                }
                observed.faults.push(object.describe(error));
            }
        }
    }
    Box::pin(claims::set_aside_held_elsewhere(scope, inventory, &mut observed)).await?;
    if let Some(account) = scope.desired.account_in(scope.member) {
        Box::pin(claims::set_aside_forbidden(scope, &account, &mut observed)).await?;
    }
    Ok((observed, sources))
}

async fn render(scope: &Scope<'_>, revision: &Arc<Revision>, inventory: Option<&Inventory>) -> Result<Objects, Stop> {
    let values = scope.half.hub.values(scope.member, &scope.pair.delivery_key(), revision).await;
    let values = values.map_err(|error| {
        Stop::Blocked(match error {
            ConvertError::Missing => Findings::of(Reason::Dependency, error.to_string()),
            ConvertError::Unreadable(..) => Findings::of(Reason::Dependency, error.to_string()).retrying(),
            ConvertError::NotServed(_) => Findings::of(Reason::TemplateFailed, error.to_string()).retrying(),
        })
    })?;
    let of = revision.clone();
    let (plain, values) = BLOCKING.run(move || (of.render(&values), values)).await;
    let plain = plain.map_err(|fault| Stop::blocked(Reason::TemplateFailed, fault))?;
    let charts = scope.charts(inventory.map_or(&[], |inventory| &inventory.releases));
    Box::pin(charts.prepare(revision, plain, &values)).await.map_err(|error| match error {
        ReleaseError::HelmReleaseExists(why) => Stop::Blocked(Findings::of(Reason::HelmReleaseExists, why).polling()),
        ReleaseError::Patch(why) => Stop::blocked(Reason::PatchFailed, why),
        ReleaseError::Render(RenderError::Outage(error)) => Stop::Outage(error),
        ReleaseError::Render(RenderError::Busy) => Stop::Busy(Duration::from_millis(fastrand::u64(2000..8000))),
        ReleaseError::Render(error) => Stop::Blocked(Findings::of(Reason::RenderFailed, error.to_string()).retrying()),
    })
}

/// Watches every kind that is wanted or still to be pruned, and returns the watches that work.
fn start_watches(
    scope: &Scope<'_>,
    objects: &[ResolvedObject],
    of_hooks: Vec<(Kind, &str)>,
    inventory: Option<&Inventory>,
    findings: &mut Findings,
) -> Result<Vec<Watch>, Stop> {
    let wanted = objects.iter().filter(|object| object.is_served).map(|it| (&*it.kind, it.id.namespace.as_str()));
    let dropped = inventory.iter().flat_map(|it| &it.objects).filter(|entry| entry.state == EntryState::Dropped);
    let others: Vec<_> = dropped.map(Entry::place).chain(of_hooks).collect();
    let others = others.iter().map(|(kind, namespace)| (kind, *namespace));
    let mut watches = scope.cluster.watch_kinds(&scope.pair.delivery, wanted.chain(others));
    // Waiting for a first list costs less than reading every object.
    if watches.iter().any(|watch| !watch.is_listed() && watch.error().is_none()) {
        return Err(Stop::AwaitEvent);
    }
    if watches.extract_if(.., |watch| watch.error().is_some()).count() > 0 {
        findings.requeue_in(POLL_INTERVAL);
    }
    Ok(watches)
}

/// One result for each of `objects`. An outage ends the reading, since each further object would wait for a timeout.
async fn observe_objects(
    scope: &Scope<'_>,
    objects: &[ResolvedObject],
    inventory: Option<&Inventory>,
    watches: &[Watch],
    memory: &Memory,
) -> Result<Vec<Result<ObservedObject, ApiError>>, Stop> {
    let entries = inventory.map(Inventory::by_id).unwrap_or_default();
    let observe = |index: usize| {
        let object = &objects[index];
        let mut of_kind = watches.iter().filter(|watch| *watch.kind() == *object.kind);
        let cached = entries
            .get(&object.id)
            .and_then(|entry| of_kind.find_map(|watch| from_watch(scope, object, entry, watch, memory)));
        async move {
            match cached {
                Some(found) => Ok(found),
                None => Box::pin(from_server(scope, object)).await,
            }
        }
    };
    let mut observing = stream::iter(0..objects.len()).map(observe).buffered(scope.client.calls_at_once());
    let mut results = Vec::with_capacity(objects.len());
    while let Some(result) = observing.next().await {
        match result {
            Err(error) if error.suggests_outage() => return Err(Stop::Outage(error)),
            result => results.push(result),
        }
    }
    Ok(results)
}

/// `None` unless the watch shows the object as we left it, and its health at that version is known.
fn from_watch(
    scope: &Scope<'_>,
    object: &ResolvedObject,
    entry: &Entry,
    watch: &Watch,
    memory: &Memory,
) -> Option<ObservedObject> {
    let live = LiveObject::of_reduced(&*watch.get(&object.id.key())?);
    let owner = &scope.desired.owner;
    if !plan::is_in_sync(owner, object, entry, &live) && !plan::is_simply_outdated(owner, object, entry, &live) {
        return None;
    }
    let has_health = scope.desired.policy.checks.covers(&object.id.group, &object.id.kind);
    let health = if has_health { memory.health_of(&live.metadata)? } else { Health::Healthy };
    if health::is_provisional(scope, object, &health) {
        return None;
    }
    Some(ObservedObject { live: Some(live), is_cached: true, health, ..ObservedObject::ABSENT })
}

pub async fn from_server(scope: &Scope<'_>, object: &ResolvedObject) -> Result<ObservedObject, ApiError> {
    let Some(body) = object.read(&scope.client).await? else { return Ok(ObservedObject::ABSENT) };
    let hub = scope.half.hub.name();
    let mut found = ObservedObject::of(&body, hub)?;
    found.compare(&object.body(&scope.desired.owner), &object.ignored, &body, hub);
    Ok(ObservedObject { health: health::assess(scope, object, body).await, ..found })
}

/// Reads the reply to a write, unless more than its metadata is needed: for its health, for dropped fields, or for the
/// fields of other writers.
pub fn from_metadata(scope: &Scope<'_>, object: &ResolvedObject, reply: &str) -> Option<ObservedObject> {
    if scope.desired.policy.checks.covers(&object.id.group, &object.id.kind) || may_be_custom(&object.kind) {
        return None;
    }
    let live = LiveObject::of_text(reply).ok().filter(|live| live.is_written_only_by(scope.half.hub.name()))?;
    Some(ObservedObject { live: Some(live), ..ObservedObject::ABSENT })
}

/// Reads the whole object that a write has returned, and assesses its health.
pub async fn from_body(scope: &Scope<'_>, object: &ResolvedObject, body: Value) -> Result<ObservedObject, ApiError> {
    let found = ObservedObject::of(&body, scope.half.hub.name())?;
    Ok(ObservedObject { health: health::assess(scope, object, body).await, ..found })
}
