//! Picks one replica to work, through a Lease.
//!
//! No decision reads another machine's clock. A candidate waits out the Lease on its own monotonic clock, from when it
//! saw the record change; the leader stops a third of that time earlier, counted from when it sent its last accepted
//! renewal. Every write is conditional. Nobody leads while the Lease carries [`UNINSTALLED`].

use std::{
    convert::Infallible,
    sync::{Arc, LazyLock},
    time::Duration,
};

use k8s_openapi::api::coordination::v1::Lease;
use prometheus_client::metrics::gauge::Gauge;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout, timeout_at},
};

use super::{
    ApiError, Client, Watch, WatchSpec,
    listeners::Subscription,
    metrics::{self, GaugeGuard},
};
use crate::api::{
    Key, Kind, Object,
    marks::{FORMAT, UNINSTALLED},
};

const RETRY: Duration = Duration::from_millis(500);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(8);

static LEADER: LazyLock<Gauge> =
    LazyLock::new(|| metrics::register("leader", "1 while this replica runs the controllers"));

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Record {
    holder_identity: String,
    lease_duration_seconds: u32,
    lease_transitions: i32,
}

impl Record {
    fn of(lease: &Object) -> Self {
        lease.spec().unwrap_or_default()
    }

    fn duration(&self) -> Duration {
        Duration::from_secs(self.lease_duration_seconds.into())
    }
}

/// What a candidate has seen of the Lease.
#[derive(Default)]
struct Sighting {
    version: String,
    /// Until when another replica may be working.
    taken_until: Option<Instant>,
}

impl Sighting {
    fn update(&mut self, lease: Option<&Object>, identity: &str, now: Instant) {
        // A deleted Lease changes nothing: its holder has yet to notice.
        let Some(lease) = lease.filter(|lease| lease.metadata.resource_version != self.version) else { return };
        let record = Record::of(lease);
        let is_taken = !record.holder_identity.is_empty() && record.holder_identity != identity;
        self.version.clone_from(&lease.metadata.resource_version);
        self.taken_until = is_taken.then(|| now + record.duration());
    }
}

/// The watched Lease.
struct Observer {
    watch: Watch,
    changed: Arc<Notify>,
    _subscription: Subscription,
}

impl Observer {
    async fn start(hub: &Client, key: &Key) -> Self {
        let (watch, changed) = (hub.watch(WatchSpec::one(Kind::of::<Lease>(), key)), Arc::new(Notify::new()));
        let notify = changed.clone();
        let subscription = watch.on_event(move |_| notify.notify_one());
        watch.listed().await;
        Self { watch, changed, _subscription: subscription }
    }

    async fn until_uninstalled_is(&self, key: &Key, wanted: bool) {
        while self.watch.get(key).is_some_and(|lease| is_uninstalled(&lease)) != wanted {
            self.changed.notified().await;
        }
    }
}

pub fn is_uninstalled(lease: &Object) -> bool {
    lease.metadata.annotations.contains_key(UNINSTALLED)
}

/// Who seems to lead, for people to read. It compares two machines' clocks, so no election may rest on it.
pub fn apparent_leader(lease: &Object, now: jiff::Timestamp) -> Option<String> {
    const SKEW: Duration = Duration::from_secs(30);
    let record = Record::of(lease);
    let renewed: jiff::Timestamp = lease.spec::<Value>().ok()?["renewTime"].as_str()?.parse().ok()?;
    let is_fresh = renewed.checked_add(record.duration() + SKEW).is_ok_and(|until| now < until);
    Some(record.holder_identity).filter(|holder| is_fresh && !holder.is_empty())
}

pub struct Election {
    hub: Client,
    key: Key,
    identity: String,
    /// `None` holds no election: this replica leads until it is uninstalled.
    duration: Option<Duration>,
    has_other_leader: watch::Sender<bool>,
}

