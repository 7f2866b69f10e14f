//! Which service a request names, and who may call it.

use std::fs;
use std::process::Command;

use rustix::process::Signal;

use super::support::{Proxy, RIBAND, assert_answer, start};

#[tokio::test]
async fn an_absolute_url_beats_host() {
    let (fleet, proxy) = start(1, "").await;
    assert_answer(&proxy.ask("GET http://hello:99?q HTTP/1.1\nHost: other").await, 200, &[]);
    assert_answer(&proxy.ask("GET http://other/ HTTP/1.1\nHost: hello").await, 404, &[]);
    assert_answer(&proxy.ask("GET ftp://hello/ HTTP/1.1\nHost: hello").await, 400, &[]);
    assert_eq!(fleet.requests().iter().map(|seen| &seen.target).collect::<Vec<_>>(), ["/?q"]);
}

#[tokio::test]
async fn it_is_no_open_proxy() {
    let (fleet, proxy) = start(1, "").await;
    let instance = fleet[0].address();
    for (status, head) in [
        (404, format!("GET http://{instance}/ HTTP/1.1\nHost: {instance}")),
        (404, format!("GET / HTTP/1.1\nHost: localhost:{}", instance.port())),
        (404, format!("GET /hello/ HTTP/1.1\nHost: {}", proxy.address)),
        (405, format!("CONNECT {instance} HTTP/1.1\nHost: {instance}")),
        (405, "CONNECT hello:443 HTTP/1.1\nHost: hello:443".into()),
    ] {
        assert_answer(&proxy.ask(&head).await, status, &["riband-may-have-run: false"]);
    }
    assert_eq!(fleet.accepted_connections(), 0);
}

#[tokio::test]
async fn an_https_url_is_never_sent_in_the_clear() {
    let (fleet, proxy) = start(1, "").await;
    assert_answer(&proxy.ask("GET https://hello/ HTTP/1.1\nHost: hello").await, 502, &[]);
    assert_eq!(fleet.order(), "");
}

#[tokio::test]
async fn the_allow_list_holds_for_hosts_and_paths() {
    let settings = "riband.sidecar.allowed-services=Orders\nriband.sidecar.path-routing=true";
    let (fleet, proxy) = start(1, settings).await;
    for head in ["GET / HTTP/1.1\nHost: hello", "GET /hello/ HTTP/1.1\nHost: localhost"] {
        assert_answer(&proxy.ask(head).await, 403, &["http_request_denied", "allowed-services"]);
    }
    assert_eq!(fleet.order(), "");
    let (_fleet, proxy) = start(1, "riband.sidecar.allowed-services=orders,HELLO").await;
    assert_answer(&proxy.ask("GET / HTTP/1.1\nHost: Hello").await, 200, &[]);
}

#[tokio::test]
async fn listening_beyond_loopback_needs_an_allow_list() {
    let mut proxy = Proxy::spawn(Command::new(RIBAND), "", "0.0.0.0:0");
    assert_eq!(proxy.exit().await.code(), Some(1));
    proxy.says("allowed-services", 1).await;
}

#[tokio::test]
async fn the_first_segment_names_the_service_when_switched_on() {
    let (fleet, proxy) = start(1, "riband.sidecar.path-routing=true").await;
    for (target, host) in [
        ("/hello/a%2Fb?c=/d", "localhost:7070"),
        ("/HELLO", "127.0.0.1"),
        ("/hello?q", "[::1]:7070"),
        ("/hello//twice", "localhost"),
        ("/hello/by-host", "hello"),
    ] {
        assert_answer(&proxy.ask(&format!("GET {target} HTTP/1.1\nHost: {host}")).await, 200, &[]);
    }
    let targets: Vec<_> = fleet.requests().into_iter().map(|seen| seen.target).collect();
    assert_eq!(targets, ["/a%2Fb?c=/d", "/", "/?q", "//twice", "/hello/by-host"]);
    for target in ["/", "//hello", "/x@hello/", "/hello:1/", "/other/"] {
        assert_answer(
            &proxy.ask(&format!("GET {target} HTTP/1.1\nHost: localhost")).await,
            404,
            &[],
        );
    }
}

#[tokio::test]
async fn a_web_page_cannot_drive_path_routing_unless_it_is_listed() {
    let (_fleet, proxy) = start(
        1,
        "riband.sidecar.path-routing=true\nriband.sidecar.allowed-hosts=gateway.test\n\
         riband.sidecar.allowed-origins=https://app.test",
    )
    .await;
    for (status, headers) in [
        (404, "Host: rebound.test"),
        (404, "Host: localhost.rebound.test"),
        (403, "Host: localhost\nOrigin: https://app.test.other.test"),
        (403, "Host: localhost\nOrigin: null"),
        (403, "Host: localhost\nSec-Fetch-Site: cross-site"),
        (200, "Host: localhost\nSec-Fetch-Site: none"),
        (200, "Host: Gateway.test:7070\nOrigin: https://app.test\nSec-Fetch-Site: cross-site"),
    ] {
        assert_answer(&proxy.ask(&format!("GET /hello/ HTTP/1.1\n{headers}")).await, status, &[]);
    }
}

#[tokio::test]
async fn a_loop_is_refused_and_a_chain_is_not() {
    let (fleet, inner) = start(1, "").await;
    let via = |next: &str| {
        format!("hello.ribbon.listOfServers={next}\nriband.services.hello.host=hello\n")
    };
    let outer = Proxy::start(&via(&inner.address)).await;
    assert_answer(&outer.ask("GET / HTTP/1.1\nHost: hello").await, 200, &[]);
    assert_eq!(fleet.requests()[0].headers.get_all("via").iter().count(), 2);

    fs::write(&outer.config, via(&outer.address)).unwrap();
    outer.signal(Signal::HUP);
    outer.says("reloaded", 1).await;
    assert_answer(&outer.ask("GET / HTTP/1.1\nHost: hello").await, 502, &["proxy_loop_detected"]);
}
