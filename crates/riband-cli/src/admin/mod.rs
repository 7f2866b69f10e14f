//! The sidecar's monitoring: the admin port, the access log and trace export.
//!
//! All of it runs on threads of its own and reads bounded queues, so none of it can slow a call.

mod access_log;
mod call_view;
mod failed_calls;
mod health;
mod histogram;
mod history;
mod instance_history;
#[cfg(feature = "otlp")]
mod otlp;
mod recorder;
mod rejections;
mod samples;
mod server;
mod status;

use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use riband::Client;
use riband::settings::Settings;
use riband::telemetry::{Metrics, Telemetry};
use tokio::sync::watch;

use access_log::AccessLog;
pub(crate) use call_view::RejectedRequest;
use history::History;
use recorder::Recorder;
pub(crate) use rejections::RejectionReporter;
use server::AdminServer;

use crate::failure::Failure;

/// The colours and type that the status page and the simulator's report share.
pub(crate) const THEME: &str = include_str!("page/theme.css");

/// The most instances of one service that get a metrics label of their own.
const INSTANCE_LABELS: usize = 256;
/// How long the access log and the exporter get to flush their queues at exit.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);

/// How far the sidecar is in its shutdown.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stage {
    Serving,
    Draining,
    Stopped,
}

/// The monitoring that the settings ask for. Its port is bound and its log file is open, but its
/// threads have not started, because they need the client that is built with its `Telemetry`.
pub(crate) struct Monitor {
    telemetry: Telemetry,
    port: Option<AdminPort>,
    access_log: Option<AccessLog>,
    #[cfg(feature = "otlp")]
    exporter: Option<otlp::Exporter>,
}

struct AdminPort {
    listener: TcpListener,
    metrics: Metrics,
    history: History,
    recorder: Recorder,
}

/// A [`Monitor`] whose threads have started. Dropping it flushes their queues and stops them.
pub(crate) struct RunningMonitor {
    address: Option<SocketAddr>,
    stage: watch::Sender<Stage>,
    /// Disconnects once every thread has ended.
    finished: mpsc::Receiver<()>,
}

impl Monitor {
    pub(crate) fn new(settings: &Settings) -> Result<Self, Failure> {
        let mut telemetry = Telemetry::new();
        let port = settings.sidecar.admin.map(|at| AdminPort::bind(at, &telemetry)).transpose()?;
        if let Some(port) = &port {
            telemetry = telemetry.metrics(port.metrics.clone());
        }
        if cfg!(not(feature = "otlp")) && settings.telemetry.otlp_endpoint.is_some() {
            let cause = Failure::new("an OTLP endpoint is set, but this riband cannot export");
            return Err(cause.hint("build it with the `otlp` feature"));
        }
        #[cfg(feature = "otlp")]
        let exporter = otlp::Exporter::new(settings, &telemetry)?;
        #[cfg(feature = "otlp")]
        if let Some(exporter) = &exporter {
            telemetry = exporter.trace_with(telemetry);
        }
        Ok(Self {
            access_log: AccessLog::open(&settings.telemetry, &telemetry)?,
            #[cfg(feature = "otlp")]
            exporter,
            telemetry,
            port,
        })
    }

    /// The telemetry to build the client with.
    pub(crate) fn telemetry(&self) -> Telemetry {
        self.telemetry.clone()
    }

    /// Where the sidecar reports the requests that it rejects. `None` if nothing would read them.
    pub(crate) fn rejections(&self) -> Option<RejectionReporter> {
        let recorder = self.port.as_ref().map(|port| port.recorder.clone());
        let page = self.port.as_ref().map(|port| port.history.sender());
        let log = self.access_log.as_ref().map(AccessLog::sender);
        RejectionReporter::new(recorder, page.into_iter().chain(log).collect())
    }

    pub(crate) fn start(self, client: &Client) -> Result<RunningMonitor, Failure> {
        let (stage, stages) = watch::channel(Stage::Serving);
        let (running, finished) = mpsc::channel();
        let address = self.port.as_ref().map(|port| port.listener.local_addr()).transpose()?;
        if let Some(AdminPort { listener, metrics, history, recorder }) = self.port {
            let (client, history, stage) = (client.clone(), history.into(), stages.clone());
            let admin = AdminServer { client, metrics, recorder, history, stage };
            spawn("riband-admin", &running, Arc::new(admin).serve(listener))?;
        }
        if let Some(log) = self.access_log {
            spawn("riband-log", &running, log.write(stages.clone()))?;
        }
        #[cfg(feature = "otlp")]
        if let Some(exporter) = self.exporter {
            spawn("riband-otlp", &running, exporter.export(stages))?;
        }
        Ok(RunningMonitor { address, stage, finished })
    }
}

impl AdminPort {
    fn bind(address: SocketAddr, telemetry: &Telemetry) -> Result<Self, Failure> {
        let listener = TcpListener::bind(address).map_err(|error| {
            Failure::new(format!("the admin port cannot listen on {address}: {error}"))
                .hint("choose another address with --admin")
        })?;
        listener.set_nonblocking(true)?;
        let recorder = Recorder::default();
        let metrics = Metrics::new().recorder(recorder.clone()).instance_labels(INSTANCE_LABELS);
        let history = History::new(telemetry);
        Ok(Self { listener, metrics, history, recorder })
    }
}

impl RunningMonitor {
    /// Where the admin port listens, if there is one.
    pub(crate) fn address(&self) -> Option<SocketAddr> {
        self.address
    }

    /// Makes `/readyz` answer 503 from now on.
    pub(crate) fn drain(&self) {
        self.stage.send_replace(Stage::Draining);
    }
}

impl Drop for RunningMonitor {
    fn drop(&mut self) {
        self.stage.send_replace(Stage::Stopped);
        // A log that nobody reads must not keep the process alive.
        self.finished.recv_timeout(FLUSH_TIMEOUT).ok();
    }
}

/// Runs `job` on a thread and a runtime of its own, where it is free to block.
fn spawn(
    name: &str,
    running: &mpsc::Sender<()>,
    job: impl Future<Output = ()> + Send + 'static,
) -> std::io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let running = running.clone();
    std::thread::Builder::new().name(name.to_owned()).spawn(move || {
        runtime.block_on(job);
        drop(running);
    })?;
    Ok(())
}

/// Sleeps for `pause`, and returns `false` early if the sidecar stops.
///
/// The queues are polled at intervals, because waking a thread for each event would cost a call
/// more than queueing the event does.
async fn sleep_unless_stopped(stage: &mut watch::Receiver<Stage>, pause: Duration) -> bool {
    tokio::time::timeout(pause, stage.wait_for(|stage| *stage == Stage::Stopped)).await.is_err()
}
