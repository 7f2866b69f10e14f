//! What the balancer makes of wrong answers, callers that leave, streams, uploads and jitter.

use std::task::Waker;
use std::time::Duration;

use http::Method;
use riband_core::settings::{CallSettings, RuleKind, ServiceSettings};
use riband_core::{Call, CallRequest, Instant, Step};

use crate::adaptive::{status, warm};
use crate::support::{Act, Bench, OK, count, in_turn, letter, ms, pile_up, relist, report};

/// Starts a GET of `path`, and returns it with the instance that it went to.
fn start<'a>(bench: &'a Bench, path: &'a str, streamed: bool, now: Instant) -> (Call<'a>, char) {
    let mut request = CallRequest::new(&Method::GET, path, &bench.headers);
    request.streamed = streamed;
    let mut call = Call::new(&bench.service, &bench.service.policy().call, request, now);
    assert_eq!(call.poll(now, Waker::noop()), Step::Send(0));
    let name = letter(call.attempts()[0].instance());
    (call, name)
}

/// Makes one GET of `path`, which is answered as `act` says and after how long.
fn get(bench: &mut Bench, path: &str, act: impl FnOnce(char) -> (Act, Duration)) -> char {
    let (mut call, name) = start(bench, path, false, bench.now);
    let (act, took) = act(name);
    let end = bench.now + took;
    report(&mut call, 0, act, false, end);
    assert!(matches!(call.poll(end, Waker::noop()), Step::Done(_)), "it was retried");
    drop(call);
    bench.now = end;
    name
}

/// Where 300 GETs of `path` go, if the instances in `wrong` answer 404.
fn spread(bench: &mut Bench, path: &str, wrong: &str) -> String {
    let act = |name| (if wrong.contains(name) { Act::Status(404) } else { OK }, ms(1));
    (0..300).map(|_| get(bench, path, act)).collect()
}

#[test]
fn wrong_answers_keep_only_their_route_away_and_only_until_they_stop() {
    let mut bench = warm(&ServiceSettings::new(), 3);
    assert!(count(&spread(&mut bench, "/new", "A"), 'A') < 15);
    assert!(count(&spread(&mut bench, "/", ""), 'A') > 70);
    spread(&mut bench, "/new", "A");
    let a = status(&bench, 'A');
    assert!(a.wrong_answers() > 0.5 && a.out_of_service.is_none() && a.excess_failures() == 0.0);

    bench.now = bench.now + ms(10_000);
    assert!(count(&spread(&mut bench, "/new", ""), 'A') > 50);
}

#[test]
fn a_stranger_on_a_reused_address_need_not_be_found_out_on_each_route() {
    let mut bench = Bench::new(&ServiceSettings::new(), 3);
    let paths: Vec<_> = ('a'..='z').map(|word| format!("/{word}")).collect();
    paths.iter().for_each(|path| _ = spread(&mut bench, path, ""));
    let act = |name| (if name == 'A' { Act::Status(404) } else { OK }, ms(1));
    let order: String = paths.iter().cycle().take(600).map(|it| get(&mut bench, it, act)).collect();
    assert!(count(&order, 'A') < 10, "{}", count(&order, 'A'));
}

#[test]
fn a_4xx_from_every_instance_blames_nobody() {
    let mut bench = warm(&ServiceSettings::new(), 3);
    let order = spread(&mut bench, "/", "ABC");
    for name in "ABC".chars() {
        assert!(count(&order, name) > 70 && status(&bench, name).wrong_answers() == 0.0);
    }
}

#[test]
fn a_4xx_neither_clears_an_instances_failures_nor_ends_its_ejection() {
    let mut bench = Bench::new(&in_turn(), 1);
    let mut is_out_after = |code| {
        bench.call(&Method::POST, |_| Act::Status(code));
        status(&bench, 'A').out_of_service.is_some()
    };
    let states = [503, 404, 503, 401, 503, 404, 200, 503].map(&mut is_out_after);
    assert_eq!(states, [false, false, false, false, true, true, false, false]);
}

#[test]
fn a_4xx_ends_a_run_of_failures_whose_length_the_user_has_stated() {
    let mut bench = Bench::new(&in_turn().ejection_failures(3), 1);
    for code in [503, 503, 404, 503, 503, 404, 503] {
        bench.call(&Method::POST, |_| Act::Status(code));
        assert!(status(&bench, 'A').out_of_service.is_none());
    }
}

