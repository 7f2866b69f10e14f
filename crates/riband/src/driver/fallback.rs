//! Answers in a service's place.

use std::sync::Arc;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderName, HeaderValue, Response, StatusCode};
use riband_core::settings::ServiceSettings;

use crate::hooks::Fallback;
use crate::{Body, Error, ErrorKind, Hooks};

/// Marks a fallback's answer, and says what it stands in for.
pub(crate) const FALLBACK_HEADER: HeaderName = HeaderName::from_static("riband-fallback");

/// A service's fallback: its hook, or else the fixed response in its settings.
pub(crate) fn fallback_of(
    settings: &ServiceSettings,
    hooks: &Hooks,
) -> Result<Option<Arc<Fallback>>, Error> {
    if settings.fallback == Some(false) {
        return Ok(None);
    }
    let is_fixed = settings.fallback_status.is_some() || settings.fallback_body.is_some();
    if hooks.fallback.is_some() || !is_fixed {
        return Ok(hooks.fallback.clone());
    }
    let status = StatusCode::from_u16(settings.fallback_status.unwrap_or(200)).ok();
    let status = (status.filter(|status| (200..600).contains(&status.as_u16())))
        .ok_or_else(|| Error::config("`fallback_status` must be from 200 to 599"))?;
    let content_type = settings.fallback_content_type.as_deref();
    let content_type =
        HeaderValue::try_from(content_type.unwrap_or("text/plain; charset=utf-8"))
            .map_err(|_| Error::config("`fallback_content_type` is not a header value"))?;

    let mut fixed = Response::new(Bytes::from(settings.fallback_body.clone().unwrap_or_default()));
    *fixed.status_mut() = status;
    fixed.headers_mut().insert(CONTENT_TYPE, content_type);
    Ok(Hooks::new().fallback(move |_| std::future::ready(fixed.clone())).fallback)
}

pub(super) async fn answer(fallback: &Fallback, why: Error) -> Response<Body> {
    let cause = HeaderValue::from_static(match why.kind() {
        ErrorKind::NoInstance => "no-instance",
        ErrorKind::BreakerOpen => "breaker-open",
        ErrorKind::Shed => "shed",
        ErrorKind::Timeout => "timeout",
        ErrorKind::Status => "status",
        _ => "connection",
    });
    let mut response = fallback(why).await;
    response.headers_mut().insert(FALLBACK_HEADER, cause);
    response
}
