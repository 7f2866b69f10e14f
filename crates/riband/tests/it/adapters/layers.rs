//! Settings and hooks add up in the same way, whichever way a call is made.

use std::future::ready;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, StatusCode};
use riband::config::{Format, Loader};
use riband::{
    AttemptInfo, CallContext, CallSettings, Client, ClientBuilder, ErrorKind, Hooks, RetryStrategy,
    ServiceSettings, ServiceUnavailableRetry, StopReason,
};
use riband_fleet::{Fleet, Reply, eventually};

use super::safety::{Via, request};
use crate::support::{URL, at_rest, builder, client, in_turn, ms};

const EVERY_WAY: [Via; 4] = [Via::Plain, Via::Tower, Via::Reqwest, Via::Blocking];

fn fleet_that_answers(count: usize, reply: Reply) -> Fleet {
    let fleet = Fleet::start(count).unwrap();
    fleet.always(reply);
    fleet
}

fn with_file(fleet: &Fleet, properties: &str) -> ClientBuilder {
    let loader = Loader::new().text("application.properties", properties, Format::Properties);
    builder(fleet, in_turn()).loader(loader)
}

fn to(url: &str, method: Method) -> Request<Bytes> {
    let mut request = request(method);
    *request.uri_mut() = url.parse().unwrap();
    request
}

fn with<T: Clone + Send + Sync + 'static>(mut request: Request<Bytes>, value: T) -> Request<Bytes> {
    request.extensions_mut().insert(value);
    request
}

/// The requests that reach `fleet` for one call, once in each way.
async fn sent(
    client: &Client,
    fleet: &Fleet,
    request: Request<Bytes>,
) -> [Vec<riband_fleet::Request>; 4] {
    let mut sent = EVERY_WAY.map(|_| Vec::new());
    for (via, sent) in EVERY_WAY.into_iter().zip(&mut sent) {
        fleet.clear_requests();
        via.send(client, request.clone()).await.unwrap();
        *sent = fleet.requests();
    }
    sent
}

async fn times_sent(client: ClientBuilder, fleet: &Fleet, request: Request<Bytes>) -> [usize; 4] {
    sent(&client.build().unwrap(), fleet, request).await.map(|requests| requests.len())
}

#[tokio::test]
async fn no_default_repeats_a_post_to_an_ordinary_url() {
    let fleet = fleet_that_answers(1, Reply::status(503));
    for line in [
        "ribbon.OkToRetryOnAllOperations=true\nribbon.retryableStatusCodes=503\nribbon.MaxAutoRetries=2",
        "riband.default.idempotent=true",
        "riband.default.idempotency-key=true",
        "riband.default.retry.unavailable.interval=1ms",
        "riband.default.routes[0].path=/**\nriband.default.routes[0].idempotent=true",
    ] {
        let file = || with_file(&fleet, &format!("{line}\nriband.default.use-proxy=false"));
        let post = |url: &str| {
            let mut request = to(url, Method::POST);
            request.headers_mut().insert("idempotency-key", 7.into());
            request
        };
        assert_eq!(times_sent(file(), &fleet, post(&fleet[0].url("/pay"))).await, [1; 4], "{line}");
        assert!(times_sent(file(), &fleet, post(URL)).await.iter().all(|&n| n > 1), "{line}");
    }
}

#[tokio::test]
async fn no_default_refuses_a_call_to_an_ordinary_url_or_adds_to_it() {
    let fleet = Fleet::start(1).unwrap();
    let defaults = ServiceSettings::new()
        .use_proxy(false)
        .breaker_force_open(true)
        .protocol(riband::settings::Protocol::Http2)
        .total_timeout(ms(60_000))
        .propagate_deadline(true);
    let client = Client::builder().defaults(defaults).build().unwrap();
    for requests in sent(&client, &fleet, to(&fleet[0].url("/"), Method::GET)).await {
        assert_eq!(requests[0].version, http::Version::HTTP_11);
        assert_eq!(requests[0].header("riband-time-left"), None);
    }
}

