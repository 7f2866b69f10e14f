//! The cost benchmark's report.

use clap::ValueEnum;
use riband_bench_load::EngineCost;

use super::Subject::{self, *};
use super::cases::{self, Case, HEADLINE};
use super::engine;
use super::samples::Measure::{self, *};
use super::samples::Samples;
use super::subject::Interface;
use crate::report::{Section, hardware, misses, row, table, verdict, whole};

/// What riband's figure, divided by a peer's, may be at most.
const RATIO_TARGETS: &[(Subject, Measure, f64)] = &[
    (Reqwest, TotalMicros, 0.58),
    (Reqwest, UserMicros, 0.35),
    (HyperUtil, TotalMicros, 1.0),
    (Apache, TotalMicros, 0.5),
    (Ribbon, TotalMicros, 0.5),
    (Nginx, TotalMicros, 1.0),
    (Haproxy, TotalMicros, 1.0),
    (Envoy, TotalMicros, 0.4),
    (Nginx, P99Micros, 1.0),
];
/// The most CPU time that each adapter may take, divided by reqwest's: what it took in version 0.1.0.
const ADAPTER_TARGETS: &[(Subject, f64)] = &[(Tower, 0.75), (Middleware, 1.18), (Blocking, 1.25)];
/// In the other cases, riband may cost this much of its cheapest peer, or else this much of its floor.
const OF_CHEAPEST_PEER: f64 = 1.10;
const OF_FLOOR: f64 = 1.05;
/// What the sidecar's own figure may be at most.
const SIDECAR_TARGETS: &[(Measure, f64)] = &[(RestingMegabytes, 12.0), (FirstAnswerMillis, 20.0)];
/// The most nanoseconds that picking and recording may take.
const PICK_TARGET: f64 = 150.0;
/// How much dearer they may be among 10,000 instances than among 10.
const GROWTH_TARGET: f64 = 1.2;

pub fn sections(samples: &Samples, engine: &[EngineCost]) -> Vec<Section> {
    let sidecar = [UserMicros, TotalMicros, P99Micros, RestingMegabytes, FirstAnswerMillis];
    let (targets, wide) = (targets(samples, engine), wide(samples));
    let verdicts = [misses(&targets, "targets for the small GET"), misses(&wide, "workloads")];
    vec![
        ("cost-run", format!("Measured on {}.\n", hardware())),
        ("cost-library", headline(samples, Interface::Library, &[UserMicros, TotalMicros])),
        ("cost-sidecar", headline(samples, Interface::Sidecar, &sidecar)),
        ("cost-engine", engine::report(engine)),
        ("cost-targets", targets),
        ("cost-wide", wide),
        ("cost-misses", verdicts.join("\n")),
    ]
}

fn title(measure: Measure) -> &'static str {
    match measure {
        TotalMicros => "CPU µs",
        UserMicros => "User µs",
        P99Micros => "p99 µs at half load",
        FirstAnswerMillis => "First answer ms",
        RestingMegabytes => "MB at rest",
    }
}

pub fn amount(value: Option<f64>) -> String {
    value
        .map(|value| if value < 100.0 { format!("{value:.1}") } else { whole(value) })
        .unwrap_or_default()
}

fn ratio(value: Option<f64>) -> String {
    value.map(|value| format!("{value:.2}")).unwrap_or_default()
}

fn headline(samples: &Samples, interface: Interface, measures: &[Measure]) -> String {
    let titles = measures.iter().map(|&measure| title(measure).to_owned());
    let mut rows = vec![row([&format!("{interface:?}"), "CPU ÷ usual"], titles)];
    for &subject in
        Subject::value_variants().iter().filter(|subject| subject.interface() == interface)
    {
        let relative = samples.ratio(HEADLINE, [subject, interface.usual_peer()], TotalMicros);
        let cell = |&measure| amount(samples.median(HEADLINE, subject, measure));
        rows.push(row([subject.title(), &ratio(relative)], measures.iter().map(cell)));
    }
    table(1, &rows)
}

