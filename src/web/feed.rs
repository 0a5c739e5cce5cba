//! Keeps what the pages show in step with the hub, and notices when it no longer is.
//!
//! A watch cannot tell a quiet hub from a silent one, so the hub is probed as well. After an outage the watches begin
//! again, since one on a dead connection would look healthy for minutes.

use std::{convert::Infallible, sync::Arc, time::Duration};

use jiff::{SignedDuration, Timestamp};
use serde::de::IgnoredAny;
use tokio::{
    sync::{Notify, watch::Sender},
    time::{Instant, sleep, timeout},
};

use super::{
    event_watches::EventWatches,
    settings::Settings,
    shown::{Board, Leader, Shown},
    viewer::Viewer,
};
use crate::{
    runtime::{ApiError, Client, Watch, blocking::BLOCKING},
    view::{
        Error,
        fleet::{Queries, Resource, leader_warning},
    },
};

const TICK: Duration = Duration::from_secs(1);
const PROBE_INTERVAL: Duration = Duration::from_secs(2);
const PROBE_TIMEOUT: Duration = Duration::from_secs(4);
/// With a longer gap between two probes, this machine has slept.
const LONGEST_GAP: SignedDuration = SignedDuration::from_secs(15);
/// Changes that arrive within this time are drawn together.
const COALESCE: Duration = Duration::from_millis(100);
/// Deadlines pass without any change on the hub.
const REDRAW: Duration = Duration::from_secs(20);
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(10);

pub struct Feed<'a> {
    pub settings: &'a Settings,
    pub events: &'a EventWatches,
    pub shown: Sender<Shown>,
}

impl Feed<'_> {
    pub async fn run(&self) -> Infallible {
        let follow = async {
            loop {
                let _ = self.shown.subscribe().wait_for(|shown| shown.outage.is_none()).await;
                if let Err(error) = self.follow().await {
                    self.set(|shown| &mut shown.failure, Some(error.to_string()));
                    sleep(TICK).await;
                }
            }
        };
        tokio::select! {
            never = follow => never,
            never = self.probe() => never,
            never = self.announce_events() => never,
        }
    }

    async fn announce_events(&self) -> Infallible {
        loop {
            if timeout(TICK, self.events.changed.notified()).await.is_ok() {
                self.update(|shown| {
                    shown.event_changes += 1;
                    true
                });
                sleep(TICK / 4).await;
            }
            self.events.end_unused();
        }
    }

    fn update(&self, change: impl FnOnce(&mut Shown) -> bool) {
        self.shown.send_if_modified(|shown| {
            let is_changed = change(shown);
            shown.version += u64::from(is_changed);
            shown.stale_since = shown.staleness().map(|_| shown.stale_since.unwrap_or_else(Timestamp::now));
            is_changed
        });
    }

    fn set<T: Clone + PartialEq>(&self, field: fn(&mut Shown) -> &mut T, value: T) {
        self.update(|shown| std::mem::replace(field(shown), value.clone()) != value);
    }

    async fn probe(&self) -> Infallible {
        let mut last = Timestamp::now();
        loop {
            let outage = ask_ready(&self.settings.hub).await.err().map(|error| error.to_string());
            let now = Timestamp::now();
            let has_slept = now.duration_since(std::mem::replace(&mut last, now)) > LONGEST_GAP;
            self.update(|shown| {
                let is_lost = has_slept || (outage.is_some() && shown.outage.is_none());
                shown.outages += u64::from(is_lost);
                std::mem::replace(&mut shown.outage, outage.clone()) != outage || is_lost
            });
            sleep(PROBE_INTERVAL).await;
        }
    }

    /// Returns when the watches must begin again.
    async fn follow(&self) -> Result<(), Error> {
        let outages = self.shown.borrow().outages;
        self.events.end_all();
        let viewer = Viewer::read(self.settings).await?;
        let queries = self.discover(&viewer).await?;
        let watches = queries.watch(&self.settings.hub);
        let other_kinds = async {
            loop {
                sleep(DISCOVERY_INTERVAL).await;
                let removed = watches.iter().filter(|(_, it)| it.error().is_some_and(|error| error.is_unknown_kind()));
                removed.for_each(|(_, watch)| self.settings.hub.forget_kind(watch.kind()));
                if self.discover(&viewer).await.is_ok_and(|now| now != queries) {
                    break;
                }
            }
        };
        tokio::select! {
            () = self.draw(&viewer, &queries, &watches, outages) => {}
            () = other_kinds => {}
        }
        Ok(())
    }

    async fn discover(&self, viewer: &Viewer) -> Result<Queries, Error> {
        let Settings { hub, installation, .. } = self.settings;
        Ok(Queries::discover(hub, viewer.namespace.as_deref()).await?.of_installation(installation))
    }

    /// Makes a board for each change. Returns once the hub has been lost and is back.
    async fn draw(&self, viewer: &Viewer, queries: &Queries, watches: &[(Resource, Watch)], outages: u64) {
        let changed = Arc::new(Notify::new());
        // A Lease changes every few seconds, which is not worth a board.
        let subscribe = |(resource, watch): &(Resource, Watch)| {
            let changed = changed.clone();
            (*resource != Resource::Leases).then(|| watch.on_event(move |_| changed.notify_one()))
        };
        let _subscriptions: Vec<_> = watches.iter().map(subscribe).collect();
        let mut drawn: Option<Instant> = None;
        loop {
            let is_changed = timeout(if drawn.is_some() { TICK } else { COALESCE }, changed.notified()).await.is_ok();
            sleep(COALESCE).await;
            let (started, failure) = (Instant::now(), failure(watches));
            let is_due = is_changed || drawn.is_none_or(|drawn| drawn.elapsed() > REDRAW);
            if let Some(snapshot) = is_due.then(|| queries.read_watches(watches)).flatten() {
                // A kind that could not be listed again would look as if its objects were gone.
                let is_partial =
                    failure.is_some() && watches.iter().any(|(it, watch)| !watch.is_listed() && self.has_listed(*it));
                let board =
                    if is_partial { None } else { Some(BLOCKING.run(|| Board::of(snapshot, Timestamp::now())).await) };
                self.update(|shown| {
                    shown.board = board.map(Arc::new).or(shown.board.take());
                    (shown.viewer, shown.failure, shown.watched_since) = (viewer.clone(), failure, outages);
                    shown.leader = leader(watches);
                    true
                });
                drawn = Some(Instant::now());
                // A large fleet that keeps changing must leave time for the pages.
                sleep(started.elapsed().min(TICK / 4)).await;
            }
            if drawn.is_some() {
                self.set(|shown| &mut shown.leader, leader(watches));
                let shown = self.shown.borrow();
                if shown.outages != outages && shown.outage.is_none() {
                    return;
                }
            }
        }
    }

    fn has_listed(&self, resource: Resource) -> bool {
        self.shown.borrow().board.as_ref().is_some_and(|board| board.snapshot.kind(resource).is_some())
    }
}

