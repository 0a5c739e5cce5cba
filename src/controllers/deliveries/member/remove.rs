//! Carries out prunes and withdrawals: the only paths that delete what a Delivery no longer wants.
//!
//! [`crate::delivery::prune`] decides about each object. Two more checks are made here before any delete:
//!
//! - Every Delivery that may select the Member has read its latest sources, since one of them may be taking the object over.
//! - The Delivery and the Member, read again from the hub's API server, still say what the plan was made from.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use super::{
    hooks,
    inventories::Concerning,
    inventory::InventoryStore,
    releases::run_delete_hooks,
    scope::{OBJECT_WRITES, Scope, Stop},
};
use crate::{
    api::{Key, Object, delivery::Reason},
    clusters::Member,
    controllers::deliveries::exchange::Published,
    delivery::{
        cache::RevisionCache,
        findings::Findings,
        history::ReadError,
        inventory::{Entry, Inventory, ObjectId},
        plan::{Next, Removal, WithdrawPlan},
        prune::{
            self, Disposition, Neighbours, PruneError, PrunePlan,
            past::{self, Past},
        },
        releases::{Context, Whose},
        revision::ManifestFacts,
        rights,
    },
    rules::delivery::Annotations,
    runtime::ApiError,
};

const SOURCES_RECHECK: Duration = Duration::from_millis(500);

/// Returns whether the withdrawal is over.
pub async fn withdraw(
    scope: &Scope<'_>,
    store: &mut InventoryStore<'_>,
    plan: WithdrawPlan,
    findings: &mut Findings,
) -> Result<bool, Stop> {
    let WithdrawPlan { mut inventory, next } = plan;
    // An inventory that was copied from another cluster is only deleted, so it need not be replaced first.
    if store.current().is_some() || !matches!(next, Next::Remove(_)) {
        store.save(&inventory).await?;
    }
    let removal = match next {
        Next::Remove(removal) => removal,
        Next::WaitUntil(_, why) | Next::Blocked(why) => {
            findings.merge(why);
            return Ok(false);
        }
    };
    if removal.deletes {
        // These watches requeue the Delivery when a terminating object has gone, or a hook has ended.
        let leaving = inventory.releases.iter().filter(|release| release.is_being_deleted());
        let of_hooks = leaving.flat_map(|it| hooks::task_kinds().map(|kind| (kind, it.name.namespace.as_str())));
        let places: Vec<_> = removal.entries.iter().map(Entry::place).chain(of_hooks).collect();
        scope.cluster.watch_kinds(&scope.pair.delivery, places.iter().map(|(kind, namespace)| (kind, *namespace)));
        prune(scope, store, &removal, &mut inventory, findings).await?;
        let is_over = inventory.objects.is_empty()
            && Box::pin(run_delete_hooks(scope, store, &mut inventory, None, findings)).await?;
        if !is_over {
            return store.save(&inventory).await.map(|()| false);
        }
    }
    confirm_with_hub(scope).await?;
    store.delete().await?;
    Ok(true)
}

