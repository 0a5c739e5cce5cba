//! Pruning and withdrawal: the only paths that delete what is no longer wanted.
//!
//! Beyond the guards in [`crate::delivery::prune`], a delete waits until every Delivery of the namespace has read its
//! latest sources, since one of them may be taking the object over, and until live reads of the Delivery and the
//! Member agree with the copies that the decision was made from.

use std::{collections::HashSet, sync::Arc, time::Duration};

use jiff::Timestamp;

use super::{
    blocking,
    equip::WRITES,
    visit::{LOOK_AGAIN, Stop, Visit},
};
use crate::{
    api::{
        Object,
        condition::whole_seconds,
        delivery::{APPROVE_PRUNE, APPROVE_STAGE, OnWithdraw, RESTORED, Reason, SUSPEND},
    },
    clusters::Member,
    delivery::{
        history::ReadError,
        inventory::{self, Entry, Inventory, ObjectId, Standing},
        prune::{self, Fate, Found, PruneError},
    },
    rules::delivery::Annotations,
};

const SOURCES_RECHECK: Duration = Duration::from_millis(500);

impl Visit<'_> {
    /// Returns whether the withdrawal is over.
    pub async fn withdraw(&mut self) -> Result<bool, Stop> {
        let orders = &self.brief.orders;
        if self.stored.is_none() && self.brief.may_hold {
            // The watch may be behind a write whose reply was lost.
            self.others_now().await?;
        }
        if self.stored.is_none() || self.other_member().is_some() {
            return Ok(true);
        }
        if self.brief.is_unreported {
            self.inventory.unreported = true;
            self.save().await?;
        }
        if !orders.metadata.is_deleting() && !self.has_stayed_away().await? {
            return Ok(false);
        }
        self.inventory.objects.retain(|entry| entry.standing != Standing::Claimed);
        if orders.policy.on_withdraw == OnWithdraw::Delete && !self.inventory.objects.is_empty() {
            if !orders.metadata.is_deleting() {
                self.check_not_ahead()?;
            }
            let revision = orders.target().map_or(&self.inventory.revision, |target| &target.name).clone();
            self.check_reported(&revision)?;
            self.inventory.leaving_since.get_or_insert_with(Timestamp::now);
            self.save().await?;
            self.follow(self.inventory.objects.iter().map(Entry::kind));
            self.prune(self.inventory.objects.clone(), &revision).await?;
            if !self.inventory.objects.is_empty() {
                return self.save().await.map(|()| false);
            }
        }
        self.confirm().await?;
        if let Some((secret, _)) = &self.stored {
            let deleted = self.connection.client.delete(self.connection.inventories.kind(), &secret.metadata).await;
            deleted.map_err(|error| self.inventory_failed(error))?;
        }
        Ok(true)
    }

    /// A restored hub, or a namesake of the Member or the Delivery, has never selected the member either.
    fn check_reported(&self, revision: &str) -> Result<(), Stop> {
        if !self.inventory.unreported || self.brief.orders.requests.approved_stages(revision).contains(&RESTORED) {
            return Ok(());
        }
        let message = format!(
            "it has this Delivery's objects, but the hub has no record of selecting it, as after a restore; select it, \
             or delete them with the annotation {APPROVE_STAGE}={revision}/{RESTORED}"
        );
        Err(Stop::Found(Reason::AheadOfHub, message))
    }

    /// Whether the cluster has gone unselected for `withdrawAfter`, without a break. The time is kept in the member.
    async fn has_stayed_away(&mut self) -> Result<bool, Stop> {
        let (policy, now) = (&self.brief.orders.policy, Timestamp::now());
        let unbroken =
            self.inventory.leaving_since.filter(|since| self.memory.selected_at.is_none_or(|at| at <= *since));
        let since = *self.inventory.leaving_since.insert(unbroken.unwrap_or(now));
        self.save().await?;
        let until = since.saturating_add(policy.withdraw_after).unwrap_or(Timestamp::MAX);
        if now < until {
            let fate = if policy.on_withdraw == OnWithdraw::Delete { "deleted" } else { "left unmanaged" };
            let message = format!("it is no longer selected; its objects are {fate} at {}", whole_seconds(until));
            self.findings.add(Reason::Unselected, message);
            self.findings.again_in(until.duration_since(now).unsigned_abs());
            return Ok(false);
        }
        let identity = &self.connection.identity;
        let members = self.fleet.members_in(&self.brief.orders.metadata.namespace);
        let mut twins = members.iter().filter(|other| identity.is_some() && other.member.status.identity == *identity);
        let Some(twin) = twins.find(|twin| self.brief.selects(twin)) else { return Ok(true) };
        self.findings.again_in(LOOK_AGAIN);
        self.findings.add(Reason::Duplicate, format!("the same cluster is still selected as Member {}", twin.name()));
        Ok(false)
    }

    /// Removes `entries` from the member as far as the guards allow, and from the unsaved inventory once they are gone.
    pub async fn prune(&mut self, entries: Vec<Entry>, revision: &str) -> Result<(), Stop> {
        let ids: Vec<ObjectId> = entries.iter().map(|entry| entry.id.clone()).collect();
        let Some(awaited) = self.awaited(ids).await else {
            self.findings
                .add(Reason::Pruning, "pruning waits until the namespace's Deliveries have read their sources");
            return Ok(());
        };
        let found = match prune::find(&self.member, entries).await {
            Ok(found) => found,
            Err(failure) => return self.prune_failed(failure),
        };
        let others = self.others_now().await?;
        let prune::Plan { mut fates, guard } = prune::plan(&self.inventory, &found, &others, &awaited);
        let doomed = |fates: &[Fate]| fates.iter().filter(|fate| **fate == Fate::Delete).count() as u64;
        let mut deleted = Ok(());
        if let Some(why) = guard.filter(|_| !self.brief.orders.requests.approves_prune(revision)) {
            let message =
                format!("pruning is held because {why}; allow it with the annotation {APPROVE_PRUNE}={revision}");
            self.findings.add(Reason::PruneHeld, message);
        } else if let before @ 1.. = doomed(&fates) {
            self.confirm().await?;
            deleted = prune::delete(&self.member, &found, &mut fates).await;
            WRITES.get_or_create(&[("action", "pruned")]).inc_by(before - doomed(&fates));
        }
        self.settle(&found, &fates);
        deleted.or_else(|failure| self.prune_failed(failure))
    }

    fn settle(&mut self, found: &[Found], fates: &[Fate]) {
        let mut over = HashSet::new();
        for (Found { entry: Entry { id, .. }, .. }, fate) in found.iter().zip(fates) {
            match fate {
                Fate::Gone | Fate::Release => _ = over.insert(id),
                Fate::HandOver if self.findings.is_withdrawing => _ = over.insert(id),
                Fate::HandOver => {
                    self.findings.add(Reason::Contested, format!("{id} waits for another Delivery to take it over"));
                    self.findings.again_in(LOOK_AGAIN);
                }
                Fate::Suspended => {
                    self.findings.add(Reason::Suspended, format!("{id} is not pruned: it has {SUSPEND}"))
                }
                Fate::Terminating => {
                    self.findings.add(Reason::Pruning, format!("{id} is deleted and has not gone yet"))
                }
                Fate::Delete => {}
            }
        }
        self.inventory.objects.retain(|entry| !over.contains(&entry.id));
    }

    fn prune_failed(&mut self, failure: PruneError) -> Result<(), Stop> {
        self.findings.must_retry = true;
        match failure {
            PruneError { error, .. } if error.suggests_outage() => return Err(Stop::Outage(error)),
            PruneError { id, error } if error.is_conflict() => {
                self.findings.add(Reason::Pruning, format!("{id} changed while it was being pruned"));
            }
            failure => self.findings.add(Reason::PruneFailed, format!("cannot prune {failure}")),
        }
        Ok(())
    }

    /// Those of `ids` that another Delivery's current revision holds for this member. `None` if that is not known yet.
    async fn awaited(&mut self, ids: Vec<ObjectId>) -> Option<HashSet<ObjectId>> {
        let (own, known) = (&self.brief.orders, &self.brief.known);
        let books =
            self.fleet.board.each(&own.metadata.namespace, |_, book| Some((book.is_settled(), book.orders.clone())));
        if books.iter().any(|(is_settled, _)| !is_settled) {
            self.findings.again_in(SOURCES_RECHECK);
            return None;
        }
        let (ids, mut awaited) = (Arc::new(ids), HashSet::new());
        for other in books.into_iter().filter_map(|(_, orders)| orders) {
            let applies = other.owner != own.owner
                && !other.metadata.is_deleting()
                && known.matches(&other.policy.spec.member_selector) != Some(false);
            let Some(target) = other.target().filter(|_| applies) else { continue };
            let revision = match other.revision(&self.fleet.context.hub, &target.name).await {
                Ok(revision) => revision,
                Err(ReadError::Unusable(_)) => continue,
                Err(_) => {
                    self.findings.must_retry = true;
                    return None;
                }
            };
            let (ids, values) = (ids.clone(), self.fleet.values(known));
            awaited.extend(blocking(move || revision.wanted_of(&ids, values.as_ref())).await);
        }
        Some(awaited)
    }

    /// The member's other inventories, read live. It is a race if our own has moved on.
    pub async fn others_now(&mut self) -> Result<Vec<Inventory>, Stop> {
        let all = self.connection.client.list(&inventory::all()).await.map_err(|error| self.inventory_failed(error))?;
        let own = all.iter().find(|secret| secret.key() == self.inventory.owner.inventory_key());
        let version = |secret: &Object| secret.metadata.resource_version.clone();
        if own.map(version) != self.stored.as_ref().map(|(secret, _)| version(secret)) {
            return Err(Stop::Race);
        }
        Ok(Inventory::others(&all.into_iter().map(Arc::new).collect::<Vec<_>>(), &self.inventory.owner))
    }

    /// Checks that the hub still says what this visit was told.
    async fn confirm(&self) -> Result<(), Stop> {
        let (fleet, orders, known) = (self.fleet, &self.brief.orders, &self.brief.known);
        let (key, member_key) = (orders.metadata.key(), known.member.metadata().key());
        let (delivery, member) = tokio::join!(
            fleet.context.hub.get::<Object>(fleet.deliveries.kind(), &key),
            fleet.context.hub.get::<Object>(fleet.members.kind(), &member_key),
        );
        let is_same_delivery = delivery.ok().flatten().is_some_and(|Object { metadata: now, .. }| {
            (&now.uid, now.generation) == (&orders.metadata.uid, orders.metadata.generation)
                && Annotations::of(&now) == orders.requests
        });
        let member = member.ok().flatten().and_then(|member| Member::of(Arc::new(member)).ok());
        let is_same_member = member.is_some_and(|now| {
            now.labels() == known.labels && now.spec == known.member.spec && !now.metadata().is_deleting()
        });
        let is_current = fleet
            .board
            .with(&key, |book| book.is_settled() && book.orders.as_ref().is_some_and(|now| now.is_like(orders)));
        if is_same_delivery && is_same_member && is_current == Some(true) { Ok(()) } else { Err(Stop::Race) }
    }
}
