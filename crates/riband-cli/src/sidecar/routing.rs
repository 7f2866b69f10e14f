//! Finds the service that a request names, and whether its caller may use it.

use http::header::{HOST, ORIGIN};
use http::request::Parts;
use http::uri::Scheme;
use http::{HeaderMap, Uri};
use riband::{PreserveHost, ServiceName};
use riband_core::settings::SidecarSettings;

use super::local_reply::LocalReply;
use super::port::{Access, Port};
use super::spring;
use crate::hosts;

/// Where a request goes, and how its caller addressed it.
pub(super) struct Target {
    /// The host and port that the caller wrote, without credentials.
    authority: String,
    is_https: bool,
    named_by: NamedBy,
    /// Whether the instance is sent this authority as its `Host`.
    preserves_host: bool,
}

enum NamedBy {
    /// The host, which is the first so many bytes of the authority.
    Host(usize),
    /// The path's first segment, which has been taken out of the request.
    Path {
        segment: String,
        was_whole_path: bool,
    },
    Port(ServiceName),
}

impl Target {
    /// `authority` begins with `host`.
    pub(super) fn new(authority: &str, host: &str, uri: &Uri) -> Self {
        let is_https = uri.scheme() == Some(&Scheme::HTTPS);
        Self {
            authority: authority.to_owned(),
            is_https,
            named_by: NamedBy::Host(host.len()),
            preserves_host: false,
        }
    }

    pub(super) fn service(&self) -> &str {
        match &self.named_by {
            NamedBy::Host(length) => &self.authority[..*length],
            NamedBy::Path { segment, .. } => segment,
            NamedBy::Port(service) => service.as_str(),
        }
    }

    pub(super) fn scheme(&self) -> &'static str {
        if self.is_https { "https" } else { "http" }
    }

    pub(super) fn authority(&self) -> &str {
        &self.authority
    }

    pub(super) fn preserves_host(&self) -> bool {
        self.preserves_host
    }

    /// The path segment that named the service, if one did.
    pub(super) fn segment(&self) -> Option<&str> {
        matches!(self.named_by, NamedBy::Path { .. }).then(|| self.service())
    }

    /// Whether the caller's path was that segment alone, without a slash after it.
    pub(super) fn ends_at_segment(&self) -> bool {
        matches!(self.named_by, NamedBy::Path { was_whole_path: true, .. })
    }

    /// Lets the port or the path name the service in the host's place, where they do.
    pub(super) fn route(
        &mut self,
        settings: &SidecarSettings,
        port: &Port,
        head: &mut Parts,
    ) -> Result<(), LocalReply> {
        let host = self.service();
        if let Some(service) = &port.service {
            let service = ServiceName::clone(&service.load());
            if port.access == Access::Checked {
                check_service_port(settings, &service, host, &head.headers)
                    .map_err(|answer| answer.for_service(service.as_str()))?;
            }
            self.named_by = NamedBy::Port(service);
            self.preserves_host = (port.spring.as_ref())
                .is_some_and(|(_, address)| spring::is_chosen_host(&self.authority, *address));
            if self.preserves_host {
                // HTTP/2 states it as `:authority`.
                head.headers.extend(self.authority.parse().ok().map(|host| (HOST, host)));
                head.extensions.insert(PreserveHost);
            }
        } else if settings.path_routing && is_own_name(settings, host) {
            check_origin(settings, &head.headers)?;
            self.named_by = take_first_segment(&mut head.uri)?;
        }
        let name = self.service();
        if settings.allows(name) {
            return Ok(());
        }
        Err(LocalReply::denied(format!("the service {name:?} is not allowed"), "allowed-services")
            .for_service(name))
    }
}

/// The service's own name is a fit host too, as it is on the main port.
fn check_service_port(
    settings: &SidecarSettings,
    service: &ServiceName,
    host: &str,
    headers: &HeaderMap,
) -> Result<(), LocalReply> {
    if !is_own_name(settings, host) && !service.as_str().eq_ignore_ascii_case(host) {
        let text = format!("the port of {service} does not answer to the host {host:?}");
        return Err(LocalReply::denied(text, "allowed-hosts"));
    }
    check_origin(settings, headers)
}

fn is_own_name(settings: &SidecarSettings, host: &str) -> bool {
    hosts::address_of(host).is_some_and(|address| address.to_canonical().is_loopback())
        || hosts::is_trusted_name(host, &settings.allowed_hosts)
}

/// Browsers name a page in `Origin`, except when it loads an image or a script or follows a link.
/// `Sec-Fetch-Site` then still tells that another site is behind the request.
fn check_origin(settings: &SidecarSettings, headers: &HeaderMap) -> Result<(), LocalReply> {
    let is_listed = |origin: &[u8]| {
        let mut listed = settings.allowed_origins.iter();
        listed.any(|listed| listed.trim_end_matches('/').as_bytes().eq_ignore_ascii_case(origin))
    };
    let is_allowed = if headers.contains_key(ORIGIN) {
        headers.get_all(ORIGIN).iter().all(|origin| is_listed(origin.as_bytes()))
    } else {
        headers.get("sec-fetch-site").is_none_or(|site| site == "none" || site == "same-origin")
    };
    if is_allowed || is_listed(b"*") {
        return Ok(());
    }
    Err(LocalReply::denied("the web page's origin is not allowed".into(), "allowed-origins"))
}

/// `/orders/1?full` becomes `/1?full`, and gives `orders`.
fn take_first_segment(uri: &mut Uri) -> Result<NamedBy, LocalReply> {
    let target = uri.path_and_query().and_then(|target| target.as_str().strip_prefix('/'));
    let target = target.unwrap_or_default();
    let (name, rest) = target.split_at(target.find(['/', '?']).unwrap_or(target.len()));
    let service = (hosts::host_in(name) == Some(name)).then(|| name.to_owned());
    let was_whole_path = !rest.starts_with('/');
    let rest = if was_whole_path { format!("/{rest}").parse() } else { rest.parse() };
    let (Some(segment), Ok(rest)) = (service, rest) else {
        return Err(LocalReply::no_service_in_path());
    };
    *uri = rest;
    Ok(NamedBy::Path { segment, was_whole_path })
}
