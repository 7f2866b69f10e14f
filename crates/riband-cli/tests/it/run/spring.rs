//! What is read from a Spring application, and what it is told.

use std::time::Duration;

use http::Method;
use riband_fleet::{Fleet, Reply};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::support::{BOOT_3, Given, Project, Running, service, stderr};

const HOXTON: &[&str] = &[
    "spring-boot-2.3.12.RELEASE",
    "spring-cloud-openfeign-core-2.2.9.RELEASE",
    "ribbon-loadbalancer-2.3.0",
    "spring-retry-1.2.5.RELEASE",
];
const HELLO: &str = "riband.services.hello.instances=127.0.0.1:1\n";
const TIMEOUT: &str = "riband.default.read-timeout=1s\n";
const JAR: &str = "-- ./java -jar app.jar";

#[test]
fn files_are_found_where_spring_finds_them_under_the_profiles_that_it_would_use() {
    let project = Project::new(&service("outside"));
    let files = [
        ("application.properties", "spring.config.import=classpath:more/extra.properties".into()),
        ("more/extra.properties", service("imported")),
        ("config/application-a.properties", service("a")),
        ("application-b.properties", service("b")),
        ("shop.properties", service("renamed")),
    ];
    project.jar(BOOT_3, &files.each_ref().map(|(name, text)| (*name, text.as_str())));
    project.write("shop/src/main/resources/application-b.properties", &service("module"));
    project.write("elsewhere/application.properties", &service("elsewhere"));
    for (command, expected) in [
        ("./java -jar app.jar", "A IMPORTED OUTSIDE"),
        ("./java -Dspring.profiles.active=b -jar app.jar", "B IMPORTED OUTSIDE"),
        (
            "./java -Dspring.profiles.active=b -jar app.jar --spring.profiles.active=c",
            "IMPORTED OUTSIDE",
        ),
        ("./java -jar app.jar --spring.config.name=shop", "RENAMED"),
        ("./java -jar app.jar --spring.config.location=elsewhere/", "ELSEWHERE"),
        ("./java -jar app.jar --spring.config.location=classpath:/", "A IMPORTED"),
        (
            "./java -jar app.jar --spring.config.additional-location=elsewhere/",
            "A ELSEWHERE IMPORTED OUTSIDE",
        ),
        (
            "sh report.sh mvn -pl shop spring-boot:run -Dspring-boot.run.profiles=b",
            "MODULE OUTSIDE",
        ),
    ] {
        let given =
            Running::start(project.command(command).env("SPRING_PROFILES_ACTIVE", "a")).given();
        assert_eq!(given.services(), expected, "{command}");
    }
}

#[test]
fn each_stack_is_told_only_in_its_own_keys() {
    let project = Project::new(&format!("{HELLO}{TIMEOUT}"));
    project.jar(BOOT_3, &[]);
    let spring = project.start(JAR).given().spring();
    let retry = "spring.cloud.loadbalancer.clients.hello.retry";
    assert_eq!(spring["spring.cloud.discovery.client.simple.order"], "-1");
    assert_eq!(spring[&format!("{retry}.max-retries-on-next-service-instance")], "0");
    assert_eq!(spring["spring.cloud.openfeign.client.config.hello.read-timeout"], "86400000");
    assert!(spring.keys().all(|key| key.starts_with("spring.cloud.") && !key.ends_with("enabled")));

    project.jar(HOXTON, &[]);
    let spring = project.start(JAR).given().spring();
    assert_eq!(spring["hello.ribbon.MaxAutoRetriesNextServer"], "0");
    assert_eq!(spring["feign.client.config.hello.read-timeout"], "86400000");
    assert!(spring.keys().all(|key| !key.starts_with("spring.")));
}

#[test]
fn zuul_keeps_its_limit_for_a_whole_call() {
    let hystrix = "hystrix.command.default.execution.isolation.thread.timeoutInMilliseconds=9000";
    for (keys, read_timeout) in [("", "3000"), (hystrix, "8000")] {
        let project = Project::new(&format!("{HELLO}{TIMEOUT}zuul.retryable=true\n{keys}"));
        let spring = project.start("-- ./java Main").given().spring();
        assert_eq!(spring["hello.ribbon.ReadTimeout"], read_timeout);
    }
}

