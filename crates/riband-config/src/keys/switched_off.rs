//! The keys that switch a whole Java library off, so that Java ignores its other keys.

use crate::bind::Binder;
use crate::diagnostic::quoted;
use crate::value::{Flag, Node};

/// A flag, the value with which it switches a library off, and what that does.
pub(crate) struct OffSwitch(&'static str, bool, &'static str);

const NO_FEIGN_BREAKER: &str = "runs Feign's calls without a circuit breaker";
const NO_HYSTRIX: &str = "switches Hystrix off";
const FEIGN_BREAKER: OffSwitch = OffSwitch("feign.circuitbreaker.enabled", false, NO_FEIGN_BREAKER);
const OPENFEIGN_BREAKER: OffSwitch =
    OffSwitch("spring.cloud.openfeign.circuitbreaker.enabled", false, NO_FEIGN_BREAKER);
const RESILIENCE4J: OffSwitch = OffSwitch(
    "spring.cloud.circuitbreaker.resilience4j.enabled",
    false,
    "stops Spring Cloud from using resilience4j",
);

pub(super) const HYSTRIX: &[OffSwitch] = &[
    OffSwitch("feign.hystrix.enabled", false, "runs Feign's calls without Hystrix"),
    OffSwitch("spring.cloud.circuit.breaker.enabled", false, NO_HYSTRIX),
    OffSwitch("spring.cloud.circuitbreaker.hystrix.enabled", false, NO_HYSTRIX),
    FEIGN_BREAKER,
    OffSwitch("feign.sentinel.enabled", true, "gives Feign's calls to Sentinel, not Hystrix"),
];

pub(super) const RIBBON: &[OffSwitch] = &[OffSwitch(
    "spring.cloud.loadbalancer.ribbon.enabled",
    false,
    "replaces Ribbon with Spring Cloud LoadBalancer",
)];

pub(super) const LOADBALANCER: &[OffSwitch] =
    &[OffSwitch("spring.cloud.loadbalancer.enabled", false, "switches LoadBalancer off")];

pub(super) const CIRCUIT_BREAKER: &[OffSwitch] = &[RESILIENCE4J, FEIGN_BREAKER, OPENFEIGN_BREAKER];

pub(super) const TIME_LIMITER: &[OffSwitch] = &[
    OffSwitch(
        "spring.cloud.circuitbreaker.resilience4j.disable-time-limiter",
        true,
        "switches the time limiter off",
    ),
    RESILIENCE4J,
    FEIGN_BREAKER,
    OPENFEIGN_BREAKER,
];

pub(super) const BULKHEAD: &[OffSwitch] = &[
    OffSwitch(
        "spring.cloud.circuitbreaker.bulkhead.resilience4j.enabled",
        false,
        "switches the bulkhead off",
    ),
    RESILIENCE4J,
];

/// Warns that `node`, and the other keys of its library, are obeyed although the library is off.
pub(crate) fn report_switched_off(switches: &[OffSwitch], node: &Node, binder: &mut Binder<'_>) {
    let properties = binder.reader.properties;
    let reason = switches.iter().find_map(|&OffSwitch(key, off, effect)| {
        let entry = properties.find(key)?;
        let value = binder.reader.quietly(|reader| reader.get::<Flag>(key))?;
        (value == off).then(|| format!("{} is {off}, which {effect}", quoted(entry)))
    });
    if let Some(why) = reason {
        binder.ignored_in_java(node, &why);
    }
}
