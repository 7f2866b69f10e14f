//! Keeps the calls of an unchanged Spring application working as they did without riband.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use arc_swap::ArcSwap;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, StatusCode};
use riband::{BodyReadTimeout, CallSettings, Client, ServiceName};
use riband_core::policy::Policy;

use super::local_reply::LocalReply;
use crate::hosts::{address_of, host_in};

/// The types of response that may stay quiet for any length of time.
const STREAM_TYPES: [&str; 3] =
    ["text/event-stream", "application/x-ndjson", "application/stream+json"];

/// The Spring application that calls the services' ports.
#[derive(Debug, Default)]
pub(crate) struct SpringCaller {
    /// A gateway passes on what strangers send, so its control headers are dropped, and no URL that
    /// it gets names the sidecar. A call without a response ends with an I/O error for it.
    pub(crate) is_gateway: bool,
    /// Replaced on each reload.
    pub(crate) stream_policies: Arc<ArcSwap<StreamPolicies>>,
}

/// The policies that services would have without Feign's and Ribbon's read timeouts. `None` stands
/// for a service that has no such timeout.
#[derive(Debug, Default)]
pub(crate) struct StreamPolicies {
    pub(crate) default: Option<Policy>,
    pub(crate) services: BTreeMap<ServiceName, Option<Policy>>,
}

impl SpringCaller {
    /// Gives a stream only the read timeout from riband's own keys. Java's were written for Feign
    /// or Ribbon, which read no streams. A request that accepts any type shows itself to be for a
    /// stream only by its response.
    pub(super) fn set_stream_timeout(&self, head: &mut Parts, service: &ServiceName) {
        let policies = self.stream_policies.load();
        let Some(policy) = policies.services.get(service).unwrap_or(&policies.default) else {
            return;
        };
        if head.extensions.get::<CallSettings>().is_some_and(|own| own.read_timeout.is_some()) {
            return;
        }
        let policy = policy.for_route(&head.method, head.uri.path());
        let timeout = policy.read_timeout.unwrap_or_default();
        if is_stream_type(head.headers.get(ACCEPT)) {
            head.extensions.get_or_insert_default::<CallSettings>().read_timeout = Some(timeout);
        } else {
            let applies_to = |headers: &HeaderMap| is_stream_type(headers.get(CONTENT_TYPE));
            head.extensions.insert(BodyReadTimeout { applies_to, timeout });
        }
    }
}

/// Whether Feign's `Retryer` is to fire on `reply`. It fires on an I/O error, which is what a 502 or
/// a 504 was without riband, and on a status that has `Retry-After`. Where riband retries it must
/// not, or each of its attempts would repeat riband's whole plan.
pub(super) fn leaves_retry_to_feign(reply: &LocalReply, service: &str, client: &Client) -> bool {
    let settings = client.settings();
    let own = settings.services.get(service).and_then(|it| it.call.retry_enabled);
    own.or(settings.default.call.retry_enabled) == Some(false)
        && matches!(reply.status(), StatusCode::BAD_GATEWAY | StatusCode::GATEWAY_TIMEOUT)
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