/// Deletes the objects of `removal` as far as the guards allow, and removes the finished entries from `inventory`.
///
/// The caller stores `inventory` afterwards.
pub async fn prune(
    scope: &Scope<'_>,
    store: &mut InventoryStore<'_>,
    removal: &Removal,
    inventory: &mut Inventory,
    findings: &mut Findings,
) -> Result<(), Stop> {
    let Some(wanted) = wanted_by_others(scope, &removal.entries, findings).await else {
        findings.add(Reason::Pruning, "pruning waits until the namespace's Deliveries have read their sources");
        return Ok(());
    };
    let pasts = read_pasts(scope, inventory, &removal.entries).await?;
    let candidates = match prune::read_candidates(&scope.client, removal.entries.clone(), pasts).await {
        Ok(candidates) => candidates,
        Err(failure) => return report_failure(failure, findings),
    };
    let inventories = store.list_others(&Concerning::deleting(removal.entries.iter().map(|entry| &entry.id))).await?;
    let kept = prune::read_kept(&scope.client, &candidates, inventory, &inventories).await;
    let neighbours = Neighbours { inventories, wanted, kept };
    let mut plan = prune::plan(inventory, &candidates, &neighbours, removal, &scope.desired.approvals);
    let to_delete = |plan: &PrunePlan| plan.dispositions.iter().filter(|it| **it == Disposition::Delete).count() as u64;
    let mut result = Ok(());
    if let (None, planned @ 1..) = (&plan.hold, to_delete(&plan)) {
        confirm_with_hub(scope).await?;
        prune::record_approval(inventory, &candidates, &plan);
        store.save(inventory).await?;
        let is_withdrawal = inventory.leaving_since.is_some();
        if is_withdrawal
            && !Box::pin(run_delete_hooks(scope, store, inventory, Some((&candidates, &plan)), findings)).await?
        {
            return Ok(());
        }
        store.save(inventory).await?;
        result =
            prune::delete(&scope.client.with_brake(&scope.brakes.prune), &candidates, &mut plan.dispositions).await;
        OBJECT_WRITES.get_or_create(&[("action", "pruned")]).inc_by(planned - to_delete(&plan));
    }
    findings.merge(prune::record(inventory, &candidates, &plan));
    result.or_else(|failure| report_failure(failure, findings))
}

async fn read_pasts(scope: &Scope<'_>, inventory: &Inventory, entries: &[Entry]) -> Result<Vec<Past>, Stop> {
    let charts = &scope.charts(&inventory.releases);
    let read = |name: String, ids| async move { manifests_of(scope, charts, scope.revisions, &name, ids).await };
    past::search(scope.desired, inventory, entries, read).await.map_err(|error| {
        let message = format!("cannot read the hub's revisions, which say what must be kept: {error}");
        Stop::Blocked(Findings::of(Reason::PruneFailed, message).retrying())
    })
}

/// What the revision `name` of any Delivery has for these objects in the member.
async fn manifests_of(
    scope: &Scope<'_>,
    charts: &Context<'_>,
    revisions: &RevisionCache,
    name: &str,
    ids: Vec<ObjectId>,
) -> Result<HashMap<ObjectId, ManifestFacts>, ReadError> {
    let (hub, desired) = (&scope.half.hub, charts.desired);
    let revision = revisions.get(hub.client(), desired, name).await?;
    let values = hub.values(scope.member, &desired.metadata.key(), &revision).await.ok();
    let whose = if desired.owner == scope.desired.owner { Whose::Own } else { Whose::Another };
    Box::pin(charts.manifests_of(revision, ids, values, whose)).await
}

fn report_failure(failure: PruneError, findings: &mut Findings) -> Result<(), Stop> {
    findings.must_retry = true;
    match failure {
        PruneError { error: ApiError::CalledOff, .. } => return Err(Stop::Stale),
        PruneError { error, .. } if error.suggests_outage() => return Err(Stop::Outage(error)),
        PruneError { id, error } if error.is_conflict() => {
            findings.add(Reason::Pruning, format!("{id} changed while it was being pruned"));
        }
        failure => findings.add(Reason::PruneFailed, format!("cannot prune {failure}")),
    }
    Ok(())
}

