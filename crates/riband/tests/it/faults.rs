//! Faults that users have reported against other clients and proxies.

use std::time::{Duration, SystemTime};

use futures_util::future::join_all;
use riband::settings::RuleKind;
use riband::{Client, ErrorKind, Method, Outcome, ServiceSettings, StopReason};
use riband_fleet::{Fleet, Reply, eventually};
use tokio::time::sleep;

use crate::support::{URL, at_rest, attempts, client, in_turn, ms, tried};

/// Calls at about the pace at which the instance closes idle connections.
async fn race_the_keep_alive(method: Method) -> (Fleet, Vec<riband::Result<riband::Response>>) {
    let fleet = Fleet::start(1).unwrap();
    fleet[0].close_idle_after(ms(10));
    let client = client(&fleet, ServiceSettings::new());
    let mut results = Vec::new();
    for call in 0..100 {
        results.push(client.request(method.clone(), format!("{URL}/{call}")).send().await);
        sleep(Duration::from_micros(8_000 + 40 * call)).await;
    }
    assert!(fleet.accepted_connections() > 1, "the instance never closed a connection");
    (fleet, results)
}

#[tokio::test]
async fn a_keep_alive_race_fails_no_get() {
    let (_fleet, results) = race_the_keep_alive(Method::GET).await;
    for result in results {
        assert_eq!(result.unwrap().status(), 200);
    }
}

#[tokio::test]
async fn a_keep_alive_race_repeats_no_post() {
    let (fleet, results) = race_the_keep_alive(Method::POST).await;
    let requests = fleet.requests();
    for (call, result) in results.iter().enumerate() {
        let target = format!("/hello/{call}");
        let deliveries = requests.iter().filter(|request| request.target == target).count();
        match result {
            Ok(_) => assert_eq!(deliveries, 1),
            Err(error) => assert!(deliveries <= 1 && error.may_have_run(), "{error}"),
        }
    }
}

#[tokio::test]
async fn a_connection_seen_closed_is_never_used() {
    let fleet = Fleet::start(1).unwrap();
    let client = client(&fleet, ServiceSettings::new().retry_enabled(false));
    for _ in 0..5 {
        assert_eq!(client.post(URL).send().await.unwrap().status(), 200);
        fleet[0].close_connections();
        eventually(|| fleet.open_connections() == 0).await;
        sleep(ms(5)).await;
    }
    assert_eq!(fleet.accepted_connections(), 5);
}

#[tokio::test]
async fn a_post_that_times_out_runs_once_unless_it_is_marked() {
    let fleet = Fleet::start(2).unwrap();
    fleet[0].always(Reply::hang());
    let settings = in_turn().read_timeout(ms(300));

    let error = client(&fleet, settings.clone()).post(URL).send().await.unwrap_err();
    assert!(error.is_timeout() && error.may_have_run());
    assert_eq!(error.stop_reason(), Some(StopReason::NotRepeatable));
    assert_eq!(fleet.order(), "A");

    let marked = client(&fleet, settings).post(URL).idempotent(true).send().await;
    assert_eq!(tried(&fleet, &marked), "AB");
    assert_eq!(marked.unwrap().status(), 200);
}

#[tokio::test]
async fn posts_leave_a_closed_port_by_default_and_arrive_once() {
    let fleet = Fleet::start(2).unwrap();
    fleet[0].kill();
    let client = client(&fleet, ServiceSettings::new());
    for _ in 0..20 {
        assert_eq!(client.post(URL).body("order").send().await.unwrap().status(), 200);
    }
    assert_eq!(fleet.order(), "B".repeat(20));
}

#[tokio::test(flavor = "multi_thread")]
async fn one_retry_reaches_the_live_instance_under_every_rule() {
    let fleet = Fleet::start(2).unwrap();
    fleet[0].kill();
    for rule in RuleKind::ALL {
        let client = client(&fleet, ServiceSettings::new().rule(rule).retries_next_instance(1));
        for result in join_all((0..50).map(|_| tokio::spawn(client.get(URL).send()))).await {
            assert_eq!(result.unwrap().unwrap().status(), 200, "{rule:?}");
        }
    }
}

#[tokio::test]
async fn each_service_takes_its_own_turns() {
    let (x, y) = (Fleet::start(1).unwrap(), Fleet::start(2).unwrap());
    let builder = Client::builder().defaults(in_turn());
    let client =
        builder.instances("x", x.addresses()).instances("y", y.addresses()).build().unwrap();
    for _ in 0..4 {
        client.get("http://x/").send().await.unwrap();
        client.get("http://y/").send().await.unwrap();
    }
    assert_eq!(y.order(), "ABAB");
}

