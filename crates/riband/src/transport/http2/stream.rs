//! One request and its response on an HTTP/2 connection.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker, ready};

use bytes::Bytes;
use h2::client::ResponseFuture;
use h2::{Reason, RecvStream, SendStream, StreamId};
use http::header::CONTENT_LENGTH;
use http::uri::Scheme;
use http::{Request, Response, StatusCode, Uri, Version};
use http_body::{Body as _, Frame, SizeHint};
use riband_core::{Failure, FailureKind, Instant};

use super::{State, StreamGuard, StreamSlot};
use crate::body::memory::BufferedBytes;
use crate::body::size_with;
use crate::transport::download::{Download, UploadTask};
use crate::transport::head::{RequestHead, content_length};
use crate::transport::http1::IdleConnections;
use crate::transport::read_timeout::ReadTimeout;
use crate::transport::upload::Upload;
use crate::transport::{Exchange, Failed, length_to_state};
use crate::{Body, BoxError, Error};

type PollFrame = Poll<Option<Result<Frame<Bytes>, h2::Error>>>;

impl StreamSlot {
    pub(in crate::transport) async fn send(
        self: Box<Self>,
        exchange: &Exchange<'_>,
        head: &RequestHead<'_>,
        body: Body,
        mut timeout: ReadTimeout,
    ) -> Result<Response<Body>, Failed> {
        exchange.sent.store(true, Relaxed);
        let Self { mut sender, guard } = *self;
        let state = &guard.0;
        let reused = state.has_responded.load(Relaxed);
        let (request, body) = to_request(head, body, exchange.secure)
            .map_err(|cause| Failed::unsent(FailureKind::Caller, cause))?
            .into_parts();
        let upload = Upload::new(body, head.headers);
        timeout.track_upload(upload.progress());

        let is_empty = upload.is_end_stream();
        let (mut reply, stream) =
            sender.send_request(Request::from_parts(request, ()), is_empty).map_err(|cause| {
                let is_gone = sender.poll_ready(&mut Context::from_waker(Waker::noop()));
                let is_gone = matches!(is_gone, Poll::Ready(Err(_)));
                let kind = if is_gone { FailureKind::StreamRefused } else { FailureKind::Caller };
                Failed::unsent(kind, cause)
            })?;
        drop(sender);
        let id = stream.stream_id();
        let mut body_sender =
            (!is_empty).then(|| BodySender { upload, stream, pending: Bytes::new() });

        let mut timer = state.timers.lock().pop().unwrap_or_default();
        let unanswered = UnansweredGuard {
            state,
            exchange,
            frames_received: state.frames_received.load(Relaxed),
            began: timeout.since().unwrap_or(exchange.began),
        };
        let response = poll_fn(|cx| {
            if let Poll::Ready(response) = poll_head(&mut reply, &mut timeout, state, cx) {
                return Poll::Ready(
                    response.map_err(|cause| failed(exchange, state, reused, id, cause)),
                );
            }
            if let Some(Poll::Ready(result)) =
                body_sender.as_mut().map(|body_sender| body_sender.poll(cx))
            {
                body_sender = None;
                let failure = Failure { kind: FailureKind::Caller, sent: true, reused };
                result.map_err(|cause| Failed { failure, cause: Some(cause.into()) })?;
            }
            ready!(timeout.poll_expired(&mut timer, cx));
            // The connection itself may be what is silent.
            state.retired.store(true, Relaxed);
            let failure = Failure { kind: FailureKind::ReadTimeout, sent: true, reused };
            Poll::Ready(Err(Failed { failure, cause: None }))
        });
        let (head, stream) = response.await?.into_parts();
        std::mem::forget(unanswered);
        state.timers.lock().push(timer);
        state.has_responded.store(true, Relaxed);
        state.frames_received.fetch_add(1, Relaxed);
        timeout.on_response(head.status, &head.headers);

        let upload = body_sender.map(|mut body_sender| {
            let guard = guard.clone();
            let writing = async move {
                let _guard = guard;
                poll_fn(|cx| body_sender.poll(cx)).await
            };
            UploadTask::spawn(writing, timeout.clone(), head.status)
        });
        let arrived = ResponseBody::start(stream, content_length(&head.headers), guard);
        Ok(Response::from_parts(head, Download::start(arrived, timeout, upload)))
    }
}

