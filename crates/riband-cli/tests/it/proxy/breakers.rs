//! What opens a breaker in the sidecar, and which calls it then refuses.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::stream::{self, StreamExt};
use riband::Body;
use riband_fleet::{Fleet, Reply};
use tokio::time::sleep;

use super::admin::{ADMIN, await_text};
use super::outcomes::LOG;
use super::support::{Proxy, start};
use super::wire::{break_report, connect, is_success, post, unavailable};

pub(super) const HYSTRIX_TIMEOUT: &str =
    "hystrix.command.default.execution.isolation.thread.timeoutInMilliseconds";

/// Of 30 calls to `/report` and 30 to `/item`, made in turn, how many reach no instance.
async fn refusals(fleet: &Fleet, proxy: &Proxy, is_grpc: bool) -> [usize; 2] {
    let (mut caller, paths) = (connect(proxy, is_grpc).await, ["/report", "/item"]);
    for path in paths.repeat(30) {
        caller.call(post(is_grpc, path, ())).await.unwrap();
    }
    paths.map(|path| 30 - fleet.requests().iter().filter(|it| it.target == path).count())
}

#[tokio::test]
async fn a_broken_route_opens_only_its_own_breaker_and_is_named() {
    for is_grpc in [false, true] {
        let (fleet, proxy) = start(2, &format!("{ADMIN}{HYSTRIX_TIMEOUT}=20000")).await;
        break_report(&fleet, is_grpc);
        assert_eq!(refusals(&fleet, &proxy, is_grpc).await, [10, 0]);
        let open = r#"riband_route_breakers{service="hello",state="open"} 1"#;
        await_text(&proxy, "/metrics", open).await;
        let named = "The breaker of POST /report is open";
        let status = await_text(&proxy, "/status.json", named).await;
        assert!(status.contains(r#""route_breakers":{"POST /report":"open"}"#), "{status}");
    }
}

#[tokio::test]
async fn an_unavailable_service_counts_as_5xx_and_opens_the_breaker() {
    let grpc = |reply: Reply| reply.header("content-type", "application/grpc");
    for (is_grpc, reply, logged) in [
        (false, unavailable(false), " 503 "),
        (true, grpc(unavailable(true)), "grpc=UNAVAILABLE"),
        (true, grpc(Reply::ok()).body("x").trailer("grpc-status", "14"), "grpc=UNAVAILABLE"),
    ] {
        let (fleet, proxy) = start(2, &format!("{ADMIN}{LOG}{HYSTRIX_TIMEOUT}=20000")).await;
        fleet.always(reply);
        let mut caller = connect(&proxy, is_grpc).await;
        for _ in 0..25 {
            caller.call(post(is_grpc, "/a.B/C", "x")).await.unwrap();
        }
        assert_eq!(fleet.requests().len(), 20);
        let counted = r#"riband_calls_total{service="hello",outcome="5xx"} 20"#;
        let metrics = await_text(&proxy, "/metrics", counted).await;
        assert!(metrics.contains(r#"riband_calls_total{service="hello",outcome="2xx"} 0"#));
        proxy.says(logged, 20).await;
    }
}

#[tokio::test]
async fn the_files_say_how_far_a_breaker_reaches() {
    let r4j = "resilience4j.circuitbreaker";
    let shared = format!("{r4j}.configs.default.minimum-number-of-calls=20\n");
    let route = "riband.services.hello.routes[0]";
    for (settings, refused) in [
        (shared.clone(), [10, 0]),
        (format!("{r4j}.instances.hello.minimum-number-of-calls=20"), [20, 20]),
        (format!("{shared}{r4j}.instances.hello.base-config=default"), [20, 20]),
        (format!("{shared}riband.default.breaker.scope=service"), [20, 20]),
        (format!("{route}.path=/report\n{route}.breaker.min-calls=5"), [25, 0]),
    ] {
        let (fleet, proxy) = start(2, &settings).await;
        break_report(&fleet, false);
        assert_eq!(refusals(&fleet, &proxy, false).await, refused, "{settings}");
    }
}

#[tokio::test]
async fn slow_uploads_open_no_breaker() {
    let slow_rate = "resilience4j.circuitbreaker.instances.hello";
    let slow_rate = format!(
        "{slow_rate}.slow-call-duration-threshold=1s\n{slow_rate}.slow-call-rate-threshold=50\n\
         {slow_rate}.minimum-number-of-calls=10"
    );
    let timeout = format!("{HYSTRIX_TIMEOUT}=1000");
    for (settings, is_grpc) in
        [&timeout, &slow_rate].into_iter().flat_map(|it| [(it, false), (it, true)])
    {
        let (_fleet, proxy) = start(2, &format!("{LOG}{settings}")).await;
        let upload = async |_| {
            let trickle = stream::iter(0..7).then(|_| async {
                sleep(Duration::from_millis(200)).await;
                Ok::<_, Infallible>("x")
            });
            let request = post(is_grpc, "/upload", Body::wrap_stream(trickle));
            connect(&proxy, is_grpc).await.call(request).await.ok();
        };
        join_all((0..20).map(upload)).await;
        proxy.says(" caller=", 20).await;
        let response = connect(&proxy, is_grpc).await.call(post(is_grpc, "/upload", "x")).await;
        assert!(is_success(&response.unwrap()), "{settings}");
    }
}
