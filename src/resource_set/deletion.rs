//! What must happen before a deleted set's finalizer is removed. Nothing is deleted from a member.

use std::sync::Arc;

use futures::{StreamExt, stream};

use super::{binding::Binding, owner_references, update::update_binding};
use crate::{
    api::{
        Kind, Metadata, Object,
        capi::{RESOURCE_SET_FINALIZER, ResourceSetSpec, SourceKind, SourceRef, is_moving},
    },
    clusters::source_watch,
    runtime::{ApiError, Client, Watch, WatchSpec},
};

const CONCURRENT_BINDINGS: usize = 16;

/// As [`finalize`], for a command that has no watch on Bindings.
pub async fn finish_set_deletion(
    hub: &Client,
    sets: &Kind,
    bindings: Option<Kind>,
    set: &Object,
) -> Result<(), ApiError> {
    let bindings = bindings.map(|kind| hub.watch(WatchSpec::all(kind).in_namespace(&set.metadata.namespace)));
    finalize(hub, sets, bindings.as_ref(), set).await.map(drop)
}

/// Takes a deleted set out of its Bindings and its unlisted sources, then removes its finalizer.
///
/// `bindings` is `None` on a hub that lacks their CRD. Returns the set as it was written.
pub async fn finalize(hub: &Client, sets: &Kind, bindings: Option<&Watch>, set: &Object) -> Result<Object, ApiError> {
    let metadata = &set.metadata;
    // During `clusterctl move`, the Bindings here may not have been copied yet.
    if !is_moving(metadata) {
        let spec: ResourceSetSpec = set.spec().map_err(|_| ApiError::Undecodable)?;
        disown_unlisted_sources(hub, metadata, &spec.resources).await?;
        if let Some(bindings) = bindings {
            update_all_bindings(hub, bindings, &metadata.namespace, |binding| binding.remove_set(&metadata.name))
                .await?;
        }
    }
    hub.patch(sets, metadata, metadata.removing_finalizer(RESOURCE_SET_FINALIZER)).await
}

/// Edits every Binding in a live list of the namespace. One failure stops no other edit.
pub async fn update_all_bindings(
    hub: &Client,
    bindings: &Watch,
    namespace: &str,
    edit: impl Fn(&mut Binding) + Sync,
) -> Result<(), ApiError> {
    let edit = &edit;
    let live = hub.list(&WatchSpec::all(bindings.kind().clone()).in_namespace(namespace)).await?;
    let update = |stored: Object| async move {
        update_binding(hub, bindings, &stored.key(), Some(Arc::new(stored)), edit).await
    };
    let results: Vec<_> = stream::iter(live).map(update).buffer_unordered(CONCURRENT_BINDINGS).collect().await;
    results.into_iter().collect()
}

/// The garbage collector would delete a source that the set still owns, although the set no longer lists it.
async fn disown_unlisted_sources(hub: &Client, set: &Metadata, listed: &[SourceRef]) -> Result<(), ApiError> {
    for kind in [SourceKind::ConfigMap, SourceKind::Secret] {
        for owned in hub.list(&source_watch(kind, Some(&set.namespace))).await? {
            let source = SourceRef { kind, name: owned.metadata.name.clone() };
            if let Some(owners) = owner_references::without_set(&owned.metadata, &source, set, listed) {
                let written = owner_references::write(hub, &kind.to_kind(), &owned.metadata, &owners).await;
                written.map_err(|error| owner_references::redact(kind, error))?;
            }
        }
    }
    Ok(())
}
