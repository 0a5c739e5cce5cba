//! One Delivery's pass on the hub: give the orders, plan the rollout, write status, and let go when it is deleted.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    Fleet, Pair, blocking,
    board::{Book, Orders, Shelf},
    revisions::{self, Unusable},
    summary::{self, Row, Trouble},
};
use crate::{
    api::{
        Key, Object,
        capi::is_moving,
        delivery::{APPROVE_PRUNE, DeliverySpec, DeliveryStatus, FINALIZER, Reason, StageStatus, State},
    },
    delivery::{
        history::History,
        inventory::Owner,
        rollback::{self, Choice},
    },
    rules::{
        delivery::{
            Annotations, Policy, check_dependencies,
            rollout::{self, Phase, Plan, Situation},
        },
        patch::merge_patch,
    },
    runtime::{ApiError, Client, Outcome, Queue, Runner, Watch, events::Severity},
};

/// Counts alone are written no more often than this.
const STATUS_SPACING: Duration = Duration::from_secs(1);
const SURVEYS_RECHECK: Duration = Duration::from_millis(500);

/// What one pass leaves for the next.
#[derive(Default)]
pub struct Notes {
    /// The generation, its epoch, and its spec or what is wrong with it.
    spec: Option<(i64, u64, Result<Arc<Policy>, String>)>,
    /// The sources' revision, as of so many changes and this epoch.
    source: Option<((u64, u64), Result<String, Unusable>)>,
    /// The revision that `stages` is about.
    target: Option<String>,
    stages: Vec<StageStatus>,
    shelf: Arc<Shelf>,
    written_at: Option<Instant>,
}

struct Pass<'a> {
    fleet: &'a Fleet,
    key: Key,
    delivery: Arc<Object>,
    notes: &'a mut Notes,
    trouble: Option<Trouble>,
    is_rollback: bool,
}

pub async fn pass(fleet: Arc<Fleet>, key: Key) -> Result<Outcome, ApiError> {
    let Some((notes, changes)) = fleet.board.with(&key, |book| (book.notes.clone(), book.changes)) else {
        return Ok(Outcome::Done);
    };
    let Some(delivery) = fleet.delivery(&key) else { return Ok(Outcome::Done) };
    let mut notes = notes.lock().await;
    let mut pass = Pass { fleet: &fleet, key, delivery, notes: &mut notes, trouble: None, is_rollback: false };
    let result = pass.run(changes).await;
    // Even after a failure, or one Delivery could stop the others' pruning.
    fleet.board.with(&pass.key, |book| book.settled = changes.min(book.changes));
    result.or_else(|error| Outcome::of_write(Err(error)))
}

/// Without the Member kind nothing can be withdrawn, and removing the CRDs must not hang on our finalizer.
pub async fn release_all(hub: &Client, deliveries: &Watch) {
    let queue = Queue::default();
    let for_changes = queue.clone();
    let _subscription = deliveries.on_change(move |change| for_changes.add(change.key.clone()));
    let pass = |key: Key| {
        let (hub, deliveries) = (hub.clone(), deliveries.clone());
        async move {
            let Some(delivery) = deliveries.get(&key).filter(|it| it.metadata.is_deleting()) else {
                return Ok(Outcome::Done);
            };
            Outcome::of_write(release(&hub, &deliveries, &delivery).await)
        }
    };
    Runner::new("deliveries").run(&queue, pass).await;
}

async fn release(hub: &Client, deliveries: &Watch, Object { metadata, .. }: &Object) -> Result<(), ApiError> {
    if metadata.has_finalizer(FINALIZER) {
        hub.patch(deliveries.kind(), metadata, metadata.removing_finalizer(FINALIZER)).await?;
    }
    Ok(())
}

