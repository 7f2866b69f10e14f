//! Breaks one instance after another, and calls the service with and without riband.

use std::io::Write;
use std::time::{Duration, Instant};

use riband::settings::RuleKind;
use riband::{Attempt, Client, ServiceSettings};
use riband_fleet::Fleet;
use tokio::task::JoinSet;

use super::URL;
use super::faults::Fault;
use crate::failure::Failure;

/// The calls that each client makes during each fault, and the time between them.
const CALLS: usize = 30;
const CALL_INTERVAL: Duration = Duration::from_millis(20);
/// The most retried calls that are shown for one fault.
const MAX_SHOWN: usize = 3;

struct Call {
    number: usize,
    attempts: Vec<Attempt>,
    took: Duration,
    succeeded: bool,
}

pub(super) async fn run(
    fleet: &Fleet,
    riband: &Client,
    out: &mut impl Write,
) -> Result<(), Failure> {
    let plain = plain_client(riband)?;
    let (mut all_without, mut all_with) = (0, 0);
    for (fault, instance) in Fault::ALL.into_iter().zip(fleet.iter()) {
        writeln!(out, "\n{} {}", instance.name(), fault.describe())?;
        fault.inject(instance);
        let (without, with) = tokio::join!(make_calls(&plain), make_calls(riband));
        fault.clear(instance)?;

        let retried: Vec<_> = with.iter().filter(|call| call.attempts.len() > 1).collect();
        for call in retried.iter().take(MAX_SHOWN) {
            let (number, millis) = (call.number, call.took.as_millis());
            writeln!(
                out,
                "  call {number:>2}: {} ({millis} ms)",
                describe_attempts(fleet, &call.attempts)
            )?;
        }
        if retried.len() > MAX_SHOWN {
            writeln!(out, "  and {} more that were retried", retried.len() - MAX_SHOWN)?;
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
        tokio::time::sleep(CALL_INTERVAL).await;
    }
    let mut calls = running.join_all().await;
    calls.sort_by_key(|call| call.number);
    calls
}

fn successes(calls: &[Call]) -> usize {
    calls.iter().filter(|call| call.succeeded).count()
}

/// `B read timeout -> C 200`
fn describe_attempts(fleet: &Fleet, attempts: &[Attempt]) -> String {
    let step = |attempt: &Attempt| {
        let instance = fleet.iter().find(|it| it.address().port() == attempt.instance().port);
        format!("{} {}", instance.map_or("?", |instance| instance.name()), attempt.outcome())
    };
    attempts.iter().map(step).collect::<Vec<_>>().join(" -> ")
}
