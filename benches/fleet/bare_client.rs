//! A client that only sends recorded writes and reads the replies, to show what the writes themselves cost in CPU.
//!
//! It uses the service's HTTP/2 and TLS libraries, and one connection for each member. It is a process of its own, whose
//! CPU counts from when it has the bodies in memory and its connections open. It has no watches, and parses nothing.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http2::{SendRequest, handshake};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use rustls::{ClientConfig, RootCertStore};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use testbed::Usage;
use testbed::journal::{Journal, Write};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

/// The first argument that makes the benchmark's binary this client.
pub const COMMAND: &str = "--bare-client";
/// With [`CALLS_AT_ONCE`], about as many calls as the service has in flight.
const MEMBERS_AT_ONCE: usize = 256;
/// As many as the service makes for one Delivery in one member.
const CALLS_AT_ONCE: usize = 8;

/// The writes to send to one address. Those with the same token share a connection.
#[derive(Deserialize, Serialize)]
pub struct Server {
    pub kubeconfig: Value,
    pub journal: PathBuf,
}

struct Connection {
    origin: String,
    sender: SendRequest<Full<Bytes>>,
    writes: Vec<Write>,
}

/// Runs the client, and returns its CPU time in seconds.
pub fn measure(servers: &[Server]) -> Result<f64> {
    let plan = testbed::scratch_dir("bare-client")?.join("servers.json");
    std::fs::write(&plan, serde_json::to_vec(servers)?)?;
    let output = Command::new(std::env::current_exe()?).arg(COMMAND).arg(plan).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "the bare client ended with {}", output.status);
    Ok(String::from_utf8(output.stdout)?.trim().parse()?)
}

/// The client's process. Prints its CPU time.
#[tokio::main]
pub async fn run(plan: &Path) -> Result<()> {
    let mut connections = Vec::new();
    for server in serde_json::from_slice::<Vec<Server>>(&std::fs::read(plan)?)? {
        connections.extend(server.connect().await?);
    }
    let cpu = || anyhow::Ok(Usage::of(std::process::id())?.cpu_seconds);
    let before = cpu()?;
    let tasks = stream::iter(connections).map(|connection| async { tokio::spawn(connection.send_all()).await? });
    // The service closes no connection, so these stay open until the time is read.
    let _open: Vec<_> = tasks.buffer_unordered(MEMBERS_AT_ONCE).try_collect().await?;
    println!("{}", cpu()? - before);
    Ok(())
}

impl Server {
    async fn connect(&self) -> Result<Vec<Connection>> {
        let mut by_token = BTreeMap::<String, Vec<Write>>::new();
        for write in Journal::read(&self.journal)? {
            by_token.entry(write.token.clone()).or_default().push(unconditional(write)?);
        }
        let cluster = &self.kubeconfig["clusters"][0]["cluster"];
        let origin = cluster["server"].as_str().context("no server")?;
        let address: std::net::SocketAddr = origin.trim_start_matches("https://").parse()?;
        let tls =
            &connector(&BASE64_STANDARD.decode(cluster["certificate-authority-data"].as_str().context("no CA")?)?)?;
        let open = |writes| async move {
            let tcp = TcpStream::connect(address).await?;
            tcp.set_nodelay(true)?;
            let stream = TokioIo::new(tls.connect(address.ip().into(), tcp).await?);
            let (sender, driver) = handshake(TokioExecutor::new(), stream).await?;
            tokio::spawn(driver);
            Ok(Connection { origin: origin.to_owned(), sender, writes })
        };
        stream::iter(by_token.into_values()).map(open).buffered(MEMBERS_AT_ONCE).try_collect().await
    }
}

fn connector(ca_pem: &[u8]) -> Result<TlsConnector> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(ca_pem)?)?;
    let versions =
        ClientConfig::builder_with_provider(testbed::tls_provider()).with_safe_default_protocol_versions()?;
    let mut config = versions.with_root_certificates(roots).with_no_client_auth();
    config.alpn_protocols = vec![b"h2".to_vec()];
    Ok(Arc::new(config).into())
}

/// The version that a recorded write names has since been replaced, by that very write.
fn unconditional(mut write: Write) -> Result<Write> {
    let mut object: Value = serde_json::from_str(&write.body)?;
    if object["metadata"].as_object_mut().and_then(|metadata| metadata.remove("resourceVersion")).is_some() {
        write.body = object.to_string();
    }
    Ok(write)
}

impl Connection {
    async fn send_all(mut self) -> Result<Self> {
        let writes = stream::iter(std::mem::take(&mut self.writes));
        writes.map(|write| self.send(write)).buffer_unordered(CALLS_AT_ONCE).try_collect::<()>().await?;
        Ok(self)
    }

    async fn send(&self, write: Write) -> Result<()> {
        let request = http::Request::builder()
            .method(write.method.as_str())
            .uri(format!("{}{}", self.origin, write.uri))
            .header("authorization", format!("Bearer {}", write.token))
            .header("content-type", write.content_type)
            .header("accept", write.accept)
            .body(Full::from(write.body))?;
        let (head, body) = self.sender.clone().send_request(request).await?.into_parts();
        let body = body.collect().await?.to_bytes();
        ensure!(head.status.is_success(), "{} {}: {}", write.method, write.uri, String::from_utf8_lossy(&body));
        Ok(())
    }
}
