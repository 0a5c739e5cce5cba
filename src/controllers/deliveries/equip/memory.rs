//! What one visit leaves for the next. Losing it costs reads, or a few quick repairs, and never a wrong write.

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;
use tokio::time::Instant;

use crate::{delivery::inventory::ObjectId, rules::delivery::health::Health};

/// Every object is read live about this often, whatever the watches say.
const RESYNC: Duration = Duration::from_mins(30);
/// So many repairs of one object in a row are immediate.
const QUICK_REPAIRS: u32 = 5;
const FIRST_BACKOFF: Duration = Duration::from_secs(10);
const LONGEST_BACKOFF: Duration = Duration::from_mins(5);
/// A row of repairs ends when none was needed for this long beyond its backoff.
const CALM: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct Memory {
    epoch: u64,
    /// When the member was last seen to be selected, even if it could not be told.
    pub selected_at: Option<Timestamp>,
    /// By UID: the version that was judged, and the verdict.
    pub(super) judged: HashMap<String, (String, Health)>,
    repairs: Vec<Repairs>,
    resync_at: Option<Instant>,
}

struct Repairs {
    id: ObjectId,
    count: u32,
    last: Instant,
    /// What keeps happening to the object, once a repair has had to wait.
    fight: Option<String>,
}

impl Repairs {
    fn next_at(&self) -> Instant {
        let doublings = self.count.checked_sub(QUICK_REPAIRS);
        self.last + doublings.map_or(Duration::ZERO, |n| (FIRST_BACKOFF * (1 << n.min(10))).min(LONGEST_BACKOFF))
    }

    fn calm_at(&self) -> Instant {
        self.next_at() + CALM
    }
}

impl Memory {
    /// A new spec may judge differently.
    pub fn in_epoch(self, epoch: u64) -> Self {
        if self.epoch == epoch { self } else { Self { epoch, selected_at: self.selected_at, ..Self::default() } }
    }

    pub(super) fn take_resync(&mut self, now: Instant) -> bool {
        let is_due = self.resync_at.take_if(|at| *at <= now).is_some();
        self.resync_at.get_or_insert_with(|| now + RESYNC.mul_f64(0.5 + fastrand::f64()));
        is_due
    }

    pub(super) fn until_resync(&self, now: Instant) -> Duration {
        self.resync_at.map_or(RESYNC, |at| at - now)
    }

    /// The error is how long to wait.
    pub(super) fn may_repair(&mut self, id: &ObjectId, drift: String, now: Instant) -> Result<(), Duration> {
        let Some(row) = self.repairs.iter_mut().find(|row| row.id == *id && now < row.next_at()) else { return Ok(()) };
        row.fight = Some(drift);
        Err(row.next_at() - now)
    }

    pub(super) fn repaired(&mut self, id: &ObjectId, now: Instant) {
        match self.repairs.iter_mut().find(|row| row.id == *id) {
            Some(row) => (row.count, row.last) = (row.count.saturating_add(1), now),
            None => self.repairs.push(Repairs { id: id.clone(), count: 1, last: now, fight: None }),
        }
    }

    /// Each fight in words, and how soon it counts as over.
    pub(super) fn fights(&mut self, now: Instant) -> Vec<(String, Duration)> {
        self.repairs.retain(|row| now < row.calm_at());
        let word = |row: &Repairs| {
            let message = format!(
                "{} keeps being {}, so its repairs are slowed; take the contested field out of the manifest",
                row.id,
                row.fight.as_ref()?
            );
            Some((message, row.calm_at() - now))
        };
        self.repairs.iter().filter_map(word).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_repairs_slow_down_and_are_forgiven_after_a_calm() {
        let (mut memory, id, mut now) = (Memory::default(), ObjectId::default(), Instant::now());
        let mut waits = Vec::new();
        for _ in 0..12 {
            let wait = memory.may_repair(&id, "deleted".into(), now).err().unwrap_or_default();
            now += wait;
            memory.repaired(&id, now);
            waits.push(wait.as_secs());
        }
        assert_eq!(waits, [0, 0, 0, 0, 0, 10, 20, 40, 80, 160, 300, 300]);
        assert!(memory.fights(now)[0].0.contains("keeps being deleted"));
        now += LONGEST_BACKOFF + CALM;
        assert_eq!(memory.fights(now), []);
    }
}
