//! What a ChildSync stores on parents and children. Names and values are a stored format.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::json;

pub use crate::api::marks::{KEEP_CHILDREN, ORIGIN, PARENT_UID, REFERENCE, SYNC};
use crate::api::{
    Key, Metadata, capi,
    marks::{CHILDREN_FINALIZER_PREFIX, PLACEMENT_PREFIX},
};

/// The finalizer of an orphan-style deletion, which the garbage collector soon takes off.
pub const ORPHAN_FINALIZER: &str = "orphan";
pub const VERSION: u32 = 1;

/// Bounds the calls that a forged placement can cause.
const PLACES_LIMIT: usize = 16;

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

/// Where an object is. An empty member is the hub.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub member: String,
    pub namespace: String,
    pub name: String,
}

impl Place {
    pub fn new(member: &str, key: Key) -> Self {
        Self { member: member.into(), namespace: key.namespace, name: key.name }
    }

    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}", self.key(), cluster_name(&self.member))
    }
}

/// A cluster as messages name it.
pub fn cluster_name(member: &str) -> String {
    if member.is_empty() { "the hub".into() } else { format!("member {member}") }
}

/// A child's parent, with multicluster-controller's keys in its order.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Reference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub controller: bool,
    pub block_owner_deletion: bool,
    pub cluster_name: String,
    pub namespace: String,
}

impl Reference {
    pub fn of(child: &Metadata) -> Option<Self> {
        serde_json::from_str(child.annotation(REFERENCE)?).ok()
    }
}

/// Who put a child where. A copy of a child names another place than its own, and so is known for a copy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Origin {
    pub version: u32,
    pub hub: String,
    pub sync: String,
    /// Empty once the child has been left on purpose.
    pub sync_uid: String,
    /// The identity of the parent's cluster.
    pub parent_cluster: Option<String>,
    pub place: Place,
    /// It was found under a name of its own, which it keeps.
    pub adopted: bool,
    /// `<hub>/<sync>` of each ChildSync that led to the parent.
    pub via: Vec<String>,
    /// Of the content last written.
    pub hash: String,
}

impl Origin {
    pub fn of(child: &Metadata) -> Option<Self> {
        serde_json::from_str(child.annotation(ORIGIN)?).ok().filter(|origin: &Self| origin.version == VERSION)
    }
}

/// A place where a parent's child may be, with its cluster's identity at the time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Placed {
    #[serde(flatten)]
    pub place: Place,
    pub identity: Option<String>,
}

/// Where to look for a parent's children. Whoever writes the parent can write this, so it proves nothing.
pub fn placement(parent: &Metadata, sync: &str) -> Option<Vec<Placed>> {
    #[derive(Deserialize)]
    struct Stored {
        version: u32,
        places: Vec<Placed>,
    }
    let Stored { version, mut places } = serde_json::from_str(parent.annotation(&placement_key(sync))?).ok()?;
    places.drain(..places.len().saturating_sub(PLACES_LIMIT));
    (version == VERSION).then_some(places)
}

pub fn placement_text(places: &[Placed]) -> String {
    json!({"version": VERSION, "places": places}).to_string()
}

/// Compact JSON with the fields in their declared order.
pub fn to_text(mark: &impl Serialize) -> String {
    serde_json::to_string(mark).unwrap_or_default()
}
