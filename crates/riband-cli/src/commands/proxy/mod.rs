//! `riband proxy`: the sidecar, with its reloads and its shutdown.

mod files;
mod registry;
mod reload;
mod server;
mod signals;

use std::net::SocketAddr;
use std::process::ExitCode;

use riband::settings::{Listen, Settings};

pub(crate) use registry::Registry;
pub(crate) use server::ProxyServer;
pub(crate) use signals::{SignalSet, Signals};

use crate::config::ConfigArgs;
use crate::failure::Failure;
use crate::java::{self, SpringArgs, UnusedLists};
use crate::logging;
use crate::sidecar::ServedProgram;

/// Run the sidecar: programs in any language call services through it by name
#[derive(Debug, Clone, clap::Args)]
#[command(after_help = "\
Example:
  riband proxy --config application.yml &
  curl --proxy http://127.0.0.1:7070 http://hello-service/hello

SIGHUP reloads the configuration, as does a change to its files. SIGTERM lets calls finish.")]
pub(crate) struct Args {
    #[command(flatten)]
    config: ConfigArgs,

    /// Where callers connect: PORT, IP:PORT or unix:PATH [default: 127.0.0.1:7070]
    #[arg(long, value_name = "ADDR")]
    listen: Option<Listen>,

    /// The threads that serve calls [default: one for each core, up to 4]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1024))]
    threads: Option<u32>,

    /// Where the read-only admin port listens: PORT or IP:PORT [default: nowhere]
    #[arg(long, value_name = "ADDR", value_parser = tcp_address)]
    admin: Option<SocketAddr>,

    /// List the application on this port in Eureka, Nacos or Consul, while it is healthy
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    register: Option<u16>,

    #[command(flatten)]
    spring: SpringArgs,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    logging::start();
    let spring = args.spring.inspect(&args.config)?;
    let args = &Args { config: args.config.for_spring(spring.clone()), ..args.clone() };
    let loaded = args.config.load()?;
    let spring = spring.map(|spring| java::spring_caller(&spring.libraries, &loaded));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(serve(args, loaded, ServedProgram { relay: None, spring }));
    // A reload that waits for a configuration server must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

async fn serve(
    args: &Args,
    loaded: riband_config::Loaded,
    program: ServedProgram,
) -> Result<ExitCode, Failure> {
    let mut signals = Signals::new()?;
    let mut unused_lists = UnusedLists::default();
    if program.spring.is_some() && UnusedLists::are_possible(&loaded) {
        let registry = Registry::query(&loaded.settings).await?;
        unused_lists = UnusedLists::find(&loaded, |name| registry.lists(name));
    }
    let flags = args.clone();
    let adjust = move |loaded: &mut riband_config::Loaded| {
        flags.apply(&mut loaded.settings);
        unused_lists.remove_from(loaded);
    };
    let server = ProxyServer::start(args.config.loader(), loaded, adjust, program)?;
    let register = |port| server.client().register_neighbour(port);
    let registration = args.register.map(register).transpose()?;
    for (service, address) in server.service_addresses() {
        tracing::info!("serving {service} on {address}");
    }
    tracing::info!("listening on {}", server.address());

    tokio::select! {
        () = signals.stop.next() => {}
        never = server.follow_configuration(&mut signals.reload) => match never {},
    }

    server.announce_drain();
    if let Some(registration) = registration {
        if registration.is_listed() {
            let time = registration.drain_time();
            tracing::info!("leaving the registry, then proxying for {time:?} more");
        }
        tokio::select! {
            () = registration.drain() => {}
            () = signals.stop.next() => {}
        }
    }
    tracing::info!("shutting down once calls have finished");
    tokio::select! {
        () = server.shut_down() => Ok(ExitCode::SUCCESS),
        () = signals.stop.next() => Err(Failure::new("a second signal cut calls short")),
    }
}

impl Args {
    /// The command line beats the files, on every reload too.
    fn apply(&self, settings: &mut Settings) {
        let sidecar = &mut settings.sidecar;
        if let Some(listen) = &self.listen {
            sidecar.listen = listen.clone();
        }
        sidecar.threads = self.threads.or(sidecar.threads);
        sidecar.admin = self.admin.or(sidecar.admin);
    }
}

pub(super) fn tcp_address(text: &str) -> Result<SocketAddr, &'static str> {
    match text.parse() {
        Ok(Listen::Tcp(address)) => Ok(address),
        _ => Err("write PORT or IP:PORT"),
    }
}
