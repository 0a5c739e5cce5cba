//! The simulated members' HTTP side.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{Request, Response, request::Parts};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::{Frame, Incoming};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use super::call::{Address, View, discovery, parameter};
use super::cluster::{Cluster, Refusal};
use super::journal::Write;
use super::{Fleet, lock};
use crate::http::RUNTIME;

/// A whole fleet connects at once, which real members do not do to one port.
const BACKLOG: u32 = 8192;

type Reply = Response<UnsyncBoxBody<Bytes, Infallible>>;

pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let _runtime = RUNTIME.enter();
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

pub async fn accept(listener: TcpListener, tls: TlsAcceptor, fleet: Arc<Fleet>) -> io::Result<()> {
    let mut open = JoinSet::new();
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let tls = tls.clone();
        let fleet = fleet.clone();
        open.spawn(async move {
            let stream = TokioIo::new(tls.accept(stream).await.ok()?);
            let service = service_fn(move |request| serve(fleet.clone(), request));
            Builder::new(TokioExecutor::new()).serve_connection(stream, service).await.ok()
        });
        while open.try_join_next().is_some() {}
    }
}

async fn serve(fleet: Arc<Fleet>, request: Request<Incoming>) -> Result<Reply, hyper::Error> {
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    fleet.requests.fetch_add(1, Ordering::Relaxed);
    if head.method != "GET" {
        note_write(&fleet, &head, &body);
    }
    tokio::time::sleep(fleet.round_trip).await;
    let index = token(&head).parse::<usize>().ok();
    let Some(member) = index.and_then(|index| fleet.members.get(index)) else {
        return Ok(failure(401, "Unauthorized", None));
    };
    let mut at = Address::parse(head.uri.path());
    let body = serde_json::from_slice::<Value>(&body).unwrap_or_default();
    if let Some(at) = at.as_mut().filter(|_| head.method == "POST") {
        at.name = body["metadata"]["name"].as_str().unwrap_or_default().into();
    }
    let answer = match &at {
        Some(at) => answer(&mut lock(member), &head, at, body),
        None => about(&lock(member), &head),
    };
    Ok(answer.unwrap_or_else(|refusal| match refusal {
        Refusal::NotFound => failure(404, "NotFound", at),
        Refusal::AlreadyExists => failure(409, "AlreadyExists", at),
        Refusal::Conflict => failure(409, "Conflict", at),
        Refusal::Expired => failure(410, "Expired", None),
        Refusal::NotSimulated => {
            lock(&fleet.unserved).push(format!("{} {}", head.method, head.uri));
            failure(501, "NotSimulated", None)
        }
    }))
}

fn note_write(fleet: &Fleet, head: &Parts, body: &[u8]) {
    fleet.writes.fetch_add(1, Ordering::Relaxed);
    let write = || Write {
        token: token(head).into(),
        method: head.method.to_string(),
        uri: head.uri.path_and_query().map(ToString::to_string).unwrap_or_default(),
        content_type: header(head, "content-type").into(),
        accept: header(head, "accept").into(),
        body: String::from_utf8_lossy(body).into_owned(),
    };
    if let Some(Err(error)) = lock(&fleet.journal).as_mut().map(|journal| journal.add(&write())) {
        lock(&fleet.unserved).push(format!("{} {}, which was not recorded: {error}", head.method, head.uri));
    }
}

fn token(head: &Parts) -> &str {
    header(head, "authorization").strip_prefix("Bearer ").unwrap_or_default()
}

fn about(member: &Cluster, head: &Parts) -> Result<Reply, Refusal> {
    let fact = match (head.method.as_str(), head.uri.path()) {
        ("GET", "/version") => json!({"major": "1", "minor": "34", "gitVersion": "v1.34.0-simulated"}),
        ("GET", root @ ("/api" | "/apis")) => discovery(root),
        ("GET", "/api/v1/namespaces/kube-system") => json!({"metadata": {"name": "kube-system", "uid": member.uid(0)}}),
        _ => return Err(Refusal::NotSimulated),
    };
    Ok(reply(200, fact.to_string()))
}

fn answer(member: &mut Cluster, head: &Parts, at: &Address, body: Value) -> Result<Reply, Refusal> {
    let query = head.uri.query().unwrap_or_default();
    let manager = parameter(query, "fieldManager");
    let label = parameter(query, "labelSelector");
    let fields = parameter(query, "fieldSelector");
    let name = if fields.is_empty() { Some("") } else { fields.strip_prefix("metadata.name=") };
    let Some(name) = name.filter(|_| !label.contains([',', '(', '!']) && !query.contains("dryRun")) else {
        return Err(Refusal::NotSimulated);
    };
    let is_metadata_only = header(head, "accept").contains("as=PartialObjectMetadata");
    let view = View { of: Address { name: name.into(), ..at.clone() }, label, is_metadata_only };
    Ok(match head.method.as_str() {
        "GET" if !at.name.is_empty() => reply(200, member.get(at)?.to_string()),
        "GET" if parameter(query, "watch") == "true" => {
            let number = |name| parameter(query, name).parse().map_err(|_| Refusal::NotSimulated);
            events(member.watch(view, number("resourceVersion")?)?, Duration::from_secs(number("timeoutSeconds")?))
        }
        "GET" => reply(200, member.list(&view)),
        "POST" => reply(201, member.create(at, body, &manager)?),
        "PUT" => reply(200, member.replace(at, body, &manager)?),
        "PATCH" if header(head, "content-type") == "application/apply-patch+yaml" => {
            let (is_new, object) = member.apply(at, body, &manager)?;
            reply(if is_new { 201 } else { 200 }, object)
        }
        "DELETE" => member.delete(at, &body["preconditions"]).map(|()| reply(200, "{}".into()))?,
        _ => return Err(Refusal::NotSimulated),
    })
}

fn header<'a>(head: &'a Parts, name: &str) -> &'a str {
    head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

fn events(mut lines: UnboundedReceiver<String>, lifetime: Duration) -> Reply {
    let lines = stream::poll_fn(move |context| lines.poll_recv(context)).take_until(tokio::time::sleep(lifetime));
    Response::new(StreamBody::new(lines.map(|line| Ok(Frame::data(line.into())))).boxed_unsync())
}

fn reply(code: u16, body: String) -> Reply {
    let reply = Response::builder().status(code).header("content-type", "application/json");
    reply.body(Full::from(body).boxed_unsync()).expect("the status code is valid")
}

fn failure(code: u16, reason: &str, at: Option<Address>) -> Reply {
    let mut status = json!({"kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": reason});
    if let Some(at) = at {
        status["details"] = json!({"name": at.name});
    }
    reply(code, status.to_string())
}
