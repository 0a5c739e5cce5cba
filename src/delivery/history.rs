//! A Delivery's revisions on the hub, in immutable Secrets that it owns.
//!
//! A revision is cut into chunks. Chunk 0 is written last and lists the others, so a revision exists whole or not at
//! all. Its `since` annotation says when the revision last became current: it orders the history, and is what a
//! member's inventory is compared with after a restore. Nothing here depends on status or on a UID.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

use super::revision::Revision;
use crate::{
    api::{Key, Kind, Metadata, Object, OwnerReference, condition::whole_seconds, delivery, marks},
    rules::{hash::sha256_hex, selector::Selector},
    runtime::{ApiError, Client, Watch, WatchSpec},
};

const SECRET_TYPE: &str = "hubtender.dev/revision";
/// Label: the Delivery's name, shortened to fit.
const REVISION_OF: &str = "hubtender.dev/revision-of";
/// Label: the revision's name.
const REVISION: &str = "hubtender.dev/revision";
/// Annotations on chunk 0.
const CHUNKS: &str = "hubtender.dev/chunks";
const SINCE: &str = "hubtender.dev/since";
const DATA_KEY: &str = "chunk";
const CHUNK_SIZE: usize = 768 << 10;
const CHUNK_LIMIT: usize = 128;
const LABEL_LIMIT: usize = 63;

/// A revision that is in the history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored {
    pub name: String,
    pub since: Timestamp,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum ReadError {
    #[error("it is not stored on this hub")]
    Missing,
    #[error("it cannot be used: {0}")]
    Unusable(String),
    #[error("it cannot be read: {0}")]
    Unreadable(#[from] ApiError),
}

/// The Secrets of every Delivery's revisions, for a watch or a list.
pub fn secrets(namespace: &str) -> WatchSpec {
    let all = WatchSpec::all(Kind::of::<Secret>()).in_namespace(namespace).metadata_only();
    WatchSpec { labels: Selector::with_key(REVISION_OF), ..all }
}

fn short_name(delivery: &str) -> String {
    if delivery.len() <= LABEL_LIMIT {
        return delivery.into();
    }
    let start = delivery[..delivery.floor_char_boundary(LABEL_LIMIT - 13)].trim_end_matches(['.', '-']);
    format!("{start}-{}", &sha256_hex([delivery])[..12])
}

fn chunk_key(delivery: &Key, revision: &str, index: usize) -> Key {
    Key::new(&delivery.namespace, format!("hubtender.{}.{revision}.{index}", short_name(&delivery.name)))
}

/// Whether a Secret holds part of one of this Delivery's revisions.
pub fn belongs_to(secret: &Metadata, delivery: &str) -> bool {
    secret.label(REVISION_OF) == Some(&short_name(delivery))
}

/// The Delivery's revisions among its namespace's [`secrets`], newest first.
pub fn revisions<'a>(secrets: impl IntoIterator<Item = &'a Metadata>, delivery: &str) -> Vec<Stored> {
    let stored = |secret: &Metadata| {
        Some(Stored { name: secret.label(REVISION)?.into(), since: secret.annotation(SINCE)?.parse().ok()? })
    };
    let mut all: Vec<_> =
        secrets.into_iter().filter(|secret| belongs_to(secret, delivery)).filter_map(stored).collect();
    all.sort_by_key(|stored| Reverse(stored.since));
    all
}

/// Reads one revision live.
pub async fn read(hub: &Client, delivery: &Key, name: &str) -> Result<Revision, ReadError> {
    let (mut stored, mut index, mut chunks) = (Vec::new(), 0, 1);
    while index < chunks {
        let chunk = hub.get::<Value>(&Kind::of::<Secret>(), &chunk_key(delivery, name, index)).await?;
        let chunk = chunk.filter(|chunk| chunk["type"] == SECRET_TYPE).ok_or(ReadError::Missing)?;
        if let Some(count) = chunk["metadata"]["annotations"][CHUNKS].as_str().filter(|_| index == 0) {
            chunks = count.parse().unwrap_or(1).min(CHUNK_LIMIT);
        }
        // Damage shows when the whole is checked against its name.
        stored.extend(BASE64_STANDARD.decode(chunk["data"][DATA_KEY].as_str().unwrap_or_default()).unwrap_or_default());
        index += 1;
    }
    let name = name.to_owned();
    let decoded = tokio::task::spawn_blocking(move || Revision::decode(&name, &stored)).await;
    decoded.unwrap_or_else(|_| Err("reading it failed unexpectedly".into())).map_err(ReadError::Unusable)
}

