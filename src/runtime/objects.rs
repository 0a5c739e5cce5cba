//! How a watch's cache holds its objects: shared with its readers, or packed where a fleet has millions of them.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use super::interner::Interner;
use crate::api::{Key, Metadata, Object, non_empty, object::Identity};

/// Objects in the order of their keys.
pub(super) enum Objects {
    Shared(BTreeMap<Key, Arc<Object>>),
    /// Each read makes a copy.
    Packed(Vec<Packed>),
}

/// An object's identity and body, in a fraction of the memory.
pub(super) struct Packed {
    /// The namespace, name, UID, version and deletion time, with slashes between them.
    identity: Box<str>,
    body: Arc<String>,
}

/// A body up to this size holds only marks, which an object has in common with its copies in the other members.
const SHARED_BODY_LIMIT: usize = 256;

/// No API server allows a slash in these fields.
pub(super) fn can_pack(it: &Metadata) -> bool {
    [&it.namespace, &it.name, &it.uid, &it.resource_version].iter().all(|part| !part.contains('/'))
}

impl Packed {
    fn of(object: &Object, replaced: Option<&Self>) -> Self {
        static BODIES: LazyLock<Interner<String>> = LazyLock::new(Interner::default);
        let it = &object.metadata;
        let deletion = it.deletion_timestamp.map(|at| at.to_string()).unwrap_or_default();
        let body = match (replaced, object.body()) {
            (Some(replaced), body) if *replaced.body == body => replaced.body.clone(),
            (_, body) if body.len() <= SHARED_BODY_LIMIT => BODIES.share(Arc::new(body.into())),
            (_, body) => Arc::new(body.into()),
        };
        Self { identity: [&*it.namespace, &it.name, &it.uid, &it.resource_version, &deletion].join("/").into(), body }
    }

    fn parts<const N: usize>(&self) -> [&str; N] {
        let mut rest = &*self.identity;
        std::array::from_fn(|_| {
            // The parts are too short for `split` to pay for its set-up.
            let Some(end) = rest.bytes().position(|byte| byte == b'/') else { return rest };
            let part = &rest[..end];
            rest = &rest[end + 1..];
            part
        })
    }

    fn unpack(&self) -> Arc<Object> {
        let [namespace, name, uid, version, deletion] = self.parts();
        let [namespace, name, uid, resource_version] = [namespace, name, uid, version].map(Into::into);
        let deletion_timestamp = non_empty(deletion).and_then(|at| at.parse().ok());
        let identity = Identity { name, namespace, uid, resource_version, deletion_timestamp };
        Arc::new(Object::from_parts(identity.into(), &self.body))
    }
}

fn find(all: &[Packed], key: &Key) -> Result<usize, usize> {
    all.binary_search_by(|it| it.parts().cmp(&[&*key.namespace, &*key.name]))
}

impl Objects {
    pub fn get(&self, key: &Key) -> Option<Arc<Object>> {
        match self {
            Self::Shared(all) => all.get(key).cloned(),
            Self::Packed(all) => Some(all[find(all, key).ok()?].unpack()),
        }
    }

    /// The object's resource version, without the cost of a copy.
    pub fn version_of(&self, key: &Key) -> Option<&str> {
        match self {
            Self::Shared(all) => Some(&all.get(key)?.metadata.resource_version),
            Self::Packed(all) => {
                let [_namespace, _name, _uid, version] = all[find(all, key).ok()?].parts();
                Some(version)
            }
        }
    }

    /// The objects from the key `start` on, for as long as they are `wanted`.
    pub fn run_from(&self, start: &Key, wanted: impl Fn(&Object) -> bool) -> Vec<Arc<Object>> {
        match self {
            Self::Shared(all) => all.range(start..).map(|(_, it)| it.clone()).take_while(|it| wanted(it)).collect(),
            Self::Packed(all) => {
                let (Ok(first) | Err(first)) = find(all, start);
                all[first..].iter().map(Packed::unpack).take_while(|it| wanted(it)).collect()
            }
        }
    }

    /// Returns the object that it replaces.
    pub fn insert(&mut self, key: &Key, object: &Arc<Object>) -> Option<Arc<Object>> {
        match self {
            Self::Shared(all) => all.insert(key.clone(), object.clone()),
            Self::Packed(all) => match find(all, key) {
                Ok(index) => {
                    let new = Packed::of(object, Some(&all[index]));
                    Some(std::mem::replace(&mut all[index], new).unpack())
                }
                Err(index) => {
                    if all.len() == all.capacity() {
                        all.reserve_exact(all.len() / 4 + 2);
                    }
                    all.insert(index, Packed::of(object, None));
                    None
                }
            },
        }
    }

    pub fn remove(&mut self, key: &Key) -> Option<Arc<Object>> {
        match self {
            Self::Shared(all) => all.remove(key),
            Self::Packed(all) => Some(all.remove(find(all, key).ok()?).unpack()),
        }
    }

    pub fn replace(&mut self, listed: BTreeMap<Key, Arc<Object>>) {
        match self {
            Self::Shared(all) => *all = listed,
            Self::Packed(all) => *all = listed.values().map(|object| Packed::of(object, None)).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn contents(objects: impl IntoIterator<Item = Arc<Object>>) -> Vec<(Metadata, String)> {
        objects.into_iter().map(|it| (it.metadata.clone(), it.body().into())).collect()
    }

    proptest! {
        #[test]
        fn packed_objects_read_back_as_shared_ones_do(
            steps in prop::collection::vec(("[aé]{0,2}", "[aé]{0,2}", "[/é\"]{0,4}", any::<[bool; 2]>()), 0..30)
        ) {
            let (mut shared, mut packed) = (Objects::Shared(BTreeMap::new()), Objects::Packed(Vec::new()));
            for (namespace, name, text, [stays, is_deleting]) in steps {
                let deletion_timestamp = is_deleting.then_some(jiff::Timestamp::UNIX_EPOCH);
                let (uid, resource_version) = ("uid".into(), "7".into());
                let identity = Identity { name, namespace, uid, resource_version, deletion_timestamp };
                let object = Arc::new(Object::reduced(identity.into(), &json!({"text": text})));
                let key = object.key();
                let [expected, found] = [&mut shared, &mut packed].map(|all| {
                    let old = if stays { all.insert(&key, &object) } else { all.remove(&key) };
                    [contents(old), contents(all.get(&key)), contents(all.run_from(&key, |_| true))]
                });
                prop_assert_eq!(found, expected);
                prop_assert_eq!(packed.version_of(&key), shared.version_of(&key));
            }
        }
    }
}
