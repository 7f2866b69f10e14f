//! A connection that no longer carries HTTP.

use std::fmt;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::Response;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::connection_limit::ConnectionPermit;
use super::stream::{Io, Stream};

/// The connection to an instance after `101 Switching Protocols`. No timeout applies to it.
///
/// [`Response::upgrade`](crate::Response::upgrade) returns it. From an [`http::Response`], such as
/// the tower service gives, use [`take`](Self::take).
pub struct Upgraded {
    /// What arrived together with the response's head.
    unread: Bytes,
    stream: Stream,
    _permit: Option<Arc<ConnectionPermit>>,
}

/// Wraps the connection, because an `http` extension must be `Clone` and `Sync`.
#[derive(Clone)]
struct Extension(Arc<Mutex<Option<Upgraded>>>);

impl Upgraded {
    pub(super) fn new(
        stream: Stream,
        unread: &[u8],
        permit: Option<Arc<ConnectionPermit>>,
    ) -> Self {
        Self { unread: Bytes::copy_from_slice(unread), stream, _permit: permit }
    }

    pub(super) fn attach_to<B>(self, response: &mut Response<B>) {
        response.extensions_mut().insert(Extension(Arc::new(Mutex::new(Some(self)))));
    }

    /// Takes the connection out of a `101` response. Any other response has none.
    pub fn take<B>(response: &mut Response<B>) -> Option<Self> {
        response.extensions_mut().remove::<Extension>()?.0.lock().take()
    }
}

impl Io for Upgraded {}

impl AsyncRead for Upgraded {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            return Pin::new(&mut self.stream).poll_read(cx, buffer);
        }
        let count = self.unread.len().min(buffer.remaining());
        buffer.put_slice(&self.unread.split_to(count));
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Upgraded {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, slices)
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

impl fmt::Debug for Upgraded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Upgraded").finish_non_exhaustive()
    }
}
