//! What carries a [`Client`](super::Client)'s requests: its TLS settings, credentials and connections.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use futures::{FutureExt, TryFutureExt, future::BoxFuture};
use http::{HeaderValue, Request, Response, Uri};
use http_body_util::BodyExt;
use kube::client::{Body, ConfigExt};
use rustls::{
    ClientConfig,
    client::Resumption,
    crypto::{CryptoProvider, ring::kx_group},
    pki_types::ServerName,
    sign::SingleCertAndKey,
};
use tower::{BoxError, Service, ServiceBuilder, ServiceExt};

use super::{
    client_certificate::{self, ClientCertificateError},
    connections::{Connections, ReplyBody},
    dial::{self, Dialer},
    route::Route,
};

#[derive(Debug, thiserror::Error)]
pub enum TransportError {
    #[error("{0}")]
    Config(#[from] kube::Error),
    #[error(transparent)]
    ClientCertificate(#[from] ClientCertificateError),
    #[error("the server's name or tls-server-name is not a host name")]
    ServerName,
    #[error("the proxy's URL is not http://, https:// or socks5:// with a host")]
    Proxy,
}

/// Where a client gets a token that changes over time.
pub trait TokenSource: Send + Sync {
    /// The `Authorization` header for the next request. The error is shown as it is. The future is dropped if the call
    /// runs out of time.
    fn token(&self) -> BoxFuture<'_, Result<HeaderValue, String>>;

    /// The server has answered 401 to `token`. Waits for a fresh one if there can be any, and returns whether to send the
    /// request once more.
    fn rejected(&self, token: HeaderValue) -> BoxFuture<'_, bool>;
}

/// The TLS cryptography for the whole process. The first call also makes it the default, which kube's code uses.
#[expect(deprecated, reason = "ring lacks only post-quantum key exchange, and builds without cmake")]
pub fn crypto_provider() -> Arc<CryptoProvider> {
    static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
        // Go's order. rustls starts with P-384, which takes far more CPU in each handshake.
        let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
        let provider = CryptoProvider { kx_groups, ..rustls::crypto::ring::default_provider() };
        let _ = provider.clone().install_default();
        provider.into()
    });
    PROVIDER.clone()
}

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
    let provider = crypto_provider();
    // Only kube's client speaks TLS to a proxy. It uses HTTP/1, with a connection for each request under way.
    if config.proxy_url.as_ref().is_some_and(|proxy| proxy.scheme_str() == Some("https")) {
        let proxied = kube::Client::try_from(config)?;
        return Ok(Transport::of(tower::service_fn(move |request| {
            let proxied = proxied.clone();
            async move { proxied.send(request).await }
        })));
    }
    let route = config.proxy_url.as_ref().map_or(Some(Route::Direct), Route::through).ok_or(TransportError::Proxy)?;
    let tls = if config.cluster_url.scheme_str() == Some("http") { None } else { Some(tls(&mut config, &provider)?) };
    let connections = Arc::new(Connections::new(Dialer { server: config.cluster_url.clone(), route, tls }));
    let server = Arc::new(config.cluster_url.clone());
    let http = tower::service_fn(move |request| connections.clone().send(request).err_into::<BoxError>().boxed());
    let service = ServiceBuilder::new()
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Transport(Box::new(move |mut request| match url_on(&server, request.uri()) {
        Ok(url) => {
            *request.uri_mut() = url;
            service.clone().oneshot(request).boxed()
        }
        Err(error) => std::future::ready(Err(error.into())).boxed(),
    })))
}

/// kube's layer for this parses the whole URL again for each request, and panics if that is too long.
fn url_on(server: &Uri, path: &Uri) -> Result<Uri, http::Error> {
    let mut parts = server.clone().into_parts();
    parts.path_and_query = match server.path().trim_end_matches('/') {
        "" => path.path_and_query().cloned(),
        prefix => Some(format!("{prefix}{path}").try_into()?),
    };
    Ok(Uri::from_parts(parts)?)
}

fn tls(
    config: &mut kube::Config,
    provider: &CryptoProvider,
) -> Result<(Arc<ClientConfig>, ServerName<'static>), TransportError> {
    let certificate = client_certificate::take(&mut config.auth_info, provider)?;
    let mut tls = config.rustls_client_config()?;
    // The hub's kubeconfig may have a plugin that has supplied one.
    if let Some(certificate) = certificate.filter(|_| !tls.client_auth_cert_resolver.has_certs()) {
        tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(certificate));
    }
    // Connections are long-lived, so resumption gains little, and its cache would take 14 KiB for each member.
    tls.resumption = Resumption::disabled();
    tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    let name = config.tls_server_name.as_deref().unwrap_or(dial::host(&config.cluster_url));
    Ok((tls.into(), name.to_owned().try_into().map_err(|_| TransportError::ServerName)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_goes_under_that_of_the_server() {
        let on = |server: &str| url_on(&server.parse().unwrap(), &"/api?a=b".parse().unwrap()).unwrap().to_string();
        assert_eq!(on("https://[::1]:6443"), "https://[::1]:6443/api?a=b");
        assert_eq!(on("https://rancher/k8s/clusters/c-1/"), "https://rancher/k8s/clusters/c-1/api?a=b");
    }
}
