//! HTTP/2 and gRPC.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use bytes::Bytes;
use futures_util::future::join_all;
use h2::Reason;
use http_body_util::BodyExt;
use riband::http::{self, HeaderMap, Version};
use riband::settings::Protocol;
use riband::{Body, Client, ErrorKind, RequestBuilder, ServiceSettings};
use riband_fleet::{Fleet, Reply, eventually};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::peers::{client_of, fed, outcomes, pattern, serve, streamed};
use crate::support::{URL, at_rest, client, in_turn, ms};

pub(crate) fn over_http2() -> ServiceSettings {
    in_turn().protocol(Protocol::Http2).connect_timeout(ms(20_000))
}

fn grpc(client: &Client) -> RequestBuilder {
    client.post(URL).header("content-type", "application/grpc+proto").header("te", "trailers")
}

/// Sends each request's body back as it comes, and then `grpc-status: 0`.
pub(crate) async fn echo(stream: TcpStream, max_streams: u32) -> Result<(), h2::Error> {
    let mut builder = h2::server::Builder::new();
    let mut connection = builder.max_concurrent_streams(max_streams).handshake(stream).await?;
    while let Some((request, mut responder)) = connection.accept().await.transpose()? {
        tokio::spawn(async move {
            let mut reply = responder.send_response(http::Response::new(()), false)?;
            let mut body = request.into_body();
            while let Some(data) = body.data().await.transpose()? {
                body.flow_control().release_capacity(data.len())?;
                reply.send_data(data, false)?;
            }
            let status = ("grpc-status".parse().unwrap(), 0.into());
            reply.send_trailers(HeaderMap::from_iter([status]))
        });
    }
    Ok(())
}

/// Sends its settings, waits for the first request's headers, and writes `frames`.
pub(crate) async fn react(
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
    frames: &[u8],
) -> io::Result<()> {
    stream.write_all(&frame(4, 0, &[])).await?;
    stream.read_exact(&mut [0; 24]).await?;
    await_headers(stream).await?;
    stream.write_all(frames).await
}

