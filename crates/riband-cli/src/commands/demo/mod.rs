//! `riband demo`: real instances on loopback, the real engine, and three faults.

mod comparison;
mod faults;
mod serve;

use std::io::{self, Write};
use std::process::ExitCode;

use riband::Client;
use riband::config::{Format, Loader};
use riband::settings::Listen;
use riband_fleet::Fleet;

use faults::{Fault, make_healthy};

use crate::failure::Failure;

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
    /// Afterwards, run a sidecar and its status page, with faults coming and going, until Ctrl-C
    #[arg(long)]
    serve: bool,

    /// Where that sidecar listens [default: a free port on loopback]
    #[arg(long, value_name = "ADDR", requires = "serve")]
    listen: Option<Listen>,

    /// Where its status page is served: PORT or IP:PORT [default: a free port on loopback]
    #[arg(long, value_name = "ADDR", requires = "serve", value_parser = super::proxy::tcp_address)]
    admin: Option<std::net::SocketAddr>,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    let fleet = Fleet::start(Fault::ALL.len())?;
    fleet.set_recording(false);
    fleet.iter().for_each(make_healthy);
    let servers = fleet.list_of_servers();
    let properties = format!("{PROPERTIES}{SERVICE}.ribbon.listOfServers={servers}\n");
    let loader = Loader::new().text("application.properties", &*properties, Format::Properties);
    let client = Client::builder().loader(loader).build()?;

    let out = &mut io::stdout();
    writeln!(out, "{SERVICE} has three instances, A, B and C, and this Spring configuration:\n")?;
    properties.lines().try_for_each(|line| writeln!(out, "  {line}"))?;
    writeln!(out, "\nCalling {URL} while each instance fails in turn.")?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(comparison::run(&fleet, &client, out))?;
    if args.serve {
        runtime.block_on(serve::run(fleet, &properties, args, out))?;
    }
    Ok(ExitCode::SUCCESS)
}
