//! Has a busy thread finish the calls that are under way before it begins many more.
//!
//! tokio runs tasks in the order in which they became ready. If a thousand requests arrive at once,
//! the first response would wait behind all of them, each would need a connection of its own, and
//! its state would have left the CPU cache by the time that its response came.
//!
//! This does not limit the calls in flight: another batch may begin each time that tokio has polled
//! its sockets, whether or not a response has come.

use tokio::sync::{Notify, Semaphore};

/// The most calls that begin before tokio next polls its sockets.
const BATCH: usize = 64;

/// Each worker thread has one.
pub(super) struct BatchGate {
    permits: Semaphore,
    running_low: Notify,
}

impl BatchGate {
    pub(super) fn new() -> Self {
        Self { permits: Semaphore::new(BATCH), running_low: Notify::new() }
    }

    /// Waits, first come first served, until a call may begin.
    pub(super) async fn acquire(&self) {
        // Ask for a refill early, so that calls on a thread that keeps up never wait.
        if self.permits.available_permits() <= BATCH / 2 {
            self.running_low.notify_one();
        }
        let permit = match self.permits.try_acquire() {
            Ok(permit) => Ok(permit),
            Err(_) => Box::pin(self.permits.acquire()).await,
        };
        permit.expect("it is never closed").forget();
    }

    /// Adds permits for each new batch, for as long as the thread runs.
    pub(super) async fn refill(&self) {
        loop {
            self.running_low.notified().await;
            // If waiting calls take all the new permits, more may be waiting.
            loop {
                // tokio polls its sockets before it resumes a task that has yielded.
                tokio::task::yield_now().await;
                self.permits.add_permits(BATCH.saturating_sub(self.permits.available_permits()));
                if self.permits.available_permits() > 0 {
                    break;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use parking_lot::Mutex;
    use tokio::task::JoinSet;

    use super::*;

    /// Sends `count` calls at `batch_gate` at once. Each notes its number when it has passed.
    fn burst(batch_gate: &Arc<BatchGate>, count: usize) -> (JoinSet<()>, Arc<Mutex<Vec<usize>>>) {
        let (mut calls, passed) = (JoinSet::new(), Arc::new(Mutex::new(Vec::new())));
        for number in 0..count {
            let (batch_gate, passed) = (batch_gate.clone(), passed.clone());
            calls.spawn(async move {
                batch_gate.acquire().await;
                passed.lock().push(number);
            });
        }
        (calls, passed)
    }

    fn start_refilling(batch_gate: &Arc<BatchGate>) {
        let batch_gate = batch_gate.clone();
        tokio::spawn(async move { batch_gate.refill().await });
    }

    /// Returns once all the tasks that were spawned before have been polled.
    async fn settle() {
        tokio::spawn(async {}).await.unwrap();
    }

    #[tokio::test]
    async fn a_crowd_passes_in_batches_and_in_order_though_no_call_ends() {
        let batch_gate = Arc::new(BatchGate::new());
        let (calls, passed) = burst(&batch_gate, 1000);
        settle().await;
        assert_eq!(passed.lock().len(), BATCH);

        start_refilling(&batch_gate);
        calls.join_all().await;
        assert_eq!(*passed.lock(), Vec::from_iter(0..1000));
    }

    #[tokio::test]
    async fn callers_that_hang_up_hold_nobody_back() {
        let batch_gate = Arc::new(BatchGate::new());
        start_refilling(&batch_gate);
        for _ in 0..3 {
            let (mut impatient, _) = burst(&batch_gate, 500);
            settle().await;
            impatient.shutdown().await;
        }
        let (calls, passed) = burst(&batch_gate, 500);
        calls.join_all().await;
        assert_eq!(passed.lock().len(), 500);
    }
}
