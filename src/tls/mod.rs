//! The webhook server's certificate: self-signed and kept in a Secret, or read from files. Either way it changes
//! without a restart, and only for one that works.

mod bundle;
mod files;
mod pair;
mod secret;

use std::sync::{Arc, LazyLock};

use prometheus_client::metrics::gauge::Gauge;
use rustls::{
    ServerConfig,
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use tokio::sync::watch;

use self::pair::Loaded;
pub use self::{bundle::Policy, files::follow_directory, pair::validity, secret::SelfSigned};
use crate::runtime::{metrics, transport::crypto_provider};

static EXPIRY: LazyLock<Gauge> = LazyLock::new(|| {
    metrics::register("certificate_expiry_timestamp_seconds", "When the certificate being served expires")
});

/// No variant quotes key material.
#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("cannot read or write the certificate Secret: {0}")]
    Secret(#[from] crate::runtime::ApiError),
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

/// The pair that new connections get. Open ones are not disturbed by a change.
#[derive(Clone, Debug, Default)]
pub struct Serving(watch::Sender<Option<Arc<CertifiedKey>>>);

impl Serving {
    /// Waits for the first pair, and returns a configuration that follows every later one.
    pub async fn server_config(&self) -> Result<Arc<ServerConfig>, TlsError> {
        let _ = self.0.subscribe().wait_for(Option::is_some).await;
        let mut config = ServerConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(self.clone()));
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Arc::new(config))
    }

    fn install(&self, pair: Loaded) {
        if self.0.borrow().as_ref().is_none_or(|old| old.cert != pair.key.cert) {
            self.0.send_replace(Some(Arc::new(pair.key)));
            EXPIRY.set(pair.not_after.unix_timestamp());
            tracing::info!(expires = %pair.not_after, "loaded a webhook certificate");
        }
    }
}

impl ResolvesServerCert for Serving {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.borrow().clone()
    }
}
