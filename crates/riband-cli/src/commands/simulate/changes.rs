//! The changes to a service's settings that are worth simulating.

use std::time::Duration;

use riband_core::policy::Policy;
use riband_core::settings::{RuleKind, ServiceSettings};
use riband_sim::scenario::Scenario;

use super::words::time;

const ALL_METHODS: &[&str] = &["retry.all-methods"];

/// A change to the settings.
pub(super) struct Change {
    /// The keys it concerns, by riband's own names.
    pub(super) keys: &'static [&'static str],
    pub(super) action: Action,
    pub(super) why: String,
    edit: Box<dyn Fn(&mut ServiceSettings)>,
}

pub(super) enum Action {
    Remove,
    Set(String),
}

impl Change {
    pub(super) fn worth_trying(settings: &ServiceSettings, scenario: &Scenario) -> Vec<Self> {
        let Ok(policy) = Policy::new(settings) else { return Vec::new() };
        let mut changes = retry_changes(settings, &policy);
        changes.extend(timeout_changes(&policy, scenario));
        changes.extend(service_changes(settings, &policy));
        changes.retain(|change| !change.is_made_in(settings));
        changes
    }

    /// Whether `settings` are already as the change would have them.
    pub(super) fn is_made_in(&self, settings: &ServiceSettings) -> bool {
        let mut changed = settings.clone();
        (self.edit)(&mut changed);
        changed == *settings
    }

    /// Whether this change stops writes from being resent. It is advised even if, by luck, the
    /// simulation repeated none.
    pub(super) fn stops_repeated_writes(&self) -> bool {
        self.keys == ALL_METHODS
    }

    fn remove(keys: &'static [&'static str], why: &str, edit: fn(&mut ServiceSettings)) -> Self {
        Self { keys, action: Action::Remove, why: why.to_owned(), edit: Box::new(edit) }
    }

    fn set(
        key: &'static [&'static str; 1],
        value: String,
        why: impl Into<String>,
        edit: impl Fn(&mut ServiceSettings) + 'static,
    ) -> Self {
        Self { keys: key, action: Action::Set(value), why: why.into(), edit: Box::new(edit) }
    }
}

fn retry_changes(settings: &ServiceSettings, policy: &Policy) -> Vec<Change> {
    let mut changes = vec![
        Change::remove(
            ALL_METHODS,
            "It resends a POST that timed out, although the first may have run.",
            |s| s.call.retry_all_methods = s.call.retry_all_methods.filter(|on| !on),
        ),
        Change::remove(
            &["retry.enabled"],
            "With one attempt, every call that meets a bad instance fails.",
            |s| s.call.retry_enabled = s.call.retry_enabled.filter(|on| *on),
        ),
        Change::remove(
            &["retry.same-instance", "retry.next-instance"],
            if settings.call.retries_same_instance > Some(0) {
                "These counts try a bad instance again before moving on. Without them, a retry \
                 goes straight to another."
            } else {
                "Without these counts, a call gets three attempts, and a refused connection uses \
                 none of them up."
            },
            |s| (s.call.retries_same_instance, s.call.retries_next_instance) = (None, None),
        ),
        Change::remove(
            &["retry.wait"],
            "A retry that goes to another instance has nothing to wait for.",
            |s| s.call.retry_wait = None,
        ),
        Change::remove(
            &["retry.max-attempts"],
            "The default of three attempts suits these faults better.",
            |s| s.call.max_attempts = None,
        ),
        Change::remove(
            &["retry.budget.enabled"],
            "Without a budget, retries multiply the load just when the service can least take it.",
            |s| s.retry_budget = s.retry_budget.filter(|on| *on),
        ),
        Change::remove(
            &["retry.budget.percent", "retry.budget.floor"],
            "The default budget, a retry for every ten calls, suits these faults better.",
            |s| (s.retry_budget_percent, s.retry_budget_floor) = (None, None),
        ),
    ];
    if policy.call.unavailable.is_some() {
        changes.push(Change::set(
            &["retry.unavailable.enabled"],
            "false".to_owned(),
            "The 503 strategy waits before each retry, even when another instance is free.",
            |s| s.call.unavailable_retry = Some(false),
        ));
    }
    if !policy.call.hedge {
        changes.push(Change::set(
            &["hedge.enabled"],
            "true".to_owned(),
            "An unusually slow GET is then raced against a second copy. Do this only if no GET of \
             this service writes.",
            |s| s.call.hedge = Some(true),
        ));
    }
    changes
}

fn timeout_changes(policy: &Policy, scenario: &Scenario) -> Vec<Change> {
    let slowest = scenario.routes.iter().map(|route| route.median).max().unwrap_or_default();
    let (read, total) = (policy.call.read_timeout, policy.call.total_timeout);
    let longest_wait = total.map_or(scenario.give_up, |total| total.min(scenario.give_up));
    let set_read = |to: Duration, why: String| {
        let to = Duration::from_millis(to.as_millis().max(1) as u64);
        let edit = move |s: &mut ServiceSettings| s.call.read_timeout = Some(to);
        Change::set(&["read-timeout"], to.as_millis().to_string(), why, edit)
    };
    let mut changes = Vec::new();
    if read.is_none_or(|read| read >= longest_wait) && longest_wait / 3 >= slowest * 5 {
        let now = read.map_or("unlimited".to_owned(), time);
        let why = format!(
            "The read timeout is {now}, but a call is given up after {}, so one that meets a hung \
             instance is never retried. Keep it above your slowest honest call.",
            time(longest_wait)
        );
        changes.push(set_read(longest_wait / 3, why));
    }
    if let Some(read) = read.filter(|read| *read < slowest * 5) {
        let why = format!("{} cuts off calls that are only a little slow.", time(read));
        changes.push(set_read(slowest * 10, why));
    }
    changes
}

fn service_changes(settings: &ServiceSettings, policy: &Policy) -> Vec<Change> {
    let mut changes = vec![
        Change::remove(
            &["max-concurrent-calls"],
            "Slow calls fill this limit, and then calls that would succeed are refused.",
            |s| s.max_concurrent_calls = None,
        ),
        Change::remove(
            &["ejection.enabled"],
            "Without ejection, calls keep going to an instance that keeps failing.",
            |s| s.ejection = s.ejection.filter(|on| *on),
        ),
        Change::remove(
            &["overload-control.enabled"],
            "Without it, calls pile up in an overloaded service, and the backlog outlives the fault.",
            |s| s.overload_control = s.overload_control.filter(|on| *on),
        ),
    ];
    // Consistent hashing and sticky sessions are chosen for reasons that no scenario models.
    let keeps_rule = [RuleKind::Adaptive, RuleKind::ConsistentHash, RuleKind::Sticky];
    if settings.rule.is_some_and(|rule| !keeps_rule.contains(&rule)) {
        let why = "The default rule moves calls off an instance as soon as it is slow or silent.";
        changes.push(Change::remove(&["rule"], why, |s| s.rule = None));
    }
    if policy.breaker.is_some() {
        changes.push(Change::set(
            &["breaker.enabled"],
            "false".to_owned(),
            "An open breaker refuses calls even after the service has recovered. Timeouts, \
             instance health and the retry budget go on working without it.",
            |s| s.call.breaker = Some(false),
        ));
    }
    changes
}
