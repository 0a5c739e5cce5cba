//! The task behind a site: it finds the kind, watches it, and says whether the site can be used.
//!
//! Watches start afresh each time a member is reached, so nothing seen before an outage counts after it.

use std::{
    convert::Infallible,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use tokio::sync::Notify;

use super::{
    Run,
    sites::{Access, Blocked, Role, Site},
};
use crate::{
    api::{Kind, capi, non_empty},
    clusters::{ConnectionState, Link, read_identity},
    rules::{
        child_sync::marks::{self, Place, cluster_name},
        selector::Selector,
    },
    runtime::{ApiError, Backoff, Change, Client, Watch, WatchEvent, WatchSpec, access::Right},
};

const RETRY: Backoff = Backoff { first: Duration::from_millis(250), cap: Duration::from_secs(15) };

pub struct Connection {
    /// Empty for the hub.
    pub member: String,
    pub client: Client,
    pub identity: Option<String>,
    /// The selected parents, or this ChildSync's children.
    pub objects: Watch,
    /// For parents, also those that are not selected, since they may carry our finalizer. Only their metadata.
    pub everything: Watch,
    link: Option<Link>,
}

impl Connection {
    pub fn kind(&self) -> &Kind {
        self.objects.kind()
    }

    /// Has the link probed, after a call that may have met an outage.
    pub fn request_probe(&self) {
        self.link.iter().for_each(Link::request_probe);
    }
}

/// A missing right as the status lists it.
pub fn permission(member: &str, user: Option<&str>, right: &Right) -> String {
    let user = user.map(|user| format!(", for user {user}")).unwrap_or_default();
    format!("in {}{user}: {}", cluster_name(member), right.rule())
}

pub async fn keep(run: Arc<Run>, site: Arc<Site>) {
    let keeper = Keeper { run, site };
    let Some(kubeconfig) = &keeper.site.kubeconfig else {
        keeper.serve(&keeper.run.context.hub, None, None).await;
        return;
    };
    let (link, changed) = (keeper.run.context.pool.link(kubeconfig), Arc::new(Notify::new()));
    let notify = changed.clone();
    let _subscription = link.on_change(move || notify.notify_one());
    loop {
        let serving = async {
            match link.state() {
                ConnectionState::Connecting => keeper.publish(Err(Blocked::Starting)),
                ConnectionState::Down(cause) => keeper.publish(Err(Blocked::Down(cause.to_string()))),
                ConnectionState::Up(reached) => {
                    keeper.publish(Err(Blocked::Starting));
                    keeper.serve(&reached.client, Some(&link), reached.identity).await;
                }
            }
            std::future::pending().await
        };
        tokio::select! { () = changed.notified() => {}, () = serving => {} }
    }
}

struct Keeper {
    run: Arc<Run>,
    site: Arc<Site>,
}

impl Keeper {
    fn publish(&self, access: Access) {
        let earlier = std::mem::replace(&mut *self.site.access.lock(), access.clone());
        if earlier.err() != access.err() {
            self.run.wake(&self.site.member);
        }
    }

    async fn serve(&self, client: &Client, link: Option<&Link>, identity: Option<String>) -> Infallible {
        let mut failures = 0_u32;
        loop {
            let Err(error) = self.follow(client, link, identity.clone()).await;
            link.filter(|_| error.suggests_outage()).inspect(|link| link.request_probe());
            self.publish(Err(blocked_by(&error, Vec::new())));
            tokio::time::sleep(RETRY.delay(failures)).await;
            failures = failures.saturating_add(1);
        }
    }

    /// Ends only if it cannot begin, or the kind goes.
    async fn follow(
        &self,
        client: &Client,
        link: Option<&Link>,
        identity: Option<String>,
    ) -> Result<Infallible, ApiError> {
        let identity = if link.is_some() { identity } else { read_identity(client).await? };
        let (objects, everything) = self.watches(client).await?;
        let (member, link) = (self.site.member.clone(), link.cloned());
        let connection = Arc::new(Connection { member, client: client.clone(), identity, objects, everything, link });
        let watches = [&connection.objects, &connection.everything];
        let health_changed = Arc::new(Notify::new());
        let _subscriptions = watches.map(|watch| {
            let (notify, run, site) = (health_changed.clone(), self.run.clone(), self.site.clone());
            let health = watch.on_event(move |event| {
                if !matches!(event, WatchEvent::Changed(_)) {
                    notify.notify_one();
                }
            });
            (health, watch.on_change(move |change| notice(&run, &site, change)))
        });
        loop {
            match watches.iter().find_map(|watch| watch.error()) {
                Some(error) if error.is_unknown_kind() => {
                    client.forget_kind(connection.kind());
                    return Err(error);
                }
                Some(error) => self.publish(Err(self.explain(&connection, &error).await)),
                None if watches.iter().all(|watch| watch.is_listed()) => {
                    self.check_hub_parents(&connection).await?;
                    // A list is in the copy before it is announced, and a pass must not run in between.
                    for object in connection.objects.all() {
                        notice(&self.run, &self.site, &Change { key: object.key(), old: None, new: Some(object) });
                    }
                    self.publish(Ok(connection.clone()));
                }
                None => {}
            }
            health_changed.notified().await;
        }
    }

    /// Admission must not add a finalizer that we could not take off.
    async fn check_hub_parents(&self, connection: &Connection) -> Result<(), ApiError> {
        let is_hub_parents = self.site.role == Role::Parents && self.site.member.is_empty();
        let patch = Right::new("patch", connection.kind(), non_empty(&self.run.rule.spec.parent.namespace));
        let mut failures = 0_u32;
        while is_hub_parents && !self.run.ledger.holds_parents_in("") {
            if connection.client.missing_rights(None, vec![patch.clone()]).await?.is_empty() {
                self.run.ledger.holds_hub_parents.store(true, Ordering::Relaxed);
                break;
            }
            self.publish(Err(Blocked::Refused(
                format!("hubtender may not {patch}"),
                vec![permission("", None, &patch)],
            )));
            tokio::time::sleep(RETRY.delay(failures)).await;
            failures = failures.saturating_add(1);
        }
        Ok(())
    }

    async fn watches(&self, client: &Client) -> Result<(Watch, Watch), ApiError> {
        let (parent, child) = (&self.run.rule.spec.parent, &self.run.rule.spec.child);
        if self.site.role == Role::Children {
            let all = WatchSpec::all(client.discover(child.api_version(), child.kind()).await?);
            let ours =
                client.watch(WatchSpec { labels: Selector::with_label(marks::SYNC, &self.run.rule.name), ..all });
            return Ok((ours.clone(), ours));
        }
        let kind = client.discover(&parent.api_version, &parent.kind).await?;
        let namespace = if kind.namespaced { parent.namespace.as_str() } else { "" };
        let all = WatchSpec::all(kind).in_namespace(namespace);
        let selected = client.watch(WatchSpec { labels: parent.selector.clone(), ..all.clone() });
        let everything = if parent.selector.is_empty() { selected.clone() } else { client.watch(all.metadata_only()) };
        Ok((selected, everything))
    }

    async fn explain(&self, connection: &Connection, error: &ApiError) -> Blocked {
        if error.code() != Some(403) {
            connection.request_probe();
            return blocked_by(error, Vec::new());
        }
        let spec = &self.run.rule.spec;
        let (verbs, namespace): (&[_], _) = match self.site.role {
            Role::Parents => (&["get", "list", "watch", "patch"], spec.parent.namespace.as_str()),
            Role::Children if spec.child.impersonate.is_some() => (&["get", "list", "watch"], ""),
            Role::Children => (&["get", "list", "watch", "create", "patch", "delete"], ""),
        };
        let rights = verbs.iter().map(|verb| Right::new(verb, connection.kind(), non_empty(namespace))).collect();
        let missing = connection.client.missing_rights(None, rights).await.unwrap_or_default();
        blocked_by(error, missing.iter().map(|right| permission(&self.site.member, None, right)).collect())
    }
}

fn blocked_by(error: &ApiError, missing: Vec<String>) -> Blocked {
    match error {
        error if error.is_unknown_kind() => Blocked::UnknownKind(error.to_string()),
        error if error.suggests_outage() => Blocked::Down(error.to_string()),
        error => Blocked::Refused(error.to_string(), missing),
    }
}

fn notice(run: &Run, site: &Site, change: &Change) {
    let here = Place::new(&site.member, change.key.clone());
    if site.role == Role::Children {
        for parent in change.states().filter_map(|child| run.rule.parent_of(&child.metadata)) {
            run.ledger.sight(&parent, here.clone());
            run.enqueue(parent);
        }
        return;
    }
    let is_held = change.states().any(|parent| run.rule.holds(&parent.metadata));
    let is_selected = change.states().any(|parent| run.rule.spec.parent.selector.matches(&parent.metadata.labels));
    if !is_held && !is_selected {
        return;
    }
    for parent in change.states().map(|parent| &parent.metadata) {
        let is_going = parent.is_deleting() || capi::is_moving(parent) || change.new.is_none();
        if is_going && marks::keeps_children(parent) {
            run.ledger.keeping.lock().insert(here.clone(), parent.uid.clone());
        }
    }
    let last = change.old.as_ref().filter(|_| change.new.is_none()).map(|parent| &parent.metadata);
    let vanished = last.filter(|parent| is_held && !parent.is_deleting()).map(|parent| &parent.uid);
    run.ledger.with(&here, |record| record.note_parent(vanished));
    if is_held && !site.member.is_empty() {
        run.ledger.parent_members.lock().insert(site.member.clone());
    }
    run.enqueue(here);
}
