//! The finalizers, labels and annotations that a ChildSync stores on parents and children. All are a stored format.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::json;

pub use crate::api::marks::{KEEP_CHILDREN, ORIGIN, PARENT_UID, REFERENCE, SYNC};
use crate::api::{
    Key, Metadata, capi,
    child_sync::{ClusterRef, empty_as_none},
    marks::{CHILDREN_FINALIZER_PREFIX, PLACEMENT_PREFIX},
};

/// The finalizer that `--cascade=orphan` adds. The garbage collector soon removes it.
pub const ORPHAN_FINALIZER: &str = "orphan";
pub const VERSION: u32 = 1;

/// Bounds the calls that a forged placement annotation can cause.
const PLACEMENTS_LIMIT: usize = 16;

pub fn finalizer(sync: &str) -> String {
    format!("{CHILDREN_FINALIZER_PREFIX}{sync}")
}

pub fn placement_key(sync: &str) -> String {
    format!("{PLACEMENT_PREFIX}{sync}")
}

/// Whether a label or annotation is one that is never copied between parent and child.
pub fn is_reserved(key: &str) -> bool {
    [SYNC, PARENT_UID, REFERENCE, ORIGIN, KEEP_CHILDREN, capi::DELETE_FOR_MOVE].contains(&key)
        || key.starts_with(PLACEMENT_PREFIX)
}

/// Whether the children stay when this parent goes.
pub fn keeps_children(parent: &Metadata) -> bool {
    capi::is_moving(parent)
        || parent.has_finalizer(ORPHAN_FINALIZER)
        || parent.annotation(KEEP_CHILDREN) == Some("true")
}

/// Identifies a parent or a child across clusters.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ObjectRef {
    #[serde(rename = "member")]
    pub cluster: ClusterRef,
    pub namespace: String,
    pub name: String,
}

impl ObjectRef {
    pub fn new(cluster: ClusterRef, key: Key) -> Self {
        Self { cluster, namespace: key.namespace, name: key.name }
    }

    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}", self.key(), self.cluster)
    }
}

/// A child's reference to its parent. The keys and their order are multicluster-controller's.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Reference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub controller: bool,
    pub block_owner_deletion: bool,
    /// The name of the parent's Member, or of the hub. Other tools may leave it out for the hub.
    #[serde(with = "empty_as_none")]
    pub cluster_name: Option<String>,
    pub namespace: String,
}

impl Reference {
    pub fn of(child: &Metadata) -> Option<Self> {
        serde_json::from_str(child.annotation(REFERENCE)?).ok()
    }

    /// Whether the parent is on the hub that has this name.
    pub fn is_on_hub(&self, hub: &str) -> bool {
        self.cluster_name.as_ref().is_none_or(|name| name == hub)
    }
}

/// Records which ChildSync wrote a child, where, and with what content.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Origin {
    pub version: u32,
    pub hub: String,
    pub sync: String,
    /// `None` once the child is detached, that is, kept on purpose after its parent went.
    #[serde(with = "empty_as_none")]
    pub sync_uid: Option<String>,
    /// The identity of the parent's cluster.
    pub parent_cluster: Option<String>,
    /// The object that this was written on. A copy of the child still names the original here.
    #[serde(rename = "place")]
    pub child: ObjectRef,
    /// The child was adopted under another name than the template's, and keeps that name.
    pub adopted: bool,
    /// `<hub>/<sync>` of each ChildSync that led to the parent.
    pub via: Vec<String>,
    /// The digest of the manifest last written. `None` for a child that was adopted and never updated.
    #[serde(with = "empty_as_none")]
    pub hash: Option<String>,
}

impl Origin {
    pub fn of(child: &Metadata) -> Option<Self> {
        serde_json::from_str(child.annotation(ORIGIN)?).ok().filter(|origin: &Self| origin.version == VERSION)
    }
}

/// A parent's record of where a child of its may be.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    #[serde(flatten)]
    pub child: ObjectRef,
    /// The identity of the child's cluster when this was recorded.
    pub identity: Option<String>,
}

/// Where to look for a parent's children. Anyone who can write the parent can write this, so it proves no ownership.
pub fn placements(parent: &Metadata, sync: &str) -> Option<Vec<Placement>> {
    #[derive(Deserialize)]
    struct Stored {
        version: u32,
        places: Vec<Placement>,
    }
    let Stored { version, mut places } = serde_json::from_str(parent.annotation(&placement_key(sync))?).ok()?;
    places.drain(..places.len().saturating_sub(PLACEMENTS_LIMIT));
    (version == VERSION).then_some(places)
}

/// The value of the annotation that [`placements`] reads.
pub fn placements_text(placements: &[Placement]) -> String {
    json!({"version": VERSION, "places": placements}).to_string()
}

/// Compact JSON with the fields in their declared order.
pub fn to_text(mark: &impl Serialize) -> String {
    serde_json::to_string(mark).unwrap_or_default()
}