#[tokio::test]
async fn discarded_responses_leak_no_connection() {
    for (size, calls) in [(100, 1000), (20_000, 200), (1 << 20, 20)] {
        let fleet = Fleet::start(2).unwrap();
        fleet.set_recording(false);
        fleet[0].always(Reply::status(503).body(vec![b'x'; size]));
        let settings = in_turn().ejection(false).retry_budget(false);
        let client = client(&fleet, settings);
        for _ in 0..calls {
            assert_eq!(client.get(URL).send().await.unwrap().status(), 200);
        }
        assert_eq!(fleet[0].received(), calls);
        eventually(|| fleet.open_connections() <= 2).await;
        assert!(at_rest(&client));
        assert!(size > 100 || fleet.accepted_connections() < calls / 10, "small ones are drained");
    }
}

#[tokio::test]
async fn odd_retry_after_values_cause_no_panic_or_endless_wait() {
    let date = |offset: u64| httpdate::fmt_http_date(SystemTime::now() + ms(offset));
    let past = "Sun, 06 Nov 1994 08:49:37 GMT".to_owned();
    for (value, status, least_wait) in [
        (date(2000), 200, ms(500)),
        ("9999999999".to_owned(), 503, ms(0)),
        ("-1".to_owned(), 200, ms(12)),
        ("soon".to_owned(), 200, ms(12)),
        (past, 200, ms(0)),
        ("11".to_owned(), 503, ms(0)),
    ] {
        let fleet = Fleet::start(1).unwrap();
        fleet[0].script([Reply::status(503).header("retry-after", &value), Reply::ok()]);
        let response = client(&fleet, in_turn()).get(URL).timeout(ms(10_000)).send().await.unwrap();
        assert_eq!(response.status(), status, "{value}");
        let (first, last) = (&response.attempts()[0], response.attempts().last().unwrap());
        assert!(last.began() - first.began() >= least_wait, "{value}");
        assert_eq!(response.stop_reason() == StopReason::WaitTooLong, status == 503);
    }
}

#[tokio::test]
async fn every_attempt_carries_the_url_byte_for_byte() {
    let fleet = Fleet::start(3).unwrap();
    fleet.always(Reply::status(503));
    for target in ["/a%2Fb/c%20d?id=%3Cx=y@z%3E&p=%7C&q=1+2", "//a/../b;c=d?", "/%zz?a[]={b}|"] {
        client(&fleet, in_turn())
            .get(format!("http://hello-service{target}"))
            .send()
            .await
            .unwrap();
        let targets: Vec<_> = fleet.requests().into_iter().map(|request| request.target).collect();
        assert_eq!(targets, [target; 3]);
        fleet.clear_requests();
    }
}

#[tokio::test]
async fn names_ignore_case_and_ports_and_may_have_underscores() {
    let fleet = Fleet::start(1).unwrap();
    let client = Client::builder()
        .instances("order_app", fleet.addresses())
        .instances("Hello-Service", fleet.addresses())
        .service("HELLO-service", ServiceSettings::new().base_path("/v1"))
        .build()
        .unwrap();
    for host in ["order_app", "ORDER_APP:8080", "hello-service", "Hello-SERVICE"] {
        client.get(format!("http://{host}?a")).send().await.unwrap();
    }
    let targets: Vec<_> = fleet.requests().into_iter().map(|request| request.target).collect();
    assert_eq!(targets, ["/?a", "/?a", "/v1/?a", "/v1/?a"]);
}

#[tokio::test]
async fn a_services_redirect_is_handed_back_and_is_no_failure() {
    let fleet = Fleet::start(1).unwrap();
    fleet.always(Reply::status(302).header("location", fleet[0].url("/elsewhere")));
    let client = client(&fleet, ServiceSettings::new().breaker_min_calls(1));
    for _ in 0..5 {
        assert_eq!(client.get(URL).send().await.unwrap().status(), 302);
    }
    assert_eq!(fleet[0].received(), 5);
    assert_eq!(client.status()[0].1.instances[0].out_of_service, None);
}

