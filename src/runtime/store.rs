//! The objects in a watch's cache. An object never goes back to an older version, whether it comes from the watch or
//! from the reply to our own write.

use std::{collections::BTreeMap, sync::Arc};

use super::objects::Objects;
use crate::api::{Key, Object};

/// A change to one object. `None` means that it did not exist before, or does not exist now.
#[derive(Clone, Debug)]
pub struct Change {
    pub key: Key,
    pub old: Option<Arc<Object>>,
    pub new: Option<Arc<Object>>,
}

impl Change {
    /// The old and the new state, where they exist.
    pub fn states(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.old.iter().chain(&self.new)
    }

    /// Whether the object was created, deleted or replaced, or the part that `view` picks from it has changed.
    pub fn affects<'a, T: PartialEq>(&'a self, view: impl Fn(&'a Object) -> T) -> bool {
        match (&self.old, &self.new) {
            (Some(old), Some(new)) => old.metadata.uid != new.metadata.uid || view(old) != view(new),
            _ => true,
        }
    }

    /// The last state of an object that was deleted, or replaced by another of its name.
    pub fn deleted(&self) -> Option<&Arc<Object>> {
        self.old.as_ref().filter(|old| self.new.as_ref().is_none_or(|new| new.metadata.uid != old.metadata.uid))
    }
}

pub(super) struct Store {
    pub(super) objects: Objects,
    /// About how many bytes they take when they are read.
    pub(super) footprint: usize,
    /// The resource version that the watch has reached. `None` before the first list.
    resource_version: Option<u64>,
    pub(super) deletion_count: u64,
}

fn version(object: &Object) -> Option<u64> {
    object.metadata.resource_version.parse().ok()
}

impl Store {
    pub(super) fn new(is_packed: bool) -> Self {
        let objects = if is_packed { Objects::Packed(Vec::new()) } else { Objects::Shared(BTreeMap::new()) };
        Self { objects, footprint: 0, resource_version: None, deletion_count: 0 }
    }

    /// Applies an ADDED or MODIFIED event. With `keep` false, the change is reported and the object is not stored.
    pub(super) fn apply(&mut self, object: Object, keep: bool) -> Option<Change> {
        let key = object.key();
        if self.advance(&key, &object, |cached, arriving| cached >= arriving) {
            return None;
        }
        Some(self.put(key, object, keep))
    }

    pub(super) fn remove(&mut self, object: Object) -> Option<Change> {
        let key = object.key();
        if self.advance(&key, &object, |cached, arriving| cached > arriving) {
            return None;
        }
        self.deletion_count += 1;
        self.footprint -= self.objects.remove(&key).map_or(0, |old| old.footprint());
        Some(Change { key, old: Some(Arc::new(object)), new: None })
    }

    /// Stores the reply to a write, unless the watch is already past that version and may have seen the object deleted.
    pub(super) fn record_write(&mut self, object: Object, keep: bool) -> Option<Change> {
        let key = object.key();
        let newest_known = self.resource_version?.max(self.objects.version_of(&key).unwrap_or(0));
        (version(&object)? > newest_known).then(|| self.put(key, object, keep))
    }

    /// Replaces the content with a complete list, and returns the changes that the watch missed.
    pub(super) fn replace(&mut self, mut listed: BTreeMap<Key, Arc<Object>>, resource_version: &str) -> Vec<Change> {
        self.resource_version = resource_version.parse().ok();
        self.deletion_count += 1;
        let mut missed = Vec::new();
        for (key, new) in &mut listed {
            match self.objects.get(key) {
                Some(old) if old.metadata.resource_version == new.metadata.resource_version => *new = old,
                old => missed.push(Change { key: key.clone(), old, new: Some(new.clone()) }),
            }
        }
        self.footprint = listed.values().map(|object| object.footprint()).sum();
        let before = self.objects.run_from(&Key::default(), |_| true).into_iter().map(|old| (old.key(), old));
        let gone = before.filter(|(key, _)| !listed.contains_key(key));
        missed.extend(gone.map(|(key, old)| Change { key, old: Some(old), new: None }));
        self.objects.replace(listed);
        missed
    }

    /// Records an event's version, and returns whether the cache holds a newer object from one of our own writes.
    fn advance(&mut self, key: &Key, event: &Object, is_newer: fn(u64, u64) -> bool) -> bool {
        self.resource_version = version(event);
        self.objects
            .version_of(key)
            .zip(self.resource_version)
            .is_some_and(|(cached, arriving)| is_newer(cached, arriving))
    }

    fn put(&mut self, key: Key, object: Object, keep: bool) -> Change {
        let new = Arc::new(object);
        let old = if keep { self.objects.insert(&key, &new) } else { self.objects.remove(&key) };
        self.footprint += if keep { new.footprint() } else { 0 };
        self.footprint -= old.as_ref().map_or(0, |old| old.footprint());
        Change { key, old, new: Some(new) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(name: &str, version: u64) -> Object {
        serde_json::from_value(json!({"metadata": {"name": name, "resourceVersion": version.to_string()}})).unwrap()
    }

    fn listed(objects: impl IntoIterator<Item = Object>) -> BTreeMap<Key, Arc<Object>> {
        objects.into_iter().map(|object| (object.key(), Arc::new(object))).collect()
    }

    #[test]
    fn a_recorded_write_is_not_undone_by_older_events() {
        let mut store = Store::new(false);
        store.replace(listed([]), "1");
        assert!(store.record_write(object("a", 5), true).is_some());
        assert!(store.apply(object("a", 3), true).is_none());
        assert!(store.remove(object("a", 4)).is_none());
        assert!(store.apply(object("a", 5), true).is_none());
        assert_eq!(store.objects.get(&Key::cluster_scoped("a")).unwrap().metadata.resource_version, "5");
    }

    #[test]
    fn a_late_reply_does_not_bring_a_deleted_object_back() {
        let mut store = Store::new(false);
        store.replace(listed([object("a", 1)]), "1");
        store.remove(object("a", 6));
        assert!(store.record_write(object("a", 5), true).is_none());
        assert!(store.objects.get(&Key::cluster_scoped("a")).is_none() && store.footprint == 0);
    }

    #[test]
    fn a_new_list_reports_only_what_was_missed() {
        let mut store = Store::new(false);
        store.replace(listed([object("same", 1), object("edited", 2), object("gone", 3)]), "3");
        let missed = store.replace(listed([object("same", 1), object("edited", 4), object("new", 5)]), "6");
        let missed: Vec<_> = missed.iter().map(|c| (c.key.name.as_str(), c.old.is_some(), c.new.is_some())).collect();
        assert_eq!(missed, [("edited", true, true), ("new", false, true), ("gone", true, false)]);
    }
}
