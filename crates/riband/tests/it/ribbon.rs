//! Ribbon's and Hystrix's attempt sequences, case by case, from Spring's own properties.
//!
//! `docs/from-ribbon.md` lists where these differ from the originals.

use futures_util::future::join_all;
use riband::config::{Format, Loader};
use riband::{Client, ErrorKind, Method, StopReason};
use riband_fleet::{Fleet, Reply, eventually};

use crate::support::{URL, at_rest, ms, tried};

/// The configuration that most Ribbon users began with.
const CLASSIC: &str = "\
spring.cloud.loadbalancer.retry.enabled=true

hystrix.command.default.execution.isolation.thread.timeoutInMilliseconds=10000

hello-service.ribbon.ConnectTimeout=250
hello-service.ribbon.ReadTimeout=1000
hello-service.ribbon.OkToRetryOnAllOperations=true
hello-service.ribbon.MaxAutoRetriesNextServer=2
hello-service.ribbon.MaxAutoRetries=1
";

const RIBBONS_DEFAULTS: &str = "ribbon.MaxAutoRetries=0\nribbon.MaxAutoRetriesNextServer=1";

/// Spring's own choice of rule and Ribbon's trip time, which make every sequence predictable.
const SPRINGS_RULE: &str = "\
ribbon.NFLoadBalancerRuleClassName=com.netflix.loadbalancer.ZoneAvoidanceRule
niws.loadbalancer.hello-service.circuitTripTimeoutFactorSeconds=10
";

struct Estate {
    fleet: Fleet,
    client: Client,
}

impl Estate {
    /// `instances` has a letter for each: `x` refuses, anything else answers 200.
    fn new(instances: &str, properties: &[&str]) -> Self {
        Self::exactly(instances, &[&[SPRINGS_RULE], properties].concat())
    }

    fn exactly(instances: &str, properties: &[&str]) -> Self {
        let fleet = Fleet::start(instances.len()).unwrap();
        instances.match_indices('x').for_each(|(index, _)| fleet[index].kill());
        let list = format!("hello-service.ribbon.listOfServers={}", fleet.list_of_servers());
        let mut loader = Loader::new();
        for text in properties.iter().chain([&list.as_str()]) {
            loader = loader.text("application.properties", *text, Format::Properties);
        }
        Self { fleet, client: Client::builder().loader(loader).build().unwrap() }
    }

    /// One call, as its attempts and its end: `AAB 200`.
    async fn call(&self, method: Method) -> String {
        let result = self.client.request(method, URL).send().await;
        let order = tried(&self.fleet, &result);
        match result {
            Ok(response) => format!("{order} {}", response.status().as_u16()),
            Err(error) => format!("{order} {:?}", error.kind()),
        }
    }

    async fn gets(&self, count: usize) -> String {
        let mut calls = Vec::new();
        for _ in 0..count {
            calls.push(self.call(Method::GET).await);
        }
        calls.join("; ")
    }
}

#[tokio::test]
async fn the_classic_properties_need_no_change() {
    let estate = Estate::exactly("xxx", &[CLASSIC]);
    let result = estate.client.get(URL).send().await;
    let mut order: Vec<_> = tried(&estate.fleet, &result).chars().collect();
    assert!(order.chunks(2).all(|pair| pair[0] == pair[1]), "{order:?}");
    order.sort_unstable();
    assert_eq!(String::from_iter(order), "AABBCC");

    estate.fleet[1].restart().unwrap();
    assert_eq!(estate.client.get(URL).send().await.unwrap().text().await.unwrap(), "B");
}

#[tokio::test]
async fn each_instance_gets_its_own_retry() {
    for (instances, calls, expected) in [
        ("xxx", 1, "AABBCC Connection"),
        ("x..", 5, "AAB 200; C 200; AAB 200; C 200; B 200"),
        ("xx.", 1, "AABBC 200"),
        ("xx", 1, "AABBAA Connection"),
        ("x", 1, "AAAAAA Connection"),
        ("", 1, " NoInstance"),
    ] {
        assert_eq!(Estate::new(instances, &[CLASSIC]).gets(calls).await, expected);
    }
}

#[tokio::test]
async fn a_503_is_retried_for_a_get() {
    let estate = Estate::new("...", &[CLASSIC]);
    estate.fleet[0].always(Reply::status(503));
    assert_eq!(estate.gets(1).await, "AAB 200");
}

#[tokio::test]
async fn the_read_timeout_is_obeyed() {
    let estate = Estate::new("...", &[CLASSIC]);
    estate.fleet[0].always(Reply::ok().delay(ms(2500)));
    assert_eq!(estate.gets(1).await, "AAB 200");
}

#[tokio::test]
async fn all_operations_delivers_a_post_six_times() {
    for (reply, method, expected) in [
        (Reply::hang(), Method::POST, "AABBCC Timeout"),
        (Reply::close(), Method::POST, "AABBCC Connection"),
        (Reply::close(), Method::GET, "AABBCC Connection"),
    ] {
        let estate = Estate::new("...", &[CLASSIC, "hello-service.ribbon.ReadTimeout=200"]);
        estate.fleet.always(reply);
        assert_eq!(estate.call(method).await, expected);
        eventually(|| estate.fleet.order() == "AABBCC").await;
    }
}

