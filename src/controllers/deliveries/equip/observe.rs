//! Reads a revision's objects in the member. The watches can only show that all is well: any doubt is read live.

use std::collections::HashMap;

use futures::{StreamExt, stream};
use serde_json::Value;
use tokio::time::Instant;

use super::super::{
    blocking,
    visit::{LOOK_AGAIN, Stop, Visit},
};
use crate::{
    api::Kind,
    delivery::{
        inventory::{Entry, ObjectId, Standing},
        live::Live,
        placement::{self, Placed, Placement},
        plan::{self, Holdings, Step},
    },
    rules::delivery::health::Health,
    runtime::{ApiError, Watch},
};

const CONCURRENCY: usize = 8;

pub struct Seen {
    pub live: Option<Live>,
    pub health: Health,
    pub needs_adoption: bool,
    last_writer: Option<String>,
}

impl Seen {
    const ABSENT: Self = Self { live: None, health: Health::Healthy, needs_adoption: false, last_writer: None };

    /// What happened to it, if it has drifted.
    pub fn drift(&self) -> String {
        match (&self.live, &self.last_writer) {
            (None, _) => "deleted".into(),
            (_, Some(writer)) => format!("changed by {writer}"),
            (_, None) => "changed".into(),
        }
    }
}

impl Visit<'_> {
    /// One result for each object that stays placed. One that cannot be read becomes a fault.
    pub(super) async fn observe(&mut self, placement: &mut Placement) -> Result<Vec<Seen>, Stop> {
        let watches = self.watch_kinds(placement)?;
        let is_resync = self.memory.take_resync(Instant::now());
        self.findings.again_in(self.memory.until_resync(Instant::now()));
        let entries: HashMap<&ObjectId, &Entry> = self.inventory.objects.iter().map(|it| (&it.id, it)).collect();
        let look = |index: usize| {
            let placed = &placement.placed[index];
            let watch = watches.iter().find(|watch| *watch.kind() == *placed.kind).filter(|_| !is_resync);
            self.look(placed, watch.and_then(|watch| self.as_watched(placed, entries.get(&placed.id)?, watch)))
        };
        let (mut results, mut looking) =
            (Vec::new(), stream::iter(0..placement.placed.len()).map(look).buffered(CONCURRENCY));
        while let Some(result) = looking.next().await {
            match result {
                Err(error) if error.suggests_outage() => return Err(Stop::Outage(error)),
                result => results.push(result),
            }
        }
        drop(looking);
        let mut all = Vec::new();
        for (placed, result) in std::mem::take(&mut placement.placed).into_iter().zip(results) {
            match result {
                Ok(seen) => {
                    placement.placed.push(placed);
                    all.push(seen);
                }
                Err(error) => {
                    if error.is_unknown_kind() {
                        self.member.forget_kind(&placed.kind);
                    }
                    placement.faults.push(placed.describe(error));
                }
            }
        }
        Ok(all)
    }

    /// The working watches. Waiting for a first list costs less than reading every object.
    fn watch_kinds(&mut self, placement: &Placement) -> Result<Vec<Watch>, Stop> {
        let dropped = self.inventory.objects.iter().filter(|entry| entry.standing == Standing::Dropped);
        let served = placement.placed.iter().filter(|placed| placed.is_served).map(|placed| (*placed.kind).clone());
        let mut watches = self.follow(served.chain(dropped.map(Entry::kind)));
        if watches.iter().any(|watch| !watch.is_listed() && watch.error().is_none()) {
            return Err(Stop::Park);
        }
        if watches.extract_if(.., |watch| watch.error().is_some()).count() > 0 {
            self.findings.again_in(LOOK_AGAIN);
        }
        Ok(watches)
    }

    pub fn follow(&self, kinds: impl Iterator<Item = Kind>) -> Vec<Watch> {
        let kinds: std::collections::HashSet<Kind> = kinds.collect();
        self.connection.follow(&self.brief.orders.metadata.name, &Vec::from_iter(kinds))
    }

    /// The object, if the watch shows it as we left it and its health is known.
    fn as_watched(&self, placed: &Placed, entry: &Entry, watch: &Watch) -> Option<Seen> {
        let (orders, live) = (&self.brief.orders, Live::of_reduced(&*watch.get(&placed.id.key())?));
        if plan::step(&orders.owner, placed, Some(entry), Some(&live), &Holdings::default()) != Step::InSync {
            return None;
        }
        let mut health = Health::Healthy;
        if orders.policy.checks.judges(&placed.id.group, &placed.id.kind) {
            let judged = self.memory.judged.get(&live.metadata.uid);
            health = judged.filter(|(version, _)| *version == live.metadata.resource_version)?.1.clone();
        }
        Some(Seen { live: Some(live), health, ..Seen::ABSENT })
    }

    async fn look(&self, placed: &Placed, watched: Option<Seen>) -> Result<Seen, ApiError> {
        if watched.is_some() || !placed.is_served {
            return Ok(watched.unwrap_or(Seen::ABSENT));
        }
        match self.member.get::<Value>(&placed.kind, &placed.id.key()).await? {
            Some(object) => self.see(placed, object).await,
            None => Ok(Seen::ABSENT),
        }
    }

    pub(super) async fn see(&self, placed: &Placed, object: Value) -> Result<Seen, ApiError> {
        let (policy, item) = (self.brief.orders.policy.clone(), placed.item.clone());
        let seen = Seen {
            live: Some(Live::of(&object)?),
            needs_adoption: placement::needs_adoption(&object, self.fleet.hub_name()),
            last_writer: crate::apply::drift::last_writer(&object, self.member.field_manager()),
            health: Health::Healthy,
        };
        let can_block = policy.checks.has_own(&placed.id.group, &placed.id.kind);
        let judge =
            move || policy.checks.judge(item.desired.group(), &item.desired.kind, &object, item.desired.confidential);
        Ok(Seen { health: if can_block { blocking(judge).await } else { judge() }, ..seen })
    }
}
