//! What may answer in a service's place.

use http::{HeaderValue, StatusCode};

use super::{InvalidSetting, within};
use crate::settings::CallSettings;

/// What may answer a call that has failed. See the `fallback*` fields of [`CallSettings`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct FallbackPolicy {
    /// Whether any fallback may answer, be it a hook or the fixed response.
    pub enabled: bool,
    /// The response that the settings give, if they give one.
    pub fixed: Option<FixedResponse>,
    /// Whether the fixed response was set for this route or request, and not for the whole service.
    pub is_for_route: bool,
    /// Whether the fixed response may make a failed write look successful.
    pub answers_writes: bool,
}

/// A fallback's response, as the settings give it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct FixedResponse {
    /// The status.
    pub status: StatusCode,
    /// The `Content-Type`.
    pub content_type: HeaderValue,
    /// The body.
    pub body: String,
}

impl FallbackPolicy {
    pub(super) fn new(settings: &CallSettings) -> Result<Self, InvalidSetting> {
        let status = within("fallback_status", settings.fallback_status, 200..=599)?;
        let content_type = match &settings.fallback_content_type {
            Some(text) => HeaderValue::try_from(text).map_err(|_| {
                InvalidSetting::new("fallback_content_type", "is not a header value")
            })?,
            None => HeaderValue::from_static("text/plain; charset=utf-8"),
        };
        let fixed = settings.has_fixed_fallback().then(|| FixedResponse {
            status: status.and_then(|code| code.try_into().ok()).unwrap_or(StatusCode::OK),
            content_type,
            body: settings.fallback_body.clone().unwrap_or_default(),
        });
        Ok(Self {
            enabled: settings.fallback.unwrap_or(true),
            fixed,
            is_for_route: false,
            answers_writes: false,
        })
    }
}
