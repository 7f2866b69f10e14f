//! Says in plain words how a service and its instances are doing.

use riband::discovery::{DiscoveryStatus, ListState};
use riband::{
    BreakerState, FailureKind, GroupStatus, InstanceStatus, ServiceStatus, StatusCode, Verdict,
};
use riband_core::policy::SplitPolicy;
use serde::Serialize;

use super::history::ServiceHistory;
use super::instance_history::{Counts, InstanceHistory};

/// The share of failed calls, or of an instance's attempts, from which it counts as failing.
const FAILING_SHARE: f64 = 0.05;
/// Below this, the odd failed call is not worth a warning.
const NOTABLE_SHARE: f64 = 0.001;
/// A caller that hangs up is not a failure. If most callers do, though, the service may have hung
/// before riband learnt how long its routes usually take.
const NOTABLE_CANCELLED_SHARE: f64 = 0.5;
/// An instance is silent once this many callers, and all that it had, left without an answer.
const NOTABLE_CANCELLED_ATTEMPTS: u64 = 3;
const NOTABLE_SLOWDOWN: f32 = 2.0;
const NOTABLE_ATTEMPTS_PER_CALL: f64 = 1.2;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ServiceHealth {
    /// So many calls fail that callers notice.
    Failing,
    /// Something is wrong, but nearly all calls succeed.
    Degraded,
    Healthy,
    Idle,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum InstanceState {
    Out,
    Failing,
    Slow,
    Warming,
    Standby,
    Excluded,
    Healthy,
    /// It has no known problem, but no attempt has ended on it lately.
    Idle,
}

impl InstanceState {
    fn problem(self) -> Option<&'static str> {
        match self {
            Self::Out => Some("out of service"),
            Self::Failing => Some("failing"),
            Self::Slow => Some("slow"),
            Self::Warming | Self::Standby | Self::Excluded | Self::Healthy | Self::Idle => None,
        }
    }
}

/// An instance's state, and the reason for it. `stands_by` says that others have a better priority.
pub(super) fn of_instance(
    status: &InstanceStatus,
    past: &InstanceHistory,
    stands_by: bool,
) -> (InstanceState, Option<String>) {
    let Counts { attempts, failures: failed, route_failures, cancelled } =
        past.last_known().map(|it| it.counts).unwrap_or_default();
    let has_served = failed + cancelled < attempts;
    // A route that fails everywhere excuses only an instance that serves some other.
    let own_failures = if has_served { failed.saturating_sub(route_failures) } else { failed };
    let wrong_answers =
        past.last_known().map_or(0.0, |it| it.wrong_answers).max(status.wrong_answers());
    let (slowdown, is_quiet) = (past.slowdown(), past.attempts() == 0);
    let failures = status.counts.last_failure.filter(|_| failed > 0).map(|(verdict, status)| {
        format!("{failed} of {attempts} attempts failed: {}", failure_in_words(verdict, status))
    });
    let evidence = failures.as_ref().map(|failures| format!("; {failures}")).unwrap_or_default();
    if status.member.is_excluded() {
        (InstanceState::Excluded, Some("the configuration excludes it".to_owned()))
    } else if let Some(cause) = status.out_of_service {
        (InstanceState::Out, Some(format!("{cause}{evidence}")))
    } else if own_failures > 0 && own_failures as f64 >= attempts as f64 * FAILING_SHARE {
        (InstanceState::Failing, failures)
    } else if f64::from(wrong_answers) >= FAILING_SHARE {
        let reason = "on some route it answers 4xx far more often than the others";
        (InstanceState::Failing, Some(format!("{reason}{evidence}")))
    } else if route_failures == 0 && f64::from(status.excess_failures()) >= FAILING_SHARE {
        (InstanceState::Failing, Some(failures.unwrap_or("its latest attempts failed".to_owned())))
    } else if slowdown >= NOTABLE_SLOWDOWN {
        (
            InstanceState::Slow,
            Some(format!("it takes about {slowdown:.0} times as long as the others{evidence}")),
        )
    } else if !has_served && cancelled >= NOTABLE_CANCELLED_ATTEMPTS {
        let reason = format!("it answered none of {attempts} attempts before their callers left");
        (InstanceState::Slow, Some(reason))
    } else if stands_by && is_quiet {
        (InstanceState::Standby, Some("instances of a better priority come first".to_owned()))
    } else if status.warm_share() < 1.0 {
        let share = status.warm_share() * 100.0;
        (
            InstanceState::Warming,
            Some(format!("it is new, and gets {share:.0}% of its share so far")),
        )
    } else if is_quiet && status.in_flight == 0 {
        let known = if attempts == 0 { "no attempt has ended on it yet" } else { "it was healthy" };
        (InstanceState::Idle, Some(known.to_owned()))
    } else {
        let excuse = (route_failures > 0).then(|| {
            format!("{route_failures} of {attempts} attempts failed on routes that others fail too")
        });
        (InstanceState::Healthy, excuse)
    }
}

fn failure_in_words(verdict: Verdict, status: Option<StatusCode>) -> String {
    match verdict {
        Verdict::Failed(FailureKind::Connect) => "could not connect".to_owned(),
        Verdict::Failed(FailureKind::Tls) => "TLS failed".to_owned(),
        Verdict::Failed(kind) => kind.name().replace('_', " "),
        Verdict::TimedOut | Verdict::CallerLeft => "no answer came in time".to_owned(),
        _ if status.is_some_and(|status| status.is_server_error()) => "it answers 5xx".to_owned(),
        _ => "its answers report a failure".to_owned(),
    }
}

