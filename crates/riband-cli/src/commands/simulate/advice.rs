//! What to change. Each change that could matter is simulated on its own, and only one that is seen
//! to help is advised, with what it gains and what it costs.

use std::cmp::Reverse;
use std::time::Duration;

use riband_config::Origins;
use riband_core::policy::Policy;
use riband_core::settings::{RuleKind, ServiceSettings};
use riband_sim::Run;
use riband_sim::scenario::Scenario;
use serde::Serialize;

use super::report::{Figures, Report};
use super::words::{number, percent, time};

/// Any other change stops repeated writes only by luck, and this one is due even if luck spared them.
const ALL_METHODS: &[&str] = &["retry.all-methods"];

/// A change to the settings.
pub(super) struct Change {
    /// The keys it concerns, by riband's own names.
    keys: &'static [&'static str],
    action: Action,
    why: String,
    edit: Box<dyn Fn(&mut ServiceSettings)>,
}

enum Action {
    Remove,
    Set(String),
}

#[derive(Serialize)]
pub(super) struct Advice {
    /// What to do, with the user's own spelling of the keys.
    pub(super) change: String,
    pub(super) why: String,
    pub(super) effects: Vec<String>,
    pub(super) stops_repeated_writes: bool,
    /// The file and line. JSON leaves it out, as it can differ between machines.
    #[serde(skip)]
    pub(super) location: Option<String>,
}

impl Change {
    pub(super) fn worth_trying(settings: &ServiceSettings, scenario: &Scenario) -> Vec<Self> {
        let Ok(policy) = Policy::new(settings) else { return Vec::new() };
        let mut changes = retry_changes(settings, &policy);
        changes.extend(timeout_changes(&policy, scenario));
        changes.extend(service_changes(settings, &policy));
        changes.retain(|change| change.applied_to(settings) != *settings);
        changes
    }

    pub(super) fn applied_to(&self, settings: &ServiceSettings) -> ServiceSettings {
        let mut changed = settings.clone();
        (self.edit)(&mut changed);
        changed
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

    fn in_words(&self, service: &str, origins: &Origins) -> (String, Option<String>) {
        let stated: Vec<_> = self.keys.iter().filter_map(|key| origins.get(service, key)).collect();
        let mut written: Vec<_> = stated.iter().map(|origin| origin.key.as_str()).collect();
        written.dedup();
        let own = match service {
            "default" => format!("riband.default.{}", self.keys[0]),
            _ => format!("riband.services.{service}.{}", self.keys[0]),
        };
        let keys = if written.is_empty() { own } else { written.join(" and ") };
        let words = match &self.action {
            Action::Remove => format!("Remove {keys}"),
            Action::Set(value) => format!("Set {keys}={value}"),
        };
        (words, stated.first().map(|origin| origin.location.to_string()))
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
    let patience = total.map_or(scenario.give_up, |total| total.min(scenario.give_up));
    let set_read = |to: Duration, why: String| {
        let to = Duration::from_millis(to.as_millis().max(1) as u64);
        let edit = move |s: &mut ServiceSettings| s.call.read_timeout = Some(to);
        Change::set(&["read-timeout"], to.as_millis().to_string(), why, edit)
    };
    let mut changes = Vec::new();
    if read.is_none_or(|read| read >= patience) && patience / 3 >= slowest * 5 {
        let now = read.map_or("unlimited".to_owned(), time);
        let why = format!(
            "The read timeout is {now}, but a call is given up after {}, so one that meets a hung \
             instance is never retried. Keep it above your slowest honest call.",
            time(patience)
        );
        changes.push(set_read(patience / 3, why));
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
    // Whoever hashes or sticks calls to instances has a reason that no scenario knows of.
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
            |s| s.breaker = Some(false),
        ));
    }
    changes
}

/// One scenario before and after a change.
struct Shift<'a> {
    name: &'a str,
    before: &'a Figures,
    after: Figures,
}

