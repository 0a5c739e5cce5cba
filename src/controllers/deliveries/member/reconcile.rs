//! Reconciles one Delivery in one member: observe, plan, act and report.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;

use super::{
    apply::apply_revision,
    brakes::Brakes,
    dependencies, health,
    inventories::Concerning,
    inventory::InventoryStore,
    memory::Memory,
    observe::observe_revision,
    relocation,
    remove::withdraw,
    scope::{Scope, Snapshot, Stop},
    session::WatchedSession,
    state::MemberHalf,
};
use crate::{
    api::delivery::{EventReason, Reason},
    controllers::deliveries::exchange::{DeliveryInMember, Report},
    delivery::{
        desired::DesiredState,
        findings::{Findings, StatusInputs},
        inventory::{Entry, EntryState, Inventory},
        members::LabeledMember,
        observed::{Observed, OtherInventories},
        plan::{self, Plan, Read},
        windows::ClosedWindow,
    },
    runtime::{Outcome, events::Severity},
};

/// What a reconcile has learnt so far. It is reported however the reconcile ends.
struct Progress {
    findings: Findings,
    /// The revision that the member has: from the last report until its inventory has been read.
    revision: Option<String>,
    memory: Memory,
}

pub async fn reconcile_member(half: &Arc<MemberHalf>, pair: &Arc<DeliveryInMember>) -> Outcome {
    let Some(snapshot) = begin(half, pair) else {
        half.sessions.leave(&pair.task());
        return Outcome::Done;
    };
    let Snapshot { desired, member, report, .. } = &snapshot;
    let is_withdrawing = desired.withdraws_from(member);
    let mut memory = half.take_memory(pair).for_epoch(desired.epoch);
    if !is_withdrawing {
        memory.last_selected_at = Some(Timestamp::now());
    }
    memory.ignores_cluster = false;
    let mut progress = Progress { findings: Findings::default(), revision: report.revision().map(Into::into), memory };
    let session = half.sessions.join(pair.task(), &member.member.kubeconfig(), snapshot.is_behind());
    // Boxed, so that the many reconciles that end above do not allocate room for this future.
    let result = Box::pin(connect_and_act(half, pair, &snapshot, &session, &mut progress)).await;
    let Progress { mut findings, revision, mut memory } = progress;
    memory.ignores_cluster &= result.is_ok() && findings.problems.is_empty();
    half.keep_memory(pair, memory);

    let is_withdrawn = match result {
        Ok(is_withdrawn) => is_withdrawn,
        Err(Stop::AwaitEvent) => return Outcome::Done,
        Err(Stop::Stale) => return Outcome::Retry,
        Err(Stop::Busy(delay)) => return Outcome::After(delay),
        Err(Stop::Outage(error)) => {
            session.session.request_probe();
            findings
                .merge(Findings::of(Reason::Unreachable, format!("the API server is unreachable: {error}")).retrying());
            false
        }
        Err(Stop::Blocked(why)) => {
            findings.merge(why);
            // A withdrawal does not wait for a member that never received anything.
            is_withdrawing && revision.is_none() && !report.may_have_inventory
        }
    };
    let status = findings.status(StatusInputs {
        revision,
        is_withdrawing,
        previous: report.status.as_deref(),
        health_timeout: desired.policy.health_timeout,
        now: Timestamp::now(),
    });
    half.store_report(pair, desired.epoch, (!is_withdrawn).then_some(status));
    if is_withdrawn {
        half.sessions.leave(&pair.task());
    }
    if let Some(delay) = findings.requeue_after.filter(|_| findings.must_retry) {
        half.exchange.queues.member.add_after(pair.task(), delay);
    }
    if findings.must_retry { Outcome::Retry } else { findings.requeue_after.map_or(Outcome::Done, Outcome::After) }
}

/// Takes the snapshot that the reconcile works from. `None` if there is nothing to do, or nothing may be done.
fn begin(half: &MemberHalf, pair: &DeliveryInMember) -> Option<Snapshot> {
    let delivery = pair.delivery_key();
    let Some(member) = half.hub.member(&pair.member) else {
        forget_member(half, pair);
        return None;
    };
    let published =
        half.published(&delivery).filter(|_| half.hub.platform().reaches(&delivery.namespace, member.namespace()))?;
    let desired = published.desired?;
    let mut all = half.exchange.reports.write();
    let is_unscanned = all.unscanned.contains_key(&pair.member);
    let reports = all.by_delivery.get_mut(&delivery)?;
    if !needs_reconcile(&desired, &member, reports.get(desired.name_of(&member))) {
        return None;
    }
    let first = || Report { may_have_inventory: published.predates_process && is_unscanned, ..Report::default() };
    let report = reports.entry(desired.name_of(&member).into()).or_insert_with(first);
    report.is_unreported &= desired.selects(&member) != Some(true);
    Some(Snapshot { report: report.clone(), revisions: published.revisions, desired, member })
}

