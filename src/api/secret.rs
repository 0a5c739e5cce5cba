//! The type and data of a Secret. Neither `Debug` nor an error shows a value.

use std::{collections::BTreeMap, fmt};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::kind::Kind;

/// The type of a Secret that names none.
const DEFAULT_TYPE: &str = "Opaque";

/// A Secret without its metadata. Get one from `Client::get`, `Object::decode` or [`Secret::from_value`].
#[derive(Clone, Default)]
pub struct Secret {
    r#type: Option<String>,
    /// A value that cannot be decoded fails only the readers of its key.
    data: BTreeMap<String, Result<Vec<u8>, InvalidBase64>>,
}

/// A value under `data` is not base64. Only a Secret that no API server has accepted can have one.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("key {key:?} of the Secret's data is not valid base64; encode it, or put it under stringData")]
pub struct InvalidBase64 {
    pub key: String,
}

impl Secret {
    pub fn kind() -> Kind {
        Kind::of::<k8s_openapi::api::core::v1::Secret>()
    }

    /// Reads a Secret's JSON. As on an API server, `stringData` overrides `data` but does not excuse bad base64 in it.
    pub fn from_value(object: &Value) -> Self {
        let mut data = BTreeMap::new();
        for (key, text) in string_entries(&object["data"]) {
            // An API server allows the line breaks that the `base64` command writes by default.
            let decoded = BASE64_STANDARD.decode(text.replace(['\r', '\n'], ""));
            data.insert(key.clone(), decoded.map_err(|_| InvalidBase64 { key: key.clone() }));
        }
        for (key, text) in string_entries(&object["stringData"]) {
            if let Ok(value) = data.entry(key.clone()).or_insert(Ok(Vec::new())) {
                *value = text.into();
            }
        }
        let r#type = object["type"].as_str().filter(|name| !name.is_empty()).map(Into::into);
        Self { r#type, data }
    }

    pub fn r#type(&self) -> &str {
        self.r#type.as_deref().unwrap_or(DEFAULT_TYPE)
    }

    /// The decoded value of `key`, or `None` if the Secret lacks that key.
    pub fn get(&self, key: &str) -> Result<Option<&[u8]>, InvalidBase64> {
        self.data.get(key).map(|value| value.as_deref().map_err(Clone::clone)).transpose()
    }

    /// The value of `key`, or `None` if it is missing or is not UTF-8 text.
    pub fn text(&self, key: &str) -> Option<&str> {
        str::from_utf8(self.get(key).ok()??).ok()
    }

    /// Every decoded value, by key.
    pub fn into_data(self) -> Result<BTreeMap<String, Vec<u8>>, InvalidBase64> {
        self.data.into_iter().map(|(key, value)| Ok((key, value?))).collect()
    }
}

/// The entries of a JSON map of strings, such as `data`. A null value reads as empty, as it does in Go.
pub fn string_entries(map: &Value) -> impl Iterator<Item = (&String, &str)> {
    map.as_object().into_iter().flatten().map(|(key, value)| (key, value.as_str().unwrap_or_default()))
}

impl<'de> Deserialize<'de> for Secret {
    /// Accepts JSON of any shape, because serde's error for a wrong type quotes the value.
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Ok(Self::from_value(&Value::deserialize(input)?))
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secret").field("type", &self.r#type()).field("keys", &self.data.keys()).finish()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn data_is_decoded_and_string_data_overrides_it() {
        let secret = Secret::from_value(&json!({"data": {"a": "dGV4\ndA==", "b": "AA=="}, "stringData": {"b": "new"}}));
        assert_eq!(["a", "b", "c"].map(|key| secret.text(key)), [Some("text"), Some("new"), None]);
    }

    #[test]
    fn bad_base64_fails_only_its_own_key() {
        let secret = Secret::from_value(&json!({"data": {"a": "hunter2!", "b": "/w=="}, "stringData": {"a": "new"}}));
        assert_eq!(secret.get("a"), Err(InvalidBase64 { key: "a".into() }));
        assert_eq!(secret.get("b"), Ok(Some(&[0xff][..])));
        assert_eq!(secret.into_data(), Err(InvalidBase64 { key: "a".into() }));
    }

    #[test]
    fn debug_output_shows_no_value_whatever_the_shape() {
        let shown = |object| format!("{:?}", serde_json::from_value::<Secret>(object));
        assert_eq!(shown(json!({"stringData": {"a": "hunter2"}})), r#"Ok(Secret { type: "Opaque", keys: ["a"] })"#);
        assert_eq!(shown(json!({"type": "a", "data": "hunter2"})), r#"Ok(Secret { type: "a", keys: [] })"#);
    }
}
