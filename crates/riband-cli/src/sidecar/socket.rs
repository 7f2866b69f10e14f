//! The I/O type that hyper is given. It wraps a caller's stream to count its bytes, batch its
//! writes, notice a disconnect and put unparsed bytes back.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use riband::WriteBatching;
use smallvec::SmallVec;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::time::timeout;

use super::caller::Caller;
use super::local_reply::LocalReply;
use super::shared::timeout_or_never;
use super::stream::Stream;

/// The longest lingering close, unless the shutdown grace is longer.
const LINGER: Duration = Duration::from_secs(30);

/// A lingering close usually ends once the caller has been silent for this long.
pub(super) const LINGER_SILENCE: Duration = Duration::from_secs(1);

/// How often a lingering close checks whether the kernel has sent everything.
const UNSENT_POLL: Duration = Duration::from_millis(50);

/// Up to this size, copying a head and a body together for `send` is cheaper than `writev`.
const SMALL_WRITE: usize = 2048;

/// Up to this size, copying a read whole is cheaper than finding where its head ends.
const SHORT_READ: usize = 8 * 1024;

/// With more long uploads than the first number, a read takes at most the second, since each stalled
/// upload holds the data of three reads. hyper doubles its buffer after a read that fills it, so
/// these stay just below a power of two.
const READ_LIMITS: [(usize, usize); 2] = [(32, 16 * 1024 - 1), (4, 64 * 1024 - 1)];

/// After this many bytes, a connection gets a longer send queue in the kernel, which saves CPU.
const LONG_TRANSFER: u64 = 2 << 20;

pub(super) struct Socket {
    stream: Stream,
    pub(super) caller: Arc<Caller>,
    /// Read from the stream, but not yet by hyper.
    ahead: Bytes,
    /// How much of a request's head to copy to the [`Caller`].
    head_limit: usize,
    is_http1: bool,
    batching: WriteBatching,
}

impl Socket {
    pub(super) fn new(stream: Stream, caller: Arc<Caller>) -> Self {
        let (ahead, batching) = Default::default();
        Self { stream, caller, ahead, head_limit: 0, is_http1: false, batching }
    }

    /// Readies the socket for hyper's HTTP/1 server, whose heads have at most `head_limit` bytes.
    pub(super) fn begin_http1(&mut self, head_limit: usize) {
        (self.is_http1, self.head_limit) = (true, head_limit);
    }

    /// The bytes that the next read will give.
    pub(super) fn ahead(&self) -> &[u8] {
        &self.ahead
    }

    /// Puts `bytes` back, to be read again.
    pub(super) fn unread(&mut self, bytes: &[u8]) {
        self.ahead = [bytes, &self.ahead].concat().into();
        *self.caller.head.lock() = Vec::new();
    }

    /// Reads some more ahead, and says whether there was any. It holds no buffer while it waits.
    pub(super) async fn read_ahead(&mut self) -> bool {
        if self.stream.readable().await.is_err() {
            return false;
        }
        let mut bytes = Vec::with_capacity(self.ahead.len() + 512);
        bytes.extend_from_slice(&self.ahead);
        let has_more = matches!(self.stream.read_buf(&mut bytes).await, Ok(1..));
        self.ahead = bytes.into();
        has_more
    }

    /// Answers a caller whose request was never parsed, and closes.
    pub(super) async fn refuse(self, reply: LocalReply) {
        if let Some(rejections) = &self.caller.shared.rejections {
            rejections.record_connection(reply.error());
        }
        self.close_with(&reply.into_http1()).await;
    }

    /// Sends `bytes`, and closes.
    pub(super) async fn close_with(mut self, bytes: &[u8]) {
        let _ = timeout(LINGER_SILENCE, self.stream.write_all(bytes)).await;
        self.linger(LINGER_SILENCE).await;
    }

    /// Closes without losing the last response. Input that reaches a closed socket, such as a
    /// pipelined request or HTTP/2's `WINDOW_UPDATE`, resets the connection, and a reset discards
    /// what the caller has not received yet (RFC 9112, 9.6). So this reads on until the caller
    /// closes, or until everything is sent and the caller has then been quiet for `silence`.
    pub(super) async fn linger(mut self, silence: Duration) {
        let longest =
            LINGER.max(timeout_or_never(self.caller.shared.settings.load().shutdown_grace));
        let longest = if self.caller.port.is_closing() { longest } else { LINGER };
        let (stream, mut discarded) = (&mut self.stream, vec![0; 8 * 1024]);
        let discard = async {
            while stream.has_unsent_bytes() {
                if let Ok(Ok(0) | Err(_)) = timeout(UNSENT_POLL, stream.read(&mut discarded)).await
                {
                    return;
                }
            }
            let _ = stream.shutdown().await;
            while let Ok(Ok(1..)) = timeout(silence, stream.read(&mut discarded)).await {}
        };
        let _ = timeout(longest, discard).await;
    }

    /// Whether hyper has all of the connection's last response, and will shut the sending side down
    /// as soon as it has written that.
    fn shutdown_follows(&self) -> bool {
        self.caller.closes_after_response.load(Relaxed)
            && !self.caller.has_active_request()
            && !self.caller.port.is_closing()
    }

