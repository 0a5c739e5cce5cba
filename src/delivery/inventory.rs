//! The record, kept in a member, of what one Delivery has put there.
//!
//! An object is recorded before it is applied, so no crash can leave one unrecorded. Every write has a version check.
//! The record is a Secret, since its digests are made from content that may be secret. It is keyed by
//! names alone, so a restored or moved hub finds it again.

use std::{collections::HashMap, fmt};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{json, value::RawValue};
use smol_str::SmolStr;

use super::{release::Release, unknown::Unknown};
use crate::{
    api::{
        Key, Kind, Metadata, Object,
        delivery::{CLAIMS, INVENTORY_OF, INVENTORY_TYPE, OWNER},
        head::Head,
        marks,
        object::null_as_default,
        secret::Secret,
    },
    apply::{Desired, recreate},
    rules::{
        delivery::{
            gzip::{pack_quickly, unpack},
            ignore::FieldPath,
        },
        footprint,
        hash::sha256_hex,
        selector::Selector,
    },
    runtime::{
        ApiError, Client, WatchSpec,
        watch::{Detail, Reducer},
    },
};

/// The second is for an inventory with releases, which a version that knows only the first must not rewrite.
const FORMATS: [&str; 2] = ["1", "2"];
const DATA_KEY: &str = "inventory.json.gz";
const SIZE_LIMIT: usize = 16 << 20;
const PARSED_LIMIT: usize = 64 << 20;
const NAME_LIMIT: usize = 253;
const KEPT_LIMIT: usize = 2000;

/// A Delivery, as members know it: `<hub>/<namespace>/<name>`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner(String);

impl Owner {
    pub fn new(hub: &str, delivery: &Key) -> Self {
        Self(format!("{hub}/{delivery}"))
    }

