//! One pass over one parent: the way in, the calls that every step shares, and the report at the end.

use std::{convert::Infallible, sync::Arc};

use serde_json::{Value, json};

use super::{
    Run,
    connection::{Connection, permission},
    ledger::{Problem, State},
    sites::{Blocked, Role, Turn},
};
use crate::{
    api::{Metadata, Object, non_empty},
    clusters::read_identity,
    rules::child_sync::{
        Rule,
        decisions::{Decisions, Parent},
        marks::{self, Place, cluster_name},
        plan::Found,
        wants_child,
    },
    runtime::{ApiError, Client, Outcome, access::Right, events::Severity},
};

/// Two names, so that applying a child that is itself a parent cannot drop what was written to it as a parent.
const PARENT_WRITER: &str = "hubtender-parent";
const CHILD_WRITER: &str = "hubtender-child";

/// How a pass ends: the parent's state, `None` to forget it, and when to come back.
pub type Ending = (Option<State>, Outcome);

/// Why a pass ends early.
pub enum Stop {
    Blocked(String, Blocked),
    /// Something changed under it.
    Raced,
    /// The same parent and spec would fail again.
    Unfit(Problem),
    Failed(Problem),
}

impl Stop {
    pub fn unfit(reason: &'static str, message: impl ToString) -> Self {
        Self::Unfit(Problem { reason, message: message.to_string(), permission: None })
    }
}

pub struct Pass {
    pub run: Arc<Run>,
    /// Where the parent is, or was.
    pub at: Place,
    pub parent: Option<Arc<Object>>,
    pub wrote: bool,
    home: Option<Arc<Connection>>,
    reached: Vec<(Role, Arc<Connection>, Turn)>,
}

pub async fn run(run: Arc<Run>, at: Place) -> Result<Outcome, Infallible> {
    if let Some(wait) = run.ledger.with(&at, |record| record.throttle()) {
        return Ok(Outcome::After(wait));
    }
    let mut pass = Pass { run, at, parent: None, wrote: false, home: None, reached: Vec::new() };
    let (state, outcome) = match Box::pin(pass.attend()).await {
        Ok(ending) => ending,
        Err(Stop::Blocked(_, Blocked::Busy | Blocked::Starting)) => return Ok(Outcome::Done),
        Err(Stop::Raced) => return Ok(Outcome::Retry),
        Err(Stop::Blocked(member, blocked)) => (Some(blocked_state(&member, &blocked)), Outcome::Done),
        Err(Stop::Unfit(problem)) => (Some(State::Failing(problem)), Outcome::Done),
        Err(Stop::Failed(problem)) => (Some(State::Failing(problem)), Outcome::Retry),
    };
    pass.report(state);
    Ok(outcome)
}

pub fn blocked_state(member: &str, blocked: &Blocked) -> State {
    let message = format!("{}: {blocked}", cluster_name(member));
    let reason = match blocked {
        Blocked::Excluded => "MemberNotAllowed",
        Blocked::UnknownKind(_) => "UnknownKind",
        Blocked::Refused(..) => "WatchRefused",
        _ => return State::Pending(message),
    };
    State::Failing(Problem { reason, message, permission: None })
}

impl Pass {
    pub fn rule(&self) -> &Rule {
        &self.run.rule
    }

