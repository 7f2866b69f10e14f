//! Makes a gateway's HTTP client fail with an I/O error, since a status starts no route's fallback.
//!
//! Merely closing would look like a stale connection, and some clients would send the request again.
//! So the client gets a status line whose version is invalid.

use http::header::CONNECTION;
use http::{HeaderMap, StatusCode};

use super::local_reply::LocalReply;

/// Its text is what is sent before the connection closes.
#[derive(Debug, thiserror::Error)]
#[error("HTTP/1.1-riband {} {cause}{rest}", status.as_u16())]
pub(super) struct NoResponse {
    /// `HttpURLConnection` ignores the version and reports this. Without it the status would be -1,
    /// which Spring 5's RestTemplate takes for a success.
    status: StatusCode,
    /// Some clients' exceptions quote it.
    cause: &'static str,
    rest: &'static str,
}

/// Whether the status line is ended.
#[derive(Debug, Clone, Copy)]
pub(super) enum LineEnd {
    Finished,
    Unfinished,
}

impl NoResponse {
    pub(super) fn new(reply: &LocalReply, line_end: LineEnd) -> Self {
        let rest = match line_end {
            LineEnd::Unfinished => "",
            LineEnd::Finished if reply.has_retry_after() => "\r\nretry-after: 1\r\n\r\n",
            LineEnd::Finished => "\r\n\r\n",
        };
        Self { status: reply.status(), cause: reply.error(), rest }
    }
}

impl LineEnd {
    /// Netty throws an `IOException` only if the line is unfinished, but OkHttp would then send the
    /// request again. OkHttp always sends a `Connection` header, and Netty adds none.
    pub(super) fn for_request(headers: &HeaderMap) -> Self {
        if headers.contains_key(CONNECTION) { Self::Finished } else { Self::Unfinished }
    }
}
