//! A parent that goes or has gone: its children are deleted or left, and only then is it released.

use std::time::Duration;

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::Instant;

use super::{
    connection::Connection,
    ledger::State,
    pass::{Ending, Pass, Stop, blocked_state},
    sites::{Blocked, Role},
};
use crate::{
    api::{Metadata, child_sync::Abandoned},
    rules::child_sync::{
        marks::{self, Origin, Place, Placed, cluster_name},
        plan::{Departed, Fate, Found},
    },
    runtime::{Outcome, events::Severity},
};

/// Keeps the ChildSync's status well inside an object's size limit.
const ABANDONED_LIMIT: usize = 4096;

impl Pass {
    /// When to look again at a child that is being deleted, in case it has lost the label that the watch needs.
    pub fn recheck(&self) -> Outcome {
        Outcome::After(Duration::from_secs(if self.wrote { 1 } else { 60 }))
    }

    /// Brings `found` up to date by a live read at each place. Returns the clusters that have to be waited for.
    pub async fn look(&mut self, places: &[Placed], found: &mut Vec<Found>) -> Result<Vec<(String, Blocked)>, Stop> {
        let (parent, mut waited_for) = (self.parent()?, Vec::new());
        for Placed { place, identity } in places {
            let left = |cause: &dyn std::fmt::Display| format!("any child at {place} is left there: {cause}");
            match self.reach(Role::Children, &place.member) {
                Ok(site) => {
                    if identity.as_ref().zip(site.identity.as_ref()).is_some_and(|(then, now)| then != now) {
                        self.event(Severity::Warning, "ChildLeft", &left(&"the Member now leads to another cluster"));
                    }
                    let live = self.read(&site, place).await?;
                    let is_ours = |live: &Metadata| self.rule().recognises(&self.at, &parent.metadata.uid, live);
                    found.retain(|known| known.place != *place);
                    found.extend(live.filter(|it| is_ours(&it.metadata)).map(|it| Found::new(&place.member, it)));
                }
                Err(Stop::Blocked(member, blocked)) if blocked != Blocked::Busy => {
                    found.retain(|known| known.place.member != member);
                    if self.is_lost(&member, &blocked).await {
                        self.event(Severity::Warning, "ChildLeft", &left(&blocked));
                    } else {
                        waited_for.push((member, blocked));
                    }
                }
                Err(stop) => return Err(stop),
            }
        }
        Ok(waited_for)
    }

    /// Whether a cluster is out of this ChildSync's reach for good.
    async fn is_lost(&self, member: &str, blocked: &Blocked) -> bool {
        match (blocked, self.run.member_key(member)) {
            (Blocked::Excluded, _) | (Blocked::Absent, None) => true,
            (Blocked::Absent, Some(key)) => {
                let live = self.run.context.hub.get::<IgnoredAny>(self.run.members.kind(), &key).await;
                matches!(live, Ok(None) | Err(crate::runtime::ApiError::BadName(_)))
            }
            // A terminating namespace deletes the Member, and takes its credentials too.
            (Blocked::Down(_) | Blocked::Paused | Blocked::LabelsUnknown, _) => {
                self.run.member(member).is_some_and(|member| member.metadata().is_deleting())
            }
            _ => false,
        }
    }

    /// For a parent that still has our finalizer, and is being deleted or moved, or is no longer selected.
    pub async fn see_off(&mut self, home: &Connection) -> Result<Ending, Stop> {
        let parent = self.parent()?;
        let keep = marks::keeps_children(&parent.metadata) || self.run.ledger.keeps(&self.at, &parent.metadata.uid);
        if keep && parent.metadata.annotation(marks::KEEP_CHILDREN) != Some("true") {
            self.patch_parent(home, json!({"metadata": {"annotations": {marks::KEEP_CHILDREN: "true"}}})).await?;
        }
        let (mut found, hidden) = self.sightings();
        let recorded = marks::placement(&parent.metadata, &self.rule().name);
        let unrecorded = self.search(home, recorded.is_none(), &mut found).await?;
        let seen = hidden.into_iter().chain(unrecorded).map(|place| Placed { place, identity: None });
        let places: Vec<_> = recorded.into_iter().flatten().chain(seen).collect();
        let selected: Vec<_> =
            found.iter().filter(|it| it.metadata().annotation(marks::REFERENCE).is_none()).cloned().collect();
        let waited_for = self.look(&places, &mut found).await?;
        found.retain(|known| selected.iter().all(|it| it.place != known.place) && !known.is_left());
        found.extend(selected);
        for child in &found {
            if keep { self.leave(child).await? } else { self.delete_child(home, child).await? }
        }
        if let Some(child) = found.first().filter(|_| !keep) {
            return Ok((Some(State::Pending(format!("its child {} is being deleted", child.place))), self.recheck()));
        }
        match self.abandon(&parent.metadata, &waited_for, keep) {
            Some(ending) => Ok(ending),
            None => self.release(home).await,
        }
    }

