//! One suite of retry safety, which every way of making a call must pass.

use bytes::Bytes;
use http::{Method, Request};
use http_body_util::{BodyExt, Full};
use riband::telemetry::{Detail, EventKind, Telemetry};
use riband::{Body, BoxError, CallSettings, Client, ErrorKind, Hooks, ServiceSettings};
use riband_fleet::{Fleet, Reply, eventually};
use tower_service::Service;

use super::{riband_error, stack};
use crate::support::{URL, at_rest, builder, client, in_turn, ms};

#[derive(Clone, Copy)]
pub(super) enum Via {
    Plain,
    Tower,
    Reqwest,
    Blocking,
}

#[derive(Debug)]
pub(super) struct Answer {
    pub(super) status: u16,
    body: Result<Bytes, BoxError>,
}

impl Answer {
    fn new(status: http::StatusCode, body: Result<Bytes, impl Into<BoxError>>) -> Self {
        Self { status: status.as_u16(), body: body.map_err(Into::into) }
    }
}

impl Via {
    pub(super) async fn send(
        self,
        client: &Client,
        request: Request<Bytes>,
    ) -> riband::Result<Answer> {
        match self {
            Self::Plain => {
                let response = client.execute(request.map(Body::from)).await?;
                Ok(Answer::new(response.status(), response.bytes().await))
            }
            Self::Tower => {
                let response = client.clone().call(request.map(Full::new)).await?;
                Ok(Answer::new(response.status(), response.collect().await.map(|it| it.to_bytes())))
            }
            Self::Reqwest => {
                let mut extensions = request.extensions().clone();
                let stack = stack(client);
                let call =
                    stack.execute_with_extensions(request.try_into().unwrap(), &mut extensions);
                let response = call.await.map_err(riband_error)?;
                Ok(Answer::new(response.status(), response.bytes().await))
            }
            Self::Blocking => {
                let client = riband::blocking::Client::from(client.clone());
                let call = move || {
                    let response = client.execute(request.map(Body::from))?;
                    Ok(Answer::new(response.status(), response.bytes()))
                };
                tokio::task::spawn_blocking(call).await.unwrap()
            }
        }
    }
}

pub(super) fn request(method: Method) -> Request<Bytes> {
    let body = if method == Method::GET { "" } else { "one book" };
    Request::builder().method(method).uri(URL).body(body.into()).unwrap()
}

/// Checks how often each of GET, PUT and POST is sent when its first attempt gets `reply`.
async fn assert_sent(via: Via, settings: ServiceSettings, reply: Reply, expected: [usize; 3]) {
    for (method, expected) in [Method::GET, Method::PUT, Method::POST].into_iter().zip(expected) {
        let fleet = Fleet::start(3).unwrap();
        fleet[0].always(reply.clone());
        let client = client(&fleet, settings.clone().connect_timeout(ms(20_000)));
        // An earlier test's background work may still call a port that has now become this fleet's.
        let mut marked = request(method.clone());
        marked.headers_mut().insert("x-test", fleet.list_of_servers().parse().unwrap());
        let is_ours = |got: &_| {
            riband_fleet::Request::header(got, "x-test") == Some(&fleet.list_of_servers())
        };
        let sent = || fleet.requests().into_iter().filter(is_ours).count();

        if let Err(error) = via.send(&client, marked).await {
            assert!(error.may_have_run(), "{error}");
        }
        eventually(|| at_rest(&client) && sent() >= expected).await;
        assert_eq!(sent(), expected, "{method} after {reply:?}");
    }
}

async fn statuses_are_retried_only_for_the_methods_that_allow_it(via: Via) {
    for (status, expected) in [
        (503, [2, 2, 1]),
        (502, [2, 1, 1]),
        (504, [2, 1, 1]),
        (500, [2, 1, 1]),
        (429, [1, 1, 1]),
        (404, [1, 1, 1]),
    ] {
        assert_sent(via, in_turn(), Reply::status(status), expected).await;
    }
}

async fn a_write_that_may_have_run_is_never_repeated(via: Via) {
    for reply in [Reply::close(), Reply::reset()] {
        assert_sent(via, in_turn(), reply, [2, 1, 1]).await;
    }
    // On a busy machine the retry can time out too, so the GET is allowed no third attempt.
    let settings = in_turn().read_timeout(ms(700)).max_attempts(2);
    assert_sent(via, settings, Reply::hang(), [2, 1, 1]).await;
}

