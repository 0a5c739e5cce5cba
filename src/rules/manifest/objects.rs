//! Finds the objects in a document: expands lists, and checks that each object can be addressed on an API server.

use std::fmt;

use serde_json::Value;

use super::{error::LineError, limits::Budget, tree::Document};

/// One object of a payload.
#[derive(Clone)]
pub struct Manifest {
    /// Its `apiVersion`.
    pub api_version: String,
    /// Its `kind`.
    pub kind: String,
    /// Its `metadata.namespace`, unless that is absent or empty.
    pub namespace: Option<String>,
    /// Its `metadata.name`; `None` only with `generateName`.
    pub name: Option<String>,
    /// The key of the source that holds it.
    pub key: String,
    /// Where it starts in that key's value, counted from 1.
    pub line: usize,
    /// The whole object.
    pub object: Value,
}

impl fmt::Debug for Manifest {
    /// Leaves out the body, which may be a Secret's.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, key, line, .. } = self;
        f.debug_struct("Manifest").field("kind", kind).field("key", key).field("line", line).finish_non_exhaustive()
    }
}

/// Gathers the objects of one key.
pub(super) struct Collector<'a> {
    pub key: &'a str,
    pub budget: &'a mut Budget,
    pub manifests: &'a mut Vec<Manifest>,
}

impl Collector<'_> {
    /// Adds a document's objects. `is_array` says that the key's whole value starts with `[`.
    pub fn document(&mut self, document: Document, is_array: bool) -> Result<(), LineError> {
        let Document { value, line, item_lines } = document;
        match value {
            Value::Null => Ok(()),
            Value::Array(items) if is_array => self.items(items, line, &item_lines),
            Value::Array(_) => {
                Err(LineError::new(line, "the document is a sequence; separate objects with `---`, or use kind: List"))
            }
            object => self.object(object, line, &item_lines),
        }
    }

    fn items(&mut self, items: Vec<Value>, line: usize, item_lines: &[usize]) -> Result<(), LineError> {
        let lines = item_lines.iter().copied().chain(std::iter::repeat(line));
        items.into_iter().zip(lines).try_for_each(|(item, line)| self.object(item, line, &[]))
    }

    fn object(&mut self, mut object: Value, line: usize, item_lines: &[usize]) -> Result<(), LineError> {
        let error = |message| LineError::new(line, message);
        if !object.is_object() {
            return Err(error("expected a Kubernetes object, with apiVersion, kind and metadata".into()));
        }
        if is_list(&object) {
            let mut items = match object.get_mut("items").map(Value::take) {
                Some(Value::Array(items)) => items,
                Some(Value::Null) => Vec::new(),
                _ => return Err(error("a list needs its objects in a sequence under items".into())),
            };
            items.iter_mut().try_for_each(|item| self.inherit_type(item, &object, line))?;
            return self.items(items, line, item_lines);
        }
        self.budget.spend_object(line)?;
        self.manifests.push(Manifest::of(object, self.key, line).map_err(error)?);
        Ok(())
    }

    /// An API server leaves the type out of the items of, say, a `ConfigMapList`.
    fn inherit_type(&mut self, item: &mut Value, list: &Value, line: usize) -> Result<(), LineError> {
        let kind = list["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).unwrap_or_default();
        if let (Some(item), Some(api_version)) = (item.as_object_mut(), list["apiVersion"].as_str())
            && !kind.is_empty()
            && !item.contains_key("kind")
        {
            self.budget.spend_copy(kind.len() + api_version.len(), line)?;
            item.insert("kind".into(), kind.into());
            item.entry("apiVersion").or_insert_with(|| api_version.into());
        }
        Ok(())
    }
}

/// A custom resource may be called `AllowList` and have `items`, but unlike a list it has a name.
fn is_list(object: &Value) -> bool {
    let named = ["name", "generateName"]
        .iter()
        .any(|field| object["metadata"][field].as_str().is_some_and(|name| !name.is_empty()));
    match object["kind"].as_str() {
        Some("List") => !named || object["apiVersion"] == "v1",
        Some(kind) => kind.ends_with("List") && !named && object.get("items").is_some(),
        None => false,
    }
}

impl Manifest {
    /// Checks that one object can be addressed on an API server.
    pub fn of(object: Value, key: &str, line: usize) -> Result<Self, String> {
        let required = |field| text(&object[field], field)?.ok_or(format!("the object has no {field}; add one"));
        let api_version = required("apiVersion")?;
        let kind = required("kind")?;
        if api_version.split('/').count() > 2 || !api_version.split('/').all(is_path_segment) {
            return Err("apiVersion must be a version or group/version, such as v1 or apps/v1".into());
        }
        let metadata = &object["metadata"];
        let name = path_segment(&metadata["name"], "metadata.name")?;
        let namespace = path_segment(&metadata["namespace"], "metadata.namespace")?;
        if name.is_none() && text(&metadata["generateName"], "metadata.generateName")?.is_none() {
            return Err("the object has no metadata.name; add one".into());
        }
        Ok(Self { api_version, kind, namespace, name, key: key.into(), line, object })
    }
}

/// An optional string, where empty means absent as it does in Go.
fn text(value: &Value, field: &str) -> Result<Option<String>, String> {
    match value {
        Value::Null => Ok(None),
        Value::String(text) => Ok((!text.is_empty()).then(|| text.clone())),
        _ => Err(format!("{field} must be a string; put quotes around a number or a word such as y, no or on")),
    }
}

fn path_segment(value: &Value, field: &str) -> Result<Option<String>, String> {
    match text(value, field)? {
        // An expression may hold '/' or '%', for example in a label's key. Its result is checked after rendering.
        Some(text) if !is_path_segment(&text) && !text.contains("${") => {
            Err(format!("{field} may not be '.' or '..', nor hold '/' or '%'"))
        }
        text => Ok(text),
    }
}

/// Every kind requires this of its names, because they become part of a URL.
fn is_path_segment(text: &str) -> bool {
    !matches!(text, "" | "." | "..") && !text.contains(['/', '%'])
}
