//! Runs futures for callers that have no runtime.

use std::io;
use std::sync::LazyLock;
use std::task::{Context, Poll, Waker};

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::coop;

use crate::Error;

/// It has a worker, so that an idle connection's closing is seen between calls. It is never dropped,
/// so a client can be dropped anywhere.
static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(1).thread_name("riband-blocking").enable_all().build()
});

pub(super) fn block_on<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    if is_in_async_task() {
        return Err(Error::request("the blocking client was used inside an async task")
            .with_hint("use `riband::Client` there, or `tokio::task::spawn_blocking`"));
    }
    match &*RUNTIME {
        Ok(runtime) => runtime.block_on(work),
        Err(cause) => Err(Error::request(format!("the blocking client cannot start: {cause}"))),
    }
}

/// Whether tokio would panic at `block_on`. `Handle::try_current` cannot tell, as it succeeds in
/// `spawn_blocking` too. Only an async task has a coop budget, so this tries to exhaust that.
fn is_in_async_task() -> bool {
    if Handle::try_current().is_err() {
        return false;
    }
    let cx = &mut Context::from_waker(Waker::noop());
    // Dropping this puts the budget back as it was.
    let Poll::Ready(_restore) = coop::poll_proceed(cx) else { return true };
    (0..=u8::MAX).any(|_| coop::poll_proceed(cx).map(|unit| unit.made_progress()).is_pending())
}
