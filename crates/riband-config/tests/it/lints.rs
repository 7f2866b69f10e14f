//! Warnings: each is given when it is due, and not otherwise.

use crate::support::*;

const TOTAL: &str = "hystrix.command.default.execution.isolation.thread.timeoutInMilliseconds";

#[test]
fn a_short_total_timeout_is_shown_with_its_sum() {
    let file = |total| {
        properties(format!(
            "hello.ribbon.ConnectTimeout=250\nhello.ribbon.ReadTimeout=1000\nhello.ribbon.MaxAutoRetries=1\n\
             hello.ribbon.MaxAutoRetriesNextServer=2\n{TOTAL}={total}"
        ))
    };
    assert_eq!(warnings(&file(7500)), []);
    insta::assert_snapshot!(warnings(&file(7499))[0].render(false));
}

#[test]
fn a_total_timeout_that_fits_two_attempts_suits_the_default_plan() {
    let file = |total| properties(format!("ribbon.ReadTimeout=2000\n{TOTAL}={total}"));
    assert_eq!(warnings(&file(6000)), []);
    assert_eq!(warnings(&file(5999))[0].code, "short-total-timeout");
}

#[test]
fn a_fleet_of_only_canaries_is_a_warning() {
    for (percent, effect) in [(0, "calls fail"), (5, "95% of calls go to the others")] {
        let found = warnings(&yaml(format!(
            "riband.services.a:\n  instances: [{{host: h, metadata: {{version: v2}}}}]\n  \
             split: {{by: version, percent: {{v2: {percent}}}}}"
        )));
        assert!(found.len() == 1 && found[0].render(false).contains(effect), "{found:?}");
    }
}

#[test]
fn the_report_tells_plans_and_origins() {
    insta::assert_snapshot!(report(
        &properties(include_str!("../samples/application.properties")).load().unwrap()
    ));
}

#[test]
fn the_worst_case_wait_is_rounded_up_to_readable_units() {
    for (millis, shown) in [
        (250, "250ms"),
        (7_401, "7.5s"),
        (10_000, "10s"),
        (93_113, "1m 34s"),
        (120_000, "2m"),
        (7_440_001, "2h 5m"),
    ] {
        let text = format!("ribbon.ReadTimeout=0\nriband.default.total-timeout={millis}");
        let report = report(&properties(text).load().unwrap());
        assert!(report.to_string().contains(&format!("Worst-case wait: {shown}.")), "{report}");
        assert_eq!(report.to_json()["services"]["default"]["worst_case_wait_ms"], millis);
    }
}

#[test]
fn each_lint_has_its_code() {
    for (text, code) in [
        ("ribbon.OkToRetryOnAllOperations=true", "duplicated-post"),
        ("riband.default.retry.unavailable.max-retries=2", "duplicated-post"),
        ("ribbon.retryableStatusCodes=404,503", "futile-retry"),
        ("ribbon.readTimeout=5", "ignored-in-java"),
        ("ribbon.NFLoadBalancerRuleClassName=RandomRule", "ignored-in-java"),
        ("feign.client.config.default.readTimeout=1\na.ribbon.ReadTimeout=2", "overridden"),
        (
            "spring.cloud.loadbalancer.retry.enabled=false\nspring.cloud.loadbalancer.clients.a.retry.enabled=true",
            "ignored-in-java",
        ),
        ("feign.hystrix.threadpool.default.coreSize=5", "unknown-key"),
        ("zuul.routes.x.ribbon.ConnectionTimeout=5", "unknown-key"),
        (
            "hystrix.threadpool.default.coreSize=5\nhystrix.threadpool.default.maxQueueSize=5",
            "jvm-only",
        ),
        ("feign.sentinel.enabled=true", "not-followed"),
        ("spring.cloud.gateway.routes[0].filters[0].name=Retry", "not-followed"),
        ("zuul.retryable=true", "not-followed"),
        ("a.ribbon.listOfServers=h:8443", "tls-port"),
        ("resilience4j.retry.configs.spare.maxAttempts=2", "unused-config"),
        ("spring.cloud.consul.host=a\nspring.cloud.nacos.server-addr=b", "several-registries"),
        ("riband.sidecar.listen=0.0.0.0:7070", "open-sidecar"),
    ] {
        let codes: Vec<_> =
            warnings(&properties(text)).iter().map(|warning| warning.code).collect();
        assert_eq!(codes, [code], "{text}");
    }
}

