//! Files, profiles, imports and the environment, in Spring Boot's order.

use std::fs;

use riband_config::Loader;
use serde_json::json;
use tempfile::TempDir;

use crate::support::*;

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

#[test]
fn each_usual_file_beats_the_one_before() {
    let names = [
        "bootstrap.yml",
        "bootstrap-a.yml",
        "application.yaml",
        "application.yml",
        "application.properties",
        "config/application.yml",
        "config/more/application.yml",
        "application-a.yml",
        "config/application-a.yml",
        "application-b.yml",
        "riband.toml",
    ];
    let folder = folder(&[("config/more/other.txt", "")]);
    for (rank, name) in names.iter().enumerate() {
        let separator = if name.ends_with("toml") { " =" } else { ":" };
        fs::write(folder.path().join(name), format!("ribbon.ReadTimeout{separator} {rank}"))
            .unwrap();
        let loader = Loader::new().search(folder.path()).profiles(["a", "b"]);
        assert_eq!(read_timeout(&loader), rank as u128, "{name}");
        assert_eq!(loader.load().unwrap().files.len(), rank + 1);
    }
}

#[test]
fn profiles_come_from_the_user_then_the_environment_then_the_file() {
    let folder = folder(&[
        ("app.yml", "spring.profiles.active: a\nspring.profiles.group.c: [d]"),
        ("app-a.properties", "ribbon.ReadTimeout=1"),
        ("app-b.yml", "ribbon.ReadTimeout: 2\nspring.profiles.include: e"),
        ("app-d.yml", "ribbon.ReadTimeout: 3"),
        ("app-e.yml", "ribbon.ReadTimeout: 4"),
    ]);
    let loader = Loader::new().file(folder.path().join("app.yml"));
    assert_eq!(read_timeout(&loader), 1);
    let loader = loader.env([("SPRING_PROFILES_ACTIVE", "b")]);
    assert_eq!(read_timeout(&loader), 4);
    assert_eq!(read_timeout(&loader.profiles(["c"])), 3);
}

#[test]
fn properties_have_documents_too() {
    let loader = properties(
        "ribbon.ReadTimeout=1\n#---\nspring.config.activate.on-profile=!a\nribbon.ReadTimeout=2",
    );
    assert_eq!(read_timeout(&loader), 2);
    assert_eq!(read_timeout(&loader.profiles(["a"])), 1);
}

#[test]
fn a_profile_that_selects_nothing_is_a_warning() {
    let file =
        |active| yaml(format!("spring.profiles.active: {active}\n---\nspring.profiles: prod"));
    assert_eq!(warnings(&file("prod")), []);
    assert_eq!(warnings(&file("Prod"))[0].code, "unused-profile");
    assert_eq!(warnings(&yaml("a: 1").profiles(["prod"]))[0].code, "unused-profile");
    assert_eq!(warnings(&yaml("spring.profiles.active: prod")), []);
}

#[test]
fn an_import_beats_its_importer_and_cycles_end() {
    let folder = folder(&[
        (
            "app.yml",
            "spring.config.import: more/extra[.yml], configtree:secrets/\nribbon.ReadTimeout: 1",
        ),
        ("more/extra", "spring.config.import: ../app.yml\nribbon.ReadTimeout: ${read.ms}"),
        ("secrets/read/ms", "2\n"),
    ]);
    assert_eq!(read_timeout(&Loader::new().file(folder.path().join("app.yml"))), 2);
}

#[test]
fn an_import_that_was_not_read_is_never_silent() {
    for location in
        ["optional:file:./nowhere.yml", "consul:", "configserver:", "optional:nacos:a.yml"]
    {
        let warnings = warnings(&properties(format!("spring.config.import={location}")));
        assert_eq!(warnings[0].code, "import", "{location}");
    }
    assert!(errors(&properties("spring.config.import=nowhere.yml")).contains("no such file"));
}

#[test]
fn the_environment_beats_files_in_either_spelling() {
    let text = "order_app.ribbon.ReadTimeout=1\nhello-service.ribbon.listOfServers=a:1,b:2\n\
                eureka.client.serviceUrl.defaultZone=http://old/eureka";
    let loader = properties(text).env([
        ("ORDER_APP_RIBBON_READTIMEOUT", "2"),
        ("RIBAND_SERVICES_HELLO_SERVICE_URL", "http://localhost:9/ctx/"),
        ("RIBAND_SERVICES_NEW_ONE_RETRY_MAX_ATTEMPTS", "5"),
        ("RIBAND_DEFAULT_CONNECTTIMEOUT", "3"),
        ("EUREKA_CLIENT_SERVICEURL_DEFAULTZONE", "http://new:1/eureka"),
        ("SPRING_CLOUD_DISCOVERY_CLIENT_SIMPLE_INSTANCES_BUS_0_URI", "http://bus:1"),
        ("SPRING_APPLICATION_JSON", r#"{"ribbon":{"ReadTimeout":4}}"#),
        ("RIBAND_PORT", "tcp://10.0.0.1:7070"),
    ]);
    expect(
        &loader,
        &json!({
            "order_app": { "read_timeout_ms": 2 },
            "hello-service": { "instances": ["http://localhost:9"], "base_path": "/ctx" },
            "new-one": { "max_attempts": 5, "connect_timeout_ms": 3, "read_timeout_ms": 4 },
            "bus": { "instances": ["http://bus:1"] },
            "global": { "discovery_eureka_urls": ["http://new:1/eureka"] },
        }),
    );
    assert_eq!(warnings(&loader), []);
    let origins = loader.load().unwrap().origins;
    assert_eq!(
        origins.get("order_app", "read-timeout").unwrap().key,
        "ORDER_APP_RIBBON_READTIMEOUT"
    );
}

#[test]
fn a_later_list_replaces_an_earlier_one_but_maps_merge() {
    let first = "riband.default:\n  retry.statuses: [500, 502, 504]\n  metadata: {a: 1}\n";
    let second = "riband.default:\n  retry.statuses: [503]\n  metadata: {b: 2}\n";
    let expected =
        json!({ "default": { "retry_statuses": [503], "metadata": { "a": "1", "b": "2" } } });
    expect(&yaml(format!("{first}---\n{second}")), &expected);
    expect(&yaml(format!("{first}{second}")), &expected);
}
