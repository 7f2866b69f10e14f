//! Runs several sets of settings through every scenario, on all cores.

use std::num::NonZero;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use riband_core::settings::ServiceSettings;
use riband_sim::scenario::{Scenario, Script};
use riband_sim::{Run, Simulator};

use crate::failure::Failure;

/// Each run keeps a record of every call. Fewer threads are used if they would hold more calls than
/// this.
const CALLS_IN_MEMORY: f64 = 20e6;

/// For each of `all_settings`, its run of each scenario. All settings get the same calls and
/// faults.
pub(super) fn run(
    all_settings: &[ServiceSettings],
    scenarios: &[Scenario],
    seed: u64,
) -> Result<Vec<Vec<Run>>, Failure> {
    let simulators: Vec<_> =
        all_settings.iter().map(Simulator::new).collect::<Result<_, _>>().map_err(Failure::new)?;
    let runs = vec![OnceLock::new(); simulators.len() * scenarios.len()];
    let progress = progress_bar(runs.len());
    let next = AtomicUsize::new(0);
    let work = || {
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(simulator) = simulators.get(index / scenarios.len()) else { break };
            let script = Script::new(&scenarios[index % scenarios.len()], seed);
            runs[index].get_or_init(|| simulator.run(&script));
            progress.inc(1);
        }
    };
    std::thread::scope(|scope| (0..threads(scenarios)).for_each(|_| _ = scope.spawn(work)));

    let mut runs = runs.into_iter().filter_map(OnceLock::into_inner);
    Ok(simulators.iter().map(|_| runs.by_ref().take(scenarios.len()).collect()).collect())
}

fn threads(scenarios: &[Scenario]) -> usize {
    let calls = scenarios.iter().map(|scenario| scenario.rate * scenario.duration.as_secs_f64());
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    ((CALLS_IN_MEMORY / calls.fold(1.0, f64::max)) as usize).clamp(1, cores)
}

/// The bar shows only on a terminal, and is cleared at the end.
fn progress_bar(runs: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("Simulating {bar:30} {pos} of {len} runs, {eta} left");
    let bar = ProgressBar::new(runs as u64).with_finish(ProgressFinish::AndClear);
    bar.set_style(style.expect("a valid template"));
    bar.enable_steady_tick(Duration::from_millis(500));
    bar
}
