//! Which breaker a failure opens: its route's, or the service's.

use std::task::Waker;
use std::time::Duration;

use http::Method;
use riband_core::policy::Policy;
use riband_core::settings::{
    BreakerScope, BreakerStyle, CallSettings, RouteSettings, ServiceSettings,
};
use riband_core::{BreakerState, Call, CallRequest, Step};

use crate::support::{Act, Bench, in_turn, ms, report};

fn hystrix() -> ServiceSettings {
    in_turn().breaker(true).retry_enabled(false)
}

fn with_route(settings: ServiceSettings, path: &str, call: CallSettings) -> ServiceSettings {
    settings.routes([RouteSettings::new(path.parse().unwrap(), call)])
}

/// Makes a GET that takes 10 ms and is answered with `status`. Returns whether it was let in.
fn get(bench: &mut Bench, path: &str, status: u16) -> bool {
    let request = CallRequest::new(&Method::GET, path, &bench.headers);
    let policy = bench.service.policy().for_route(&Method::GET, path);
    let mut call = Call::new(&bench.service, policy, request, bench.now);
    let is_let_in = call.poll(bench.now, Waker::noop()) == Step::Send(0);
    bench.now = bench.now + ms(10);
    if is_let_in {
        report(&mut call, 0, Act::Status(status), false, bench.now);
    }
    is_let_in
}

/// Makes `rounds` of the calls, and counts how often each was refused.
fn refusals<const N: usize>(bench: &mut Bench, rounds: u32, calls: [(&str, u16); N]) -> [u32; N] {
    let mut refused = [0; N];
    for _ in 0..rounds {
        for (count, (path, status)) in refused.iter_mut().zip(calls) {
            *count += u32::from(!get(bench, path, status));
        }
    }
    refused
}

fn tripped(bench: &Bench) -> Vec<String> {
    let routes = bench.service.status(bench.now).route_breakers;
    routes.iter().map(|breaker| format!("{} {}", breaker.route, breaker.state)).collect()
}

fn state(bench: &Bench) -> Option<BreakerState> {
    bench.service.status(bench.now).breaker
}

/// A path that is a route of its own, as it holds no digit.
fn word(number: usize) -> String {
    format!(
        "/{}",
        number.to_string().bytes().map(|digit| char::from(digit + 49)).collect::<String>()
    )
}

#[test]
fn a_broken_route_opens_only_its_own_breaker_and_closes_it_once_mended() {
    let mut bench = Bench::new(&hystrix(), 2);
    assert_eq!(refusals(&mut bench, 30, [("/reports/7", 500), ("/item", 200)]), [10, 0]);
    assert!(!get(&mut bench, "/reports/8", 200));
    assert_eq!(tripped(&bench), ["GET /reports/{id} open"]);
    assert_eq!(state(&bench), Some(BreakerState::Closed));

    bench.now = bench.now + ms(5_000);
    assert_eq!(refusals(&mut bench, 3, [("/reports/7", 500)]), [2]);
    bench.now = bench.now + ms(5_000);
    assert_eq!(refusals(&mut bench, 3, [("/reports/7", 200)]), [0]);
    assert!(tripped(&bench).is_empty());
}

#[test]
fn a_broken_route_that_had_all_the_traffic_refuses_no_other() {
    let mut bench = Bench::new(&hystrix(), 2);
    assert_eq!(refusals(&mut bench, 25, [("/report", 500)]), [5]);
    assert_eq!(state(&bench), Some(BreakerState::Open), "every route in use is cut off");
    assert_eq!(refusals(&mut bench, 20, [("/item", 200)]), [0]);
    assert_eq!(state(&bench), Some(BreakerState::Closed));
}

#[test]
fn a_broken_route_that_nobody_calls_any_more_leaves_the_status() {
    let mut bench = Bench::new(&hystrix(), 2);
    refusals(&mut bench, 20, [("/report", 500), ("/item", 200)]);
    bench.now = bench.now + ms(65_000);
    assert!(tripped(&bench).is_empty());
    assert_eq!(refusals(&mut bench, 2, [("/report", 500)]), [1], "it still has to pass a trial");
    assert_eq!(tripped(&bench), ["GET /report open"]);
}

#[test]
fn a_stray_failure_elsewhere_does_not_spread_a_broken_route() {
    let mut bench = Bench::new(&hystrix(), 2);
    refusals(&mut bench, 19, [("/report", 500)]);
    refusals(&mut bench, 1, [("/item", 500)]);
    assert_eq!(refusals(&mut bench, 20, [("/item", 200)]), [0]);
}

#[test]
fn several_broken_routes_leave_a_working_one_alone() {
    let mut bench = Bench::new(&hystrix(), 2);
    let calls = [("/a", 500), ("/b", 503), ("/c", 500), ("/item", 200)];
    assert_eq!(refusals(&mut bench, 30, calls), [10, 10, 10, 0]);
}

#[test]
fn failure_across_routes_opens_the_services_breaker() {
    for routes in [2, 5, 20, 1_000] {
        let mut bench = Bench::new(&hystrix(), 2);
        let let_in = (0..100).filter(|call| get(&mut bench, &word(call % routes), 500)).count();
        assert_eq!(let_in, 20, "{routes} routes");
        assert!(!get(&mut bench, "/never-called", 200));

        bench.now = bench.now + ms(5_000);
        assert_eq!(refusals(&mut bench, 3, [(&word(0), 200), (&word(1), 200)]), [0, 0]);
    }
}