#[test]
fn the_users_json_is_kept_and_nothing_of_theirs_beats_ribands_properties() {
    let project = Project::new(HELLO);
    project.jar(HOXTON, &[]);
    let json = r#"{"a":{"b":[1,"${c}"]},"feign":{"client.config":{"hello":{"readTimeout":5,"loggerLevel":"full"}}}}"#;
    let arguments = "--hello.ribbon.MaxAutoRetries=3 --server.port=0";
    let mut by_variable = project.command(&format!("{JAR} {arguments}"));
    let mut by_argument =
        project.command(&format!("{JAR} {arguments} '--spring.application.json={json}'"));
    for command in [by_variable.env("SPRING_APPLICATION_JSON", json), &mut by_argument] {
        let mut running = Running::start(command);
        let given = running.given();
        let spring = given.spring();
        assert_eq!(
            (&*spring["a.b[1]"], &*spring["feign.client.config.hello.loggerLevel"]),
            ("${c}", "full")
        );
        assert!(!spring.contains_key("feign.client.config.hello.readTimeout"));
        assert_eq!(given.0["ARGUMENTS"], "-jar app.jar --server.port=0");
        assert!(running.finish().contains("Feign's timeouts now apply"));
    }
}

#[test]
fn properties_that_are_too_many_for_a_variable_go_into_a_file_that_is_removed() {
    let services: String = (0..300).map(|it| service(&format!("service-{it}"))).collect();
    let project = Project::new(&format!("{services}{TIMEOUT}"));
    let mut command =
        project.command("-- ./java Main --spring.config.additional-location=optional:mine/");
    let mut running = Running::start(command.env("SPRING_APPLICATION_JSON", r#"{"a":1}"#));
    let given = running.given();
    let spring = given.spring();
    assert_eq!((&*spring["a"], &*given.0["ARGUMENTS"]), ("1", "Main"));
    let file =
        spring["spring.config.additional-location"].strip_prefix("optional:mine/,file:").unwrap();
    assert!(std::fs::read_to_string(file).unwrap().contains("service-299.ribbon"));
    running.finish();
    assert!(!std::fs::exists(file).unwrap());
}

#[tokio::test]
async fn a_post_is_repeated_only_where_java_would_have_repeated_it() {
    const RIBBON: &str = "hello.ribbon.ReadTimeout=1000\nhello.ribbon.retryableStatusCodes=503\n";
    for (libraries, keys, deliveries) in [
        (HOXTON, "hello.ribbon.OkToRetryOnAllOperations=true", 2),
        (HOXTON, "hello.ribbon.okToRetryOnAllOperations=true", 1),
        (HOXTON, "riband.services.hello.retry.all-methods=true", 2),
        (BOOT_3, "hello.ribbon.OkToRetryOnAllOperations=true", 1),
    ] {
        let fleet = Fleet::start(2).unwrap();
        fleet.always(Reply::status(503));
        let own = format!("riband.services.hello.instances={}\n", fleet.list_of_servers());
        let project = Project::new("");
        let text = format!("{own}{RIBBON}hello.ribbon.MaxAutoRetriesNextServer=1\n{keys}");
        project.jar(libraries, &[("application.properties", &text)]);
        let mut running = project.start(JAR);
        assert_eq!(running.given().call(Method::POST).await, 503);
        assert_eq!(fleet.requests().len(), deliveries, "{keys}");
    }
}

#[test]
fn a_service_that_riband_could_break_is_left_to_spring_unless_it_is_asked_for() {
    for (keys, reason) in [
        ("hello.ribbon.NFLoadBalancerRuleClassName=com.shop.CanaryRule", "com.shop.CanaryRule"),
        ("hello.ribbon.IsSecure=true", "uses TLS"),
        ("shop.hello-url=https://hello/api", "https://"),
        ("spring.cloud.config.discovery.service-id=hello", "Config Server"),
    ] {
        let project = Project::new(&format!("{HELLO}{keys}"));
        project.jar(HOXTON, &[]);
        let mut running = project.start(JAR);
        assert!(running.given().spring().is_empty(), "{keys}");
        assert!(running.finish().contains(reason), "{keys}");
        let spring = project.start(&format!("--only hello {JAR}")).given().spring();
        assert!(spring.contains_key("hello.ribbon.listOfServers"), "{keys}");
    }
}

#[test]
fn without_a_read_timeout_java_goes_on_retrying_the_reads_that_time_out() {
    const BALANCER: &str = "spring.cloud.loadbalancer.clients.hello.retry";
    let of_ribbon = |key: &str| (HOXTON, format!("hello.ribbon.{key}"));
    let of_balancer = |key: &str| (BOOT_3, format!("{BALANCER}.{key}"));
    for ((libraries, key), value, overridden) in [
        (of_ribbon("MaxAutoRetries"), "2", None),
        (of_ribbon("retryableStatusCodes"), "502", Some("0")),
        (of_ribbon("OkToRetryOnAllOperations"), "true", Some("false")),
        (of_balancer("max-retries-on-same-service-instance"), "2", None),
        (of_balancer("retryable-status-codes"), "502", Some("0")),
        (of_balancer("retry-on-all-operations"), "true", Some("false")),
    ] {
        let project = Project::new(&format!("{HELLO}{key}={value}"));
        project.jar(libraries, &[]);
        let mut running = project.start(JAR);
        let spring = running.given().spring();
        assert_eq!(spring.get(&key).map(String::as_str), overridden, "{key}");
        let is_count_or_timeout =
            |key: &String| ["timeout", "retries"].iter().any(|it| key.to_lowercase().contains(it));
        assert!(!spring.is_empty() && !spring.keys().any(is_count_or_timeout), "{key}");
        assert!(running.finish().contains("Java keeps its own timeouts"), "{key}");
    }
}

#[tokio::test]
async fn feigns_timeout_cuts_off_neither_a_stream_nor_a_gateways_route() {
    const FEIGN: &str = "spring.cloud.openfeign.client.config.default.read-timeout=100";
    const OWN: &str = "riband.services.hello.read-timeout=100ms";
    const ROUTE: &str = "riband.services.hello.routes[0]";
    let with_route = |path| format!("{FEIGN}\n{ROUTE}.path={path}\n{ROUTE}.read-timeout=200ms");
    let with_default =
        |time| format!("{}\nriband.default.read-timeout={time}", FEIGN.replace("default", "hello"));
    let gateway = [BOOT_3, &["spring-cloud-gateway-server-4.3.0"]].concat();
    for (libraries, key, accept, status) in [
        (BOOT_3, FEIGN, "text/event-stream", 200),
        (BOOT_3, FEIGN, "*/*", 504),
        (BOOT_3, OWN, "text/event-stream", 504),
        (BOOT_3, &with_route("/**"), "text/event-stream", 504),
        (BOOT_3, &with_route("/reports/**"), "text/event-stream", 200),
        (BOOT_3, &with_default("1m"), "text/event-stream", 200),
        (BOOT_3, &with_default("200ms"), "text/event-stream", 504),
        (&gateway, FEIGN, "*/*", 200),
    ] {
        let fleet = Fleet::start(1).unwrap();
        fleet.always(if status == 200 {
            Reply::ok().delay(Duration::from_millis(400))
        } else {
            Reply::hang()
        });
        let instances = fleet.list_of_servers();
        let project = Project::new(&format!("riband.services.hello.instances={instances}\n{key}"));
        project.jar(libraries, &[]);
        let mut running = project.start(JAR);
        let answer = running.given().call_with(Method::GET, ("accept", accept)).await;
        assert_eq!(answer, status, "{key}, {accept}");
        assert!(status != 200 || fleet.requests().len() == 1);
    }
}

#[tokio::test]
async fn a_response_that_turns_out_to_be_a_stream_loses_feigns_timeout() {
    let fleet = Fleet::start(1).unwrap();
    let project = Project::new(&format!(
        "riband.services.hello.instances={}\n\
         spring.cloud.openfeign.client.config.default.read-timeout=500",
        fleet.list_of_servers()
    ));
    project.jar(BOOT_3, &[]);
    let mut running = project.start(JAR);
    let url = running.given().0["RIBAND_URL_HELLO"].clone();
    for (content_type, is_whole) in
        [("text/event-stream;charset=UTF-8", true), ("text/plain", false)]
    {
        let reply = Reply::ok().header("content-type", content_type).body("ab").chunked();
        fleet.always(reply.trickle(1, Duration::from_millis(1500)));
        let response = riband::Client::new().get(&url).send().await.unwrap();
        assert_eq!(response.text().await.is_ok(), is_whole, "{content_type}");
    }
}

#[tokio::test]
async fn a_streams_timeout_follows_a_reload_unless_that_is_refused() {
    const FEIGN: &str = "spring.cloud.openfeign.client.config.hello.read-timeout=100";
    const OWN: &str = "riband.services.hello.read-timeout=100ms";
    let fleet = Fleet::start(1).unwrap();
    fleet.always(Reply::ok().delay(Duration::from_millis(1000)));
    let list = format!("riband.services.hello.instances={}", fleet.list_of_servers());
    let project = Project::new(&format!("{list}\n{FEIGN}\n"));
    project.jar(BOOT_3, &[]);
    let mut running = project.start(JAR);
    let given = running.given();
    let port_in_use = format!("{OWN}\nriband.services.hello.listen={}", fleet[0].address());
    for (keys, logged, status) in
        [(&*port_in_use, "cannot reload", 200), (OWN, "reloaded", 504), (FEIGN, "reloaded", 200)]
    {
        project.write("application.properties", &format!("{list}\n{keys}\n"));
        running.await_log(logged);
        let answer = given.call_with(Method::GET, ("accept", "text/event-stream")).await;
        assert_eq!(answer, status, "{keys}");
    }
}

#[tokio::test]
async fn after_a_reload_the_registry_still_beats_springs_list_but_not_ribands() {
    let (eureka, fleet) = (Fleet::start(1).unwrap(), Fleet::start(3).unwrap());
    let instance = serde_json::json!({
        "instanceId": "a", "app": "HELLO", "vipAddress": "hello", "status": "UP",
        "hostName": "127.0.0.1", "ipAddr": "127.0.0.1",
        "port": { "$": fleet[0].address().port(), "@enabled": "true" },
    });
    let applications = serde_json::json!([{ "name": "HELLO", "instance": [instance] }]);
    let registry = serde_json::json!({ "applications": { "application": applications } });
    eureka.always(Reply::ok().body(registry.to_string()));
    let springs = format!(
        "eureka.client.service-url.defaultZone={}\n\
         spring.cloud.discovery.client.simple.instances.hello[0].uri={}",
        eureka[0].url("/eureka"),
        fleet[1].url("")
    );
    let project = Project::new(&springs);
    project.jar(BOOT_3, &[]);
    let mut running = project.start(JAR);
    let given = running.given();
    let ribands = format!("riband.services.hello.instances={}", fleet[2].address());
    for (key, received) in [(TIMEOUT, [1, 0, 0]), (&ribands, [1, 0, 1])] {
        project.write("application.properties", &format!("{springs}\n{key}\n"));
        running.await_log("reloaded");
        assert_eq!(given.call(Method::GET).await, 200);
        assert_eq!([0, 1, 2].map(|at| fleet[at].received()), received, "{key}");
    }
}

#[test]
fn ribands_profiles_reach_java_unless_it_is_given_others() {
    let project = Project::new("spring.profiles.active=packaged\n");
    project.write("application-a.properties", &service("a"));
    project.jar(BOOT_3, &[]);
    for (variable, arguments, handed, is_warned) in [
        ("", "", "a,b", false),
        ("prod", "", "prod", true),
        ("", "--spring.profiles.active=prod", "a,b", true),
    ] {
        let mut command = project.command(&format!("--profile a,b {JAR} {arguments}"));
        let mut running = Running::start(command.env("SPRING_PROFILES_ACTIVE", variable));
        let given = running.given();
        assert_eq!((&*given.0["SPRING_PROFILES_ACTIVE"], &*given.services()), (handed, "A"));
        assert!(given.0["ARGUMENTS"].ends_with(arguments));
        assert_eq!(running.finish().contains("other profiles than --profile"), is_warned);
    }
}

#[tokio::test]
async fn spring_gets_ribands_port_only_in_a_redirect_to_the_instance() {
    let fleet = Fleet::start(1).unwrap();
    let project = Project::new(&format!("hello.ribbon.listOfServers={}", fleet.list_of_servers()));
    project.jar(HOXTON, &[]);
    let mut running = project.start(JAR);
    let port = running.given().0["RIBAND_URL_HELLO"].clone();
    let (by_name, by_address) = ("http://hello/made", &fleet[0].url("/made"));
    for (status, written, expected) in [
        (201, by_name, by_name),
        (302, by_name, by_name),
        (201, by_address, by_address),
        (302, by_address, &format!("{port}/made")),
    ] {
        fleet.always(Reply::status(status).header("location", written));
        let mut stream = TcpStream::connect(&port["http://".len()..]).await.unwrap();
        let head = format!("GET / HTTP/1.0\r\nHost: {}\r\n\r\n", &port["http://".len()..]);
        stream.write_all(head.as_bytes()).await.unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).await.unwrap();
        assert!(response.contains(&format!("location: {expected}\r\n")), "{response}");
    }
}

#[test]
fn keys_that_are_left_over_from_zuul_do_not_make_an_application_a_gateway() {
    let project = Project::new(&format!("{HELLO}zuul.routes.hello.path=/hello/**"));
    project.jar(BOOT_3, &[]);
    assert!(!project.start(JAR).given().instances("hello").is_empty());
}

#[test]
fn check_can_read_the_configuration_as_run_does() {
    let project = Project::new("");
    let keys = format!("{HELLO}ribbon.ReadTimeout=123");
    project.jar(BOOT_3, &[("application.properties", &keys)]);
    let output = project.riband("check --spring -- java -jar app.jar").output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.starts_with("hello\n"), "{report}");
    let read_timeout = report.lines().find(|line| line.contains("read-timeout")).unwrap();
    assert!(read_timeout.contains("none"), "{report}");
    assert!(stderr(&output).contains("`ribbon.ReadTimeout` has no effect in Java"));
}

