//! The `riband` command.

mod admin;
mod commands;
mod config;
mod failure;
mod format;
mod hosts;
mod inputs;
mod java;
mod logging;
mod sidecar;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const AFTER_HELP: &str = "\
Examples:
  riband demo
  riband run -- java -jar app.jar
  riband call --config application.yml http://hello-service/hello
  riband proxy --config application.yml
  riband check --config application.yml
  riband simulate --config application.yml

Exit status: 0 success, 1 failure, 2 wrong usage.";

/// Calls HTTP services by name, and keeps calls fast and successful while instances fail.
#[derive(Parser)]
#[command(name = "riband", version, after_help = AFTER_HELP, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Demo(commands::demo::Args),
    Run(commands::run::Args),
    Call(commands::call::Args),
    Proxy(commands::proxy::Args),
    Check(commands::check::Args),
    Simulate(commands::simulate::Args),
    Instances(commands::instances::Args),
    Completions(commands::completions::Args),
    Man(commands::man::Args),
}

fn main() -> ExitCode {
    let _log = logging::start_if_asked();
    let outcome = match Cli::parse().command {
        Command::Demo(args) => commands::demo::run(&args),
        Command::Run(args) => commands::run::run(&args),
        Command::Call(args) => commands::call::run(&args),
        Command::Proxy(args) => commands::proxy::run(&args),
        Command::Instances(args) => commands::instances::run(&args),
        Command::Check(args) => commands::check::run(&args),
        Command::Simulate(args) => commands::simulate::run(&args),
        Command::Completions(args) => commands::completions::run(&args),
        Command::Man(args) => commands::man::run(&args),
    };
    outcome.unwrap_or_else(failure::Failure::report)
}
