//! The callers: they drive the engine's calls as the library does, over modelled connections.

use std::sync::{Arc, mpsc};
use std::task::{Wake, Waker};
use std::time::{Duration, SystemTime};

use http::{HeaderMap, StatusCode};
use riband_core::policy::Policy;
use riband_core::{
    Attempt, Call, CallRequest, Failure, FailureKind, Instance, Instant, Outcome, Reply, Service,
    Step, StopReason,
};

use crate::fleet::Fleet;
use crate::scenario::{SLICES, Script};
use crate::simulator::{Event, Run, World};

/// What calls borrow: each client's service, and every call's path.
pub(crate) struct Clients {
    services: Vec<Service>,
    paths: String,
    /// Where each call's path starts in `paths`, and where the last one ends.
    path_starts: Vec<usize>,
    headers: HeaderMap,
}

/// The attempt that a request belongs to.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Origin {
    pub(crate) call: usize,
    attempt: usize,
}

/// Something for the callers to act on.
#[derive(Debug)]
pub(crate) enum News {
    Status(Origin, u16),
    Failure(Origin, Failure),
    /// The moment that a call was waiting for has come.
    Timer {
        call: usize,
    },
    /// Every connection to an instance is lost.
    Reset {
        instance: usize,
    },
    /// The list of instances is longer.
    Joined,
}

pub(crate) struct Callers<'a> {
    clients: &'a Clients,
    /// The calls that are under way. A seat is reused once its call has ended.
    seats: Vec<Seat<'a>>,
    free_seats: Vec<u32>,
    /// For each call that has begun, its seat until it ends.
    seat_of: Vec<Option<u32>>,
    /// No call before this one is still under way.
    oldest: usize,
    wake_ups: (mpsc::Sender<u32>, mpsc::Receiver<u32>),
    run: Run,
}

struct Seat<'a> {
    number: usize,
    call: Option<Call<'a>>,
    read_timeout: Option<Duration>,
    timer: Option<Instant>,
    waker: Waker,
}

struct WakeSeat(u32, mpsc::Sender<u32>);

impl Wake for WakeSeat {
    fn wake(self: Arc<Self>) {
        // Once the run is over, nobody listens.
        let _ = self.1.send(self.0);
    }
}

impl Clients {
    pub(crate) fn new(script: &Script, policy: &Policy) -> Self {
        let service = |client| {
            let seed = script.seed().rotate_left(32) ^ client as u64;
            Service::new("simulated".parse().expect("a valid name"), policy.clone(), seed, None)
        };
        let (mut paths, mut path, mut path_starts) = (String::new(), String::new(), vec![0]);
        for call in 0..script.arrivals().len() {
            script.write_path(call, &mut path);
            paths.push_str(path.split('?').next().unwrap_or_default());
            path_starts.push(paths.len());
        }
        let services = (0..script.scenario().clients).map(service).collect();
        Self { services, paths, path_starts, headers: HeaderMap::new() }
    }

    fn list_instances(&self, world: &World<'_>) {
        let numbers = 0..world.script.scenario().instances;
        let listed = numbers.filter(|&number| world.script.joins_at(number) <= world.now);
        let instances: Vec<_> = listed.map(instance).collect();
        for service in &self.services {
            service.set_instances(instances.clone(), instant(world.now));
        }
    }
}

impl<'a> Callers<'a> {
    pub(crate) fn new(clients: &'a Clients, world: &mut World<'_>) -> Self {
        let scenario = world.script.scenario();
        clients.list_instances(world);
        for join in &scenario.joins {
            world.agenda.add(join.at, Event::Callers(News::Joined));
        }
        Self {
            clients,
            seats: Vec::new(),
            free_seats: Vec::new(),
            seat_of: Vec::with_capacity(world.script.arrivals().len()),
            oldest: 0,
            wake_ups: mpsc::channel(),
            run: Run { attempts: vec![vec![0; scenario.instances]; SLICES], ..Run::default() },
        }
    }

    pub(crate) fn into_run(self) -> Run {
        self.run
    }

    /// When the next call is due or the oldest is given up, whichever comes first.
    pub(crate) fn next_planned(&mut self, script: &Script) -> Option<Duration> {
        while self.seat_of.get(self.oldest) == Some(&None) {
            self.oldest += 1;
        }
        self.next_due(script).into_iter().chain(self.next_given_up(script)).min()
    }

    /// Does what [`next_planned`](Self::next_planned) was about.
    pub(crate) fn carry_out_plan(&mut self, fleet: &mut Fleet, world: &mut World<'a>) {
        if self.next_due(world.script).is_some_and(|due| due <= world.now) {
            let seat = self.begin(world);
            self.drive(seat, fleet, world);
        } else if let Some(seat) = self.seat_of[self.oldest] {
            self.end(seat, Err(StopReason::Cancelled), world);
        }
        self.drive_woken(fleet, world);
    }

    pub(crate) fn hear(&mut self, news: &News, fleet: &mut Fleet, world: &mut World<'_>) {
        let (now, headers) = (instant(world.now), &self.clients.headers);
        match *news {
            News::Status(Origin { call, attempt }, status) => {
                let status = StatusCode::from_u16(status).expect("scenarios hold valid statuses");
                let reply = Reply::new(status, headers, || SystemTime::UNIX_EPOCH);
                self.tell(call, fleet, world, |call| call.on_reply(attempt, &reply, now));
            }
            News::Failure(Origin { call, attempt }, failure) => {
                self.tell(call, fleet, world, |call| call.on_failure(attempt, failure, now));
            }
            News::Timer { call } => self.tell(call, fleet, world, |_| {}),
            News::Reset { instance } => self.reset(instance, world),
            News::Joined => self.clients.list_instances(world),
        }
        self.drive_woken(fleet, world);
    }