fn targets(samples: &Samples, engine: &[EngineCost]) -> String {
    let head =
        ["Subject", "Measure", "Measured", "At most", "Verdict", "hyper floor", "Socket floor"];
    let mut rows = vec![row(head, [])];
    let mut add = |labels: [&str; 2], figure: Option<f64>, limit: f64, floors: [Option<f64>; 2]| {
        let verdict = verdict(figure.map(|figure| figure <= limit)).to_owned();
        let cells = [ratio(figure), limit.to_string(), verdict];
        rows.push(row(labels, cells.into_iter().chain(floors.map(ratio))));
    };
    for &(peer, measure, limit) in RATIO_TARGETS {
        let own = peer.interface().riband();
        let floors = if own == Library { [Hyper, Sockets] } else { [HyperProxy, Copier] };
        let over_peer = |subject| samples.ratio(HEADLINE, [subject, peer], measure);
        let subject = format!("{} ÷ {}", own.title(), peer.title());
        add([&subject, title(measure)], over_peer(own), limit, floors.map(over_peer));
    }
    for &(adapter, limit) in ADAPTER_TARGETS {
        let figure = samples.ratio(HEADLINE, [adapter, Reqwest], TotalMicros);
        let subject = format!("{} ÷ {}", adapter.title(), Reqwest.title());
        add([&subject, title(TotalMicros)], figure, limit, [None; 2]);
    }
    for &(measure, limit) in SIDECAR_TARGETS {
        let figure = samples.median(HEADLINE, Sidecar, measure);
        add([Sidecar.title(), title(measure)], figure, limit, [None; 2]);
    }
    let [few, many] = [10, 10_000].map(|instances| engine::pick_nanos(engine, instances));
    let growth = many.zip(few).map(|(many, few)| many / few);
    add(["engine, 10 instances", "Pick and record ns"], few, PICK_TARGET, [None; 2]);
    add(["engine, 10,000 ÷ 10 instances", "Pick and record ns"], growth, GROWTH_TARGET, [None; 2]);
    table(2, &rows)
}

fn wide(samples: &Samples) -> String {
    let head = ["Interface", "Case", "Cheapest peer"];
    let figures = ["riband µs", "Peer µs", "÷ cheapest", "÷ usual", "÷ hyper floor", "Verdict"];
    let mut rows = vec![row(head, figures.map(str::to_owned))];
    for &interface in Interface::value_variants() {
        rows.extend(
            cases::all().iter().filter_map(|case| against_cheapest(samples, case, interface)),
        );
    }
    table(3, &rows)
}

fn against_cheapest(samples: &Samples, case: &Case, interface: Interface) -> Option<Vec<String>> {
    let cost = |subject| samples.median(case.name, subject, TotalMicros);
    let divide = |subject, peer| samples.ratio(case.name, [subject, peer], TotalMicros);
    let is_peer = |subject: &Subject| subject.interface() == interface && subject.is_peer();
    let peers =
        case.subjects.iter().copied().filter(is_peer).filter_map(|peer| Some((peer, cost(peer)?)));
    let (peer, peer_cost) = peers.min_by(|a, b| a.1.total_cmp(&b.1))?;
    let of_peer = divide(interface.riband(), peer);
    let of_floor = interface.floor().and_then(|floor| divide(interface.riband(), floor));
    let is_met = of_peer.map(|of_peer| {
        of_peer <= OF_CHEAPEST_PEER || of_floor.is_some_and(|of_floor| of_floor <= OF_FLOOR)
    });
    let figures = [
        amount(cost(interface.riband())),
        amount(Some(peer_cost)),
        ratio(of_peer),
        ratio(divide(interface.riband(), interface.usual_peer())),
        ratio(of_floor),
        verdict(is_met).to_owned(),
    ];
    Some(row([&format!("{interface:?}"), case.title, peer.title()], figures))
}
