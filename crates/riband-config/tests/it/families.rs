//! What each library's keys set, and who wins where they meet.

use riband_core::settings::RuleKind;
use serde_json::json;

use crate::support::*;

#[test]
fn our_keys_beat_springs_at_the_same_level_only() {
    let text = "ribbon.ReadTimeout=1\nriband.default.read-timeout=2\na.ribbon.ReadTimeout=3\n\
                ribbon.MaxAutoRetries=4\nriband.services.b.retry.max-attempts=3\n\
                c.ribbon.MaxAutoRetries=9\nriband.services.c.retry.max-attempts=2\n\
                ribbon.ConnectTimeout=5\nriband.default.connect-timeout=${UNSET:}";
    expect(
        &properties(text),
        &json!({
            "default": { "read_timeout_ms": 2, "max_attempts": 10, "connect_timeout_ms": 5 },
            "a": { "read_timeout_ms": 3 },
            "b": { "max_attempts": 3 },
            "c": { "max_attempts": 2 },
        }),
    );
}

#[test]
fn overriding_an_unusable_spring_value_fixes_the_file() {
    let text = "a.ribbon.NFLoadBalancerRuleClassName=com.example.RandomRule\na.ribbon.listOfServers=${UNSET}\n";
    assert_eq!(errors(&properties(text)).lines().count(), 2);
    let mended = properties(text)
        .env([("RIBAND_SERVICES_A_RULE", "random"), ("RIBAND_SERVICES_A_URL", "h:1")]);
    expect(&mended, &json!({ "a": { "rule": "random", "instances": ["http://h:1"] } }));
}

#[test]
fn hystrix_looks_each_key_up_on_its_own() {
    let text = "hystrix.command:\n  default.execution: {timeout.enabled: false, isolation.thread.timeoutInMilliseconds: 7}\n\
                \x20 a.execution.timeout.enabled: true\n\
                \x20 b: {execution.isolation.thread.timeoutInMilliseconds: 8, circuitBreaker.enabled: false}\n\
                \x20 c: {metrics.rollingStats.timeInMilliseconds: 20000, execution.isolation.semaphore.maxConcurrentRequests: 3}";
    expect(
        &yaml(text),
        &json!({
            "default": { "total_timeout_ms": null, "breaker_enabled": true, "breaker_min_calls": 20 },
            "a": { "total_timeout_ms": 7 },
            "b": { "total_timeout_ms": null, "breaker_enabled": false },
            "c": { "breaker_window": "20s", "max_concurrent_calls": 3 },
        }),
    );
}

#[test]
fn resilience4j_inherits_and_fills_in_its_own_defaults() {
    let text = "resilience4j:\n  retry:\n    configs:\n      slow: {waitDuration: 2s, enableExponentialBackoff: true}\n\
                \x20   instances: {a: {baseConfig: slow}, b: {maxAttempts: 5}}\n\
                \x20 circuitbreaker:\n    configs.default.slidingWindowType: TIME_BASED\n    instances.a.slidingWindowSize: 30\n\
                \x20 timelimiter.instances.b.timeoutDuration: 3s\n  bulkhead.instances.b.maxConcurrentCalls: 9";
    expect(
        &yaml(text),
        &json!({
            "a": { "max_attempts": 3, "retry_wait_ms": 2000, "retry_wait_multiplier": 1.5, "breaker_window": "30s", "breaker_open_ms": 60000 },
            "b": { "max_attempts": 5, "retry_wait_ms": 500, "total_timeout_ms": 3000, "max_concurrent_calls": 9 },
        }),
    );
    assert!(
        errors(&properties("resilience4j.retry.instances.a.baseConfig=typo")).contains("configs")
    );
}

#[test]
fn ribbons_counts_switch_resilience4js_backoff_off() {
    let text = "resilience4j.retry.configs.default.maxAttempts=5\nresilience4j.retry.instances.b.maxAttempts=9\n\
                a.ribbon.MaxAutoRetries=1\nb.ribbon.MaxAutoRetries=0";
    expect(
        &properties(text),
        &json!({
            "default": { "max_attempts": 5, "retry_wait_ms": 500 },
            "a": { "max_attempts": 4, "retry_wait_ms": 0 },
            "b": { "max_attempts": 2, "retry_wait_ms": 0 },
        }),
    );
    assert_eq!(warnings(&properties(text))[0].code, "overridden");
}

