//! `riband proxy`: the sidecar, with its reloads and its shutdown.

mod files;
mod reload;
mod signals;

use std::net::SocketAddr;
use std::process::ExitCode;

use riband::Client;
use riband::settings::{Listen, Settings};

use reload::Reloader;
use signals::Signals;

use crate::admin::Monitor;
use crate::config::ConfigArgs;
use crate::failure::{Failure, count};
use crate::log;
use crate::sidecar::Sidecar;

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
}

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    let loaded = args.config.load()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(serve(args, loaded));
    // A reload that waits for a configuration server must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

async fn serve(args: &Args, mut loaded: riband_config::Loaded) -> Result<ExitCode, Failure> {
    let mut signals = Signals::new()?;
    let flags = args.clone();
    args.apply(&mut loaded.settings);
    let monitor = Monitor::new(&loaded.settings)?;
    let builder = Client::builder().settings(loaded.settings).telemetry(monitor.telemetry());
    let client = builder.configure(move |all| flags.apply(all)).build()?;
    // The sidecar comes first, so that a probe that passes means that calls are taken.
    let sidecar =
        Sidecar::start(client.clone(), client.settings().sidecar.clone(), monitor.refusals())?;
    let monitoring = monitor.start(&client)?;
    if let Some(address) = monitoring.address() {
        log::note(format_args!("admin port at http://{address}/"));
    }

    let reloader = Reloader::new(args.config.loader(), loaded.files, &client, &sidecar);
    let registration = args.register.map(|port| client.register_neighbour(port)).transpose()?;
    // Asking starts the look-ups, so that first calls need not wait for them.
    client.is_ready();
    log::note(format_args!("listening on {}", sidecar.address()));

    tokio::select! {
        () = signals.stop.next() => {}
        never = reloader.run(&mut signals.reload) => match never {},
    }

    monitoring.drain();
    if let Some(registration) = registration {
        if registration.is_listed() {
            let time = registration.drain_time();
            log::note(format_args!("leaving the registry, then proxying for {time:?} more"));
        }
        tokio::select! {
            () = registration.drain() => {}
            () = signals.stop.next() => {}
        }
    }
    log::note("shutting down once calls have finished");
    let cut = tokio::select! {
        cut = sidecar.shut_down() => cut,
        () = signals.stop.next() => return Err(Failure::new("a second signal cut calls short")),
    };
    if cut > 0 {
        log::warning(format_args!("the shutdown grace ran out: cut {}", count(cut, "connection")));
    }
    Ok(ExitCode::SUCCESS)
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
