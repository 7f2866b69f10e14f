//! `riband demo`: real instances on loopback, the real engine, and three faults.

mod acts;

use std::io::{self, Write};
use std::process::ExitCode;

use riband::Client;
use riband::config::{Format, Loader};
use riband::settings::{Listen, SidecarSettings};
use riband_fleet::{Fleet, Reply};

use acts::Fault;

use crate::failure::Failure;
use crate::sidecar::Sidecar;

const SERVICE: &str = "hello-service";
const URL: &str = "http://hello-service/hello";

/// The configuration that most Ribbon users began with.
const PROPERTIES: &str = "\
spring.cloud.loadbalancer.retry.enabled=true
hystrix.command.default.execution.isolation.thread.timeoutInMilliseconds=10000
hello-service.ribbon.ConnectTimeout=250
hello-service.ribbon.ReadTimeout=1000
hello-service.ribbon.OkToRetryOnAllOperations=true
hello-service.ribbon.MaxAutoRetriesNextServer=2
hello-service.ribbon.MaxAutoRetries=1
";

/// Start a small hello-service, break its instances and watch calls survive
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  riband demo\n  riband demo --serve")]
pub(crate) struct Args {
    /// Afterwards, leave the instances and a sidecar running until Ctrl-C
    #[arg(long)]
    serve: bool,

    /// Where that sidecar listens [default: a free port on loopback]
    #[arg(long, value_name = "ADDR", requires = "serve")]
    listen: Option<Listen>,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    let fleet = Fleet::start(Fault::ALL.len())?;
    fleet.set_recording(false);
    fleet.iter().for_each(greet);
    let servers = fleet.list_of_servers();
    let properties = format!("{PROPERTIES}{SERVICE}.ribbon.listOfServers={servers}\n");
    let loader = Loader::new().text("application.properties", &*properties, Format::Properties);
    let client = Client::builder().loader(loader).build()?;

    let out = &mut io::stdout();
    writeln!(out, "{SERVICE} has three instances, A, B and C, and this Spring configuration:\n")?;
    properties.lines().try_for_each(|line| writeln!(out, "  {line}"))?;
    writeln!(out, "\nCalling {URL} while each instance fails in turn.")?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(acts::play(&fleet, &client, out))?;
    if args.serve {
        runtime.block_on(serve(client, args, out))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Makes an instance healthy.
fn greet(instance: &riband_fleet::Instance) {
    instance.always(Reply::ok().body(format!("Hello World from {}\n", instance.name())));
}

async fn serve(client: Client, args: &Args, out: &mut impl Write) -> Result<(), Failure> {
    let any_port = Listen::Tcp(([127, 0, 0, 1], 0).into());
    let settings = SidecarSettings::new().listen(args.listen.clone().unwrap_or(any_port));
    let sidecar = Sidecar::start(client, settings)?;
    let curl = match sidecar.address() {
        Listen::Tcp(address) => format!("curl -H 'Host: {SERVICE}' http://{address}/hello"),
        Listen::Unix(path) => format!("curl --unix-socket {path:?} {URL}"),
    };
    writeln!(out, "\nThe instances and a sidecar stay up until Ctrl-C. Try:\n\n  {curl}\n")?;
    tokio::signal::ctrl_c().await?;
    sidecar.shut_down().await;
    Ok(())
}
