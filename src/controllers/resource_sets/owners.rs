//! A set's owner references on its sources, which make `clusterctl move` carry them and deletion collect them.

use serde_json::json;

use super::{
    Delivering,
    binding::{is_set, put_owner},
    condition::{Failure, Reason},
    set::{Set, SourceState},
};
use crate::{
    api::{
        Metadata, Object, OwnerReference,
        capi::{ResourceSetSpec, SourceKind, SourceRef},
    },
    clusters::source_watch,
    runtime::{ApiError, Client, Watch},
};

/// Owns the listed sources if `is_in_use`, and disowns the unlisted. Returns one item for each write to try again,
/// with a failure unless it merely lost a race.
pub async fn reconcile(
    shared: &Delivering,
    set: &Set,
    sources: &[SourceState],
    is_in_use: bool,
) -> Vec<Option<Failure>> {
    let hub = &shared.context.hub;
    let mut errors = Vec::new();
    // A Secret of another type is not loaded, and so is never owned and never collected.
    for (source, loaded) in sources.iter().filter_map(|state| Some((&state.source, state.loaded.as_ref().ok()?))) {
        let mut owners = loaded.metadata.owner_references.clone();
        put_owner(&mut owners, OwnerReference::plain(shared.sets.kind(), set.metadata()));
        if is_in_use && owners != loaded.metadata.owner_references {
            // A reference to a set that has gone, as with `--cascade=orphan`, would have the source collected.
            let written = match hub.get::<Object>(shared.sets.kind(), &set.metadata().key()).await {
                Ok(Some(live)) if still_lists(&live, set.metadata(), source) => {
                    write(hub, shared.sources.watch(source.kind), &loaded.metadata, &owners).await
                }
                read => read.map(drop),
            };
            errors.extend(written.err().map(|error| (source.clone(), error)));
        }
    }
    for kind in [SourceKind::ConfigMap, SourceKind::Secret] {
        let watch = shared.sources.watch(kind);
        for owned in watch.in_namespace(&set.metadata().namespace) {
            let source = SourceRef { kind, name: owned.metadata.name.clone() };
            if let Some(owners) = without_set(&owned.metadata, &source, set.metadata(), &set.spec.resources) {
                errors.extend(write(hub, watch, &owned.metadata, &owners).await.err().map(|error| (source, error)));
            }
        }
    }
    let failure = |(source, error): (SourceRef, ApiError)| {
        let message =
            format!("{source}: cannot update its owner references: {}", fit_to_show(source.kind, error.clone()));
        (!error.is_conflict()).then_some(Failure { reason: Reason::ApplyFailed, message })
    };
    errors.into_iter().map(failure).collect()
}

/// Before a deleted set goes: disowns, by a live list, the sources it no longer lists, so that they are not collected.
pub async fn disown_unlisted(hub: &Client, set: &Metadata, listed: &[SourceRef]) -> Result<(), ApiError> {
    for kind in [SourceKind::ConfigMap, SourceKind::Secret] {
        for owned in hub.list(&source_watch(kind, Some(&set.namespace))).await? {
            let source = SourceRef { kind, name: owned.metadata.name.clone() };
            if let Some(owners) = without_set(&owned.metadata, &source, set, listed) {
                hub.patch(&kind.to_kind(), &owned.metadata, json!({"metadata": {"ownerReferences": owners}}))
                    .await
                    .map_err(|error| fit_to_show(kind, error))?;
            }
        }
    }
    Ok(())
}

fn still_lists(live: &Object, seen: &Metadata, source: &SourceRef) -> bool {
    live.metadata.uid == seen.uid
        && !live.metadata.is_deleting()
        && live.spec::<ResourceSetSpec>().is_ok_and(|spec| spec.resources.contains(source))
}

/// Another webhook's refusal of a Secret can quote it.
fn fit_to_show(kind: SourceKind, error: ApiError) -> ApiError {
    if kind == SourceKind::Secret { error.without_values() } else { error }
}

/// The owners that an object should have, if the set owns it without listing it.
fn without_set(
    object: &Metadata,
    source: &SourceRef,
    set: &Metadata,
    listed: &[SourceRef],
) -> Option<Vec<OwnerReference>> {
    // A controller reference was put there by someone else, for reasons of their own.
    let is_ours =
        |owner: &OwnerReference| is_set(owner, &set.name) && owner.uid == set.uid && owner.controller.is_none();
    let must_go = !listed.contains(source) && object.owner_references.iter().any(is_ours);
    must_go.then(|| object.owner_references.iter().filter(|owner| !is_ours(owner)).cloned().collect())
}

async fn write(hub: &Client, watch: &Watch, seen: &Metadata, owners: &[OwnerReference]) -> Result<(), ApiError> {
    let written = hub.patch(watch.kind(), seen, json!({"metadata": {"ownerReferences": owners}})).await;
    watch.record_write(written?);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_is_owned_only_by_the_live_set_that_lists_it() {
        let seen = Metadata { uid: "1".into(), ..Metadata::default() };
        let owns = |metadata, listed: &str| {
            let live = json!({"metadata": metadata, "spec": {"resources": [{"kind": "ConfigMap", "name": listed}]}});
            let source = SourceRef { kind: SourceKind::ConfigMap, name: "a".into() };
            still_lists(&serde_json::from_str(&live.to_string()).unwrap(), &seen, &source)
        };
        assert!(owns(json!({"uid": "1"}), "a"));
        assert!(!owns(json!({"uid": "1"}), "b"));
        assert!(!owns(json!({"uid": "2"}), "a"));
        assert!(!owns(json!({"uid": "1", "deletionTimestamp": "2024-01-01T00:00:00Z"}), "a"));
    }
}
