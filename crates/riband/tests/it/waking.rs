//! No wake-up is lost and none is overlooked, however busy the runtime or the calling task is.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Wake};

use futures_util::future::{join_all, try_join};
use futures_util::{FutureExt, poll};
use parking_lot::Mutex;
use riband::http::Version;
use riband::{Body, CallSettings, Client, ErrorKind, ServiceSettings};
use riband_fleet::{Fleet, Reply, eventually};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::coop::{consume_budget, has_budget_remaining};

use crate::http2::over_http2;
use crate::peers::{client_of, outcomes, pattern, read_head, serve, streamed};
use crate::support::{URL, at_rest, client, in_turn, ms};

const ROUNDS: usize = 8;
const SIZES: [usize; 7] = [0, 1, 700, 9_000, 65_536, 70_000, 600_000];

/// From here until the task yields, tokio's sockets and channels say that they are not ready.
async fn exhaust_coop_budget() {
    while has_budget_remaining() {
        consume_budget().await;
    }
}

/// Lets the runtime hear from its sockets and timers.
async fn pause(millis: u64) {
    tokio::time::sleep(ms(millis)).await;
}

#[tokio::test]
async fn a_busy_task_is_not_given_a_connection_that_has_closed() {
    let fleet = Fleet::start(1).unwrap();
    let client = client(&fleet, in_turn().retry_enabled(false));
    client.post(URL).send().await.unwrap().bytes().await.unwrap();
    fleet[0].restart().unwrap();
    pause(50).await;

    exhaust_coop_budget().await;
    assert_eq!(outcomes(&client.post(URL).send().await), "200");
}

#[tokio::test]
async fn an_answer_that_waits_for_a_busy_task_is_no_timeout() {
    let fleet = Fleet::start(1).unwrap();
    let client = client(&fleet, in_turn());
    client.post(URL).send().await.unwrap().bytes().await.unwrap();

    fleet.always(Reply::ok().delay(ms(20)));
    let hasty = CallSettings::new().read_timeout(ms(100));
    let mut call = pin!(client.post(URL).settings(hasty).send());
    assert!(poll!(&mut call).is_pending());
    eventually(|| fleet[0].received() == 2 && fleet.in_flight() == 0).await;
    pause(200).await;

    exhaust_coop_budget().await;
    assert_eq!(outcomes(&call.await), "200");
}

#[tokio::test]
async fn the_wait_for_a_batch_of_writes_is_no_part_of_the_read_timeout() {
    #[derive(Default)]
    struct Woken(AtomicBool);
    impl Wake for Woken {
        fn wake(self: Arc<Self>) {
            self.0.store(true, Relaxed);
        }
    }

    let fleet = Fleet::start(1).unwrap();
    let client = client(&fleet, in_turn().read_timeout(ms(1000)));
    client.post(URL).send().await.unwrap().bytes().await.unwrap();
    for _ in 0..100 {
        tokio::task::yield_now().await;
        let (mut call, woken) = (pin!(client.post(URL).send()), Arc::<Woken>::default());
        assert!(call.as_mut().poll(&mut Context::from_waker(&woken.clone().into())).is_pending());
        let has_yielded = woken.0.load(Relaxed);
        if has_yielded {
            fleet.always(Reply::ok().delay(ms(300)));
            // Other tasks hold the thread for nearly all of the timeout.
            std::thread::sleep(ms(900));
        }
        let result = call.await;
        assert_eq!(outcomes(&result), "200");
        if has_yielded {
            return;
        }
        result.unwrap().bytes().await.unwrap();
    }
    panic!("no call waited for a batch");
}

