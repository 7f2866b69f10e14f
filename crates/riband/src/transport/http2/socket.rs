//! The I/O type that `h2` is given. It can be closed from outside the task that uses it, and merges
//! the small writes of a busy connection.

use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, Weak};
use std::task::{Context, Poll, ready};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::State;
use crate::transport::connection_limit::ConnectionPermit;
use crate::transport::stream::Stream;
use crate::transport::tls;

/// With this many open streams, another request is likely to follow a write within microseconds.
const BUSY_STREAMS: usize = 4;

/// A write of up to this size costs little more than its system call, so merging two halves their cost.
const SMALL_WRITE: usize = 2048;

/// The lock is contended only by a close.
type Shared = Mutex<Option<(Stream, Option<ConnectionPermit>)>>;

pub(super) struct Socket {
    shared: Arc<Shared>,
    state: Arc<State>,
    /// Whether the next write has already waited for more frames.
    has_waited: bool,
    /// The advice for a TLS error, of which `h2` keeps only the text.
    pub(super) tls_hint: Arc<OnceLock<&'static str>>,
}

pub(super) struct Closer(Weak<Shared>);

impl Socket {
    pub(super) fn new(
        stream: Stream,
        permit: Option<ConnectionPermit>,
        state: Arc<State>,
    ) -> (Self, Closer) {
        let shared = Arc::new(Mutex::new(Some((stream, permit))));
        let closer = Closer(Arc::downgrade(&shared));
        (Self { shared, state, has_waited: false, tls_hint: Arc::default() }, closer)
    }

    /// Holds a small write on a busy connection back until the runtime has polled its sockets once
    /// more. The balancer spreads a burst of calls over the instances, so each connection would
    /// otherwise send its few requests in a packet of their own.
    fn poll_more_frames(&mut self, slices: &[IoSlice<'_>], cx: &mut Context<'_>) -> Poll<()> {
        // A second slice is a payload that `h2` has not copied, and it adds no frame behind one.
        let can_grow = matches!(slices, [frames] if frames.len() <= SMALL_WRITE);
        if self.has_waited || !can_grow || self.state.streams.load(Relaxed) < BUSY_STREAMS {
            return Poll::Ready(());
        }
        self.has_waited = true;
        pin!(tokio::task::yield_now()).poll(cx)
    }

    fn poll<T>(
        &self,
        poll: impl FnOnce(Pin<&mut Stream>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        let mut shared = self.shared.lock();
        let (stream, _) = shared.as_mut().ok_or(io::ErrorKind::NotConnected)?;
        poll(Pin::new(stream)).map_err(|error| {
            tls::hint(&error).map(|hint| self.tls_hint.set(hint));
            error
        })
    }
}

impl Closer {
    pub(super) fn close(&self) {
        if let Some(shared) = self.0.upgrade() {
            *shared.lock() = None;
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.poll(|stream| stream.poll_read(cx, buffer))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll(|stream| stream.poll_write(cx, bytes))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_more_frames(slices, cx));
        let written = ready!(self.poll(|stream| stream.poll_write_vectored(cx, slices)));
        self.has_waited = false;
        Poll::Ready(written)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll(|stream| stream.poll_flush(cx))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll(|stream| stream.poll_shutdown(cx))
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};

    use super::*;
    use crate::transport::stream::Io;

    impl Io for DuplexStream {}

    fn socket(stream: Stream, streams: usize) -> Socket {
        Socket::new(stream, None, Arc::new(State { streams: streams.into(), ..State::default() })).0
    }

    /// Polls a write once, and tells whether it went through.
    fn try_write(socket: &mut Socket, lengths: &[usize]) -> bool {
        let slices: Vec<_> = lengths.iter().map(|&it| IoSlice::new(&[0; 4000][..it])).collect();
        socket.write_vectored(&slices).now_or_never().is_some()
    }

    #[tokio::test]
    async fn only_a_small_write_on_a_busy_connection_waits_and_only_once() {
        for (streams, lengths, waits) in [
            (3, &[100][..], false),
            (4, &[100], true),
            (4, &[4000], false),
            (4, &[100, 500], false),
        ] {
            let mut socket = socket(Box::new(tokio::io::empty()), streams);
            for _ in 0..2 {
                assert!(!waits || !try_write(&mut socket, lengths));
                assert!(try_write(&mut socket, lengths), "{streams} streams, {lengths:?}");
            }
        }
    }

    /// Each wait wakes the task, which would then never sleep.
    #[tokio::test]
    async fn a_write_that_is_blocked_does_not_wait_again() {
        for blocked_polls in 2..=3 {
            let (near, mut far) = tokio::io::duplex(4000);
            let mut socket = socket(Box::new(near), 4);
            assert!(try_write(&mut socket, &[4000]));
            assert!(!(0..blocked_polls).any(|_| try_write(&mut socket, &[100])));
            far.read_exact(&mut [0; 4000]).await.unwrap();
            assert!(try_write(&mut socket, &[100]));
        }
    }
}
