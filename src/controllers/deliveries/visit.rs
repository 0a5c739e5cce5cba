//! One Delivery's pass over one member: find out where it stands, equip it or withdraw from it, and report.

use std::{convert::Infallible, sync::Arc, time::Duration};

use jiff::Timestamp;

use super::{
    Fleet, Known, Pair,
    board::{Book, Orders, Place},
    equip::Memory,
    report::Findings,
    site::{Connection, Site},
    survey,
};
use crate::{
    api::{
        Key, Object,
        capi::cluster_is_paused,
        delivery::{APPROVE_STAGE, MemberDelivery, RESTORED, Reason},
    },
    delivery::{inventory::Inventory, live},
    runtime::{ApiError, Client, Outcome, events::Severity},
};

/// For what no watch of ours announces.
pub const LOOK_AGAIN: Duration = Duration::from_secs(30);

/// What the board says about the pair when the pass begins.
pub struct Brief {
    pub orders: Arc<Orders>,
    pub known: Arc<Known>,
    pub previous: Option<Arc<MemberDelivery>>,
    pub may_hold: bool,
    pub is_unreported: bool,
    pub is_admitted: bool,
    pub for_joiner: Option<String>,
}

/// Why a visit ends early.
pub enum Stop {
    /// Nothing is known yet, and something will call back.
    Park,
    /// A copy was stale.
    Race,
    Outage(ApiError),
    Found(Reason, String),
}

pub struct Visit<'a> {
    pub fleet: &'a Fleet,
    pub brief: &'a Brief,
    pub connection: &'a Connection,
    /// Acts as the ServiceAccount, if there is one. The inventory is written with the Member's own rights.
    pub member: Client,
    /// The inventory's Secret, and what it holds.
    pub stored: Option<(Arc<Object>, Inventory)>,
    pub inventory: Inventory,
    pub findings: &'a mut Findings,
    pub memory: &'a mut Memory,
}

pub async fn pass(fleet: Arc<Fleet>, pair: Pair) -> Result<Outcome, Infallible> {
    if pair.is_survey() {
        survey::pass(&fleet, &pair);
        return Ok(Outcome::Done);
    }
    let Some((brief, mut memory)) = brief(&fleet, &pair) else {
        fleet.leave(&pair);
        return Ok(Outcome::Done);
    };
    let Brief { orders, known, previous, .. } = &brief;
    let mut findings = Findings::default();
    findings.revision = previous.as_ref().and_then(|previous| previous.revision.clone());
    findings.is_withdrawing = orders.metadata.is_deleting() || !brief.selects(known);
    if !findings.is_withdrawing {
        memory.selected_at = Some(Timestamp::now());
    }
    let site = fleet.attend(&pair, known.member.kubeconfig());
    let ended = Box::pin(call_on(&fleet, &site, &brief, &mut findings, &mut memory)).await;
    let is_withdrawn = match ended {
        Ok(is_withdrawn) => is_withdrawn,
        Err(stop @ (Stop::Park | Stop::Race)) => {
            fleet.board.with(&pair.delivery_key(), |book| {
                if let Some(place) = book.places.get_mut(&pair.member.name) {
                    place.memory = memory;
                }
            });
            return Ok(if matches!(stop, Stop::Park) { Outcome::Done } else { Outcome::Retry });
        }
        Err(Stop::Outage(error)) => {
            site.link.request_probe();
            findings.must_retry = true;
            findings.add(Reason::Unreachable, format!("the API server is unreachable: {error}"));
            false
        }
        Err(Stop::Found(reason, message)) => {
            findings.add(reason, message);
            // A member that never got anything is not waited for.
            findings.is_withdrawing && findings.revision.is_none() && !brief.may_hold
        }
    };
    let report = findings.report(previous.as_deref(), orders.policy.health_timeout, Timestamp::now());
    file(&fleet, &pair, orders, Some(report).filter(|_| !is_withdrawn), memory);
    if is_withdrawn {
        fleet.leave(&pair);
    }
    Ok(match findings.again {
        Some(delay) if findings.must_retry => {
            fleet.pair_queue.add_after(pair, delay);
            Outcome::Retry
        }
        None if findings.must_retry => Outcome::Retry,
        again => again.map_or(Outcome::Done, Outcome::After),
    })
}

