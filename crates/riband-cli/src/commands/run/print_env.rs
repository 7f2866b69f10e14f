//! `riband run --print-env`: the same settings, for a sidecar that runs on its own.

use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use riband::settings::Listen;

use super::ports::Addresses;
use super::services::Selection;
use super::spring::{self, Configured};
use super::variables;
use crate::failure::Failure;

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub(super) enum Format {
    /// NAME=value, as `docker run --env-file` reads it
    Plain,
    /// export NAME='value', for a shell's `eval`
    Shell,
}

pub(super) async fn print(
    format: Format,
    selection: &Selection,
    mut configured: Configured,
) -> Result<(), Failure> {
    // `riband proxy --spring` has no default read timeout, whatever the command is.
    configured.loaded.settings.default.call.read_timeout.get_or_insert(Duration::ZERO);
    let registry = configured.query_registry().await?;
    let (settings, application) = (&configured.loaded.settings, &configured.application);
    let (services, left_out) = selection.apply(settings, registry).await?;
    let mut addresses = Addresses::new();
    let mut unserved = Vec::new();
    for name in services.keys() {
        match settings.services.get(name).and_then(|it| reachable(it.listen.as_ref()?)) {
            Some(address) => _ = addresses.insert(name.clone(), vec![address]),
            None => unserved.push(name),
        }
    }
    if let [first, ..] = unserved[..] {
        tracing::warn!(
            "{} of the services, such as {first}, have no port and are left out; give each one, \
             as in `riband.services.{first}.listen=127.0.1.1:7080`",
            unserved.len()
        );
    }

    let injection = spring::configure(application, &services, &addresses)?;
    if injection.file.is_some() {
        return Err(Failure::new("Spring's properties are too many for one variable")
            .hint("choose the services that the program calls with --only"));
    }
    let mut variables = variables::service_urls(&addresses);
    variables.extend(injection.variable);
    if let Some(address) = reachable(&settings.sidecar.listen).filter(|_| !application.is_java()) {
        variables.extend(variables::proxy(&format!("http://{address}"), &addresses, &left_out));
        tracing::info!("`riband proxy` reaches only services, so add other hosts to no_proxy");
    }
    let mut out = io::stdout().lock();
    for (name, value) in variables {
        match format {
            Format::Plain => writeln!(out, "{name}={value}")?,
            Format::Shell => {
                writeln!(out, "export {name}={}", shlex::try_quote(&value).map_err(Failure::new)?)?;
            }
        }
    }
    Ok(())
}

/// The address at which a program in the same network namespace reaches `listen`.
pub(super) fn reachable(listen: &Listen) -> Option<SocketAddr> {
    match *listen {
        Listen::Tcp(address) if address.port() == 0 => None,
        Listen::Tcp(address) if address.ip().is_unspecified() => {
            Some((Ipv4Addr::LOCALHOST, address.port()).into())
        }
        Listen::Tcp(address) => Some(address),
        Listen::Unix(_) => None,
    }
}
