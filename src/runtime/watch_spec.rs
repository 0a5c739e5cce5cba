//! Which objects a list or a watch covers, and how much of each it stores.

use std::fmt::Write;

use serde_json::{Value, json, value::RawValue};

use super::{
    error::ApiError,
    paths::{collection_path, escape},
};
use crate::{
    api::{CustomKind, Key, Kind, Metadata, Object, non_empty},
    rules::selector::Selector,
};

/// Which objects to list or watch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WatchSpec {
    pub kind: Kind,
    /// `None` for all namespaces.
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub labels: Selector,
    /// Only the Events about the object with this UID.
    pub about: Option<String>,
    pub detail: Detail,
}

/// How much of each object a watch stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Detail {
    Whole,
    Metadata,
    /// The metadata without its maps and lists, and the status of this one condition.
    Condition(&'static str),
    /// Announces every change, but stores only the metadata of objects that have an owner of this kind.
    OwnedBy(CustomKind),
    /// The metadata without its maps and lists, and the result of the reducer as the body.
    Reduced(&'static Reducer),
}

/// Reduces each object as it arrives, to save memory in watches that run in every member. It can read `managedFields`.
#[derive(Debug)]
pub struct Reducer {
    /// Identifies the reducer, because function pointers cannot be compared reliably.
    pub name: &'static str,
    /// Whether it reads more than `metadata`.
    pub needs_body: bool,
    /// A cache then keeps only the [`Identity`](crate::api::object::Identity) of the metadata, packs its objects, and copies them on each read.
    pub is_packed: bool,
    /// From the JSON of the object. `None` if it is malformed.
    pub reduce: fn(&str) -> Option<Object>,
}

impl Reducer {
    pub fn object(&self, text: &str) -> Result<Object, ApiError> {
        (self.reduce)(text).ok_or(ApiError::Undecodable)
    }
}

/// Parses an object. One that is nested too deeply gives only its metadata, so that it does not fail a whole list.
pub fn parse_object(text: &str) -> Result<Value, ApiError> {
    serde_json::from_str(text).or_else(|_| {
        let object: Object = serde_json::from_str(text).map_err(|_| ApiError::Undecodable)?;
        Ok(json!({"metadata": object.metadata}))
    })
}

impl PartialEq for Reducer {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Reducer {}

impl std::hash::Hash for Reducer {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl WatchSpec {
    pub fn all(kind: Kind) -> Self {
        Self { kind, namespace: None, name: None, labels: Selector::default(), about: None, detail: Detail::Whole }
    }

    /// One object. The field selector also satisfies RBAC rules with `resourceNames`.
    pub fn one(kind: Kind, key: &Key) -> Self {
        Self { name: Some(key.name.clone()), ..Self::all(kind).in_namespace(&key.namespace) }
    }

    /// Restricts it to the namespace of an object. A cluster-scoped object has none, and restricts nothing.
    pub fn in_namespace(self, namespace: &str) -> Self {
        self.within(non_empty(namespace))
    }

    /// Restricts it to one namespace, or with `None` covers all of them.
    pub fn within(self, namespace: Option<&str>) -> Self {
        Self { namespace: namespace.map(Into::into), ..self }
    }

    pub fn metadata_only(self) -> Self {
        Self { detail: Detail::Metadata, ..self }
    }

    pub fn condition_only(self, r#type: &'static str) -> Self {
        Self { detail: Detail::Condition(r#type), ..self }
    }

    pub(super) fn decode(&self, raw: &RawValue) -> Result<Object, ApiError> {
        match self.detail {
            Detail::Reduced(reducer) => reducer.object(raw.get()),
            _ => serde_json::from_str(raw.get()).map_err(|_| ApiError::Undecodable),
        }
    }

    /// Drops what the watch does not store of an object that arrived whole.
    pub(super) fn trim(&self, object: Object) -> Object {
        match self.detail {
            Detail::Whole | Detail::OwnedBy(_) | Detail::Reduced(_) => object,
            Detail::Metadata => object.without_body(),
            Detail::Condition(r#type) => object.with_only_condition(r#type),
        }
    }

    /// The collection's path and query, ending in `?` or `&` so that more parameters can follow.
    pub(super) fn path(&self) -> Result<String, ApiError> {
        let mut path = collection_path(&self.kind, self.namespace.as_deref())? + "?";
        if let Some(name) = &self.name {
            let _ = write!(path, "fieldSelector=metadata.name%3D{}&", escape(name));
        } else if let Some(uid) = &self.about {
            let _ = write!(path, "fieldSelector=involvedObject.uid%3D{}&", escape(uid));
        }
        if !self.labels.is_empty() {
            let _ = write!(path, "labelSelector={}&", escape(&self.labels.to_query()));
        }
        Ok(path)
    }

    pub(super) fn accept_for_list(&self) -> &'static str {
        match self.detail {
            Detail::Whole | Detail::Condition(_) | Detail::Reduced(Reducer { needs_body: true, .. }) => {
                "application/json"
            }
            _ => "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json",
        }
    }

    pub(super) fn accept_for_watch(&self) -> &'static str {
        match self.detail {
            Detail::Whole | Detail::Condition(_) | Detail::Reduced(Reducer { needs_body: true, .. }) => {
                "application/json"
            }
            _ => "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json",
        }
    }

    pub(super) fn is_packed(&self) -> bool {
        matches!(self.detail, Detail::Reduced(Reducer { is_packed: true, .. }))
    }

    pub(super) fn should_store(&self, object: &Metadata) -> bool {
        match &self.detail {
            Detail::OwnedBy(kind) => object.owner_references.iter().any(|owner| owner.is(kind)),
            _ => true,
        }
    }

    /// Whether the server would send this object in the watch.
    pub(super) fn covers(&self, object: &Metadata) -> bool {
        self.namespace.as_ref().is_none_or(|namespace| *namespace == object.namespace)
            && self.name.as_ref().is_none_or(|name| *name == object.name)
            // A reduced object has no labels left, so the caller must know that it matches.
            && (matches!(self.detail, Detail::Reduced(_)) || self.labels.matches(&object.labels))
    }
}
