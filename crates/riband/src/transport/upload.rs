//! Sends a request body: `Expect: 100-continue`, the check of its length, and its progress.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use http_body::{Body as _, Frame, SizeHint};
use riband_core::Instant;

use super::head::{content_length, expects_continue};
#[cfg(feature = "reqwest")]
use super::read_timeout::ReadTimeout;
use super::read_timeout::UploadProgress;
use crate::body::memory::{BufferedBytes, PIECE};
use crate::body::{PollFrame, size_with};
use crate::clock::{self, Timer};
use crate::{Body, Error};

/// How long a body is held for `100 Continue`, which not every server sends.
const CONTINUE_WAIT: Duration = Duration::from_secs(1);

/// A request body as a connection reads it. It waits for `100 Continue` if the request asks to,
/// fails if the body does not match its `Content-Length`, and reports its progress to the read
/// timeout. As an [`http_body::Body`] it yields frames of at most [`PIECE`] bytes, so that a large
/// body shows progress too.
pub(crate) struct Upload {
    body: Body,
    /// `None` for a small body in memory that need not wait for `100 Continue`.
    streaming: Option<Box<Streaming>>,
}

struct Streaming {
    /// What is left of the last chunk.
    pending: Bytes,
    trailers: Option<Frame<Bytes>>,
    ended: bool,
    /// The bytes that `Content-Length` still expects, not counting `pending`.
    remaining: Option<u64>,
    /// When the wait for `100 Continue` ends.
    continue_deadline: Option<(Instant, Timer)>,
    progress: Arc<UploadProgress>,
    /// Counts the last chunk as buffered until the connection asks for the next.
    buffered: BufferedBytes,
}

impl Upload {
    /// `headers` are the request's.
    pub(crate) fn new(body: Body, headers: &HeaderMap) -> Self {
        let length = body.as_bytes().map(Bytes::len);
        let awaits_continue = length != Some(0) && expects_continue(headers);
        if !awaits_continue && length.is_some_and(|length| length <= PIECE) {
            return Self { body, streaming: None };
        }
        let streaming = Streaming {
            pending: Bytes::new(),
            trailers: None,
            ended: false,
            remaining: content_length(headers).or(body.size_hint().exact()),
            continue_deadline: awaits_continue
                .then(|| (clock::now() + CONTINUE_WAIT, Timer::default())),
            progress: Arc::default(),
            buffered: BufferedBytes::default(),
        };
        streaming.progress.awaits_continue.store(awaits_continue, Relaxed);
        Self { body, streaming: Some(Box::new(streaming)) }
    }

    /// The read timeout of the exchange that carries this body.
    #[cfg(feature = "reqwest")]
    pub(crate) fn read_timeout(&self, timeout: Option<Duration>) -> ReadTimeout {
        let mut timeout = ReadTimeout::new(timeout);
        timeout.track_upload(self.progress());
        timeout
    }

    pub(super) fn progress(&self) -> Option<&Arc<UploadProgress>> {
        self.streaming.as_ref().map(|streaming| &streaming.progress)
    }

    /// The next frame. A data frame has from 1 to `limit` bytes.
    pub(super) fn poll_piece(&mut self, limit: usize, cx: &mut Context<'_>) -> PollFrame {
        let Some(streaming) = &mut self.streaming else { return self.body.poll_next(cx) };
        if streaming.progress.declined.load(Relaxed) {
            return Poll::Pending;
        }
        let piece = streaming.poll_piece(&mut self.body, limit, cx);
        streaming.progress.awaits_caller.store(piece.is_pending(), Relaxed);
        streaming.progress.failed.store(matches!(piece, Poll::Ready(Some(Err(_)))), Relaxed);
        streaming.progress.record_progress();
        piece
    }
}

impl Streaming {
    fn poll_continue(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if let Some((until, timer)) = &mut self.continue_deadline {
            self.progress.continue_waker.register(cx.waker());
            if self.progress.awaits_continue.load(SeqCst) {
                ready!(timer.poll_until(*until, cx));
                self.progress.awaits_continue.store(false, SeqCst);
            }
            self.continue_deadline = None;
        }
        Poll::Ready(())
    }

    fn poll_piece(&mut self, body: &mut Body, limit: usize, cx: &mut Context<'_>) -> PollFrame {
        ready!(self.poll_continue(cx));
        // Hold back the bytes that complete `Content-Length` until the body has ended. If it then
        // proved too long or failed, the instance would already have what looks like a whole
        // request.
        while !self.ended && (self.pending.is_empty() || self.remaining == Some(0)) {
            self.buffered.set(self.pending.len());
            let is_stream = body.as_bytes().is_none();
            match ready!(body.poll_next(cx)?).map(Frame::into_data) {
                Some(Ok(data)) if data.is_empty() => {}
                Some(Ok(data)) => {
                    if let Some(remaining) = &mut self.remaining {
                        *remaining = remaining
                            .checked_sub(data.len() as u64)
                            .ok_or_else(|| length_mismatch("longer"))?;
                    }
                    self.buffered.set(if is_stream { data.len() } else { 0 });
                    (self.pending, self.ended) = (data, body.is_end_stream());
                }
                Some(Err(trailers)) => (self.trailers, self.ended) = (Some(trailers), true),
                None => self.ended = true,
            }
        }
        if self.ended && self.remaining.is_some_and(|remaining| remaining > 0) {
            return Poll::Ready(Some(Err(length_mismatch("shorter"))));
        }
        if self.pending.is_empty() {
            return Poll::Ready(self.trailers.take().map(Ok));
        }
        let piece = self.pending.split_to(self.pending.len().min(limit));
        Poll::Ready(Some(Ok(Frame::data(piece))))
    }
}

fn length_mismatch(how: &str) -> Error {
    Error::request(format!("its body is {how} than its Content-Length"))
}

impl http_body::Body for Upload {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> PollFrame {
        self.poll_piece(PIECE, cx)
    }

    fn is_end_stream(&self) -> bool {
        let Some(streaming) = &self.streaming else { return self.body.is_end_stream() };
        streaming.ended && streaming.pending.is_empty() && streaming.trailers.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        size_with(
            &self.body.size_hint(),
            self.streaming.as_ref().map_or(0, |streaming| streaming.pending.len()),
        )
    }
}

impl Drop for Streaming {
    fn drop(&mut self) {
        self.progress.awaits_caller.store(false, Relaxed);
    }
}
