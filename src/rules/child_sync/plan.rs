//! Whose child an object is, and what becomes of it. Every delete that a ChildSync makes is decided here.

use std::sync::Arc;

use super::{
    Rule,
    marks::{self, Origin, Place, Placed, Reference},
};
use crate::api::{
    Key, Metadata, Object,
    child_sync::{Location, Orphans},
};

/// An object that counts as a parent's child.
#[derive(Clone, Debug)]
pub struct Found {
    pub place: Place,
    pub object: Arc<Object>,
    pub origin: Option<Origin>,
}

impl Found {
    pub fn new(member: &str, object: Arc<Object>) -> Self {
        Self { place: Place::new(member, object.key()), origin: Origin::of(&object.metadata), object }
    }

    pub fn metadata(&self) -> &Metadata {
        &self.object.metadata
    }

    /// Its origin, unless it is a copy of the object that we wrote that on.
    fn own_origin(&self) -> Option<&Origin> {
        self.origin.as_ref().filter(|origin| origin.place == self.place)
    }

    /// It was left on purpose. A parent may adopt it, and nothing else touches it.
    pub fn is_left(&self) -> bool {
        self.origin.as_ref().is_some_and(|origin| origin.sync_uid.is_empty())
    }

    /// Whether it can be the child that belongs at `target`.
    fn serves(&self, target: &Place) -> bool {
        let is_beside = self.place.member == target.member && self.place.namespace == target.namespace;
        let has_own_name = self.origin.is_none() || self.own_origin().is_some_and(|origin| origin.adopted);
        self.place == *target || (is_beside && has_own_name)
    }
}

/// The child among those found: the one that we already keep, else the one with the right name, else the oldest.
pub fn current<'a>(found: &'a [Found], target: &Place) -> Option<&'a Found> {
    found.iter().filter(|found| found.serves(target)).min_by_key(|found| {
        (found.own_origin().is_none(), found.place != *target, found.metadata().creation_timestamp, &found.place)
    })
}

/// What is known of a parent that no longer holds its children with a finalizer.
pub struct Departed<'a> {
    /// The object under the parent's name, if there is one.
    pub live: Option<&'a Metadata>,
    /// The identity of its cluster.
    pub cluster: Option<&'a str>,
    /// Whether the child's own parent was released to keep it (`true`) or to delete it (`false`).
    pub released_to_keep: Option<bool>,
    /// Whether the child's own parent vanished just after it got the finalizer.
    pub has_slipped: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Ignore,
    Leave,
    Delete,
    Report,
    /// Report, and delete after the grace period.
    Sweep,
}

impl Rule {
    /// The parent that an object's marks name, if they are this ChildSync's.
    pub fn parent_of(&self, child: &Metadata) -> Option<Place> {
        let named = Reference::of(child).filter(|named| self.spec.parent.is_kind(&named.api_version, &named.kind))?;
        let member = match self.spec.parent.location {
            Location::Hub => ["", &self.hub].contains(&named.cluster_name.as_str()).then_some(""),
            Location::Members => Some(named.cluster_name.as_str()).filter(|name| !name.is_empty()),
        };
        let parent = Place::new(member?, Key::new(named.namespace, named.name));
        (self.spec.parent.covers(&parent.namespace) && !self.is_anothers(child)).then_some(parent)
    }

    fn is_anothers(&self, child: &Metadata) -> bool {
        match child.annotation(marks::ORIGIN) {
            Some(_) => Origin::of(child).is_none_or(|origin| origin.hub != self.hub || origin.sync != self.name),
            None => child.label(marks::SYNC).is_some_and(|sync| sync != self.name),
        }
    }

    /// Whether an object under the name that the child has or had is the child, even if it has lost some marks.
    pub fn recognises(&self, at: &Place, parent_uid: &str, object: &Metadata) -> bool {
        let has_labels =
            object.label(marks::SYNC) == Some(&self.name) && object.label(marks::PARENT_UID) == Some(parent_uid);
        match Reference::of(object) {
            Some(_) => self.parent_of(object).as_ref() == Some(at),
            None => has_labels && !self.is_anothers(object),
        }
    }

    /// Whether an object that the custom selector found may be taken as the child.
    pub fn may_adopt(&self, at: &Place, parent_uid: &str, object: &Metadata) -> bool {
        let is_unclaimed = object.annotation(marks::REFERENCE).is_none() && !self.is_anothers(object);
        object.uid != parent_uid && (is_unclaimed || self.recognises(at, parent_uid, object))
    }

    pub fn made(&self, child: &Found) -> bool {
        child.own_origin().is_some_and(|origin| origin.sync_uid == self.uid)
    }

    /// Whether we put this child where its parent no longer wants it. Any other extra child is a duplicate.
    pub fn is_superseded(&self, child: &Found, target: &Place, recorded: &[Placed]) -> bool {
        let is_near = |placed: &Placed| placed.place != *target && child.serves(&placed.place);
        let is_recorded = child.own_origin().is_some() && !child.is_left() && recorded.iter().any(is_near);
        !child.serves(target) && (self.made(child) || is_recorded)
    }

    pub fn fate(&self, child: &Found, parent: &Departed<'_>) -> Fate {
        let is_own_parent = |live: &Metadata| child.metadata().label(marks::PARENT_UID) == Some(&live.uid);
        // A rebuilt hub has another ChildSync. A rebuilt member shows only in its identity.
        let would_show_rebuild = parent.cluster.is_some() || self.spec.parent.location == Location::Hub;
        let is_same_cluster = would_show_rebuild
            && child.origin.as_ref().is_some_and(|it| it.parent_cluster.as_deref() == parent.cluster);
        let sweeps = self.spec.orphans == Orphans::Delete && self.made(child) && is_same_cluster;
        match (parent.released_to_keep, parent.live) {
            _ if child.is_left() || child.metadata().is_deleting() => Fate::Ignore,
            (Some(true), _) => Fate::Leave,
            (Some(false), _) => Fate::Delete,
            (None, Some(live)) if is_own_parent(live) && marks::keeps_children(live) => Fate::Leave,
            // It left the selector and lost the finalizer in one write.
            (None, Some(live)) if is_own_parent(live) && !live.is_deleting() && self.made(child) => Fate::Delete,
            (None, _) if parent.has_slipped && is_same_cluster => Fate::Delete,
            (None, None) if sweeps => Fate::Sweep,
            (None, _) => Fate::Report,
        }
    }
}
