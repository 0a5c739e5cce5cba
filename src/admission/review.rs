//! The AdmissionReview envelope. Objects stay plain JSON, so nothing that we do not know is dropped.

use base64::{Engine, prelude::BASE64_STANDARD};
use json_patch::Patch;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    api::{Metadata, condition::shortened},
    rules::{cause::Cause, patch::Additions},
    runtime::access::User,
};

const API_VERSION: &str = "admission.k8s.io/v1";
/// Bounds the answer to a request with a great many faults.
const LISTED_LIMIT: usize = 100;
const WARNING_LIMIT: usize = 1024;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Review {
    api_version: String,
    request: Request,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub uid: String,
    #[serde(default)]
    pub namespace: String,
    #[serde(default)]
    pub user_info: User,
    #[serde(default)]
    pub object: Value,
    #[serde(default)]
    pub old_object: Value,
}

/// A part of the object that cannot be read as its schema says.
pub struct Malformed(&'static str);

/// The object, or the old one, as a handler reads it.
pub struct Reviewed<Spec> {
    pub metadata: Metadata,
    pub spec: Spec,
}

impl Request {
    /// The error says where the body is wrong, and quotes none of it.
    pub fn parse(body: &[u8]) -> Result<Self, String> {
        let review: Review = serde_json::from_slice(body).map_err(|error| {
            let fault = if error.is_data() {
                "it needs apiVersion and request.uid, as strings"
            } else {
                "it is not valid JSON"
            };
            format!("the body is not an AdmissionReview: {fault} (line {}, column {})", error.line(), error.column())
        })?;
        if review.api_version != API_VERSION {
            return Err(format!("the body is not an AdmissionReview of {API_VERSION}"));
        }
        Ok(review.request)
    }

    pub fn new_state<Spec: DeserializeOwned + Default>(&self) -> Result<Reviewed<Spec>, Malformed> {
        self.read(&self.object)
    }

    /// `None` on a create.
    pub fn old_state<Spec: DeserializeOwned + Default>(&self) -> Result<Option<Reviewed<Spec>>, Malformed> {
        (!self.old_object.is_null()).then(|| self.read(&self.old_object)).transpose()
    }

    fn read<Spec: DeserializeOwned + Default>(&self, object: &Value) -> Result<Reviewed<Spec>, Malformed> {
        let mut metadata = Metadata::deserialize(&object["metadata"]).map_err(|_| Malformed("metadata"))?;
        if metadata.namespace.is_empty() {
            metadata.namespace.clone_from(&self.namespace);
        }
        let spec = Option::deserialize(&object["spec"]).map_err(|_| Malformed("spec"))?;
        Ok(Reviewed { metadata, spec: spec.unwrap_or_default() })
    }
}

/// A handler's answer. Any cause makes it a denial.
#[derive(Default)]
pub struct Verdict {
    pub causes: Vec<Cause>,
    pub warnings: Vec<String>,
    pub patch: Patch,
}

impl From<Malformed> for Verdict {
    fn from(Malformed(field): Malformed) -> Self {
        Self::from(vec![Cause::new(field, "does not match the resource's schema; see kubectl explain")])
    }
}

impl From<Vec<Cause>> for Verdict {
    fn from(causes: Vec<Cause>) -> Self {
        Self { causes, ..Self::default() }
    }
}

impl From<Additions> for Verdict {
    fn from(additions: Additions) -> Self {
        Self { patch: additions.into_patch(), ..Self::default() }
    }
}

impl Verdict {
    /// Denies for a fault that this request brings in. One that was there already only warns, so that it cannot block
    /// the edit that mends something else.
    pub fn fault(&mut self, is_new: bool, cause: Cause) {
        if is_new { self.causes.push(cause) } else { self.warnings.push(cause.to_string()) }
    }

    pub fn into_review(self, uid: &str) -> Value {
        let mut response = json!({"uid": uid, "allowed": self.causes.is_empty()});
        if !self.causes.is_empty() {
            let mut causes: Vec<String> = self.causes.iter().take(LISTED_LIMIT).map(Cause::to_string).collect();
            if self.causes.len() > LISTED_LIMIT {
                causes.push(format!("and {} more", self.causes.len() - LISTED_LIMIT));
            }
            response["status"] =
                json!({"status": "Failure", "code": 422, "reason": "Invalid", "message": causes.join("\n")});
        } else if !self.patch.is_empty() {
            response["patchType"] = "JSONPatch".into();
            response["patch"] = BASE64_STANDARD.encode(self.patch.to_string()).into();
        }
        if !self.warnings.is_empty() {
            // The API server drops a warning that holds a control character.
            let printable = |warning: &String| shortened(&warning.replace(char::is_control, " "), WARNING_LIMIT);
            response["warnings"] = self.warnings.iter().take(LISTED_LIMIT).map(printable).collect();
        }
        json!({"apiVersion": API_VERSION, "kind": "AdmissionReview", "response": response})
    }
}
