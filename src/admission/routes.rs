//! From an HTTP request to a handler and back. Limits, panics and metrics are dealt with here, once.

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

use super::{Hook, Lookups, body, refusal::Refusal, review::Request};
use crate::runtime::metrics::{self, Counters, Timings};

/// Under the longest timeout that the API server gives us, so that the user reads our words.
const HANDLER_TIMEOUT: Duration = Duration::from_secs(8);

static REQUESTS: Counters<2> =
    LazyLock::new(|| metrics::register("admission_requests", "Admission requests, by route and result"));
static SECONDS: Timings =
    LazyLock::new(|| metrics::timings("admission_duration_seconds", "Time taken to answer a request"));

pub fn router(hooks: Vec<Hook>, lookups: &Arc<Lookups>) -> Router {
    let add = |router: Router, hook: Hook| {
        // Routes are fixed at start, and a static label spares each request an allocation.
        let path: &'static str = hook.path.clone().leak();
        let (hook, lookups) = (Arc::new(hook), lookups.clone());
        router.route(path, post(move |body: Body| async move { answer(path, &hook, lookups, body).await }))
    };
    hooks
        .into_iter()
        .fold(Router::new(), add)
        .fallback(async || (StatusCode::NOT_FOUND, "no such webhook is enabled\n"))
}

async fn answer(path: &'static str, hook: &Hook, lookups: Arc<Lookups>, body: Body) -> Response {
    let started = Instant::now();
    let (result, response) = review(hook, lookups, body).await.unwrap_or_else(|refusal| {
        let reason = refusal.to_string();
        tracing::warn!(path, reason, "admission request failed");
        ("error", (refusal.status(), reason + "\n").into_response())
    });
    REQUESTS.get_or_create(&[("route", path), ("result", result)]).inc();
    SECONDS.get_or_create(&[("route", path)]).observe(started.elapsed().as_secs_f64());
    response
}

async fn review(hook: &Hook, lookups: Arc<Lookups>, body: Body) -> Result<(&'static str, Response), Refusal> {
    let (bytes, mut share) = body::read(body).await?;
    let mut request = Request::parse(&bytes, hook.reads, &mut share)?;
    drop(bytes);
    let uid = std::mem::take(&mut request.uid);
    let verdict = timeout(HANDLER_TIMEOUT, AssertUnwindSafe((hook.handler)(lookups, request)).catch_unwind())
        .await
        .map_err(|_| Refusal::Timeout(HANDLER_TIMEOUT.as_secs()))?
        .map_err(|_| Refusal::Panicked)?;
    let result = if verdict.causes.is_empty() { "allowed" } else { "denied" };
    let mut response = Response::new(share.for_answer(verdict.into_review(&uid)).into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    Ok((result, response))
}
