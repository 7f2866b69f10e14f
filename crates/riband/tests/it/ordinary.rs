//! Ordinary URLs: redirects, egress proxies and IPv6.

use riband::{Client, ErrorKind, Hooks, ServiceSettings, StopReason};
use riband_fleet::{Fleet, Reply};

use crate::peers::{client_of, pattern, run_alone, streamed};
use crate::support::{URL, builder, in_turn, ms};

/// Ignores any proxy in the environment of whoever runs the tests.
fn direct() -> ServiceSettings {
    ServiceSettings::new().use_proxy(false)
}

fn browser() -> Client {
    Client::builder().defaults(direct()).build().unwrap()
}

fn redirect(status: u16, location: impl AsRef<[u8]>) -> Reply {
    Reply::status(status).header("location", location)
}

#[tokio::test]
async fn each_status_keeps_or_drops_the_method_and_body() {
    let fleet = Fleet::start(1).unwrap();
    for (status, method, expected) in [
        (301, "POST", "GET "),
        (302, "POST", "GET "),
        (302, "PUT", "PUT a=1"),
        (303, "PUT", "GET "),
        (303, "HEAD", "HEAD "),
        (307, "POST", "POST a=1"),
        (308, "POST", "POST a=1"),
    ] {
        fleet.script([redirect(status, "../new?q=1"), Reply::ok()]);
        let request = browser().request(method.parse().unwrap(), fleet[0].url("/one/old"));
        let response = request.form(&[("a", 1)]).send().await.unwrap();

        let last = fleet.requests().pop().unwrap();
        assert_eq!(format!("{} {}", last.method, last.text()), expected);
        assert_eq!(last.headers.contains_key("content-type"), !last.body.is_empty());
        assert_eq!(response.url().to_string(), fleet[0].url("/new?q=1"));
    }
}

#[tokio::test]
async fn a_redirect_that_cannot_be_followed_is_the_answer() {
    let fleet = Fleet::start(1).unwrap();
    fleet.script([redirect(307, "/new"), Reply::status(302), redirect(304, "/new")]);
    let stream = browser().post(fleet[0].url("/")).body(streamed(&pattern(10)));
    assert_eq!(stream.send().await.unwrap().status(), 307);
    for status in [302, 304] {
        assert_eq!(browser().get(fleet[0].url("/")).send().await.unwrap().status(), status);
    }
}

#[tokio::test]
async fn credentials_stop_at_the_first_other_origin_and_do_not_come_back() {
    let fleet = Fleet::start(2).unwrap();
    let (home, away) = (fleet[0].url("/back"), fleet[1].url("/away"));
    fleet.script([redirect(302, "/same"), redirect(302, away), redirect(302, home), Reply::ok()]);
    let request = browser().get(fleet[0].url("/")).bearer_auth("secret").header("cookie", "id=1");
    request.header("host", "virtual.test").header("plain", "1").send().await.unwrap();

    assert_eq!(fleet.order(), "AABA");
    for (request, is_trusted) in fleet.requests().iter().zip([true, true, false, false]) {
        assert_eq!(request.headers.contains_key("authorization"), is_trusted);
        assert_eq!(request.headers.contains_key("cookie"), is_trusted);
        assert_eq!(request.header("host") == Some("virtual.test"), is_trusted);
        assert_eq!(request.header("plain"), Some("1"));
    }
}

#[tokio::test]
async fn loops_service_names_and_other_schemes_are_refused() {
    let (service, site) = (Fleet::start(1).unwrap(), Fleet::start(1).unwrap());
    let client = builder(&service, in_turn()).defaults(direct()).build().unwrap();
    for (location, requests) in [("/again", 11), ("http://Hello-Service:80/", 1), ("ftp:x", 1)] {
        site.clear_requests();
        site.always(redirect(307, location));
        let error = client.post(site[0].url("/")).send().await.unwrap_err();
        assert!(error.kind() == ErrorKind::Redirect && error.may_have_run(), "{error}");
        assert_eq!(site.requests().len(), requests);
    }
    assert_eq!(service.order(), "");
}

