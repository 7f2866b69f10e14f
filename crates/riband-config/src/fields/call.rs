//! Our keys for a call. They can be set for a service and for a route.

use riband_core::settings::CallSettings;

use super::Field;
use crate::value::*;

pub(crate) const CALL_FIELDS: &[Field<CallSettings>] = fields!(CallSettings, |call| call, {
    "connect-timeout" => connect_timeout: Time,
    "read-timeout" => read_timeout: Time,
    "total-timeout" => total_timeout: Time,
    "retry.enabled" => retry_enabled: Flag,
    "retry.same-instance" => retries_same_instance: Retries,
    "retry.next-instance" => retries_next_instance: Retries,
    "retry.all-methods" => retry_all_methods: Flag,
    "retry.statuses" => retry_statuses: Statuses,
    "retry.grpc-codes" => retry_grpc_codes: Set<GrpcCode>,
    "retry.max-attempts" => max_attempts: Attempts,
    "retry.wait" => retry_wait: Time,
    "retry.wait-multiplier" => retry_wait_multiplier: Decimal<1, 100>,
    "retry.wait-max" => retry_wait_max: Time,
    "retry.wait-jitter" => retry_wait_jitter: Fraction,
    "retry.unavailable.enabled" => unavailable_retry: Flag,
    "retry.unavailable.max-retries" => unavailable_max_retries: Attempts,
    "retry.unavailable.interval" => unavailable_interval: Interval,
    "idempotent" => idempotent: Flag,
    "idempotency-key" => idempotency_key: Flag,
    "hedge.enabled" => hedge: Flag,
    "buffer-response" => buffer_response: Flag,
    "inject.status" => inject_status: Integer<u16, 400, 599>,
    "inject.delay" => inject_delay: Time,
    "inject.percent" => inject_percent: Percent,
    "fallback.enabled" => fallback: Flag,
    "fallback.status" => fallback_status: Integer<u16, 200, 599>,
    "fallback.body" => fallback_body: Text,
    "fallback.content-type" => fallback_content_type: Text,
    "breaker.enabled" => breaker: Flag,
    "breaker.style" => breaker_style: BreakerStyleName,
    "breaker.window" => breaker_window: Window,
    "breaker.min-calls" => breaker_min_calls: Count,
    "breaker.error-percent" => breaker_error_percent: Percent,
    "breaker.slow-percent" => breaker_slow_percent: Percent,
    "breaker.slow-time" => breaker_slow_time: Time,
    "breaker.open-time" => breaker_open_time: Time,
    "breaker.trial-calls" => breaker_trial_calls: Positive,
    "breaker.force-open" => breaker_force_open: Flag,
    "breaker.force-closed" => breaker_force_closed: Flag,
});
