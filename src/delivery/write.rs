//! Writes one of a Delivery's objects to a member, and recreates it if an immutable field changed and that is allowed.

use serde_json::Value;

use super::{inventory::Owner, live::LiveObject, resolve::ResolvedObject};
use crate::{
    api::Metadata,
    apply::{
        EarlierWriter,
        allocation::{self, Allocated},
        converge, converge_ignoring, filled,
        recreate::{self, Deletion, Obstacle, Refusal},
    },
    runtime::{ApiError, Client, ConditionalApply},
    sources::PreparedUpdate,
};

/// The result of a write that did not fail.
pub enum Written {
    /// The object as it is now.
    Applied(Value),
    Blocked(Blocked),
    /// It was deleted in order to be created again, and has not gone yet.
    Terminating,
}

/// Why an object was left alone, when only a delete would let the write through.
pub enum Blocked {
    /// These fields cannot change, and the object may not be recreated.
    Immutable(String, Obstacle),
    Allocated(Allocated),
    /// Nothing but another of this Delivery's objects is in the way.
    AllocatedToOurs(Allocated),
}

/// Writes objects for one Delivery.
pub struct Writer<'a> {
    /// A client with the hub's field manager for Deliveries.
    pub member: &'a Client,
    pub owner: &'a Owner,
    /// Whether a Namespace, CRD or volume claim may be deleted to be created again.
    pub approved: bool,
}

impl Writer<'_> {
    /// Applies an object. With `adopts`, first takes over the fields of whoever installed it.
    pub async fn write(&self, object: &ResolvedObject, adopts: bool) -> Result<Written, ApiError> {
        let kind = &*object.kind;
        let key = &object.id.key();
        let body = &object.body(self.owner);
        if object.rendered.is_applied_once() {
            return Box::pin(self.create(object, body)).await.map(Written::Applied);
        }
        let earlier = if adopts { EarlierWriter::Anyone } else { EarlierWriter::None };
        let refusal = match converge_ignoring(self.member, kind, key, body, &object.ignored, earlier).await {
            Ok(applied) => return Ok(Written::Applied(applied)),
            Err(refusal) => refusal,
        };
        let fields = match Refusal::of(self.member, key, body, refusal, object.rendered.desired.confidential).await? {
            Refusal::Immutable(fields) => fields,
            Refusal::Allocated(allocated) => {
                return Box::pin(self.blocked_by(object, body, allocated)).await.map(Written::Blocked);
            }
        };
        let objection = |live: &Value| self.objection(object, live);
        Ok(match Box::pin(recreate::delete(self.member, kind, key, body, objection)).await? {
            Deletion::Done => Written::Applied(converge(self.member, kind, key, body, EarlierWriter::None).await?),
            Deletion::Terminating => Written::Terminating,
            Deletion::Refused(obstacle) => Written::Blocked(Blocked::Immutable(fields, obstacle)),
            Deletion::Pointless(allocated) => Written::Blocked(Blocked::Allocated(allocated)),
        })
    }

    /// Applies an object that [is simply outdated](super::plan::is_simply_outdated), unless it has changed or gone since
    /// it was `seen`. Returns the JSON of the result.
    pub async fn write_if_unchanged(&self, object: &ResolvedObject, seen: &Metadata) -> Result<String, ApiError> {
        let prepare = || {
            Box::new(PreparedUpdate {
                owner: self.owner.as_str().into(),
                namespace: object.id.namespace.as_str().into(),
                inventory_namespace: object.inventory_namespace.clone(),
                apply: ConditionalApply::of(filled::for_create(&object.body(self.owner)).into_owned()),
            })
        };
        let send = |update: &PreparedUpdate| {
            self.member.apply_if_unchanged(&object.kind, &object.id.key(), &update.apply, seen)
        };
        let first = object.rendered.update.get_or_init(prepare);
        let fits = first.owner == self.owner.as_str()
            && first.namespace == object.id.namespace
            && first.inventory_namespace == object.inventory_namespace;
        let applying = if fits { send(first) } else { send(&prepare()) };
        applying.await
    }

    /// Unlike an apply, it cannot overwrite an object that has appeared since it was read.
    async fn create(&self, object: &ResolvedObject, body: &Value) -> Result<Value, ApiError> {
        match self.member.create(&object.kind, &object.id.namespace, &filled::for_create(body)).await {
            Err(error) if error.is_name_taken() => object.read(self.member).await?.ok_or(error),
            created => created,
        }
    }

    /// Finds out whether pruning the holder would let the object through.
    async fn blocked_by(
        &self,
        object: &ResolvedObject,
        body: &Value,
        allocated: Allocated,
    ) -> Result<Blocked, ApiError> {
        let holder = self.member.get::<Value>(&object.kind, &allocated.holder).await?;
        let Some(holder) = holder.filter(|it| LiveObject::of(it).is_ok_and(|it| it.is_marked_by(self.owner))) else {
            return Ok(Blocked::Allocated(allocated));
        };
        if let Some(another) = allocation::holder_besides(self.member, &object.id.key(), body, &holder).await? {
            return Ok(Blocked::Allocated(another));
        }
        recreate::check_replacement(self.member, &object.kind, body, &holder).await?;
        Ok(Blocked::AllocatedToOurs(allocated))
    }

    /// Why this Delivery may not delete `live` to create it again.
    fn objection(&self, object: &ResolvedObject, live: &Value) -> Option<Obstacle> {
        if !LiveObject::of(live).is_ok_and(|live| live.is_marked_by(self.owner)) {
            return Some(Obstacle::NotOurs);
        }
        (object.id.holds_other_data() && !self.approved).then_some(Obstacle::HoldsData)
    }
}
