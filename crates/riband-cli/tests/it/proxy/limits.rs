//! Callers that are too large, too many or too slow.

use std::process::Command;
use std::time::Duration;

use riband_fleet::{Fleet, Reply, eventually};
use tokio::io::AsyncWriteExt;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::support::{
    Caller, Proxy, RIBAND, assert_answer, get, hello, in_time, read_through, read_to_close,
    request, start,
};

const GET: &str = "GET / HTTP/1.1\r\nHost: hello\r\n\r\n";

#[tokio::test]
async fn a_head_past_its_limits_is_a_431() {
    let (_fleet, proxy) = start(1, "").await;
    let with =
        async |headers: String| proxy.ask(&format!("GET / HTTP/1.1\nHost: hello{headers}")).await;
    assert_answer(&with(format!("\nCookie: {}", "a".repeat(60_000))).await, 200, &[]);
    assert_answer(&with(format!("\nCookie: {}", "a".repeat(70_000))).await, 431, &[]);
    assert_answer(&with("\nA: b".repeat(90)).await, 200, &[]);
    assert_answer(&with("\nA: b".repeat(99)).await, 431, &[]);
    let response = proxy.http2().await.call(request("GET", "/", &[("a", "b"); 101], ())).await;
    assert_eq!(response.unwrap().status(), 431);
}

#[tokio::test]
async fn a_response_with_many_short_headers_is_passed_on() {
    for protocol in ["http1", "http2"] {
        let (fleet, proxy) = start(1, &format!("riband.default.protocol={protocol}")).await;
        fleet
            .always((0..120).fold(Reply::ok(), |reply, n| reply.header(&format!("many-{n}"), "x")));
        let response = proxy.ask("GET / HTTP/1.1\nHost: hello").await;
        assert_answer(&response, 200, &[]);
        assert_eq!(response.matches("many-").count(), 120, "{protocol}");
    }
}

#[tokio::test]
async fn a_caller_past_the_connection_limit_gets_a_503_until_there_is_room() {
    let (_fleet, proxy) = start(1, "riband.sidecar.max-connections=2").await;
    let seated = [proxy.open(GET).await, proxy.open(GET).await];
    assert_answer(&proxy.raw(GET).await, 503, &["connection_limit_reached", "max-connections"]);
    drop(seated);
    in_time(async { while proxy.send(get("/")).await.status() != 200 {} }).await;
}

#[tokio::test]
async fn a_head_that_trickles_or_never_comes_is_given_up_on() {
    let (_fleet, proxy) = start(1, "riband.sidecar.header-timeout=700ms").await;
    let mut silent = proxy.open("").await;
    let mut silent_http2 = proxy.open("PRI * HTTP/2.0\r\n").await;
    let (mut reader, mut writer) = proxy.open("GET / HTTP/1.1\r\nX-Slow: ").await.into_split();
    tokio::spawn(async move {
        while writer.write_all(b"a").await.is_ok() {
            sleep(Duration::from_millis(50)).await;
        }
    });
    assert_answer(&read_to_close(&mut reader).await.unwrap(), 408, &["header-timeout"]);
    assert_eq!(read_to_close(&mut silent).await.unwrap(), "");
    in_time(tokio::io::copy(&mut silent_http2, &mut tokio::io::sink())).await.unwrap();
}

#[tokio::test]
async fn an_unused_connection_is_closed_and_a_waiting_one_is_not() {
    let settings = "riband.sidecar.idle-timeout=500ms\nriband.sidecar.body-timeout=500ms";
    let (fleet, proxy) = start(1, settings).await;
    fleet.always(Reply::ok().delay(Duration::from_secs(2)));
    let outlast = async |is_http2| {
        let mut caller = Caller::connect(&proxy.address, is_http2).await.unwrap();
        assert_eq!(caller.call(get("/")).await.unwrap().status(), 200);
        while caller.is_open().await {
            sleep(Duration::from_millis(20)).await;
        }
    };
    in_time(async { tokio::join!(outlast(false), outlast(true)) }).await;
}

