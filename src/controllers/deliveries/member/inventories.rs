//! All inventories in one member. A member may have hundreds, so a reconcile decodes only those that concern it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet, hash_map::Entry},
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use futures::future::try_join_all;
use parking_lot::Mutex;

use crate::{
    api::{Key, Object, object::Identity},
    delivery::{
        inventory::{self, ObjectId, Owner, has_claims},
        inventory_decoder::Decoder,
    },
    runtime::{ApiError, Change, Client, Watch, WatchSpec},
};

/// The most inventories that are fetched one by one. A watch that lacks more is far behind.
const FETCH_LIMIT: usize = 8;
/// The most hashes that are remembered from one reconcile to the next.
const NAMES_LIMIT: usize = 1 << 18;

pub struct Inventories {
    pub namespace: String,
    pub watch: Watch,
    /// Those that want an object which another Delivery holds.
    with_claims: Mutex<BTreeSet<Key>>,
    /// For the Secrets in the watch that have been decoded, by [`Self::version_hash`]: the hashes of the names
    /// that each lists.
    names: Mutex<HashMap<u64, Box<[u64]>>>,
    hasher: RandomState,
}

/// Which of the other inventories a decision needs.
pub enum Concerning<'a> {
    /// Those that list an object with one of these names. An object keeps its name in every API group.
    Names(HashSet<&'a str>),
    All,
}

impl<'a> Concerning<'a> {
    pub fn objects(ids: impl Iterator<Item = &'a ObjectId>) -> Self {
        Self::Names(ids.map(|id| id.name.as_str()).collect())
    }

    /// For a caller that only wants to know whether its own inventory is current.
    pub fn nothing() -> Self {
        Self::Names(HashSet::new())
    }

    /// Deleting a Namespace or a CRD deletes objects of any name.
    pub fn deleting(ids: impl Iterator<Item = &'a ObjectId> + Clone) -> Self {
        if ids.clone().any(ObjectId::holds_other_data) { Self::All } else { Self::objects(ids) }
    }
}

impl Inventories {
    pub fn watch(member: &Client, namespace: &str) -> Self {
        Self {
            namespace: namespace.into(),
            watch: member.watch(inventory::all(namespace)),
            with_claims: Mutex::default(),
            names: Mutex::default(),
            hasher: RandomState::new(),
        }
    }

    pub fn of(&self, owner: &Owner) -> Option<Arc<Object>> {
        self.watch.get(&owner.inventory_key(&self.namespace))
    }

    /// Call this for each inventory in the watch, and each change. Returns whether any has claims, or had before it.
    pub fn record(&self, change: &Change) -> bool {
        if let Some(Object { metadata: old, .. }) = change.old.as_deref() {
            let mut names = self.names.lock();
            names.remove(&self.version_hash(&old.uid, &old.resource_version));
            if names.is_empty() {
                names.shrink_to_fit();
            }
        }
        let mut with_claims = self.with_claims.lock();
        let had_any = !with_claims.is_empty();
        // Two changes can be announced out of order, so the cache is asked.
        match self.watch.get(&change.key).is_some_and(|secret| has_claims(&secret)) {
            true => with_claims.insert(change.key.clone()),
            false => with_claims.remove(&change.key),
        };
        had_any || !with_claims.is_empty()
    }

    pub fn with_claims(&self) -> Vec<Arc<Object>> {
        self.with_claims.lock().iter().filter_map(|key| self.watch.get(key)).collect()
    }

    /// The Secrets in the watch that are `needed`. It may lag.
    pub fn cached(&self, needed: &Concerning<'_>) -> Vec<Arc<Object>> {
        self.select(self.watch.all(), needed)
    }

    fn select(&self, mut cached: Vec<Arc<Object>>, needed: &Concerning<'_>) -> Vec<Arc<Object>> {
        let Concerning::Names(names) = needed else { return cached };
        let needed = self.hashes(names);
        let mut known = self.names.lock();
        // A deletion that the watch announces late can leave an entry behind.
        if known.values().map(|names| names.len() + 1).sum::<usize>() > NAMES_LIMIT {
            known.clear();
        }
        let mut decoder = Decoder::default();
        cached.retain(|secret| {
            let version = self.version_hash(&secret.metadata.uid, &secret.metadata.resource_version);
            let listed = match known.entry(version) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(unknown) => {
                    // One that cannot be looked at may be needed.
                    let Ok(inventory) = decoder.decode(secret) else { return true };
                    unknown.insert(inventory.unwrap_or_default().names().map(|it| self.hasher.hash_one(it)).collect())
                }
            };
            listed.iter().any(|name| needed.contains(name))
        });
        cached
    }

    fn version_hash(&self, uid: &str, resource_version: &str) -> u64 {
        self.hasher.hash_one((uid, resource_version))
    }

    fn hashes(&self, names: &HashSet<&str>) -> BTreeSet<u64> {
        names.iter().map(|name| self.hasher.hash_one(name)).collect()
    }

    /// The Secrets that are `needed`, and that of `owner`, as the API server has them now. Unless all are needed, it lists
    /// only their versions, and fetches those that the watch does not have.
    pub async fn live(
        &self,
        member: &Client,
        owner: &Owner,
        needed: &Concerning<'_>,
    ) -> Result<Vec<Arc<Object>>, ApiError> {
        let all = &inventory::all(&self.namespace);
        if let Concerning::Names(names) = needed {
            let (own, hashes) = (owner.inventory_key(&self.namespace).name, self.hashes(names));
            let may_be_needed = |it: &Identity| {
                let version = self.version_hash(&it.uid, &it.resource_version);
                it.name == own
                    || self.names.lock().get(&version).is_none_or(|listed| listed.iter().any(|it| hashes.contains(it)))
            };
            let (found, missing) = self.find_in_watch(member.list_identities(all.clone(), may_be_needed).await?);
            if missing.len() <= FETCH_LIMIT {
                let fetch = |name: String| async move {
                    let listed = member.list(&WatchSpec { name: Some(name.clone()), ..all.clone() }).await?;
                    Ok::<_, ApiError>(listed.into_iter().find(|secret| secret.metadata.name == name).map(Arc::new))
                };
                let (mut secrets, others): (Vec<_>, _) = found.into_iter().partition(|it| it.metadata.name == own);
                secrets.extend(self.select(others, needed));
                secrets.extend(try_join_all(missing.into_iter().map(fetch)).await?.into_iter().flatten());
                return Ok(secrets);
            }
        }
        Ok(member.list(all).await?.into_iter().map(Arc::new).collect())
    }

    /// The Secrets that the watch has in the `listed` version, and the names of the others. A name counts once, however
    /// often a member lists it.
    fn find_in_watch(&self, listed: Vec<Object>) -> (Vec<Arc<Object>>, Vec<String>) {
        let by_key: BTreeMap<_, _> = listed.into_iter().map(|it| (it.key(), it.metadata)).collect();
        let (mut found, mut missing) = (Vec::new(), Vec::new());
        for (key, listed) in by_key {
            let is_it = |it: &Arc<Object>| {
                it.metadata.uid == listed.uid && it.metadata.resource_version == listed.resource_version
            };
            match self.watch.get(&key).filter(is_it) {
                Some(cached) => found.push(cached),
                None => missing.push(key.name),
            }
        }
        (found, missing)
    }
}
