//! Overload control over real sockets, in the sidecar and in the library.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures_util::stream::{self, StreamExt};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::faults::{Setup, in_every_setup};

/// Makes 50 calls a second to an instance that can serve 80, and after a second only 25. Each
/// caller leaves after `patience`.
///
/// The instance finishes abandoned work, so without overload control its backlog grows for ever and
/// no call is served once a few have failed. This checks that many still are.
async fn assert_served(setup: Setup, settings: &str, patience: Duration) {
    let (fleet, caller) = setup.start(1, settings).await;
    let (workers, received) = (Arc::new(Semaphore::new(8)), AtomicU64::new(0));
    fleet[0].finish_abandoned_work(true);
    fleet[0].respond(move |_| {
        let millis = if received.fetch_add(1, Relaxed) < 50 { 100 } else { 320 };
        let workers = workers.clone();
        async move {
            let _worker = workers.acquire().await;
            sleep(Duration::from_millis(millis)).await;
            setup.good()
        }
    });

    let (began, failed, served_since) = (Instant::now(), Cell::new(0), Cell::new(0));
    let arrivals = stream::iter(0..1_500)
        .then(|number| sleep_until(began + Duration::from_millis(20) * number))
        .take_while(|()| std::future::ready(served_since.get() < 50));
    let count = async |()| {
        let follows_failures = failed.get() >= 20;
        match timeout(patience, caller.call("/a")).await.unwrap_or(false) {
            true => served_since.set(served_since.get() + u32::from(follows_failures)),
            false => failed.set(failed.get() + 1),
        }
    };
    arrivals.for_each_concurrent(None, count).await;
    assert!(served_since.get() >= 50, "{setup:?}: {served_since:?} served and {failed:?} failed");
}

#[tokio::test]
async fn an_overloaded_service_keeps_serving_under_a_total_timeout() {
    in_every_setup(|setup| assert_served(setup, "riband.default.total-timeout=1s", Duration::MAX))
        .await;
}

#[tokio::test]
async fn an_overloaded_service_keeps_serving_under_a_read_timeout() {
    in_every_setup(|setup| assert_served(setup, "riband.default.read-timeout=1s", Duration::MAX))
        .await;
}

#[tokio::test]
async fn an_overloaded_service_keeps_serving_when_callers_leave_and_no_timeout_is_set() {
    in_every_setup(|setup| assert_served(setup, "", Duration::from_secs(1))).await;
}
