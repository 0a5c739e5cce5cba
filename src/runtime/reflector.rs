//! Keeps a watch's cache current: lists, then watches. A broken watch resumes where it was, if that is safe.
//!
//! kube's watcher is not used, because it has no deadline on lists and no limit on replies, and logs the bodies that it
//! cannot decode.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use http_body_util::BodyExt;
use parking_lot::{Mutex, RwLock};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};

use super::{
    connections::ReplyBody,
    error::ApiError,
    limits::{CALL_TIMEOUT, Reservation},
    listeners::Listeners,
    metrics,
    paths::escape,
    rest::{Call, RestClient, transport_error},
    runner::Backoff,
    store::{Change, Store},
    watch_spec::WatchSpec,
};
use crate::api::Object;

const RETRY: Backoff = Backoff { first: Duration::from_millis(200), cap: Duration::from_secs(5) };
/// A stream that ends sooner counts as a failure, so that a broken server is not called in a tight loop.
const MIN_STREAM_DURATION: Duration = Duration::from_secs(1);
/// A watch that gets nowhere for longer lists again. A server that was restored from a backup may have passed the watch's
/// version by then, and could no longer be told from one that was only away.
const RESUME_WITHIN: Duration = Duration::from_secs(30);

pub enum WatchEvent {
    Changed(Change),
    /// A list has completed, or a failed watch has resumed. Objects that the watch does not store may have changed
    /// without an event.
    Listed,
    /// The watch has broken, and is being retried.
    Failed,
}

/// What the reflector writes and the handles of its watch read.
pub(super) struct Cache {
    pub spec: Arc<WatchSpec>,
    pub store: RwLock<Store>,
    pub listeners: Listeners<WatchEvent>,
    pub health: Mutex<Health>,
    pub first_listed: Notify,
}

#[derive(Default)]
pub(super) struct Health {
    pub listed: bool,
    pub error: Option<ApiError>,
}

impl Cache {
    pub fn new(spec: Arc<WatchSpec>) -> Self {
        Self {
            store: Store::new(spec.is_packed()).into(),
            spec,
            listeners: Listeners::default(),
            health: Mutex::default(),
            first_listed: Notify::new(),
        }
    }

    pub fn notify(&self, changes: impl IntoIterator<Item = Change>) {
        for change in changes {
            self.listeners.notify(&WatchEvent::Changed(change));
        }
    }
}

/// One line of a watch stream.
#[derive(Deserialize)]
struct RawEvent<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

pub(super) async fn run(rest: RestClient, cache: Arc<Cache>) {
    let mut failures = 0;
    let mut reservation = rest.limits().reservation();
    loop {
        let started = Instant::now();
        let outcome = list_and_watch(&rest, &cache, &mut reservation).await;
        reservation.shrink_to(cache.store.read().footprint);
        failures = if started.elapsed() > CALL_TIMEOUT * 3 { 0 } else { failures + 1 };
        // 410 Gone means that the resource version has expired, which is routine.
        if let Some(error) = outcome.err().filter(|error| error.code() != Some(410)) {
            count_failure(&cache);
            report_failure(&cache, error);
        }
        sleep(RETRY.delay(failures)).await;
    }
}

fn count_failure(cache: &Cache) {
    metrics::WATCH_FAILURES.get_or_create(&[("kind", cache.spec.kind.to_string())]).inc();
}

fn report_failure(cache: &Cache, error: ApiError) {
    if cache.health.lock().error.as_ref() != Some(&error) {
        tracing::warn!(kind = %cache.spec.kind, %error, "watch failed; retrying");
        cache.health.lock().error = Some(error);
        cache.listeners.notify(&WatchEvent::Failed);
    }
}

/// Returns the version to watch from.
async fn list(rest: &RestClient, cache: &Cache, reservation: &mut Reservation) -> Result<String, ApiError> {
    let mut listed = BTreeMap::new();
    let mut size = 0;
    let keep = |object: Object| {
        let object = cache.spec.trim(object);
        size += object.footprint();
        listed.insert(object.key(), Arc::new(object));
        reservation.grow_to(size)
    };
    let version = rest.list_each(&cache.spec, keep).await?;
    let missed = cache.store.write().replace(listed, &version);
    reservation.shrink_to(size);
    *cache.health.lock() = Health { listed: true, error: None };
    cache.first_listed.notify_waiters();
    cache.notify(missed);
    cache.listeners.notify(&WatchEvent::Listed);
    Ok(version)
}