/// Writes one Delivery's history. `watch` follows [`secrets`].
pub struct History<'a> {
    pub hub: &'a Client,
    pub watch: &'a Watch,
    pub delivery: &'a Metadata,
}

impl History<'_> {
    fn chunks(&self) -> Vec<Arc<Object>> {
        let mut chunks = self.watch.in_namespace(&self.delivery.namespace);
        chunks.retain(|chunk| belongs_to(&chunk.metadata, &self.delivery.name));
        chunks
    }

    pub fn revisions(&self) -> Vec<Stored> {
        revisions(self.chunks().iter().map(|chunk| &chunk.metadata), &self.delivery.name)
    }

    /// Later than every other, whatever the clock says.
    fn next_since(&self) -> String {
        let after = self.revisions().first().and_then(|newest| newest.since.checked_add(Duration::from_secs(1)).ok());
        whole_seconds(Timestamp::now().max(after.unwrap_or_default()))
    }

    /// Stores a revision as the newest. A conflict means that the watch is behind.
    pub async fn add(&self, name: &str, stored: &[u8]) -> Result<(), ApiError> {
        let chunks = stored.chunks(CHUNK_SIZE);
        let count = chunks.len();
        for (index, chunk) in chunks.enumerate().rev() {
            let key = chunk_key(&self.delivery.key(), name, index);
            // Left by an attempt that was cut short, whose bytes may differ in the lines that they cite.
            if let Some(leftover) = self.watch.get(&key) {
                self.hub.delete(self.watch.kind(), &leftover.metadata).await?;
            }
            let mut annotations = json!({marks::FORMAT: "1"});
            if index == 0 {
                json_patch::merge(&mut annotations, &json!({CHUNKS: count.to_string(), SINCE: self.next_since()}));
            }
            let metadata = json!({
                "name": key.name,
                "labels": {REVISION_OF: short_name(&self.delivery.name), REVISION: name},
                "annotations": annotations,
                "ownerReferences": [OwnerReference::plain(&delivery::kind(), self.delivery)],
            });
            let data = json!({DATA_KEY: BASE64_STANDARD.encode(chunk)});
            let secret = json!({"metadata": metadata, "type": SECRET_TYPE, "immutable": true, "data": data});
            self.watch.record_write(self.hub.create(self.watch.kind(), &key.namespace, &secret).await?);
        }
        Ok(())
    }

    /// Makes a stored revision the newest, if it is not.
    pub async fn make_current(&self, name: &str) -> Result<(), ApiError> {
        let is_newest = self.revisions().first().is_some_and(|newest| newest.name == name);
        if let Some(first) = self.watch.get(&chunk_key(&self.delivery.key(), name, 0)).filter(|_| !is_newest) {
            let patch = json!({"metadata": {"annotations": {SINCE: self.next_since()}}});
            self.watch.record_write(self.hub.patch(self.watch.kind(), &first.metadata, patch).await?);
        }
        Ok(())
    }

    /// Deletes the revisions that are not `kept`, and takes over the others from a restored Delivery's earlier self.
    pub async fn tidy(&self, kept: impl Fn(&str) -> bool) -> Result<(), ApiError> {
        for chunk in self.chunks().iter().map(|chunk| &chunk.metadata) {
            let Some(name) = chunk.label(REVISION) else { continue };
            let prefix = chunk_key(&self.delivery.key(), name, 0).name;
            if !chunk.name.starts_with(prefix.trim_end_matches('0')) {
                continue;
            }
            if !kept(name) {
                self.hub.delete(self.watch.kind(), chunk).await?;
            } else if !chunk.owner_references.iter().any(|owner| owner.uid == self.delivery.uid) {
                let owners = [OwnerReference::plain(&delivery::kind(), self.delivery)];
                let patch = json!({"metadata": {"ownerReferences": owners}});
                self.watch.record_write(self.hub.patch(self.watch.kind(), chunk, patch).await?);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::names::{check_dns_subdomain, check_label_value};

    #[test]
    fn long_names_fit_and_stay_apart() {
        let [one, two] = ["1", "2"].map(|end| format!("{}.{}{end}", "a".repeat(49), "b".repeat(200)));
        assert_eq!(check_label_value(&short_name(&one)), Ok(()));
        assert_eq!(check_dns_subdomain(&chunk_key(&Key::new("ns", &one), "0123456789ab", 0).name), Ok(()));
        assert_ne!(short_name(&one), short_name(&two));
    }
}
