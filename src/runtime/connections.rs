//! The connections to one API server. No request waits for another to end.
//!
//! A server limits the streams on each HTTP/2 connection, and a watch keeps its stream for minutes. So streams are
//! counted here, and another connection is opened before the limit is reached. An ordinary member needs only one.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use futures::{
    FutureExt,
    future::{BoxFuture, Either, WeakShared},
};
use http::{Request, Response, header};
use http_body_util::{BodyExt, combinators::UnsyncBoxBody};
use hyper::client::conn::{TrySendError, http1};
use kube::client::Body;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};
use tower::BoxError;

use super::{
    dial::{Dialer, Socket},
    error::with_causes,
    http2,
    retry::SendError,
};

/// Covers TCP and the TLS handshake. It is shorter than a call's timeout, so that the error names the handshake.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(7);
/// A request does not join a dial that is older, since the server may have come up after that one began to hang.
const JOIN_DIAL_WITHIN: Duration = Duration::from_millis(2500);
/// For this long after a server is found silent, requests fail at once, so that a batch does not wait for each.
const SILENCE_REMEMBERED: Duration = Duration::from_secs(1);
/// How long a lane keeps an unused connection, other than its first.
const SPARE_LIFETIME: Duration = Duration::from_secs(20);
/// What is assumed until the server has named its limit.
const USUAL_STREAM_LIMIT: usize = 100;

/// Requests of different lanes never share a connection. It is an extension of the request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Lane {
    #[default]
    Shared,
    Lease,
    Admission,
}

/// The extension of a request that keeps its stream for long.
#[derive(Clone, Copy)]
pub(super) struct IsWatch;

pub(super) type ReplyBody = UnsyncBoxBody<Bytes, BoxError>;
type Dial = BoxFuture<'static, Result<Arc<Connection>, SendError>>;

pub(super) struct Connections {
    dialer: Dialer,
    /// The streams that the server last allowed on a connection; 1 for HTTP/1.
    stream_limit: AtomicUsize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    open: Vec<Arc<Connection>>,
    dials: Vec<(Lane, Instant, WeakShared<Dial>)>,
    /// When and how the server was last found silent.
    silence: Option<(Instant, SendError)>,
}

struct Connection {
    lane: Lane,
    sender: Mutex<Sender>,
    load: Mutex<Load>,
    /// It takes no more requests, and closes after those under way.
    is_retired: AtomicBool,
}

enum Sender {
    Http1(http1::SendRequest<Body>),
    Http2(http2::Sender),
}

struct Load {
    streams: usize,
    watches: usize,
    last_used: Instant,
}

/// One stream of a connection, which is free again when this is dropped.
struct Stream {
    connection: Arc<Connection>,
    is_watch: bool,
    is_answered: bool,
}

impl Connections {
    pub fn new(dialer: Dialer) -> Self {
        Self { dialer, stream_limit: USUAL_STREAM_LIMIT.into(), state: Mutex::default() }
    }

    pub async fn send(self: Arc<Self>, request: Request<Body>) -> Result<Response<ReplyBody>, SendError> {
        let lane = request.extensions().get().copied().unwrap_or_default();
        let mut stream = self.stream(lane, request.extensions().get::<IsWatch>().is_some()).await?;
        let connection = &stream.connection;
        let sending = match &mut *connection.sender.lock() {
            Sender::Http1(sender) => Either::Left(sender.try_send_request(for_http1(request)).boxed()),
            Sender::Http2(sender) => Either::Right(send_http2(sender.clone(), request)),
        };
        let reply = match sending {
            Either::Left(sending) => {
                let reply = sending.await.map_err(|error| explain_http1(connection, error))?;
                reply.map(|body| http_body_util::Either::Left(body.map_err(BoxError::from)))
            }
            Either::Right(sending) => {
                sending.await.map_err(|error| self.explain_http2(connection, error))?.map(http_body_util::Either::Right)
            }
        };
        stream.is_answered = true;
        let hold_stream = move |error| {
            let _held = &stream;
            error
        };
        Ok(reply.map(|body| body.map_err(hold_stream).boxed_unsync()))
    }

    async fn stream(self: &Arc<Self>, lane: Lane, is_watch: bool) -> Result<Stream, SendError> {
        loop {
            let dial = {
                let mut state = self.state.lock();
                state.close_spares();
                let limit = self.stream_limit.load(Relaxed);
                let mut usable = state.open.iter().filter(|it| it.lane == lane && it.sender.lock().is_ready());
                if let Some(stream) = usable.find_map(|connection| connection.take(is_watch, limit)) {
                    return Ok(stream);
                }
                if let Some((_, error)) = state.silence.as_ref().filter(|(at, _)| at.elapsed() < SILENCE_REMEMBERED) {
                    return Err(error.clone());
                }
                state.dials.retain(|(_, started, _)| started.elapsed() < JOIN_DIAL_WITHIN);
                let joinable = state.dials.iter().filter(|(of, ..)| *of == lane && limit > 1);
                let joined = joinable.filter_map(|(.., dial)| dial.upgrade()).find(|dial| dial.peek().is_none());
                joined.unwrap_or_else(|| {
                    let dial = self.clone().open(lane).boxed().shared();
                    state.dials.extend(dial.downgrade().map(|dial| (lane, Instant::now(), dial)));
                    dial
                })
            };
            // It is used even if it has closed already, or a server that hangs up would be dialled without end.
            if let Some(stream) = dial.await?.take(is_watch, self.stream_limit.load(Relaxed)) {
                return Ok(stream);
            }
        }
    }

