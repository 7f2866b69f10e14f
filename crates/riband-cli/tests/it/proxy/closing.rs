//! A response that the sidecar has written whole is not lost when the connection closes.

use std::time::Duration;

use riband_fleet::{Fleet, Reply, eventually};
use rustix::process::Signal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

use super::support::{Proxy, in_time, start};

/// More than the caller's socket takes, and so little that the sidecar can write all of it.
const SIZE: usize = 100_000;
const DATA: u8 = 0;
const HEADERS: u8 = 1;
const SETTINGS: u8 = 4;
const PING: u8 = 6;
const GOAWAY: u8 = 7;
const WINDOW_UPDATE: u8 = 8;

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u32).to_be_bytes();
    [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

/// Sends `request`, and has the sidecar begin its shutdown while the call is under way. The small
/// receive buffer leaves most of the response waiting on the sidecar's side.
async fn call_during_shutdown(request: &[u8]) -> (Fleet, Proxy, TcpStream) {
    let (fleet, proxy) = start(1, "").await;
    fleet.always(Reply::ok().body(vec![b'x'; SIZE]).delay(Duration::from_millis(300)));
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(8 * 1024).unwrap();
    let mut stream = socket.connect(proxy.address.parse().unwrap()).await.unwrap();
    stream.write_all(request).await.unwrap();
    eventually(|| fleet[0].received() == 1).await;
    proxy.signal(Signal::TERM);
    (fleet, proxy, stream)
}

/// Reads as a caller with a 4 MiB window does, which pauses once for `pause`.
async fn read_over_http2(answers_pings: bool, pause: Duration) {
    let window = (4u32 << 20).to_be_bytes();
    let request = [
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec(),
        frame(SETTINGS, 0, 0, &[&[0, 4][..], &window].concat()),
        frame(WINDOW_UPDATE, 0, 0, &window),
        // GET http://hello/, with the end of the headers and of the stream.
        frame(HEADERS, 5, 1, b"\x82\x86\x84\x01\x05hello"),
    ];
    let (_fleet, mut proxy, mut stream) = call_during_shutdown(&request.concat()).await;
    let (mut received, mut saw_goaway) = (0, false);
    while received < SIZE {
        let mut head = [0; 9];
        in_time(stream.read_exact(&mut head)).await.unwrap();
        let mut payload = vec![0; u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize];
        in_time(stream.read_exact(&mut payload)).await.unwrap();
        let reply = match head[3] {
            SETTINGS if head[4] == 0 => frame(SETTINGS, 1, 0, &[]),
            PING if answers_pings => frame(PING, 1, 0, &payload),
            DATA => {
                tokio::time::sleep(if received == 0 { pause } else { Duration::ZERO }).await;
                received += payload.len();
                frame(WINDOW_UPDATE, 0, 0, &(payload.len() as u32).to_be_bytes())
            }
            kind => {
                saw_goaway |= kind == GOAWAY;
                continue;
            }
        };
        stream.write_all(&reply).await.unwrap();
    }
    drop(stream);
    assert!(proxy.exit().await.success() && saw_goaway);
}

#[tokio::test]
async fn an_http2_callers_window_updates_do_not_reset_its_last_response() {
    // The long pause outlasts every wait for a silent caller.
    let (short, long) = (Duration::from_millis(500), Duration::from_secs(8));
    tokio::join!(
        read_over_http2(true, short),
        read_over_http2(true, long),
        read_over_http2(false, long)
    );
}

#[tokio::test]
async fn a_request_that_is_pipelined_late_does_not_reset_the_last_response() {
    const GET: &[u8] = b"GET / HTTP/1.1\r\nHost: hello\r\n\r\n";
    let (_fleet, mut proxy, mut stream) = call_during_shutdown(GET).await;
    tokio::time::sleep(Duration::from_secs(2)).await;
    stream.write_all(GET).await.unwrap();
    let mut response = Vec::new();
    in_time(stream.read_to_end(&mut response)).await.unwrap();
    assert!(response.ends_with(&vec![b'x'; SIZE]), "{} bytes", response.len());
    drop(stream);
    assert!(proxy.exit().await.success());
}

#[tokio::test]
async fn a_caller_that_asks_for_a_close_gets_its_whole_response_and_then_the_close() {
    let (fleet, proxy) = start(1, "").await;
    let close = "GET / HTTP/1.1\r\nHost: hello\r\nConnection: Close\r\n\r\n";
    let kept = "GET / HTTP/1.0\r\nHost: hello\r\nConnection: keep-alive\r\n\r\n";
    let kept_then_close = format!("{kept}{close}");
    for size in [0, 100, SIZE] {
        fleet.always(Reply::ok().body(vec![b'~'; size]));
        for (requests, count) in
            [(close, 1), ("GET / HTTP/1.0\r\nHost: hello\r\n\r\n", 1), (&kept_then_close, 2)]
        {
            let responses = proxy.raw(requests).await;
            assert_eq!(responses.matches(" 200 OK\r\n").count(), count, "{requests}");
            assert_eq!(responses.matches("connection: close\r\n").count(), 1, "{requests}");
            assert_eq!(responses.matches('~').count(), count * size, "{requests}");
        }
    }
}