/// Tells the connection and the pool if a stream fails or is cancelled before its response head.
struct UnansweredGuard<'a> {
    state: &'a State,
    exchange: &'a Exchange<'a>,
    frames_received: u64,
    began: Instant,
}

impl Drop for UnansweredGuard<'_> {
    fn drop(&mut self) {
        self.state.on_unanswered(self.frames_received, self.began);
        if self.state.retired.load(Relaxed) {
            self.exchange.pool.on_unanswered(self.began);
        }
    }
}

/// A copy of the request with `Host` in its URI, and the body's length stated.
fn to_request(head: &RequestHead<'_>, body: Body, secure: bool) -> Result<Request<Body>, BoxError> {
    let mut url = http::uri::Parts::default();
    url.scheme = Some(if secure { Scheme::HTTPS } else { Scheme::HTTP });
    url.authority = Some(head.host.as_bytes().try_into()?);
    url.path_and_query = Some(head.target.clone());
    let mut request = Request::new(body);
    *request.method_mut() = head.method.clone();
    *request.uri_mut() = Uri::from_parts(url)?;
    *request.version_mut() = Version::HTTP_2;
    *request.headers_mut() = head.to_headers();
    if let Some(length) = length_to_state(&request) {
        request.headers_mut().entry(CONTENT_LENGTH).or_insert_with(|| length.into());
    }
    Ok(request)
}

fn poll_head(
    reply: &mut ResponseFuture,
    timeout: &mut ReadTimeout,
    state: &State,
    cx: &mut Context<'_>,
) -> Poll<Result<Response<RecvStream>, h2::Error>> {
    while let Some(interim) = ready!(reply.poll_informational(cx)).transpose()? {
        state.frames_received.fetch_add(1, Relaxed);
        timeout.reset();
        if interim.status() == StatusCode::CONTINUE {
            timeout.on_continue();
        }
    }
    Pin::new(reply).poll(cx)
}

fn failed(
    exchange: &Exchange<'_>,
    state: &State,
    reused: bool,
    id: StreamId,
    cause: h2::Error,
) -> Failed {
    // Only streams above the last that the instance accepted get a graceful GOAWAY as their error.
    let refused = cause.is_remote()
        && match cause.reason() {
            Some(Reason::NO_ERROR) => cause.is_go_away(),
            Some(Reason::REFUSED_STREAM | Reason::HTTP_1_1_REQUIRED) => cause.is_reset(),
            _ => false,
        };
    if cause.reason() == Some(Reason::HTTP_1_1_REQUIRED) {
        exchange.pool.require_http1();
    }
    if refused || !cause.is_reset() {
        state.retired.store(true, Relaxed);
    }
    let failure = if refused {
        // A server can reach its limit on requests for each connection before it has answered any.
        let reused = reused || (cause.is_go_away() && id.as_u32() > 1);
        Failure { kind: FailureKind::StreamRefused, sent: false, reused }
    } else if cause.is_library() {
        Failure { kind: FailureKind::BadResponse, sent: true, reused }
    } else if cause.is_reset() {
        Failure { kind: FailureKind::StreamReset, sent: true, reused }
    } else {
        if reused {
            exchange.pool.close_all();
        }
        Failure { kind: FailureKind::ConnectionLost, sent: true, reused }
    };
    Failed { failure, cause: Some(cause.into()) }
}

/// Sends a request body as fast as flow control allows.
struct BodySender {
    upload: Upload,
    stream: SendStream<Bytes>,
    pending: Bytes,
}

