//! Serves the pair in a directory, and reloads it. A pair that would not work leaves the last one serving.

use std::{convert::Infallible, path::Path, time::Duration};

use time::OffsetDateTime;
use tokio::fs::read_to_string;

use super::{
    Serving, TlsError,
    pair::{Pair, validity},
};
use crate::registration::Trust;

/// The kubelet swaps a symbolic link above the files, which a watch on them would miss.
const INTERVAL: Duration = Duration::from_secs(1);

pub async fn follow_directory(directory: &Path, host: &str, serving: &Serving, trust: &Trust) -> Infallible {
    let (mut served, mut last_error) = (None, None);
    loop {
        // Optional. It goes first so that a new authority is trusted as early as can be.
        if let Some(ca) = read_to_string(directory.join("ca.crt")).await.ok().filter(|ca| validity(ca).is_some()) {
            trust.wanted.send_if_modified(|old| std::mem::replace(old, ca.clone()) != ca);
        }
        let reloaded = read_pair(directory).await.and_then(|pair| {
            if served.as_ref() != Some(&pair) {
                serving.install(pair.load(host, OffsetDateTime::now_utc())?);
                served = Some(pair);
            }
            Ok(())
        });
        let error = reloaded.err().map(|error| error.to_string());
        if error.is_some() && error != last_error {
            let (directory, still_serving) = (directory.display(), served.is_some());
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