#[tokio::test]
async fn the_total_timeout_spans_the_hops_and_a_later_failure_may_have_run() {
    let fleet = Fleet::start(2).unwrap();
    fleet[0].always(redirect(302, "/again").delay(ms(100)));
    let error = browser().get(fleet[0].url("/")).timeout(ms(350)).send().await.unwrap_err();
    assert_eq!(error.stop_reason(), Some(StopReason::TotalTimeout));

    fleet[1].kill();
    fleet[0].always(redirect(303, fleet[1].url("/")));
    let error = browser().post(fleet[0].url("/")).send().await.unwrap_err();
    assert!(error.may_have_run() && !error.is_connect(), "{error}");
}

#[tokio::test]
async fn a_service_that_follows_redirects_keeps_its_base_path_and_headers_to_itself() {
    let (fleet, site) = (Fleet::start(1).unwrap(), Fleet::start(1).unwrap());
    fleet.script([
        redirect(302, "/app/one"),
        redirect(302, "two"),
        redirect(302, site[0].url("/")),
    ]);
    let key = [("x-api-key".to_owned(), "secret".into())];
    let settings = in_turn().follow_redirects(true).base_path("/app").headers(key);
    let client = builder(&fleet, settings).defaults(direct()).build().unwrap();
    client.get(URL).send().await.unwrap();

    let targets: Vec<_> = fleet.requests().into_iter().map(|it| it.target).collect();
    assert_eq!(targets, ["/app/hello", "/app/one", "/app/two"]);
    assert_eq!(site.requests()[0].header("x-api-key"), None);
    let forwarded = client.forward("hello-service", client.get(URL).build().unwrap()).await;
    assert_eq!(forwarded.unwrap().status(), 302);
}

#[tokio::test]
async fn default_headers_and_signers_do_not_reach_ordinary_urls() {
    let fleet = Fleet::start(1).unwrap();
    let signer = Hooks::new().before_attempt(async |mut request| {
        request.headers_mut().insert("signature", 1.into());
        Ok(request)
    });
    let defaults = direct().headers([("x-api-key".to_owned(), "secret".into())]);
    let client =
        builder(&fleet, in_turn()).defaults(defaults).default_hooks(signer).build().unwrap();
    for (url, is_service) in [(URL.to_owned(), true), (fleet[0].url("/"), false)] {
        client.get(url).send().await.unwrap();
        let headers = fleet.requests().pop().unwrap().headers;
        assert_eq!(["signature", "x-api-key"].map(|it| headers.contains_key(it)), [is_service; 2]);
    }
}

#[tokio::test]
async fn an_ipv6_address_is_an_ordinary_url() {
    // An IPv4-mapped address reaches the fleet on machines whose loopback has no `::1`.
    let fleet = Fleet::start(1).unwrap();
    let host = format!("[::ffff:127.0.0.1]:{}", fleet[0].address().port());
    browser().get(format!("http://{host}/")).send().await.unwrap();
    assert_eq!(fleet.requests()[0].header("host"), Some(&*host));
}

#[tokio::test]
async fn plain_requests_are_relayed_unless_exempt_or_for_a_service() {
    let Ok(site) = std::env::var("SITE").map(|site| site.parse::<u16>().unwrap()) else {
        let (proxy, site) = (Fleet::start(1).unwrap(), Fleet::start(1).unwrap());
        let url = format!("http://me:p%40ss@{}", proxy[0].address());
        let port = site[0].address().port().to_string();
        run_alone(&[("http_proxy", url), ("NO_PROXY", "localhost".into()), ("SITE", port)]).await;

        let relayed = proxy.requests();
        let hosts: Vec<_> = relayed.iter().map(|it| it.authority.clone().unwrap()).collect();
        assert_eq!(hosts, [site[0].address().to_string(), "api.test".into()]);
        assert_eq!(relayed[0].header("proxy-authorization"), Some("Basic bWU6cEBzcw=="));
        assert_eq!(site.order(), "AA");
        return assert!(
            site.requests().iter().all(|it| it.header("proxy-authorization").is_none())
        );
    };
    let relayed = Client::new().get(format!("http://127.0.0.1:{site}/")).send().await.unwrap();
    assert!(relayed.instance().unwrap().addresses.is_empty(), "the host was looked up here");
    client_of("api.test", in_turn().use_proxy(true)).get(URL).send().await.unwrap();
    Client::new().get(format!("http://localhost:{site}/")).send().await.unwrap();
    client_of(format!("127.0.0.1:{site}"), in_turn()).get(URL).send().await.unwrap();
}

