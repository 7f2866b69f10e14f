//! The gauntlet's report.

use anyhow::Result;
use riband_sim::scenario::{Group, Scenario};

use super::Contestant::{self, NginxPlain};
use super::results::{Figures, Results, names_in};
use super::simulated;
use super::targets::{self, Target};
use crate::report::{Section, hardware, misses, row, table, verdict, whole};

pub fn sections(results: &Results) -> Result<Vec<Section>> {
    let (no_harm, simulated) = (no_harm(results), simulated::comparison(results)?);
    let targets = under_faults(results);
    let verdicts = [
        misses(&targets, "targets under faults"),
        misses(&no_harm, "checks for no harm"),
        misses(&simulated, "comparisons of the simulator with real sockets"),
    ];
    Ok(vec![
        ("gauntlet-run", provenance(results)),
        ("gauntlet-some-bad", bad_calls(results, Group::SomeBad)),
        ("gauntlet-field", bad_calls(results, Group::Field)),
        ("gauntlet-all-bad", all_bad(results)),
        ("gauntlet-targets", targets),
        ("gauntlet-no-harm", no_harm),
        ("gauntlet-simulated", simulated),
        ("gauntlet-summary", summary(results)),
        ("gauntlet-misses", verdicts.join("\n")),
    ])
}

/// Each contestant's bad calls, summed over each kind of scenario.
fn summary(results: &Results) -> String {
    let some_bad = names_in(Group::SomeBad);
    let columns = [
        ("Some instances are bad", some_bad.clone(), Figures::bad as fn(&Figures) -> f64),
        ("POSTs that ran twice there", some_bad, |mean| mean.repeated_writes),
        ("In the field", names_in(Group::Field), Figures::bad),
        ("Overload", vec!["overload".to_owned()], Figures::bad),
    ];
    let mut rows = vec![row(["Contestant"], columns.iter().map(|(title, ..)| (*title).to_owned()))];
    for contestant in entrants(Group::SomeBad) {
        let sums = columns.iter().map(|(_, scenarios, figure)| {
            results.sum(scenarios, contestant, *figure).map(whole).unwrap_or_default()
        });
        rows.push(row([contestant.title()], sums));
    }
    table(1, &rows)
}

fn entrants(group: Group) -> impl Iterator<Item = Contestant> {
    let scenarios: Vec<_> = Scenario::all_built_in().filter(|it| it.group == group).collect();
    Contestant::all().filter(move |contestant| scenarios.iter().any(|it| contestant.enters(it)))
}

fn head(group: Group) -> Vec<String> {
    row(["Scenario"], entrants(group).map(|contestant| contestant.title().to_owned()))
}

fn provenance(results: &Results) -> String {
    let runs = results.counted().count();
    let starved = results.counted().filter(|run| run.starved).count();
    let seeds = &results.seeds;
    format!(
        "Means over the seeds {seeds:?}, on {}: {runs} runs, {starved} of them starved.\n",
        hardware()
    )
}

fn bad_calls(results: &Results, group: Group) -> String {
    let scenarios = names_in(group);
    let sums = |title: &str, scenarios: &[String], figure| {
        let sum =
            |contestant| results.sum(scenarios, contestant, figure).map(whole).unwrap_or_default();
        row([title], entrants(group).map(sum))
    };
    let mut rows = vec![head(group)];
    rows.extend(scenarios.chunks(1).map(|one| sums(&one[0], one, Figures::bad)));
    rows.push(sums("**Bad calls in all**", &scenarios, Figures::bad));
    rows.push(sums("POSTs that ran twice", &scenarios, |mean| mean.repeated_writes));
    table(1, &rows)
}

fn all_bad(results: &Results) -> String {
    let mut rows = vec![head(Group::AllBad)];
    for scenario in names_in(Group::AllBad) {
        let mut add = |what: &str, show: fn(Figures) -> String| {
            let cell =
                |contestant| results.mean(&scenario, contestant).map(show).unwrap_or_default();
            rows.push(row([&format!("{scenario}: {what}")], entrants(Group::AllBad).map(cell)));
        };
        add("bad calls", |mean| whole(mean.bad()));
        add("attempts per call", |mean| format!("{:.2}", mean.attempts_per_call));
    }
    table(1, &rows)
}

fn no_harm(results: &Results) -> String {
    let titles = ["Failures", "nginx's", "p99 ms", "nginx's", "Added work", "Target"];
    let mut rows = vec![row(["Scenario", "Contestant"], titles.map(str::to_owned))];
    for scenario in names_in(Group::NoHarm) {
        for riband in Contestant::RIBANDS {
            let means = results.mean(&scenario, riband).zip(results.mean(&scenario, NginxPlain));
            let figures = means.map(|(own, plain)| {
                let added = (own.work_ms_per_success / plain.work_ms_per_success - 1.0) * 100.0;
                let [a, b, c, d] = [own.failed, plain.failed, own.p99_ms, plain.p99_ms].map(whole);
                [a, b, c, d, format!("{added:+.1}%")]
            });
            let outcome = outcome(&targets::no_harm(results, &scenario, riband));
            let cells = figures.unwrap_or_default().into_iter().chain([outcome]);
            rows.push(row([&scenario, riband.title()], cells));
        }
    }
    table(2, &rows)
}

fn outcome(targets: &[Target]) -> String {
    let missed = targets.iter().filter(|target| target.holds() == Some(false));
    let missed: Vec<_> = missed.map(|target| target.claim.as_str()).collect();
    if missed.is_empty() {
        return verdict(targets[0].holds()).to_owned();
    }
    format!("{}: {}", verdict(Some(false)), missed.join(", "))
}

fn under_faults(results: &Results) -> String {
    let show = |figure: Option<f64>| match figure {
        Some(small) if small > 0.0 && small < 10.0 => format!("{small:.2}"),
        other => other.map(whole).unwrap_or_default(),
    };
    let mut rows = vec![row(["Contestant", "Target", "Measured", "At most", "Verdict"], [])];
    for target in targets::under_faults(results) {
        let cells = [show(target.figure), show(target.limit), verdict(target.holds()).to_owned()];
        rows.push(row([target.contestant.title(), &target.claim], cells));
    }
    table(2, &rows)
}
