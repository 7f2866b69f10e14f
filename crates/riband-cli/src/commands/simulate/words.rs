//! Numbers, times and faults as people read them.

use std::time::Duration;

use riband_sim::scenario::{Effect, Fault, Scenario};

/// `12,345`.
pub(super) fn number(value: u64) -> String {
    match value {
        ..1000 => value.to_string(),
        _ => format!("{},{:03}", number(value / 1000), value % 1000),
    }
}

/// `2.5 ms`, `250 ms`, `1.2 s`.
pub(super) fn time(time: Duration) -> String {
    millis(time.as_secs_f64() * 1e3)
}

pub(super) fn millis(millis: f64) -> String {
    match millis {
        ..10.0 => format!("{} ms", (millis * 10.0).round() / 10.0),
        ..999.5 => format!("{millis:.0} ms"),
        _ => format!("{} s", (millis / 100.0).round() / 10.0),
    }
}

/// `0%`, `0.03%`, `1.5%`, `25%`.
pub(super) fn percent(share: f64) -> String {
    let steps = match share.abs() {
        ..0.001 => 100.0,
        ..0.1 => 10.0,
        _ => 1.0,
    };
    // Adding zero turns -0 into 0.
    format!("{}%", (share * 100.0 * steps).round() / steps + 0.0)
}

/// Text from a file, made safe for a terminal.
pub(super) fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// The fleet and its load, in a line.
pub(super) fn fleet(scenario: &Scenario) -> String {
    format!(
        "{}, {} calls a second for {}, {} a call; callers give up after {}",
        crate::format::count(scenario.instances, "instance"),
        scenario.rate,
        time(scenario.duration),
        time(scenario.routes[0].median),
        time(scenario.give_up),
    )
}

/// What goes wrong, in a line.
pub(super) fn faults(scenario: &Scenario) -> String {
    let mut parts: Vec<_> = scenario.faults.iter().map(|one| fault(one, scenario)).collect();
    if scenario.clients > 1 {
        parts.insert(0, format!("{} clients share the load", scenario.clients));
    }
    let mut line = if parts.is_empty() { "no fault".to_owned() } else { parts.join("; ") };
    line[..1].make_ascii_uppercase();
    line
}

fn fault(fault: &Fault, scenario: &Scenario) -> String {
    let affected = fault.instances.as_ref().map_or(scenario.instances, Vec::len);
    let (who, one) = match affected {
        _ if scenario.instances == 1 => ("the only instance".to_owned(), true),
        _ if affected >= scenario.instances => ("every instance".to_owned(), true),
        _ => (format!("{affected} of {} instances", scenario.instances), affected == 1),
    };
    let (is, s) = if one { ("is", "s") } else { ("are", "") };
    let what = match fault.effect {
        Effect::Down => format!("{is} down"),
        Effect::Hang => format!("hang{s}"),
        Effect::Freeze => format!("freeze{s}"),
        Effect::Slow { factor } => format!("{is} {factor} times slower"),
        Effect::Status { status, share: 1.0 } => format!("answer{s} {status}"),
        Effect::Status { status, share } => format!("answer{s} {status} to {}", percent(share)),
        Effect::Cut { share } => format!("cut{s} off {} of responses", percent(share)),
    };
    match (fault.each, fault.until) {
        (Some(each), _) => format!("{who} {what} for {} in turn", time(each)),
        (None, Some(until)) => {
            format!("{who} {what} for {}", time(until.saturating_sub(fault.from)))
        }
        (None, None) => format!("{who} {what}"),
    }
}
