//! Finds a kind or an object on the hub, with errors that name what was looked for.

use super::error::Error;
use crate::{
    api::{CustomKind, Key, Kind, Object},
    runtime::Client,
};

/// The version at which the hub serves a kind, or `None` if it has no such CRD. It needs no right to read CRDs.
pub async fn served(hub: &Client, kind: &CustomKind) -> Result<Option<Kind>, Error> {
    let found = hub.discover_in_group(kind.group, kind.kind).await;
    found.map_err(|source| Error::Discovery { crd: kind.crd_name(), source })
}

/// As [`served`], for a kind that the caller cannot do without.
pub async fn required(hub: &Client, kind: &CustomKind) -> Result<Kind, Error> {
    served(hub, kind).await?.ok_or_else(|| Error::MissingCrd(kind.crd_name()))
}

/// Reads an object that must exist. The namespace is ignored for a cluster-scoped kind.
pub async fn fetch(hub: &Client, kind: &Kind, namespace: &str, name: &str) -> Result<Object, Error> {
    let object = hub.get(kind, &Key::new(namespace, name)).await;
    let object = object.map_err(|source| Error::Read { what: format!("{} {name}", kind.kind), source })?;
    object.ok_or_else(|| Error::NotFound {
        kind: kind.kind.clone(),
        name: name.into(),
        namespace: kind.namespaced.then(|| namespace.into()),
    })
}
