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

/// A revision is stored before it is delivered, so a namespace that has no revision gives no cause for a scan.
pub fn start_inventory_scans(half: &MemberHalf) {
    let revisions = half.hub.revisions.all();
    let namespaces: BTreeSet<_> = revisions.iter().map(|secret| &secret.metadata.namespace).collect();
    namespaces.into_iter().for_each(|namespace| scan_in_reach_of(half, namespace));
}

/// Scans the Members that a Delivery in this namespace may select.
pub fn scan_in_reach_of(half: &MemberHalf, namespace: &str) {
    for member in half.hub.members_in_reach_of(namespace) {
        half.exchange.reports.write().unscanned.insert(member.key(), Scan::Pending);
        half.exchange.queues.member.add(MemberTask::ScanInventories(member.key().into()));
    }
}

/// If the inventories cannot be read yet, the task stays in the member's session, which requeues it on a change.
pub fn scan_inventories(half: &MemberHalf, key: &Key) {
    let task = MemberTask::ScanInventories(key.clone().into());
    let is_due = half.exchange.reports.read().unscanned.contains_key(key);
    if let Some(member) = half.hub.member(key).filter(|_| is_due) {
        let namespace = half.hub.inventory_namespace(&member.member);
        let has_failed = || _ = half.exchange.reports.write().unscanned.insert(key.clone(), Scan::Failed);
        match half.sessions.join(task.clone(), &member.member.kubeconfig(), false).cluster(namespace) {
            Ok(None) => return,
            Ok(Some(cluster)) if cluster.inventories.watch.is_listed() => {
                report_unknown_inventories(half, key, &cluster)
            }
            Ok(Some(cluster)) => match cluster.inventories.watch.error() {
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
    for secret in cluster.inventories.watch.all() {
        let Ok(InventorySecret { owner, .. }) = secret.decode() else { continue };
        let is_in_reach = |delivery: &Key| half.hub.platform().reaches(&delivery.namespace, &member.namespace);
        let Some(delivery) = owner.delivery_on(half.hub.name()).filter(is_in_reach) else { continue };
        let pair = DeliveryInMember::new(&delivery, member.clone());
        let is_reported = half.exchange.reports.read().get(&pair).and_then(Report::revision).is_some();
        // Another Member may lead to the same cluster, and the inventory says which of them it belongs to.
        if is_reported || !Inventory::decode(&secret).is_ok_and(|it| it.member_key().as_ref() == Some(member)) {
            continue;
        }
        if let Some(reports) = half.exchange.reports.write().by_delivery.get_mut(&delivery) {
            let report = reports.entry(pair.member_name()).or_default();
            report.may_have_inventory = true;
            report.is_unreported = true;
            half.exchange.queues.member.add(pair.task());
        }
    }
}
