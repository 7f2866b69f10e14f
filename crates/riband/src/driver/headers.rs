//! What riband adds to and takes from the heads of requests and responses.

use std::borrow::Cow;
use std::time::Duration;

use http::header::{
    CONNECTION, CONTENT_LENGTH, HOST, PROXY_AUTHENTICATE, PROXY_AUTHORIZATION, SET_COOKIE, TE,
    TRANSFER_ENCODING, UPGRADE,
};
use http::request::Parts;
use http::uri::{InvalidUri, PathAndQuery};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri};
use http_body::Body as _;
use riband_core::Instance;
use riband_core::policy::HttpPolicy;

use super::deadline::{self, TIME_LEFT};
use crate::destination::Destination;
use crate::{Body, Error, url};

/// In a request's extensions, this has [`Client::forward`](crate::Client::forward) pass its `Host`
/// on. The service's `host` setting still wins.
#[derive(Debug, Clone, Copy)]
pub struct PreserveHost;

/// Applies a service's policy to heads.
pub(crate) struct HeadRewriter<'a>(&'a HttpPolicy);

impl<'a> HeadRewriter<'a> {
    #[inline]
    pub(crate) fn of(destination: &'a Destination) -> Self {
        Self(&destination.service.policy().http)
    }

    /// Rewrites the caller's head, once for all attempts. Returns its `riband-time-left`, if that
    /// is obeyed.
    pub(super) fn prepare(&self, head: &mut Parts, body: &Body) -> Result<Option<Duration>, Error> {
        if head.method == Method::CONNECT {
            return Err(Error::request("CONNECT is for proxies").with_hint("set `HTTPS_PROXY`"));
        }
        if !head.headers.is_empty() {
            strip_hop_by_hop(&mut head.headers, true);
            check_length(&head.headers, body)?;
        }
        for (name, value) in &self.0.headers {
            head.headers.entry(name).or_insert_with(|| value.clone());
        }
        let left = self.0.propagate_deadline.then(|| head.headers.remove(TIME_LEFT));
        Ok(left.flatten().as_ref().and_then(deadline::time_left))
    }

    /// A caller's URL with the path that the service sees.
    pub(crate) fn with_base_path(&self, url: Uri) -> Result<Uri, Error> {
        let path = format!("{}{}", self.0.base_path.as_deref().unwrap_or(""), url.path());
        url::with_path(url, &path)
    }

    /// The URL that a caller would use for one that the service gave, if there is one.
    pub(crate) fn without_base_path(&self, url: Uri) -> Option<Uri> {
        let Some(base) = &self.0.base_path else { return Some(url) };
        let path = url.path().strip_prefix(base).filter(|rest| rest.starts_with('/'))?.to_owned();
        url::with_path(url, &path).ok()
    }

    /// One attempt's target: the caller's path and query, byte for byte, under the base path.
    pub(super) fn target<'u>(&self, url: &'u Uri) -> Result<Cow<'u, PathAndQuery>, InvalidUri> {
        let own = url.path_and_query().filter(|own| !own.as_str().starts_with('?'));
        Ok(match (&self.0.base_path, own) {
            (None, Some(own)) => Cow::Borrowed(own),
            // `OPTIONS *` asks about the server, not about anything under a path.
            (_, Some(own)) if own == "*" => Cow::Borrowed(own),
            (base, _) => {
                let (base, query) = (base.as_deref().unwrap_or(""), url.query());
                let parts = [base, url.path(), query.map_or("", |_| "?"), query.unwrap_or("")];
                Cow::Owned(parts.concat().try_into()?)
            }
        })
    }

    /// One attempt's `Host`. In a forwarded request that header named the service, so it is
    /// replaced unless the request has [`PreserveHost`].
    pub(super) fn host(
        &self,
        head: &'a Parts,
        is_forwarded: bool,
        instance_host: &'a HeaderValue,
    ) -> &'a HeaderValue {
        let callers = if is_forwarded { None } else { head.headers.get(HOST) };
        let preserved =
            || head.extensions.get::<PreserveHost>().and_then(|_| head.headers.get(HOST));
        callers.or(self.0.host.as_ref()).or_else(preserved).unwrap_or(instance_host)
    }

    /// Sets the sticky-session cookie, if there is one, on the response that `instance` gave.
    pub(super) fn finish(&self, headers: &mut HeaderMap, instance: &Instance) {
        let Some(name) = &self.0.set_cookie else { return };
        let id = instance.id.clone().unwrap_or_else(|| instance.authority());
        // An id comes from a registry, and must not be able to add attributes.
        let is_plain = id.bytes().all(|byte| byte.is_ascii_graphic() && !b"\",;\\".contains(&byte));
        if is_plain && let Ok(cookie) = format!("{name}={id}; Path=/; HttpOnly").try_into() {
            headers.append(SET_COOKIE, cookie);
        }
    }
}