    async fn attend(&mut self) -> Result<Ending, Stop> {
        let home = match self.reach(Role::Parents, &self.at.member.clone()) {
            Err(Stop::Blocked(_, Blocked::Absent | Blocked::Excluded)) => return Ok(self.stranded()),
            home => self.home.insert(home?).clone(),
        };
        let key = self.at.key();
        self.parent = home.objects.get(&key);
        if self.parent.is_none() {
            let is_held = home.everything.get(&key).is_some_and(|parent| self.rule().holds(&parent.metadata));
            if is_held || !self.sightings().0.is_empty() {
                // A reference can give a namespace to a cluster-scoped parent, and the read would ignore it.
                self.parent = self.read(&home, &self.at).await?.filter(|parent| parent.key() == key);
            }
        }
        let only_releases = self.run.decisions.is_none() || self.run.excludes(&self.at.member);
        match self.parent.clone() {
            Some(parent) if only_releases && self.rule().holds(&parent.metadata) => self.release(&home).await,
            _ if only_releases => Ok((None, Outcome::Done)),
            Some(parent) if wants_child(&self.rule().spec, &parent.metadata) => self.serve(&home).await,
            Some(parent) if self.rule().holds(&parent.metadata) => self.see_off(&home).await,
            _ => self.review_orphans(&home).await,
        }
    }

    /// The children of a parent whose cluster is out of our reach are reported, and never touched.
    fn stranded(&self) -> Ending {
        let places: Vec<_> = self.sightings().0.into_iter().map(|child| child.place).collect();
        self.note_interest(&self.at.member);
        ((!places.is_empty()).then_some(State::Orphaned(places)), Outcome::Done)
    }

    fn report(&self, state: Option<State>) {
        if let Some(State::Failing(problem)) = &state {
            self.event(Severity::Warning, problem.reason, &problem.message);
        }
        let ledger = &self.run.ledger;
        match state {
            Some(state) => ledger.with(&self.at, |record| {
                if self.wrote {
                    record.count_writing_pass();
                }
                if !matches!(state, State::Orphaned(_)) {
                    record.orphaned_since = None;
                }
                record.state = state;
            }),
            None => drop(ledger.records.lock().remove(&self.at)),
        }
        self.run.report_soon();
    }

    /// An Event on the parent if it is on the hub, else on the ChildSync.
    pub fn event(&self, severity: Severity, reason: &str, message: &str) {
        let (events, rule) = (&self.run.context.events, self.rule());
        match self.parent.as_ref().zip(self.home.as_ref()).filter(|_| self.at.member.is_empty()) {
            Some((parent, home)) => {
                let message = format!("ChildSync {}: {message}", rule.name);
                events.publish(home.kind(), &parent.metadata, severity, reason, &message);
            }
            None => {
                let message = format!("{} {}: {message}", rule.spec.parent.kind, self.at);
                events.publish(self.run.syncs.kind(), &self.run.sync.metadata, severity, reason, &message);
            }
        }
    }

    fn note_interest(&self, member: &str) {
        self.run.ledger.with(&self.at, |record| {
            if !record.clusters.iter().any(|asked| asked == member) {
                // A parent can name any number of clusters over time.
                record.clusters.drain(..record.clusters.len().saturating_sub(63));
                record.clusters.push(member.into());
            }
        });
    }

    /// A cluster to call. Whatever the answer, the parent is queued again when it changes.
    pub fn reach(&mut self, role: Role, member: &str) -> Result<Arc<Connection>, Stop> {
        if let Some((_, known, _)) = self.reached.iter().find(|(it, known, _)| *it == role && known.member == member) {
            return Ok(known.clone());
        }
        self.note_interest(member);
        let blocked = |blocked| Stop::Blocked(member.into(), blocked);
        let site = self.run.site(role, member).map_err(blocked)?;
        let connection = site.access.lock().clone().map_err(blocked)?;
        self.reached.push((role, connection.clone(), site.take_turn(&self.at, &self.run.queue).map_err(blocked)?));
        Ok(connection)
    }