impl Election {
    pub fn new(hub: &Client, key: Key, duration: Option<Duration>) -> Self {
        LazyLock::force(&LEADER);
        // The random part tells a restarted container from the one before it.
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "hubtender".into());
        let identity = format!("{host}_{:016x}", fastrand::u64(..));
        Self { hub: hub.clone(), key, identity, duration, has_other_leader: watch::Sender::default() }
    }

    /// Runs `work` during each term as leader, and drops it when the term ends.
    pub async fn lead<F: Future<Output = ()>>(&self, work: impl Fn() -> F) -> Infallible {
        let observer = Observer::start(&self.hub, &self.key).await;
        loop {
            let term = self.acquire(&observer).await;
            let holding = async {
                match term {
                    Some((lease, sent)) => self.hold(lease, sent).await,
                    None => std::future::pending().await,
                }
            };
            let working = async {
                let _leading = GaugeGuard::new(LEADER.clone());
                tracing::info!(identity = self.identity, "leading");
                work().await;
                std::future::pending().await
            };
            let reason = tokio::select! {
                biased;
                () = observer.until_uninstalled_is(&self.key, true) => "hubtender is being uninstalled",
                reason = holding => reason,
                never = working => never,
            };
            tracing::warn!(reason, "stopped leading");
            self.release().await;
        }
    }

    /// Waits until another replica is seen to hold the Lease.
    pub async fn other_leader_observed(&self) {
        let _ = self.has_other_leader.subscribe().wait_for(|has_other_leader| *has_other_leader).await;
    }

    /// Lets another replica start at once. Call it only after [`Election::lead`] has been dropped.
    pub async fn release(&self) {
        if self.duration.is_none() {
            return;
        }
        let releasing = async {
            while let Some(lease) = self.read().await?.filter(|lease| self.holds(lease)) {
                match self
                    .hub
                    .patch(&Kind::of::<Lease>(), &lease.metadata, json!({"spec": {"holderIdentity": null}}))
                    .await
                {
                    Err(error) if error.is_conflict() => {}
                    result => return result.map(drop),
                }
            }
            Ok(())
        };
        let result = timeout(RELEASE_TIMEOUT, releasing).await;
        if let Err(error) = result.unwrap_or(Err(ApiError::Timeout(RELEASE_TIMEOUT.as_secs()))) {
            tracing::warn!(%error, "cannot release the Lease; it will expire");
        }
    }

    /// Returns the Lease as we wrote it, and when we sent it; nothing if there is no election.
    async fn acquire(&self, observer: &Observer) -> Option<(Object, Instant)> {
        let (mut sighting, mut last_error) = (Sighting::default(), None);
        loop {
            observer.until_uninstalled_is(&self.key, false).await;
            let duration = self.duration?;
            let (lease, now) = (observer.watch.get(&self.key), Instant::now());
            sighting.update(lease.as_deref(), &self.identity, now);
            if let Some(until) = sighting.taken_until.filter(|until| *until > now) {
                self.has_other_leader.send_replace(true);
                let _ = timeout_at(until, observer.changed.notified()).await;
                continue;
            }
            match self.claim(lease.as_deref(), duration).await {
                Ok(Some(written)) => return Some((written, now)),
                Ok(None) => {}
                Err(error) if error.is_conflict() || last_error.as_ref() == Some(&error) => {}
                Err(error) => tracing::warn!(error = %last_error.insert(error), "cannot take the Lease; retrying"),
            }
            let _ = timeout(RETRY, observer.changed.notified()).await;
        }
    }

    /// Renews until that fails for too long or the Lease is another's, and says which.
    async fn hold(&self, mut lease: Object, mut sent: Instant) -> &'static str {
        let duration = self.duration.unwrap_or_default();
        loop {
            let renewing = async {
                sleep(duration * 2 / 15).await;
                self.renew(&lease, duration).await
            };
            match timeout_at(sent + duration * 2 / 3, renewing).await {
                Ok(Some(renewed)) => (lease, sent) = renewed,
                Ok(None) => return "the Lease was taken away",
                Err(_) => return "the Lease could not be renewed in time",
            }
        }
    }

    async fn renew(&self, lease: &Object, duration: Duration) -> Option<(Object, Instant)> {
        let mut known = Some(lease.clone());
        loop {
            let sent = Instant::now();
            let error = match self.claim(known.as_ref(), duration).await {
                Ok(written) => return written.map(|written| (written, sent)),
                Err(error) => error,
            };
            if error.is_stale_write(&self.key.name) {
                match self.read().await {
                    Ok(Some(live)) if !self.holds(&live) => return None,
                    Ok(live) => {
                        known = live;
                        continue;
                    }
                    Err(_) => {}
                }
            }
            tracing::warn!(%error, "cannot renew the Lease; retrying");
            sleep(RETRY).await;
        }
    }

    /// Writes this replica in as the holder, unless the Lease has changed since it was `seen` or forbids leaders.
    async fn claim(&self, seen: Option<&Object>, duration: Duration) -> Result<Option<Object>, ApiError> {
        if seen.is_some_and(is_uninstalled) {
            return Ok(None);
        }
        let (kind, now) = (Kind::of::<Lease>(), jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%S%.6fZ").to_string());
        let seconds = duration.as_millis().div_ceil(1000);
        let mut spec = json!({"holderIdentity": self.identity, "leaseDurationSeconds": seconds, "renewTime": now});
        if !seen.is_some_and(|lease| self.holds(lease)) {
            spec["acquireTime"] = now.into();
            spec["leaseTransitions"] =
                seen.map_or(0, |lease| Record::of(lease).lease_transitions.saturating_add(1)).into();
        }
        let body = json!({"metadata": {"name": self.key.name}, "spec": spec});
        let writing = async {
            match seen {
                Some(lease) => self.hub.patch(&kind, &lease.metadata, body).await,
                None => self.hub.create_with_namespace(&kind, &self.key.namespace, &body).await,
            }
        };
        // Short enough that one lost request leaves time for another.
        let limit = duration / 3;
        timeout(limit, writing).await.unwrap_or(Err(ApiError::Timeout(limit.as_secs()))).map(Some)
    }

    fn holds(&self, lease: &Object) -> bool {
        Record::of(lease).holder_identity == self.identity
    }

    async fn read(&self) -> Result<Option<Object>, ApiError> {
        self.hub.get(&Kind::of::<Lease>(), &self.key).await
    }
}

