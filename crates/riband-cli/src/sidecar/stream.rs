//! A caller's TCP or Unix stream.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::FutureExt;
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::TcpStream;
#[cfg(unix)]
use tokio::net::UnixStream;

/// The most unsent bytes that the kernel queues for a caller (`TCP_NOTSENT_LOWAT`), at first and in
/// a long transfer. It would otherwise hold megabytes for each caller that stalls, and those count
/// towards a container's memory limit.
pub(super) const SHORT_QUEUE: u32 = 128 * 1024;
const LONG_QUEUE: u32 = 512 * 1024;

pub(super) enum Stream {
    Tcp(TcpStream),
    #[cfg(unix)]
    Unix(UnixStream),
}

/// A stream that belongs to no runtime, on its way to another thread.
pub(super) enum DetachedStream {
    Tcp(std::net::TcpStream),
    #[cfg(unix)]
    Unix(std::os::unix::net::UnixStream),
}

macro_rules! either {
    ($stream:expr, $inner:ident => $action:expr) => {
        match $stream {
            Stream::Tcp($inner) => $action,
            #[cfg(unix)]
            Stream::Unix($inner) => $action,
        }
    };
}

impl Stream {
    pub(super) async fn readable(&self) -> io::Result<()> {
        either!(self, stream => stream.readable().await)
    }

    /// Whether the caller has closed its sending side. Unless input is waiting, the task is woken
    /// when that changes.
    pub(super) fn has_hung_up(&self, cx: &mut Context<'_>) -> bool {
        while let Poll::Ready(ready) = either!(self, stream => stream.poll_read_ready(cx)) {
            if let Some(is_eof) = ready.map_or(Some(true), |()| self.peek_eof()) {
                return is_eof || self.is_read_closed();
            }
        }
        false
    }

    /// Whether tokio has seen the caller close, even behind input that is still unread.
    fn is_read_closed(&self) -> bool {
        let ready = either!(self, stream => stream.ready(Interest::READABLE).now_or_never());
        matches!(ready, Some(Ok(ready)) if ready.is_read_closed())
    }

    /// Whether the next read would give the end of the stream or an error, or `None` if it would
    /// have to wait. This makes a system call only if tokio has seen the socket become readable.
    pub(super) fn peek_eof(&self) -> Option<bool> {
        let peeked = either!(self, stream => stream.try_io(Interest::READABLE, || {
            SockRef::from(stream).peek(&mut [MaybeUninit::uninit()])
        }));
        match peeked {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => None,
            peeked => Some(!matches!(peeked, Ok(1..))),
        }
    }

    /// Makes closing reset the connection, so that the caller cannot take it for a clean end.
    pub(super) fn reset_on_close(&self) {
        let _ = either!(self, stream => SockRef::from(stream).set_linger(Some(Duration::ZERO)));
    }

    /// Writes `bytes`, but has the kernel hold them until the shutdown, so that they share a packet
    /// with the FIN. `None` means that nothing was written.
    pub(super) fn try_write_before_shutdown(&self, bytes: &[u8]) -> Option<usize> {
        #[cfg(target_os = "linux")]
        if let Self::Tcp(stream) = self {
            use rustix::net::{SendFlags, send};
            return send(stream, bytes, SendFlags::MORE | SendFlags::NOSIGNAL).ok();
        }
        let _ = bytes;
        None
    }

    pub(super) fn lengthen_queue(&self) {
        either!(self, stream => limit_queue(&SockRef::from(stream), LONG_QUEUE));
    }

    /// Whether the kernel still has unsent bytes for the caller. Only Linux can tell. Use it only
    /// on a stream that is about to close, as it makes further writes slow.
    pub(super) fn has_unsent_bytes(&self) -> bool {
        #[cfg(target_os = "linux")]
        if let Self::Tcp(stream) = self {
            use rustix::event::{PollFd, PollFlags, Timespec, poll};
            // With a low-water mark of 1, the socket is writable only while nothing is unsent.
            let is_marked = limit_queue(&SockRef::from(stream), 1);
            let mut polled = [PollFd::new(stream, PollFlags::OUT)];
            return is_marked && poll(&mut polled, Some(&Timespec::default())) == Ok(0);
        }
        false
    }

    pub(super) fn detach(self) -> io::Result<DetachedStream> {
        match self {
            Self::Tcp(stream) => stream.into_std().map(DetachedStream::Tcp),
            #[cfg(unix)]
            Self::Unix(stream) => stream.into_std().map(DetachedStream::Unix),
        }
    }
}

/// Sets `TCP_NOTSENT_LOWAT`, and returns whether that is supported. Connections inherit it from
/// their listener.
pub(super) fn limit_queue(socket: &socket2::Socket, unsent_bytes: u32) -> bool {
    #[cfg(target_os = "linux")]
    return socket.set_tcp_notsent_lowat(unsent_bytes).is_ok();
    #[cfg(not(target_os = "linux"))]
    {
        let _ = (socket, unsent_bytes);
        false
    }
}

impl DetachedStream {
    /// Gives the stream to the current runtime.
    pub(super) fn attach(self) -> io::Result<Stream> {
        match self {
            Self::Tcp(stream) => {
                stream.set_nonblocking(true)?;
                TcpStream::from_std(stream).map(Stream::Tcp)
            }
            #[cfg(unix)]
            Self::Unix(stream) => {
                stream.set_nonblocking(true)?;
                UnixStream::from_std(stream).map(Stream::Unix)
            }
        }
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        either!(self.get_mut(), stream => Pin::new(stream).poll_read(cx, buffer))
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        either!(self.get_mut(), stream => Pin::new(stream).poll_write(cx, bytes))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        either!(self.get_mut(), stream => Pin::new(stream).poll_write_vectored(cx, slices))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        either!(self.get_mut(), stream => Pin::new(stream).poll_shutdown(cx))
    }
}
