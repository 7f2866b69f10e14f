//! Where the sidecar sends calls when an instance fails, answers wrongly, hangs or holds streams.

use std::time::Duration;

use futures_util::future::join_all;
use riband_fleet::{Fleet, Reply};
use tokio::time::timeout;

use super::support::{Proxy, hello, start};
use super::wire::{connect, post, unavailable};

#[tokio::test]
async fn an_instance_that_quickly_gives_wrong_answers_is_avoided() {
    let grpc = |code| (true, Reply::ok().header("grpc-status", code));
    let http = |status| (false, Reply::status(status));
    for (is_grpc, wrong) in [http(404), http(401), grpc("12"), grpc("16")] {
        let (fleet, proxy) = start(3, "").await;
        fleet.always(Reply::ok().delay(Duration::from_millis(20)));
        fleet[0].always(wrong);
        let caller = async |_| {
            let mut caller = connect(&proxy, is_grpc).await;
            for _ in 0..50 {
                caller.call(post(is_grpc, "/call", "x")).await.unwrap();
            }
        };
        // Until the others have given their first answers, there is nothing to compare it with.
        join_all((0..6).map(&caller)).await;
        fleet.clear_requests();
        join_all((0..6).map(&caller)).await;
        assert!(fleet[0].requests().len() < 30, "{}", fleet.order());
    }
}

#[tokio::test]
async fn callers_that_hang_up_teach_the_balancer_which_instance_hangs() {
    for is_grpc in [false, true] {
        let (fleet, proxy) = start(2, "").await;
        let call = async || connect(&proxy, is_grpc).await.call(post(is_grpc, "/call", "x")).await;
        for _ in 0..20 {
            call().await.unwrap();
        }
        fleet.clear_requests();
        fleet[0].always(Reply::hang());
        for _ in 0..60 {
            timeout(Duration::from_millis(400), call()).await.ok();
        }
        assert!(fleet[0].requests().len() <= 8, "{}", fleet.order());
    }
}

#[tokio::test]
async fn a_deadline_in_a_header_ejects_an_instance_that_hangs() {
    for (is_grpc, name, value) in [(false, "riband-timeout", "250"), (true, "grpc-timeout", "250m")]
    {
        let (fleet, proxy) = start(2, "riband.default.rule=round-robin").await;
        fleet[0].always(Reply::hang());
        let mut caller = connect(&proxy, is_grpc).await;
        for _ in 0..60 {
            let mut request = post(is_grpc, "/call", "x");
            request.headers_mut().insert(name, value.parse().unwrap());
            caller.call(request).await.unwrap();
        }
        assert!(fleet[0].received() <= 8, "{}", fleet.order());
    }
}

#[tokio::test]
async fn idle_streams_do_not_drive_calls_to_an_instance_that_joins() {
    for is_grpc in [false, true] {
        let fleet = Fleet::start(4).unwrap();
        let three = hello(&fleet).replace(&format!(",{}", fleet[3].address()), "");
        let proxy = Proxy::start(&three).await;
        fleet.always(Reply::ok().body("event, event").chunked().stall_after(5));
        let mut streams = Vec::new();
        for _ in 0..30 {
            let mut caller = connect(&proxy, is_grpc).await;
            streams.push((caller.begin(post(is_grpc, "/events", ())).await.unwrap(), caller));
        }

        fleet.always(Reply::ok());
        std::fs::write(&proxy.config, hello(&fleet)).unwrap();
        proxy.says("reloaded", 1).await;
        let mut caller = connect(&proxy, is_grpc).await;
        for _ in 0..100 {
            caller.call(post(is_grpc, "/call", "x")).await.unwrap();
        }
        assert!(fleet[3].received() < 50, "{} of 100", fleet[3].received());
    }
}

#[tokio::test]
async fn writes_stay_away_from_an_instance_that_is_unavailable() {
    for is_grpc in [false, true] {
        let (fleet, proxy) = start(2, "").await;
        fleet[0].always(unavailable(is_grpc));
        let mut caller = connect(&proxy, is_grpc).await;
        for _ in 0..300 {
            caller.call(post(is_grpc, "/call", "x")).await.unwrap();
        }
        assert!(fleet[0].received() <= 15, "{}", fleet.order());
    }
}
