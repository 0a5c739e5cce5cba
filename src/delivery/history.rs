//! A Delivery's revisions on the hub, in immutable Secrets that it owns.
//!
//! A revision is split into chunks, one for each Secret. Chunk 0 is written last and lists the others, so a revision
//! exists whole or not at all. Its `since` annotation says when the revision last became current: it orders the
//! history, and is what a member's inventory is compared with after a restore. Nothing here depends on status or on a
//! UID.

use std::{
    borrow::Cow,
    cmp::Reverse,
    sync::{Arc, LazyLock},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    notes::Notes,
    parts::Part,
    revision::Revision,
    stored_form::{self, StoredForm},
};
use crate::{
    api::{
        Key, Metadata, Object, OwnerReference,
        condition::whole_seconds,
        delivery::{self, CHUNKS, INITIAL, REVISION, REVISION_OF, REVISION_TYPE, SINCE},
        marks,
        secret::Secret,
    },
    rules::{hash::sha256_hex, selector::Selector},
    runtime::{ApiError, Client, Watch, WatchSpec, blocking::BlockingPool},
    sources::{Artifact, Provenance},
};

const DATA_KEY: &str = "chunk";
const CHUNK_SIZE: usize = 768 << 10;
const CHUNK_LIMIT: usize = 128;
const LABEL_LIMIT: usize = 63;

/// Decoding has its own pool, so that it does not queue behind renders: every member of a Delivery waits for it.
static DECODERS: LazyLock<BlockingPool> = LazyLock::new(|| BlockingPool::new(2));

/// A revision that is in the history.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoredRevision {
    pub name: String,
    /// When it last became the current revision.
    pub since: Timestamp,
    pub notes: Notes,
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

impl ReadError {
    /// The message for a member that is due to have the revision `name`.
    pub fn in_member(&self, name: &str) -> String {
        format!("revision {name}: {self}; the member is left as it is")
    }
}

/// The Secrets of every Delivery's revisions, for a watch or a list.
pub fn secrets(namespace: Option<&str>) -> WatchSpec {
    let all = WatchSpec::all(Secret::kind()).within(namespace).metadata_only();
    WatchSpec { labels: Selector::with_key(REVISION_OF), ..all }
}

fn short_name(delivery: &str) -> Cow<'_, str> {
    if delivery.len() <= LABEL_LIMIT {
        return delivery.into();
    }
    let start = delivery[..delivery.floor_char_boundary(LABEL_LIMIT - 13)].trim_end_matches(['.', '-']);
    format!("{start}-{}", &sha256_hex([delivery])[..12]).into()
}

fn chunk_key(delivery: &Key, revision: &str, index: usize) -> Key {
    Key::new(&delivery.namespace, format!("hubtender.{}.{revision}.{index}", short_name(&delivery.name)))
}

/// The Secret that has a revision's annotations.
pub fn first_secret(delivery: &Key, revision: &str) -> Key {
    chunk_key(delivery, revision, 0)
}

/// Whether a Secret holds part of one of this Delivery's revisions.
pub fn belongs_to(secret: &Metadata, delivery: &str) -> bool {
    secret.label(REVISION_OF) == Some(&short_name(delivery))
}

/// The Delivery's revisions among its namespace's [`secrets`], newest first.
pub fn revisions<'a>(secrets: impl IntoIterator<Item = &'a Metadata>, delivery: &str) -> Vec<StoredRevision> {
    let stored = |secret: &Metadata| {
        let since = secret.annotation(SINCE)?.parse().ok()?;
        Some(StoredRevision { name: secret.label(REVISION)?.into(), since, notes: Notes::of(secret) })
    };
    let mut all: Vec<_> =
        secrets.into_iter().filter(|secret| belongs_to(secret, delivery)).filter_map(stored).collect();
    all.sort_by_key(|stored| Reverse(stored.since));
    all
}

/// The time for a revision that becomes current now. It is later than all of `history`, whatever the clock says.
fn next_since(history: &[StoredRevision], now: Timestamp) -> Timestamp {
    let after_newest = history.first().and_then(|newest| newest.since.checked_add(Duration::from_secs(1)).ok());
    now.max(after_newest.unwrap_or_default())
}

