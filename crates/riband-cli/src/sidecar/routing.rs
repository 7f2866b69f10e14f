//! Finds the service that a request names, and whether its caller may use it.

use http::header::ORIGIN;
use http::request::Parts;
use http::{HeaderMap, Uri};
use riband::ServiceName;
use riband::settings::SidecarSettings;

use super::answer::Answer;
use crate::hosts;

/// The service that a request for `host` names. One that the path named is taken out of it.
pub(super) fn service(
    settings: &SidecarSettings,
    host: String,
    head: &mut Parts,
) -> Result<String, Answer> {
    let name = if settings.path_routing && is_own_name(settings, &host) {
        check_origin(settings, &head.headers)?;
        take_first_segment(&mut head.uri)?
    } else {
        host
    };
    let is_named = |allowed: &ServiceName| allowed.as_str().eq_ignore_ascii_case(&name);
    if settings.allowed_services.is_empty() || settings.allowed_services.iter().any(is_named) {
        return Ok(name);
    }
    Err(Answer::denied(format!("the service {name:?} is not allowed"), "allowed-services")
        .about(&name))
}

fn is_own_name(settings: &SidecarSettings, host: &str) -> bool {
    hosts::address_of(host).is_some_and(|address| address.to_canonical().is_loopback())
        || hosts::is_trusted_name(host, &settings.allowed_hosts)
}

/// Browsers name a page in `Origin`, except when it loads an image or a script or follows a link.
/// `Sec-Fetch-Site` then still tells that another site is behind the request.
fn check_origin(settings: &SidecarSettings, headers: &HeaderMap) -> Result<(), Answer> {
    let is_listed = |origin: &[u8]| {
        let mut listed = settings.allowed_origins.iter();
        listed.any(|listed| listed.trim_end_matches('/').as_bytes().eq_ignore_ascii_case(origin))
    };
    let is_allowed = if headers.contains_key(ORIGIN) {
        headers.get_all(ORIGIN).iter().all(|origin| is_listed(origin.as_bytes()))
    } else {
        headers.get("sec-fetch-site").is_none_or(|site| site == "none" || site == "same-origin")
    };
    if is_allowed {
        return Ok(());
    }
    Err(Answer::denied("the web page's origin is not allowed".into(), "allowed-origins"))
}

/// `/orders/1?full` becomes `/1?full`, and gives `orders`.
fn take_first_segment(uri: &mut Uri) -> Result<String, Answer> {
    let target = uri.path_and_query().and_then(|target| target.as_str().strip_prefix('/'));
    let target = target.unwrap_or_default();
    let (name, rest) = target.split_at(target.find(['/', '?']).unwrap_or(target.len()));
    let service = (hosts::host_in(name) == Some(name)).then(|| name.to_owned());
    let rest = if rest.starts_with('/') { rest.parse() } else { format!("/{rest}").parse() };
    let (Some(service), Ok(rest)) = (service, rest) else {
        return Err(Answer::no_service_in_path());
    };
    *uri = rest;
    Ok(service)
}
