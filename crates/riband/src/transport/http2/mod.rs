//! One HTTP/2 connection, which runs on a task of its own and is shared by calls.

mod socket;
mod stream;
mod window;

use std::future::{pending, poll_fn};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::Bytes;
use h2::client::{Builder, SendRequest};
use h2::{Ping, PingPong};
use parking_lot::Mutex;
use riband_core::{FailureKind, Instant};

use socket::Socket;
use window::{Window, WindowControl};

use super::connection_limit::{ConnectionLimit, ConnectionPermit};
use super::http1::MAX_HEAD;
use super::{Failed, Stream, TransportPolicy};
use crate::body::memory::PIECE;
use crate::clock::{self, Timer};
use crate::error::TlsError;

/// The most streams on one connection, however many the instance allows.
const MAX_STREAMS: usize = 256;
/// Room for every stream's window, so that bodies which nobody reads cannot stall the others.
const CONNECTION_WINDOW: u32 = window::NARROW * MAX_STREAMS as u32;
/// A connection is retired when callers have abandoned two of its streams, and it has received
/// nothing for this long.
const UNANSWERED_THRESHOLD: Duration = Duration::from_millis(250);
/// gRPC servers hang up on a client that pings more often than every five minutes, unless they have
/// sent something in between.
const PING_SPACING: Duration = Duration::from_secs(5 * 60 + 10);

/// The pool's handle to a connection. Once it is dropped, the connection ends with its last stream.
pub(super) struct Http2Connection {
    sender: SendRequest<Bytes>,
    state: Arc<State>,
    socket: socket::Closer,
    pub(super) idle_timeout: Duration,
    expires_at: Instant,
}

#[derive(Default)]
struct State {
    streams: AtomicUsize,
    /// When a stream last ended, as [`Instant::as_nanos`].
    last_used: AtomicU64,
    /// Whether it is to get no further request.
    retired: AtomicBool,
    /// Whether it has ever carried a response.
    has_responded: AtomicBool,
    /// Whether a request has begun since [`keep_alive`] last checked.
    had_request: AtomicBool,
    /// Counts the response heads and `DATA` frames. Only whether it has changed matters.
    frames_received: AtomicU64,
    /// For the first stream that was abandoned with nothing received on the connection since it
    /// began: the value of `frames_received`, and when the stream began.
    unanswered: Mutex<Option<(u64, Instant)>>,
    window: Window,
    limit: Option<Arc<ConnectionLimit>>,
    /// The timers of past streams, for reuse: postponing a timer is cheaper than registering a new
    /// one.
    timers: Mutex<Vec<Timer>>,
}

/// A reservation for one stream on a connection.
pub(super) struct StreamSlot {
    sender: SendRequest<Bytes>,
    guard: Arc<StreamGuard>,
}

/// Counts a stream until both its directions have ended.
pub(super) struct StreamGuard(Arc<State>);

