//! Reads certificates and keys in PEM, from a file or from memory.

use std::borrow::Cow;
use std::fmt::Display;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

use super::verifier::Verifier;
use crate::Error;

pub(super) static PROVIDER: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| Arc::new(rustls::crypto::aws_lc_rs::default_provider()));

pub(super) struct Pem {
    /// Names the file or the argument in error messages.
    name: Cow<'static, str>,
    text: String,
}

impl Pem {
    pub(super) fn new(name: impl Into<Cow<'static, str>>, bytes: &[u8]) -> Self {
        Self { name: name.into(), text: encoding_rs::UTF_8.decode(bytes).0.into_owned() }
    }

    pub(super) fn read(setting: &str, path: &Path) -> Result<Self, Error> {
        let name = format!("`{setting}` {}", path.display());
        match std::fs::read(path) {
            Ok(bytes) => Ok(Self::new(name, &bytes)),
            Err(why) => Err(Error::config(format!("{name} cannot be used: {why}"))
                .with_hint("check the path, which is relative to the working directory")),
        }
    }

    pub(super) fn to_verifier(&self) -> Result<Arc<Verifier>, Error> {
        let verifier = Verifier::new(self.certificates()?, PROVIDER.clone());
        verifier.map(Arc::new).map_err(|_| self.not_pem("its certificates are malformed"))
    }

    /// The client identity, with `self` as its certificate chain and `key` as its private key.
    pub(super) fn to_identity(&self, key: &Self) -> Result<Arc<CertifiedKey>, Error> {
        let chain = self.certificates()?;
        let private = PrivateKeyDer::from_pem_slice(key.text.as_bytes()).map_err(|_| {
            let error = key.not_pem("it holds no unencrypted PEM private key");
            if key.text.contains("ENCRYPTED") {
                return error.with_hint("`openssl pkey -in KEY` writes it without its password");
            }
            error
        })?;
        CertifiedKey::from_der(chain, private, &PROVIDER).map(Arc::new).map_err(|why| match why {
            rustls::Error::InconsistentKeys(_) => key
                .unusable(format!("it is not the key of the first certificate in {}", self.name))
                .with_hint("the client's own certificate comes first, and then its authorities'"),
            why => key.unusable(why),
        })
    }

    fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, Error> {
        match CertificateDer::pem_slice_iter(self.text.as_bytes()).collect::<Result<Vec<_>, _>>() {
            Ok(found) if !found.is_empty() => Ok(found),
            Ok(_) => Err(self.not_pem("it holds no PEM certificate")),
            Err(_) => Err(self.not_pem("a PEM section in it is cut off or malformed")),
        }
    }

    fn not_pem(&self, why: &str) -> Error {
        self.unusable(why).with_hint(
            "riband reads PEM; `openssl pkcs12 -noenc` converts a PKCS #12 key store, and \
             `keytool -exportcert -rfc` exports a certificate",
        )
    }

    fn unusable(&self, why: impl Display) -> Error {
        Error::config(format!("{} cannot be used: {why}", self.name))
    }
}
