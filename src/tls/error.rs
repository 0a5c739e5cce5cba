//! Why a certificate cannot be issued, stored or served.

use crate::runtime::ApiError;

/// No variant quotes key material.
#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("cannot read or write the certificate Secret: {0}")]
    Secret(#[from] ApiError),
    #[error("cannot read {0}: {1}")]
    File(&'static str, std::io::Error),
    #[error("cannot issue a certificate: {0}")]
    Issue(#[from] rcgen::Error),
    #[error("{0} is not in PEM format")]
    Pem(&'static str),
    #[error("the certificate has expired or is not valid yet")]
    OutOfDate,
    #[error("the certificate is not for {0}")]
    OtherHost(String),
    #[error("the certificate and key cannot serve TLS: {0}")]
    Unusable(#[from] rustls::Error),
}
