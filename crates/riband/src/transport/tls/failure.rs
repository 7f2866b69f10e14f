//! Classifies failed TLS handshakes, and gives hints for them.

use std::io;

use rustls::{AlertDescription as Alert, CertificateError, Error};

/// Whether the server rejected our client certificate. In TLS 1.3 that alert arrives only after the
/// request was written, but the server has not read the request, so it counts as unsent.
pub(in crate::transport) fn rejects_identity(error: &io::Error) -> bool {
    matches!(
        tls_error(error),
        Some(Error::AlertReceived(
            Alert::CertificateRequired
                | Alert::BadCertificate
                | Alert::UnsupportedCertificate
                | Alert::CertificateRevoked
                | Alert::CertificateExpired
                | Alert::CertificateUnknown
                | Alert::UnknownCA
        ))
    )
}

/// What to do about `error`, if TLS is its cause.
pub(in crate::transport) fn hint(error: &io::Error) -> Option<&'static str> {
    Some(match tls_error(error)? {
        Error::InvalidCertificate(problem) => certificate_hint(problem),
        Error::AlertReceived(Alert::CertificateRequired) => {
            "the instance wants a client certificate: set `tls.cert-file` and `tls.key-file`"
        }
        _ if rejects_identity(error) => {
            "the instance rejected the client certificate: check that `tls.cert-file` is set, has \
             not expired, and comes from an authority that the instance trusts"
        }
        Error::InvalidMessage(_) => {
            "the port does not speak TLS: list the instance with http://, or give its TLS port"
        }
        Error::AlertReceived(Alert::NoApplicationProtocol) | Error::NoApplicationProtocol => {
            "the instance does not offer this version of HTTP: check `protocol`"
        }
        Error::AlertReceived(Alert::UnrecognisedName) => {
            "the instance does not serve this name: set `host` to one that it does"
        }
        Error::AlertReceived(Alert::HandshakeFailure) => {
            "the instance wants a client certificate, or has no ECDHE cipher suite with AES-GCM or \
             ChaCha20"
        }
        Error::AlertReceived(Alert::ProtocolVersion) | Error::PeerIncompatible(_) => {
            "the instance must offer TLS 1.2 or 1.3"
        }
        _ => return None,
    })
}

fn certificate_hint(problem: &CertificateError) -> &'static str {
    use CertificateError as Problem;
    match problem {
        Problem::NotValidForNameContext { presented, .. } if presented.is_empty() => {
            "the instance's certificate has no subjectAltName: issue it with one, or put that very \
             certificate in `tls.ca-file`, and its common name then counts"
        }
        Problem::NotValidForName | Problem::NotValidForNameContext { .. } => {
            "set `host` to a name in the instance's certificate; riband still dials the address"
        }
        Problem::Expired | Problem::ExpiredContext { .. } => {
            "the instance's certificate has expired: renew it, or correct this host's clock"
        }
        Problem::NotValidYet | Problem::NotValidYetContext { .. } => {
            "the instance's certificate is not valid yet: check both hosts' clocks"
        }
        Problem::InvalidPurpose | Problem::InvalidPurposeContext { .. } => {
            "the instance's certificate is not for servers: issue it with the usage `serverAuth`"
        }
        Problem::Revoked => "the instance's certificate has been revoked: replace it",
        // A self-signed certificate that is not the one named ends here too, under several errors.
        _ => {
            "the instance's certificate is not trusted: put its authority, or the certificate \
             itself if it is self-signed, in `tls.ca-file`"
        }
    }
}

fn tls_error(error: &io::Error) -> Option<&Error> {
    error.get_ref()?.downcast_ref()
}
