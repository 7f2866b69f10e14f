//! What only `riband run` uses, in process: the relay, and ports that are added in code.

use std::net::SocketAddr;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use riband::Client;
use riband::settings::Listen;
use riband_config::{Format, Loader};
use riband_fleet::{Fleet, Reply};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::{Access, Relay, ServedProgram, Sidecar, SpringCaller, bind_tcp};

struct Running {
    sidecar: Sidecar,
    address: SocketAddr,
    hello: Fleet,
    /// The header line that carries the password.
    password: String,
}

fn start(settings: &str, environment: &[(&str, &str)]) -> Running {
    start_for(None, settings, environment)
}

fn start_for_gateway(settings: &str) -> Running {
    start_for(Some(SpringCaller { is_gateway: true, ..SpringCaller::default() }), settings, &[])
}

fn start_for(
    spring: Option<SpringCaller>,
    settings: &str,
    environment: &[(&str, &str)],
) -> Running {
    let hello = Fleet::start(1).unwrap();
    let instances = hello.list_of_servers();
    let text = format!(
        "hello.ribbon.listOfServers={instances}\nriband.sidecar.listen=0\n\
         riband.sidecar.threads=1\n{settings}\n"
    );
    let loaded = Loader::new().text("test.properties", &*text, Format::Properties).load().unwrap();
    let client = Client::builder().settings(loaded.settings).build().unwrap();
    let relay = Relay::with_env(environment);
    let sidecar =
        Sidecar::start(client, None, Some(ServedProgram { relay: Some(relay.clone()), spring }))
            .unwrap();
    let &Listen::Tcp(address) = sidecar.address() else { unreachable!() };
    let url = relay.proxy_url(address);
    let credentials = url.strip_prefix("http://").unwrap().split('@').next().unwrap();
    let password = format!("Proxy-Authorization: Basic {}", BASE64_STANDARD.encode(credentials));
    Running { sidecar, address, hello, password }
}

impl Running {
    /// Sends a request line with the password, and returns the whole response.
    async fn ask(&self, start: &str) -> String {
        ask(self.address, &format!("{start} HTTP/1.1\nHost: other\n{}", self.password)).await
    }

    async fn connect(&self, to: &str) -> TcpStream {
        let head = format!("CONNECT {to} HTTP/1.1\nHost: {to}\n{}", self.password);
        send(self.address, &head).await
    }

    fn add_port(&self, access: Access) -> SocketAddr {
        let listener = bind_tcp(([127, 0, 0, 1], 0).into()).unwrap();
        let address = listener.local_addr().unwrap();
        self.sidecar.add_service_port("hello".parse().unwrap(), listener, access).unwrap();
        address
    }
}

async fn send(to: SocketAddr, head: &str) -> TcpStream {
    let mut stream = TcpStream::connect(to).await.unwrap();
    write(&mut stream, &format!("{head}\n\n")).await;
    stream
}

async fn write(stream: &mut TcpStream, text: &str) {
    stream.write_all(text.replace('\n', "\r\n").as_bytes()).await.unwrap();
}

async fn ask(to: SocketAddr, head: &str) -> String {
    let mut response = String::new();
    let mut stream = send(to, &format!("{head}\nConnection: close")).await;
    stream.read_to_string(&mut response).await.unwrap();
    response
}

async fn read_head(stream: &mut TcpStream) -> String {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(stream.read_u8().await.unwrap().into());
    }
    head.replace("\r\n", "\n")
}

async fn server() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

fn status(response: &str) -> &str {
    &response[9..12]
}

#[tokio::test]
async fn another_host_gets_the_request_as_it_was_written_on_one_connection() {
    let run = start("riband.default.headers.x-token=secret", &[]);
    let (other, host) = server().await;
    let head = |target: &str, extra: &str| {
        format!("GET {target} HTTP/1.1\nHost: {host}\nX-MiXed: 1\nriband-timeout: soon{extra}")
    };
    let request = head(&format!("http://{host}/a%2F?b"), &format!("\n{}", run.password));
    let mut caller = send(run.address, &request).await;
    let (mut far, _) = other.accept().await.unwrap();
    let response = format!(
        "HTTP/1.1 302 Elsewhere\nLocation: http://{host}/x\nDate: now\nContent-Length: 0\n\n"
    );
    for _ in 0..2 {
        assert_eq!(read_head(&mut far).await, head("/a%2F?b", "\n\n"));
        write(&mut far, &response).await;
        assert_eq!(read_head(&mut caller).await, response);
        write(&mut caller, &format!("{request}\n\n")).await;
    }
}

