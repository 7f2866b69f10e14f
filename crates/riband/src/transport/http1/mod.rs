//! One HTTP/1.1 connection. It has no task: the call that holds it reads and writes the socket.
//!
//! [`Connection::send`] is a request's whole life. The `codec` turns bytes into messages and back,
//! the `writer` and the `read_buffer` move those bytes, and `body` reads on after the head.

mod body;
mod codec;
mod read_buffer;
mod writer;

use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use http::header::PROXY_AUTHORIZATION;
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};
use riband_core::{Failure, FailureKind, Instant};
use tokio::io::AsyncWriteExt;

pub(super) use codec::MAX_HEAD;

use body::ResponseBody;
use codec::{HeadDecoder, ParseError, RequestLine, ResponseHead};
use read_buffer::ReadBuffer;
use writer::{RequestWriter, WriteError};

use super::batching::WriteBatching;
use super::connection_limit::ConnectionPermit;
use super::download::{Download, UploadTask};
use super::head::RequestHead;
use super::pool_key::PoolKey;
use super::read_timeout::ReadTimeout;
use super::stream::{self, Stream};
use super::upgraded::Upgraded;
use super::{Failed, tls};
use crate::clock::{self, Timer};
use crate::{Body, BoxError, Error};

pub(super) struct Connection {
    stream: Stream,
    input: ReadBuffer,
    writer: RequestWriter,
    timer: Timer,
    forward_proxy: Option<ForwardProxy>,
    permit: Option<Arc<ConnectionPermit>>,
    pub(super) key: PoolKey,
    /// Whether it has carried a response.
    reused: bool,
    pub(super) idle_timeout: Duration,
    expires_at: Instant,
    pub(super) idle_since: Instant,
}

/// What a request without TLS needs in order to go through a forward proxy: the start of its
/// absolute-form target, and `Proxy-Authorization`.
pub(super) struct ForwardProxy {
    /// Such as `http://10.0.0.7:8080`.
    pub(super) origin: String,
    pub(super) credentials: Option<HeaderValue>,
}

/// The pool, as a connection sees it.
pub(super) trait IdleConnections: Send + Sync + 'static {
    fn put(&self, connection: Box<Connection>);

    /// Closes them all, because another connection to the instance turned out to be dead.
    fn close_all(&self);

    /// Reports that a request sent at `since` failed or was cancelled before any response head.
    fn on_unanswered(&self, since: Instant);
}

/// Marks a 408 on a connection that had been idle. The instance most likely sent it on closing the
/// connection, before the request arrived.
#[derive(Debug, Clone, Copy)]
pub(crate) struct StaleConnection;

/// Why a request got no response.
enum SendError {
    /// The caller's own body failed.
    Body(Error),
    Socket(io::Error),
    BadResponse(BoxError),
    ReadTimeout,
}

impl Connection {
    pub(super) fn new(
        stream: Stream,
        permit: Option<ConnectionPermit>,
        forward_proxy: Option<ForwardProxy>,
        key: PoolKey,
        idle_timeout: Duration,
        max_age: Option<Duration>,
    ) -> Box<Self> {
        let now = clock::now();
        Box::new(Self {
            stream,
            input: ReadBuffer::default(),
            writer: RequestWriter::default(),
            timer: Timer::default(),
            forward_proxy,
            permit: permit.map(Arc::new),
            key,
            reused: false,
            idle_timeout,
            expires_at: now + max_age.unwrap_or(Duration::MAX),
            idle_since: now,
        })
    }

