//! A caller's request body.

use std::error::Error as _;
use std::io;
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use http::header::EXPECT;
use http_body::{Body as _, Frame, SizeHint};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use riband::{Body, BoxError};
use tokio::runtime::Handle;
use tokio::time::{Instant, Sleep, sleep_until, timeout};

use super::caller::ActiveRequest;
use super::request_info::RequestInfo;
use super::shared::timeout_or_never;

/// An HTTP/1 upload of up to this size fits in its connection's buffer, so reading it in small
/// pieces would save no memory. It is also cheaper to discard than its connection is to replace.
const SHORT_UPLOAD: u64 = 64 * 1024;

/// A request body that fails if its caller stalls.
pub(super) struct Upload {
    /// Gone once the caller has disconnected.
    incoming: Option<Incoming>,
    has_ended: bool,
    /// Zero means none.
    timeout: Duration,
    /// Made when the caller first has to be waited for.
    timer: Option<Pin<Box<Sleep>>>,
    is_waiting: bool,
    is_http2: bool,
    /// Whether it counts among the sidecar's long uploads.
    is_long: bool,
    /// Whether what is left unread is then read and discarded, to keep the connection usable.
    discards_rest: bool,
    caller: ActiveRequest,
}

impl Upload {
    /// A body that is not `wanted` is not passed on.
    pub(super) fn begin(
        incoming: Incoming,
        headers: &HeaderMap,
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
        let is_http2 = info.is_http2();
        let is_long = !is_short && !is_http2;
        if is_long {
            caller.shared.long_uploads.fetch_add(1, Relaxed);
        }
        // A caller that waits for `100 Continue` may never send its body.
        let is_kept_alive = !is_http2 && !info.asks_close;
        let discards_rest = is_short && is_kept_alive && !headers.contains_key(EXPECT);
        caller.may_abandon_body.store(!discards_rest, Relaxed);
        let upload = Self {
            incoming: Some(incoming),
            has_ended: false,
            timeout: if info.is_grpc { Duration::ZERO } else { timeout },
            timer: None,
            is_waiting: false,
            is_http2,
            is_long,
            discards_rest,
            caller: caller.clone(),
        };
        if wanted { Body::wrap(upload) } else { Body::empty() }
    }

    fn poll_timeout(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.timeout.is_zero() {
            return Poll::Pending;
        }
        let deadline = Instant::now() + timeout_or_never(self.timeout);
        let timer = self.timer.get_or_insert_with(|| Box::pin(sleep_until(deadline)));
        if !std::mem::replace(&mut self.is_waiting, true) {
            timer.as_mut().reset(deadline);
        }
        timer.as_mut().poll(cx)
    }

    /// Whether the caller has reset its stream or closed its connection, as against having sent a
    /// malformed body.
    fn is_disconnect(&self, error: &hyper::Error) -> bool {
        use io::ErrorKind::{ConnectionReset, UnexpectedEof};
        let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
        self.is_http2
            || cause.is_some_and(|it| matches!(it.kind(), ConnectionReset | UnexpectedEof))
    }
}

impl http_body::Body for Upload {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let Some(incoming) = &mut self.incoming else {
            let gone = io::Error::new(io::ErrorKind::UnexpectedEof, "the caller has disconnected");
            return Poll::Ready(Some(Err(gone.into())));
        };
        match Pin::new(incoming).poll_frame(cx) {
            // Yield first, so that hyper drops a call that is still waiting for its response. The
            // engine then sees a caller that has left, and not a body that failed.
            Poll::Ready(Some(Err(error))) if self.is_disconnect(&error) => {
                self.incoming = None;
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
            Poll::Ready(frame) => {
                self.is_waiting = false;
                self.has_ended =
                    frame.as_ref().is_none_or(|it| it.as_ref().is_ok_and(Frame::is_trailers));
                if self.is_end_stream() {
                    self.caller.may_abandon_body.store(false, Relaxed);
                }
                return Poll::Ready(frame.map(|frame| frame.map_err(Into::into)));
            }
            Poll::Pending => {}
        }
        ready!(self.poll_timeout(cx));
        self.discards_rest = false;
        let stalled = io::Error::new(io::ErrorKind::TimedOut, "the caller stopped sending");
        Poll::Ready(Some(Err(stalled.into())))
    }

    fn is_end_stream(&self) -> bool {
        self.has_ended || self.incoming.as_ref().is_some_and(Incoming::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.incoming.as_ref().map(Incoming::size_hint).unwrap_or_default()
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if self.is_long {
            self.caller.shared.long_uploads.fetch_sub(1, Relaxed);
        }
        if self.is_end_stream() {
            return;
        }
        self.caller.has_unread_body.store(true, Relaxed);
        if let Some(rest) = self.incoming.take().filter(|_| self.discards_rest)
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(discard(rest, timeout_or_never(self.timeout), self.caller.clone()));
        }
    }
}

/// `_active` keeps the connection from counting as idle meanwhile.
async fn discard(mut rest: Incoming, limit: Duration, _active: ActiveRequest) {
    let _ = timeout(limit, async { while let Some(Ok(_)) = rest.frame().await {} }).await;
}
