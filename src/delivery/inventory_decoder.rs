//! Decodes many of a member's inventories within one limit, since a small Secret can unpack to a large inventory.

use std::sync::Arc;

use super::{
    inventory::{Entry, Inventory, Owner},
    release::Release,
};
use crate::api::Object;

const LIMIT_MIB: usize = 256;
/// The most that a byte of JSON takes once it is decoded, apart from entries and releases, as in a list of empty strings.
const DECODED_PER_BYTE: usize = 8;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the other Deliveries' inventories in namespace {namespace} take more than {LIMIT_MIB} MiB once decoded")]
pub struct TooLarge {
    namespace: String,
}

#[derive(Default)]
pub struct Decoder {
    used: usize,
}

impl Decoder {
    /// `None` if it is damaged.
    pub fn decode(&mut self, object: &Object) -> Result<Option<Inventory>, TooLarge> {
        if self.used > LIMIT_MIB << 20 {
            return Err(TooLarge { namespace: object.metadata.namespace.clone() });
        }
        let (read, bytes) = Inventory::decode_measured(object);
        let items = |it: &Inventory| {
            (it.objects.len() + it.kept.len()) * size_of::<Entry>() + it.releases.len() * size_of::<Release>()
        };
        self.used += bytes * DECODED_PER_BYTE + read.as_ref().map_or(0, items);
        Ok(read.ok())
    }
}

/// The readable inventories among `objects`, other than `owner`'s. It returns all of them or an error, and never a part.
pub fn others(objects: &[Arc<Object>], owner: &Owner) -> Result<Vec<Inventory>, TooLarge> {
    let mut decoder = Decoder::default();
    let others = objects.iter().filter(|object| !owner.is_named_by(&object.metadata));
    others.filter_map(|object| decoder.decode(object).transpose()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        api::{Key, Metadata},
        rules::delivery::gzip::pack_quickly,
    };

    #[test]
    fn small_secrets_that_unpack_to_too_much_together_are_refused_and_none_is_skipped() {
        let secret = |name: usize| {
            let owner = Owner::new("hub", &Key::new("ns", name.to_string()));
            let json = format!(r#"{{"owner": "{owner}", "objects": [{}{{}}]}}"#, "{},".repeat(100_000));
            let metadata = Metadata { name: owner.inventory_key("").name, ..Metadata::default() };
            Arc::new(Object::from_parts(metadata, "{}").with_attachment(&pack_quickly(json.as_bytes())))
        };
        let secrets: Vec<_> = (0..12).map(secret).collect();
        let count = |secrets| others(secrets, &Owner::default()).map(|all| all.len());
        assert_eq!(count(&secrets[..2]), Ok(2));
        assert_eq!(count(&secrets), Err(TooLarge { namespace: String::new() }));
    }
}