#[tokio::test]
async fn another_host_gets_no_retry_and_no_timeout() {
    let run = start("riband.default.read-timeout=20ms\nriband.default.total-timeout=20ms", &[]);
    let other = Fleet::start(1).unwrap();
    other.script([Reply::status(503).delay(Duration::from_millis(200)), Reply::reset()]);
    let get = format!("GET {}", other[0].url("/"));
    assert_eq!(status(&run.ask(&get).await), "503");
    let lost = run.ask(&get).await;
    assert!(status(&lost) == "502" && lost.contains("may-have-run: true"), "{lost}");
    assert_eq!(other[0].received(), 2);

    other[0].kill();
    let refused = run.ask(&get).await;
    assert!(refused.contains("connection_refused") && refused.contains("may-have-run: false"));
}

#[tokio::test]
async fn another_hosts_body_that_is_shorter_than_stated_ends_with_an_orderly_close() {
    let run = start("", &[]);
    let (other, host) = server().await;
    let get = format!("GET http://{host}/ HTTP/1.1\nHost: {host}\n{}", run.password);
    let mut caller = send(run.address, &get).await;
    let (mut far, _) = other.accept().await.unwrap();
    read_head(&mut far).await;
    write(&mut far, "HTTP/1.1 200 OK\nContent-Length: 9\n\nshort").await;
    drop(far);
    let mut response = String::new();
    caller.read_to_string(&mut response).await.unwrap();
    assert!(response.ends_with("\r\n\r\nshort"), "{response}");
}

#[tokio::test]
async fn a_relayed_upload_that_is_refused_before_its_end_is_told_of_the_close() {
    let run = start("", &[]);
    let (other, host) = server().await;
    let post = format!("POST http://{host}/ HTTP/1.1\nHost: {host}\nContent-Length: 4");
    let mut without_password = send(run.address, &post).await;
    let head = read_head(&mut without_password).await.to_lowercase();
    assert!(status(&head) == "407" && head.contains("connection: close"), "{head}");

    for (body, answer, closes) in [("ab", "413 Too Large", true), ("abcd", "200 OK", false)] {
        let mut caller = send(run.address, &format!("{post}\n{}", run.password)).await;
        write(&mut caller, body).await;
        let (mut far, _) = other.accept().await.unwrap();
        read_head(&mut far).await;
        far.read_exact(&mut vec![0; body.len()]).await.unwrap();
        write(&mut far, &format!("HTTP/1.1 {answer}\nContent-Length: 0\n\n")).await;
        let head = read_head(&mut caller).await;
        assert!(head.contains(answer), "{head}");
        assert_eq!(head.to_lowercase().contains("connection: close"), closes, "{head}");
    }
}

#[tokio::test]
async fn nothing_is_relayed_without_the_password_or_on_a_services_port() {
    let (run, other_run) = (start("", &[]), start("", &[]));
    let other = Fleet::start(1).unwrap();
    let (url, host) = (other[0].url("/"), other[0].address());
    for line in [format!("GET {url}"), format!("CONNECT {host}")] {
        for password in ["X: none", "Proxy-Authorization: Basic cmliYW5kOg==", &other_run.password]
        {
            let head = format!("{line} HTTP/1.1\nHost: {host}\n{password}");
            assert_eq!(status(&ask(run.address, &head).await), "407");
        }
    }
    let head = format!("CONNECT {host} HTTP/1.1\nHost: {host}\n{}", run.password);
    assert_eq!(status(&ask(run.add_port(Access::Checked), &head).await), "405");
    assert_eq!(other.accepted_connections(), 0);
}

