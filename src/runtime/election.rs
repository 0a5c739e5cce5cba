//! Leader election through a Lease.
//!
//! No decision uses another machine's clock. A candidate waits for the Lease's duration on its own monotonic clock,
//! from when it last saw the Lease change. The leader stops after two thirds of that duration, counted from when it
//! sent its last accepted renewal. Every write is conditional. No replica leads while the Lease is marked
//! [`UNINSTALLED`].

use std::{
    convert::Infallible,
    sync::{Arc, LazyLock},
    time::Duration,
};

use k8s_openapi::api::coordination::v1::Lease;
use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout, timeout_at},
};

use super::{
    ApiError, Brake, Client, Lane, Watch, WatchEvent, WatchSpec,
    listeners::Subscription,
    metrics::{self, GaugeGuard},
};
use crate::api::{
    Key, Kind, Object,
    marks::{FORMAT, UNINSTALLED},
    non_empty,
};

const RETRY: Duration = Duration::from_millis(500);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(8);

static LEADER: LazyLock<Gauge> =
    LazyLock::new(|| metrics::register("leader", "1 while this replica runs the controllers"));

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct LeaseSpec {
    holder_identity: String,
    lease_duration_seconds: u32,
    lease_transitions: i32,
}

impl LeaseSpec {
    fn of(lease: &Object) -> Self {
        lease.spec().unwrap_or_default()
    }

    fn holder(&self) -> Option<&str> {
        non_empty(&self.holder_identity)
    }

    fn duration(&self) -> Duration {
        Duration::from_secs(self.lease_duration_seconds.into())
    }
}

/// What a candidate last observed of the Lease.
#[derive(Default)]
struct ObservedLease {
    resource_version: Option<String>,
    /// Until when another replica may be working.
    held_until: Option<Instant>,
}

impl ObservedLease {
    fn update(&mut self, lease: Option<&Object>, identity: &str, now: Instant) {
        // Deleting the Lease does not free it, because its holder may not have noticed yet.
        let Some(lease) =
            lease.filter(|lease| Some(&lease.metadata.resource_version) != self.resource_version.as_ref())
        else {
            return;
        };
        let spec = LeaseSpec::of(lease);
        let is_held_by_other = spec.holder().is_some_and(|holder| holder != identity);
        self.resource_version = Some(lease.metadata.resource_version.clone());
        self.held_until = is_held_by_other.then(|| now + spec.duration());
    }
}

/// A watch on the Lease that wakes a waiter on each event.
struct LeaseWatch {
    watch: Watch,
    changed: Arc<Notify>,
    _subscription: Subscription,
}

