//! Brings a selected member to its revision: observe each object, enter it in the inventory, apply, prune, judge.

mod choose;
mod memory;
mod observe;

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, LazyLock},
    time::Duration,
};

use jiff::Timestamp;
use tokio::time::Instant;

pub use self::memory::Memory;
use self::observe::Seen;
use super::{
    site::has_claims,
    visit::{LOOK_AGAIN, Stop, Visit},
};
use crate::{
    api::{
        Kind,
        condition::whole_seconds,
        delivery::{APPROVE_PRUNE, Drift, RECREATE, Reason, SUSPEND},
    },
    apply::{self, ApplyError},
    delivery::{
        history::Stored,
        inventory::{Applied, Entry, Inventory, ObjectId, Standing},
        placement::{self, Placed, Placement, Writer, Written},
        plan::{self, Holdings, Step},
    },
    rules::delivery::health::Health,
    runtime::{
        ApiError,
        metrics::{self, Counters},
    },
};

pub static WRITES: Counters<1> =
    LazyLock::new(|| metrics::register("delivery_objects", "Objects that Deliveries applied, repaired or pruned"));

/// What came of one write.
enum Done {
    Applied(Box<Seen>),
    Immutable(String),
    Terminating,
}

impl Visit<'_> {
    pub async fn equip(&mut self) -> Result<(), Stop> {
        if let Some(other) = self.other_member().filter(|other| self.brief.selects(other)) {
            self.findings.again_in(LOOK_AGAIN);
            let message = format!("it is the same cluster as Member {}, through which it is served", other.name());
            return Err(Stop::Found(Reason::Duplicate, message));
        }
        self.check_not_ahead()?;
        let stored = self.choose()?;
        let (revision, items) = self.render(&stored.name).await?;
        let placement = placement::place(&self.member, &items, revision.default_namespace.as_deref()).await;
        let mut placement = placement.map_err(Stop::Outage)?;
        let mut seen = self.observe(&mut placement).await?;
        let steps = self.enter(&stored, revision.fixed().is_none(), &placement, &seen).await?;

        let (due, mut is_complete) = self.pick(&placement.placed, &steps, &seen);
        // A repair that makes a new object may lose its reply, and the old UID would then disown that object.
        for &index in due.iter().filter(|&&at| seen[at].live.is_none() || placement.placed[at].item.may_recreate()) {
            self.inventory.objects[index].applied = None;
        }
        self.save().await?;
        is_complete &= self.apply(&placement.placed, &steps, due, &mut seen).await?;
        for fault in &placement.faults {
            self.findings.add(Reason::ApplyFailed, fault);
            (is_complete, self.findings.must_retry) = (false, true);
        }
        self.judge(&placement.placed, &steps, seen);
        self.note_claims();

        let is_dropped = |entry: &Entry| entry.standing == Standing::Dropped;
        if is_complete && !self.brief.orders.policy.prunes {
            self.inventory.objects.retain(|entry| !is_dropped(entry));
        }
        let dropped: Vec<Entry> = self.inventory.objects.iter().filter(|entry| is_dropped(entry)).cloned().collect();
        if is_complete && !dropped.is_empty() && self.brief.orders.sources_are_sound && self.values_have_held() {
            self.save().await?;
            self.prune(dropped, &stored.name).await?;
        }
        if !self.inventory.objects.iter().any(is_dropped) {
            (self.inventory.unrecognised, self.inventory.renamed_at) = (false, None);
            self.inventory.objects.iter_mut().for_each(|entry| entry.fresh = false);
        }
        self.save().await
    }

    /// A label that renames an object may flap, so the old object gets as long as a member that stops matching.
    fn values_have_held(&mut self) -> bool {
        let Some(since) = self.inventory.renamed_at else { return true };
        let until = since.saturating_add(self.brief.orders.policy.withdraw_after).unwrap_or(Timestamp::MAX);
        let now = Timestamp::now();
        if now < until {
            let message = format!("its values renamed an object; the old one is pruned at {}", whole_seconds(until));
            self.findings.add(Reason::Pruning, message);
            self.findings.again_in(until.duration_since(now).unsigned_abs());
        }
        now >= until
    }

    /// Decides each object's step, and writes the inventory that must come before them.
    async fn enter(
        &mut self,
        revision: &Stored,
        has_values: bool,
        placement: &Placement,
        seen: &[Seen],
    ) -> Result<Vec<Step>, Stop> {
        let (connection, orders) = (self.connection, &self.brief.orders);
        let _first = connection.claims.lock().await;
        let before = self.inventory.objects.clone();
        let entries: HashMap<&ObjectId, &Entry> = before.iter().map(|entry| (&entry.id, entry)).collect();
        let each = || {
            let objects = placement.placed.iter().zip(seen);
            objects.map(|(placed, seen)| (placed, entries.get(&placed.id).copied(), seen.live.as_ref()))
        };
        let decide = |others: &[Inventory]| -> Vec<Step> {
            let others = Holdings::of(others);
            each().map(|(placed, entry, live)| plan::step(&orders.owner, placed, entry, live, &others)).collect()
        };
        let is_settled = each().all(|(_, entry, live)| plan::is_settled(&orders.owner, entry, live));
        let others = if is_settled { Vec::new() } else { connection.inventories.all() };
        let mut steps = decide(&Inventory::others(&others, &orders.owner));
        let takes_over = |(step, seen): (&Step, &Seen)| {
            let marked_by = seen.live.as_ref().and_then(|live| live.marks.owner.as_ref());
            !matches!(step, Step::Taken(_)) && marked_by.is_some_and(|owner| *owner != orders.owner)
        };
        if steps.iter().zip(seen).any(takes_over) {
            steps = decide(&self.others_now().await?);
        }

        let inventory = &mut self.inventory;
        inventory.objects = plan::entries(&before, placement, &steps);
        let was_held = |entry: &Entry| entries.get(&entry.id).is_some_and(|it| it.standing == Standing::Held);
        let drops = inventory.objects.iter().any(|entry| entry.standing == Standing::Dropped && was_held(entry));
        if drops && has_values && inventory.revision == revision.name {
            inventory.renamed_at = Some(Timestamp::now());
        }
        if inventory.revision != revision.name {
            inventory.unrecognised |= !inventory.revision.is_empty() && orders.stored(&inventory.revision).is_none();
            (inventory.revision, inventory.since) = (revision.name.clone(), revision.since);
        }
        inventory.member = self.brief.known.name().into();
        inventory.identity = connection.identity.clone().or(inventory.identity.take());
        (inventory.leaving_since, inventory.unreported) = (None, false);
        self.save().await?;
        Ok(steps)
    }

    /// The positions of the objects to write, and whether all the others have had their content.
    fn pick(&mut self, placed: &[Placed], steps: &[Step], seen: &[Seen]) -> (Vec<usize>, bool) {
        let (mut due, mut is_complete, now) = (Vec::new(), true, Instant::now());
        for (index, ((placed, step), seen)) in placed.iter().zip(steps).zip(seen).enumerate() {
            let mut found = |reason, what: &str| self.findings.add(reason, placed.describe(what));
            match (step, self.brief.orders.policy.drift) {
                (Step::InSync, _) | (Step::Drifted, Drift::Ignore) => {}
                (Step::Apply, _) => due.push(index),
                (Step::Drifted, Drift::Report) => found(Reason::Drifted, &format!("it was {}", seen.drift())),
                (Step::Drifted, Drift::Repair) => match self.memory.may_repair(&placed.id, seen.drift(), now) {
                    Ok(()) => due.push(index),
                    Err(wait) => self.findings.again_in(wait),
                },
                (Step::Suspended { is_due: false }, _) => found(Reason::Suspended, &format!("it has {SUSPEND}")),
                (Step::Suspended { .. }, _) => found(Reason::NotHealthyYet, &format!("its update waits on {SUSPEND}")),
                (Step::Terminating, _) => found(Reason::NotHealthyYet, "it is being deleted"),
                (Step::Taken(owner), _) => found(
                    Reason::Conflict,
                    &format!("it belongs to Delivery {owner}; remove it from one of the two Deliveries"),
                ),
            }
            is_complete &= !matches!(step, Step::Suspended { is_due: true } | Step::Terminating | Step::Taken(_));
            let is_watched = seen.live.as_ref().is_none_or(|live| live.marks.owner.is_some());
            if !is_watched && due.last() != Some(&index) {
                self.findings.again_in(LOOK_AGAIN);
            }
        }
        for (message, calm_in) in self.memory.fights(now) {
            self.findings.add(Reason::Fighting, message);
            self.findings.again_in(calm_in);
        }
        (due, is_complete)
    }

    /// Writes the objects at `due`, and returns whether all were applied.
    async fn apply(
        &mut self,
        all: &[Placed],
        steps: &[Step],
        due: Vec<usize>,
        seen: &mut [Seen],
    ) -> Result<bool, Stop> {
        let (orders, revision) = (&self.brief.orders, self.inventory.revision.clone());
        let approved = orders.requests.approves_prune(&revision);
        let writer = Writer { member: &self.member, owner: &orders.owner, approved };
        let objects: Vec<_> = due.iter().map(|&index| &all[index].item.desired).collect();
        let write = |at: usize, _: Kind| self.write(&writer, &all[due[at]], seen[due[at]].needs_adoption);
        let results = apply::in_waves(&self.member, &objects, write).await;

        let (mut is_complete, mut outage) = (true, None);
        for (index, result) in due.into_iter().zip(results) {
            let (placed, is_repair) = (&all[index], steps[index] == Step::Drifted);
            let (reason, what) = match result {
                Ok(Done::Applied(now)) => {
                    self.record(index, placed, &now, is_repair);
                    seen[index] = *now;
                    continue;
                }
                Ok(Done::Immutable(fields)) => (Reason::Immutable, immutable(placed, &fields, &revision)),
                Ok(Done::Terminating) => (Reason::NotHealthyYet, "it is being deleted, to be created again".into()),
                Err(ApplyError::Api(error @ ApiError::Transport(_))) => {
                    outage = Some(error);
                    continue;
                }
                Err(error) => (Reason::ApplyFailed, error.to_string()),
            };
            self.findings.add(reason, placed.describe(what));
            (is_complete, self.findings.must_retry, seen[index].health) = (false, true, Health::Healthy);
        }
        outage.map_or(Ok(is_complete), |error| Err(Stop::Outage(error)))
    }

    async fn write(&self, writer: &Writer<'_>, placed: &Placed, adopts: bool) -> Result<Done, ApiError> {
        Ok(match writer.write(placed, adopts).await? {
            Written::Applied(object) => Done::Applied(Box::new(self.see(placed, object).await?)),
            Written::Immutable(fields) => Done::Immutable(fields),
            Written::Terminating => Done::Terminating,
        })
    }

    fn record(&mut self, index: usize, placed: &Placed, now: &Seen, is_repair: bool) {
        self.inventory.objects[index].applied = now.live.as_ref().map(|live| Applied {
            uid: live.metadata.uid.clone(),
            content: placed.item.digest.clone(),
            fields: live.marks.fields.clone(),
        });
        WRITES.get_or_create(&[("action", if is_repair { "repaired" } else { "applied" })]).inc();
        if is_repair {
            let (delivery, member) = (&self.inventory.owner, &self.inventory.member);
            tracing::info!(%delivery, member, object = %placed.id, "drift repaired");
            self.memory.repaired(&placed.id, Instant::now());
        }
        if !placed.is_served {
            // Its kind can be watched now.
            self.findings.again_in(Duration::ZERO);
        }
    }

    fn judge(&mut self, placed: &[Placed], steps: &[Step], seen: Vec<Seen>) {
        self.memory.judged.clear();
        let each = placed.iter().zip(steps).zip(seen).zip(&mut self.inventory.objects);
        for (((placed, step), Seen { live, health, .. }), entry) in each {
            if live.is_some() && entry.standing == Standing::Held {
                entry.failed = plan::expires(placed) && matches!(health, Health::Failed(_));
            } else if entry.failed {
                self.findings.add(Reason::Unhealthy, placed.describe("it failed and was removed; change it to retry"));
            }
            let Some(live) = live.filter(|_| !matches!(step, Step::Taken(_) | Step::Terminating)) else { continue };
            match &health {
                Health::Healthy => {}
                Health::Pending(why) => self.findings.add(Reason::NotHealthyYet, placed.describe(why)),
                Health::Failed(why) => self.findings.add(Reason::Unhealthy, placed.describe(why)),
            }
            if self.brief.orders.policy.checks.judges(&placed.id.group, &placed.id.kind) {
                self.memory.judged.insert(live.metadata.uid, (live.metadata.resource_version, health));
            }
        }
    }

    /// The holder of a contested object says so too.
    fn note_claims(&mut self) {
        let claiming: Vec<Arc<_>> = self.connection.inventories.all().into_iter().filter(|it| has_claims(it)).collect();
        for other in Inventory::others(&claiming, &self.inventory.owner) {
            let held: HashSet<_> = self.inventory.with_standing(Standing::Held).collect();
            for id in other.with_standing(Standing::Claimed).filter(|id| held.contains(id)) {
                let message = format!("{id} is also in Delivery {}, and stays with this one", other.owner);
                self.findings.add(Reason::Contested, message);
            }
        }
    }
}

fn immutable(placed: &Placed, fields: &str, revision: &str) -> String {
    let fix = match (placed.item.may_recreate(), placed.id.is_precious()) {
        (false, _) => format!("undo the change, or annotate the object with {RECREATE}: \"true\""),
        (true, true) => format!("deleting it to create it again needs the annotation {APPROVE_PRUNE}={revision}"),
        (true, false) => "it is not this Delivery's yet, so delete it by hand".into(),
    };
    format!("{fields} cannot be changed; {fix}")
}
