//! What the library and the sidecar both know of gRPC's headers.

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, StatusCode};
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
    /// The caller is not known.
    Unauthenticated = 16,
}

impl Code {
    /// The code for an HTTP status that riband itself answers with.
    pub fn for_status(status: StatusCode) -> Self {
        match status.as_u16() {
            401 => Self::Unauthenticated,
            403 => Self::PermissionDenied,
            404 | 405 | 501 => Self::Unimplemented,
            408 | 504 => Self::DeadlineExceeded,
            429 | 431 => Self::ResourceExhausted,
            502 | 503 => Self::Unavailable,
            500 | 509.. => Self::Internal,
            _ => Self::InvalidArgument,
        }
    }
}

pub(crate) const CANCELLED: u8 = 1;
pub(crate) const DEADLINE_EXCEEDED: u8 = Code::DeadlineExceeded as u8;
/// The status of a response that ends without one, or with a malformed one.
pub const UNKNOWN: u8 = 2;

/// The `grpc-status` among these headers or trailers. A malformed one is `UNKNOWN`, as gRPC says.
pub fn status(headers: &HeaderMap) -> Option<u8> {
    let text = headers.get("grpc-status")?.to_str();
    Some(text.ok().and_then(|text| text.parse().ok()).unwrap_or(UNKNOWN))
}

/// The name that gRPC gives a status, such as `UNAVAILABLE`.
pub fn status_name(status: u8) -> &'static str {
    const NAMES: &str = "OK CANCELLED UNKNOWN INVALID_ARGUMENT DEADLINE_EXCEEDED NOT_FOUND \
        ALREADY_EXISTS PERMISSION_DENIED RESOURCE_EXHAUSTED FAILED_PRECONDITION ABORTED \
        OUT_OF_RANGE UNIMPLEMENTED INTERNAL UNAVAILABLE DATA_LOSS UNAUTHENTICATED";
    NAMES.split(' ').nth(status.into()).unwrap_or("UNKNOWN")
}

/// Whether gRPC maps a status to a 5xx. `UNIMPLEMENTED` is left out, as it is gRPC's 404.
pub(crate) fn is_server_error(status: u8) -> bool {
    // UNKNOWN, DEADLINE_EXCEEDED, INTERNAL, UNAVAILABLE and DATA_LOSS.
    matches!(status, 2 | 4 | 13 | 14 | 15)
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
