//! What is special to the reqwest middleware.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::StreamExt;
use http::header::AUTHORIZATION;
use http::{Extensions, HeaderMap, Method};
use reqwest::ClientBuilder;
use reqwest::redirect::Policy;
use reqwest_middleware::{Middleware, Next};
use riband::{Body, CallSettings, Client, ErrorKind, ServiceSettings};
use riband_fleet::{Fleet, Reply};

use super::{plain_reqwest, riband_error, stack};
use crate::peers::{client_of, is_alone, run_alone};
use crate::support::{URL, builder, client, in_turn, ms};

/// Notes the port of each request that it sees in a header and in the extensions.
struct Stamp;

#[async_trait::async_trait]
impl Middleware for Stamp {
    async fn handle(
        &self,
        mut request: reqwest::Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        let port = request.url().port_or_known_default().unwrap();
        request.headers_mut().append("x-port", port.into());
        extensions.insert(port);
        let response = next.run(request, extensions).await?;
        match response.status().as_u16() {
            418 => Err(reqwest_middleware::Error::middleware(std::io::Error::other("a teapot"))),
            _ => Ok(response),
        }
    }
}

#[tokio::test]
async fn middleware_and_the_clients_settings_apply_to_each_attempt() {
    let fleet = Fleet::start(2).unwrap();
    fleet[0].always(Reply::status(503));
    let http = || plain_reqwest().user_agent("shop/1.0");
    let stack = client(&fleet, in_turn())
        .wrap_reqwest(http)
        .per_call(Stamp)
        .per_attempt(Stamp)
        .build()
        .unwrap();

    let mut extensions = Extensions::new();
    let request = stack.get(URL).build().unwrap();
    let response = stack.execute_with_extensions(request, &mut extensions).await.unwrap();
    assert_eq!(response.url().as_str(), fleet[1].url("/hello"));
    assert_eq!(extensions.get(), Some(&fleet[1].address().port()));
    assert_eq!(fleet.order(), "AB");
    for (got, instance) in fleet.requests().iter().zip(fleet.addresses()) {
        assert_eq!(got.header("user-agent"), Some("shop/1.0"));
        let ports = Vec::from_iter(got.headers.get_all("x-port"));
        assert_eq!(ports, ["80", &instance.port().to_string()]);
        assert_eq!((got.header("content-length"), got.header("transfer-encoding")), (None, None));
    }
}

#[tokio::test]
async fn an_error_of_per_attempt_middleware_ends_the_call_and_masks_the_query() {
    let fleet = Fleet::start(2).unwrap();
    fleet.always(Reply::status(418));
    let stack =
        client(&fleet, in_turn()).wrap_reqwest(plain_reqwest).per_attempt(Stamp).build().unwrap();
    let error = stack.get(format!("{URL}?token=hunter2")).send().await.unwrap_err();
    assert!(!format!("{error:?}").contains("hunter2"));
    let error = riband_error(error);
    assert_eq!((error.kind(), fleet.order().as_str()), (ErrorKind::Request, "A"));
    assert!(format!("{error:#}").contains("a teapot"), "{error}");
}

#[tokio::test]
async fn the_stack_adds_nothing_to_a_redirect_that_leaves_the_service() {
    let (fleet, other) = (Fleet::start(1).unwrap(), Fleet::start(1).unwrap());
    fleet.always(Reply::status(307).header("location", other[0].url("/moved")));
    let key = HeaderMap::from_iter([(AUTHORIZATION, "token".parse().unwrap())]);
    let client = client(&fleet, in_turn().follow_redirects(true));
    let stack = client.wrap_reqwest(|| plain_reqwest().default_headers(key.clone()));
    let response = stack.per_attempt(Stamp).build().unwrap().get(URL).send().await.unwrap();
    assert_eq!(response.url().as_str(), other[0].url("/moved"));
    assert_eq!(fleet.requests()[0].header("authorization"), Some("token"));
    let got = &other.requests()[0];
    assert_eq!(got.header("host"), Some(other[0].address().to_string().as_str()));
    assert_eq!((got.header("authorization"), got.header("x-port")), (None, None));
}