#[test]
fn only_our_own_attempts_key_displaces_default_ribbon_counts() {
    let text = "ribbon.MaxAutoRetries=1\nresilience4j.retry.instances.a.maxAttempts=9\n\
                riband.services.b.retry.max-attempts=9";
    expect(
        &properties(text),
        &json!({ "a": { "max_attempts": 4, "retry_wait_ms": null }, "b": { "max_attempts": 9 } }),
    );
}

#[test]
fn feigns_default_timeouts_beat_even_a_services_ribbon_ones() {
    let text = "feign.client.config.default.readTimeout=1\na.ribbon.ReadTimeout=2\n\
                a.ribbon.ConnectTimeout=3\nriband.services.b.read-timeout=4\nb.ribbon.ReadTimeout=5";
    expect(
        &properties(text),
        &json!({ "a": { "read_timeout_ms": 1, "connect_timeout_ms": 3 }, "b": { "read_timeout_ms": 4 } }),
    );
}

#[test]
fn a_key_without_a_value_switches_nothing_on() {
    let text = "hystrix.command.default.circuitBreaker.forceOpen:\nspring.cloud.consul.host: ''\n\
                resilience4j.retry.configs.default.maxAttempts: ${UNSET:}";
    assert_eq!(yaml(text).load().unwrap().settings, Default::default());
}

#[test]
fn the_jvms_own_host_is_localhost_only_where_riband_calls_it() {
    let text = "eureka.instance.hostname=${spring.cloud.client.ip-address}\n\
                eureka.client.serviceUrl.defaultZone=http://${eureka.instance.hostname}:1/e";
    expect(
        &properties(text),
        &json!({ "global": { "discovery_eureka_urls": ["http://localhost:1/e"], "registration_host": null } }),
    );
}

#[test]
fn loadbalancer_backoff_implies_its_counts() {
    let text = "spring.cloud.loadbalancer:\n  retry.backoff.enabled: true\n  configurations: health-check\n\
                \x20 hint: {default: blue, a: green}\n  health-check.path: {default: /up, b: ''}";
    expect(
        &yaml(text),
        &json!({
            "default": { "max_attempts": 2, "retry_wait_ms": 5, "retry_wait_multiplier": 2, "hint": "blue", "health_check_path": "/up" },
            "a": { "hint": "green", "health_check_enabled": true },
            "b": { "health_check_enabled": false },
        }),
    );
}

#[test]
fn ribbons_other_keys_are_read() {
    let text = "ribbon.IsSecure=true\nribbon.ReadTimeout=0\nOrders.ribbon.listOfServers=a,http://b\n\
                niws.loadbalancer.Orders.circuitTripTimeoutFactorSeconds=4\napi.example.com.ribbon.ReadTimeout=6\n\
                eureka.client.register-with-eureka=false\nlocal.ribbon.eureka.enabled=false";
    expect(
        &properties(text),
        &json!({
            "orders": { "instances": ["https://a:443", "http://b:80"], "ejection_time_ms": 4000, "source_name": "Orders", "read_timeout_ms": null },
            "api.example.com": { "read_timeout_ms": 6, "source": "eureka" },
            "local": { "source": "none" },
        }),
    );
}

#[test]
fn feign_gives_a_url_and_headers() {
    let text = "spring.cloud.openfeign.client.config.a:\n  url: https://h/api\n  default-request-headers: {Accept: [x, y]}";
    expect(&yaml(text), &json!({ "a": { "instances": ["https://h:443"], "base_path": "/api" } }));
    let headers = yaml(text).load().unwrap().settings.effective("a").headers.unwrap();
    assert_eq!(headers["Accept"].expose(), "x, y");
}

#[test]
fn registries_are_chosen_by_their_keys() {
    let eureka = "eureka.client: {region: eu, availability-zones.eu: 'b,a', registry-fetch-interval-seconds: 5,\n\
                  \x20 service-url: {a: 'http://a/e/', b: 'http://u:p@b:1/e'}}";
    expect(
        &yaml(eureka),
        &json!({
            "default": { "source": "eureka", "zone": "b" },
            "global": { "discovery_eureka_urls": ["http://***@b:1/e", "http://a:80/e"], "discovery_eureka_poll_interval_ms": 5000 },
        }),
    );
    let nacos = "spring.application.name: Shop\neureka.instance.hostname: h\n\
                 spring.cloud.nacos: {server-addr: 'n1,http://n2:1', username: u, discovery.group: G}";
    expect(
        &yaml(nacos),
        &json!({
            "default": { "source": "nacos" },
            "global": { "discovery_nacos_urls": ["http://n1:8848", "http://n2:1"], "discovery_nacos_group": "G", "registration_name": "Shop" },
        }),
    );
    let consul = "spring.cloud.consul: {host: c, scheme: https, discovery.datacenters.Pay: dc2}";
    expect(
        &yaml(consul),
        &json!({
            "default": { "source": "consul" },
            "global": { "discovery_consul_url": "https://c:8500", "discovery_consul_service_datacenters": { "pay": "dc2" } },
        }),
    );
    expect(
        &yaml(format!("{consul}\nspring.cloud.discovery.enabled: false")),
        &json!({ "default": { "source": "none" } }),
    );
    expect(
        &yaml("spring.cloud.kubernetes.discovery.namespaces: [n]"),
        &json!({ "default": { "source": "kubernetes" } }),
    );
}

