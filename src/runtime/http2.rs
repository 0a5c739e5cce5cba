//! One HTTP/2 connection to an API server.
//!
//! It uses `h2` without hyper's client, whose queue and second task take 20 KiB for each member.

use std::{
    io,
    pin::{Pin, pin},
    sync::{Arc, OnceLock},
    task::{Context, Poll, Waker, ready},
    time::Duration,
};

use bytes::Bytes;
use futures::future::poll_fn;
use h2::{Ping, PingPong, Reason, RecvStream, client::SendRequest};
use http::{Request, Response, header::CONTENT_LENGTH};
use hyper::body::Frame;
use hyper_util::rt::TokioIo;
use tokio::time::{Instant, sleep_until, timeout};
use tower::BoxError;

use super::{corked::Corked, dial::Socket};

/// An unanswered ping closes the connection, which ends its calls and watches.
const PING_INTERVAL: Duration = Duration::from_secs(15);
const PING_TIMEOUT: Duration = Duration::from_secs(10);
const STREAM_WINDOW: u32 = 2 << 20;
const CONNECTION_WINDOW: u32 = 5 << 20;
const HEADERS_LIMIT: u32 = 16 << 10;
/// Every reply has an `Audit-Id` of its own, so a larger table would mostly hold those.
const HEADER_TABLE_SIZE: u32 = 512;

/// The connection closes when the last clone and the last reply have been dropped.
#[derive(Clone)]
pub(super) struct Sender {
    requests: SendRequest<Bytes>,
    given_up: Arc<OnceLock<GivenUp>>,
}

/// Why a connection was dropped, which `h2` cannot tell its streams.
enum GivenUp {
    Silent,
    Unwritable(io::ErrorKind),
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("no answer to a ping within {} s", PING_TIMEOUT.as_secs())]
    Silent,
    #[error("cannot write to the connection: {0}")]
    Unwritable(io::ErrorKind),
    /// The connection had closed, so nothing was sent.
    #[error(transparent)]
    Unsent(h2::Error),
    #[error("http2 error: {0}")]
    Failed(h2::Error),
}

/// Starts the task that drives a connection. `on_limit` is told how many streams the server allows.
pub(super) async fn handshake(
    socket: Socket,
    assumed_limit: usize,
    on_limit: impl Fn(usize) + Send + Sync + 'static,
) -> Result<Sender, h2::Error> {
    let socket = Corked::new(TokioIo::new(socket));
    let (requests, connection) = h2::client::Builder::new()
        .initial_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_header_list_size(HEADERS_LIMIT)
        .header_table_size(HEADER_TABLE_SIZE)
        .enable_push(false)
        .initial_max_send_streams(assumed_limit)
        .handshake(socket.clone())
        .await?;
    let mut connection = Box::new(connection);
    let pings = connection.ping_pong();
    let given_up = Arc::<OnceLock<_>>::default();
    let sender = Sender { requests, given_up: given_up.clone() };
    tokio::spawn(async move {
        let mut silence = pin!(until_silent(pings, &socket));
        poll_fn(|context| {
            if silence.as_mut().poll(context).is_ready() {
                given_up.get_or_init(|| GivenUp::Silent);
                return Poll::Ready(());
            }
            let is_over = Pin::new(&mut *connection).poll(context).is_ready();
            on_limit(connection.max_concurrent_send_streams());
            match socket.poll_uncork(context) {
                // The streams have their cause already, such as a GOAWAY.
                _ if is_over => Poll::Ready(()),
                Poll::Ready(Err(error)) => {
                    given_up.get_or_init(|| GivenUp::Unwritable(error.kind()));
                    Poll::Ready(())
                }
                _ => Poll::Pending,
            }
        })
        .await;
    });
    Ok(sender)
}

async fn until_silent<S>(pings: Option<PingPong>, socket: &Corked<S>) {
    let Some(mut pings) = pings else { return std::future::pending().await };
    loop {
        let due = socket.last_read() + PING_INTERVAL;
        if Instant::now() < due {
            sleep_until(due).await;
            continue;
        }
        match timeout(PING_TIMEOUT, pings.ping(Ping::opaque())).await {
            Ok(Ok(_)) => {}
            // The connection has closed by itself.
            Ok(Err(_)) => std::future::pending().await,
            Err(_) => return,
        }
    }
}

impl Sender {
    /// Whether it takes no more requests, as after a GOAWAY.
    pub fn is_closed(&mut self) -> bool {
        matches!(self.requests.poll_ready(&mut Context::from_waker(Waker::noop())), Poll::Ready(Err(_)))
    }

    pub async fn send(mut self, request: Request<Bytes>) -> Result<Response<Body>, Error> {
        let (mut head, body) = request.into_parts();
        if !body.is_empty() {
            head.headers.insert(CONTENT_LENGTH, body.len().into());
        }
        let sent = self.requests.send_request(Request::from_parts(head, ()), body.is_empty());
        let (reply, mut stream) = sent.map_err(Error::Unsent)?;
        if !body.is_empty() {
            // This fails only if the stream has ended, and then the reply says why.
            let _ = stream.send_data(body, true);
        }
        drop(stream);
        let reply = reply.await.map_err(|error| explain(&self.given_up, error))?;
        Ok(reply.map(|stream| Body { stream, given_up: self.given_up }))
    }
}

fn explain(given_up: &OnceLock<GivenUp>, error: h2::Error) -> Error {
    match given_up.get() {
        Some(GivenUp::Silent) => Error::Silent,
        Some(GivenUp::Unwritable(cause)) if !error.is_remote() => Error::Unwritable(*cause),
        _ => Error::Failed(error),
    }
}

pub(super) struct Body {
    stream: RecvStream,
    given_up: Arc<OnceLock<GivenUp>>,
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        Poll::Ready(match ready!(self.stream.poll_data(context)) {
            Some(Ok(data)) => {
                let _ = self.stream.flow_control().release_capacity(data.len());
                Some(Ok(Frame::data(data)))
            }
            // A server that answers before it has read the whole request ends the stream so.
            Some(Err(error)) if error.is_reset() && error.reason() == Some(Reason::NO_ERROR) => None,
            Some(Err(error)) => Some(Err(explain(&self.given_up, error).into())),
            None => None,
        })
    }
}
