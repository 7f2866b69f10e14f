//! One HTTP/1.1 connection, driven by whoever holds it.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderValue, Method, Request, Response};
use http_body::Body as _;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use riband_core::{Failure, FailureKind, Instant};
use tokio::net::TcpStream;

use super::download::{Download, Link};
use super::pool::Lane;
use super::signal::{Signal, Watched};
use super::upload::{Silence, Upload};
use super::{Exchange, Failed, Options};
use crate::Body;
use crate::clock::{self, Alarm};

/// How often one poll goes round before it lets other tasks run.
const ROUNDS: usize = 4;

pub(super) type Driver = Pin<Box<dyn Future<Output = hyper::Result<()>> + Send>>;

pub(super) struct Http1 {
    sender: SendRequest<Upload>,
    /// Gone once the connection has closed.
    driver: Option<Driver>,
    signal: Arc<Signal>,
    waker: Waker,
    alarm: Alarm,
    pub(super) lane: Lane,
    reused: bool,
    idle_timeout: Duration,
    too_old_at: Instant,
    /// When it is no longer to be taken from the pool.
    expires: Instant,
}

impl Http1 {
    pub(super) async fn handshake(
        stream: TcpStream,
        lane: Lane,
        options: &Options,
    ) -> Result<Box<Self>, Failed> {
        let signal = Arc::new(Signal::default());
        let io = TokioIo::new(Watched { stream, signal: signal.clone() });
        let (sender, driver) = (Builder::new().handshake(io).await)
            .map_err(|error| Failed::unsent(FailureKind::Connect, error))?;
        Ok(Box::new(Self {
            sender,
            driver: Some(Box::pin(driver.with_upgrades())),
            waker: signal.clone().into(),
            signal,
            alarm: Alarm::default(),
            lane,
            reused: false,
            idle_timeout: options.idle_timeout,
            too_old_at: clock::now() + options.max_age.unwrap_or(Duration::MAX),
            expires: Instant::ZERO,
        }))
    }

    pub(super) async fn send(
        mut self: Box<Self>,
        exchange: &Exchange<'_>,
        mut request: Request<Body>,
        now: Instant,
    ) -> Result<Response<Body>, Failed> {
        frame(&mut request);
        let request = request.map(Upload::new);
        let mut silence = request.body().silence(exchange.read_timeout);
        silence.begin(now);
        self.signal.begin_request();

        let mut reply = pin!(self.sender.try_send_request(request));
        let head = poll_fn(|cx| self.poll_driving(cx, &mut silence, |cx| reply.as_mut().poll(cx)));
        let (head, body) = match head.await {
            Some(Ok(response)) => response.into_parts(),
            Some(Err(error)) => {
                return Err(self.failed(exchange, &silence, Some(error.into_error())));
            }
            None => return Err(self.failed(exchange, &silence, None)),
        };
        if !std::mem::replace(&mut self.reused, true) {
            self.obey_keep_alive(&head.headers);
        }
        silence.end();
        let link = if silence.is_uploading() || self.signal.write_blocked() {
            Link::detach(self.driver.take(), &silence, head.status)
        } else {
            Link::Held(self, exchange.pool.clone())
        };
        Ok(Response::from_parts(head, Download::start(body, link, silence)))
    }

    /// Polls `part`, which waits for this connection, and drives the connection for it. `None`
    /// means that the instance was silent for too long.
    pub(super) fn poll_driving<T>(
        &mut self,
        holder: &mut Context<'_>,
        silence: &mut Silence,
        mut part: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<Option<T>> {
        for _ in 0..ROUNDS {
            if self.signal.take_woken() || !self.reused {
                self.drive();
            }
            let mut cx = Context::from_waker(&self.waker);
            if let Poll::Ready(output) = part(&mut cx) {
                return Poll::Ready(Some(output));
            }
            let expired = silence.poll_expired(&mut self.alarm, &mut cx).is_ready();
            // A wake-up in the meantime may be the very data that ends the silence.
            if self.signal.wait(holder.waker()) {
                return if expired { Poll::Ready(None) } else { Poll::Pending };
            }
        }
        holder.waker().wake_by_ref();
        Poll::Pending
    }

    fn drive(&mut self) {
        let mut cx = Context::from_waker(&self.waker);
        // Its error, if any, reaches the response or the body as well.
        if self.driver.as_mut().is_some_and(|driver| driver.as_mut().poll(&mut cx).is_ready()) {
            self.driver = None;
        }
    }

    /// Catches up with whatever happened, and says whether a request can be sent.
    fn is_ready(&mut self) -> bool {
        if self.signal.take_woken() {
            self.drive();
        }
        self.driver.is_some() && self.sender.is_ready()
    }

    /// Readies the connection for the pool, if it is fit for it.
    pub(super) fn rest(&mut self, now: Instant) -> bool {
        self.expires = (now + self.idle_timeout).min(self.too_old_at);
        self.is_usable(now)
    }

    /// Whether a pooled connection is still good. One that was seen to close is not.
    pub(super) fn is_usable(&mut self, now: Instant) -> bool {
        now < self.expires && self.is_ready()
    }

    /// Leaves before the instance would, if it says when that is: its close could otherwise cross
    /// a request that cannot be sent again.
    fn obey_keep_alive(&mut self, headers: &HeaderMap) {
        let text = headers.get("keep-alive").and_then(|value| value.to_str().ok()).unwrap_or("");
        let seconds = text.split(',').find_map(|part| part.trim().strip_prefix("timeout="));
        if let Some(theirs) = seconds.and_then(|seconds| seconds.parse().ok()) {
            self.idle_timeout = self.idle_timeout.min(Duration::from_secs(theirs) / 4 * 3);
        }
    }

    /// `error` is `None` for a read timeout.
    fn failed(
        &self,
        exchange: &Exchange<'_>,
        silence: &Silence,
        error: Option<hyper::Error>,
    ) -> Failed {
        let kind = match &error {
            None => FailureKind::ReadTimeout,
            Some(error) if silence.upload_failed() || error.is_user() => FailureKind::Caller,
            Some(error) if error.is_parse() => FailureKind::BadResponse,
            Some(_) => FailureKind::ConnectionLost,
        };
        if self.reused && kind == FailureKind::ConnectionLost {
            exchange.pool.close_idle();
        }
        let failure = Failure { kind, sent: self.signal.wrote(), reused: self.reused };
        Failed { failure, cause: error.map(Into::into) }
    }
}

/// Says how long the body is where hyper would not.
fn frame(request: &mut Request<Body>) {
    let length = request.body().size_hint().exact();
    let expects_body = matches!(*request.method(), Method::POST | Method::PUT | Method::PATCH);
    let headers = request.headers_mut();
    match length {
        // Some servers answer 411 to a POST without a length.
        Some(0) if expects_body => {
            headers.entry(CONTENT_LENGTH).or_insert(HeaderValue::from_static("0"));
        }
        // hyper takes a GET's body of unknown length for no body.
        None if !headers.contains_key(CONTENT_LENGTH) => {
            headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
        }
        _ => {}
    }
}
