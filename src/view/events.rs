//! The Events about one object on the hub.

use std::cmp::Reverse;

use jiff::Timestamp;
use k8s_openapi::api::core::v1;
use serde::Deserialize;

use super::error::Error;
use crate::{
    api::{Kind, Metadata, Object, non_empty},
    runtime::{Watch, WatchSpec},
};

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Event {
    r#type: String,
    pub reason: String,
    pub message: String,
    last_timestamp: Option<Timestamp>,
    #[serde(skip)]
    metadata: Metadata,
}

impl Event {
    pub fn is_warning(&self) -> bool {
        self.r#type == "Warning"
    }

    pub fn time(&self) -> Option<Timestamp> {
        self.last_timestamp.or(self.metadata.creation_timestamp)
    }
}

/// Selects the Events about an object. Those of a cluster-scoped one are in `default`.
pub fn about(object: &Metadata) -> WatchSpec {
    let all = WatchSpec::all(Kind::of::<v1::Event>()).in_namespace(non_empty(&object.namespace).unwrap_or("default"));
    WatchSpec { about: Some(object.uid.clone()), ..all }
}

/// Newest first. A watch that is failing gives its error, since it may lack the latest.
pub fn read(watches: &[Watch]) -> Result<Vec<Event>, Error> {
    if let Some(source) = watches.iter().find_map(Watch::error) {
        return Err(Error::List { what: "Events".into(), source });
    }
    let event = |object: &Object| Some(Event { metadata: object.metadata.clone(), ..object.decode().ok()? });
    let mut events: Vec<_> = watches.iter().flat_map(Watch::all).filter_map(|object| event(&object)).collect();
    // Times are in whole seconds.
    events.sort_by_key(|event| Reverse((event.time(), event.metadata.resource_version.parse::<u64>().ok())));
    Ok(events)
}
