//! How a watch's cache holds its objects: shared with its readers, or packed where a fleet has millions of them.

use std::{
    collections::BTreeMap,
    num::NonZeroU64,
    sync::{Arc, LazyLock},
};

use uuid::Uuid;

use super::interner::Interner;
use crate::api::{Key, Metadata, Object, object::Identity};

/// Objects in the order of their keys.
pub(super) enum Objects {
    Shared(BTreeMap<Key, Arc<Object>>),
    /// Each read makes a copy.
    Packed(Vec<Packed>),
}

/// An object's identity and body, in a fraction of the memory. Its copies in the other members share what they can.
pub(super) struct Packed {
    key: Arc<Key>,
    stamp: Stamp,
    content: Arc<Content>,
}

#[derive(PartialEq, Eq, Hash)]
struct Content {
    body: Box<str>,
    attachment: Box<[u8]>,
}

/// The rest of an [`Identity`].
enum Stamp {
    /// As an API server writes them, for an object that is not being deleted.
    Usual {
        uid: Uuid,
        version: NonZeroU64,
    },
    Other(Box<Identity>),
}

/// The longest text that is shared. The interner may keep one after its last user, outside any member's limit.
const SHARED_LIMIT: usize = 256;

impl Stamp {
    fn of(it: &Metadata) -> Self {
        Self::usual(it).unwrap_or_else(|| {
            let (uid, resource_version) = (it.uid.clone(), it.resource_version.clone());
            let deletion_timestamp = it.deletion_timestamp;
            Self::Other(Identity { uid, resource_version, deletion_timestamp, ..Identity::default() }.into())
        })
    }

    /// `None` unless the numbers read back as the same text.
    fn usual(it: &Metadata) -> Option<Self> {
        let (uid, version) = (Uuid::try_parse(&it.uid).ok()?, it.resource_version.parse().ok()?);
        let is_exact = *uid.hyphenated().encode_lower(&mut Uuid::encode_buffer()) == *it.uid
            && !it.resource_version.starts_with(['+', '0']);
        (is_exact && !it.is_deleting()).then_some(Self::Usual { uid, version })
    }

    fn version(&self) -> Option<u64> {
        match self {
            Self::Usual { version, .. } => Some(version.get()),
            Self::Other(identity) => identity.resource_version.parse().ok(),
        }
    }

    fn identity(&self, key: &Key) -> Identity {
        let Key { namespace, name } = key.clone();
        match self {
            Self::Usual { uid, version } => {
                let (uid, resource_version) = (uid.to_string(), version.to_string());
                Identity { name, namespace, uid, resource_version, deletion_timestamp: None }
            }
            Self::Other(identity) => Identity { name, namespace, ..Identity::clone(identity) },
        }
    }
}

impl Packed {
    fn of(object: &Object, replaced: Option<&Self>) -> Self {
        static KEYS: LazyLock<Interner<Key>> = LazyLock::new(Interner::default);
        static CONTENTS: LazyLock<Interner<Content>> = LazyLock::new(Interner::default);
        let Object { metadata, attachment, .. } = object;
        let key = match replaced {
            Some(replaced) => replaced.key.clone(),
            None if metadata.namespace.len() + metadata.name.len() <= SHARED_LIMIT => KEYS.share(object.key().into()),
            None => object.key().into(),
        };
        let copy = || Arc::new(Content { body: object.body().into(), attachment: attachment.clone() });
        let content = match replaced.map(|replaced| &replaced.content) {
            Some(old) if *old.body == *object.body() && old.attachment == *attachment => old.clone(),
            // It holds only marks then, which are the same in every member.
            _ if attachment.is_empty() && object.body().len() <= SHARED_LIMIT => CONTENTS.share(copy()),
            _ => copy(),
        };
        Self { key, stamp: Stamp::of(metadata), content }
    }

    fn unpack(&self) -> Arc<Object> {
        let Content { body, attachment } = &*self.content;
        Arc::new(Object::from_parts(self.stamp.identity(&self.key).into(), body).with_attachment(attachment))
    }
}

fn find(all: &[Packed], key: &Key) -> Result<usize, usize> {
    all.binary_search_by(|it| Key::cmp(&it.key, key))
}

impl Objects {
    pub fn get(&self, key: &Key) -> Option<Arc<Object>> {
        match self {
            Self::Shared(all) => all.get(key).cloned(),
            Self::Packed(all) => Some(all[find(all, key).ok()?].unpack()),
        }
    }

    /// The object's resource version, without the cost of a copy.
    pub fn version_of(&self, key: &Key) -> Option<u64> {
        match self {
            Self::Shared(all) => all.get(key)?.metadata.resource_version.parse().ok(),
            Self::Packed(all) => all[find(all, key).ok()?].stamp.version(),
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
                        all.reserve_exact(all.len() / 8 + 2);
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

    fn contents(objects: impl IntoIterator<Item = Arc<Object>>) -> Vec<(Metadata, String, Box<[u8]>)> {
        objects.into_iter().map(|it| (it.metadata.clone(), it.body().into(), it.attachment.clone())).collect()
    }

    const UID: &str = "[0a]{8}(-[0aF]{4}){3}-0{12}|[0a]{8}(-[0a]{4}){3}-0{12}|[0a]{32}|[/a]{0,2}";
    const VERSION: &str = "[+0]?[0-9a]{0,3}|[1-9][0-9]{19}";

    proptest! {
        #[test]
        fn packed_objects_read_back_as_shared_ones_do(
            steps in prop::collection::vec(
                ("[a/é]{0,2}", "[aé]{0,2}", UID, VERSION, "[/é\"]{0,4}", "[ab]?", any::<[bool; 2]>()),
                0..30,
            )
        ) {
            let (mut shared, mut packed) = (Objects::Shared(BTreeMap::new()), Objects::Packed(Vec::new()));
            for (namespace, name, uid, resource_version, text, attachment, [stays, is_deleting]) in steps {
                let deletion_timestamp = is_deleting.then_some(jiff::Timestamp::UNIX_EPOCH);
                let identity = Identity { name, namespace, uid, resource_version, deletion_timestamp };
                let object = Object::reduced(identity.into(), &json!({"text": text}));
                let object = Arc::new(object.with_attachment(attachment.as_bytes()));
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
