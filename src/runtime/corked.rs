//! A socket that collects writes until it is uncorked.
//!
//! `h2` flushes after each request's body. Collected, the requests of one wave take one TLS record and one system call.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::{Buf, BytesMut};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    time::Instant,
};

/// With this much collected, a write waits for the socket.
const LIMIT: usize = 64 << 10;

/// Clones share the socket, and must be polled by one task.
pub(super) struct Corked<S>(Arc<Mutex<State<S>>>);

struct State<S> {
    socket: S,
    unsent: BytesMut,
    last_read: Instant,
}

impl<S> Clone for Corked<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S> Corked<S> {
    pub fn new(socket: S) -> Self {
        Self(Arc::new(Mutex::new(State { socket, unsent: BytesMut::new(), last_read: Instant::now() })))
    }

    /// When something last arrived.
    pub fn last_read(&self) -> Instant {
        self.0.lock().last_read
    }
}

impl<S: AsyncWrite + Unpin> Corked<S> {
    /// Sends all that has been written.
    pub fn poll_uncork(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let State { socket, unsent, .. } = &mut *self.0.lock();
        while !unsent.is_empty() {
            match ready!(Pin::new(&mut *socket).poll_write(context, unsent))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                sent => unsent.advance(sent),
            }
        }
        // An idle connection keeps no buffer.
        *unsent = BytesMut::new();
        Pin::new(socket).poll_flush(context)
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Corked<S> {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let mut state = self.0.lock();
        let read = ready!(Pin::new(&mut state.socket).poll_read(context, into));
        state.last_read = Instant::now();
        Poll::Ready(read)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Corked<S> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, data: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(data)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if self.0.lock().unsent.len() >= LIMIT {
            ready!(self.poll_uncork(context))?;
        }
        let unsent = &mut self.0.lock().unsent;
        parts.iter().for_each(|part| unsent.extend_from_slice(part));
        Poll::Ready(Ok(parts.iter().map(|part| part.len()).sum()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_uncork(context))?;
        Pin::new(&mut self.0.lock().socket).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, future::poll_fn};
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;

    #[tokio::test]
    async fn writes_wait_to_be_uncorked_and_a_slow_reader_stops_the_writer() {
        let (near, mut far) = duplex(100);
        let mut corked = Corked::new(near);
        corked.write_all(b"one ").await.unwrap();
        corked.flush().await.unwrap();
        assert!(far.read_u8().now_or_never().is_none());
        poll_fn(|context| corked.poll_uncork(context)).await.unwrap();
        corked.write_all(&[b'x'; LIMIT]).await.unwrap();
        assert!(corked.write_all(b"!").now_or_never().is_none());

        let mut received = String::new();
        let finish = async {
            corked.write_all(b"!").await?;
            corked.shutdown().await
        };
        tokio::try_join!(finish, far.read_to_string(&mut received)).unwrap();
        assert_eq!(received, format!("one {}!", "x".repeat(LIMIT)));
    }
}
