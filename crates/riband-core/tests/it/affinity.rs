//! Consistent hashing and sticky sessions.

use http::Method;
use riband_core::Instance;
use riband_core::settings::{HashKey, RuleKind, ServiceSettings};

use crate::support::{Bench, OK, REFUSE, count, instances, pile_up, relist};

fn by_user() -> ServiceSettings {
    ServiceSettings::new().rule(RuleKind::ConsistentHash).hash_on(HashKey::Header("X-User".into()))
}

/// The instance that each of `users` goes to.
fn homes(bench: &mut Bench, users: usize) -> Vec<String> {
    let home = |user: usize| {
        bench.headers.insert("x-user", user.into());
        pile_up(bench, 1).1[0].attempts()[0].instance().host.clone()
    };
    (0..users).map(home).collect()
}

#[test]
fn every_client_sends_a_key_to_the_same_instance() {
    let (mut one, mut other) = (Bench::new(&by_user(), 5), Bench::new(&by_user(), 0));
    other.service.set_instances(instances(5).into_iter().rev().collect(), other.now);
    assert_eq!(homes(&mut one, 500), homes(&mut other, 500));
    // Clients of different releases share a fleet, so this must never change.
    assert_eq!(homes(&mut one, 12).concat(), "ebbbaecbeaae");
}

#[test]
fn keys_spread_evenly_and_few_move_when_an_instance_leaves() {
    for (size, users) in [(5, 2000), (200, 10_000)] {
        let list: Vec<_> = (0..size).map(|n| Instance::new(format!("10.0.0.{n}"), 80)).collect();
        let mut bench = Bench::new(&by_user(), 0);
        bench.service.set_instances(list.clone(), bench.now);
        let before = homes(&mut bench, users);
        let share = |at: &Instance| before.iter().filter(|home| **home == at.host).count();
        assert!(list.iter().all(|at| share(at) < users / size * 6 / 5 + 25));

        bench.service.set_instances(list[1..].to_vec(), bench.now);
        let moved = before.iter().zip(homes(&mut bench, users)).filter(|(old, new)| *old != new);
        let most = if size <= 64 { share(&list[0]) } else { 3 * users / size };
        assert!(moved.count() <= most);
    }
}

#[test]
fn keys_are_shared_by_weight() {
    let mut bench = Bench::new(&by_user(), 2);
    relist(&bench, 2, |name, at| at.weight = if name == 'A' { 3.0 } else { 1.0 });
    assert!((1440..1560).contains(&count(&homes(&mut bench, 2000).concat(), 'a')));
}

#[test]
fn a_hot_key_spills_over_only_once_its_instance_has_far_more_than_its_share() {
    let bench = Bench::new(&ServiceSettings::new().rule(RuleKind::ConsistentHash), 4);
    let (order, _running) = pile_up(&bench, 400);
    let home = order.chars().next().unwrap();
    assert_eq!(count(&order[..5], home), 5);
    assert!((125..=130).contains(&count(&order, home)), "{}", count(&order, home));
}

#[test]
fn a_cookie_can_be_the_key_and_a_call_without_the_key_goes_anywhere() {
    let mut bench = Bench::new(&by_user().hash_on(HashKey::Cookie("cart".into())), 3);
    bench.headers.insert("cookie", "my_cart=1; carton=2".parse().unwrap());
    let anywhere = bench.spread(60, |_| OK);
    assert!("ABC".chars().all(|name| anywhere.contains(name)));

    bench.headers.append("cookie", "a=b;cart=7".parse().unwrap());
    let order = bench.spread(20, |_| OK);
    assert_eq!(order, order[..1].repeat(20));
}

#[test]
fn a_sticky_cookie_names_the_instance_while_that_is_in_service() {
    let mut bench = Bench::new(&ServiceSettings::new().rule(RuleKind::Sticky), 3);
    relist(&bench, 3, |name, at| at.id = (name == 'B').then(|| "orders:b".into()));
    for (value, name) in [("c:80", "C"), ("\"orders:b\"", "B"), ("orders%3Ab", "B")] {
        bench.headers.insert("cookie", format!("x=y; sc-lb-instance-id={value}").parse().unwrap());
        assert_eq!(bench.spread(10, |_| OK), name.repeat(10), "{value}");
    }

    let run = bench.call(&Method::POST, |name| if name == 'B' { REFUSE } else { OK });
    assert!(["BA", "BC"].contains(&run.order.as_str()));
    bench.service.set_probe_result(&bench.service.members()[1], false, bench.now);
    assert!(!bench.spread(20, |_| OK).contains('B'));
    relist(&bench, 1, |_, _| {});
    assert_eq!(bench.spread(2, |_| OK), "AA");
}
