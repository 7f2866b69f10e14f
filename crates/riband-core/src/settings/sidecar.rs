//! The sidecar's listeners and limits.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use crate::ServiceName;

section! {
    /// The sidecar's listeners and limits. A timeout of zero means none.
    pub struct SidecarSettings {
        /// Where callers connect. Defaults to `127.0.0.1:7070`.
        listen: Listen = Listen::Tcp((Ipv4Addr::LOCALHOST, 7070).into()),
        /// The only services that calls may name. Empty allows every known service, and is refused
        /// when listening beyond loopback.
        [into] allowed_services: Vec<ServiceName> = Vec::new(),
        /// Whether the first path segment can name the service. Defaults to `false`.
        path_routing: bool = false,
        /// The `Host` names that path routing, services' ports and the admin port answer to,
        /// besides loopback's. The admin port also answers to any IP address.
        [into] allowed_hosts: Vec<String> = Vec::new(),
        /// The web origins, such as `https://app.example.com`, that may use path routing and
        /// services' ports. `*` allows any.
        [into] allowed_origins: Vec<String> = Vec::new(),
        /// Whether `X-Forwarded-For`, `-Host` and `-Proto` are added. Defaults to `false`.
        forwarded_headers: bool = false,
        /// The most bytes in a request's head. Defaults to 64 KiB.
        max_header_bytes: u32 = 64 * 1024,
        /// The most headers in a request. Defaults to 100.
        max_headers: u32 = 100,
        /// The most connections from callers. Defaults to 65,536.
        max_connections: u32 = 65_536,
        /// The most bytes of bodies held for slow callers and instances, over all calls. Defaults
        /// to 64 MiB.
        max_buffered_bytes: u32 = 64 * 1024 * 1024,
        /// How long a caller may take to send a request's head. Defaults to 30 s.
        header_timeout: Duration = Duration::from_secs(30),
        /// How long a caller may stall while sending or receiving a body. Defaults to 60 s.
        body_timeout: Duration = Duration::from_secs(60),
        /// How long a caller's unused connection is kept. Clients should close theirs first.
        /// Defaults to 10 minutes.
        idle_timeout: Duration = Duration::from_secs(600),
        /// How long calls in flight get to finish on shutdown. Defaults to 25 s.
        shutdown_grace: Duration = Duration::from_secs(25),
        /// Whether the configuration is reloaded when its files change. Defaults to `true`.
        watch_config: bool = true,
    }
    optional {
        /// The read-only admin port. Defaults to none.
        admin: SocketAddr,
        /// The number of threads that serve calls.
        threads: u32,
    }
}

impl SidecarSettings {
    /// Whether [`allowed_services`](Self::allowed_services) lets calls name `service`, in any case.
    pub fn allows(&self, service: &str) -> bool {
        let is_named = |allowed: &ServiceName| allowed.as_str().eq_ignore_ascii_case(service);
        self.allowed_services.is_empty() || self.allowed_services.iter().any(is_named)
    }
}

/// Where the sidecar accepts callers.
///
/// Parses from `IP:PORT`, `localhost:PORT`, a bare port (on loopback) or `unix:PATH`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Listen {
    /// A TCP address.
    Tcp(SocketAddr),
    /// A Unix socket.
    Unix(PathBuf),
}

/// The text is not a [`Listen`] address.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("this is no address to listen on; write PORT, IP:PORT or unix:PATH")]
#[non_exhaustive]
pub struct InvalidListen;

impl Listen {
    /// Whether only this machine can connect.
    pub fn is_local(&self) -> bool {
        match self {
            Self::Tcp(address) => address.ip().to_canonical().is_loopback(),
            Self::Unix(_) => true,
        }
    }
}

impl FromStr for Listen {
    type Err = InvalidListen;

    fn from_str(text: &str) -> Result<Self, InvalidListen> {
        if let Some(path) = text.strip_prefix("unix:").filter(|path| !path.is_empty()) {
            return Ok(Self::Unix(path.into()));
        }
        match text.strip_prefix("localhost:").unwrap_or(text).parse::<u16>() {
            Ok(port) => Ok(Self::Tcp((Ipv4Addr::LOCALHOST, port).into())),
            Err(_) => text.parse().map(Self::Tcp).map_err(|_| InvalidListen),
        }
    }
}

impl fmt::Display for Listen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(f),
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_port_stays_on_loopback() {
        for (text, shown, local) in [
            ("8080", "127.0.0.1:8080", true),
            ("localhost:0", "127.0.0.1:0", true),
            ("[::1]:80", "[::1]:80", true),
            ("0.0.0.0:80", "0.0.0.0:80", false),
            ("unix:/run/riband.sock", "unix:/run/riband.sock", true),
        ] {
            let listen: Listen = text.parse().unwrap();
            assert_eq!((listen.to_string().as_str(), listen.is_local()), (shown, local));
        }
        for text in ["", ":80", "unix:", "example.com:80", "127.0.0.1"] {
            assert_eq!(text.parse::<Listen>(), Err(InvalidListen), "{text}");
        }
    }
}
