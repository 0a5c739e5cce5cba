//! Reads one ConfigMap or Secret from the hub.

use serde::Deserialize;
use serde_json::Value;

use crate::{
    api::{
        Key, Metadata,
        capi::{SourceKind, SourceRef},
    },
    rules::source::{Source, SourceError},
    runtime::{ApiError, Client},
};

#[derive(Clone, Debug, thiserror::Error)]
pub enum LoadError {
    #[error("it does not exist")]
    Missing,
    #[error("{0}")]
    Unusable(SourceError),
    #[error("it cannot be read: {0}")]
    Unreadable(ApiError),
}

/// Reads a source from the API server, not from a cache. `None` if it does not exist.
pub async fn get(hub: &Client, namespace: &str, source: &SourceRef) -> Result<Option<Value>, ApiError> {
    hub.get(&source.kind.to_kind(), &Key::new(namespace, &source.name)).await
}

/// As [`get`], for a source that must exist and be of a usable type.
pub async fn fetch(hub: &Client, namespace: &str, source: &SourceRef) -> Result<(Metadata, Source), LoadError> {
    let object = get(hub, namespace, source).await;
    let object = object.map_err(LoadError::Unreadable)?.ok_or(LoadError::Missing)?;
    let metadata =
        Metadata::deserialize(&object["metadata"]).map_err(|_| LoadError::Unreadable(ApiError::Undecodable))?;
    Ok((metadata, content_of(&object, source.kind).map_err(LoadError::Unusable)?))
}

/// The data of a ConfigMap or Secret in its JSON form.
pub fn content_of(object: &Value, kind: SourceKind) -> Result<Source, SourceError> {
    match kind {
        SourceKind::ConfigMap => Ok(Source::from_config_map(object)),
        SourceKind::Secret => Source::from_secret(object),
    }
}