    /// Sends a request, and returns at the head of its response. The connection goes back to `pool`
    /// once the body has been read. On any other path, cancellation included, it is dropped. `sent`
    /// is set just before the first write.
    pub(super) async fn send(
        mut self: Box<Self>,
        head: &RequestHead<'_>,
        body: Body,
        mut timeout: ReadTimeout,
        sent: &AtomicBool,
        pool: &(impl IdleConnections + Clone),
    ) -> Result<Response<Body>, Failed> {
        let forward_proxy =
            self.forward_proxy.as_ref().map(|it| (it.origin.as_str(), it.credentials.as_ref()));
        self.writer.begin(head, body, forward_proxy, &mut timeout);
        let mut batching = WriteBatching::default();
        poll_fn(|cx| {
            let ready = batching.poll_ready(cx);
            if ready.is_pending() {
                // The time that this thread spends on other tasks is not the instance's.
                timeout.reset();
            }
            ready
        })
        .await;
        let since = timeout.since().unwrap_or_else(clock::now);
        timeout.start(since);
        sent.store(true, Ordering::Relaxed);

        let mut decoder = HeadDecoder::new(head.method);
        let mut unanswered = UnansweredGuard { pool, since: self.reused.then_some(since) };

        let mut keeps_alive = true;
        let mut response = loop {
            let next = poll_fn(|cx| self.poll_head(&mut decoder, &mut timeout, cx)).await;
            let response = next.map_err(|error| self.failed(error, pool))?;
            unanswered.since = None;
            keeps_alive &= response.keeps_alive;
            match response.status {
                StatusCode::CONTINUE => timeout.on_continue(),
                StatusCode::SWITCHING_PROTOCOLS if head.asks_upgrade() => {
                    return Box::pin(self.upgrade(response, timeout, pool)).await;
                }
                StatusCode::SWITCHING_PROTOCOLS => {
                    let error = SendError::BadResponse("it switched protocols unasked".into());
                    return Err(self.failed(error, pool));
                }
                status if status.is_informational() => {}
                _ => break response,
            }
        };
        response.keeps_alive = keeps_alive;
        Ok(self.receive(response, timeout, pool))
    }

    /// Writes the request and reads the next head at the same time, since an instance may answer
    /// before it has read everything.
    #[inline]
    fn poll_head(
        &mut self,
        decoder: &mut HeadDecoder,
        timeout: &mut ReadTimeout,
        cx: &mut Context<'_>,
    ) -> Poll<Result<ResponseHead, SendError>> {
        // Once the request is under way, reading comes first: an upload that never has to wait
        // would otherwise use up tokio's coop budget on every poll.
        let is_first_write = self.writer.sent() == 0;
        if is_first_write {
            self.write(timeout, cx)?;
        }
        loop {
            if !self.input.bytes.is_empty()
                && let Some(head) = decoder.decode(&mut self.input.bytes)?
            {
                return Poll::Ready(Ok(head));
            }
            match self.input.poll_fill(&mut self.stream, cx).map_err(SendError::Socket)? {
                Poll::Ready(0) => return Poll::Ready(Err(SendError::Socket(closed_early()))),
                Poll::Ready(_) => timeout.reset(),
                Poll::Pending => break,
            }
        }
        if !is_first_write {
            self.write(timeout, cx)?;
        }
        timeout.poll_expired(&mut self.timer, cx).map(|()| Err(SendError::ReadTimeout))
    }

    /// Writes as much of the request as the socket takes.
    #[inline]
    fn write(&mut self, timeout: &mut ReadTimeout, cx: &mut Context<'_>) -> Result<(), SendError> {
        if !self.writer.is_writing() {
            return Ok(());
        }
        let before = self.writer.sent();
        let written = self.writer.poll_write(&mut self.stream, cx);
        if before > 0 && self.writer.sent() > before {
            timeout.reset();
        }
        match written {
            Poll::Ready(Err(WriteError::Body(error))) => Err(SendError::Body(error)),
            Poll::Ready(Err(WriteError::Socket(error))) if self.writer.sent() == 0 => {
                Err(SendError::Socket(error))
            }
            // An instance may answer and close without reading the whole request. A write then
            // fails with the answer still unread, so reading goes on until it fails too.
            _ => Ok(()),
        }
    }

