//! Bodies, trailers and tunnels through the sidecar.

use std::time::Duration;

use http_body_util::BodyExt;
use riband_fleet::{Reply, eventually};
use rustix::process::Signal;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;

use super::support::{
    Caller, Proxy, assert_answer, get, read_through, read_to_close, request, start,
};

const POST: &str = "POST / HTTP/1.1\r\nHost: hello\r\n";

#[tokio::test]
async fn a_cut_off_body_never_ends_cleanly() {
    let (fleet, proxy) = start(1, "hello.ribbon.ReadTimeout=300").await;
    let reply = || Reply::ok().body("hello, world");
    for broken in [reply().cut_after(5), reply().chunked().cut_after(5), reply().stall_after(5)] {
        fleet.always(broken);
        for is_http2 in [false, true] {
            let mut caller = Caller::connect(&proxy.address, is_http2).await.unwrap();
            let response = caller.begin(request("POST", "/", &[], ())).await.unwrap();
            assert_eq!(response.status(), 200);
            assert!(response.into_body().collect().await.is_err());
        }
    }
    // Closing is how HTTP/1.0 ends a body, and some clients accept one that is shorter than stated.
    for (version, broken) in [
        ("1.0", reply().chunked().cut_after(5)),
        ("1.0", reply().cut_after(5)),
        ("1.1", reply().cut_after(5)),
        ("1.1", reply().stall_after(5)),
    ] {
        fleet.always(broken);
        let mut stream = proxy.open(&format!("GET / HTTP/{version}\r\nHost: hello\r\n\r\n")).await;
        assert!(read_through(&mut stream, "\r\n\r\n").await.contains(" 200 OK"));
        assert!(read_to_close(&mut stream).await.is_err(), "HTTP/{version}");
    }
}

#[tokio::test]
async fn a_body_that_outlasts_the_shutdown_grace_ends_with_a_reset() {
    let (fleet, proxy) = start(1, "riband.sidecar.shutdown-grace=200ms").await;
    fleet.always(Reply::ok().body("hello, world").stall_after(5));
    let mut stream = proxy.open("GET / HTTP/1.1\r\nHost: hello\r\n\r\n").await;
    read_through(&mut stream, "\r\n\r\nhello").await;
    proxy.signal(Signal::TERM);
    assert!(read_to_close(&mut stream).await.is_err());
}

#[tokio::test]
async fn a_caller_that_asks_for_a_close_gets_it_although_its_body_is_unfinished() {
    let (_fleet, proxy) = start(1, "").await;
    let head = "POST / HTTP/1.1\r\nHost: unknown\r\nConnection: close\r\nContent-Length: 1000";
    assert_answer(&proxy.raw(&format!("{head}\r\n\r\nten bytes.")).await, 404, &[]);
}

#[tokio::test]
async fn a_cut_off_grpc_response_ends_as_unavailable() {
    let (fleet, proxy) = start(1, "").await;
    fleet.always(Reply::ok().body("hello, world").chunked().cut_after(5));
    let call = request("POST", "/a.B/C", &[("content-type", "application/grpc")], "x");
    let body = proxy.http2().await.begin(call).await.unwrap().into_body();
    assert_eq!(body.collect().await.unwrap().trailers().unwrap()["grpc-status"], "14");
}

#[tokio::test]
async fn a_cut_off_upload_never_looks_whole() {
    let (fleet, proxy) = start(2, "").await;
    for rest in ["Content-Length: 9\r\n\r\npart", "Transfer-Encoding: chunked\r\n\r\n4\r\npart\r\n"]
    {
        let stream = proxy.open(&format!("{POST}{rest}")).await;
        eventually(|| fleet.in_flight() == 1).await;
        drop(stream);
        eventually(|| fleet.in_flight() == 0).await;
    }
    let broken = format!("{POST}Transfer-Encoding: chunked\r\n\r\n4\r\npart\r\nxyz\r\n");
    assert_answer(&proxy.raw(&broken).await, 400, &[]);
    assert!(fleet.requests().iter().all(|seen| !seen.body_is_whole));
}

