//! Runs heats side by side, as many as the machine can keep time for.

use std::collections::VecDeque;
use std::sync::mpsc;
use std::time::Instant;

use anyhow::{Context, Result};

use super::heat::Heat;
use super::results::Run;

/// A starved run closes this part of the lanes, and a clean one reopens a little.
const NARROWING: f64 = 0.1;
const WIDENING: f64 = 0.05;
const NARROWEST: f64 = 0.3;

enum Event {
    Ready,
    Done(Box<Heat>, Result<Option<Run>>),
}

struct Track {
    queue: VecDeque<Heat>,
    open_lanes: f64,
    used_lanes: f64,
    running: usize,
    /// Starting a server costs far more than running it, so they start one by one.
    is_starting: bool,
    /// Two runs' bursts would fall together and slow each other.
    has_bursts: bool,
}

impl Track {
    fn start_next(&mut self) -> Option<Heat> {
        let is_allowed = |heat: &Heat| !(self.has_bursts && heat.scenario.bursts.is_some());
        let position = self.queue.iter().position(is_allowed)?;
        let lanes = self.queue[position].contestant.lanes(&self.queue[position].scenario);
        if self.is_starting || (self.running > 0 && self.used_lanes + lanes > self.open_lanes) {
            return None;
        }
        let heat = self.queue.remove(position)?;
        self.is_starting = true;
        self.has_bursts |= heat.scenario.bursts.is_some();
        self.used_lanes += lanes;
        self.running += 1;
        Some(heat)
    }

    fn finish(&mut self, heat: &Heat) {
        self.has_bursts &= heat.scenario.bursts.is_none();
        self.used_lanes -= heat.contestant.lanes(&heat.scenario);
        self.running -= 1;
    }

    fn left(&self) -> usize {
        self.queue.len() + self.running
    }
}

/// Hands each finished run to `keep`. A starved one goes to the back of the queue.
pub fn run_all(
    heats: Vec<Heat>,
    most_lanes: f64,
    mut keep: impl FnMut(Run) -> Result<()>,
) -> Result<()> {
    let mut track = Track {
        queue: heats.into(),
        open_lanes: most_lanes,
        used_lanes: 0.0,
        running: 0,
        is_starting: false,
        has_bursts: false,
    };
    let (events, inbox) = mpsc::channel();
    let began = Instant::now();
    std::thread::scope(|scope| {
        while track.left() > 0 {
            if let Some(heat) = track.start_next() {
                let events = events.clone();
                scope.spawn(move || {
                    let run = heat.run(|| drop(events.send(Event::Ready)));
                    let _ = events.send(Event::Done(heat.into(), run));
                });
            }
            let Event::Done(heat, run) = inbox.recv()? else {
                track.is_starting = false;
                continue;
            };
            track.finish(&heat);
            let run = run.with_context(|| heat.to_string())?;
            let change =
                if run.as_ref().is_none_or(|run| run.starved) { -NARROWING } else { WIDENING };
            track.open_lanes =
                (track.open_lanes + change * most_lanes).clamp(most_lanes * NARROWEST, most_lanes);

            let outcome =
                run.as_ref().map_or("starved; to be tried again".to_owned(), Run::to_string);
            eprintln!(
                "{:>4} s, {:>3} to go: {heat} {outcome}",
                began.elapsed().as_secs(),
                track.left()
            );
            match run {
                Some(run) => keep(run)?,
                None => track.queue.push_back(Heat { attempts: heat.attempts - 1, ..*heat }),
            }
        }
        Ok(())
    })
}
