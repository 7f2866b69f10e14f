//! The admin port's HTTP server. No request to it changes anything.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{
    ALLOW, CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, HOST, REFERRER_POLICY,
    X_CONTENT_TYPE_OPTIONS,
};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use riband::Client;
use riband::telemetry::Metrics;
use riband_config::{Origins, Report};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::MissedTickBehavior;

use super::history::History;
use super::recorder::Recorder;
use super::samples::TICK;
use super::status::Status;
use super::{Stage, THEME};
use crate::hosts;

const MAX_CONNECTIONS: usize = 128;
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);
/// The longest life of a connection, so that a client which has stopped reading does not keep it
/// for ever.
const MAX_CONNECTION_AGE: Duration = Duration::from_secs(300);

const CSP: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";
const TEXT: &str = "text/plain; charset=utf-8";
const CSS: &str = "text/css; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 10] = [
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/theme.css", CSS, THEME),
    ("/page.css", CSS, include_str!("page/page.css")),
    ("/page.js", SCRIPT, include_str!("page/page.js")),
    ("/service.js", SCRIPT, include_str!("page/service.js")),
    ("/list.js", SCRIPT, include_str!("page/list.js")),
    ("/instances.js", SCRIPT, include_str!("page/instances.js")),
    ("/calls.js", SCRIPT, include_str!("page/calls.js")),
    ("/draw.js", SCRIPT, include_str!("page/draw.js")),
    ("/icon.svg", "image/svg+xml", include_str!("page/icon.svg")),
];

type AdminResponse = Response<Full<Bytes>>;

pub(super) struct AdminServer {
    pub(super) client: Client,
    pub(super) metrics: Metrics,
    pub(super) recorder: Recorder,
    pub(super) history: Mutex<History>,
    pub(super) stage: watch::Receiver<Stage>,
}

impl AdminServer {
    pub(super) async fn serve(self: Arc<Self>, listener: std::net::TcpListener) {
        let listener = TcpListener::from_std(listener).expect("the runtime has I/O enabled");
        let mut stage = self.stage.clone();
        tokio::select! {
            _ = stage.wait_for(|stage| *stage == Stage::Stopped) => {}
            () = self.sample_history() => {}
            () = self.accept(listener) => {}
        }
    }

    async fn sample_history(&self) {
        let mut ticks = tokio::time::interval_at((Instant::now() + TICK).into(), TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        loop {
            ticks.tick().await;
            self.history.lock().sample(&self.client.status(), &self.recorder);
            self.recorder.forget_abandoned(Instant::now());
        }
    }

    async fn accept(self: &Arc<Self>, listener: TcpListener) {
        let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(permit) = permits.clone().acquire_owned().await {
            let Ok((stream, _)) = listener.accept().await else {
                // Most likely the process is out of file descriptors.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let admin = self.clone();
            tokio::spawn(async move {
                admin.serve_connection(stream).await;
                drop(permit);
            });
        }
    }

    async fn serve_connection(&self, stream: TcpStream) {
        let service =
            service_fn(|request| std::future::ready(Ok::<_, Infallible>(self.route(&request))));
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).max_buf_size(64 * 1024);
        let mut connection =
            std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
        if tokio::time::timeout(MAX_CONNECTION_AGE, connection.as_mut()).await.is_err() {
            connection.as_mut().graceful_shutdown();
            tokio::time::timeout(IDLE_TIMEOUT, connection).await.ok();
        }
    }

    fn route<B>(&self, request: &Request<B>) -> AdminResponse {
        let host = request.headers().get(HOST).map(HeaderValue::as_bytes);
        if host.is_some_and(|host| {
            !is_allowed_host(host, &self.client.settings().sidecar.allowed_hosts)
        }) {
            let text = "the admin port does not answer to this Host; use an IP address or \
                localhost, or list the name in riband.sidecar.allowed-hosts\n";
            return response(StatusCode::FORBIDDEN, TEXT, text);
        }
        if !matches!(*request.method(), Method::GET | Method::HEAD) {
            let mut refusal =
                response(StatusCode::METHOD_NOT_ALLOWED, TEXT, "the admin port is read-only\n");
            refusal.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
            return refusal;
        }
        match request.uri().path() {
            "/healthz" => response(StatusCode::OK, TEXT, "ok\n"),
            "/readyz" => match self.why_not_ready() {
                None => response(StatusCode::OK, TEXT, "ready\n"),
                Some(why) => response(StatusCode::SERVICE_UNAVAILABLE, TEXT, format!("{why}\n")),
            },
            "/metrics" => {
                self.metrics.set_gauges(&self.client);
                let format = "text/plain; version=0.0.4; charset=utf-8";
                response(StatusCode::OK, format, self.recorder.scrape())
            }
            "/status.json" => {
                let only = request.uri().query().and_then(|query| query.strip_prefix("detail="));
                let status =
                    Status::new(&self.client, &self.history.lock(), only, self.why_not_ready());
                json(serde_json::to_vec(&status))
            }
            "/config.json" => match Report::new(&self.client.settings(), &Origins::default()) {
                Ok(report) => json(serde_json::to_vec_pretty(&report.to_json())),
                Err(invalid) => {
                    response(StatusCode::INTERNAL_SERVER_ERROR, TEXT, invalid.to_string())
                }
            },
            path => match FILES.iter().find(|(known, ..)| *known == path) {
                Some((_, kind, text)) => response(StatusCode::OK, kind, *text),
                None => response(
                    StatusCode::NOT_FOUND,
                    TEXT,
                    "not found; try /, /metrics, /status.json, /config.json, /healthz or /readyz\n",
                ),
            },
        }
    }

    fn why_not_ready(&self) -> Option<&'static str> {
        if *self.stage.borrow() != Stage::Serving {
            return Some("shutting down");
        }
        (!self.client.is_ready()).then_some("waiting for the first list of instances")
    }
}

/// Guards against DNS rebinding: `Host` must be an IP address, `localhost` or one of the `allowed`
/// names.
fn is_allowed_host(host: &[u8], allowed: &[String]) -> bool {
    let Some(host) = str::from_utf8(host).ok().and_then(hosts::host_in) else { return false };
    hosts::address_of(host).is_some() || hosts::is_trusted_name(host, allowed)
}

fn json(body: serde_json::Result<Vec<u8>>) -> AdminResponse {
    response(StatusCode::OK, "application/json", body.expect("every key is text"))
}

fn response(
    status: StatusCode,
    content_type: &'static str,
    body: impl Into<Bytes>,
) -> AdminResponse {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    for (name, value) in [
        (CONTENT_TYPE, content_type),
        (CONTENT_SECURITY_POLICY, CSP),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
        (CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