    /// As an annotation gives it, which anyone may have written.
    pub fn from_mark(text: &str) -> Self {
        Self(text.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn hub(&self) -> &str {
        self.0.split('/').next().unwrap_or_default()
    }

    /// The Delivery, if it is on this hub.
    pub fn delivery_on(&self, hub: &str) -> Option<Key> {
        let (namespace, name) = self.0.strip_prefix(hub)?.strip_prefix('/')?.split_once('/')?;
        Some(Key::new(namespace, name))
    }

    /// The key of the Delivery's inventory Secret in a namespace. Dots can separate the parts of its name, since neither a
    /// hub's name nor a namespace holds one.
    pub fn inventory_key(&self, namespace: &str) -> Key {
        let name = format!("hubtender.{}", self.0.replace('/', "."));
        let name = if name.len() <= NAME_LIMIT { name } else { format!("hubtender.{}", sha256_hex([&self.0])) };
        Key::new(namespace, name)
    }

    /// Whether a Secret has the name of its inventory.
    pub fn is_named_by(&self, secret: &Metadata) -> bool {
        self.inventory_key(&secret.namespace).name == secret.name
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Identifies an object, whichever version of its kind it is read in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct ObjectId {
    #[serde(skip_serializing_if = "SmolStr::is_empty")]
    pub group: SmolStr,
    pub kind: SmolStr,
    /// Empty if it is cluster-scoped.
    #[serde(skip_serializing_if = "SmolStr::is_empty")]
    pub namespace: SmolStr,
    pub name: SmolStr,
}

impl ObjectId {
    pub fn of(object: &Desired, namespaced: bool, default_namespace: Option<&str>) -> Self {
        let own = Some(object.key.namespace.as_str()).filter(|namespace| !namespace.is_empty());
        let namespace = own.or(default_namespace).filter(|_| namespaced).unwrap_or_default().into();
        Self {
            group: object.group().into(),
            kind: object.kind.as_str().into(),
            namespace,
            name: object.key.name.as_str().into(),
        }
    }

    /// What a chart's object is called if its kind is namespaced, and if it is not.
    pub fn in_either_scope(object: &Desired) -> [Self; 2] {
        [true, false].map(|namespaced| Self::of(object, namespaced, None))
    }

    pub fn key(&self) -> Key {
        Key::new(&*self.namespace, &*self.name)
    }

    /// Whether deleting it also deletes other objects or stored data. Such a delete always needs approval.
    pub fn holds_other_data(&self) -> bool {
        recreate::holds_other_data(&self.group, &self.kind)
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.key())
    }
}

/// Whether a Delivery wants an object, and whether it owns it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum EntryState {
    /// The object is in the revision, and this Delivery owns it.
    #[default]
    #[serde(rename = "Held")]
    Owned,
    /// The object is in the revision, but another Delivery owns it. This one never writes or deletes it.
    #[serde(rename = "Claimed")]
    OwnedByOther,
    /// The object is no longer in the revision. Another Delivery may take it, and otherwise it is pruned.
    Dropped,
}

/// One object in an inventory. Each reconcile reads and copies these, so their texts are of a type that seldom allocates.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Entry {
    #[serde(flatten)]
    pub id: ObjectId,
    pub api_version: SmolStr,
    pub plural: SmolStr,
    #[serde(rename = "standing")]
    pub state: EntryState,
    /// What the last apply did. Absent while one is due.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applied: Option<Applied>,
    /// What the member has said of the present manifest's fields.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unknown: Option<Unknown>,
    /// Its manifest has the `keep` annotation.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keep: bool,
    /// The object was added since the last complete prune. The check for a prune of over half the objects also counts
    /// without these, so that new objects cannot hide the loss of the old ones.
    #[serde(rename = "fresh", skip_serializing_if = "std::ops::Not::not")]
    pub added_since_prune: bool,
    /// A chart has rendered it, so Helm's `keep` on the live object counts too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub chart: bool,
    /// It is a Job with a TTL that failed with this content. The failure is still reported after the Job has gone.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
    /// It holds data, and the write that is due comes from a new revision, not from drift or the Member's values.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub revised: bool,
    /// The approval that its delete began under. It lets an interrupted prune finish.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approved: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Applied {
    pub uid: SmolStr,
    /// A digest of the manifest.
    pub content: SmolStr,
    /// A digest of the fields that we owned afterwards. It changes when someone else edits one of them.
    pub fields: SmolStr,
    /// The paths that kept their live values, and so may differ from the manifest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignored: Vec<FieldPath>,
}

impl Entry {
    /// Its kind and its namespace.
    pub fn place(&self) -> (Kind, &str) {
        (self.kind(), &self.id.namespace)
    }

