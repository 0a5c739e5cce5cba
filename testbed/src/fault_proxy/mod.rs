//! An HTTPS proxy that injects faults in front of a real API server.
//!
//! It forwards as one user, and accepts tokens of its own that can be revoked. Whatever it lets through is answered by
//! the real server, and so is in that server's audit log.

mod relay;
mod schedule;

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

use self::relay::Relay;
pub use self::schedule::Fault;
use self::schedule::Schedule;
use crate::{ControlPlane, Port, http::RUNTIME};

/// Listens on loopback with a control plane's own certificate, until dropped. At first it injects nothing
/// and accepts no token.
pub struct FaultProxy {
    port: Port,
    relay: Arc<Relay>,
    task: JoinHandle<std::io::Result<()>>,
}

struct State {
    schedule: Schedule,
    tokens: HashSet<String>,
    prefix: String,
    /// The status and body with which every request is answered.
    fixed_answer: Option<(u16, String)>,
    retry_after: Option<u32>,
    /// The streams that a new connection is allowed. With 1 it speaks HTTP/1.
    stream_limit: u32,
    connections: usize,
    lists: usize,
    failing_writes: Option<(Fault, String)>,
    /// Each fault is for the next request to its path.
    planned: Vec<(Fault, String)>,
    injected: BTreeMap<Fault, u64>,
    forwarded: BTreeMap<String, u64>,
    written: Vec<String>,
}

impl FaultProxy {
    /// Starts forwarding to `plane`, where it presents `token`.
    pub fn start(plane: &ControlPlane, token: &str, seed: u64) -> Result<Self> {
        let (server, client) = tls(plane)?;
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let https = HttpsConnectorBuilder::new().with_tls_config(client).https_only().enable_http2();
        let state = State {
            schedule: Schedule::new(seed),
            tokens: HashSet::new(),
            prefix: String::new(),
            fixed_answer: None,
            retry_after: None,
            stream_limit: 200,
            connections: 0,
            lists: 0,
            failing_writes: None,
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
            going_away: Notify::new(),
            holds_events: tokio::sync::watch::Sender::new(None),
        });
        let port = Port::reserve()?;
        let listener = std::net::TcpListener::bind(port.address())?;
        listener.set_nonblocking(true)?;
        let task = RUNTIME.spawn(accept(listener, server, relay.clone()));
        Ok(Self { port, relay, task })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// Serves the cluster under a path such as `/k8s/clusters/c-1`, as Rancher does. Other paths get a plain 404.
    pub fn serve_under(&self, prefix: &str) {
        self.relay.state().prefix = prefix.to_owned();
    }

    /// Answers every request with this status and body, as a gateway may, until this is called again.
    pub fn answer_all(&self, answer: Option<(u16, &str)>) {
        self.relay.state().fixed_answer = answer.map(|(code, body)| (code, body.to_owned()));
    }

    /// Adds a `Retry-After` header to each [`Fault::Throttled`].
    pub fn set_retry_after(&self, seconds: u32) {
        self.relay.state().retry_after = Some(seconds);
    }

    /// Limits the streams of each new connection. With 1 it offers only HTTP/1.
    pub fn limit_streams(&self, limit: u32) {
        self.relay.state().stream_limit = limit;
    }

    /// Sends GOAWAY on each open connection, as a server that is stopping does. Its watches go on.
    pub fn go_away(&self) {
        self.relay.going_away.notify_waiters();
    }

    /// How many connections it has accepted.
    pub fn connections(&self) -> usize {
        self.relay.state().connections
    }

    /// How many pages of lists it has passed on.
    pub fn lists(&self) -> usize {
        self.relay.state().lists
    }

    /// Accepts a bearer token from now on.
    pub fn grant(&self, token: &str) {
        self.relay.state().tokens.insert(token.to_owned());
    }

    /// Answers 401 to a token from now on. Open watches go on, as on a real server.
    pub fn revoke(&self, token: &str) {
        self.relay.state().tokens.remove(token);
    }

    /// Sets the share of requests that meet a fault; 0 is none.
    pub fn set_fault_rate(&self, rate: f64) {
        self.relay.state().schedule.set_rate(rate);
    }

    /// Injects the fault into every write whose path and query hold the text, until this is called again.
    pub fn fail_writes(&self, rule: Option<(Fault, &str)>) {
        self.relay.state().failing_writes = rule.map(|(fault, part)| (fault, part.to_owned()));
    }

    /// Injects the faults, one each, into the next requests for exactly this path.
    ///
    /// Calls that overlap share the faults. A call that is retried, as a throttled one is, may not get a run of
    /// faults to itself.
    pub fn fail_next(&self, path: &str, faults: &[Fault]) {
        self.relay.state().planned.extend(faults.iter().map(|fault| (*fault, path.to_owned())));
    }

    /// Ends every open watch with [`Fault::ExpiredWatch`].
    pub fn expire_watches(&self) {
        self.relay.expiry.notify_waiters();
    }

    /// While this is on, watches stay open and their events wait, as behind a server's cache that lags.
    pub fn hold_events(&self, holds: bool) {
        self.relay.holds_events.send_replace(holds.then(String::new));
    }

    /// As [`Self::hold_events`], for the watches whose path and query hold the text.
    pub fn hold_events_of(&self, part: &str) {
        self.relay.holds_events.send_replace(Some(part.into()));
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

impl Drop for FaultProxy {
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

async fn accept(listener: std::net::TcpListener, tls: ServerConfig, relay: Arc<Relay>) -> std::io::Result<()> {
    let listener = TcpListener::from_std(listener)?;
    let mut open = JoinSet::new();
    loop {
        let (client, _) = listener.accept().await?;
        let relay = relay.clone();
        relay.state().connections += 1;
        let stream_limit = relay.state().stream_limit;
        let mut tls = tls.clone();
        tls.alpn_protocols.retain(|protocol| stream_limit > 1 || protocol != b"h2");
        open.spawn(async move {
            client.set_nodelay(true)?;
            let stream = TokioIo::new(TlsAcceptor::from(Arc::new(tls)).accept(client).await?);
            let going_away = relay.going_away.notified();
            let mut builder = auto::Builder::new(TokioExecutor::new());
            builder.http2().max_concurrent_streams(stream_limit);
            let service = service_fn(|request| relay.clone().answer(request));
            let mut serving = std::pin::pin!(builder.serve_connection(stream, service));
            tokio::select! {
                outcome = &mut serving => return outcome,
                () = going_away => serving.as_mut().graceful_shutdown(),
            }
            serving.await
        });
        while open.try_join_next().is_some() {}
    }
}
