//! Limits the kernel's queue of unsent bytes (`TCP_NOTSENT_LOWAT`) by how fast the instance reads.
//!
//! With megabytes queued, writes would block for so long that a slow reader would hit the read
//! timeout. But a short queue makes an upload to a fast reader cost a third more, so a fast reader
//! gets a long one.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use riband_core::Instant;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use super::stream::Io;
use crate::clock;

const SHORT_QUEUE: u32 = 128 * 1024;
const LONG_QUEUE: u32 = 1024 * 1024;
/// An instance is fast while it takes this many bytes in each [`RATE_WINDOW`], which is 42 MB/s.
const FAST_BYTES: usize = 2 << 20;
const RATE_WINDOW: Duration = Duration::from_millis(50);
/// A shorter write is no sign of an upload, and is not worth reading the clock for.
const LARGE_WRITE: usize = 16 * 1024;

/// A TCP stream that adjusts its own limit as it is written to.
pub(super) struct SendQueueLimiter {
    stream: TcpStream,
    rate: WriteRate,
}

#[derive(Default)]
struct WriteRate {
    is_fast: bool,
    since: Instant,
    written: usize,
}

impl SendQueueLimiter {
    pub(super) fn new(stream: TcpStream) -> Self {
        limit_queue(&stream, SHORT_QUEUE);
        Self { stream, rate: WriteRate::default() }
    }

    fn record(&mut self, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        if let Poll::Ready(Ok(count)) = written
            && (count >= LARGE_WRITE || self.rate.is_fast)
            && let Some(queue) = self.rate.record(count, clock::now())
        {
            limit_queue(&self.stream, queue);
        }
        written
    }
}

impl WriteRate {
    /// Counts a write, and returns the length that the queue should have if that has changed.
    fn record(&mut self, count: usize, now: Instant) -> Option<u32> {
        let was_fast = self.is_fast;
        if now - self.since > RATE_WINDOW {
            *self = Self { is_fast: false, since: now, written: 0 };
        }
        self.written += count;
        if self.written >= FAST_BYTES {
            *self = Self { is_fast: true, since: now, written: 0 };
        }
        let queue = if self.is_fast { LONG_QUEUE } else { SHORT_QUEUE };
        (self.is_fast != was_fast).then_some(queue)
    }
}

#[cfg(any(target_os = "linux", target_os = "android"))]
fn limit_queue(stream: &TcpStream, bytes: u32) {
    socket2::SockRef::from(stream).set_tcp_notsent_lowat(bytes).ok();
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
fn limit_queue(_: &TcpStream, _: u32) {}

impl Io for SendQueueLimiter {
    /// This makes a system call only if tokio has seen the socket become readable.
    fn is_idle_and_open(&mut self) -> bool {
        self.stream.try_read(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }
}

impl AsyncRead for SendQueueLimiter {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for SendQueueLimiter {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(cx, bytes);
        self.record(written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(cx, slices);
        self.record(written)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    fn at(millis: u64) -> Instant {
        Instant::ZERO + Duration::from_millis(millis)
    }

    #[test]
    fn the_queue_is_long_only_while_the_instance_reads_fast() {
        let mut rate = WriteRate::default();
        assert_eq!(rate.record(MIB, at(1000)), None);
        assert_eq!(rate.record(MIB, at(1050)), Some(LONG_QUEUE));
        assert_eq!(rate.record(2 * MIB, at(1100)), None);
        assert_eq!(rate.record(MIB, at(1151)), Some(SHORT_QUEUE));
    }

    #[test]
    fn a_slow_reader_never_gets_the_long_queue() {
        let mut rate = WriteRate::default();
        assert!((0..1000).all(|step| rate.record(MIB / 8, at(step * 5)).is_none()));
    }
}
