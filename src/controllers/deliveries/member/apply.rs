//! Carries out an [`ApplyPlan`]: stores the inventory, writes the objects, and prunes what the revision has dropped.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    inventory::InventoryStore,
    memory::Memory,
    observe, releases, remove,
    scope::{OBJECT_WRITES, Scope, Stop},
    unknown_fields,
};
use crate::{
    api::delivery::EventReason,
    api::delivery::Reason,
    apply::{self, ApplyError},
    delivery::observed::ObservedObject,
    delivery::{
        live::LiveObject,
        observed::ObservedRevision,
        plan::{self, Action, ApplyPlan, WriteResult},
        resolve::ResolvedObject,
        unknown::Unknown,
        write::{Writer, Written},
    },
    runtime::events::Severity,
    runtime::{ApiError, Warnings},
};

/// Call this once the plan's inventory is stored. Every problem that comes up is added to the plan's findings.
pub async fn apply_revision(
    scope: &Scope<'_>,
    store: &mut InventoryStore<'_>,
    memory: &mut Memory,
    plan: &mut ApplyPlan,
) -> Result<(), Stop> {
    for (planned, (object, found)) in plan.objects.iter().zip(&plan.revision.objects) {
        if planned.action == Action::BackOff {
            memory.record_fight(&object.id, found);
        }
    }
    plan.findings.merge(memory.fights(Instant::now()));
    let recorded: Vec<_> = plan.inventory.objects.iter().map(|entry| entry.unknown.clone()).collect();
    let has_charts = !plan.revision.releases.is_empty();
    if has_charts {
        Box::pin(releases::set_up(scope, plan)).await?;
    }
    let was_outrun = write_objects(scope, memory, plan).await?;
    if was_outrun || (!plan.is_complete && scope.client.brake().is_on()) {
        // What was written is recorded, so that the next plan does not write it again.
        store.save(&plan.inventory).await?;
        return Err(Stop::Stale);
    }
    Box::pin(unknown_fields::follow_up(scope, &mut memory.unknown_fields, plan, &recorded)).await;
    if has_charts {
        Box::pin(releases::run_hooks(scope, store, plan)).await?;
    }
    plan::assess_health(plan);
    remember_health(scope, memory, &plan.revision);
    match store.others_with_claims() {
        Ok(others) => plan.findings.merge(plan::contested_objects(&plan.inventory, &others)),
        // This only adds to the report, so it must not fail a revision.
        Err(error) => plan.findings.add(Reason::Contested, format!("cannot tell what is contested: {error}")),
    }

    if let Some(removal) = plan::due_removal(plan) {
        store.save(&plan.inventory).await?;
        let before = plan.inventory.objects.len();
        Box::pin(remove::prune(scope, store, &removal, &mut plan.inventory, &mut plan.findings)).await?;
        if removal.makes_way.is_some() && plan.inventory.objects.len() < before {
            plan.findings.requeue_in(Duration::ZERO);
        }
    }
    if plan.removal.entries.is_empty() {
        scope.renders.forget_past();
    }
    plan::finish_prune(&mut plan.inventory);
    store.save(&plan.inventory).await
}

/// Returns whether an object has changed so since it was observed that the plan does not hold for it.
async fn write_objects(scope: &Scope<'_>, memory: &mut Memory, plan: &mut ApplyPlan) -> Result<bool, Stop> {
    let revision = &plan.revision;
    let writer = |index: usize| {
        let approved = plan.recreation(index).is_some_and(|held| scope.desired.approvals.contains(&held.approval));
        Writer { member: &scope.client, owner: &scope.desired.owner, approved }
    };
    let due: Vec<usize> = (0..plan.objects.len()).filter(|&index| plan.objects[index].action.writes()).collect();
    let manifests: Vec<_> = due.iter().map(|&index| &revision.objects[index].0.rendered.desired).collect();
    let write = |position: usize, _| {
        let recorded = plan.inventory.objects[due[position]].unknown.as_ref();
        let (object, found) = &revision.objects[due[position]];
        let adopts = found.needs_adoption && plan.objects[due[position]].may_adopt(found);
        write_object(scope, writer(due[position]), (object, found), adopts, recorded)
    };
    let results = apply::in_waves(&scope.client, &manifests, write).await;

    let (mut outage, mut was_outrun) = (None, false);
    for (index, result) in due.into_iter().zip(results) {
        let Some((result, unknown)) = result.unwrap_or_else(|error| Some((WriteResult::Failed(error), None))) else {
            was_outrun = true;
            continue;
        };
        unknown.into_iter().for_each(|paths| unknown_fields::record(scope, plan, index, paths));
        match result {
            WriteResult::Failed(ApplyError::Api(error @ ApiError::Transport(_))) => outage = Some(error),
            result => {
                if matches!(result, WriteResult::Applied(_)) {
                    note_write(scope, memory, &plan.revision.objects[index], plan.objects[index].action);
                }
                plan::record_write(plan, index, result);
            }
        }
    }
    outage.map_or(Ok(was_outrun), |error| Err(Stop::Outage(error)))
}

