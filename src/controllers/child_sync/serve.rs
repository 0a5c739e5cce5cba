//! A parent that wants a child: record the place, make or mend the child, let it flow back, then clear the old places.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};

use super::{
    connection::Connection,
    ledger::{Problem, State},
    pass::{Ending, Pass, Stop, blocked_state},
    sites::{Blocked, Role},
};
use crate::{
    api::Object,
    apply::{EarlierWriter, converge},
    rules::{
        child_sync::{
            child::{Wanted, split_parent_patch},
            drift,
            marks::{self, Origin, Place, Placed},
            plan::{self, Found},
        },
        selector::Selector,
    },
    runtime::{Client, Outcome, WatchSpec},
};

/// Our own writes rarely change a decision, so the pass that they cause gives way to parents that have no child yet.
const ECHO_DELAY: Duration = Duration::from_secs(10);

impl Pass {
    pub async fn serve(&mut self, home: &Connection) -> Result<Ending, Stop> {
        let parent = self.parent()?;
        if self.is_echo(&parent) {
            return Ok((Some(State::Synced), Outcome::After(ECHO_DELAY)));
        }
        let via = self.rule().lineage(&parent.metadata).map_err(|message| Stop::unfit("FeedsItself", message))?;
        let decided = self.ask(home, |rule, decisions, parent| rule.decide(decisions, parent)).await?;
        let mut places = marks::placement(&parent.metadata, &self.rule().name).unwrap_or_default();
        let site = match self.reach(Role::Children, &decided.member) {
            Err(stop) if !matches!(stop, Stop::Blocked(_, Blocked::Busy | Blocked::Starting)) => {
                return self.wait_for_target(home, places, stop).await;
            }
            site => site?,
        };
        let wanted = self.rule().shape(&decided, &self.at, &parent.metadata, site.kind().namespaced);
        let wanted = wanted.map_err(|message| Stop::unfit("InvalidChild", message))?;
        let earlier = places.extract_if(.., |placed| placed.place == wanted.place).count();
        places.push(Placed { place: wanted.place.clone(), identity: site.identity.clone() });
        self.record(home, &places).await?;
        let recorded_at = self.parent()?.metadata.resource_version.clone();

        let origin = Origin {
            version: marks::VERSION,
            hub: self.rule().hub.clone(),
            sync: self.rule().name.clone(),
            sync_uid: self.rule().uid.clone(),
            parent_cluster: home.identity.clone(),
            place: wanted.place.clone(),
            adopted: false,
            via,
            hash: wanted.hash.clone(),
        };
        let mut found = self.sightings().0;
        self.add_selected(&site, &wanted.place.namespace, &decided.selector, &mut found).await?;
        let child = match plan::current(&found, &wanted.place) {
            Some(child) => self.mend(home, &site, child, &wanted, origin).await?,
            None => self.make(home, &site, &wanted, origin, earlier > 0).await?,
        };
        let live = child.to_value(site.kind());
        let is_new = earlier == 0 && found.is_empty() && drift::covers(&live, &wanted.body);
        self.flow_back(home, Some(live)).await?;
        if child.metadata.is_deleting() {
            let message = format!("{} is being deleted, and will be made again", wanted.place);
            return Ok((Some(State::Pending(message)), self.recheck()));
        }
        let ending = self.clear_others(home, &child, found, places).await?;
        if is_new && ending.0 == Some(State::Synced) {
            let versions = (recorded_at, child.metadata.resource_version.clone());
            self.run.ledger.with(&self.at, |record| record.created_at = Some(versions));
        }
        Ok(ending)
    }

    /// Whether nothing has happened since the last pass recorded the place and created the child.
    fn is_echo(&self, parent: &Object) -> bool {
        let Some((parent_at, child_at)) = self.run.ledger.with(&self.at, |it| it.created_at.take()) else {
            return false;
        };
        let (found, hidden) = self.sightings();
        let ([child], []) = (found.as_slice(), hidden.as_slice()) else { return false };
        parent.metadata.resource_version == parent_at
            && child.metadata().resource_version == child_at
            && self.run.site(Role::Children, &child.place.member).is_ok()
    }

    async fn wait_for_target(
        &mut self,
        home: &Connection,
        mut places: Vec<Placed>,
        stop: Stop,
    ) -> Result<Ending, Stop> {
        let (found, hidden) = self.sightings();
        if places.is_empty() {
            let seen = found.into_iter().map(|child| child.place).chain(hidden);
            places.extend(seen.map(|place| Placed { place, identity: None }));
        }
        self.record(home, &places).await?;
        if places.is_empty() {
            self.flow_back_absence(home).await;
        }
        Err(stop)
    }

