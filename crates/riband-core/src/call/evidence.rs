//! What an attempt's end says about its instance.

use super::Reply;
use crate::Failure;
use crate::balancer::Evidence;

pub(super) fn of_reply(reply: &Reply<'_>) -> Evidence {
    match (reply.status.as_u16(), reply.retry_after) {
        (503, Some(wait)) if !wait.is_zero() => Evidence::Rest(wait),
        (502..=504, _) => Evidence::Bad,
        _ if reply.reports_failure => Evidence::Bad,
        (429, _) => Evidence::Unclear,
        (500.., _) => Evidence::Erred,
        _ => Evidence::Good,
    }
}

pub(super) fn of_failure(failure: Failure) -> Evidence {
    if failure.kind.is_ours() || failure.blames_connection() {
        Evidence::Unclear
    } else if failure.sent {
        Evidence::Bad
    } else {
        Evidence::Unreachable
    }
}
