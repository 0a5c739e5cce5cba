//! All inventories in one member. A member may have hundreds, so a reconcile decodes only those that concern it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use futures::future::try_join_all;
use parking_lot::Mutex;

use crate::{
    api::{Key, Object},
    delivery::inventory::{self, Inventory, ObjectId, Owner, has_claims},
    runtime::{ApiError, Change, Client, Watch, WatchSpec, watch::Detail},
};

/// The most inventories that are fetched one by one. A watch that lacks more is far behind.
const FETCH_LIMIT: usize = 8;

pub struct Inventories {
    pub namespace: String,
    pub watch: Watch,
    /// Those that want an object which another Delivery holds.
    with_claims: Mutex<BTreeSet<Key>>,
    /// By the hash of a Secret's UID and version: the hashes of the names that it lists.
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
        let mut with_claims = self.with_claims.lock();
        let had_any = !with_claims.is_empty();
        // Two changes can be announced out of order, so the cache is asked.
        match self.watch.get(&change.key).is_some_and(|secret| has_claims(&secret)) {
            true => with_claims.insert(change.key.clone()),
            false => with_claims.remove(&change.key),
        };
        had_any || !with_claims.is_empty()
    }

    pub fn others_with_claims(&self, owner: &Owner) -> Vec<Inventory> {
        let secrets: Vec<_> = self.with_claims.lock().iter().filter_map(|key| self.watch.get(key)).collect();
        Inventory::others(&secrets, owner)
    }

    /// The readable inventories among all of the member's `secrets` that are needed, other than `owner`'s.
    pub fn others(&self, mut secrets: Vec<Arc<Object>>, owner: &Owner, needed: &Concerning<'_>) -> Vec<Inventory> {
        if let Concerning::Names(names) = needed {
            let hash = |name: &str| self.hasher.hash_one(name);
            let needed: BTreeSet<u64> = names.iter().copied().map(hash).collect();
            let own = owner.inventory_key(&self.namespace);
            let mut known = self.names.lock();
            let mut earlier = std::mem::replace(&mut *known, HashMap::with_capacity(secrets.len()));
            secrets.retain(|secret| {
                if secret.metadata.name == own.name {
                    return false;
                }
                let version = self.hasher.hash_one((&secret.metadata.uid, &secret.metadata.resource_version));
                let decode = || Inventory::decode(secret).unwrap_or_default().names().map(hash).collect();
                let listed = known.entry(version).or_insert(earlier.remove(&version).unwrap_or_else(decode));
                listed.iter().any(|name| needed.contains(name))
            });
        }
        Inventory::others(&secrets, owner)
    }

    /// The Secrets as the API server has them now. Unless all are needed, it lists only their versions, and fetches those
    /// that the watch does not have.
    pub async fn list(&self, member: &Client, needed: &Concerning<'_>) -> Result<Vec<Arc<Object>>, ApiError> {
        let all = inventory::all(&self.namespace);
        if let Concerning::Names(_) = needed {
            let versions = member.list(&WatchSpec { detail: Detail::Identity, ..all.clone() }).await?;
            let (mut current, missing) = self.find_in_watch(versions);
            if missing.len() <= FETCH_LIMIT {
                let all = &all;
                let fetch = |name: String| async move {
                    let listed = member.list(&WatchSpec { name: Some(name.clone()), ..all.clone() }).await?;
                    Ok::<_, ApiError>(listed.into_iter().find(|secret| secret.metadata.name == name))
                };
                current.extend(try_join_all(missing.into_iter().map(fetch)).await?.into_iter().flatten().map(Arc::new));
                return Ok(current);
            }
        }
        Ok(member.list(&all).await?.into_iter().map(Arc::new).collect())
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
