//! An object of any kind, held compactly: typed metadata, and the rest as JSON text.

use std::{collections::BTreeMap, fmt};

use jiff::Timestamp;
use schemars::{Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};

use super::{CustomKind, Kind, kind::group_of};

/// This annotation holds a copy of the whole object, including a Secret's data, so it is never kept.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// An object's namespace, empty if it is cluster-scoped, and its name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub namespace: String,
    pub name: String,
}

impl Key {
    /// The entries of `map` that are in one namespace.
    pub fn range<'a, T>(map: &'a BTreeMap<Self, T>, namespace: &str) -> impl Iterator<Item = (&'a Self, &'a T)> {
        map.range(Self::new(namespace, "")..).take_while(move |(key, _)| key.namespace == namespace)
    }

    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// What an object in `namespace` calls this one: `name` if that is its namespace too, or else `namespace/name`.
    pub fn name_from(&self, namespace: &str) -> String {
        if self.namespace == namespace { self.name.clone() } else { self.to_string() }
    }

    /// The reverse of [`Self::name_from`].
    pub fn named_from(namespace: &str, name: &str) -> Self {
        let (namespace, name) = name.split_once('/').unwrap_or((namespace, name));
        Self::new(namespace, name)
    }

    pub fn cluster_scoped(name: impl Into<String>) -> Self {
        Self::new("", name)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => f.write_str(&self.name),
            namespace => write!(f, "{namespace}/{}", self.name),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct OwnerReference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block_owner_deletion: Option<bool>,
}

impl OwnerReference {
    /// A reference with neither `controller` nor `blockOwnerDeletion`.
    pub fn plain(kind: &Kind, owner: &Metadata) -> Self {
        Self {
            api_version: kind.api_version.clone(),
            kind: kind.kind.clone(),
            name: owner.name.clone(),
            uid: owner.uid.clone(),
            ..Self::default()
        }
    }

    /// Whether this points at the kind, in any version.
    pub fn is(&self, kind: &CustomKind) -> bool {
        self.kind == kind.kind && group_of(&self.api_version) == kind.group
    }
}

/// The metadata that says which object this is, in which version, and whether it is being deleted.
#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Identity {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub deletion_timestamp: Option<Timestamp>,
}

impl From<Identity> for Metadata {
    fn from(Identity { name, namespace, uid, resource_version, deletion_timestamp }: Identity) -> Self {
        Self { name, namespace, uid, resource_version, deletion_timestamp, ..Self::default() }
    }
}

/// Object metadata without `managedFields` and kubectl's last-applied copy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub creation_timestamp: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_timestamp: Option<Timestamp>,
    #[serde(deserialize_with = "null_as_default")]
    pub labels: BTreeMap<String, String>,
    #[serde(deserialize_with = "without_last_applied")]
    pub annotations: BTreeMap<String, String>,
    #[serde(deserialize_with = "null_as_default")]
    pub finalizers: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub owner_references: Vec<OwnerReference>,
}

impl Metadata {
    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|present| present == finalizer)
    }

    /// A merge patch that adds a finalizer. It replaces the list, so it needs a version check.
    pub fn adding_finalizer(&self, finalizer: &str) -> Value {
        let others = self.finalizers.iter().map(String::as_str).filter(|present| *present != finalizer);
        json!({"metadata": {"finalizers": others.chain([finalizer]).collect::<Value>()}})
    }

    /// A merge patch that removes a finalizer. It replaces the list, so it needs a version check.
    pub fn removing_finalizer(&self, finalizer: &str) -> Value {
        let others = self.finalizers.iter().map(String::as_str).filter(|present| *present != finalizer);
        json!({"metadata": {"finalizers": others.collect::<Value>()}})
    }

    pub fn without_collections(self) -> Self {
        let (labels, annotations, finalizers, owner_references) = Default::default();
        Self { labels, annotations, finalizers, owner_references, ..self }
    }

    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }
}

/// Reads a field in which Kubernetes writes "none" as the empty string, such as `metadata.namespace`.
pub fn non_empty(field: &str) -> Option<&str> {
    Some(field).filter(|field| !field.is_empty())
}

/// Reads JSON `null` as the type's default, as Go does.
pub fn null_as_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(input: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or_default())
}

fn without_last_applied<'de, D: Deserializer<'de>>(input: D) -> Result<BTreeMap<String, String>, D::Error> {
    let mut all: BTreeMap<String, String> = null_as_default(input)?;
    all.remove(LAST_APPLIED);
    Ok(if all.is_empty() { BTreeMap::new() } else { all })
}

/// An object whose fields outside `metadata` are decoded on demand, so a malformed field fails only its readers.
#[derive(Clone)]
pub struct Object {
    pub metadata: Metadata,
    body: Box<str>,
    /// Binary data that a watch's reducer has kept, which would take a third more as text in the body.
    pub attachment: Box<[u8]>,
}

/// A field has another shape than expected. The value is left out, as it may be secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0} does not have the expected shape")]
pub struct ShapeError(Key);

