//! One caller's connection, from its first byte to its close.
//!
//! An idle HTTP/1 connection is taken away from hyper, which frees hyper's buffers. It is given
//! back when the next request arrives.

use std::error::Error as _;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use riband_core::settings::SidecarSettings;
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::caller::{ActiveRequest, Caller};
use super::handler;
use super::local_reply::LocalReply;
use super::no_response::NoResponse;
use super::shared::timeout_or_never;
use super::socket::{LINGER_SILENCE, Socket};

const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0";

/// How often a connection is checked for being idle or stalled.
const CHECK_INTERVAL: Duration = Duration::from_millis(500);

/// How long an unused connection stays open on shutdown, for a request that is already on its way.
const SHUTDOWN_IDLE_WAIT: Duration = Duration::from_millis(500);

/// How long an HTTP/2 caller with no call under way has to answer `GOAWAY`.
const GOAWAY_TIMEOUT: Duration = Duration::from_secs(3);

/// Fewer bytes than this in a whole body timeout are a stall. It leaves room for HTTP/2's pings.
const MIN_PROGRESS: u64 = 256;

/// The most that an HTTP/2 stream buffers of a response.
const BUFFER: usize = 64 * 1024;

/// The longest read of an HTTP/1 upload. [`Socket`] reads less while many are under way.
const LONGEST_READ: usize = 408 * 1024;

/// What an HTTP/2 upload may have in flight. It is less than [`BUFFER`], because each frame that
/// waits keeps a larger read buffer alive.
const STREAM_WINDOW: u32 = 32 * 1024;

const MAX_STREAMS: u32 = 1024;

/// What all of an HTTP/2 connection's uploads may have in flight, so that a few that are held up do
/// not hold up the rest.
const CONNECTION_WINDOW: u32 = 512 * STREAM_WINDOW;

pub(super) async fn serve(mut socket: Socket) {
    let caller = socket.caller.clone();
    let settings = || caller.shared.settings.load();
    let mut monitor = ActivityMonitor::new();

    let deadline = monitor.idle_since + timeout_or_never(settings().header_timeout);
    while HTTP2_PREFACE.starts_with(socket.ahead()) && socket.ahead() != HTTP2_PREFACE {
        if !await_input(&mut socket, deadline).await {
            return;
        }
    }
    if socket.ahead().starts_with(HTTP2_PREFACE) {
        return Box::pin(serve_http2(socket, monitor)).await;
    }

    while let Some(idle) = Box::pin(serve_http1(socket, &mut monitor)).await {
        socket = idle;
        if socket.ahead().is_empty() {
            let deadline = monitor.idle_since + timeout_or_never(settings().idle_timeout);
            if !await_input(&mut socket, deadline).await {
                // The end of the last response may still be on its way out.
                return Box::pin(socket.linger(Duration::ZERO)).await;
            }
            monitor.head_since = Instant::now();
        } else if monitor.head_since.elapsed() >= timeout_or_never(settings().header_timeout) {
            return Box::pin(socket.refuse(LocalReply::slow_head())).await;
        }
    }
}

/// Says whether the caller sent something before `deadline` and before shutdown.
async fn await_input(socket: &mut Socket, deadline: Instant) -> bool {
    let port = socket.caller.port.clone();
    let mut input = pin!(socket.read_ahead());
    tokio::select! {
        biased;
        has_input = timeout_at(deadline, &mut input) => has_input.unwrap_or(false),
        () = port.closing() => timeout(SHUTDOWN_IDLE_WAIT, input).await.unwrap_or(false),
    }
}

