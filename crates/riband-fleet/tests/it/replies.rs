use std::io::ErrorKind;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::{BodyExt, Empty};
use hyper_util::rt::{TokioExecutor, TokioIo};
use riband_fleet::{Fleet, Reply, eventually};
use tokio::io::AsyncReadExt;

use crate::caller::{GET, call, rest, send};

const POST: &str =
    "POST /a%2Fb?q=1+2 HTTP/1.1\r\nconnection: close\r\ncontent-length: 5\r\n\r\nhello";
const HALF_A_PUT: &str = "PUT / HTTP/1.1\r\ncontent-length: 10\r\n\r\nhello";

fn answering(reply: Reply) -> Fleet {
    let fleet = Fleet::start(1).unwrap();
    fleet.always(reply);
    fleet
}

#[tokio::test]
async fn a_fleet_script_is_shared_and_its_last_reply_repeats() {
    let fleet = Fleet::start(2).unwrap();
    fleet.script([Reply::status(503), Reply::status(502), Reply::ok()]);
    for (index, status) in [(1, "503"), (0, "502"), (0, "200"), (1, "200")] {
        assert_eq!(&call(&fleet[index], GET).await[9..12], status);
    }
    assert_eq!(fleet.order(), "BAAB");
}

#[tokio::test]
async fn requests_are_recorded_as_sent_until_recording_is_off() {
    let fleet = answering(Reply::echo());
    assert!(call(&fleet[0], POST).await.ends_with("hello"));
    fleet.set_recording(false);
    assert!(call(&fleet[0], POST).await.ends_with("hello"));

    let [request] = &fleet.requests()[..] else { panic!("one request is recorded") };
    assert_eq!((request.method.as_str(), &*request.target), ("POST", "/a%2Fb?q=1+2"));
    assert_eq!((&*request.text(), request.body_is_whole, request.connection), ("hello", true, 1));
    assert_eq!(request.header("content-length"), Some("5"));
    assert_eq!(fleet[0].received(), 2);
}

#[tokio::test]
async fn a_closure_sees_the_request() {
    let fleet = Fleet::start(1).unwrap();
    fleet[0].respond(|request| async move { Reply::echo().header("x-path", request.path()) });
    let answer = call(&fleet[0], POST).await;
    assert!(answer.contains("x-path: /a%2Fb\r\n") && answer.ends_with("hello"), "{answer}");
}

#[tokio::test]
async fn close_reset_and_raw_bypass_http() {
    let fleet = Fleet::start(1).unwrap();
    fleet.script([Reply::close(), Reply::raw("nonsense"), Reply::reset()]);
    assert_eq!(call(&fleet[0], GET).await, "");
    assert_eq!(call(&fleet[0], GET).await, "nonsense");
    let error = rest(send(&fleet[0], GET).await).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::ConnectionReset);
}

#[tokio::test]
async fn a_cut_body_promises_more_than_it_sends() {
    let fleet = answering(Reply::ok().body("hello, world").cut_after(5));
    let answer = call(&fleet[0], GET).await;
    assert!(answer.contains("content-length: 12") && answer.ends_with("\r\n\r\nhello"), "{answer}");
}

#[tokio::test]
async fn delay_and_trickle_add_up() {
    let pause = Duration::from_millis(10);
    let fleet = answering(Reply::ok().body("hello").trickle(2, pause).delay(pause));
    let start = Instant::now();
    assert!(call(&fleet[0], GET).await.ends_with("hello"));
    assert!(start.elapsed() >= 4 * pause);
}

#[tokio::test]
async fn an_early_answer_does_not_wait_for_the_body() {
    let fleet = answering(Reply::status(503).after_reading(5));
    let mut status_line = [0; 12];
    send(&fleet[0], HALF_A_PUT).await.read_exact(&mut status_line).await.unwrap();
    assert_eq!(&status_line, b"HTTP/1.1 503");
    assert!(!fleet.requests()[0].body_is_whole);
}

#[tokio::test]
async fn a_broken_upload_is_recorded_as_partial() {
    let fleet = Fleet::start(1).unwrap();
    let stream = send(&fleet[0], HALF_A_PUT).await;
    eventually(|| fleet.in_flight() == 1).await;
    drop(stream);
    eventually(|| fleet.in_flight() == 0).await;
    let request = &fleet.requests()[0];
    assert_eq!((&*request.text(), request.body_is_whole), ("hello", false));
}

#[tokio::test]
async fn http2_carries_trailers_and_is_closed_by_goaway() {
    let fleet = answering(Reply::ok().body("hello").trailer("grpc-status", "0"));
    let io = TokioIo::new(send(&fleet[0], "").await);
    let (mut sender, connection) =
        hyper::client::conn::http2::handshake(TokioExecutor::new(), io).await.unwrap();
    let connection = tokio::spawn(connection);
    let request = http::Request::get("http://name/").body(Empty::<Bytes>::new()).unwrap();
    let body = sender.send_request(request).await.unwrap().collect().await.unwrap();
    assert_eq!(body.trailers().unwrap()["grpc-status"], "0");
    assert_eq!(fleet.requests()[0].authority.as_deref(), Some("name"));

    fleet[0].close_connections();
    connection.await.unwrap().unwrap();
}