#[tokio::test]
async fn a_service_is_still_retried_and_never_sees_the_password() {
    let run = start("riband.default.retry.same-instance=1\nriband.default.retry.statuses=503", &[]);
    run.hello.script([Reply::status(503), Reply::ok()]);
    assert_eq!(status(&run.ask("GET http://HELLO:8080/").await), "200");
    let requests = run.hello.requests();
    assert_eq!(requests.len(), 2);
    assert!(requests.iter().all(|seen| seen.header("proxy-authorization").is_none()));
}

#[tokio::test]
async fn a_tunnel_carries_both_ways_and_outlasts_the_idle_timeout() {
    let run = start("riband.sidecar.idle-timeout=50ms", &[]);
    let (other, host) = server().await;
    let mut caller = run.connect(&host).await;
    let (mut far, _) = other.accept().await.unwrap();
    assert_eq!(status(&read_head(&mut caller).await), "200");
    tokio::time::sleep(Duration::from_millis(300)).await;

    write(&mut caller, "ping\n\n").await;
    caller.shutdown().await.unwrap();
    assert_eq!(read_head(&mut far).await, "ping\n\n");
    write(&mut far, "pong\n\n").await;
    assert_eq!(read_head(&mut caller).await, "pong\n\n");
}

#[tokio::test]
async fn the_programs_own_proxy_is_used_with_its_own_credentials() {
    let (proxy, address) = server().await;
    let run = start("", &[("HTTP_PROXY", &format!("http://me:p%40ss@{address}"))]);
    let credentials = format!("Basic {}", BASE64_STANDARD.encode("me:p@ss"));
    for line in ["GET http://other.test/a", "CONNECT other.test:443"] {
        let head = format!("{line} HTTP/1.1\nHost: other.test");
        let mut caller = send(run.address, &format!("{head}\n{}", run.password)).await;
        let (mut far, _) = proxy.accept().await.unwrap();
        let expected = format!("{head}\nProxy-Authorization: {credentials}\n\n");
        assert_eq!(read_head(&mut far).await, expected);
        write(&mut far, "HTTP/1.1 200 OK\n\ndata\n\n").await;
        drop(far);
        assert_eq!(status(&read_head(&mut caller).await), "200");
        assert!(read_head(&mut caller).await.contains("data"));
    }
}

#[tokio::test]
async fn exempt_hosts_and_the_sidecars_own_ports_skip_that_proxy() {
    let (proxy, other) = (Fleet::start(1).unwrap(), Fleet::start(1).unwrap());
    let url = proxy[0].url("");
    let run = start("", &[("http_proxy", &url), ("no_proxy", "*.test 127.0.0.0/8")]);
    assert_eq!(status(&run.ask(&format!("GET {}", other[0].url("/"))).await), "200");
    assert_eq!(other[0].received(), 1);

    let run = start("", &[("http_proxy", &url)]);
    let port = run.add_port(Access::Unchecked);
    assert_eq!(status(&run.ask(&format!("GET http://{port}/")).await), "200");
    assert_eq!((run.hello[0].received(), proxy.accepted_connections()), (1, 0));
}

#[tokio::test]
async fn a_socks_proxy_is_used_too() {
    let (proxy, address) = server().await;
    let run = start("", &[("all_proxy", &format!("socks5h://{address}"))]);
    let mut caller = run.connect("other.test:443").await;
    let (mut far, _) = proxy.accept().await.unwrap();
    let exchanges: [(&[u8], &[u8]); 2] = [
        (b"\x05\x01\x00", b"\x05\x00"),
        (b"\x05\x01\x00\x03\x0aother.test\x01\xbb", b"\x05\x00\x00\x01\0\0\0\0\0\0"),
    ];
    for (expected, reply) in exchanges {
        let mut request = vec![0; expected.len()];
        far.read_exact(&mut request).await.unwrap();
        assert_eq!(request, expected);
        far.write_all(reply).await.unwrap();
    }
    assert_eq!(status(&read_head(&mut caller).await), "200");
}

