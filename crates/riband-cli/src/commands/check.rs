//! `riband check`: prints the effective settings, their origins, and all warnings and errors.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::process::ExitCode;

use riband_config::{Diagnostic, Loaded, NativeFile, Report, Severity};
use riband_core::settings::Settings;
use serde_json::{Value, json};

use crate::config::{ConfigArgs, is_blank};
use crate::failure::{self, Failure};
use crate::format::count;
use crate::java::SpringArgs;
use crate::logging;

const EXAMPLES: &str = "\
Examples:
  riband check
  riband check --config application.yml --profile prod --strict
  riband check --spring -- java -jar app.jar
  riband check --config bootstrap.yml --fetch --json
  riband check --config application.properties --emit toml > riband.toml";

/// Show the effective settings, where each came from, and what is wrong with them
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    config: ConfigArgs,

    /// Print the settings, warnings and errors as one JSON object
    #[arg(long)]
    json: bool,

    /// Exit with 1 if there are warnings
    #[arg(long)]
    strict: bool,

    /// Read the Config Server and Nacos too; without this, nothing is connected to
    #[arg(long)]
    fetch: bool,

    /// Print the same settings as a file of riband's own keys
    #[arg(long, value_name = "FORMAT", conflicts_with = "json")]
    emit: Option<Emit>,

    #[command(flatten)]
    spring: SpringArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Emit {
    Toml,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    let config = args.config.for_spring(args.spring.inspect(&args.config)?);
    let loader = if args.fetch { config.loader() } else { config.local_loader() };
    let (mut loaded, mut errors) = loader.load_despite_errors(&Default::default());
    match loaded.clone().with_overrides() {
        Ok(overridden) => loaded = overridden,
        Err(error) => errors.extend(error.errors),
    }
    if is_blank(&loaded) && errors.is_empty() && !args.json {
        let hint = "run this in a module's root, or name a file or a folder with --config";
        return Err(Failure::new("found no configuration file").hint(hint));
    }
    let mut for_this_machine = loaded.settings.clone();
    loaded.warnings.extend(leave_out_missing_tls_files(&mut for_this_machine));
    let Loaded { settings, warnings, files, profiles, origins, .. } = &loaded;
    let files: Vec<_> = files.iter().map(|path| path.display().to_string()).collect();
    let (report, fault) = Report::of_valid_services(settings, origins);
    if let Some(fault) = fault.filter(|_| errors.is_empty()) {
        return Err(Failure::new(fault));
    }
    // Building a client reads the TLS files and sets the registries up, which can fail too. It
    // connects to nothing.
    if errors.is_empty()
        && let Err(error) = riband::Client::builder().settings(for_this_machine).build()
    {
        errors.push(Diagnostic::unusable(&error.to_string(), error.hint()));
    }

    if args.json {
        let mut object = report.to_json();
        object["files"] = json!(files);
        object["profiles"] = json!(profiles);
        print(&with_diagnostics(object, &[&errors[..], warnings].concat()))?;
    } else if errors.is_empty() {
        print(&match args.emit {
            Some(Emit::Toml) => NativeFile::new(settings).text,
            None => report.to_string(),
        })?;
        failure::print_diagnostics(warnings);
        let packaged = args.spring.has_command().then(|| "the application's own files".to_owned());
        let read: Vec<_> = packaged.into_iter().chain(files).collect();
        let read = if read.is_empty() { "the environment".to_owned() } else { read.join(", ") };
        let (profiles, warnings) = (profiles.join(", "), count(warnings.len(), "warning"));
        let profiles = profiles.escape_debug();
        logging::print(&format!("Checked {read} (profiles: {profiles}): {warnings}.\n"));
    } else {
        // With errors, `--emit` prints nothing, since its file would silently lack some settings.
        if args.emit.is_none() && *settings != Default::default() {
            print(&format!(
                "{report}These are the settings without the keys that have errors.\n\n"
            ))?;
        }
        failure::print_diagnostics(&[&warnings[..], &errors].concat());
        return Err(Failure::new(format!(
            "the configuration has {}",
            count(errors.len(), "error")
        )));
    }
    let has_failed = !errors.is_empty() || (args.strict && !warnings.is_empty());
    Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// A production configuration is often checked on a machine without its certificates, so a missing
/// TLS file is only a warning. If one is missing, all are left out, because a client refuses a
/// certificate without its key.
fn leave_out_missing_tls_files(settings: &mut Settings) -> Vec<Diagnostic> {
    let Settings { default, services, discovery, .. } = settings;
    let mut files = vec![
        &mut discovery.tls_ca_file,
        &mut discovery.tls_cert_file,
        &mut discovery.tls_key_file,
        &mut discovery.kubernetes.ca_file,
    ];
    for it in services.values_mut().chain([default]) {
        files.extend([&mut it.tls_ca_file, &mut it.tls_cert_file, &mut it.tls_key_file]);
    }
    let paths = files.iter().filter_map(|file| file.as_deref());
    let missing: BTreeSet<_> = paths.filter(|path| !path.exists()).collect();
    let warnings: Vec<_> = missing.into_iter().map(Diagnostic::missing_file).collect();
    if !warnings.is_empty() {
        for file in files {
            *file = None;
        }
    }
    warnings
}

/// Ignores a closed pipe, so that the exit status still reflects the configuration.
fn print(text: &str) -> io::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

/// Adds the diagnostics twice: as lines of text under `errors` and `warnings`, and as objects under
/// `diagnostics`.
fn with_diagnostics(mut object: Value, diagnostics: &[Diagnostic]) -> String {
    for (name, severity) in [("errors", Severity::Error), ("warnings", Severity::Warning)] {
        let matching = diagnostics.iter().filter(|found| found.severity == severity);
        object[name] = matching.map(Diagnostic::to_string).collect();
    }
    let as_object = |found: &Diagnostic| {
        json!({
            "severity": if found.severity == Severity::Error { "error" } else { "warning" },
            "code": found.code,
            "message": found.message,
            "source": found.location.as_ref().map(|location| &location.source),
            "line": found.location.as_ref().and_then(|location| location.line),
            "note": found.note,
            "help": found.help,
        })
    };
    object["diagnostics"] = diagnostics.iter().map(as_object).collect();
    format!("{object:#}\n")
}
