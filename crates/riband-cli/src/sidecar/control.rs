//! The request headers that set one call's timeouts, retries and hedging.

use std::time::Duration;

use http::{HeaderMap, HeaderName};
use riband::CallSettings;

use super::local_reply::LocalReply;

/// Reads a header's value into the settings.
type Read = fn(&mut CallSettings, &str) -> Option<()>;

const DURATION: &str = "a duration such as 250ms or 2s";
const SWITCH: &str = "true or false";

/// The most retries that a caller can ask for.
const MAX_RETRIES: u32 = 20;

/// Each header, what it takes, and what it sets.
const HEADERS: [(&str, &str, Read); 6] = [
    ("riband-timeout", DURATION, |call, text| set(&mut call.total_timeout, duration(text))),
    ("riband-connect-timeout", DURATION, |call, text| {
        set(&mut call.connect_timeout, duration(text))
    }),
    ("riband-read-timeout", DURATION, |call, text| set(&mut call.read_timeout, duration(text))),
    ("riband-retries", "a number from 0 to 20", retries),
    ("riband-hedge", SWITCH, |call, text| set(&mut call.hedge, switch(text))),
    ("riband-idempotent", SWITCH, |call, text| set(&mut call.idempotent, switch(text))),
];

/// Whether the sidecar must obey this header or refuse it. Of the exceptions, the library reads
/// `riband-time-left` itself, and an application may have copied the other two from a response.
pub(super) fn is_control_header(name: &HeaderName) -> bool {
    let rest = name.as_str().strip_prefix("riband-");
    rest.is_some_and(|rest| !matches!(rest, "time-left" | "fallback" | "may-have-run"))
}

/// Takes the control headers out, so that they are not forwarded.
pub(super) fn take(headers: &mut HeaderMap) -> Result<CallSettings, LocalReply> {
    let mut call = CallSettings::default();
    for (name, takes, read) in HEADERS {
        let mut values = headers.get_all(name).iter();
        let Some(value) = values.next() else { continue };
        let only = value.to_str().ok().filter(|_| values.all(|other| other == value));
        only.and_then(|text| read(&mut call, text)).ok_or_else(|| {
            LocalReply::bad_control(
                format!("the {name} header is unusable"),
                format!("give {takes}"),
            )
        })?;
        headers.remove(name);
    }
    // A misspelt header would leave the call without the limit that its caller counts on.
    match headers.keys().find(|name| is_control_header(name)) {
        Some(unknown) => Err(LocalReply::bad_control(
            format!("there is no {unknown} header"),
            format!("use {}", HEADERS.map(|(name, ..)| name).join(", ")),
        )),
        None => Ok(call),
    }
}

/// Takes the control headers out without obeying them.
pub(super) fn discard(headers: &mut HeaderMap) {
    let ours: Vec<HeaderName> =
        headers.keys().filter(|name| is_control_header(name)).cloned().collect();
    for name in ours {
        headers.remove(name);
    }
}

fn set<T>(setting: &mut Option<T>, value: Option<T>) -> Option<()> {
    *setting = Some(value?);
    Some(())
}

fn retries(call: &mut CallSettings, text: &str) -> Option<()> {
    let retries: u32 = text.parse().ok().filter(|&retries| retries <= MAX_RETRIES)?;
    if retries == 0 {
        set(&mut call.retry_enabled, Some(false))
    } else {
        set(&mut call.max_attempts, Some(retries + 1))
    }
}

fn duration(text: &str) -> Option<Duration> {
    riband_config::parse_duration(text).ok()
}

fn switch(text: &str) -> Option<bool> {
    text.to_ascii_lowercase().parse().ok()
}
