//! Content hashes. They are stored in clusters, so a change to either function makes everything look modified.

use std::collections::BTreeMap;

use ring::digest::{Context, SHA256};

/// The hash that Cluster API records in a Binding: the values in key order, with no key names or separators.
pub fn source_hash(data: &BTreeMap<String, Vec<u8>>) -> String {
    let mut digest = Context::new(&SHA256);
    data.values().for_each(|value| digest.update(value));
    format!("sha256:{}", hex(digest))
}

/// The digest in names that hubtender makes. Each part is prefixed with its length, so moving a boundary changes it.
pub fn sha256_hex(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut digest = Context::new(&SHA256);
    for part in parts {
        let part = part.as_ref();
        digest.update(&(part.len() as u64).to_be_bytes());
        digest.update(part);
    }
    hex(digest)
}

fn hex(digest: Context) -> String {
    let digits = |byte: &u8| [byte >> 4, byte & 15].map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)]));
    digest.finish().as_ref().iter().flat_map(digits).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_hashes_as_cluster_api_hashes_it() {
        let data = [("b.yaml", "b"), ("9.yaml", "nine"), ("Z.yaml", "z"), ("10.yaml", "ten")].map(|(key, name)| {
            (key.to_owned(), format!("apiVersion: v1\nkind: Namespace\nmetadata:\n  name: {name}\n").into_bytes())
        });
        assert_eq!(
            source_hash(&data.into()),
            "sha256:f93b5fe3ea9fd56762728e134aa501b6ed85c69763e9b410573d19f274762f96"
        );
    }

    #[test]
    fn our_digest_is_stable_and_sees_boundaries() {
        assert_eq!(sha256_hex(["ab", "c"]), "601d5476e2ccfe2c87a2bba7a322659734a05749d5b5aa781f513e4912db0d5f");
        assert_ne!(sha256_hex(["ab", "c"]), sha256_hex(["a", "bc"]));
    }
}
