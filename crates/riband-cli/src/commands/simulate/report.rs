//! The results. They serialise to the `--json` output, and the text and the HTML page are made from
//! them.

use std::collections::BTreeMap;

use riband_sim::Run;
use riband_sim::scenario::Scenario;
use serde::Serialize;

use super::words;
use crate::format::millis;

#[derive(Serialize)]
pub(super) struct Report {
    pub(super) service: String,
    pub(super) seed: u64,
    pub(super) compared_with: String,
    #[serde(skip)]
    pub(super) compared_with_defaults: bool,
    pub(super) scenarios: Vec<Comparison>,
    pub(super) advice: Vec<Advice>,
    pub(super) breaches: Vec<String>,
}

/// One scenario, with the runs of the user's settings and of those they are compared with.
#[derive(Serialize)]
pub(super) struct Comparison {
    pub(super) name: String,
    pub(super) description: String,
    instances: usize,
    rate: f64,
    latency_ms: f64,
    duration_ms: f64,
    give_up_ms: f64,
    pub(super) yours: RunSummary,
    pub(super) other: RunSummary,
    #[serde(skip)]
    pub(super) scenario: Scenario,
}

#[derive(Serialize)]
pub(super) struct RunSummary {
    pub(super) calls: u64,
    pub(super) failed: u64,
    pub(super) late: u64,
    p50_ms: f64,
    pub(super) p99_ms: f64,
    /// The requests that reached instances beyond one for each call, as a share of the calls.
    pub(super) added_load: f64,
    pub(super) repeated_writes: u64,
    /// `None` if no fault ends, or if calls are still bad at the end.
    pub(super) recovery_ms: Option<f64>,
    /// `None` if no fault ends.
    pub(super) recovered: Option<bool>,
    retries: u64,
    hedges: u64,
    failures_by_reason: BTreeMap<&'static str, u64>,
    #[serde(skip)]
    pub(super) run: Run,
}

#[derive(Serialize)]
pub(super) struct Advice {
    /// What to do, with the user's own spelling of the keys.
    pub(super) change: String,
    pub(super) why: String,
    pub(super) effects: Vec<String>,
    pub(super) stops_repeated_writes: bool,
    /// The file and line of each key to edit, or the file to add a key to. JSON leaves it
    /// out, as it can differ between machines.
    #[serde(skip)]
    pub(super) location: Option<String>,
}

/// A figure of both runs, as the text and the page show it.
pub(super) struct Cell {
    pub(super) yours: String,
    /// `None` if it reads the same.
    pub(super) other: Option<String>,
    pub(super) difference: Difference,
}

/// How the user's figure compares, once chance is allowed for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Difference {
    Better,
    Similar,
    Worse,
}

pub(super) const COLUMNS: [&str; 6] =
    ["Failed", "Late", "p99", "Added load", "Repeated writes", "Recovery"];

pub(super) const GLOSSARY: &str = "A failed call got no 200 before its caller gave up. A late \
    call succeeded, but took over ten times the usual time. p99 is the time within which 99% of \
    calls ended. Added load is requests beyond one a call. A repeated write is a POST that an \
    instance began on more than once. Recovery runs from the end of the fault until under 5% of \
    calls fail or are late.";

impl Report {
    pub(super) fn new(
        service: &str,
        seed: u64,
        compared_with: &str,
        scenarios: &[Scenario],
        yours: &[Run],
        other: &[Run],
    ) -> Self {
        let compare = |((scenario, yours), other): ((&Scenario, _), _)| Comparison {
            name: words::printable(&scenario.name),
            description: words::printable(&scenario.description),
            instances: scenario.instances,
            rate: scenario.rate,
            latency_ms: millis(scenario.routes[0].median),
            duration_ms: millis(scenario.duration),
            give_up_ms: millis(scenario.give_up),
            yours: RunSummary::new(yours, scenario),
            other: RunSummary::new(other, scenario),
            scenario: scenario.clone(),
        };
        Self {
            service: service.to_owned(),
            seed,
            compared_with: words::printable(compared_with),
            compared_with_defaults: false,
            scenarios: scenarios.iter().zip(yours).zip(other).map(compare).collect(),
            advice: Vec::new(),
            breaches: Vec::new(),
        }
    }

