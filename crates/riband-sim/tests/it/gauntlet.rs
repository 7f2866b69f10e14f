//! Guards the engine's results in each built-in scenario on its own.

use std::time::Duration;

use riband_core::settings::{RuleKind, ServiceSettings};
use riband_sim::Simulator;
use riband_sim::scenario::{Group, Scenario, Score, Script, Timeouts};

pub(crate) fn defaults() -> ServiceSettings {
    Timeouts::Read.settings()
}

pub(crate) fn least_in_flight() -> ServiceSettings {
    without_cleverness(defaults())
}

pub(crate) fn without_cleverness(settings: ServiceSettings) -> ServiceSettings {
    settings.rule(RuleKind::LeastActive).ejection(false).overload_control(false)
}

pub(crate) fn score(settings: &ServiceSettings, script: &Script) -> Score {
    let score = Simulator::new(settings).unwrap().run(script).score;
    assert_eq!(score.repeated_writes, 0, "{}", script.scenario().name);
    score
}

fn built_in(name: &str) -> Script {
    Script::new(&Scenario::built_in(&name.replace('_', "-")).unwrap(), 1)
}

/// The score of the defaults, with the timeouts that the benchmarks set for `script`.
pub(crate) fn ours(script: &Script, hedge: bool) -> Score {
    score(&script.scenario().timeouts.settings().hedge(hedge), script)
}

/// Checks that the defaults, hedged or not, do about as well as least-in-flight or better.
pub(crate) fn assert_no_harm(script: &Script) {
    let plain = score(&without_cleverness(script.scenario().timeouts.settings()), script);
    for (hedge, most_work) in [(false, 1.02), (true, 1.06)] {
        let ours = ours(script, hedge);
        let case = format!("{}, hedge {hedge}", script.scenario().name);
        assert!(ours.failed <= plain.failed * 3 / 2 + 2, "{case}: {} failed", ours.failed);
        assert!(
            ours.p99 <= plain.p99.mul_f64(1.25),
            "{case}: {:?} against {:?}",
            ours.p99,
            plain.p99
        );
        let served = |score: &Score| (score.calls - score.failed) as f64;
        let work = |score: &Score| score.work_per_call.as_secs_f64() / served(score);
        assert!(work(&ours) <= work(&plain) * most_work, "{case}: {:?}", ours.work_per_call);
    }
}

/// Makes a test for each scenario, which is handed to `$check` with any further arguments.
macro_rules! each {
    ($module:ident, $check:ident: $($name:ident $(($($argument:expr),*))?),* $(,)?) => {
        mod $module {
            pub(super) const NAMES: &[&str] = &[$(stringify!($name)),*];
            $(
                #[test]
                fn $name() {
                    super::$check(&super::built_in(stringify!($name)) $($(, $argument)*)?);
                }
            )*
        }
    };
}

fn assert_few_bad(script: &Script, most: u64, most_hedged: u64) {
    let bad = [false, true].map(|hedge| ours(script, hedge).bad());
    assert!(bad[0] <= most && bad[1] <= most_hedged, "{bad:?}");
}

fn assert_prompt_recovery(script: &Script) {
    for hedge in [false, true] {
        let score = ours(script, hedge);
        let case = format!("hedge {hedge}: {} bad, recovery {:?}", score.bad(), score.recovery);
        assert!(score.bad() <= 2100 && score.attempts_per_call <= 1.03, "{case}");
        assert!(score.recovery.unwrap() <= Duration::from_millis(200), "{case}");
    }
}

// The most bad calls by default, and with hedging.
each!(callers_hardly_notice, assert_few_bad:
    crash(2, 2),
    rolling(2, 2),
    most_down(2, 2),
    hang(6, 2),
    slow(11, 3),
    fast_503(2, 2),
    flaky(3, 3),
    pauses(22, 5),
    many_clients(28, 6),
    stragglers(185, 28),
    wrong_answers(15, 15),
    impatient_hang(5, 3),
    cut_bodies(12, 12),
    slow_bodies(11, 11),
    streams(8, 4),
    writes_only(15, 15),
    word_paths(10, 10),
);

each!(trouble_everywhere_ends_with_its_cause, assert_prompt_recovery:
    overload,
    impatient_overload,
    deadline_overload,
    outage,
);

each!(cleverness_does_no_harm, assert_no_harm:
    healthy,
    mixed_routes,
    all_slower,
    bursts,
    long_polls,
    cold_start,
    cache_misses,
    flaky_needed,
    broken_route,
    honest_404s,
    hasty_callers,
    even_streams,
    early_heads,
    hasty_cold_start,
    hasty_bursts,
    jitter,
    wide_latency,
);

#[test]
fn every_built_in_scenario_has_its_guard() {
    for scenario in Scenario::all_built_in() {
        let guarded = match scenario.group {
            Group::SomeBad | Group::Field => callers_hardly_notice::NAMES,
            Group::AllBad => trouble_everywhere_ends_with_its_cause::NAMES,
            Group::NoHarm => cleverness_does_no_harm::NAMES,
        };
        assert!(guarded.contains(&&*scenario.name.replace('-', "_")), "{}", scenario.name);
    }
}

#[test]
fn jitter_starves_no_instance() {
    let score = ours(&built_in("jitter"), false);
    assert!(score.batches == 20 && score.uneven_batches <= 1, "{}", score.uneven_batches);
}

#[test]
fn hedging_saves_four_in_five_late_calls_where_latency_is_merely_wide() {
    let scenario = Scenario::built_in("wide-latency").unwrap();
    let scripts = [1, 2, 3].map(|seed| Script::new(&scenario, seed));
    let [plain, hedged] =
        [false, true].map(|hedge| scripts.iter().map(|it| ours(it, hedge).bad()).sum::<u64>());
    assert!(hedged * 5 <= plain, "{hedged} against {plain}");
}

#[test]
fn a_seed_fixes_the_whole_run() {
    let script = Script::new(&Scenario::built_in("many-clients").unwrap(), 7);
    let simulator = Simulator::new(&defaults().hedge(true)).unwrap();
    assert_eq!(simulator.run(&script), simulator.run(&script));
}