#[test]
fn every_rule_is_read_and_shown_under_the_engines_name_for_it() {
    for rule in RuleKind::ALL {
        let loader = properties(format!("riband.default.rule={}", rule.name()));
        assert_eq!(loader.load().unwrap().settings.default.rule, Some(rule));
        expect(&loader, &json!({ "default": { "rule": rule.name() } }));
    }
}

#[test]
fn native_tables_and_routes_are_read() {
    expect(
        &toml(include_str!("../samples/riband.toml")),
        &json!({
            "search": {
                "instances": ["http://localhost:8081", "http://localhost:8082"],
                "instance_details": ["http://localhost:8081", { "url": "http://localhost:8082", "weight": 2.5, "zone": "b" }],
                "routes": [{ "path": "/reports/**", "methods": ["GET"], "read_timeout_ms": 30000 }],
                "headers": { "X-Team": "***" },
                "hedge_enabled": true,
            },
        }),
    );
}

#[test]
fn loadbalancers_switch_leaves_resilience4js_retry_on() {
    const OFF: &str = "spring.cloud.loadbalancer.retry.enabled=false\n";
    const DEAD: &str = "ribbon.MaxAutoRetries=4\nribbon.OkToRetryOnAllOperations=true\n\
                        b.ribbon.MaxAutoRetriesNextServer=7\n";
    let paced = json!({ "max_attempts": 5, "retry_wait_ms": 500, "retry_all_methods": false });
    expect(
        &properties(format!("{OFF}{DEAD}resilience4j.retry.configs.default.maxAttempts=5")),
        &json!({ "default": paced, "b": paced }),
    );
    expect(
        &properties(format!("{OFF}{DEAD}resilience4j.retry.instances.a.maxAttempts=5")),
        &json!({ "default": { "max_attempts": 1 }, "a": paced, "b": { "max_attempts": 1 } }),
    );
    expect(
        &properties(
            "spring.cloud.loadbalancer.clients.a.retry.enabled=false\n\
             riband.services.b.retry.enabled=false\nresilience4j.retry.configs.default.maxAttempts=5",
        ),
        &json!({ "a": paced, "b": { "max_attempts": 1 } }),
    );
}

#[test]
fn a_resilience4j_config_applies_to_the_instance_of_its_name() {
    let text = "resilience4j.circuitbreaker:\n\
                \x20 configs: {a.failureRateThreshold: 11, b.failureRateThreshold: 12,\n\
                \x20   c.failureRateThreshold: 13, shared.failureRateThreshold: 14}\n\
                \x20 instances: {a.slidingWindowSize: 8, b.baseConfig: shared}\n\
                eureka.client.service-url.defaultZone: http://localhost:1/eureka";
    expect(
        &yaml(text),
        &json!({
            "a": { "breaker_error_percent": 11, "breaker_min_calls": 8 },
            "b": { "breaker_error_percent": 14 },
            "c": { "breaker_error_percent": 13 },
        }),
    );
    assert_eq!(yaml(text).load().unwrap().settings.services.len(), 3);
}

#[test]
fn alibabas_rule_is_random_and_prefers_the_cluster_for_its_service_alone() {
    const RULE: &str =
        "ribbon.NFLoadBalancerRuleClassName=com.alibaba.cloud.nacos.ribbon.NacosRule";
    expect(
        &properties(format!("a.{RULE}\nb.{RULE}\nc.{RULE}\nriband.services.c.rule=adaptive")),
        &json!({
            "a": { "rule": "random" },
            "global": { "discovery_nacos_prefer_cluster_for": ["a", "b"], "discovery_nacos_prefer_cluster": null },
        }),
    );
    expect(&properties(RULE), &json!({ "global": { "discovery_nacos_prefer_cluster": true } }));
    assert!(properties("a.ribbon.NFLoadBalancerRuleClassName=com.shop.NacosRule").load().is_err());
}
