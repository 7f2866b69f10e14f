//! Bytes, escapes and the spelling of values.

use std::time::Duration;

use riband_config::parse_duration;
use serde_json::json;

use crate::support::*;

#[test]
fn properties_follow_javas_rules() {
    let text = "a\\ b\\:c = \\u4e2d\\uD83D\\uDE00\n# C:\\users\\\nlong=x\\\r\n   y\\\\\nbare\nlist[]=p, q\rlast:1\\";
    let expected = json!({
        "a b:c": "中😀", "long": "xy\\", "bare": "", "list[0]": "p", "list[1]": "q", "last": "1",
    });
    assert_eq!(json!(properties(text).properties().unwrap()), expected);
}

#[test]
fn yaml_merges_are_shallow_and_lose_to_own_keys() {
    let text = "a: &a {x: 1, y: {p: 1}}\nb: &b {x: 2, z: 2}\nc:\n  y: {q: 3}\n  <<: [*a, *b]\n";
    let mut keys = yaml(text).properties().unwrap();
    keys.retain(|key, _| key.starts_with('c'));
    assert_eq!(json!(keys), json!({ "c.x": "1", "c.y.q": "3", "c.z": "2" }));
}

#[test]
fn at_signs_survive_wherever_they_are() {
    let keys = yaml("a: @x@\nb: \"@q\"\nc: u @v\nd: [@w@]\n").properties().unwrap();
    assert_eq!(json!(keys), json!({ "a": "@x@", "b": "@q", "c": "u @v", "d[0]": "@w@" }));
    assert!(errors(&yaml("a: @x@ @y@\nb: é\nribbon.ReadTimeout: @t@")).contains("app.yml:3"));
}

#[test]
fn legacy_encodings_are_harmless_outside_what_is_used() {
    // In GBK, a character's second byte can be a backslash, or make the pair a UTF-8 control code.
    let noise: &[u8] = b"\xd5\x5c\xc2\x85\xc2\x90\xb2\xe2\xd5\x5c";
    let text =
        [b"# ", noise, b"\ntitle: \"", noise, b"\"\nname: ", noise, b"\nribbon.ReadTimeout: 7\n"]
            .concat();
    assert_eq!(read_timeout(&yaml(text.clone())), 7);
    assert_eq!(read_timeout(&properties(text)), 7);

    let used = [b"spring.cloud.nacos.discovery.group=", noise].concat();
    assert!(errors(&properties(used)).contains("UTF-8"));
}

#[test]
fn utf_16_with_a_byte_order_mark_loads() {
    let text = "\u{feff}ribbon.ReadTimeout=7".encode_utf16().flat_map(u16::to_le_bytes);
    assert_eq!(read_timeout(&properties(text.collect::<Vec<_>>())), 7);
}

#[test]
fn times_are_read_as_spring_reads_them() {
    for (text, millis) in [
        ("250", 250),
        ("1_000", 1000),
        ("5M", 300_000),
        ("1.5s", 1500),
        ("2 s", 2000),
        ("PT1M30.5S", 90_500),
        ("p1dt1h", 90_000_000),
        ("2000us", 2),
    ] {
        assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
    }
    for text in
        ["1.5", "1.000", "1,000", "60*1000", "-1", "1m30s", "PT", "P1M", "s", "99999999999d"]
    {
        assert!(parse_duration(text).is_err(), "{text}");
    }
}

#[test]
fn placeholders_nest_and_keep_colons() {
    let text = "x=${NONE:}\nread-ms=40\nribbon.ReadTimeout=${A:${x}${read-${UNIT}}}\nu=${B:http://h:1}\ne=\\\\${kept}";
    let loader = properties(text).env([("UNIT", "ms")]);
    assert_eq!(read_timeout(&loader), 40);
    let keys = loader.properties().unwrap();
    assert_eq!(json!([keys["u"], keys["e"]]), json!(["http://h:1", "${kept}"]));
    // A variable's name is not a spelling of a key.
    assert_eq!(read_timeout(&yaml("wait: ${WAIT:9}\nribbon.ReadTimeout: ${wait}")), 9);
}

#[test]
fn random_values_are_in_range_and_survive_a_reload() {
    let loader = properties(
        "ribbon.ReadTimeout=${random.int[100,110]}\neureka.instance.instance-id=${random.uuid}",
    );
    assert!((100..110).contains(&read_timeout(&loader)));
    let settings = loader.load().unwrap().settings;
    assert_eq!(settings.registration.instance_id.as_ref().unwrap().len(), 36);
    assert_eq!(settings, loader.load().unwrap().settings);
}

#[test]
fn quotes_and_odd_blanks_are_not_part_of_a_name() {
    for loader in [
        properties("spring.application.name=\"shop\""),
        yaml("spring.application.name\u{a0}: shop"),
        yaml("spring:\u{a0}\n  application.name:\u{a0}shop\n  other: 1"),
    ] {
        assert_eq!(loader.load().unwrap().settings.registration.name.unwrap(), "shop");
    }
}

#[test]
fn a_password_keeps_what_looks_like_a_comment() {
    let settings = properties("spring.cloud.nacos.password=ab #1").load().unwrap().settings;
    assert_eq!(settings.discovery.nacos.password.unwrap().expose(), "ab #1");
}

#[test]
fn an_unquoted_negated_profile_is_a_condition() {
    let loader = yaml("ribbon.ReadTimeout: 1\n---\nspring.profiles: !dev\nribbon.ReadTimeout: 2");
    assert_eq!(read_timeout(&loader), 2);
    assert_eq!(read_timeout(&loader.profiles(["dev"])), 1);
}
