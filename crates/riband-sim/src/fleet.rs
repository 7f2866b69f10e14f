//! The instances: their workers and queues.

use std::collections::VecDeque;
use std::time::Duration;

use riband_core::{Failure, FailureKind};

use crate::callers::{News, Origin};
use crate::scenario::{Delivery, Reaction};
use crate::simulator::{Event, World};

/// The time that a request and its answer spend on the network, as within one data centre.
const ROUND_TRIP: Duration = Duration::from_micros(200);

pub(crate) struct Fleet {
    servers: Vec<Server>,
}

#[derive(Default)]
struct Server {
    busy: usize,
    queue: VecDeque<(Origin, Delivery)>,
    /// How often it has been killed. Work from an earlier life is lost.
    life: u32,
}

/// Something that an instance will do.
#[derive(Debug)]
pub(crate) struct Task {
    instance: usize,
    life: u32,
    action: Action,
}

#[derive(Debug)]
enum Action {
    Die,
    Read(Origin),
    Finish { origin: Origin, frees_worker: bool },
}

impl Fleet {
    pub(crate) fn new(world: &mut World<'_>) -> Self {
        let instances = 0..world.script.scenario().instances;
        for instance in instances.clone() {
            for down in world.script.downtimes(instance).filter(|down| !down.start.is_zero()) {
                let task = Task { instance, life: 0, action: Action::Die };
                world.agenda.add(down.start, Event::Fleet(task));
            }
        }
        Self { servers: instances.map(|_| Server::default()).collect() }
    }

    /// Takes a request. Returns when it will be answered, if that is already known.
    pub(crate) fn receive(
        &mut self,
        instance: usize,
        origin: Origin,
        world: &mut World<'_>,
    ) -> Option<Duration> {
        let reads_at = world.script.reads_at(instance, world.now);
        if reads_at > world.now && !world.script.is_down(instance, world.now) {
            self.plan(instance, reads_at, Action::Read(origin), world);
            return None;
        }
        self.read(instance, origin, world)
    }

    pub(crate) fn carry_out(&mut self, task: &Task, world: &mut World<'_>) {
        let instance = task.instance;
        let server = &mut self.servers[instance];
        match task.action {
            Action::Die => {
                *server = Server { life: server.life + 1, ..Server::default() };
                world.agenda.add(world.now, Event::Callers(News::Reset { instance }));
            }
            _ if task.life != server.life => {}
            Action::Read(origin) => _ = self.read(instance, origin, world),
            Action::Finish { origin, frees_worker } => {
                answer(News::Status(origin, 200), world);
                if frees_worker {
                    match server.queue.pop_front() {
                        Some((next, delivery)) => _ = self.start(next, delivery, true, world),
                        None => server.busy -= 1,
                    }
                }
            }
        }
    }

    fn read(&mut self, instance: usize, origin: Origin, world: &mut World<'_>) -> Option<Duration> {
        let (call, server) = (origin.call, &mut self.servers[instance]);
        if world.script.is_down(instance, world.now) {
            let refused = Failure::unsent(FailureKind::Connect);
            return Some(answer(News::Failure(origin, refused), world));
        }
        let delivery = Delivery { call, copy: world.tally.delivered(call), instance };
        match world.script.react(delivery, world.now) {
            Reaction::Refuse | Reaction::Hang => {
                world.tally.swallowed(call);
                None
            }
            Reaction::Answer(status) => Some(answer(News::Status(origin, status), world)),
            Reaction::Hold => Some(self.start(origin, delivery, false, world)),
            Reaction::Queue if server.busy < world.script.scenario().workers => {
                server.busy += 1;
                Some(self.start(origin, delivery, true, world))
            }
            Reaction::Queue => {
                server.queue.push_back((origin, delivery));
                None
            }
        }
    }

    /// Returns when the answer will arrive.
    fn start(
        &self,
        origin: Origin,
        delivery: Delivery,
        frees_worker: bool,
        world: &mut World<'_>,
    ) -> Duration {
        let work = world.script.work(delivery, world.now);
        world.tally.worked(delivery.call, work.cost);
        self.plan(delivery.instance, work.ends, Action::Finish { origin, frees_worker }, world);
        work.ends + ROUND_TRIP
    }

    fn plan(&self, instance: usize, at: Duration, action: Action, world: &mut World<'_>) {
        let life = self.servers[instance].life;
        world.agenda.add(at, Event::Fleet(Task { instance, life, action }));
    }
}

/// Returns when it arrives.
fn answer(news: News, world: &mut World<'_>) -> Duration {
    let arrives = world.now + ROUND_TRIP;
    world.agenda.add(arrives, Event::Callers(news));
    arrives
}
