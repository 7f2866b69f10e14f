//! Runs heats side by side, as many as the machine can keep time for.

use std::collections::VecDeque;
use std::sync::mpsc;
use std::time::Instant;

use anyhow::{Context, Result};

use super::heat::Heat;
use super::results::Run;

/// A starved run closes this part of the lanes, and a clean one reopens a little.
const NARROWING: f64 = 0.1;
const WIDENING: f64 = 0.02;

enum Event {
    Ready,
    Done { heat: Box<Heat>, attempt: u32, lanes: f64, run: Result<Run> },
}

/// Hands each run to `keep`. A starved one is made again, up to `attempts` times in all.
pub fn run_all(
    heats: Vec<Heat>,
    most_lanes: f64,
    attempts: u32,
    mut keep: impl FnMut(Run) -> Result<()>,
) -> Result<()> {
    let mut queue: VecDeque<_> = heats.into_iter().map(|heat| (heat, 1)).collect();
    let (events, inbox) = mpsc::channel();
    let (mut open_lanes, mut used_lanes, mut running) = (most_lanes, 0.0, 0);
    // Starting a server costs far more than running it, so they start one by one.
    let mut is_starting = false;
    let began = Instant::now();
    std::thread::scope(|scope| {
        while running > 0 || !queue.is_empty() {
            let lanes =
                queue.front().map_or(0.0, |(heat, _)| heat.contestant.lanes(&heat.scenario));
            let has_room = running == 0 || used_lanes + lanes <= open_lanes;
            if let Some((heat, attempt)) = queue.pop_front_if(|_| has_room && !is_starting) {
                (is_starting, used_lanes, running) = (true, used_lanes + lanes, running + 1);
                let events = events.clone();
                scope.spawn(move || {
                    let run = heat.run(|| drop(events.send(Event::Ready)));
                    let _ = events.send(Event::Done { heat: heat.into(), attempt, lanes, run });
                });
            }
            let Event::Done { heat, attempt, lanes, run } = inbox.recv()? else {
                is_starting = false;
                continue;
            };
            (used_lanes, running) = (used_lanes - lanes, running - 1);
            let run = run.with_context(|| {
                format!("{} in {}", heat.contestant.title(), heat.scenario.name)
            })?;
            let change = if run.starved { -NARROWING } else { WIDENING };
            open_lanes = (open_lanes + change * most_lanes).clamp(most_lanes / 2.0, most_lanes);
            if run.starved && attempt < attempts {
                queue.push_back((*heat, attempt + 1));
            }
            eprintln!(
                "{:>4} s, {:>3} to go: {run}",
                began.elapsed().as_secs(),
                queue.len() + running
            );
            keep(run)?;
        }
        Ok(())
    })
}