#[tokio::test]
async fn an_upload_that_stalls_is_a_408() {
    let (fleet, proxy) = start(1, "riband.sidecar.body-timeout=300ms").await;
    let stalled = proxy.raw("PUT / HTTP/1.1\r\nHost: hello\r\nContent-Length: 9\r\n\r\npart").await;
    assert_answer(&stalled, 408, &["body-timeout"]);
    eventually(|| fleet.open_connections() == 0).await;
    assert_eq!(fleet.order(), "A");
}

#[tokio::test]
async fn a_caller_that_stops_reading_lets_go_of_the_instance() {
    let (fleet, proxy) = start(1, "riband.sidecar.body-timeout=300ms").await;
    fleet.always(Reply::ok().body(vec![0; 64 << 20]));
    for is_http2 in [false, true] {
        let mut caller = Caller::connect(&proxy.address, is_http2).await.unwrap();
        let _unread = caller.begin(get("/")).await.unwrap();
        eventually(|| fleet.open_connections() == 0).await;
    }
}

async fn with_64_descriptors(config: &str) -> Proxy {
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"ulimit -n 64 && exec "$@""#, "sh", RIBAND]);
    Proxy::spawn(limited, config, "127.0.0.1:0").listening().await
}

#[tokio::test]
async fn idle_connections_to_instances_make_way_for_new_callers() {
    for is_http2 in [false, true] {
        let fleet = Fleet::start(80).unwrap();
        let settings = format!(
            "{}riband.default.rule=round-robin\nriband.default.connect-timeout=20s\n\
             riband.default.protocol=http{}",
            hello(&fleet),
            if is_http2 { 2 } else { 1 }
        );
        let proxy = with_64_descriptors(&settings).await;
        let mut first = Caller::connect(&proxy.address, false).await.unwrap();
        for _ in 0..80 {
            assert_eq!(first.call(get("/")).await.unwrap().status(), 200);
        }
        // More callers than there are free descriptors. The sidecar answers these requests itself,
        // so only accepting a caller can close an idle connection.
        let mut seated = Vec::new();
        for _ in 0..30 {
            let mut stream = proxy.open("GET / HTTP/1.1\r\nHost: unknown\r\n\r\n").await;
            assert_answer(&read_through(&mut stream, "\r\n\r\n").await, 404, &[]);
            seated.push(stream);
        }
        assert_eq!(first.call(get("/")).await.unwrap().status(), 200);
    }
}

#[tokio::test]
async fn running_out_of_descriptors_is_survived_and_not_blamed_on_instances() {
    let fleet = Fleet::start(1).unwrap();
    let breaker = "hystrix.command.default.circuitBreaker.requestVolumeThreshold=5\n";
    let proxy = with_64_descriptors(&(hello(&fleet) + breaker)).await;

    // One connection's calls take every descriptor that is left.
    let Caller::Http2(mut sender) = proxy.http2().await else { unreachable!() };
    fleet.always(Reply::hang());
    let mut calls: JoinSet<_> = (0..100).map(|_| sender.send_request(get("/"))).collect();
    for _ in 0..20 {
        let refused = in_time(calls.join_next()).await.unwrap().unwrap().unwrap();
        assert_eq!(refused.headers()["proxy-status"], "riband; error=connection_limit_reached");
        assert_eq!(refused.status(), 503);
    }
    let mut waiting = proxy.open("").await;
    proxy.says("callers must wait", 1).await;

    calls.shutdown().await;
    eventually(|| fleet.in_flight() == 0).await;
    fleet.always(Reply::ok());
    waiting.write_all(GET.as_bytes()).await.unwrap();
    assert_answer(&read_through(&mut waiting, "\r\n\r\n").await, 200, &[]);
}