    pub fn kind(&self) -> Kind {
        let [api_version, kind, plural] = [&self.api_version, &self.id.kind, &self.plural].map(SmolStr::to_string);
        Kind { api_version, kind, plural, namespaced: !self.id.namespace.is_empty() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Inventory {
    pub owner: Owner,
    /// The Member through which the cluster is served, as the Delivery calls it.
    #[serde(with = "none_as_empty")]
    pub member: Option<String>,
    /// The cluster's identity. If it differs from the live one, this inventory was copied from another cluster.
    pub identity: Option<String>,
    /// `None` until the first apply.
    #[serde(with = "none_as_empty")]
    pub revision: Option<String>,
    /// When that revision became current on the hub.
    pub since: Timestamp,
    /// Since when the member has not been selected.
    pub leaving_since: Option<Timestamp>,
    /// When a change of the Member's labels or Cluster last renamed an object whose old copy is still to be pruned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renamed_at: Option<Timestamp>,
    /// Some entries came from a revision that the hub has no record of, so any prune needs approval.
    pub unrecognised: bool,
    /// The inventory was found in a member that the hub neither selects nor has a report from, so withdrawal needs
    /// approval.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unreported: bool,
    pub objects: Vec<Entry>,
    /// Objects that were left in the cluster on purpose, oldest first. Their Namespace and their CRD are not pruned.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub kept: Vec<Entry>,
    /// One for each chart. The first are those of the revision, in its order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub releases: Vec<Release>,
}

/// The stored format has an empty string for a value that is not set.
mod none_as_empty {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(value: &Option<String>, output: S) -> Result<S::Ok, S::Error> {
        output.serialize_str(value.as_deref().unwrap_or_default())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
        Ok(Some(String::deserialize(input)?).filter(|value| !value.is_empty()))
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "its inventory, Secret {0}, is damaged or from a newer version; nothing is changed until that is mended or deleted"
)]
pub struct Damaged(Key);

/// What a watch or a list keeps of an inventory's Secret. The inventory itself is the object's attachment.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct InventorySecret {
    pub owner: Owner,
    /// Tells other Deliveries whether they need to decode this inventory to find contested objects.
    pub has_claims: bool,
}

static INVENTORY_SECRET: Reducer = Reducer {
    name: "inventory",
    needs_body: true,
    is_packed: true,
    reduce: |secret| {
        #[derive(Deserialize)]
        struct Body<'a> {
            #[serde(borrow)]
            metadata: Head<'a>,
            #[serde(default, deserialize_with = "null_as_default")]
            data: HashMap<String, String>,
        }
        let Body { metadata: head, data } = serde_json::from_str(secret).ok()?;
        let is_known = head.annotation(marks::FORMAT).is_some_and(|format| FORMATS.contains(&format));
        let reduced = InventorySecret {
            owner: Owner::from_mark(head.annotation(OWNER).unwrap_or_default()),
            has_claims: head.annotation(CLAIMS) == Some("true"),
        };
        let packed = data.get(DATA_KEY).filter(|_| is_known).and_then(|text| BASE64_STANDARD.decode(text).ok());
        Some(Object::reduced(head.into_metadata(), &reduced).with_attachment(&packed.unwrap_or_default()))
    },
};

/// Every hub's inventories in one namespace of a member, for a watch or a list.
pub fn all(namespace: &str) -> WatchSpec {
    let secrets = WatchSpec::all(Secret::kind()).in_namespace(namespace);
    WatchSpec { labels: Selector::with_key(INVENTORY_OF), detail: Detail::Reduced(&INVENTORY_SECRET), ..secrets }
}

/// Whether an object from a watch of [`all`] wants an object that another Delivery holds.
pub fn has_claims(secret: &Object) -> bool {
    secret.decode::<InventorySecret>().is_ok_and(|secret| secret.has_claims)
}

impl Inventory {
    /// The inventory of a member that has received nothing.
    pub fn empty(owner: &Owner) -> Self {
        Self { owner: owner.clone(), ..Self::default() }
    }

    /// Takes the dropped entries out and leaves their objects, as `prune: false` asks.
    pub fn release_dropped(&mut self) {
        let dropped: Vec<Entry> = self.objects.extract_if(.., |entry| entry.state == EntryState::Dropped).collect();
        self.remember_kept(&dropped);
    }

    /// Reads an object from a watch or a list of [`all`].
    pub fn decode(object: &Object) -> Result<Self, Damaged> {
        Self::decode_measured(object).0
    }

    /// Also returns how many bytes it has unpacked to.
    pub(super) fn decode_measured(object: &Object) -> (Result<Self, Damaged>, usize) {
        let json = unpack(&object.attachment, SIZE_LIMIT).unwrap_or_default();
        let is_safe = !footprint::exceeds(&json, PARSED_LIMIT);
        let read = is_safe.then(|| serde_json::from_slice::<Self>(&json).ok()).flatten();
        let read = read.filter(|read| read.owner.is_named_by(&object.metadata));
        (read.ok_or_else(|| Damaged(object.key())), json.len())
    }

    /// The Member through which the cluster is served.
    pub fn member_key(&self) -> Option<Key> {
        Some(Key::named_from(&self.owner.delivery_on(self.owner.hub())?.namespace, self.member.as_ref()?))
    }

