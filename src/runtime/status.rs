//! Writes an object's status, for every controller.

use serde::Serialize;
use serde_json::json;

use super::{client::Client, error::ApiError, watch::Watch};
use crate::{api::Metadata, rules::patch::merge_patch};

/// Patches the status of `object` from `before` to `after`, and returns whether they differed.
///
/// Only the fields that differ are sent, so fields that neither value has stay as they are. The patch conflicts if the
/// object has changed since it was read. The reply goes into `watch`, so the next reconcile does not write it again.
pub async fn write_status(
    client: &Client,
    watch: &Watch,
    object: &Metadata,
    before: &impl Serialize,
    after: &impl Serialize,
) -> Result<bool, ApiError> {
    let before = json!(before);
    let after = json!(after);
    if before == after {
        return Ok(false);
    }
    watch.record_write(client.patch_status(watch.kind(), object, merge_patch(&before, &after)).await?);
    Ok(true)
}