/// `None` if there is nothing to do, or nothing may be done.
fn brief(fleet: &Fleet, pair: &Pair) -> Option<(Brief, Memory)> {
    let (delivery, name) = (pair.delivery_key(), &pair.member.name);
    let Some(known) = fleet.member(&pair.member) else {
        let left = fleet.board.with(&delivery, |book| book.places.remove(name)?.report.and(book.orders.clone()));
        if let Some(orders) = left.flatten() {
            let message = format!("Member {name} is gone; what was delivered stays in its cluster");
            let events = &fleet.context.events;
            events.publish(fleet.deliveries.kind(), &orders.metadata, Severity::Normal, "MemberGone", &message);
            fleet.plan_soon(delivery);
        }
        return None;
    };
    let is_unsurveyed = fleet.surveys.is_due(&pair.member);
    let read = |book: &mut Book| {
        let orders = book.orders.clone().filter(|orders| !orders.requests.paused)?;
        let (selected, is_deleting) =
            (known.matches(&orders.policy.spec.member_selector), orders.metadata.is_deleting());
        let place = book.places.get(name);
        let previous = place.and_then(|place| place.report.clone());
        let is_done = is_deleting && place.is_some_and(|place| place.epoch == orders.epoch);
        let may_hold = place.is_some_and(|place| place.may_hold);
        if previous.is_none() && !may_hold && (selected != Some(true) || is_done) {
            return None;
        }
        // Unknown labels are never "stopped matching".
        if !is_deleting && (selected.is_none() || orders.target().is_none() && selected == Some(true)) {
            return None;
        }
        let stage = orders.policy.rollout.as_ref().zip(known.labels.as_ref()).map(|(it, labels)| it.stage_of(labels));
        let place = book.places.entry(name.clone());
        let place = place.or_insert_with(|| Place { may_hold: book.is_inherited && is_unsurveyed, ..Place::default() });
        let memory = std::mem::take(&mut place.memory).in_epoch(orders.epoch);
        place.is_unreported &= selected != Some(true);
        let brief = Brief {
            may_hold: place.may_hold,
            is_unreported: place.is_unreported,
            is_admitted: orders.policy.rollout.is_none() || book.admitted.contains(name),
            for_joiner: stage.and_then(|stage| book.for_joiners.get(stage).cloned()?),
            orders,
            known,
            previous,
        };
        Some((brief, memory))
    };
    fleet.board.with(&delivery, read).flatten()
}

/// Puts the report on the board, and tells those whom it concerns.
fn file(fleet: &Fleet, pair: &Pair, orders: &Orders, report: Option<MemberDelivery>, memory: Memory) {
    let delivery = pair.delivery_key();
    let is_news = fleet.board.with(&delivery, |book| {
        let place = book.places.get_mut(&pair.member.name)?;
        let is_cleared = report.is_none() && std::mem::take(&mut place.may_hold);
        let is_news = is_cleared || (place.epoch, place.report.as_deref()) != (orders.epoch, report.as_ref());
        (place.epoch, place.report, place.memory) = (orders.epoch, report.map(Arc::new), memory);
        Some(is_news)
    });
    if is_news.flatten() == Some(true) {
        let depends =
            |book: &Book| book.orders.as_ref().is_some_and(|it| it.policy.spec.depends_on.contains(&delivery.name));
        for dependent in fleet.board.each(&delivery.namespace, |key, book| depends(book).then(|| key.clone())) {
            fleet.pair_queue.add(Pair::of(&dependent, &pair.member.name));
        }
        fleet.write_status_soon(pair.member.clone());
        fleet.plan_soon(delivery);
    }
}

/// Returns whether nothing of the Delivery's is recorded in the member any more.
async fn call_on(
    fleet: &Fleet,
    site: &Site,
    brief: &Brief,
    findings: &mut Findings,
    memory: &mut Memory,
) -> Result<bool, Stop> {
    let Brief { orders, known, .. } = brief;
    if known.member.spec.paused || fleet.cluster_of(&known.member).is_some_and(|cluster| cluster_is_paused(&cluster)) {
        return Err(Stop::Found(Reason::Paused, "the Member or its Cluster is paused".into()));
    }
    let connection = site.connection().map_err(|cause| Stop::Found(Reason::Unreachable, cause.to_string()))?;
    let connection = connection.ok_or(Stop::Park)?;
    if let Some(error) = connection.inventories.error() {
        return Err(Stop::of(error, Reason::InventoryFailed, "cannot watch the inventories in kube-system"));
    }
    let _turn =
        connection.inventories.is_listed().then(|| site.turn(&orders.metadata.name)).flatten().ok_or(Stop::Park)?;
    let stored = connection.inventories.get(&orders.owner.inventory_key());
    let stored = stored.map(|object| Inventory::decode(&object).map(|inventory| (object, inventory))).transpose();
    let stored = stored.map_err(|damaged| Stop::Found(Reason::InventoryFailed, damaged.to_string()))?;
    let is_here = |it: &&Inventory| it.is_of(&connection.identity);
    let inventory = stored.as_ref().map(|(_, inventory)| inventory).filter(is_here).cloned();
    findings.revision = inventory.as_ref().map(|inventory| inventory.revision.clone());

    let account = known.member.acting_user(orders.policy.spec.service_account.as_ref());
    let member = connection.client.with_field_manager(&live::field_manager(fleet.hub_name()));
    let mut visit = Visit {
        fleet,
        brief,
        connection: &connection,
        member: member.impersonating(account.as_deref()),
        stored,
        inventory: inventory.unwrap_or_else(|| Inventory { owner: orders.owner.clone(), ..Inventory::default() }),
        findings,
        memory,
    };
    if visit.findings.is_withdrawing { visit.withdraw().await } else { visit.equip().await.map(|()| false) }
}

