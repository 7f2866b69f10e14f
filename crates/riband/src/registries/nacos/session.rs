//! Sends requests to Nacos in whichever API version it has, and logs in when one is refused.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::Method;
use http::header::AUTHORIZATION;
use riband_config::nacos_api::{self, is_missing_path, is_refusal};
use riband_core::settings::{DiscoverySettings, NacosSettings, Secret};
use serde::Deserialize;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::discovery::http_client::{RegistryRequest, RegistryResponse, Servers};
use crate::{BoxError, Error};

pub(super) const DEFAULT_CLUSTER: &str = "DEFAULT";

/// The shortest time between logins, so that many refused watches make one.
const LOGIN_PAUSE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Api {
    /// Until Nacos 3.1.
    V1,
    /// From Nacos 3.0.
    V3,
}

pub(crate) struct Session {
    pub(crate) servers: Servers,
    pub(crate) settings: NacosSettings,
    speaks_v3: AtomicBool,
    /// When the last login was, and its token or why it failed.
    login: Mutex<Option<(Instant, Result<Secret, String>)>>,
}

/// What every v3 reply is wrapped in.
#[derive(Deserialize)]
pub(crate) struct Envelope<T> {
    pub(crate) code: i64,
    message: Option<String>,
    data: Option<T>,
}

impl<T> Envelope<T> {
    pub(crate) fn into_data(self) -> Result<Option<T>, BoxError> {
        let message = crate::discovery::http_client::one_line(&self.message.unwrap_or_default());
        match self.code {
            0 => Ok(self.data),
            code => Err(format!("it answered code {code}: {message}").into()),
        }
    }
}

/// Notes whether any server lacks a path. That fails the one server, so the next is still asked.
#[derive(Default)]
struct MissingPath(AtomicBool);

impl MissingPath {
    fn check(&self, response: &RegistryResponse) -> Result<(), BoxError> {
        if !is_missing_path(response.status) {
            return Ok(());
        }
        self.0.store(true, Ordering::Relaxed);
        response.success()
    }

    /// Returns `first` unless it failed and a server lacked its path.
    async fn or_else<T>(
        &self,
        first: Result<T, BoxError>,
        second: impl Future<Output = Result<T, BoxError>>,
    ) -> Result<T, BoxError> {
        match first {
            Err(_) if self.0.load(Ordering::Relaxed) => second.await,
            first => first,
        }
    }
}

impl Session {
    pub(crate) fn new(settings: &DiscoverySettings) -> Result<Self, Error> {
        let mut urls = settings.nacos.urls.clone();
        for url in urls.iter_mut().filter(|url| url.path.is_empty()) {
            "/nacos".clone_into(&mut url.path);
        }
        Ok(Self {
            servers: Servers::new(&urls, "spring.cloud.nacos.discovery.server-addr", settings)?,
            settings: settings.nacos.clone(),
            speaks_v3: AtomicBool::new(false),
            login: Mutex::new(None),
        })
    }

    /// The cluster that this application is in.
    pub(super) fn cluster(&self) -> &str {
        self.settings.cluster.as_deref().unwrap_or(DEFAULT_CLUSTER)
    }

    /// A request within the namespace and group.
    pub(crate) fn request(&self, method: Method, path: &str) -> RegistryRequest {
        let request = RegistryRequest::new(method, path).query("groupName", &self.settings.group);
        self.settings.namespace.iter().fold(request, |request, id| request.query("namespaceId", id))
    }

    /// Asks in the API that last worked and, if that fails and a server lacks it, in the other.
    pub(crate) async fn call<T>(
        &self,
        request: impl Fn(Api) -> RegistryRequest,
        read: impl Fn(Api, &RegistryResponse) -> Result<T, BoxError>,
    ) -> Result<T, BoxError> {
        let v3_first = self.speaks_v3.load(Ordering::Relaxed);
        let (first, second) = if v3_first { (Api::V3, Api::V1) } else { (Api::V1, Api::V3) };
        let missing = MissingPath::default();
        let found =
            self.send(request(first), |it| missing.check(it).and_then(|()| read(first, it))).await;
        let in_the_other = async {
            let found = self.send(request(second), |response| read(second, response)).await?;
            self.speaks_v3.store(second == Api::V3, Ordering::Relaxed);
            Ok(found)
        };
        missing.or_else(found, in_the_other).await
    }

    /// It logs in only once refused: many files name a user to a server that has no logins.
    pub(super) async fn send<T>(
        &self,
        request: RegistryRequest,
        read: impl Fn(&RegistryResponse) -> Result<T, BoxError>,
    ) -> Result<T, BoxError> {
        let token = self.login.lock().await.as_ref().and_then(|(_, token)| token.clone().ok());
        let unless_refused = |response: RegistryResponse| {
            let may_log_in = is_refusal(response.status) && self.settings.username.is_some();
            (!may_log_in).then(|| read(&response)).transpose()
        };
        let first = token.iter().try_fold(request.clone(), with_token)?;
        if let Some(found) = self.servers.send(&first, unless_refused).await? {
            return Ok(found);
        }
        let second = with_token(request, &self.new_token().await?)?;
        self.servers.send(&second, |response| read(&response)).await
    }

    async fn new_token(&self) -> Result<Secret, BoxError> {
        let mut login = self.login.lock().await;
        let token = match &*login {
            Some((at, token)) if at.elapsed() < LOGIN_PAUSE => token.clone(),
            _ => {
                let token = self.log_in().await;
                login.insert((Instant::now(), token)).1.clone()
            }
        };
        Ok(token?)
    }

    async fn log_in(&self) -> Result<Secret, String> {
        let user = self.settings.username.as_deref().unwrap_or_default();
        let password = self.settings.password.as_ref().map_or("", Secret::expose);
        let post = |path, form| async move {
            let request = RegistryRequest::new(Method::POST, path).encoded_form(form);
            let missing = MissingPath::default();
            let read = |response: RegistryResponse| {
                missing.check(&response).and_then(|()| response.success())?;
                Ok(Some(response.body.to_vec()))
            };
            let body = self.servers.send(&request, read).await;
            missing.or_else(body, async { Ok(None) }).await.map_err(|cause| format!("{cause:#}"))
        };
        nacos_api::log_in(user, password, post).await
    }
}

fn with_token(request: RegistryRequest, token: &Secret) -> Result<RegistryRequest, BoxError> {
    request.secret(AUTHORIZATION, &format!("Bearer {}", token.expose()))
}