    async fn open(self: Arc<Self>, lane: Lane) -> Result<Arc<Connection>, SendError> {
        let opening = async {
            let (socket, is_http2) = self.dialer.dial().await?;
            self.handshake(socket, is_http2).await.map_err(|error| with_causes(&*error))
        };
        let Ok(opened) = timeout(CONNECT_TIMEOUT, opening).await else {
            let seconds = CONNECT_TIMEOUT.as_secs();
            return Err(self.found_silent(format!("cannot connect: no TLS handshake within {seconds} s")));
        };
        let sender = opened.map_err(|cause| SendError::Unreachable(format!("cannot connect: {cause}")))?.into();
        let load = Load { streams: 0, watches: 0, last_used: Instant::now() }.into();
        let connection = Arc::new(Connection { lane, sender, load, is_retired: false.into() });
        self.state.lock().open.push(connection.clone());
        Ok(connection)
    }

    /// Starts the task that drives the connection. It ends with the sender and the last stream.
    async fn handshake(self: &Arc<Self>, socket: Socket, is_http2: bool) -> Result<Sender, BoxError> {
        if !is_http2 {
            let (sender, driver) = http1::handshake(socket).await?;
            self.stream_limit.store(1, Relaxed);
            tokio::spawn(driver);
            return Ok(Sender::Http1(sender));
        }
        let connections = Arc::downgrade(self);
        let on_limit = move |limit: usize| {
            connections.upgrade().iter().for_each(|all| all.stream_limit.store(limit.max(1), Relaxed));
        };
        Ok(Sender::Http2(http2::handshake(socket, self.stream_limit.load(Relaxed), on_limit).await?))
    }

    fn explain_http2(&self, connection: &Connection, error: http2::Error) -> SendError {
        let from_server =
            if let http2::Error::Failed(it) = &error { Some(it).filter(|it| it.is_remote()) } else { None };
        if !from_server.is_some_and(h2::Error::is_reset) {
            connection.is_retired.store(true, Relaxed);
        }
        // A GOAWAY fails only the streams after the last one that the server has taken.
        let is_refused = |error: &h2::Error| error.is_go_away() || error.reason() == Some(h2::Reason::REFUSED_STREAM);
        match &error {
            http2::Error::Silent => self.found_silent(error.to_string()),
            http2::Error::Unwritable(_) => SendError::Broken(error.to_string()),
            http2::Error::Failed(_) if !from_server.is_some_and(is_refused) => SendError::Broken(error.to_string()),
            _ => SendError::NotProcessed,
        }
    }

    fn found_silent(&self, cause: String) -> SendError {
        let error = SendError::Unreachable(cause);
        self.state.lock().silence = Some((Instant::now(), error.clone()));
        error
    }
}

fn explain_http1(connection: &Connection, mut failure: TrySendError<Request<Body>>) -> SendError {
    connection.is_retired.store(true, Relaxed);
    match failure.take_message() {
        Some(_) => SendError::NotProcessed,
        None => SendError::Broken(with_causes(&failure.into_error())),
    }
}

fn for_http1(mut request: Request<Body>) -> Request<Body> {
    let url = std::mem::take(request.uri_mut()).into_parts();
    let host = url.authority.and_then(|authority| authority.as_str().rsplit('@').next()?.parse().ok());
    request.headers_mut().extend(host.map(|host| (header::HOST, host)));
    *request.uri_mut() = url.path_and_query.map(Into::into).unwrap_or_default();
    request
}

async fn send_http2(sender: http2::Sender, request: Request<Body>) -> Result<Response<http2::Body>, http2::Error> {
    let (head, body) = request.into_parts();
    // Our bodies are in memory, so reading one cannot fail.
    let body = body.collect_bytes().await.map_err(|_| http2::Error::Unsent(h2::Reason::INTERNAL_ERROR.into()))?;
    sender.send(Request::from_parts(head, body)).await
}

impl State {
    fn close_spares(&mut self) {
        let mut has_first = [false; 3];
        self.open.retain(|connection| {
            if connection.is_retired.load(Relaxed) || connection.sender.lock().is_closed() {
                return false;
            }
            let is_first = !std::mem::replace(&mut has_first[connection.lane as usize], true);
            let load = connection.load.lock();
            is_first || load.streams > 0 || load.last_used.elapsed() < SPARE_LIFETIME
        });
    }
}

impl Connection {
    /// Watches leave a quarter of the streams to calls, so that a call seldom has to wait for a handshake.
    fn take(self: &Arc<Self>, is_watch: bool, limit: usize) -> Option<Stream> {
        let limit = if matches!(*self.sender.lock(), Sender::Http1(_)) { 1 } else { limit };
        let mut load = self.load.lock();
        if load.streams >= limit || (is_watch && load.watches >= limit - limit / 4) {
            return None;
        }
        load.streams += 1;
        load.watches += usize::from(is_watch);
        Some(Stream { connection: self.clone(), is_watch, is_answered: false })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let mut load = self.connection.load.lock();
        load.streams -= 1;
        load.watches -= usize::from(self.is_watch);
        load.last_used = Instant::now();
        // A term as leader is over before a ping would find the connection dead, so the next try takes a new one.
        if !self.is_answered && self.connection.lane != Lane::Shared {
            self.connection.is_retired.store(true, Relaxed);
        }
    }
}

impl Sender {
    fn is_ready(&mut self) -> bool {
        match self {
            Self::Http1(sender) => sender.is_ready(),
            Self::Http2(sender) => !sender.is_closed(),
        }
    }

    fn is_closed(&mut self) -> bool {
        match self {
            Self::Http1(sender) => sender.is_closed(),
            Self::Http2(sender) => sender.is_closed(),
        }
    }
}
