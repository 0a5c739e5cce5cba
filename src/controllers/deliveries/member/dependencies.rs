//! Checks a Delivery's `dependsOn` in one member, and finds the Deliveries there that depend on it.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;

use super::scope::Scope;
use crate::{
    api::{
        Key, Object,
        delivery::{DeliveryStatus, MemberDelivery, ReadyReason, State},
    },
    controllers::deliveries::exchange::{DeliveryInMember, Published},
    delivery::{dependents::Dependent, inventory::Owner, windows::ClosedWindow},
    rules::delivery::{check_dependencies, depends_on},
};

/// The first dependency that is not healthy in the member on the revision that is due there.
///
/// That is its target, unless its rollout has not reached the member's stage, or waits for a window.
pub fn first_unhealthy(scope: &Scope<'_>, now: Timestamp) -> Option<String> {
    let is_healthy = |name: &str| {
        let key = Key::new(&scope.desired.metadata.namespace, name);
        match scope.half.published(&key) {
            Some(published) => by_report(scope, &key, published, now),
            None => by_status(scope, &key),
        }
    };
    scope.desired.policy.spec.depends_on.iter().find(|name| is_healthy(name) != Some(true)).cloned()
}

/// Whether a dependency that this installation serves is healthy, by its report in memory. `None` if that is unknown.
fn by_report(scope: &Scope<'_>, dependency: &Key, published: Published, now: Timestamp) -> Option<bool> {
    let desired = published.desired.filter(|_| published.is_current)?;
    let reports = scope.half.exchange.reports.read();
    let report = reports.get(&DeliveryInMember::new(dependency, scope.member.key()))?;
    // By the same clock as the dependent's own window, so that the dependency goes first when both open.
    let is_due = desired.is_target_due(scope.member) && ClosedWindow::of(&desired, scope.member, false, now).is_none();
    let due = is_due.then_some(desired.target()?.name.as_str());
    Some(report.epoch == Some(desired.epoch) && is_healthy_on(report.status.as_ref()?, due))
}

/// Whether a dependency that another installation serves is healthy, by the Member's status. `None` if that is unknown.
fn by_status(scope: &Scope<'_>, dependency: &Key) -> Option<bool> {
    let status: DeliveryStatus = scope.half.hub.deliveries.get(dependency)?.status().ok()?;
    let is_held_back =
        matches!(ReadyReason::of(&status)?, ReadyReason::AwaitingApproval | ReadyReason::Soaking | ReadyReason::Halted);
    let due = (!is_held_back).then_some(status.revision.as_deref()?);
    Some(is_healthy_on(
        scope.member.member.status.deliveries.get(&dependency.name_from(scope.member.namespace()))?,
        due,
    ))
}

/// Empty unless the Delivery is withdrawing. This reads the hub's watch, so that it holds just after a restart, and
/// for a dependent that another installation serves.
pub fn dependents(Scope { half, desired, member, cluster, .. }: &Scope<'_>) -> Vec<Dependent> {
    if !desired.withdraws_from(member) {
        return Vec::new();
    }
    let name = &desired.metadata.name;
    let mut present = half.hub.deliveries.in_namespace(&desired.metadata.namespace);
    present.retain(|delivery| cluster.inventories.of(&Owner::new(half.hub.name(), &delivery.key())).is_some());
    let graph: BTreeMap<_, _> = present.iter().map(|it| (it.metadata.name.clone(), depends_on(it))).collect();
    present.retain(|it| graph.get(&it.metadata.name).is_some_and(|needed| needed.contains(name)));
    // In a cycle that admission has missed, each would wait for the other.
    if present.is_empty() || check_dependencies(name, &graph).is_some() {
        return Vec::new();
    }
    let mut members = half.hub.members().duplicates(member, &cluster.identity);
    members.push(Arc::clone(member));
    present
        .iter()
        .filter_map(|it: &Arc<Object>| Some(Dependent::of(&it.metadata, &it.spec().ok()?, &members)))
        .collect()
}

/// With no revision `due`, the one that the member has will do.
fn is_healthy_on(status: &MemberDelivery, due: Option<&str>) -> bool {
    status.state == State::Healthy && due.is_none_or(|due| status.revision.as_deref() == Some(due))
}