#[test]
fn an_instance_that_alone_redirects_at_once_is_avoided_and_makes_nobody_look_slow() {
    for seed_calls in [0, 100] {
        let mut bench = Bench::new(&ServiceSettings::new(), 3);
        (0..seed_calls).for_each(|_| _ = get(&mut bench, "/", |_| (OK, ms(20))));
        let act = |name| if name == 'A' { (Act::Status(302), ms(1)) } else { (OK, ms(20)) };
        let order: String = (0..300).map(|_| get(&mut bench, "/", act)).collect();
        assert!(count(&order, 'A') < 30, "{order}");
        assert!("BC".chars().all(|name| status(&bench, name).slowdown() <= 1.0));
    }
}

#[test]
fn on_a_route_that_only_redirects_slowness_still_counts() {
    let mut bench = Bench::new(&ServiceSettings::new(), 3);
    let mut spread = |slow| -> String {
        let act = |name| (Act::Status(302), ms(if name == slow { 300 } else { 10 }));
        (0..300).map(|_| get(&mut bench, "/", act)).collect()
    };
    let even = spread('-');
    assert!("ABC".chars().all(|name| count(&even, name) > 70), "{even}");
    assert!(count(&spread('A'), 'A') < 15);
}

#[test]
fn a_queue_on_the_backup_does_not_send_every_write_to_an_ejected_primary() {
    let mut bench = Bench::new(&ServiceSettings::new(), 2);
    relist(&bench, 2, |name, instance| instance.priority = u16::from(name == 'B'));
    let act = |name| if name == 'A' { Act::Status(503) } else { OK };
    (0..200).for_each(|_| _ = bench.call(&Method::POST, act));

    // B has one worker, and answers a burst in turn.
    let (order, mut burst) = pile_up(&bench, 60);
    let mut now = bench.now;
    for (call, name) in burst.iter_mut().zip(order.chars()) {
        now = now + ms(5);
        report(call, 0, act(name), false, now);
    }
    drop(burst);
    bench.now = now;
    let order: String = (0..200).map(|_| bench.call(&Method::POST, act).order).collect();
    assert!(count(&order, 'A') < 20, "{order}");
}

#[test]
fn calls_that_a_hash_pins_are_no_evidence() {
    let mut bench = warm(&ServiceSettings::new().rule(RuleKind::ConsistentHash), 3);
    let missing = get(&mut bench, "/items/0", |_| (Act::Status(404), ms(1)));
    for number in 1..300 {
        let act = |name| (if name == missing { Act::Status(404) } else { OK }, ms(1));
        get(&mut bench, &format!("/items/{number}"), act);
    }
    assert_eq!(status(&bench, missing).wrong_answers(), 0.0);
}

/// Makes 60 calls that end after `patience`, by their own deadline or else by the caller's leaving.
/// A hangs and B takes 20 ms. Returns how many failed.
fn lost_to_a_hang(bench: &mut Bench, patience: Duration, by_deadline: bool) -> usize {
    let own = CallSettings::new();
    let own = if by_deadline { own.total_timeout(patience) } else { own };
    let policy = bench.service.policy().for_request(&Method::GET, "/", &own).unwrap();
    let mut lost = 0;
    for _ in 0..60 {
        let request = CallRequest::new(&Method::GET, "/", &bench.headers);
        let mut call = Call::new(&bench.service, &policy, request, bench.now);
        assert_eq!(call.poll(bench.now, Waker::noop()), Step::Send(0));
        let is_lost = letter(call.attempts()[0].instance()) == 'A' || patience < ms(20);
        let end = bench.now + if is_lost { patience } else { ms(20) };
        match (is_lost, by_deadline) {
            (false, _) => report(&mut call, 0, OK, false, end),
            (true, true) => assert!(matches!(call.poll(end, Waker::noop()), Step::Done(_))),
            (true, false) => call.leave(end),
        }
        drop(call);
        (bench.now, lost) = (end, lost + usize::from(is_lost));
    }
    lost
}

#[test]
fn a_hung_instance_is_shunned_for_callers_own_deadlines_and_for_their_leaving() {
    for settings in [in_turn(), ServiceSettings::new()] {
        for by_deadline in [true, false] {
            let lost = lost_to_a_hang(&mut Bench::new(&settings, 2), ms(100), by_deadline);
            assert!(lost <= 6, "{lost}, by deadline {by_deadline}");
        }
    }
}

