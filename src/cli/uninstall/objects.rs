//! Lists objects for a sweep, on a cluster that may lack their CRD.

use crate::{
    api::{self, Kind, Object},
    runtime::{ApiError, Client, WatchSpec},
};

/// One of our own kinds, at its stored version.
pub fn own_kind(name: &str) -> Option<Kind> {
    let spec = api::definitions().into_iter().find(|crd| crd.spec.names.kind == name)?.spec;
    let api_version = format!("{}/{}", spec.group, spec.versions.iter().find(|version| version.storage)?.name);
    Some(Kind { api_version, kind: spec.names.kind, plural: spec.names.plural, namespaced: spec.scope == "Namespaced" })
}

/// Empty if the cluster does not serve the kind.
pub async fn list(client: &Client, spec: &WatchSpec) -> Result<Vec<Object>, ApiError> {
    client.list(spec).await.or_else(|error| if error.is_unknown_kind() { Ok(Vec::new()) } else { Err(error) })
}
