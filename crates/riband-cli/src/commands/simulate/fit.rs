//! Scales the scenarios to the user's fleet, load and timeouts.

use std::time::Duration;

use riband_core::settings::ServiceSettings;
use riband_sim::scenario::{Group, Scenario, parse_time};

use super::scenarios::{all_built_in, is_general, read_file};
use super::words;
use crate::failure::Failure;

/// Enough calls for one in a thousand to show, and few enough to be quick.
const TARGET_CALLS: f64 = 10_000.0;
/// A low rate makes the run longer, until it has this many calls.
const MIN_CALLS: f64 = 2_000.0;
const MAX_DURATION: Duration = Duration::from_secs(24 * 3600);

/// The options that describe the user's service.
#[derive(Clone, Copy, clap::Args)]
pub(super) struct FleetArgs {
    /// The number of instances [default: as many as are listed, or else 8]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=50_000))]
    instances: Option<u16>,

    /// Calls a second [default: 125 for each instance, up to 1000]
    #[arg(long, value_name = "N", value_parser = rate)]
    rate: Option<f64>,

    /// The median time that a healthy instance takes [default: 10ms]
    #[arg(long, value_name = "TIME", value_parser = positive_time)]
    latency: Option<Duration>,

    /// How long calls keep arriving [default: 10s, or more for slow or quiet services]
    #[arg(long, value_name = "TIME", value_parser = positive_time)]
    duration: Option<Duration>,

    /// When a caller stops waiting [default: 3s, or as long as your timeouts need]
    #[arg(long, value_name = "TIME", value_parser = positive_time)]
    give_up: Option<Duration>,
}

pub(super) fn time(text: &str) -> Result<Duration, &'static str> {
    parse_time(text).ok_or("write a time of at most a day with its unit, such as 250ms or 1.5s")
}

fn positive_time(text: &str) -> Result<Duration, &'static str> {
    Some(time(text)?).filter(|time| time.as_micros() > 0).ok_or("the time must be above zero")
}

fn rate(text: &str) -> Result<f64, &'static str> {
    let rate = text.parse().ok().filter(|rate| (0.01..=1e7).contains(rate));
    rate.ok_or("write a number of calls a second, from 0.01 to 10000000")
}

impl FleetArgs {
    /// The scenarios that `names` stand for. There is at least one.
    pub(super) fn scenarios(
        self,
        names: &[String],
        settings: &ServiceSettings,
    ) -> Result<Vec<Scenario>, Failure> {
        let inferred = self.with_defaults_for(settings);
        let known = all_built_in();
        let fitted = |scenario: &Scenario| {
            let fleet = if is_general(scenario) { inferred } else { self };
            fleet.fit(scenario)
        };
        let mut scenarios = Vec::new();
        if names.is_empty() {
            scenarios.extend(known.iter().filter(|scenario| is_general(scenario)).map(fitted));
        }
        for name in names {
            match known.iter().find(|scenario| scenario.name == *name) {
                Some(scenario) => scenarios.push(fitted(scenario)),
                None if name == "all" => scenarios.extend(known.iter().map(fitted)),
                None => scenarios.push(self.fit(&read_file(name)?)),
            }
        }
        scenarios.into_iter().collect()
    }

    /// Chooses values for the options that were not given, so that the faults outlast the service's
    /// timeouts and affect enough calls.
    fn with_defaults_for(self, settings: &ServiceSettings) -> Self {
        let usual = Scenario::default();
        let listed = settings.instances.as_ref().map(Vec::len).filter(|count| *count > 0);
        let instances = self.instances.or(listed.map(|count| count.min(50_000) as u16));
        let size = instances.map_or(usual.instances as f64, f64::from);
        let latency = self.latency.unwrap_or(usual.routes[0].median);

        let stated = |timeout: Option<Duration>| timeout.filter(|time| !time.is_zero());
        let (read, total) =
            (stated(settings.call.read_timeout), stated(settings.call.total_timeout));
        // A stated timeout says how long callers will wait. An unset one says nothing.
        let longest_wait = [read.map(|read| read * 3), total.map(|total| total.mul_f64(1.1))];
        let give_up =
            longest_wait.into_iter().flatten().fold(usual.give_up.max(latency * 30), Ord::max);

        let needed = [
            usual.duration,
            latency * 200,
            read.unwrap_or_default() * 4,
            Duration::from_secs_f64(self.rate.map_or(0.0, |rate| MIN_CALLS / rate)),
        ];
        let needed = needed.into_iter().fold(Duration::ZERO, Ord::max).min(MAX_DURATION);
        let duration =
            self.duration.unwrap_or(Duration::from_secs(needed.as_secs().next_multiple_of(10)));
        let usual_rate = (usual.rate * size / usual.instances as f64).min(usual.rate);
        let rate =
            self.rate.unwrap_or(usual_rate.min((TARGET_CALLS / duration.as_secs_f64()).ceil()));
        Self {
            instances,
            rate: Some(rate),
            latency: self.latency,
            duration: Some(duration),
            give_up: self.give_up.or(Some(give_up.min(MAX_DURATION))),
        }
    }

