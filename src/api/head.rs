//! Reads an object's metadata from its text, without building the rest. A fleet's watches do that for every event.

use std::{borrow::Cow, collections::BTreeMap};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::object::{Identity, Metadata, null_as_default};

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Head<'a> {
    name: String,
    namespace: String,
    uid: String,
    resource_version: String,
    deletion_timestamp: Option<Timestamp>,
    #[serde(borrow, deserialize_with = "null_as_default")]
    labels: BTreeMap<Text<'a>, Text<'a>>,
    #[serde(borrow, deserialize_with = "null_as_default")]
    annotations: BTreeMap<Text<'a>, Text<'a>>,
    #[serde(borrow, deserialize_with = "null_as_default")]
    pub managed_fields: Vec<ManagedFields<'a>>,
}

/// One item of `metadata.managedFields`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ManagedFields<'a> {
    #[serde(borrow)]
    pub manager: Cow<'a, str>,
    #[serde(borrow)]
    pub operation: Cow<'a, str>,
    #[serde(borrow)]
    pub subresource: Cow<'a, str>,
    #[serde(borrow)]
    pub fields_v1: Option<&'a RawValue>,
}

/// serde borrows a `Cow` only where it is a field.
#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl std::borrow::Borrow<str> for Text<'_> {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl<'a> Head<'a> {
    /// `None` if the object has no metadata, or it is malformed.
    pub fn of(object: &'a str) -> Option<Self> {
        #[derive(Deserialize)]
        struct Object<'a> {
            #[serde(borrow)]
            metadata: Head<'a>,
        }
        Some(serde_json::from_str::<Object>(object).ok()?.metadata)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        Some(&self.labels.get(key)?.0)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        Some(&self.annotations.get(key)?.0)
    }

    /// Only its [`Identity`].
    pub fn into_metadata(self) -> Metadata {
        let Self { name, namespace, uid, resource_version, deletion_timestamp, .. } = self;
        Identity { name, namespace, uid, resource_version, deletion_timestamp }.into()
    }
}