fn needs_reconcile(desired: &DesiredState, member: &LabeledMember, report: Option<&Report>) -> bool {
    let may_have_something = report.is_some_and(|report| report.status.is_some() || report.may_have_inventory);
    let is_selected = desired.selects(member);
    if desired.annotations.paused {
        false
    } else if desired.metadata.is_deleting() {
        // Each selected member is looked at once, in case it has an inventory that was never reported.
        let is_checked = report.is_some_and(|report| report.epoch == Some(desired.epoch));
        may_have_something || (is_selected == Some(true) && !is_checked)
    } else {
        match is_selected {
            Some(true) => desired.target().is_some(),
            Some(false) => may_have_something,
            // Unknown labels must not be read as "no longer selected".
            None => false,
        }
    }
}

/// Drops the report of a Member that has been deleted. Its cluster is not touched.
fn forget_member(half: &MemberHalf, pair: &DeliveryInMember) {
    let delivery = pair.delivery_key();
    let name = &pair.member_name();
    let report = half.exchange.reports.write().by_delivery.get_mut(&delivery).and_then(|reports| reports.remove(name));
    half.take_memory(pair);
    if report.is_some_and(|report| report.status.is_some())
        && let Some(desired) = half.published(&delivery).and_then(|published| published.desired)
    {
        let message = format!("Member {name} is gone; what was delivered stays in its cluster");
        half.hub.publish_event(&desired.metadata, Severity::Normal, EventReason::MemberGone, &message);
        half.requeue_rollout(delivery);
    }
}

/// Returns whether the Delivery is now withdrawn from the member.
async fn connect_and_act(
    half: &Arc<MemberHalf>,
    pair: &Arc<DeliveryInMember>,
    snapshot: &Snapshot,
    session: &WatchedSession,
    progress: &mut Progress,
) -> Result<bool, Stop> {
    let Snapshot { desired, revisions, member, report } = snapshot;
    if member.is_paused(half.hub.cluster_of(member).as_deref()) {
        return Err(Stop::blocked(Reason::Paused, "the Member or its Cluster is paused"));
    }
    let brakes = Brakes::new(half, desired, member);
    let namespace = half.hub.wanted_inventory_namespace(&member.member);
    if member.member.recorded_inventory_namespace(half.hub.name()) != namespace {
        let _permit = half.sessions.acquire(session, &pair.task())?;
        Box::pin(relocation::move_inventories(&half.hub, member, session, &brakes.inventory)).await?;
        return Err(Stop::Busy(Duration::ZERO));
    }
    let cluster = session.cluster(namespace).map_err(|cause| Stop::blocked(Reason::Unreachable, cause.to_string()))?;
    let cluster = &cluster.ok_or(Stop::AwaitEvent)?;
    match cluster.inventories.watch.error() {
        Some(error) if error.suggests_outage() => return Err(Stop::Outage(error)),
        Some(error) => {
            return Err(Stop::blocked(
                Reason::InventoryFailed,
                format!("cannot watch the inventories in namespace {namespace}, its inventoryNamespace: {error}"),
            ));
        }
        None if !cluster.inventories.watch.is_listed() || cluster.is_listing_for(&pair.delivery) => {
            return Err(Stop::AwaitEvent);
        }
        None => {}
    }
    let permit = half.sessions.acquire(session, &pair.task())?;
    // The other Deliveries that are due in the member are next, so that one write of its status reports them all.
    if snapshot.is_behind() && matches!(session.session.load(), (_, 0)) {
        permit.line_up(half.pairs_in(&pair.member).iter().filter(|other| *other != pair).map(DeliveryInMember::task));
    }

    let client = half.sessions.fit_to_fleet(desired.client_for(member, &cluster.client).with_brake(&brakes.objects));
    let renders = progress.memory.renders.clone();
    let workloads = progress.memory.workloads.clone();
    let scope = Scope { half, pair, desired, revisions, member, report, cluster, client, brakes, renders, workloads };
    let own_writes = cluster.expect_writes(&desired.owner, pair.task());
    let mut store = InventoryStore::open(&scope)?;
    // Boxed, as most reconciles in a busy member end above.
    let result = Box::pin(plan_and_act(&scope, &mut store, &mut progress.memory, &mut progress.findings)).await;
    if let (Ok(false), true, Some(version)) =
        (&result, is_settled(&progress.findings, store.current()), store.version())
    {
        own_writes.settle(version);
    }
    progress.revision = store.current().and_then(|inventory| inventory.revision.clone());
    result
}

