//! The log, the metrics and the status page see a call as its caller saw it.

use std::time::Duration;

use futures_util::future::join_all;
use riband_fleet::{Fleet, Reply, eventually};
use rustix::process::Signal;
use serde_json::Value;
use tokio::time::sleep;

use super::admin::{ADMIN, await_text};
use super::support::{Caller, Proxy, get, read_through, request, start};
use super::wire::{break_report, connect, is_success, post, unavailable};

pub(super) const LOG: &str = "riband.telemetry.access-log=stderr\n";
const JSON: &str = "riband.telemetry.access-log-format=json\n";

/// The first line of a JSON access log.
async fn logged_call(proxy: &Proxy) -> Value {
    proxy.says("stop_reason", 1).await;
    let log = proxy.log();
    serde_json::from_str(log.lines().find(|line| line.contains("stop_reason")).unwrap()).unwrap()
}

/// Makes a call, and leaves it once it has been at an instance for `patience`. Over HTTP/1.1 that
/// closes the connection. Over HTTP/2 it resets the stream, and the connection is returned open.
async fn leave_after(fleet: &Fleet, proxy: &Proxy, is_grpc: bool, patience: Duration) -> Caller {
    let mut caller = connect(proxy, is_grpc).await;
    let wait = async {
        eventually(|| fleet.in_flight() == 1).await;
        sleep(patience).await;
    };
    tokio::select! {
        _ = caller.call(post(is_grpc, "/a", "x")) => panic!("the instance hangs"),
        () = wait => {}
    }
    caller
}

