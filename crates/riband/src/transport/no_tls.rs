//! Stands in for TLS in builds without the `tls` feature.

use riband_core::FailureKind;
use riband_core::settings::ServiceSettings;

use super::{Failed, Stream, Wanted};
use crate::Error;

const NO_TLS: &str = "this build of riband lacks the `tls` feature";

pub(super) struct Tls;

pub(super) struct Secured {
    pub(super) stream: Stream,
    pub(super) is_http2: bool,
}

impl Tls {
    pub(super) fn new(settings: &ServiceSettings) -> Result<Self, Error> {
        match (&settings.tls_ca_file, &settings.tls_cert_file, &settings.tls_key_file) {
            (None, None, None) => Ok(Self),
            _ => Err(Error::config(NO_TLS)),
        }
    }

    pub(super) fn is_like(&self, _: &Self) -> bool {
        true
    }

    pub(super) async fn secure(&self, _: Stream, _: &str, _: Wanted) -> Result<Secured, Failed> {
        Err(Failed::unsent(FailureKind::Local, NO_TLS))
    }
}

pub(super) fn rejects_identity(_: &std::io::Error) -> bool {
    false
}