/// A service's health and a summary of it. A service that is no longer called is judged by its last
/// calls. `instances` has each instance's address and state.
pub(super) fn of_service(
    status: &ServiceStatus,
    discovery: Option<&DiscoveryStatus>,
    past: &ServiceHistory,
    instances: &[(&str, InstanceState)],
) -> (ServiceHealth, String) {
    let (known, is_called) =
        (past.last_known.map(|(_, sums)| sums).unwrap_or_default(), past.window().calls > 0);
    let per_call = |count: u64| count as f64 / known.calls.max(1) as f64;
    let (failed, attempts) = (per_call(known.failed).min(1.0), per_call(known.attempts));
    let is_open = status.breaker == Some(BreakerState::Open);
    let mut problems = Vec::new();
    problems.extend(list_problem(discovery, instances));
    problems.extend(breaker_problem(status));
    if failed >= NOTABLE_SHARE {
        let decimals = usize::from(failed < 0.1);
        let calls_fail = if is_called { "calls fail" } else { "the last calls failed" };
        problems.push(format!("{:.decimals$}% of {calls_fail}.", failed * 100.0));
    }
    let cancelled = per_call(known.cancelled).min(1.0);
    let is_abandoned = cancelled >= NOTABLE_CANCELLED_SHARE && cancelled > failed;
    if is_abandoned {
        problems.push(format!("{:.0}% of callers left before their answer.", cancelled * 100.0));
    }
    problems.extend(instance_problems(instances, is_called));
    problems.extend(group_problems(&status.groups));
    if status.calls_queued > 0 {
        problems.push(format!("It is overloaded: {} calls wait their turn.", status.calls_queued));
    }
    if status.retry_budget.is_some_and(|retries| retries < 1.0) && failed > 0.0 {
        problems.push("The retry budget is spent, which holds further retries back.".to_owned());
    }
    if is_called && attempts >= NOTABLE_ATTEMPTS_PER_CALL {
        problems.push(format!("Retries add {:.0}% to the attempts.", (attempts - 1.0) * 100.0));
    }

    if is_called && failed == 0.0 && !is_abandoned {
        problems.extend((!problems.is_empty()).then(|| "No call fails.".to_owned()));
    }
    match (problems.is_empty(), is_called) {
        (true, true) => (ServiceHealth::Healthy, "All is well.".to_owned()),
        (true, false) => (ServiceHealth::Idle, "No call has ended lately.".to_owned()),
        _ if is_open || failed >= FAILING_SHARE => (ServiceHealth::Failing, problems.join(" ")),
        _ => (ServiceHealth::Degraded, problems.join(" ")),
    }
}

/// `groups` is empty unless the service's calls are split.
fn group_problems(groups: &[GroupStatus]) -> Vec<String> {
    // The rest take over the shares of empty groups, even if their own share is 0%.
    let takes_calls = |group: &GroupStatus| {
        group.instances > 0 && (group.percent > 0.0 || &*group.name == SplitPolicy::REST)
    };
    if groups.iter().any(takes_calls) {
        let empty = groups.iter().filter(|group| group.lacks_instances());
        empty.map(|group| format!("The group {group}.")).collect()
    } else if groups.iter().any(|group| group.instances > 0) {
        vec![
            "Every instance is in a group at 0%, so calls fail unless they ask for a group.".into(),
        ]
    } else {
        // `list_problem` says that there is no instance to call.
        Vec::new()
    }
}

fn breaker_problem(status: &ServiceStatus) -> Option<String> {
    Some(match &status.route_breakers[..] {
        _ if status.breaker == Some(BreakerState::Open) => {
            "The breaker is open, so calls are refused.".to_owned()
        }
        [] => return None,
        [one] => {
            format!("The breaker of {} is {}, so calls to it are refused.", one.route, one.state)
        }
        [first, second] => {
            format!("The breakers of {} and {} refuse calls.", first.route, second.route)
        }
        [first, rest @ ..] => {
            format!("The breakers of {} and {} other routes refuse calls.", first.route, rest.len())
        }
    })
}

fn list_problem(
    discovery: Option<&DiscoveryStatus>,
    instances: &[(&str, InstanceState)],
) -> Option<String> {
    let problem = match discovery.map(|discovery| discovery.state) {
        Some(ListState::Idle) => return None,
        Some(ListState::Loading) => "The list of instances has not come yet.",
        Some(ListState::Stale) => "Discovery is failing, so an earlier list is in use.",
        Some(ListState::Restored) => "Discovery has not answered, so the list on disk is in use.",
        Some(ListState::Held) => "Discovery lists no instance, so an earlier list is kept for now.",
        _ if instances.is_empty() => "There are no instances to call.",
        _ if instances.iter().all(|(_, state)| *state == InstanceState::Excluded) => {
            "Every instance is excluded."
        }
        _ => return None,
    };
    Some(problem.to_owned())
}

/// Names the instances in trouble or, if there are many, counts them.
fn instance_problems(instances: &[(&str, InstanceState)], is_called: bool) -> Option<String> {
    let (is, are) = if is_called { ("is", "are") } else { ("was last seen", "were last seen") };
    let unhealthy =
        instances.iter().filter_map(|(address, state)| Some((address, state.problem()?)));
    Some(match unhealthy.collect::<Vec<_>>()[..] {
        [] => return None,
        [(address, problem)] => format!("{address} {is} {problem}."),
        [(first, its), (second, others)] if its == others => {
            format!("{first} and {second} {are} {its}.")
        }
        [(first, its), (second, others)] => {
            format!("{first} {is} {its} and {second} {is} {others}.")
        }
        ref many => format!("{} of {} instances {are} in trouble.", many.len(), instances.len()),
    })
}
