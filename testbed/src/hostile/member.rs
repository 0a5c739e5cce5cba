//! A server on loopback that poses as a member and sends replies that never end.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use http_body_util::StreamBody;
use hyper::{body::Frame, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

use crate::{Port, http::RUNTIME, pki, scratch_dir};

/// After this many large objects, nearly half of the service's limit for one cluster, a watch is about to be cut off.
const FLOOD: usize = 150;

/// How a member never finishes.
#[derive(Clone, Copy, Debug)]
pub enum Endless {
    /// Every reply goes on, as fast as it is read.
    Body,
    /// Every reply goes on, a byte at a time.
    Trickle,
    /// Every reply ends, but holds millions of empty maps.
    TinyValues,
    /// A watch's first event goes on.
    Line,
    /// A list always has another page, with nothing on it.
    EmptyPages,
    /// A list always has another page, with a new large object.
    FullPages,
    /// A watch always has a new large object. Once one has flooded the service, lists get no answer: a list that
    /// succeeds clears the watch's error, often before any status has shown it.
    Events,
}

/// Serves until dropped.
#[derive(Debug)]
pub struct EndlessMember {
    port: Port,
    ca_pem: String,
    task: JoinHandle<std::io::Result<()>>,
}

impl EndlessMember {
    /// Starts serving HTTP/2 over TLS.
    pub fn start(endless: Endless) -> Result<Self> {
        let port = Port::reserve()?;
        let dir = scratch_dir("endless")?;
        let ca_pem = pki::write(&dir)?;
        let listener = std::net::TcpListener::bind(port.address())?;
        listener.set_nonblocking(true)?;
        Ok(Self { port, ca_pem, task: RUNTIME.spawn(serve(listener, pki::acceptor(&dir)?, endless)) })
    }

    /// A kubeconfig that leads here.
    pub fn kubeconfig(&self) -> Value {
        let server = format!("https://{}", self.port.address());
        let ca = BASE64_STANDARD.encode(&self.ca_pem);
        json!({
            "clusters": [{"name": "a", "cluster": {"server": server, "certificate-authority-data": ca}}],
            "users": [{"name": "a", "user": {"token": "any"}}],
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "current-context": "a",
        })
    }
}

impl Drop for EndlessMember {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn serve(listener: std::net::TcpListener, tls: TlsAcceptor, endless: Endless) -> std::io::Result<()> {
    let listener = TcpListener::from_std(listener)?;
    let mut open = JoinSet::new();
    let has_flooded = Arc::<AtomicBool>::default();
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let accepting = tls.accept(stream);
        let has_flooded = has_flooded.clone();
        let service = service_fn(move |request: http::Request<_>| {
            let frames =
                reply(endless, request.uri(), has_flooded.clone()).map(|bytes| Ok::<_, Infallible>(Frame::data(bytes)));
            std::future::ready(Ok::<_, Infallible>(http::Response::new(StreamBody::new(frames))))
        });
        open.spawn(async move {
            let stream = TokioIo::new(accepting.await.ok()?);
            Builder::new(TokioExecutor::new()).serve_connection(stream, service).await.ok()
        });
    }
}

fn reply(endless: Endless, uri: &http::Uri, has_flooded: Arc<AtomicBool>) -> BoxStream<'static, Bytes> {
    let query = uri.query().unwrap_or_default();
    let is_watch = query.contains("watch=true");
    let is_list = query.contains("limit=");
    let page: usize = query.rsplit("continue=").next().and_then(|token| token.parse().ok()).unwrap_or(0);
    let once = |text: String| stream::iter([text.into()]).boxed();
    let list = |items: &str| once(format!(r#"{{"metadata": {{"continue": "{}"}}, "items": [{items}]}}"#, page + 1));
    let object = |at: usize| format!(r#"{{"metadata": {{"name": "{at}{}"}}}}"#, "a".repeat(400_000));
    let spaces = || stream::repeat(Bytes::from(vec![b' '; 64 << 10])).boxed();
    match endless {
        Endless::Body => spaces(),
        Endless::Trickle => {
            stream::repeat(()).then(|()| tokio::time::sleep(Duration::from_millis(100))).map(|()| " ".into()).boxed()
        }
        // Probes overlap on a slow machine. Several of these must fit in the limit on replies under way together, or
        // that limit would be named instead.
        Endless::TinyValues => {
            once(format!(r#"{{"metadata": {{"ownerReferences": [{}{{}}]}}}}"#, "{},".repeat(2 << 20)))
        }
        Endless::Line if is_watch => spaces(),
        Endless::Events if is_watch => stream::iter(0..)
            .inspect(move |at| {
                has_flooded.fetch_or(*at >= FLOOD, Ordering::Relaxed);
            })
            .map(move |at| format!("{{\"type\": \"ADDED\", \"object\": {}}}\n", object(at)).into())
            .boxed(),
        Endless::Events if is_list && has_flooded.load(Ordering::Relaxed) => stream::pending().boxed(),
        Endless::EmptyPages if is_list => list(""),
        Endless::FullPages if is_list => list(&object(page)),
        _ => once(json!({"metadata": {"uid": "endless", "resourceVersion": "1"}, "items": []}).to_string()),
    }
}
