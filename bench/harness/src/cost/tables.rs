//! The cost benchmark's report.

use clap::ValueEnum;

use super::Subject::{self, *};
use super::cases::{self, Case, HEADLINE};
use super::samples::Measure::{self, *};
use super::samples::Samples;
use super::subject::Interface;
use crate::report::{Section, hardware, row, table, verdict, whole};

/// What riband's figure, divided by a peer's, may be at most.
const RATIO_TARGETS: &[(Subject, Measure, f64)] = &[
    (Reqwest, TotalMicros, 0.6),
    (Reqwest, UserMicros, 0.4),
    (HyperUtil, TotalMicros, 1.0),
    (Apache, TotalMicros, 0.5),
    (Ribbon, TotalMicros, 0.5),
    (Nginx, TotalMicros, 1.0),
    (Haproxy, TotalMicros, 0.9),
    (Envoy, TotalMicros, 0.4),
    (Nginx, P99Micros, 1.0),
];
/// What the sidecar's own figure may be at most.
const SIDECAR_TARGETS: &[(Measure, f64)] = &[(RestingMegabytes, 12.0), (FirstAnswerMillis, 20.0)];

pub fn sections(samples: &Samples) -> Vec<Section> {
    let sidecar = [UserMicros, TotalMicros, P99Micros, RestingMegabytes, FirstAnswerMillis];
    vec![
        ("cost-run", format!("Measured on {}.\n", hardware())),
        ("cost-library", headline(samples, Interface::Library, &[UserMicros, TotalMicros])),
        ("cost-sidecar", headline(samples, Interface::Sidecar, &sidecar)),
        ("cost-targets", targets(samples)),
        ("cost-wide", wide(samples)),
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
    let mut rows = vec![row(
        [&format!("{interface:?}")],
        measures.iter().map(|&measure| title(measure).to_owned()),
    )];
    for &subject in
        Subject::value_variants().iter().filter(|subject| subject.interface() == interface)
    {
        let cell = |&measure| amount(samples.median(HEADLINE, subject, measure));
        rows.push(row([subject.title()], measures.iter().map(cell)));
    }
    table(1, &rows)
}

fn targets(samples: &Samples) -> String {
    let mut rows = vec![row(["Subject", "Measure", "Measured", "At most", "Verdict"], [])];
    let mut add = |subject: &str, measure, figure: Option<f64>, limit: f64| {
        let verdict = verdict(figure.map(|figure| figure <= limit)).to_owned();
        rows.push(row([subject, title(measure)], [ratio(figure), limit.to_string(), verdict]));
    };
    for &(peer, measure, limit) in RATIO_TARGETS {
        let subject = format!("{} ÷ {}", peer.interface().riband().title(), peer.title());
        add(&subject, measure, samples.ratio(HEADLINE, peer, measure), limit);
    }
    for &(measure, limit) in SIDECAR_TARGETS {
        add(Sidecar.title(), measure, samples.median(HEADLINE, Sidecar, measure), limit);
    }
    table(2, &rows)
}

fn wide(samples: &Samples) -> String {
    let head =
        ["Interface", "Case", "Cheapest peer", "riband µs", "Peer µs", "÷ cheapest", "÷ usual"];
    let mut rows = vec![row(head, [])];
    for &interface in Interface::value_variants() {
        rows.extend(
            cases::all().iter().filter_map(|case| against_cheapest(samples, case, interface)),
        );
    }
    table(3, &rows)
}

fn against_cheapest(samples: &Samples, case: &Case, interface: Interface) -> Option<Vec<String>> {
    let cost = |subject| samples.median(case.name, subject, TotalMicros);
    let is_peer = |subject: &Subject| {
        subject.interface() == interface
            && *subject != interface.riband()
            && !Subject::ADAPTERS.contains(subject)
    };
    let peers =
        case.subjects.iter().copied().filter(is_peer).filter_map(|peer| Some((peer, cost(peer)?)));
    let (peer, peer_cost) = peers.min_by(|a, b| a.1.total_cmp(&b.1))?;
    let figures = [
        amount(cost(interface.riband())),
        amount(Some(peer_cost)),
        ratio(samples.ratio(case.name, peer, TotalMicros)),
        ratio(samples.ratio(case.name, interface.usual_peer(), TotalMicros)),
    ];
    Some(row([&format!("{interface:?}"), case.title, peer.title()], figures))
}