#[tokio::test]
async fn a_proxy_variable_is_obeyed_as_typed_or_named_as_unusable_but_never_bypassed() {
    if let Ok(url) = std::env::var("URL") {
        let result = Client::new().get(url).send().await;
        let Ok(name) = std::env::var("UNUSABLE") else { return drop(result.unwrap()) };
        let text = format!("{:?}", result.unwrap_err());
        return assert!(text.contains(&name) && !text.contains("sesame"), "{text}");
    }
    let fleet = Fleet::start(2).unwrap();
    let (proxy, url) = (fleet[0].address(), fleet[1].url("/"));
    let set = |name, value: &str| (name, value.replace("PROXY:PORT", &proxy.to_string()));
    let unusable = |value| vec![set("http_proxy", value), set("UNUSABLE", "http_proxy")];
    for (mut variables, reached) in [
        (vec![set("HTTP_PROXY", " http://me:open@sesame@PROXY:PORT/\r")], "A"),
        (vec![set("HTTP_PROXY", ""), set("http_proxy", "PROXY:PORT")], "A"),
        (vec![set("ALL_PROXY", "PROXY:PORT"), set("HTTPS_PROXY", "://")], "A"),
        (vec![set("HTTP_PROXY", "://"), set("NO_PROXY", "*.test 127.0.0.1")], "B"),
        (vec![set("HTTP_PROXY", "PROXY:PORT"), set("REQUEST_METHOD", "GET")], "B"),
        (unusable("htp://PROXY:PORT"), ""),
        (unusable("socks5://me:sesame@PROXY:PORT"), ""),
        (unusable("http://me:sesame/x@PROXY:PORT"), ""),
        (unusable("\"http://PROXY:PORT\""), ""),
    ] {
        fleet.clear_requests();
        variables.push(("URL", url.clone()));
        run_alone(&variables).await;
        assert_eq!(fleet.order(), reached, "{variables:?}");
    }
}

#[cfg(feature = "tls")]
#[tokio::test]
async fn https_goes_through_a_tunnel_that_keeps_the_credentials() {
    use std::sync::Arc;

    use parking_lot::Mutex;
    use tokio::io::AsyncWriteExt;
    use tokio::net::TcpStream;

    use crate::peers::{is_alone, outcomes, read_head, serve};

    if is_alone() {
        let settings = in_turn().use_proxy(true).tls_ca_file(std::env::var("CA").unwrap());
        let settings = settings.connect_timeout(ms(20_000));
        let call = |instance| client_of(instance, settings.clone()).post(URL).send();
        assert_eq!(outcomes(&call("https://api.test").await), "200");
        let error = call("https://barred.test").await.unwrap_err();
        let text = format!("{error:?}");
        return assert!(
            error.is_connect() && text.contains("403") && !text.contains("pw"),
            "{text}"
        );
    }
    let authority = crate::tls::Authority::new();
    let server = authority.server(&["api.test"], &["h2"], false).await;
    let (heads, behind) = (Arc::new(Mutex::new(Vec::new())), server.address);
    let log = heads.clone();
    let proxy = serve(move |mut stream, _| {
        let log = log.clone();
        async move {
            let head = read_head(&mut stream).await?;
            log.lock().push(head.clone());
            if head.contains("barred") {
                return stream.write_all(b"HTTP/1.1 403 Forbidden\r\n\r\n").await;
            }
            stream.write_all(b"HTTP/1.1 200 Established\r\n\r\n").await?;
            let mut behind = TcpStream::connect(behind).await?;
            tokio::io::copy_bidirectional(&mut stream, &mut behind).await.map(drop)
        }
    });
    let ca = authority.path("ca.pem").display().to_string();
    run_alone(&[("HTTPS_PROXY", format!("me:pw@{}", proxy.await)), ("CA", ca)]).await;

    let head = heads.lock()[0].clone();
    assert!(head.starts_with("CONNECT api.test:443 ") && head.contains("Basic bWU6cHc="), "{head}");
    assert_eq!(server.fleet.requests()[0].header("proxy-authorization"), None);
}