async fn a_write_that_never_left_goes_to_another_instance(via: Via) {
    let fleet = Fleet::start(3).unwrap();
    fleet[0].kill();
    fleet[1].kill();
    let answer = via.send(&client(&fleet, in_turn()), request(Method::POST)).await.unwrap();
    assert_eq!((answer.status, fleet.order().as_str()), (200, "C"));
    assert_eq!(fleet.requests()[0].text(), "one book");

    fleet[2].kill();
    let error = via.send(&client(&fleet, in_turn()), request(Method::POST)).await.unwrap_err();
    assert!(error.is_connect() && !error.may_have_run(), "{error}");
}

async fn a_write_is_not_repeated_when_its_redirect_leads_nowhere(via: Via) {
    let (fleet, nowhere) = (Fleet::start(2).unwrap(), Fleet::start(1).unwrap());
    nowhere[0].kill();
    fleet.always(Reply::status(303).header("location", nowhere[0].url("/receipt")));
    for body in ["", "one book"] {
        fleet.clear_requests();
        let client = client(&fleet, in_turn().follow_redirects(true));
        let error =
            via.send(&client, request(Method::POST).map(|_| body.into())).await.unwrap_err();
        assert!(error.may_have_run(), "{error}");
        assert_eq!(fleet.order(), "A");
    }
}

/// Every redirect status, with a method that keeps its body and one that may lose it.
fn redirects() -> impl Iterator<Item = (u16, Method)> {
    [301, 302, 303, 307, 308].into_iter().flat_map(|it| [(it, Method::GET), (it, Method::POST)])
}

async fn a_services_redirect_is_the_answer_unless_asked(via: Via) {
    let (fleet, outside) = (Fleet::start(1).unwrap(), Fleet::start(1).unwrap());
    let client = client(&fleet, in_turn());
    for (status, method) in redirects() {
        fleet.always(Reply::status(status).header("location", outside[0].url("/")).body("moved"));
        let answer = via.send(&client, request(method)).await.unwrap();
        assert_eq!((answer.status, answer.body.unwrap()), (status, "moved".into()));
    }
    assert_eq!(outside.order(), "");
}

async fn added_headers_follow_a_redirect_within_the_service_alone(via: Via) {
    let (fleet, outside) = (Fleet::start(1).unwrap(), Fleet::start(1).unwrap());
    let sign = Hooks::new().before_attempt(|mut request| async {
        request.headers_mut().insert("x-signature", "signed".parse()?);
        Ok(request)
    });
    let key = [("x-api-key".to_owned(), "secret".into())];
    let settings = in_turn().follow_redirects(true).headers(key);
    let client = builder(&fleet, settings).hooks("hello-service", sign).build().unwrap();
    for (status, method) in redirects() {
        let to = |location: &str| Reply::status(status).header("location", location);
        fleet.script([to("/next"), to(&outside[0].url("/"))]);
        assert_eq!(via.send(&client, request(method)).await.unwrap().status, 200);
    }
    assert_eq!((fleet.requests().len(), outside.requests().len()), (20, 10));
    for (servers, key, signature) in
        [(fleet, Some("secret"), Some("signed")), (outside, None, None)]
    {
        for got in servers.requests() {
            assert_eq!((got.header("x-api-key"), got.header("x-signature")), (key, signature));
        }
    }
}

async fn every_attempt_is_the_callers_request_whatever_its_size(via: Via) {
    let fleet = Fleet::start(3).unwrap();
    fleet.script([Reply::status(503), Reply::status(503), Reply::ok()]);
    let body = Bytes::from_iter((0..3 << 20).map(|at: u32| (at % 251) as u8));
    let request = Request::put(format!("{URL}/a%2Fb?q=1+2&p=%7C")).header("x-order", "7");
    let answer = via.send(&client(&fleet, in_turn()), request.body(body.clone()).unwrap()).await;
    assert_eq!((answer.unwrap().status, fleet.order().as_str()), (200, "ABC"));
    for (got, instance) in fleet.requests().iter().zip(fleet.addresses()) {
        assert_eq!(got.target, "/hello/a%2Fb?q=1+2&p=%7C");
        assert_eq!(got.header("x-order"), Some("7"));
        assert_eq!(got.header("host"), Some(instance.to_string().as_str()));
        assert!(got.body == body);
    }
}

async fn the_last_attempt_that_was_sent_decides(via: Via) {
    let fleet = Fleet::start(2).unwrap();
    fleet[0].always(Reply::status(503).body("busy"));
    fleet[1].kill();
    let settings = in_turn().retries_same_instance(0).retries_next_instance(1);
    let answer = via.send(&client(&fleet, settings), request(Method::GET)).await.unwrap();
    assert_eq!((answer.status, answer.body.unwrap()), (503, "busy".into()));
}

