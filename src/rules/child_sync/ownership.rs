//! Decides from an object's labels and annotations whose child it is.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::{
    marks::{self, ObjectRef, Origin, Reference},
    rule::Rule,
};
use crate::api::{
    Key, Metadata, Object,
    child_sync::{ClusterRef, Location},
};

/// An existing object of the child kind.
#[derive(Clone, Debug)]
pub struct Child {
    pub id: ObjectRef,
    pub object: Arc<Object>,
    pub origin: Option<Origin>,
    /// The fields that our field manager owns, in the form of `managedFields`.
    pub owned_fields: Map<String, Value>,
}

impl Child {
    pub fn new(cluster: &ClusterRef, object: Object, owned_fields: Map<String, Value>) -> Self {
        Self {
            id: ObjectRef::new(cluster.clone(), object.key()),
            origin: Origin::of(&object.metadata),
            object: Arc::new(object),
            owned_fields,
        }
    }

    pub fn metadata(&self) -> &Metadata {
        &self.object.metadata
    }

    /// Its origin annotation, unless that was copied from another object.
    pub fn own_origin(&self) -> Option<&Origin> {
        self.origin.as_ref().filter(|origin| origin.child == self.id)
    }

    /// Whether this very ChildSync object created or adopted it. An earlier one of the same name does not count.
    pub fn is_written_by(&self, rule: &Rule) -> bool {
        self.own_origin().is_some_and(|origin| origin.sync_uid.as_ref() == Some(&rule.uid))
    }

    /// Whether it was kept on purpose when its parent went. A new parent may adopt it, and nothing else touches it.
    pub fn is_detached(&self) -> bool {
        self.origin.as_ref().is_some_and(|origin| origin.sync_uid.is_none())
    }

    /// Whether it can be the child that belongs at `target`: it is there, or is adopted in the same namespace.
    pub fn satisfies(&self, target: &ObjectRef) -> bool {
        let is_in_namespace = self.id.cluster == target.cluster && self.id.namespace == target.namespace;
        let keeps_own_name = self.origin.is_none() || self.own_origin().is_some_and(|origin| origin.adopted);
        self.id == *target || (is_in_namespace && keeps_own_name)
    }
}

/// The parent that an object's marks name, if they are this ChildSync's.
pub fn parent_of(rule: &Rule, child: &Metadata) -> Option<ObjectRef> {
    let named = Reference::of(child).filter(|named| rule.spec.parent.is_kind(&named.api_version, &named.kind))?;
    let cluster = match rule.spec.parent.location {
        Location::Hub => named.is_on_hub(&rule.hub).then_some(ClusterRef::Hub)?,
        Location::Members => ClusterRef::Member(named.cluster_name?),
    };
    let parent = ObjectRef::new(cluster, Key::new(named.namespace, named.name));
    (rule.spec.parent.covers(&parent.namespace) && !belongs_to_another_sync(rule, child)).then_some(parent)
}

fn belongs_to_another_sync(rule: &Rule, child: &Metadata) -> bool {
    match child.annotation(marks::ORIGIN) {
        Some(_) => Origin::of(child).is_none_or(|origin| origin.hub != rule.hub || origin.sync != rule.name),
        None => child.label(marks::SYNC).is_some_and(|sync| sync != rule.name),
    }
}

/// Whether an object under a present or past name of the child is that child. It may have lost some of its marks.
pub fn is_child_of(rule: &Rule, parent: &ObjectRef, parent_uid: &str, object: &Metadata) -> bool {
    let has_labels =
        object.label(marks::SYNC) == Some(&rule.name) && object.label(marks::PARENT_UID) == Some(parent_uid);
    match Reference::of(object) {
        Some(_) => parent_of(rule, object).as_ref() == Some(parent),
        None => has_labels && !belongs_to_another_sync(rule, object),
    }
}

/// Whether an object that `spec.child.selector` found may be taken as the parent's child.
pub fn may_adopt(rule: &Rule, parent: &ObjectRef, parent_uid: &str, object: &Metadata) -> bool {
    let is_unclaimed = object.annotation(marks::REFERENCE).is_none() && !belongs_to_another_sync(rule, object);
    object.uid != parent_uid && (is_unclaimed || is_child_of(rule, parent, parent_uid, object))
}
