//! Breaks one instance after another, and calls the service with and without riband.

use std::io::Write;
use std::time::{Duration, Instant};

use riband::settings::RuleKind;
use riband::{Attempt, Client, ServiceSettings};
use riband_fleet::{Fleet, Reply};
use tokio::task::JoinSet;

use super::{URL, greet};
use crate::failure::Failure;

/// The calls that each client makes during each fault, and the time between them.
const CALLS: usize = 30;
const PACE: Duration = Duration::from_millis(20);
/// The most retried calls that are shown for one fault.
const SHOWN: usize = 3;

/// Something that goes wrong with an instance.
#[derive(Debug, Clone, Copy)]
pub(super) enum Fault {
    Killed,
    Hangs,
    Unavailable,
}

impl Fault {
    /// One for each instance, in the fleet's order.
    pub(super) const ALL: [Self; 3] = [Self::Killed, Self::Hangs, Self::Unavailable];

    pub(super) fn strike(self, instance: &riband_fleet::Instance) {
        match self {
            Self::Killed => instance.kill(),
            Self::Hangs => instance.always(Reply::hang()),
            Self::Unavailable => instance.always(Reply::status(503)),
        }
    }

    pub(super) fn heal(self, instance: &riband_fleet::Instance) -> std::io::Result<()> {
        greet(instance);
        if matches!(self, Self::Killed) { instance.restart() } else { Ok(()) }
    }

    pub(super) fn describe(self) -> &'static str {
        match self {
            Self::Killed => "is killed",
            Self::Hangs => "hangs",
            Self::Unavailable => "answers 503",
        }
    }
}

struct Call {
    number: usize,
    attempts: Vec<Attempt>,
    took: Duration,
    succeeded: bool,
}

pub(super) async fn play(
    fleet: &Fleet,
    riband: &Client,
    out: &mut impl Write,
) -> Result<(), Failure> {
    let plain = plain_client(riband)?;
    let (mut all_without, mut all_with) = (0, 0);
    for (fault, instance) in Fault::ALL.into_iter().zip(fleet.iter()) {
        writeln!(out, "\n{} {}", instance.name(), fault.describe())?;
        fault.strike(instance);
        let (without, with) = tokio::join!(make_calls(&plain), make_calls(riband));
        fault.heal(instance)?;

        let retried: Vec<_> = with.iter().filter(|call| call.attempts.len() > 1).collect();
        for call in retried.iter().take(SHOWN) {
            let (number, millis) = (call.number, call.took.as_millis());
            writeln!(out, "  call {number:>2}: {} ({millis} ms)", story(fleet, &call.attempts))?;
        }
        if retried.len() > SHOWN {
            writeln!(out, "  and {} more that were retried", retried.len() - SHOWN)?;
        }
        let (without, with) = (successes(&without), successes(&with));
        writeln!(
            out,
            "  succeeded: {without} of {CALLS} without riband, {with} of {CALLS} with it"
        )?;
        all_without += without;
        all_with += with;
    }
    let all = CALLS * Fault::ALL.len();
    writeln!(
        out,
        "\nWithout riband (instances in turn, no retries): {all_without} of {all} calls succeeded"
    )?;
    writeln!(
        out,
        "With riband:                                    {all_with} of {all} calls succeeded"
    )?;
    Ok(())
}

/// What a client without riband does: the same instances and timeouts, and nothing more.
fn plain_client(riband: &Client) -> Result<Client, riband::Error> {
    let plain = ServiceSettings::new()
        .rule(RuleKind::RoundRobin)
        .retry_enabled(false)
        .ejection(false)
        .breaker(false);
    Client::builder().settings((*riband.settings()).clone()).service(super::SERVICE, plain).build()
}

async fn make_calls(client: &Client) -> Vec<Call> {
    let mut running = JoinSet::new();
    for number in 1..=CALLS {
        let request = client.get(URL);
        running.spawn(async move {
            let began = Instant::now();
            let (attempts, succeeded) = match request.send().await {
                Ok(response) => (response.attempts().to_vec(), response.status().is_success()),
                Err(error) => (error.attempts().to_vec(), false),
            };
            Call { number, attempts, took: began.elapsed(), succeeded }
        });
        tokio::time::sleep(PACE).await;
    }
    let mut calls = running.join_all().await;
    calls.sort_by_key(|call| call.number);
    calls
}

fn successes(calls: &[Call]) -> usize {
    calls.iter().filter(|call| call.succeeded).count()
}

/// `B read timeout -> C 200`
fn story(fleet: &Fleet, attempts: &[Attempt]) -> String {
    let step = |attempt: &Attempt| {
        let instance = fleet.iter().find(|it| it.address().port() == attempt.instance().port);
        format!("{} {}", instance.map_or("?", |instance| instance.name()), attempt.outcome())
    };
    attempts.iter().map(step).collect::<Vec<_>>().join(" -> ")
}