#[tokio::test]
async fn headers_of_every_layer_are_merged_unless_a_service_drops_the_default_ones() {
    let fleet = Fleet::start(1).unwrap();
    let file = "
        riband.default.headers.a=default
        riband.default.headers.x-both=default
        feign.client.config.default.default-request-headers.b=feign-default
        riband.services.hello-service.headers.c=service
        feign.client.config.hello-service.default-request-headers.d=feign-service
    ";
    for (inherits, expected) in [
        (true, "default feign-default service feign-service code-default code code"),
        (false, "- - service feign-service - code code"),
    ] {
        let own = ServiceSettings::new().header("f", "code").header("X-Both", "code");
        let client = with_file(&fleet, file)
            .defaults(ServiceSettings::new().header("e", "code-default"))
            .service("hello-service", own.inherit_headers(inherits));
        for requests in sent(&client.build().unwrap(), &fleet, request(Method::GET)).await {
            let names = ["a", "b", "c", "d", "e", "f", "x-both"];
            assert_eq!(
                names.map(|name| requests[0].header(name).unwrap_or("-")).join(" "),
                expected
            );
        }
    }
}

#[tokio::test]
async fn code_beats_a_file_that_answers_the_same_question_with_another_key() {
    let fleet = fleet_that_answers(3, Reply::status(503));
    let once = ServiceSettings::new().max_attempts(1);
    let get = || request(Method::GET);
    for line in [
        "hello-service.ribbon.MaxAutoRetries=2",
        "riband.services.hello-service.retry.unavailable.max-retries=4",
    ] {
        let client = with_file(&fleet, line).service("hello-service", once.clone());
        assert_eq!(times_sent(client, &fleet, get()).await, [1; 4], "{line}");
    }
    let client = with_file(&fleet, "ribbon.MaxAutoRetries=2").defaults(once.clone());
    assert_eq!(times_sent(client, &fleet, get()).await, [1; 4]);

    let client = with_file(&fleet, "riband.services.hello-service.headers.Host=from-file")
        .service("hello-service", once.host("from-code"));
    for requests in sent(&client.build().unwrap(), &fleet, get()).await {
        assert_eq!(requests[0].header("host"), Some("from-code"));
    }
}

#[tokio::test]
async fn a_route_in_code_joins_those_of_the_file() {
    let fleet = fleet_that_answers(3, Reply::status(502));
    let file = "riband.services.hello-service.routes[0].path=/search\n\
                riband.services.hello-service.routes[0].idempotent=true";
    let own = ServiceSettings::new().route("GET /hello", CallSettings::new().max_attempts(2));
    let client = || with_file(&fleet, file).service("hello-service", own.clone());
    assert_eq!(times_sent(client(), &fleet, request(Method::GET)).await, [2; 4]);
    let search = to("http://hello-service/search", Method::POST);
    assert_eq!(times_sent(client(), &fleet, search).await, [3; 4]);
}

#[tokio::test]
async fn a_route_keeps_what_a_lower_layer_says_about_the_same_path() {
    let fleet = fleet_that_answers(3, Reply::status(502));
    let own =
        ServiceSettings::new().route("GET /hello", CallSettings::new().read_timeout(ms(60_000)));
    for level in ["default", "services.hello-service"] {
        let route = format!("riband.{level}.routes[0]");
        let file = format!("{route}.path=/hello\n{route}.idempotent=false");
        let client = with_file(&fleet, &file).service("hello-service", own.clone());
        assert_eq!(times_sent(client, &fleet, request(Method::GET)).await, [1; 4], "{level}");
    }
}

#[test]
fn settings_that_are_given_back_to_their_client_do_not_grow() {
    let own = ServiceSettings::new().route("/a", CallSettings::new().max_attempts(2));
    let client = Client::builder().service("s", own.exclude(["a:1".to_owned()])).build().unwrap();
    let before = client.settings();
    client.reconfigure((*before).clone()).unwrap();
    assert_eq!(client.settings(), before);
}

#[tokio::test]
async fn a_user_agent_beats_an_inherited_header_of_that_name() {
    let fleet = Fleet::start(1).unwrap();
    let file = || with_file(&fleet, "riband.default.headers.User-Agent=from-file");
    let own = ServiceSettings::new().user_agent("from-code");
    for client in [file().user_agent("from-code"), file().service("hello-service", own)] {
        for requests in sent(&client.build().unwrap(), &fleet, request(Method::GET)).await {
            assert_eq!(requests[0].header("user-agent"), Some("from-code"));
        }
    }
}

