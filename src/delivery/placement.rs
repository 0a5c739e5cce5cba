//! Finds where a revision's objects go in one member, and writes one of them there.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet, hash_map::Entry},
    sync::Arc,
};

use serde::de::IgnoredAny;
use serde_json::Value;

use super::{
    inventory::{ObjectId, Owner},
    live::{self, Live},
};
use crate::{
    api::Kind,
    apply::{ApplyError, Past, converge, ownership::Ownership, set_managed_fields},
    runtime::{ApiError, Client},
    sources::RenderedObject,
};

/// How API servers word a refusal to change a field.
const IMMUTABLE: [&str; 6] =
    ["immutable", "may not change", "cannot change", "updates to", "may not be changed", "cannot be changed"];

/// An object with its address in one member.
pub struct Placed {
    pub item: Arc<RenderedObject>,
    pub id: ObjectId,
    pub kind: Arc<Kind>,
    /// False for a kind that only a CRD in the same revision will bring.
    pub is_served: bool,
}

#[derive(Default)]
pub struct Placement {
    /// In the revision's order. Of an object that is named twice, the last counts.
    pub placed: Vec<Placed>,
    /// The objects that have no address, each with its origin and cause.
    pub faults: Vec<String>,
}

/// Fails only if the member as a whole seems to be at fault.
pub async fn place(
    member: &Client,
    items: &[Arc<RenderedObject>],
    default_namespace: Option<&str>,
) -> Result<Placement, ApiError> {
    let (mut placement, mut kinds) = (Placement::default(), HashMap::new());
    for item in items {
        let object = &item.desired;
        let name = (object.api_version.as_str(), object.kind.as_str());
        if let Entry::Vacant(unknown) = kinds.entry(name) {
            let found = match member.discover(name.0, name.1).await {
                Ok(kind) => Ok((Arc::new(kind), true)),
                Err(error) if error.suggests_outage() => return Err(error),
                Err(error) if error.is_unknown_kind() => {
                    defined_in(items, item).map(|kind| (Arc::new(kind), false)).ok_or(error)
                }
                Err(error) => Err(error),
            };
            unknown.insert(found);
        }
        let placed = kinds[&name].clone().map_err(ApplyError::Api).and_then(|(kind, is_served)| {
            let id = ObjectId::of(object, kind.namespaced, default_namespace);
            let lacks_namespace = kind.namespaced && id.namespace.is_empty();
            if lacks_namespace {
                Err(ApplyError::NoNamespace)
            } else {
                Ok(Placed { item: item.clone(), id, kind, is_served })
            }
        });
        match placed {
            Ok(placed) => placement.placed.push(placed),
            Err(error) => {
                let fix = if error == ApplyError::NoNamespace { ", or spec.defaultNamespace" } else { "" };
                placement.faults.push(format!("{}: {object}: {error}{fix}", item.origin.source));
            }
        }
    }
    let mut seen = HashSet::new();
    placement.placed.reverse();
    placement.placed.retain(|placed| seen.insert(placed.id.clone()));
    placement.placed.reverse();
    Ok(placement)
}

fn defined_in(items: &[Arc<RenderedObject>], RenderedObject { desired: object, .. }: &RenderedObject) -> Option<Kind> {
    let crd = items.iter().find(|item| item.desired.defines() == Some((object.group(), &object.kind)))?;
    let spec = &crd.desired.body()["spec"];
    Some(Kind {
        api_version: object.api_version.clone(),
        kind: object.kind.clone(),
        plural: spec["names"]["plural"].as_str()?.into(),
        namespaced: spec["scope"] == "Namespaced",
    })
}

/// Whether fields that a set, or a create of ours, wrote must be taken over before an apply can drop them.
pub fn needs_adoption(live: &Value, hub: &str) -> bool {
    Ownership::of(live, &live::field_manager(hub)).inherited(hub, live).is_some()
}

/// What came of a write that the server understood.
pub enum Written {
    /// The object as it is now.
    Applied(Value),
    /// The named fields cannot change, and the object was left alone.
    Immutable(String),
    /// It was deleted in order to be created again, and has not gone yet.
    Terminating,
}

/// Who writes, and what they may do.
pub struct Writer<'a> {
    /// With the hub's [`live::field_manager`].
    pub member: &'a Client,
    pub owner: &'a Owner,
    /// Whether a Namespace, CRD or volume claim may be deleted to be created again.
    pub approved: bool,
}

impl Placed {
    /// What is sent: the manifest at its address, with our marks.
    pub fn body(&self, owner: &Owner) -> Value {
        let mut body = Cow::into_owned(self.item.desired.body_for(&self.kind));
        if self.kind.namespaced {
            body["metadata"]["namespace"] = self.id.namespace.as_str().into();
        }
        live::mark(&mut body, owner);
        body
    }

    /// The object's source and name, for messages.
    pub fn describe(&self, what: impl std::fmt::Display) -> String {
        format!("{}: {}: {what}", self.item.origin.source, self.id)
    }
}

impl Writer<'_> {
    /// Applies an object. With `adopts`, first takes over the fields that a set, or a create of ours, wrote.
    pub async fn write(&self, placed: &Placed, adopts: bool) -> Result<Written, ApiError> {
        let (kind, key, body) = (&*placed.kind, &placed.id.key(), &placed.body(self.owner));
        if adopts
            && let Some(live) = self.member.get::<Value>(kind, key).await?
            && let Some(entries) = Ownership::of(&live, self.member.field_manager()).inherited(self.owner.hub(), &live)
        {
            set_managed_fields(self.member, kind, key, &live, &entries).await?;
        }
        let refusal = match converge(self.member, kind, key, body, Past::None).await {
            Ok(object) => return Ok(Written::Applied(object)),
            Err(refusal) => refusal,
        };
        let Some(fields) = immutable_fields(&refusal) else { return Err(refusal) };
        if !placed.item.may_recreate() || (placed.id.is_precious() && !self.approved) {
            return Ok(Written::Immutable(fields));
        }
        let is_ours = |live: &Live| live.is_marked_by(self.owner) && !live.marks.suspended;
        let Some(live) = Live::read(self.member, kind, key).await?.filter(is_ours) else {
            return Ok(Written::Immutable(fields));
        };
        // Validation comes before the check for the name, so this shows whether the replacement would be accepted.
        match self.member.dry_run().create::<IgnoredAny>(kind, &key.namespace, body).await {
            Err(error) if !error.is_name_taken() => return Err(error),
            _ => self.member.delete(kind, &live.metadata).await?,
        }
        tracing::info!(delivery = %self.owner, object = %placed.id, "deleted, to create it again");
        if Live::read(self.member, kind, key).await?.is_some() {
            return Ok(Written::Terminating);
        }
        converge(self.member, kind, key, body, Past::None).await.map(Written::Applied)
    }
}

/// The fields that a refusal says cannot change, if that is what it says.
pub fn immutable_fields(refusal: &ApiError) -> Option<String> {
    let status = refusal.status().filter(|status| status.code == 422)?;
    // The rule comes after the value, which may hold any words.
    let is_immutable = |message: &str| {
        let rule = message.rsplit_once(": ").map_or(message, |(_, rule)| rule);
        IMMUTABLE
            .iter()
            .any(|words| rule.contains(words) || (message.starts_with("Forbidden") && message.contains(words)))
    };
    let causes = status.details.causes.iter().filter(|cause| is_immutable(&cause.message));
    let fields: Vec<&str> = causes.map(|cause| cause.field.as_str()).collect();
    (!fields.is_empty()).then(|| fields.join(", "))
}