#[tokio::test]
async fn a_streamed_upload_is_sent_again_whole() {
    let (fleet, proxy) = start(2, "").await;
    fleet.script([Reply::status(503).after_reading(1000), Reply::echo()]);
    let body: Vec<u8> = (0..500_000u32).map(|index| (index % 251) as u8).collect();
    let response = proxy.send(request("PUT", "/", &[], body.clone())).await;
    assert!(response.status() == 200 && response.body()[..] == body);
}

#[tokio::test]
async fn trailers_pass_both_ways() {
    let (fleet, proxy) = start(1, "").await;
    fleet.always(Reply::ok().body("down").trailer("x-sum", "2"));
    let response = proxy
        .raw(&format!(
            "{POST}TE: trailers\r\nTrailer: x-sum\r\nTransfer-Encoding: chunked\r\n\
             Connection: close\r\n\r\n2\r\nup\r\n0\r\nx-sum: 1\r\n\r\n"
        ))
        .await;
    assert!(response.ends_with("down\r\n0\r\nx-sum: 2\r\n\r\n"), "{response}");
    let seen = &fleet.requests()[0];
    assert_eq!((&*seen.text(), &seen.trailers["x-sum"]), ("up", &"1".parse().unwrap()));
}

#[tokio::test]
async fn a_caller_is_told_to_continue_only_if_its_body_is_wanted() {
    let (fleet, proxy) = start(1, "").await;
    fleet.always(Reply::echo());
    let expecting = "Content-Length: 4\r\nExpect: 100-continue\r\n\r\n";
    let mut stream = proxy.open(&format!("{POST}{expecting}")).await;
    assert_answer(&read_through(&mut stream, "\r\n\r\n").await, 100, &[]);
    stream.write_all(b"body").await.unwrap();
    assert_answer(&read_through(&mut stream, "\r\n\r\nbody").await, 200, &[]);

    let unknown = proxy.raw(&format!("POST / HTTP/1.1\r\nHost: other\r\n{expecting}")).await;
    assert_answer(&unknown, 404, &[]);
    assert_answer(&proxy.ask("POST / HTTP/1.1\nHost: hello\nExpect: more").await, 417, &[]);
}

#[tokio::test]
async fn a_caller_that_writes_all_before_it_reads_still_gets_an_early_answer() {
    const SIZE: usize = 16 << 20;
    let (fleet, proxy) = start(1, "").await;
    fleet.always(Reply::status(413).body("too large").before_body());
    for (host, status) in [("hello", 413), ("other", 404)] {
        let head = format!("POST / HTTP/1.1\r\nHost: {host}\r\nContent-Length: {SIZE}\r\n\r\n");
        let mut stream = proxy.open(&head).await;
        stream.write_all(&vec![0; SIZE]).await.unwrap();
        assert_answer(&read_through(&mut stream, "\r\n\r\n").await, status, &[]);
    }
}

#[tokio::test]
async fn events_reach_the_caller_as_they_are_sent() {
    let (fleet, proxy) = start(1, "riband.sidecar.idle-timeout=100ms").await;
    let events = Reply::ok().header("content-type", "text/event-stream").chunked();
    let events = events.body("data: 1\n\ndata: 2\n\ndata: 3\n\n").stall_after(18);
    fleet.always(events.trickle(9, Duration::from_millis(1200)));
    let mut caller = Caller::connect(&proxy.address, false).await.unwrap();
    let mut body = caller.begin(get("/")).await.unwrap().into_body();
    for event in ["data: 1\n\n", "data: 2\n\n"] {
        assert_eq!(body.frame().await.unwrap().unwrap().into_data().unwrap(), event);
    }
}

