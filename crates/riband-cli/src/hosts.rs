//! The `Host` check that keeps web pages away from path routing and from the admin port.

use std::net::IpAddr;

use http::uri::Authority;

/// Whether `host` is `localhost` or among `allowed`, whose ports are ignored. Any other name could
/// be a web page's own, pointed at this machine by its DNS.
pub(crate) fn is_trusted_name(host: &str, allowed: &[String]) -> bool {
    let is_listed = |listed: &String| {
        listed.parse().is_ok_and(|listed: Authority| listed.host().eq_ignore_ascii_case(host))
    };
    host.eq_ignore_ascii_case("localhost") || allowed.iter().any(is_listed)
}

/// The address that `host` spells, if it is no name.
pub(crate) fn address_of(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}
