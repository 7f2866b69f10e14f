//! A native file loads to the settings it was written from.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use riband_config::{NativeFile, key_reference};
use riband_core::settings::Settings;

use crate::support::*;

fn reloaded(settings: &Settings) -> Settings {
    let NativeFile { text, secrets, .. } = NativeFile::new(settings);
    let secrets = secrets.iter().map(|(name, secret)| (name, secret.expose()));
    toml(text.clone())
        .env(secrets)
        .load()
        .unwrap_or_else(|error| panic!("{text}\n{error}"))
        .settings
}

/// Every key of every family with its type, from the reference page, for two services.
fn keys() -> Vec<(String, String)> {
    let (mut keys, mut prefixes) = (Vec::new(), Vec::new());
    for line in key_reference().lines() {
        if line.starts_with("Under ") {
            prefixes = line.split('`').skip(1).step_by(2).map(str::to_owned).collect();
        } else if let ["", key, kind, ..] = line.split('|').map(str::trim).collect::<Vec<_>>()[..]
            && let Some(key) = key.strip_prefix('`')
        {
            for prefix in prefixes.iter().filter(|prefix| *prefix != "spring") {
                for name in ["Aa", "[b.c]"] {
                    let prefix = prefix.replace("<service>", name).replace("<config>", "default");
                    keys.push((format!("{prefix}.{}", key.trim_end_matches('`')), kind.to_owned()));
                }
            }
        }
    }
    keys
}

/// One line of a `.properties` file. Its value is often, but not always, usable.
fn line() -> impl Strategy<Value = String> {
    const TEXTS: &[&str] = &[
        "h:1",
        "https://u:p%40@h/x",
        "127.0.0.1",
        "/a/b",
        "header:X-A",
        "unix:/s",
        "10s",
        "7",
        "GET",
        "a \"b\" \\\\ \\n \\u007f é",
        "\\\\${x}",
        "h:1,g:2",
        "stdout",
        "RandomRule",
    ];
    (select(keys()), select(TEXTS), 0..1200_u32).prop_map(|((key, kind), text, number)| {
        let words: Vec<_> = kind.split('`').skip(1).step_by(2).collect();
        match kind.as_str() {
            "flag" => format!("{key}={}", number % 2 == 0),
            "whole number" | "list of whole number" => format!("{key}={number}"),
            "number" => format!("{key}={}", f64::from(number) / 700.0),
            "time" => format!("{key}={number}{}", ["", "s", "us"][number as usize % 3]),
            _ if kind.starts_with("map") => {
                format!("{key}.k{}={text}", ["", ".x"][number as usize % 2])
            }
            _ if key.ends_with("routes") => {
                format!("{key}[0].path=/a/*\n{key}[0].methods=put\n{key}[0].retry.wait={number}")
            }
            _ if kind.contains("tables") => {
                format!("{key}[0].uri={text}\n{key}[0].metadata.weight={number}\n{key}[1]=h")
            }
            _ if !words.is_empty() => format!("{key}={}", words[number as usize % words.len()]),
            _ => format!("{key}={text}"),
        }
    })
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_settings_come_back_equal(mut lines in prop::collection::vec(line(), 1..40)) {
        lines.retain(|line| properties(line.clone()).load().is_ok());
        let loaded = properties(lines.join("\n")).load();
        prop_assume!(loaded.is_ok());
        let settings = loaded.unwrap().settings;
        prop_assert_eq!(reloaded(&settings), settings);
    }
}

#[test]
fn empty_values_and_services_survive_a_round_trip() {
    let text = "[riband.services]\na.url = ''\nb = { retry.statuses = [], fallback.body = '', instances = [] }";
    let settings = toml(text).load().unwrap().settings;
    assert_eq!(settings.effective("b").call.fallback_body.as_deref(), Some(""));
    assert_eq!(settings.effective("b").call.retry_statuses, Some([].into()));
    assert_eq!(settings.services.len(), 2);
    assert_eq!(reloaded(&settings), settings);
}
