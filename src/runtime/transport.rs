//! The connection under a [`Client`](super::Client): one HTTP/2 connection where the server offers it.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture};
use http::{Request, Response};
use http_body_util::{BodyExt, combinators::UnsyncBoxBody};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Builder, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::client::{Body, ConfigExt};
use rustls::{client::Resumption, crypto::CryptoProvider, pki_types::ServerName};
use tower::{BoxError, Service, ServiceBuilder, ServiceExt};

/// Covers TCP and the TLS handshake. It is shorter than a call's timeout, so that the error names the handshake.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(7);
/// An unanswered ping closes the connection, which ends its watches.
const PING_INTERVAL: Duration = Duration::from_secs(15);
const PING_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum TransportError {
    #[error("{0}")]
    Config(#[from] kube::Error),
    #[error("tls-server-name is not a host name")]
    ServerName,
}

/// The TLS cryptography for the whole process.
#[expect(deprecated, reason = "ring lacks only post-quantum key exchange, and builds without cmake")]
pub fn crypto_provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

pub(super) type ReplyBody = UnsyncBoxBody<Bytes, BoxError>;
type Sending = BoxFuture<'static, Result<Response<ReplyBody>, BoxError>>;

/// Sends requests. kube's own client would add a task and a queue to each cluster.
pub struct Transport(Box<dyn Fn(Request<Body>) -> Sending + Send + Sync>);

impl Transport {
    pub fn of<S, B>(service: S) -> Self
    where
        S: Service<Request<Body>, Response = Response<B>, Error: Into<BoxError>, Future: Send>,
        S: Clone + Send + Sync + 'static,
        B: hyper::body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        let boxed = |reply: Result<Response<B>, S::Error>| {
            Ok(reply.map_err(Into::into)?.map(|body| body.map_err(Into::into).boxed_unsync()))
        };
        Self(Box::new(move |request| service.clone().oneshot(request).map(boxed).boxed()))
    }

    pub(super) fn send(&self, request: Request<Body>) -> Sending {
        self.0(request)
    }
}

pub(super) fn connect(mut config: kube::Config) -> Result<Transport, TransportError> {
    // kube's own retries last for minutes and repeat creates.
    config.default_retry = false;
    if config.proxy_url.is_some() {
        let proxied = kube::Client::try_from(config)?;
        return Ok(Transport::of(tower::service_fn(move |request| {
            let proxied = proxied.clone();
            async move { proxied.send(request).await }
        })));
    }
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(PING_INTERVAL));
    let mut trust = config.rustls_client_config()?;
    // Connections are long-lived, so resumption gains little, and its cache would take 14 KiB for each member.
    trust.resumption = Resumption::disabled();
    let mut tls = HttpsConnectorBuilder::new().with_tls_config(trust).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        let name = ServerName::try_from(name).map_err(|_| TransportError::ServerName)?;
        tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    let tls = tls.enable_all_versions().wrap_connector(tcp);
    let connector = tower::service_fn(move |uri: http::Uri| {
        let connecting = tokio::time::timeout(CONNECT_TIMEOUT, tls.clone().oneshot(uri));
        Box::pin(async {
            let silent = || BoxError::from(format!("no TLS handshake within {} s", CONNECT_TIMEOUT.as_secs()));
            connecting.await.map_err(|_| silent())?
        })
    });
    let http = Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_idle_timeout(None)
        .http2_keep_alive_interval(PING_INTERVAL)
        .http2_keep_alive_timeout(PING_TIMEOUT)
        .build::<_, Body>(connector);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Transport::of(service))
}
