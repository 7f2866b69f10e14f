//! Checks the program that a sidecar lists.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use http::uri::PathAndQuery;
use http::{Request, Uri};
use riband_core::Instance;
use riband_core::settings::{ServiceSettings, Settings};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::discovery::MIN_POLL;
use crate::discovery::http_client::RegistryTransport;
use crate::url::{self, Address};
use crate::{Body, BoxError, Error};

const TIMEOUT: Duration = Duration::from_secs(5);
const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

pub(crate) struct HealthCheck {
    transport: RegistryTransport,
    target: Instance,
    /// Without one, a connection is enough.
    path: Option<PathAndQuery>,
    authorization: Option<http::HeaderValue>,
    interval: Duration,
}

impl HealthCheck {
    pub(crate) fn new(settings: &Settings, port: u16) -> Result<Self, Error> {
        let registration = &settings.registration;
        let mut trust = ServiceSettings::new();
        trust.tls_ca_file.clone_from(&settings.default.tls_ca_file);
        let mut target = Instance::new("localhost", port);
        // If callers dial another port, `secure` is about that one.
        let secure = registration.secure && registration.port.is_none_or(|listed| listed == port);
        (target.addresses, target.secure) = (LOOPBACK.into(), secure);
        let mut health = Self {
            transport: RegistryTransport::new(&trust, TIMEOUT, TIMEOUT)?,
            target,
            path: None,
            authorization: None,
            interval: registration.health_interval.max(MIN_POLL),
        };
        if let Some(url) = &registration.health_url {
            health.set_url(url).map_err(|cause| {
                Error::config(format!("the health URL is unusable: {cause:#}"))
                    .with_hint("give a path such as /health, or a whole URL")
            })?;
        }
        Ok(health)
    }

    fn set_url(&mut self, url: &str) -> Result<(), BoxError> {
        if !url.contains("://") {
            self.path = Some(format!("/{}", url.trim().trim_start_matches('/')).parse()?);
            return Ok(());
        }
        let url = url::parse(url)?;
        let address = Address::of(&url)?;
        self.target = Instance::parse(address.host, address.secure)?;
        self.target.port = address.port.unwrap_or(self.target.port);
        self.authorization = address.authorization();
        self.path = url.path_and_query().cloned();
        Ok(())
    }

    /// Checks for ever, and publishes each change of the result.
    pub(crate) async fn follow(&self, results: &watch::Sender<Option<bool>>) {
        loop {
            let result = timeout(TIMEOUT, self.check()).await;
            let result = result.unwrap_or_else(|_| Err("it did not answer in time".into()));
            let is_healthy = Some(result.is_ok());
            if results.send_if_modified(|last| std::mem::replace(last, is_healthy) != is_healthy)
                && let Err(cause) = result
            {
                let application = &self.target;
                tracing::warn!(%application, cause = format!("{cause:#}"), "gets no calls while its health check fails");
            }
            sleep(self.interval).await;
        }
    }

    async fn check(&self) -> Result<(), BoxError> {
        let Some(path) = &self.path else {
            let sockets = LOOPBACK.map(|ip| (ip, self.target.port).into());
            return Ok(TcpStream::connect(&sockets[..]).await.map(drop)?);
        };
        let mut request = Request::new(Body::empty());
        *request.uri_mut() = Uri::from(path.clone());
        let credentials = self.authorization.clone().map(|it| (http::header::AUTHORIZATION, it));
        request.headers_mut().extend(credentials);
        match self.transport.status_of(&self.target, request).await? {
            status if status.is_success() => Ok(()),
            status => Err(format!("it answered {status}").into()),
        }
    }
}