    fn fit(self, original: &Scenario) -> Result<Scenario, Failure> {
        let mut scenario = original.clone();
        scenario.rate = self.rate.unwrap_or(original.rate);
        if let Some(instances) = self.instances {
            resize(&mut scenario, instances.into());
        }
        if let Some(latency) = self.latency {
            let factor = latency.div_duration_f64(original.routes[0].median);
            for route in &mut scenario.routes {
                route.median = scaled(route.median, factor);
                route.late = route.late.map(|late| scaled(late, factor));
            }
        }
        if let Some(duration) = self.duration {
            stretch(&mut scenario, duration.div_duration_f64(original.duration));
        }
        scenario.workers = workers(&scenario, original);
        if scenario != *original && !scenario.faults.is_empty() {
            scenario.description = words::faults(&scenario);
        }
        scenario.give_up = self.give_up.unwrap_or(original.give_up);
        scenario.check().map_err(|invalid| {
            Failure::usage(format!("these options do not fit {:?}: {invalid}", scenario.name))
                .hint("change --rate, --duration or --instances")
        })?;
        Ok(scenario)
    }
}

/// Changes the number of instances. A fault still affects the same fraction of them, and at least
/// one.
fn resize(scenario: &mut Scenario, size: usize) {
    let old_size = std::mem::replace(&mut scenario.instances, size);
    if old_size == size {
        return;
    }
    let in_proportion = |count: usize| (count * size + old_size / 2) / old_size;
    let affected = scenario.faults.iter_mut().filter_map(|fault| fault.instances.as_mut());
    for numbers in affected.chain(scenario.joins.iter_mut().map(|join| &mut join.instances)) {
        // A fault that left some instance healthy still does, unless there is only one.
        let open = if numbers.len() < old_size { size.max(2) - 1 } else { size };
        let first = numbers.iter().min().map_or(0, |&first| in_proportion(first));
        let count = in_proportion(numbers.len()).clamp(1, open);
        *numbers = (first..first + count).map(|number| number % open).collect();
    }
}

/// Multiplies all the scenario's points in time by `factor`.
fn stretch(scenario: &mut Scenario, factor: f64) {
    let of_faults = scenario.faults.iter_mut().flat_map(|fault| {
        [Some(&mut fault.from), fault.until.as_mut(), fault.each.as_mut()].into_iter().flatten()
    });
    let of_joins = scenario.joins.iter_mut().map(|join| &mut join.at);
    for time in of_faults.chain(of_joins).chain([&mut scenario.duration, &mut scenario.warm_up]) {
        *time = scaled(*time, factor);
    }
}

fn scaled(time: Duration, factor: f64) -> Duration {
    Duration::from_secs_f64((time.as_secs_f64() * factor).min(MAX_DURATION.as_secs_f64()))
}

/// The number of workers that keeps an instance's utilisation the same. Under a lighter load the
/// number is not lowered, unless the scenario is about running out of workers.
fn workers(scenario: &Scenario, original: &Scenario) -> usize {
    let load = |of: &Scenario| of.rate * of.routes[0].median.as_secs_f64() / of.instances as f64;
    let factor = if load(original) > 0.0 { load(scenario) / load(original) } else { 1.0 };
    let fewest = if original.group == Group::AllBad { 1 } else { original.workers };
    // The margin keeps a rounding error from adding a worker.
    ((original.workers as f64 * factor - 1e-6).ceil() as usize).clamp(fewest, 1_000_000)
}
