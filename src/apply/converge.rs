//! Brings one object to its manifest: by server-side apply where that works, and by a three-way merge where not.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    ownership::{Entry, Ownership},
    three_way,
};
use crate::{
    api::{Key, Kind, Metadata},
    runtime::{ApiError, Client},
};

const CONFLICT_RETRIES: usize = 4;

/// Who may have written an earlier version of the same manifest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Past {
    None,
    Ours,
    /// Cluster API, and perhaps we since.
    Upstreams,
}

impl Past {
    /// The `managedFields` that the object must be given before an apply, if they are not its present ones.
    pub(super) fn adopted(self, live: &Value, manager: &str) -> Option<Vec<Entry>> {
        let ownership = Ownership::of(live, manager);
        let may_adopt = self == Self::Upstreams || (self == Self::Ours && !ownership.ours().is_empty());
        ownership.adopted().filter(|_| may_adopt)
    }
}

/// First takes over the fields that the creates and patches of its `past` wrote.
pub async fn converge<T: DeserializeOwned>(
    client: &Client,
    kind: &Kind,
    key: &Key,
    body: &Value,
    past: Past,
) -> Result<T, ApiError> {
    let mut retries = 0;
    loop {
        match attempt(client, kind, key, body, past).await {
            Err(error) if error.is_conflict() && retries < CONFLICT_RETRIES => retries += 1,
            result => return result,
        }
    }
}

/// Its rarer steps are boxed, since a fleet has thousands of these under way.
async fn attempt<T: DeserializeOwned>(
    client: &Client,
    kind: &Kind,
    key: &Key,
    body: &Value,
    past: Past,
) -> Result<T, ApiError> {
    if past != Past::None {
        Box::pin(adopt(client, kind, key, past)).await?;
    }
    let refusal = match client.apply(kind, key, body).await {
        Ok(applied) => return Ok(applied),
        Err(refusal) => refusal,
    };
    let needs_merge = cannot_be_applied(&refusal);
    if !needs_merge && refusal.code() != Some(422) {
        return Err(refusal);
    }
    match client.get::<Value>(kind, key).await? {
        Some(live) => Box::pin(merge(client, kind, key, body, &live, (!needs_merge).then_some(refusal))).await,
        None if needs_merge => client.create(kind, &key.namespace, body).await,
        None => Err(refusal),
    }
}

/// Server-side apply refuses unknown fields and repeated list keys, which a create or an update accepts.
fn cannot_be_applied(error: &ApiError) -> bool {
    error.status().is_some_and(|status| status.code == 415 || status.message.starts_with("failed to create "))
}

async fn adopt(client: &Client, kind: &Kind, key: &Key, past: Past) -> Result<(), ApiError> {
    let Some(live) = client.get::<Value>(kind, key).await? else { return Ok(()) };
    let Some(entries) = past.adopted(&live, client.field_manager()) else { return Ok(()) };
    set_managed_fields(client, kind, key, &live, &entries).await
}

pub async fn set_managed_fields(
    client: &Client,
    kind: &Kind,
    key: &Key,
    live: &Value,
    entries: &[Entry],
) -> Result<(), ApiError> {
    let resource_version = live["metadata"]["resourceVersion"].as_str().unwrap_or_default().into();
    let seen =
        Metadata { namespace: key.namespace.clone(), name: key.name.clone(), resource_version, ..Metadata::default() };
    client.patch(kind, &seen, json!({"metadata": {"managedFields": entries}})).await.map(drop)
}

/// Replaces the object with its merge. If that is, or `refusal` was, invalid because of a default that the manifest
/// has made wrong (`rollingUpdate` beside `Recreate`), tries once without that default.
pub async fn merge<T: DeserializeOwned>(
    client: &Client,
    kind: &Kind,
    key: &Key,
    body: &Value,
    live: &Value,
    refusal: Option<ApiError>,
) -> Result<T, ApiError> {
    let ownership = Ownership::of(live, client.field_manager());
    let mut merged = three_way::merge(live, body, &ownership);
    let refusal = match refusal {
        Some(refusal) => refusal,
        None => match client.replace(kind, key, &merged).await {
            Ok(replaced) => return Ok(replaced),
            Err(refusal) => refusal,
        },
    };
    let causes = refusal.status().map(|status| status.details.causes.as_slice()).unwrap_or_default();
    let dropped = causes.iter().filter(|cause| three_way::drop_default(&mut merged, &cause.field, body, &ownership));
    if dropped.count() == 0 {
        return Err(refusal);
    }
    client.replace(kind, key, &merged).await
}
