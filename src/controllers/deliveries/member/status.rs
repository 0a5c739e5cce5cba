//! Writes the reports of all Deliveries to a Member's status, in one patch.

use std::sync::Arc;

use serde_json::json;

use super::state::MemberHalf;
use crate::{
    api::Key,
    runtime::{ApiError, Outcome, write_status},
};

pub async fn write(half: Arc<MemberHalf>, key: Key) -> Result<Outcome, ApiError> {
    let hub = &half.hub;
    let Some(member) = hub.member(&key) else { return Ok(Outcome::Done) };
    if half.sessions.holds_back_status(&key) {
        half.write_status_soon(key);
        return Ok(Outcome::Done);
    }
    let before = &member.member.status.deliveries;
    let mut after = before.clone();
    // Entries stay as they are if another installation serves their Delivery, or its namespace has lost its grant.
    after.retain(|name, _| !hub.is_known_to_lack(&Key::named_from(&key.namespace, name)));
    for namespace in hub.platform().reaching(&key.namespace) {
        for (delivery, reports) in Key::range(&half.exchange.reports.read().by_delivery, namespace) {
            let name = delivery.name_from(&key.namespace);
            match reports.get(member.name_from(namespace)).and_then(|report| report.status.as_ref()) {
                Some(status) => after.insert(name, status.clone()),
                None => after.remove(&name),
            };
        }
    }
    // Most calls end here, which spares them from building JSON.
    if after == *before {
        return Ok(Outcome::Done);
    }
    let [before, after] = [before, &after].map(|deliveries| json!({"deliveries": deliveries}));
    let written = write_status(hub.client(), &hub.member_watch, member.member.metadata(), &before, &after).await;
    Outcome::of_write(written.map(drop))
}