#[tokio::test]
async fn a_timeout_that_is_set_by_a_busy_task_or_after_a_longer_one_passes() {
    for settings in [in_turn(), over_http2()] {
        let fleet = Fleet::start(1).unwrap();
        fleet.script([Reply::ok(), Reply::hang()]);
        let client = client(&fleet, settings.read_timeout(ms(3_600_000)));
        tokio::spawn(client.post(URL).send()).await.unwrap().unwrap();

        let hasty = CallSettings::new().read_timeout(ms(50));
        exhaust_coop_budget().await;
        let result = promptly(client.post(URL).settings(hasty).send()).await;
        assert_eq!(result.unwrap_err().kind(), ErrorKind::Timeout);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn mixed_calls_on_many_threads_all_end() {
    for settings in [in_turn(), over_http2()] {
        let fleet = Fleet::start(1).unwrap();
        mix_calls(&fleet, fleet[0].url(""), settings).await;
    }
}

#[cfg(feature = "tls")]
#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn mixed_calls_over_tls_on_many_threads_all_end() {
    let authority = crate::tls::Authority::new();
    for protocol in ["http/1.1", "h2"] {
        let server = authority.server(&["127.0.0.1"], &[protocol], false).await;
        mix_calls(&server.fleet, server.url(), authority.trusted()).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn a_connection_that_moves_to_another_task_still_wakes_it() {
    const LENGTH: usize = 600_000;
    let address = serve(|mut stream, _| async move {
        let answer = match read_head(&mut stream).await?.contains("upgrade") {
            true => "101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: echo".to_owned(),
            false => format!("200 OK\r\nconnection: close\r\ncontent-length: {LENGTH}"),
        };
        stream.write_all(format!("HTTP/1.1 {answer}\r\n\r\n").as_bytes()).await?;
        let (mut reader, mut writer) = stream.split();
        tokio::io::copy(&mut reader, &mut writer).await
    });
    let client = client_of(address.await, in_turn().connect_timeout(ms(20_000)));
    for _ in 0..ROUNDS {
        let answered_early = client.post(URL).body(pattern(LENGTH)).send();
        let upgrading = client.get(URL).header("connection", "upgrade").header("upgrade", "echo");
        let (response, upgraded) =
            promptly(try_join(answered_early, upgrading.send())).await.unwrap();
        let reading = tokio::spawn(promptly(response.bytes()));
        let talking = tokio::spawn(promptly(async {
            let mut stream = upgraded.upgrade().await.unwrap();
            stream.write_u8(7).await.unwrap();
            stream.read_u8().await.unwrap()
        }));
        assert!(reading.await.unwrap().unwrap() == pattern(LENGTH));
        assert_eq!(talking.await.unwrap(), 7);
    }
}

/// Fails without polling `work` again, which would make up for a lost wake-up.
async fn promptly<T>(work: impl Future<Output = T>) -> T {
    tokio::select! {
        biased;
        () = pause(20_000) => panic!("a call was never woken"),
        output = work => output,
    }
}

/// Echoes bodies of many sizes, gives some calls up, and has the instance close idle connections.
async fn mix_calls(fleet: &Fleet, address: String, settings: ServiceSettings) {
    let (tasks, calls_at_once) = (4, 3);
    fleet[0].close_idle_after(ms(3));
    let arrivals = Arc::new(Mutex::new(HashMap::new()));
    let seen = arrivals.clone();
    fleet[0].respond(move |request| {
        *seen.lock().entry(request.path().to_owned()).or_insert(0) += 1;
        let echo = Reply::ok().body(request.body.clone()).header("call", request.path());
        std::future::ready(if request.body.len() % 2 == 0 { echo } else { echo.chunked() })
    });
    fleet.set_recording(false);
    let settings = settings.read_timeout(ms(3_600_000)).connect_timeout(ms(20_000));
    let client = client_of(address, settings);

    let callers = (0..tasks).map(|task| {
        let client = client.clone();
        tokio::spawn(async move {
            let mut answered = 0;
            for round in 0..ROUNDS {
                let first = (round * tasks + task) * calls_at_once;
                let calls = (first..first + calls_at_once).map(|it| promptly(echo(&client, it)));
                answered += join_all(calls).await.into_iter().filter(|&whole| whole).count();
                if round % 4 == 3 {
                    pause(3).await;
                }
            }
            answered
        })
    });
    let answered: usize = join_all(callers).await.into_iter().map(Result::unwrap).sum();
    assert!(answered > 0);
    assert!(arrivals.lock().values().all(|&count| count == 1), "a write was repeated");
    eventually(|| at_rest(&client)).await;
}

/// Makes the call that `number` stands for, and says whether its answer was read to the end.
async fn echo(client: &Client, number: usize) -> bool {
    let sent = pattern(SIZES[number % SIZES.len()] + number / 13 % 2);
    let body = if number % 5 < 2 { streamed(&sent) } else { Body::from(sent.clone()) };
    let mut call = pin!(client.post(format!("http://hello-service/{number}")).body(body).send());
    match number % 11 {
        0 => {
            _ = call.as_mut().now_or_never();
            return false;
        }
        1 => {
            _ = tokio::time::timeout(ms(1), call).await;
            return false;
        }
        2 | 3 => exhaust_coop_budget().await,
        _ => {}
    }
    let response = match call.await {
        Ok(response) => response,
        // The instance's close has crossed the request.
        Err(error) if error.kind() == ErrorKind::Connection => return false,
        Err(error) => panic!("{error}"),
    };
    assert_eq!(response.headers()["call"], format!("/{number}"));
    match number % 11 {
        4 => return false,
        5 => exhaust_coop_budget().await,
        _ => {}
    }
    let is_shared = response.version() == Version::HTTP_2;
    match response.bytes().await {
        Ok(body) => assert!(body == sent, "call {number} got another body"),
        // A window update that crosses the close resets the connection.
        Err(error) if is_shared && error.kind() == ErrorKind::Body => return false,
        Err(error) => panic!("{error}"),
    }
    true
}