    /// Puts the finalizer and the places on the parent, in one write.
    async fn record(&mut self, home: &Connection, places: &[Placed]) -> Result<(), Stop> {
        let (parent, rule) = (self.parent()?, self.rule());
        let (key, text) = (marks::placement_key(&rule.name), marks::placement_text(places));
        let mut patch = match rule.holds(&parent.metadata) {
            true if parent.metadata.annotation(&key) == Some(&text) => return Ok(()),
            true => json!({}),
            false => {
                self.run.ledger.with(&self.at, |it| it.backfilled_at = Some(tokio::time::Instant::now()));
                parent.metadata.adding_finalizer(&rule.finalizer)
            }
        };
        patch["metadata"]["annotations"] = json!({key: text});
        self.patch_parent(home, patch).await?;
        // Another webhook can undo a patch and still let it succeed.
        if self.rule().holds(&self.parent()?.metadata) {
            return Ok(());
        }
        let message = "the finalizer was removed as it was added; no child is made without it".into();
        Err(Stop::Failed(Problem { reason: "RequestFailed", message, permission: None }))
    }

    /// Adds what the custom selector finds, by a live list.
    pub async fn add_selected(
        &self,
        site: &Connection,
        namespace: &str,
        selector: &Selector,
        found: &mut Vec<Found>,
    ) -> Result<(), Stop> {
        if selector.is_empty() {
            return Ok(());
        }
        let spec =
            WatchSpec { labels: selector.clone(), ..WatchSpec::all(site.kind().clone()).in_namespace(namespace) };
        let place = Place { member: site.member.clone(), namespace: namespace.into(), name: "*".into() };
        let listed = site.client.list(&spec).await.map_err(|error| self.failure(site, None, "list", &place, error))?;
        let parent = self.parent()?;
        for object in listed {
            if self.rule().may_adopt(&self.at, &parent.metadata.uid, &object.metadata) {
                found.retain(|known| known.metadata().uid != object.metadata.uid);
                found.push(Found::new(&site.member, Arc::new(object)));
            }
        }
        Ok(())
    }

    fn body(&self, wanted: &Wanted, origin: &Origin) -> Result<Value, Stop> {
        let mut body = wanted.body.clone();
        body["metadata"]["name"] = origin.place.name.as_str().into();
        json_patch::merge(&mut body, &self.rule().child_marks(&self.at, &self.parent()?.metadata.uid, Some(origin)));
        Ok(body)
    }

    /// Creates the child. A create cannot overwrite, and its fixed name makes a repeat harmless.
    async fn make(
        &mut self,
        home: &Connection,
        site: &Connection,
        wanted: &Wanted,
        origin: Origin,
        was_tried: bool,
    ) -> Result<Arc<Object>, Stop> {
        let (place, body) = (&wanted.place, &self.body(wanted, &origin)?);
        let present = if was_tried { self.read(site, place).await? } else { None };
        let stop = match present {
            Some(present) if self.rule().recognises(&self.at, &self.parent()?.metadata.uid, &present.metadata) => {
                return self.mend(home, site, &Found::new(&site.member, present), wanted, origin).await;
            }
            Some(_) => {
                let message = format!("{} {place} is not this parent's child, and is left alone", site.kind().kind);
                Stop::Failed(Problem { reason: "NameClash", message, permission: None })
            }
            None => {
                let create = |client: Client| async move { client.create(site.kind(), &place.namespace, body).await };
                match self.write_child::<Object, _>(site, "create", place, create).await {
                    Ok(child) => {
                        site.objects.record_write(child.clone());
                        return Ok(Arc::new(child));
                    }
                    // The name is taken. The next pass reads by whom.
                    Err(Stop::Raced) => return Err(Stop::Raced),
                    Err(stop) => stop,
                }
            }
        };
        self.flow_back_absence(home).await;
        Err(stop)
    }

    /// Brings an existing child to what is wanted, or only its marks if it is not to be updated.
    async fn mend(
        &mut self,
        home: &Connection,
        site: &Connection,
        child: &Found,
        wanted: &Wanted,
        origin: Origin,
    ) -> Result<Arc<Object>, Stop> {
        let (seen, live) = (child.metadata(), child.object.to_value(site.kind()));
        if seen.is_deleting() {
            return Ok(child.object.clone());
        }
        let mut origin = Origin { place: child.place.clone(), adopted: child.place != wanted.place, ..origin };
        let written_hash = child.origin.as_ref().map(|origin| origin.hash.clone()).unwrap_or_default();
        let is_settled = self.run.ledger.with(&self.at, |it| it.settled_at.as_ref() == Some(&seen.resource_version));
        if written_hash != wanted.hash || !(is_settled || drift::covers(&live, &wanted.body)) {
            let live = live.clone();
            let updates =
                self.ask(home, move |_, decisions, parent| decisions.updates(parent, &live).map_err(|e| e.to_string()));
            if updates.await? {
                return self.update(site, child, self.body(wanted, &origin)?).await;
            }
        }
        origin.hash = written_hash;
        let marks = self.rule().child_marks(&self.at, &self.parent()?.metadata.uid, Some(&origin));
        if drift::changes(&live, &marks) { self.patch_child(child, marks).await } else { Ok(child.object.clone()) }
    }

