//! The byte stream under a connection.

use std::future::poll_fn;
use std::pin::Pin;

use futures_util::FutureExt;
use tokio::io::{AsyncRead, AsyncWrite, Empty, Join, ReadBuf, ReadHalf, Sink, WriteHalf};
use tokio::task::coop::unconstrained;

/// TCP, with whatever tunnel and TLS lie on top.
pub(super) type Stream = Box<dyn Io>;

pub(super) trait Io: AsyncRead + AsyncWrite + Send + Unpin {
    /// Whether neither data nor a close has arrived, as far as tokio's readiness events tell. If
    /// data has, a byte of it is consumed, so the stream must be dropped.
    fn is_idle_and_open(&mut self) -> bool {
        let mut byte = [0];
        let read = poll_fn(|cx| Pin::new(&mut *self).poll_read(cx, &mut ReadBuf::new(&mut byte)));
        // In a task that has used up tokio's coop budget, every read would be pending.
        unconstrained(read).now_or_never().is_none()
    }
}

#[cfg(feature = "tls")]
impl Io for tokio_rustls::client::TlsStream<Stream> {}

impl Io for Empty {}

impl Io for Join<ReadHalf<Stream>, Sink> {}

/// Takes the writing half away from `stream`. The socket closes when both halves are dropped.
pub(super) fn split_off_writer(stream: &mut Stream) -> WriteHalf<Stream> {
    let (reader, writer) =
        tokio::io::split(std::mem::replace(stream, Box::new(tokio::io::empty())));
    *stream = Box::new(tokio::io::join(reader, tokio::io::sink()));
    writer
}
