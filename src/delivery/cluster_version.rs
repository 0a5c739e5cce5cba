//! The Cluster API version in which a revision's templates see `cluster`.
//!
//! A Cluster has another shape in each version. A revision records the version that the hub stored when it was made,
//! and keeps it, so an upgrade of Cluster API changes nothing in a member. A new shape arrives with a new revision.

use super::{history, revision::Revision};
use crate::{
    api::{Key, Kind, Object, capi::CLUSTER, delivery::CLUSTER_API_VERSION, secret::Secret},
    runtime::{ApiError, Client, catalog},
};

/// Why a Cluster cannot be read in the version that a revision has.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ConvertError {
    #[error(
        "its revision reads the Cluster in {0}, which the hub no longer serves, so the member is left as it is; \
         update the templates, or make any other change to a manifest, to roll out a new revision"
    )]
    NotServed(String),
    #[error("its Cluster cannot be read in {0}: {1}")]
    Unreadable(String, ApiError),
    #[error("it waits for its Cluster to exist")]
    Missing,
}

/// For a preview: the version that a revision has, or would get if it were stored now. `None` if any version will do.
pub async fn for_preview(hub: &Client, delivery: &Key, revision: &Revision) -> Result<Option<String>, ApiError> {
    if !revision.reads_cluster_body() {
        return Ok(None);
    }
    let first = hub.get::<Object>(&Secret::kind(), &history::first_secret(delivery, &revision.name)).await?;
    if let Some(recorded) = first.as_ref().and_then(|secret| secret.metadata.annotation(CLUSTER_API_VERSION)) {
        return Ok(Some(recorded.into()));
    }
    match catalog::served_now(hub, &CLUSTER).await {
        // Without the right to read CRDs, the preferred version is the best guess at the stored one.
        Err(error) if error.code() == Some(403) => Ok(None),
        stored => Ok(stored?.map(|kind| kind.version().into())),
    }
}

/// Reads `cluster` again, as `kind`.
pub async fn convert(hub: &Client, cluster: &Object, kind: &Kind) -> Result<Object, ConvertError> {
    let mut converted = match hub.get::<Object>(kind, &cluster.key()).await {
        Ok(converted) => converted.ok_or(ConvertError::Missing)?,
        Err(error) if error.is_unknown_kind() => return Err(ConvertError::NotServed(kind.version().into())),
        Err(error) => return Err(ConvertError::Unreadable(kind.version().into(), error)),
    };
    // A conversion adds an annotation with the fields that it would lose, which templates did not see before.
    converted.metadata.clone_from(&cluster.metadata);
    Ok(converted)
}
