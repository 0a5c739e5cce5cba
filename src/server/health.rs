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
    /// Becomes ready, unless shutdown has begun.
    pub fn set_ready(&self) {
        self.0.fetch_max(READY, Ordering::Relaxed);
    }

    /// Becomes unready for good. Returns whether it was ready until now.
    pub fn set_stopping(&self) -> bool {
        self.0.swap(STOPPING, Ordering::Relaxed) == READY
    }

    /// During shutdown, adds `Connection: close` to each HTTP/1 response. The API server would otherwise reuse the
    /// connection, and could send a request just as we close it. HTTP/2 has GOAWAY for this.
    pub fn close_connections_when_stopping(&self, router: Router) -> Router {
        let state = self.0.clone();
        router.layer(middleware::from_fn(move |request: Request, next: Next| {
            let state = state.clone();
            let version = request.version();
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