#[tokio::test]
async fn a_body_that_is_cut_off_or_stalls_shows_as_a_failure_everywhere() {
    let body = Reply::ok().body("hello, world").trickle(5, Duration::from_millis(50));
    for (is_grpc, reply, reason) in [
        (false, body.clone().cut_after(7), "body_cut_off"),
        (true, body.clone().cut_after(7), "body_cut_off"),
        (false, body.clone().stall_after(7), "body_timeout"),
        (true, body.stall_after(7), "body_timeout"),
    ] {
        let (fleet, proxy) = start(1, &format!("{ADMIN}{LOG}ribbon.ReadTimeout=1000")).await;
        fleet.always(reply);
        connect(&proxy, is_grpc).await.call(post(is_grpc, "/a", ())).await.ok();
        proxy.says(&format!("stop={reason} "), 1).await;
        let failed = format!(r#"riband_failed_calls_total{{service="hello",reason="{reason}"}} 1"#);
        await_text(&proxy, "/metrics", &failed).await;
        await_text(&proxy, "/status.json", "100% of calls fail.").await;
    }
}

#[tokio::test]
async fn callers_that_give_up_on_a_hang_are_timed_and_make_the_service_failing() {
    for is_grpc in [false, true] {
        let (fleet, proxy) = start(1, &format!("{ADMIN}{LOG}{JSON}")).await;
        fleet.always(Reply::hang());
        let _caller = leave_after(&fleet, &proxy, is_grpc, Duration::from_millis(1_100)).await;
        let call = logged_call(&proxy).await;
        assert_eq!([&call["verdict"], &call["blame"]], ["caller_left", "instance"]);
        assert_eq!(call["attempts"][0]["error"], "unanswered");
        assert!(call["duration_ms"].as_f64().unwrap() >= 1_100.0, "{call}");
        let status = await_text(&proxy, "/status.json", "100% of calls fail.").await;
        assert!(status.contains(r#""health":"failing""#), "{status}");
    }
}

#[tokio::test]
async fn a_service_whose_callers_all_leave_early_is_not_healthy() {
    for is_grpc in [false, true] {
        let (fleet, proxy) = start(1, ADMIN).await;
        fleet.always(Reply::hang());
        let _caller = leave_after(&fleet, &proxy, is_grpc, Duration::ZERO).await;
        // On a busy machine the wait may be long enough to count as a failure.
        let status = await_text(&proxy, "/status.json", "100% of call").await;
        assert!(!status.contains(r#""health":"healthy""#), "{status}");
    }
}

#[tokio::test]
async fn a_caller_that_leaves_is_timed_to_the_moment_it_left() {
    for is_grpc in [false, true] {
        for reply in [Reply::hang(), Reply::ok().body("never").stall_after(1)] {
            let (fleet, proxy) = start(1, &format!("{LOG}{JSON}")).await;
            fleet.always(reply);
            let _caller = leave_after(&fleet, &proxy, is_grpc, Duration::from_millis(400)).await;
            let call = logged_call(&proxy).await;
            assert_eq!(call["verdict"], "caller_left");
            assert!(call["duration_ms"].as_f64().unwrap() >= 400.0, "{call}");
        }
    }
}

#[tokio::test]
async fn an_instance_cannot_say_that_a_request_which_reached_it_did_not_run() {
    let (fleet, proxy) = start(1, "").await;
    for is_grpc in [false, true] {
        fleet
            .always(unavailable(is_grpc).header("riband-may-have-run", "false").header("own", "1"));
        let response = connect(&proxy, is_grpc).await.call(post(is_grpc, "/a", "x")).await.unwrap();
        assert_eq!(response.headers()["own"], "1");
        assert_eq!(response.headers().get("riband-may-have-run"), None);
    }
}

#[tokio::test]
async fn the_access_log_has_the_requests_id_as_text() {
    let with_id = || request("GET", "/", &[("x-request-id", "a \"b\"")], ());
    let (_fleet, proxy) = start(1, LOG).await;
    proxy.send(with_id()).await;
    proxy.send(get("/")).await;
    proxy.says("stop=answered", 2).await;
    assert_eq!(proxy.log().matches(r#" request_id="a \"b\"""#).count(), 1);

    let (_fleet, proxy) = start(1, &format!("{LOG}{JSON}")).await;
    proxy.send(with_id()).await;
    assert_eq!(logged_call(&proxy).await["request_id"], "a \"b\"");
}

#[tokio::test]
async fn a_grpc_call_that_dies_at_its_deadline_has_timed_out_even_after_a_head() {
    let head = Reply::ok().header("content-type", "application/grpc").body("x").chunked();
    for reply in [Reply::hang(), head.stall_after(0)] {
        let (fleet, proxy) = start(1, &format!("{ADMIN}{LOG}{JSON}")).await;
        fleet.always(reply);
        let (mut caller, mut request) = (proxy.http2().await, post(true, "/a.B/C", "x"));
        request.headers_mut().insert("grpc-timeout", "900m".parse().unwrap());
        let patience = async {
            eventually(|| fleet.in_flight() == 1).await;
            sleep(Duration::from_millis(850)).await;
        };
        tokio::select! {
            _ = caller.call(request) => {}
            () = patience => {}
        }
        let call = logged_call(&proxy).await;
        assert_eq!([&call["verdict"], &call["blame"]], ["total_timeout", "instance"]);
        await_text(
            &proxy,
            "/metrics",
            r#"riband_calls_total{service="hello",outcome="timeout"} 1"#,
        )
        .await;
        await_text(&proxy, "/status.json", "100% of calls fail.").await;
    }
}

#[tokio::test]
async fn a_grpc_instance_that_crashes_at_the_deadline_of_a_stream_is_to_blame() {
    let (fleet, proxy) = start(1, &format!("{LOG}{JSON}")).await;
    let stream = Reply::ok().header("content-type", "application/grpc").body("message, message");
    fleet.always(stream.chunked().stall_after(7));
    let (mut caller, mut request) = (proxy.http2().await, post(true, "/a.B/C", "x"));
    request.headers_mut().insert("grpc-timeout", "2S".parse().unwrap());
    let _response = caller.begin(request).await.unwrap();
    sleep(Duration::from_secs(2)).await;
    fleet[0].kill();
    let call = logged_call(&proxy).await;
    assert_eq!([&call["verdict"], &call["blame"]], ["connection_lost", "instance"]);
}

const GET: &str = "GET / HTTP/1.1\r\nhost: hello\r\n\r\n";

/// More than the sockets on its way can hold.
fn long_download() -> Reply {
    Reply::ok().body(vec![0; 32 << 20])
}

#[tokio::test]
async fn a_download_that_its_caller_abandons_or_stops_reading_is_not_logged_as_whole() {
    for hangs_up in [true, false] {
        let settings = format!("{LOG}{JSON}riband.sidecar.body-timeout=1s");
        let (fleet, proxy) = start(1, &settings).await;
        fleet.always(long_download());
        let mut stream = proxy.open(GET).await;
        read_through(&mut stream, "\r\n\r\n").await;
        sleep(Duration::from_millis(200)).await;
        let _open = (!hangs_up).then_some(stream);
        let call = logged_call(&proxy).await;
        let judgement = [&call["verdict"], &call["stop_reason"], &call["blame"]];
        assert_eq!(judgement, ["caller_left", "cancelled", "caller"]);
        assert_eq!(call["failed"], false);
    }
}

#[tokio::test]
async fn a_whole_download_is_logged_as_answered() {
    for protocol in ["http1", "http2"] {
        let (fleet, proxy) =
            start(1, &format!("{LOG}{JSON}riband.default.protocol={protocol}")).await;
        fleet.always(Reply::ok().body("hello").trickle(2, Duration::from_millis(20)));
        proxy.send(get("/")).await;
        let call = logged_call(&proxy).await;
        assert_eq!([&call["verdict"], &call["stop_reason"]], ["success", "answered"]);
    }
}

#[tokio::test]
async fn calls_that_outlast_the_shutdown_grace_are_blamed_on_riband() {
    let (fleet, proxy) = start(1, &format!("{LOG}riband.sidecar.shutdown-grace=200ms")).await;
    let events = Reply::ok().body("event, event").chunked().stall_after(5);
    fleet.script([events, long_download(), Reply::hang()]);
    let mut streams = Vec::new();
    for _ in 0..2 {
        let mut stream = proxy.open(GET).await;
        read_through(&mut stream, "\r\n\r\n").await;
        streams.push(stream);
    }
    streams.push(proxy.open(GET).await);
    eventually(|| fleet.requests().len() == 3).await;
    proxy.signal(Signal::TERM);
    proxy.says("stop=shutdown ", 3).await;
    proxy.says(" blame=riband", 3).await;
}

#[tokio::test]
async fn a_route_that_fails_everywhere_shows_no_instance_as_failing_that_serves_another() {
    for (other_path, state) in [("/item", "healthy"), ("/report", "failing")] {
        let (fleet, proxy) = start(2, &format!("{ADMIN}riband.default.rule=round-robin")).await;
        break_report(&fleet, false);
        let mut caller = connect(&proxy, false).await;
        for path in ["/report", other_path, other_path].repeat(50) {
            caller.call(post(false, path, ())).await.unwrap();
        }
        let status = await_text(&proxy, "/status.json", " of 75 attempts failed").await;
        assert_eq!(status.matches(&format!(r#""state":"{state}""#)).count(), 2, "{status}");
    }
}

#[tokio::test]
async fn an_instance_that_has_answered_nobody_is_not_healthy() {
    let (fleet, proxy) = start(1, ADMIN).await;
    fleet.always(Reply::hang());
    for calls in 1..=3 {
        let _stream = proxy.open(GET).await;
        eventually(|| fleet.requests().len() == calls).await;
    }
    // On a busy machine a wait may be long enough to count as a failure.
    let status = await_text(&proxy, "/status.json", " of 3 attempts").await;
    assert!(!status.contains(r#""state":"healthy""#), "{status}");
}

#[tokio::test]
async fn answers_that_came_while_the_sidecar_was_stopped_are_no_timeouts() {
    const CALLS: usize = 20;
    let (fleet, proxy) = start(1, "riband.default.read-timeout=3s").await;
    let (release, released) = tokio::sync::watch::channel(());
    fleet[0].respond(move |_| {
        let mut released = released.clone();
        async move {
            released.changed().await.ok();
            Reply::ok()
        }
    });
    let call = async |is_grpc| {
        let response = connect(&proxy, is_grpc).await.call(post(is_grpc, "/a", "x")).await.unwrap();
        assert!(is_success(&response), "{response:?}");
    };
    let stop_for_a_while = async {
        eventually(|| fleet.in_flight() == CALLS).await;
        proxy.signal(Signal::STOP);
        sleep(Duration::from_millis(50)).await;
        drop(release);
        sleep(Duration::from_millis(3_300)).await;
        proxy.signal(Signal::CONT);
    };
    let calls = [false, true].into_iter().cycle().take(CALLS).map(call);
    tokio::join!(join_all(calls), stop_for_a_while);
}
