//! What the library and the sidecar both know of gRPC's headers.

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

/// The content type of a gRPC message, without a suffix such as `+proto`.
pub const MEDIA_TYPE: &str = "application/grpc";

/// The most characters of text that go into `grpc-message`.
const MAX_MESSAGE: usize = 1024;

/// The statuses with which riband ends a call that has no response.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Code {
    /// The request is malformed.
    InvalidArgument = 3,
    /// A timeout passed.
    DeadlineExceeded = 4,
    /// The call is not allowed.
    PermissionDenied = 7,
    /// The request is past a limit.
    ResourceExhausted = 8,
    /// There is no such service.
    Unimplemented = 12,
    /// The client itself is at fault.
    Internal = 13,
    /// No instance answered.
    Unavailable = 14,
}

/// Whether these are the headers of a gRPC message.
pub fn is_grpc(headers: &HeaderMap) -> bool {
    headers.get(CONTENT_TYPE).is_some_and(is_grpc_type)
}

/// Whether this content type is gRPC's. gRPC-Web is ordinary HTTP.
pub fn is_grpc_type(content_type: &HeaderValue) -> bool {
    let rest = content_type.as_bytes().strip_prefix(MEDIA_TYPE.as_bytes());
    matches!(rest, Some([] | [b'+' | b';', ..]))
}

/// `grpc-status` and `grpc-message`.
pub fn status_headers(code: Code, message: &str) -> HeaderMap {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
    let message: String = message.chars().take(MAX_MESSAGE).collect();
    let mut headers = HeaderMap::new();
    headers.insert("grpc-status", (code as u16).into());
    if let Ok(message) = utf8_percent_encode(&message, ESCAPED).to_string().try_into() {
        headers.insert("grpc-message", message);
    }
    headers
}
