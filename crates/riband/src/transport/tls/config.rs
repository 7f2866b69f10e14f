//! TLS settings that are given in code.

use std::fmt;
use std::sync::Arc;

use riband_core::policy::TlsFiles;
use riband_core::settings::ServiceSettings;
use rustls::client::{ResolvesClientCert, Resumption};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, SignatureScheme};

use super::pem::Pem;
use super::verifier::Verifier;
use crate::Error;

/// Certificates in memory, or a whole rustls configuration, for
/// [`ClientBuilder::tls`](crate::ClientBuilder::tls) and
/// [`default_tls`](crate::ClientBuilder::default_tls).
///
/// ```
/// # use riband::{Client, Error, TlsConfig};
/// fn client(authority: &str, certificate: &str, key: &str) -> Result<Client, Error> {
///     let tls = TlsConfig::new().ca_pem(authority)?.identity_pem(certificate, key)?;
///     Client::builder().instances("orders", ["https://10.0.0.7:8443"]).tls("orders", tls).build()
/// }
/// ```
#[derive(Clone, Default)]
pub struct TlsConfig {
    pub(super) base: Option<Arc<ClientConfig>>,
    pub(super) verifier: Option<Arc<Verifier>>,
    identity: Option<Arc<CertifiedKey>>,
}

impl TlsConfig {
    /// Sets nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses `config` as it is, with its own verifier, client certificate and crypto provider. Only
    /// its ALPN protocols are replaced, by those that the `protocol` setting allows.
    pub fn from_rustls(config: impl Into<Arc<ClientConfig>>) -> Self {
        Self { base: Some(config.into()), ..Self::default() }
    }

    /// Trusts these authorities or self-signed certificates, in place of the system's roots.
    ///
    /// # Errors
    /// If `pem` holds no usable certificate.
    pub fn ca_pem(self, pem: impl AsRef<[u8]>) -> Result<Self, Error> {
        let verifier = Pem::new("the text given to `ca_pem`", pem.as_ref()).to_verifier()?;
        Ok(Self { verifier: Some(verifier), ..self })
    }

    /// Presents this certificate chain to servers. The two arguments may be the same text.
    ///
    /// # Errors
    /// If either is unusable, or the key is encrypted or is not the first certificate's.
    pub fn identity_pem(
        self,
        chain: impl AsRef<[u8]>,
        key: impl AsRef<[u8]>,
    ) -> Result<Self, Error> {
        let chain = Pem::new("the chain given to `identity_pem`", chain.as_ref());
        let key = Pem::new("the key given to `identity_pem`", key.as_ref());
        Ok(Self { identity: Some(chain.to_identity(&key)?), ..self })
    }

    pub(super) fn read(files: &TlsFiles) -> Result<Self, Error> {
        let mut config = Self::default();
        if let Some(path) = &files.authorities {
            config.verifier = Some(Pem::read("tls_ca_file", path)?.to_verifier()?);
        }
        if let Some((chain, key)) = &files.identity {
            let (chain, key) =
                (Pem::read("tls_cert_file", chain)?, Pem::read("tls_key_file", key)?);
            config.identity = Some(chain.to_identity(&key)?);
        }
        Ok(config)
    }

    /// These settings, with what they leave open taken from `lower`.
    pub(crate) fn or(self, lower: &Self) -> Self {
        if self.base.is_some() {
            return self;
        }
        Self {
            base: lower.base.clone(),
            verifier: self.verifier.or_else(|| lower.verifier.clone()),
            identity: self.identity.or_else(|| lower.identity.clone()),
        }
    }

    /// Unsets the files that this takes the place of.
    pub(crate) fn replace_files(&self, settings: &mut ServiceSettings) {
        settings.tls_ca_file.take_if(|_| self.sets_trust());
        settings.tls_cert_file.take_if(|_| self.sets_identity());
        settings.tls_key_file.take_if(|_| self.sets_identity());
    }

    /// The files that this does not take the place of.
    pub(super) fn remaining_files(&self, files: &TlsFiles) -> TlsFiles {
        let mut files = files.clone();
        files.authorities.take_if(|_| self.sets_trust());
        files.identity.take_if(|_| self.sets_identity());
        files
    }

    fn sets_trust(&self) -> bool {
        self.base.is_some() || self.verifier.is_some()
    }

    fn sets_identity(&self) -> bool {
        self.base.is_some() || self.identity.is_some()
    }

    /// The same trust with no client certificate, which is not for third parties to see.
    pub(crate) fn anonymous(&self) -> Self {
        let base = self.base.as_ref().map(|base| {
            let mut config = with_own_sessions(base);
            config.client_auth_cert_resolver = Arc::new(NoIdentity);
            Arc::new(config)
        });
        Self { base, verifier: self.verifier.clone(), identity: None }
    }

    /// `base` with this verifier and identity, if there are any.
    pub(super) fn apply_to(&self, base: Arc<ClientConfig>) -> Arc<ClientConfig> {
        if self.verifier.is_none() && self.identity.is_none() {
            return base;
        }
        let mut config = with_own_sessions(&base);
        if let Some(verifier) = &self.verifier {
            config.dangerous().set_certificate_verifier(verifier.clone());
        }
        if let Some(identity) = &self.identity {
            config.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity.clone()));
        }
        Arc::new(config)
    }

    /// Whether both hold the same certificates. Keys need no comparing, since each matches its
    /// certificate.
    pub(super) fn has_certificates_of(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|it| {
            let trusted = it.verifier.as_ref().map(|verifier| verifier.trusted());
            (trusted, it.identity.as_ref().map(|key| &key.cert))
        });
        own == others
    }
}

/// A copy with an empty session cache. Resumption skips both certificates, so sessions must not be
/// shared between configurations with different trust or identity.
fn with_own_sessions(config: &ClientConfig) -> ClientConfig {
    let mut config = config.clone();
    config.resumption = Resumption::default();
    config
}

#[derive(Debug)]
struct NoIdentity;

impl ResolvesClientCert for NoIdentity {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        None
    }

    fn has_certs(&self) -> bool {
        false
    }
}

impl fmt::Debug for TlsConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TlsConfig").finish_non_exhaustive()
    }
}
