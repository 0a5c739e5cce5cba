//! Carries one request to the real server and its reply back, with whatever fault it has drawn.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail};
use bytes::{Bytes, BytesMut};
use http::{HeaderValue, Method, Request, Response, StatusCode, Version, header};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::{Frame, Incoming};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::{Client, connect::HttpConnector};
use serde_json::{Value, json};
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::sleep;

use super::{Fault, State};

type Reply = Response<UnsyncBoxBody<Bytes, hyper::Error>>;
type Frames = mpsc::Sender<hyper::Result<Frame<Bytes>>>;

pub(super) struct Relay {
    pub upstream: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    pub target: SocketAddr,
    pub authorization: HeaderValue,
    pub state: Mutex<State>,
    pub expiry: Notify,
    pub going_away: Notify,
    /// A part of the URLs whose events wait.
    pub holds_events: watch::Sender<Option<String>>,
}

impl Relay {
    /// An error resets the stream, which is also how a server that is down looks.
    pub async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Reply> {
        let (mut head, body) = request.into_parts();
        let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
        let path = path.strip_prefix(&self.state().prefix).filter(|path| path.starts_with('/'));
        let Some(path) = path else { return plain(404, "404 page not found".into()) };
        if let Some((code, body)) = self.state().fixed_answer.clone() {
            return plain(code, body);
        }
        head.uri = path.parse()?;
        let request = Request::from_parts(head, body.collect().await?.to_bytes());
        let Some(fault) = self.draw(&request) else { return self.forward(request).await };
        if fault != Fault::LostReply {
            self.count(fault);
        }
        match fault {
            Fault::Unauthorized => refusal(401, "Unauthorized", "Unauthorized"),
            Fault::Conflict => refusal(409, "Conflict", "Operation cannot be fulfilled: injected conflict"),
            Fault::Throttled => {
                let mut reply = refusal(429, "TooManyRequests", "Too many requests: injected")?;
                reply.headers_mut().extend(self.state().retry_after.map(|it| (header::RETRY_AFTER, it.into())));
                Ok(reply)
            }
            // hyper takes the stream's reset code from the error's cause.
            Fault::RefusedStream => Err(h2::Error::from(h2::Reason::REFUSED_STREAM)).context("injected"),
            Fault::ServerError => {
                let quoted = if is_for_secret(&request) { request.body().as_ref() } else { b"" };
                refusal(500, "InternalError", &format!("Internal error: injected {}", String::from_utf8_lossy(quoted)))
            }
            Fault::Delay => {
                let [there, back] = [(); 2].map(|()| self.state().schedule.delay());
                sleep(there).await;
                let reply = self.forward(request).await;
                sleep(back).await;
                reply
            }
            Fault::LostReply | Fault::ExpiredWatch => {
                self.clone().forward(request).await?.into_body().collect().await?;
                self.count(fault);
                bail!("the reply is lost")
            }
        }
    }

    fn draw(&self, request: &Request<Bytes>) -> Option<Fault> {
        let mut state = self.state();
        let is_write = request.method() != Method::GET;
        if is_write && !is_for_secret(request) {
            state.written.push(format!("{} {}", request.uri().path(), String::from_utf8_lossy(request.body())));
        }
        let presented = request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        if !presented.and_then(|value| value.strip_prefix("Bearer ")).is_some_and(|it| state.tokens.contains(it)) {
            return Some(Fault::Unauthorized);
        }
        if let Some(next) = state.planned.iter().position(|(_, path)| path == request.uri().path()) {
            return Some(state.planned.remove(next).0);
        }
        let failing_writes =
            state.failing_writes.as_ref().filter(|(_, part)| is_write && request.uri().to_string().contains(part));
        failing_writes.map(|(fault, _)| *fault).or_else(|| state.schedule.for_request(is_write))
    }

    async fn forward(self: Arc<Self>, mut request: Request<Bytes>) -> Result<Reply> {
        *self.state().forwarded.entry(request.uri().path().to_owned()).or_default() += 1;
        self.state().lists += usize::from(request.uri().query().is_some_and(|query| query.contains("limit=")));
        let is_watch = request.uri().query().is_some_and(|query| query.split('&').any(|pair| pair == "watch=true"));
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        let url = format!("https://{}{path}", self.target);
        *request.uri_mut() = url.parse()?;
        *request.version_mut() = Version::HTTP_2;
        request.headers_mut().remove(header::HOST);
        request.headers_mut().insert(header::AUTHORIZATION, self.authorization.clone());
        let reply = self.upstream.request(request.map(Full::new)).await?;
        if !is_watch || !reply.status().is_success() {
            return Ok(reply.map(BodyExt::boxed_unsync));
        }
        Ok(reply.map(|events| {
            let (frames, mut passed) = mpsc::channel(16);
            tokio::spawn(async move {
                tokio::select! { () = frames.closed() => {}, _ = self.follow(&url, events, &frames) => {} }
            });
            StreamBody::new(futures::stream::poll_fn(move |context| passed.poll_recv(context))).boxed_unsync()
        }))
    }

    /// Passes on whole lines, so that the watch can be ended between two events.
    async fn follow(&self, url: &str, mut events: Incoming, frames: &Frames) -> Result<()> {
        let mut pending = BytesMut::new();
        let mut expiry = std::pin::pin!(self.expiry.notified());
        loop {
            let frame = tokio::select! { frame = events.frame() => frame, () = &mut expiry => break };
            match frame {
                Some(Ok(frame)) => pending.extend(frame.into_data().ok()),
                Some(Err(error)) => return Ok(frames.send(Err(error)).await?),
                None => return Ok(()),
            }
            let Some(end) = pending.iter().rposition(|byte| *byte == b'\n') else { continue };
            if self.state().schedule.expires_watch() {
                break;
            }
            self.holds_events.subscribe().wait_for(|held| held.as_ref().is_none_or(|part| !url.contains(part))).await?;
            frames.send(Ok(Frame::data(pending.split_to(end + 1).freeze()))).await?;
        }
        drop(events);
        let silence = self.state().schedule.silence();
        sleep(silence).await;
        let expired = json!({"type": "ERROR", "object": status(410, "Expired", "too old resource version: injected")});
        frames.send(Ok(Frame::data(format!("{expired}\n").into()))).await?;
        self.count(Fault::ExpiredWatch);
        Ok(())
    }
}

fn is_for_secret(request: &Request<Bytes>) -> bool {
    request.uri().path().split('/').any(|segment| segment == "secrets")
}

fn status(code: u16, reason: &str, message: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message})
}

fn plain(code: u16, body: String) -> Result<Reply> {
    let body = Full::from(body).map_err(|never| match never {});
    Ok(Response::builder().status(code).body(body.boxed_unsync())?)
}

fn refusal(code: u16, reason: &str, message: &str) -> Result<Reply> {
    let body = Full::from(status(code, reason, message).to_string()).map_err(|never| match never {});
    let head = Response::builder().status(StatusCode::from_u16(code)?).header(header::CONTENT_TYPE, "application/json");
    Ok(head.body(body.boxed_unsync())?)
}
