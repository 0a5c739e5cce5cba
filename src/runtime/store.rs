//! A watch's copy of its objects. It only moves forward, whether it learns from the watch or from our own writes.

use std::{collections::BTreeMap, sync::Arc};

use crate::api::{Key, Object};

/// One object's step from one state to the next. `None` is absent.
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

    /// Whether the object came, went, was replaced, or differs in what `view` picks from it.
    #[doc(alias = "alters")]
    pub fn affects<'a, T: PartialEq>(&'a self, view: impl Fn(&'a Object) -> T) -> bool {
        match (&self.old, &self.new) {
            (Some(old), Some(new)) => old.metadata.uid != new.metadata.uid || view(old) != view(new),
            _ => true,
        }
    }

    /// The last state of an object that was deleted, or replaced by another of its name.
    #[doc(alias = "departed")]
    pub fn deleted(&self) -> Option<&Arc<Object>> {
        self.old.as_ref().filter(|old| self.new.as_ref().is_none_or(|new| new.metadata.uid != old.metadata.uid))
    }
}

#[derive(Default)]
pub(super) struct Store {
    pub(super) objects: BTreeMap<Key, Arc<Object>>,
    /// About how many bytes they take.
    pub(super) footprint: usize,
    /// How far the watch has come; `None` before the first list.
    position: Option<u64>,
    pub(super) deletion_count: u64,
}

fn version(object: &Object) -> Option<u64> {
    object.metadata.resource_version.parse().ok()
}

impl Store {
    /// Takes a watch event. `keep` is false for an object that is announced but not stored.
    pub(super) fn apply(&mut self, object: Object, keep: bool) -> Option<Change> {
        if self.advance(&object, |held, arriving| held >= arriving) {
            return None;
        }
        Some(self.put(object, keep))
    }

    pub(super) fn remove(&mut self, object: Object) -> Option<Change> {
        if self.advance(&object, |held, arriving| held > arriving) {
            return None;
        }
        let key = object.key();
        self.deletion_count += 1;
        self.footprint -= self.objects.remove(&key).map_or(0, |old| old.footprint());
        Some(Change { key, old: Some(Arc::new(object)), new: None })
    }

    /// Takes the reply to a write, unless the watch has passed it and may already have seen the object go.
    pub(super) fn record_write(&mut self, object: Object, keep: bool) -> Option<Change> {
        let newest_known =
            self.position?.max(self.objects.get(&object.key()).and_then(|held| version(held)).unwrap_or(0));
        (version(&object)? > newest_known).then(|| self.put(object, keep))
    }

    /// Takes a complete list, and returns what the watch missed.
    pub(super) fn replace(&mut self, mut listed: BTreeMap<Key, Arc<Object>>, position: &str) -> Vec<Change> {
        self.position = position.parse().ok();
        self.deletion_count += 1;
        let mut missed = Vec::new();
        for (key, new) in &mut listed {
            match self.objects.remove(key) {
                Some(old) if old.metadata.resource_version == new.metadata.resource_version => *new = old,
                old => missed.push(Change { key: key.clone(), old, new: Some(new.clone()) }),
            }
        }
        self.footprint = listed.values().map(|object| object.footprint()).sum();
        let gone = std::mem::replace(&mut self.objects, listed);
        missed.extend(gone.into_iter().map(|(key, old)| Change { key, old: Some(old), new: None }));
        missed
    }

    /// Moves the position to an event, and says whether a noted write has overtaken it.
    fn advance(&mut self, event: &Object, overtakes: fn(u64, u64) -> bool) -> bool {
        self.position = version(event);
        let held = self.objects.get(&event.key()).and_then(|held| version(held));
        held.zip(self.position).is_some_and(|(held, arriving)| overtakes(held, arriving))
    }

    fn put(&mut self, object: Object, keep: bool) -> Change {
        let (key, new) = (object.key(), Arc::new(object));
        let old = if keep { self.objects.insert(key.clone(), new.clone()) } else { self.objects.remove(&key) };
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
    fn a_noted_write_is_not_undone_by_older_events() {
        let mut store = Store::default();
        store.replace(listed([]), "1");
        assert!(store.record_write(object("a", 5), true).is_some());
        assert!(store.apply(object("a", 3), true).is_none());
        assert!(store.remove(object("a", 4)).is_none());
        assert!(store.apply(object("a", 5), true).is_none());
        assert_eq!(store.objects[&Key::cluster_scoped("a")].metadata.resource_version, "5");
    }

    #[test]
    fn a_late_reply_does_not_bring_a_deleted_object_back() {
        let mut store = Store::default();
        store.replace(listed([object("a", 1)]), "1");
        store.remove(object("a", 6));
        assert!(store.record_write(object("a", 5), true).is_none());
        assert!(store.objects.is_empty() && store.footprint == 0);
    }

    #[test]
    fn a_new_list_reports_only_what_was_missed() {
        let mut store = Store::default();
        store.replace(listed([object("same", 1), object("edited", 2), object("gone", 3)]), "3");
        let missed = store.replace(listed([object("same", 1), object("edited", 4), object("new", 5)]), "6");
        let missed: Vec<_> = missed.iter().map(|c| (c.key.name.as_str(), c.old.is_some(), c.new.is_some())).collect();
        assert_eq!(missed, [("edited", true, true), ("new", false, true), ("gone", true, false)]);
    }
}
