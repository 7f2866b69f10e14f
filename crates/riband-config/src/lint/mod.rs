//! Settings that can be read, but cannot be used or will not do what their author expects.

mod self_reference;
mod service;
mod traffic;

use riband_core::policy::Policy;

use crate::bind::{Binder, Level};
use crate::diagnostic::{Diagnostic, Severity};
use crate::value::{Scalar, SourceName};
use service::ServiceLinter;

pub(crate) fn check(binder: &mut Binder<'_>) {
    let is_incomplete =
        |found: &Diagnostic| found.severity == Severity::Error || found.code == "import";
    let is_complete = !binder.reader.diagnostics.iter().any(is_incomplete);
    let defaults = Policy::new(&binder.settings.default).ok();
    let mut found = Vec::new();
    let mut unreachable = Vec::new();
    for level in &binder.levels() {
        let settings = &binder.settings.effective(level.name());
        let linter = ServiceLinter { level, settings, binder };
        found.extend(linter.check(defaults.as_ref()));
        if !linter.has_instances() {
            unreachable.push(level.name().to_owned());
        }
    }
    // What could not be read may be just what lists the instances.
    if is_complete {
        found.extend(no_instances(&unreachable, binder));
    }
    found.extend(several_registries(binder));
    found.extend(open_sidecar(binder));
    binder.reader.diagnostics.append(&mut found);
    self_reference::check(binder);
}

/// `unreachable` starts with `default` if services that are not named have no source.
fn no_instances(unreachable: &[String], binder: &Binder<'_>) -> Option<Diagnostic> {
    const MAX_NAMED: usize = 5;
    let names: Vec<_> =
        unreachable.iter().filter(|name| *name != "default").map(String::as_str).collect();
    let whom = match names.len() {
        0 if unreachable.is_empty() || !binder.settings.services.is_empty() => return None,
        0 => "any service".to_owned(),
        1..=MAX_NAMED => names.join(", "),
        count => format!("{} and {} more", names[..MAX_NAMED].join(", "), count - MAX_NAMED),
    };
    let help = "give a registry's address, or a static list in <service>.ribbon.listOfServers or \
                riband.services.<name>.instances";
    Some(
        Diagnostic::warning(
            "no-instances",
            format!("there is no way to find an instance of {whom}"),
        )
        .help(help),
    )
}

fn several_registries(binder: &Binder<'_>) -> Option<Diagnostic> {
    let sources = binder.settings.discovery.sources();
    let names: Vec<_> = sources.map(|source| SourceName::show(&source).to_string()).collect();
    (names.len() > 1 && binder.settings.default.source.is_none()).then(|| {
        let message = format!(
            "{} are set up, and services are looked up in {}",
            names.join(" and "),
            names[0]
        );
        Diagnostic::warning("several-registries", message).help("choose with riband.default.source")
    })
}

fn open_sidecar(binder: &Binder<'_>) -> Option<Diagnostic> {
    let sidecar = &binder.settings.sidecar;
    let entry = binder.origin(&Level::Default, "sidecar.listen")?;
    (!sidecar.listen.is_local() && sidecar.allowed_services.is_empty()).then(|| {
        Diagnostic::warning("open-sidecar", "the sidecar will refuse to listen beyond loopback")
            .at_value(entry)
            .help("list the services it may call in riband.sidecar.allowed-services")
    })
}
