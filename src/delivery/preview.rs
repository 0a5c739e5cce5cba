//! Asks a member, by dry run, what a Delivery's write would do.

use serde_json::Value;

use super::{inventory::Owner, resolve::ResolvedObject};
use crate::{
    apply::{
        Desired,
        ownership::Ownership,
        preview::{Preview, Write},
    },
    runtime::{ApiError, Client},
};

/// What a [`Writer`](super::write::Writer) would first try with one object of a `batch`, which is now `live`.
pub async fn preview(
    member: &Client,
    object: &ResolvedObject,
    owner: &Owner,
    live: Option<Value>,
    batch: &[&Desired],
) -> Result<Preview, ApiError> {
    let body = object.body(owner);
    if !object.is_served {
        return Ok(Preview::Created { body, is_tried: false });
    }
    let adopted = live
        .as_ref()
        .and_then(|live| Ownership::of(live, member.field_manager()).after_takeover_from_sets(owner.hub(), live));
    Write { kind: &object.kind, key: &object.id.key(), body, live, adopted }.preview(member, batch).await
}