async fn all_retrying_shares_one_count(via: Via) {
    let fleet = Fleet::start(3).unwrap();
    fleet.always(Reply::close());
    let settings = in_turn().retries_same_instance(1).retries_next_instance(2);
    let error = via.send(&client(&fleet, settings), request(Method::GET)).await.unwrap_err();
    assert_eq!((error.attempts().len(), fleet.order().as_str()), (6, "AABBCC"));
}

async fn a_mark_on_the_request_is_obeyed(via: Via) {
    for (method, idempotent, expected) in [(Method::POST, true, "AB"), (Method::GET, false, "A")] {
        let fleet = Fleet::start(2).unwrap();
        fleet[0].always(Reply::status(502));
        let mut request = request(method);
        request.extensions_mut().insert(CallSettings::new().idempotent(idempotent));
        via.send(&client(&fleet, in_turn()), request).await.unwrap();
        assert_eq!(fleet.order(), expected);
    }
}

async fn a_body_that_is_cut_off_or_stalls_is_an_error_and_not_retried(via: Via) {
    let reply = Reply::ok().body("half of this");
    for reply in [reply.clone().cut_after(4), reply.stall_after(4)] {
        let fleet = Fleet::start(2).unwrap();
        fleet.always(reply);
        let client = client(&fleet, in_turn().read_timeout(ms(700)));
        let answer = via.send(&client, request(Method::GET)).await.unwrap();
        assert!(answer.body.is_err());
        assert_eq!(fleet.order(), "A");
    }
}

async fn a_call_has_one_outcome_which_the_end_of_its_body_decides(via: Via) {
    let body = Reply::ok().body("hello, world").trickle(5, ms(50));
    for (reply, failed) in [(body.clone(), false), (body.cut_after(7), true)] {
        let (fleet, telemetry) = (Fleet::start(1).unwrap(), Telemetry::new());
        fleet.always(reply);
        let client = builder(&fleet, in_turn()).telemetry(telemetry.clone()).build().unwrap();
        let mut events = telemetry.subscribe(Detail::Calls, 10);
        via.send(&client, request(Method::GET)).await.unwrap();
        let EventKind::CallEnded(call) = events.try_recv().unwrap().kind else { panic!() };
        assert_eq!((call.failed, call.path.as_str()), (failed, "/hello"));
        assert!(call.outcome.total >= ms(100) && events.try_recv().is_none());
    }
}

async fn the_total_timeout_stops_everything(via: Via) {
    let fleet = Fleet::start(2).unwrap();
    fleet.always(Reply::hang());
    let client = client(&fleet, in_turn().total_timeout(ms(300)));
    let error = via.send(&client, request(Method::GET)).await.unwrap_err();
    assert!(error.is_timeout(), "{error}");
    eventually(|| at_rest(&client) && fleet.open_connections() == 0).await;
}

async fn fallbacks_and_unknown_names_work(via: Via) {
    let fleet = Fleet::start(1).unwrap();
    fleet[0].kill();
    let client = builder(&fleet, in_turn().fallback_body("sorry")).build().unwrap();
    assert_eq!(via.send(&client, request(Method::GET)).await.unwrap().body.unwrap(), "sorry");

    let misspelt = Request::get("http://helo-service/").body(Bytes::new()).unwrap();
    assert_eq!(via.send(&client, misspelt).await.unwrap_err().kind(), ErrorKind::UnknownService);
}

macro_rules! suite {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            suite!(@each $test: plain Plain, tower Tower, reqwest Reqwest, blocking Blocking);
        }
    )*};
    (@each $test:ident: $($name:ident $via:ident),*) => {$(
        #[tokio::test]
        async fn $name() {
            super::$test(super::Via::$via).await;
        }
    )*};
}

suite!(
    statuses_are_retried_only_for_the_methods_that_allow_it,
    a_write_that_may_have_run_is_never_repeated,
    a_write_that_never_left_goes_to_another_instance,
    a_write_is_not_repeated_when_its_redirect_leads_nowhere,
    a_services_redirect_is_the_answer_unless_asked,
    added_headers_follow_a_redirect_within_the_service_alone,
    every_attempt_is_the_callers_request_whatever_its_size,
    the_last_attempt_that_was_sent_decides,
    all_retrying_shares_one_count,
    a_mark_on_the_request_is_obeyed,
    a_body_that_is_cut_off_or_stalls_is_an_error_and_not_retried,
    a_call_has_one_outcome_which_the_end_of_its_body_decides,
    the_total_timeout_stops_everything,
    fallbacks_and_unknown_names_work,
);
