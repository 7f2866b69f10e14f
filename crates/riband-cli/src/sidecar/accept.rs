//! Accepts connections, and gives each to the thread that has the fewest.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::caller::Caller;
use super::connection;
use super::listener::{Accepted, Listener};
use super::local_reply::LocalReply;
use super::port::Port;
use super::shared::Shared;
use super::socket::Socket;
use super::workers::Worker;

/// How long to wait for a file descriptor. Callers queue in the system meanwhile.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(20);

/// The least time between two warnings.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// Serves all of a sidecar's ports, on its first thread.
pub(super) struct Acceptor {
    workers: Vec<Worker>,
    shared: Arc<Shared>,
    /// The most connections from callers. The rest of the file descriptors are for connections to
    /// instances.
    descriptor_share: usize,
    /// Breaks ties in round-robin order, so that short connections are spread too.
    next_worker: AtomicUsize,
    last_warning: Mutex<Option<Instant>>,
}

impl Acceptor {
    pub(super) fn new(workers: Vec<Worker>, shared: Arc<Shared>) -> Self {
        let descriptor_share = descriptor_limit() / 4 * 3;
        Self {
            workers,
            shared,
            descriptor_share,
            next_worker: 0.into(),
            last_warning: Mutex::default(),
        }
    }

    /// Accepts on `listener` until `port` closes.
    pub(super) async fn run(self: Arc<Self>, listener: Listener, port: Arc<Port>) {
        let mut closing = pin!(port.closing());
        loop {
            let accepted = tokio::select! {
                biased;
                () = &mut closing => break,
                accepted = listener.accept() => accepted,
            };
            match accepted {
                Ok(accepted) => self.dispatch(accepted, &port),
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                // Most likely the process is out of file descriptors, so free some and try again.
                Err(_) if riband::close_idle_connections() > 0 => {}
                Err(error) => {
                    self.warn(format_args!("callers must wait to be accepted: {error}"));
                    tokio::time::sleep(ACCEPT_BACKOFF).await;
                }
            }
        }
        listener.close().into_iter().flatten().for_each(|accepted| self.dispatch(accepted, &port));
    }

    fn dispatch(&self, (stream, peer): Accepted, port: &Arc<Port>) {
        let allowed =
            self.descriptor_share.min(self.shared.settings.load().max_connections as usize);
        let is_full = self.workers.iter().map(Worker::connections).sum::<usize>() >= allowed;
        let index = self.least_busy();
        let worker = &self.workers[index];
        let guard = (!is_full).then(|| worker.count_connection());
        let caller = Caller::new(self.shared.clone(), port.clone(), peer, guard);
        tracing::trace!(?peer, thread = index, "accepted a connection");

        if is_full {
            let reply = LocalReply::too_many_connections(allowed);
            self.warn(format_args!("refusing callers: {}", reply.text()));
            tokio::spawn(Socket::new(stream, caller).refuse(reply));
        } else if index == 0 {
            tokio::spawn(connection::serve(Socket::new(stream, caller)));
        } else if let Ok(stream) = stream.detach() {
            worker.runtime.spawn(async move {
                if let Ok(stream) = stream.attach() {
                    connection::serve(Socket::new(stream, caller)).await;
                }
            });
        }
    }

    fn least_busy(&self) -> usize {
        let count = self.workers.len();
        let first = self.next_worker.fetch_add(1, Relaxed) % count + 1;
        let rotation = (0..count).map(|step| (first + step) % count);
        rotation.min_by_key(|&index| self.workers[index].connections()).unwrap_or(0)
    }

    fn warn(&self, message: std::fmt::Arguments<'_>) {
        let mut last = self.last_warning.lock();
        if last.is_none_or(|at| at.elapsed() >= WARNING_INTERVAL) {
            *last = Some(Instant::now());
            tracing::warn!("{message}");
        }
    }
}

/// Raises the soft limit on open files as far as it goes, and returns it.
#[cfg(unix)]
fn descriptor_limit() -> usize {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    /// What macOS allows when its hard limit reads as unlimited.
    const OPEN_MAX: u64 = 10_240;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = Some(maximum.unwrap_or(OPEN_MAX));
    if current.is_some() && current < wanted {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: wanted, maximum });
    }
    let limit = getrlimit(Resource::Nofile).current;
    limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX)
}

#[cfg(not(unix))]
fn descriptor_limit() -> usize {
    usize::MAX
}
