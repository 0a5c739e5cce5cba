//! The plain HTTP endpoints: `/healthz`, `/readyz` and `/metrics`.

use std::sync::{
    Arc,
    atomic::{AtomicU8, Ordering},
};

use axum::{
    Router,
    extract::Request,
    middleware::{self, Next},
    routing::get,
};
use http::{
    HeaderValue, StatusCode, Version,
    header::{CONNECTION, CONTENT_TYPE},
};

use crate::runtime::metrics;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Whether the webhooks can be sent requests. It never depends on a controller or a watch.
#[derive(Clone, Default)]
pub struct Readiness(Arc<AtomicU8>);

const READY: u8 = 1;
const STOPPING: u8 = 2;

impl Readiness {
    /// Goes ready, unless it has already ended.
    pub fn begin(&self) {
        self.0.fetch_max(READY, Ordering::Relaxed);
    }

    /// Goes unready for good, and says whether it was ready.
    pub fn end(&self) -> bool {
        self.0.swap(STOPPING, Ordering::Relaxed) == READY
    }

    /// Once readiness has ended, each answer closes its connection. The API server would otherwise keep using it, and
    /// could send a request just as we close it. HTTP/2 has an orderly goodbye of its own.
    pub fn shedding(&self, router: Router) -> Router {
        let state = self.0.clone();
        router.layer(middleware::from_fn(move |request: Request, next: Next| {
            let (state, version) = (state.clone(), request.version());
            async move {
                let mut response = next.run(request).await;
                if version < Version::HTTP_2 && state.load(Ordering::Relaxed) == STOPPING {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                response
            }
        }))
    }
}

pub fn router(readiness: Readiness) -> Router {
    let ready = move || async move {
        if readiness.0.load(Ordering::Relaxed) == READY {
            (StatusCode::OK, "ok\n")
        } else {
            (StatusCode::SERVICE_UNAVAILABLE, "starting or stopping\n")
        }
    };
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(async || ([(CONTENT_TYPE, OPEN_METRICS)], metrics::render())))
}