#[tokio::test]
async fn an_upgraded_connection_carries_bytes_both_ways_to_each_sides_close() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let config = format!("hello.ribbon.listOfServers={}", listener.local_addr().unwrap());
    let proxy = Proxy::start(&config).await;
    let upgrade = "connection: upgrade\r\nupgrade: websocket\r\n\r\n";
    let mut caller = proxy.open(&format!("GET / HTTP/1.1\r\nHost: hello\r\n{upgrade}early")).await;

    let (mut instance, _) = listener.accept().await.unwrap();
    assert!(read_through(&mut instance, "\r\n\r\n").await.contains("upgrade: websocket"));
    let switching = format!("HTTP/1.1 101 Switching Protocols\r\n{upgrade}welcome");
    instance.write_all(switching.as_bytes()).await.unwrap();
    assert_answer(&read_through(&mut caller, "\r\n\r\nwelcome").await, 101, &["websocket"]);

    caller.write_all(b" and late").await.unwrap();
    caller.shutdown().await.unwrap();
    assert_eq!(read_to_close(&mut instance).await.unwrap(), "early and late");
    instance.write_all(b"bye").await.unwrap();
    drop(instance);
    assert_eq!(read_to_close(&mut caller).await.unwrap(), "bye");
}

#[tokio::test]
async fn an_upgrade_from_http_1_0_is_ignored() {
    let (fleet, proxy) = start(1, "").await;
    proxy.ask("GET / HTTP/1.0\nHost: hello\nConnection: upgrade\nUpgrade: websocket").await;
    assert_eq!(fleet.requests()[0].header("upgrade"), None);
}

#[tokio::test]
async fn an_upgrade_to_h2c_is_ignored_and_an_unasked_one_is_a_502() {
    let (fleet, proxy) = start(1, "").await;
    let offer = "GET / HTTP/1.1\nHost: hello\nConnection: Upgrade, HTTP2-Settings\nUpgrade: h2c";
    assert_answer(&proxy.ask(offer).await, 200, &[]);
    assert_eq!(fleet.requests()[0].header("upgrade"), None);

    fleet.always(Reply::raw("HTTP/1.1 101 OK\r\nconnection: upgrade\r\nupgrade: h2c\r\n\r\n"));
    for head in [offer, "POST / HTTP/1.1\nHost: hello"] {
        assert_answer(&proxy.ask(head).await, 502, &[]);
    }
}

#[tokio::test]
async fn an_offer_of_tls_is_ignored_and_costs_no_connection() {
    let (fleet, proxy) = start(1, "").await;
    let mut stream = proxy.open("").await;
    for offer in ["TLS/1.2", "tls/1.0, HTTP/1.1", "TLS", "HTTP/2.0"] {
        let head =
            format!("GET / HTTP/1.1\r\nHost: hello\r\nConnection: Upgrade\r\nUpgrade: {offer}");
        stream.write_all(format!("{head}\r\n\r\n").as_bytes()).await.unwrap();
        assert_answer(&read_through(&mut stream, "\r\n\r\nA").await, 200, &[]);
    }
    assert!(fleet.requests().iter().all(|seen| seen.header("upgrade").is_none()));
    assert_eq!(fleet.accepted_connections(), 1);
}

#[tokio::test]
async fn an_early_answer_keeps_the_connection_or_says_that_it_closes() {
    let (fleet, proxy) = start(1, "").await;
    for host in ["unknown", "hello"] {
        for (length, is_kept) in [(64 * 1024, true), (64 * 1024 + 1, false)] {
            fleet.always(Reply::status(404).before_body());
            let head =
                format!("POST / HTTP/1.1\r\nHost: {host}\r\nContent-Length: {length}\r\n\r\n");
            let mut stream = proxy.open(&head).await;
            let answer = read_through(&mut stream, "\r\n\r\n").await;
            assert_answer(&answer, 404, &[]);
            assert_eq!(!answer.contains("connection: close"), is_kept, "{answer}");
            if is_kept {
                fleet.always(Reply::status(202));
                stream.write_all(&vec![b'x'; length]).await.unwrap();
                stream.write_all(b"GET / HTTP/1.1\r\nHost: hello\r\n\r\n").await.unwrap();
                read_through(&mut stream, "HTTP/1.1 202").await;
            }
        }
    }
}

