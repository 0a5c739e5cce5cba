//! Throwaway keys and certificates for one control plane.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, PKCS_ECDSA_P256_SHA256};
use rcgen::{PublicKeyData, SigningKey};
use ring::rand::{SecureRandom, SystemRandom};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use rustls::{ServerConfig, crypto::CryptoProvider, crypto::ring::kx_group};
use tokio_rustls::TlsAcceptor;

/// Writes `tls.crt`, `tls.key`, `sa.key` and `sa.pub` into `dir`, and returns the CA's certificate.
pub(crate) fn write(dir: &Path) -> Result<String> {
    let new_key = || KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256);
    let mut ca = CertificateParams::default();
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    ca.distinguished_name.push(DnType::CommonName, "testbed CA");
    let ca = CertifiedIssuer::self_signed(ca, new_key()?)?;

    let serving = new_key()?;
    let accounts = new_key()?;
    // Pods reach an API server at the last two: the node's bridge, and the first Service address.
    let hosts = ["127.0.0.1", "localhost", "10.88.0.1", "10.96.0.1"];
    let leaf = CertificateParams::new(hosts.map(str::to_owned))?.signed_by(&serving, &ca)?;
    fs::write(dir.join("tls.crt"), leaf.pem())?;
    fs::write(dir.join("tls.key"), serving.serialize_pem())?;
    fs::write(dir.join("sa.key"), accounts.serialize_pem())?;
    fs::write(dir.join("sa.pub"), accounts.public_key_pem())?;
    Ok(ca.pem())
}

/// Writes `client.crt` and `client.key` into `dir`, for `user` in `system:masters`. The certificate is X.509 v1, which
/// rcgen cannot make. It signs itself, and so is also the CA to trust.
pub(crate) fn write_v1_client(dir: &Path, user: &str) -> Result<()> {
    const SEQUENCE: u8 = 0x30;
    let der = |tag: u8, parts: &[&[u8]]| {
        let content = parts.concat();
        let length = match u16::try_from(content.len()).unwrap_or(u16::MAX).to_be_bytes() {
            [0, short @ ..0x80] => vec![short],
            [0, low] => vec![0x81, low],
            [high, low] => vec![0x82, high, low],
        };
        [vec![tag], length, content].concat()
    };
    let attribute = |id: u8, value: &str| {
        der(0x31, &[&der(SEQUENCE, &[&der(6, &[&[0x55, 4, id]]), &der(0x0c, &[value.as_bytes()])])])
    };
    let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
    let ecdsa_with_sha256 = der(SEQUENCE, &[&der(6, &[&[0x2a, 0x86, 0x48, 0xce, 0x3d, 4, 3, 2]])]);
    let name = der(SEQUENCE, &[&attribute(10, "system:masters"), &attribute(3, user)]);
    let validity = der(SEQUENCE, &[&der(0x17, &[b"200101000000Z"]), &der(0x18, &[b"20990101000000Z"])]);
    let serial = der(2, &[&[1]]);
    let signed = der(SEQUENCE, &[&serial, &ecdsa_with_sha256, &name, &validity, &name, &key.subject_public_key_info()]);
    let certificate = der(SEQUENCE, &[&signed, &ecdsa_with_sha256, &der(3, &[&[0], &key.sign(&signed)?])]);
    let pem =
        format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", BASE64_STANDARD.encode(certificate));
    fs::write(dir.join("client.crt"), pem)?;
    Ok(fs::write(dir.join("client.key"), key.serialize_pem())?)
}

/// A TLS server for HTTP/2 and HTTP/1.1, with the pair that [`write`] put in `dir`.
pub(crate) fn acceptor(dir: &Path) -> Result<TlsAcceptor> {
    let chain = vec![CertificateDer::from_pem_file(dir.join("tls.crt"))?];
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, PrivateKeyDer::from_pem_file(dir.join("tls.key"))?)?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

/// The cryptography that the testbed's clients and servers use.
#[expect(deprecated, reason = "loopback needs no post-quantum key exchange")]
pub fn provider() -> Arc<CryptoProvider> {
    // An API server takes the group that a client starts with. rustls would ask for a second try with P-384, if it had that.
    let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1];
    Arc::new(CryptoProvider { kx_groups, ..rustls::crypto::ring::default_provider() })
}

/// 128 random bits in hex.
pub(crate) fn random_token() -> Result<String> {
    let mut bytes = [0; 16];
    SystemRandom::new().fill(&mut bytes).map_err(|_| anyhow!("the system gave no random bytes"))?;
    Ok(hex(&bytes))
}

/// The SHA-256 of `bytes` in hex.
pub(crate) fn sha256(bytes: &[u8]) -> String {
    hex(ring::digest::digest(&ring::digest::SHA256, bytes).as_ref())
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