    /// The children that the watches hold, each once, and the places of those in clusters that cannot be seen now.
    pub fn sightings(&self) -> (Vec<Found>, Vec<Place>) {
        let (mut found, mut hidden) = (Vec::<Found>::new(), Vec::new());
        let mut sightings = self.run.ledger.sightings.lock();
        let Some(places) = sightings.get_mut(&self.at) else { return (found, hidden) };
        places.retain(|place| match self.run.sites.access(Role::Children, &place.member) {
            Some(Ok(site)) => {
                let is_ours = |child: &Arc<Object>| self.rule().parent_of(&child.metadata).as_ref() == Some(&self.at);
                let child = site.objects.get(&place.key()).filter(is_ours);
                child.map(|child| found.push(Found::new(&place.member, child))).is_some()
            }
            Some(Err(_)) => {
                self.note_interest(&place.member);
                hidden.push(place.clone());
                true
            }
            None => false,
        });
        if places.is_empty() {
            sightings.remove(&self.at);
        }
        (found, hidden)
    }

    pub fn parent(&self) -> Result<Arc<Object>, Stop> {
        self.parent.clone().ok_or(Stop::Raced)
    }

    pub async fn read(&self, site: &Connection, place: &Place) -> Result<Option<Arc<Object>>, Stop> {
        match site.client.get(site.kind(), &place.key()).await {
            // Nothing can exist under such a name.
            Err(ApiError::BadName(_)) => Ok(None),
            read => read.map(|object| object.map(Arc::new)).map_err(|e| self.failure(site, None, "get", place, e)),
        }
    }

    /// Makes sure with live reads that the parent is as this pass has seen it, or is missing from the same cluster.
    pub async fn confirm_parent(&self, home: &Connection) -> Result<(), Stop> {
        let version = |parent: &Option<Arc<Object>>| parent.as_ref().map(|it| it.metadata.resource_version.clone());
        if version(&self.read(home, &self.at).await?) != version(&self.parent) {
            return Err(Stop::Raced);
        }
        // A member can be rebuilt between two probes of its link.
        let may_be_rebuilt = self.parent.is_none() && !home.member.is_empty();
        if may_be_rebuilt && read_identity(&home.client).await.as_ref() != Ok(&home.identity) {
            home.request_probe();
            return Err(Stop::Raced);
        }
        Ok(())
    }

    /// Takes a decision about the parent, off the async threads.
    pub async fn ask<T: Send + 'static>(
        &self,
        home: &Connection,
        question: impl FnOnce(&Rule, &dyn Decisions, Parent<'_>) -> Result<T, String> + Send + 'static,
    ) -> Result<T, Stop> {
        let (run, parent, kind, cluster) = (self.run.clone(), self.parent()?, home.kind().clone(), home.member.clone());
        let decisions = run.decisions.clone().ok_or(Stop::Raced)?;
        let _thread = self.run.deciding.acquire().await;
        let asking = move || question(&run.rule, &*decisions, Parent::new(&parent.to_value(&kind), &cluster));
        let answer = tokio::task::spawn_blocking(asking).await.unwrap_or_else(|_| Err("the decision panicked".into()));
        answer.map_err(|message| Stop::unfit("ExpressionFailed", message))
    }

    /// A merge patch that fails if the parent has changed since this pass saw it.
    pub async fn patch_parent(&mut self, home: &Connection, patch: Value) -> Result<(), Stop> {
        let (client, parent) = (home.client.with_field_manager(PARENT_WRITER), self.parent()?);
        let written = client.patch(home.kind(), &parent.metadata, patch).await;
        self.take_parent(home, written.map_err(|error| self.failure(home, None, "patch", &self.at, error))?);
        Ok(())
    }

    pub async fn patch_parent_status(&mut self, home: &Connection, status: &Value) -> Result<(), Stop> {
        let (client, parent) = (home.client.with_field_manager(PARENT_WRITER), self.parent()?);
        match client.patch_status(home.kind(), &parent.metadata, status.clone()).await {
            // The kind has no status subresource.
            Err(error) if error.code() == Some(404) => return self.patch_parent(home, json!({"status": status})).await,
            Err(error) => return Err(self.failure(home, None, "patch/status", &self.at, error)),
            Ok(written) => self.take_parent(home, written),
        }
        Ok(())
    }

