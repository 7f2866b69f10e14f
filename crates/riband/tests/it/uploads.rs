//! Request bodies, over both versions of HTTP.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use riband::multipart::{Form, Part};
use riband::{Body, ErrorKind, ServiceSettings, StopReason};
use riband_fleet::{Fleet, Reply, eventually};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::http2::over_http2;
use crate::peers::{
    client_of, fed, is_alone, outcomes, pattern, read_head, run_alone, serve, streamed,
};
use crate::support::{URL, client, in_turn, ms};

const OK: &[u8] = b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n";

fn both_versions() -> [ServiceSettings; 2] {
    [in_turn(), over_http2()]
}

/// A body without end, and the count of the bytes taken from it.
fn endless() -> (Body, Arc<AtomicUsize>) {
    let (taken, chunk) = (Arc::new(AtomicUsize::new(0)), pattern(64 * 1024));
    let count = taken.clone();
    let chunks = stream::repeat(chunk).inspect(move |chunk| {
        count.fetch_add(chunk.len(), SeqCst);
    });
    (Body::wrap_stream(chunks.map(Ok::<_, Infallible>)), taken)
}

#[tokio::test]
async fn a_half_read_stream_reaches_the_next_instance_whole() {
    for settings in both_versions() {
        let (fleet, body) = (Fleet::start(2).unwrap(), pattern(900_000));
        fleet[0].always(Reply::status(503).after_reading(100_000));
        let result = client(&fleet, settings).put(URL).body(streamed(&body)).send().await;
        assert_eq!(outcomes(&result), "503, 200");
        assert!(fleet[1].requests()[0].body == body);
    }
}

#[tokio::test]
async fn a_stream_too_long_to_replay_is_sent_whole_but_only_once() {
    for settings in both_versions() {
        let (fleet, body) = (Fleet::start(2).unwrap(), pattern(8 << 20));
        fleet[0].always(Reply::status(503));
        let response =
            client(&fleet, settings).put(URL).body(streamed(&body)).send().await.unwrap();
        assert_eq!(response.stop_reason(), StopReason::BodyNotReplayable);
        assert_eq!(fleet.order(), "A");
        assert!(fleet.requests()[0].body == body);
    }
}

#[tokio::test]
async fn a_body_that_fails_or_belies_its_length_never_looks_whole() {
    let broken = || Err(io::Error::other("the disk is gone"));
    for settings in both_versions() {
        for (length, second, cause) in [
            (None, broken(), "the disk is gone"),
            (Some(5), broken(), "the disk is gone"),
            (Some(5), Ok("more"), "longer than"),
            (Some(50), Ok("more"), "shorter than"),
        ] {
            let (fleet, (feed, body)) = (Fleet::start(2).unwrap(), fed());
            let mut request = client(&fleet, settings.clone()).put(URL).body(body);
            if let Some(length) = length {
                request = request.header("content-length", length);
            }
            feed.send(Ok("hello")).unwrap();
            let call = tokio::spawn(request.send());
            eventually(|| fleet.in_flight() == 1).await;
            feed.send(second).unwrap();
            drop(feed);

            let error = call.await.unwrap().unwrap_err();
            assert!(
                error.kind() == ErrorKind::Request && format!("{error:#}").contains(cause),
                "{error}"
            );
            eventually(|| fleet.in_flight() == 0).await;
            assert_eq!(fleet.order(), "A");
            assert!(!fleet.requests()[0].body_is_whole);
        }
    }
}

#[tokio::test]
async fn an_instance_that_stops_reading_holds_the_upload_back_and_times_out() {
    for settings in both_versions() {
        let (fleet, (body, taken)) = (Fleet::start(1).unwrap(), endless());
        fleet.always(Reply::hang().before_body());
        let result =
            client(&fleet, settings.read_timeout(ms(200))).post(URL).body(body).send().await;
        assert_eq!(outcomes(&result), "read timeout");
        assert!(taken.load(SeqCst) < 16 << 20);
    }
}

#[tokio::test]
async fn a_slow_reader_does_not_trip_the_read_timeout() {
    const PIECES: usize = 96;
    let address = serve(|mut stream, _| async move {
        read_head(&mut stream).await?;
        socket2::SockRef::from(&stream).set_recv_buffer_size(64 * 1024)?;
        for _ in 0..PIECES {
            stream.read_exact(&mut vec![0; 32 * 1024]).await?;
            tokio::time::sleep(ms(20)).await;
        }
        stream.write_all(OK).await
    });
    let client = client_of(address.await, in_turn().read_timeout(ms(1000)));
    assert_eq!(outcomes(&client.post(URL).body(pattern(PIECES * 32 * 1024)).send().await), "200");
}