impl Pass<'_> {
    async fn run(&mut self, changes: u64) -> Result<Outcome, ApiError> {
        let (fleet, delivery) = (self.fleet, self.delivery.clone());
        let (hub, metadata) = (&fleet.context.hub, &delivery.metadata);
        if !metadata.is_deleting() && !metadata.has_finalizer(FINALIZER) && !Annotations::of(metadata).paused {
            let patched = hub.patch(fleet.deliveries.kind(), metadata, metadata.adding_finalizer(FINALIZER)).await?;
            self.delivery = Arc::new(patched.clone());
            fleet.deliveries.record_write(patched);
        }
        self.seed();
        let (epoch, policy) = self.policy().await;
        let is_leaving = is_moving(metadata) || !metadata.has_finalizer(FINALIZER);
        if metadata.is_deleting() && (is_leaving || policy.is_err()) {
            fleet.board.with(&self.key, |book| book.orders = None);
            return release(hub, &fleet.deliveries, &delivery).await.map(|()| Outcome::Done);
        }
        let policy = match policy {
            Ok(policy) => policy,
            Err(message) => {
                fleet.board.with(&self.key, |book| book.orders = None);
                let status = summary::invalid(self.status(), metadata.generation, &message, Timestamp::now());
                return self.write(status).await;
            }
        };
        let orders = Arc::new(self.orders(epoch, policy, changes).await?);
        let awaits_surveys = metadata.is_deleting() && self.awaits_surveys();
        let rows = self.rows(&orders);
        let plan = self.plan(&orders, &rows);
        self.publish(&orders, &rows, &plan);
        if metadata.is_deleting() && !awaits_surveys && self.may_release(&orders, &rows) {
            return release(hub, &fleet.deliveries, &delivery).await.map(|()| Outcome::Done);
        }
        let source = self.notes.source.as_ref().and_then(|(_, source)| source.clone().ok());
        let (before, trouble) = (self.status(), self.trouble.take());
        let status = summary::Summary { orders: &orders, rows: &rows, plan: &plan, source, trouble };
        let outcome = self.write(status.status(before, Timestamp::now())).await?;
        self.tidy(&orders, &rows, &plan).await?;
        let must_retry = matches!(&self.notes.source, Some((_, Err(unusable))) if unusable.is_transient);
        Ok(if must_retry && !metadata.is_deleting() { Outcome::Retry } else { outcome })
    }

    fn status(&self) -> DeliveryStatus {
        self.delivery.status().unwrap_or_default()
    }

    fn history(&self) -> History<'_> {
        History { hub: &self.fleet.context.hub, watch: &self.fleet.revisions, delivery: &self.delivery.metadata }
    }

    /// Takes over what an earlier process reported, so that a restart changes no status and no timer.
    fn seed(&mut self) {
        if self.fleet.board.with(&self.key, |book| book.is_seeded) != Some(false) {
            return;
        }
        let DeliveryStatus { revision, stages, .. } = self.status();
        (self.notes.target, self.notes.stages) = (revision, stages);
        let members = self.fleet.members_in(&self.key.namespace);
        let is_inherited = !self.history().revisions().is_empty();
        self.fleet.board.with(&self.key, |book| {
            for known in members {
                if let Some(report) = known.member.status.deliveries.get(&self.key.name) {
                    let place = book.places.entry(known.name().into()).or_default();
                    place.report = Some(Arc::new(report.clone()));
                    place.may_hold |= report.state == State::Withdrawing;
                }
            }
            (book.is_seeded, book.is_inherited) = (true, is_inherited);
        });
    }

    /// A survey may yet find a member to withdraw from. Ask before taking the rows, which it adds to.
    fn awaits_surveys(&self) -> bool {
        let is_inherited = self.fleet.board.with(&self.key, |book| book.is_inherited) == Some(true);
        let awaits = is_inherited && self.fleet.surveys.are_under_way(&self.key.namespace);
        if awaits {
            self.fleet.delivery_queue.add_after(self.key.clone(), SURVEYS_RECHECK);
        }
        awaits
    }

    async fn policy(&mut self) -> (u64, Result<Arc<Policy>, String>) {
        static EPOCHS: AtomicU64 = AtomicU64::new(1);
        let generation = self.delivery.metadata.generation;
        if let Some((_, epoch, policy)) = self.notes.spec.as_ref().filter(|(seen, ..)| *seen == generation) {
            return (*epoch, policy.clone());
        }
        let spec = self.delivery.spec::<DeliverySpec>();
        let policy = blocking(move || {
            let policy = Policy::of(spec.map_err(|error| error.to_string())?);
            policy.map(Arc::new).map_err(|causes| causes.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "))
        });
        let (epoch, policy) = (EPOCHS.fetch_add(1, Ordering::Relaxed), policy.await);
        self.notes.spec = Some((generation, epoch, policy.clone()));
        (epoch, policy)
    }

    async fn orders(&mut self, epoch: u64, policy: Arc<Policy>, changes: u64) -> Result<Orders, ApiError> {
        let mut requests = Annotations::of(&self.delivery.metadata);
        let mut sources_are_sound = false;
        if !requests.paused && !self.delivery.metadata.is_deleting() {
            let source = self.source(&policy, (changes, epoch)).await;
            let stored = self.history().revisions();
            let choice = rollback::choose(&requests, source.as_deref().ok(), |it| stored.iter().any(|s| s.name == it));
            revisions::promote(self.fleet, &self.history(), &choice, source.as_deref().ok()).await?;
            (sources_are_sound, self.is_rollback) = (source.is_ok(), matches!(choice, Choice::Rollback(_)));
            self.trouble = match (source, choice) {
                (_, Choice::Invalid(message)) => Some(("RollbackInvalid", message)),
                (Err(Unusable { message, .. }), _) => Some(("SourceUnusable", message)),
                _ => self.cycle(&policy),
            };
            self.lapse_approval(&mut requests).await?;
        }
        Ok(Orders {
            epoch,
            metadata: self.delivery.metadata.clone(),
            owner: Owner::new(self.fleet.hub_name(), &self.key),
            policy,
            requests,
            history: self.history().revisions(),
            sources_are_sound,
            shelf: self.notes.shelf.clone(),
        })
    }

    /// An approval ends when its revision is replaced, or a return to that revision would delete what came since.
    /// Status names the replaced revision until this has succeeded.
    async fn lapse_approval(&mut self, requests: &mut Annotations) -> Result<(), ApiError> {
        let Some(last) = self.status().revision.filter(|last| requests.approves_prune(last)) else { return Ok(()) };
        if self.history().revisions().first().is_some_and(|target| target.name != last) {
            let (fleet, patch) = (self.fleet, json!({"metadata": {"annotations": {APPROVE_PRUNE: null}}}));
            let patched = fleet.context.hub.patch(fleet.deliveries.kind(), &self.delivery.metadata, patch).await?;
            (self.delivery, requests.approve_prune) = (Arc::new(patched.clone()), None);
            fleet.deliveries.record_write(patched);
        }
        Ok(())
    }

    /// The sources' revision. They are read again only after a change.
    async fn source(&mut self, policy: &Arc<Policy>, as_of: (u64, u64)) -> Result<String, Unusable> {
        let still_holds = |source: &Result<String, Unusable>| match source {
            Ok(name) => self.history().revisions().iter().any(|stored| stored.name == *name),
            Err(unusable) => !unusable.is_transient,
        };
        if let Some((_, source)) = self.notes.source.as_ref().filter(|(at, it)| *at == as_of && still_holds(it)) {
            return source.clone();
        }
        let cut = revisions::cut(&self.history(), policy).await;
        let source = cut.as_ref().map(|revision| revision.name.clone()).map_err(Clone::clone);
        if let Ok(revision) = cut {
            self.notes.shelf.0.lock().await.insert(revision.name.clone(), Arc::new(revision));
        }
        self.notes.source = Some((as_of, source.clone()));
        source
    }

    /// Two Deliveries that are admitted at the same moment can form a cycle.
    fn cycle(&self, policy: &Policy) -> Option<Trouble> {
        policy.spec.depends_on.first()?;
        let edges =
            |it: &Arc<Object>| (it.metadata.name.clone(), it.spec::<DeliverySpec>().unwrap_or_default().depends_on);
        let graph = self.fleet.deliveries.in_namespace(&self.key.namespace).iter().map(edges).collect();
        check_dependencies(&self.key.name, &graph).map(|cause| ("DependencyCycle", cause.to_string()))
    }

    /// Each member that is selected, has a report, or may hold an inventory.
    fn rows(&self, orders: &Orders) -> Vec<Row> {
        let members = self.fleet.members_in(&self.key.namespace);
        let rows = |book: &mut Book| {
            let row = |known: Arc<super::Known>| {
                let place = book.places.get(known.name());
                let report = place.and_then(|place| place.report.clone());
                let selected = known.matches(&orders.policy.spec.member_selector);
                let confirmed = place.is_some_and(|place| place.epoch == orders.epoch);
                let may_hold = place.is_some_and(|place| place.may_hold);
                let counts = selected == Some(true) || report.is_some() || may_hold;
                counts.then_some(Row { known, selected, report, confirmed, may_hold })
            };
            members.into_iter().filter_map(row).collect()
        };
        self.fleet.board.with(&self.key, rows).unwrap_or_default()
    }

    fn plan(&mut self, orders: &Orders, rows: &[Row]) -> Plan {
        let Some((strategy, target)) = orders.policy.rollout.as_ref().zip(orders.target()) else {
            return Plan::default();
        };
        if orders.requests.paused || orders.metadata.is_deleting() {
            return Plan { stages: self.notes.stages.clone(), ..Plan::default() };
        }
        let mut admitted = self.fleet.board.with(&self.key, |book| book.admitted.clone()).unwrap_or_default();
        if self.notes.target.replace(target.name.clone()).as_ref() != Some(&target.name) {
            admitted.clear();
            self.notes.stages.iter_mut().for_each(|stage| (stage.passed, stage.soaking_since) = (false, None));
        }
        let now = Timestamp::now();
        let plan = rollout::plan(&Situation {
            strategy,
            target: &target.name,
            is_rollback: self.is_rollback,
            approved_stages: &orders.requests.approved_stages(&target.name),
            seats: &rows.iter().filter_map(|row| row.seat(strategy)).collect::<Vec<_>>(),
            stages: &self.notes.stages,
            admitted: &admitted,
            now,
        });
        if let Some((_, Phase::Soaking(until))) = &plan.at
            && now < *until
        {
            self.fleet.delivery_queue.add_after(self.key.clone(), until.duration_since(now).unsigned_abs());
        }
        self.notes.stages.clone_from(&plan.stages);
        plan
    }

    /// Puts the orders and the plan on the board together, and queues the members that they change something for.
    fn publish(&self, orders: &Arc<Orders>, rows: &[Row], plan: &Plan) {
        self.fleet.board.with(&self.key, |book| {
            let is_news = book.orders.replace(orders.clone()).is_none_or(|old| !orders.is_like(&old));
            let has_news_for_joiners = book.for_joiners != plan.for_joiners;
            for row in rows {
                let name = row.known.name();
                let is_joiner = row.report.as_ref().is_none_or(|report| report.revision.is_none());
                let is_admission = plan.admitted.contains(name) != book.admitted.contains(name);
                if is_news || is_admission || (is_joiner && has_news_for_joiners) {
                    self.fleet.pair_queue.add(Pair::of(&self.key, name));
                }
            }
            (book.admitted, book.for_joiners) = (plan.admitted.clone(), plan.for_joiners.clone());
        });
    }

    /// Whether a deleted Delivery has nothing more to wait for. A held prune waits for a person, not for a clock.
    fn may_release(&self, orders: &Orders, rows: &[Row]) -> bool {
        let left: Vec<&Row> =
            rows.iter().filter(|row| row.report.is_some() || row.may_hold || !row.confirmed).collect();
        let Some(first) = left.first() else { return true };
        let waited = Timestamp::now().duration_since(orders.metadata.deletion_timestamp.unwrap_or_default());
        let wait = orders.policy.abandon_after.saturating_sub(waited.try_into().unwrap_or_default());
        if !wait.is_zero() {
            self.fleet.delivery_queue.add_after(self.key.clone(), wait);
            return false;
        }
        // However short the wait, each member gets one visit.
        let holds =
            |row: &&Row| !row.confirmed || row.report.as_ref().is_some_and(|it| it.reason == Some(Reason::PruneHeld));
        if !orders.requests.paused && left.iter().any(holds) {
            return false;
        }
        let message =
            format!("gave up on {} members, {} among them; their objects stay", left.len(), first.known.name());
        self.event(Severity::Warning, "Abandoned", &message);
        true
    }

    fn event(&self, severity: Severity, reason: &str, message: &str) {
        let events = &self.fleet.context.events;
        events.publish(self.fleet.deliveries.kind(), &self.delivery.metadata, severity, reason, message);
    }

    async fn write(&mut self, status: DeliveryStatus) -> Result<Outcome, ApiError> {
        let before = self.status();
        if status == before {
            return Ok(Outcome::Done);
        }
        let is_urgent =
            (status.observed_generation, &status.revision) != (before.observed_generation, &before.revision);
        let wait = self.notes.written_at.map_or(Duration::ZERO, |at| STATUS_SPACING.saturating_sub(at.elapsed()));
        if !wait.is_zero() && !is_urgent {
            return Ok(Outcome::After(wait));
        }
        let patch = merge_patch(&self.delivery.status::<Value>().unwrap_or_default(), &json!(status));
        let written = self.fleet.context.hub.patch_status(self.fleet.deliveries.kind(), &self.delivery.metadata, patch);
        self.fleet.deliveries.record_write(written.await?);
        self.notes.written_at = Some(Instant::now());
        if let Some((severity, reason, message)) = summary::news(&before, &status) {
            self.event(severity, reason, message);
        }
        Ok(Outcome::Done)
    }

    /// Bounds the history, once it is known what every member has.
    async fn tidy(&self, orders: &Orders, rows: &[Row], plan: &Plan) -> Result<(), ApiError> {
        let Some(target) = orders.target().filter(|_| orders.sources_are_sound) else { return Ok(()) };
        let held = rows.iter().filter_map(|row| row.report.as_ref()?.revision.as_deref());
        let mut in_use: HashSet<&str> = held.chain([target.name.as_str()]).collect();
        self.notes.shelf.0.lock().await.retain(|name, _| in_use.contains(name.as_str()));
        in_use.extend(plan.stages.iter().filter_map(|stage| stage.revision.as_deref()));
        in_use.extend(orders.history.iter().take(orders.policy.history_limit).map(|stored| stored.name.as_str()));
        in_use.extend(orders.requests.rollback.iter().map(|(from, _)| from.as_str()));
        let is_known = rows.iter().all(|row| row.report.is_some());
        self.history().tidy(|name| !is_known || in_use.contains(name)).await
    }
}
