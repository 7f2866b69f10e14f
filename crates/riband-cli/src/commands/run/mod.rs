//! `riband run`: starts a program with the sidecar beside it, and points the program at it.

mod ports;
mod print_env;
#[cfg_attr(not(unix), path = "process_without_signals.rs")]
mod process;
mod services;
mod spring;
mod variables;

use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::process::ExitCode;
use std::time::Duration;

use riband::Registration;
use riband::settings::Listen;
use riband_config::Loaded;

use process::{Event, HelperArgs, Program};
use services::Selection;
use spring::{Configured, Injection};
use variables::Variables;

use super::proxy::{ProxyServer, SignalSet, tcp_address};
use crate::config::ConfigArgs;
use crate::failure::Failure;
use crate::sidecar::{Access, Relay, ServedProgram};
use crate::{java, logging};

/// Run a program whose calls to services go through riband
#[derive(Debug, Clone, clap::Args)]
#[command(after_help = "\
Examples:
  riband run -- java -jar app.jar
  riband run --register 8080 -- python app.py

A Spring Cloud application needs no change. Other programs get http_proxy, and RIBAND_URL_<SERVICE>
for each service. The exit status is the program's, or 127 if there is no such command.")]
pub(crate) struct Args {
    #[command(flatten)]
    config: ConfigArgs,

    #[command(flatten)]
    selection: Selection,

    /// List the program on this port in Eureka, Nacos or Consul while it is healthy. SIGTERM then
    /// deregisters and drains before it stops the program
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    register: Option<u16>,

    /// Where the read-only admin port listens: PORT or IP:PORT [default: nowhere]
    #[arg(long, value_name = "ADDR", value_parser = tcp_address)]
    admin: Option<SocketAddr>,

    /// The threads that serve calls [default: one for each core, up to 4]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1024))]
    threads: Option<u32>,

    /// Start nothing: print the program's variables, for a `riband proxy` that runs on its own
    #[arg(long, value_name = "FORMAT", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "plain", conflicts_with = "register")]
    print_env: Option<print_env::Format>,

    #[command(flatten)]
    helper: HelperArgs,

    /// The program and its arguments
    #[arg(trailing_var_arg = true, required_unless_present = "print_env")]
    command: Vec<OsString>,
}

/// A sidecar that is ready, and what leads the program to it.
struct Prepared {
    server: ProxyServer,
    injection: Injection,
    variables: Variables,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    if let Some(outcome) = args.helper.run_if_asked(&args.command) {
        return Ok(outcome?);
    }
    ports::reserve_descriptors();
    logging::start();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = match args.print_env {
        Some(format) => {
            let configured = Configured::read(args.command.clone(), &args.config)?;
            runtime
                .block_on(print_env::print(format, &args.selection, &args.config, configured))
                .map(|()| 0)
        }
        None => runtime.block_on(run_program(args)),
    };
    // A reload that waits for a configuration server must not hold up the exit.
    runtime.shutdown_background();
    outcome.map(ExitCode::from)
}

/// Returns the exit status.
async fn run_program(args: &Args) -> Result<u8, Failure> {
    let mut program = Program::new()?;
    let Prepared { server, injection, variables } = tokio::select! {
        prepared = prepare(args) => prepared?,
        Event::Stop(signal) = program.next_event() => return Ok(process::status_after(signal)),
    };
    let register = |port| server.client().register_neighbour(port);
    let registration = args.register.map(register).transpose()?;
    program.start(&injection.command, &variables)?;

    // SIGHUP is the program's. A change to the files still reloads.
    let mut no_signal = SignalSet::none();
    let status = tokio::select! {
        status = wait_for_exit(&mut program, registration, &server) => status,
        never = server.follow_configuration(&mut no_signal) => match never {},
    };
    tokio::select! {
        () = server.shut_down() => {}
        _ = program.next_event() => {}
    }
    Ok(status)
}

async fn prepare(args: &Args) -> Result<Prepared, Failure> {
    if let Some(port) = args.register {
        check_unused(port)?;
    }
    let (command, config) = (args.command.clone(), args.config.clone());
    let reading = tokio::task::spawn_blocking(move || Configured::read(command, &config));
    let mut configured = reading.await.map_err(Failure::new)??;
    let registry = configured.query_registry().await?;
    let Configured { loader, loaded, application } = configured;
    let (services, _) = args.selection.apply(&loaded.settings, registry).await?;

    if let Some(key) = args.register.and_then(|_| application.self_registration_key()) {
        tracing::warn!("Spring lists the application too; drop --register, or set `{key}=false`");
    }

    let has_address = loaded.origins.get("", "sidecar.listen").is_some();
    let (threads, admin) = (args.threads, args.admin);
    let unused_lists = application.unused_lists.clone();
    let adjust = move |loaded: &mut Loaded| {
        let sidecar = &mut loaded.settings.sidecar;
        if !has_address {
            sidecar.listen = Listen::Tcp((Ipv4Addr::LOCALHOST, 0).into());
        }
        (sidecar.threads, sidecar.admin) = (threads.or(sidecar.threads), admin.or(sidecar.admin));
        unused_lists.remove_from(loaded);
    };
    // The JVM does not read `http_proxy`, but a script's other programs may.
    let line = &application.command.line;
    let selection = args.selection.clone();
    let relay = (!line.is_java || line.is_script)
        .then(|| Relay::from_env(move |name| selection.leaves_out(name)))
        .transpose()?;
    let spring =
        application.is_java().then(|| java::spring_caller(application.libraries(), &loaded));
    let program = ServedProgram { relay: relay.clone(), spring };
    let server = ProxyServer::start(loader, loaded, adjust, program)?;

    // Spring applications often pass their own callers' `Origin` on, and gateways always do.
    let access = if application.is_java() { Access::Unchecked } else { Access::Checked };
    let addresses = ports::open(&server, &services, access)?;
    let injection = spring::configure(&application, &services, &addresses)?;
    let mut variables = variables::service_urls(&addresses);
    variables.extend(injection.variable.clone());
    variables.extend(application.command.profiles_variable);
    if let Some((relay, address)) = relay.zip(print_env::reachable(server.address())) {
        variables.extend(variables::proxy(&relay.proxy_url(address), &addresses, &[]));
    }
    Ok(Prepared { server, injection, variables })
}

/// Whatever listens there already would be listed in the program's name.
fn check_unused(port: u16) -> Result<(), Failure> {
    let address = (Ipv4Addr::LOCALHOST, port).into();
    if TcpStream::connect_timeout(&address, Duration::from_secs(1)).is_err() {
        return Ok(());
    }
    Err(Failure::new(format!("the port {port} is in use before the program has started"))
        .hint("stop what listens there, or give --register the port that the program will use"))
}

/// Passes requests to stop on to the program, the first of them only after the drain.
async fn wait_for_exit(
    program: &mut Program,
    registration: Option<Registration>,
    server: &ProxyServer,
) -> u8 {
    let mut event = program.next_event().await;
    server.announce_drain();
    match (registration, &event) {
        (Some(registration), Event::Exited(_)) => registration.deregister().await,
        (Some(registration), Event::Stop(_)) => {
            if registration.is_listed() {
                let time = registration.drain_time();
                tracing::info!("leaving the registry; the program is stopped in {time:?}");
            }
            tokio::select! {
                () = registration.drain() => {}
                next = program.next_event() => event = next,
            }
        }
        (None, _) => {}
    }
    loop {
        match event {
            Event::Stop(signal) => program.send(signal),
            Event::Exited(status) => return status,
        }
        event = program.next_event().await;
    }
}