    /// Whether it describes the cluster with this identity. An unknown identity matches any.
    pub fn is_of(&self, identity: &Option<String>) -> bool {
        self.identity.is_none() || identity.is_none() || self.identity == *identity
    }

    /// The names of all objects that it lists, kept ones included.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.objects.iter().chain(&self.kept).map(|entry| entry.id.name.as_str())
    }

    pub fn by_id(&self) -> HashMap<&ObjectId, &Entry> {
        self.objects.iter().map(|entry| (&entry.id, entry)).collect()
    }

    /// The objects whose entry has this state. An inventory that is being withdrawn holds and claims nothing.
    pub fn in_state(&self, state: EntryState) -> impl Iterator<Item = &ObjectId> {
        let entries = self.objects.iter().filter(|_| self.leaving_since.is_none());
        entries.filter(move |entry| entry.state == state).map(|entry| &entry.id)
    }

    /// Records that the objects of `entries` stay in the cluster on purpose.
    pub fn remember_kept<'a>(&mut self, entries: impl IntoIterator<Item = &'a Entry>) {
        let address = |Entry { id, api_version, plural, .. }: &Entry| Entry {
            id: id.clone(),
            api_version: api_version.clone(),
            plural: plural.clone(),
            state: EntryState::Dropped,
            ..Entry::default()
        };
        self.kept.extend(entries.into_iter().map(address));
        self.kept.drain(..self.kept.len().saturating_sub(KEPT_LIMIT));
    }

    /// Creates it, or replaces the version that was `seen`. Returns it as [`all`] would.
    pub async fn write(&self, member: &Client, namespace: &str, seen: Option<&Object>) -> Result<Object, ApiError> {
        let kind = Secret::kind();
        let key = self.owner.inventory_key(namespace);
        let has_claims = self.in_state(EntryState::OwnedByOther).next().is_some();
        let format = FORMATS[usize::from(!self.releases.is_empty())];
        let mut secret = json!({
            "metadata": {
                "name": key.name,
                "labels": {INVENTORY_OF: self.owner.hub()},
                "annotations": {marks::FORMAT: format, OWNER: self.owner, CLAIMS: has_claims.to_string()},
            },
            "type": INVENTORY_TYPE,
            "data": {DATA_KEY: BASE64_STANDARD.encode(pack_quickly(&serde_json::to_vec(self).unwrap_or_default()))},
        });
        let written: Box<RawValue> = match seen {
            None => member.create_with_namespace(&kind, namespace, &secret).await?,
            Some(seen) => {
                secret["metadata"]["resourceVersion"] = seen.metadata.resource_version.as_str().into();
                member.replace(&kind, &key, &secret).await?
            }
        };
        INVENTORY_SECRET.object(written.get())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_released_form_reads_back_and_is_written_unchanged() {
        let entry = |standing| {
            json!({
                "group": "batch", "kind": "Job", "namespace": "ns", "name": "a", "apiVersion": "batch/v1",
                "plural": "jobs", "standing": standing, "applied": {"uid": "1", "content": "2", "fields": "3"},
                "keep": true, "fresh": true, "failed": true,
            })
        };
        let entries = ["Dropped", "Held", "Claimed"].map(entry);
        let stored = json!({
            "owner": "hub/ns/us", "member": "", "identity": null, "revision": "abc", "since": "2026-01-01T00:00:00Z",
            "leavingSince": null, "unrecognised": false, "objects": entries,
            "renamedAt": "2026-01-02T00:00:00Z", "unreported": true,
        });
        let inventory = Inventory::deserialize(&stored).unwrap();
        assert_eq!(inventory.member, None);
        assert_eq!(inventory.revision.as_deref(), Some("abc"));
        assert_eq!(inventory.objects[0].state, EntryState::Dropped);
        assert_eq!(json!(inventory), stored);
    }
}
