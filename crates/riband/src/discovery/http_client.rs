//! An HTTP client for registries. It uses the transport directly, with no balancer, budget or breaker.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HOST};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use riband_core::policy::{Timeout, TransportPolicy, timeout};
use riband_core::settings::{DiscoverySettings, Protocol, ServerUrl, ServiceSettings};
use riband_core::{FailureKind, Instance};
use serde::Deserialize;

use crate::body::decode;
use crate::transport::{Exchange, Failed, Pool, Transport};
use crate::{Body, BoxError, Error, clock, url};

/// The longest reply that is read: that of about 200,000 Eureka instances.
pub(crate) const MAX_REPLY: usize = 256 << 20;
/// How many read timeouts a reply may take in all, however steadily it trickles.
const WHOLE_REPLY: u32 = 8;

/// The transport with fixed timeouts.
pub(crate) struct RegistryTransport {
    transport: Transport,
    connect_timeout: Timeout,
    read_timeout: Timeout,
}

impl RegistryTransport {
    pub(crate) fn new(
        settings: &ServiceSettings,
        connect_timeout: Duration,
        read_timeout: Duration,
    ) -> Result<Self, Error> {
        Ok(Self {
            transport: Transport::new(
                &TransportPolicy::new(settings)?,
                [&Default::default(); 2],
                None,
            )?,
            connect_timeout: timeout(connect_timeout),
            read_timeout: timeout(read_timeout),
        })
    }

    /// Sends `request` on a connection of its own.
    pub(crate) async fn status_of(
        &self,
        instance: &Instance,
        request: Request<Body>,
    ) -> Result<StatusCode, BoxError> {
        let sent = self.send(instance, &Arc::default(), request, Duration::ZERO, true).await;
        Ok(sent.map_err(describe)?.status())
    }

    async fn send(
        &self,
        instance: &Instance,
        pool: &Arc<Pool>,
        mut request: Request<Body>,
        wait: Duration,
        new_connection: bool,
    ) -> Result<Response<Body>, Failed> {
        if let Ok(host) = HeaderValue::try_from(instance.authority()) {
            request.headers_mut().entry(HOST).or_insert(host);
        }
        let exchange = Exchange {
            instance,
            pool,
            secure: instance.secure,
            connect_timeout: self.connect_timeout,
            read_timeout: self.read_timeout.map(|timeout| timeout.saturating_add(wait)),
            body_timeout: None,
            new_connection,
            began: clock::now(),
            sent: &AtomicBool::new(false),
        };
        self.transport.send(&exchange, &mut { request }).await
    }
}

fn describe(Failed { failure, cause }: Failed) -> BoxError {
    match cause {
        Some(cause) => format!("{} ({})", failure.kind, crate::error::root_cause(&*cause)).into(),
        None => failure.kind.to_string().into(),
    }
}

/// A request to a registry. All are safe to repeat.
#[derive(Clone)]
pub(crate) struct RegistryRequest {
    method: Method,
    /// The path and query, which follow the path of the server's URL.
    target: String,
    headers: HeaderMap,
    body: Bytes,
    wait: Duration,
}

impl RegistryRequest {
    pub(crate) fn new(method: Method, path: impl Into<String>) -> Self {
        let (headers, body) = (HeaderMap::new(), Bytes::new());
        Self { method, target: path.into(), headers, body, wait: Duration::ZERO }
            .header(ACCEPT, HeaderValue::from_static("application/json"))
    }

    pub(crate) fn get(path: impl Into<String>) -> Self {
        Self::new(Method::GET, path)
    }

    pub(crate) fn query(mut self, key: &str, value: &str) -> Self {
        let separator = if self.target.contains('?') { "&" } else { "?" };
        self.target.extend([separator, key, "=", &escape(value)]);
        self
    }

    pub(crate) fn header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.headers.insert(name, value);
        self
    }

    pub(crate) fn secret(self, name: HeaderName, value: &str) -> Result<Self, BoxError> {
        let unsendable = |_| "the token holds characters that a header cannot carry";
        let mut value = HeaderValue::try_from(value.trim()).map_err(unsendable)?;
        value.set_sensitive(true);
        Ok(self.header(name, value))
    }

    pub(crate) fn json(self, value: &serde_json::Value) -> Self {
        self.body("application/json", value.to_string())
    }

    pub(crate) fn form(self, fields: &[(&str, &str)]) -> Self {
        self.encoded_form(serde_urlencoded::to_string(fields).expect("pairs of strings are a form"))
    }

    pub(crate) fn encoded_form(self, text: String) -> Self {
        self.body("application/x-www-form-urlencoded", text)
    }

    /// Asks for the compressions that this build can decode.
    pub(crate) fn compressed(mut self) -> Self {
        self.headers.extend(decode::accept_encoding(&self.headers));
        self
    }

    /// Marks it as a long poll, which the server may hold for `wait` on top of the read timeout.
    pub(crate) fn waiting(mut self, wait: Duration) -> Self {
        self.wait = wait;
        self
    }

    fn body(mut self, content_type: &'static str, text: String) -> Self {
        self.body = text.into();
        self.header(CONTENT_TYPE, HeaderValue::from_static(content_type))
    }

    fn to_http(&self, url: &ServerUrl) -> Result<Request<Body>, BoxError> {
        let mut request = Request::new(Body::from(self.body.clone()));
        *request.method_mut() = self.method.clone();
        *request.uri_mut() = format!("{}{}", url.path, self.target).parse()?;
        *request.headers_mut() = self.headers.clone();
        if let Some((user, password)) =
            url.credentials.as_ref().and_then(|it| it.expose().split_once(':'))
        {
            let credentials = url::basic_auth(user.as_bytes(), password.as_bytes());
            request.headers_mut().entry(AUTHORIZATION).or_insert(credentials);
        }
        Ok(request)
    }
}