    /// Looks where the decisions say that the child is: by the custom selector, and for a parent that has lost its
    /// placement. Returns that place if it `is_unrecorded`. A decision that fails must not hold a parent for ever.
    async fn search(
        &mut self,
        home: &Connection,
        is_unrecorded: bool,
        found: &mut Vec<Found>,
    ) -> Result<Option<Place>, Stop> {
        let spec = &self.rule().spec;
        if !is_unrecorded && spec.child.selector.is_empty() && spec.decided_by.is_none() {
            return Ok(None);
        }
        let Ok(decided) = self.ask(home, |rule, decisions, parent| rule.decide(decisions, parent)).await else {
            return Ok(None);
        };
        let site = match self.reach(Role::Children, &decided.member) {
            Err(stop @ Stop::Blocked(_, Blocked::Busy | Blocked::Starting)) => return Err(stop),
            site => site.ok(),
        };
        let namespaced = site.as_ref().is_none_or(|site| site.kind().namespaced);
        let Ok(wanted) = self.rule().shape(&decided, &self.at, &self.parent()?.metadata, namespaced) else {
            return Ok(None);
        };
        if let Some(site) = &site {
            self.add_selected(site, &wanted.place.namespace, &decided.selector, found).await?;
        }
        Ok(is_unrecorded.then_some(wanted.place))
    }

    /// Gives up on unreachable members once `abandonAfter` is over. `None` means that the parent may be released.
    fn abandon(&self, parent: &Metadata, waited_for: &[(String, Blocked)], keep: bool) -> Option<Ending> {
        let (member, blocked) = waited_for.first()?;
        let waiting = |outcome| Some((Some(blocked_state(member, blocked)), outcome));
        let is_unreachable = |(_, blocked): &(String, Blocked)| {
            matches!(blocked, Blocked::Down(_) | Blocked::UnknownKind(_) | Blocked::Refused(..))
        };
        let limits = parent.deletion_timestamp.zip(self.rule().abandon_after);
        let Some((deleted, after)) = limits.filter(|_| waited_for.iter().all(is_unreachable)) else {
            return waiting(if *blocked == Blocked::Absent { Outcome::Retry } else { Outcome::Done });
        };
        let waited = Duration::try_from(Timestamp::now().duration_since(deleted)).unwrap_or_default();
        if let Some(left) = after.checked_sub(waited) {
            return waiting(Outcome::After(left));
        }
        let mut abandoned = self.run.ledger.abandoned.lock();
        let mut is_stored = true;
        for (member, _) in waited_for {
            let entry = Abandoned { member: member.clone(), parent_uid: parent.uid.clone(), keep };
            if abandoned.len() < ABANDONED_LIMIT || abandoned.contains_key(&entry) {
                is_stored &= *abandoned.entry(entry).or_insert(false);
            }
        }
        if !is_stored {
            return waiting(Outcome::Retry);
        }
        let fate = if keep { "stays" } else { "is deleted when that returns" };
        let message =
            format!("released although {} is unreachable ({blocked}); the child {fate}", cluster_name(member));
        self.event(Severity::Warning, "Abandoned", &message);
        None
    }

    /// Marks a child as left on purpose, so that it is neither reported nor swept.
    async fn leave(&mut self, child: &Found) -> Result<(), Stop> {
        let Some(origin) = child.origin.clone().filter(|origin| origin.sync_uid == self.rule().uid) else {
            return Ok(());
        };
        let left = marks::to_text(&Origin { sync_uid: String::new(), ..origin });
        self.patch_child(child, json!({"metadata": {"annotations": {marks::ORIGIN: left}}})).await.map(drop)
    }

    /// For a parent that is gone, or that has neither our finalizer nor a claim to a child.
    pub async fn review_orphans(&mut self, home: &Connection) -> Result<Ending, Stop> {
        let (parent, kept) = (self.parent.clone(), self.run.ledger.keeping.lock().get(&self.at).cloned());
        let slipped = self.run.ledger.with(&self.at, |record| record.slipped.clone());
        let ((found, hidden), mut orphans, mut outcome) = (self.sightings(), Vec::new(), Outcome::Done);
        for child in &found {
            let departed = Departed {
                live: parent.as_ref().map(|parent| &parent.metadata),
                cluster: home.identity.as_deref(),
                released_to_keep: self.released_to_keep(child),
                has_slipped: slipped.is_some() && slipped.as_deref() == child.metadata().label(marks::PARENT_UID),
            };
            match self.rule().fate(child, &departed) {
                Fate::Ignore => {}
                Fate::Leave => self.leave(child).await?,
                Fate::Delete => self.delete_child(home, child).await?,
                fate => {
                    let since =
                        self.run.ledger.with(&self.at, |it| *it.orphaned_since.get_or_insert_with(Instant::now));
                    match self.rule().sweep_after.checked_sub(since.elapsed()) {
                        None if fate == Fate::Sweep => {
                            self.delete_child(home, child).await?;
                            self.event(
                                Severity::Normal,
                                "OrphanDeleted",
                                &format!("deleted its child {}", child.place),
                            );
                            continue;
                        }
                        Some(left) if fate == Fate::Sweep => outcome = Outcome::After(left),
                        _ => {}
                    }
                    self.event(
                        Severity::Warning,
                        "Orphaned",
                        &format!("it is gone, and its child {} is not", child.place),
                    );
                    orphans.push(child.place.clone());
                }
            }
        }
        if orphans.is_empty() && hidden.is_empty() {
            self.run.ledger.keeping.lock().retain(|at, uid| *at != self.at || Some(&*uid) != kept.as_ref());
            return Ok((None, outcome));
        }
        Ok((Some(State::Orphaned(orphans)), outcome))
    }

    fn released_to_keep(&self, child: &Found) -> Option<bool> {
        let (ledger, uid) = (&self.run.ledger, child.metadata().label(marks::PARENT_UID)?);
        let entry = |keep| Abandoned { member: child.place.member.clone(), parent_uid: uid.into(), keep };
        let recorded = [true, false].into_iter().find(|keep| ledger.abandoned.lock().contains_key(&entry(*keep)));
        if ledger.keeps(&self.at, uid) { Some(true) } else { recorded }
    }
}