impl LeaseWatch {
    async fn start(hub: &Client, key: &Key) -> Self {
        let watch = hub.watch(WatchSpec::one(Kind::of::<Lease>(), key));
        let changed = Arc::new(Notify::new());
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

/// The replica that seems to lead, for display only. It compares two machines' clocks, so the election must not use it.
pub fn apparent_leader(lease: &Object, now: jiff::Timestamp) -> Option<String> {
    const MAX_CLOCK_SKEW: Duration = Duration::from_secs(30);
    let spec = LeaseSpec::of(lease);
    let renewed: jiff::Timestamp = lease.spec::<Value>().ok()?["renewTime"].as_str()?.parse().ok()?;
    let is_fresh = renewed.checked_add(spec.duration() + MAX_CLOCK_SKEW).is_ok_and(|until| now < until);
    spec.holder().filter(|_| is_fresh).map(Into::into)
}

pub struct Election {
    hub: Client,
    key: Key,
    identity: String,
    /// The Lease's duration. With `None` there is no election, and this replica leads until it is uninstalled.
    duration: Option<Duration>,
    has_other_leader: watch::Sender<bool>,
    /// When the present term ends unless the Lease is renewed.
    term_ends_at: Arc<Mutex<Option<Instant>>>,
}

impl Election {
    pub fn new(hub: &Client, key: Key, duration: Option<Duration>) -> Self {
        LazyLock::force(&LEADER);
        // The random part distinguishes a restarted container from its predecessor.
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "hubtender".into());
        let identity = format!("{host}_{:016x}", fastrand::u64(..));
        Self {
            hub: hub.in_lane(Lane::Lease),
            key,
            identity,
            duration,
            has_other_leader: watch::Sender::default(),
            term_ends_at: Arc::default(),
        }
    }

    /// On while this replica may not lead. A process that was frozen past its term can otherwise send writes before it
    /// notices that the term is over.
    pub fn brake(&self) -> Brake {
        if self.duration.is_none() {
            return Brake::default();
        }
        let term_ends_at = self.term_ends_at.clone();
        Brake::new(move || term_ends_at.lock().is_none_or(|at| at <= Instant::now()))
    }

    /// Runs `work` during each term as leader, and drops it when the term ends.
    pub async fn lead<F: Future<Output = ()>>(&self, work: impl Fn() -> F) -> Infallible {
        let lease_watch = LeaseWatch::start(&self.hub, &self.key).await;
        loop {
            let term = self.acquire(&lease_watch).await;
            let renewing = async {
                match term {
                    Some((lease, sent)) => self.keep_renewing(&lease_watch.watch, lease, sent).await,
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
                () = lease_watch.until_uninstalled_is(&self.key, true) => "hubtender is being uninstalled",
                reason = renewing => reason,
                never = working => never,
            };
            tracing::warn!(reason, "stopped leading");
            self.release().await;
        }
    }

    /// Waits until this replica has observed another one holding the Lease.
    pub async fn other_leader_observed(&self) {
        let _ = self.has_other_leader.subscribe().wait_for(|has_other_leader| *has_other_leader).await;
    }

    /// Releases the Lease, so that another replica can lead at once. Call it only after [`Election::lead`] is dropped.
    pub async fn release(&self) {
        // The term's tasks take a moment to end, and must start no write meanwhile.
        *self.term_ends_at.lock() = None;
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

    /// Waits until this replica holds the Lease. Returns it with the time of the write, or `None` with no election.
    async fn acquire(&self, lease_watch: &LeaseWatch) -> Option<(Object, Instant)> {
        let mut observed = ObservedLease::default();
        let mut last_error = None;
        loop {
            lease_watch.until_uninstalled_is(&self.key, false).await;
            let duration = self.duration?;
            let lease = lease_watch.watch.get(&self.key);
            let now = Instant::now();
            observed.update(lease.as_deref(), &self.identity, now);
            if let Some(until) = observed.held_until.filter(|until| *until > now) {
                self.has_other_leader.send_replace(true);
                let _ = timeout_at(until, lease_watch.changed.notified()).await;
                continue;
            }
            match self.write_as_holder(lease.as_deref(), duration).await {
                Ok(Some(written)) => return Some((written, now)),
                Ok(None) => {}
                Err(error) if error.is_conflict() || last_error.as_ref() == Some(&error) => {}
                Err(error) => tracing::warn!(error = %last_error.insert(error), "cannot take the Lease; retrying"),
            }
            let _ = timeout(RETRY, lease_watch.changed.notified()).await;
        }
    }

    /// Renews the Lease until that fails for too long or another replica takes it, and returns the reason for the log.
    async fn keep_renewing(&self, watch: &Watch, mut lease: Object, mut sent: Instant) -> &'static str {
        let duration = self.duration.unwrap_or_default();
        // The watch may lag, so another holder in it only brings the next renewal forward. That renewal decides.
        let may_be_lost = Arc::new(Notify::new());
        let notify = may_be_lost.clone();
        let identity = self.identity.clone();
        let _subscription = watch.on_event(move |event| {
            let WatchEvent::Changed(change) = event else { return };
            if change.new.as_ref().is_some_and(|lease| LeaseSpec::of(lease).holder_identity != identity) {
                notify.notify_one();
            }
        });
        loop {
            let term_ends_at = *self.term_ends_at.lock().insert(sent + duration * 2 / 3);
            let renewing = async {
                let _ = timeout(duration * 2 / 15, may_be_lost.notified()).await;
                self.renew(&lease, duration).await
            };
            match timeout_at(term_ends_at, renewing).await {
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
            let error = match self.write_as_holder(known.as_ref(), duration).await {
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

    /// Writes this replica as the holder, with a conflict if the Lease is no longer `current`. `None` if uninstalled.
    async fn write_as_holder(&self, current: Option<&Object>, duration: Duration) -> Result<Option<Object>, ApiError> {
        if current.is_some_and(is_uninstalled) {
            return Ok(None);
        }
        let kind = Kind::of::<Lease>();
        let now = jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%S%.6fZ").to_string();
        let seconds = duration.as_millis().div_ceil(1000);
        let mut spec = json!({"holderIdentity": self.identity, "leaseDurationSeconds": seconds, "renewTime": now});
        if !current.is_some_and(|lease| self.holds(lease)) {
            spec["acquireTime"] = now.into();
            spec["leaseTransitions"] =
                current.map_or(0, |lease| LeaseSpec::of(lease).lease_transitions.saturating_add(1)).into();
        }
        let body = json!({"metadata": {"name": self.key.name}, "spec": spec});
        let writing = async {
            match current {
                Some(lease) => self.hub.patch(&kind, &lease.metadata, body).await,
                None => self.hub.create_with_namespace(&kind, &self.key.namespace, &body).await,
            }
        };
        // Short enough that one lost request leaves time for another.
        let limit = duration / 3;
        timeout(limit, writing).await.unwrap_or(Err(ApiError::Timeout(limit.as_secs()))).map(Some)
    }

    fn holds(&self, lease: &Object) -> bool {
        LeaseSpec::of(lease).holder_identity == self.identity
    }

    async fn read(&self) -> Result<Option<Object>, ApiError> {
        self.hub.get(&Kind::of::<Lease>(), &self.key).await
    }
}

/// Sets [`UNINSTALLED`] to `mark`, and waits until the leader has released the Lease or it has expired.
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
            written => break LeaseSpec::of(&written?),
        }
    };
    if marked.holder().is_some() {
        let released = async {
            let lease_watch = LeaseWatch::start(hub, key).await;
            while lease_watch.watch.get(key).is_none_or(|lease| LeaseSpec::of(&lease).holder().is_some()) {
                lease_watch.changed.notified().await;
            }
        };
        // A marked Lease is never renewed, so the leader stops within one duration.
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
            let mut observed = ObservedLease::default();
            let start = Instant::now();
            observed.update(Some(&lease("1", "other", renewed)), "me", start);
            observed.update(Some(&lease("1", "other", renewed)), "me", start + TERM / 2);
            assert_eq!(observed.held_until, Some(start + TERM));
            observed.update(Some(&lease("2", "other", renewed)), "me", start + TERM / 2);
            assert_eq!(observed.held_until, Some(start + TERM / 2 + TERM));
        }
    }

    #[test]
    fn a_release_frees_the_lease_and_a_deletion_does_not() {
        let mut observed = ObservedLease::default();
        let start = Instant::now();
        observed.update(Some(&lease("1", "other", "")), "me", start);
        observed.update(None, "me", start);
        assert_eq!(observed.held_until, Some(start + TERM));
        for (version, holder) in [("2", ""), ("3", "me")] {
            observed.update(Some(&lease(version, holder, "")), "me", start);
            assert_eq!(observed.held_until, None);
        }
    }
}
