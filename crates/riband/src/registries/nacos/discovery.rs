//! Each service is polled over HTTP.

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use riband_config::nacos_api::{is_missing_path, is_refusal};
use riband_core::settings::DiscoverySettings;
use serde::Deserialize;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::session::Session;
use crate::discovery::http_client::RegistryResponse;
use crate::discovery::{Discovery, MIN_POLL, SourceSpec, Updates};
use crate::{BoxError, Error};

/// Between polls that are further apart than this, Nacos could restart unnoticed.
const SHORTEST_RESTART: Duration = Duration::from_secs(15);
/// Long enough for clients to reconnect to a restarted server and register again.
const GRACE: Duration = Duration::from_secs(60);
/// How long the names are cached for finding a service's spelling.
const NAMES_FRESH: Duration = Duration::from_secs(5);
const PAGE_SIZE: usize = 1000;
const MAX_PAGES: usize = 100;

struct Nacos {
    session: Session,
    names: Mutex<Option<(Instant, Vec<String>)>>,
}

#[derive(Deserialize)]
struct V1Names {
    doms: Vec<String>,
}

pub(crate) fn source(settings: &DiscoverySettings) -> Result<SourceSpec, Error> {
    let session = Session::new(settings)?;
    let namespace = settings.nacos.namespace.as_deref().unwrap_or_default();
    let scope = format!("{} {namespace} {}", session.servers.scope(), settings.nacos.group);
    let backend = Arc::new(Nacos { session, names: Mutex::new(None) });
    Ok(SourceSpec { label: "nacos", grace: GRACE, scope, backend })
}

impl Nacos {
    /// Whether a service that has just lost its last instance did so on a server that has not
    /// restarted. Nacos leaves out an instance that was taken offline, as it does one that it has
    /// forgotten, but only a restart interrupts the polls and loses the service's name too.
    async fn has_emptied(&self, name: &str, last_listed: Instant) -> bool {
        last_listed.elapsed() < SHORTEST_RESTART
            && match self.names().await {
                Ok(Some(names)) => names.iter().any(|listed| listed == name),
                Ok(None) => true,
                Err(_) => false,
            }
    }

    /// Nacos tells spellings apart, so a name that it does not know may be there in another.
    async fn other_spelling(&self, name: &str) -> Option<String> {
        let mut names = self.names.lock().await;
        if names.as_ref().is_none_or(|(at, _)| at.elapsed() > NAMES_FRESH) {
            *names = Some((Instant::now(), self.names().await.ok().flatten().unwrap_or_default()));
        }
        let is_other = |listed: &&String| listed.eq_ignore_ascii_case(name) && *listed != name;
        names.as_ref()?.1.iter().find(is_other).cloned()
    }
}

impl Discovery for Nacos {
    async fn watch(&self, name: &str, updates: &Updates) -> Result<(), BoxError> {
        let mut name = name.to_owned();
        // A failure ends this watch, so the server has answered every poll since.
        let mut last_listed = None;
        loop {
            let (mut entries, suggested) = self.session.list(&name).await?;
            if entries.is_empty()
                && let Some(other) = self.other_spelling(&name).await
            {
                (entries, _) = self.session.list(&other).await?;
                name = if entries.is_empty() { name } else { other };
            }
            let has_emptied = match last_listed.filter(|_| entries.is_empty()) {
                Some(last_listed) => self.has_emptied(&name, last_listed).await,
                None => false,
            };
            last_listed = (!entries.is_empty()).then(Instant::now);
            updates.entries_with(entries, Duration::ZERO, &|_| has_emptied);
            let pause = self.session.settings.poll_interval.unwrap_or(suggested);
            tokio::time::sleep(pause.max(MIN_POLL)).await;
        }
    }

    /// From Nacos 3 on, only administrators can list services.
    async fn names(&self) -> Result<Option<Vec<String>>, BoxError> {
        let read = |response: &RegistryResponse| {
            let is_offered = !is_missing_path(response.status) && !is_refusal(response.status);
            is_offered.then(|| response.json::<V1Names>()).transpose()
        };
        let request = self.session.request(Method::GET, "/v1/ns/service/list");
        let request = request.query("pageSize", &PAGE_SIZE.to_string());
        let mut names = Vec::new();
        for number in 1..=MAX_PAGES {
            let page =
                self.session.send(request.clone().query("pageNo", &number.to_string()), read);
            let Some(V1Names { doms }) = page.await? else { return Ok(None) };
            names.extend(doms);
            if names.len() < number * PAGE_SIZE {
                break;
            }
        }
        Ok(Some(names))
    }
}
