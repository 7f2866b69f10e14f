//! Settings and hooks add up in the same way, whichever way a call is made.

use std::future::ready;
use std::time::Duration;

use http::{Method, StatusCode};
use riband::config::{Format, Loader};
use riband::{
    AttemptInfo, CallContext, CallSettings, Client, ClientBuilder, ErrorKind, Hooks, RetryStrategy,
    ServiceSettings, ServiceUnavailableRetry,
};
use riband_fleet::{Fleet, Reply};

use super::every_way::{fleet_that_answers, sent, times_sent, to, with};
use super::safety::request;
use crate::support::{URL, builder, in_turn, ms};

fn with_file(fleet: &Fleet, properties: &str) -> ClientBuilder {
    let loader = Loader::new().text("application.properties", properties, Format::Properties);
    builder(fleet, in_turn()).loader(loader)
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