#[tokio::test]
async fn an_ordinary_url_keeps_reqwests_redirect_policy() {
    let fleet = Fleet::start(1).unwrap();
    let url = fleet[0].url("/");
    for (policy, status, bodies) in
        [(Policy::default as fn() -> _, 200, &["book", "book"][..]), (Policy::none, 307, &["book"])]
    {
        fleet.clear_requests();
        fleet.script([Reply::status(307).header("location", "/next"), Reply::ok()]);
        let stack = Client::new().wrap_reqwest(|| plain_reqwest().redirect(policy()));
        let request = stack.per_attempt(Stamp).build().unwrap().post(&url).body("book");
        assert_eq!(request.send().await.unwrap().status(), status);
        assert_eq!(
            Vec::from_iter(fleet.requests().iter().map(|got| got.text().to_string())),
            bodies
        );
        assert!(fleet.requests()[0].header("x-port").is_some());
    }
}

#[tokio::test]
async fn an_ordinary_url_is_retried_by_the_same_rules() {
    for (method, status, order) in [(Method::GET, 200, "AA"), (Method::POST, 503, "A")] {
        let fleet = Fleet::start(1).unwrap();
        fleet.script([Reply::status(503), Reply::ok()]);
        let response =
            stack(&Client::new()).request(method, fleet[0].url("/")).send().await.unwrap();
        assert_eq!((response.status().as_u16(), fleet.order().as_str()), (status, order));
        assert_eq!(response.url().as_str(), fleet[0].url("/"));
    }
}

/// Counts the requests that it sees.
struct Count(Arc<AtomicUsize>);

#[async_trait::async_trait]
impl Middleware for Count {
    async fn handle(
        &self,
        request: reqwest::Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        self.0.fetch_add(1, Ordering::SeqCst);
        next.run(request, extensions).await
    }
}

#[tokio::test]
async fn a_refused_post_is_retried_unless_it_was_a_redirect_that_was_refused() {
    let (fleet, down) = (Fleet::start(1).unwrap(), Fleet::start(1).unwrap());
    down[0].kill();
    fleet.always(Reply::status(303).header("location", down[0].url("/")));
    for (url, expected) in [(down[0].url("/"), 3), (fleet[0].url("/"), 1)] {
        let attempts = Arc::new(AtomicUsize::new(0));
        let stack = Client::new().wrap_reqwest(plain_reqwest).per_attempt(Count(attempts.clone()));
        let error = stack.build().unwrap().post(url).body("book").send().await.unwrap_err();
        assert!(error.is_connect(), "reqwest's own error: {error:?}");
        assert_eq!(attempts.load(Ordering::SeqCst), expected);
    }
    assert_eq!(fleet.order(), "A");
}

#[tokio::test]
async fn a_timeout_is_still_one_to_reqwest() {
    let fleet = Fleet::start(1).unwrap();
    fleet.always(Reply::hang());
    let stack = stack(&client(&fleet, in_turn()));
    let error = stack.get(fleet[0].url("/")).timeout(ms(100)).send().await.unwrap_err();
    assert!(error.is_timeout(), "{error:?}");
    let error = stack.get(URL).timeout(ms(100)).send().await.unwrap_err();
    assert!(riband::into_reqwest_error(error).is_timeout());
}