#[test]
fn a_malformed_route_is_reported_by_build() {
    let settings = ServiceSettings::new().route("orders/**", CallSettings::new());
    let hooks =
        Hooks::new().route_fallback("GET /*.json", |_| ready(Some(http::Response::new(""))));
    for (builder, text) in [
        (Client::builder().service("s", settings), "orders/**"),
        (Client::builder().hooks("s", hooks), "/*.json"),
    ] {
        let error = builder.build().unwrap_err();
        assert!(error.kind() == ErrorKind::Config && error.to_string().contains(text), "{error}");
    }
}

#[tokio::test]
async fn a_requests_count_limits_the_503_strategy() {
    let fleet = fleet_that_answers(1, Reply::status(503));
    let in_code = Hooks::new().strategy(ServiceUnavailableRetry::new(4, ms(1)).unwrap());
    let in_settings = in_turn().unavailable_max_retries(4).unavailable_interval(ms(1));
    for (own, expected) in [(None, 5), (Some(2), 2), (Some(1), 1), (Some(9), 5)] {
        let mut own_settings = CallSettings::new();
        own_settings.max_attempts = own;
        let post = with(request(Method::POST), own_settings);
        let hooked = builder(&fleet, in_turn()).hooks("hello-service", in_code.clone());
        for client in [builder(&fleet, in_settings.clone()), hooked] {
            assert_eq!(times_sent(client, &fleet, post.clone()).await, [expected; 4], "{own:?}");
        }
    }
}

fn appending(word: &'static str) -> Hooks {
    Hooks::new().before_attempt(move |mut request| async move {
        let so_far = request.headers().get("x-hooks").map_or("", |it| it.to_str().unwrap());
        let value = format!("{so_far}{word};").parse()?;
        request.headers_mut().insert("x-hooks", value);
        Ok(request)
    })
}

#[tokio::test]
async fn every_before_attempt_hook_runs_unless_a_service_drops_the_default_ones() {
    let fleet = Fleet::start(1).unwrap();
    for (inherits, expected) in [(true, "log;tenant;token;sign;"), (false, "token;sign;")] {
        let client = builder(&fleet, in_turn().inherit_hooks(inherits))
            .hooks("hello-service", appending("token"))
            .default_hooks(appending("log"))
            .hooks("hello-service", appending("sign"))
            .default_hooks(appending("tenant"));
        for requests in sent(&client.build().unwrap(), &fleet, request(Method::GET)).await {
            assert_eq!(requests[0].header("x-hooks"), Some(expected));
        }
    }
}