#[test]
fn a_service_with_no_source_is_named() {
    let warnings =
        properties("a.ribbon.listOfServers=h:1\nb.ribbon.ReadTimeout=1").load().unwrap().warnings;
    assert_eq!(warnings[0].message, "there is no way to find an instance of b");
}

#[test]
fn a_misplaced_key_gets_a_suggestion() {
    for (key, likely) in [
        ("ribbon.ConnectionTimeout", "ribbon.ConnectTimeout"),
        ("a.ribon.ReadTimeout", "a.ribbon.ReadTimeout"),
        ("ribbon.a.listOfServers", "a.ribbon.listOfServers"),
        (
            "hystrix.command.execution.timeout.enabled",
            "hystrix.command.default.execution.timeout.enabled",
        ),
        ("feign.client.config.readTimeout", "feign.client.config.default.readTimeout"),
        ("feign.client.default.readTimeout", "feign.client.config.default.readTimeout"),
        ("spring.loadbalancer.retry.enabled", "spring.cloud.loadbalancer.retry.enabled"),
        ("a.listOfServers", "a.ribbon.listOfServers"),
        ("a.ReadTimeout", "a.ribbon.ReadTimeout"),
        ("hello-service.ConnectTimeout", "hello-service.ribbon.ConnectTimeout"),
        ("a.IsSecure", "a.ribbon.IsSecure"),
        ("spring.MaxAutoRetries", "ribbon.MaxAutoRetries"),
        ("spring.ribbon.ReadTimeout", "ribbon.ReadTimeout"),
        ("zuul.routes.x.ribbon.ReadTimeout", "x.ribbon.ReadTimeout"),
        ("hystrix.circuitBreaker.enabled", "hystrix.command.default.circuitBreaker.enabled"),
        (
            "hystrix.command.a.execution.circuitBreaker.forceOpen",
            "hystrix.command.a.circuitBreaker.forceOpen",
        ),
        (
            "feign.hystrix.command.a.circuitBreaker.forceOpen",
            "hystrix.command.a.circuitBreaker.forceOpen",
        ),
        ("spring.cloud.loadbalance.retry.enabled", "spring.cloud.loadbalancer.retry.enabled"),
        ("eureka.client.defaultZone", "eureka.client.service-url.defaultZone"),
        ("eureka.client.service-urls.defaultZone", "eureka.client.service-url.defaultZone"),
        ("riband.read-timeout", "riband.default.read-timeout"),
        ("riband.service.a.url", "riband.services.a.url"),
        ("riband.default.hedge", "riband.default.hedge.enabled"),
        ("riband.default.routes[0].read-timout", "riband.default.routes[0].read-timeout"),
        ("riband.services.api.example.com.url", "riband.services[api.example.com].url"),
    ] {
        let loader = properties(format!("{key}=1"));
        let help = warnings(&loader).pop().and_then(|warning| warning.help);
        assert_eq!(help, Some(format!("did you mean `{likely}`?")), "{key}");
        assert_eq!(loader.load().unwrap().settings, Default::default(), "{key}");
    }
}

#[test]
fn typos_in_our_keys_are_reported() {
    for loader in [
        yaml("ribbon:\n  ReadTimeout:500"),
        yaml("ribbon:\n\u{a0}\u{a0}ReadTimeout: 500"),
        yaml("eureka.client.service-url:\n  defaultZone:http://h/eureka"),
        properties("ribbon.ReadTimeout＝500"),
        properties("ribbon:\n  ReadTimeout: 500"),
        toml("[services.a]\nurl = 'http://h'"),
        properties("").env([("RIBAND_DEFAULT_READ_TIMOUT", "5")]),
    ] {
        assert_eq!(warnings(&loader).pop().map(|warning| warning.code), Some("unknown-key"));
    }
}

