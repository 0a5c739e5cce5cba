//! Gzip: the `.gz` keys of a source, and what hubtender stores. Unpacking always has a limit.

use std::io::{Read, Write};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, bufread::MultiGzDecoder, write::GzEncoder};
use serde_json::Value;

use crate::rules::source::Source;

const SOURCE_LIMIT: usize = 16 << 20;
const QUICK_LIMIT: usize = 64 << 10;
const SUFFIX: &str = ".gz";

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum UnpackError {
    #[error("it is not valid gzip")]
    Corrupt,
    #[error("it unpacks past the limit")]
    TooLarge,
}

pub fn pack(bytes: &[u8]) -> Vec<u8> {
    pack_at(Compression::default(), bytes)
}

/// For what is written once for each member. Only a large text is worth the time that a smaller result takes.
/// The fastest level is not used, because a watch holds the result.
pub fn pack_quickly(bytes: &[u8]) -> Vec<u8> {
    pack_at(if bytes.len() > QUICK_LIMIT { Compression::default() } else { Compression::new(2) }, bytes)
}

fn pack_at(level: Compression, bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), level);
    // Writing to a Vec cannot fail.
    let _ = encoder.write_all(bytes);
    encoder.finish().unwrap_or_default()
}

pub fn unpack(packed: &[u8], limit: usize) -> Result<Vec<u8>, UnpackError> {
    let mut bytes = Vec::new();
    MultiGzDecoder::new(packed).take(limit as u64 + 1).read_to_end(&mut bytes).map_err(|_| UnpackError::Corrupt)?;
    if bytes.len() > limit { Err(UnpackError::TooLarge) } else { Ok(bytes) }
}

/// The source with its `.gz` keys unpacked, those under the `binaryData` of its `object` included.
pub fn unpack_source(mut source: Source, object: &Value) -> Result<Source, String> {
    for key in source.ignored_keys.extract_if(.., |key| key.ends_with(SUFFIX)) {
        let text = object["binaryData"][&key].as_str().unwrap_or_default().replace(['\r', '\n'], "");
        let bytes = BASE64_STANDARD.decode(text).map_err(|_| format!("key {key:?} is not valid base64"))?;
        source.data.insert(key, bytes);
    }
    let mut room = SOURCE_LIMIT;
    for (key, bytes) in source.data.iter_mut().filter(|(key, _)| key.ends_with(SUFFIX)) {
        *bytes = unpack(bytes, room).map_err(|error| match error {
            UnpackError::Corrupt => format!("key {key:?} is not valid gzip; pack it, or drop {SUFFIX} from its name"),
            UnpackError::TooLarge => {
                format!("key {key:?} unpacks past the limit of {} MiB; split the source", SOURCE_LIMIT >> 20)
            }
        })?;
        room -= bytes.len();
    }
    Ok(source)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn unpacked(packed: &[u8]) -> Result<Source, String> {
        let object = json!({"binaryData": {"a.gz": BASE64_STANDARD.encode(packed), "logo": "AA=="}});
        unpack_source(Source::from_config_map(&object), &object)
    }

    #[test]
    fn only_gz_keys_are_taken_from_binary_data() {
        let source = unpacked(&pack(b"text")).unwrap();
        assert_eq!(source.data, [("a.gz".to_owned(), b"text".to_vec())].into());
        assert_eq!(source.ignored_keys, ["logo"]);
    }

    #[test]
    fn a_bomb_or_a_cut_file_is_refused() {
        assert!(unpacked(&pack(&[0; 1 << 20]).repeat(17)).unwrap_err().contains("limit of 16 MiB"));
        assert!(unpacked(&pack(b"some text")[..14]).unwrap_err().contains("not valid gzip"));
    }
}