#[tokio::test]
async fn a_slow_caller_does_not_trip_it_in_either_direction() {
    let address = serve(|mut stream, _| async move {
        read_head(&mut stream).await?;
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 16777216\r\n\r\n").await?;
        let (mut from, mut to) = stream.split();
        tokio::io::copy(&mut from, &mut to).await
    });
    let client = client_of(address.await, in_turn().read_timeout(ms(400)));
    let response = client.post(URL).body(pattern(16 << 20)).send().await.unwrap();
    tokio::time::sleep(ms(900)).await;
    assert!(response.bytes().await.unwrap() == pattern(16 << 20));

    let (fleet, (feed, body)) = (Fleet::start(1).unwrap(), fed());
    let client = client_of(fleet[0].address(), over_http2().read_timeout(ms(400)));
    let call = tokio::spawn(client.post(URL).body(body).send());
    tokio::time::sleep(ms(900)).await;
    drop(feed);
    assert_eq!(outcomes(&call.await.unwrap()), "200");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_early_answer_survives_the_instance_closing_on_the_upload() {
    let address = serve(|mut stream, _| async move {
        read_head(&mut stream).await?;
        stream.write_all(b"HTTP/1.1 413 Too Large\r\ncontent-length: 7\r\n\r\ntoo big").await
    });
    let client = client_of(address.await, in_turn());
    for _ in 0..50 {
        let response = client.post(URL).body(endless().0).send().await.unwrap();
        assert_eq!(response.status(), 413);
        assert_eq!(response.text().await.unwrap(), "too big");
    }
}

#[tokio::test]
async fn an_early_success_lets_the_upload_finish() {
    let (sender, mut received) = tokio::sync::mpsc::unbounded_channel();
    let address = serve(move |mut stream, _| {
        let sender = sender.clone();
        async move {
            read_head(&mut stream).await?;
            stream.write_all(OK).await?;
            let count = tokio::io::copy(&mut stream.take(8 << 20), &mut tokio::io::sink()).await?;
            io::Result::Ok(sender.send(count))
        }
    });
    let client = client_of(address.await, in_turn());
    client.post(URL).body(pattern(8 << 20)).send().await.unwrap();
    assert_eq!(received.recv().await, Some(8 << 20));
}

#[tokio::test]
async fn expect_holds_the_body_back_from_a_refusal_so_that_any_size_is_retried() {
    for settings in both_versions() {
        let (fleet, body) = (Fleet::start(2).unwrap(), pattern(2 << 20));
        let refusing = serve(|mut stream, _| async move {
            read_head(&mut stream).await?;
            stream.write_all(b"HTTP/1.1 503 Busy\r\ncontent-length: 0\r\n\r\n").await?;
            stream.read_to_end(&mut Vec::new()).await
        });
        fleet[0].always(Reply::status(503).before_body());
        let first = if settings.protocol.is_some() { fleet[0].address() } else { refusing.await };
        let builder = riband::Client::builder().service("hello-service", settings);
        let client =
            builder.instances("hello-service", [first, fleet[1].address()]).build().unwrap();

        let request = client.put(URL).header("expect", "100-continue").body(streamed(&body));
        assert_eq!(outcomes(&request.send().await), "503, 200");
        assert!(fleet[1].requests()[0].body == body);
    }
}

#[tokio::test]
async fn expect_sends_the_body_on_100_or_else_after_a_wait() {
    for interim in ["HTTP/1.1 100 Continue\r\n\r\n", "HTTP/1.1 103 Early Hints\r\n\r\n"] {
        let address = serve(move |mut stream, _| async move {
            read_head(&mut stream).await?;
            assert!(tokio::time::timeout(ms(50), stream.read_u8()).await.is_err());
            stream.write_all(interim.as_bytes()).await?;
            stream.read_exact(&mut [0; 5]).await?;
            stream.write_all(OK).await
        });
        let client = client_of(address.await, in_turn().read_timeout(ms(700)));
        let request = client.post(URL).header("expect", "100-Continue").body("hello");
        let took = request.send().await.unwrap().attempts()[0].duration();
        assert_eq!(took >= ms(1000), interim.contains("103"));
    }
}

#[tokio::test]
async fn a_file_of_any_size_is_resent_with_its_length_unless_it_changed() {
    let (fleet, contents) = (Fleet::start(2).unwrap(), pattern(3 << 20));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &contents).unwrap();
    fleet[0].always(Reply::status(503));
    let request = client(&fleet, in_turn()).put(URL).body(Body::file(&file).await.unwrap());

    assert_eq!(outcomes(&request.try_clone().unwrap().send().await), "503, 200");
    assert_eq!(fleet[1].requests()[0].header("content-length"), Some("3145728"));
    assert!(fleet[1].requests()[0].body == contents);

    std::fs::write(&file, "shorter").unwrap();
    assert!(format!("{:#}", request.send().await.unwrap_err()).contains("the file has changed"));
    assert!(Body::file(file.path().parent().unwrap()).await.is_err());
}