impl Object {
    /// Decodes the fields outside `metadata`.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, ShapeError> {
        serde_json::from_str(&self.body).map_err(|_| ShapeError(self.key()))
    }

    /// Decodes `spec`, reading an absent one as the default.
    pub fn spec<T: DeserializeOwned + Default>(&self) -> Result<T, ShapeError> {
        #[derive(Deserialize)]
        struct Body<T> {
            spec: Option<T>,
        }
        Ok(self.decode::<Body<T>>()?.spec.unwrap_or_default())
    }

    /// Decodes `status`, reading an absent one as the default.
    pub fn status<T: DeserializeOwned + Default>(&self) -> Result<T, ShapeError> {
        #[derive(Deserialize)]
        struct Body<T> {
            status: Option<T>,
        }
        Ok(self.decode::<Body<T>>()?.status.unwrap_or_default())
    }

    /// The `status` of a condition; `None` if it is absent or the conditions are unreadable.
    pub fn condition_status(&self, r#type: &str) -> Option<String> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Status {
            conditions: Vec<Brief>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Brief {
            r#type: String,
            status: String,
        }
        let conditions = self.status::<Status>().ok()?.conditions;
        conditions.into_iter().find(|condition| condition.r#type == r#type).map(|condition| condition.status)
    }

    /// About how many bytes it takes in a watch's cache.
    pub fn footprint(&self) -> usize {
        const TEXT: usize = 64;
        let Metadata { name, namespace, uid, resource_version, labels, annotations, .. } = &self.metadata;
        let entries = labels.iter().chain(annotations).flat_map(<[_; 2]>::from);
        let owners =
            self.metadata.owner_references.iter().flat_map(|it| [&it.api_version, &it.kind, &it.name, &it.uid]);
        // The name and namespace count twice, because the cache's key holds them too.
        let own = [name, name, namespace, namespace, uid, resource_version];
        let texts = own.into_iter().chain(entries).chain(owners).chain(&self.metadata.finalizers);
        size_of::<Self>() + self.body.len() + self.attachment.len() + texts.map(|text| TEXT + text.len()).sum::<usize>()
    }

    pub fn without_body(self) -> Self {
        Self::from_parts(self.metadata, "{}")
    }

    /// Keeps the metadata that has no maps or lists, and the status of one condition.
    pub fn with_only_condition(self, r#type: &str) -> Self {
        let condition = self.condition_status(r#type).map(|status| json!({"type": r#type, "status": status}));
        Self::reduced(self.metadata, &json!({"status": {"conditions": condition.as_slice()}}))
    }

    /// An object with the metadata that has no maps or lists, and with `body` for all the rest.
    pub fn reduced(metadata: Metadata, body: &impl Serialize) -> Self {
        Self::from_parts(metadata.without_collections(), &serde_json::to_string(body).unwrap_or_default())
    }

    pub fn with_attachment(self, attachment: &[u8]) -> Self {
        Self { attachment: attachment.into(), ..self }
    }

    /// `body` is the JSON of the fields outside `metadata`.
    pub fn from_parts(metadata: Metadata, body: &str) -> Self {
        // The text is copied at its exact size. Shrinking a buffer in place would fragment the heap.
        Self { metadata, body: body.into(), attachment: Box::default() }
    }

    /// The JSON of the fields outside `metadata`.
    pub fn body(&self) -> &str {
        &self.body
    }

    /// The whole object, for expressions. It lacks what [`Metadata`] does not keep, so it is not for writing back.
    pub fn to_value(&self, kind: &Kind) -> Value {
        let mut value = self.decode::<Value>().unwrap_or_default();
        value["apiVersion"] = kind.api_version.as_str().into();
        value["kind"] = kind.kind.as_str().into();
        value["metadata"] = json!(self.metadata);
        value
    }

    pub fn key(&self) -> Key {
        self.metadata.key()
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Object({})", self.key())
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        use serde::de::Error;
        let mut fields = BTreeMap::<String, Box<RawValue>>::deserialize(input)?;
        let metadata = match fields.remove("metadata") {
            Some(raw) => serde_json::from_str(raw.get()).map_err(|_| D::Error::custom("malformed metadata"))?,
            None => Metadata::default(),
        };
        // A watch knows the type of its objects, and the items in a list of a built-in kind lack these fields anyway.
        fields.remove("apiVersion");
        fields.remove("kind");
        let body = serde_json::to_string(&fields).map_err(D::Error::custom)?.into_boxed_str();
        Ok(Self { metadata, body, attachment: Box::default() })
    }
}

/// The schema of a field that holds any JSON object.
pub(super) fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_of_the_data_in_metadata_are_not_kept() {
        let object: Object = serde_json::from_value(json!({
            "metadata": {
                "name": "a", "labels": null, "managedFields": [{"manager": "kubectl"}],
                "annotations": {LAST_APPLIED: "password", "kept": "yes"},
            },
            "spec": {"replicas": 2},
        }))
        .unwrap();
        assert_eq!(object.metadata.annotations, BTreeMap::from([("kept".into(), "yes".into())]));
        assert_eq!(object.decode::<Value>().unwrap(), json!({"spec": {"replicas": 2}}));
    }

    #[test]
    fn an_object_cut_to_one_condition_keeps_its_identity_and_little_else() {
        let conditions = json!([{"type": "A", "status": "True"}, {"type": "B", "status": "False", "message": "long"}]);
        let object = json!({"metadata": {"uid": "1", "labels": {"a": "b"}}, "status": {"conditions": conditions}});
        let cut = serde_json::from_value::<Object>(object).unwrap().with_only_condition("B");
        assert_eq!(cut.metadata, Metadata { uid: "1".into(), ..Metadata::default() });
        assert_eq!(cut.status::<Value>().unwrap(), json!({"conditions": [{"type": "B", "status": "False"}]}));
    }

    #[test]
    fn a_shape_error_names_the_object_and_not_the_value() {
        let object: Object = serde_json::from_value(json!({"metadata": {"name": "a"}, "spec": "hunter2"})).unwrap();
        assert_eq!(object.spec::<u8>().unwrap_err().to_string(), "a does not have the expected shape");
    }
}
