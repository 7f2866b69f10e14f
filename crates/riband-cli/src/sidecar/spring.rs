//! Keeps the calls of an unchanged Spring application working as they did without riband.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderMap, HeaderValue};
use riband::{BodyReadTimeout, CallSettings, Client, ServiceName};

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
    /// Replaced on each reload.
    pub(crate) riband_timeouts: Arc<ArcSwap<RibandTimeouts>>,
}

/// Which read timeouts come from riband's own keys, and not from Java's.
#[derive(Debug, Default)]
pub(crate) struct RibandTimeouts {
    pub(crate) has_default: bool,
    pub(crate) services: BTreeSet<ServiceName>,
}

impl SpringCaller {
    /// Gives a stream only the read timeout from riband's own keys. Java's were written for Feign
    /// or Ribbon, which read no streams. A request that accepts any type shows itself to be for a
    /// stream only by its response.
    pub(super) fn set_stream_timeout(
        &self,
        head: &mut Parts,
        service: &ServiceName,
        client: &Client,
    ) {
        let own = head.extensions.get::<CallSettings>().and_then(|own| own.read_timeout);
        let ribands = self.riband_timeouts.load();
        if own.is_some() || ribands.services.contains(service) {
            return;
        }
        let (has_default, settings, service) =
            (ribands.has_default, client.settings(), service.clone());
        let (method, uri) = (head.method.clone(), head.uri.clone());
        let timeout = move || {
            let routes = settings.effective(service.as_str()).routes.unwrap_or_default();
            let route = routes.iter().find(|route| route.matches(&method, uri.path()));
            let default = settings.default.call.read_timeout.filter(|_| has_default);
            route.and_then(|route| route.call.read_timeout).or(default).unwrap_or(Duration::ZERO)
        };
        if is_stream_type(head.headers.get(ACCEPT)) {
            head.extensions.get_or_insert_default::<CallSettings>().read_timeout = Some(timeout());
        } else {
            let choose =
                move |headers: &HeaderMap| is_stream_type(headers.get(CONTENT_TYPE)).then(&timeout);
            head.extensions.insert(BodyReadTimeout(Arc::new(choose)));
        }
    }
}

fn is_stream_type(value: Option<&HeaderValue>) -> bool {
    value.is_some_and(|value| {
        STREAM_TYPES.iter().any(|it| value.as_bytes().starts_with(it.as_bytes()))
    })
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