impl BodySender {
    /// Ready when the body has been sent, or the stream has closed; the response future then
    /// reports why. An error comes from the caller's body.
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        loop {
            if self.stream.poll_reset(cx).is_ready() {
                return Poll::Ready(Ok(()));
            }
            let has_more = if self.pending.is_empty() {
                ready!(self.poll_take(cx))?
            } else {
                ready!(self.poll_send(cx))
            };
            if !has_more {
                return Poll::Ready(Ok(()));
            }
        }
    }

    /// Takes the body's next frame. Returns whether there is more to send.
    fn poll_take(&mut self, cx: &mut Context<'_>) -> Poll<Result<bool, Error>> {
        let frame = ready!(Pin::new(&mut self.upload).poll_frame(cx));
        match frame.map(|frame| frame.map(Frame::into_data)) {
            Some(Ok(Ok(data))) => {
                self.pending = data;
                return Poll::Ready(Ok(true));
            }
            Some(Ok(Err(other))) => {
                self.stream.send_trailers(other.into_trailers().unwrap_or_default()).ok()
            }
            None => self.stream.send_data(Bytes::new(), true).ok(),
            Some(Err(error)) => {
                self.stream.send_reset(Reason::CANCEL);
                return Poll::Ready(Err(error));
            }
        };
        Poll::Ready(Ok(false))
    }

    /// Sends as much of `pending` as the window allows. Returns whether there is more to send.
    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        self.stream.reserve_capacity(self.pending.len());
        while self.stream.capacity() == 0 {
            if !matches!(ready!(self.stream.poll_capacity(cx)), Some(Ok(_))) {
                return Poll::Ready(false);
            }
        }
        let piece = self.pending.split_to(self.stream.capacity().min(self.pending.len()));
        let is_last = self.pending.is_empty() && self.upload.is_end_stream();
        self.upload.progress().inspect(|progress| progress.record_progress());
        Poll::Ready(self.stream.send_data(piece, is_last).is_ok() && !is_last)
    }
}

/// A response body. Reading it reopens the stream's window.
struct ResponseBody {
    stream: RecvStream,
    /// The first frame, which was read early in case it was the whole body.
    first: Option<Result<Frame<Bytes>, h2::Error>>,
    stated_length: Option<u64>,
    read: u64,
    /// Counts the data that `h2` has received and the reader has not taken yet.
    buffered: BufferedBytes,
    /// Gone once the body has ended.
    guard: Option<Arc<StreamGuard>>,
}

impl ResponseBody {
    /// The whole body if it came with the head, and otherwise its reader.
    #[allow(clippy::result_large_err, reason = "both results are boxed or unpacked at once")]
    fn start(
        stream: RecvStream,
        length: Option<u64>,
        guard: Arc<StreamGuard>,
    ) -> Result<Bytes, Self> {
        if stream.is_end_stream() {
            return Ok(Bytes::new());
        }
        let (buffered, guard) = (BufferedBytes::default(), Some(guard));
        let mut body =
            Self { stream, first: None, stated_length: length, read: 0, buffered, guard };
        let cx = &mut Context::from_waker(Waker::noop());
        let Poll::Ready(first) = body.poll_next(cx) else { return Err(body) };
        body.first = Some(match first.map(|frame| frame.map(Frame::into_data)) {
            None => return Ok(Bytes::new()),
            Some(Ok(Ok(data))) if body.guard.is_none() => return Ok(data),
            Some(Ok(Ok(data))) => Ok(Frame::data(data)),
            Some(Ok(Err(trailers))) => Ok(trailers),
            Some(Err(error)) => Err(error),
        });
        Err(body)
    }

    fn poll_next(&mut self, cx: &mut Context<'_>) -> PollFrame {
        let Some(guard) = &self.guard else { return Poll::Ready(None) };
        self.buffered.set(0);
        let Some(data) = ready!(self.stream.poll_data(cx)?) else {
            let trailers = ready!(self.stream.poll_trailers(cx)?);
            self.guard = None;
            return Poll::Ready(trailers.map(Frame::trailers).map(Ok));
        };
        self.read += data.len() as u64;
        guard.0.frames_received.fetch_add(1, Relaxed);
        guard.0.window.record_progress(self.read);
        // This fails only once the stream has closed, when its window no longer matters.
        self.stream.flow_control().release_capacity(data.len()).ok();
        if self.stream.is_end_stream() {
            self.guard = None;
        } else if self.read > data.len() as u64 {
            self.buffered.set(self.stream.flow_control().used_capacity());
        }
        Poll::Ready(Some(Ok(Frame::data(data))))
    }
}

impl http_body::Body for ResponseBody {
    type Data = Bytes;
    type Error = h2::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> PollFrame {
        match self.first.take() {
            Some(first) => Poll::Ready(Some(first)),
            None => self.poll_next(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.first.is_none() && self.guard.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        let left = self.stated_length.map(|length| length.saturating_sub(self.read));
        let first = self.first.iter().flatten().find_map(Frame::data_ref);
        size_with(
            &left.map_or_else(SizeHint::default, SizeHint::with_exact),
            first.map_or(0, Bytes::len),
        )
    }
}