/// Whether planning again from the inventory that a reconcile has left would find nothing to do. A chart's hooks and a
/// prune advance from one reconcile to the next.
fn is_settled(findings: &Findings, inventory: Option<&Inventory>) -> bool {
    let is_applied = |entry: &Entry| entry.state == EntryState::Owned && entry.applied.is_some();
    findings.problems.is_empty()
        && inventory
            .is_some_and(|it| it.releases.is_empty() && it.leaving_since.is_none() && it.objects.iter().all(is_applied))
}

async fn plan_and_act(
    scope: &Scope<'_>,
    store: &mut InventoryStore<'_>,
    memory: &mut Memory,
    findings: &mut Findings,
) -> Result<bool, Stop> {
    let mut observed = observe_hub(scope, store.current(), memory);
    let mut ownership_lock = None;
    let mut sources = Vec::new();
    loop {
        match plan::plan(scope.desired, store.stored(), &observed) {
            Plan::Read(Read::Revision(stored, why)) => {
                findings.merge(why);
                let revision;
                (revision, sources) = observe_revision(scope, stored, store.current(), memory, findings).await?;
                health::forget_others(scope, &revision);
                observed.revision = Some(revision.into());
                ownership_lock = Some(scope.cluster.ownership_lock.lock().await);
                observed.now = Timestamp::now();
            }
            Plan::Read(Read::CachedInventories) => {
                observed.other_inventories = OtherInventories::Cached(store.cached_others(&objects_of(&observed))?);
            }
            Plan::Read(Read::LiveInventories) => {
                observed.other_inventories = OtherInventories::Live(store.list_others(&objects_of(&observed)).await?);
            }
            Plan::Blocked(why) => return Err(Stop::Blocked(why)),
            Plan::Withdrawn => return Ok(true),
            Plan::Withdraw(plan) => return Box::pin(withdraw(scope, store, plan, findings)).await,
            Plan::Apply(mut plan) => {
                store.save_renders(&plan.revision.releases).await?;
                store.save(&plan.inventory).await?;
                findings.sources = Some(sources);
                drop(ownership_lock);
                // The observed state can be large, so it is freed before the writes, which can take long.
                drop(observed);
                let result = apply_revision(scope, store, memory, &mut plan).await;
                findings.merge(plan.findings);
                return result.map(|()| false);
            }
        }
    }
}

fn objects_of(observed: &Observed) -> Concerning<'_> {
    Concerning::objects(observed.revision.iter().flat_map(|revision| &revision.objects).map(|(object, _)| &object.id))
}

/// What the planner needs to know from the hub and from earlier reconciles.
fn observe_hub(scope: &Scope<'_>, inventory: Option<&Inventory>, memory: &Memory) -> Observed {
    let now = Timestamp::now();
    let is_new = inventory.is_none_or(|inventory| inventory.revision.is_none());
    let mut observed = Observed {
        unhealthy_dependency: dependencies::first_unhealthy(scope, now),
        dependents: dependencies::dependents(scope),
        closed_window: ClosedWindow::of(scope.desired, scope.member, is_new, now),
        last_selected_at: memory.last_selected_at,
        may_have_inventory: scope.report.may_have_inventory,
        is_unreported: scope.report.is_unreported,
        ..Observed::new(scope.member.clone(), scope.cluster.identity.clone(), now)
    };
    observed.find_other_members(&scope.half.hub.members(), scope.desired, inventory);
    observed
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::delivery::fixtures::{at, desired, member};

    #[test]
    fn an_unselected_member_is_reconciled_only_if_it_may_have_something() {
        let desired = desired(&json!({}), &["a"]);
        let unsure = Report { may_have_inventory: true, ..Report::default() };
        assert!(needs_reconcile(&desired, &member("one", true), None));
        assert!(!needs_reconcile(&desired, &member("one", false), None));
        assert!(needs_reconcile(&desired, &member("one", false), Some(&unsure)));
        let mut unknown = Arc::into_inner(member("one", false)).unwrap();
        unknown.labels = None;
        assert!(!needs_reconcile(&desired, &unknown, Some(&unsure)));
    }

    #[test]
    fn a_deleted_delivery_looks_once_at_each_selected_member_unless_it_is_paused() {
        let mut desired = desired(&json!({}), &["a"]);
        desired.metadata.deletion_timestamp = Some(at(0));
        let checked = Report { epoch: Some(desired.epoch), ..Report::default() };
        assert!(needs_reconcile(&desired, &member("one", true), None));
        assert!(!needs_reconcile(&desired, &member("one", true), Some(&checked)));
        desired.annotations.paused = true;
        assert!(!needs_reconcile(&desired, &member("one", true), None));
    }
}
