//! What `riband check` says of a file: all that is unread or dead, briefly, and with advice that
//! works.

use crate::support::*;

const EUREKA: &str = "eureka.client.service-url.defaultZone=http://localhost:1/eureka";
const TIMEOUT: &str = "hystrix.command.default.execution.isolation.thread.timeoutInMilliseconds=9";

/// Asserts that `text` gets exactly one warning, which has this code and holds these words.
#[track_caller]
fn assert_warns(text: &str, code: &str, words: &str) {
    let found = warnings(&properties(text));
    let is_expected =
        matches!(&found[..], [only] if only.code == code && only.to_string().contains(words));
    assert!(is_expected, "{text}: {found:#?}");
}

#[test]
fn another_source_registry_or_gateway_is_named_once() {
    for (text, key) in [
        ("apollo.meta=http://a\napollo.bootstrap.enabled=true", "apollo.meta"),
        ("spring.cloud.consul.config.format=YAML", "consul.config.format"),
        ("spring.cloud.vault.uri=http://v\nspring.cloud.vault.kv.backend=x", "vault.uri"),
        ("spring.cloud.kubernetes.config.sources[0].name=a", "kubernetes.config"),
        ("spring.config.additionalLocation=file:/etc/shop/", "additionalLocation"),
        ("spring.cloud.zookeeper.connect-string=z:2181", "zookeeper.connect-string"),
        ("spring.cloud.polaris.address=grpc://p:8091", "polaris.address"),
        ("spring.cloud.gateway.routes[0].id=a\nspring.cloud.gateway.routes[1].id=b", "routes[0]"),
        ("spring.cloud.gateway.server.webflux.routes[0].uri=lb://a", "webflux.routes"),
        ("spring.cloud.gateway.discovery.locator.enabled=true", "locator"),
        ("zuul.routes.a=/a/**\nzuul.routes.b.path=/b/**", "zuul.routes.a"),
    ] {
        assert_warns(text, "not-followed", key);
    }
    assert_eq!(warnings(&properties("").env([("APOLLO_META", "http://a")])).len(), 1);
}

#[test]
fn a_feature_that_is_off_or_only_spelt_alike_is_not_named() {
    let text = "spring.cloud.vault.enabled=false\nspring.cloud.vault.uri=http://v\n\
                apollo.bootstrap.enabled=false\napollonia.url=x\nspring.config.namespace=x";
    assert_eq!(warnings(&properties(text).env([("APOLLO_SERVICE_HOST", "10.0.0.1")])), []);
}

#[test]
fn keys_of_a_library_that_is_off_in_java_are_named_with_the_switch() {
    let limiter = "resilience4j.timelimiter.configs.default.timeoutDuration=9s";
    for (keys, switch, off) in [
        (TIMEOUT, "feign.hystrix.enabled", false),
        (TIMEOUT, "spring.cloud.circuitbreaker.hystrix.enabled", false),
        ("ribbon.ReadTimeout=9", "spring.cloud.loadbalancer.ribbon.enabled", false),
        (limiter, "spring.cloud.openfeign.circuitbreaker.enabled", false),
        (limiter, "spring.cloud.circuitbreaker.resilience4j.disableTimeLimiter", true),
    ] {
        assert_warns(&format!("{keys}\n{switch}={off}"), "ignored-in-java", switch);
        assert_eq!(warnings(&properties(format!("{keys}\n{switch}={}", !off))), []);
        assert_eq!(warnings(&properties(format!("{switch}={off}"))), []);
    }
    let listed = format!("{EUREKA}\na.ribbon.listOfServers=h:1");
    assert_warns(&listed, "ignored-in-java", "ribbon.eureka.enabled");
    assert_eq!(warnings(&properties(format!("{listed}\nribbon.eureka.enabled=false"))), []);
}

#[test]
fn a_key_that_loses_to_another_librarys_is_named() {
    for (winner, loser) in [
        ("feign.client.config.default.readTimeout=1", "ribbon.ReadTimeout=2"),
        ("feign.client.config.a.url=http://h", "a.ribbon.listOfServers=i"),
        ("resilience4j.timelimiter.configs.default.timeoutDuration=1m", TIMEOUT),
        ("hystrix.command.default.execution.timeout.enabled=false", TIMEOUT),
        ("spring.cloud.loadbalancer.retry.enabled=false", "ribbon.MaxAutoRetries=2"),
    ] {
        let key = loser.split('=').next().unwrap();
        assert_warns(
            &format!("{winner}\n{loser}"),
            "overridden",
            &format!("`{key}` has no effect"),
        );
    }
    assert_eq!(warnings(&properties("riband.default.read-timeout=1\nribbon.ReadTimeout=2")), []);
}

#[test]
fn a_maven_token_points_to_the_built_files() {
    for key in ["spring.profiles.active", "spring.profiles.include", "spring.config.import"] {
        assert_warns(&format!("{key}=@env@"), "build-token", key);
    }
    assert_eq!(warnings(&properties("spring.profiles.active=@env@").profiles(["default"])), []);
    for text in [
        "ribbon.ReadTimeout=@read@",
        "spring.cloud.nacos.server-addr=@host@:@port@",
        "spring.cloud.nacos.server-addr=nacos:@port@",
        "spring.cloud.nacos.discovery.namespace=shop-@env@",
        "eureka.client.service-url.defaultZone=http://@eureka.host@:8761/eureka",
    ] {
        assert!(errors(&properties(text)).contains("target/classes"), "{text}");
    }
    assert!(properties("eureka.client.service-url.defaultZone=http://u:p@ss@h/e").load().is_ok());
}