#[test]
fn a_feign_client_with_a_url_keeps_its_timeouts() {
    let feign = "spring.cloud.openfeign.client.config";
    let project = Project::new(&format!(
        "{HELLO}{TIMEOUT}{feign}.hello.url=http://127.0.0.1:2\n{feign}.partner.read-timeout=100"
    ));
    project.jar(BOOT_3, &[]);
    let given = project.start(JAR).given();
    assert!(!given.instances("hello").is_empty() && given.instances("partner").is_empty());
    assert!(given.spring().keys().all(|key| !key.starts_with(feign)));
}

#[test]
fn print_env_switches_javas_timeout_off_only_if_the_sidecar_is_sure_to_have_it() {
    const FEIGN: &str = "spring.cloud.openfeign.client.config.default.read-timeout=1000\n";
    for (shared, packaged, is_off) in [(FEIGN, "", true), ("", FEIGN, false)] {
        let project = Project::new(&format!("{HELLO}{shared}riband.services.hello.listen=7001"));
        project.jar(BOOT_3, &[("application.properties", packaged)]);
        let output = project.output(&format!("--print-env {JAR}"));
        let spring = Given::parse(&String::from_utf8_lossy(&output.stdout)).spring();
        assert!(!spring.is_empty());
        assert_eq!(spring.keys().any(|key| key.ends_with("read-timeout")), is_off);
        assert_eq!(stderr(&output).contains("the file that both read"), !is_off);
    }
}