#[tokio::test]
async fn a_hook_sees_the_service_the_extensions_and_the_previous_attempt() {
    #[derive(Clone)]
    struct Tenant(&'static str);

    let fleet = fleet_that_answers(2, Reply::status(502));
    let hooks = Hooks::new().before_attempt(|mut request| async move {
        let (info, tenant) = (AttemptInfo::of(&request), request.extensions().get::<Tenant>());
        let (name, number, status) = (info.service(), info.number(), info.previous_status());
        let seen = format!("{name} {} {number} {status:?}", tenant.map_or("-", |it| it.0));
        request.headers_mut().insert("x-seen", seen.parse()?);
        Ok(request)
    });
    let client = builder(&fleet, in_turn().max_attempts(2)).default_hooks(hooks).build().unwrap();
    for requests in sent(&client, &fleet, with(request(Method::GET), Tenant("acme"))).await {
        let seen: Vec<_> = requests.iter().map(|it| it.header("x-seen").unwrap()).collect();
        assert_eq!(seen, ["hello-service acme 1 None", "hello-service acme 2 Some(502)"]);
    }
}

struct OnceAfter401;

impl RetryStrategy for OnceAfter401 {
    fn should_retry(&self, reply: &riband::Reply<'_>, count: u32, _: &CallContext<'_>) -> bool {
        reply.status == StatusCode::UNAUTHORIZED && count == 1
    }

    fn interval(&self, _: &riband::Reply<'_>, _: u32) -> Duration {
        Duration::ZERO
    }
}

#[tokio::test]
async fn a_strategy_about_401_leaves_503_to_whatever_governed_it() {
    let fleet = fleet_that_answers(3, Reply::status(503));
    let about_401 = Hooks::new().strategy(OnceAfter401);
    let about_503 = Hooks::new().strategy(ServiceUnavailableRetry::new(1, ms(1)).unwrap());
    for (client, expected) in [
        (builder(&fleet, in_turn()), 3),
        (builder(&fleet, in_turn().unavailable_max_retries(3).unavailable_interval(ms(1))), 4),
        (builder(&fleet, in_turn()).default_hooks(about_503), 2),
    ] {
        let client = client.hooks("hello-service", about_401.clone());
        assert_eq!(times_sent(client, &fleet, request(Method::GET)).await, [expected; 4]);
    }
}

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

#[tokio::test]
async fn the_default_plan_hands_over_a_response_that_asks_for_a_long_wait() {
    for status in [429, 503] {
        let fleet = fleet_that_answers(1, Reply::status(status).header("retry-after", "5"));
        let get = request(Method::GET);
        assert_eq!(times_sent(builder(&fleet, in_turn()), &fleet, get).await, [1; 4]);
        let response = client(&fleet, in_turn()).get(URL).send().await.unwrap();
        assert_eq!(response.stop_reason(), StopReason::WaitTooLong);
    }
}

#[tokio::test]
async fn a_lone_address_that_refuses_gets_the_whole_count() {
    let fleet = Fleet::start(1).unwrap();
    fleet[0].kill();
    for (settings, expected) in [(in_turn(), 3), (in_turn().max_attempts(5), 5)] {
        for via in EVERY_WAY {
            let client = client(&fleet, settings.clone());
            let error = via.send(&client, request(Method::POST)).await.unwrap_err();
            assert_eq!((error.attempts().len(), error.may_have_run()), (expected, false));
        }
    }
}

#[tokio::test]
async fn retries_on_a_lone_address_use_new_connections() {
    let fleet = fleet_that_answers(1, Reply::status(503));
    let response = client(&fleet, in_turn()).get(URL).send().await.unwrap();
    assert_eq!((response.attempts().len(), fleet.accepted_connections()), (3, 3));
}

fn four_retries() -> Hooks {
    Hooks::new().strategy(ServiceUnavailableRetry::new(4, ms(1)).unwrap())
}

fn direct() -> ServiceSettings {
    ServiceSettings::new().use_proxy(false)
}

#[tokio::test]
async fn a_default_strategy_resends_a_post_to_an_ordinary_url_only_in_a_client_without_services() {
    let fleet = fleet_that_answers(1, Reply::status(503));
    let (get, post) = (to(&fleet[0].url("/"), Method::GET), to(&fleet[0].url("/"), Method::POST));
    let hooked = |builder: ClientBuilder| builder.defaults(direct()).default_hooks(four_retries());
    let with_service = || hooked(builder(&fleet, in_turn()));
    for (request, expected) in [
        (post.clone(), 1),
        (with(post.clone(), CallSettings::new().total_timeout(ms(60_000))), 1),
        (with(post.clone(), CallSettings::new().idempotent(true)), 5),
        (get, 5),
        (request(Method::POST), 5),
    ] {
        assert_eq!(times_sent(with_service(), &fleet, request).await, [expected; 4]);
    }

    let client = hooked(Client::builder()).build().unwrap();
    assert_eq!(sent(&client, &fleet, post.clone()).await.map(|it| it.len()), [5; 4]);
    let mut settings = (*client.settings()).clone();
    settings.services.insert("orders".parse().unwrap(), ServiceSettings::new());
    client.reconfigure(settings).unwrap();
    assert_eq!(sent(&client, &fleet, post).await.map(|it| it.len()), [1; 4]);
}

#[tokio::test]
async fn max_attempts_in_code_limits_every_count_in_a_file() {
    let fleet = fleet_that_answers(1, Reply::status(503));
    let twice = ServiceSettings::new().max_attempts(2);
    let own = "riband.services.hello-service";
    for (file, expected) in [
        ("hello-service.ribbon.MaxAutoRetries=2".to_owned(), 2),
        (format!("{own}.retry.max-attempts=4"), 2),
        (format!("{own}.retry.unavailable.max-retries=4\n{own}.retry.unavailable.interval=1ms"), 2),
        (format!("{own}.routes[0].path=/hello\n{own}.routes[0].retry.max-attempts=4"), 2),
        (
            "riband.default.routes[0].path=/**\nriband.default.routes[0].retry.max-attempts=4"
                .into(),
            2,
        ),
        (format!("{own}.routes[0].path=/hello\n{own}.routes[0].retry.max-attempts=1"), 1),
    ] {
        for client in [
            with_file(&fleet, &file).defaults(twice.clone()),
            with_file(&fleet, &file).service("hello-service", twice.clone()),
        ] {
            assert_eq!(
                times_sent(client, &fleet, request(Method::GET)).await,
                [expected; 4],
                "{file}"
            );
        }
    }
    let four = CallSettings::new().max_attempts(4);
    for in_code in [in_turn().max_attempts(4), in_turn().route("/hello", four)] {
        let client = builder(&fleet, in_code).defaults(twice.clone());
        assert_eq!(times_sent(client, &fleet, request(Method::GET)).await, [4; 4]);
    }
}

#[tokio::test]
async fn other_retry_settings_in_code_do_not_lift_its_limit() {
    let own = "riband.services.hello-service";
    let attempts = |count| ServiceSettings::new().max_attempts(count);

    let fleet = fleet_that_answers(1, Reply::status(502));
    let file = format!("{own}.routes[0].path=/hello\n{own}.routes[0].retry.max-attempts=5");
    let everywhere = attempts(1).route("/**", CallSettings::new().max_attempts(2));
    let client = with_file(&fleet, &file).defaults(everywhere);
    assert_eq!(times_sent(client, &fleet, request(Method::GET)).await, [2; 4]);

    let strategy = ServiceSettings::new().unavailable_interval(ms(1));
    let client = with_file(&fleet, "hello-service.ribbon.MaxAutoRetries=3").defaults(attempts(1));
    let client = client.service("hello-service", strategy);
    assert_eq!(times_sent(client, &fleet, request(Method::GET)).await, [1; 4]);

    let fleet = fleet_that_answers(1, Reply::status(503));
    let strategy = format!("{own}.retry.unavailable");
    let file =
        format!("{own}.retry.max-attempts=1\n{strategy}.max-retries=4\n{strategy}.interval=1ms");
    let client = with_file(&fleet, &file).defaults(attempts(3));
    assert_eq!(times_sent(client, &fleet, request(Method::GET)).await, [3; 4]);
}

#[tokio::test]
async fn max_attempts_in_code_limits_the_strategy_hooks_of_its_level_and_those_it_inherits() {
    let fleet = fleet_that_answers(1, Reply::status(503));
    let (name, twice) = ("hello-service", direct().max_attempts(2));
    let plain = || builder(&fleet, in_turn());
    let about_401 = Hooks::new().strategy(OnceAfter401);
    for (client, expected) in [
        (plain().defaults(twice.clone()).default_hooks(four_retries()), 2),
        (plain().defaults(twice.clone()).default_hooks(four_retries()).hooks(name, about_401), 2),
        (plain().service(name, twice.clone()).default_hooks(four_retries()), 2),
        (plain().service(name, twice.clone()).hooks(name, four_retries()), 2),
        (plain().defaults(twice.clone()).hooks(name, four_retries()), 5),
        (with_file(&fleet, "riband.default.retry.max-attempts=2").default_hooks(four_retries()), 5),
    ] {
        assert_eq!(times_sent(client, &fleet, request(Method::POST)).await, [expected; 4]);
    }
    let client = Client::builder().defaults(twice).default_hooks(four_retries());
    assert_eq!(times_sent(client, &fleet, to(&fleet[0].url("/"), Method::POST)).await, [2; 4]);
}

#[tokio::test]
async fn no_default_count_makes_a_call_to_an_ordinary_url_wait_long() {
    let fleet = fleet_that_answers(1, Reply::status(429).header("retry-after", "6"));
    for line in ["ribbon.MaxAutoRetriesNextServer=2", "riband.default.retry.wait=1ms"] {
        let client = with_file(&fleet, line).defaults(direct());
        assert_eq!(times_sent(client, &fleet, to(&fleet[0].url("/"), Method::GET)).await, [1; 4]);
    }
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

#[tokio::test]
async fn a_route_keeps_what_a_lower_layer_says_about_any_path_that_both_match() {
    let fleet = fleet_that_answers(3, Reply::status(502));
    let file = "riband.default.routes[0].methods=GET\nriband.default.routes[0].path=/{name}\n\
                riband.default.routes[0].idempotent=false";
    for route in ["/**", "/*", "/hello", "GET,PUT /hello/**"] {
        let own = in_turn().route(route, CallSettings::new().read_timeout(ms(60_000)));
        let client = with_file(&fleet, file).service("hello-service", own);
        assert_eq!(times_sent(client, &fleet, request(Method::GET)).await, [1; 4], "{route}");
    }
}
