//! An object from a payload, made ready to send.

use std::{borrow::Cow, fmt};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use crate::{
    api::{Key, Kind, kind::group_of},
    rules::{hash::sha256_hex, manifest::Manifest},
};

/// Server-set metadata that `kubectl get -o yaml` leaves in a manifest. It is removed, since the API server refuses it
/// or takes it for a precondition.
const SERVER_METADATA: [&str; 6] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"];
/// How much of `generateName` the API server keeps.
const GENERATED_PREFIX_LIMIT: usize = 58;

pub struct Desired {
    pub api_version: String,
    pub kind: String,
    pub key: Key,
    /// Whether the object is a Secret, or comes from one. Errors about it must then not quote values.
    pub confidential: bool,
    body: Value,
}

impl Desired {
    pub fn new(manifest: Manifest, from_secret: bool) -> Self {
        let Manifest { api_version, kind, namespace, name, object: mut body, .. } = manifest;
        let name = name.unwrap_or_else(|| generated_name(&body));
        if let Some(metadata) = body.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.retain(|field, _| !SERVER_METADATA.contains(&field.as_str()));
            metadata.insert("name".into(), name.clone().into());
        }
        let is_secret = api_version == "v1" && kind == "Secret";
        if is_secret {
            encode_string_data(&mut body);
        }
        let key = Key::new(namespace.unwrap_or_default(), name);
        Self { api_version, kind, key, confidential: from_secret || is_secret, body }
    }

    pub fn body(&self) -> &Value {
        &self.body
    }

    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    /// The group and kind that this object defines, if it is a CRD.
    pub fn defines(&self) -> Option<(&str, &str)> {
        let spec = self.body.get("spec").filter(|_| self.kind == "CustomResourceDefinition")?;
        spec["group"].as_str().zip(spec["names"]["kind"].as_str())
    }

    /// The request body for the object. A namespace on a cluster-scoped object is ignored.
    pub fn body_for(&self, kind: &Kind) -> Cow<'_, Value> {
        let mut body = Cow::Borrowed(&self.body);
        if !kind.namespaced
            && !self.key.namespace.is_empty()
            && let Some(metadata) = body.to_mut()["metadata"].as_object_mut()
        {
            metadata.remove("namespace");
        }
        body
    }
}

impl fmt::Display for Desired {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.key)
    }
}

/// The name for an object that has only `generateName`. Its suffix is a hash of the content, since a random one would
/// create another object on each retry.
fn generated_name(body: &Value) -> String {
    let prefix = body["metadata"]["generateName"].as_str().unwrap_or_default();
    let prefix = &prefix[..prefix.floor_char_boundary(GENERATED_PREFIX_LIMIT)];
    format!("{prefix}{}", &sha256_hex([body.to_string()])[..5])
}

/// Moves a Secret's `stringData` into `data`. Owning a key of `stringData` gives no ownership in `data`, so a key that
/// is dropped from the manifest would otherwise stay for ever.
fn encode_string_data(secret: &mut Value) {
    let Some(plain) = secret["stringData"].as_object() else { return };
    let encode = |(key, value): (&String, &Value)| Some((key.clone(), BASE64_STANDARD.encode(value.as_str()?).into()));
    // A malformed Secret is left for the server to refuse.
    let Some(encoded) = plain.iter().map(encode).collect() else { return };
    if let Some(fields) = secret.as_object_mut() {
        fields.remove("stringData");
        json_patch::merge(fields.entry("data").or_insert(Value::Null), &Value::Object(encoded));
    }
}

#[cfg(test)]
pub mod tests {
    use serde_json::json;

    use super::*;
    use crate::rules::manifest::parse_file;

    pub fn desired(object: &Value) -> Desired {
        Desired::new(parse_file("key", &object.to_string(), false).manifests.remove(0), false)
    }

    #[test]
    fn string_data_joins_data_and_wins() {
        let secret = desired(&json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s", "resourceVersion": "7"},
            "data": {"a": "b2xk", "b": "b2xk"}, "stringData": {"a": "new"},
        }));
        let expected = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "data": {"a": "bmV3", "b": "b2xk"}});
        assert_eq!(secret.body, expected);
        assert!(secret.confidential);
    }

    #[test]
    fn a_generated_name_follows_the_content() {
        let job = |n| {
            desired(&json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"generateName": "run-"}, "n": n}))
        };
        assert!(job(1).key.name.starts_with("run-"));
        assert_eq!(job(1).key, job(1).key);
        assert_ne!(job(1).key, job(2).key);
    }
}
