//! Finds members that have an inventory of a Delivery which their status does not name.
//!
//! A member is written to before that is reported, so a process that ends in between leaves only the inventory. Each
//! Member's inventories are therefore read once after a start, whether or not a Delivery selects it.

use std::collections::BTreeSet;

use super::{session::Cluster, state::MemberHalf};
use crate::{
    api::Key,
    controllers::deliveries::exchange::{DeliveryInMember, MemberTask, Report, Scan},
    delivery::inventory::{Inventory, InventorySecret},
};

/// A revision is stored before it is delivered, so the Members of a namespace that has no revision need no scan.
pub fn start_inventory_scans(half: &MemberHalf) {
    let revisions = half.hub.revisions.all();
    let namespaces: BTreeSet<_> = revisions.iter().map(|secret| &secret.metadata.namespace).collect();
    for member in namespaces.into_iter().flat_map(|namespace| half.hub.members_in(namespace)) {
        half.exchange.reports.write().unscanned.insert(member.key(), Scan::Pending);
        half.exchange.queues.member.add(MemberTask::ScanInventories(member.key()));
    }
}

/// If the inventories cannot be read yet, the task stays in the member's session, which requeues it on a change.
pub fn scan_inventories(half: &MemberHalf, key: &Key) {
    let task = MemberTask::ScanInventories(key.clone());
    let is_due = half.exchange.reports.read().unscanned.contains_key(key);
    if let Some(member) = half.hub.member(key).filter(|_| is_due) {
        let has_failed = || _ = half.exchange.reports.write().unscanned.insert(key.clone(), Scan::Failed);
        match half.sessions.join(task.clone(), &member.member.kubeconfig()).cluster() {
            Ok(None) => return,
            Ok(Some(cluster)) if cluster.inventories.is_listed() => report_unknown_inventories(half, key, &cluster),
            Ok(Some(cluster)) => match cluster.inventories.error() {
                None => return,
                // Without the right to list inventories, no Delivery can be served there either.
                Some(error) if error.code() == Some(403) => {}
                Some(_) => return has_failed(),
            },
            Err(_) => return has_failed(),
        }
    }
    half.exchange.reports.write().unscanned.remove(key);
    half.sessions.leave(&task);
}

fn report_unknown_inventories(half: &MemberHalf, member: &Key, cluster: &Cluster) {
    for secret in cluster.inventories.all() {
        let Ok(InventorySecret { owner, .. }) = secret.decode() else { continue };
        let Some(delivery) = owner.name_in(half.hub.name(), &member.namespace) else { continue };
        let pair = DeliveryInMember { member: member.clone(), delivery: delivery.into() };
        let is_reported = half.exchange.reports.read().get(&pair).and_then(Report::revision).is_some();
        // Another Member may lead to the same cluster, and the inventory says which of them it belongs to.
        if is_reported || !Inventory::decode(&secret).is_ok_and(|it| it.member.as_ref() == Some(&member.name)) {
            continue;
        }
        if let Some(reports) = half.exchange.reports.write().by_delivery.get_mut(&pair.delivery_key()) {
            let report = reports.entry(member.name.clone()).or_default();
            report.may_have_inventory = true;
            report.is_unreported = true;
            half.exchange.queues.member.add(pair.task());
        }
    }
}
