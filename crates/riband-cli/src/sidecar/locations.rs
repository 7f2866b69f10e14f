//! Rewrites the URLs and cookie scopes in a response, so that they lead back through the sidecar.
//!
//! An instance knows itself by its own address and sees paths under the service's base path. The
//! caller knows neither, and may have put the service's name in front of the path.

use http::header::{CONTENT_LOCATION, HOST, LINK, LOCATION, REFRESH, SET_COOKIE};
use http::{HeaderMap, HeaderName, HeaderValue};
use riband::settings::ServiceSettings;
use riband::{Client, Instance, Response};

use super::port::Port;
use super::routing::Target;
use crate::hosts::{address_of, host_in};

/// Returns a header's new value, or `None` to leave it.
type Rewrite = fn(&Mapping<'_>, &str) -> Option<String>;

fn rewrite_for(name: &HeaderName) -> Option<Rewrite> {
    match *name {
        LOCATION | CONTENT_LOCATION => Some(|mapping, value| mapping.url(value)),
        REFRESH => Some(|mapping, value| mapping.refresh(value)),
        LINK => Some(|mapping, value| mapping.links(value)),
        SET_COOKIE => Some(|mapping, value| mapping.cookie(value)),
        _ => None,
    }
}

#[inline]
pub(super) fn rewrite(response: &mut Response, target: &Target, port: &Port, client: &Client) {
    if response.headers().keys().any(|name| rewrite_for(name).is_some()) {
        rewrite_headers(response, target, port, client);
    }
}

fn rewrite_headers(response: &mut Response, target: &Target, port: &Port, client: &Client) {
    let mut headers = std::mem::take(response.headers_mut());
    let settings = client.settings();
    let own = settings.services.get(&*target.service().to_ascii_lowercase());
    let layers = || own.into_iter().chain([&settings.default]);
    // A fallback comes from no instance.
    if let Some(instance) = response.instance() {
        let base_path = layers().find_map(|layer| layer.base_path.as_deref());
        let host = layers().find_map(host_header);
        Mapping {
            target,
            instance,
            host: host.or_else(|| layers().find_map(|layer| layer.host.as_deref())),
            base_path: base_path.unwrap_or_default().trim_matches('/'),
            maps_hosts: !port.is_for_gateway() && !target.preserves_host(),
            is_for_spring: port.spring.is_some(),
            is_redirect: response.status().is_redirection(),
            is_caller_forwarded: settings.sidecar.forwarded_headers,
        }
        .apply(&mut headers);
    }
    *response.headers_mut() = headers;
}

fn host_header(settings: &ServiceSettings) -> Option<&str> {
    let mut headers = settings.headers.iter().flatten();
    headers.find(|(name, _)| HOST == name.as_str()).map(|(_, value)| value.expose())
}

/// The two views of one call.
struct Mapping<'a> {
    target: &'a Target,
    instance: &'a Instance,
    /// The `Host` that the instance was sent, if that was not its address.
    host: Option<&'a str>,
    /// Without a slash at either end.
    base_path: &'a str,
    /// Whether hosts are mapped as well as paths. A gateway passes URLs on to browsers, which can
    /// neither reach the sidecar's port nor may learn of it.
    maps_hosts: bool,
    /// A `@LoadBalanced` client can call a service's name, but not the sidecar's port. So Spring
    /// gets the port only in a redirect to the instance, which its HTTP client follows by itself.
    is_for_spring: bool,
    is_redirect: bool,
    /// Whether `X-Forwarded-Host` told the instance how the caller addressed it.
    is_caller_forwarded: bool,
}