#[tokio::test]
async fn cookies_follow_their_service_and_reach_nothing_else_on_its_host() {
    let (fleet, neighbour) = (Fleet::start(2).unwrap(), Fleet::start(1).unwrap());
    fleet[0].always(Reply::ok().header("set-cookie", "session=1; Path=/; Domain=127.0.0.1"));
    neighbour.always(Reply::ok().header("set-cookie", "other=2; Path=/"));
    let jar = Arc::new(reqwest::cookie::Jar::default());
    let clients: [(&dyn Fn() -> ClientBuilder, _); 3] = [
        (&|| plain_reqwest().cookie_store(true), Some("session=1")),
        (&|| plain_reqwest().cookie_provider(jar.clone()), Some("session=1")),
        (&plain_reqwest, None),
    ];
    for (http, session) in clients {
        fleet.clear_requests();
        neighbour.clear_requests();
        let riband = builder(&fleet, in_turn()).instances("partner", neighbour.addresses());
        let stack = riband.build().unwrap().wrap_reqwest(http).build().unwrap();
        for url in [URL, "http://partner/", &neighbour[0].url("/"), URL] {
            stack.get(url).send().await.unwrap();
        }
        assert_eq!(fleet[1].requests()[0].header("cookie"), session);
        assert!(neighbour.requests().iter().all(|got| got.header("cookie").is_none()));
    }
}

#[tokio::test]
async fn a_service_gets_the_environments_proxy_only_if_asked_and_the_clients_own_always() {
    if !is_alone() {
        let fleet = Fleet::start(3).unwrap();
        let names = ["INSTANCE", "HTTP_PROXY", "OWN_PROXY"].into_iter();
        run_alone(&Vec::from_iter(names.zip(fleet.iter().map(|it| it.address().to_string()))))
            .await;
        return assert_eq!(fleet.order(), "ABC");
    }
    let variable = |name| std::env::var(name).unwrap();
    let own_proxy = reqwest::Proxy::all(variable("OWN_PROXY")).unwrap();
    for (use_proxy, own) in [(false, None), (true, None), (false, Some(own_proxy))] {
        let client = client_of(variable("INSTANCE"), in_turn().use_proxy(use_proxy));
        let http = || own.iter().cloned().fold(reqwest::Client::builder(), ClientBuilder::proxy);
        client.wrap_reqwest(http).build().unwrap().get(URL).send().await.unwrap();
    }
}

#[tokio::test]
async fn a_requests_timeout_covers_all_its_attempts() {
    let fleet = Fleet::start(3).unwrap();
    fleet.always(Reply::hang());
    let stack = stack(&client(&fleet, in_turn()));
    let error = riband_error(stack.get(URL).timeout(ms(300)).send().await.unwrap_err());
    assert!(error.is_timeout() && error.attempts().len() == 1, "{error}");
}

#[tokio::test]
async fn a_stream_is_replayed_and_its_pauses_are_no_timeout() {
    let fleet = Fleet::start(2).unwrap();
    fleet[0].always(Reply::status(503));
    let pieces =
        futures_util::stream::iter([(0, "one "), (1200, "book")]).then(async |(wait, piece)| {
            tokio::time::sleep(ms(wait)).await;
            Ok::<_, std::io::Error>(piece)
        });
    let stack = stack(&client(&fleet, in_turn().read_timeout(ms(800))));
    let request = stack.put(URL).body(reqwest::Body::wrap(Body::wrap_stream(pieces)));
    assert_eq!(request.send().await.unwrap().status(), 200);
    assert_eq!(fleet[1].requests()[0].text(), "one book");
}

#[tokio::test]
async fn reqwest_does_not_resend_a_refused_stream_unseen() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let refused = Arc::new(AtomicUsize::new(0));
    let count = refused.clone();
    tokio::spawn(async move {
        let mut server = h2::server::handshake(listener.accept().await.unwrap().0).await.unwrap();
        while let Some(Ok((_, mut respond))) = server.accept().await {
            count.fetch_add(1, Ordering::SeqCst);
            respond.send_reset(h2::Reason::REFUSED_STREAM);
        }
    });
    let client = Client::builder().instances("hello-service", [address]).build().unwrap();
    let stack = client.wrap_reqwest(|| plain_reqwest().http2_prior_knowledge()).build().unwrap();
    let error = riband_error(stack.get(URL).send().await.unwrap_err());
    assert_eq!((error.attempts().len(), refused.load(Ordering::SeqCst)), (3, 3));
}

