//! What settings and hooks do to requests.

use http_body_util::BodyExt;
use riband::settings::RouteSettings;
use riband::{Body, CallSettings, ErrorKind, Hooks, StopReason};
use riband_fleet::{Fleet, Reply};

use crate::peers::outcomes;
use crate::support::{URL, builder, client, in_turn, ms};

#[tokio::test]
async fn default_headers_yield_to_the_callers_and_the_base_path_comes_first() {
    let fleet = Fleet::start(1).unwrap();
    let headers = ["tenant", "accept"].map(|name| (name.to_owned(), "default".into()));
    let client = client(&fleet, in_turn().headers(headers).base_path("app/v1/"));
    client.get("http://hello-service/a%2Fb?q=1").header("accept", "own").send().await.unwrap();
    client.get("http://hello-service?q=1").send().await.unwrap();

    let requests = fleet.requests();
    assert_eq!([&requests[0].target, &requests[1].target], ["/app/v1/a%2Fb?q=1", "/app/v1/?q=1"]);
    assert_eq!(["tenant", "accept"].map(|it| requests[0].header(it).unwrap()), ["default", "own"]);
}

#[tokio::test]
async fn the_host_of_a_forwarded_request_never_reaches_an_instance() {
    let fleet = Fleet::start(1).unwrap();
    let own = fleet[0].address().to_string();
    let as_header = [("Host".to_owned(), "header.test".into())];
    for (settings, expected) in [
        (in_turn(), own.as_str()),
        (in_turn().host("setting.test"), "setting.test"),
        (in_turn().headers(as_header), "header.test"),
    ] {
        let request = riband::http::Request::get("/").header("host", "a").header("host", "b");
        let request = request.body(Body::empty()).unwrap();
        client(&fleet, settings).forward("hello-service", request).await.unwrap();
        let headers = fleet.requests().pop().unwrap().headers;
        assert_eq!(Vec::from_iter(headers.get_all("host")), [expected]);
    }
}

#[tokio::test]
async fn a_question_to_the_whole_server_gets_no_base_path() {
    let fleet = Fleet::start(1).unwrap();
    let request = riband::http::Request::options("*").body(riband::Body::empty()).unwrap();
    client(&fleet, in_turn().base_path("/app")).forward("hello-service", request).await.unwrap();
    assert_eq!(fleet.requests()[0].target, "*");
}

#[tokio::test]
async fn the_hook_signs_a_fresh_copy_for_each_instance_and_can_end_the_call() {
    let fleet = Fleet::start(2).unwrap();
    fleet[0].always(Reply::status(503));
    let hooks = Hooks::new().before_attempt(async |mut request| {
        let body =
            request.body().clone().filter(|body| !body.is_empty()).ok_or("nothing to sign")?;
        let signature = format!("{} {}", request.uri(), body.len());
        request.headers_mut().append("signature", signature.parse()?);
        Ok(request)
    });
    let client = builder(&fleet, in_turn()).hooks("hello-service", hooks).build().unwrap();
    client.put(URL).body("abc").send().await.unwrap();

    for instance in fleet.iter() {
        let headers = instance.requests().remove(0).headers;
        let signatures: Vec<_> = headers.get_all("signature").iter().collect();
        assert_eq!(signatures, [&format!("{} 3", instance.url("/hello"))]);
    }
    let error = client.put(URL).send().await.unwrap_err();
    assert!(error.kind() == ErrorKind::Request && !error.may_have_run(), "{error}");
    assert_eq!(fleet.order(), "AB");
}

#[tokio::test]
async fn a_request_beats_its_route_which_beats_the_service() {
    let fleet = Fleet::start(4).unwrap();
    fleet.always(Reply::status(503));
    let route =
        RouteSettings::new("/reports/{id}".parse().unwrap(), CallSettings::new().max_attempts(2));
    let client = client(&fleet, in_turn().ejection(false).max_attempts(4).routes([route]));
    let once = CallSettings::new().max_attempts(1);
    for (request, attempts) in [
        (client.get(URL), 4),
        (client.get("http://hello-service/reports/7"), 2),
        (client.get("http://hello-service/reports/7").settings(once), 1),
    ] {
        assert_eq!(request.send().await.unwrap().attempts().len(), attempts);
    }
}

