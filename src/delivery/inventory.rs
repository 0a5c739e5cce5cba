//! The record, kept in a member, of what one Delivery has put there.
//!
//! An object is entered before it is applied, so no crash can leave one unrecorded. Every write has a version check.
//! The record is a Secret in `kube-system`, since its digests are made from content that may be secret. It is keyed by
//! names alone, so a restored or moved hub finds it again.

use std::{fmt, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    api::{Key, Kind, Object, marks},
    apply::Desired,
    rules::{
        delivery::gzip::{pack, unpack},
        footprint,
        hash::sha256_hex,
        selector::Selector,
    },
    runtime::{
        ApiError, Client, WatchSpec,
        watch::{Detail, Reducer},
    },
};

pub const NAMESPACE: &str = "kube-system";
const FORMAT: &str = "1";
const SECRET_TYPE: &str = "hubtender.dev/inventory";
/// Label: the hub's name.
const INVENTORY_OF: &str = "hubtender.dev/inventory-of";
/// Annotation on an inventory and on each delivered object: the [`Owner`].
pub const OWNER: &str = "hubtender.dev/delivery";
/// Annotation: the inventory claims an object that another holds. It spares the others from decoding it.
const CLAIMS: &str = "hubtender.dev/claims";
const DATA_KEY: &str = "inventory.json.gz";
const SIZE_LIMIT: usize = 16 << 20;
const PARSED_LIMIT: usize = 64 << 20;
const NAME_LIMIT: usize = 253;

/// A Delivery, as members know it: `<hub>/<namespace>/<name>`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner(String);

impl Owner {
    pub fn new(hub: &str, delivery: &Key) -> Self {
        Self(format!("{hub}/{delivery}"))
    }

    pub fn hub(&self) -> &str {
        self.0.split('/').next().unwrap_or_default()
    }

    /// The Delivery's name, if it is in this hub and namespace.
    pub fn name_in(&self, hub: &str, namespace: &str) -> Option<&str> {
        self.0.strip_prefix(hub)?.strip_prefix('/')?.strip_prefix(namespace)?.strip_prefix('/')
    }

    /// Where its inventory is. Neither a hub's name nor a namespace holds a dot.
    pub fn inventory_key(&self) -> Key {
        let name = format!("hubtender.{}", self.0.replace('/', "."));
        let name = if name.len() <= NAME_LIMIT { name } else { format!("hubtender.{}", sha256_hex([&self.0])) };
        Key::new(NAMESPACE, name)
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// An object in any version of its kind.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct ObjectId {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub group: String,
    pub kind: String,
    /// Empty if it is cluster-scoped.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
}

impl ObjectId {
    pub fn of(object: &Desired, namespaced: bool, default_namespace: Option<&str>) -> Self {
        let own = Some(object.key.namespace.as_str()).filter(|namespace| !namespace.is_empty());
        let namespace = own.or(default_namespace).filter(|_| namespaced).unwrap_or_default().into();
        Self { group: object.group().into(), kind: object.kind.clone(), namespace, name: object.key.name.clone() }
    }

    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }

