//! The engine in fleets and faults that the built-in scenarios do not have.

use std::time::Duration;

use riband_core::StopReason;
use riband_core::settings::ServiceSettings;
use riband_sim::Simulator;
use riband_sim::scenario::{Scenario, Script};

use crate::gauntlet::{assert_no_harm, defaults, least_in_flight, score};

fn script(text: &str) -> Script {
    Script::new(&text.parse::<Scenario>().unwrap(), 1)
}

#[test]
fn an_instance_that_fails_fast_attracts_no_traffic() {
    for rate in [5, 200, 3000] {
        let script = script(&format!(
            "instances = 3\nworkers = 500\nrate = {rate}\nduration = '{}s'
            route = [{{ median = '50ms' }}]
            fault = [{{ kind = 'status', status = 500, instances = [0] }}]",
            3 + 3000 / rate
        ));
        let run = Simulator::new(&defaults().ejection(false)).unwrap().run(&script);
        let attempts: usize = run.attempts.iter().map(|slice| slice[0] as usize).sum();
        assert!(attempts * 10 < script.arrivals().len(), "{attempts} at {rate} a second");
    }
}

#[test]
fn a_slow_instance_is_avoided_at_any_time_scale() {
    for (median, rate, seconds) in
        [("200us", 20_000, 0.3), ("100ms", 2, 2000.0), ("80ms", 200, 25.0)]
    {
        let script = script(&format!(
            "instances = 4\nrate = {rate}\nduration = '{seconds}s'\nwarm_up = '0s'
            route = [{{ median = '{median}' }}]
            fault = [{{ kind = 'slow', factor = 15, instances = [0] }}]"
        ));
        let bad = |settings: ServiceSettings| {
            score(&settings.read_timeout(Duration::ZERO), &script).bad()
        };
        let (ours, plain) = (bad(defaults()), bad(least_in_flight()));
        assert!(ours * 4 < plain, "{median}: {ours} against {plain}");
    }
}

#[test]
fn needed_instances_are_not_idled() {
    for text in [
        "name = 'a pair that pauses'\ninstances = 2\nrate = 400\nwarm_up = '0s'
        fault = [{ kind = 'freeze', each = '300ms', from = '3s', until = '5s' }]",
        "name = 'a short crash in a full fleet'\ninstances = 4\nworkers = 4\nrate = 1200
        fault = [{ kind = 'down', instances = [0, 1], from = '3s', until = '3.4s' }]",
        "name = 'old hardware'\nworkers = 4\nrate = 1500\nduration = '6s'
        fault = [{ kind = 'slow', factor = 2.5, instances = [0, 1, 2, 3] }]",
    ] {
        assert_no_harm(&script(text));
    }
}

#[test]
fn a_lasting_step_in_latency_is_not_taken_for_overload() {
    for sigma in [0.0, 0.3, 0.8] {
        assert_no_harm(&script(&format!(
            "name = 'sigma {sigma}'\nworkers = 512\nduration = '5s'\nroute = [{{ sigma = {sigma} }}]
            fault = [{{ kind = 'slow', factor = 15, from = '2.5s' }}]"
        )));
    }
}

#[test]
fn a_long_overload_keeps_the_workers_busy_and_the_served_calls_quick() {
    for (clients, least) in [(1, 0.9), (4, 0.75)] {
        let script = script(&format!(
            "workers = 2\nclients = {clients}\nrate = 800\nduration = '20s'\nwarm_up = '8s'
            route = [{{ late = '250ms' }}]\nfault = [{{ kind = 'slow', factor = 4, from = '2s' }}]"
        ));
        let run = Simulator::new(&defaults()).unwrap().run(&script);
        // 16 workers that take 41.8 ms a call, for the 12 s that are counted.
        let capacity = 16.0 / 0.0418 * 12.0;
        let good = (run.score.calls - run.score.bad()) as f64;
        assert!(good > least * capacity, "{clients} clients: {good} of {capacity}");
        assert!(run.failures[&StopReason::Shed] > run.score.failed / 2);
    }
}

#[test]
fn a_client_on_a_busy_machine_still_tells_who_is_slow() {
    let script = Script::new(&Scenario::built_in("slow").unwrap(), 1);
    let (length, every) = (Duration::from_millis(30), Duration::from_millis(450));
    let run = Simulator::new(&defaults()).unwrap().stalling(length, every).run(&script);
    assert!(
        run.score.p99 > length && run.score.bad() <= 15,
        "{:?}",
        (run.score.p99, run.score.bad())
    );
}

#[test]
fn many_clients_share_a_fleet_evenly_as_instances_join() {
    let script = script(&format!(
        "instances = 100\nclients = 100\nrate = 50000\nduration = '5s'
        join = [{{ instances = {:?}, at = '1s' }}]",
        Vec::from_iter(70..100)
    ));
    let run = Simulator::new(&defaults()).unwrap().run(&script);
    let busiest = run.busiest_share(&script, 1000).unwrap();
    assert!((1.0..1.25).contains(&busiest), "{busiest}");
}
