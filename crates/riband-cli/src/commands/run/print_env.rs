//! `riband run --print-env`: the same settings, for a sidecar that runs on its own.

use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use riband::settings::{Listen, Settings};
use tokio::task::spawn_blocking;

use super::ports::Addresses;
use super::services::{Selection, Services};
use super::spring::{self, Configured};
use super::variables;
use crate::config::ConfigArgs;
use crate::failure::Failure;
use crate::java::SpringArgs;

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
    config: &ConfigArgs,
    mut configured: Configured,
) -> Result<(), Failure> {
    // `riband proxy --spring` has no default read timeout, whatever the command is.
    configured.loaded.settings.default.call.read_timeout.get_or_insert(Duration::ZERO);
    let registry = configured.query_registry().await?;
    let (settings, application) = (&configured.loaded.settings, &configured.application);
    let (mut services, left_out) = selection.apply(settings, registry).await?;
    if application.is_java() {
        keep_unshared_timeouts_in_java(&mut services, settings, config).await?;
    }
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
            "leaving out {} for lack of a fixed port; give each service one, as in \
             `riband.services.{first}.listen=127.0.1.1:7080`",
            spring::first_names(unserved.into_iter())
        );
    }

    let injection = spring::configure(application, &services, &addresses)?;
    if injection.file.is_some() {
        return Err(Failure::new("Spring's properties are too many for one variable")
            .hint("choose the services that the program calls with --only"));
    }
    let mut variables = variables::service_urls(&addresses);
    variables.extend(injection.variable);
    variables.extend(application.command.profiles_variable.clone());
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

/// The sidecar may not be given the application's command, and so not see its jar. Spring's timeouts
/// are switched off only where the sidecar is sure to have the same one.
async fn keep_unshared_timeouts_in_java(
    services: &mut Services,
    settings: &Settings,
    config: &ConfigArgs,
) -> Result<(), Failure> {
    let loader = config.for_spring(SpringArgs::WITHOUT_COMMAND.inspect(config)?).loader();
    let loading =
        spawn_blocking(move || loader.load_despite_errors(&Default::default()).0.settings);
    let of_sidecar = loading.await.map_err(Failure::new)?;
    let mut unshared = Vec::new();
    for (name, service) in services {
        let timeout = |all: &Settings| all.effective(name.as_str()).call.read_timeout;
        if timeout(settings) != timeout(&of_sidecar) {
            service.has_read_timeout = false;
            unshared.push(name);
        }
    }
    if !unshared.is_empty() {
        tracing::warn!(
            "the read timeout of {} depends on the application's jar or command, which the sidecar \
             may not see, so Java keeps its own; set `riband.services.NAME.read-timeout` in the \
             file that both read",
            spring::first_names(unshared.into_iter())
        );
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
