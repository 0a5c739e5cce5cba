//! Issues and judges a CA with its serving pair. No I/O.

use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    PKCS_ECDSA_P256_SHA256,
};
use rustls::{
    RootCertStore, ServerConfig,
    client::{WebPkiServerVerifier, danger::ServerCertVerifier},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
};
use time::{Duration, OffsetDateTime};

use super::TlsError;
use crate::runtime::transport::crypto_provider;

const LIFETIME: Duration = Duration::days(3650);
/// A certificate with less than this left is replaced at start.
const RENEW_BEFORE: Duration = Duration::days(365);
/// The API server's clock may be behind ours.
const BACKDATE: Duration = Duration::hours(1);

/// Everything in the certificate Secret, as PEM.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Bundle {
    pub ca_cert: String,
    pub ca_key: String,
    pub cert: String,
    pub key: String,
}

fn parameters(common_name: &str, hosts: &[String], now: OffsetDateTime) -> Result<CertificateParams, rcgen::Error> {
    let mut parameters = CertificateParams::new(hosts)?;
    parameters.distinguished_name.push(DnType::CommonName, common_name);
    (parameters.not_before, parameters.not_after) = (now - BACKDATE, now + LIFETIME);
    parameters.use_authority_key_identifier_extension = true;
    Ok(parameters)
}

impl Bundle {
    pub fn issue(hosts: &[String], now: OffsetDateTime) -> Result<Self, rcgen::Error> {
        let (ca_key, key) =
            (KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?, KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?);
        let mut ca = parameters("hubtender webhook CA", &[], now)?;
        ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let mut leaf = parameters("hubtender webhook", hosts, now)?;
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        Ok(Self {
            ca_cert: ca.self_signed(&ca_key)?.pem(),
            cert: leaf.signed_by(&key, &Issuer::from_params(&ca, &ca_key))?.pem(),
            ca_key: ca_key.serialize_pem(),
            key: key.serialize_pem(),
        })
    }

    /// Whether a client that trusts the CA would accept the pair for each host, well into the future.
    pub fn serves(&self, hosts: &[String], now: OffsetDateTime) -> bool {
        let verify = || {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(CertificateDer::pem_slice_iter(self.ca_cert.as_bytes()).flatten());
            let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), crypto_provider()).build().ok()?;
            let leaf = CertificateDer::from_pem_slice(self.cert.as_bytes()).ok()?;
            let later = UnixTime::since_unix_epoch((now + RENEW_BEFORE - OffsetDateTime::UNIX_EPOCH).unsigned_abs());
            for host in hosts {
                verifier.verify_server_cert(&leaf, &[], &ServerName::try_from(host.as_str()).ok()?, &[], later).ok()?;
            }
            self.server_config().ok()
        };
        verify().is_some()
    }

    pub fn server_config(&self) -> Result<Arc<ServerConfig>, TlsError> {
        let chain = CertificateDer::pem_slice_iter(self.cert.as_bytes()).collect::<Result<_, _>>()?;
        let mut config = ServerConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivateKeyDer::from_pem_slice(self.key.as_bytes())?)?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Arc::new(config))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bundle_is_kept_only_while_it_is_whole_and_fits() {
        let (hosts, now) = (["localhost".to_owned(), "127.0.0.1".to_owned()], OffsetDateTime::now_utc());
        let (bundle, other) = (Bundle::issue(&hosts, now).unwrap(), Bundle::issue(&hosts, now).unwrap());
        assert!(bundle.serves(&hosts, now));
        assert!(!bundle.serves(&["elsewhere".into()], now));
        assert!(!bundle.serves(&hosts, now + LIFETIME - Duration::days(1)));
        assert!(!Bundle { key: other.key, ..bundle.clone() }.serves(&hosts, now));
        assert!(!Bundle { ca_cert: other.ca_cert, ..bundle }.serves(&hosts, now));
        assert!(!Bundle::default().serves(&hosts, now));
    }
}