    /// Deleting it takes other things with it.
    pub fn is_precious(&self) -> bool {
        matches!(
            (self.group.as_str(), self.kind.as_str()),
            ("", "Namespace" | "PersistentVolumeClaim" | "PersistentVolume")
                | ("apiextensions.k8s.io", "CustomResourceDefinition")
        )
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.key())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Standing {
    /// In the revision, and this Delivery's.
    #[default]
    Held,
    /// In the revision, and another Delivery's. It is never written or deleted.
    Claimed,
    /// No longer in the revision. Another Delivery may take it, and otherwise it is pruned.
    Dropped,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Entry {
    #[serde(flatten)]
    pub id: ObjectId,
    pub api_version: String,
    pub plural: String,
    pub standing: Standing,
    /// What the last apply did. Absent while one is due.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applied: Option<Applied>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keep: bool,
    /// Entered since the last complete prune. Such entries do not make a prune look smaller.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub fresh: bool,
    /// A Job that removes itself failed with this content, which must outlast it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Applied {
    pub uid: String,
    /// A digest of the manifest.
    pub content: String,
    /// A digest of the fields that we owned afterwards. It changes when someone else edits one of them.
    pub fields: String,
}

impl Entry {
    pub fn kind(&self) -> Kind {
        let (api_version, plural) = (self.api_version.clone(), self.plural.clone());
        Kind { api_version, kind: self.id.kind.clone(), plural, namespaced: !self.id.namespace.is_empty() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Inventory {
    pub owner: Owner,
    /// The Member through which the cluster is served.
    pub member: String,
    /// The cluster's identity. Under another, the entries are a copy from elsewhere.
    pub identity: Option<String>,
    pub revision: String,
    /// When that revision became current on the hub.
    pub since: Timestamp,
    /// Since when the member has not been selected.
    pub leaving_since: Option<Timestamp>,
    /// When a change of values last dropped an object that is still to be pruned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renamed_at: Option<Timestamp>,
    /// Some entries came from a revision that the hub has no record of, so any prune needs approval.
    pub unrecognised: bool,
    /// It was found in a member that the hub neither selects nor has a report from, so withdrawal needs approval.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unreported: bool,
    pub objects: Vec<Entry>,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "its inventory, Secret {0}, is damaged or from a newer version; nothing is changed until that is mended or deleted"
)]
pub struct Damaged(Key);

/// What a watch or a list keeps of an inventory's Secret.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Packed {
    pub owner: Owner,
    pub has_claims: bool,
    data: String,
}

static PACKED: Reducer = Reducer {
    name: "inventory",
    needs_body: true,
    reduce: |secret| {
        let annotations = &secret["metadata"]["annotations"];
        let data = secret["data"][DATA_KEY].as_str().filter(|_| annotations[marks::FORMAT] == FORMAT);
        json!(Packed {
            owner: Owner(annotations[OWNER].as_str().unwrap_or_default().into()),
            has_claims: annotations[CLAIMS] == "true",
            data: data.unwrap_or_default().into(),
        })
    },
};

/// Every hub's inventories in a member, for a watch or a list.
pub fn all() -> WatchSpec {
    let secrets = WatchSpec::all(Kind::of::<Secret>()).in_namespace(NAMESPACE);
    WatchSpec { labels: Selector::with_key(INVENTORY_OF), detail: Detail::Reduced(&PACKED), ..secrets }
}

impl Inventory {
    /// Reads an object from a watch or a list of [`all`].
    pub fn decode(object: &Object) -> Result<Self, Damaged> {
        let read = || {
            let packed = BASE64_STANDARD.decode(object.decode::<Packed>().ok()?.data).ok()?;
            let json = unpack(&packed, SIZE_LIMIT).ok().filter(|json| !footprint::exceeds(json, PARSED_LIMIT))?;
            serde_json::from_slice::<Self>(&json).ok()
        };
        read().filter(|read| read.owner.inventory_key() == object.key()).ok_or_else(|| Damaged(object.key()))
    }

    /// Whether it can be about the cluster with this identity, and so is no copy from another.
    pub fn is_of(&self, identity: &Option<String>) -> bool {
        self.identity.is_none() || identity.is_none() || self.identity == *identity
    }

    /// The readable inventories among `objects`, other than `owner`'s.
    pub fn others(objects: &[Arc<Object>], owner: &Owner) -> Vec<Self> {
        let own = owner.inventory_key();
        objects.iter().filter(|object| object.key() != own).filter_map(|object| Self::decode(object).ok()).collect()
    }

    /// The objects that it has in the given standing. One that is leaving has given them all up.
    pub fn with_standing(&self, standing: Standing) -> impl Iterator<Item = &ObjectId> {
        let entries = self.objects.iter().filter(|_| self.leaving_since.is_none());
        entries.filter(move |entry| entry.standing == standing).map(|entry| &entry.id)
    }

    /// Creates it, or replaces the version that was `seen`. Returns it as [`all`] would.
    pub async fn write(&self, member: &Client, seen: Option<&Object>) -> Result<Object, ApiError> {
        let (kind, key) = (Kind::of::<Secret>(), self.owner.inventory_key());
        let has_claims = self.with_standing(Standing::Claimed).next().is_some();
        let mut secret = json!({
            "metadata": {
                "name": key.name,
                "labels": {INVENTORY_OF: self.owner.hub()},
                "annotations": {marks::FORMAT: FORMAT, OWNER: self.owner, CLAIMS: has_claims.to_string()},
            },
            "type": SECRET_TYPE,
            "data": {DATA_KEY: BASE64_STANDARD.encode(pack(json!(self).to_string().as_bytes()))},
        });
        let written: Value = match seen {
            None => member.create(&kind, NAMESPACE, &secret).await?,
            Some(seen) => {
                secret["metadata"]["resourceVersion"] = seen.metadata.resource_version.as_str().into();
                member.replace(&kind, &key, &secret).await?
            }
        };
        PACKED.object(&written)
    }
}
