//! Sends a span for each call and attempt to a collector, as OTLP/HTTP in its JSON encoding.

mod encode;
mod options;

use std::net::{SocketAddr, UdpSocket};
use std::time::Duration;

use hyper_util::client::proxy::matcher::Matcher;
use riband::header::CONTENT_TYPE;
use riband::settings::{Listen, Settings};
use riband::telemetry::{Detail, SpanData, Subscription, Telemetry};
use riband::{BoxError, Client};
use riband_core::text::without_brackets;
use tokio::sync::watch;

use options::ExportOptions;

use super::{Stage, sleep_unless_stopped};
use crate::failure::Failure;

const QUEUE_CAPACITY: usize = 16_384;
const POLL_INTERVAL: Duration = Duration::from_millis(200);
const BATCH_SPANS: usize = 1024;

pub(super) struct Exporter {
    events: Subscription,
    options: ExportOptions,
    /// Where the sidecar listens.
    own_address: Listen,
}

impl Exporter {
    /// `None` unless the settings or the environment ask for export.
    pub(super) fn new(settings: &Settings, telemetry: &Telemetry) -> Result<Option<Self>, Failure> {
        let options = ExportOptions::new(settings, &|name| std::env::var(name).ok())?;
        Ok(options.map(|options| Self {
            events: telemetry.subscribe(Detail::Calls, QUEUE_CAPACITY),
            options,
            own_address: settings.sidecar.listen.clone(),
        }))
    }

    /// Sets `telemetry` up to sample calls, and to give them the span ids that this exporter needs.
    pub(super) fn trace_with(&self, telemetry: Telemetry) -> Telemetry {
        let telemetry = telemetry.own_span_ids(self.options.sampler.ratio);
        if self.options.sampler.is_parent_based {
            telemetry
        } else {
            telemetry.ignore_parent_sampling()
        }
    }

    pub(super) async fn export(mut self, mut stage: watch::Receiver<Stage>) {
        let client = match self.client().await {
            Ok(client) => client,
            Err(cause) => return tracing::warn!("exporting no spans: {cause:#}"),
        };
        let (mut is_running, mut is_failing, mut warned_of_backlog) = (true, false, false);
        while is_running {
            is_running = sleep_unless_stopped(&mut stage, POLL_INTERVAL).await;
            while let Some(spans) = self.next_batch() {
                match self.send(&client, &spans).await {
                    Ok(()) => is_failing = false,
                    Err(cause) if !std::mem::replace(&mut is_failing, true) => {
                        tracing::warn!("spans are being lost: {cause:#}");
                    }
                    Err(_) => {}
                }
                if self.events.lost() > 0 && !std::mem::replace(&mut warned_of_backlog, true) {
                    tracing::warn!(
                        "spans are being lost: the collector does not keep up; lower the sample ratio"
                    );
                }
            }
        }
    }

    /// A client without telemetry, so that the export requests are not themselves traced.
    async fn client(&self) -> Result<Client, riband::Error> {
        let mut settings = Settings::default();
        let own = &mut settings.default;
        own.use_proxy = Some(!self.is_own_proxy().await);
        own.tls_ca_file.clone_from(&self.options.ca_file);
        let client = Client::new();
        client.reconfigure(settings)?;
        Ok(client)
    }

    /// Whether the environment's proxy for the collector is this sidecar, as it is where the
    /// application's `HTTP_PROXY` is set for a whole machine or pod.
    async fn is_own_proxy(&self) -> bool {
        let Listen::Tcp(own) = self.own_address else { return false };
        let url = self.options.url.parse().ok();
        let Some(proxy) = url.and_then(|url| Matcher::from_env().intercept(&url)) else {
            return false;
        };
        let host = without_brackets(proxy.uri().host().unwrap_or_default());
        // Only an address of this machine can be bound.
        let is_own = |address: SocketAddr| {
            address.ip() == own.ip()
                || (own.ip().is_unspecified() && UdpSocket::bind((address.ip(), 0)).is_ok())
        };
        proxy.uri().port_u16().unwrap_or(80) == own.port()
            && tokio::net::lookup_host((host, 0)).await.is_ok_and(|mut found| found.any(is_own))
    }

    fn next_batch(&mut self) -> Option<Vec<SpanData>> {
        let mut spans = Vec::new();
        while spans.len() < BATCH_SPANS
            && let Some(event) = self.events.try_recv()
        {
            spans.extend(event.spans());
        }
        (!spans.is_empty()).then_some(spans)
    }

    async fn send(&self, client: &Client, spans: &[SpanData]) -> Result<(), BoxError> {
        let ExportOptions { url, headers, timeout, resource, .. } = &self.options;
        let mut headers = headers.clone();
        headers.insert(CONTENT_TYPE, "application/json".try_into()?);
        let request = client.post(url).headers(headers).body(encode::request(resource, spans));
        // Spans carry their ids, so a batch that arrives twice does no harm.
        let status = request.idempotent(true).timeout(*timeout).send().await?.status();
        if status.is_success() {
            Ok(())
        } else {
            Err(format!("the collector answered {status}").into())
        }
    }
}
