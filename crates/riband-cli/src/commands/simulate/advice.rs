//! What to change. Each change that could matter is simulated on its own, and only one that is seen
//! to help is advised, with what it gains and what it costs.

use std::cmp::Reverse;
use std::path::Path;

use riband_sim::Run;

use super::edits::Edit;
use super::report::{Advice, Report, RunSummary};
use super::words::{number, percent};

/// One scenario before and after a change.
struct BeforeAfter<'a> {
    name: &'a str,
    before: &'a RunSummary,
    after: RunSummary,
}

impl BeforeAfter<'_> {
    /// How many failed or late calls the change saves. It is negative if it adds some, and 0 if
    /// chance could explain the difference.
    fn saved(&self) -> i64 {
        let (before, after) = (self.before.run.score.bad(), self.after.run.score.bad());
        // Counts of chance events differ by about their square root.
        let noise = 2.0 * ((before + after) as f64).sqrt();
        let difference = before.abs_diff(after) as f64;
        let is_real = difference > noise.max(before.min(after) as f64 / 5.0);
        if is_real { before as i64 - after as i64 } else { 0 }
    }

    fn bad_calls(&self, verb: &str) -> String {
        let [before, after] = [self.before, &self.after].map(|of| number(of.run.score.bad()));
        format!("In {}, failed or late calls {verb} from {before} to {after}.", self.name)
    }

    fn load_saved(&self) -> f64 {
        self.before.added_load - self.after.added_load.max(0.0)
    }
}

/// Advice for the edits that help, the most important first. `runs` has each edit's runs, and
/// `last_file` is the file that a new key should be added to.
pub(super) fn from_runs(
    edits: &[Edit],
    runs: &[Vec<Run>],
    report: &Report,
    last_file: Option<&Path>,
) -> Vec<Advice> {
    let advised = edits.iter().zip(runs).filter_map(|(edit, runs)| {
        let results = report.scenarios.iter().zip(runs).map(|(comparison, run)| BeforeAfter {
            name: &comparison.name,
            before: &comparison.yours,
            after: RunSummary::new(run, &comparison.scenario),
        });
        let Effects { sentences, stops_repeated_writes, saved } =
            Effects::of(&results.collect::<Vec<_>>(), edit.change.stops_repeated_writes())?;
        let lines: Vec<_> = edit.origins.iter().map(|it| it.location.to_string()).collect();
        let location = match lines.is_empty() {
            true => last_file.map(|file| format!("add it to {}", file.display())),
            false => Some(lines.join(" and ")),
        };
        let (change, why) = (edit.instruction.clone(), edit.change.why.clone());
        Some((saved, Advice { change, why, effects: sentences, stops_repeated_writes, location }))
    });
    let mut advised: Vec<_> = advised.collect();
    advised.sort_by_key(|(saved, advice)| Reverse((advice.stops_repeated_writes, *saved)));
    advised.into_iter().map(|(_, advice)| advice).collect()
}

struct Effects {
    sentences: Vec<String>,
    stops_repeated_writes: bool,
    saved: i64,
}

impl Effects {
    /// `None` if the change does not help on the whole.
    fn of(results: &[BeforeAfter<'_>], stops_repeated_writes: bool) -> Option<Self> {
        let writes_before: u64 = results.iter().map(|result| result.before.repeated_writes).sum();
        let writes_after: u64 = results.iter().map(|result| result.after.repeated_writes).sum();
        let saved: i64 = results.iter().map(BeforeAfter::saved).sum();
        let lighter = results.iter().max_by(|a, b| a.load_saved().total_cmp(&b.load_saved()));
        let lighter = lighter.filter(|result| result.load_saved() >= 0.1);
        let helps = saved > 0 || (saved == 0 && lighter.is_some());
        if !(stops_repeated_writes || helps) {
            return None;
        }

        let mut sentences = Vec::new();
        if stops_repeated_writes && writes_after < writes_before {
            let [before, after] = [writes_before, writes_after].map(number);
            sentences.push(format!("Repeated writes fall from {before} to {after}."));
        }
        let mut by_gain: Vec<_> = results.iter().collect();
        by_gain.sort_by_key(|result| Reverse(result.saved()));
        let gains = by_gain.iter().take(2).filter(|result| result.saved() > 0);
        sentences.extend(gains.map(|result| result.bad_calls("fall")));
        if let Some(BeforeAfter { name, before, after }) = lighter {
            let [before, after] = [before, after].map(|of| percent(of.added_load));
            sentences.push(format!("In {name}, added load falls from {before} to {after}."));
        }
        let cost = by_gain.last().filter(|result| result.saved() < 0);
        sentences.extend(cost.map(|result| result.bad_calls("rise")));
        Some(Self { sentences, stops_repeated_writes, saved })
    }
}
