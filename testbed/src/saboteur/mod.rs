//! An HTTPS proxy that stands for an API server having a bad day.
//!
//! It speaks for one user, under tokens of its own that can be revoked. Whatever it lets through is answered by the
//! real server, and so is in that server's audit log.

mod dice;
mod relay;

use std::collections::{BTreeMap, HashSet};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use hyper::service::service_fn;
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::{Client, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

use self::dice::Dice;
pub use self::dice::Fault;
use self::relay::Relay;
use crate::{ControlPlane, Port, http::RUNTIME};

/// Listens on loopback with a control plane's own certificate, until dropped. It starts calm, and accepts no token.
pub struct Saboteur {
    port: Port,
    relay: Arc<Relay>,
    task: JoinHandle<std::io::Result<()>>,
}

struct State {
    dice: Dice,
    tokens: HashSet<String>,
    aimed: Option<(Fault, String)>,
    /// Each for one request to its path.
    planned: Vec<(Fault, String)>,
    injected: BTreeMap<Fault, u64>,
    forwarded: BTreeMap<String, u64>,
    written: Vec<String>,
}

impl Saboteur {
    /// Starts forwarding to `plane`, where it presents `token`.
    pub fn start(plane: &ControlPlane, token: &str, seed: u64) -> Result<Self> {
        let (server, client) = tls(plane)?;
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let https = HttpsConnectorBuilder::new().with_tls_config(client).https_only().enable_http2();
        let state = State {
            dice: Dice::new(seed),
            tokens: HashSet::new(),
            aimed: None,
            planned: Vec::new(),
            injected: BTreeMap::new(),
            forwarded: BTreeMap::new(),
            written: Vec::new(),
        };
        let relay = Arc::new(Relay {
            upstream: Client::builder(TokioExecutor::new()).http2_only(true).build(https.wrap_connector(tcp)),
            target: plane.address(),
            authorization: format!("Bearer {token}").parse()?,
            state: Mutex::new(state),
            expiry: Notify::new(),
        });
        let port = Port::reserve()?;
        let listener = std::net::TcpListener::bind(port.address())?;
        listener.set_nonblocking(true)?;
        let task = RUNTIME.spawn(accept(listener, Arc::new(server).into(), relay.clone()));
        Ok(Self { port, relay, task })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// Accepts a bearer token from now on.
    pub fn grant(&self, token: &str) {
        self.relay.state().tokens.insert(token.to_owned());
    }

    /// Answers 401 to a token from now on. Open watches go on, as on a real server.
    pub fn revoke(&self, token: &str) {
        self.relay.state().tokens.remove(token);
    }

    /// Sets the share of requests that meet a fault; 0 is calm.
    pub fn set_fault_rate(&self, rate: f64) {
        self.relay.state().dice.set_rate(rate);
    }

    /// Has every write whose path and query hold the text meet the fault, until the next call.
    pub fn aim(&self, aim: Option<(Fault, &str)>) {
        self.relay.state().aimed = aim.map(|(fault, part)| (fault, part.to_owned()));
    }

    /// Has the next requests for exactly this path meet the faults, one each.
    ///
    /// Calls that overlap share the plan. A call that is retried, as a throttled one is, may not get a run of faults to
    /// itself.
    pub fn plan(&self, path: &str, faults: &[Fault]) {
        self.relay.state().planned.extend(faults.iter().map(|fault| (*fault, path.to_owned())));
    }

    /// Has every open watch meet [`Fault::ExpiredWatch`].
    pub fn expire_watches(&self) {
        self.relay.expiry.notify_waiters();
    }

    /// How often it has injected a fault.
    pub fn injected(&self, fault: Fault) -> u64 {
        self.relay.state().injected.get(&fault).copied().unwrap_or(0)
    }

    /// How many requests for exactly this path it has passed on.
    pub fn forwarded(&self, path: &str) -> u64 {
        self.relay.state().forwarded.get(path).copied().unwrap_or(0)
    }

    /// The path and body of each write since the last call, those to Secrets aside. It shows what a status said for
    /// only a moment.
    pub fn take_written(&self) -> Vec<String> {
        std::mem::take(&mut self.relay.state().written)
    }
}

impl Drop for Saboteur {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Relay {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn count(&self, fault: Fault) {
        *self.state().injected.entry(fault).or_default() += 1;
    }
}

fn tls(plane: &ControlPlane) -> Result<(ServerConfig, ClientConfig)> {
    let [ca, certificate, key] = plane.certificates()?;
    #[expect(deprecated, reason = "loopback needs no post-quantum key exchange")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let chain = vec![CertificateDer::from_pem_slice(certificate.as_bytes())?];
    let mut server = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, PrivateKeyDer::from_pem_slice(key.as_bytes())?)?;
    server.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(ca.as_bytes())?)?;
    let client = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    Ok((server, client.with_root_certificates(roots).with_no_client_auth()))
}

async fn accept(listener: std::net::TcpListener, tls: TlsAcceptor, relay: Arc<Relay>) -> std::io::Result<()> {
    let listener = TcpListener::from_std(listener)?;
    let mut open = JoinSet::new();
    loop {
        let (client, _) = listener.accept().await?;
        let (tls, relay) = (tls.clone(), relay.clone());
        open.spawn(async move {
            client.set_nodelay(true)?;
            let stream = TokioIo::new(tls.accept(client).await?);
            let service = service_fn(move |request| relay.clone().answer(request));
            auto::Builder::new(TokioExecutor::new()).serve_connection(stream, service).await
        });
        while open.try_join_next().is_some() {}
    }
}
