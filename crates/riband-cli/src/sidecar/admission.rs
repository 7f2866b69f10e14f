//! Decides whether a request is passed on, and readies its head as a proxy must (RFC 9110, 9112).

use http::header::{
    CONNECTION, CONTENT_TYPE, COOKIE, EXPECT, HOST, MAX_FORWARDS, TRANSFER_ENCODING, UPGRADE, VIA,
};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Version};
use riband_core::grpc::is_grpc_type;

use super::caller::Caller;
use super::control;
use super::local_reply::LocalReply;
use super::request_info::RequestInfo;
use super::routing::Target;
use super::via::words;
use crate::hosts::host_in;

const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
const FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

/// The headers that call for a closer look, found in one pass. Most requests have only `Host`.
#[derive(Default)]
struct Seen<'a> {
    host: Option<&'a HeaderValue>,
    connection: Option<&'a HeaderValue>,
    hosts: usize,
    cookies: usize,
    is_grpc: bool,
    transfer_encoding: bool,
    expect: bool,
    max_forwards: bool,
    via: bool,
    control: bool,
}

/// Returns the service to call.
pub(super) fn admit(
    caller: &Caller,
    head: &mut Parts,
    info: &mut RequestInfo,
) -> Result<Target, LocalReply> {
    let settings = caller.shared.settings.load();
    let seen = Seen::in_headers(&head.headers);
    info.is_grpc = seen.is_grpc && info.is_http2();
    info.asks_close = seen.connection.map_or(head.version == Version::HTTP_10, |value| {
        value.as_bytes().eq_ignore_ascii_case(b"close")
    });

    if seen.transfer_encoding {
        check_transfer_encoding(&head.headers, &caller.head.lock())?;
    }
    caller.head.lock().clear();
    if head.method == Method::CONNECT {
        return Err(LocalReply::no_tunnels());
    }
    if head.headers.len() > settings.max_headers as usize {
        return Err(LocalReply::too_many_headers(settings.max_headers));
    }
    if seen.via && caller.shared.via.is_in(&head.headers) {
        return Err(LocalReply::looped());
    }
    let (authority, host) = authority(head, &seen)?;
    let mut target = Target::new(authority, host, &head.uri);

    let Seen { cookies, expect, max_forwards, control, .. } = seen;
    if settings.forwarded_headers {
        add_forwarded(&mut head.headers, caller, target.authority())?;
    }
    target.route(&settings, &caller.port, head)?;
    if riband::buffered_bytes() > settings.max_buffered_bytes as usize {
        return Err(
            LocalReply::buffers_full(settings.max_buffered_bytes).for_service(target.service())
        );
    }
    if control && caller.port.is_for_gateway() {
        // A gateway passes strangers' headers on, and they must not decide what is sent again.
        control::discard(&mut head.headers);
    } else if control {
        head.extensions.insert(control::take(&mut head.headers)?);
    }
    if let (Some((spring, _)), Some(service)) = (&caller.port.spring, &caller.port.service) {
        spring.set_stream_timeout(head, &service.load());
    }
    if expect {
        check_expect(head)?;
    }
    if max_forwards && matches!(head.method, Method::OPTIONS | Method::TRACE) {
        count_hop(head)?;
    }
    // HTTP/1.0 cannot switch protocols (RFC 9110, 7.8).
    if head.version == Version::HTTP_10 {
        head.headers.remove(UPGRADE);
    }
    if cookies > 1 && info.is_http2() {
        join_cookies(&mut head.headers);
    }
    head.headers.append(VIA, caller.shared.via.for_version(head.version));
    Ok(target)
}

/// Refuses a request whose end is in doubt. [`admit`] includes this check.
pub(super) fn check_framing(caller: &Caller, headers: &HeaderMap) -> Result<(), LocalReply> {
    let written = std::mem::take(&mut *caller.head.lock());
    if headers.contains_key(TRANSFER_ENCODING) {
        check_transfer_encoding(headers, &written)?;
    }
    Ok(())
}

impl<'a> Seen<'a> {
    fn in_headers(headers: &'a HeaderMap) -> Self {
        let mut seen = Self::default();
        for (name, value) in headers {
            match *name {
                HOST => (seen.host, seen.hosts) = (Some(value), seen.hosts + 1),
                CONNECTION => seen.connection = Some(value),
                COOKIE => seen.cookies += 1,
                CONTENT_TYPE => seen.is_grpc = is_grpc_type(value),
                TRANSFER_ENCODING => seen.transfer_encoding = true,
                EXPECT => seen.expect = true,
                MAX_FORWARDS => seen.max_forwards = true,
                VIA => seen.via = true,
                _ => seen.control |= control::is_control_header(name),
            }
        }
        seen
    }
}

