//! Overload control over real sockets, in the sidecar and in the library.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::stream::{self, StreamExt};
use riband::settings::Protocol;
use riband::{Client, ServiceSettings};
use riband_fleet::{Fleet, Reply};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until};

use super::support::start;
use super::wire::{connect, post};

/// Makes 50 calls a second to an instance that can serve 80, and after a second only 25. `call`
/// returns whether it was served within its timeout of a second.
///
/// The instance finishes abandoned work, so without overload control its backlog grows for ever and
/// no call is served once a few have failed. This checks that many still are.
async fn assert_served_in_overload(fleet: &Fleet, call: impl AsyncFn() -> bool) {
    let (workers, received) = (Arc::new(Semaphore::new(8)), AtomicU64::new(0));
    fleet[0].finish_abandoned_work(true);
    fleet[0].respond(move |_| {
        let millis = if received.fetch_add(1, Relaxed) < 50 { 100 } else { 320 };
        let workers = workers.clone();
        async move {
            let _worker = workers.acquire().await;
            sleep(Duration::from_millis(millis)).await;
            Reply::ok()
        }
    });

    let (began, failed, served_since) = (Instant::now(), Cell::new(0), Cell::new(0));
    let arrivals = stream::iter(0..1_500)
        .then(|number| sleep_until(began + Duration::from_millis(20) * number))
        .take_while(|()| std::future::ready(served_since.get() < 50));
    let count = async |()| {
        let follows_failures = failed.get() >= 20;
        match call().await {
            true => served_since.set(served_since.get() + u32::from(follows_failures)),
            false => failed.set(failed.get() + 1),
        }
    };
    arrivals.for_each_concurrent(None, count).await;
    assert!(served_since.get() >= 50, "{served_since:?} served and {failed:?} failed");
}

#[tokio::test]
async fn the_sidecar_keeps_an_overloaded_service_serving_under_a_total_timeout() {
    let overload = async |is_grpc| {
        let (fleet, proxy) = start(1, "riband.default.total-timeout=1s").await;
        assert_served_in_overload(&fleet, async || {
            let response = connect(&proxy, is_grpc).await.call(post(is_grpc, "/a", "x")).await;
            // In gRPC, the sidecar's own errors are a 200 with a `grpc-status`.
            response.is_ok_and(|it| it.status() == 200 && !it.headers().contains_key("grpc-status"))
        })
        .await;
    };
    join_all([false, true].map(overload)).await;
}

#[tokio::test]
async fn the_library_keeps_an_overloaded_service_serving_under_a_total_timeout() {
    let overload = async |(is_grpc, protocol)| {
        let fleet = Fleet::start(1).unwrap();
        let settings =
            ServiceSettings::new().protocol(protocol).total_timeout(Duration::from_secs(1));
        let client = Client::builder().service("hello", settings);
        let client = client.instances("hello", fleet.addresses()).build().unwrap();
        let call = async || client.execute(post(is_grpc, "/a", "x")).await.is_ok();
        assert_served_in_overload(&fleet, call).await;
    };
    join_all([(false, Protocol::Http1), (true, Protocol::Http2)].map(overload)).await;
}
