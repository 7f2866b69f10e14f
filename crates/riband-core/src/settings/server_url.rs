//! The address of a registry or a configuration server.

use std::fmt;
use std::str::FromStr;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::Secret;
use crate::{Instance, InvalidInstance};

/// `[http[s]://][user:password@]host[:port][/path]`, with the credentials kept out of sight.
///
/// ```
/// # use riband_core::settings::ServerUrl;
/// let url: ServerUrl = "http://admin:s%40fe@registry:8761/eureka/".parse()?;
/// assert_eq!(url.to_string(), "http://registry:8761/eureka");
/// assert_eq!(url.credentials.unwrap().expose(), "admin:s@fe");
/// # Ok::<(), riband_core::settings::InvalidUrl>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct ServerUrl {
    /// The scheme, host and port.
    pub server: Instance,
    /// Empty, or a path that starts with `/` and does not end with one.
    pub path: String,
    /// `user:password`, percent-decoded: the text that Basic authentication encodes.
    pub credentials: Option<Secret>,
}

/// The text is not a [`ServerUrl`]. The message never quotes it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidUrl {
    /// The scheme, host or port is unusable.
    #[error("{}; a URL looks like http://host:8080/path", .0.cause())]
    Address(#[from] InvalidInstance),
    /// The path could not be sent as it is.
    #[error("the path holds a query, a blank or a character that needs percent-encoding")]
    Path,
}

impl ServerUrl {
    /// Parses like [`FromStr`], with `port` for text that has neither a port nor `https://`.
    ///
    /// # Errors
    /// If the scheme, host, port or path is unusable.
    pub fn parse(text: &str, port: u16) -> Result<Self, InvalidUrl> {
        let text = text.trim();
        let (scheme, rest) = text.split_once("://").unwrap_or(("http", text));
        let (credentials, rest) = match rest.rsplit_once('@') {
            Some((credentials, rest)) => (Some(credentials), rest),
            None => (None, rest),
        };
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let mut server: Instance = format!("{scheme}://{authority}").parse()?;
        let has_port = authority.contains(':') && !authority.ends_with(']');
        if !has_port && !server.secure {
            server.port = port;
        }
        if !path.bytes().all(|byte| byte.is_ascii_graphic() && !b"?#\"<>`".contains(&byte)) {
            return Err(InvalidUrl::Path);
        }
        let credentials = credentials.map(|text| {
            let decoded = percent_decode_str(text).decode_utf8_lossy();
            let separator = if decoded.contains(':') { "" } else { ":" };
            Secret::from(format!("{decoded}{separator}"))
        });
        Ok(Self { server, path: path.trim_end_matches('/').to_owned(), credentials })
    }

    /// The whole URL, credentials included, in a form that parses back to an equal value.
    pub fn expose(&self) -> String {
        let url = self.to_string();
        let Some((user, password)) =
            self.credentials.as_ref().and_then(|secret| secret.expose().split_once(':'))
        else {
            return url;
        };
        let encode = |text| utf8_percent_encode(text, NON_ALPHANUMERIC);
        url.replacen("://", &format!("://{}:{}@", encode(user), encode(password)), 1)
    }
}

impl FromStr for ServerUrl {
    type Err = InvalidUrl;

    fn from_str(text: &str) -> Result<Self, InvalidUrl> {
        Self::parse(text, 80)
    }
}

/// Prints the URL without its credentials.
impl fmt::Display for ServerUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.server, self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fills_in_the_usual_port_only_without_tls() {
        for (text, url) in [
            ("nacos", "http://nacos:8848"),
            ("http://nacos/", "http://nacos:8848"),
            ("nacos:80/ctx/", "http://nacos:80/ctx"),
            ("https://nacos", "https://nacos:443"),
            ("[::1]", "http://[::1]:8848"),
        ] {
            assert_eq!(ServerUrl::parse(text, 8848).unwrap().to_string(), url);
        }
    }

    #[test]
    fn keeps_awkward_passwords_whole_and_hidden() {
        let url: ServerUrl = "http://me:p@ss/w:rd@host:1/eureka".parse().unwrap();
        assert_eq!(url.credentials.as_ref().unwrap().expose(), "me:p@ss/w:rd");
        assert!(!format!("{url} {url:?}").contains("w:rd"));
        assert_eq!(url.expose().parse(), Ok(url));
    }
}
