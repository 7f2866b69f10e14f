//! The access log: a line for each call, with its attempts and its ids, and one for each request
//! that the sidecar rejects.

use std::fs::File;
use std::io::{self, Write};
use std::time::{Duration, SystemTime};

use riband::telemetry::queue::{self, Receiver, Sender};
use riband::telemetry::{CallRecord, Detail, Event, EventKind, Subscription, Telemetry};
use riband::{CallOutcome, StatusCode, Verdict};
use riband_core::grpc;
use riband_core::settings::{LogDestination, LogFormat, TelemetrySettings};
use tokio::sync::watch;

use super::call_view::{CallView, RejectedRequest, error_of, timestamp};
use super::{Stage, sleep_unless_stopped};
use crate::failure::Failure;
use crate::format::millis;

/// A queue of this size, emptied at every poll, keeps up with 600,000 calls a second.
const QUEUE_CAPACITY: usize = 32_768;
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const BATCH_BYTES: usize = 64 * 1024;

pub(super) struct AccessLog {
    events: Subscription,
    rejected: Receiver<RejectedRequest>,
    sender: Sender<RejectedRequest>,
    format: LogFormat,
    output: Box<dyn Write + Send>,
    /// How many of the calls that `events` has dropped are already noted in the log.
    reported_losses: u64,
}

impl AccessLog {
    pub(super) fn open(
        settings: &TelemetrySettings,
        telemetry: &Telemetry,
    ) -> Result<Option<Self>, Failure> {
        let output: Box<dyn Write + Send> = match &settings.access_log {
            LogDestination::Off => return Ok(None),
            LogDestination::Stdout => Box::new(io::stdout()),
            LogDestination::Stderr => Box::new(io::stderr()),
            LogDestination::File(path) => {
                let file = File::options().create(true).append(true).open(path);
                Box::new(file.map_err(|error| {
                    Failure::new(format!("the access log {path:?} cannot be opened: {error}"))
                })?)
            }
        };
        let events = telemetry.subscribe(Detail::Calls, QUEUE_CAPACITY);
        let (sender, rejected) = queue::new(QUEUE_CAPACITY);
        let format = settings.access_log_format;
        Ok(Some(Self { events, rejected, sender, format, output, reported_losses: 0 }))
    }

    pub(super) fn sender(&self) -> Sender<RejectedRequest> {
        self.sender.clone()
    }

    /// Writes lines until the sidecar stops. A run of write errors gets one warning.
    pub(super) async fn write(mut self, mut stage: watch::Receiver<Stage>) {
        let (mut is_running, mut is_failing) = (true, false);
        while is_running {
            is_running = sleep_unless_stopped(&mut stage, POLL_INTERVAL).await;
            match self.write_queued() {
                Ok(wrote) => is_failing &= !wrote,
                Err(error) if !std::mem::replace(&mut is_failing, true) => {
                    tracing::warn!("the access log cannot be written: {error}");
                }
                Err(_) => {}
            }
        }
    }

    /// Empties the queue, in writes of whole lines. Returns whether there were any.
    fn write_queued(&mut self) -> io::Result<bool> {
        let (mut lines, mut wrote) = (Vec::new(), false);
        loop {
            self.write_loss_notice(&mut lines)?;
            while lines.len() < BATCH_BYTES {
                let Some(event) = self.events.try_recv() else { break };
                let EventKind::CallEnded(call) = &event.kind else { continue };
                match self.format {
                    LogFormat::Text => write_text(&mut lines, &event, call)?,
                    LogFormat::Json => {
                        serde_json::to_writer(&mut lines, &CallView::new(&event, call))?;
                    }
                }
                lines.push(b'\n');
            }
            // Calls and rejections each get half of a batch, so a flood of one cannot starve the
            // other.
            while lines.len() < 2 * BATCH_BYTES {
                let Ok(request) = self.rejected.items.try_recv() else { break };
                match self.format {
                    LogFormat::Text => write!(lines, "{request}")?,
                    LogFormat::Json => serde_json::to_writer(&mut lines, request.view())?,
                }
                lines.push(b'\n');
            }
            if lines.is_empty() {
                return self.output.flush().map(|()| wrote);
            }
            self.output.write_all(&lines)?;
            lines.clear();
            wrote = true;
        }
    }

    /// Adds a line that says how many lines the full queues have dropped, if they dropped any.
    fn write_loss_notice(&mut self, lines: &mut Vec<u8>) -> io::Result<()> {
        let lost_calls = self.events.lost() - self.reported_losses;
        self.reported_losses += lost_calls;
        let lost = lost_calls + self.rejected.take_lost();
        if lost == 0 {
            return Ok(());
        }
        let time = timestamp(SystemTime::now());
        match self.format {
            LogFormat::Text => {
                writeln!(lines, "{time} (lost {lost} lines: the log is read too slowly)")
            }
            LogFormat::Json => writeln!(lines, r#"{{"time":"{time}","lost_lines":{lost}}}"#),
        }
    }
}

fn write_text(line: &mut Vec<u8>, event: &Event, call: &CallRecord) -> io::Result<()> {
    let status = call.status.as_ref().map_or("-", |status| status.as_str());
    write!(
        line,
        "{} {} {} {:?} {status}",
        timestamp(event.time),
        event.service,
        call.method,
        call.path
    )?;
    write!(line, " {:.1}ms stop={} attempts=[", millis(call.outcome.total), call.reason.name())?;
    for (index, attempt) in call.attempts.iter().enumerate() {
        let address = attempt.instance().authority();
        write!(line, "{}{}", if index > 0 { ", " } else { "" }, address.escape_debug())?;
        let status = attempt.status();
        for word in status.as_ref().map(StatusCode::as_str).into_iter().chain(error_of(attempt)) {
            write!(line, " {word}")?;
        }
        let hedge = if attempt.is_hedge() { " hedge" } else { "" };
        let unsent = if attempt.may_have_run() { "" } else { " unsent" };
        write!(line, " {:.1}ms{hedge}{unsent}", millis(attempt.total_duration()))?;
    }
    line.push(b']');
    if let Some(id) = call.trace_id {
        write!(line, " trace={id:032x}")?;
    }
    if let Some(id) = &call.request_id {
        write!(line, " request_id={id:?}")?;
    }
    write_outcome(line, &call.outcome)
}

/// The fields that only some calls have.
fn write_outcome(line: &mut Vec<u8>, outcome: &CallOutcome) -> io::Result<()> {
    if let Some(fault) = outcome.injected {
        write!(line, " injected=\"{fault}\"")?;
    }
    if let Some(code) = outcome.grpc_status {
        write!(line, " grpc={}", grpc::status_name(code))?;
    }
    if outcome.total > outcome.elapsed {
        write!(line, " head={:.1}ms", millis(outcome.elapsed))?;
    }
    if outcome.callers_time >= Duration::from_millis(1) {
        write!(line, " caller={:.1}ms", millis(outcome.callers_time))?;
    }
    // For a refused call, the stop reason already says who is to blame.
    let blame = outcome.blame.filter(|_| outcome.verdict != Verdict::Refused);
    blame.map_or(Ok(()), |party| write!(line, " blame={}", party.name()))
}
