//! Propagates the headers and the deadline of a request that this process is serving to the calls
//! made for it.
//!
//! The tower layer `ForwardHeaders` sets it. Without that layer, a call inherits nothing.
#![cfg_attr(not(feature = "tower"), allow(dead_code))]

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, HeaderName};
use riband_core::grpc::is_grpc;
use riband_core::{Instant, ServiceName};

use super::deadline::{self, GRPC_TIMEOUT, TIME_LEFT};
use crate::clock;
use crate::destination::Destination;
use crate::telemetry::is_trace_header;

tokio::task_local! {
    pub(crate) static CURRENT_REQUEST: Option<Arc<Inbound>>;
}

/// What is propagated, and to which services.
#[derive(Debug, Clone, Default)]
pub(crate) struct ForwardRules {
    pub(crate) names: Vec<HeaderName>,
    pub(crate) trace: bool,
    pub(crate) time_left: bool,
    /// `None` means every service.
    pub(crate) services: Option<Vec<ServiceName>>,
}

/// The headers and the deadline that calls inherit from the request being served.
pub(crate) struct Inbound {
    rules: Arc<ForwardRules>,
    headers: HeaderMap,
    deadline: Option<Instant>,
    /// The same from an enclosing `ForwardHeaders` layer. Both apply.
    outer: Option<Arc<Inbound>>,
}

/// Runs a user's hook apart from the request being served. A hook's own calls, such as one that
/// fetches a token, are not made for the end user and must not carry that user's credentials.
pub(super) fn without_inbound<F: Future>(hook: F) -> impl Future<Output = F::Output> {
    CURRENT_REQUEST.scope(None, hook)
}

/// Adds the inherited headers to a call's `headers`, and returns how much time the request being
/// served has left.
#[inline]
pub(super) fn inherit(to: &Destination, headers: &mut HeaderMap, now: Instant) -> Option<Duration> {
    CURRENT_REQUEST.try_with(|inbound| inbound.as_ref()?.propagate(to, headers, now)).ok()?
}

impl Inbound {
    pub(crate) fn of(given: &HeaderMap, rules: &Arc<ForwardRules>) -> Self {
        let mut headers = HeaderMap::new();
        for (name, value) in given {
            if rules.names.contains(name) || (rules.trace && is_trace_header(name)) {
                let mut value = value.clone();
                // That also keeps it from following a redirect to another origin.
                value.set_sensitive(true);
                headers.append(name, value);
            }
        }
        let left = rules.time_left.then(|| {
            let own = given.get(TIME_LEFT).and_then(deadline::time_left);
            own.into_iter().chain(deadline::grpc_timeout(given)).min()
        });
        let deadline = left.flatten().map(|left| clock::now() + left);
        let outer = CURRENT_REQUEST.try_with(Clone::clone).ok().flatten();
        Self { rules: rules.clone(), headers, deadline, outer }
    }

    fn propagate(&self, to: &Destination, call: &mut HeaderMap, now: Instant) -> Option<Duration> {
        if !to.is_service() {
            return None;
        }
        let applies = |layer: &&Self| {
            layer.rules.services.as_ref().is_none_or(|only| only.contains(to.service.name()))
        };
        // The innermost layer saw the request last, so its value of a header wins.
        let layers =
            std::iter::successors(Some(self), |layer| layer.outer.as_deref()).filter(applies);
        // Headers of two traces would contradict each other.
        let has_trace = call.keys().any(is_trace_header);
        // A service that drops inherited headers may be a third party's, so a layer has to name it.
        let inherits = to.service.policy().http.inherit_headers;
        let forwarding = layers.clone().filter(|layer| inherits || layer.rules.services.is_some());
        for Self { headers, .. } in forwarding {
            for name in headers.keys().filter(|name| !(has_trace && is_trace_header(name))) {
                if !call.contains_key(name) {
                    for value in headers.get_all(name) {
                        call.append(name, value.clone());
                    }
                }
            }
        }
        let left = layers.filter_map(|layer| layer.deadline).min()? - now;
        if is_grpc(call) && deadline::grpc_timeout(call).is_none_or(|own| own > left) {
            call.insert(GRPC_TIMEOUT, deadline::grpc_timeout_value(left));
        }
        Some(left)
    }
}
