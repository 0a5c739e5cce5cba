//! Tracks which CRDs the hub has, so that a controller starts when its CRDs appear and stops when they are deleted.
//!
//! Only the CRDs' metadata is watched. A definition is fetched when it is needed, and a failed fetch never counts as a
//! missing CRD.

use std::{
    collections::{BTreeMap, HashMap},
    convert::Infallible,
    sync::Arc,
    time::Duration,
};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde::{Deserialize, de::IgnoredAny};
use tokio::sync::{Mutex, Notify};

use super::{ApiError, Client, Watch, WatchSpec, listeners::Subscription};
use crate::api::{CustomKind, Key, Kind, Metadata, condition::Condition, object::null_as_default};

const RETRY: Duration = Duration::from_secs(2);

/// An established CRD, at its storage version. Reading and writing that version needs no conversion webhook.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Served {
    pub kind: Kind,
    /// The fields of `status` that the schema names.
    pub status_fields: Vec<String>,
    /// Distinguishes a CRD from a deleted one of the same name.
    crd_uid: String,
}

#[derive(Clone)]
pub struct Catalog {
    hub: Client,
    crds: Watch,
    fetched: Arc<Mutex<HashMap<Key, Fetched>>>,
}

struct Fetched {
    resource_version: String,
    served: Option<Served>,
}

impl Catalog {
    pub fn new(hub: &Client) -> Self {
        let crds = hub.watch(WatchSpec::all(Kind::of::<CustomResourceDefinition>()).metadata_only());
        Self { hub: hub.clone(), crds, fetched: Arc::default() }
    }

    /// Runs `work` with those of the `wanted` kinds that the hub serves, and restarts it whenever they change.
    pub async fn follow<const N: usize, F: Future<Output = ()>>(
        &self,
        wanted: [CustomKind; N],
        work: impl Fn([Option<Served>; N]) -> F,
    ) -> Infallible {
        let changed = Arc::new(Notify::new());
        let names = wanted.map(|kind| kind.crd_name());
        let notify = changed.clone();
        let _subscription = self.crds.on_change(move |change| {
            if names.contains(&change.key.name) {
                notify.notify_one();
            }
        });
        self.crds.listed().await;
        let mut served = self.resolve_all(&wanted).await;
        loop {
            let working = async {
                work(served.clone()).await;
                std::future::pending().await
            };
            let next = async {
                loop {
                    changed.notified().await;
                    let next = self.resolve_all(&wanted).await;
                    if next != served {
                        return next;
                    }
                }
            };
            served = tokio::select! { next = next => next, never = working => never };
        }
    }

    /// Calls back when a CRD is created, changed or deleted. Discovery can still give the old answer at that moment.
    pub fn on_change(&self, callback: impl Fn() + Send + Sync + 'static) -> Subscription {
        self.crds.on_event(move |_| callback())
    }

    async fn resolve_all<const N: usize>(&self, wanted: &[CustomKind; N]) -> [Option<Served>; N] {
        let mut all = [const { None }; N];
        for (served, kind) in all.iter_mut().zip(wanted) {
            *served = loop {
                match self.resolve(kind.group, kind.kind, kind.plural).await {
                    Ok(served) => break served,
                    Err(error) => tracing::warn!(crd = kind.crd_name(), %error, "cannot read a CRD; retrying"),
                }
                tokio::time::sleep(RETRY).await;
            };
        }
        all
    }

    /// Converts a kind that a user named to its storage version, because a write through another version can drop
    /// fields.
    pub async fn stored_version(&self, named: Kind) -> Result<Kind, ApiError> {
        Ok(self.resolve(named.group(), &named.kind, &named.plural).await?.map_or(named, |served| served.kind))
    }

    async fn resolve(&self, group: &str, kind: &str, plural: &str) -> Result<Option<Served>, ApiError> {
        let key = Key::cluster_scoped(format!("{plural}.{group}"));
        let Some(watched) = self.crds.get(&key) else { return Ok(None) };
        let mut fetched = self.fetched.lock().await;
        if let Some(known) =
            fetched.get(&key).filter(|known| known.resource_version == watched.metadata.resource_version)
        {
            return Ok(known.served.clone());
        }
        let Some(definition) = self.hub.get::<Definition>(self.crds.kind(), &key).await? else { return Ok(None) };
        let served = definition.served(group, kind, plural);
        fetched.insert(key, Fetched { resource_version: definition.metadata.resource_version, served: served.clone() });
        Ok(served)
    }
}

/// The kind at its storage version, from one live read. It is for commands, which keep no watch.
pub async fn served_now(hub: &Client, kind: &CustomKind) -> Result<Option<Kind>, ApiError> {
    let crds = Kind::of::<CustomResourceDefinition>();
    let key = Key::cluster_scoped(kind.crd_name());
    Ok(hub
        .get::<Definition>(&crds, &key)
        .await?
        .and_then(|crd| crd.served(kind.group, kind.kind, kind.plural))
        .map(|served| served.kind))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Definition {
    metadata: Metadata,
    spec: DefinitionSpec,
    status: DefinitionStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DefinitionSpec {
    scope: String,
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DefinitionStatus {
    #[serde(deserialize_with = "null_as_default")]
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    name: String,
    served: bool,
    storage: bool,
    schema: VersionSchema,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct VersionSchema {
    #[serde(rename = "openAPIV3Schema")]
    root: Schema<Schema<IgnoredAny>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Schema<T> {
    properties: BTreeMap<String, T>,
}

impl Definition {
    fn served(&self, group: &str, kind: &str, plural: &str) -> Option<Served> {
        Condition::find(&self.status.conditions, "Established").filter(|condition| condition.status == "True")?;
        let version =
            self.spec.versions.iter().filter(|version| version.served).max_by_key(|version| version.storage)?;
        let status = version.schema.root.properties.get("status");
        Some(Served {
            kind: Kind {
                api_version: format!("{group}/{}", version.name),
                kind: kind.into(),
                plural: plural.into(),
                namespaced: self.spec.scope == "Namespaced",
            },
            status_fields: status.map(|status| status.properties.keys().cloned().collect()).unwrap_or_default(),
            crd_uid: self.metadata.uid.clone(),
        })
    }
}