    fn take_parent(&mut self, home: &Connection, written: Object) {
        (self.parent, self.wrote) = (Some(Arc::new(written.clone())), true);
        home.objects.record_write(written);
    }

    /// Takes our finalizer and placement off the parent.
    pub async fn release(&mut self, home: &Connection) -> Result<Ending, Stop> {
        let mut patch = self.parent()?.metadata.removing_finalizer(&self.rule().finalizer);
        patch["metadata"]["annotations"] = json!({marks::placement_key(&self.rule().name): null});
        self.patch_parent(home, patch).await?;
        // A replica that lags behind the ChildSync puts both back at admission, and then no change is announced.
        if self.rule().holds(&self.parent()?.metadata) { Err(Stop::Raced) } else { Ok((None, Outcome::Done)) }
    }

    /// Writes a child, as the user that the ChildSync names.
    pub async fn write_child<T, F: Future<Output = Result<T, ApiError>>>(
        &mut self,
        site: &Connection,
        verb: &'static str,
        place: &Place,
        write: impl FnOnce(Client) -> F,
    ) -> Result<T, Stop> {
        let user = self.rule().writer(&self.at.member).map_err(|cause| Stop::unfit("ExpressionFailed", cause))?;
        self.wrote = true;
        let written = write(site.client.with_field_manager(CHILD_WRITER).impersonating(user.as_deref())).await;
        written.map_err(|error| self.failure(site, user.as_deref(), verb, place, error))
    }

    pub async fn patch_child(&mut self, child: &Found, patch: Value) -> Result<Arc<Object>, Stop> {
        let site = &self.reach(Role::Children, &child.place.member)?;
        let write = |client: Client| async move { client.patch(site.kind(), child.metadata(), patch).await };
        let written = self.write_child(site, "patch", &child.place, write).await?;
        site.objects.record_write(written.clone());
        Ok(Arc::new(written))
    }

    /// Deletes exactly the object whose marks were seen, once a live read has borne out the parent.
    pub async fn delete_child(&mut self, home: &Connection, child: &Found) -> Result<(), Stop> {
        let seen: &Metadata = child.metadata();
        if seen.is_deleting() {
            return Ok(());
        }
        let site = &self.reach(Role::Children, &child.place.member)?;
        self.confirm_parent(home).await?;
        self.write_child(site, "delete", &child.place, |client| async move { client.delete(site.kind(), seen).await })
            .await
    }

    /// `call` is a verb, with `/status` if that subresource was meant.
    pub fn failure(
        &self,
        site: &Connection,
        user: Option<&str>,
        call: &'static str,
        place: &Place,
        error: ApiError,
    ) -> Stop {
        if error.is_stale_write(&place.name) {
            return Stop::Raced;
        }
        if error.suggests_outage() {
            site.request_probe();
        }
        let (asked, text) = (call.trim_end_matches("/status"), error.to_string());
        let is_denied = |verb: &&str| error.code() == Some(403) && text.contains(&format!(" cannot {verb} resource "));
        // Patching a child also reads it, and may replace it.
        let denied = [asked, "get", "update"].into_iter().find(is_denied);
        let verb = denied.unwrap_or(asked);
        let mut right = Right::new(verb, site.kind(), non_empty(&place.namespace));
        right.resource += &call[asked.len()..];
        let permission = if text.contains("cannot impersonate") {
            let right = Right { verb: "impersonate", group: String::new(), resource: "users".into(), ..right };
            Some(permission(&site.member, None, &right))
        } else {
            denied.map(|_| permission(&site.member, user, &right))
        };
        let error = if self.rule().handles_secrets() { error.without_values() } else { error };
        let reason = if permission.is_some() { "MissingPermissions" } else { "RequestFailed" };
        Stop::Failed(Problem {
            reason,
            message: format!("cannot {verb} {} {place}: {error}", site.kind().kind),
            permission,
        })
    }
}