    async fn update(&mut self, site: &Connection, child: &Found, mut body: Value) -> Result<Arc<Object>, Stop> {
        // With the UID, the server refuses to write to an object that has taken the child's name.
        body["metadata"]["uid"] = child.metadata().uid.as_str().into();
        let apply = |client| async move {
            converge::<serde::de::IgnoredAny>(&client, site.kind(), &child.place.key(), &body, EarlierWriter::Ours)
                .await
        };
        self.write_child(site, "patch", &child.place, apply).await?;
        let updated = self.read(site, &child.place).await?;
        let updated = updated.filter(|updated| updated.metadata.uid == child.metadata().uid).ok_or(Stop::Raced)?;
        // A new version may already hold someone's next edit, so only an update that changed nothing settles it.
        let version = Some(&updated.metadata.resource_version).filter(|it| **it == child.metadata().resource_version);
        self.run.ledger.with(&self.at, |it| it.settled_at = version.cloned());
        site.objects.record_write((*updated).clone());
        Ok(updated)
    }

    /// The cause of the absence is what gets reported, so a failure here is dropped.
    async fn flow_back_absence(&mut self, home: &Connection) {
        let _ = self.flow_back(home, None).await;
    }

    async fn flow_back(&mut self, home: &Connection, child: Option<Value>) -> Result<(), Stop> {
        if self.rule().spec.parent_patch.is_null() && self.rule().spec.decided_by.is_none() {
            return Ok(());
        }
        let asked = self.ask(home, move |_, decisions, parent| {
            let patch = decisions.parent_patch(parent, child.as_ref()).map_err(|error| error.to_string())?;
            let (metadata, status) = split_parent_patch(&patch);
            let status =
                Some(status).filter(|status| status.is_object() && drift::changes(&parent.object["status"], status));
            Ok((drift::changes(parent.object, &metadata).then_some(metadata), status.cloned()))
        });
        let (metadata, status) = asked.await?;
        if let Some(metadata) = metadata {
            self.patch_parent(home, metadata).await?;
        }
        match status {
            Some(status) => self.patch_parent_status(home, &status).await,
            None => Ok(()),
        }
    }

    /// Deletes the children that a move has superseded, and reports any other extra ones. The last place is the target.
    async fn clear_others(
        &mut self,
        home: &Connection,
        child: &Object,
        mut found: Vec<Found>,
        mut places: Vec<Placed>,
    ) -> Result<Ending, Stop> {
        let target = places.pop().ok_or(Stop::Raced)?;
        let blocked = self.look(&places, &mut found).await?;
        // Two Members can lead to one cluster, and so show the child twice.
        found.retain(|other| other.metadata().uid != child.metadata.uid && !other.is_left());
        let (old, duplicates): (Vec<_>, Vec<_>) =
            found.into_iter().partition(|other| self.rule().is_superseded(other, &target.place, &places));
        for old in &old {
            self.delete_child(home, old).await?;
        }
        let marks = self.rule().child_marks(&self.at, &self.parent()?.metadata.uid, None);
        for unmarked in duplicates.iter().filter(|it| it.origin.is_none()) {
            if drift::changes(&json!({"metadata": unmarked.metadata()}), &marks) {
                self.patch_child(unmarked, marks.clone()).await?;
            }
        }
        let waiting_in = || blocked.iter().map(|(member, _)| member).chain(old.iter().map(|old| &old.place.member));
        places.retain(|placed| waiting_in().any(|member| *member == placed.place.member));
        places.push(target);
        self.record(home, &places).await?;
        let state = match (duplicates.first(), blocked.first(), old.first()) {
            (Some(first), ..) => {
                let (count, place) = (duplicates.len(), &first.place);
                let message = format!("{count} more object(s) claim to be its child, such as {place}; all go with it");
                State::Failing(Problem { reason: "Duplicates", message, permission: None })
            }
            (_, Some((member, blocked)), _) => blocked_state(member, blocked),
            (.., Some(old)) => State::Pending(format!("the old child {} is being deleted", old.place)),
            _ => State::Synced,
        };
        Ok((Some(state), if old.is_empty() { Outcome::Done } else { self.recheck() }))
    }
}
