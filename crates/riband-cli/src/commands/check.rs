//! `riband check`.

use std::process::ExitCode;

use crate::config::ConfigArgs;
use crate::failure::Failure;

/// Shows the effective settings, where each came from, and what is wrong with them
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    config: ConfigArgs,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    args.config.load()?;
    Ok(ExitCode::SUCCESS)
}
