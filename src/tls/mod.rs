//! The webhook server's certificate, which is either self-signed and stored in a Secret, or read from files.
//!
//! A new certificate takes effect without a restart, and only if it is usable.

mod bundle;
mod error;
mod files;
mod pair;
mod resolver;
mod secret;

pub use self::{
    bundle::RotationPolicy, error::TlsError, files::watch_directory, pair::validity, resolver::CertificateResolver,
    secret::SelfSigned,
};