/// Sets [`UNINSTALLED`] to `mark`, and waits until the leader has let go or its time has run out.
pub async fn stop_leaders(hub: &Client, key: &Key, mark: &str) -> Result<(), ApiError> {
    let kind = Kind::of::<Lease>();
    let body: Value = json!({"metadata": {"name": key.name, "annotations": {UNINSTALLED: mark, FORMAT: "1"}}});
    let marked = loop {
        let written = match hub.get::<Object>(&kind, key).await? {
            Some(lease) => hub.patch(&kind, &lease.metadata, body.clone()).await,
            None => hub.create(&kind, &key.namespace, &body).await,
        };
        match written {
            Err(error) if error.is_conflict() => {}
            written => break Record::of(&written?),
        }
    };
    if !marked.holder_identity.is_empty() {
        let released = async {
            let observer = Observer::start(hub, key).await;
            while observer.watch.get(key).is_none_or(|lease| !Record::of(&lease).holder_identity.is_empty()) {
                observer.changed.notified().await;
            }
        };
        // No renewal can follow the mark.
        let _ = timeout(marked.duration(), released).await;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const TERM: Duration = Duration::from_secs(15);

    fn lease(version: &str, holder: &str, renewed: &str) -> Object {
        let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": renewed});
        serde_json::from_value(json!({"metadata": {"resourceVersion": version}, "spec": spec})).unwrap()
    }

    #[test]
    fn a_term_is_timed_from_the_last_change_seen_whatever_the_holders_clock_says() {
        for renewed in ["1999-01-01T00:00:00.000000Z", "2999-01-01T00:00:00.000000Z"] {
            let (mut sighting, start) = (Sighting::default(), Instant::now());
            sighting.update(Some(&lease("1", "other", renewed)), "me", start);
            sighting.update(Some(&lease("1", "other", renewed)), "me", start + TERM / 2);
            assert_eq!(sighting.taken_until, Some(start + TERM));
            sighting.update(Some(&lease("2", "other", renewed)), "me", start + TERM / 2);
            assert_eq!(sighting.taken_until, Some(start + TERM / 2 + TERM));
        }
    }

    #[test]
    fn a_release_frees_the_lease_and_a_deletion_does_not() {
        let (mut sighting, start) = (Sighting::default(), Instant::now());
        sighting.update(Some(&lease("1", "other", "")), "me", start);
        sighting.update(None, "me", start);
        assert_eq!(sighting.taken_until, Some(start + TERM));
        for (version, holder) in [("2", ""), ("3", "me")] {
            sighting.update(Some(&lease(version, holder, "")), "me", start);
            assert_eq!(sighting.taken_until, None);
        }
    }
}
