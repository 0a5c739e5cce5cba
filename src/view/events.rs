//! The Events about one object on the hub.

use std::cmp::Reverse;

use jiff::Timestamp;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

use super::error::Error;
use crate::{
    api::{Metadata, non_empty, object::null_as_default},
    runtime::Client,
};

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Event {
    r#type: String,
    pub reason: String,
    pub message: String,
    last_timestamp: Option<Timestamp>,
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

/// Newest first.
pub async fn about(hub: &Client, objects: impl IntoIterator<Item = &Metadata>) -> Result<Vec<Event>, Error> {
    #[derive(Deserialize)]
    struct List {
        #[serde(deserialize_with = "null_as_default")]
        items: Vec<Event>,
    }
    let mut events = Vec::new();
    for object in objects {
        let namespace = non_empty(&object.namespace).unwrap_or("default");
        let [namespace, uid] = [namespace, &object.uid].map(|it| utf8_percent_encode(it, NON_ALPHANUMERIC));
        let list =
            hub.get_path(format!("/api/v1/namespaces/{namespace}/events?fieldSelector=involvedObject.uid%3D{uid}"));
        let List { items } = list.await.map_err(|source| Error::List { what: "Events".into(), source })?;
        events.extend(items);
    }
    // Times are in whole seconds.
    events.sort_by_key(|event| Reverse((event.time(), event.metadata.resource_version.parse::<u64>().ok())));
    Ok(events)
}