#[tokio::test]
async fn the_time_left_is_passed_on_and_only_ever_shortens_a_call() {
    let fleet = Fleet::start(2).unwrap();
    fleet.script([Reply::status(503).delay(ms(100)), Reply::ok()]);
    let on = client(&fleet, in_turn().propagate_deadline(true).total_timeout(ms(20_000)));
    on.get(URL).header("riband-time-left", "999999").send().await.unwrap();
    client(&fleet, in_turn()).get(URL).timeout(ms(20_000)).send().await.unwrap();

    let requests = fleet.requests();
    let left = |index: usize| requests[index].header("riband-time-left")?.parse::<u64>().ok();
    assert!(left(0).unwrap() <= 20_000 && left(1).unwrap() <= left(0).unwrap() - 100);
    assert_eq!(left(2), None);

    fleet.always(Reply::hang());
    for left in ["0", "50"] {
        let error = on.get(URL).header("riband-time-left", left).send().await.unwrap_err();
        assert_eq!(error.stop_reason(), Some(StopReason::TotalTimeout));
    }
}

#[tokio::test]
async fn a_failure_inside_a_200_counts_against_the_instance_but_is_not_retried() {
    let fleet = Fleet::start(2).unwrap();
    let json = |text| Reply::ok().header("content-type", "application/json").body(text);
    fleet[0].always(json(r#"{"code": 500}"#).chunked().trickle(5, ms(1)));
    fleet[1].always(json(r#"{"code": 0}"#));
    let settings = in_turn().failure_pointer("/code").failure_values(["500".to_owned()]);
    let client = client(&fleet, settings.ejection_time(ms(30_000)));
    for _ in 0..10 {
        let result = client.get(URL).send().await;
        assert_eq!(outcomes(&result), "200");
        assert!(result.unwrap().json::<serde_json::Value>().await.unwrap()["code"].is_number());
    }
    assert_eq!(fleet.order(), "ABABABBBBB");
}

#[tokio::test]
async fn requests_that_could_be_read_two_ways_are_refused() {
    let fleet = Fleet::start(1).unwrap();
    let client = client(&fleet, in_turn());
    let post = |length| client.post(URL).header("content-length", length).body("hello");
    for request in [
        post("4"),
        post("4").body(Body::reopenable(|| "hello".into())),
        post("0").body(Body::wrap_stream(futures_util::stream::iter([Ok::<_, String>("hello")]))),
        post("+5"),
        post("5").header("content-length", "6"),
        client.request(riband::Method::CONNECT, URL),
    ] {
        assert_eq!(request.send().await.unwrap_err().kind(), ErrorKind::Request);
    }
    assert_eq!(fleet.order(), "");
}

/// A call's future is moved whenever it is spawned or boxed, so rare paths stay out of it.
#[test]
fn a_calls_future_stays_small() {
    let size = size_of_val(&riband::Client::new().get(URL).send());
    assert!(size <= 5 * 1024, "{size} bytes");
}

#[tokio::test]
async fn a_forwarded_body_of_unknown_length_that_came_whole_is_sent_as_bytes() {
    let fleet = Fleet::start(1).unwrap();
    // Mapping a body hides its length, as HTTP/2 does when no header states one.
    let body = Body::wrap(Body::from("whole").map_frame(|frame| frame));
    let request = riband::http::Request::post("/hello").body(body).unwrap();
    client(&fleet, in_turn()).forward("hello-service", request).await.unwrap();
    assert_eq!(fleet.requests()[0].header("content-length"), Some("5"));
}
