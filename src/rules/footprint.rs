//! Estimates how many bytes JSON takes once it is parsed.
//!
//! Five bytes of text can take over 600 as values, so a limit on the text alone does not limit memory.

use std::{cell::Cell, fmt};

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

/// The size of any key or value, in addition to its text.
pub const NODE: usize = 64;
/// The size of a map, without its entries. A map allocates room for eleven entries with its first.
pub const MAP: usize = NODE + 512;
/// The size of a list, without its items. A list allocates room for four items with its first.
pub const LIST: usize = NODE + 96;
/// The most that one byte of JSON can become, as in `{"":{"":0}}`.
pub const WORST_PER_BYTE: usize = (MAP + NODE) / 5;
/// `serde_json` replaces a map that starts with this key by what the string under it parses to.
pub const REPARSED_KEY: &str = "$serde_json::private::RawValue";

/// About how many bytes `value` takes.
pub fn of(value: &Value) -> usize {
    match value {
        Value::String(text) => NODE + text.len(),
        Value::Array(items) => LIST + items.iter().map(of).sum::<usize>(),
        Value::Object(map) if map.is_empty() => LIST,
        Value::Object(map) => MAP + map.iter().map(|(key, item)| NODE + key.len() + of(item)).sum::<usize>(),
        _ => NODE,
    }
}

/// Whether the values in `json`, one or several, would take more than `limit`. It builds nothing, and stops at the
/// limit or a syntax error.
pub fn exceeds(json: &[u8], limit: usize) -> bool {
    if json.len() < limit / WORST_PER_BYTE {
        return false;
    }
    let remaining = Cell::new(Some(limit));
    let mut input = serde_json::Deserializer::from_slice(json);
    while (SizeCounter { remaining: &remaining, per_byte: 1 }).deserialize(&mut input).is_ok() {}
    remaining.get().is_none()
}

/// Reads JSON without building it, and subtracts the size of each value from `remaining`.
#[derive(Clone, Copy)]
struct SizeCounter<'a> {
    remaining: &'a Cell<Option<usize>>,
    per_byte: usize,
}

impl SizeCounter<'_> {
    fn add<E: Error>(self, bytes: usize) -> Result<bool, E> {
        self.remaining.set(self.remaining.get().and_then(|remaining| remaining.checked_sub(bytes)));
        self.remaining.get().map(|_| false).ok_or_else(|| E::custom("over the limit"))
    }
}

impl<'de> DeserializeSeed<'de> for SizeCounter<'_> {
    /// Whether it is [`REPARSED_KEY`].
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<bool, D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for SizeCounter<'_> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E: Error>(self) -> Result<bool, E> {
        self.add(NODE)
    }

    fn visit_bool<E: Error>(self, _: bool) -> Result<bool, E> {
        self.add(NODE)
    }

    fn visit_i64<E: Error>(self, _: i64) -> Result<bool, E> {
        self.add(NODE)
    }

    fn visit_u64<E: Error>(self, _: u64) -> Result<bool, E> {
        self.add(NODE)
    }

    fn visit_f64<E: Error>(self, _: f64) -> Result<bool, E> {
        self.add(NODE)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<bool, E> {
        self.add(NODE + text.len().saturating_mul(self.per_byte)).map(|_| text == REPARSED_KEY)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<bool, A::Error> {
        while items.next_element_seed(self)?.is_some() {}
        self.add(LIST)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<bool, A::Error> {
        let mut own = LIST;
        while let Some(is_reparsed) = entries.next_key_seed(self)? {
            own = MAP;
            entries.next_value_seed(if is_reparsed { Self { per_byte: WORST_PER_BYTE, ..self } } else { self })?;
        }
        self.add(own)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_and_its_parsed_value_have_the_same_size() {
        let value = json!(vec![json!({"": {"": [1, -1, 0.5, null, true, {}, "\"{"]}}); 9]);
        let text = value.to_string();
        assert!(exceeds(text.as_bytes(), of(&value) - 1) && !exceeds(text.as_bytes(), of(&value)));
    }

    #[test]
    fn json_inside_a_string_counts_where_it_would_be_parsed() {
        let hidden = json!(vec![json!({"": {"": 0}}); 1000]);
        let text = json!({REPARSED_KEY: hidden.to_string()}).to_string();
        assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), hidden);
        assert!(exceeds(text.as_bytes(), of(&hidden) / 2));
        assert!(!exceeds(json!({"other": hidden.to_string()}).to_string().as_bytes(), of(&hidden) / 2));
    }
}
