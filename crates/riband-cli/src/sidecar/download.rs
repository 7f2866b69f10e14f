//! The response body that a caller is sent.

use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::Version;
use http_body::{Body as _, Frame, SizeHint};
use riband::Body;

use super::caller::ActiveRequest;
use super::local_reply::LocalReply;
use super::request_info::RequestInfo;

/// After a piece of a response this large, the next is read only once it has been written.
const LARGE_PIECE: usize = 16 * 1024;

/// The same holds once smaller pieces add up to this.
const MOST_UNFLUSHED: usize = 64 * 1024;

/// A response body. If it is cut off, so is the caller's.
pub(super) struct Download {
    body: Body,
    caller: ActiveRequest,
    is_grpc: bool,
    is_http2: bool,
    /// Whether this body counts among those that wait for the caller.
    is_blocked: bool,
    is_cut_off: bool,
    /// The bytes that hyper has been given since it last had to write them all.
    unflushed: usize,
    /// While this is not zero, the connection must close with a reset. It is the bytes still to
    /// come of a stated length, since some clients, such as `HttpURLConnection`, accept a body that
    /// falls short of that. It is unlimited where the close ends the body, as in HTTP/1.0.
    remaining: u64,
}

/// It has no source, since hyper would pass an instance's HTTP/2 error code on, and some of those
/// tell the caller that all is well or that the request did not run.
#[derive(Debug, thiserror::Error)]
#[error("the response body was cut off")]
pub(super) struct CutOff;

impl Download {
    pub(super) fn new(body: Body, caller: ActiveRequest, info: &RequestInfo) -> Self {
        let remaining = match info.version {
            Version::HTTP_10 => body.size_hint().exact().unwrap_or(u64::MAX),
            // Another host's response ends as it would have without riband.
            Version::HTTP_11 if !caller.is_relayed.load(Relaxed) => {
                body.size_hint().exact().unwrap_or(0)
            }
            _ => 0,
        };
        Self {
            body,
            caller,
            is_grpc: info.is_grpc,
            is_http2: info.is_http2(),
            is_blocked: false,
            is_cut_off: false,
            unflushed: 0,
            remaining,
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

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, CutOff>>> {
        // Give hyper no more until it has written the last frame. `Socket::poll_flush` then wakes
        // the task.
        if self.caller.has_unflushed_piece.load(Relaxed) {
            return Poll::Pending;
        }
        self.set_blocked(false);
        if self.is_cut_off {
            return Poll::Ready(Some(Err(CutOff)));
        }
        // This covers a body that stalls or fails before its first frame. It is not set in `new`,
        // because nothing would clear it if hyper never polled the body.
        self.caller.resets_on_close.store(self.remaining > 0, Relaxed);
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
        self.unflushed = self.unflushed.saturating_add(length);
        self.remaining = if has_more { self.remaining.saturating_sub(length as u64) } else { 0 };
        self.caller.resets_on_close.store(self.remaining > 0, Relaxed);
        if has_more && (length >= LARGE_PIECE || self.unflushed >= MOST_UNFLUSHED) && !self.is_http2
        {
            self.unflushed = 0;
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
        self.caller.awaits_response.store(false, Relaxed);
        self.set_blocked(false);
    }
}
