//! What a response must know about its request.

use http::header::CONNECTION;
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Version};

pub(super) struct RequestInfo {
    pub(super) method: Method,
    pub(super) version: Version,
    pub(super) is_grpc: bool,
    /// Whether it is the last on its HTTP/1 connection, by the caller's choice.
    pub(super) asks_close: bool,
}

impl RequestInfo {
    pub(super) fn new(head: &Parts) -> Self {
        let (method, version) = (head.method.clone(), head.version);
        Self { method, version, is_grpc: false, asks_close: false }
    }

    pub(super) fn is_http2(&self) -> bool {
        self.version == Version::HTTP_2
    }

    /// Makes the response with these headers the last on an HTTP/1 connection.
    pub(super) fn close_after(&self, headers: &mut HeaderMap) {
        if !self.is_http2() {
            headers.insert(CONNECTION, HeaderValue::from_static("close"));
        }
    }
}