/// Removes the headers that concern one connection only (RFC 9110, 7.6.1). A request to upgrade
/// and `TE: trailers` stay, since the next hop needs them too.
fn strip_hop_by_hop(headers: &mut HeaderMap, may_upgrade: bool) {
    let is_hop = |name: &HeaderName| {
        matches!(
            *name,
            CONNECTION
                | TE
                | TRANSFER_ENCODING
                | UPGRADE
                | PROXY_AUTHORIZATION
                | PROXY_AUTHENTICATE
        ) || matches!(name.as_str(), "keep-alive" | "proxy-connection")
    };
    let mut hops = headers.iter().filter(|(name, _)| is_hop(name));
    match (hops.next(), hops.next()) {
        (None, _) => return,
        // The usual case, which names no other header.
        (Some((&CONNECTION, value)), None) if value == "keep-alive" => {
            headers.remove(CONNECTION);
            return;
        }
        // Every gRPC request has this one.
        (Some((&TE, value)), None) if value == "trailers" => return,
        _ => {}
    }
    // The transfer coding framed the message, so the length may be false (RFC 9112, 6.3).
    if headers.contains_key(TRANSFER_ENCODING) {
        headers.remove(CONTENT_LENGTH);
    }
    let has = |name, token: &str| tokens(headers, name).any(|got| got.eq_ignore_ascii_case(token));
    let trailers = has(TE, "trailers");
    let upgrade =
        headers.get(UPGRADE).filter(|_| may_upgrade && has(CONNECTION, "upgrade")).cloned();
    let is_named = |name: &HeaderName| has(CONNECTION, name.as_str());
    let dropped: smallvec::SmallVec<[_; 4]> =
        headers.keys().filter(|name| is_hop(name) || is_named(name)).cloned().collect();
    for name in dropped {
        headers.remove(name);
    }
    if trailers {
        headers.insert(TE, HeaderValue::from_static("trailers"));
    }
    if let Some(protocol) = upgrade.filter(|protocol| !upgrades_to_http(protocol)) {
        headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
        headers.insert(UPGRADE, protocol);
    }
}

/// As [`strip_hop_by_hop`], for a response. An offer to upgrade holds for one hop too.
pub(crate) fn strip_response(status: StatusCode, headers: &mut HeaderMap) {
    let is_about_upgrade =
        matches!(status, StatusCode::SWITCHING_PROTOCOLS | StatusCode::UPGRADE_REQUIRED);
    strip_hop_by_hop(headers, is_about_upgrade);
}

/// Whether an upgrade would only change how HTTP is carried, as `h2c` and `TLS/1.2` do. It would
/// tunnel every later request past the policy and the allow-list, and clients that offer one with
/// each request would get a new connection every time.
fn upgrades_to_http(protocols: &HeaderValue) -> bool {
    protocols.as_bytes().split(|&byte| byte == b',').any(|protocol| {
        let name = protocol.split(|&byte| byte == b'/').next().unwrap_or_default().trim_ascii();
        ["h2c", "h2", "tls", "http"].iter().any(|it| name.eq_ignore_ascii_case(it.as_bytes()))
    })
}

fn tokens(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    let values = headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    values.flat_map(|list| list.split(',')).map(str::trim)
}

/// Checks `Content-Length` against the body. If it were too small, the instance would take part of
/// the body for all of it.
pub(super) fn check_length(headers: &HeaderMap, body: &Body) -> Result<(), Error> {
    let mut values = headers.get_all(CONTENT_LENGTH).iter().map(|value| value.to_str().ok());
    let Some(first) = values.next() else { return Ok(()) };
    let stated = first.filter(|text| !text.starts_with('+')).and_then(|text| text.parse().ok());
    let stated = stated.filter(|_| values.all(|other| other == first));
    let problem = match (stated, body.size_hint().exact()) {
        (None, _) => "its Content-Length is not one number".to_owned(),
        (Some::<u64>(stated), Some(actual)) if stated != actual => {
            format!("its Content-Length is not the {actual} bytes of its body")
        }
        // The instance would have a complete request before the stream could turn out not to be
        // empty.
        (Some(0), None) if !body.is_reopenable() => {
            "its Content-Length is 0, but its body is a stream".to_owned()
        }
        _ => return Ok(()),
    };
    Err(Error::request(problem).with_hint("leave the header out, and riband sets it"))
}
