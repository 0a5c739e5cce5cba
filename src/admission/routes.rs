//! Routes an HTTP request to its handler. Limits, timeouts, panics and metrics are handled here for all of them.

use std::{
    panic::AssertUnwindSafe,
    sync::{Arc, LazyLock},
    time::Duration,
};

use axum::{
    Router,
    body::Body,
    response::{IntoResponse, Response},
    routing::post,
};
use futures::FutureExt;
use http::{HeaderValue, StatusCode, header::CONTENT_TYPE};
use tokio::time::{Instant, timeout};

use super::{body, error::RequestError, hook::Hook, lookups::Lookups, review::Request};
use crate::runtime::metrics::{self, Counters, Timings};

/// Shorter than the longest webhook timeout, so that the user sees our error and not a bare timeout.
const HANDLER_TIMEOUT: Duration = Duration::from_secs(8);

static REQUESTS: Counters<2> =
    LazyLock::new(|| metrics::register("admission_requests", "Admission requests, by route and result"));
static SECONDS: Timings =
    LazyLock::new(|| metrics::timings("admission_duration_seconds", "Time taken to answer a request"));

pub fn router(hooks: Vec<Hook>, lookups: &Arc<Lookups>) -> Router {
    let add = |router: Router, hook: Hook| {
        // Routes are fixed at start, and a static label spares each request an allocation.
        let path: &'static str = hook.path.clone().leak();
        let hook = Arc::new(hook);
        let lookups = lookups.clone();
        router.route(path, post(move |body: Body| async move { respond(path, &hook, lookups, body).await }))
    };
    hooks
        .into_iter()
        .fold(Router::new(), add)
        .fallback(async || (StatusCode::NOT_FOUND, "no such webhook is enabled\n"))
}

async fn respond(path: &'static str, hook: &Hook, lookups: Arc<Lookups>, body: Body) -> Response {
    let started = Instant::now();
    let (result, response) = review(hook, lookups, body).await.unwrap_or_else(|error| {
        let reason = error.to_string();
        tracing::warn!(path, reason, "admission request failed");
        ("error", (error.status(), reason + "\n").into_response())
    });
    REQUESTS.get_or_create(&[("route", path), ("result", result)]).inc();
    SECONDS.get_or_create(&[("route", path)]).observe(started.elapsed().as_secs_f64());
    response
}

async fn review(hook: &Hook, lookups: Arc<Lookups>, body: Body) -> Result<(&'static str, Response), RequestError> {
    let (bytes, mut reservation) = body::read(body).await?;
    let mut request = Request::parse(&bytes, hook.reads, &mut reservation)?;
    drop(bytes);
    let uid = std::mem::take(&mut request.uid);
    let verdict = timeout(HANDLER_TIMEOUT, AssertUnwindSafe((hook.handler)(lookups, request)).catch_unwind())
        .await
        .map_err(|_| RequestError::Timeout(HANDLER_TIMEOUT.as_secs()))?
        .map_err(|_| RequestError::Panicked)?;
    let result = if verdict.causes.is_empty() { "allowed" } else { "denied" };
    let mut response = Response::new(reservation.hold_for_response(verdict.into_review(&uid)).into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    Ok((result, response))
}