#[tokio::test]
async fn a_long_upload_that_is_read_whole_keeps_its_connection() {
    let (_fleet, proxy) = start(1, "").await;
    let body = "x".repeat(0x20000);
    for framed in [
        format!("Content-Length: {}\r\n\r\n{body}", body.len()),
        format!("Transfer-Encoding: chunked\r\n\r\n20000\r\n{body}\r\n0\r\n\r\n"),
        format!("Transfer-Encoding: chunked\r\n\r\n20000\r\n{body}\r\n0\r\nsum: 1\r\n\r\n"),
    ] {
        let answer =
            read_through(&mut proxy.open(&format!("{POST}{framed}")).await, "\r\n\r\n").await;
        assert!(answer.contains(" 200 ") && !answer.contains("connection: close"), "{answer}");
    }
}

#[tokio::test]
async fn a_caller_has_left_wherever_in_its_requests_it_hangs_up() {
    let (fleet, proxy) = start(1, "riband.telemetry.access-log=stderr").await;
    fleet.always(Reply::hang());
    let upload = format!("{POST}Content-Length: 20000\r\n\r\n{}", "x".repeat(10_000));
    let mut left = 0;
    for (first, later) in [(&*upload, ""), ("GET / HTTP/1.1\r\nHost: hello\r\n\r\n", &*upload)] {
        for resets in [false, true] {
            let mut stream = proxy.open(first).await;
            left += 1;
            eventually(|| fleet.accepted_connections() == left).await;
            stream.write_all(later.as_bytes()).await.unwrap();
            if resets {
                socket2::SockRef::from(&stream).set_linger(Some(Duration::ZERO)).unwrap();
            }
            drop(stream);
            proxy.says("stop=cancelled", left).await;
        }
    }

    let (mut caller, pending) =
        (proxy.http2().await, futures_util::stream::pending::<std::io::Result<&[u8]>>());
    tokio::select! {
        _ = caller.begin(request("POST", "/", &[], riband::Body::wrap_stream(pending))) => unreachable!("it hangs"),
        () = eventually(|| fleet.accepted_connections() > left) => drop(caller),
    }
    proxy.says("stop=cancelled", left + 1).await;
}

#[tokio::test]
async fn after_an_early_success_a_caller_that_closes_neither_cuts_nor_strands_its_upload() {
    const LENGTH: usize = 400_000;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let instance = format!("hello.ribbon.listOfServers={}\n", listener.local_addr().unwrap());
    let proxy = Proxy::start(&format!("{instance}riband.sidecar.body-timeout=0")).await;
    for sent in [LENGTH, LENGTH / 2] {
        let mut caller = proxy.open(&format!("{POST}Content-Length: {LENGTH}\r\n\r\n")).await;
        let (mut instance, _) = listener.accept().await.unwrap();
        read_through(&mut instance, "\r\n\r\n").await;
        let answer = b"HTTP/1.1 202 Accepted\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";
        instance.write_all(answer).await.unwrap();
        read_through(&mut caller, "\r\n\r\n").await;

        let sending = async move { caller.write_all(&vec![b'x'; sent]).await.unwrap() };
        let reading = async {
            // The caller's close comes to wait behind its unread bytes.
            tokio::time::sleep(Duration::from_millis(700)).await;
            read_to_close(&mut instance).await
        };
        let ((), received) = tokio::join!(sending, reading);
        assert_eq!(received.is_ok_and(|body| body.len() == LENGTH), sent == LENGTH);
    }
}
