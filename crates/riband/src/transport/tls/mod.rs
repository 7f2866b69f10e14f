//! Secures connections with rustls.

mod certificate;
mod config;
mod failure;
mod pem;
mod verifier;

use std::sync::Arc;

use http::uri::Authority;
use parking_lot::Mutex;
use riband_core::FailureKind;
use riband_core::policy::TlsFiles;
use riband_core::text::without_brackets;
use rustls::ClientConfig;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::ServerName;
use tokio_rustls::TlsConnector;

pub use config::TlsConfig;
pub(super) use failure::{hint, rejects_identity};

use pem::PROVIDER;

use super::{ConnectionKind, Failed, Stream};
use crate::{BoxError, Error};

/// One service's trust and identity.
pub(super) struct Tls {
    files: TlsFiles,
    /// What code set for this service. It takes precedence over the files.
    own: TlsConfig,
    /// What code set for every service. The files take precedence over it.
    inherited: TlsConfig,
    loaded: Mutex<Loaded>,
}

pub(super) struct Secured {
    pub(super) stream: Stream,
    pub(super) is_http2: bool,
}

struct Loaded {
    /// What the files held when they were last usable.
    from_files: TlsConfig,
    /// Built on first use. It holds the session cache, so no session is resumed after the files
    /// change.
    config: Option<Arc<ClientConfig>>,
}

impl Tls {
    pub(super) fn new(files: &TlsFiles, [own, inherited]: [&TlsConfig; 2]) -> Result<Self, Error> {
        let files = own.remaining_files(files);
        let loaded = Mutex::new(Loaded { from_files: TlsConfig::read(&files)?, config: None });
        Ok(Self { files, own: own.clone(), inherited: inherited.clone(), loaded })
    }

    /// Whether connections made under `other` may stay in use after a reload. What code set cannot
    /// change, but whether a service inherits it can.
    pub(super) fn is_equivalent(&self, other: &Self) -> bool {
        let has_base = |tls: &Self| tls.inherited.base.is_some();
        self.files == other.files
            && has_base(self) == has_base(other)
            && self.inherited.has_certificates_of(&other.inherited)
            && self.loaded.lock().from_files.has_certificates_of(&other.loaded.lock().from_files)
    }

    /// Performs the TLS handshake. `host` is a `Host` header's value, and gives the name to verify.
    pub(super) async fn secure(
        self: &Arc<Self>,
        stream: Stream,
        host: &str,
        wanted: ConnectionKind,
    ) -> Result<Secured, Failed> {
        let unnamed = || format!("the host {host:?} is not a name that a certificate can have");
        let name = server_name(host).ok_or_else(|| Failed::unsent(FailureKind::Tls, unnamed()))?;
        let config = self.config().await.map_err(|why| Failed::unsent(FailureKind::Local, why))?;
        let offer: &[&[u8]] = match wanted {
            ConnectionKind::Http1 | ConnectionKind::Upgradable => &[b"http/1.1"],
            ConnectionKind::Http2 => &[b"h2"],
            ConnectionKind::Negotiated => &[b"h2", b"http/1.1"],
        };
        let connector = TlsConnector::from(config);
        let stream = connector
            .with_alpn(offer.iter().map(|protocol| protocol.to_vec()).collect())
            .connect(name, stream)
            .await
            .map_err(|cause| Failed::handshake(FailureKind::Tls, cause))?;
        let is_http2 =
            wanted == ConnectionKind::Http2 || stream.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok(Secured { stream: Box::new(stream), is_http2 })
    }

    /// The configuration for a new connection, from the files as they are now.
    async fn config(self: &Arc<Self>) -> Result<Arc<ClientConfig>, BoxError> {
        let known = self.loaded.lock().config.clone();
        if let Some(config) = known.filter(|_| self.files == TlsFiles::default()) {
            return Ok(config);
        }
        let tls = self.clone();
        tokio::task::spawn_blocking(move || tls.refresh()).await?
    }

    fn refresh(&self) -> Result<Arc<ClientConfig>, BoxError> {
        // The files may be in the middle of a rotation. If they are unusable, keep the last good
        // ones.
        let fresh = TlsConfig::read(&self.files).ok();
        let mut loaded = self.loaded.lock();
        if let Some(fresh) = fresh.filter(|fresh| !fresh.has_certificates_of(&loaded.from_files)) {
            *loaded = Loaded { from_files: fresh, config: None };
        }
        if let Some(config) = &loaded.config {
            return Ok(config.clone());
        }
        let from_files = loaded.from_files.clone();
        // Loading the system's roots is slow, and calls take this lock.
        drop(loaded);
        let settings = self.own.clone().or(&from_files).or(&self.inherited);
        let base = match (&settings.base, &settings.verifier) {
            (Some(base), _) => base.clone(),
            (None, Some(verifier)) => base_config(verifier.clone())?,
            (None, None) => base_config(system_verifier()?)?,
        };
        let (config, mut loaded) = (settings.apply_to(base), self.loaded.lock());
        let is_current = from_files.has_certificates_of(&loaded.from_files);
        Ok(if is_current { loaded.config.get_or_insert(config).clone() } else { config })
    }
}

fn base_config(verifier: Arc<dyn ServerCertVerifier>) -> Result<Arc<ClientConfig>, rustls::Error> {
    let builder = ClientConfig::builder_with_provider(PROVIDER.clone());
    let builder = builder.with_safe_default_protocol_versions()?.dangerous();
    Ok(Arc::new(builder.with_custom_certificate_verifier(verifier).with_no_client_auth()))
}

/// Loads the system's roots once. A failure is not cached, since the process may only have been out
/// of file descriptors.
fn system_verifier() -> Result<Arc<dyn ServerCertVerifier>, BoxError> {
    use rustls_platform_verifier::Verifier;

    static SYSTEM: Mutex<Option<Arc<Verifier>>> = Mutex::new(None);
    let mut system = SYSTEM.lock();
    if let Some(verifier) = &*system {
        return Ok(verifier.clone());
    }
    let verifier = Verifier::new(PROVIDER.clone()).map_err(|why| {
        format!("the system's roots did not load ({why}); install them or set `tls_ca_file`")
    })?;
    Ok(system.insert(Arc::new(verifier)).clone())
}

fn server_name(host: &str) -> Option<ServerName<'static>> {
    let authority = Authority::try_from(host).ok().filter(|_| !host.contains('@'))?;
    without_brackets(authority.host()).to_owned().try_into().ok()
}