/// Returns when a new list is needed.
async fn list_and_watch(rest: &RestClient, cache: &Cache, reservation: &mut Reservation) -> Result<(), ApiError> {
    // The rare steps are boxed, since every member has several of these futures for as long as it is up.
    let mut version = Box::pin(list(rest, cache, reservation)).await?;
    // Since when the watch has been breaking without getting anywhere, and how often.
    let mut broken: Option<(Instant, u32)> = None;
    loop {
        let (started, from) = (Instant::now(), version.clone());
        let lifetime = Duration::from_secs(fastrand::u64(240..300));
        // A server that has been away may be back from a backup, and then says nothing until it has caught up.
        let has_been_away = broken.is_some_and(|(_, failures)| failures > 1);
        let is_behind = if has_been_away { Box::pin(rest.is_behind(&cache.spec, &version)).await } else { Ok(false) };
        let outcome = match is_behind {
            Ok(true) => return Ok(()),
            Ok(false) => timeout(lifetime + CALL_TIMEOUT, watch(rest, cache, reservation, &mut version, lifetime))
                .await
                .unwrap_or(Err(ApiError::Timeout(lifetime.as_secs()))),
            Err(error) => Err(error),
        };
        let has_advanced = version != from;
        match outcome {
            Ok(()) if started.elapsed() < MIN_STREAM_DURATION && !has_advanced => {
                return Err(ApiError::Transport("the server closed the watch at once".into()));
            }
            // Not even a bookmark has come since it resumed, so the server may be behind it.
            Ok(()) if broken.is_some() && !has_advanced => return Ok(()),
            Ok(()) => {
                broken = None;
                sleep(MIN_STREAM_DURATION.saturating_sub(started.elapsed())).await;
            }
            Err(error) => {
                let (since, earlier) = broken.filter(|_| !has_advanced).unwrap_or((Instant::now(), 0));
                let is_passing = error.suggests_outage() || matches!(error.code(), Some(429 | 502 | 503));
                if !is_passing || since.elapsed() > RESUME_WITHIN {
                    return Err(error);
                }
                count_failure(cache);
                // A single break is routine, as when a load balancer drops the connection.
                if earlier > 0 {
                    report_failure(cache, error);
                }
                broken = Some((since, earlier + 1));
                sleep(RETRY.delay(earlier)).await;
            }
        }
    }
}

async fn watch(
    rest: &RestClient,
    cache: &Cache,
    reservation: &mut Reservation,
    version: &mut String,
    lifetime: Duration,
) -> Result<(), ApiError> {
    let mut body = Box::pin(open_stream(rest, &cache.spec, version, lifetime)).await?;
    if cache.health.lock().error.take().is_some() {
        cache.listeners.notify(&WatchEvent::Listed);
    }
    let mut line = rest.limits().reply();
    while let Some(frame) = line.wait_for_more(body.frame()).await? {
        let Ok(data) = frame.map_err(|error| transport_error(&*error))?.into_data() else { continue };
        for piece in data.split_inclusive(|byte| *byte == b'\n') {
            line.push(piece)?;
            if piece.ends_with(b"\n") {
                *version = apply_event(cache, reservation, line.json()?)?;
                line = rest.limits().reply();
            }
        }
    }
    Ok(())
}

async fn open_stream(
    rest: &RestClient,
    spec: &WatchSpec,
    from: &str,
    lifetime: Duration,
) -> Result<ReplyBody, ApiError> {
    let (path, from, seconds) = (spec.path()?, escape(from), lifetime.as_secs());
    let path = format!("{path}watch=true&allowWatchBookmarks=true&resourceVersion={from}&timeoutSeconds={seconds}");
    rest.watch(&Call::get(path, spec.accept_for_watch())).await
}

/// Applies one event to the cache, and returns its resource version.
fn apply_event(cache: &Cache, reservation: &mut Reservation, line: &[u8]) -> Result<String, ApiError> {
    let undecodable = |_| ApiError::Undecodable;
    let event: RawEvent = serde_json::from_slice(line).map_err(undecodable)?;
    if event.r#type == "ERROR" {
        return Err(ApiError::Refused(serde_json::from_str(event.object.get()).map_err(undecodable)?));
    }
    let object = cache.spec.trim(cache.spec.decode(event.object)?);
    let version = object.metadata.resource_version.clone();
    let keep = cache.spec.should_store(&object.metadata);
    reservation.grow_to(cache.store.read().footprint + object.footprint())?;
    let change = match event.r#type {
        "ADDED" | "MODIFIED" => cache.store.write().apply(object, keep),
        "DELETED" => cache.store.write().remove(object),
        _ => None,
    };
    reservation.shrink_to(cache.store.read().footprint);
    cache.notify(change);
    Ok(version)
}
