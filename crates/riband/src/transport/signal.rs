//! What lets an HTTP/1 connection run without a task of its own.
//!
//! The call that holds a connection polls it, always with the connection's own waker. That waker
//! passes a wake-up on only while the call is waiting, so hyper's internal hand-overs cost no trip
//! through the scheduler. On an idle connection it just leaves a mark for the next holder.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use atomic_waker::AtomicWaker;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::Stream;
use super::seats::Seat;

#[derive(Debug, Default)]
pub(super) struct Signal {
    woken: AtomicBool,
    holder: AtomicWaker,
    wrote: AtomicBool,
    write_blocked: AtomicBool,
    unblocked: AtomicBool,
    upgraded: AtomicBool,
}

impl Signal {
    /// Whether there was a wake-up since this was last asked.
    pub(super) fn take_woken(&self) -> bool {
        self.woken.load(Ordering::Acquire) && self.woken.swap(false, Ordering::AcqRel)
    }

    /// Passes the next wake-up on to `holder`. Returns `false` if one came in the meantime.
    pub(super) fn wait(&self, holder: &Waker) -> bool {
        if self.woken.load(Ordering::Acquire) {
            return false;
        }
        self.holder.register(holder);
        !self.woken.load(Ordering::Acquire)
    }

    pub(super) fn begin_request(&self) {
        self.wrote.store(false, Ordering::Relaxed);
    }

    /// Whether the socket took any byte of the current request.
    pub(super) fn wrote(&self) -> bool {
        self.wrote.load(Ordering::Relaxed)
    }

    /// Whether bytes are waiting for room in the socket.
    pub(super) fn write_blocked(&self) -> bool {
        self.write_blocked.load(Ordering::Relaxed)
    }

    /// Whether the instance has made room in a full socket since this was last asked.
    pub(super) fn take_unblocked(&self) -> bool {
        self.unblocked.load(Ordering::Relaxed) && self.unblocked.swap(false, Ordering::Relaxed)
    }

    /// The stream no longer carries HTTP.
    pub(super) fn upgrade(&self) {
        self.upgraded.store(true, Ordering::Relaxed);
    }

    fn note_write(&self, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        if let Poll::Ready(Ok(1..)) = written {
            self.wrote.store(true, Ordering::Relaxed);
            if self.write_blocked() {
                self.unblocked.store(true, Ordering::Relaxed);
            }
        }
        self.note(written)
    }

    /// An instance may answer and close without reading the whole request. A write then fails with
    /// the answer still unread, so the failure is left for the reading side to find, after it.
    fn note<T>(&self, mut result: Poll<io::Result<T>>) -> Poll<io::Result<T>> {
        if let Poll::Ready(Err(error)) = &result
            && matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset)
            && self.wrote()
            && !self.upgraded.load(Ordering::Relaxed)
        {
            result = Poll::Pending;
        }
        self.write_blocked.store(result.is_pending(), Ordering::Relaxed);
        result
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.woken.swap(true, Ordering::AcqRel) {
            self.holder.wake();
        }
    }
}

/// A stream that tells its [`Signal`] of writes.
pub(super) struct Watched {
    pub(super) stream: Stream,
    pub(super) signal: Arc<Signal>,
    pub(super) _seat: Option<Seat>,
}

impl AsyncRead for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Watched {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(cx, bytes);
        self.signal.note_write(written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        // `send` is cheaper than `writev`, which goes through the kernel's file layer.
        if let [only] = slices {
            return self.poll_write(cx, only);
        }
        let written = Pin::new(&mut self.stream).poll_write_vectored(cx, slices);
        self.signal.note_write(written)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        // hyper flushes only once all is written, so this does not hide a blocked write.
        let flushed = Pin::new(&mut self.stream).poll_flush(cx);
        self.signal.note(flushed)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