#[test]
fn broken_routes_cannot_take_every_trial_from_one_that_works() {
    let mut bench = Bench::new(&hystrix(), 2);
    refusals(&mut bench, 10, [("/a", 500), ("/b", 500)]);
    let calls = [("/a", 500), ("/b", 500), ("/item", 200)];
    let mut after_cool_down = || {
        bench.now = bench.now + ms(5_000);
        refusals(&mut bench, 1, calls)[2]
    };
    assert_eq!([after_cool_down(), after_cool_down(), after_cool_down()], [1, 1, 0]);
}

#[test]
fn routes_past_the_table_count_towards_the_service() {
    let mut bench = Bench::new(&hystrix(), 2);
    (0..2_000).for_each(|route| assert!(get(&mut bench, &word(route), 200)));
    bench.now = bench.now + ms(10_000);
    assert_eq!(refusals(&mut bench, 25, [("/one-too-many", 500)]), [5]);
    assert!(!get(&mut bench, &word(0), 200) && tripped(&bench).is_empty());
}

#[test]
fn a_service_wide_breaker_refuses_every_route() {
    let mut bench = Bench::new(&hystrix().breaker_scope(BreakerScope::Service), 2);
    assert_eq!(refusals(&mut bench, 30, [("/report", 500), ("/item", 200)]), [20, 20]);
    assert!(tripped(&bench).is_empty());
}

#[test]
fn a_route_with_breaker_settings_has_one_breaker_for_its_whole_pattern() {
    let own = CallSettings::new().breaker_min_calls(4);
    let service_wide = hystrix().breaker_scope(BreakerScope::Service);
    for settings in [in_turn().retry_enabled(false), hystrix(), service_wide] {
        let mut bench = Bench::new(&with_route(settings, "/reports/**", own.clone()), 2);
        let calls = [("/reports/daily", 500), ("/reports/weekly", 500), ("/item", 200)];
        assert_eq!(refusals(&mut bench, 30, calls), [28, 28, 0]);
        assert_eq!(tripped(&bench), ["/reports/** open"]);
    }
}

#[test]
fn a_route_of_another_layer_does_not_split_a_breaker() {
    let with_breaker =
        ServiceSettings::new().route("/reports/**", CallSettings::new().breaker_min_calls(4));
    let unrelated =
        ServiceSettings::new().route("/*/daily", CallSettings::new().read_timeout(ms(5_000)));
    for routes in [with_breaker.clone().or(&unrelated), unrelated.or(&with_breaker)] {
        let mut bench = Bench::new(&routes.or(&in_turn().retry_enabled(false)), 2);
        let calls = [("/reports/daily", 500), ("/reports/weekly", 500)];
        assert_eq!(refusals(&mut bench, 30, calls), [28, 28]);
        assert_eq!(tripped(&bench), ["/reports/** open"]);
    }
}

#[test]
fn a_route_inherits_the_numbers_that_it_does_not_set() {
    let settings = hystrix().breaker_style(BreakerStyle::Resilience4j).breaker_min_calls(3);
    let own = CallSettings::new().breaker_open_time(Duration::from_secs(1));
    let mut bench = Bench::new(&with_route(settings, "/report", own), 2);
    assert_eq!(refusals(&mut bench, 5, [("/report", 500)]), [2]);
    bench.now = bench.now + ms(1_000);
    assert_eq!(refusals(&mut bench, 12, [("/report", 500)]), [2], "resilience4j has ten trials");
}

#[test]
fn a_route_can_be_exempt_or_forced_open() {
    let exempt = with_route(hystrix(), "/report", CallSettings::new().breaker(false));
    assert_eq!(refusals(&mut Bench::new(&exempt, 2), 50, [("/report", 500)]), [0]);

    let forced = with_route(in_turn(), "/report", CallSettings::new().breaker_force_open(true));
    let calls = [("/report", 200), ("/item", 200)];
    assert_eq!(refusals(&mut Bench::new(&forced, 2), 5, calls), [5, 0]);
}

#[test]
fn a_reload_keeps_open_breakers_whose_settings_are_unchanged() {
    let settings = with_route(hystrix(), "/own", CallSettings::new().breaker_min_calls(4));
    let mut bench = Bench::new(&settings, 2);
    refusals(&mut bench, 20, [("/own", 500), ("/learnt", 500)]);
    let mut reload = |settings| {
        bench.service = bench.service.reconfigured(Policy::new(&settings).unwrap(), bench.now);
        tripped(&bench)
    };
    assert_eq!(reload(settings.clone().read_timeout(ms(5))), ["/own open", "GET /learnt open"]);
    assert_eq!(reload(settings.breaker_min_calls(30)), ["/own open"]);
    assert!(reload(hystrix()).is_empty());
}

#[test]
fn a_request_cannot_bring_breaker_settings() {
    let (policy, own) = (Policy::new(&hystrix()).unwrap(), CallSettings::new().breaker(false));
    assert_eq!(policy.for_request(&Method::GET, "/", &own).unwrap_err().field, "breaker");
}

#[test]
fn a_broken_route_whose_ids_are_words_does_not_open_the_services_breaker() {
    let mut bench = Bench::new(&hystrix(), 2);
    let paths = ["/report/ann", "/report/bob", "/report/eve/pdf", "/report/joe", "/report/sue"];
    refusals(&mut bench, 10, paths.map(|path| (path, 500)));
    assert_eq!(refusals(&mut bench, 20, [("/item", 200)]), [0]);
}