/// What [`History::add`] or [`History::make_current`] would make of `history`, for a preview.
pub fn with_current(mut history: Vec<StoredRevision>, name: &str, now: Timestamp) -> Vec<StoredRevision> {
    if history.first().is_none_or(|newest| newest.name != name) {
        let since = next_since(&history, now);
        let mut notes = history.extract_if(.., |stored| stored.name == name).next().unwrap_or_default().notes;
        notes.initial = notes.initial.or(history.is_empty().then_some(since));
        history.insert(0, StoredRevision { name: name.into(), since, notes });
    }
    history
}

/// Reads one revision from the API server.
pub async fn read(hub: &Client, delivery: &Key, name: &str) -> Result<Revision, ReadError> {
    read_with(hub, delivery, name, Revision::decode).await
}

/// Reads one revision, for people.
pub async fn read_parts(hub: &Client, delivery: &Key, name: &str) -> Result<Vec<Part>, ReadError> {
    read_with(hub, delivery, name, Revision::stored_parts).await
}

/// What had been fetched when a revision was made. Empty if the revision is missing or damaged.
pub async fn read_artifacts(
    hub: &Client,
    delivery: &Key,
    name: &str,
) -> Result<Vec<(Provenance, Arc<Artifact>)>, ApiError> {
    let decode = |name: &str, stored: &[u8]| {
        Revision::decode(name, stored)?;
        StoredForm::read(&stored_form::unpack(stored)?)?.artifacts()
    };
    match read_with(hub, delivery, name, decode).await {
        Err(ReadError::Unreadable(error)) => Err(error),
        read => Ok(read.unwrap_or_default()),
    }
}

async fn read_with<T: Send + 'static>(
    hub: &Client,
    delivery: &Key,
    name: &str,
    decode: fn(&str, &[u8]) -> Result<T, String>,
) -> Result<T, ReadError> {
    let mut stored = Vec::new();
    let mut index = 0;
    let mut chunks = 1;
    while index < chunks {
        let chunk = hub.get::<Value>(&Secret::kind(), &chunk_key(delivery, name, index)).await?;
        let chunk = chunk.ok_or(ReadError::Missing)?;
        let secret = Secret::from_value(&chunk);
        if secret.r#type() != REVISION_TYPE {
            return Err(ReadError::Missing);
        }
        if let Some(count) = chunk["metadata"]["annotations"][CHUNKS].as_str().filter(|_| index == 0) {
            chunks = count.parse().unwrap_or(1).min(CHUNK_LIMIT);
        }
        // A damaged chunk is noticed below, when the content is checked against the revision's name.
        stored.extend_from_slice(secret.get(DATA_KEY).unwrap_or_default().unwrap_or_default());
        index += 1;
    }
    let name = name.to_owned();
    let decoded = DECODERS.try_run(move || decode(&name, &stored)).await;
    decoded.unwrap_or_else(|_| Err("reading it failed unexpectedly".into())).map_err(ReadError::Unusable)
}

/// Writes one Delivery's history. `watch` follows [`secrets`].
pub struct History<'a> {
    pub hub: &'a Client,
    pub watch: &'a Watch,
    pub delivery: &'a Metadata,
    /// The version in which the hub stores Clusters, which a new revision records.
    pub cluster_version: Option<&'a str>,
}

