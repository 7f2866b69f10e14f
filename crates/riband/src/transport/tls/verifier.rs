//! Verifies servers against the certificates that the user has named.

use std::sync::Arc;

use der::Encode;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{CryptoProvider, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::certificate::Certificate;
use crate::BoxError;

/// Accepts a chain that leads to one of the certificates, or a leaf that is one of them.
///
/// The second case is for the self-signed certificates of `openssl req -x509` and `keytool
/// -genkeypair`. Web PKI rules reject those, because they are marked as a CA or have only a common
/// name. A leaf that is identical to a trusted certificate needs no CA, but its dates and name are
/// still checked, and the server must still prove that it has the key.
#[derive(Debug)]
pub(super) struct Verifier {
    trusted: Vec<CertificateDer<'static>>,
    chains: Arc<WebPkiServerVerifier>,
    provider: Arc<CryptoProvider>,
}

impl Verifier {
    /// Fails if none of the certificates is well formed.
    pub(super) fn new(
        trusted: Vec<CertificateDer<'static>>,
        provider: Arc<CryptoProvider>,
    ) -> Result<Self, BoxError> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone());
        Ok(Self { trusted, chains: chains.build()?, provider })
    }

    pub(super) fn trusted(&self) -> &[CertificateDer<'static>] {
        &self.trusted
    }

    /// The leaf, parsed, if it is itself trusted.
    fn pinned<'a>(&self, leaf: &'a CertificateDer<'_>) -> Option<Certificate<'a>> {
        self.trusted.contains(leaf).then(|| Certificate::parse(leaf))?
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(pinned) = self.pinned(leaf) else {
            return self.chains.verify_server_cert(leaf, intermediates, name, ocsp, now);
        };
        check_dates(&pinned, now)?;
        if pinned.has_alt_names {
            verify_server_name(&ParsedCertificate::try_from(leaf)?, name)?;
        } else {
            check_common_name(&pinned, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        // rustls reads only version 3 certificates, and LibreSSL's `req -x509` makes version 1.
        let Some(pinned) = self.pinned(leaf) else {
            return self.chains.verify_tls12_signature(message, leaf, signed);
        };
        let mapping = self.provider.signature_verification_algorithms.mapping.iter();
        mapping
            .filter(|(scheme, _)| *scheme == signed.scheme)
            .flat_map(|(_, algorithms)| *algorithms)
            .any(|it| it.verify_signature(pinned.key, message, signed.signature()).is_ok())
            .then(HandshakeSignatureValid::assertion)
            .ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let Some(pinned) = self.pinned(leaf) else {
            return self.chains.verify_tls13_signature(message, leaf, signed);
        };
        let key = pinned.key_info.to_der().map_err(|_| CertificateError::BadEncoding)?;
        let algorithms = &self.provider.signature_verification_algorithms;
        verify_tls13_signature_with_raw_key(message, &key.into(), signed, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}

fn check_dates(certificate: &Certificate<'_>, time: UnixTime) -> Result<(), CertificateError> {
    let Certificate { not_before, not_after, .. } = *certificate;
    if time < not_before {
        return Err(CertificateError::NotValidYetContext { time, not_before });
    }
    if time > not_after {
        return Err(CertificateError::ExpiredContext { time, not_after });
    }
    Ok(())
}

/// A wildcard stands for one whole label, and never for part of an address.
fn check_common_name(
    certificate: &Certificate<'_>,
    expected: &ServerName<'_>,
) -> Result<(), CertificateError> {
    let common_name = certificate.common_name.unwrap_or_default();
    let is_match = match (expected, common_name.strip_prefix("*.")) {
        (ServerName::DnsName(name), Some(parent)) => {
            name.as_ref().split_once('.').is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(parent))
        }
        _ => ServerName::try_from(common_name).is_ok_and(|name| name == *expected),
    };
    is_match.then_some(()).ok_or_else(|| CertificateError::NotValidForNameContext {
        expected: expected.to_owned(),
        presented: vec![format!("CommonName({common_name:?})")],
    })
}