/// The objects of `entries` that another Delivery's target revision has for this member. `None` if that is not known
/// yet.
async fn wanted_by_others(scope: &Scope<'_>, entries: &[Entry], findings: &mut Findings) -> Option<HashSet<ObjectId>> {
    let in_namespace = |namespace| -> Vec<Published> {
        Key::range(&scope.half.exchange.desired.read(), namespace).map(|(_, it)| it.clone()).collect()
    };
    let all: Vec<Published> =
        scope.half.hub.platform().reaching(scope.member.namespace()).flat_map(in_namespace).collect();
    if all.iter().any(|published| !published.is_current) {
        findings.requeue_in(SOURCES_RECHECK);
        return None;
    }
    let ids: Vec<ObjectId> = entries.iter().map(|entry| entry.id.clone()).collect();
    let names = ids.iter().map(|id| id.name.as_str()).collect();
    let mut wanted = HashSet::new();
    for Published { desired, revisions, .. } in all {
        let Some(other) = desired.filter(|it| it.owner != scope.desired.owner && !it.withdraws_from(scope.member))
        else {
            continue;
        };
        let Some(target) = other.target() else { continue };
        if revisions.get(scope.half.hub.client(), &other, &target.name).await.is_ok_and(|it| !it.may_name(&names)) {
            continue;
        }
        let inventory = scope.cluster.inventories.of(&other.owner);
        let releases = inventory.and_then(|it| Inventory::decode(&it).ok()).unwrap_or_default().releases;
        let member = &other.client_for(scope.member, &scope.cluster.client);
        let charts = Context { desired: &other, member, ..scope.charts(&releases) };
        let found = match manifests_of(scope, &charts, &revisions, &target.name, ids.clone()).await {
            // An unusable revision cannot be delivered, so it takes over no object.
            Err(ReadError::Unusable(_)) => continue,
            found => found.inspect_err(|_| findings.must_retry = true).ok()?,
        };
        let named = || entries.iter().filter(|entry| found.get(&entry.id).is_some_and(|it| !it.is_renamed));
        let mut forbidden = HashMap::new();
        if other.account_in(scope.member).is_some() {
            let objects = named().map(|entry| (entry.kind(), entry.id.clone())).collect();
            forbidden = match Box::pin(rights::missing(member, objects)).await {
                // An account that cannot be impersonated takes over nothing.
                Err(error) if error.code() == Some(403) => continue,
                missing => missing.inspect_err(|_| findings.must_retry = true).ok()?,
            };
        }
        wanted.extend(named().map(|entry| entry.id.clone()).filter(|id| !forbidden.contains_key(id)));
    }
    Some(wanted)
}

/// Fails if the Delivery, the Member or the desired state has changed since this reconcile began.
async fn confirm_with_hub(scope: &Scope<'_>) -> Result<(), Stop> {
    let Scope { half, desired, member, .. } = scope;
    let hub = &half.hub;
    let key = scope.pair.delivery_key();
    let (live_delivery, live_member) = tokio::join!(
        hub.client().get::<Object>(hub.deliveries.kind(), &key),
        hub.client().get::<Object>(hub.member_watch.kind(), &scope.pair.member),
    );
    let is_same_delivery = live_delivery.ok().flatten().is_some_and(|Object { metadata: live, .. }| {
        live.uid == desired.metadata.uid
            && live.generation == desired.metadata.generation
            && Annotations::of(&live) == desired.annotations
            && hub.context.settings.watch_scope.covers(&live)
    });
    let live_member = live_member.ok().flatten().and_then(|live| Member::of(Arc::new(live)).ok());
    let is_same_member = live_member.is_some_and(|live| {
        live.labels() == member.labels && live.spec == member.member.spec && !live.metadata().is_deleting()
    });
    let is_same_member = is_same_member && (desired.metadata.is_deleting() || has_same_namespace_labels(scope).await);
    let latest = half.published(&key).filter(|published| published.is_current).and_then(|published| published.desired);
    let is_same_desired_state = latest.is_some_and(|latest| latest.asks_the_same_as(desired));
    if is_same_delivery && is_same_member && is_same_desired_state { Ok(()) } else { Err(Stop::Stale) }
}

/// Whether the Member's Namespace still has the labels that the Delivery may have selected it by.
async fn has_same_namespace_labels(Scope { half, desired, member, .. }: &Scope<'_>) -> bool {
    let Some(namespaces) = half.hub.namespaces.as_ref().filter(|_| member.namespace() != desired.metadata.namespace)
    else {
        return true;
    };
    let live = half.hub.client().get::<Object>(namespaces.kind(), &Key::cluster_scoped(member.namespace())).await;
    live.is_ok_and(|live| live.map(|it| it.metadata.labels) == member.namespace_labels)
}
