//! Keeps the calls of an unchanged Spring application working as they did without riband.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Duration;

use http::header::ACCEPT;
use http::request::Parts;
use riband::{CallSettings, ServiceName};

use crate::hosts::{address_of, host_in};

/// The types of response that may stay quiet for any length of time.
const STREAM_TYPES: [&str; 3] =
    ["text/event-stream", "application/x-ndjson", "application/stream+json"];

/// The Spring application that calls the services' ports.
#[derive(Debug, Default)]
pub(crate) struct SpringCaller {
    /// A gateway passes on what strangers send, so its control headers are dropped, and no URL that
    /// it gets names the sidecar. Its fallbacks answer I/O errors but not statuses, so a call
    /// without a response ends with a line that is not HTTP.
    pub(crate) is_gateway: bool,
    /// Whether one of riband's own keys sets a read timeout for every service.
    pub(crate) limits_all_streams: bool,
    /// The services for which one of riband's own keys sets a read timeout.
    pub(crate) limits_streams_of: BTreeSet<ServiceName>,
}

impl SpringCaller {
    /// Lifts the read timeout of a request for a stream, if that timeout was written for Feign or
    /// Ribbon, which read no streams.
    pub(super) fn let_stream_be_quiet(&self, head: &mut Parts, service: &str) {
        let accepted = head.headers.get(ACCEPT).map_or(&[][..], |value| value.as_bytes());
        let is_stream = STREAM_TYPES.iter().any(|it| accepted.starts_with(it.as_bytes()));
        if is_stream
            && !self.limits_all_streams
            && !self.limits_streams_of.iter().any(|name| name.as_str() == service)
        {
            let call = head.extensions.get_or_insert_default::<CallSettings>();
            call.read_timeout.get_or_insert(Duration::ZERO);
        }
    }
}

/// Whether a request's `authority` is something else than the `port` that it was sent to. The
/// application has then chosen its `Host`, as with Gateway's `PreserveHostHeader`.
pub(super) fn is_chosen_host(authority: &str, port: SocketAddr) -> bool {
    let Some(host) = host_in(authority) else { return false };
    let is_local = address_of(host).is_some_and(|it| it.is_loopback() || it == port.ip())
        || host.eq_ignore_ascii_case("localhost");
    let number = authority[host.len()..].strip_prefix(':').map_or(Ok(80), str::parse);
    !is_local || number != Ok(port.port())
}
