//! Throwaway keys and certificates for one control plane.

use std::fs;
use std::path::Path;

use anyhow::{Result, anyhow};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, PKCS_ECDSA_P256_SHA256};
use ring::rand::{SecureRandom, SystemRandom};

/// Writes `tls.crt`, `tls.key`, `sa.key` and `sa.pub` into `dir`, and returns the CA's certificate.
pub(crate) fn write(dir: &Path) -> Result<String> {
    let new_key = || KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256);
    let mut ca = CertificateParams::default();
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    ca.distinguished_name.push(DnType::CommonName, "testbed CA");
    let ca = CertifiedIssuer::self_signed(ca, new_key()?)?;

    let (serving, accounts) = (new_key()?, new_key()?);
    let leaf = CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()])?.signed_by(&serving, &ca)?;
    fs::write(dir.join("tls.crt"), leaf.pem())?;
    fs::write(dir.join("tls.key"), serving.serialize_pem())?;
    fs::write(dir.join("sa.key"), accounts.serialize_pem())?;
    fs::write(dir.join("sa.pub"), accounts.public_key_pem())?;
    Ok(ca.pem())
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
