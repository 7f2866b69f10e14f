//! Whether one instance gives wrong answers (4xx) that the others do not, as after a bad deploy or
//! on a reused address.
//!
//! Each route is judged on its own, so an old instance that lacks one new route keeps its other
//! calls. The test is a cumulative sum of how unlikely the instance's wrong answers are on that
//! route. Nothing here ejects or retries: a mark only raises the instance's cost for that route.

use super::answers::Answers;
use super::routes::Routes;
use crate::Instant;
use crate::ticket::RouteId;
use crate::units::{Ratio, Seconds};

/// The evidence that marks an instance: the logarithm of odds of 1,000 to 1.
const THRESHOLD: f32 = 6.9;
/// With this much, an instance's good answers no longer show that others could do better.
const SUSPECT: f32 = THRESHOLD / 3.0;
/// The most evidence that is kept, so that a few good answers clear any record.
const MOST_EVIDENCE: f32 = THRESHOLD + 2.0;
/// The answers that an instance's own share of wrong ones averages over.
const MEMORY: f32 = 16.0;

/// A mark lasts this long, and until the route has had this many answers, so that a quiet client
/// does not forget between calls. The next attempt is then a probe.
const FIRST_HOLD: Hold = Hold { time: Seconds(0.25), answers: 16.0 };
/// Each probe that goes wrong multiplies the hold by this, as it costs a caller its call.
const HOLD_GROWTH: f32 = 4.0;
/// This bounds how long a mended instance idles.
const LONGEST_HOLD: Hold = Hold { time: Seconds(10.0), answers: 128.0 };

#[derive(Debug, Clone, Copy)]
struct Hold {
    time: Seconds,
    answers: f32,
}

/// One instance's record.
#[derive(Debug, Clone, Default)]
pub(super) struct WrongAnswers {
    /// The routes on which it has lately been wrong.
    by_route: Vec<(RouteId, Suspicion)>,
    /// The routes on which it has turned wrong since its last good answer on any. Without this, a
    /// different service on a reused address would have to be noticed on each route anew.
    everywhere: Suspicion,
    is_marked: bool,
}

#[derive(Debug, Clone, Default)]
struct Suspicion {
    evidence: f32,
    /// The instance's share of wrong answers since this began, and how many answers that covers.
    share: Ratio,
    samples: f32,
    /// If its last answer was wrong, the count of all instances' answers then.
    wrong_at: Option<u64>,
    mark: Option<Mark>,
    /// The times it has been marked.
    strikes: i32,
}

#[derive(Debug, Clone, Copy)]
struct Mark {
    since: Instant,
    until: Instant,
    until_count: u64,
}

impl WrongAnswers {
    #[inline]
    pub(super) fn is_marked(&self) -> bool {
        self.is_marked
    }

    /// When the newest of its marks was first made.
    pub(super) fn marked_since(&self) -> Option<Instant> {
        self.suspicions().filter_map(|suspicion| Some(suspicion.mark?.since)).max()
    }

    /// The share of wrong answers that is held against the instance for a call on `route`.
    pub(super) fn share(&self, route: Option<RouteId>, routes: &Routes, now: Instant) -> Ratio {
        let own = self.by_route.iter().find(|(id, _)| Some(*id) == route);
        let own = own.map(|(id, suspicion)| suspicion.held_share(&routes[*id].answers, now));
        own.unwrap_or_default().max(self.everywhere.held_share(&routes.answers, now))
    }

    /// The same for its worst route.
    pub(super) fn worst_share(&self, routes: &Routes, now: Instant) -> Ratio {
        let shares = self.by_route.iter().map(|(id, _)| self.share(Some(*id), routes, now));
        shares.fold(Ratio::ZERO, Ratio::max)
    }

