//! Shared watches: everyone who asks a cluster for the same [`WatchSpec`] gets the same stream and the same copy.
//!
//! A watch runs while a [`Watch`] or a subscription to it lives. A failed list changes nothing in the copy, but the
//! copy can lag: confirm with a live read before acting on an absence.

use std::{
    collections::HashMap,
    fmt::Write,
    sync::{Arc, Weak},
};

use parking_lot::{Mutex, RwLock};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use tokio_util::task::AbortOnDropHandle;

pub use super::store::Change;
use super::{
    ApiError, Client,
    client::{collection_path, escape},
    listeners::{Listeners, Subscription},
    store::Store,
    sync,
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
    pub detail: Detail,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Detail {
    Whole,
    Metadata,
    /// Only what identifies an object, whether it is being deleted, and the status of this one condition.
    Condition(&'static str),
    /// Announces every change, but stores only the metadata of objects that have an owner of this kind.
    OwnedBy(CustomKind),
    /// Only what identifies an object, whether it is being deleted, and what the reducer makes of it as its body.
    Reduced(&'static Reducer),
}

/// Boils each object down as it arrives, `managedFields` included, for watches that a whole fleet has.
#[derive(Debug)]
pub struct Reducer {
    /// Tells reducers apart.
    pub name: &'static str,
    /// Whether it reads more than `metadata`.
    pub needs_body: bool,
    pub reduce: fn(&Value) -> Value,
}

impl Reducer {
    pub fn object(&self, whole: &Value) -> Result<Object, ApiError> {
        let metadata = Metadata::deserialize(&whole["metadata"]).map_err(|_| ApiError::Undecodable)?;
        Ok(Object::reduced(metadata, &(self.reduce)(whole)))
    }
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
        Self { kind, namespace: None, name: None, labels: Selector::default(), detail: Detail::Whole }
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
            Detail::Reduced(reducer) => {
                reducer.object(&serde_json::from_str(raw.get()).map_err(|_| ApiError::Undecodable)?)
            }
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

    /// The collection's address, ready for more query parameters.
    pub(super) fn path(&self) -> Result<String, ApiError> {
        let mut path = collection_path(&self.kind, self.namespace.as_deref())? + "?";
        if let Some(name) = &self.name {
            let _ = write!(path, "fieldSelector=metadata.name%3D{}&", escape(name));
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

    pub(super) fn keeps(&self, object: &Metadata) -> bool {
        match &self.detail {
            Detail::OwnedBy(kind) => object.owner_references.iter().any(|owner| owner.is(kind)),
            _ => true,
        }
    }

    fn covers(&self, object: &Metadata) -> bool {
        self.namespace.as_ref().is_none_or(|namespace| *namespace == object.namespace)
            && self.name.as_ref().is_none_or(|name| *name == object.name)
            // A reduced object has lost its labels; its writer answers for them.
            && (matches!(self.detail, Detail::Reduced(_)) || self.labels.matches(&object.labels))
    }
}

pub enum WatchEvent {
    Changed(Change),
    /// A list has completed. Objects that the watch does not store may have changed unannounced.
    Listed,
    /// The watch has broken, and is being retried.
    Failed,
}

#[derive(Clone)]
pub struct Watch(Arc<Running>);

struct Running {
    state: Arc<State>,
    _task: AbortOnDropHandle<()>,
}

pub(super) struct State {
    pub(super) spec: WatchSpec,
    pub(super) store: RwLock<Store>,
    pub(super) listeners: Listeners<WatchEvent>,
    pub(super) health: tokio::sync::watch::Sender<Health>,
}

#[derive(Default)]
pub(super) struct Health {
    pub(super) listed: bool,
    pub(super) error: Option<ApiError>,
}

impl State {
    pub(super) fn announce(&self, changes: impl IntoIterator<Item = Change>) {
        for change in changes {
            self.listeners.notify(&WatchEvent::Changed(change));
        }
    }
}

#[derive(Default)]
pub(super) struct SharedWatches(Mutex<HashMap<WatchSpec, Weak<Running>>>);

impl Client {
    /// Joins the running watch for `spec`, or starts it.
    pub fn watch(&self, spec: WatchSpec) -> Watch {
        let mut watches = self.watches().0.lock();
        if let Some(running) = watches.get(&spec).and_then(Weak::upgrade) {
            return Watch(running);
        }
        let health = tokio::sync::watch::Sender::default();
        let state = State { spec: spec.clone(), store: RwLock::default(), listeners: Listeners::default(), health };
        let state = Arc::new(state);
        let task = AbortOnDropHandle::new(tokio::spawn(sync::run(self.impersonating(None), state.clone())));
        let running = Arc::new(Running { state, _task: task });
        watches.retain(|_, running| running.strong_count() > 0);
        watches.insert(spec, Arc::downgrade(&running));
        Watch(running)
    }
}

impl Watch {
    pub fn kind(&self) -> &Kind {
        &self.0.state.spec.kind
    }

    /// Waits for the first complete list. Until then the copy is empty, which says nothing about the cluster.
    pub async fn listed(&self) {
        let _ = self.0.state.health.subscribe().wait_for(|health| health.listed).await;
    }

    pub fn is_listed(&self) -> bool {
        self.0.state.health.borrow().listed
    }

    /// Why the watch is broken now. A change is announced as [`WatchEvent::Failed`] or [`WatchEvent::Listed`].
    pub fn error(&self) -> Option<ApiError> {
        self.0.state.health.borrow().error.clone()
    }

    /// Rises whenever an object may have been deleted from the copy, and at the same moment.
    #[doc(alias = "departures")]
    pub fn deletion_count(&self) -> u64 {
        self.0.state.store.read().deletion_count
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Object>> {
        self.0.state.store.read().objects.get(key).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Object>> {
        self.0.state.store.read().objects.values().cloned().collect()
    }

    /// The namespace's objects, by name.
    pub fn in_namespace(&self, namespace: &str) -> Vec<Arc<Object>> {
        let store = self.0.state.store.read();
        let from_start = store.objects.range(Key::new(namespace, "")..);
        from_start.take_while(|(key, _)| key.namespace == namespace).map(|(_, object)| object.clone()).collect()
    }

    /// Puts the reply to our own write in the copy, so that the next pass does not act on the state before it.
    #[doc(alias = "note")]
    pub fn record_write(&self, written: Object) {
        let state = &self.0.state;
        if state.spec.covers(&written.metadata) {
            let keep = state.spec.keeps(&written.metadata);
            let change = state.store.write().record_write(state.spec.trim(written), keep);
            state.announce(change);
        }
    }

    /// Calls back for each object present now, and for each change from now on.
    pub fn on_change(&self, callback: impl Fn(&Change) + Send + Sync + 'static) -> Subscription {
        let callback = Arc::new(callback);
        let for_changes = callback.clone();
        let subscription = self.on_event(move |event| {
            if let WatchEvent::Changed(change) = event {
                for_changes(change);
            }
        });
        for object in self.all() {
            callback(&Change { key: object.key(), old: None, new: Some(object) });
        }
        subscription
    }

    /// Calls back for each event from now on.
    pub fn on_event(&self, callback: impl Fn(&WatchEvent) + Send + Sync + 'static) -> Subscription {
        let watch = self.clone();
        self.0.state.listeners.add(move |event| {
            let _kept_running = &watch;
            callback(event);
        })
    }
}
