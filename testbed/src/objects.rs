//! Reading, patching, deleting and waiting for the objects of one kind.

use serde_json::Value;

use crate::{Api, ApiError, retry};

const MERGE_PATCH: &str = "application/merge-patch+json";

/// The objects of one kind, in one namespace or all. Made by [`Api::objects`].
#[derive(Clone, Debug)]
pub struct Objects {
    api: Api,
    api_version: String,
    kind: String,
    namespace: String,
}

impl Objects {
    pub(crate) fn new(api: Api, api_version: &str, kind: &str) -> Self {
        Self { api, api_version: api_version.to_owned(), kind: kind.to_owned(), namespace: String::new() }
    }

    /// Narrows to one namespace. Cluster-scoped kinds ignore it.
    pub fn within(self, namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..self }
    }

    /// One object.
    pub fn get(&self, name: &str) -> Result<Value, ApiError> {
        self.api.request("GET", &self.path(name)?, None)
    }

    /// Whether the object exists. Panics on any failure but "not found", which must never pass for absence.
    #[track_caller]
    pub fn exists(&self, name: &str) -> bool {
        match self.get(name) {
            Ok(_) => true,
            Err(ApiError { code: 404, .. }) => false,
            Err(error) => panic!("getting {}: {error}", self.describe(name)),
        }
    }

    /// Every object.
    pub fn list(&self) -> Result<Vec<Value>, ApiError> {
        self.list_labelled("")
    }

    /// The objects that match a label selector written without spaces, such as `a=b,c`.
    pub fn list_labelled(&self, selector: &str) -> Result<Vec<Value>, ApiError> {
        let mut list = self.api.request("GET", &format!("{}?labelSelector={selector}", self.path("")?), None)?;
        Ok(list["items"].as_array_mut().map(std::mem::take).unwrap_or_default())
    }

    /// Sends a JSON merge patch, in which `null` removes a field.
    pub fn patch(&self, name: &str, patch: &Value) -> Result<Value, ApiError> {
        self.api.send("PATCH", &self.path(name)?, MERGE_PATCH, Some(patch))
    }

    /// Merges `status` into the object's status subresource.
    pub fn patch_status(&self, name: &str, status: &Value) -> Result<Value, ApiError> {
        let patch = serde_json::json!({"status": status});
        self.api.send("PATCH", &(self.path(name)? + "/status"), MERGE_PATCH, Some(&patch))
    }

    /// Sends a list of JSON Patch operations.
    pub fn json_patch(&self, name: &str, operations: &Value) -> Result<Value, ApiError> {
        self.api.send("PATCH", &self.path(name)?, "application/json-patch+json", Some(operations))
    }

    /// Asks for deletion, without waiting for finalizers.
    pub fn delete(&self, name: &str) -> Result<Value, ApiError> {
        self.api.request("DELETE", &self.path(name)?, None)
    }

    /// Waits until the object exists and `holds` accepts it, and returns it. `what` continues "until the object …".
    #[track_caller]
    pub fn wait(&self, name: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        retry(&format!("{} {what}", self.describe(name)), || match self.get(name) {
            Ok(object) if holds(&object) => Ok(object),
            Ok(object) => Err(readable(object)),
            Err(error) => Err(error.to_string()),
        })
    }

    /// Waits until the object exists, and returns it.
    #[track_caller]
    pub fn wait_present(&self, name: &str) -> Value {
        self.wait(name, "exists", |_| true)
    }

    /// Waits until the API server says that there is no such object.
    #[track_caller]
    pub fn wait_gone(&self, name: &str) {
        retry(&format!("{} is gone", self.describe(name)), || match self.get(name) {
            Err(ApiError { code: 404, .. }) => Ok(()),
            Err(error) => Err(error.to_string()),
            Ok(object) => Err(readable(object)),
        });
    }

    /// The object's URL path, or the collection's when `name` is empty.
    pub fn path(&self, name: &str) -> Result<String, ApiError> {
        let collection = self.api.collection(&self.api_version, &self.kind, &self.namespace)?;
        Ok(if name.is_empty() { collection } else { format!("{collection}/{name}") })
    }

    fn describe(&self, name: &str) -> String {
        format!("{} {}", self.kind, format!("{}/{name}", self.namespace).trim_start_matches('/'))
    }
}

fn readable(mut object: Value) -> String {
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.remove("managedFields");
    }
    object.to_string()
}