#[tokio::test]
async fn an_unusable_proxy_variable_is_neither_skipped_nor_quoted() {
    let run = start("", &[("http_proxy", "ftp://me:secret@127.0.0.1")]);
    let other = Fleet::start(1).unwrap();
    let response = run.ask(&format!("GET {}", other[0].url("/"))).await;
    assert!(response.contains("http_proxy is not") && !response.contains("secret"), "{response}");
    assert_eq!(other.accepted_connections(), 0);
}

#[tokio::test]
async fn a_service_can_have_several_ports_which_reloads_leave_open() {
    let run = start("", &[]);
    let (checked, unchecked) = (run.add_port(Access::Checked), run.add_port(Access::Unchecked));
    run.sidecar.apply(run.sidecar.prepare(&Default::default()).unwrap());
    let from_browser = "GET / HTTP/1.1\nHost: shop.test\nOrigin: https://shop.test";
    assert_eq!(status(&ask(checked, "GET / HTTP/1.1\nHost: localhost").await), "200");
    assert_eq!(status(&ask(checked, from_browser).await), "403");
    assert_eq!(status(&ask(unchecked, from_browser).await), "200");
}

#[tokio::test]
async fn a_gateway_gets_an_instances_status_but_an_io_error_for_no_response() {
    let run = start_for_gateway("");
    let (port, post) = (run.add_port(Access::Unchecked), "POST / HTTP/1.1\nHost: shop.test");
    run.hello.script([Reply::status(502), Reply::reset(), Reply::reset()]);
    assert_eq!(status(&ask(port, post).await), "502");
    let line = "HTTP/1.1-riband 502 connection_terminated";
    assert_eq!(ask(port, post).await, format!("{line}\r\n\r\n"));

    // Netty sends no `Connection` header.
    let mut unfinished = String::new();
    send(port, post).await.read_to_string(&mut unfinished).await.unwrap();
    assert_eq!(unfinished, line);
}

#[tokio::test]
async fn spring_is_invited_to_retry_only_where_riband_does_not() {
    const OFF: &str = "spring.cloud.loadbalancer.retry.enabled=false";
    const ROUTE: &str = "riband.services.hello.routes[0]";
    for (is_spring, settings, is_invited) in [
        (true, "", false),
        (true, OFF, true),
        (true, &format!("{OFF}\nriband.services.hello.retry.enabled=true"), false),
        (true, &format!("{OFF}\n{ROUTE}.path=/**\n{ROUTE}.retry.enabled=true"), false),
        (false, OFF, false),
    ] {
        for is_gateway in [false, true] {
            let spring = is_spring.then(|| SpringCaller { is_gateway, ..SpringCaller::default() });
            let run = start_for(spring, settings, &[]);
            run.hello.always(Reply::reset());
            let reply = ask(run.add_port(Access::Unchecked), "GET / HTTP/1.1\nHost: hello").await;
            assert_eq!(reply.split(' ').nth(1), Some("502"));
            assert_eq!(reply.contains("retry-after: 1\r\n"), is_invited, "{settings}: {reply}");
        }
    }
}

#[tokio::test]
async fn a_gateway_gets_paths_mapped_but_no_url_that_names_the_sidecar() {
    let run = start_for_gateway("riband.services.hello.base-path=/shop");
    let port = run.add_port(Access::Unchecked);
    let absolute = run.hello[0].url("/shop/me");
    for host in [port.to_string(), "shop.test".to_owned()] {
        for (written, passed_on) in [(absolute.as_str(), absolute.as_str()), ("/shop/me", "/me")] {
            run.hello.always(Reply::status(302).header("location", written));
            let response = ask(port, &format!("GET / HTTP/1.1\nHost: {host}")).await;
            assert!(response.contains(&format!("location: {passed_on}\r\n")), "{response}");
        }
    }
}

