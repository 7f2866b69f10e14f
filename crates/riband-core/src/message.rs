//! What the core is told of a request and of a response.

use std::fmt;
use std::time::{Duration, SystemTime};

use http::header::RETRY_AFTER;
use http::{HeaderMap, Method, StatusCode};

use crate::Instant;

/// What the core needs to know of a request.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct CallRequest<'a> {
    /// The method.
    pub method: &'a Method,
    /// The path, without the query.
    pub path: &'a str,
    /// The headers.
    pub headers: &'a HeaderMap,
    /// Whether the body is a stream, which only one attempt at a time can read.
    pub streamed: bool,
    /// The bytes of body that the call keeps in memory. They bound how many calls can queue.
    pub body_bytes: u64,
    /// When its `grpc-timeout` passes. Unlike the total timeout, that covers the response body.
    pub grpc_deadline: Option<Instant>,
    /// What the driver attached to the request, for observers.
    pub extensions: Option<&'a http::Extensions>,
}

impl<'a> CallRequest<'a> {
    /// A request whose body, if it has one, is not a stream.
    pub fn new(method: &'a Method, path: &'a str, headers: &'a HeaderMap) -> Self {
        Self {
            method,
            path,
            headers,
            streamed: false,
            body_bytes: 0,
            grpc_deadline: None,
            extensions: None,
        }
    }
}

/// The head of a response.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Reply<'a> {
    /// The status.
    pub status: StatusCode,
    /// The headers.
    pub headers: &'a HeaderMap,
    /// The wait that `Retry-After` asks for, if it is valid.
    pub retry_after: Option<Duration>,
    /// Whether the body is still arriving, so that the instance is still at work.
    pub streaming: bool,
    /// Whether it states how long its body is.
    pub has_length: bool,
    /// Its `grpc-status`, if that came with the head.
    pub grpc_status: Option<u8>,
    /// Whether it reports a failure in some other way than by its status. That makes it a server
    /// error, but causes no retry.
    pub reports_failure: bool,
    /// Whether it is a 408 on a connection that had been idle. The instance then most likely sent
    /// it on closing that connection, before the request came.
    pub on_stale_connection: bool,
}

impl<'a> Reply<'a> {
    /// A response that has arrived whole. `wall_clock` is read only if `Retry-After` holds a date.
    #[inline]
    pub fn new(
        status: StatusCode,
        headers: &'a HeaderMap,
        wall_clock: impl FnOnce() -> SystemTime,
    ) -> Self {
        let asks =
            matches!(status, StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS);
        let retry_after = if asks { retry_after(headers, wall_clock) } else { None };
        Self {
            status,
            headers,
            retry_after,
            streaming: false,
            has_length: false,
            grpc_status: None,
            reports_failure: false,
            on_stale_connection: false,
        }
    }
}

fn retry_after(headers: &HeaderMap, wall_clock: impl FnOnce() -> SystemTime) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(Duration::from_secs(text.parse().unwrap_or(u64::MAX)));
    }
    let date = httpdate::parse_http_date(text).ok()?;
    Some(date.duration_since(wall_clock()).unwrap_or_default())
}

// Headers can hold credentials, so neither type prints them.
impl fmt::Debug for CallRequest<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.method, self.path)
    }
}

impl fmt::Debug for Reply<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.status.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_takes_seconds_and_dates_and_nothing_else() {
        let now = httpdate::parse_http_date("Sat, 02 Jan 2027 10:00:00 GMT").unwrap();
        for (text, seconds) in [
            ("3", Some(3)),
            ("99999999999999999999999", Some(u64::MAX)),
            ("Sat, 02 Jan 2027 10:00:02 GMT", Some(2)),
            ("Sun, 06 Nov 1994 08:49:37 GMT", Some(0)),
            ("-1", None),
            ("+1", None),
            ("1.5", None),
            ("", None),
            ("soon", None),
        ] {
            let headers = HeaderMap::from_iter([(RETRY_AFTER, text.parse().unwrap())]);
            let reply = Reply::new(StatusCode::SERVICE_UNAVAILABLE, &headers, || now);
            assert_eq!(reply.retry_after, seconds.map(Duration::from_secs), "{text:?}");
        }
    }
}