    /// Builds the response from its final head, and hands the connection to its body.
    #[inline]
    fn receive(
        mut self: Box<Self>,
        head: ResponseHead,
        mut timeout: ReadTimeout,
        pool: &(impl IdleConnections + Clone),
    ) -> Response<Body> {
        let (status, keeps_alive) = (head.status, head.keeps_alive);
        let is_stale = status == StatusCode::REQUEST_TIMEOUT && self.reused;
        if !std::mem::replace(&mut self.reused, true) {
            self.apply_keep_alive_timeout(&head.headers);
        }
        let is_declined = timeout.on_response(status, &head.headers);
        // After a 408 the instance no longer knows where a request begins (RFC 9110, 15.5.9).
        let is_reusable =
            keeps_alive && self.writer.allows_reuse() && status != StatusCode::REQUEST_TIMEOUT;
        let upload = (self.writer.is_writing() && !is_declined)
            .then(|| self.finish_upload_on_a_task(&mut timeout, status));

        let (mut response, decoder) = into_response(head);
        if is_stale {
            tracing::debug!("a reused connection got 408, so the idle ones are closed");
            response.extensions_mut().insert(StaleConnection);
            pool.close_all();
        }
        let arrived = ResponseBody::start(self, decoder, is_reusable, pool);
        *response.body_mut() = Download::start(arrived, timeout, upload);
        response
    }

    /// Used when the response arrives before the request is fully written. The rest must be sent
    /// whether or not the caller reads the response, so the socket's write half moves to a task.
    #[cold]
    fn finish_upload_on_a_task(
        &mut self,
        timeout: &mut ReadTimeout,
        status: StatusCode,
    ) -> UploadTask {
        let mut socket = stream::split_off_writer(&mut self.stream);
        let (mut writer, permit) = (std::mem::take(&mut self.writer), self.permit.clone());
        let progress = timeout.upload_progress();
        let writing = async move {
            let _permit = permit;
            let written = poll_fn(|cx| {
                let before = writer.sent();
                let written = writer.poll_write(&mut socket, cx);
                if writer.sent() > before {
                    progress.record_progress();
                }
                written
            });
            // A socket error is not reported here, since the response's reader gets it too.
            let Err(WriteError::Body(error)) = written.await else { return Ok(()) };
            // The instance must not wait for the rest.
            futures_util::FutureExt::now_or_never(socket.shutdown());
            Err(error)
        };
        UploadTask::spawn(writing, timeout.clone(), status)
    }

    /// Hands the socket over, once any rest of the request has left.
    async fn upgrade(
        mut self: Box<Self>,
        head: ResponseHead,
        mut timeout: ReadTimeout,
        pool: &impl IdleConnections,
    ) -> Result<Response<Body>, Failed> {
        timeout.on_continue();
        let rest = poll_fn(|cx| {
            self.write(&mut timeout, cx)?;
            if self.writer.is_writing() {
                ready!(timeout.poll_expired(&mut self.timer, cx));
                return Poll::Ready(Err(SendError::ReadTimeout));
            }
            Poll::Ready(Ok(()))
        });
        rest.await.map_err(|error| self.failed(error, pool))?;
        let (mut response, _) = into_response(head);
        Upgraded::new(self.stream, &self.input.bytes, self.permit).attach_to(&mut response);
        Ok(response)
    }

    /// Gives the connection back after a whole response, unless a byte has come beyond its end.
    #[inline]
    fn release(mut self: Box<Self>, pool: &(impl IdleConnections + ?Sized)) {
        if !self.input.bytes.is_empty() {
            return tracing::debug!("closing a connection: bytes came after the response's end");
        }
        self.input = ReadBuffer::default();
        self.idle_since = clock::now();
        if self.idle_since < self.expires_at && !self.idle_timeout.is_zero() {
            pool.put(self);
        }
    }

    /// Whether an idle connection can be reused. It cannot if it has expired, was closed or got
    /// stray bytes.
    #[inline]
    pub(super) fn is_usable(&mut self, now: Instant) -> bool {
        now < self.expires_at
            && now < self.idle_since + self.idle_timeout
            && self.stream.is_idle_and_open()
    }