/// Readiness covers etcd, without which an API server's watches only go quiet.
async fn ask_ready(hub: &Client) -> Result<(), ApiError> {
    match timeout(PROBE_TIMEOUT, hub.get_path::<IgnoredAny>("/readyz".into())).await {
        Err(_) => Err(ApiError::Timeout(PROBE_TIMEOUT.as_secs())),
        // The answer is the word "ok".
        Ok(Ok(_) | Err(ApiError::Undecodable)) => Ok(()),
        Ok(Err(error)) if matches!(error.code(), Some(403 | 404)) && !error.is_unauthenticated() => Ok(()),
        Ok(Err(error)) => Err(error),
    }
}

/// A kind that the user could never list is missing from the pages, and not out of date.
fn failure(watches: &[(Resource, Watch)]) -> Option<String> {
    watches.iter().filter(|(resource, _)| !resource.is_optional()).find_map(|(_, watch)| {
        let error = watch.error().filter(|error| watch.is_listed() || error.code() != Some(403))?;
        Some(format!("cannot watch {}: {error}", watch.kind()))
    })
}

fn leader(watches: &[(Resource, Watch)]) -> Leader {
    let is_usable =
        |(it, watch): &&(Resource, Watch)| *it == Resource::Leases && watch.is_listed() && watch.error().is_none();
    match watches.iter().find(is_usable).map(|(_, watch)| watch.all()) {
        None => Leader::Unknown,
        Some(leases) if leases.is_empty() => Leader::NoLease,
        Some(leases) if leader_warning(&leases, Timestamp::now()).is_some() => Leader::Absent,
        Some(_) => Leader::Present,
    }
}
