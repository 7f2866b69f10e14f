//! The threads that serve connections.

use std::io;
use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use super::batch_gate::BatchGate;

/// The most threads that are started by default. One serves tens of thousands of calls a second,
/// and each keeps connections of its own to every instance.
const DEFAULT_THREADS: usize = 4;

/// How often a thread considers giving its free memory back.
const MEMORY_RELEASE_INTERVAL: Duration = Duration::from_secs(2);

/// Dropping this ends the threads and all their tasks.
pub(super) struct Workers {
    workers: Vec<Worker>,
    threads: Vec<(oneshot::Sender<()>, JoinHandle<()>)>,
}

/// One thread's runtime and its load.
#[derive(Clone)]
pub(super) struct Worker {
    pub(super) runtime: Handle,
    load: Arc<Load>,
}

struct Load {
    connections: AtomicUsize,
    batch_gate: BatchGate,
}

/// Counts as one of a worker's connections until it is dropped.
pub(super) struct ConnectionGuard(Arc<Load>);

impl Workers {
    pub(super) fn start(threads: Option<u32>) -> io::Result<Self> {
        let cores = || thread::available_parallelism().map_or(1, NonZero::get);
        let count = threads.map_or_else(|| cores().min(DEFAULT_THREADS), |count| count as usize);
        let mut started = Self { workers: Vec::new(), threads: Vec::new() };
        for number in 0..count.max(1) {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            let load = Arc::new(Load { connections: 0.into(), batch_gate: BatchGate::new() });
            let worker = Worker { runtime: runtime.handle().clone(), load: load.clone() };
            runtime.spawn(async move { load.batch_gate.refill().await });
            runtime.spawn(release_memory_when_idle());
            let (stop, stopped) = oneshot::channel();
            let thread = thread::Builder::new().name(format!("riband-{number}")).spawn(|| {
                let _ = runtime.block_on(stopped);
                riband::shut_down_thread();
                // A name lookup that hangs must not hold up the exit.
                runtime.shutdown_background();
            })?;
            started.workers.push(worker);
            started.threads.push((stop, thread));
        }
        Ok(started)
    }

    pub(super) fn all(&self) -> Vec<Worker> {
        self.workers.clone()
    }

    pub(super) fn connections(&self) -> usize {
        self.workers.iter().map(Worker::connections).sum()
    }
}

/// The allocator returns freed memory only in the course of further work, so an idle thread would
/// keep what its busiest moment needed.
async fn release_memory_when_idle() {
    let metrics = Handle::current().metrics();
    loop {
        let before = metrics.worker_total_busy_duration(0);
        tokio::time::sleep(MEMORY_RELEASE_INTERVAL).await;
        if metrics.worker_total_busy_duration(0) - before < MEMORY_RELEASE_INTERVAL / 50 {
            mimalloc::collect(true);
        }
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
        self.load.connections.load(Relaxed)
    }

    pub(super) fn count_connection(&self) -> ConnectionGuard {
        self.load.connections.fetch_add(1, Relaxed);
        ConnectionGuard(self.load.clone())
    }
}

impl ConnectionGuard {
    pub(super) fn batch_gate(&self) -> &BatchGate {
        &self.0.batch_gate
    }
}

impl Drop for ConnectionGuard {
    fn drop(&mut self) {
        self.0.connections.fetch_sub(1, Relaxed);
    }
}
