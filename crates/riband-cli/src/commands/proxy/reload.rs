//! Reloads the configuration. A reload applies completely, or else changes nothing and logs why.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;

use arc_swap::ArcSwap;
use riband::Client;
use riband_config::{Diagnostic, Loaded, Loader, RemoteConfig};
use riband_core::settings::SidecarSettings;

use super::files::{FileStamps, WatchedFiles};
use super::signals::SignalSet;
use crate::failure::{self, Failure};
use crate::java;
use crate::sidecar::{Sidecar, StreamPolicies};

/// Applies the command line's options to the settings that the files gave.
type Adjust = Arc<dyn Fn(&mut Loaded) + Send + Sync>;

pub(super) struct Reloader {
    loader: Loader,
    files: WatchedFiles,
    /// What configuration servers answered for the settings in use.
    remote: RemoteConfig,
    /// The state of the files when a reload was last tried.
    last_stamps: FileStamps,
    /// Whether some of the configuration came from a pipe, which cannot be read a second time.
    is_piped: bool,
    adjust: Adjust,
    /// Where the sidecar reads them, if it serves a Spring application.
    stream_policies: Option<Arc<ArcSwap<StreamPolicies>>>,
}

impl Reloader {
    pub(super) fn new(
        loader: Loader,
        paths: Vec<PathBuf>,
        remote: RemoteConfig,
        adjust: Adjust,
        stream_policies: Option<Arc<ArcSwap<StreamPolicies>>>,
    ) -> Self {
        let is_piped = paths.iter().any(|path| path.exists() && !path.is_file());
        let files = WatchedFiles::read(paths);
        Self {
            loader,
            last_stamps: files.stamps(),
            files,
            remote,
            is_piped,
            adjust,
            stream_policies,
        }
    }

    /// Reloads on each signal and on each change to the files or on a configuration server.
    pub(super) async fn run(
        &mut self,
        client: &Client,
        sidecar: &Sidecar,
        signal: &mut SignalSet,
    ) -> Infallible {
        let mut last_failure = None;
        loop {
            let is_watching = client.settings().sidecar.watch_config;
            let remote_change = async { while !client.poll_remote_config(&self.remote).await {} };
            let is_remote_change = tokio::select! {
                () = signal.next() => false,
                () = self.files.changed(&self.last_stamps), if is_watching => false,
                () = remote_change, if is_watching => true,
            };
            // The stamps are taken first, so that a change during the reload causes another reload.
            self.last_stamps = self.files.stamps();
            let result = self.reload(client, sidecar).await;
            client.count_reload(result.is_ok());
            // A refused change on a server is tried again at each poll, but reported only once.
            let failure = result.as_ref().err().map(|failure| format!("{failure:?}"));
            let is_repeated = failure == last_failure;
            last_failure = failure;
            match result {
                Err(_) if is_remote_change && is_repeated => {}
                Ok(()) => tracing::info!("reloaded the configuration"),
                Err(failure) => {
                    tracing::warn!("cannot reload; keeping the old settings");
                    failure.report();
                }
            }
        }
    }

    async fn reload(&mut self, client: &Client, sidecar: &Sidecar) -> Result<(), Failure> {
        if self.is_piped {
            return Err(Failure::new("the configuration came from a pipe"));
        }
        let mut loaded = self.load().await?;
        (self.adjust)(&mut loaded);
        let prepared = sidecar.prepare(&loaded.settings)?;
        let (old, old_ports) = (client.settings(), sidecar.service_addresses());
        client.reconfigure(loaded.settings.clone())?;
        sidecar.apply(prepared);
        if let Some(policies) = &self.stream_policies {
            policies.store(Arc::new(java::stream_policies(&loaded)));
        }
        let new = client.settings();
        for port in sidecar.service_addresses().iter().filter(|port| !old_ports.contains(port)) {
            tracing::info!("serving {} on {}", port.0, port.1);
        }

        (self.files, self.remote) = (WatchedFiles::read(loaded.files), loaded.remote);
        failure::print_diagnostics(&loaded.warnings);
        if fixed_at_start(&old.sidecar) != fixed_at_start(&new.sidecar) {
            tracing::warn!("a new address or number of threads takes a restart");
        }
        if old.telemetry != new.telemetry {
            tracing::warn!("a change to the access log or to trace export takes a restart");
        }
        Ok(())
    }

    async fn load(&mut self) -> Result<Loaded, Failure> {
        loop {
            let (loader, remote) = (self.loader.clone(), self.remote.clone());
            let loaded = tokio::task::spawn_blocking(move || loader.reload(&remote)).await;
            if let Some(why) = self.files.half_written() {
                return Err(Failure::new(why));
            }
            if self.files.stamps() != self.last_stamps {
                return Err(Failure::new("a file changed while it was being read"));
            }
            match loaded.map_err(Failure::new)? {
                // The error is in a file that was not watched yet. It may have been fixed since it
                // was read, so load again.
                Err(error) if self.watch(&error.errors) => self.last_stamps = self.files.stamps(),
                loaded => return Ok(loaded?),
            }
        }
    }

    /// Watches the files that `errors` point at, so that fixing a newly imported file causes a
    /// reload too. Returns whether any was not watched before.
    fn watch(&mut self, errors: &[Diagnostic]) -> bool {
        let mut is_any_new = false;
        for location in errors.iter().filter_map(|error| error.location.as_ref()) {
            is_any_new |= self.files.add(location.source.clone().into());
        }
        is_any_new
    }
}

/// The settings that a reload cannot change.
fn fixed_at_start(settings: &SidecarSettings) -> impl PartialEq {
    (&settings.listen, settings.threads, settings.admin)
}
