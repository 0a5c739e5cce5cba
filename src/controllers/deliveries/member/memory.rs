//! What one reconcile in a member leaves for the next. Losing it costs some reads or repairs, and never a wrong write.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use jiff::Timestamp;
use tokio::time::Instant;

use crate::{
    api::{Metadata, delivery::Reason},
    delivery::{desired::Epoch, findings::Findings, inventory::ObjectId},
    rules::delivery::health::Health,
};

/// Every object is read from the API server about this often, whatever the watches say.
const RESYNC: Duration = Duration::from_mins(30);
/// This many repairs of one object in a row are immediate. Later ones back off.
const QUICK_REPAIRS: u32 = 5;
const FIRST_BACKOFF: Duration = Duration::from_secs(10);
const LONGEST_BACKOFF: Duration = Duration::from_mins(5);
/// An object's repairs are forgotten when it has needed none for this long after its backoff.
const FORGET_AFTER: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct Memory {
    epoch: Epoch,
    /// When the Member was last seen to be selected, even if its cluster was unreachable then.
    pub last_selected_at: Option<Timestamp>,
    /// By UID: the `resourceVersion` that was assessed, and the result. Watches do not cache enough to assess health.
    health: HashMap<String, (String, Health)>,
    repairs: BTreeMap<ObjectId, Repairs>,
    resync_at: Option<Instant>,
}

/// The recent repairs of one object.
struct Repairs {
    count: u32,
    last: Instant,
    /// The drift that keeps coming back, such as "changed by kubectl-edit". Set once a repair has had to wait.
    fight: Option<String>,
}

impl Repairs {
    fn next_at(&self) -> Instant {
        let doublings = self.count.checked_sub(QUICK_REPAIRS);
        self.last + doublings.map_or(Duration::ZERO, |n| (FIRST_BACKOFF * (1 << n.min(10))).min(LONGEST_BACKOFF))
    }

    fn forget_at(&self) -> Instant {
        self.next_at() + FORGET_AFTER
    }
}

impl Memory {
    /// Starts afresh for a new spec, whose health checks may differ.
    pub fn for_epoch(self, epoch: Epoch) -> Self {
        if self.epoch == epoch {
            self
        } else {
            Self { epoch, last_selected_at: self.last_selected_at, ..Self::default() }
        }
    }

    /// Whether a resync is due now, and how long it is until the next.
    pub fn take_resync(&mut self, now: Instant) -> (bool, Duration) {
        let is_due = self.resync_at.take_if(|at| *at <= now).is_some();
        let next = self.resync_at.get_or_insert_with(|| now + RESYNC.mul_f64(0.5 + fastrand::f64()));
        (is_due, *next - now)
    }

    /// The health of exactly this version of an object, if it has been assessed.
    pub fn health_of(&self, object: &Metadata) -> Option<Health> {
        let (version, health) = self.health.get(&object.uid)?;
        (*version == object.resource_version).then(|| health.clone())
    }

    /// Replaces all that is remembered about health.
    pub fn remember_health<'a>(&mut self, objects: impl Iterator<Item = (&'a Metadata, &'a Health)>) {
        let entry = |(object, health): (&Metadata, &Health)| {
            (object.uid.clone(), (object.resource_version.clone(), health.clone()))
        };
        self.health = objects.map(entry).collect();
    }

    /// How long the next repair of an object must wait.
    pub fn repair_backoff(&self, id: &ObjectId, now: Instant) -> Option<Duration> {
        let repairs = self.repairs.get(id)?;
        (now < repairs.next_at()).then(|| repairs.next_at() - now)
    }

    pub fn record_repair(&mut self, id: &ObjectId, now: Instant) {
        let repairs = self.repairs.entry(id.clone()).or_insert(Repairs { count: 0, last: now, fight: None });
        repairs.count = repairs.count.saturating_add(1);
        repairs.last = now;
    }

    /// Records that an object drifted again while its repairs were backing off.
    pub fn record_fight(&mut self, id: &ObjectId, drift: String) {
        if let Some(repairs) = self.repairs.get_mut(id) {
            repairs.fight = Some(drift);
        }
    }

    /// A finding for each object that another writer keeps changing, with a requeue for when that may be over.
    pub fn fights(&mut self, now: Instant) -> Findings {
        self.repairs.retain(|_, repairs| now < repairs.forget_at());
        let mut findings = Findings::default();
        for (id, repairs) in &self.repairs {
            let Some(drift) = &repairs.fight else { continue };
            let message = format!(
                "{id} keeps being {drift}, so its repairs are slowed; take the contested field out of the manifest"
            );
            findings.add(Reason::Fighting, message);
            findings.requeue_in(repairs.forget_at() - now);
        }
        findings
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_repairs_back_off_and_are_forgotten_when_they_stop() {
        let mut memory = Memory::default();
        let id = ObjectId::default();
        let mut now = Instant::now();
        let mut waits = Vec::new();
        for _ in 0..12 {
            let wait = memory
                .repair_backoff(&id, now)
                .inspect(|_| memory.record_fight(&id, "deleted".into()))
                .unwrap_or_default();
            now += wait;
            memory.record_repair(&id, now);
            waits.push(wait.as_secs());
        }
        assert_eq!(waits, [0, 0, 0, 0, 0, 10, 20, 40, 80, 160, 300, 300]);
        assert!(memory.fights(now).message().contains("keeps being deleted"));
        now += LONGEST_BACKOFF + FORGET_AFTER;
        assert_eq!(memory.fights(now), Findings::default());
    }
}
