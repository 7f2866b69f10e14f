//! Groups the writes of a busy thread.
//!
//! A thread that serves many calls would alternate between our code and the kernel's send path, and
//! each would push the other out of the processor's caches. If every task lets the other ready tasks
//! run once before it writes, the thread prepares a batch of messages and then sends them all.

use std::cell::Cell;
use std::task::{Context, Poll};

use tokio::runtime::{Handle, RuntimeFlavor};

/// A smaller batch saves less than yielding costs.
const SMALLEST_BATCH: u32 = 4;

/// How many writes go ahead at once after too small a batch, before the thread tries another.
const UNBATCHED_WRITES: u32 = 32;

thread_local! {
    /// The tasks that have yielded since the last one resumed.
    static BATCH_SIZE: Cell<u32> = const { Cell::new(0) };
    static UNBATCHED_LEFT: Cell<u32> = const { Cell::new(UNBATCHED_WRITES) };
}

/// Makes one task's writes part of its thread's batches.
#[derive(Debug, Default)]
pub struct WriteBatching {
    has_yielded: bool,
}

impl WriteBatching {
    /// Ready when the next write should be made. It is pending at most once for each write and,
    /// unlike tokio's `yield_now`, does not make the runtime poll its sockets meanwhile.
    #[inline]
    pub fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if std::mem::take(&mut self.has_yielded) {
            if (1..SMALLEST_BATCH).contains(&BATCH_SIZE.take()) {
                UNBATCHED_LEFT.set(UNBATCHED_WRITES);
            }
            return Poll::Ready(());
        }
        if let Some(left) = UNBATCHED_LEFT.get().checked_sub(1) {
            UNBATCHED_LEFT.set(left);
            return Poll::Ready(());
        }
        // On a multi-threaded runtime, yielding wakes another worker, which costs more than it saves.
        if BATCH_SIZE.get() == 0
            && Handle::current().runtime_flavor() != RuntimeFlavor::CurrentThread
        {
            UNBATCHED_LEFT.set(UNBATCHED_WRITES);
            return Poll::Ready(());
        }
        BATCH_SIZE.set(BATCH_SIZE.get() + 1);
        self.has_yielded = true;
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use futures_util::future::join_all;

    use super::*;

    /// Makes 330 writes, and returns how many of them yielded first.
    async fn count_yields() -> usize {
        let (mut batching, mut yields) = (WriteBatching::default(), 0);
        for _ in 0..330 {
            poll_fn(|cx| {
                let ready = batching.poll_ready(cx);
                yields += usize::from(ready.is_pending());
                ready
            })
            .await;
            // Stands for the wait for an answer.
            tokio::task::yield_now().await;
        }
        yields
    }

    #[tokio::test]
    async fn a_task_that_is_alone_seldom_yields() {
        assert_eq!(count_yields().await, 10);
    }

    #[tokio::test]
    async fn tasks_that_are_ready_together_yield_before_nearly_every_write() {
        let yields = join_all((0..8).map(|_| tokio::spawn(count_yields()))).await;
        let yields: usize = yields.into_iter().map(Result::unwrap).sum();
        assert!(yields > 8 * 300, "{yields}");
    }
}
