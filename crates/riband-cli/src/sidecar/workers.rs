//! The threads that serve connections.

use std::io;
use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::{self, JoinHandle};

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

/// The most threads that are started unasked. One serves tens of thousands of calls a second, and
/// each keeps connections of its own to every instance.
const DEFAULT_THREADS: usize = 4;

/// Dropping this ends the threads and all their tasks.
pub(super) struct Workers {
    workers: Vec<Worker>,
    threads: Vec<(oneshot::Sender<()>, JoinHandle<()>)>,
}

/// One thread's runtime and its count of connections.
#[derive(Clone)]
pub(super) struct Worker {
    pub(super) runtime: Handle,
    connections: Arc<AtomicUsize>,
}

/// Counts as one of a worker's connections until it is dropped.
pub(super) struct Seat(Arc<AtomicUsize>);

impl Workers {
    pub(super) fn start(threads: Option<u32>) -> io::Result<Self> {
        let cores = || thread::available_parallelism().map_or(1, NonZero::get);
        let count = threads.map_or_else(|| cores().min(DEFAULT_THREADS), |count| count as usize);
        let mut started = Self { workers: Vec::new(), threads: Vec::new() };
        for number in 0..count.max(1) {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            let worker = Worker { runtime: runtime.handle().clone(), connections: Arc::default() };
            let (stop, stopped) = oneshot::channel();
            let thread = thread::Builder::new().name(format!("riband-{number}")).spawn(|| {
                let _ = runtime.block_on(stopped);
                // A name lookup that hangs must not hold up the exit.
                runtime.shutdown_background();
            })?;
            started.workers.push(worker);
            started.threads.push((stop, thread));
        }
        Ok(started)
    }

    pub(super) fn first(&self) -> &Handle {
        &self.workers[0].runtime
    }

    pub(super) fn all(&self) -> Vec<Worker> {
        self.workers.clone()
    }

    pub(super) fn connections(&self) -> usize {
        self.workers.iter().map(Worker::connections).sum()
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        for (stop, thread) in self.threads.drain(..) {
            drop(stop);
            let _ = thread.join();
        }
    }
}

impl Worker {
    pub(super) fn connections(&self) -> usize {
        self.connections.load(Relaxed)
    }

    pub(super) fn seat(&self) -> Seat {
        self.connections.fetch_add(1, Relaxed);
        Seat(self.connections.clone())
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}
