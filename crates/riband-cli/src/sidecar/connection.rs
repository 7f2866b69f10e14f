//! One caller's connection, from its first byte to its close.
//!
//! An HTTP/1 connection that falls quiet is taken from hyper, which frees its buffers, and is given
//! back when the next request comes.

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

use super::answer::Answer;
use super::caller::{Busy, Caller};
use super::handler::{self, NoResponse};
use super::shared::limit;
use super::socket::{LINGER_SILENCE, Socket};

const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0";

/// How often a connection in use is looked at.
const TICK: Duration = Duration::from_millis(500);

/// How long an unused connection stays open on shutdown, for a request that is already on its way.
const SHUTDOWN_IDLE_WAIT: Duration = Duration::from_millis(500);

/// How long an HTTP/2 caller with no call under way has to answer `GOAWAY`.
const GOAWAY_TIMEOUT: Duration = Duration::from_secs(3);

/// Fewer bytes than this in a whole body timeout are a stall. It leaves room for HTTP/2's pings.
const PROGRESS: u64 = 256;

/// The most that an HTTP/1 connection or an HTTP/2 stream buffers in each direction.
const BUFFER: usize = 64 * 1024;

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
    let mut watch = Watch::new();

    let deadline = watch.quiet_since + limit(settings().header_timeout);
    while HTTP2_PREFACE.starts_with(socket.ahead()) && socket.ahead() != HTTP2_PREFACE {
        if !await_input(&mut socket, deadline).await {
            return;
        }
    }
    if socket.ahead().starts_with(HTTP2_PREFACE) {
        return Box::pin(serve_http2(socket, watch)).await;
    }

    while let Some(quiet) = Box::pin(serve_http1(socket, &mut watch)).await {
        socket = quiet;
        if socket.ahead().is_empty() {
            let deadline = watch.quiet_since + limit(settings().idle_timeout);
            if !await_input(&mut socket, deadline).await {
                // The end of the last response may still be on its way out.
                return Box::pin(socket.linger(Duration::ZERO)).await;
            }
            watch.head_since = Instant::now();
        } else if watch.head_since.elapsed() >= limit(settings().header_timeout) {
            return Box::pin(socket.refuse(Answer::slow_head())).await;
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

/// Serves requests until the connection falls quiet, and then returns it.
async fn serve_http1(mut socket: Socket, watch: &mut Watch) -> Option<Socket> {
    let caller = socket.caller.clone();
    let builder = http1_builder(&caller.shared.settings.load(), &mut socket);
    let service = service_fn(|request| handler::handle(Busy::new(&caller), request));
    let mut connection = builder.serve_connection(TokioIo::new(socket), service).with_upgrades();

    let mut tick = pin!(sleep(TICK));
    let mut is_set = false;
    let ended = poll_fn(|cx| {
        if let Poll::Ready(result) = Pin::new(&mut connection).poll(cx) {
            return Poll::Ready(Ok(result));
        }
        // A task's waker never changes, so a timer that is set need not be polled again. In a task
        // that has used up its coop budget, only an unconstrained one takes the waker.
        while !is_set || tick.is_elapsed() {
            is_set = pin!(unconstrained(tick.as_mut())).poll(cx).is_pending();
            if is_set {
                break;
            }
            match watch.look(&caller) {
                State::Working => tick.as_mut().reset(Instant::now() + TICK),
                state => return Poll::Ready(Err(state)),
            }
        }
        Poll::Pending
    })
    .await;

    // There are no parts once a tunnel has taken the connection over.
    let http1::Parts { io, read_buf, .. } = connection.into_parts()?;
    let mut socket = io.into_inner();
    let may_send_more = match ended {
        Err(State::Quiet) => {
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
            caller.port.is_closing() || caller.still_sending.load(Relaxed) || !read_buf.is_empty()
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
    // The socket looks out for the caller's leaving. hyper would do that by reading, for which it
    // allocates a new buffer during every request.
    builder.half_close(true);
    // Other hosts are to get header names as the program wrote them.
    builder.preserve_header_case(socket.caller.relay().is_some());
    builder.max_header_size(head_limit).max_buf_size(head_limit.max(BUFFER));
    // This is hyper's own limit, and naming any makes it slower.
    if settings.max_headers != 100 {
        builder.max_headers(settings.max_headers as usize);
    }
    builder
}

async fn serve_http2(mut socket: Socket, watch: Watch) {
    if let Some(silence) = serve_streams(&mut socket, watch).await {
        socket.linger(silence).await;
    }
}

/// Returns how long the caller may yet be silent, if it may still be reading a response.
async fn serve_streams(socket: &mut Socket, mut watch: Watch) -> Option<Duration> {
    let caller = socket.caller.clone();
    let settings = caller.shared.settings.load_full();
    let (idle_timeout, body_timeout) = (limit(settings.idle_timeout), limit(settings.body_timeout));
    let header_timeout = limit(settings.header_timeout);
    // Boxed, because the call's future is large, and is moved several times on its way to a task.
    let service = service_fn(|request| Box::pin(handler::handle(Busy::new(&caller), request)));
    let mut builder = http2::Builder::new(TokioExecutor::new());
    builder
        .max_concurrent_streams(MAX_STREAMS)
        .max_header_list_size(settings.max_header_bytes)
        .max_send_buf_size(BUFFER)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(socket), service));

    // Such a connection is never taken apart, so it is looked at no more often than need be.
    let tick = (idle_timeout.min(body_timeout).min(header_timeout) / 8).clamp(TICK, 20 * TICK);
    let until_unused = async {
        loop {
            sleep(tick).await;
            let timeout = if caller.events() == 0 { header_timeout } else { idle_timeout };
            match watch.look(&caller) {
                State::Working => {}
                State::Quiet if watch.quiet_since.elapsed() < timeout => {}
                state => return state,
            }
        }
    };
    tokio::select! {
        biased;
        _ = &mut connection => return Some(GOAWAY_TIMEOUT),
        state = until_unused => if state == State::Stalled { return None },
        () = caller.port.closing() => {}
    }

    connection.as_mut().graceful_shutdown();
    let mut moved = caller.moved.load(Relaxed);
    while timeout(GOAWAY_TIMEOUT, &mut connection).await.is_err() {
        let moved_before = std::mem::replace(&mut moved, caller.moved.load(Relaxed));
        match watch.look(&caller) {
            State::Working => {}
            // The end of a response may still be on its way out.
            State::Quiet if moved - moved_before >= PROGRESS => {}
            State::Quiet => return Some(LINGER_SILENCE),
            State::Stalled => return None,
        }
    }
    Some(GOAWAY_TIMEOUT)
}

/// Tells from a connection's counts what it has been doing.
struct Watch {
    events: u64,
    /// When the connection was last seen at work.
    quiet_since: Instant,
    /// When the head that is being read began to come.
    head_since: Instant,
    /// Since when, and from which count of bytes, a response has waited for the caller.
    behind: Option<(Instant, u64)>,
}

#[derive(PartialEq)]
enum State {
    Working,
    /// It has had no request, and nothing to send, since the last look.
    Quiet,
    /// The caller has not read its response for the whole body timeout.
    Stalled,
}

impl Watch {
    fn new() -> Self {
        let now = Instant::now();
        Self { events: 0, quiet_since: now, head_since: now, behind: None }
    }

    fn look(&mut self, caller: &Caller) -> State {
        let now = Instant::now();
        let moved = caller.moved.load(Relaxed);
        self.behind = caller.is_behind().then(|| {
            self.behind.filter(|&(_, before)| moved - before < PROGRESS).unwrap_or((now, moved))
        });
        let body_timeout = limit(caller.shared.settings.load().body_timeout);
        let is_overdue = self.behind.is_some_and(|(since, _)| now - since >= body_timeout);
        if is_overdue && !caller.is_relayed.load(Relaxed) {
            return State::Stalled;
        }
        let events_before = std::mem::replace(&mut self.events, caller.events());
        if self.events == events_before && !caller.is_busy() && self.behind.is_none() {
            return State::Quiet;
        }
        (self.quiet_since, self.head_since) = (now, now);
        State::Working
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

        let mut watch = Watch::new();
        assert!(watch.look(&socket.caller) == State::Working);
        assert_eq!(socket.write_vectored(&tail).await.unwrap(), 4);
        assert!(watch.look(&socket.caller) == State::Quiet);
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
