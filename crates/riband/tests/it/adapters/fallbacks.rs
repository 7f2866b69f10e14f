//! Which fallback answers a failed call, whichever way the call is made.

use std::future::ready;

use bytes::Bytes;
use http::{Method, Request, StatusCode};
use riband::{CallSettings, Client, Hooks};
use riband_fleet::Reply;

use super::every_way::{EVERY_WAY, fleet_that_answers, to};
use super::safety::request;
use crate::support::{builder, client, in_turn, ms};

/// The status that the caller gets, which must be the same in every way.
async fn status(client: &Client, request: Request<Bytes>) -> u16 {
    let mut statuses = Vec::new();
    for via in EVERY_WAY {
        statuses.push(via.send(client, request.clone()).await.unwrap().status);
    }
    statuses.dedup();
    assert_eq!(statuses.len(), 1, "{statuses:?}");
    statuses[0]
}

fn answer(status: u16) -> http::Response<&'static str> {
    http::Response::builder().status(status).body("instead").unwrap()
}

#[tokio::test]
async fn a_service_wide_fallback_never_makes_a_failed_write_look_successful() {
    let fleet = fleet_that_answers(1, Reply::status(500));
    for (fallback, for_write) in [(200, 500), (303, 500), (503, 503)] {
        let hook = Hooks::new().fallback(move |_| ready(answer(fallback)));
        let fixed = builder(&fleet, in_turn().fallback_status(fallback));
        for client in [fixed, builder(&fleet, in_turn()).default_hooks(hook)] {
            let client = client.build().unwrap();
            assert_eq!(status(&client, request(Method::GET)).await, fallback);
            for method in [Method::POST, Method::PUT, Method::DELETE] {
                assert_eq!(status(&client, request(method)).await, for_write);
            }
        }
    }

    fleet[0].kill();
    let client = client(&fleet, in_turn().fallback_body("[]").max_attempts(1));
    for via in EVERY_WAY {
        assert!(via.send(&client, request(Method::POST)).await.unwrap_err().is_connect());
    }
}

#[tokio::test]
async fn a_routes_fallback_comes_first_sees_the_request_and_can_decline() {
    let fleet = fleet_that_answers(1, Reply::status(500).body("broken"));
    let settings = in_turn()
        .fallback_status(200)
        .route("POST /events", CallSettings::new().fallback_status(204))
        .route("/balance", CallSettings::new().fallback(false));
    let hooks = Hooks::new().route_fallback("POST /orders", |failed| async move {
        assert_eq!(failed.request.body().as_deref(), Some(&b"one book"[..]));
        assert_eq!(failed.error.status(), Some(StatusCode::INTERNAL_SERVER_ERROR));
        (failed.request.uri().query() == Some("queue")).then(|| answer(202))
    });
    let client = builder(&fleet, settings).hooks("hello-service", hooks).build().unwrap();
    for (method, path, expected) in [
        (Method::POST, "/events", 204),
        (Method::POST, "/orders?queue", 202),
        (Method::POST, "/orders", 500),
        (Method::GET, "/orders", 200),
        (Method::GET, "/balance", 500),
    ] {
        let url = format!("http://hello-service{path}");
        assert_eq!(status(&client, to(&url, method)).await, expected, "{path}");
    }
    let declined =
        client.post("http://hello-service/orders").body("one book").send().await.unwrap();
    assert!(!declined.is_fallback());
    assert_eq!(declined.text().await.unwrap(), "broken");
}

#[tokio::test]
async fn the_fallback_of_a_catch_all_route_never_makes_a_failed_write_look_successful() {
    let fleet = fleet_that_answers(1, Reply::status(500));
    for (route, for_write) in
        [("/**", 500), ("/*", 500), ("/hello/**", 500), ("/hello", 202), ("GET,POST /**", 202)]
    {
        let fixed = in_turn().route(route, CallSettings::new().fallback_status(202));
        let narrower = in_turn().route("POST /hello", CallSettings::new().read_timeout(ms(60_000)));
        let hook = Hooks::new().route_fallback(route, |_| ready(Some(answer(202))));
        for client in [
            builder(&fleet, fixed.clone()),
            builder(&fleet, narrower).defaults(fixed),
            builder(&fleet, in_turn()).default_hooks(hook),
        ] {
            let client = client.build().unwrap();
            assert_eq!(status(&client, request(Method::GET)).await, 202, "{route}");
            assert_eq!(status(&client, request(Method::POST)).await, for_write, "{route}");
        }
    }
}
