//! Passes an attempt's request through the `before_attempt` hooks.

use std::sync::Arc;

use http::header::HOST;
use http::{HeaderMap, Request, StatusCode, Uri};
use parking_lot::Mutex;

use super::{PreparedCall, inbound};
use crate::hooks::AttemptInfo;
use crate::{Body, BoxError};

/// Where an attempt stands in its call.
#[derive(Clone, Copy)]
pub(super) struct AttemptPosition {
    /// The first attempt is number 1.
    pub(super) number: usize,
    pub(super) previous_status: Option<StatusCode>,
}

/// The headers of a call's latest attempt, as the hooks left them.
pub(super) type LatestHeaders = Mutex<Option<Arc<HeaderMap>>>;

impl PreparedCall<'_> {
    pub(super) async fn run_hooks(
        &self,
        outgoing: &mut Request<Body>,
        secure: bool,
        position: AttemptPosition,
        latest: &LatestHeaders,
    ) -> Result<(), BoxError> {
        let (mut head, body) = std::mem::take(outgoing).into_parts();
        let scheme = if secure { "https" } else { "http" };
        head.uri = format!("{scheme}://{}{}", head.headers[HOST].to_str()?, head.uri).parse()?;
        let transport_extensions =
            std::mem::replace(&mut head.extensions, self.head.extensions.clone());
        let info = AttemptInfo {
            service: self.destination.service.name().clone(),
            number: position.number,
            previous_status: position.previous_status,
            previous_headers: latest.lock().clone(),
        };

        for hook in &self.destination.hooks.before_attempt {
            head.extensions.insert(info.clone());
            let request = Request::from_parts(head, body.as_bytes().cloned());
            (head, _) = inbound::without_inbound(async { hook(request).await }).await?.into_parts();
            // A hook cannot change the method, since that has decided whether the request may be
            // retried.
            head.method = self.head.method.clone();
        }

        *latest.lock() = Some(Arc::new(head.headers.clone()));
        let target = head.uri.path_and_query().ok_or("a hook left the request no path")?;
        (head.uri, head.extensions) = (Uri::from(target.clone()), transport_extensions);
        *outgoing = Request::from_parts(head, body);
        Ok(())
    }
}