impl Http2Connection {
    /// Returns once the instance's `SETTINGS` frame has arrived. So if the instance does not speak
    /// HTTP/2, or rejects our certificate, this fails before any request is sent.
    pub(super) async fn handshake(
        stream: Stream,
        permit: Option<ConnectionPermit>,
        options: &TransportPolicy,
    ) -> Result<Self, Failed> {
        let failed = |why: &dyn std::fmt::Display| {
            Failed::unsent(FailureKind::Connect, format!("the HTTP/2 handshake failed: {why}"))
        };
        let limit = permit.as_ref().map(|permit| permit.0.clone());
        let state = Arc::new(State { limit, ..State::default() });
        let (stream, socket) = Socket::new(stream, permit, state.clone());
        let tls_hint = stream.tls_hint.clone();
        let h2_failed = |why: h2::Error| match tls_hint.get() {
            Some(hint) => Failed::unsent(FailureKind::Tls, TlsError::new(why, hint)),
            None => failed(&why),
        };
        let (sender, mut connection) = Builder::new()
            .initial_max_send_streams(0)
            .initial_window_size(window::NARROW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_send_buffer_size(PIECE)
            .max_header_list_size(MAX_HEAD as u32)
            .enable_push(false)
            .handshake(stream)
            .await
            .map_err(h2_failed)?;
        poll_fn(|cx| match Pin::new(&mut connection).poll(cx) {
            Poll::Ready(Ok(())) => Poll::Ready(Err(failed(&"the connection closed"))),
            Poll::Ready(Err(why)) => Poll::Ready(Err(h2_failed(why))),
            Poll::Pending if connection.max_concurrent_send_streams() > 0 => Poll::Ready(Ok(())),
            Poll::Pending => Poll::Pending,
        })
        .await?;

        let ping_failed =
            keep_alive(state.clone(), connection.ping_pong().zip(options.tcp_keepalive));
        let (shared, mut control) = (state.clone(), WindowControl::default());
        let driving = poll_fn(move |cx| {
            // Wide windows allow few streams, which would keep calls waiting at
            // `pool_max_connections`.
            if shared.limit.is_none() {
                control.adjust(&mut connection, &shared.window, shared.streams.load(Relaxed));
            }
            Pin::new(&mut connection).poll(cx)
        });
        tokio::spawn(async move {
            // An error reaches the streams as well.
            tokio::select! {
                end = driving => tracing::debug!(?end, "an HTTP/2 connection has closed"),
                () = ping_failed => tracing::debug!("closing an HTTP/2 connection that ignored a ping"),
            }
        });
        let expires_at = clock::now() + options.max_age.unwrap_or(Duration::MAX);
        Ok(Self { sender, state, socket, idle_timeout: options.idle_timeout, expires_at })
    }

    pub(super) fn slot(&self) -> Box<StreamSlot> {
        self.state.streams.fetch_add(1, Relaxed);
        self.state.had_request.store(true, Relaxed);
        Box::new(StreamSlot {
            sender: self.sender.clone(),
            guard: Arc::new(StreamGuard(self.state.clone())),
        })
    }

    pub(super) fn has_room(&self) -> bool {
        let most = self.state.window.max_streams().unwrap_or(MAX_STREAMS);
        self.state.streams.load(Relaxed) < self.sender.current_max_send_streams().min(most)
    }

    /// When its last stream ended, if it has none.
    pub(super) fn idle_since(&self) -> Option<Instant> {
        let is_idle = self.state.streams.load(Relaxed) == 0;
        is_idle.then(|| Instant::from_nanos(self.state.last_used.load(Relaxed)))
    }

    /// Closes the socket at once. The connection's task might never get to it, since its runtime
    /// need not be running.
    pub(super) fn close(&self) {
        self.socket.close();
    }

    /// Whether it may get further requests. One that has closed or sent GOAWAY may not.
    pub(super) fn is_usable(&mut self, now: Instant) -> bool {
        let mut cx = Context::from_waker(Waker::noop());
        now < self.expires_at
            && self.idle_since().is_none_or(|since| now < since + self.idle_timeout)
            && !self.state.retired.load(Relaxed)
            && matches!(self.sender.poll_ready(&mut cx), Poll::Ready(Ok(())))
    }
}

impl State {
    /// Handles a stream that was abandoned before its response head. `frames_received` is the count
    /// from when it `began`.
    ///
    /// The read timeout never expires for callers whose deadlines are shorter. Without this, all
    /// their calls would go to a dead connection until a ping detected it.
    fn on_unanswered(&self, frames_received: u64, began: Instant) {
        if self.frames_received.load(Relaxed) != frames_received {
            return;
        }
        match &mut *self.unanswered.lock() {
            Some((count, since)) if *count == frames_received => {
                if clock::now() - *since >= UNANSWERED_THRESHOLD
                    && !self.retired.swap(true, Relaxed)
                {
                    tracing::debug!("retiring an HTTP/2 connection that has gone silent");
                }
            }
            earlier => *earlier = Some((frames_received, began)),
        }
    }
}

impl Drop for StreamGuard {
    fn drop(&mut self) {
        self.0.last_used.store(clock::now().as_nanos(), Relaxed);
        self.0.streams.fetch_sub(1, Relaxed);
        if let Some(limit) = &self.0.limit {
            limit.notify_capacity();
        }
    }
}

/// Returns when the connection proves dead: it had requests, said nothing for a whole interval, and
/// then left a ping unanswered for another.
async fn keep_alive(state: Arc<State>, pings: Option<(PingPong, Duration)>) {
    let Some((mut pings, interval)) = pings else { return pending().await };
    let (mut not_before, mut frames_received) = (Instant::ZERO, 0);
    loop {
        tokio::time::sleep(interval).await;
        let is_needed = state.had_request.swap(false, Relaxed) || state.streams.load(Relaxed) > 0;
        if std::mem::replace(&mut frames_received, state.frames_received.load(Relaxed))
            != frames_received
        {
            not_before = Instant::ZERO;
        } else if is_needed && clock::now() >= not_before {
            let pong = clock::timeout_at(clock::now() + interval, pings.ping(Ping::opaque())).await;
            // The pong can be stuck behind a long response.
            if pong.is_none() && state.frames_received.load(Relaxed) == frames_received {
                return;
            }
            not_before = clock::now() + PING_SPACING;
        }
    }
}
