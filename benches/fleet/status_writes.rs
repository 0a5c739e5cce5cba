//! Rebuilds the service's writes of status to the hub, for the bare client. The audit log says how often it wrote each
//! object, but keeps no bodies, so these come from how the status changed.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde_json::{Map, Value, json};
use testbed::journal::{Journal, Write};
use testbed::{ControlPlane, User};

use crate::fixtures::{API_VERSION, NAMESPACE};

/// Keeps the writes of Members' and Deliveries' status during `work` in a [`Journal`] at `path`. All Members must change
/// as the one named `sample` does.
pub fn record<T>(hub: &ControlPlane, sample: &str, path: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let status = |kind, name: &str| {
        anyhow::Ok(hub.api().objects(API_VERSION, kind).within(NAMESPACE).get(name)?["status"].take())
    };
    let writes = || hub.audit().writes(User::Hubtender, NAMESPACE);
    let (earlier, before) = (writes().len(), status("Member", sample)?);
    let outcome = work()?;
    let reports = changes(&before["deliveries"], &status("Member", sample)?["deliveries"]);

    let mut by_object = BTreeMap::<_, Vec<String>>::new();
    for write in writes().into_iter().skip(earlier) {
        by_object.entry((write.resource, write.name)).or_default().push(write.uri);
    }
    let mut journal = Journal::create(path)?;
    for ((resource, name), uris) in &by_object {
        for (index, uri) in uris.iter().enumerate() {
            let status = match resource.as_str() {
                "members/status" => {
                    let share = reports.clone().into_iter().skip(index).step_by(uris.len());
                    json!({"deliveries": Map::from_iter(share)})
                }
                "deliveries/status" => status("Delivery", name)?,
                // Revisions and Events are a few for each Delivery, whatever the fleet's size.
                _ => continue,
            };
            journal.add(&Write {
                token: hub.token(User::Admin),
                method: "PATCH".into(),
                uri: uri.clone(),
                content_type: "application/merge-patch+json".into(),
                accept: "application/json".into(),
                body: json!({"status": status}).to_string(),
            })?;
        }
    }
    journal.finish()?;
    Ok(outcome)
}

/// The fields of `after` that differ from `before`.
fn changes(before: &Value, after: &Value) -> Map<String, Value> {
    let changed = after.as_object().into_iter().flatten().filter(|(name, value)| before[name] != **value);
    let patch = |name: &str, value: &Value| {
        if value.is_object() { changes(&before[name], value).into() } else { value.clone() }
    };
    changed.map(|(name, value)| (name.clone(), patch(name, value))).collect()
}
