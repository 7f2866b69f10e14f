//! The families of our own keys.

use super::{Family, Row, Target, combined, sets};
use crate::bind::{Binder, KeyGroup};
use crate::value::Kind;

pub(super) fn global() -> Family {
    Family::new("The whole program", &["riband"], rows(true).collect()).complete()
}

pub(super) fn service() -> Family {
    let url = combined(
        "url",
        Kind::Text,
        "The one place to send this service's calls, such as `http://localhost:8080/api`. It \
         replaces `instances`, and `base-path` if it has a path.",
    );
    let rows = std::iter::once(url).chain(rows(false)).collect();
    Family::new("A service", &["riband.default", "riband.services.{service}"], rows)
        .complete()
        .combined_by(combine)
}

/// The rows of the global keys, or of those for a service.
fn rows(global: bool) -> impl Iterator<Item = Row> {
    let targets = Target::all().filter(move |target| matches!(target, Target::Global(_)) == global);
    targets.map(|target| sets(target.key(), target.key()))
}

fn combine(binder: &mut Binder<'_>, group: &KeyGroup<'_>) {
    if let Some(url) = group.own("url") {
        binder.set_url(group.level, url);
    }
    // In the policy, Ribbon's counts take precedence over `retry.max-attempts`. They are kept
    // unset, so that riband's own key wins over Spring's.
    let counts = ["retry.same-instance", "retry.next-instance"];
    if let Some(attempts) = group.own("retry.max-attempts")
        && counts.iter().all(|count| group.own(count).is_none())
        && binder.set(group.level, "retry.max-attempts", attempts)
    {
        counts.into_iter().for_each(|count| binder.leave_unset(group.level, count));
    }
}
