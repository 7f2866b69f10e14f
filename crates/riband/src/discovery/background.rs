//! The thread that talks to registries.
//!
//! It has a runtime of its own, so lists stay fresh whichever of the user's runtimes come, go or
//! block, and parsing a large reply delays no call.

use std::sync::OnceLock;
use std::time::Duration;

use riband_core::policy::Backoff;
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tokio::task::AbortHandle;

/// The shortest pause between polls, whatever is configured.
pub(crate) const MIN_POLL: Duration = Duration::from_millis(20);

/// A thread with a runtime. It starts with its first task, and ends when it is dropped.
#[derive(Default)]
pub(crate) struct BackgroundThread(OnceLock<Option<Thread>>);

struct Thread {
    runtime: Handle,
    _stop: oneshot::Sender<()>,
}

/// A task on that thread. Dropping this stops it.
pub(crate) struct Task(Option<AbortHandle>);

impl BackgroundThread {
    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) -> Task {
        let thread = self.0.get_or_init(|| {
            let failed = |error: &_| tracing::error!(%error, "cannot start the discovery thread");
            Thread::start().inspect_err(failed).ok()
        });
        Task(thread.as_ref().map(|thread| thread.runtime.spawn(work).abort_handle()))
    }
}

impl Thread {
    fn start() -> std::io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        let (stop, stopped) = oneshot::channel();
        std::thread::Builder::new().name("riband-discovery".to_owned()).spawn(move || {
            runtime.block_on(stopped).ok();
            runtime.shutdown_background();
        })?;
        Ok(Self { runtime: handle, _stop: stop })
    }
}

impl Task {
    /// Starts `work` on the current thread, which must be the background one.
    pub(crate) fn spawn_here(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(Some(tokio::spawn(work).abort_handle()))
    }

    pub(crate) fn stop(&self) {
        self.0.iter().for_each(AbortHandle::abort);
    }

    /// Lets it run to its end, or to the thread's.
    pub(crate) fn detach(mut self) {
        self.0 = None;
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Limits a loop of long polls to ten a second, after a first burst of ten, so that a server that
/// answers at once cannot make it spin.
pub(crate) struct RateLimiter(tokio::time::Instant);

impl RateLimiter {
    const STEP: Duration = Duration::from_millis(100);
    const BURST: u32 = 10;

    pub(crate) fn new() -> Self {
        Self(tokio::time::Instant::now())
    }

    pub(crate) async fn next(&mut self) {
        let now = tokio::time::Instant::now();
        self.0 = self.0.max(now) + Self::STEP;
        tokio::time::sleep((self.0 - now).saturating_sub(Self::STEP * Self::BURST)).await;
    }
}

/// The pause before a registry is asked again, after it has failed this often in a row.
pub(crate) fn retry_delay(failures: u32) -> Duration {
    const BACKOFF: Backoff = Backoff::doubling(Duration::from_millis(250), Duration::from_secs(10));
    BACKOFF.pause(failures.saturating_sub(1), rand::random())
}
