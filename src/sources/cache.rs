//! A cache of the ConfigMaps and Secrets that ClusterResourceSets list.
//!
//! A source is fetched when it is first asked for, and again only after it changes. Equal content is parsed once.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{
        Arc, LazyLock, Weak,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    fetch::{LoadError, fetch},
    large::parse_source,
};
use crate::{
    api::{
        Metadata,
        capi::{SourceKind, SourceRef},
    },
    apply::Desired,
    clusters::source_watch,
    rules::{
        hash::{sha256_hex, source_hash},
        manifest::ParseError,
        source::Source,
    },
    runtime::{
        Client, Watch, WatchEvent,
        blocking::BlockingPool,
        listeners::{Listeners, Subscription},
    },
};

/// A failed read is shared for this long, so that the reconciles of a whole fleet do not each wait for a timeout.
const FAILURE_SHARED_FOR: Duration = Duration::from_secs(1);

/// Sets have their own pool, so that their large sources and the Deliveries' templates do not wait for each other.
static PARSERS: LazyLock<BlockingPool> = LazyLock::new(|| BlockingPool::new(2));

/// A source's content.
pub struct Payload {
    /// The hash of the data, as Cluster API records it in a ClusterResourceSetBinding.
    pub hash: String,
    pub objects: Result<Vec<Desired>, PayloadError>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum PayloadError {
    #[error("it has no data")]
    Empty,
    #[error("{}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "))]
    Syntax(Vec<ParseError>),
    #[error("parsing it failed unexpectedly")]
    Interrupted,
}

#[derive(Clone)]
pub struct Loaded {
    pub metadata: Arc<Metadata>,
    /// The keys under `binaryData`, which are not applied.
    pub ignored_keys: Vec<String>,
    pub payload: Arc<Payload>,
}

/// A namespace, and a source in it.
pub type NamespacedSource = (String, SourceRef);

pub struct Sources {
    hub: Client,
    config_maps: Watch,
    secrets: Watch,
    index: Arc<Index>,
    by_content: Mutex<HashMap<String, Weak<Payload>>>,
    _subscriptions: [Subscription; 2],
}

#[derive(Default)]
struct Index {
    slots: Mutex<HashMap<NamespacedSource, Arc<Slot>>>,
    listeners: Listeners<NamespacedSource>,
}

/// One cached source. Its lock makes concurrent readers share one fetch.
#[derive(Default)]
struct Slot {
    changes: AtomicU64,
    read: tokio::sync::Mutex<Option<Read>>,
}

struct Read {
    /// [`Slot::changes`] when the fetch began.
    after_changes: u64,
    at: Instant,
    result: Result<Loaded, LoadError>,
}

impl Sources {
    /// Follows sources in `namespace`, or in all namespaces.
    pub async fn new(hub: &Client, namespace: Option<&str>) -> Self {
        let index = Arc::new(Index::default());
        let follow = |kind| {
            let watch = hub.watch(source_watch(kind, namespace));
            let index = index.clone();
            (watch.on_event(move |event| index.invalidate(kind, event)), watch)
        };
        let (first, config_maps) = follow(SourceKind::ConfigMap);
        let (second, secrets) = follow(SourceKind::Secret);
        tokio::join!(config_maps.listed(), secrets.listed());
        Self {
            hub: hub.clone(),
            config_maps,
            secrets,
            index,
            by_content: Mutex::default(),
            _subscriptions: [first, second],
        }
    }

    /// The watch on a kind of source, which stores the metadata of those that a set owns.
    pub fn watch(&self, kind: SourceKind) -> &Watch {
        match kind {
            SourceKind::ConfigMap => &self.config_maps,
            SourceKind::Secret => &self.secrets,
        }
    }

    /// Calls back when a source that was asked for may have changed, appeared or gone.
    pub fn on_change(&self, callback: impl Fn(&NamespacedSource) + Send + Sync + 'static) -> Subscription {
        self.index.listeners.add(callback)
    }

    /// Forgets every source that is not `wanted`.
    pub fn retain(&self, wanted: &HashSet<NamespacedSource>) {
        self.index.slots.lock().retain(|address, _| wanted.contains(address));
        self.by_content.lock().retain(|_, payload| payload.strong_count() > 0);
    }

    pub async fn get(&self, namespace: &str, source: &SourceRef) -> Result<Loaded, LoadError> {
        let slot = self.index.slots.lock().entry((namespace.into(), source.clone())).or_default().clone();
        let mut read = slot.read.lock().await;
        let after_changes = slot.changes.load(Ordering::Acquire);
        let is_current = |read: &&Read| match read.result {
            Err(LoadError::Unreadable(_)) => read.at.elapsed() < FAILURE_SHARED_FOR,
            _ => read.after_changes == after_changes,
        };
        if let Some(read) = read.as_ref().filter(is_current) {
            return read.result.clone();
        }
        let result = self.load(namespace, source).await;
        *read = Some(Read { after_changes, at: Instant::now(), result: result.clone() });
        result
    }

    async fn load(&self, namespace: &str, source: &SourceRef) -> Result<Loaded, LoadError> {
        let (metadata, Source { data, ignored_keys }) = fetch(&self.hub, namespace, source).await?;
        let parts = data.iter().flat_map(|(key, value)| [key.as_bytes(), value]);
        let content = format!("{:?}/{}", source.kind, sha256_hex(parts));
        let known = self.by_content.lock().get(&content).and_then(Weak::upgrade);
        let payload = match known {
            Some(payload) => payload,
            None => Arc::new(parse(data, source.kind).await),
        };
        self.by_content.lock().insert(content, Arc::downgrade(&payload));
        Ok(Loaded { metadata: Arc::new(metadata), ignored_keys, payload })
    }
}

impl Index {
    fn invalidate(&self, kind: SourceKind, event: &WatchEvent) {
        let slots = self.slots.lock();
        let changed: Vec<_> = match event {
            WatchEvent::Changed(change) => {
                let address = (change.key.namespace.clone(), SourceRef { kind, name: change.key.name.clone() });
                slots.get_key_value(&address).into_iter().collect()
            }
            WatchEvent::Listed => slots.iter().filter(|((_, source), _)| source.kind == kind).collect(),
            WatchEvent::Failed => return,
        };
        let mark = |(address, slot): (&NamespacedSource, &Arc<Slot>)| {
            slot.changes.fetch_add(1, Ordering::Release);
            address.clone()
        };
        let changed: Vec<NamespacedSource> = changed.into_iter().map(mark).collect();
        drop(slots);
        changed.iter().for_each(|address| self.listeners.notify(address));
    }
}

/// Parses a source's data off the async threads.
pub async fn parse(data: BTreeMap<String, Vec<u8>>, kind: SourceKind) -> Payload {
    let hash = source_hash(&data);
    if data.is_empty() {
        return Payload { hash, objects: Err(PayloadError::Empty) };
    }
    let parsing = PARSERS.try_run(move || {
        let manifests = parse_source(&data).map_err(PayloadError::Syntax)?;
        Ok(manifests.into_iter().map(|manifest| Desired::new(manifest, kind == SourceKind::Secret)).collect())
    });
    Payload { hash, objects: parsing.await.unwrap_or(Err(PayloadError::Interrupted)) }
}
