//! A blocking HTTP client, and raw TLS streams for requests that no client would send.

use std::net::{SocketAddr, TcpStream};
use std::sync::{Arc, LazyLock, mpsc};

use anyhow::{Context, Result};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use tokio::runtime::{Builder, Runtime};

/// Drives every client and proxy, so that callers need no runtime and may have one of their own.
pub(crate) static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).enable_all().build().expect("a tokio runtime"));

/// A whole response, with its body as text.
pub type Response = http::Response<String>;

/// An HTTP/1.1 client that keeps its connections.
#[derive(Clone, Debug)]
pub struct Client {
    pool: legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    tls: Arc<ClientConfig>,
}

impl Client {
    /// A client that trusts only the certificates in `ca_pem`, which may be empty for plain HTTP.
    pub fn trusting(ca_pem: &str) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        for certificate in CertificateDer::pem_slice_iter(ca_pem.as_bytes()) {
            roots.add(certificate?)?;
        }
        let tls = ClientConfig::builder_with_provider(crate::pki::provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let https = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http().enable_http1();
        let pool = legacy::Client::builder(TokioExecutor::new()).build(https.wrap_connector(tcp));
        Ok(Self { pool, tls: Arc::new(tls) })
    }

    /// Sends a GET.
    pub fn get(&self, url: &str) -> Result<Response> {
        self.send(http::Request::get(url).body(Vec::new())?)
    }

    /// Sends a POST that claims to hold JSON.
    pub fn post(&self, url: &str, body: impl Into<Vec<u8>>) -> Result<Response> {
        self.send(http::Request::post(url).header("content-type", "application/json").body(body.into())?)
    }

    /// Sends any request. Only a transport failure is an error.
    pub fn send(&self, request: http::Request<Vec<u8>>) -> Result<Response> {
        let pool = self.pool.clone();
        let exchange = async move {
            let (head, body) = pool.request(request.map(Full::from)).await?.into_parts();
            let body = body.collect().await?.to_bytes();
            Ok(Response::from_parts(head, String::from_utf8_lossy(&body).into_owned()))
        };
        let (reply, replied) = mpsc::channel();
        RUNTIME.spawn(async move { reply.send(tokio::time::timeout(crate::timeout(), exchange).await).ok() });
        replied.recv()?.context("no response in time")?
    }

    /// Opens a TLS stream to write by hand.
    pub fn connect(&self, address: SocketAddr) -> Result<StreamOwned<ClientConnection, TcpStream>> {
        let tcp = TcpStream::connect(address)?;
        tcp.set_read_timeout(Some(crate::timeout()))?;
        tcp.set_write_timeout(Some(crate::timeout()))?;
        Ok(StreamOwned::new(ClientConnection::new(self.tls.clone(), address.ip().into())?, tcp))
    }
}
