//! Shared watches. All callers that ask a cluster for the same [`WatchSpec`] get one stream and one cache.
//!
//! A watch runs for as long as a [`Watch`] or a subscription to it exists. A failed list leaves the cache as it was.
//! The cache can lag, so confirm with a live read before acting on an object's absence.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock, Weak},
};

use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

pub use super::watch_spec::{Detail, Reducer, parse_object};
use super::{
    error::ApiError,
    interner::Interner,
    listeners::Subscription,
    reflector::{self, Cache, WatchEvent},
    rest::RestClient,
    store::Change,
    watch_spec::WatchSpec,
};
use crate::api::{Key, Kind, Object};

/// A handle on a running watch and its cache.
#[derive(Clone)]
pub struct Watch(Arc<Running>);

struct Running {
    cache: Arc<Cache>,
    _task: AbortOnDropHandle<()>,
}

/// One cluster's running watches.
#[derive(Default)]
pub(super) struct SharedWatches(Mutex<HashMap<Arc<WatchSpec>, Weak<Running>>>);

impl SharedWatches {
    pub fn get_or_start(&self, rest: &RestClient, spec: WatchSpec) -> Watch {
        let mut watches = self.0.lock();
        if let Some(running) = watches.get(&spec).and_then(Weak::upgrade) {
            return Watch(running);
        }
        static SPECS: LazyLock<Interner<WatchSpec>> = LazyLock::new(Interner::default);
        let spec = SPECS.share(Arc::new(spec));
        let cache = Arc::new(Cache::new(spec.clone()));
        let task = tokio::spawn(reflector::run(rest.for_watches(), cache.clone()));
        let running = Arc::new(Running { cache, _task: AbortOnDropHandle::new(task) });
        watches.retain(|_, running| running.strong_count() > 0);
        watches.insert(spec, Arc::downgrade(&running));
        Watch(running)
    }
}

impl Watch {
    pub fn kind(&self) -> &Kind {
        &self.0.cache.spec.kind
    }

    /// `None` if it covers all namespaces.
    pub fn namespace(&self) -> Option<&str> {
        self.0.cache.spec.namespace.as_deref()
    }

    /// Waits for the first complete list. Until then the cache is empty, whatever the cluster holds.
    pub async fn listed(&self) {
        let listed = self.0.cache.first_listed.notified();
        if !self.is_listed() {
            listed.await;
        }
    }

    pub fn is_listed(&self) -> bool {
        self.0.cache.health.lock().listed
    }

    /// Why the watch is failing, if it is. [`WatchEvent::Failed`] and [`WatchEvent::Listed`] announce a change.
    pub fn error(&self) -> Option<ApiError> {
        self.0.cache.health.lock().error.clone()
    }

    /// A counter that rises, under the same lock, whenever an object may have been deleted from the cache.
    pub fn deletion_count(&self) -> u64 {
        self.0.cache.store.read().deletion_count
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Object>> {
        self.0.cache.store.read().objects.get(key)
    }

    pub fn all(&self) -> Vec<Arc<Object>> {
        self.0.cache.store.read().objects.run_from(&Key::default(), |_| true)
    }

    /// The namespace's objects, by name.
    pub fn in_namespace(&self, namespace: &str) -> Vec<Arc<Object>> {
        self.with_prefix(&Key::new(namespace, ""))
    }

    /// The objects in a key's namespace whose names begin with its name.
    pub fn with_prefix(&self, prefix: &Key) -> Vec<Arc<Object>> {
        let has_it =
            |it: &Object| it.metadata.namespace == prefix.namespace && it.metadata.name.starts_with(&prefix.name);
        self.0.cache.store.read().objects.run_from(prefix, has_it)
    }

    /// Puts the reply to our own write in the cache, so that the next reconcile does not act on the older state.
    pub fn record_write(&self, written: Object) {
        let cache = &self.0.cache;
        if cache.spec.covers(&written.metadata) {
            let keep = cache.spec.should_store(&written.metadata);
            let change = cache.store.write().record_write(cache.spec.trim(written), keep);
            cache.notify(change);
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
        self.0.cache.listeners.add(move |event| {
            let _kept_running = &watch;
            callback(event);
        })
    }
}