#[tokio::test]
async fn traffic_resumes_however_the_breakers_trial_ends() {
    for trial in ["cancelled", "hangs", "fails on our side"] {
        let fleet = Fleet::start(1).unwrap();
        fleet.always(Reply::status(500));
        let client = client(&fleet, in_turn().breaker_min_calls(1).breaker_open_time(ms(200)));
        client.post(URL).send().await.unwrap();
        assert_eq!(client.status()[0].1.breaker, Some(riband::BreakerState::Open));
        sleep(ms(200)).await;

        fleet.always(Reply::hang());
        let broken = futures_util::stream::iter([Err::<Vec<u8>, _>("the disk failed")]);
        let request = match trial {
            "fails on our side" => client.post(URL).body(riband::Body::wrap_stream(broken)),
            _ => client.post(URL),
        };
        let call = tokio::spawn(request.send());
        eventually(|| call.is_finished() || fleet[0].received() == 2).await;
        match trial {
            "cancelled" => call.abort(),
            "hangs" => sleep(ms(200)).await,
            _ => {}
        }
        eventually(|| trial == "hangs" || call.is_finished()).await;

        fleet.always(Reply::ok());
        for _ in 0..3 {
            assert_eq!(client.get(URL).send().await.unwrap().status(), 200, "the trial {trial}");
        }
    }
}

#[tokio::test]
async fn no_attempt_outlives_the_total_timeout() {
    let fleet = Fleet::start(3).unwrap();
    fleet.always(Reply::hang());
    let settings = in_turn().total_timeout(ms(300)).read_timeout(ms(5000)).retries_next_instance(3);
    let client = client(&fleet, settings);

    let error = client.get(URL).send().await.unwrap_err();
    assert_eq!(error.stop_reason(), Some(StopReason::TotalTimeout));
    assert!(error.is_timeout() && error.may_have_run());
    assert_eq!(error.attempts()[0].outcome(), Outcome::Cancelled);
    eventually(|| fleet[0].received() == 1 && fleet.open_connections() == 0).await;
    assert_eq!(fleet.order(), "A");
    assert!(at_rest(&client));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_budget_never_blocks_failover() {
    let fleet = Fleet::start(4).unwrap();
    fleet[0].kill();
    fleet[1].kill();
    let settings = ServiceSettings::new().retry_budget_percent(0.0).retry_budget_floor(0);
    let client =
        client(&fleet, settings.rule(RuleKind::Random).ejection(false).connect_timeout(ms(10_000)));

    let results = join_all((0..400).map(|_| tokio::spawn(client.post(URL).send()))).await;
    let results: Vec<_> = results.into_iter().map(Result::unwrap).collect();
    assert!(results.iter().all(Result::is_ok));
    let failovers: usize = results.iter().map(|result| attempts(result).len() - 1).sum();
    assert!(failovers > 100, "{failovers} would have fitted in the budget anyway");
    assert_eq!(fleet.requests().len(), 400);
}

#[tokio::test]
async fn the_caller_gets_the_last_response_whole() {
    let fleet = Fleet::start(3).unwrap();
    for instance in fleet.iter() {
        let body = format!(r#"{{"from":"{}"}}"#, instance.name());
        instance.always(Reply::status(503).header("retry-after", "7").body(body));
    }
    let response = client(&fleet, in_turn()).get(URL).send().await.unwrap();
    assert_eq!(response.status(), 503);
    assert_eq!(response.headers()["retry-after"], "7");
    assert_eq!(response.json::<serde_json::Value>().await.unwrap()["from"], "C");
}

#[tokio::test]
async fn a_retried_response_is_the_answer_if_nothing_later_is_sent() {
    for size in [10, 60_000, 1 << 20] {
        let fleet = Fleet::start(2).unwrap();
        fleet[0].always(Reply::status(503).body(vec![b'x'; size]));
        fleet[1].kill();
        let result = client(&fleet, in_turn().retries_next_instance(1)).get(URL).send().await;
        assert_eq!(tried(&fleet, &result), "AB");
        assert_eq!(result.unwrap().bytes().await.unwrap().len(), size);
    }
}

#[tokio::test]
async fn a_later_timeout_beats_an_earlier_response() {
    let fleet = Fleet::start(2).unwrap();
    fleet[0].always(Reply::status(503));
    fleet[1].always(Reply::hang());
    let settings = in_turn().retries_next_instance(1).read_timeout(ms(300));
    assert_eq!(
        client(&fleet, settings).get(URL).send().await.unwrap_err().kind(),
        ErrorKind::Timeout
    );
}

#[tokio::test]
async fn a_blip_does_not_black_out_the_only_instance() {
    let fleet = Fleet::start(1).unwrap();
    fleet[0].script([Reply::reset(), Reply::ok()]);
    let client = client(&fleet, ServiceSettings::new().ejection_failures(1));
    client.post(URL).send().await.unwrap_err();
    assert_eq!(client.post(URL).send().await.unwrap().status(), 200);
}
