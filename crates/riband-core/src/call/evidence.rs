//! What an attempt's end says about its instance.

use std::time::Duration;

use super::Reply;
use crate::Failure;
use crate::balancer::Evidence;

pub(super) fn of_reply(reply: &Reply<'_>, latency: Duration) -> Evidence {
    match (reply.status.as_u16(), reply.retry_after) {
        (503, Some(wait)) if !wait.is_zero() => Evidence::Rest(wait),
        (502..=504, _) => Evidence::Bad,
        _ if reply.reports_failure => Evidence::Bad,
        // A route that is broken everywhere must not eject the whole fleet.
        (429 | 500.., _) => Evidence::Unclear,
        _ => Evidence::Good(latency),
    }
}

pub(super) fn of_failure(failure: Failure) -> Evidence {
    if failure.kind.is_ours() || failure.blames_connection() {
        Evidence::Unclear
    } else {
        Evidence::Bad
    }
}
