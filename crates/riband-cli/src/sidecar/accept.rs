//! Accepts connections, and gives each to the thread that has the fewest.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::answer::Answer;
use super::caller::Caller;
use super::listener::{Accepted, Listener};
use super::socket::Socket;
use super::workers::Worker;
use super::{Shared, connection};
use crate::log;

/// How long to wait for a file descriptor. Callers queue in the system meanwhile.
const PAUSE: Duration = Duration::from_millis(20);

/// The least time between two warnings.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

struct Acceptor {
    workers: Vec<Worker>,
    shared: Arc<Shared>,
    /// The most connections that leave descriptors for those to instances.
    room: usize,
    /// Breaks ties, so that short connections take turns too.
    turn: usize,
    warned: Option<Instant>,
}

pub(super) async fn run(listener: Listener, workers: Vec<Worker>, shared: Arc<Shared>) {
    let room = descriptor_limit() / 4 * 3;
    let mut acceptor = Acceptor { workers, shared: shared.clone(), room, turn: 0, warned: None };
    let mut closing = pin!(shared.closing());
    loop {
        let accepted = tokio::select! {
            biased;
            () = &mut closing => break,
            accepted = listener.accept() => accepted,
        };
        match accepted {
            Ok(accepted) => acceptor.place(accepted),
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                acceptor.warn(format_args!("callers must wait to be accepted: {error}"));
                tokio::time::sleep(PAUSE).await;
            }
        }
    }
    listener.close().into_iter().flatten().for_each(|accepted| acceptor.place(accepted));
}

impl Acceptor {
    fn place(&mut self, (stream, peer): Accepted) {
        let allowed = self.room.min(self.shared.settings.load().max_connections as usize);
        let is_full = self.workers.iter().map(Worker::connections).sum::<usize>() >= allowed;
        let index = self.least_busy();
        let worker = &self.workers[index];
        let caller = Caller::new(self.shared.clone(), peer, (!is_full).then(|| worker.seat()));

        if is_full {
            let answer = Answer::too_many_connections(allowed);
            self.warn(format_args!("refusing callers: {}", answer.text()));
            tokio::spawn(Socket::new(stream, caller).refuse(answer));
        } else if index == 0 {
            tokio::spawn(connection::serve(Socket::new(stream, caller)));
        } else if let Ok(stream) = stream.loosen() {
            worker.runtime.spawn(async move {
                if let Ok(stream) = stream.attach() {
                    connection::serve(Socket::new(stream, caller)).await;
                }
            });
        }
    }

    fn least_busy(&mut self) -> usize {
        let count = self.workers.len();
        self.turn = (self.turn + 1) % count;
        let in_turn = (0..count).map(|step| (self.turn + step) % count);
        in_turn.min_by_key(|&index| self.workers[index].connections()).unwrap_or(0)
    }

    fn warn(&mut self, message: std::fmt::Arguments<'_>) {
        if self.warned.is_none_or(|at| at.elapsed() >= WARNING_INTERVAL) {
            self.warned = Some(Instant::now());
            log::warning(message);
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