/// Serves requests until the connection is idle, and then returns its socket. `None` means that it
/// has closed or become a tunnel.
async fn serve_http1(mut socket: Socket, monitor: &mut ActivityMonitor) -> Option<Socket> {
    let caller = socket.caller.clone();
    let builder = http1_builder(&caller.shared.settings.load(), &mut socket);
    let service = service_fn(|request| handler::handle(ActiveRequest::new(&caller), request));
    let mut connection = builder.serve_connection(TokioIo::new(socket), service).with_upgrades();

    let mut tick = pin!(sleep(CHECK_INTERVAL));
    let mut is_armed = false;
    let ended = poll_fn(|cx| {
        if let Poll::Ready(result) = Pin::new(&mut connection).poll(cx) {
            return Poll::Ready(Ok(result));
        }
        // A task's waker never changes, so a timer that has it need not be polled again.
        // `unconstrained` makes the timer register the waker even if the task has used up tokio's
        // coop budget.
        while !is_armed || tick.is_elapsed() {
            is_armed = pin!(unconstrained(tick.as_mut())).poll(cx).is_pending();
            if is_armed {
                break;
            }
            match monitor.check(&caller) {
                Activity::Active => tick.as_mut().reset(Instant::now() + CHECK_INTERVAL),
                activity => return Poll::Ready(Err(activity)),
            }
        }
        Poll::Pending
    })
    .await;

    // There are no parts once a tunnel has taken the connection over.
    let http1::Parts { io, read_buf, .. } = connection.into_parts()?;
    let mut socket = io.into_inner();
    let may_send_more = match ended {
        Err(Activity::Idle) => {
            // Empty lines between requests are to be ignored (RFC 9112, 2.2).
            let start = read_buf.iter().position(|byte| !b"\r\n".contains(byte));
            socket.unread(&read_buf[start.unwrap_or(read_buf.len())..]);
            return Some(socket);
        }
        Err(_) => false,
        Ok(Err(error)) => match error.source().and_then(|it| it.downcast_ref::<NoResponse>()) {
            Some(line) => {
                socket.close_with(line.to_string().as_bytes()).await;
                return None;
            }
            None => error.is_parse(),
        },
        Ok(Ok(())) => {
            caller.port.is_closing() || caller.has_unread_body.load(Relaxed) || !read_buf.is_empty()
        }
    };
    if may_send_more {
        socket.linger(LINGER_SILENCE).await;
    }
    None
}

fn http1_builder(settings: &SidecarSettings, socket: &mut Socket) -> http1::Builder {
    let head_limit = settings.max_header_bytes as usize;
    socket.begin_http1(head_limit);
    let mut builder = http1::Builder::new();
    builder.header_read_timeout(None);
    // `Socket` detects a disconnect itself. hyper would do that by reading, for which it allocates
    // a new buffer during every request.
    builder.half_close(true);
    // Other hosts are to get header names as the program wrote them.
    builder.preserve_header_case(socket.caller.relay().is_some());
    builder.max_header_size(head_limit).max_buf_size(head_limit.max(LONGEST_READ));
    // 100 is hyper's default. Setting any limit, even that one, makes it allocate for each request.
    if settings.max_headers != 100 {
        builder.max_headers(settings.max_headers as usize);
    }
    builder
}

async fn serve_http2(mut socket: Socket, monitor: ActivityMonitor) {
    if let Some(silence) = serve_streams(&mut socket, monitor).await {
        socket.linger(silence).await;
    }
}

/// Serves HTTP/2 until the connection ends. Returns the silence that ends its lingering close, or
/// `None` if it is to be closed at once.
async fn serve_streams(socket: &mut Socket, mut monitor: ActivityMonitor) -> Option<Duration> {
    let caller = socket.caller.clone();
    let settings = caller.shared.settings.load_full();
    let (idle_timeout, body_timeout) =
        (timeout_or_never(settings.idle_timeout), timeout_or_never(settings.body_timeout));
    let header_timeout = timeout_or_never(settings.header_timeout);
    // Boxed, because the call's future is large, and is moved several times on its way to a task.
    let service =
        service_fn(|request| Box::pin(handler::handle(ActiveRequest::new(&caller), request)));
    let mut builder = http2::Builder::new(TokioExecutor::new());
    builder
        .max_concurrent_streams(MAX_STREAMS)
        .max_header_list_size(settings.max_header_bytes)
        .max_send_buf_size(BUFFER)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(socket), service));

    // An idle HTTP/2 connection stays with hyper, so it is checked only as often as the timeouts
    // need.
    let tick = (idle_timeout.min(body_timeout).min(header_timeout) / 8)
        .clamp(CHECK_INTERVAL, 20 * CHECK_INTERVAL);
    let until_unused = async {
        loop {
            sleep(tick).await;
            let timeout = if caller.events() == 0 { header_timeout } else { idle_timeout };
            match monitor.check(&caller) {
                Activity::Active => {}
                Activity::Idle if monitor.idle_since.elapsed() < timeout => {}
                activity => return activity,
            }
        }
    };
    tokio::select! {
        biased;
        _ = &mut connection => return Some(GOAWAY_TIMEOUT),
        activity = until_unused => if activity == Activity::Stalled { return None },
        () = caller.port.closing() => {}
    }

    connection.as_mut().graceful_shutdown();
    let mut transferred = caller.bytes_transferred.load(Relaxed);
    while timeout(GOAWAY_TIMEOUT, &mut connection).await.is_err() {
        let transferred_before =
            std::mem::replace(&mut transferred, caller.bytes_transferred.load(Relaxed));
        match monitor.check(&caller) {
            Activity::Active => {}
            // The end of a response may still be on its way out.
            Activity::Idle if transferred - transferred_before >= MIN_PROGRESS => {}
            Activity::Idle => return Some(LINGER_SILENCE),
            Activity::Stalled => return None,
        }
    }
    Some(GOAWAY_TIMEOUT)
}

