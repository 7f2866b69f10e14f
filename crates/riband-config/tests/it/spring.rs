//! Loading for a Spring application that goes on running.

use riband_config::{FeignClient, Libraries, Loaded, Loader, SpringApplication};

use crate::support::properties;

const UNKNOWN: &str = "";
const BOOT_3: &str = "spring-boot-3.5.6 spring-cloud-openfeign-core-4.3.0 spring-retry-2.0.1";
const HOXTON: &str = "spring-boot-2.3.12 ribbon-loadbalancer-2.3.0 spring-retry-1.2.5 \
    spring-cloud-openfeign-core-2.2.9";
const NO_RETRY: &str = "spring-boot-2.3.12 ribbon-loadbalancer-2.3.0";
const EUREKA: &str =
    "spring-boot-2.3.12 ribbon-loadbalancer-2.3.0 spring-cloud-netflix-eureka-client-2.2.9";

fn application(libraries: &str) -> SpringApplication {
    let mut application = SpringApplication::default();
    application.libraries = Libraries::new(libraries.split(' ').map(|it| format!("{it}.jar")));
    application
}

fn load(libraries: &str, loader: Loader) -> Loaded {
    loader.spring(application(libraries)).load().unwrap()
}

fn has_effect(libraries: &str, loader: Loader) -> bool {
    let effective = |loader| load(libraries, loader).settings.effective("a");
    effective(loader) != effective(Loader::new())
}

#[test]
fn what_java_ignores_has_no_effect_and_gets_a_warning() {
    for (libraries, line) in [
        (HOXTON, "a.ribbon.okToRetryOnAllOperations=true"),
        (HOXTON, "a.Ribbon.OkToRetryOnAllOperations=true"),
        (HOXTON, "ribbon.ok-to-retry-on-all-operations=true"),
        (HOXTON, "ribbon.OkToRetryOnAllOperations=true "),
        (HOXTON, "ribbon.OkToRetryOnAllOperations=true # every method"),
        (HOXTON, "ribbon.OkToRetryOnAllOperations=yes"),
        (HOXTON, "default.ribbon.OkToRetryOnAllOperations=true"),
        (UNKNOWN, "ribbon.retryableStatusCodes[0]=404"),
        (UNKNOWN, "ribbon.NFLoadBalancerRuleClassName=com.netflix.loadbalancer.RandomRule"),
        (UNKNOWN, "niws.loadbalancer.default.connectionFailureCountThreshold=9"),
        (UNKNOWN, "spring.cloud.loadbalancer.subset.size=2"),
        (BOOT_3, "ribbon.OkToRetryOnAllOperations=true"),
        (BOOT_3, "feign.client.config.a.readTimeout=5"),
        (BOOT_3, "spring.cloud.loadbalancer.retry.backoff.enabled=true"),
        (HOXTON, "spring.cloud.loadbalancer.retry.retry-on-all-operations=true"),
        (HOXTON, "spring.cloud.openfeign.client.config.a.readTimeout=5"),
        (NO_RETRY, "ribbon.OkToRetryOnAllOperations=true"),
        ("spring-boot-3.5.6", "spring.cloud.loadbalancer.retry.retry-on-all-operations=true"),
        (EUREKA, "a.ribbon.listOfServers=localhost:8081"),
    ] {
        assert!(!has_effect(libraries, properties(line)), "{line}");
        let warnings = load(libraries, properties(line)).warnings;
        assert!(warnings.iter().any(|it| it.code == "ignored-in-java"), "{line}");
    }
    let variable = |name| Loader::new().env([(name, "true")]);
    assert!(!has_effect(HOXTON, variable("RIBBON_OK_TO_RETRY_ON_ALL_OPERATIONS")));
    assert!(has_effect(HOXTON, variable("RIBBON_OKTORETRYONALLOPERATIONS")));
}

#[test]
fn what_java_goes_on_applying_has_no_effect_and_no_warning() {
    for line in [
        "hystrix.command.default.execution.isolation.thread.timeoutInMilliseconds=10",
        "hystrix.command.Client#get().circuitBreaker.forceOpen=true",
        "resilience4j.circuitbreaker.instances.a.failureRateThreshold=10",
        "resilience4j.bulkhead.instances.a.maxConcurrentCalls=1",
        "resilience4j.timelimiter.configs.default.timeoutDuration=1s",
        "resilience4j.retry.instances.a.maxAttempts=5",
        "feign.client.config.a.url=http://localhost:1",
        "feign.client.config.a.defaultRequestHeaders.Authorization=secret",
        "a.ribbon.NFLoadBalancerRuleClassName=com.shop.CanaryRule",
    ] {
        assert!(!has_effect(UNKNOWN, properties(line)), "{line}");
        let warnings = |loader| load(UNKNOWN, loader).warnings;
        assert_eq!(warnings(properties(line)), warnings(Loader::new()), "{line}");
    }
}

