//! The HTTP server for webhooks and health checks.
//!
//! `axum::serve` has no timeouts, so this has its own accept loop. A silent client holds one connection for a few
//! seconds and nothing else.

use std::{sync::Arc, time::Duration};

use axum::Router;
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto::Builder,
    service::TowerToHyperService,
};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tower::ServiceExt;

const CONNECTION_LIMIT: usize = 4096;
/// The most that a connection buffers of unfinished HTTP/1 headers. The limit for HTTP/2 is half of it.
const HEAD_LIMIT: usize = 32 << 10;
/// For the TLS handshake, and then again for the head of the first request.
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than the 90 s for which the API server keeps an idle connection, so that the API server closes it first.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// Serves until `stop` is cancelled, then finishes the requests in flight.
pub async fn serve(listener: TcpListener, tls: Option<TlsAcceptor>, router: Router, stop: CancellationToken) {
    let connections = TaskTracker::new();
    let permits = Arc::new(Semaphore::new(CONNECTION_LIMIT));
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        match (accepted, permits.clone().try_acquire_owned()) {
            (Ok((stream, _)), Ok(permit)) => {
                let serving = serve_stream(stream, tls.clone(), router.clone(), stop.clone());
                connections.spawn(async move {
                    serving.await;
                    drop(permit);
                });
            }
            (Ok(_), Err(_)) => tracing::debug!(limit = CONNECTION_LIMIT, "too many connections; closed a new one"),
            (Err(error), _) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(ACCEPT_RETRY).await;
            }
        }
    }
    drop(listener);
    connections.close();
    let _ = timeout(DRAIN_TIMEOUT, connections.wait()).await;
}

async fn serve_stream(stream: TcpStream, tls: Option<TlsAcceptor>, router: Router, stop: CancellationToken) {
    let _ = stream.set_nodelay(true);
    let Some(tls) = tls else { return serve_http(stream, router, stop).await };
    match timeout(FIRST_REQUEST_TIMEOUT, tls.accept(stream)).await {
        Ok(Ok(stream)) => serve_http(stream, router, stop).await,
        Ok(Err(error)) => tracing::debug!(%error, "TLS handshake failed"),
        Err(_) => tracing::debug!("TLS handshake timed out"),
    }
}

async fn serve_http(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    router: Router,
    stop: CancellationToken,
) {
    // A request only moves the deadline, since setting a timer for each would slow them all.
    let deadline = Arc::new(Mutex::new(Instant::now() + FIRST_REQUEST_TIMEOUT));
    let on_request = deadline.clone();
    let service = router.map_request(move |request: http::Request<hyper::body::Incoming>| {
        *on_request.lock() = Instant::now() + IDLE_TIMEOUT;
        request
    });
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(None).max_buf_size(HEAD_LIMIT);
    let mut connection =
        std::pin::pin!(builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(service)));
    let idle_timeout = async {
        let deadline = || *deadline.lock();
        while Instant::now() < deadline() {
            sleep_until(deadline()).await;
        }
    };
    tokio::select! {
        _ = &mut connection => {}
        () = idle_timeout => {}
        () = stop.cancelled() => {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
}
