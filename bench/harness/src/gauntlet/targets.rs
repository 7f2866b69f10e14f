//! What riband sets out to reach, and whether it did.

use riband_sim::scenario::Group;

use super::Contestant::{self, EnvoyHedged, NginxPlain, Riband, RibandHedged};
use super::results::{Figures, Results, names_in};

/// A figure that must not pass a limit. Either is `None` until its runs are complete.
pub struct Target {
    pub contestant: Contestant,
    pub claim: &'static str,
    pub figure: Option<f64>,
    pub limit: Option<f64>,
}

impl Target {
    pub fn holds(&self) -> Option<bool> {
        Some(self.figure? <= self.limit?)
    }
}

/// The targets for the scenarios with faults.
pub fn under_faults(results: &Results) -> Vec<Target> {
    let ten = names_in(Group::SomeBad);
    let nine: Vec<_> = ten.iter().filter(|name| *name != "stragglers").cloned().collect();
    let overload = ["overload".to_owned()];
    let everything = [Group::SomeBad, Group::AllBad, Group::NoHarm].map(names_in).concat();
    let bad = |scenarios: &[String], contestant| results.sum(scenarios, contestant, Figures::bad);
    let share_of_best = |divisor: f64, scenarios: &[String], peers: &[Contestant]| {
        let least = |least: f64, peer: &Contestant| Some(least.min(bad(scenarios, *peer)?));
        Some(peers.iter().try_fold(f64::INFINITY, least)? / divisor)
    };
    let unhedged = Contestant::UNHEDGED_PROXIES;
    let every_peer = [&unhedged[..], &[EnvoyHedged]].concat();

    let mut targets = Vec::new();
    let mut add = |contestant, claim, figure, limit| {
        targets.push(Target { contestant, claim, figure, limit })
    };
    let claim = "Bad calls without `stragglers`: a fifth of the best unhedged peer's";
    add(Riband, claim, bad(&nine, Riband), share_of_best(5.0, &nine, &unhedged));
    let claim = "Bad calls: a fifteenth of the best unhedged peer's";
    add(RibandHedged, claim, bad(&ten, RibandHedged), share_of_best(15.0, &ten, &unhedged));
    let claim = "Bad calls: half of hedged Envoy's";
    add(RibandHedged, claim, bad(&ten, RibandHedged), share_of_best(2.0, &ten, &[EnvoyHedged]));
    for riband in Contestant::RIBANDS {
        let claim = "Bad calls in `overload`: half the best peer's";
        add(riband, claim, bad(&overload, riband), share_of_best(2.0, &overload, &every_peer));
        let outage = results.mean("outage", riband);
        add(riband, "Bad calls in `outage`", outage.map(|mean| mean.bad()), Some(2100.0));
        add(
            riband,
            "Attempts per call in `outage`",
            outage.map(|mean| mean.attempts_per_call),
            Some(1.05),
        );
        let repeats = results.sum(&everything, riband, |mean| mean.repeated_writes);
        add(riband, "POSTs that ran twice, in any scenario", repeats, Some(0.0));
    }
    targets
}

/// The targets against plain nginx for one no-harm scenario: failures, p99 and server work.
pub fn no_harm(results: &Results, scenario: &str, contestant: Contestant) -> [Target; 3] {
    let (own, plain) = (results.mean(scenario, contestant), results.mean(scenario, NginxPlain));
    let target = |claim, figure: fn(Figures) -> f64, factor: f64, margin: f64| Target {
        contestant,
        claim,
        figure: own.map(figure),
        limit: plain.map(|plain| figure(plain) * factor + margin),
    };
    let most_work = if contestant.hedges() { 1.06 } else { 1.02 };
    [
        target("failures", |mean| mean.failed, 1.5, 2.0),
        target("p99", |mean| mean.p99_ms, 1.25, 5.0),
        target("work", |mean| mean.work_ms_per_success, most_work, 0.0),
    ]
}

#[cfg(test)]
mod tests {
    use super::super::results::Run;
    use super::*;

    fn results(failures: &[(Contestant, f64)], group: Group) -> Results {
        let mut results = Results { runs: Vec::new(), seeds: vec![1] };
        for scenario in names_in(group) {
            for &(contestant, failed) in failures {
                let (scenario, figures) =
                    (scenario.clone(), Figures { failed, ..Figures::default() });
                results.record(Run {
                    scenario,
                    contestant,
                    seed: 1,
                    figures,
                    lateness_ms: 0,
                    starved: false,
                });
            }
        }
        results
    }

    #[test]
    fn the_headline_is_judged_against_the_best_peer_once_all_have_run() {
        use Contestant::{Caddy, Envoy, Haproxy, Nginx};
        let headline = |riband, peers| {
            let all =
                [(Riband, riband), (Nginx, 90.0), (Haproxy, 50.0), (Envoy, 70.0), (Caddy, 80.0)];
            under_faults(&results(&all[..=peers], Group::SomeBad))[0].holds()
        };
        assert_eq!(headline(10.0, 4), Some(true));
        assert_eq!(headline(11.0, 4), Some(false));
        assert_eq!(headline(10.0, 3), None);
    }

    #[test]
    fn no_harm_allows_half_as_many_failures_again_and_two() {
        for (failed, holds) in [(17.0, true), (18.0, false)] {
            let results = results(&[(Riband, failed), (NginxPlain, 10.0)], Group::NoHarm);
            assert_eq!(no_harm(&results, "healthy", Riband)[0].holds(), Some(holds));
        }
    }
}
