//! `riband simulate`: runs a service's settings through fault scenarios, and advises changes.
//!
//! `fit` scales the scenarios to the user's fleet. `changes` lists what might help, and `edits`
//! turns each change into edits of the user's keys. `runner` simulates every variant, and `advice`
//! keeps those that helped. `report` holds the results, which `text` and `html` print.

mod advice;
mod changes;
mod charts;
mod edits;
mod fit;
mod html;
mod limits;
mod report;
mod runner;
mod scenarios;
mod text;
mod words;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use riband_config::Loaded;
use riband_core::settings::{ServiceSettings, Settings};

use crate::config::ConfigArgs;
use crate::failure::{Failure, print_diagnostics};
use crate::format::count;
use crate::inputs::Inputs;
use changes::Change;
use edits::Edit;
use report::Report;

const EXAMPLES: &str = "\
Examples:
  riband simulate -c application.yml --html report.html
  riband simulate -c application.yml --instances 4 --rate 200 --latency 80ms
  riband simulate -c new.yml --vs old.yml --scenario hang,slow
  riband simulate -c application.yml --scenario crash,hang --max-failed 0.5% --max-repeated-writes 0";

/// Run a service's settings through faults in virtual time, and say what to change
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    config: ConfigArgs,

    /// The service whose settings are tried, or `default` [default: the only one]
    #[arg(long, value_name = "NAME")]
    service: Option<String>,

    /// Built-in scenarios, TOML files, or `all` [default: the built-in faults]
    #[arg(long, value_name = "NAME|FILE", value_delimiter = ',')]
    scenario: Vec<String>,

    /// Another configuration to compare with [default: riband's defaults with your timeouts]
    #[arg(long, value_name = "FILE")]
    vs: Option<PathBuf>,

    /// Decides every random choice: one seed always gives the same result
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,

    /// Prints the results as JSON
    #[arg(long)]
    json: bool,

    /// Also writes a self-contained page with timelines
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    /// Lists the built-in scenarios or, with a name, prints that one's file
    #[arg(long, value_name = "NAME", exclusive = true)]
    list: Option<Option<String>>,

    #[command(flatten, next_help_heading = "Your fleet")]
    fleet: fit::FleetArgs,

    #[command(flatten, next_help_heading = "Limits (exit 1 if any scenario passes one)")]
    limits: limits::Limits,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    if let Some(name) = &args.list {
        return list(name.as_deref());
    }
    let loaded = args.config.load()?;
    let service = choose_service(&loaded.settings, args.service.as_deref())?;
    let other = args.vs.as_deref().map(|path| load_other(args, path)).transpose()?;
    if let Some(path) = &args.html {
        let others = other.iter().flat_map(|other| &other.files);
        Inputs::of(&loaded).and(others).and(&args.scenario).refuse_to_overwrite("--html", path)?;
    }
    let report = simulate(args, &loaded, other.as_ref(), &service)?;

    if let Some(path) = &args.html {
        std::fs::write(path, html::Page(&report).to_string()).map_err(|error| {
            Failure::new(format!("{} cannot be written: {error}", path.display()))
        })?;
    }
    let printed = if args.json {
        let json = serde_json::to_string_pretty(&report).expect("every key is text");
        writeln!(io::stdout(), "{json}")
    } else {
        text::write(&mut anstream::stdout().lock(), &report)
    };
    // A breached limit must fail the command even if standard output is closed.
    if !report.breaches.is_empty() {
        let limits = count(report.breaches.len(), "result");
        return Err(Failure::new(format!(
            "{limits} past a limit:\n  {}",
            report.breaches.join("\n  ")
        )));
    }
    printed?;
    Ok(ExitCode::SUCCESS)
}

fn simulate(
    args: &Args,
    loaded: &Loaded,
    other: Option<&Loaded>,
    service: &str,
) -> Result<Report, Failure> {
    let yours = loaded.settings.effective(service);
    let scenarios = args.fleet.scenarios(&args.scenario, &yours)?;
    let (other_name, other) = match args.vs.as_deref().zip(other) {
        Some((path, other)) => (file_name(path), other.settings.effective(service)),
        None => ("riband's defaults".to_owned(), defaults_with_timeouts_of(&yours)),
    };
    let draft = args.config.loader().draft();
    let changes = Change::worth_trying(&yours, &scenarios[0]).into_iter();
    let edits: Vec<_> = changes.filter_map(|change| Edit::new(change, service, &draft)).collect();
    let mut all_settings = vec![yours, other];
    all_settings.extend(edits.iter().map(|edit| edit.settings.clone()));

    let mut runs = runner::run(&all_settings, &scenarios, args.seed)?;
    let changed = runs.split_off(2);
    let mut report = Report::new(service, args.seed, &other_name, &scenarios, &runs[0], &runs[1]);
    report.compared_with_defaults = args.vs.is_none();
    report.advice =
        advice::from_runs(&edits, &changed, &report, loaded.files.last().map(PathBuf::as_path));
    report.breaches = args.limits.breaches(&report);
    Ok(report)
}

fn choose_service(settings: &Settings, asked: Option<&str>) -> Result<String, Failure> {
    let names: Vec<_> = settings.services.keys().map(|name| name.as_str()).collect();
    let hint =
        || format!("use --service with one of: {}", [&names[..], &["default"]].concat().join(", "));
    match (asked.map(str::to_ascii_lowercase), &names[..]) {
        (Some(name), _) if name == "default" || names.contains(&name.as_str()) => Ok(name),
        (Some(name), _) => {
            Err(Failure::usage(format!("the configuration names no service {name:?}")).hint(hint()))
        }
        (None, []) => Ok("default".to_owned()),
        (None, [only]) => Ok((*only).to_owned()),
        (None, _) => Err(Failure::usage("the configuration has several services").hint(hint())),
    }
}

fn load_other(args: &Args, path: &Path) -> Result<Loaded, Failure> {
    let loaded = args.config.with_file(path).loader().load()?;
    print_diagnostics(&loaded.warnings);
    Ok(loaded)
}

/// riband's defaults with the timeouts of `settings`, since only a service's owner can know those.
fn defaults_with_timeouts_of(settings: &ServiceSettings) -> ServiceSettings {
    let mut defaults = ServiceSettings::new();
    defaults.call.connect_timeout = settings.call.connect_timeout;
    defaults.call.read_timeout = settings.call.read_timeout;
    defaults.call.total_timeout = settings.call.total_timeout;
    defaults
}

/// Leaves out the folder, so that a report is the same on every machine.
fn file_name(path: &Path) -> String {
    path.file_name().map_or("the other".to_owned(), |name| name.display().to_string())
}

fn list(name: Option<&str>) -> Result<ExitCode, Failure> {
    let mut stdout = io::stdout().lock();
    if let Some(name) = name {
        let text = scenarios::built_in_text(name).ok_or_else(|| scenarios::unknown(name))?;
        stdout.write_all(text.as_bytes())?;
    } else {
        let all = scenarios::all_built_in();
        let width = all.iter().map(|scenario| scenario.name.len()).max().unwrap_or(0);
        for scenario in all {
            writeln!(stdout, "{:<width$}  {}", scenario.name, scenario.description)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
