//! Makes a revision of a Delivery's sources, and stores it.

use crate::{
    api::delivery::DeliverySpec,
    delivery::{cache::RevisionCache, desired::Epoch, history::History, revision::Revision},
    runtime::ApiError,
    sources::SourcesError,
};

/// The revision that the sources made when they were last read.
pub struct SourceRevision {
    /// How many changes of the spec or a source had been seen by then.
    pub changes: u64,
    pub epoch: Epoch,
    pub name: Result<String, BuildError>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum BuildError {
    #[error(transparent)]
    Sources(#[from] SourcesError),
    #[error("its revision cannot be stored: {0}")]
    Store(ApiError),
}

impl BuildError {
    /// Whether a retry can help without a change to the sources.
    pub fn is_transient(&self) -> bool {
        !matches!(self, Self::Sources(SourcesError::Unusable(_)))
    }
}

impl SourceRevision {
    /// Whether reading the sources again would give the same.
    pub fn is_current(&self, changes: u64, epoch: Epoch, history: &History<'_>) -> bool {
        self.changes == changes
            && self.epoch == epoch
            && match &self.name {
                Ok(name) => history.contains(name),
                Err(error) => !error.is_transient(),
            }
    }
}

/// Reads the sources from the API server, stores their revision if it is new, and returns its name.
pub async fn build_revision(
    history: &History<'_>,
    cache: &RevisionCache,
    spec: &DeliverySpec,
) -> Result<String, BuildError> {
    let (revision, stored) = Revision::load(history.hub, &history.delivery.namespace, spec, |_| None).await?;
    let name = revision.name.clone();
    if !history.contains(&name) {
        history.add(&name, &stored).await.map_err(|error| BuildError::Store(error.without_values()))?;
    }
    cache.insert(revision).await;
    Ok(name)
}
