//! Guards the engine's results in the built-in scenarios.

use std::time::Duration;

use riband_core::settings::{RuleKind, ServiceSettings};
use riband_sim::Simulator;
use riband_sim::scenario::{Group, Scenario, Score, Script};

pub(crate) fn defaults() -> ServiceSettings {
    ServiceSettings::new()
        .connect_timeout(Duration::from_millis(250))
        .read_timeout(Duration::from_secs(1))
}

pub(crate) fn least_in_flight() -> ServiceSettings {
    defaults().rule(RuleKind::LeastActive).ejection(false).overload_control(false)
}

pub(crate) fn score(settings: &ServiceSettings, script: &Script) -> Score {
    let score = Simulator::new(settings).unwrap().run(script).score;
    assert_eq!(score.repeated_writes, 0, "{}", script.scenario().name);
    score
}

fn scripts(group: Group) -> impl Iterator<Item = Script> {
    let scenarios = Scenario::all_built_in().filter(move |scenario| scenario.group == group);
    scenarios.map(|scenario| Script::new(&scenario, 1))
}

/// Checks that the defaults, hedged or not, do about as well as least-in-flight or better.
pub(crate) fn assert_no_harm(script: &Script) {
    let plain = score(&least_in_flight(), script);
    for (hedge, most_work) in [(false, 1.02), (true, 1.06)] {
        let ours = score(&defaults().hedge(hedge), script);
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

#[test]
fn callers_hardly_notice_a_few_bad_instances() {
    let scripts = scripts(Group::SomeBad).filter(|script| script.scenario().name != "stragglers");
    let bad: Vec<_> = scripts.map(|script| score(&defaults(), &script).bad()).collect();
    assert!(bad.iter().sum::<u64>() <= 75, "{bad:?}");
}

#[test]
fn hedging_leaves_little_but_the_writes() {
    let hedged = defaults().hedge(true);
    let bad: Vec<_> = scripts(Group::SomeBad).map(|script| score(&hedged, &script).bad()).collect();
    assert!(bad.iter().sum::<u64>() <= 35, "{bad:?}");
}

#[test]
fn trouble_everywhere_ends_when_its_cause_does() {
    for script in scripts(Group::AllBad) {
        for hedge in [false, true] {
            let score = score(&defaults().hedge(hedge), &script);
            let case = format!("{}, hedge {hedge}: {} bad", script.scenario().name, score.bad());
            assert!(score.bad() <= 2100 && score.attempts_per_call <= 1.03, "{case}");
            assert!(score.recovery.unwrap() <= Duration::from_millis(200), "{case}");
        }
    }
}

#[test]
fn cleverness_does_no_harm() {
    scripts(Group::NoHarm).for_each(|script| assert_no_harm(&script));
}

#[test]
fn a_seed_fixes_the_whole_run() {
    let script = Script::new(&Scenario::built_in("many-clients").unwrap(), 7);
    let simulator = Simulator::new(&defaults().hedge(true)).unwrap();
    assert_eq!(simulator.run(&script), simulator.run(&script));
}
