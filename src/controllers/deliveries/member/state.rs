//! What the member half holds, and how it publishes reports.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;

use super::{
    event_budget::EventBudget,
    memory::{Memory, Stored},
    session::Sessions,
};
use crate::{
    api::{
        Key,
        delivery::{MemberDelivery, State},
    },
    controllers::deliveries::{
        exchange::{DeliveryInMember, MemberEnd, MemberTask, Published, Report},
        hub::Hub,
    },
    delivery::desired::Epoch,
    runtime::Queue,
};

/// A state that lasts less than this is never written to a Member's status.
const STATUS_DEBOUNCE: Duration = Duration::from_secs(1);

pub struct MemberHalf {
    pub(super) hub: Arc<Hub>,
    pub(super) exchange: MemberEnd,
    pub(super) sessions: Sessions,
    /// The Members whose status is to be written.
    pub(super) status_queue: Queue<Key>,
    pub(super) repair_events: EventBudget,
    /// What each reconcile leaves for the next, kept only while it has a report. Lock this after the reports, never
    /// before.
    memories: Mutex<HashMap<Arc<DeliveryInMember>, Stored>>,
}

impl MemberHalf {
    pub fn new(hub: Arc<Hub>, exchange: MemberEnd) -> Self {
        let sessions = Sessions::new(hub.clone(), exchange.queues.member.clone());
        Self {
            hub,
            exchange,
            sessions,
            status_queue: Queue::default(),
            repair_events: EventBudget::default(),
            memories: Mutex::default(),
        }
    }

    /// Restores the reports of a Delivery that is new to this process from the Members' status, so that a restart
    /// changes no status and no timer.
    pub fn track(&self, delivery: &Key) {
        if self.exchange.reports.read().by_delivery.contains_key(delivery) {
            return;
        }
        let mut reports = HashMap::new();
        for member in self.hub.members_in_reach_of(&delivery.namespace) {
            if let Some(status) = member.member.status.deliveries.get(&delivery.name_from(member.namespace())) {
                let may_have_inventory = status.state == State::Withdrawing;
                let status = Some(status.clone());
                reports.insert(
                    member.name_from(&delivery.namespace).into(),
                    Report { status, may_have_inventory, ..Report::default() },
                );
            }
        }
        self.exchange.reports.write().by_delivery.insert(delivery.clone(), reports);
    }

    /// Drops a Delivery's reports. One more reconcile in each member then ends its watches there.
    pub fn forget(&self, delivery: &Key) {
        let reports = self.exchange.reports.write().by_delivery.remove(delivery);
        for member in reports.unwrap_or_default().keys() {
            let pair = DeliveryInMember::new(delivery, Key::named_from(&delivery.namespace, member));
            self.memories.lock().remove(&pair);
            self.exchange.queues.member.add(pair.task());
            self.write_status_soon(pair.member.clone());
        }
    }

    /// Requeues every Delivery that may select a Member that has changed.
    pub fn requeue_all_in(&self, member: &Key) {
        if self.exchange.reports.read().unscanned.contains_key(member) {
            self.exchange.queues.member.add(MemberTask::ScanInventories(member.clone().into()));
        }
        self.pairs_in(member).into_iter().for_each(|pair| self.exchange.queues.member.add(MemberTask::Reconcile(pair)));
    }

    /// Requeues the Deliveries that may care about the spec or the status of a Member's Cluster.
    pub fn requeue_readers_of_cluster(&self, member: &Key) {
        for pair in self.pairs_in(member) {
            if !self.memories.lock().get(&pair).is_some_and(Stored::ignores_cluster) {
                self.exchange.queues.member.add(MemberTask::Reconcile(pair));
            }
        }
    }

    pub(super) fn pairs_in(&self, member: &Key) -> Vec<Arc<DeliveryInMember>> {
        let reports = self.exchange.reports.read();
        let namespaces = self.hub.platform().reaching(&member.namespace);
        let deliveries = namespaces.flat_map(|namespace| Key::range(&reports.by_delivery, namespace));
        deliveries.map(|(delivery, _)| DeliveryInMember::new(delivery, member.clone())).collect()
    }

    pub fn write_status_soon(&self, member: Key) {
        self.status_queue.add_after(member, STATUS_DEBOUNCE);
    }

    pub(super) fn published(&self, delivery: &Key) -> Option<Published> {
        self.exchange.desired.read().get(delivery).cloned()
    }

    pub(super) fn requeue_rollout(&self, delivery: Key) {
        let desired = self.published(&delivery).and_then(|published| published.desired);
        // Without `spec.rollout`, no member waits for what another reports.
        let is_staged = desired.is_none_or(|desired| desired.policy.rollout.is_some());
        let delay = if is_staged { self.hub.batch_delay() } else { self.hub.status_delay() };
        self.exchange.queues.rollout.add_after(delivery, delay);
    }

    pub(super) fn take_memory(&self, pair: &DeliveryInMember) -> Memory {
        self.memories.lock().remove(pair).map(Stored::into_memory).unwrap_or_default()
    }

    pub(super) fn keep_memory(&self, pair: &Arc<DeliveryInMember>, memory: Memory) {
        let reports = self.exchange.reports.read();
        if reports.get(pair).is_some() {
            self.memories.lock().insert(pair.clone(), Stored::of(memory));
        }
    }

    /// Publishes the result of a reconcile, and requeues what depends on it. No `status` means that it is withdrawn.
    pub(super) fn store_report(&self, pair: &DeliveryInMember, epoch: Epoch, status: Option<MemberDelivery>) {
        let is_withdrawn = status.is_none();
        let status = status.map(|status| self.hub.reports.share(Arc::new(status)));
        let has_changed = self.exchange.reports.write().get_mut(pair).is_some_and(|report| {
            let is_cleared = status.is_none() && std::mem::take(&mut report.may_have_inventory);
            let differs = report.epoch != Some(epoch) || report.status != status;
            report.epoch = Some(epoch);
            report.status = status;
            is_cleared || differs
        });
        if !has_changed {
            return;
        }
        let delivery = pair.delivery_key();
        for (key, published) in Key::range(&self.exchange.desired.read(), &delivery.namespace) {
            if published.desired.as_ref().is_some_and(|other| other.policy.spec.depends_on.contains(&delivery.name)) {
                self.exchange.queues.member.add(MemberTask::reconcile(key, pair.member.clone()));
            }
        }
        // Its dependencies may have been waiting for it to leave.
        let desired = self.published(&delivery).filter(|_| is_withdrawn).and_then(|published| published.desired);
        for name in desired.iter().flat_map(|desired| &desired.policy.spec.depends_on) {
            self.exchange
                .queues
                .member
                .add(MemberTask::reconcile(&Key::new(&delivery.namespace, name), pair.member.clone()));
        }
        self.write_status_soon(pair.member.clone());
        self.requeue_rollout(delivery);
    }
}
