//! Writes every Delivery's detail to a Member's status in one patch, and only if it differs.

use std::sync::Arc;

use serde_json::json;

use super::Fleet;
use crate::{
    api::Key,
    rules::patch::merge_patch,
    runtime::{ApiError, Outcome},
};

pub async fn pass(fleet: Arc<Fleet>, key: Key) -> Result<Outcome, ApiError> {
    let Some(known) = fleet.member(&key) else { return Ok(Outcome::Done) };
    let written = &known.member.status.deliveries;
    let mut wanted = written.clone();
    // Another installation's entries stay.
    wanted.retain(|name, _| fleet.deliveries.get(&Key::new(&key.namespace, name)).is_some());
    fleet.board.each(&key.namespace, |delivery, book| {
        match book.places.get(&key.name).and_then(|place| place.report.as_deref()) {
            Some(report) => wanted.insert(delivery.name.clone(), report.clone()),
            None if book.is_seeded => wanted.remove(&delivery.name),
            None => None,
        }
    });
    if wanted == *written {
        return Ok(Outcome::Done);
    }
    let patch = json!({"deliveries": merge_patch(&json!(written), &json!(wanted))});
    let written = fleet.context.hub.patch_status(fleet.members.kind(), known.member.metadata(), patch).await;
    Outcome::of_write(written.map(|member| fleet.members.record_write(member)))
}
