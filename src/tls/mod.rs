//! The webhook server's certificate: a self-signed CA and a serving pair, kept in a Secret.

mod bundle;
mod secret;

pub use secret::ensure;

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("cannot read or write the certificate Secret: {0}")]
    Secret(#[from] crate::runtime::ApiError),
    #[error("cannot issue a certificate: {0}")]
    Issue(#[from] rcgen::Error),
    #[error("the certificate or key is not PEM: {0}")]
    Pem(#[from] rustls::pki_types::pem::Error),
    #[error("the certificate and key cannot serve TLS: {0}")]
    Unusable(#[from] rustls::Error),
}