#[test]
fn unrelated_keys_never_matter() {
    let text = "logging.level.com.netflix.ribbon=debug\nlogging.level.feign.client.config=debug\n\
                redis.connectTimeout=x\nredis.pool.ConnectTimeout=x\n\
                management.health.hystrix.enabled=true\npath=C:\\users\n\
                eureka.instance.secure-port=1\neureka.server.enable-self-preservation=false\n\
                spring.cloud.nacos.discovery.watch.enabled=1\nfeign.okhttp.enabled=true\nloop=${loop}\n\
                spring.cloud.config.server.git.uri=x\nspring.application.admin.enabled=true\n\
                spring.datasource.password={cipher}x\nzuul.ribbon.eager-load.enabled=true\nfeign.sentinel.enabled=false";
    assert_eq!(warnings(&properties(text)), []);
}

#[test]
fn a_registry_that_is_switched_off_needs_no_usable_address() {
    for text in [
        "spring.cloud.nacos.discovery: {enabled: false, server-addr: '${UNSET}'}",
        "spring.cloud.consul: {discovery.enabled: false, host: '${UNSET}'}",
        "eureka.client: {enabled: false, registry-fetch-interval-seconds: '@seconds@'}",
    ] {
        assert_eq!(warnings(&yaml(text)), [], "{text}");
        assert!(yaml(text.replace("false", "true")).load().is_err(), "{text}");
    }
}

#[test]
fn what_is_optional_and_cannot_be_named_is_a_warning() {
    for (text, part) in [
        ("spring.profiles.include=${UNSET}", "selects no profile"),
        ("spring.config.import=optional:configserver:${UNSET}", "was not read"),
        ("spring.config.import=optional:nacos:app-@env@.yml?group=G", "nacos:app-@env@.yml"),
    ] {
        assert!(warnings(&properties(text))[0].to_string().contains(part), "{text}");
    }
    assert!(errors(&properties("spring.config.import=configserver:${UNSET}")).contains("UNSET"));
}

#[test]
fn bad_percentages_and_addresses_are_errors_with_their_line() {
    let head = "riband.services.a.instances=a:1\nriband.services.a.split.by=version\n";
    for (lines, cause) in [
        ("split.percent.v2=101", "from 0 to 100"),
        ("split.percent.v2=60\nriband.services.a.split.percent.v3=50", "adds up to 110"),
        ("inject.percent=150", "from 0 to 100"),
        ("inject.status=200", "from 400 to 599"),
        ("exclude=a:1,10.0.0.5:80a", "the port is not a number"),
        ("exclude=a:1 b:2", "a comma may be missing"),
    ] {
        let errors = errors(&properties(format!("{head}riband.services.a.{lines}")));
        assert!(errors.contains(".properties:3") && errors.contains(cause), "{errors}");
    }
    let errors = errors(&properties("riband.default.split.percent.v2=5"));
    assert!(errors.contains(".properties:1") && errors.contains("needs split.by"), "{errors}");
}

#[test]
fn a_group_may_have_dots_in_its_name() {
    let head = "riband.default.split.by=version\nriband.default.split.percent";
    let in_yaml = "riband.default.split:\n  by: version\n  percent:\n    1.2.0-RC1: 5";
    for loader in [
        properties(format!("{head}.1.2.0-RC1=5")),
        properties(format!("{head}[1.2.0-RC1]=5")),
        yaml(in_yaml),
    ] {
        let percents = loader.load().unwrap().settings.default.split_percent.unwrap();
        assert_eq!(Vec::from_iter(percents), [("1.2.0-RC1".to_owned(), 5.0)]);
    }
}

#[test]
fn an_empty_group_a_stray_exclusion_and_injection_are_warnings() {
    for (lines, code) in [
        ("split.by=version\nriband.services.a.split.percent.v2=5", "empty-group"),
        ("exclude=a:3", "excludes-nothing"),
        ("exclude=a", "all-excluded"),
        ("inject.delay=2s", "fault-injection"),
        ("routes[0].path=/x\nriband.services.a.routes[0].inject.status=503", "fault-injection"),
    ] {
        let file =
            properties(format!("riband.services.a.instances=a:1,a:2\nriband.services.a.{lines}"));
        let codes: Vec<_> = warnings(&file).iter().map(|warning| warning.code).collect();
        assert_eq!(codes, [code]);
        let report = report(&file.load().unwrap()).to_string();
        assert_eq!(report.contains("FAULT INJECTION IS ON"), code == "fault-injection");
    }
}
