//! The rules for a cached list: what each reply does to it. There is no I/O or clock here.

use std::time::Duration;

use riband_core::{Instant, ServiceName};

/// How one service's discovery stands.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct DiscoveryStatus {
    /// The service.
    pub service: ServiceName,
    /// `eureka`, `nacos`, `consul`, `kubernetes`, `dns`, `file` or `custom`.
    pub source: &'static str,
    /// Where the list in use comes from.
    pub state: ListState,
    /// How long ago the source last confirmed that list, if there is one.
    pub age: Option<Duration>,
    /// Why the source is failing, until it answers again.
    pub last_error: Option<String>,
    /// The entries of the last reply that were malformed and left out.
    pub skipped: usize,
}

/// Where a service's list comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ListState {
    /// Nothing has needed the list yet.
    Idle,
    /// There is no list yet, and calls wait for it.
    Loading,
    /// The source's last reply.
    Current,
    /// An earlier reply, because the source is failing or has just been replaced.
    Stale,
    /// The on-disk copy, because the source has not answered yet.
    Restored,
    /// An earlier reply, for a grace period, because the source now knows of no instance.
    Held,
    /// There is no list, because the source knows of no instance.
    Absent,
}

impl ListState {
    /// Whether calls go ahead without waiting.
    pub fn is_loaded(self) -> bool {
        !matches!(self, Self::Idle | Self::Loading)
    }

    /// The state's name in reports, in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Idle => "idle",
            Self::Loading => "loading",
            Self::Current => "current",
            Self::Stale => "stale",
            Self::Restored => "restored",
            Self::Held => "held",
            Self::Absent => "absent",
        }
    }
}

#[derive(Debug, Clone)]
pub(super) struct ListCache {
    pub(super) state: ListState,
    pub(super) last_error: Option<String>,
    pub(super) skipped: usize,
    /// Replies so far that were not failures.
    pub(super) answers: u64,
    grace: Duration,
    has_instances: bool,
    /// A moment, and the list's age then.
    confirmed: Option<(Instant, Duration)>,
    absent_since: Option<Instant>,
}

impl ListCache {
    pub(super) fn new(grace: Duration) -> Self {
        Self {
            state: ListState::Idle,
            last_error: None,
            skipped: 0,
            answers: 0,
            grace,
            has_instances: false,
            confirmed: None,
            absent_since: None,
        }
    }

    pub(super) fn age(&self, now: Instant) -> Option<Duration> {
        self.confirmed.map(|(then, age)| age.saturating_add(now - then))
    }

    pub(super) fn on_start(&mut self) {
        if self.state == ListState::Idle {
            self.state = ListState::Loading;
        }
    }

    /// An earlier list, or the on-disk copy, is used until the source answers.
    pub(super) fn on_substitute_list(&mut self, state: ListState, age: Duration, now: Instant) {
        (self.state, self.has_instances, self.confirmed) = (state, true, Some((now, age)));
    }

    pub(super) fn on_list(&mut self, len: usize, skipped: usize, age: Duration, now: Instant) {
        self.on_answer();
        (self.state, self.has_instances, self.skipped) = (ListState::Current, len > 0, skipped);
        (self.confirmed, self.absent_since) = (Some((now, age)), None);
    }

    pub(super) fn on_absent(&mut self, now: Instant) {
        self.on_answer();
        let since = *self.absent_since.get_or_insert(now);
        if self.has_instances && now - since < self.grace {
            self.state = ListState::Held;
        } else {
            self.end_grace(now);
        }
    }

    pub(super) fn end_grace(&mut self, now: Instant) {
        (self.state, self.has_instances, self.skipped) = (ListState::Absent, false, 0);
        self.confirmed = Some((now, Duration::ZERO));
    }

    pub(super) fn on_unchanged(&mut self, now: Instant) {
        match self.state {
            ListState::Held | ListState::Absent => self.on_absent(now),
            ListState::Current => self.confirmed = Some((now, Duration::ZERO)),
            _ => {}
        }
    }

    /// A list never runs out while its source is down. The source may have lost its data again,
    /// so the grace period starts afresh when it is back.
    pub(super) fn on_failure(&mut self, cause: String) {
        (self.last_error, self.absent_since) = (Some(cause), None);
        if matches!(self.state, ListState::Current | ListState::Held) {
            self.state = ListState::Stale;
        }
    }

    /// How much longer a held list lasts.
    pub(super) fn grace_left(&self, now: Instant) -> Option<Duration> {
        let since = self.absent_since.filter(|_| self.state == ListState::Held)?;
        Some(self.grace.saturating_sub(now - since))
    }

    fn on_answer(&mut self) {
        self.answers += 1;
        self.last_error = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const S: Duration = Duration::from_secs(1);

    fn at(seconds: u32) -> Instant {
        Instant::ZERO + seconds * S
    }

    fn listing(instances: usize) -> ListCache {
        let mut cache = ListCache::new(30 * S);
        cache.on_list(instances, 0, Duration::ZERO, at(0));
        cache
    }

    #[test]
    fn a_failure_keeps_the_list_however_long_and_shows_its_age() {
        let mut cache = listing(2);
        cache.on_failure("refused".to_owned());
        assert_eq!((cache.state, cache.age(at(86_400))), (ListState::Stale, Some(86_400 * S)));
        assert_eq!(cache.grace_left(at(86_400)), None);

        cache.on_list(2, 0, Duration::ZERO, at(86_401));
        assert_eq!((cache.state, cache.last_error), (ListState::Current, None));
    }

    #[test]
    fn a_vanished_list_is_held_for_the_grace_and_no_longer() {
        let mut cache = listing(2);
        cache.on_absent(at(10));
        cache.on_unchanged(at(39));
        assert_eq!((cache.state, cache.grace_left(at(39))), (ListState::Held, Some(S)));
        assert_eq!(cache.age(at(39)), Some(39 * S));
        cache.on_unchanged(at(40));
        assert_eq!(cache.state, ListState::Absent);
    }

    #[test]
    fn a_held_list_does_not_run_out_while_the_source_is_down() {
        let mut cache = listing(2);
        cache.on_absent(at(10));
        cache.on_failure("refused".to_owned());
        cache.on_unchanged(at(100));
        assert_eq!(cache.state, ListState::Stale);

        cache.on_absent(at(101));
        assert_eq!((cache.state, cache.grace_left(at(101))), (ListState::Held, Some(30 * S)));
    }

    #[test]
    fn each_disappearance_gets_a_whole_grace() {
        let mut cache = listing(2);
        cache.on_absent(at(10));
        cache.on_list(1, 0, Duration::ZERO, at(30));
        cache.on_absent(at(50));
        assert_eq!(cache.grace_left(at(50)), Some(30 * S));
    }

    #[test]
    fn nothing_is_held_for_a_service_that_had_no_instances() {
        for mut cache in [listing(0), ListCache::new(30 * S)] {
            cache.on_absent(at(1));
            assert_eq!(cache.state, ListState::Absent);
        }
    }
}
