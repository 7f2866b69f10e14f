//! Finds the failures that services report inside a 200.

use http::HeaderMap;
use riband_core::grpc::is_grpc;
use riband_core::policy::FailureRule;
use serde_json::Value;

/// The largest body that a failure rule is applied to. An error report is small.
pub(super) const MAX_INSPECTED_BYTES: usize = 16 * 1024;

/// Whether the body is one JSON document, and so worth waiting for. A stream of events is not.
pub(super) fn is_json(headers: &HeaderMap) -> bool {
    let essence = media_type(headers);
    let is_json = essence.eq_ignore_ascii_case("application/json") || essence.ends_with("+json");
    is_json && !essence.ends_with("stream+json")
}

pub(super) fn reports_failure(rule: &FailureRule, body: &[u8]) -> bool {
    if body.len() > MAX_INSPECTED_BYTES {
        return false;
    }
    let document = serde_json::from_slice::<Value>(body).unwrap_or_default();
    match document.pointer(&rule.pointer) {
        Some(Value::String(text)) => rule.values.contains(text),
        Some(value) => rule.values.contains(&value.to_string()),
        None => false,
    }
}

/// Whether the body is a stream of messages, which its reader wants one by one.
pub(super) fn is_live_stream(headers: &HeaderMap) -> bool {
    media_type(headers).eq_ignore_ascii_case("text/event-stream") || is_grpc(headers)
}

fn media_type(headers: &HeaderMap) -> &str {
    let content_type = headers.get(http::header::CONTENT_TYPE).and_then(|t| t.to_str().ok());
    content_type.and_then(|text| text.split(';').next()).unwrap_or("").trim()
}
