//! Refusals: by name, all at once, quickly, and without passwords.

use riband_config::{Loader, MAX_FILE_BYTES, NativeFile};

use crate::support::*;

#[test]
fn all_errors_come_in_one_run_with_key_file_and_line() {
    let text = "ribbon:\n  ReadTimeout: 60*1000\n  MaxAutoRetries: 5000\n  ConnectTimeout: 0500\n\
                \x20 retryableStatusCodes: 500，502\n  IsSecure: [true]\na.ribbon.listOfServers: http://a/ http://b/";
    insta::assert_snapshot!(yaml(text).load().unwrap_err());
}

#[test]
fn every_value_that_is_out_of_range_is_reported() {
    let text = "ribbon.MaxAutoRetries=5000\nribbon.MaxAutoRetriesNextServer=5000\n\
                riband.default.breaker.window=2000000\nriband.default.retry.unavailable.max-retries=5000\n\
                riband.default.routes[0].path=/a\nriband.default.routes[0].retry.max-attempts=5000";
    assert_eq!(errors(&properties(text)).lines().count(), 5);
}

#[test]
fn broken_syntax_names_its_line() {
    assert!(errors(&yaml("a:\n  b: 1\n c: 2")).contains("app.yml:3"));
    assert!(errors(&yaml("ribbon.ReadTimeout=5")).contains("holds no keys"));
    assert!(errors(&toml("a = 1\nb = 2s")).contains("riband.toml:2"));
}

#[test]
fn damage_from_pasting_is_named_as_the_cause() {
    for (loader, cause) in [
        (yaml("```yaml\na: 1\n```"), "Markdown"),
        (toml("```toml\na = 1\n```"), "Markdown"),
        (toml("a = 1\nread-timeout\u{a0}= '2s'"), "no-break space"),
        (toml("read-timeout =\u{3000}'2s'"), "unusual blank"),
        (toml("read-timeout = 2s # two\u{a0}seconds"), "need quotes"),
    ] {
        assert!(errors(&loader).contains(cause), "{}", errors(&loader));
    }
}

#[test]
fn runaway_input_is_refused() {
    let aliases: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    let merges: String =
        (1..40).map(|n| format!("a{n}: &a{n} {{<<: [*a{0}, *a{0}]}}\n", n - 1)).collect();
    let doubling: String = (1..60).map(|n| format!("a{n}=${{a{0}}}${{a{0}}}\n", n - 1)).collect();
    for loader in [
        properties(vec![b'#'; MAX_FILE_BYTES + 1]),
        yaml(format!("a: {}1{}", "[".repeat(129), "]".repeat(129))),
        yaml(format!("a0: &a0 x\n{aliases}")),
        yaml(format!("a0: &a0 {{}}\n{merges}")),
        yaml("a: 1\n---\n".repeat(1001)),
        properties(format!("a0=\n{doubling}ribbon.ReadTimeout=${{a59}}")),
        properties(format!("ribbon.ReadTimeout={}1{}", "${a:".repeat(200), "}".repeat(200))),
    ] {
        assert!(errors(&loader).starts_with("[limit]"));
    }
    assert!(yaml(format!("a: {}1{}", "[".repeat(127), "]".repeat(127))).load().is_ok());
    assert!(
        errors(&properties("a=${b}\nb=${a}\nribbon.ReadTimeout=${a}")).contains("needs itself")
    );
}

/// Everything that could be printed for a configuration.
fn output(loader: &Loader) -> String {
    let outcome = loader.load();
    let (mut text, diagnostics) = match &outcome {
        Ok(loaded) => {
            let (report, native) = (report(loaded), NativeFile::new(&loaded.settings));
            (format!("{report} {} {native:?}", report.to_json()), loaded.warnings.clone())
        }
        Err(error) => (String::new(), [&error.errors[..], &error.warnings].concat()),
    };
    text.extend(diagnostics.iter().map(|found| format!("{found} {}", found.render(true))));
    format!("{text} {outcome:?} {loader:?}")
}

#[test]
fn passwords_are_never_printed() {
    for loader in [
        properties(
            "eureka.client.service-url.defaultZone=http://u:hunter2@a/e,http://u:hunter2@b/e",
        ),
        properties("eureka.client.service-url.defaultZone=http://u:hunter2@a:port/e"),
        properties("eureka.client.service-url.defaultZone=http://u:hunter2 #x@a:port/e"),
        properties("eureka.client.service-url.defaultZone=http://u:hunter2\\\n  x@a:port/e"),
        properties("eureka.client.service-url.defaultZone=http://u:${PASS:hunter2}@${HOST}/e"),
        properties("eureka.client.service-url.defaultZone=http://${USER}:${PASS:hunter2}"),
        properties("eureka.client.defaultZone=http://u:hunter2@a/e"),
        properties("eureka.client.defaultZone=http://u:@hunter2@a/e"),
        properties("eureka.client.defaultZone=http://hunter2@a/e,http://hunter2@b/e"),
        properties("eureka.client.defaultZone=http://@host@/e?token=hunter2"),
        properties("riband.discovery.consul.acl=hunter2\nriband.default.heders.X-Sign=hunter2"),
        properties("riband.default.headers.1=hunter2${x}\nriband.default.headers.A=hunter2${x}"),
        properties("spring.cloud.consul.discovery.aclToken=hunter2${x}"),
        properties("spring.config.import=vault://h/shop?token=hunter2"),
        properties("spring.cloud.nacos.password=hunter2\nspring.cloud.nacos.password=hunter2${x}"),
        properties(
            "riband.discovery.nacos.pwassord=hunter2\nriband.default.headers.X-Sign=hunter2",
        ),
        properties("ribbon.ReadTimeout=${db.password} # hunter2\ndb.password=hunter2"),
        properties("riband.services.a.url=http://u:hunter2@h"),
        properties("riband.registration.health-url=up?token=hunter2"),
        properties("riband.default.health-check.path=/up?token=hunter2"),
        properties("eureka.instance.metadata-map.user.password=hunter2"),
        yaml("riband.services.a.instances: [{url: h, metadata: {apiKey: hunter2}}]"),
        properties("spring.config.import=configserver:http://u:hunter2,hunter2,x@h"),
        properties("spring.config.import=configserver:http://u:hunter2@h,vault://u:hunter2@h"),
        yaml(
            "a: {password: hunter2}\nribbon: {KeyStorePassword: hunter2, ReadTimeout: x, b: hunter2}",
        ),
        yaml("a: 1\n password: hunter2"),
        yaml("password: *hunter2"),
        yaml("password: !hunter2!x y"),
        yaml("password:\n  \"hunter2"),
        toml("password = hunter2"),
        properties("").env([
            ("RIBAND_DEFAULT_HEADER_X", "hunter2"),
            ("SPRING_CLOUD_CONSUL_TOKEN", "hunter2"),
        ]),
    ] {
        let output = output(&loader);
        assert!(!output.contains("hunter2"), "{output}");
    }
}

#[test]
fn control_codes_stay_text() {
    let loader = properties("ribbon.\\u001b[2Jx=1\nriband.default.zone=\\u001b[2J");
    let loaded = loader.load().unwrap();
    assert!(!format!("{}{}", report(&loaded), loaded.warnings[0].render(false)).contains('\u{1b}'));
}