#[test]
fn the_profiles_beside_a_maven_token_are_active() {
    for value in ["dev,@x@", "@x@, dev", "@x@,dev,@y@", "${STAGE:dev},@x@ # built"] {
        let loaded = properties(format!("spring.profiles.active={value}")).load().unwrap();
        assert_eq!(loaded.profiles, ["dev"], "{value}");
        assert!(loaded.warnings.iter().any(|it| it.code == "build-token"), "{value}");
    }
}

#[test]
fn all_jvm_only_keys_share_one_warning() {
    let text = "ribbon.MaxTotalConnections=9\nribbon.okhttp.enabled=true\n\
                hystrix.threadpool.default.coreSize=5";
    let keys = "`ribbon.MaxTotalConnections`, `ribbon.okhttp.enabled`, `hystrix.threadpool";
    assert_warns(text, "jvm-only", keys);
}

#[test]
fn a_harmless_value_is_quoted_as_it_is() {
    for line in [
        "hystrix.execution.isolation.strategy=SEMAPHORE",
        "ribbon.NFLoadBalancerRuleClassName=com.netflix.loadbalancer.RandomRule",
        "ribbon.RuleClass=com.netflix.loadbalancer.RandomRule",
        "auth-service.ribbon.readTimeout=5s",
        "ribbon.a.listOfServers=a:1, b:2",
        "zuul.routes.a.path=/a/**",
        "spring.profiles.active='@env@'",
        "spring.config.import=vault://secret/shop",
        "riband.services.a.routes[0].rule=round-robin",
        "riband.default.split.header=X Version",
        "riband.default.sticky.set-cookie=maybe",
        "riband.discovery.consul.only-passing=maybe",
        "riband.services.auth.read-timeout=soon",
        "eureka.client.service-url.defaultZone=http://@eureka.host@:8761/eureka",
    ] {
        let (loaded, errors) = properties(line).load_despite_errors(&Default::default());
        let rendered = errors.iter().chain(&loaded.warnings).next().unwrap().render(false);
        assert!(rendered.contains(line), "{rendered}");
    }
    let excluding = toml("[riband.services.a]\ninstances = ['h:1']\nexclude = ['old-pod']");
    let rendered = warnings(&excluding)[0].render(false);
    assert!(rendered.contains("'old-pod'"), "{rendered}");
}

#[test]
fn an_applications_own_key_is_not_said_to_have_no_effect() {
    assert_warns("ribbon.gray.rule=x", "unknown-key", "riband does not read `ribbon.gray.rule`");
}

#[test]
fn a_services_key_inside_a_route_is_sent_to_the_service() {
    let text = "riband.services.hello-service.routes[0].pool.max-age=5s";
    assert_warns(text, "unknown-key", "`riband.services.hello-service.pool.max-age`?");
}

/// Misplaces each of some keys under each of some prefixes.
#[test]
fn every_suggestion_is_a_known_key() {
    let mut suggested = 0;
    for prefix in [
        "riband",
        "riband.services.a.routes[0]",
        "riband.services.a.instances[0]",
        "riband.services[a.b.c]",
        "riband.services.a.b.c",
        "riband.services.a.retry.x",
        "hystrix.command",
        "feign.client",
        "spring.cloud.loadbalancer",
    ] {
        for key in ["ejection.enabled", "ReadTimeout", "read-timout", "headers", "tls.ca-file"] {
            let loader = properties(format!("{prefix}.{key}=1"));
            let help = loader
                .load_despite_errors(&Default::default())
                .0
                .warnings
                .into_iter()
                .find_map(|it| {
                    Some(it.help?.split_once("did you mean `")?.1.trim_end_matches("`?").to_owned())
                });
            let Some(likely) = help else { continue };
            suggested += 1;
            let found = properties(format!("{likely}=1"))
                .load_despite_errors(&Default::default())
                .0
                .warnings;
            assert!(found.iter().all(|it| it.code != "unknown-key"), "{prefix}.{key}: {likely}");
            assert!(!likely.contains("[a.routes") && !likely.contains("[a.retry"), "{likely}");
        }
    }
    assert!(suggested > 15, "{suggested}");
}

#[test]
fn a_feign_url_that_names_the_service_or_the_sidecar_is_caught() {
    let url = |url: &str| format!("spring.cloud.openfeign.client.config.orders.url={url}");
    assert_warns(&url("http://ORDERS/api"), "self-reference", "the service itself");
    for sidecar in ["localhost:7070/orders", "127.0.0.1:7070", "orders.localhost:7070"] {
        assert_warns(&url(&format!("http://{sidecar}")), "self-reference", "the sidecar");
    }
    let own_port = format!("{}\nriband.services.orders.listen=7071", url("http://localhost:7071"));
    assert_warns(&own_port, "self-reference", "the sidecar");
    for text in [url("http://localhost:7071"), "orders.ribbon.listOfServers=orders:80".to_owned()] {
        assert_eq!(warnings(&properties(text)), []);
    }
}

#[test]
fn advice_on_a_self_reference_mentions_java_only_for_a_key_that_java_reads() {
    for key in ["riband.services.a.instances", "riband.services.a.url"] {
        assert_warns(&format!("{key}=http://localhost:7070"), "self-reference", "real instances");
    }
    for key in ["feign.client.config.a.url", "a.ribbon.listOfServers"] {
        assert_warns(&format!("{key}=http://localhost:7070"), "self-reference", "Java application");
    }
}
