//! Serves the certificate in a directory, and reloads it. If new files are unusable, the last good certificate stays.

use std::{convert::Infallible, path::Path, time::Duration};

use time::OffsetDateTime;
use tokio::fs::read_to_string;

use super::{
    error::TlsError,
    pair::{Pair, validity},
    resolver::CertificateResolver,
};
use crate::registration::CaBundle;

/// The files are polled, because the kubelet updates them by swapping a symbolic link that a file watch would miss.
const INTERVAL: Duration = Duration::from_secs(1);

pub async fn watch_directory(
    directory: &Path,
    host: &str,
    resolver: &CertificateResolver,
    ca_bundle: &CaBundle,
) -> Infallible {
    let mut served = None;
    let mut last_error = None;
    loop {
        // `ca.crt` is optional. It is read first, so that the API server trusts a new CA as early as possible.
        if let Some(ca) = read_to_string(directory.join("ca.crt")).await.ok().filter(|ca| validity(ca).is_some()) {
            ca_bundle.set_wanted(&ca);
        }
        let reloaded = read_pair(directory).await.and_then(|pair| {
            if served.as_ref() != Some(&pair) {
                resolver.install(pair.load(host, OffsetDateTime::now_utc())?);
                served = Some(pair);
            }
            Ok(())
        });
        let error = reloaded.err().map(|error| error.to_string());
        if error.is_some() && error != last_error {
            let directory = directory.display();
            let still_serving = served.is_some();
            tracing::warn!(%directory, error, still_serving, "cannot load the webhook certificate");
        }
        last_error = error;
        tokio::time::sleep(INTERVAL).await;
    }
}

async fn read_pair(directory: &Path) -> Result<Pair, TlsError> {
    let read = async |name| read_to_string(directory.join(name)).await.map_err(|error| TlsError::File(name, error));
    Ok(Pair { cert: read("tls.crt").await?, key: read("tls.key").await? })
}
