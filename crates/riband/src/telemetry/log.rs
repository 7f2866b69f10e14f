//! Logs the engine's decisions as `tracing` events: trouble at WARN, other changes of state at INFO,
//! each pick, retry and end of a call at DEBUG, and the candidates of a pick at TRACE.

use riband_core::{
    BreakerState, Event as CoreEvent, Instant, OutOfService, RouteBreaker, Service, ServiceName,
};
use tracing::Level;
use tracing::level_filters::LevelFilter;

use super::Event;

/// The most instances that are logged for one pick.
const MAX_CANDIDATES: usize = 32;

/// Logs what the balancer knows of each instance, just after it has picked one.
#[inline]
pub(crate) fn log_candidates(service: &Service, now: Instant) {
    if tracing::enabled!(target: "riband", Level::TRACE) {
        write_candidates(service, now);
    }
}

#[inline(never)]
fn write_candidates(service: &Service, now: Instant) {
    for status in service.status(now).instances.iter().take(MAX_CANDIDATES) {
        tracing::trace!(
            target: "riband",
            {
                riband.service = service.name().as_str(),
                instance = %status.member.instance().authority(),
                in_flight = status.in_flight,
                slowdown = status.slowdown(),
                excess_failures = status.excess_failures(),
                out_of_service = status.out_of_service.map(OutOfService::name),
            },
            "a candidate",
        );
    }
}

#[inline]
pub(super) fn record(service: &ServiceName, now: Instant, core_event: &CoreEvent<'_>) {
    let level = level_of(core_event);
    if level <= LevelFilter::current() {
        write(level, service, now, core_event);
    }
}

#[inline]
fn level_of(core_event: &CoreEvent<'_>) -> Level {
    match core_event {
        CoreEvent::AttemptEnded { .. } => Level::TRACE,
        CoreEvent::AttemptBegun(_) | CoreEvent::Retry { .. } | CoreEvent::CallEnded { .. } => {
            Level::DEBUG
        }
        // A service's first list is not worth INFO, and a sidecar may start with hundreds of
        // services.
        CoreEvent::InstancesChanged { added, removed: 0, total } if added == total => Level::DEBUG,
        CoreEvent::Ejected { .. }
        | CoreEvent::GroupEmpty(_)
        | CoreEvent::BreakerChanged(BreakerState::Open)
        | CoreEvent::RouteBreakerChanged(RouteBreaker { state: BreakerState::Open, .. })
        | CoreEvent::OverloadChanged { overloaded: true } => Level::WARN,
        _ => Level::INFO,
    }
}

#[inline(never)]
fn write(level: Level, service: &ServiceName, now: Instant, core_event: &CoreEvent<'_>) {
    // `tracing` needs the level to be a constant.
    macro_rules! log_at {
        ($($level:ident)*) => {$(
            if level == Level::$level
                && tracing::enabled!(target: "riband", Level::$level)
                && let Some(event) = Event::new(service, now, core_event)
            {
                let (service, what) = (service.as_str(), event.kind);
                tracing::event!(target: "riband", Level::$level, { riband.service = service }, "{what}");
            }
        )*};
    }
    log_at!(WARN INFO DEBUG TRACE);
}