/// Samples a connection's counters, to tell whether it is active, idle or stalled.
struct ActivityMonitor {
    events: u64,
    /// When the connection was last seen to be active.
    idle_since: Instant,
    /// When the head that is being read began to come.
    head_since: Instant,
    /// While a response waits for the caller to read: when it last made progress, and the byte
    /// count then.
    blocked: Option<(Instant, u64)>,
}

#[derive(PartialEq)]
enum Activity {
    Active,
    /// It has had no request, and nothing to send, since the last check.
    Idle,
    /// The caller has not read its response for the whole body timeout.
    Stalled,
}

impl ActivityMonitor {
    fn new() -> Self {
        let now = Instant::now();
        Self { events: 0, idle_since: now, head_since: now, blocked: None }
    }

    fn check(&mut self, caller: &Caller) -> Activity {
        let now = Instant::now();
        let transferred = caller.bytes_transferred.load(Relaxed);
        self.blocked = caller.is_backpressured().then(|| {
            self.blocked
                .filter(|&(_, before)| transferred - before < MIN_PROGRESS)
                .unwrap_or((now, transferred))
        });
        let body_timeout = timeout_or_never(caller.shared.settings.load().body_timeout);
        let is_overdue = self.blocked.is_some_and(|(since, _)| now - since >= body_timeout);
        if is_overdue && !caller.is_relayed.load(Relaxed) {
            return Activity::Stalled;
        }
        let events_before = std::mem::replace(&mut self.events, caller.events());
        if self.events == events_before && !caller.has_active_request() && self.blocked.is_none() {
            return Activity::Idle;
        }
        (self.idle_since, self.head_since) = (now, now);
        Activity::Active
    }
}

#[cfg(test)]
mod tests {
    use std::io::IoSlice;
    use std::sync::Arc;

    use futures_util::FutureExt;
    use riband::Client;
    use riband_fleet::Fleet;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::{TcpListener, TcpStream};

    use super::super::port::{Access, Port};
    use super::super::shared::Shared;
    use super::super::stream::Stream;
    use super::*;

    /// The two ends of a connection to the port of the service `hello`.
    async fn connect(client: &Client) -> (TcpStream, Socket) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let program = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let (stream, peer) = listener.accept().await.unwrap();
        let shared = Arc::new(Shared::new(client.clone(), None, None));
        let port = Arc::new(Port::new(Some("hello".parse().unwrap()), Access::Unchecked));
        (
            program,
            Socket::new(Stream::Tcp(stream), Caller::new(shared, port, Some(peer.ip()), None)),
        )
    }

    #[tokio::test]
    async fn a_connection_whose_write_waits_for_a_batch_is_not_idle() {
        let (_program, mut socket) = connect(&Client::new()).await;
        socket.begin_http1(1024);
        socket.write_all(b"head").await.unwrap();
        let tail = [IoSlice::new(b"tail")];
        assert!((0..100).any(|_| socket.write_vectored(&tail).now_or_never().is_none()));

        let mut monitor = ActivityMonitor::new();
        assert!(monitor.check(&socket.caller) == Activity::Active);
        assert_eq!(socket.write_vectored(&tail).await.unwrap(), 4);
        assert!(monitor.check(&socket.caller) == Activity::Idle);
    }

    #[tokio::test]
    async fn a_request_whose_caller_left_before_it_was_read_is_not_sent() {
        const POST: &[u8] = b"POST / HTTP/1.1\r\nhost: hello\r\ncontent-length: 2\r\n\r\nhi";
        let fleet = Fleet::start(1).unwrap();
        let client = Client::builder().instances("hello", fleet.addresses()).build().unwrap();
        let call =
            async || client.get("http://hello/").send().await.unwrap().bytes().await.unwrap();
        call().await;

        let (mut program, socket) = connect(&client).await;
        program.write_all(POST).await.unwrap();
        program.shutdown().await.unwrap();
        // The runtime sees both the request and the close before the connection is served.
        sleep(Duration::from_millis(50)).await;
        serve(socket).await;
        assert_eq!(program.read(&mut [0]).await.unwrap(), 0);

        call().await;
        assert_eq!((fleet[0].received(), fleet.accepted_connections()), (2, 1));
    }
}
