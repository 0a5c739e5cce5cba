//! The task behind a watch: list, then follow, and list again whenever the stream cannot be trusted.
//!
//! kube's watcher is not used because it has no deadline on lists, no cap on replies, and logs bodies that it
//! cannot decode.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use http_body_util::BodyExt;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, timeout};

use super::{
    ApiError, Backoff, Client,
    bounds::Holding,
    client::{CALL_TIMEOUT, Call, escape, transport_error, within_deadline},
    metrics,
    watch::{Health, State, WatchEvent},
};
use crate::api::Object;

const RETRY: Backoff = Backoff { first: Duration::from_millis(200), cap: Duration::from_secs(5) };
/// A stream that ends sooner than this counts as a failure, so that a broken server is not asked in a tight loop.
const HEALTHY_STREAM: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
struct Line<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

pub(super) async fn run(client: Client, state: Arc<State>) {
    let (mut failures, mut holding) = (0, client.bounds().holding());
    loop {
        let started = Instant::now();
        let Err(error) = list_and_follow(&client, &state, &mut holding).await;
        holding.at_most(state.store.read().footprint);
        failures = if started.elapsed() > CALL_TIMEOUT * 3 { 0 } else { failures + 1 };
        // An expired version is routine.
        if error.code() != Some(410) {
            report(&state, error);
        }
        sleep(RETRY.delay(failures)).await;
    }
}

fn report(state: &State, error: ApiError) {
    metrics::WATCH_FAILURES.get_or_create(&[("kind", state.spec.kind.to_string())]).inc();
    if state.health.borrow().error.as_ref() != Some(&error) {
        tracing::warn!(kind = %state.spec.kind, %error, "watch failed; retrying");
        state.health.send_modify(|health| health.error = Some(error));
        state.listeners.notify(&WatchEvent::Failed);
    }
}

async fn list_and_follow(
    client: &Client,
    state: &State,
    holding: &mut Holding,
) -> Result<std::convert::Infallible, ApiError> {
    let (mut listed, mut size) = (BTreeMap::new(), 0);
    let keep = |object: Object| {
        let object = state.spec.trim(object);
        size += object.footprint();
        listed.insert(object.key(), Arc::new(object));
        holding.at_least(size)
    };
    let mut version = client.list_each(&state.spec, keep).await?;
    let missed = state.store.write().replace(listed, &version);
    holding.at_most(size);
    state.health.send_replace(Health { listed: true, error: None });
    state.announce(missed);
    state.listeners.notify(&WatchEvent::Listed);
    loop {
        let (started, lifetime) = (Instant::now(), Duration::from_secs(fastrand::u64(240..300)));
        let following = timeout(lifetime + CALL_TIMEOUT, follow(client, state, holding, &mut version, lifetime));
        following.await.map_err(|_| ApiError::Timeout(lifetime.as_secs()))??;
        if started.elapsed() < HEALTHY_STREAM {
            return Err(ApiError::Transport("the server closed the watch at once".into()));
        }
    }
}

async fn follow(
    client: &Client,
    state: &State,
    holding: &mut Holding,
    version: &mut String,
    lifetime: Duration,
) -> Result<(), ApiError> {
    let (path, from, seconds) = (state.spec.path()?, escape(version).to_string(), lifetime.as_secs());
    let path = format!("{path}watch=true&allowWatchBookmarks=true&resourceVersion={from}&timeoutSeconds={seconds}");
    let mut body = within_deadline(client.open(&Call::get(path, state.spec.accept_for_watch()))).await?;
    let mut line = client.bounds().reply();
    while let Some(frame) = line.more(body.frame()).await? {
        let Ok(data) = frame.map_err(|error| transport_error(&*error))?.into_data() else { continue };
        for piece in data.split_inclusive(|byte| *byte == b'\n') {
            line.push(piece)?;
            if piece.ends_with(b"\n") {
                *version = take_line(state, holding, line.json()?)?;
                line = client.bounds().reply();
            }
        }
    }
    Ok(())
}

/// Applies one event, and returns its version.
fn take_line(state: &State, holding: &mut Holding, line: &[u8]) -> Result<String, ApiError> {
    let undecodable = |_| ApiError::Undecodable;
    let line: Line = serde_json::from_slice(line).map_err(undecodable)?;
    if line.r#type == "ERROR" {
        return Err(ApiError::Refused(serde_json::from_str(line.object.get()).map_err(undecodable)?));
    }
    let object = state.spec.trim(state.spec.decode(line.object)?);
    let (version, keep) = (object.metadata.resource_version.clone(), state.spec.keeps(&object.metadata));
    holding.at_least(state.store.read().footprint + object.footprint())?;
    let change = match line.r#type {
        "ADDED" | "MODIFIED" => state.store.write().apply(object, keep),
        "DELETED" => state.store.write().remove(object),
        _ => None,
    };
    holding.at_most(state.store.read().footprint);
    state.announce(change);
    Ok(version)
}