impl Stop {
    /// For a failed call that the rest of the visit depends on.
    pub fn of(error: ApiError, reason: Reason, doing: &str) -> Self {
        match error {
            error if error.suggests_outage() => Self::Outage(error),
            error => Self::Found(reason, format!("{doing}: {error}")),
        }
    }
}

impl Brief {
    /// Unknown labels count as selected.
    pub fn selects(&self, known: &Known) -> bool {
        known.matches(&self.orders.policy.spec.member_selector) != Some(false)
    }
}

impl Visit<'_> {
    /// The other Member that the inventory names, if it still stands for this cluster.
    pub fn other_member(&self) -> Option<Arc<Known>> {
        let key = Key::new(&self.brief.orders.metadata.namespace, &self.inventory.member);
        let is_here = |other: &Arc<Known>| {
            let identity = &other.member.status.identity;
            identity.is_none() || *identity == self.connection.identity
        };
        self.fleet.member(&key).filter(|other| other.name() != self.brief.known.name()).filter(is_here)
    }

    /// A hub that was restored from an old backup, or moved without its revisions, must not take members back.
    pub fn check_not_ahead(&self) -> Result<(), Stop> {
        let (orders, held) = (&self.brief.orders, &self.inventory.revision);
        let Some(target) = orders.target().filter(|target| !held.is_empty() && target.name != *held) else {
            return Ok(());
        };
        let is_ahead = self.inventory.since > target.since || orders.history.len() == 1;
        if !is_ahead || orders.requests.approved_stages(&target.name).contains(&RESTORED) {
            return Ok(());
        }
        let message = format!(
            "it has revision {held}, which may be newer than this hub's, as after a restore; bring the sources up to \
             date, or overwrite it with the annotation {APPROVE_STAGE}={}/{RESTORED}",
            target.name
        );
        Err(Stop::Found(Reason::AheadOfHub, message))
    }

    /// Writes the inventory, if it has changed.
    pub async fn save(&mut self) -> Result<(), Stop> {
        if self.stored.as_ref().is_some_and(|(_, stored)| *stored == self.inventory) {
            return Ok(());
        }
        let seen = self.stored.as_ref().map(|(object, _)| &**object);
        if seen.is_none() && !self.set_may_hold(true) {
            return Err(Stop::Race);
        }
        let written = self.inventory.write(&self.connection.client, seen).await;
        if seen.is_none() && written.as_ref().is_err_and(|error| error.code() == Some(403)) {
            self.set_may_hold(self.brief.may_hold);
        }
        let written = written.map_err(|error| self.inventory_failed(error))?;
        self.connection.inventories.record_write(written.clone());
        self.stored = Some((Arc::new(written), self.inventory.clone()));
        self.findings.revision = Some(self.inventory.revision.clone());
        Ok(())
    }

    /// Set before a first write, whose reply may never come. It fails once the Delivery is on its way out.
    fn set_may_hold(&self, may_hold: bool) -> bool {
        let set = |book: &mut Book| {
            book.orders.as_ref().filter(|orders| !(may_hold && orders.metadata.is_deleting()))?;
            book.places.get_mut(self.brief.known.name()).map(|place| place.may_hold = may_hold)
        };
        self.fleet.board.with(&self.brief.orders.metadata.key(), set).flatten().is_some()
    }

    pub fn inventory_failed(&mut self, error: ApiError) -> Stop {
        let key = self.brief.orders.owner.inventory_key();
        self.findings.must_retry = true;
        if error.is_stale_write(&key.name) {
            return Stop::Race;
        }
        Stop::of(error.without_values(), Reason::InventoryFailed, &format!("its inventory, Secret {key}"))
    }
}