    /// Shortens the idle timeout to below that in the instance's `Keep-Alive` header. Otherwise the
    /// instance could close the connection just as a request is sent that cannot be retried.
    fn apply_keep_alive_timeout(&mut self, headers: &HeaderMap) {
        let text = headers.get("keep-alive").and_then(|value| value.to_str().ok()).unwrap_or("");
        let seconds = text.split(',').find_map(|part| part.trim().strip_prefix("timeout="));
        if let Some(theirs) = seconds.and_then(|seconds| seconds.parse().ok()) {
            self.idle_timeout = self.idle_timeout.min(Duration::from_secs(theirs) / 4 * 3);
        }
    }

    #[cold]
    fn failed(&self, error: SendError, pool: &impl IdleConnections) -> Failed {
        let (mut sent, reused) = (self.writer.sent() > 0, self.reused);
        let (kind, cause) = match error {
            SendError::Socket(error) if !reused && tls::rejects_identity(&error) => {
                return Failed::handshake(FailureKind::Tls, error);
            }
            SendError::Socket(error) => {
                sent |= self.key.server().is_some() && self.writer.may_have_sent_a_tls_record();
                if reused {
                    pool.close_all();
                }
                (FailureKind::ConnectionLost, Some(error.into()))
            }
            SendError::Body(error) => (FailureKind::Caller, Some(error.into())),
            SendError::BadResponse(cause) => (FailureKind::BadResponse, Some(cause)),
            SendError::ReadTimeout => (FailureKind::ReadTimeout, None),
        };
        tracing::debug!(%kind, sent_bytes = self.writer.sent(), reused, "closing a connection");
        Failed { failure: Failure { kind, sent, reused }, cause }
    }
}

/// Tells the pool if a request on a reused connection fails or is cancelled before any response
/// head.
struct UnansweredGuard<'a, P: IdleConnections> {
    pool: &'a P,
    since: Option<Instant>,
}

impl<P: IdleConnections> Drop for UnansweredGuard<'_, P> {
    fn drop(&mut self) {
        if let Some(since) = self.since {
            self.pool.on_unanswered(since);
        }
    }
}

#[inline]
fn into_response(head: ResponseHead) -> (Response<Body>, codec::BodyDecoder) {
    let mut response = Response::new(Body::empty());
    *response.version_mut() = head.version;
    *response.status_mut() = head.status;
    *response.headers_mut() = head.headers;
    // In this form, a hyper server that passes the response on keeps the phrase.
    if let Some(Ok(reason)) = head.reason.map(hyper::ext::ReasonPhrase::try_from) {
        response.extensions_mut().insert(reason);
    }
    (response, head.body)
}

/// Asks the proxy at the other end of `stream` for a tunnel to `authority`.
pub(super) async fn open_tunnel(
    mut stream: Stream,
    authority: &str,
    credentials: Option<&HeaderValue>,
) -> Result<Stream, BoxError> {
    let line = RequestLine { method: &Method::CONNECT, origin: "", target: authority };
    let (name, mut request) = (PROXY_AUTHORIZATION, Vec::new());
    let fields = credentials.map(|value| (&name, value)).into_iter();
    codec::encode_head(&line, &authority.try_into()?, fields, Some(0), &mut request);
    stream.write_all(&request).await?;
    stream.flush().await?;

    let (mut input, mut decoder) = (ReadBuffer::default(), HeadDecoder::new(&Method::CONNECT));
    loop {
        match decoder.decode(&mut input.bytes)?.map(|head| head.status) {
            Some(status) if status.is_informational() => {}
            Some(status) if status.is_success() => {
                return Ok(Box::new(Upgraded::new(stream, &input.bytes, None)));
            }
            Some(status) => return Err(format!("CONNECT was answered with {status}").into()),
            None if poll_fn(|cx| input.poll_fill(&mut stream, cx)).await? == 0 => {
                return Err(closed_early().into());
            }
            None => {}
        }
    }
}

fn closed_early() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "connection closed before message completed")
}

impl From<ParseError> for SendError {
    fn from(error: ParseError) -> Self {
        Self::BadResponse(error.into())
    }
}