#[tokio::test]
async fn a_host_that_a_spring_application_chose_reaches_the_instance() {
    let run = start_for(Some(SpringCaller::default()), "", &[]);
    let (port, instance) = (run.add_port(Access::Unchecked), run.hello.list_of_servers());
    for (sent, received) in [
        (port.to_string(), instance.as_str()),
        (format!("localhost:{}", port.port()), &instance),
        ("shop.test".to_owned(), "shop.test"),
        ("127.0.0.1:1".to_owned(), "127.0.0.1:1"),
    ] {
        ask(port, &format!("GET / HTTP/1.1\nHost: {sent}")).await;
        assert_eq!(run.hello.requests().last().unwrap().header("host"), Some(received));
    }
    let run = start_for_gateway("riband.services.hello.host=set.test");
    ask(run.add_port(Access::Unchecked), "GET / HTTP/1.1\nHost: shop.test").await;
    assert_eq!(run.hello.requests()[0].header("host"), Some("set.test"));
}

#[tokio::test]
async fn a_host_that_was_chosen_over_http2_reaches_the_instance() {
    let run = start_for(Some(SpringCaller::default()), "", &[]);
    let (port, instance) = (run.add_port(Access::Unchecked), run.hello.list_of_servers());
    let stream = TokioIo::new(TcpStream::connect(port).await.unwrap());
    let (mut sender, connection) = http2::handshake(TokioExecutor::new(), stream).await.unwrap();
    tokio::spawn(connection);
    for (sent, received) in [(&*port.to_string(), &*instance), ("shop.test:81", "shop.test:81")] {
        let request = http::Request::get(format!("http://{sent}/")).body(String::new()).unwrap();
        assert_eq!(sender.send_request(request).await.unwrap().status(), 200);
        assert_eq!(run.hello.requests().last().unwrap().header("host"), Some(received));
    }
}

#[tokio::test]
async fn a_spring_applications_websocket_outlasts_the_idle_timeout() {
    let (instance, address) = server().await;
    let run = start_for_gateway(&format!(
        "riband.services.hello.instances={address}\nriband.sidecar.idle-timeout=200ms"
    ));
    let upgrade = "Connection: upgrade\nUpgrade: websocket";
    let head = format!("GET / HTTP/1.1\nHost: shop.test\n{upgrade}");
    let mut caller = send(run.add_port(Access::Unchecked), &head).await;
    let (mut far, _) = instance.accept().await.unwrap();
    read_head(&mut far).await;
    write(&mut far, &format!("HTTP/1.1 101 Switching Protocols\n{upgrade}\n\n")).await;
    assert_eq!(status(&read_head(&mut caller).await), "101");
    tokio::time::sleep(Duration::from_millis(700)).await;
    write(&mut far, "!").await;
    assert_eq!(caller.read_u8().await.unwrap(), b'!');
}

#[tokio::test]
async fn any_origin_can_be_allowed() {
    let run = start("riband.sidecar.allowed-origins=*", &[]);
    for header in ["Origin: https://shop.test", "Sec-Fetch-Site: cross-site"] {
        let head = format!("GET / HTTP/1.1\nHost: localhost\n{header}");
        assert_eq!(status(&ask(run.add_port(Access::Checked), &head).await), "200");
    }
}

#[tokio::test]
async fn a_gateways_callers_cannot_have_a_write_repeated() {
    let run = start_for_gateway(
        "riband.default.retry.same-instance=1\nriband.default.retry.statuses=503",
    );
    run.hello.script([Reply::status(503), Reply::ok()]);
    let post = "POST / HTTP/1.1\nHost: shop.test\nriband-idempotent: true\nriband-other: 1";
    assert_eq!(status(&ask(run.add_port(Access::Unchecked), post).await), "503");
    let requests = run.hello.requests();
    assert_eq!(requests.len(), 1);
    assert!(requests.iter().all(|seen| seen.header("riband-idempotent").is_none()));
}

#[tokio::test]
async fn a_service_that_is_not_allowed_is_another_host() {
    let proxy = Fleet::start(1).unwrap();
    let run = start("riband.sidecar.allowed-services=orders", &[("http_proxy", &proxy[0].url(""))]);
    assert_eq!(status(&run.ask("GET http://hello/").await), "200");
    assert_eq!((run.hello[0].received(), proxy[0].received()), (0, 1));
}
