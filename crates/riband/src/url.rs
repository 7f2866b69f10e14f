//! Reads the URLs that callers give, and masks them for messages.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::uri::Scheme;
use http::{HeaderValue, Uri};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use riband_core::settings::Secret;

use crate::{BoxError, Error};

/// What cannot stand in a request line. All else is sent exactly as it was given.
const UNSENDABLE: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

const HINT: &str = "a URL looks like http://hello-service/hello";

pub(crate) fn parse(text: &str) -> Result<Uri, Error> {
    let text: Cow<'_, str> = utf8_percent_encode(text.trim_ascii(), UNSENDABLE).into();
    Uri::try_from(&*text).map_err(malformed)
}

/// The parts of a URL that say where a call goes.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Address<'a> {
    pub(crate) secure: bool,
    /// With its brackets, if it is an IPv6 address.
    pub(crate) host: &'a str,
    pub(crate) port: Option<u16>,
    user_info: Option<&'a str>,
}

impl<'a> Address<'a> {
    pub(crate) fn of(url: &'a Uri) -> Result<Self, Error> {
        let secure = match url.scheme() {
            Some(scheme) if *scheme == Scheme::HTTP => false,
            Some(scheme) if *scheme == Scheme::HTTPS => true,
            _ => return Err(malformed("it must start with http:// or https://")),
        };
        let authority = url.authority().map_or("", |authority| authority.as_str());
        let (user_info, rest) = match authority.rsplit_once('@') {
            Some((user_info, rest)) => (Some(user_info), rest),
            None => (None, authority),
        };
        let (host, port) = match rest.rsplit_once(':') {
            Some((host, port)) if !rest.ends_with(']') => (host, port),
            _ => (rest, ""),
        };
        let port = match port.parse() {
            _ if port.is_empty() => None,
            Ok(port @ 1..) => Some(port),
            _ => return Err(malformed("its port is not a number from 1 to 65535")),
        };
        if host.is_empty() {
            return Err(malformed("it has no host"));
        }
        Ok(Self { secure, host, port, user_info })
    }

    /// The `Authorization` that the URL's `user:password@` stands for.
    pub(crate) fn authorization(&self) -> Option<HeaderValue> {
        let user_info = self.user_info?;
        let (user, password) = user_info.split_once(':').unwrap_or((user_info, ""));
        let decode = |text| percent_decode_str(text).collect::<Vec<u8>>();
        Some(basic_auth(&decode(user), &decode(password)))
    }
}

pub(crate) fn basic_auth(user: &[u8], password: &[u8]) -> HeaderValue {
    let text = format!("Basic {}", BASE64_STANDARD.encode([user, b":", password].concat()));
    let mut value = HeaderValue::try_from(text).expect("base64 is a valid header value");
    value.set_sensitive(true);
    value
}

/// The URL as it may be shown: without its credentials or its query's values.
pub(crate) fn masked(url: &Uri) -> String {
    let mask = Secret::MASK;
    let mut text = url.scheme().map_or_else(String::new, |scheme| format!("{scheme}://"));
    match url.authority().map(|authority| (authority, authority.as_str().rsplit_once('@'))) {
        Some((_, Some((_, host)))) => text.extend([mask, "@", host]),
        Some((authority, None)) => text.push_str(authority.as_str()),
        None => {}
    }
    text.push_str(url.path());
    for (index, pair) in url.query().into_iter().flat_map(|query| query.split('&')).enumerate() {
        text.push(if index == 0 { '?' } else { '&' });
        text.extend([pair.find('=').map_or("", |equals| &pair[..=equals]), mask]);
    }
    text
}

/// The URL itself is left out, since there is no telling which part of it is a secret.
fn malformed(cause: impl Into<BoxError>) -> Error {
    Error::request(format!("the URL is malformed: {}", cause.into())).with_hint(HINT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn encodes_only_what_cannot_be_sent() {
        let url = parse(" http://s/a%2Fb/../c d/é?q=1+2&p=%7C|#top\n").unwrap();
        assert_eq!(url.path_and_query().unwrap(), "/a%2Fb/../c%20d/%C3%A9?q=1+2&p=%7C|");
    }

    #[test]
    fn masks_credentials_and_query_values() {
        let url = parse("https://me:hunter2@s:1/p?token=abc&bare").unwrap();
        assert_eq!(masked(&url), "https://***@s:1/p?token=***&***");
    }

    #[test]
    fn refuses_what_names_no_host() {
        for text in ["", "s/hello", "/hello", "ftp://s/", "http://", "http://:1", "http://s:99999"]
        {
            assert!(parse(text).and_then(|url| Address::of(&url).map(drop)).is_err(), "{text}");
        }
    }
}
