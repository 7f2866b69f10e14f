//! Reaches instances through the egress proxy that the environment names.

use futures_util::future::try_join;
use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{HeaderValue, Request, Uri};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use riband_core::{FailureKind, Instance};

use super::{Failed, Stream};
use crate::error::root;
use crate::{Body, BoxError};

/// What `HTTP_PROXY`, `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY` say, if they are obeyed.
pub(super) struct Proxies(Option<Box<Matcher>>);

impl Proxies {
    pub(super) fn new(obeyed: bool) -> Self {
        Self(obeyed.then(|| Box::new(Matcher::from_env())))
    }

    pub(super) fn find(&self, instance: &Instance, secure: bool) -> Option<Intercept> {
        let matcher = self.0.as_ref()?;
        let scheme = if secure { "https" } else { "http" };
        matcher.intercept(&format!("{scheme}://{}", instance.authority()).parse().ok()?)
    }
}

/// Where the proxy listens.
pub(super) fn address(proxy: &Intercept) -> Result<Instance, Failed> {
    let url = proxy.uri();
    let unusable = || format!("the proxy {url} is unusable: only http and https proxies work");
    url.to_string().parse().map_err(|_| Failed::unsent(FailureKind::Local, unusable()))
}

/// Says that it was the proxy that failed, lest the instance be looked at in vain.
pub(super) fn blame(proxy: &Instance, failed: Failed) -> Failed {
    let named = |cause: BoxError| format!("the proxy {proxy}: {}", root(&*cause)).into();
    Failed { cause: failed.cause.map(named), ..failed }
}

/// What each plain request needs in order to be passed on by a proxy.
pub(super) struct Relay {
    origin: String,
    credentials: Option<HeaderValue>,
}

impl Relay {
    pub(super) fn new(proxy: &Intercept, instance: &Instance) -> Self {
        let authority = instance.authority();
        let origin = format!("http://{}", authority.strip_suffix(":80").unwrap_or(&authority));
        Self { origin, credentials: proxy.basic_auth().cloned() }
    }

    pub(super) fn address(&self, request: &mut Request<Body>) -> Result<(), Failed> {
        *request.uri_mut() = Uri::try_from(format!("{}{}", self.origin, request.uri()))
            .map_err(|cause| Failed::unsent(FailureKind::Caller, cause))?;
        if let Some(credentials) = &self.credentials {
            request.headers_mut().insert(PROXY_AUTHORIZATION, credentials.clone());
        }
        Ok(())
    }
}

/// Asks the proxy at the other end of `stream` for a tunnel to `instance`.
pub(super) async fn tunnel(
    stream: Stream,
    proxy: &Intercept,
    instance: &Instance,
) -> Result<Stream, Failed> {
    let connecting = async {
        let mut request = Request::connect(instance.authority()).header(HOST, instance.authority());
        if let Some(credentials) = proxy.basic_auth() {
            request = request.header(PROXY_AUTHORIZATION, credentials);
        }
        let (mut sender, driver) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        let asking = async {
            let response = sender.send_request(request.body(Body::empty())?).await?;
            if !response.status().is_success() {
                return Err(format!("CONNECT was answered with {}", response.status()).into());
            }
            Ok::<_, BoxError>(hyper::upgrade::on(response).await?)
        };
        let driving = async { Ok(driver.with_upgrades().await?) };
        let (tunnel, ()) = try_join(asking, driving).await?;
        Ok::<Stream, BoxError>(Box::new(TokioIo::new(tunnel)))
    };
    connecting.await.map_err(|cause| Failed::unsent(FailureKind::Connect, cause))
}
