//! `riband man`: the manual pages.

use std::path::PathBuf;
use std::process::ExitCode;
use std::{fs, io};

use clap::CommandFactory;

use crate::Cli;
use crate::failure::Failure;

/// Print the manual page, or write one for each command
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  riband man | man -l -
  riband man --output /usr/local/share/man/man1")]
pub(crate) struct Args {
    /// Writes riband.1, riband-proxy.1 and the rest into this folder
    #[arg(short, long, value_name = "FOLDER")]
    output: Option<PathBuf>,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    let command = Cli::command().disable_help_subcommand(true);
    let Some(folder) = &args.output else {
        clap_mangen::Man::new(command).render(&mut io::stdout().lock())?;
        return Ok(ExitCode::SUCCESS);
    };
    let written =
        fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(command, folder));
    written.map_err(|cause| {
        Failure::new(format!("cannot write to {}: {cause}", folder.display()))
            .hint("name a folder that you may write to")
    })?;
    Ok(ExitCode::SUCCESS)
}
