//! A canary, an excluded instance and injected faults, through the sidecar and its reloads.

use std::fs;
use std::time::Duration;

use riband_fleet::{Fleet, Reply, eventually};

use super::admin::{ADMIN, await_text};
use super::support::{Caller, Proxy, get, hello, request, start};

/// `hello`, whose last instance is v2 and gets `percent` of the calls.
fn with_canary(fleet: &Fleet, percent: u32) -> String {
    let key = "riband.services.hello";
    let mut text = format!("{ADMIN}{key}.split.by=version\n{key}.split.percent.v2={percent}\n");
    for (index, address) in fleet.addresses().iter().enumerate() {
        let version = if index + 1 == fleet.addresses().len() { "v2" } else { "v1" };
        let instance = format!("spring.cloud.discovery.client.simple.instances.hello[{index}]");
        text +=
            &format!("{instance}.uri=http://{address}\n{instance}.metadata.version={version}\n");
    }
    text
}

#[tokio::test]
async fn a_canary_gets_its_share_and_no_get_fails_when_it_dies() {
    let fleet = Fleet::start(3).unwrap();
    fleet.set_recording(false);
    fleet[0].always(Reply::status(503));
    let proxy = Proxy::start(&with_canary(&fleet, 5)).await;
    let mut caller = Caller::connect(&proxy.address, false).await.unwrap();
    let mut canary_answers = 0;
    for _ in 0..10_000 {
        canary_answers += u32::from(caller.call(get("/")).await.unwrap().body() == "C");
    }
    assert!((400..=600).contains(&canary_answers), "{canary_answers}");
    let counted =
        format!(r#"riband_group_attempts_total{{service="hello",group="v2"}} {canary_answers}"#);
    await_text(&proxy, "/metrics", &counted).await;

    fleet[2].kill();
    for _ in 0..1000 {
        assert_eq!(caller.call(get("/")).await.unwrap().status(), 200);
    }
    let failed = r#"riband_group_failed_attempts_total{service="hello",group="v2"} "#;
    assert!(!await_text(&proxy, "/metrics", failed).await.contains(&format!("{failed}0")));
}

#[tokio::test]
async fn a_reload_changes_the_split_and_warns_of_an_empty_group() {
    let fleet = Fleet::start(2).unwrap();
    let proxy = Proxy::start(&with_canary(&fleet, 0)).await;
    assert_eq!(proxy.send(get("/")).await.body(), "A");
    fs::write(&proxy.config, with_canary(&fleet, 100)).unwrap();
    proxy.says("reloaded", 1).await;
    assert_eq!(proxy.send(get("/")).await.body(), "B");

    fs::write(&proxy.config, with_canary(&fleet, 100).replace("=v2", "=v3")).unwrap();
    proxy.says("warning[empty-group]", 1).await;
    await_text(&proxy, "/status.json", "v2 has no instances, so its 100% of calls go to").await;
    assert_eq!(proxy.send(get("/")).await.status(), 200);
}

#[tokio::test]
async fn the_status_says_that_calls_fail_when_every_instance_is_at_0_percent() {
    let fleet = Fleet::start(1).unwrap();
    let proxy = Proxy::start(&with_canary(&fleet, 0)).await;
    assert_eq!(proxy.send(get("/")).await.status(), 503);
    let status = await_text(&proxy, "/status.json", "Every instance is in a group at 0%").await;
    assert!(!status.contains("go to the others."), "{status}");
}

#[tokio::test]
async fn an_excluded_instance_finishes_its_call_and_gets_no_more() {
    let settings = format!("{ADMIN}riband.default.rule=round-robin\n");
    let (fleet, proxy) = start(2, &settings).await;
    let release = std::sync::Arc::new(tokio::sync::Notify::new());
    let released = release.clone();
    fleet[0].respond(move |_| {
        let released = released.clone();
        async move {
            released.notified().await;
            Reply::ok().body("A")
        }
    });
    let take_out = async {
        eventually(|| fleet[0].in_flight() == 1).await;
        let exclude = format!("riband.services.hello.exclude={}", fleet[0].address());
        fs::write(&proxy.config, hello(&fleet) + &settings + &exclude).unwrap();
        await_text(&proxy, "/status.json", r#""state":"excluded""#).await;
        for _ in 0..10 {
            assert_eq!(proxy.send(get("/")).await.body(), "B");
        }
        release.notify_one();
    };
    let (under_way, ()) = tokio::join!(proxy.send(request("POST", "/", &[], ())), take_out);
    assert_eq!(under_way.body(), "A");
}

#[tokio::test]
async fn an_injected_fault_is_marked_in_the_response_the_log_the_metrics_and_the_page() {
    let settings = "riband.telemetry.access-log=stderr\n\
        riband.default.inject.status=503\nriband.default.inject.delay=30ms";
    let (fleet, proxy) = start(1, &format!("{ADMIN}{settings}")).await;
    proxy.says("FAULT INJECTION IS ON", 1).await;
    let began = std::time::Instant::now();
    let response = proxy.send(request("POST", "/", &[("x-request-id", "r-1")], "order")).await;
    assert!(began.elapsed() >= Duration::from_millis(30));
    assert_eq!(response.status(), 503);
    assert_eq!(response.headers()["riband-injected"], "delay=30ms,status=503");

    let grpc = request("POST", "/a.B/C", &[("content-type", "application/grpc")], ());
    let response = proxy.http2().await.call(grpc).await.unwrap();
    assert_eq!(response.headers()["grpc-status"], "14");
    assert_eq!(response.headers()["riband-injected"], "delay=30ms,status=503");

    proxy
        .says(r#"stop=injected attempts=[] request_id="r-1" injected="delay=30ms,status=503""#, 1)
        .await;
    await_text(
        &proxy,
        "/metrics",
        r#"riband_injected_calls_total{service="hello",fault="status"} 2"#,
    )
    .await;
    await_text(&proxy, "/status.json", "are delayed by 30 ms and then answered with 503").await;
    assert!(fleet.requests().is_empty());
}

#[tokio::test]
async fn a_timeout_that_an_injected_delay_causes_is_marked_too() {
    let (_fleet, proxy) = start(1, "riband.default.inject.delay=1h").await;
    let late = proxy.send(request("GET", "/", &[("riband-timeout", "500ms")], ())).await;
    assert_eq!(late.status(), 504);
    assert_eq!(late.headers()["riband-injected"], "delay=3600000ms");
}