#[test]
fn what_java_obeys_and_ribands_own_keys_apply() {
    for (libraries, text) in [
        (HOXTON, "a.ribbon.OkToRetryOnAllOperations=true"),
        (UNKNOWN, "ribbon.readTimeout=5\nriband.default.read-timeout=${ribbon.readTimeout}"),
        (HOXTON, "spring.cloud.loadbalancer.retry.enabled=false"),
        (HOXTON, "feign.client.config.default.read-timeout=5"),
        (BOOT_3, "spring.cloud.loadbalancer.clients.a.retry.retryOnAllOperations=true"),
        (BOOT_3, "riband.services.a.breaker.enabled=true"),
        (EUREKA, "a.ribbon.listOfServers=localhost:8081\neureka.client.enabled=false"),
    ] {
        assert!(has_effect(libraries, properties(text)), "{text}");
    }
}

#[test]
fn writes_are_repeated_only_where_java_would_for_every_client() {
    let zuul = format!("{HOXTON} spring-cloud-netflix-zuul-2.2.9");
    let gateway = format!("{BOOT_3} spring-cloud-gateway-server-4.3.0");
    let only_feign = format!("{NO_RETRY} feign-core-10.12");
    let web_client = format!("{BOOT_3} spring-webflux-6.2.11");
    let enabled = "spring.cloud.loadbalancer.retry.enabled=true";
    let one_route_off = "zuul.retryable=true\nzuul.routes.b.retryable=false";
    let own_route_off = format!("{one_route_off}\nzuul.routes.b.service-id=a");
    let ribbon = "a.ribbon.OkToRetryOnAllOperations=true";
    let balancer = "spring.cloud.loadbalancer.retry.retry-on-all-operations=true";
    for (libraries, key, other, repeats) in [
        (zuul.as_str(), ribbon, "", false),
        (zuul.as_str(), ribbon, "zuul.retryable=true", true),
        (zuul.as_str(), ribbon, "zuul.routes.a.retryable=true", true),
        (zuul.as_str(), ribbon, "zuul.routes.b.retryable=true", false),
        (UNKNOWN, ribbon, "zuul.routes.a.path=/a/**", false),
        (gateway.as_str(), balancer, "", false),
        (BOOT_3, balancer, "", true),
        (zuul.as_str(), ribbon, one_route_off, true),
        (zuul.as_str(), ribbon, own_route_off.as_str(), false),
        (zuul.as_str(), "ribbon.OkToRetryOnAllOperations=true", one_route_off, false),
        (UNKNOWN, ribbon, "", false),
        (UNKNOWN, balancer, "", false),
        (UNKNOWN, "riband.services.a.retry.all-methods=true", "", true),
        (only_feign.as_str(), ribbon, "", false),
        (web_client.as_str(), balancer, "", false),
        (web_client.as_str(), balancer, enabled, true),
    ] {
        let text = format!("{key}\n{other}");
        let effective =
            |text: &str| load(libraries, properties(text.to_owned())).settings.effective("a");
        assert_eq!(effective(&text) != effective(other), repeats, "{libraries}: {text}");
        let warnings = load(libraries, properties(text.clone())).warnings;
        let is_warned = warnings.iter().any(|it| it.code == "ignored-in-java");
        assert_eq!(is_warned, !repeats, "{libraries}: {text}");
    }
}

#[test]
fn a_key_that_java_ignores_does_not_hide_the_one_that_it_reads() {
    let loaded = load(UNKNOWN, properties("ribbon.ReadTimeout=1\nribbon.readTimeout=2"));
    assert_eq!(loaded.settings.default.call.read_timeout.unwrap().as_millis(), 1);
}

#[test]
fn a_write_is_not_repeated_after_a_timeout_that_its_client_did_not_have() {
    for (has_rest_template, timeout, repeats) in [
        (true, "a.ribbon.ReadTimeout=1000", false),
        (true, "ribbon.ReadTimeout=1000", false),
        (true, "feign.client.config.default.read-timeout=1000", false),
        (true, "b.ribbon.ReadTimeout=1000", true),
        (true, "a.ribbon.readTimeout=1000", true),
        (false, "a.ribbon.ReadTimeout=1000", true),
    ] {
        let mut application = application(HOXTON);
        application.has_load_balanced_client = has_rest_template;
        let text = format!("a.ribbon.OkToRetryOnAllOperations=true\n{timeout}");
        let settings = properties(text).spring(application).load().unwrap().settings;
        assert_eq!(settings.effective("a").call.retry_all_methods.is_some(), repeats, "{timeout}");
    }
}

