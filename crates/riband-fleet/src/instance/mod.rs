//! One server: its scripted replies, starting and killing it, and its counters.

mod exchange;

use std::collections::{HashMap, VecDeque};
use std::future::poll_fn;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::task::AbortHandle;

use exchange::Exchange;

use crate::connection::Connection;
use crate::port::Port;
use crate::record::RequestLog;
use crate::{Reply, Request};

/// How long to hold off when accepting fails, as it does while descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(10);

/// One server of a [`Fleet`](crate::Fleet). Clones control the same server.
///
/// Every change takes effect before the method returns, and applies to requests that arrive later.
#[derive(Clone)]
pub struct Instance(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) name: Arc<str>,
    pub(crate) record: Arc<RequestLog>,
    pub(crate) state: Mutex<State>,
    port: Port,
    runtime: Handle,
}

pub(crate) struct State {
    pub(crate) responder: Responder,
    pub(crate) idle_timeout: Option<Duration>,
    pub(crate) finishes_abandoned_work: bool,
    pub(crate) connections: HashMap<usize, Arc<Connection>>,
    pub(crate) received: usize,
    pub(crate) in_flight: usize,
    accepted: usize,
    /// `None` while the instance is dead.
    acceptor: Option<AbortHandle>,
}

#[derive(Clone)]
pub(crate) enum Responder {
    /// Never empty: the last reply stays.
    Script(Arc<Mutex<VecDeque<Reply>>>),
    Closure(Arc<dyn Fn(Request) -> BoxFuture<'static, Reply> + Send + Sync>),
}

impl Responder {
    pub(crate) fn script(replies: impl IntoIterator<Item = Reply>) -> Self {
        let replies = VecDeque::from_iter(replies);
        assert!(!replies.is_empty(), "a script needs at least one reply");
        Self::Script(Arc::new(Mutex::new(replies)))
    }
}

impl Instance {
    pub(crate) fn start(
        name: String,
        address: SocketAddr,
        runtime: Handle,
        record: Arc<RequestLog>,
    ) -> io::Result<Self> {
        let state = Mutex::new(State {
            responder: Responder::script([Reply::ok().body(name.clone())]),
            idle_timeout: None,
            finishes_abandoned_work: false,
            connections: HashMap::new(),
            received: 0,
            in_flight: 0,
            accepted: 0,
            acceptor: None,
        });
        let port = Port::reserve(address)?;
        let instance = Self(Arc::new(Shared { name: name.into(), record, state, port, runtime }));
        instance.restart()?;
        Ok(instance)
    }

    /// The instance's name: A, B, C and so on.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Where it listens. This never changes.
    pub fn address(&self) -> SocketAddr {
        self.0.port.address
    }

    /// The URL of `target` on this instance, such as `http://127.0.0.1:40123/hello`.
    pub fn url(&self, target: &str) -> String {
        format!("http://{}{target}", self.address())
    }

    /// Gives these replies in turn, and then the last one for ever.
    ///
    /// # Panics
    ///
    /// If there are no replies.
    pub fn script(&self, replies: impl IntoIterator<Item = Reply>) {
        self.set_responder(Responder::script(replies));
    }

    /// Gives this reply to every request.
    pub fn always(&self, reply: Reply) {
        self.script([reply]);
    }

    /// Asks `respond` for each reply, once the request's body has been read.
    ///
    /// ```
    /// # use riband_fleet::{Fleet, Reply};
    /// # let fleet = Fleet::start(1)?;
    /// fleet[0].respond(|request| async move {
    ///     match request.path() {
    ///         "/hello" => Reply::ok().body("hello"),
    ///         _ => Reply::status(404),
    ///     }
    /// });
    /// # std::io::Result::Ok(())
    /// ```
    pub fn respond<F>(&self, respond: impl Fn(Request) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Reply> + Send + 'static,
    {
        self.set_responder(Responder::Closure(Arc::new(move |request| respond(request).boxed())));
    }

    pub(crate) fn set_responder(&self, responder: Responder) {
        self.0.state.lock().responder = responder;
    }

    /// Closes connections accepted from now on once they have been idle for this long.
    pub fn close_idle_after(&self, idle: Duration) {
        self.0.state.lock().idle_timeout = Some(idle);
    }

    /// Whether work on a request goes on after its caller hangs up, as in a servlet container.
    /// By default it is dropped.
    pub fn finish_abandoned_work(&self, on: bool) {
        self.0.state.lock().finishes_abandoned_work = on;
    }

    /// Asks each open connection to close once its requests are answered, with a GOAWAY over
    /// HTTP/2. New connections are still accepted.
    pub fn close_connections(&self) {
        self.0.state.lock().connections.values().for_each(|connection| connection.shut_down());
    }

    /// Crashes the instance: open connections are cut and new ones refused.
    ///
    /// The port stays reserved, so a test running alongside cannot be given it.
    pub fn kill(&self) {
        let mut state = self.0.state.lock();
        if let Some(acceptor) = state.acceptor.take() {
            acceptor.abort();
        }
        self.0.port.close();
        for (_, connection) in state.connections.drain() {
            connection.stream.close();
        }
    }

    /// Listens again on the same port, with the same script. A live instance is killed first.
    ///
    /// # Errors
    ///
    /// If the system has no socket to spare.
    pub fn restart(&self) -> io::Result<()> {
        self.kill();
        let _inside = self.0.runtime.enter();
        let mut state = self.0.state.lock();
        self.0.port.open()?;
        state.acceptor = Some(tokio::spawn(self.clone().accept()).abort_handle());
        Ok(())
    }

    async fn accept(self) {
        loop {
            let Ok(stream) = poll_fn(|context| self.0.port.poll_accept(context)).await else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let mut state = self.0.state.lock();
            if state.acceptor.is_none() {
                return;
            }
            state.accepted += 1;
            let connection = Arc::new(Connection::new(state.accepted, stream));
            state.connections.insert(connection.number, connection.clone());
            tokio::spawn(self.clone().serve(connection, state.idle_timeout));
        }
    }

    async fn serve(self, connection: Arc<Connection>, idle_timeout: Option<Duration>) {
        let answer = |request| Exchange::begin(&self, &connection).run(request);
        connection.serve(answer, idle_timeout).await;
        self.0.state.lock().connections.remove(&connection.number);
    }

    /// The recorded requests that this instance got.
    pub fn requests(&self) -> Vec<Request> {
        self.0.record.matching(|request| request.instance == self.0.name)
    }

    /// How many requests it has ever got, recorded or not.
    pub fn received(&self) -> usize {
        self.0.state.lock().received
    }

    /// How many requests it is reading, working on or sending a slow body for.
    pub fn in_flight(&self) -> usize {
        self.0.state.lock().in_flight
    }

    /// How many connections to it are open.
    pub fn open_connections(&self) -> usize {
        self.0.state.lock().connections.len()
    }

    /// How many connections it has ever accepted.
    pub fn accepted_connections(&self) -> usize {
        self.0.state.lock().accepted
    }
}

impl fmt::Debug for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Instance({} at {})", self.name(), self.address())
    }
}