#[tokio::test]
async fn a_multipart_form_is_framed_escaped_and_resent() {
    let (fleet, folder) = (Fleet::start(2).unwrap(), tempfile::tempdir().unwrap());
    let path = folder.path().join("März.csv");
    std::fs::write(&path, "1,2").unwrap();
    fleet[0].always(Reply::status(503));
    let form = Form::new().text("a\"\r\nb", "one").part("file", Part::file(path).await.unwrap());
    let client = client(&fleet, in_turn());
    client.put(URL).multipart(form).send().await.unwrap();

    let request = &fleet[1].requests()[0];
    let (_, boundary) = request.header("content-type").unwrap().split_once("; boundary=").unwrap();
    assert_eq!(request.header("content-length").unwrap(), request.body.len().to_string());
    assert_eq!(
        request.text().replace(boundary, "B"),
        "--B\r\nContent-Disposition: form-data; name=\"a%22%0D%0Ab\"\r\n\r\none\r\n\
         --B\r\nContent-Disposition: form-data; name=\"file\"; filename=\"März.csv\"\r\n\
         Content-Type: application/octet-stream\r\n\r\n1,2\r\n--B--\r\n"
    );
    let two_lines = Form::new().part("p", Part::new("").content_type("a/b\r\nx: y"));
    assert!(client.post(URL).multipart(two_lines).build().is_err());
}

#[tokio::test]
async fn a_forwarded_body_that_has_arrived_is_plain_bytes() {
    let fleet = Fleet::start(1).unwrap();
    let hooks = riband::Hooks::new().before_attempt(async |request| {
        assert_eq!(request.body().as_deref(), Some(&b"hello"[..]));
        Ok(request)
    });
    let client = crate::support::builder(&fleet, in_turn()).hooks("hello-service", hooks);
    let client = client.build().unwrap();
    let body = Body::wrap(http_body_util::Full::new(&b"hello"[..]));
    client.forward("hello-service", client.post(URL).body(body).build().unwrap()).await.unwrap();
    assert_eq!(fleet.requests()[0].text(), "hello");
}

#[tokio::test]
async fn a_file_that_is_written_over_during_its_upload_never_looks_whole() {
    const LENGTH: usize = 32 << 20;
    let file = Arc::new(tempfile::NamedTempFile::new().unwrap());
    file.as_file().set_len(LENGTH as u64).unwrap();
    let (written, (report, mut reports)) = (file.clone(), tokio::sync::mpsc::unbounded_channel());
    let address = serve(move |mut stream, _| {
        let (file, report) = (written.clone(), report.clone());
        async move {
            read_head(&mut stream).await.unwrap();
            stream.read_u8().await.unwrap();
            file.as_file().set_modified(std::time::UNIX_EPOCH).unwrap();
            let mut rest = stream.take(LENGTH as u64 - 1);
            report.send(tokio::io::copy(&mut rest, &mut tokio::io::sink()).await.unwrap() + 1)
        }
    });
    let request = client_of(address.await, in_turn()).put(URL);
    let error = request.body(Body::file(file.path()).await.unwrap()).send().await.unwrap_err();
    assert!(format!("{error:#}").contains("the file has changed"), "{error}");
    assert!(reports.recv().await.unwrap() < LENGTH as u64);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_file_that_states_no_length_is_sent_with_its_contents() {
    let (fleet, body) = (Fleet::start(1).unwrap(), Body::file("/proc/version").await.unwrap());
    client(&fleet, in_turn()).put(URL).body(body).send().await.unwrap();
    assert_eq!(fleet.requests()[0].text(), std::fs::read_to_string("/proc/version").unwrap());
}

#[tokio::test]
async fn past_the_cap_on_all_recordings_only_the_retry_is_lost() {
    if !is_alone() {
        return run_alone(&[]).await;
    }
    let (sink, fleet) = (Fleet::start(1).unwrap(), Fleet::start(2).unwrap());
    let (holder, recorded) = (client(&sink, over_http2()), Arc::new(AtomicUsize::new(0)));
    let hold_a_mebibyte = |_| {
        let recorded = recorded.clone();
        let stall = stream::once(async move {
            recorded.fetch_add(1, SeqCst);
            std::future::pending().await
        });
        let chunks = stream::iter([io::Result::Ok(pattern(1 << 20))]).chain(stall);
        holder.put(URL).body(Body::wrap_stream(chunks)).send()
    };
    fleet[0].always(Reply::status(503));
    let put = async |length| {
        let request = client(&fleet, in_turn()).put(URL).body(streamed(&pattern(length)));
        outcomes(&request.send().await)
    };
    let put_when_full = async {
        eventually(|| recorded.load(SeqCst) == 4).await;
        assert_eq!(riband::buffered_bytes(), 4 << 20);
        [put(20_000).await, put(10).await]
    };
    tokio::select! {
        _ = join_all((0..4).map(hold_a_mebibyte)) => panic!("an upload ended"),
        outcomes = put_when_full => assert_eq!(outcomes, ["503", "503, 200"]),
    }
    assert_eq!(put(20_000).await, "503, 200");
    assert!(fleet.requests().iter().all(|request| request.body == pattern(request.body.len())));
    assert_eq!(fleet.requests().iter().map(|it| it.body.len()).sum::<usize>(), 60_020);
    assert_eq!(riband::buffered_bytes(), 0);
}
