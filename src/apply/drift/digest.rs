//! The digest of the fields that we own. Inventories store it, so it is a stored format.

use std::{collections::HashMap, sync::LazyLock};

use parking_lot::Mutex;
use smol_str::SmolStr;

use crate::{
    api::head::ManagedFields,
    apply::{field_set::add, ownership::Fields},
    rules::hash::sha256_hex,
};

const REMEMBERED_BYTES: usize = 1 << 20;
/// About what an entry takes besides its text.
const ENTRY_BYTES: usize = 128;

/// By the text of a set of fields. An object has the same text in every member, and after most changes.
#[derive(Default)]
struct Remembered {
    digests: HashMap<Box<str>, SmolStr>,
    bytes: usize,
}

pub fn owned_fields_digest(all: &[ManagedFields<'_>], manager: &str) -> SmolStr {
    static REMEMBERED: LazyLock<Mutex<Remembered>> = LazyLock::new(Mutex::default);
    let own = all.iter().filter(|entry| entry.manager == manager && entry.subresource.is_empty());
    let sets = own.filter_map(|entry| Some(entry.fields_v1?.get()));
    let mut first_two = sets.clone();
    let (Some(only), None) = (first_two.next(), first_two.next()) else { return digest_of_union(sets) };
    if let Some(digest) = REMEMBERED.lock().digests.get(only) {
        return digest.clone();
    }
    let digest = digest_of_union(sets);
    REMEMBERED.lock().add(only, &digest);
    digest
}

fn digest_of_union<'a>(sets: impl Iterator<Item = &'a str>) -> SmolStr {
    let mut sets = sets.filter_map(|set| serde_json::from_str::<Fields>(set).ok());
    let mut union = sets.next().unwrap_or_default();
    sets.for_each(|more| add(&mut union, &more));
    sha256_hex([serde_json::to_vec(&union).unwrap_or_default()])[..16].into()
}

impl Remembered {
    fn add(&mut self, set: &str, digest: &str) {
        self.bytes += set.len() + ENTRY_BYTES;
        if self.bytes > REMEMBERED_BYTES {
            *self = Self::default();
        } else {
            self.digests.insert(set.into(), digest.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_digest_depends_on_the_fields_alone_however_often_it_is_asked_for() {
        let digest = |sets: &[&str]| {
            let entries: Vec<_> = sets.iter().map(|set| format!(r#"{{"manager":"us","fieldsV1":{set}}}"#)).collect();
            let text = format!(r#"[{}, {{"manager":"them","fieldsV1":{{"f:c":{{}}}}}}]"#, entries.join(","));
            owned_fields_digest(&serde_json::from_str::<Vec<_>>(&text).unwrap(), "us")
        };
        let [a, b, both] = [r#"{"f:a":{}}"#, r#"{"f:b":{}}"#, r#"{"f:a":{},"f:b":{}}"#];
        for _ in 0..2 {
            assert_eq!(digest(&[a]), sha256_hex([a])[..16].to_owned());
            assert_eq!(digest(&[a, b]), sha256_hex([both])[..16].to_owned());
            assert_eq!(digest(&[r#"{"f:b": {}, "f:a": {}}"#]), sha256_hex([both])[..16].to_owned());
        }
    }

    #[test]
    fn what_is_remembered_has_a_limit() {
        let mut remembered = Remembered::default();
        (0..100).for_each(|index| remembered.add(&index.to_string().repeat(100_000), "digest"));
        assert!(remembered.digests.keys().map(|set| set.len()).sum::<usize>() <= REMEMBERED_BYTES);
    }
}