    fn next_due(&self, script: &Script) -> Option<Duration> {
        script.arrivals().get(self.seat_of.len()).map(|arrival| arrival.at)
    }

    fn next_given_up(&self, script: &Script) -> Option<Duration> {
        let begun = &script.arrivals()[..self.seat_of.len()];
        begun.get(self.oldest).map(|arrival| arrival.at + script.scenario().give_up)
    }

    fn begin(&mut self, world: &World<'a>) -> u32 {
        let (clients, number) = (self.clients, self.seat_of.len());
        let service = &clients.services[usize::from(world.script.arrivals()[number].client)];
        let method = &world.script.route(number).method;
        let path = &clients.paths[clients.path_starts[number]..clients.path_starts[number + 1]];
        let policy = service.policy().for_route(method, path);
        let request = CallRequest::new(method, path, &clients.headers);

        let index = self.free_seats.pop().unwrap_or_else(|| {
            let index = self.seats.len() as u32;
            let waker = Arc::new(WakeSeat(index, self.wake_ups.0.clone())).into();
            self.seats.push(Seat { number, call: None, read_timeout: None, timer: None, waker });
            index
        });
        let seat = &mut self.seats[index as usize];
        (seat.number, seat.read_timeout, seat.timer) = (number, policy.read_timeout, None);
        seat.call = Some(Call::new(service, policy, request, instant(world.now)));
        self.seat_of.push(Some(index));
        index
    }

    /// Gives a call some news and lets it act, unless it has ended.
    fn tell(
        &mut self,
        call: usize,
        fleet: &mut Fleet,
        world: &mut World<'_>,
        news: impl FnOnce(&mut Call<'a>),
    ) {
        let Some(seat) = self.seat_of[call] else { return };
        self.seats[seat as usize].call.as_mut().map(news);
        self.drive(seat, fleet, world);
    }

    fn drive_woken(&mut self, fleet: &mut Fleet, world: &mut World<'_>) {
        while let Ok(seat) = self.wake_ups.1.try_recv() {
            self.drive(seat, fleet, world);
        }
    }

    /// Does what the call in a seat asks for, until it waits or ends.
    fn drive(&mut self, index: u32, fleet: &mut Fleet, world: &mut World<'_>) {
        let seat = &mut self.seats[index as usize];
        let Some(call) = &mut seat.call else { return };
        let ending = loop {
            match call.poll(instant(world.now), &seat.waker) {
                Step::Send(attempt) => {
                    let origin = Origin { call: seat.number, attempt };
                    self.run.count(&call.attempts()[attempt], attempt, world);
                    send(call, origin, seat.read_timeout, fleet, world);
                }
                Step::Wait(until) => {
                    if let Some(at) = until.filter(|_| until != seat.timer) {
                        let timer = Event::Callers(News::Timer { call: seat.number });
                        world.agenda.add(at - Instant::ZERO, timer);
                    }
                    seat.timer = until;
                    return;
                }
                Step::Done(ending) => break ending,
            }
        };
        let answer = ending.answer.map(|attempt| call.attempts()[attempt].outcome());
        let succeeded = answer == Some(Outcome::Status(StatusCode::OK));
        self.end(index, if succeeded { Ok(()) } else { Err(ending.reason) }, world);
    }

    fn end(&mut self, index: u32, result: Result<(), StopReason>, world: &mut World<'_>) {
        let seat = &mut self.seats[index as usize];
        seat.call = None;
        self.seat_of[seat.number] = None;
        self.free_seats.push(index);
        let latency = world.now - world.script.arrivals()[seat.number].at;
        world.tally.finished(seat.number, latency, result.is_ok());
        if let Err(reason) = result {
            *self.run.failures.entry(reason).or_default() += 1;
        }
    }

    fn reset(&self, instance: usize, world: &mut World<'_>) {
        let lost = Failure { reused: true, ..Failure::sent(FailureKind::ConnectionLost) };
        for seat in &self.seats {
            for (attempt, record) in seat.call.iter().flat_map(Call::attempts).enumerate() {
                if record.may_have_run() && number_of(record.instance()) == instance {
                    let origin = Origin { call: seat.number, attempt };
                    world.agenda.add(world.now, Event::Callers(News::Failure(origin, lost)));
                }
            }
        }
    }
}

impl Run {
    fn count(&mut self, attempt: &Attempt, index: usize, world: &World<'_>) {
        self.hedges += u64::from(attempt.is_hedge());
        self.retries += u64::from(index > 0 && !attempt.is_hedge());
        self.attempts[world.script.slice_at(world.now)][number_of(attempt.instance())] += 1;
    }
}

fn send(
    call: &mut Call<'_>,
    origin: Origin,
    read_timeout: Option<Duration>,
    fleet: &mut Fleet,
    world: &mut World<'_>,
) {
    let instance = number_of(call.attempts()[origin.attempt].instance());
    if !world.script.is_down(instance, world.now) {
        call.on_sent(origin.attempt);
    }
    let answered = fleet.receive(instance, origin, world);
    let Some(limit) = read_timeout.map(|timeout| world.now + timeout) else { return };
    if answered.is_none_or(|at| at > limit) {
        let timeout = Failure::sent(FailureKind::ReadTimeout);
        world.agenda.add(limit, Event::Callers(News::Failure(origin, timeout)));
    }
}

fn instant(time: Duration) -> Instant {
    Instant::ZERO + time
}

/// An instance's port tells its number.
fn instance(number: usize) -> Instance {
    Instance::new("fleet", number as u16 + 1)
}

fn number_of(instance: &Instance) -> usize {
    usize::from(instance.port) - 1
}
