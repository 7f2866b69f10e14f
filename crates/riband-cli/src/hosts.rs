//! Parses `Host` values, and decides which names are safe from DNS rebinding. Path routing and the
//! admin port answer only to those.

use std::net::IpAddr;

use riband_core::text::without_brackets;

/// The host, if `authority` is one with or without a port (RFC 3986, 3.2.2). Unlike
/// [`http::uri::Authority`], this looks at each byte once and copies none.
pub(crate) fn host_in(authority: &str) -> Option<&str> {
    let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"-._~!$&'()*+,;=".contains(byte);
    let length = match authority.as_bytes() {
        [b'[', rest @ ..] => {
            let end = rest.iter().position(|byte| !is_in_name(byte) && !b":%".contains(byte))?;
            (rest[end] == b']').then_some(end + 2)?
        }
        name => name.iter().take_while(|byte| is_in_name(byte)).count(),
    };
    let (host, rest) = authority.split_at(length);
    let has_port_at_most = match rest.as_bytes() {
        [] => true,
        [b':', port @ ..] => port.iter().all(u8::is_ascii_digit),
        _ => false,
    };
    (has_port_at_most && !host.is_empty()).then_some(host)
}

/// Whether `host` is `localhost` or among `allowed`, whose ports are ignored. Any other name could
/// be a web page's own, pointed at this machine by its DNS.
pub(crate) fn is_trusted_name(host: &str, allowed: &[String]) -> bool {
    let is_listed =
        |listed: &String| host_in(listed).is_some_and(|it| it.eq_ignore_ascii_case(host));
    host.eq_ignore_ascii_case("localhost") || allowed.iter().any(is_listed)
}

/// The IP address, if `host` is one and not a name.
pub(crate) fn address_of(host: &str) -> Option<IpAddr> {
    without_brackets(host).parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_may_have_a_port_and_nothing_else() {
        for (authority, host) in [
            ("hello_service", "hello_service"),
            ("Hello.example:8080", "Hello.example"),
            ("a:", "a"),
            ("[::1]", "[::1]"),
            ("[fe80::1%25eth0]:80", "[fe80::1%25eth0]"),
        ] {
            assert_eq!(host_in(authority), Some(host));
        }
        for authority in [
            "", ":80", "me@a", "a/b", "a b", "a:x", "a:1:2", "a%41", "::1", "[::1", "[::1]x",
            "[a/]",
        ] {
            assert_eq!(host_in(authority), None, "{authority}");
        }
    }
}