#[test]
fn retries_that_are_off_get_a_notice_whose_advice_switches_them_on() {
    const OFF: &str = "spring.cloud.loadbalancer.retry.enabled=false\n";
    for (own_key, is_warned) in [("", true), ("riband.default.retry.enabled=true", false)] {
        let project = Project::new(&format!("{HELLO}{OFF}{own_key}"));
        project.jar(BOOT_3, &[]);
        let log = stderr(&project.output(JAR));
        assert_eq!(log.contains("retries are off for hello"), is_warned, "{log}");
    }
}

#[test]
fn registering_an_application_that_lists_itself_gets_a_warning() {
    let eureka = Fleet::start(1).unwrap();
    eureka.always(Reply::ok().body(r#"{"applications":{"application":[]}}"#));
    let url = eureka[0].url("/eureka");
    for (key, is_warned) in [("", true), ("eureka.client.register-with-eureka=false", false)] {
        let project = Project::new(&format!(
            "spring.application.name=shop\neureka.client.service-url.defaultZone={url}\n{key}"
        ));
        project.jar(&[BOOT_3, &["spring-cloud-netflix-eureka-client-4.3.0"]].concat(), &[]);
        let output = project.output(&format!("--register 1 {JAR}"));
        assert!(output.status.success(), "{}", stderr(&output));
        assert_eq!(stderr(&output).contains("lists the application too"), is_warned);
    }
}