/// Also returns the fields that the member does not know, if it has said which those are. `None` if the object is no
/// longer as it was `found`.
async fn write_object(
    scope: &Scope<'_>,
    writer: Writer<'_>,
    (object, found): (&ResolvedObject, &ObservedObject),
    adopts: bool,
    recorded: Option<&Unknown>,
) -> Result<Option<(WriteResult, Option<Vec<String>>)>, ApiError> {
    if let Some(paths) = unknown_fields::refusal(scope, object, recorded).await? {
        return Ok(Some((WriteResult::Refused, Some(paths))));
    }
    let warnings = Warnings::default();
    let writer = Writer { member: &writer.member.noting(&warnings), ..writer };
    let written = match found.live.as_ref().filter(|_| found.is_cached) {
        None => Some(Box::pin(writer.write(object, adopts)).await?),
        Some(cached) => match writer.write_if_unchanged(object, &cached.metadata).await {
            Ok(reply) => match observe::from_metadata(scope, object, &reply) {
                Some(found) => return Ok(Some((WriteResult::Applied(found.into()), Some(warnings.unknown_fields())))),
                None => Some(Written::Applied(serde_json::from_str(&reply).map_err(|_| ApiError::Undecodable)?)),
            },
            Err(error) if error.status().is_some() => Box::pin(read_and_write(scope, &writer, object, cached)).await?,
            Err(error) => return Err(error),
        },
    };
    Ok(Some(match written {
        None => return Ok(None),
        Some(Written::Applied(body)) => {
            let (address, manifest) = ((&*object.kind, &object.id.key()), object.rendered.desired.body());
            let dropped = apply::unknown_fields::of_write(&scope.client, address, manifest, &body, &warnings).await?;
            (WriteResult::Applied(Box::new(Box::pin(observe::from_body(scope, object, body)).await?)), Some(dropped))
        }
        Some(Written::Blocked(blocked)) => (WriteResult::Blocked(blocked), None),
        Some(Written::Terminating) => (WriteResult::Terminating, None),
    }))
}

/// For an object that was planned for from a watch, and whose plain apply was refused. It is written at once if the plan
/// still holds, as after a change of its status, so that later waves can rely on it.
async fn read_and_write(
    scope: &Scope<'_>,
    writer: &Writer<'_>,
    object: &ResolvedObject,
    cached: &LiveObject,
) -> Result<Option<Written>, ApiError> {
    let found = observe::from_server(scope, object).await?;
    if !found.live.is_some_and(|live| cached.has_same_standing_as(&live)) {
        return Ok(None);
    }
    writer.write(object, found.needs_adoption).await.map(Some)
}

fn note_write(
    scope: &Scope<'_>,
    memory: &mut Memory,
    (object, found): &(ResolvedObject, ObservedObject),
    action: Action,
) {
    found.live.iter().for_each(|before| memory.forget_health_of(&before.metadata));
    let is_repair = action == Action::Repair;
    OBJECT_WRITES.get_or_create(&[("action", if is_repair { "repaired" } else { "applied" })]).inc();
    if is_repair {
        let member = scope.desired.name_of(scope.member);
        tracing::info!(delivery = %scope.desired.owner, member, object = %object.id, "drift repaired");
        memory.record_repair(&object.id, Instant::now());
        let delivery = &scope.desired.metadata;
        if scope.half.repair_events.take(delivery.key(), Instant::now()) {
            let message = format!("{} in Member {member} was {}, and is repaired", object.id, found.describe_drift());
            scope.half.hub.publish_event(delivery, Severity::Normal, EventReason::Repaired, &message);
        }
    }
}

fn remember_health(scope: &Scope<'_>, memory: &mut Memory, revision: &ObservedRevision) {
    let checks = &scope.desired.policy.checks;
    let assessed = revision.objects.iter().filter(|(object, _)| checks.covers(&object.id.group, &object.id.kind));
    memory.remember_health(assessed.filter_map(|(_, found)| Some((&found.live.as_ref()?.metadata, &found.health))));
}