impl Shift<'_> {
    /// The bad calls that the change saves, or 0 if chance could explain them.
    fn saved(&self) -> i64 {
        let (before, after) = (self.before.run.score.bad(), self.after.run.score.bad());
        // Counts of chance events differ by about their square root.
        let noise = 2.0 * ((before + after) as f64).sqrt();
        let difference = before.abs_diff(after) as f64;
        let is_real = difference > noise.max(before.min(after) as f64 / 5.0);
        if is_real { before as i64 - after as i64 } else { 0 }
    }

    fn bad_calls(&self, verb: &str) -> String {
        let [before, after] = [self.before, &self.after].map(|of| number(of.run.score.bad()));
        format!("In {}, failed or late calls {verb} from {before} to {after}.", self.name)
    }

    fn load_shed(&self) -> f64 {
        self.before.added_load - self.after.added_load.max(0.0)
    }
}

/// The changes that help, the most important first. `runs` has each change's runs.
pub(super) fn judge(
    changes: &[Change],
    runs: &[Vec<Run>],
    report: &Report,
    origins: &Origins,
) -> Vec<Advice> {
    let judged = changes.iter().zip(runs).filter_map(|(change, runs)| {
        let shifts = report.scenarios.iter().zip(runs).map(|(both, run)| Shift {
            name: &both.name,
            before: &both.yours,
            after: Figures::new(run, &both.scenario),
        });
        let Effects { sentences, stops_repeated_writes, saved } =
            Effects::of(&shifts.collect::<Vec<_>>(), change.keys == ALL_METHODS)?;
        let (words, location) = change.in_words(&report.service, origins);
        let why = change.why.clone();
        Some((
            saved,
            Advice { change: words, why, effects: sentences, stops_repeated_writes, location },
        ))
    });
    let mut judged: Vec<_> = judged.collect();
    judged.sort_by_key(|(saved, advice)| Reverse((advice.stops_repeated_writes, *saved)));
    judged.into_iter().map(|(_, advice)| advice).collect()
}

struct Effects {
    sentences: Vec<String>,
    stops_repeated_writes: bool,
    saved: i64,
}

impl Effects {
    /// `None` if the change does not help on the whole.
    fn of(shifts: &[Shift<'_>], stops_repeated_writes: bool) -> Option<Self> {
        let writes_before: u64 = shifts.iter().map(|shift| shift.before.repeated_writes).sum();
        let writes_after: u64 = shifts.iter().map(|shift| shift.after.repeated_writes).sum();
        let saved: i64 = shifts.iter().map(Shift::saved).sum();
        let lighter = shifts.iter().max_by(|a, b| a.load_shed().total_cmp(&b.load_shed()));
        let lighter = lighter.filter(|shift| shift.load_shed() >= 0.1);
        let helps = saved > 0 || (saved == 0 && lighter.is_some());
        if !(stops_repeated_writes || helps) {
            return None;
        }

        let mut sentences = Vec::new();
        if stops_repeated_writes && writes_after < writes_before {
            let [before, after] = [writes_before, writes_after].map(number);
            sentences.push(format!("Repeated writes fall from {before} to {after}."));
        }
        let mut by_gain: Vec<_> = shifts.iter().collect();
        by_gain.sort_by_key(|shift| Reverse(shift.saved()));
        let gains = by_gain.iter().take(2).filter(|shift| shift.saved() > 0);
        sentences.extend(gains.map(|shift| shift.bad_calls("fall")));
        if let Some(Shift { name, before, after }) = lighter {
            let [before, after] = [before, after].map(|of| percent(of.added_load));
            sentences.push(format!("In {name}, added load falls from {before} to {after}."));
        }
        let cost = by_gain.last().filter(|shift| shift.saved() < 0);
        sentences.extend(cost.map(|shift| shift.bad_calls("rise")));
        Some(Self { sentences, stops_repeated_writes, saved })
    }
}