#[tokio::test]
async fn switching_retries_off_leaves_one_attempt() {
    let estate = Estate::new("x..", &[CLASSIC, "spring.cloud.loadbalancer.retry.enabled=false"]);
    assert_eq!(estate.gets(1).await, "A Connection");
}

#[tokio::test]
async fn round_robin_starts_at_the_first_entry() {
    let rule = "ribbon.NFLoadBalancerRuleClassName=com.netflix.loadbalancer.RoundRobinRule";
    assert_eq!(Estate::new("xxx", &[CLASSIC, rule]).gets(1).await, "AABBCC Connection");
}

#[tokio::test]
async fn the_counts_give_the_sequence() {
    for (same, next, instances, calls, expected) in [
        (0, 1, "xxx", 1, "AB Connection"),
        (2, 0, "x..", 1, "AAA Connection"),
        (0, 2, "xx.", 1, "ABC 200"),
        (0, 0, "x.", 4, "A Connection; B 200; A Connection; B 200"),
    ] {
        let counts =
            format!("ribbon.MaxAutoRetries={same}\nribbon.MaxAutoRetriesNextServer={next}");
        assert_eq!(Estate::new(instances, &[&counts]).gets(calls).await, expected);
    }
}

#[tokio::test]
async fn any_method_moves_on_when_it_cannot_connect() {
    for method in [Method::POST, Method::PUT, Method::HEAD] {
        assert_eq!(Estate::new("x..", &[RIBBONS_DEFAULTS]).call(method).await, "AB 200");
    }
}

#[tokio::test]
async fn a_listed_status_is_retried_for_a_get_only() {
    let estate = Estate::new("...", &["ribbon.MaxAutoRetries=1\nribbon.retryableStatusCodes=503"]);
    estate.fleet.always(Reply::status(503));
    assert_eq!(estate.gets(1).await, "AABB 503");

    let estate = Estate::new("...", &[RIBBONS_DEFAULTS, "ribbon.retryableStatusCodes=503"]);
    estate.fleet[0].always(Reply::status(503));
    assert_eq!(estate.call(Method::POST).await, "A 503");
}

#[tokio::test]
async fn other_spellings_of_the_keys_are_obeyed() {
    let keys = "ribbon.maxAutoRetries=1\nribbon.max-auto-retries-next-server=2";
    assert_eq!(Estate::new("xxx", &[keys]).gets(1).await, "AABBCC Connection");
}

#[tokio::test]
async fn another_callers_pick_does_not_send_a_retry_back() {
    let estate = Estate::new("x.", &[RIBBONS_DEFAULTS]);
    let calls = join_all([estate.call(Method::GET), estate.call(Method::GET)]).await;
    assert_eq!(calls, ["AB 200", "B 200"]);
}

#[tokio::test]
async fn best_available_does_not_prefer_the_idle_dead() {
    let rule = "ribbon.NFLoadBalancerRuleClassName=com.netflix.loadbalancer.BestAvailableRule";
    let calls = Estate::new("x.", &[RIBBONS_DEFAULTS, rule]).gets(20).await;
    assert!(calls.split("; ").all(|call| call == "AB 200" || call == "B 200"), "{calls}");
}

#[tokio::test]
async fn the_hystrix_timeout_ends_the_work_under_either_isolation() {
    for (isolation, read_timeout) in [("THREAD", 700), ("SEMAPHORE", 500)] {
        let more = format!(
            "hystrix.command.default.execution.isolation.strategy={isolation}
             hystrix.command.default.execution.isolation.thread.timeoutInMilliseconds=1000
             hello-service.ribbon.ReadTimeout={read_timeout}"
        );
        let estate = Estate::new("...", &[CLASSIC, &more]);
        estate.fleet.always(Reply::hang());
        let error = estate.client.post(URL).send().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Timeout);
        assert_eq!(error.stop_reason(), Some(StopReason::TotalTimeout));

        tokio::time::sleep(ms(read_timeout)).await;
        eventually(|| estate.fleet.open_connections() == 0).await;
        assert!("AA".starts_with(&estate.fleet.order()) && at_rest(&estate.client));
    }
}

#[tokio::test]
async fn a_file_can_be_read_again_and_a_bad_one_changes_nothing() {
    let (fleet, folder) = (Fleet::start(2).unwrap(), tempfile::tempdir().unwrap());
    let path = folder.path().join("application.properties");
    let list =
        |index: usize| format!("hello-service.ribbon.listOfServers={}", fleet[index].address());
    std::fs::write(&path, list(0)).unwrap();
    let client = Client::from_file(&path).unwrap();

    std::fs::write(&path, list(1) + "\nribbon.ReadTimeout=soon").unwrap();
    let error = client.reload().unwrap_err().to_string();
    assert!(error.contains("application.properties:2") && error.contains("ReadTimeout"), "{error}");
    client.get(URL).send().await.unwrap();

    std::fs::write(&path, list(1) + "\nribbon.ReedTimeout=5").unwrap();
    client.reload().unwrap();
    client.get(URL).send().await.unwrap();
    assert_eq!(fleet.order(), "AB");
    assert!(client.warnings()[0].to_string().contains("ReedTimeout"));
}
