//! `riband demo --serve`: a few services under steady calls, whose faults come and go.

use std::convert::Infallible;
use std::fmt::Write as _;
use std::io::{self, Write};
use std::time::Duration;

use riband::Client;
use riband::config::{Format, Loader};
use riband::settings::Listen;
use riband_fleet::{Fleet, Instance};
use tokio::time::{MissedTickBehavior, interval, sleep};

use super::faults::{Fault, healthy_reply};
use super::{Args, SERVICE, URL};
use crate::admin::Monitor;
use crate::failure::Failure;
use crate::sidecar::Sidecar;

const FAULT_TIME: Duration = Duration::from_secs(12);
const HEALTHY_TIME: Duration = Duration::from_secs(6);

/// The services beside `hello-service`: name, instances, calls a second and milliseconds a call.
const OTHERS: [(&str, usize, u32, u64); 3] =
    [("catalog", 4, 60, 8), ("orders", 4, 50, 20), ("payments", 2, 20, 45)];
const OTHERS_PROPERTIES: &str = "\
ribbon.ReadTimeout=1000
riband.services.payments.breaker.enabled=true
";

/// What goes wrong, in turn: the service, how many of its instances are affected, and how.
const INCIDENTS: [(&str, usize, Incident); 6] = [
    ("orders", 1, Incident::Fault(Fault::Unavailable)),
    ("catalog", 1, Incident::Slow),
    (SERVICE, 1, Incident::Fault(Fault::Killed)),
    ("payments", 2, Incident::Fault(Fault::Unavailable)),
    ("orders", 1, Incident::Fault(Fault::Hangs)),
    ("catalog", 2, Incident::Fault(Fault::Killed)),
];

#[derive(Clone, Copy)]
enum Incident {
    Fault(Fault),
    Slow,
}

struct Service {
    name: &'static str,
    fleet: Fleet,
    rate: u32,
    latency: Duration,
}

/// `properties` are those of `hello-service`, whose instances `fleet` has.
pub(super) async fn run(
    fleet: Fleet,
    properties: &str,
    args: &Args,
    out: &mut impl Write,
) -> Result<(), Failure> {
    let mut properties = format!("{properties}{OTHERS_PROPERTIES}");
    let mut services = vec![Service::new(SERVICE, fleet, 30, 3)];
    for (name, size, rate, millis) in OTHERS {
        let fleet = Fleet::start(size)?;
        _ = writeln!(properties, "{name}.ribbon.listOfServers={}", fleet.list_of_servers());
        services.push(Service::new(name, fleet, rate, millis));
    }
    let loader = Loader::new().text("application.properties", &*properties, Format::Properties);
    let mut settings = loader.load()?.settings;
    let any_port = ([127, 0, 0, 1], 0).into();
    settings.sidecar.listen = args.listen.clone().unwrap_or(Listen::Tcp(any_port));
    settings.sidecar.admin = Some(args.admin.unwrap_or(any_port));

    let monitor = Monitor::new(&settings)?;
    let client = Client::builder().settings(settings).telemetry(monitor.telemetry()).build()?;
    let sidecar = Sidecar::start(client.clone(), monitor.rejections(), None)?;
    let monitoring = monitor.start(&client)?;
    let curl = match sidecar.address() {
        Listen::Tcp(address) => format!("curl -H 'Host: {SERVICE}' http://{address}/hello"),
        Listen::Unix(path) => format!("curl --unix-socket {path:?} {URL}"),
    };
    writeln!(out, "\nThe instances and a sidecar stay up until Ctrl-C. Try:\n\n  {curl}\n")?;
    if let Some(address) = monitoring.address() {
        writeln!(out, "Faults come and go in four services. Watch them at http://{address}/\n")?;
    }

    for service in &services {
        tokio::spawn(keep_calling(client.clone(), service.name, service.rate));
    }
    tokio::select! {
        interrupted = tokio::signal::ctrl_c() => interrupted?,
        Err(error) = cycle_incidents(&services, out) => return Err(error.into()),
    }
    sidecar.shut_down().await;
    Ok(())
}

impl Service {
    fn new(name: &'static str, fleet: Fleet, rate: u32, millis: u64) -> Self {
        fleet.set_recording(false);
        let service = Self { name, fleet, rate, latency: Duration::from_millis(millis) };
        service.fleet.iter().for_each(|instance| answer_after(instance, service.latency));
        service
    }
}

/// Makes an instance answer after about `latency`.
fn answer_after(instance: &Instance, latency: Duration) {
    let healthy_reply = healthy_reply(instance);
    instance.respond(move |request| {
        // A hash of the number at the end of the path varies the latency from 70% to 130%.
        let number = request.path().rsplit('/').next().and_then(|id| id.parse::<u32>().ok());
        let tenths = 7 + number.unwrap_or(0).wrapping_mul(2_654_435_761) % 7;
        std::future::ready(healthy_reply.clone().delay(latency * tenths / 10))
    });
}

/// One call in five is a POST.
async fn keep_calling(client: Client, service: &str, rate: u32) {
    let mut ticks = interval(Duration::from_secs(1) / rate);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    for number in (1000..100_000).cycle() {
        ticks.tick().await;
        let url = format!("http://{service}/items/{number}");
        let request = if number % 5 == 0 { client.post(url) } else { client.get(url) };
        tokio::spawn(async move { request.send().await?.bytes().await });
    }
}

async fn cycle_incidents(services: &[Service], out: &mut impl Write) -> io::Result<Infallible> {
    loop {
        for (name, count, incident) in INCIDENTS {
            sleep(HEALTHY_TIME).await;
            let service = services.iter().find(|it| it.name == name).expect("a demo service");
            for instance in service.fleet.iter().take(count) {
                let what = match incident {
                    Incident::Fault(fault) => {
                        fault.inject(instance);
                        fault.describe()
                    }
                    Incident::Slow => {
                        answer_after(instance, service.latency * 20);
                        "is 20 times slower"
                    }
                };
                writeln!(out, "{name}: {} {what}", instance.address())?;
            }
            sleep(FAULT_TIME).await;
            for instance in service.fleet.iter().take(count) {
                if let Incident::Fault(fault) = incident {
                    fault.clear(instance)?;
                }
                answer_after(instance, service.latency);
            }
            writeln!(out, "{name}: recovered")?;
        }
    }
}
