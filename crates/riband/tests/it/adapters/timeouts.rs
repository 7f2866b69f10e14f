//! What each timeout covers, whichever way a call is made.

use std::time::Duration;

use http::Method;
use riband::CallSettings;
use riband_fleet::{Reply, eventually};

use super::every_way::{EVERY_WAY, fleet_that_answers, with};
use super::safety::request;
use crate::support::{URL, at_rest, client, in_turn, ms};

#[tokio::test]
async fn a_requests_timeout_covers_reading_the_whole_response() {
    let fleet = fleet_that_answers(1, Reply::ok().body("[1, 2, 3]").stall_after(2));
    let client = client(&fleet, in_turn().read_timeout(Duration::ZERO));
    let head = async || client.get(URL).timeout(ms(1000)).send().await.unwrap();
    let blocking = riband::blocking::Client::from(client.clone());
    let (bytes, text, json, blocking, reqwest) = tokio::join!(
        async { head().await.bytes().await.unwrap_err() },
        async { head().await.text().await.unwrap_err() },
        async { head().await.json::<Vec<u8>>().await.unwrap_err() },
        tokio::task::spawn_blocking(move || blocking.get(URL).timeout(ms(1000)).send()?.text()),
        async {
            super::stack(&client).get(URL).timeout(ms(1000)).send().await.unwrap().text().await
        },
    );
    for error in [bytes, text, json, blocking.unwrap().unwrap_err()] {
        assert!(error.is_timeout() && error.may_have_run(), "{error}");
    }
    assert!(reqwest.unwrap_err().is_timeout());
    eventually(|| at_rest(&client)).await;
}

#[tokio::test]
async fn a_services_total_timeout_and_a_streamed_response_end_at_the_head() {
    let fleet = fleet_that_answers(1, Reply::ok().body("1234").trickle(1, ms(500)));
    let (limited, plain) =
        (client(&fleet, in_turn().total_timeout(ms(1000))), client(&fleet, in_turn()));
    let whole = async { limited.get(URL).send().await?.text().await };
    let in_pieces = async {
        let mut response = plain.get(URL).timeout(ms(1000)).send().await?;
        while response.chunk().await?.is_some() {}
        Ok(())
    };
    assert_eq!(tokio::try_join!(whole, in_pieces).unwrap().0, "1234");
}

#[tokio::test]
async fn a_long_deadline_lifts_the_default_read_timeout() {
    let fleet = fleet_that_answers(1, Reply::ok().delay(ms(31_000)));
    let client = client(&fleet, in_turn());
    let post = with(request(Method::POST), CallSettings::new().total_timeout(ms(120_000)));
    let calls = EVERY_WAY.map(|via| via.send(&client, post.clone()));
    let grpc =
        client.post(URL).header("content-type", "application/grpc").header("grpc-timeout", "2M");
    let (answers, grpc) = tokio::join!(futures_util::future::try_join_all(calls), grpc.send());
    assert!(answers.unwrap().iter().all(|answer| answer.status == 200));
    assert_eq!(grpc.unwrap().status(), 200);
}
