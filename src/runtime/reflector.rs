//! Keeps a watch's cache current: lists, then watches, and lists again after any failure.
//!
//! kube's watcher is not used, because it has no deadline on lists and no limit on replies, and logs the bodies that it
//! cannot decode.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use http_body_util::BodyExt;
use parking_lot::RwLock;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, timeout};

use super::{
    error::ApiError,
    limits::{CALL_TIMEOUT, Reservation},
    listeners::Listeners,
    metrics,
    paths::escape,
    rest::{Call, RestClient, transport_error, within_deadline},
    runner::Backoff,
    store::{Change, Store},
    watch_spec::WatchSpec,
};
use crate::api::Object;

const RETRY: Backoff = Backoff { first: Duration::from_millis(200), cap: Duration::from_secs(5) };
/// A stream that ends sooner counts as a failure, so that a broken server is not called in a tight loop.
const MIN_STREAM_DURATION: Duration = Duration::from_secs(1);

pub enum WatchEvent {
    Changed(Change),
    /// A list has completed. Objects that the watch does not store may have changed without an event.
    Listed,
    /// The watch has broken, and is being retried.
    Failed,
}

/// What the reflector writes and the handles of its watch read.
pub(super) struct Cache {
    pub spec: WatchSpec,
    pub store: RwLock<Store>,
    pub listeners: Listeners<WatchEvent>,
    pub health: tokio::sync::watch::Sender<Health>,
}

#[derive(Default)]
pub(super) struct Health {
    pub listed: bool,
    pub error: Option<ApiError>,
}

impl Cache {
    pub fn new(spec: WatchSpec) -> Self {
        Self {
            spec,
            store: RwLock::default(),
            listeners: Listeners::default(),
            health: tokio::sync::watch::Sender::default(),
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
        let Err(error) = list_and_watch(&rest, &cache, &mut reservation).await;
        reservation.shrink_to(cache.store.read().footprint);
        failures = if started.elapsed() > CALL_TIMEOUT * 3 { 0 } else { failures + 1 };
        // 410 Gone means that the resource version has expired, which is routine.
        if error.code() != Some(410) {
            report_failure(&cache, error);
        }
        sleep(RETRY.delay(failures)).await;
    }
}

fn report_failure(cache: &Cache, error: ApiError) {
    metrics::WATCH_FAILURES.get_or_create(&[("kind", cache.spec.kind.to_string())]).inc();
    if cache.health.borrow().error.as_ref() != Some(&error) {
        tracing::warn!(kind = %cache.spec.kind, %error, "watch failed; retrying");
        cache.health.send_modify(|health| health.error = Some(error));
        cache.listeners.notify(&WatchEvent::Failed);
    }
}

async fn list_and_watch(
    rest: &RestClient,
    cache: &Cache,
    reservation: &mut Reservation,
) -> Result<std::convert::Infallible, ApiError> {
    let mut listed = BTreeMap::new();
    let mut size = 0;
    let keep = |object: Object| {
        let object = cache.spec.trim(object);
        size += object.footprint();
        listed.insert(object.key(), Arc::new(object));
        reservation.grow_to(size)
    };
    let mut version = rest.list_each(&cache.spec, keep).await?;
    let missed = cache.store.write().replace(listed, &version);
    reservation.shrink_to(size);
    cache.health.send_replace(Health { listed: true, error: None });
    cache.notify(missed);
    cache.listeners.notify(&WatchEvent::Listed);
    loop {
        let started = Instant::now();
        let lifetime = Duration::from_secs(fastrand::u64(240..300));
        let watching = timeout(lifetime + CALL_TIMEOUT, watch(rest, cache, reservation, &mut version, lifetime));
        watching.await.map_err(|_| ApiError::Timeout(lifetime.as_secs()))??;
        if started.elapsed() < MIN_STREAM_DURATION {
            return Err(ApiError::Transport("the server closed the watch at once".into()));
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
    let path = cache.spec.path()?;
    let from = escape(version).to_string();
    let seconds = lifetime.as_secs();
    let path = format!("{path}watch=true&allowWatchBookmarks=true&resourceVersion={from}&timeoutSeconds={seconds}");
    let mut body = within_deadline(rest.open(&Call::get(path, cache.spec.accept_for_watch()))).await?;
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