/// The request's authority without credentials, and the host in it. An absolute target beats `Host`,
/// which HTTP/1.1 needs all the same (RFC 9112, 3.2).
fn authority<'a>(head: &'a Parts, seen: &Seen<'a>) -> Result<(&'a str, &'a str), LocalReply> {
    if seen.hosts > 1 {
        return Err(LocalReply::malformed("the request has more than one Host header"));
    }
    let stated = seen.host.map(|stated| {
        (stated.to_str().ok().and_then(|authority| Some((authority, host_in(authority)?))))
            .ok_or_else(|| LocalReply::malformed("the Host header is not a host and a port"))
    });
    let Some(target) = head.uri.authority() else {
        return stated.unwrap_or_else(|| Err(LocalReply::no_host()));
    };
    if !matches!(head.uri.scheme_str(), Some("http" | "https" | "ws")) {
        return Err(LocalReply::malformed("the target is neither a path nor an http or https URL"));
    }
    match (head.version, stated.transpose()?) {
        (Version::HTTP_11, None) => Err(LocalReply::no_host()),
        (Version::HTTP_2, Some((stated, _))) if *target != *stated => {
            Err(LocalReply::malformed("Host and :authority differ"))
        }
        _ => {
            let authority = target.as_str().rsplit('@').next().unwrap_or_default();
            Ok((authority, host_in(authority).unwrap_or(authority)))
        }
    }
}

/// `written` is the head as it came, since hyper hides a length that stands beside chunked coding.
/// A pipelined head may be missing from it; hyper then reads the chunks and closes the connection,
/// which RFC 9112, 6.1 allows as well.
fn check_transfer_encoding(headers: &HeaderMap, written: &[u8]) -> Result<(), LocalReply> {
    let mut fields = vec![httparse::EMPTY_HEADER; 2 * headers.len() + 8];
    let mut request = httparse::Request::new(&mut fields);
    let is_length =
        |field: &httparse::Header<'_>| field.name.eq_ignore_ascii_case("content-length");
    if request.parse(written).is_ok() && request.headers.iter().any(is_length) {
        return Err(LocalReply::malformed(
            "the request has both Content-Length and Transfer-Encoding",
        ));
    }
    let mut codings = headers.get_all(TRANSFER_ENCODING).iter();
    match (codings.next(), codings.next()) {
        (Some(only), None) if only.as_bytes().eq_ignore_ascii_case(b"chunked") => Ok(()),
        _ => Err(LocalReply::unknown_coding()),
    }
}

/// Only `100 Continue` may be expected, and an HTTP/1.0 caller cannot wait for it (RFC 9110, 10.1.1).
fn check_expect(head: &mut Parts) -> Result<(), LocalReply> {
    let is_continue = |value: &HeaderValue| value.as_bytes().eq_ignore_ascii_case(b"100-continue");
    if !head.headers.get_all(EXPECT).iter().all(is_continue) {
        return Err(LocalReply::unknown_expectation());
    }
    if head.version == Version::HTTP_10 {
        head.headers.remove(EXPECT);
    }
    Ok(())
}

/// RFC 9110, 7.6.2.
fn count_hop(head: &mut Parts) -> Result<(), LocalReply> {
    let text = head.headers[MAX_FORWARDS].to_str().unwrap_or("");
    if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(LocalReply::malformed("Max-Forwards is not a number"));
    }
    let left = text.parse().unwrap_or(u32::MAX).checked_sub(1);
    head.headers
        .insert(MAX_FORWARDS, left.ok_or_else(|| LocalReply::last_hop(&head.method))?.into());
    Ok(())
}

/// HTTP/2 may split `Cookie`, and HTTP/1.1 may not (RFC 9113, 8.2.3).
fn join_cookies(headers: &mut HeaderMap) {
    let crumbs: Vec<_> = headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes).collect();
    if let Ok(mut joined) = HeaderValue::try_from(crumbs.join(&b"; "[..])) {
        joined.set_sensitive(true);
        headers.insert(COOKIE, joined);
    }
}

fn add_forwarded(headers: &mut HeaderMap, caller: &Caller, host: &str) -> Result<(), LocalReply> {
    // The next hop's view of the caller must not be the caller's to remove.
    if words(headers, CONNECTION).any(|word| word.to_ascii_lowercase().starts_with(b"x-forwarded-"))
    {
        return Err(LocalReply::malformed("Connection names an X-Forwarded header"));
    }
    if let Some(peer) = caller.peer {
        let peer = peer.to_canonical().to_string();
        let earlier = headers.get_all(FORWARDED_FOR).iter().map(HeaderValue::as_bytes);
        let chain = earlier.chain([peer.as_bytes()]).collect::<Vec<_>>().join(&b", "[..]);
        if let Ok(chain) = HeaderValue::try_from(chain) {
            headers.insert(FORWARDED_FOR, chain);
        }
    }
    if let Ok(host) = HeaderValue::try_from(host) {
        headers.entry(FORWARDED_HOST).or_insert(host);
    }
    headers.entry(FORWARDED_PROTO).or_insert(HeaderValue::from_static("http"));
    Ok(())
}
