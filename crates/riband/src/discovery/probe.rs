//! Active health checks.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use futures_util::StreamExt;
use http::header::HOST;
use http::{Request, StatusCode};
use riband_core::policy::{HealthCheckPolicy, HttpPolicy, Policy};
use riband_core::{Instance, Member, Service};
use tokio::time::{Instant, sleep, timeout_at};

use super::{BackgroundThread, Feed, Reports, Task};
use crate::transport::{Exchange, Transport};
use crate::{Body, clock};

/// The most probes of one service that are under way together.
const CONCURRENCY: usize = 64;

/// How a service's instances are probed: with the headers and the transport of its calls.
struct ProbeLoop {
    policy: HealthCheckPolicy,
    transport: Arc<Transport>,
}

/// Probes from a service's first use until this is dropped.
pub(crate) struct Prober {
    probe_loop: Arc<ProbeLoop>,
    background: Arc<BackgroundThread>,
    task: OnceLock<Task>,
}

impl ProbeLoop {
    /// Probes every instance once an interval, and one that joins in between at once.
    async fn run(&self, service: &Service, mut reports: Option<Reports>) {
        sleep(self.policy.delay).await;
        let mut has_warned = false;
        loop {
            let next_round = Instant::now() + self.policy.interval;
            // By instance. `None` stands for no response.
            let mut statuses = HashMap::default();
            loop {
                let mut due = service.members();
                due.retain(|member| !statuses.contains_key(&member.instance().to_string()));
                let probes = futures_util::stream::iter(due).map(|it| self.probe(service, it));
                statuses.extend(probes.buffer_unordered(CONCURRENCY).collect::<Vec<_>>().await);

                let answers: BTreeSet<_> = statuses.values().copied().collect();
                let none_passed = !answers.is_empty() && !answers.contains(&Some(StatusCode::OK));
                if none_passed && !has_warned {
                    self.warn(service, &answers);
                }
                has_warned = none_passed;

                let news = timeout_at(next_round, Reports::next_of(&mut reports)).await;
                if news.is_err() || Instant::now() >= next_round {
                    break;
                }
            }
        }
    }

    /// When every instance is out of service, calls go to all of them, so the checks do nothing.
    fn warn(&self, service: &Service, answers: &BTreeSet<Option<StatusCode>>) {
        let is_wrong_path = answers.contains(&Some(StatusCode::NOT_FOUND));
        let advice = if is_wrong_path {
            "; `health-check.path` must be the whole path, with any context path or base path"
        } else {
            ""
        };
        let answers =
            answers.iter().map(|it| it.as_ref().map_or("no response", StatusCode::as_str));
        tracing::warn!(
            service = service.name().as_str(),
            "every instance fails its health check at {} ({}), so the checks have no effect{advice}",
            self.policy.path.path(),
            answers.collect::<Vec<_>>().join(", "),
        );
    }

    async fn probe(&self, service: &Service, member: Arc<Member>) -> (String, Option<StatusCode>) {
        let instance = member.instance();
        let status = self.send(&service.policy().http, instance);
        let status = clock::timeout_at(clock::now() + self.policy.timeout, status).await.flatten();
        tracing::trace!(service = service.name().as_str(), %instance, ?status, "probed");
        service.set_probe_result(&member, status == Some(StatusCode::OK), clock::now());
        (instance.to_string(), status)
    }

    /// Sends one probe, on a connection of its own.
    async fn send(&self, http: &HttpPolicy, instance: &Instance) -> Option<StatusCode> {
        let mut target = instance.clone();
        target.port = self.policy.port.unwrap_or(target.port);
        let mut request = Request::new(Body::empty());
        *request.uri_mut() = self.policy.path.clone().into();
        *request.headers_mut() = http.headers.clone();
        let host = http.host.clone().unwrap_or_else(|| HttpPolicy::host_of(&target));
        request.headers_mut().insert(HOST, host);
        let exchange = Exchange {
            instance: &target,
            pool: &Arc::default(),
            secure: target.secure,
            connect_timeout: None,
            read_timeout: None,
            body_timeout: None,
            new_connection: true,
            began: clock::now(),
            sent: &AtomicBool::new(false),
        };
        Some(self.transport.send(&exchange, &mut request).await.ok()?.status())
    }
}

impl Prober {
    /// The prober of a service with this policy, unless it has no health checks.
    pub(crate) fn new(
        policy: &Policy,
        transport: &Arc<Transport>,
        background: &Arc<BackgroundThread>,
    ) -> Option<Self> {
        let probe_loop =
            ProbeLoop { policy: policy.health_check.clone()?, transport: transport.clone() };
        Some(Self {
            probe_loop: Arc::new(probe_loop),
            background: background.clone(),
            task: OnceLock::new(),
        })
    }

    #[inline]
    pub(crate) fn start(&self, service: &Arc<Service>, feed: Option<&Feed>) {
        self.task.get_or_init(|| {
            let (probe_loop, service) = (self.probe_loop.clone(), service.clone());
            let reports = feed.map(Feed::reports);
            self.background.spawn(async move { probe_loop.run(&service, reports).await })
        });
    }

    /// Stops for good, and returns whether it had started.
    pub(crate) fn stop(&self) -> bool {
        self.task.get().inspect(|task| task.stop()).is_some()
    }

    /// Puts back the instances that failed their last probe, now that none will follow.
    pub(crate) fn clear_results(&self, service: Arc<Service>) {
        // On the probes' own thread, this comes after any result that was being reported.
        let clear = async move {
            for member in service.members() {
                service.set_probe_result(&member, true, clock::now());
            }
        };
        self.background.spawn(clear).detach();
    }
}
