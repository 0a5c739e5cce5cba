//! The calls of a prune: reading its candidates, and deleting them.

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{
    decide::{Candidate, Disposition, contains},
    past::Past,
};
use crate::{
    api::{Key, Kind},
    apply::order,
    delivery::{
        inventory::{Entry, Inventory, ObjectId},
        live::LiveObject,
    },
    runtime::{ApiError, Client},
};

/// A call about one object that failed.
#[derive(Debug, thiserror::Error)]
#[error("{id}: {error}")]
pub struct PruneError {
    pub id: ObjectId,
    pub error: ApiError,
}

/// Reads the objects of `entries` from the API server. One that cannot be read stops the whole prune.
pub async fn read_candidates(
    member: &Client,
    entries: Vec<Entry>,
    pasts: Vec<Past>,
) -> Result<Vec<Candidate>, PruneError> {
    let read_one = |(mut entry, past): (Entry, Past)| async move {
        match read(member, &mut entry).await {
            Ok(live) => Ok(Candidate { entry, live, past }),
            Err(error) => Err(PruneError { id: entry.id, error }),
        }
    };
    stream::iter(entries.into_iter().zip(pasts)).map(read_one).buffered(member.calls_at_once()).try_collect().await
}

/// For each Namespace or CRD among `candidates`, an object in it that a Delivery has left on purpose and that may still
/// exist.
pub async fn read_kept(member: &Client, candidates: &[Candidate], own: &Inventory, others: &[Inventory]) -> Vec<Entry> {
    let all: Vec<&Entry> = others.iter().chain([own]).flat_map(|inventory| &inventory.kept).collect();
    let mut found = Vec::new();
    for Candidate { entry: container, .. } in candidates {
        for kept in &all {
            if contains(&container.id, kept) && !matches!(read(member, &mut (*kept).clone()).await, Ok(None)) {
                found.push((*kept).clone());
                break;
            }
        }
    }
    found
}

/// An unknown kind does not prove that the object is gone, since it may be served in another version. It counts as
/// gone only if no version serves it and its CRD does not exist.
async fn read(member: &Client, entry: &mut Entry) -> Result<Option<LiveObject>, ApiError> {
    let unknown = match LiveObject::read(member, &entry.kind(), &entry.id.key()).await {
        Err(error) if error.is_unknown_kind() && !entry.id.group.is_empty() => error,
        result => return result,
    };
    let group = match member.get_path::<Value>(format!("/apis/{}", entry.id.group)).await {
        Err(error) if error.code() == Some(404) => Value::Null,
        group => group?,
    };
    for version in group["versions"].as_array().into_iter().flatten().filter_map(|it| it["groupVersion"].as_str()) {
        let kind = Kind { api_version: version.into(), ..entry.kind() };
        match LiveObject::read(member, &kind, &entry.id.key()).await {
            Err(error) if error.is_unknown_kind() => {}
            result => {
                entry.api_version = kind.api_version.into();
                return result;
            }
        }
    }
    let crd = Key::cluster_scoped(format!("{}.{}", entry.plural, entry.id.group));
    match member.get::<IgnoredAny>(&Kind::of::<CustomResourceDefinition>(), &crd).await? {
        Some(_) => Err(unknown),
        None => Ok(None),
    }
}

/// Deletes in the reverse of the apply order, one wave at a time, and changes each [`Disposition::Delete`] to `Gone` or
/// `Terminating`.
///
/// It stops at a wave that is still terminating, since its finalizers may need a later wave, such as their controller.
pub async fn delete(
    member: &Client,
    candidates: &[Candidate],
    dispositions: &mut [Disposition],
) -> Result<(), PruneError> {
    let class = |index: &usize| order::class(&candidates[*index].entry.id.group, &candidates[*index].entry.id.kind);
    let mut going: Vec<usize> = (0..candidates.len())
        .filter(|&index| matches!(dispositions[index], Disposition::Delete | Disposition::Terminating))
        .collect();
    going.sort_by_key(|index| class(index).0);
    going.reverse();
    let waves: Vec<Vec<usize>> = going.chunk_by(|a, b| class(a) == class(b)).map(<[_]>::to_vec).collect();
    for wave in waves {
        let due: Vec<usize> =
            wave.iter().copied().filter(|&index| dispositions[index] == Disposition::Delete).collect();
        let delete = |index: usize| async move { (index, delete_one(member, &candidates[index]).await) };
        let mut failure = None;
        for (index, result) in stream::iter(due).map(delete).buffered(member.calls_at_once()).collect::<Vec<_>>().await
        {
            match result {
                Ok(disposition) => dispositions[index] = disposition,
                Err(error) => failure = Some(PruneError { id: candidates[index].entry.id.clone(), error }),
            }
        }
        failure.map_or(Ok(()), Err)?;
        if wave.iter().any(|&index| dispositions[index] == Disposition::Terminating) {
            break;
        }
    }
    Ok(())
}

async fn delete_one(member: &Client, Candidate { entry, live, past }: &Candidate) -> Result<Disposition, ApiError> {
    let Some(live) = live else { return Ok(Disposition::Gone) };
    // A policy's message can quote the object that it refuses to delete.
    let shown = |error: ApiError| if past.is_confidential { error.without_values() } else { error };
    member.delete(&entry.kind(), &live.metadata).await.map_err(shown)?;
    let owner = live.marks.owner.clone().unwrap_or_default();
    tracing::info!(delivery = %owner, object = %entry.id, uid = live.metadata.uid, "pruned");
    let after = LiveObject::read(member, &entry.kind(), &entry.id.key()).await?;
    Ok(if after.is_some_and(|after| after.metadata.uid == live.metadata.uid) {
        Disposition::Terminating
    } else {
        Disposition::Gone
    })
}
