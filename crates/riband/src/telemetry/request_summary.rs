//! What telemetry keeps of a request whose call ends only with its response body.

use std::sync::Arc;

use http::request::Parts;
use http::uri::PathAndQuery;
use http::{Extensions, HeaderMap, Method};
use riband_core::CallRequest;

use super::context::is_trace_header;
use super::event::REQUEST_ID;
use super::trace::CallTrace;

/// The parts of a request that appear in events and spans. It allocates only if the request has an
/// id or a trace.
pub(crate) struct RequestSummary {
    method: Method,
    target: Option<PathAndQuery>,
    headers: HeaderMap,
    extensions: Extensions,
}

impl RequestSummary {
    pub(crate) fn new(head: &Parts) -> Self {
        let (mut headers, mut extensions) = (HeaderMap::new(), Extensions::new());
        for (name, value) in &head.headers {
            if name == REQUEST_ID || is_trace_header(name) {
                headers.append(name, value.clone());
            }
        }
        if let Some(trace) = head.extensions.get::<Arc<CallTrace>>() {
            extensions.insert(trace.clone());
        }
        let target = head.uri.path_and_query().cloned();
        Self { method: head.method.clone(), target, headers, extensions }
    }

    pub(crate) fn as_request(&self) -> CallRequest<'_> {
        let path = self.target.as_ref().map_or("/", PathAndQuery::path);
        let mut request = CallRequest::new(&self.method, path, &self.headers);
        request.extensions = Some(&self.extensions);
        request
    }
}