    /// Whether the comparison has anything to show.
    pub(super) fn differs(&self) -> bool {
        self.scenarios.iter().any(|comparison| comparison.yours.run != comparison.other.run)
    }

    /// What the figures are compared with, in full.
    pub(super) fn other_in_full(&self) -> String {
        let rest = if self.compared_with_defaults { " with your timeouts" } else { "" };
        format!("{}{rest}", self.compared_with)
    }

    /// The fleet and its load, if all scenarios have the same.
    pub(super) fn common_fleet(&self) -> Option<String> {
        let mut fleets = self.scenarios.iter().map(|comparison| words::fleet(&comparison.scenario));
        let first = fleets.next()?;
        fleets.all(|fleet| fleet == first).then_some(first)
    }

    /// The sum of a figure over the user's runs, and over the others.
    pub(super) fn totals(&self, figure: fn(&RunSummary) -> u64) -> (u64, u64) {
        let all = || self.scenarios.iter();
        (
            all().map(|comparison| figure(&comparison.yours)).sum(),
            all().map(|comparison| figure(&comparison.other)).sum(),
        )
    }
}

impl Comparison {
    /// One cell for each of the [`COLUMNS`].
    pub(super) fn cells(&self) -> [Cell; 6] {
        let few_calls = (self.yours.calls as f64 / 1000.0).max(5.0);
        let count = |figure: fn(&RunSummary) -> u64, noise| {
            self.cell(|of| figure(of) as f64, |of| words::number(figure(of)), noise)
        };
        let recovery = |of: &RunSummary| of.recovery_ms.unwrap_or(self.duration_ms);
        [
            count(|of| of.failed, few_calls),
            count(|of| of.late, few_calls),
            self.cell(|of| of.p99_ms, |of| words::millis(of.p99_ms), self.latency_ms),
            self.cell(|of| of.added_load, |of| words::percent(of.added_load), 0.02),
            count(|of| of.repeated_writes, 0.0),
            self.cell(recovery, RunSummary::recovery_in_words, self.duration_ms / 20.0),
        ]
    }

    fn cell(
        &self,
        value: impl Fn(&RunSummary) -> f64,
        show: impl Fn(&RunSummary) -> String,
        noise: f64,
    ) -> Cell {
        let exceeds = |more, less| value(more) - value(less) > noise.max(value(less).abs() / 5.0);
        let difference =
            match (exceeds(&self.yours, &self.other), exceeds(&self.other, &self.yours)) {
                (true, _) => Difference::Worse,
                (_, true) => Difference::Better,
                _ => Difference::Similar,
            };
        let (yours, other) = (show(&self.yours), show(&self.other));
        Cell { other: (other != yours).then_some(other), yours, difference }
    }
}

impl RunSummary {
    pub(super) fn new(run: &Run, scenario: &Scenario) -> Self {
        let score = &run.score;
        let added_load = if score.calls == 0 { 0.0 } else { score.attempts_per_call - 1.0 };
        Self {
            calls: score.calls,
            failed: score.failed,
            late: score.late,
            p50_ms: millis(score.p50),
            p99_ms: millis(score.p99),
            added_load: (added_load * 1e4).round() / 1e4 + 0.0,
            repeated_writes: score.repeated_writes,
            recovery_ms: score.recovery.map(millis),
            recovered: scenario.healed_at().map(|_| score.recovery.is_some()),
            retries: run.retries,
            hedges: run.hedges,
            failures_by_reason: run.failures.iter().map(|(why, n)| (why.name(), *n)).collect(),
            run: run.clone(),
        }
    }

    pub(super) fn recovery_in_words(&self) -> String {
        match (self.recovery_ms, self.recovered) {
            (Some(0.0), _) => "at once".to_owned(),
            (Some(millis), _) => words::millis(millis),
            (None, Some(_)) => "not yet".to_owned(),
            (None, None) => "-".to_owned(),
        }
    }
}
