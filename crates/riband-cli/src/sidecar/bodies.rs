//! Wrappers for the caller's request body and for the response body that it is sent.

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

use super::caller::ActiveRequest;
use super::local_reply::LocalReply;
use super::request_info::RequestInfo;
use super::shared::timeout_or_never;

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
    caller: ActiveRequest,
}

impl Upload {
    /// A body that is not `wanted` is left unread.
    pub(super) fn begin(
        incoming: Incoming,
        caller: &ActiveRequest,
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
            timeout: timeout_or_never(if info.is_grpc { Duration::ZERO } else { timeout }),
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
            self.caller.has_unread_body.store(true, Relaxed);
        }
    }
}

/// A response body. If it is cut off, so is the caller's.
pub(super) struct Download {
    body: Body,
    caller: ActiveRequest,
    is_grpc: bool,
    is_http2: bool,
    /// Whether this body counts among those that wait for the caller.
    is_blocked: bool,
    is_cut_off: bool,
}

/// It has no source, since hyper would pass an instance's HTTP/2 error code on, and some of those
/// tell the caller that all is well or that the request did not run.
#[derive(Debug, thiserror::Error)]
#[error("the response body was cut off")]
pub(super) struct CutOff;

impl Download {
    pub(super) fn new(body: Body, caller: ActiveRequest, info: &RequestInfo) -> Self {
        if info.version == Version::HTTP_10 && body.size_hint().exact().is_none() {
            caller.close_ends_body.store(true, Relaxed);
        }
        Self {
            body,
            caller,
            is_grpc: info.is_grpc,
            is_http2: info.is_http2(),
            is_blocked: false,
            is_cut_off: false,
        }
    }

    fn set_blocked(&mut self, is_blocked: bool) {
        match (std::mem::replace(&mut self.is_blocked, is_blocked), is_blocked) {
            (false, true) => self.caller.blocked_bodies.fetch_add(1, Relaxed),
            (true, false) => self.caller.blocked_bodies.fetch_sub(1, Relaxed),
            _ => 0,
        };
    }
}

impl http_body::Body for Download {
    type Data = Bytes;
    type Error = CutOff;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> PollFrame<CutOff> {
        // Give hyper no more until it has written the last frame. `Socket::poll_flush` then wakes
        // the task.
        if self.caller.has_unflushed_piece.load(Relaxed) {
            return Poll::Pending;
        }
        self.set_blocked(false);
        if self.is_cut_off {
            return Poll::Ready(Some(Err(CutOff)));
        }
        let frame = match ready!(Pin::new(&mut self.body).poll_frame(cx)).transpose() {
            Ok(frame) => frame,
            Err(error) if self.is_grpc => {
                self.body = Body::empty();
                Some(Frame::trailers(LocalReply::of_error(&error).grpc_status()))
            }
            // hyper discards its unwritten bytes when a body fails, so let it flush first. A caller
            // that got no head might take this for a stale connection, and send the request again.
            Err(_) => {
                self.is_cut_off = true;
                self.caller.has_unflushed_piece.store(!self.is_http2, Relaxed);
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
        };
        let has_more = frame.as_ref().is_some_and(Frame::is_data) && !self.body.is_end_stream();
        self.set_blocked(has_more);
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
        self.set_blocked(false);
    }
}