    /// Takes one of the instance's answers.
    #[inline]
    pub(super) fn note(
        &mut self,
        route: RouteId,
        is_wrong: bool,
        routes: &mut Routes,
        now: Instant,
    ) {
        let is_suspect = |(id, it): &(RouteId, Suspicion)| *id == route && it.evidence > SUSPECT;
        let is_sound = !is_wrong && !self.by_route.iter().any(is_suspect);
        routes.answers.count(is_sound);
        routes[route].answers.count(is_sound);
        if is_wrong || !self.by_route.is_empty() {
            self.weigh(route, is_wrong, routes, now);
        } else {
            routes[route].answers.learn(false);
        }
    }

    fn weigh(&mut self, route: RouteId, is_wrong: bool, routes: &mut Routes, now: Instant) {
        let at = self.by_route.iter().position(|(id, _)| *id == route).unwrap_or_else(|| {
            self.by_route.push((route, Suspicion::default()));
            self.by_route.len() - 1
        });
        let (suspicion, answers) = (&mut self.by_route[at].1, &mut routes[route].answers);
        let follows_good = suspicion.wrong_at.is_none();
        // The odds are those of an instance that is wrong on half of the calls that a sound one
        // answers well.
        let chance = answers.chance_of_wrong().0;
        let evidence = ((1.0 + chance) / 2.0 / chance).ln();
        if follows_good && suspicion.strikes == 0 {
            answers.learn(is_wrong);
        }
        if is_wrong {
            suspicion.on_wrong(evidence, answers, now);
            let evidence = if follows_good { evidence } else { 0.0 };
            self.everywhere.on_wrong(evidence, &routes.answers, now);
        } else {
            suspicion.on_good();
            if suspicion.evidence <= 0.0 {
                self.by_route.swap_remove(at);
            }
            self.everywhere = Suspicion::default();
        }
        let is_marked = self.suspicions().any(|suspicion| suspicion.mark.is_some());
        self.is_marked = is_marked;
    }

    fn suspicions(&self) -> impl Iterator<Item = &Suspicion> {
        self.by_route.iter().map(|(_, suspicion)| suspicion).chain([&self.everywhere])
    }
}

impl Suspicion {
    fn held_share(&self, answers: &Answers, now: Instant) -> Ratio {
        let is_held = self.mark.is_some_and(|mark| mark.holds(answers, now));
        if !is_held || answers.are_all_wrong() {
            return Ratio::ZERO;
        }
        // As if one more answer had been good, so that few samples claim less than many.
        let share = self.share * Ratio(self.samples / (self.samples + 1.0));
        let usual = answers.usual.min(Ratio(0.99));
        ((share - usual) / (Ratio::ONE - usual)).max(Ratio::ZERO)
    }

    fn on_good(&mut self) {
        self.average_in(false);
        self.evidence -= std::f32::consts::LN_2;
        (self.wrong_at, self.mark) = (None, None);
    }

    fn on_wrong(&mut self, evidence: f32, answers: &Answers, now: Instant) {
        self.average_in(true);
        // It is evidence only if another instance has done better since this one's last.
        if self.wrong_at.replace(answers.count).is_some_and(|last| answers.last_good < last) {
            return;
        }
        self.evidence = (self.evidence + evidence).min(MOST_EVIDENCE);
        // Attempts that were in flight together count only once.
        if self.evidence < THRESHOLD || self.mark.is_some_and(|mark| mark.holds(answers, now)) {
            return;
        }
        let growth = HOLD_GROWTH.powi(self.strikes);
        self.strikes = self.strikes.saturating_add(1);
        self.mark = Some(Mark {
            since: self.mark.map_or(now, |mark| mark.since),
            until: now + (FIRST_HOLD.time * Ratio(growth)).min(LONGEST_HOLD.time),
            until_count: answers.count
                + (FIRST_HOLD.answers * growth).min(LONGEST_HOLD.answers) as u64,
        });
    }

    fn average_in(&mut self, is_wrong: bool) {
        self.samples = (self.samples + 1.0).min(MEMORY);
        self.share.average_in(Ratio::of(is_wrong), self.samples);
    }
}

impl Mark {
    fn holds(self, answers: &Answers, now: Instant) -> bool {
        now < self.until || answers.count < self.until_count
    }
}
