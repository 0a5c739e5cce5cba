//! The label and annotation that mark a delivered object, and the few fields that a watch caches to detect drift.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};
use smol_str::SmolStr;

use super::inventory::Owner;
use crate::{
    api::{
        Key, Kind, Metadata, Object,
        delivery::{DELIVERED_BY, INVENTORY_IN, KEEP, OWNER, SUSPEND},
        head::Head,
    },
    apply::{drift::owned_fields_digest, ownership::Writers},
    rules::{helm, selector::Selector},
    runtime::{
        ApiError, Change, Client, WatchSpec,
        watch::{Detail, Reducer},
    },
};

/// All of a hub's Deliveries share one field manager. When an object moves to another Delivery, that Delivery's apply
/// therefore removes the fields that only the earlier one named.
pub fn field_manager(hub: &str) -> String {
    format!("hubtender/{hub}/delivery")
}

/// Adds our marks to a manifest: the label that names the hub, and the annotation that names the Delivery.
pub fn mark(body: &mut Value, owner: &Owner) {
    for (map, key, value) in [("labels", DELIVERED_BY, owner.hub().into()), ("annotations", OWNER, json!(owner))] {
        match body.get_mut("metadata").and_then(|metadata| metadata.get_mut(map)).and_then(Value::as_object_mut) {
            Some(entries) => _ = entries.insert(key.into(), value),
            None => json_patch::merge(body, &json!({"metadata": {map: {key: value}}})),
        }
    }
}

/// A hub's delivered objects of one kind, for a watch. [`LiveObject::of_reduced`] reads them.
pub fn delivered(kind: &Kind, hub: &str) -> WatchSpec {
    let labels = Selector::with_label(DELIVERED_BY, hub);
    WatchSpec { labels, detail: Detail::Reduced(&MARKS), ..WatchSpec::all(kind.clone()) }
}

static MARKS: Reducer = Reducer {
    name: "marks",
    needs_body: false,
    is_packed: true,
    reduce: |object| LiveObject::of_text(object).ok().map(|it| Object::reduced(it.metadata, &it.marks)),
};

/// Whether a change in a watch of [`delivered`] can only be our own apply, whose reply has told us all that it does.
pub fn is_echo(change: &Change) -> bool {
    #[derive(Deserialize)]
    struct OnlyWriters {
        w: Writers,
    }
    let Some((old, new)) = change.old.as_ref().zip(change.new.as_ref()) else { return false };
    old.body() == new.body()
        && old.metadata.uid == new.metadata.uid
        && !new.metadata.is_deleting()
        && new.decode().is_ok_and(|OnlyWriters { w }| w == Writers::Us)
}

/// What is cached of a delivered object, besides its identity.
///
/// The serialised names are short because a fleet's watches hold one of these for each object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Marks {
    /// The Delivery that the object names. `None` unless it has both our label and our annotation.
    #[serde(rename = "o")]
    pub owner: Option<Owner>,
    #[serde(rename = "i", skip_serializing_if = "Option::is_none")]
    pub inventory_namespace: Option<String>,
    /// A digest of the fields that we own.
    #[serde(rename = "f")]
    pub fields: SmolStr,
    #[serde(rename = "w")]
    pub writers: Writers,
    /// We own every field that its manifest claims, so another digest is no drift. A watch cannot tell.
    #[serde(skip)]
    pub has_lost_nothing: bool,
    #[serde(rename = "s", skip_serializing_if = "std::ops::Not::not")]
    pub suspended: bool,
    #[serde(rename = "k", skip_serializing_if = "std::ops::Not::not")]
    pub keep: bool,
    #[serde(rename = "h", skip_serializing_if = "std::ops::Not::not")]
    pub helm_keep: bool,
}

impl Marks {
    fn of(object: &Head<'_>) -> Self {
        let hub = object.label(DELIVERED_BY).unwrap_or_default();
        let manager = field_manager(hub);
        Self {
            owner: object.annotation(OWNER).map(Owner::from_mark).filter(|owner| owner.hub() == hub),
            inventory_namespace: object.annotation(INVENTORY_IN).map(Into::into),
            fields: owned_fields_digest(&object.managed_fields, &manager),
            writers: Writers::of(&object.managed_fields, &manager),
            has_lost_nothing: false,
            suspended: object.annotation(SUSPEND) == Some("true"),
            keep: object.annotation(KEEP) == Some("true"),
            helm_keep: object.annotation(helm::RESOURCE_POLICY).is_some_and(helm::is_keep),
        }
    }
}

/// An object in a member.
#[derive(Clone, Debug, Default)]
pub struct LiveObject {
    /// Only its key, UID, version and deletion time.
    pub metadata: Metadata,
    pub marks: Marks,
}

impl LiveObject {
    pub fn of(object: &Value) -> Result<Self, ApiError> {
        let metadata = BTreeMap::from([("metadata", &object["metadata"])]);
        Self::of_text(&serde_json::to_string(&metadata).map_err(|_| ApiError::Undecodable)?)
    }

    pub fn of_text(object: &str) -> Result<Self, ApiError> {
        let head = Head::of(object).ok_or(ApiError::Undecodable)?;
        Ok(Self { marks: Marks::of(&head), metadata: head.into_metadata() })
    }

    pub fn of_reduced(object: &Object) -> Self {
        Self { metadata: object.metadata.clone(), marks: object.decode().unwrap_or_default() }
    }

    /// `None` means that the server knows the kind and has no such object.
    pub async fn read(member: &Client, kind: &Kind, key: &Key) -> Result<Option<Self>, ApiError> {
        member.get::<Box<RawValue>>(kind, key).await?.map(|object| Self::of_text(object.get())).transpose()
    }

    /// Whether new content that was planned for this version may be written over a `later` one.
    pub fn has_same_standing_as(&self, later: &Self) -> bool {
        fn standing(LiveObject { metadata, marks }: &LiveObject) -> impl PartialEq {
            (&metadata.uid, metadata.is_deleting(), &marks.owner, &marks.inventory_namespace, marks.suspended)
        }
        standing(self) == standing(later)
    }

    /// Whether this hub's Deliveries have written all of it but the status.
    pub fn is_written_only_by(&self, hub: &str) -> bool {
        self.marks.writers != Writers::Others && self.marks.owner.as_ref().is_some_and(|owner| owner.hub() == hub)
    }

    pub fn is_marked_by_another(&self, owner: &Owner) -> bool {
        self.marks.owner.as_ref().is_some_and(|marked| marked != owner)
    }

    pub fn is_marked_by(&self, owner: &Owner) -> bool {
        self.marks.owner.as_ref() == Some(owner)
    }
}