#[test]
fn a_caller_more_impatient_than_its_route_blames_nobody() {
    for by_deadline in [true, false] {
        let mut bench = Bench::new(&in_turn(), 2);
        (0..50).for_each(|_| _ = get(&mut bench, "/", |_| (OK, ms(20))));
        lost_to_a_hang(&mut bench, ms(5), by_deadline);
        for status in ['A', 'B'].map(|name| status(&bench, name)) {
            assert_eq!((status.out_of_service, status.excess_failures()), (None, 0.0));
            assert_eq!(status.slowdown(), 1.0);
        }
    }
}

#[test]
fn an_instance_whose_caller_has_left_counts_as_busy_for_a_while() {
    let mut bench = Bench::new(&ServiceSettings::new(), 2);
    (0..50).for_each(|_| _ = get(&mut bench, "/", |_| (OK, ms(100))));
    let (mut call, left) = bench.start(bench.now);
    call.leave(bench.now + ms(10));
    let goes_there = |after| (0..20).any(|_| bench.start(bench.now + ms(after)).1 == left);
    assert!(bench.start(bench.now + ms(20)).1 != left);
    assert!(goes_there(1_000));
}

#[test]
fn open_streams_and_long_polls_are_no_load_to_calls_but_new_ones_go_where_there_are_fewest() {
    for (path, has_head, idle) in
        [("/events", true, 0), ("/poll", false, 1_500), ("/", true, 1_500)]
    {
        let mut bench = warm(&ServiceSettings::new(), 3);
        let holder = bench.twin();
        let open = |now| {
            let (mut call, name) = start(&holder, path, false, now);
            if has_head {
                report(&mut call, 0, OK, true, now);
            }
            (call, name)
        };
        let _streams: Vec<_> = (0..30).map(|_| open(holder.now)).collect();
        bench.now = bench.now + ms(idle);
        relist(&bench, 4, |_, _| {});
        let newcomer = count(&bench.spread(1000, |_| OK), 'D');
        assert!((40..110).contains(&newcomer), "{path}: {newcomer}");
        assert_eq!((status(&bench, 'A').streams(), status(&bench, 'A').slowdown()), (10, 1.0));
        assert!(path == "/" || open(bench.now).1 == 'D');
    }
}

#[test]
fn a_swallowed_call_on_a_path_that_is_called_only_once_is_not_taken_for_a_long_poll() {
    let mut bench = warm(&ServiceSettings::new(), 2);
    let holder = bench.twin();
    let (_swallowed, hung) = start(&holder, "/users/alice", false, holder.now);
    assert_eq!(count(&bench.spread(5_000, |_| OK), hung), 0);
    assert_eq!(status(&bench, hung).streams(), 0);
}

#[test]
fn calls_that_a_hang_has_swallowed_are_not_taken_for_streams() {
    let mut bench = warm(&ServiceSettings::new(), 2);
    let holder = bench.twin();
    let (_swallowed, hung) = holder.start(holder.now);
    assert_eq!(count(&bench.spread(5_000, |_| OK), hung), 0);
    assert_eq!(status(&bench, hung).streams(), 0);
}

#[test]
fn a_streamed_request_shows_a_silent_instance_unless_it_waits_for_its_caller() {
    for (callers_time, is_suspect) in [(ms(0), true), (ms(10), false)] {
        let mut bench = warm(&ServiceSettings::new(), 2);
        let holder = bench.twin();
        let (mut call, name) = start(&holder, "/", true, holder.now);
        call.on_upload_wait(callers_time, !is_suspect);
        bench.spread(20, |_| OK);
        assert_eq!(status(&bench, name).slowdown() > 1.0, is_suspect);
    }
}

#[test]
fn scheduling_jitter_does_not_override_weights() {
    let mut bench = Bench::new(&ServiceSettings::new(), 2);
    relist(&bench, 2, |name, at| at.weight = if name == 'A' { 3.0 } else { 1.0 });
    let mut calls = 0;
    for batch in 0..10 {
        let mut act = |_| {
            calls += 1;
            (OK, if calls % 250 == 0 { ms(8) } else { Duration::from_micros(200) })
        };
        let order: String = (0..600).map(|_| get(&mut bench, "/", &mut act)).collect();
        assert!((110..190).contains(&count(&order, 'B')), "batch {batch}: {}", count(&order, 'B'));
    }
}
