//! Asks a member which objects a Delivery's account may write.
//!
//! A claim to an object holds up other Deliveries, so it must not count for an account that can only name the object.

use std::collections::{BTreeSet, HashMap};

use super::inventory::ObjectId;
use crate::{
    api::Kind,
    runtime::{ApiError, Client, access::Right},
};

/// The right that `account` lacks for each object that it may not apply.
pub async fn missing(account: &Client, objects: Vec<(Kind, ObjectId)>) -> Result<HashMap<ObjectId, Right>, ApiError> {
    let on_kind = |kind: &Kind, id: &ObjectId| Right::new("patch", kind, Some(&id.namespace));
    let for_all: BTreeSet<Right> = objects.iter().map(|(kind, id)| on_kind(kind, id)).collect();
    let lacked = account.missing_rights(None, for_all.into_iter().collect()).await?;
    // A role can also name single objects.
    let by_name = |(kind, id): (Kind, ObjectId)| {
        let right = Some(on_kind(&kind, &id)).filter(|right| lacked.contains(right))?;
        Some((Right { name: Some(id.name.as_str().into()), ..right }, id))
    };
    let doubtful: Vec<_> = objects.into_iter().filter_map(by_name).collect();
    let lacked = account.missing_rights(None, doubtful.iter().map(|(right, _)| right.clone()).collect()).await?;
    let lacked: BTreeSet<Right> = lacked.into_iter().collect();
    Ok(doubtful.into_iter().filter(|(right, _)| lacked.contains(right)).map(|(right, id)| (id, right)).collect())
}