/// A registry's whole reply.
pub(crate) struct RegistryResponse {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
}

impl RegistryResponse {
    pub(crate) async fn read(mut response: Response<Body>) -> Result<Self, BoxError> {
        decode::apply(&mut response);
        let (head, body) = response.into_parts();
        let body = Limited::new(body, MAX_REPLY).collect().await?.to_bytes();
        Ok(Self { status: head.status, headers: head.headers, body })
    }

    pub(crate) fn success(&self) -> Result<(), BoxError> {
        if self.status.is_success() {
            return Ok(());
        }
        let text = one_line(&String::from_utf8_lossy(&self.body[..self.body.len().min(1024)]));
        let is_page = text.starts_with('<') || text.is_empty();
        let detail = if is_page { String::new() } else { format!(": {text}") };
        let advice = match self.status.as_u16() {
            401 | 403 => " (check the credentials and what they may do)",
            404 => " (check the URL's path)",
            _ => "",
        };
        Err(format!("it answered {}{advice}{detail}", self.status).into())
    }

    pub(crate) fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T, BoxError> {
        self.success()?;
        parse(&self.body)
    }
}

pub(crate) fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, BoxError> {
    serde_json::from_slice(json)
        .map_err(|error| one_line(&format!("its reply is not the JSON expected: {error}")).into())
}

/// The servers of one registry. The one that last answered is asked first.
pub(crate) struct Servers {
    transport: RegistryTransport,
    servers: Vec<(ServerUrl, Arc<Pool>)>,
    current: AtomicUsize,
}

impl Servers {
    /// `key` is the setting that gives the URLs.
    pub(crate) fn new(
        urls: &[ServerUrl],
        key: &str,
        discovery: &DiscoverySettings,
    ) -> Result<Self, Error> {
        if urls.is_empty() {
            return Err(Error::config("the registry has no URL").with_hint(format!("set `{key}`")));
        }
        // With HTTP/1.1 each watch has its own connection, so a dead one stalls only that watch.
        let mut settings = ServiceSettings::new().protocol(Protocol::Http1);
        settings.tls_ca_file.clone_from(&discovery.tls_ca_file);
        settings.tls_cert_file.clone_from(&discovery.tls_cert_file);
        settings.tls_key_file.clone_from(&discovery.tls_key_file);
        Ok(Self {
            transport: RegistryTransport::new(
                &settings,
                discovery.connect_timeout,
                discovery.read_timeout,
            )?,
            servers: urls.iter().map(|url| (url.clone(), Arc::default())).collect(),
            current: AtomicUsize::new(0),
        })
    }

    pub(crate) fn first(&self) -> &Instance {
        &self.servers[0].0.server
    }

    /// The URLs, without their credentials.
    pub(crate) fn scope(&self) -> String {
        self.servers.iter().map(|(url, _)| url.to_string()).collect::<Vec<_>>().join(",")
    }

    /// Asks one server after another, until `read` accepts an answer.
    pub(crate) async fn send<T>(
        &self,
        request: &RegistryRequest,
        read: impl Fn(RegistryResponse) -> Result<T, BoxError>,
    ) -> Result<T, BoxError> {
        let first = self.current.load(Ordering::Relaxed);
        let mut causes = Vec::new();
        for index in (first..self.servers.len()).chain(0..first) {
            match self.fetch(index, request).await.and_then(&read) {
                Ok(found) => {
                    self.current.store(index, Ordering::Relaxed);
                    return Ok(found);
                }
                Err(cause) => causes.push(format!("{}: {cause:#}", self.servers[index].0)),
            }
        }
        Err(causes.join("; ").into())
    }

    /// Asks the first server, and returns at the head of its response.
    pub(crate) async fn stream(
        &self,
        request: &RegistryRequest,
    ) -> Result<Response<Body>, BoxError> {
        self.open(0, request)
            .await
            .map_err(|cause| format!("{}: {cause:#}", self.servers[0].0).into())
    }

    async fn fetch(
        &self,
        index: usize,
        request: &RegistryRequest,
    ) -> Result<RegistryResponse, BoxError> {
        let response = self.open(index, request).await?;
        let timeout =
            self.transport.read_timeout.unwrap_or(Duration::MAX).saturating_mul(WHOLE_REPLY);
        let read = tokio::time::timeout(timeout, RegistryResponse::read(response)).await;
        read.map_err(|_| "its reply takes too long")?
    }

    async fn open(
        &self,
        index: usize,
        request: &RegistryRequest,
    ) -> Result<Response<Body>, BoxError> {
        let (url, pool) = &self.servers[index];
        let send = |http, fresh| self.transport.send(&url.server, pool, http, request.wait, fresh);
        let sent = match send(request.to_http(url)?, false).await {
            // The server may only have closed an idle connection.
            Err(failed) if failed.failure.kind == FailureKind::ConnectionLost => {
                send(request.to_http(url)?, true).await
            }
            sent => sent,
        };
        sent.map_err(describe)
    }
}

/// `text` as one segment of a path, or one value of a query.
pub(crate) fn escape(text: &str) -> String {
    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b':');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// A registry's text, made fit for a log or a terminal.
pub(crate) fn one_line(text: &str) -> String {
    text.trim().chars().take(240).map(|it| if it.is_control() { ' ' } else { it }).collect()
}