impl History<'_> {
    fn chunks(&self) -> Vec<Arc<Object>> {
        let prefix = format!("hubtender.{}.", short_name(&self.delivery.name));
        let mut chunks = self.watch.with_prefix(&Key::new(&self.delivery.namespace, prefix));
        chunks.retain(|chunk| belongs_to(&chunk.metadata, &self.delivery.name));
        chunks
    }

    pub fn revisions(&self) -> Vec<StoredRevision> {
        revisions(self.chunks().iter().map(|chunk| &chunk.metadata), &self.delivery.name)
    }

    pub fn contains(&self, name: &str) -> bool {
        self.revisions().iter().any(|stored| stored.name == name)
    }

    fn next_since(&self) -> String {
        whole_seconds(next_since(&self.revisions(), Timestamp::now()))
    }

    /// Stores a revision as the newest. A conflict means that the watch is behind.
    pub async fn add(&self, name: &str, stored: &[u8], notes: &Notes) -> Result<(), ApiError> {
        let chunks = stored.chunks(CHUNK_SIZE);
        let count = chunks.len();
        for (index, chunk) in chunks.enumerate().rev() {
            let key = chunk_key(&self.delivery.key(), name, index);
            // An interrupted attempt may have left this chunk, with other line numbers in its content.
            if let Some(leftover) = self.watch.get(&key) {
                self.hub.delete(self.watch.kind(), &leftover.metadata).await?;
            }
            let mut annotations = json!({marks::FORMAT: "1"});
            if index == 0 {
                json_patch::merge(&mut annotations, &notes.annotations());
                let since = self.next_since();
                let initial = self.revisions().is_empty().then_some(&since);
                json_patch::merge(
                    &mut annotations,
                    &json!({CHUNKS: count.to_string(), SINCE: since, INITIAL: initial}),
                );
                json_patch::merge(&mut annotations, &json!({delivery::CLUSTER_API_VERSION: self.cluster_version}));
            }
            let metadata = json!({
                "name": key.name,
                "labels": {REVISION_OF: short_name(&self.delivery.name), REVISION: name},
                "annotations": annotations,
                "ownerReferences": [OwnerReference::plain(&delivery::kind(), self.delivery)],
            });
            let data = json!({DATA_KEY: BASE64_STANDARD.encode(chunk)});
            let secret = json!({"metadata": metadata, "type": REVISION_TYPE, "immutable": true, "data": data});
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

    /// Stores a revision's notes, unless the revision has gone.
    pub async fn annotate(&self, name: &str, notes: &Notes) -> Result<(), ApiError> {
        if let Some(first) = self.watch.get(&chunk_key(&self.delivery.key(), name, 0)) {
            let patch = json!({"metadata": {"annotations": notes.annotations()}});
            self.watch.record_write(self.hub.patch(self.watch.kind(), &first.metadata, patch).await?);
        }
        Ok(())
    }

    /// Whether the watch shows a revision that has lost its owner, as in a deletion with `--cascade=orphan`.
    pub fn is_orphaned(&self) -> bool {
        self.chunks().iter().any(|chunk| self.shows_orphaning(&chunk.metadata))
    }

    /// As [`Self::is_orphaned`], from the API server.
    pub async fn read_is_orphaned(&self) -> Result<bool, ApiError> {
        let labels = Selector::with_label(REVISION_OF, short_name(&self.delivery.name));
        let chunks = self.hub.list(&WatchSpec { labels, ..secrets(Some(&self.delivery.namespace)) }).await?;
        Ok(chunks.iter().any(|chunk| self.shows_orphaning(&chunk.metadata)))
    }

    /// One is enough. A revision that was stored while the deletion had not been noticed still has its owner.
    fn shows_orphaning(&self, chunk: &Metadata) -> bool {
        self.revision_in(chunk).is_some() && chunk.owner_references.is_empty()
    }

    /// `None` for a Secret that only has the labels of a revision, such as a copy.
    fn revision_in<'a>(&self, chunk: &'a Metadata) -> Option<&'a str> {
        let is_named_for =
            |name: &&str| chunk.name.starts_with(chunk_key(&self.delivery.key(), name, 0).name.trim_end_matches('0'));
        chunk.label(REVISION).filter(is_named_for)
    }

    /// Deletes the revisions that are not `kept`.
    ///
    /// A restored Delivery has a new UID, so this also corrects the owner references of the revisions that stay.
    pub async fn prune(&self, kept: impl Fn(&str) -> bool) -> Result<(), ApiError> {
        for chunk in self.chunks().iter().map(|chunk| &chunk.metadata) {
            let Some(name) = self.revision_in(chunk) else { continue };
            if !kept(name) {
                self.hub.delete(self.watch.kind(), chunk).await?;
            } else if !chunk.owner_references.iter().any(|owner| owner.uid == self.delivery.uid) {
                // The watch on Deliveries may lag, and a lost owner may be the only trace of `--cascade=orphan`.
                let live = self.hub.get::<Object>(&delivery::kind(), &self.delivery.key()).await?;
                if live.is_none_or(|live| live.metadata.uid != self.delivery.uid || live.metadata.is_deleting()) {
                    return Ok(());
                }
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
