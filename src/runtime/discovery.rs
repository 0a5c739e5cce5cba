//! Finds how a cluster addresses a kind that a user named, one group version at a time.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, LazyLock},
};

use futures::{StreamExt, stream};
use k8s_openapi::api::{apps, batch, core, networking, policy, rbac, scheduling, storage};
use parking_lot::Mutex;
use serde::Deserialize;

use super::{
    error::ApiError,
    paths::{escape, version_path},
    rest::RestClient,
};
use crate::api::{Kind, object::null_as_default};

const CONCURRENT_GROUP_VERSIONS: usize = 16;

/// Stable built-in kinds that most payloads use. Knowing them saves a request for each group and cluster.
static COMMON: LazyLock<Vec<Arc<Kind>>> = LazyLock::new(|| {
    let kinds = [
        Kind::of::<core::v1::ConfigMap>(),
        Kind::of::<core::v1::Namespace>(),
        Kind::of::<core::v1::Secret>(),
        Kind::of::<core::v1::Service>(),
        Kind::of::<core::v1::ServiceAccount>(),
        Kind::of::<apps::v1::DaemonSet>(),
        Kind::of::<apps::v1::Deployment>(),
        Kind::of::<apps::v1::StatefulSet>(),
        Kind::of::<batch::v1::Job>(),
        Kind::of::<networking::v1::NetworkPolicy>(),
        Kind::of::<policy::v1::PodDisruptionBudget>(),
        Kind::of::<rbac::v1::ClusterRole>(),
        Kind::of::<rbac::v1::ClusterRoleBinding>(),
        Kind::of::<rbac::v1::Role>(),
        Kind::of::<rbac::v1::RoleBinding>(),
        Kind::of::<scheduling::v1::PriorityClass>(),
        Kind::of::<storage::v1::StorageClass>(),
    ];
    kinds.map(Arc::new).into()
});

/// The kinds that have been discovered, by `apiVersion` and `kind`.
#[derive(Default)]
pub(super) struct KindCache(Mutex<HashMap<(String, String), Arc<Kind>>>);

#[derive(Deserialize)]
struct ResourceList {
    #[serde(default)]
    resources: Vec<Resource>,
}

#[derive(Deserialize)]
struct Resource {
    name: String,
    kind: String,
    namespaced: bool,
    #[serde(default, rename = "shortNames")]
    short_names: Vec<String>,
    #[serde(default, deserialize_with = "null_as_default")]
    verbs: Vec<String>,
}

/// Every kind that a cluster serves, each in its most preferred version, the core group first.
#[derive(Default)]
pub struct AllKinds {
    pub kinds: Vec<Discovered>,
    /// The group versions that did not answer, each with its cause.
    pub failed: Vec<String>,
}

pub struct Discovered {
    pub kind: Kind,
    /// Its objects can be listed and deleted.
    pub is_stored: bool,
    short_names: Vec<String>,
}

impl Discovered {
    /// Whether `word` is its kind, its plural or one of its short names, as kubectl accepts them.
    pub fn is_called(&self, word: &str) -> bool {
        [&self.kind.kind, &self.kind.plural]
            .into_iter()
            .chain(&self.short_names)
            .any(|it| it.eq_ignore_ascii_case(word))
    }
}

#[derive(Deserialize)]
struct Groups {
    groups: Vec<Group>,
}

#[derive(Deserialize)]
struct Group {
    /// The preferred one comes first.
    versions: Vec<GroupVersion>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct GroupVersion {
    group_version: String,
}

pub(super) async fn all_kinds(rest: &RestClient) -> Result<AllKinds, ApiError> {
    let groups = rest.get::<Groups>("/apis".into()).await?.groups;
    let versions = groups.into_iter().flat_map(|group| group.versions).map(|version| version.group_version);
    let fetch = |version: String| async move { (resources_in(rest, &version).await, version) };
    let mut lists =
        stream::iter(["v1".into()].into_iter().chain(versions)).map(fetch).buffered(CONCURRENT_GROUP_VERSIONS);
    let mut all = AllKinds::default();
    let mut known = HashSet::new();
    while let Some((resources, api_version)) = lists.next().await {
        let resources = resources.unwrap_or_else(|error| {
            all.failed.push(format!("{api_version} does not answer: {error}"));
            Vec::new()
        });
        for Resource { name, kind, namespaced, short_names, verbs } in resources {
            let is_stored = ["list", "delete"].iter().all(|verb| verbs.iter().any(|it| it == verb));
            let kind = Kind { api_version: api_version.clone(), kind, plural: name, namespaced };
            if known.insert(kind.to_string()) {
                all.kinds.push(Discovered { kind, is_stored, short_names });
            }
        }
    }
    Ok(all)
}

/// The resources of one group version, without subresources.
async fn resources_in(rest: &RestClient, api_version: &str) -> Result<Vec<Resource>, ApiError> {
    let mut resources = rest.get::<ResourceList>(version_path(api_version)?).await?.resources;
    resources.retain(|resource| !resource.name.contains('/'));
    Ok(resources)
}

impl KindCache {
    /// Looks up a kind. A miss is not cached, because its CRD may be about to be installed.
    pub async fn discover(&self, rest: &RestClient, api_version: &str, kind: &str) -> Result<Arc<Kind>, ApiError> {
        if let Some(common) = COMMON.iter().find(|common| common.kind == kind && common.api_version == api_version) {
            return Ok(common.clone());
        }
        let name = (api_version.to_owned(), kind.to_owned());
        if let Some(known) = self.0.lock().get(&name) {
            return Ok(known.clone());
        }
        let resources = match Box::pin(resources_in(rest, api_version)).await {
            Err(error) if error.code() == Some(404) => Vec::new(),
            resources => resources?,
        };
        let (api_version, kind) = name.clone();
        let Some(resource) = resources.into_iter().find(|resource| resource.kind == kind) else {
            return Err(ApiError::UnknownKind { api_version, kind });
        };
        let found = Arc::new(Kind { api_version, kind, plural: resource.name, namespaced: resource.namespaced });
        self.0.lock().insert(name, found.clone());
        Ok(found)
    }

    pub async fn discover_in_group(
        &self,
        rest: &RestClient,
        group: &str,
        kind: &str,
    ) -> Result<Option<Kind>, ApiError> {
        let versions = match rest.get::<Group>(format!("/apis/{}", escape(group))).await {
            Err(error) if error.code() == Some(404) => return Ok(None),
            group => group?.versions,
        };
        for version in versions {
            match self.discover(rest, &version.group_version, kind).await {
                Err(ApiError::UnknownKind { .. }) => {}
                found => return found.map(Arc::unwrap_or_clone).map(Some),
            }
        }
        Ok(None)
    }

    pub fn forget(&self, kind: &Kind) {
        self.0.lock().remove(&(kind.api_version.clone(), kind.kind.clone()));
    }
}
