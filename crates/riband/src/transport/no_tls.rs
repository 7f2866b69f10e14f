//! Stands in for TLS in builds without the `tls` feature.

use riband_core::FailureKind;
use riband_core::policy::TlsFiles;

use super::{ConnectionKind, Failed, Stream};
use crate::Error;

const NO_TLS: &str = "this build of riband lacks the `tls` feature";

pub(super) struct Tls;

#[derive(Clone, Default)]
pub(crate) struct TlsConfig(());

impl TlsConfig {
    pub(crate) fn or(self, _: &Self) -> Self {
        self
    }

    pub(crate) fn anonymous(&self) -> Self {
        self.clone()
    }
}

pub(super) struct Secured {
    pub(super) stream: Stream,
    pub(super) is_http2: bool,
}

impl Tls {
    pub(super) fn new(files: &TlsFiles, _: [&TlsConfig; 2]) -> Result<Self, Error> {
        if *files == TlsFiles::default() { Ok(Self) } else { Err(Error::config(NO_TLS)) }
    }

    pub(super) fn is_equivalent(&self, _: &Self) -> bool {
        true
    }

    pub(super) async fn secure(
        &self,
        _: Stream,
        _: &str,
        _: ConnectionKind,
    ) -> Result<Secured, Failed> {
        Err(Failed::unsent(FailureKind::Local, NO_TLS))
    }
}

pub(super) fn rejects_identity(_: &std::io::Error) -> bool {
    false
}

pub(super) fn hint(_: &std::io::Error) -> Option<&'static str> {
    None
}