async fn await_headers(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<()> {
    const HEADERS: u8 = 1;
    let mut head = [0; 9];
    while head[3] != HEADERS {
        stream.read_exact(&mut head).await?;
        stream
            .read_exact(&mut vec![0; usize::from(u16::from_be_bytes([head[1], head[2]]))])
            .await?;
    }
    Ok(())
}

fn frame(kind: u8, stream: u8, words: &[u32]) -> Vec<u8> {
    let head = [0, 0, 4 * words.len() as u8, kind, 0, 0, 0, 0, stream];
    head.into_iter().chain(words.iter().flat_map(|word| word.to_be_bytes())).collect()
}

pub(crate) fn reset(reason: Reason) -> Vec<u8> {
    frame(3, 1, &[reason.into()])
}

fn go_away(last_accepted: u32, reason: Reason) -> Vec<u8> {
    frame(7, 0, &[last_accepted, reason.into()])
}

#[tokio::test]
async fn a_post_is_resent_only_on_proof_that_its_stream_was_not_processed() {
    for (frames, expected) in [
        (reset(Reason::REFUSED_STREAM), "stream refused, 200"),
        (go_away(0, Reason::NO_ERROR), "stream refused, 200"),
        (go_away(1, Reason::NO_ERROR), "connection lost"),
        (go_away(1, Reason::INTERNAL_ERROR), "connection lost"),
        (reset(Reason::INTERNAL_ERROR), "stream reset"),
        (reset(Reason::NO_ERROR), "stream reset"),
        (Vec::new(), "connection lost"),
    ] {
        let address = serve(move |mut stream, number| {
            let frames = frames.clone();
            async move {
                if number > 0 {
                    return echo(stream, 10).await.unwrap_or(());
                }
                react(&mut stream, &frames).await.unwrap();
                stream.shutdown().await.unwrap();
                stream.read_to_end(&mut Vec::new()).await.ok();
            }
        });
        let client = client_of(address.await, over_http2());
        let result = client.post(URL).body(streamed(&pattern(100_000))).send().await;
        assert_eq!(outcomes(&result), expected);
        match result {
            Ok(response) => assert!(response.bytes().await.unwrap() == pattern(100_000)),
            Err(error) => assert!(error.may_have_run()),
        }
    }
}

#[tokio::test]
async fn graceful_shutdowns_under_load_lose_and_repeat_no_post() {
    let fleet = Fleet::start(1).unwrap();
    fleet.always(Reply::echo().delay(ms(2)));
    let client = client(&fleet, over_http2());
    let post_many = async |caller: usize| {
        for turn in 0..30 {
            if caller == 0 && turn % 6 == 3 {
                fleet[0].close_connections();
            }
            let text = format!("{caller}/{turn}");
            let response = client.post(URL).body(text.clone()).send().await.unwrap();
            assert_eq!(response.text().await.unwrap(), text);
        }
    };
    join_all((0..10).map(post_many)).await;
    assert_eq!(fleet.requests().len(), 300);
    assert!(fleet.accepted_connections() > 1);
}

#[tokio::test]
async fn posts_outlast_one_connection_after_another_reaching_its_quota() {
    // The headers of a 200 that end stream 1.
    const OK: [u8; 10] = [0, 0, 1, 1, 5, 0, 0, 0, 1, 0x88];
    let address = serve(|mut stream, _| async move {
        react(&mut stream, &[&go_away(1, Reason::NO_ERROR)[..], &OK].concat()).await?;
        stream.read_to_end(&mut Vec::new()).await
    });
    let (address, ribbon) = (address.await, over_http2().retries_next_instance(0));
    for settings in [over_http2(), ribbon] {
        let client = client_of(address, settings);
        let results = join_all((0..6).map(|_| client.post(URL).send())).await;
        let outcomes: Vec<_> = results.iter().map(outcomes).collect();
        assert!(results.iter().all(Result::is_ok), "{outcomes:?}");
    }
}

#[tokio::test]
async fn a_retried_response_is_still_the_answer_if_the_retry_is_refused() {
    // On stream 1: the headers of a 500, and a body in two frames.
    const FAILURE: &[u8] = b"\0\0\x01\x01\x04\0\0\0\x01\x8e\
        \0\0\x02\0\0\0\0\0\x01oo\0\0\x02\0\x01\0\0\0\x01ps";
    // Its connection is open already, so that the retry leaves at once.
    let address = serve(|mut stream, number| async move {
        if number > 0 {
            react(&mut stream, &reset(Reason::REFUSED_STREAM)).await?;
            return stream.read_to_end(&mut Vec::new()).await;
        }
        react(&mut stream, FAILURE).await?;
        await_headers(&mut stream).await?;
        stream.write_all(&frame(3, 3, &[Reason::REFUSED_STREAM.into()])).await?;
        stream.read_to_end(&mut Vec::new()).await
    });
    let settings = over_http2().retry_statuses([500]).retries_next_instance(1);
    let result = client_of(address.await, settings).get(URL).send().await;
    assert_eq!(outcomes(&result), "500, stream refused, stream refused");
    assert_eq!(result.unwrap().text().await.unwrap(), "oops");
}

#[tokio::test]
async fn further_connections_open_when_streams_run_out() {
    let opened = Arc::new(AtomicUsize::new(0));
    let count = opened.clone();
    let address = serve(move |stream, _| {
        count.fetch_add(1, SeqCst);
        echo(stream, 2)
    });
    let client = client_of(address.await, over_http2());
    let (feeds, bodies): (Vec<_>, Vec<_>) = (0..6).map(|_| fed()).unzip();
    let open = join_all(bodies.into_iter().map(|body| client.post(URL).body(body).send())).await;
    assert!(open.iter().all(|result| outcomes(result) == "200"));
    assert_eq!(opened.load(SeqCst), 3);
    drop(feeds);
}

#[tokio::test]
async fn unread_bodies_do_not_stall_the_others() {
    let (fleet, body) = (Fleet::start(1).unwrap(), pattern(3 << 20));
    fleet.always(Reply::ok().body(body.clone()));
    let client = client(&fleet, over_http2());
    let unread = join_all((0..8).map(|_| client.get(URL).send())).await;

    assert!(client.get(URL).send().await.unwrap().bytes().await.unwrap() == body);
    assert_eq!(fleet.accepted_connections(), 1);
    drop(unread);
    assert!(at_rest(&client));
}

#[tokio::test]
async fn reads_time_out_and_cut_bodies_fail_as_over_http1() {
    let fleet = Fleet::start(1).unwrap();
    let hello = || Reply::ok().body("hello, world");
    fleet.script([Reply::hang(), hello().stall_after(5), hello().chunked().cut_after(5)]);
    let client = client(&fleet, over_http2().read_timeout(ms(500)));
    let read = async || client.post(URL).send().await?.text().await;

    for kind in [ErrorKind::Timeout, ErrorKind::Timeout] {
        assert_eq!(read().await.unwrap_err().kind(), kind);
    }
    assert!(read().await.unwrap_err().may_have_run());
    eventually(|| fleet.in_flight() == 0).await;
}

#[tokio::test]
async fn a_ping_finds_out_a_connection_that_has_gone_silent() {
    let address = serve(|mut stream, _| async move {
        react(&mut stream, &[]).await?;
        stream.read_to_end(&mut Vec::new()).await
    });
    let client = client_of(address.await, over_http2().tcp_keepalive(ms(50)));
    assert_eq!(outcomes(&client.post(URL).send().await), "connection lost");
}

#[tokio::test]
async fn an_instance_without_http2_fails_before_anything_is_sent() {
    let address = serve(|mut stream, _| async move {
        stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").await
    });
    let error = client_of(address.await, over_http2()).post(URL).send().await.unwrap_err();
    assert!(error.is_connect() && format!("{error:#}").contains("HTTP/2 handshake"), "{error}");
}

#[tokio::test]
async fn grpc_streams_both_ways_and_keeps_its_trailers() {
    let address = serve(|stream, _| echo(stream, 10)).await;
    let client = client_of(address, in_turn());
    let (feed, body) = fed();
    let request = grpc(&client).body(body).build().unwrap();
    let mut response = client.forward("hello-service", request).await.unwrap();
    assert_eq!(response.version(), Version::HTTP_2);

    for message in ["one", "two"] {
        feed.send(Ok(message)).unwrap();
        assert_eq!(response.chunk().await.unwrap(), Some(Bytes::from(message)));
    }
    drop(feed);
    let rest = Body::from(response).collect().await.unwrap();
    assert_eq!(rest.trailers().unwrap()["grpc-status"], "0");
    assert!(at_rest(&client));
}

#[tokio::test]
async fn grpc_web_is_ordinary_http() {
    let fleet = Fleet::start(1).unwrap();
    let request =
        client(&fleet, in_turn()).post(URL).header("content-type", "application/grpc-web");
    assert_eq!(request.send().await.unwrap().version(), Version::HTTP_11);
}

#[tokio::test]
async fn grpc_timeout_is_obeyed_and_each_attempt_gets_what_is_left() {
    let fleet = Fleet::start(2).unwrap();
    fleet.script([Reply::status(503).delay(ms(100)), Reply::ok(), Reply::hang()]);
    // The total timeout ends at the response's head, so it must not shorten a stream's deadline.
    let client = client(&fleet, in_turn().idempotent(true).total_timeout(ms(20_000)));
    grpc(&client).header("grpc-timeout", "1H").send().await.unwrap();

    let millis = |index: usize| {
        let request = &fleet.requests()[index];
        request.header("grpc-timeout").unwrap().strip_suffix('m').unwrap().parse::<u64>().unwrap()
    };
    assert!((3_580_000..=3_600_000).contains(&millis(0)) && millis(1) <= millis(0) - 100);
    let error = grpc(&client).header("grpc-timeout", "50m").send().await.unwrap_err();
    assert_eq!(error.stop_reason(), Some(riband::StopReason::TotalTimeout));
}

#[tokio::test]
async fn grpc_status_counts_towards_health_unless_it_blames_the_caller() {
    for (reply, ejected) in [
        (Reply::ok().header("grpc-status", "14"), true),
        (Reply::ok().body("part").trailer("grpc-status", "13"), true),
        (Reply::ok().trailer("grpc-status", "5"), false),
    ] {
        let fleet = Fleet::start(2).unwrap();
        fleet[0].always(reply);
        let client = client(&fleet, in_turn().ejection_time(ms(30_000)));
        for _ in 0..10 {
            grpc(&client).send().await.unwrap().bytes().await.unwrap();
        }
        assert_eq!(fleet.order(), if ejected { "ABABABBBBB" } else { "ABABABABAB" });
    }
}
