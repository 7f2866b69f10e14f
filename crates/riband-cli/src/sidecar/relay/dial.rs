//! Opens connections to other hosts, directly or through a proxy.

use std::fmt;
use std::sync::Arc;

use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV4, SocksV5};
use hyper_util::client::proxy::matcher::Intercept;
use riband::BoxError;
use riband_core::text::without_brackets;
use rustls::ClientConfig;
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;
use tower_service::Service;

const SOCKS_PORT: u16 = 1080;

pub(in crate::sidecar) trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

pub(in crate::sidecar) type Stream = Box<dyn Io>;

/// A host to connect to. Its text holds no credentials.
#[derive(PartialEq)]
pub(super) struct Destination {
    /// An IPv6 address is in brackets.
    pub(super) host: String,
    pub(super) port: u16,
    /// Whether riband is to speak TLS to it. In a tunnel, that is the caller's business.
    pub(super) is_secure: bool,
}

pub(super) enum Route {
    Direct,
    HttpProxy(Intercept),
    SocksProxy(Intercept),
}

impl Destination {
    /// The host of a proxy request's target, or of a proxy's URL.
    pub(super) fn of(uri: &Uri, is_connect: bool) -> Option<Self> {
        let (default_port, is_secure) = match uri.scheme_str() {
            None if is_connect => (None, false),
            _ if is_connect => return None,
            Some("http" | "ws") => (Some(80), false),
            Some("https" | "wss") => (Some(443), true),
            _ => return None,
        };
        let host = uri.host()?;
        // A port that is out of range must not be taken for none.
        let host_and_port = uri.authority()?.as_str().rsplit('@').next()?;
        let has_port = host_and_port.trim_end_matches(':') != host;
        let port = if has_port { uri.port_u16() } else { default_port }?;
        Some(Self { host: host.to_owned(), port, is_secure })
    }

    /// As connectors and `no_proxy` take it.
    pub(super) fn uri(&self) -> Result<Uri, BoxError> {
        Ok(format!("http://{self}").parse()?)
    }

    async fn dial(&self) -> Result<TcpStream, BoxError> {
        Ok(tcp_connector().call(self.uri()?).await?.into_inner())
    }

    /// Adds TLS to a connection to this host, if it needs any.
    async fn secure(&self, stream: TcpStream) -> Result<Stream, BoxError> {
        static CONFIG: OnceCell<Arc<ClientConfig>> = OnceCell::const_new();
        if !self.is_secure {
            return Ok(Box::new(stream));
        }
        let load = async || tokio::task::spawn_blocking(tls_config).await?;
        let connector = TlsConnector::from(CONFIG.get_or_try_init(load).await?.clone());
        let name = without_brackets(&self.host).to_owned().try_into()?;
        Ok(Box::new(connector.connect(name, stream).await?))
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

impl Route {
    /// Whether the next hop expects absolute URLs and `CONNECT`.
    pub(super) fn takes_proxy_requests(&self) -> bool {
        matches!(self, Self::HttpProxy(_))
    }

    /// Connects to an HTTP proxy if the route has one, and otherwise all the way to `destination`.
    pub(super) async fn open(&self, destination: &Destination) -> Result<Stream, BoxError> {
        match self {
            Self::Direct => destination.secure(destination.dial().await?).await,
            Self::HttpProxy(proxy) => {
                let proxy =
                    Destination::of(proxy.uri(), false).ok_or("the proxy's URL is wrong")?;
                let opening = async { proxy.secure(proxy.dial().await?).await };
                opening.await.map_err(|cause| ProxyError(cause).into())
            }
            Self::SocksProxy(proxy) => {
                let stream = socks(proxy, destination.uri()?).await.map_err(ProxyError)?;
                destination.secure(stream).await
            }
        }
    }
}

/// Says that it was the proxy that failed, lest the host be looked at in vain.
#[derive(Debug, thiserror::Error)]
#[error("the program's own proxy failed")]
struct ProxyError(#[source] BoxError);

async fn socks(proxy: &Intercept, destination: Uri) -> Result<TcpStream, BoxError> {
    let (uri, tcp) = (proxy.uri(), tcp_connector());
    let (host, port) = (uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(SOCKS_PORT));
    let address = format!("http://{host}:{port}").parse()?;
    let stream = match uri.scheme_str() {
        Some(scheme @ ("socks4" | "socks4a")) => {
            SocksV4::new(address, tcp).local_dns(scheme == "socks4").call(destination).await?
        }
        scheme => {
            let mut socks = SocksV5::new(address, tcp).local_dns(scheme == Some("socks5"));
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.to_owned(), password.to_owned());
            }
            socks.call(destination).await?
        }
    };
    Ok(stream.into_inner())
}

fn tcp_connector() -> HttpConnector {
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    connector
}

/// Reads the system's certificate authorities, which blocks.
fn tls_config() -> Result<Arc<ClientConfig>, BoxError> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = ClientConfig::builder_with_provider(provider);
    let builder = builder.with_safe_default_protocol_versions()?.with_platform_verifier()?;
    Ok(Arc::new(builder.with_no_client_auth()))
}

#[cfg(test)]
mod tests {
    use super::{Destination, Uri};

    #[test]
    fn the_port_is_read_whatever_the_host_looks_like() {
        for (url, port) in [
            ("http://0:8080/", Some(8080)),
            ("http://0/", Some(80)),
            ("http://other:/", Some(80)),
            ("http://user:secret@other/", Some(80)),
            ("https://[::1]/", Some(443)),
            ("http://[::1]:81/", Some(81)),
        ] {
            let uri: Uri = url.parse().unwrap();
            assert_eq!(Destination::of(&uri, false).map(|it| it.port), port, "{url}");
        }
    }
}
