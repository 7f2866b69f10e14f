//! Keeps the calls of an unchanged Spring application working as they did without riband.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Duration;

use http::header::ACCEPT;
use http::request::Parts;
use riband::{CallSettings, Client, ServiceName};

use crate::hosts::{address_of, host_in};

/// The types of response that may stay quiet for any length of time.
const STREAM_TYPES: [&str; 3] =
    ["text/event-stream", "application/x-ndjson", "application/stream+json"];

/// The Spring application that calls the services' ports.
#[derive(Debug, Default)]
pub(crate) struct SpringCaller {
    /// A gateway passes on what strangers send, so its control headers are dropped, and no URL that
    /// it gets names the sidecar. Its fallbacks answer exceptions but not statuses, so a call
    /// without a response ends with a line that is not HTTP.
    pub(crate) is_gateway: bool,
    /// Whether the default read timeout comes from one of riband's own keys, and not from Java's.
    pub(crate) has_riband_default_timeout: bool,
    /// The services whose read timeout comes from one of riband's own keys.
    pub(crate) with_riband_timeout: BTreeSet<ServiceName>,
}

impl SpringCaller {
    /// Gives a request for a stream only the read timeout from riband's own keys. Java's were
    /// written for Feign or Ribbon, which read no streams.
    pub(super) fn set_stream_timeout(&self, head: &mut Parts, service: &str, client: &Client) {
        let accepted = head.headers.get(ACCEPT).map_or(&[][..], |value| value.as_bytes());
        let is_stream = STREAM_TYPES.iter().any(|it| accepted.starts_with(it.as_bytes()));
        if !is_stream || self.with_riband_timeout.contains(service) {
            return;
        }
        let settings = client.settings();
        let routes = settings.effective(service).routes.unwrap_or_default();
        let route = routes.iter().find(|route| route.matches(&head.method, head.uri.path()));
        let default =
            settings.default.call.read_timeout.filter(|_| self.has_riband_default_timeout);
        let timeout = route.and_then(|route| route.call.read_timeout).or(default);
        let call = head.extensions.get_or_insert_default::<CallSettings>();
        call.read_timeout.get_or_insert(timeout.unwrap_or(Duration::ZERO));
    }
}

/// Whether a request's `authority` is anything but the `port` that it was sent to. The
/// application has then chosen its `Host`, as with Gateway's `PreserveHostHeader`.
pub(super) fn is_chosen_host(authority: &str, port: SocketAddr) -> bool {
    let Some(host) = host_in(authority) else { return false };
    let is_local = address_of(host).is_some_and(|it| it.is_loopback() || it == port.ip())
        || host.eq_ignore_ascii_case("localhost");
    let number = authority[host.len()..].strip_prefix(':').map_or(Ok(80), str::parse);
    !is_local || number != Ok(port.port())
}
