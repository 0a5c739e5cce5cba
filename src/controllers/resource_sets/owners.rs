//! Keeps a set's owner references on exactly the sources that it lists.

use super::state::SetsState;
use crate::{
    api::{
        Metadata, Object, OwnerReference,
        capi::{ResourceSetSpec, SetFailureReason, SourceKind, SourceRef},
    },
    resource_set::{ResourceSet, SourceState, condition::SetFailure, owner_references},
    runtime::ApiError,
};

/// A source whose owner references could not be written. The write must be retried.
pub struct OwnerWriteError {
    source: SourceRef,
    error: ApiError,
}

impl OwnerWriteError {
    /// `None` for a conflict, which the retry resolves and the user need not see.
    pub fn into_failure(self) -> Option<SetFailure> {
        let Self { source, error } = self;
        (!error.is_conflict()).then(|| {
            let error = owner_references::redact(source.kind, error);
            let message = format!("{source}: cannot update its owner references: {error}");
            SetFailure { reason: SetFailureReason::ApplyFailed, message }
        })
    }
}

/// Adds the set's reference to its listed sources once it `matches_a_cluster`, and removes it from all others.
pub async fn reconcile(
    state: &SetsState,
    set: &ResourceSet,
    sources: &[SourceState],
    matches_a_cluster: bool,
) -> Vec<OwnerWriteError> {
    let mut errors = Vec::new();
    // A Secret of another type does not load, so it is never owned and never garbage-collected.
    for (source, loaded) in sources.iter().filter_map(|it| Some((&it.source, it.loaded.as_ref().ok()?))) {
        if matches_a_cluster && let Err(error) = own(state, set.metadata(), source, &loaded.metadata).await {
            errors.push(OwnerWriteError { source: source.clone(), error });
        }
    }
    for kind in [SourceKind::ConfigMap, SourceKind::Secret] {
        for owned in state.sources.watch(kind).in_namespace(&set.metadata().namespace) {
            let source = SourceRef { kind, name: owned.metadata.name.clone() };
            let owners = owner_references::without_set(&owned.metadata, &source, set.metadata(), &set.spec.resources);
            if let Some(owners) = owners
                && let Err(error) = write(state, kind, &owned.metadata, &owners).await
            {
                errors.push(OwnerWriteError { source, error });
            }
        }
    }
    errors
}

async fn own(state: &SetsState, set: &Metadata, source: &SourceRef, object: &Metadata) -> Result<(), ApiError> {
    let mut owners = object.owner_references.clone();
    owner_references::upsert(&mut owners, OwnerReference::plain(state.sets.kind(), set));
    if owners == object.owner_references {
        return Ok(());
    }
    // The set may be gone already, as after `--cascade=orphan`. A reference to it would get the source deleted.
    let live = state.context.hub.get::<Object>(state.sets.kind(), &set.key()).await?;
    if live.is_some_and(|live| still_lists(&live, set, source)) {
        write(state, source.kind, object, &owners).await?;
    }
    Ok(())
}

fn still_lists(live: &Object, cached: &Metadata, source: &SourceRef) -> bool {
    live.metadata.uid == cached.uid
        && !live.metadata.is_deleting()
        && live.spec::<ResourceSetSpec>().is_ok_and(|spec| spec.resources.contains(source))
}

async fn write(
    state: &SetsState,
    kind: SourceKind,
    source: &Metadata,
    owners: &[OwnerReference],
) -> Result<(), ApiError> {
    let watch = state.sources.watch(kind);
    watch.record_write(owner_references::write(&state.context.hub, watch.kind(), source, owners).await?);
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_source_is_owned_only_by_the_live_set_that_lists_it() {
        let cached = Metadata { uid: "1".into(), ..Metadata::default() };
        let owns = |metadata, listed: &str| {
            let live = json!({"metadata": metadata, "spec": {"resources": [{"kind": "ConfigMap", "name": listed}]}});
            let source = SourceRef { kind: SourceKind::ConfigMap, name: "a".into() };
            still_lists(&serde_json::from_str(&live.to_string()).unwrap(), &cached, &source)
        };
        assert!(owns(json!({"uid": "1"}), "a"));
        assert!(!owns(json!({"uid": "1"}), "b"));
        assert!(!owns(json!({"uid": "2"}), "a"));
        assert!(!owns(json!({"uid": "1", "deletionTimestamp": "2024-01-01T00:00:00Z"}), "a"));
    }
}