#[test]
fn a_service_gets_the_longest_read_timeout_of_its_feign_clients() {
    const FEIGN: &str = "spring.cloud.openfeign.client.config";
    for (millis, url, own_key, expected, origin) in [
        (9000, None, "", 9000, "reports.read-timeout"),
        (0, None, "", 0, "reports.read-timeout"),
        (500, None, "", 1000, "default.read-timeout"),
        (9000, Some("${reports.url:}"), "", 9000, "reports.read-timeout"),
        (9000, Some("http://partner.test"), "", 1000, "default.read-timeout"),
        (9000, None, "riband.services.a.read-timeout=2s", 2000, "a.read-timeout"),
    ] {
        let mut application = application(BOOT_3);
        let (service, id, url) = ("${name}".into(), "reports".into(), url.map(Into::into));
        application.feign_clients.push(FeignClient { service, id, url });
        let text = format!(
            "name=a\n{FEIGN}.default.read-timeout=1000\n{FEIGN}.reports.read-timeout={millis}\n{own_key}"
        );
        let loaded = properties(text.clone()).spring(application).load().unwrap();
        let timeout = loaded.settings.effective("a").call.read_timeout.unwrap();
        assert_eq!(timeout.as_millis(), expected, "{text}");
        assert!(loaded.origins.get("a", "read-timeout").unwrap().key.ends_with(origin), "{text}");
    }
}

#[test]
fn a_feign_client_without_a_timeout_of_its_own_does_not_get_another_clients() {
    const FEIGN: &str = "feign.client.config";
    for (keys, expected, has_origin) in [
        (format!("{FEIGN}.a.read-timeout=500\n{FEIGN}.default.read-timeout=9000"), 9000, true),
        (format!("{FEIGN}.a.read-timeout=500\n{FEIGN}.default.read-timeout=100"), 500, true),
        (format!("{FEIGN}.a.read-timeout=500"), 0, false),
        ("a.ribbon.ReadTimeout=500\nribbon.ReadTimeout=9000".to_owned(), 500, true),
    ] {
        let mut application = application("");
        (application.is_java, application.has_load_balanced_client) = (true, true);
        let client = |id: &str| FeignClient { service: "a".into(), id: id.into(), url: None };
        application.feign_clients = vec![client("a"), client("reports")];
        let loaded = properties(keys.clone()).spring(application).load().unwrap();
        let timeout = loaded.settings.effective("a").call.read_timeout.unwrap();
        assert_eq!(timeout.as_millis(), expected, "{keys}");
        assert_eq!(loaded.origins.get("a", "read-timeout").is_some(), has_origin, "{keys}");
    }
}

#[test]
fn a_context_id_is_no_service_unless_other_keys_make_it_one() {
    const TIMEOUT: &str = "spring.cloud.openfeign.client.config.reports.read-timeout=500";
    for (other_key, is_service) in [("", false), ("riband.services.reports.instances=a:1", true)] {
        let mut application = application(BOOT_3);
        let client = FeignClient { service: "a".into(), id: "reports".into(), url: None };
        application.feign_clients.push(client);
        let loaded =
            properties(format!("{TIMEOUT}\n{other_key}")).spring(application).load().unwrap();
        assert_eq!(loaded.settings.services.contains_key("reports"), is_service);
    }
}

#[test]
fn feigns_default_timeout_does_not_reach_a_service_that_only_other_clients_call() {
    for (has_rest_template, millis_of_other) in [(true, 0), (false, 1000)] {
        let mut application = application(BOOT_3);
        application.has_load_balanced_client = has_rest_template;
        let client = FeignClient { service: "a".into(), id: "a".into(), url: None };
        application.feign_clients.push(client);
        let key = "spring.cloud.openfeign.client.config.default.read-timeout";
        let loaded = properties(format!("{key}=1000")).spring(application).load().unwrap();
        let millis = |name| loaded.settings.effective(name).call.read_timeout.unwrap().as_millis();
        assert_eq!((millis("a"), millis("other")), (1000, millis_of_other));
        assert_eq!(loaded.origins.get("a", "read-timeout").unwrap().key, key);
    }
}

#[test]
fn a_profile_that_only_riband_is_given_gets_a_warning() {
    for (text, is_warned) in [("", true), ("spring.profiles.active=prod", false)] {
        let mut application = application(BOOT_3);
        application.is_java = true;
        let loaded = properties(text).profiles(["prod"]).spring(application).load().unwrap();
        assert_eq!(loaded.warnings.iter().any(|it| it.message.contains("--profile")), is_warned);
    }
}