    fn record_write(&self, result: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        self.caller.write_blocked.store(result.is_pending(), Relaxed);
        if let Poll::Ready(Ok(count)) = result {
            self.record_transfer(count);
        }
        result
    }

    /// Only the socket writes this count, so it needs no atomic addition.
    fn record_transfer(&self, count: usize) {
        let before = self.caller.bytes_transferred.load(Relaxed);
        let after = before + count as u64;
        self.caller.bytes_transferred.store(after, Relaxed);
        if before < LONG_TRANSFER && after >= LONG_TRANSFER {
            self.stream.lengthen_queue();
        }
    }

    fn read_limit(&self) -> Option<usize> {
        let uploads = self.caller.shared.long_uploads.load(Relaxed);
        READ_LIMITS.iter().find(|&&(count, _)| uploads > count).map(|&(_, limit)| limit)
    }

    fn record_read(&self, bytes: &[u8]) {
        self.record_transfer(bytes.len());
        if !self.caller.has_active_request() {
            let (mut head, bytes) = (self.caller.head.lock(), without_long_body(bytes));
            let room = self.head_limit.saturating_sub(head.len());
            head.extend_from_slice(&bytes[..bytes.len().min(room)]);
        }
    }
}

/// Drops what follows the first blank line of a long read, so that only the head is copied.
fn without_long_body(bytes: &[u8]) -> &[u8] {
    const BLANK_LINE: &[u8] = b"\r\n\r\n";
    if bytes.len() <= SHORT_READ {
        return bytes;
    }
    // Empty lines before a request do not end its head.
    let start = bytes.len() - bytes.trim_ascii_start().len();
    let end = bytes[start..].windows(BLANK_LINE.len()).position(|four| four == BLANK_LINE);
    end.map_or(bytes, |end| &bytes[..start + end + BLANK_LINE.len()])
}

impl Drop for Socket {
    fn drop(&mut self) {
        if self.caller.resets_on_close.load(Relaxed) || self.caller.write_blocked.load(Relaxed) {
            self.stream.reset_on_close();
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        if !self.ahead.is_empty() {
            let count = self.ahead.len().min(buffer.remaining());
            buffer.put_slice(&self.ahead[..count]);
            self.ahead.advance(count);
        } else if let Some(limit) = self.read_limit().filter(|&limit| buffer.remaining() > limit) {
            let mut part = ReadBuf::new(buffer.initialize_unfilled_to(limit));
            ready!(Pin::new(&mut self.stream).poll_read(cx, &mut part))?;
            let count = part.filled().len();
            buffer.advance(count);
        } else {
            ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        }
        self.record_read(&buffer.filled()[before..]);
        // After a read that fills the buffer, more is likely to wait, and asking costs a system call.
        let is_short_read = buffer.filled().len() > before && buffer.remaining() > 0;
        let is_new_request = self.is_http1 && !self.caller.has_active_request();
        if is_new_request && is_short_read && self.stream.peek_eof() == Some(true) {
            self.caller.has_left.store(true, Relaxed);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let result = Pin::new(&mut self.stream).poll_write(cx, bytes);
        self.record_write(result)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if slices.iter().map(|slice| slice.len()).sum::<usize>() <= SMALL_WRITE {
            if self.is_http1 && self.batching.poll_ready(cx).is_pending() {
                // A connection that seemed idle would be taken from hyper, with these bytes unsent.
                return self.record_write(Poll::Pending);
            }
            let mut joined = SmallVec::<[u8; SMALL_WRITE]>::new();
            slices.iter().for_each(|slice| joined.extend_from_slice(slice));
            if self.shutdown_follows()
                && let Some(count) = self.stream.try_write_before_shutdown(&joined)
            {
                return self.record_write(Poll::Ready(Ok(count)));
            }
            return self.poll_write(cx, &joined);
        }
        let result = Pin::new(&mut self.stream).poll_write_vectored(cx, slices);
        self.record_write(result)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        // hyper flushes on every poll, once it has written all that it holds.
        if self.caller.has_unflushed_piece.load(Relaxed) {
            self.caller.has_unflushed_piece.store(false, Relaxed);
            cx.waker().wake_by_ref();
        }
        // hyper does not watch for a disconnect, as `half_close` is on. This error makes it drop
        // the request's future, which cancels the call.
        if self.is_http1 && self.caller.awaits_response.load(Relaxed) && self.stream.has_hung_up(cx)
        {
            return Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into()));
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        // `linger` follows, and cannot tell what is unsent once the sending side is shut.
        if self.caller.port.is_closing() && !self.caller.is_tunnel.load(Relaxed) {
            return Poll::Ready(Ok(()));
        }
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_read_keeps_its_whole_head() {
        for head in ["POST / HTTP/1.1\r\nhost: a\r\n\r\n", "\r\n\r\nPOST / HTTP/1.1\r\n\r\n"] {
            let read = format!("{head}{}\r\n\r\n", "x".repeat(SHORT_READ));
            assert_eq!(without_long_body(read.as_bytes()), head.as_bytes());
        }
        let unended = format!("POST / HTTP/1.1\r\ncookie: {}", "x".repeat(SHORT_READ));
        assert_eq!(without_long_body(unended.as_bytes()), unended.as_bytes());
    }
}