#[tokio::test]
async fn an_attempt_has_the_instances_address_and_the_services_path() {
    let fleet = Fleet::start(1).unwrap();
    let port = fleet[0].address().port();
    for host in ["127.0.0.1", "localhost", "[::ffff:7f00:1]"] {
        let stack = stack(&client_of(format!("{host}:{port}"), in_turn().base_path("/app")));
        let url = "http://me:secret@hello-service:1//a%2Fb?q=%3F#top".parse().unwrap();
        let response = stack.execute(reqwest::Request::new(Method::GET, url)).await.unwrap();
        assert_eq!(response.url().as_str(), format!("http://{host}:{port}/app//a%2Fb?q=%3F"));
        assert_eq!(fleet.requests().pop().unwrap().target, "/app//a%2Fb?q=%3F");
    }
}

#[tokio::test]
async fn the_read_timeout_runs_from_connecting_and_not_from_the_connect_timeout() {
    let fleet = Fleet::start(1).unwrap();
    fleet.always(Reply::ok().delay(ms(20_000)));
    let settings = in_turn().connect_timeout(ms(60_000)).read_timeout(ms(100)).max_attempts(1);
    let error = riband_error(stack(&client(&fleet, settings)).get(URL).send().await.unwrap_err());
    assert!(error.to_string().contains("read timeout"), "{error}");
}

#[tokio::test]
async fn a_stream_to_an_ordinary_url_is_sent_once_under_the_default_settings() {
    let fleet = Fleet::start(1).unwrap();
    fleet.script([Reply::status(503), Reply::hang()]);
    let defaults = ServiceSettings::new().total_timeout(ms(1500)).user_agent("shop");
    let stack = stack(&Client::builder().defaults(defaults).build().unwrap());
    let put = || {
        let pieces = futures_util::stream::iter([Ok::<_, std::io::Error>("one book")]);
        stack.put(fleet[0].url("/")).body(reqwest::Body::wrap(Body::wrap_stream(pieces))).send()
    };
    assert_eq!(put().await.unwrap().status(), 503);
    let [got] = &fleet.requests()[..] else { panic!("it was sent again") };
    assert_eq!((&*got.text(), got.header("user-agent")), ("one book", Some("shop")));
    assert!(put().await.unwrap_err().is_timeout());
}

#[tokio::test]
async fn a_requests_own_total_timeout_covers_its_response_body() {
    let fleet = Fleet::start(1).unwrap();
    fleet.always(Reply::ok().body("[1, 2, 3]").stall_after(2));
    let stack = stack(&client(&fleet, in_turn().read_timeout(ms(0))));
    for url in [URL.to_owned(), fleet[0].url("/")] {
        let request = stack.get(url).with_extension(CallSettings::new().total_timeout(ms(1000)));
        assert!(request.send().await.unwrap().text().await.unwrap_err().is_timeout());
    }
}

#[tokio::test]
async fn a_read_of_an_ordinary_url_keeps_the_retries_that_reqwest_retry_gave_it() {
    let only_503 = Client::builder().defaults(ServiceSettings::new().retry_statuses([503]));
    let (usual, only_503) = (stack(&Client::new()), stack(&only_503.build().unwrap()));
    for status in [408, 429, 500] {
        for (stack, method, order) in [
            (&usual, Method::GET, "AA"),
            (&usual, Method::POST, "A"),
            (&only_503, Method::GET, "A"),
        ] {
            let fleet = Fleet::start(1).unwrap();
            fleet.script([Reply::status(status), Reply::ok()]);
            stack.request(method, fleet[0].url("/")).send().await.unwrap();
            assert_eq!(fleet.order(), order, "{status}");
        }
    }
}