impl Mapping<'_> {
    fn apply(&self, headers: &mut HeaderMap) {
        for (name, value) in headers {
            let Some(rewrite) = rewrite_for(name) else { continue };
            // Servers write URLs in UTF-8 and in Latin-1. One character for each byte keeps both.
            let text: String = value.as_bytes().iter().copied().map(char::from).collect();
            let Some(new) = rewrite(self, &text) else { continue };
            let bytes: Vec<_> = new.chars().map(|byte| byte as u8).collect();
            if let Ok(new) = HeaderValue::try_from(bytes) {
                *value = new;
            }
        }
    }

    /// Maps a URL or a relative reference.
    fn url(&self, url: &str) -> Option<String> {
        let (scheme, rest) = split_scheme(url);
        let Some(rest) = rest.strip_prefix("//") else {
            return self.relative_url(rest).filter(|_| scheme.is_none());
        };
        let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let is_secure = match scheme.map(str::to_ascii_lowercase).as_deref() {
            None => self.instance.secure,
            Some("http") => false,
            Some("https") => true,
            Some(_) => return None,
        };
        if self.is_for_spring && (!self.is_redirect || self.is_service(is_secure, authority)) {
            return None;
        }
        (self.maps_hosts && self.is_instance(is_secure, authority))
            .then(|| self.path(path))?
            .map(|path| self.full(&path))
    }

    fn relative_url(&self, reference: &str) -> Option<String> {
        if !reference.starts_with('/') {
            // For the instance the path was `/`, but the caller would replace the service's name.
            let has_path = !reference.is_empty() && !reference.starts_with(['?', '#']);
            let segment = self.target.segment().filter(|_| self.target.ends_at_segment())?;
            return has_path.then(|| format!("/{segment}/{reference}"));
        }
        let path = self.path(reference).filter(|path| path != reference)?;
        // What follows two slashes would be taken for a host.
        if path[1..].starts_with(['/', '\\']) {
            return self.maps_hosts.then(|| self.full(&path));
        }
        Some(path)
    }

    fn full(&self, path: &str) -> String {
        format!("{}://{}{path}", self.target.scheme(), self.target.authority())
    }

    /// The caller's path for one of the instance's, with whatever follows it. No path of the
    /// caller's leads outside the base path.
    fn path(&self, path: &str) -> Option<String> {
        let rest = match self.base_path {
            "" => path,
            base => path.strip_prefix('/')?.strip_prefix(base)?,
        };
        let slash = match rest.chars().next() {
            Some('/') => "",
            None | Some('?' | '#' | ';') => "/",
            Some(_) => return None,
        };
        Some(match self.target.segment() {
            Some(segment) => format!("/{segment}{slash}{rest}"),
            None => format!("{slash}{rest}"),
        })
    }

    /// Another scheme or port is another server, even on the same machine: mapping a redirect from
    /// HTTP to HTTPS back would make a loop.
    fn is_instance(&self, is_secure: bool, authority: &str) -> bool {
        let Some((host, port)) = host_and_port(authority, is_secure) else { return false };
        let is_at = |other: &str, is_secure| {
            host_and_port(other, is_secure)
                .is_some_and(|other| other.0.eq_ignore_ascii_case(host) && other.1 == port)
        };
        let is_told = self.is_caller_forwarded && !is_secure;
        if (is_told && is_at(self.target.authority(), false))
            || self.is_service(is_secure, authority)
        {
            return true;
        }
        is_secure == self.instance.secure
            && ((port == self.instance.port && self.is_instance_host(host))
                || self.host.is_some_and(|sent| is_at(sent, is_secure)))
    }

    fn is_service(&self, is_secure: bool, authority: &str) -> bool {
        let is_its = |(host, port): (&str, _)| {
            port == 80 && host.eq_ignore_ascii_case(self.target.service())
        };
        !is_secure && host_and_port(authority, false).is_some_and(is_its)
    }

    fn is_instance_host(&self, host: &str) -> bool {
        let Instance { host: own, addresses, .. } = self.instance;
        let is_its = |address| addresses.contains(&address) || address_of(own) == Some(address);
        host.eq_ignore_ascii_case(own)
            || self.host.and_then(host_in).is_some_and(|sent| sent.eq_ignore_ascii_case(host))
            || address_of(host).is_some_and(is_its)
    }

    /// Maps `5; url=/next`.
    fn refresh(&self, value: &str) -> Option<String> {
        let after_time = value[value.find([';', ','])? + 1..].trim_start();
        let named = after_time.split_once('=').filter(|it| it.0.trim().eq_ignore_ascii_case("url"));
        let quoted = named.map_or(after_time, |(_, url)| url.trim_start());
        let rest = quoted.trim_start_matches(['\'', '"']);
        let url = rest.trim_end_matches(['\'', '"']);
        let (before, after) = (&value[..value.len() - rest.len()], &rest[url.len()..]);
        Some(format!("{before}{}{after}", self.url(url)?))
    }

    /// Maps each `<url>` of a `Link` header (RFC 8288), but nothing inside a quoted parameter.
    fn links(&self, value: &str) -> Option<String> {
        let (mut mapped, mut rest, mut is_quoted) = (String::new(), value.chars(), false);
        while let Some(next) = rest.next() {
            mapped.push(next);
            match next {
                '"' => is_quoted = !is_quoted,
                '\\' if is_quoted => mapped.extend(rest.next()),
                '<' if !is_quoted => {
                    let (url, after) = rest.as_str().split_at(rest.as_str().find('>')?);
                    mapped.push_str(self.url(url).as_deref().unwrap_or(url));
                    rest = after.chars();
                }
                _ => {}
            }
        }
        Some(mapped)
    }

    /// Maps a cookie's `Path`, and drops a `Domain` that names the instance, for which the caller
    /// would refuse the cookie.
    fn cookie(&self, value: &str) -> Option<String> {
        let (cookie, attributes) = value.split_once(';')?;
        // Such a cookie is valid only with `Path=/`.
        let has_fixed_path = cookie.starts_with("__Host-");
        let mut mapped = cookie.to_owned();
        for attribute in attributes.split(';') {
            let (name, value) = attribute.split_once('=').unwrap_or((attribute, ""));
            let is = |wanted: &str| name.trim().eq_ignore_ascii_case(wanted);
            let domain = value.trim().trim_start_matches('.');
            if is("domain") && self.maps_hosts && self.is_instance_host(domain) {
                continue;
            }
            mapped.push(';');
            match (is("path") && !has_fixed_path).then(|| self.cookie_path(value.trim())).flatten()
            {
                Some(path) => mapped.extend([name, "=", &path]),
                None => mapped.push_str(attribute),
            }
        }
        Some(mapped)
    }

    fn cookie_path(&self, path: &str) -> Option<String> {
        let scope = path.strip_prefix('/')?.trim_end_matches('/');
        let below = self.base_path.strip_prefix(scope);
        if scope.is_empty() || below.is_some_and(|rest| rest.is_empty() || rest.starts_with('/')) {
            // It covers the base path, and so all that the caller can reach.
            return Some(format!("/{}", self.target.segment().unwrap_or_default()));
        }
        self.path(path)
    }
}

/// A scheme is what stands before a colon that comes before any `/`, `?` or `#` (RFC 3986, 3).
fn split_scheme(url: &str) -> (Option<&str>, &str) {
    match url.split_once(':') {
        Some((scheme, rest)) if !scheme.contains(['/', '?', '#']) => (Some(scheme), rest),
        _ => (None, url),
    }
}

fn host_and_port(authority: &str, is_secure: bool) -> Option<(&str, u16)> {
    let host = host_in(authority)?;
    let port = match authority[host.len()..].trim_start_matches(':') {
        "" if is_secure => 443,
        "" => 80,
        digits => digits.parse().ok()?,
    };
    Some((host, port))
}
