//! Writes a Binding under a version check, because other sets and Cluster API write to it too.

use std::sync::Arc;

use serde_json::json;

use super::binding::Binding;
use crate::{
    api::{Key, Object},
    runtime::{ApiError, Client, Watch},
};

const CONFLICT_RETRIES: usize = 8;

/// Applies `edit` to the Binding that was last read as `stored`, and writes the result if it differs.
///
/// After a conflict the edit is made again on a live read, so nobody's entries are lost.
pub async fn update_binding(
    hub: &Client,
    bindings: &Watch,
    key: &Key,
    mut stored: Option<Arc<Object>>,
    edit: impl Fn(&mut Binding),
) -> Result<(), ApiError> {
    let mut retries = 0;
    loop {
        let before = Binding::of(stored.as_deref())?;
        let mut after = before.clone();
        edit(&mut after);
        if after == before {
            return Ok(());
        }
        match write(hub, bindings, key, stored.as_deref(), &after).await {
            Err(error) if error.is_stale_write(&key.name) && retries < CONFLICT_RETRIES => retries += 1,
            result => return result,
        }
        stored = hub.get(bindings.kind(), key).await?.map(Arc::new);
    }
}

/// Creates or patches the Binding, or deletes it when no set has an entry left.
async fn write(
    hub: &Client,
    bindings: &Watch,
    key: &Key,
    stored: Option<&Object>,
    desired: &Binding,
) -> Result<(), ApiError> {
    let kind = bindings.kind();
    match (stored, desired.spec.bindings.is_empty()) {
        (None, true) => {}
        (Some(stored), true) => hub.delete(kind, &stored.metadata).await?,
        (Some(stored), false) => bindings.record_write(hub.patch(kind, &stored.metadata, desired.to_patch()).await?),
        (None, false) => {
            let mut object = json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": key.name}});
            json_patch::merge(&mut object, &desired.to_patch());
            bindings.record_write(hub.create(kind, &key.namespace, &object).await?);
        }
    }
    Ok(())
}
