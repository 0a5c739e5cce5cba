//! Gives the current certificate to each new TLS connection.

use std::sync::{Arc, LazyLock};

use prometheus_client::metrics::gauge::Gauge;
use rustls::{
    ServerConfig,
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use tokio::sync::watch;

use super::{error::TlsError, pair::LoadedPair};
use crate::runtime::{metrics, transport::crypto_provider};

static EXPIRY: LazyLock<Gauge> = LazyLock::new(|| {
    metrics::register("certificate_expiry_timestamp_seconds", "When the certificate being served expires")
});

/// Holds the certificate that new connections get. A change does not affect open connections.
#[derive(Clone, Debug, Default)]
pub struct CertificateResolver(watch::Sender<Option<Arc<CertifiedKey>>>);

impl CertificateResolver {
    /// Waits for the first certificate, and returns a configuration that also serves every later one.
    pub async fn server_config(&self) -> Result<Arc<ServerConfig>, TlsError> {
        let _ = self.0.subscribe().wait_for(Option::is_some).await;
        let mut config = ServerConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(self.clone()));
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Arc::new(config))
    }

    pub(super) fn install(&self, pair: LoadedPair) {
        if self.0.borrow().as_ref().is_none_or(|old| old.cert != pair.key.cert) {
            self.0.send_replace(Some(Arc::new(pair.key)));
            EXPIRY.set(pair.not_after.unix_timestamp());
            tracing::info!(expires = %pair.not_after, "loaded a webhook certificate");
        }
    }
}

impl ResolvesServerCert for CertificateResolver {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.borrow().clone()
    }
}
