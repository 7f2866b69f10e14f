//! Fleets with little or no capacity to spare, where avoiding an instance or holding calls back can
//! do more harm than the fault.

use riband_sim::scenario::{Scenario, Score, Script};

use crate::gauntlet::{ours, score, without_cleverness};

/// The scores of the defaults and of least-in-flight, for each of the first `seeds`.
fn scores(text: &str, seeds: u64) -> impl Iterator<Item = (Score, Score)> {
    let scenario: Scenario = text.parse().unwrap();
    (1..=seeds).map(move |seed| {
        let script = Script::new(&scenario, seed);
        (ours(&script, false), score(&without_cleverness(scenario.timeouts.settings()), &script))
    })
}

#[test]
fn an_overload_that_clears_in_time_fails_nobody() {
    for clients in [1, 8] {
        let text = format!(
            "timeouts = 'total'\ninstances = 4\nrate = 2400\nclients = {clients}\nduration = '5s'
            fault = [{{ kind = 'slow', factor = 3, from = '2s', until = '3.2s' }}]"
        );
        for (ours, plain) in scores(&text, 1) {
            assert!(plain.p99.as_millis() > 600, "no overload: {:?}", plain.p99);
            assert_eq!((ours.failed, plain.failed), (0, 0), "{clients} clients");
        }
    }
}

#[test]
fn a_lasting_overload_is_served_at_capacity_even_by_a_client_that_starts_during_it() {
    for limit in ["timeouts = 'read'", "timeouts = 'total'", "timeouts = 'unset'\ngive_up = '1s'"] {
        for from in ["0s", "3s"] {
            // The instance can serve 16 calls a second, which is 240 in the time that is counted.
            let text = format!(
                "{limit}\ninstances = 1\nworkers = 4\nrate = 30\nduration = '30s'\nwarm_up = '15s'
                route = [{{ method = 'POST', median = '100ms', sigma = 0.01 }}]
                fault = [{{ kind = 'slow', factor = 2.5, from = '{from}' }}]"
            );
            for (ours, _) in scores(&text, 8) {
                let served = ours.calls - ours.failed;
                assert!(served >= 180, "{limit} from {from}: {served}");
            }
        }
    }
}

#[test]
fn an_instance_that_died_with_streams_open_is_tried_again_while_the_other_queues() {
    let text = "instances = 2\nworkers = 16\nrate = 2400\nduration = '4s'\nwarm_up = '0s'
        route = [{}, { path = '/events/{id}', streams = { count = 20, opened_by = '0.5s' } }]
        fault = [{ kind = 'down', instances = [0], from = '1s', until = '1.3s' }]";
    for (ours, plain) in scores(text, 1) {
        assert!(ours.p99 <= plain.p99 * 2, "{:?} against {:?}", ours.p99, plain.p99);
    }
}

#[test]
fn instances_that_fail_but_are_needed_are_used_before_a_long_queue_builds() {
    for fault in [
        "kind = 'cut', share = 0.6, instances = [0, 1]",
        "kind = 'status', status = 404, instances = [0, 1, 2]",
    ] {
        let text = format!(
            "instances = 4\nworkers = 4\nrate = 1200\nduration = '6s'
            fault = [{{ {fault}, from = '3s', until = '5s' }}]"
        );
        for (ours, plain) in scores(&text, 2) {
            assert!(ours.failed <= plain.failed, "{fault}: {}", ours.failed);
            assert!(ours.p99 <= plain.p99 * 2, "{fault}: {:?} against {:?}", ours.p99, plain.p99);
        }
    }
}

#[test]
fn a_run_of_cache_misses_starves_no_instance() {
    let scenario = Scenario::built_in("cache-misses").unwrap();
    for seed in 1..=6 {
        let score = ours(&Script::new(&scenario, seed), true);
        assert!(score.uneven_batches == 0 && score.bad() < 50, "seed {seed}: {}", score.bad());
    }
}

#[test]
fn a_busy_fleet_with_room_to_spare_goes_on_avoiding_the_half_that_fails() {
    for status in [404, 503] {
        let text = format!(
            "workers = 64\nrate = 10000\nduration = '1.5s'\nwarm_up = '0s'
            route = [{{ method = 'POST' }}]
            fault = [{{ kind = 'status', status = {status}, instances = [0, 1, 2, 3], from = '0.5s' }}]"
        );
        for (ours, plain) in scores(&text, 1) {
            assert!(ours.failed * 10 <= plain.failed, "{status}: {} failed", ours.failed);
        }
    }
}

#[test]
fn most_writes_that_a_lasting_overload_loses_fail_as_soon_as_they_would_in_the_service() {
    for fault in ["kind = 'slow', factor = 8", "kind = 'hang'"] {
        let text = format!(
            "instances = 1\nrate = 400\nduration = '12s'\nroute = [{{ method = 'POST' }}]
            fault = [{{ {fault}, from = '2s' }}]"
        );
        for (ours, plain) in scores(&text, 2) {
            assert!(ours.p50 <= plain.p50.mul_f64(1.25), "{fault}: {:?}", ours.p50);
        }
    }
}

#[test]
fn slow_calls_whose_heads_come_at_once_stay_load() {
    let text = "timeouts = 'unset'\ngive_up = '60s'\ninstances = 12\nworkers = 2\nclients = 8
        rate = 160\nduration = '30s'\nroute = [{ median = '40ms', sigma = 0.7, early_head = true }]
        fault = [{ kind = 'slow', factor = 25, instances = [0, 1, 2, 3], from = '5s', until = '12s' }]";
    for (ours, plain) in scores(text, 3) {
        assert!(ours.bad() <= plain.bad() * 11 / 10, "{} against {}", ours.bad(), plain.bad());
    }
}

#[test]
fn needed_instances_that_fail_at_once_get_only_what_the_others_cannot_carry() {
    let text = "timeouts = 'unset'\ninstances = 16\nworkers = 64\nrate = 13000\nduration = '3s'
        warm_up = '0s'\nroute = [{ method = 'POST', median = '40ms', sigma = 1 }]
        fault = [{ kind = 'status', instances = [0, 1, 2, 3], from = '1s' }]";
    for (ours, plain) in scores(text, 1) {
        assert!(ours.failed * 3 < plain.failed * 2, "{} against {}", ours.failed, plain.failed);
    }
}
