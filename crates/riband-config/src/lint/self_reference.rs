//! Addresses that lead back to riband, or to the very name that is being looked up.

use std::net::IpAddr;

use riband_core::Instance;
use riband_core::settings::Listen;

use crate::bind::{Binder, Level};
use crate::diagnostic::{Diagnostic, quoted};

/// Teams point a Feign client at the sidecar with its `url`, in a file that riband reads too.
pub(super) fn check(binder: &mut Binder<'_>) {
    let found: Vec<_> = binder.levels().iter().filter_map(|level| warning(level, binder)).collect();
    binder.reader.diagnostics.extend(found);
}

fn warning(level: &Level, binder: &Binder<'_>) -> Option<Diagnostic> {
    let entry = binder.origin(level, "instances")?;
    let (name, settings) = match level {
        Level::Service(name) => (name.as_str(), binder.settings.services.get(name)?),
        _ => ("", &binder.settings.default),
    };
    let instances = settings.instances.as_deref()?;
    // The sidecar's shared port, and the one of this service's own.
    let ports = [Some(&binder.settings.sidecar.listen), settings.listen.as_ref()];
    let is_sidecar = |it: &Instance| ports.iter().flatten().any(|listen| listens_at(listen, it));
    let (what, note) = if instances.iter().any(is_sidecar) {
        ("the sidecar", "the sidecar would send this service's calls to itself")
    } else if entry.is_feign_client_key()
        && instances.iter().any(|it| it.host.eq_ignore_ascii_case(name))
    {
        ("the service itself", "that host becomes its only instance, and no registry is asked")
    } else {
        return None;
    };
    let help = if entry.is_native() {
        "name the service's real instances here, or give the sidecar another port to listen on"
    } else {
        "give this key to the Java application alone, as in its environment, or remove it and \
         start the application with `riband run`"
    };
    let message = format!("{} names {what}", quoted(entry));
    Some(Diagnostic::warning("self-reference", message).at_value(entry).note(note).help(help))
}

fn listens_at(listen: &Listen, instance: &Instance) -> bool {
    let Listen::Tcp(address) = listen else { return false };
    let host = instance.host.to_ascii_lowercase();
    let is_this_host = match host.parse::<IpAddr>() {
        Ok(ip) => ip == address.ip() || (ip.is_loopback() && address.ip().is_unspecified()),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    };
    is_this_host && instance.port == address.port()
}
