//! Bodies on their way from the caller and to it.

use std::io;
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::Version;
use http_body::{Body as _, Frame, SizeHint};
use hyper::body::Incoming;
use riband::{Body, BoxError};
use tokio::time::{Instant, Sleep, sleep_until};

use super::answer::Answer;
use super::caller::Busy;
use super::request_info::RequestInfo;
use super::shared::limit;

type PollFrame<E> = Poll<Option<Result<Frame<Bytes>, E>>>;

/// After a piece of a response this large, the next is read only once it has been written.
const LARGE_PIECE: usize = 16 * 1024;

/// The system's socket buffers can take an upload of this size, so it holds no memory here even if
/// its instance is slow to read it.
const SHORT_UPLOAD: u64 = 128 * 1024;

/// A request body that fails if its caller stalls.
pub(super) struct Upload {
    incoming: Incoming,
    has_ended: bool,
    timeout: Duration,
    /// Made when the caller first has to be waited for.
    timer: Option<Pin<Box<Sleep>>>,
    is_waiting: bool,
    /// Whether it counts among the sidecar's long uploads.
    is_long: bool,
    caller: Busy,
}

impl Upload {
    /// A body that is not `wanted` is left unread.
    pub(super) fn begin(
        incoming: Incoming,
        caller: &Busy,
        info: &RequestInfo,
        wanted: bool,
    ) -> Body {
        if incoming.is_end_stream() {
            return Body::empty();
        }
        // A gRPC stream may be silent for as long as it likes.
        let timeout = caller.shared.settings.load().body_timeout;
        let is_short = incoming.size_hint().upper().is_some_and(|it| it <= SHORT_UPLOAD);
        let is_long = !is_short && !info.is_http2();
        if is_long {
            caller.shared.long_uploads.fetch_add(1, Relaxed);
        }
        let upload = Self {
            incoming,
            is_long,
            has_ended: false,
            timeout: limit(if info.is_grpc { Duration::ZERO } else { timeout }),
            timer: None,
            is_waiting: false,
            caller: caller.clone(),
        };
        if wanted { Body::wrap(upload) } else { Body::empty() }
    }

    fn poll_timeout(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let deadline = Instant::now() + self.timeout;
        let timer = self.timer.get_or_insert_with(|| Box::pin(sleep_until(deadline)));
        if !std::mem::replace(&mut self.is_waiting, true) {
            timer.as_mut().reset(deadline);
        }
        timer.as_mut().poll(cx)
    }
}

impl http_body::Body for Upload {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> PollFrame<BoxError> {
        if let Poll::Ready(frame) = Pin::new(&mut self.incoming).poll_frame(cx) {
            self.is_waiting = false;
            self.has_ended = frame.is_none();
            return Poll::Ready(frame.map(|frame| frame.map_err(Into::into)));
        }
        ready!(self.poll_timeout(cx));
        let stalled = io::Error::new(io::ErrorKind::TimedOut, "the caller stopped sending");
        Poll::Ready(Some(Err(stalled.into())))
    }

    fn is_end_stream(&self) -> bool {
        self.has_ended || self.incoming.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.incoming.size_hint()
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if self.is_long {
            self.caller.shared.long_uploads.fetch_sub(1, Relaxed);
        }
        if !self.is_end_stream() {
            self.caller.still_sending.store(true, Relaxed);
        }
    }
}

/// A response body. If it is cut off, so is the caller's.
pub(super) struct Download {
    body: Body,
    caller: Busy,
    is_grpc: bool,
    is_http2: bool,
    /// Whether this body counts among those that wait for the caller.
    is_held_up: bool,
    is_cut_off: bool,
}

/// It has no source, since hyper would pass an instance's HTTP/2 error code on, and some of those
/// tell the caller that all is well or that the request did not run.
#[derive(Debug, thiserror::Error)]
#[error("the response body was cut off")]
pub(super) struct CutOff;

impl Download {
    pub(super) fn new(body: Body, caller: Busy, info: &RequestInfo) -> Self {
        if info.version == Version::HTTP_10 && body.size_hint().exact().is_none() {
            caller.close_ends_body.store(true, Relaxed);
        }
        Self {
            body,
            caller,
            is_grpc: info.is_grpc,
            is_http2: info.is_http2(),
            is_held_up: false,
            is_cut_off: false,
        }
    }

    fn hold_up(&mut self, is_held_up: bool) {
        match (std::mem::replace(&mut self.is_held_up, is_held_up), is_held_up) {
            (false, true) => self.caller.held_up.fetch_add(1, Relaxed),
            (true, false) => self.caller.held_up.fetch_sub(1, Relaxed),
            _ => 0,
        };
    }
}

impl http_body::Body for Download {
    type Data = Bytes;
    type Error = CutOff;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> PollFrame<CutOff> {
        // hyper would queue another piece behind it. The socket wakes the task when it is written.
        if self.caller.has_unflushed_piece.load(Relaxed) {
            return Poll::Pending;
        }
        self.hold_up(false);
        if self.is_cut_off {
            return Poll::Ready(Some(Err(CutOff)));
        }
        let frame = match ready!(Pin::new(&mut self.body).poll_frame(cx)).transpose() {
            Ok(frame) => frame,
            Err(error) if self.is_grpc => {
                self.body = Body::empty();
                Some(Frame::trailers(Answer::of_error(&error).grpc_status()))
            }
            // hyper drops what it has not written when a body fails. Without the head, the caller
            // might take this for a stale connection and send the request again.
            Err(_) => {
                self.is_cut_off = true;
                self.caller.has_unflushed_piece.store(!self.is_http2, Relaxed);
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
        };
        let has_more = frame.as_ref().is_some_and(Frame::is_data) && !self.body.is_end_stream();
        self.hold_up(has_more);
        let length = frame.as_ref().and_then(Frame::data_ref).map_or(0, Bytes::len);
        if !has_more {
            self.caller.close_ends_body.store(false, Relaxed);
        } else if length >= LARGE_PIECE && !self.is_http2 {
            self.caller.has_unflushed_piece.store(true, Relaxed);
        }
        Poll::Ready(frame.map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        !self.is_cut_off && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        self.hold_up(false);
    }
}
