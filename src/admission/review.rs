//! The AdmissionReview envelope. Objects stay plain JSON and patches only add, so no unknown field is lost.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD};
use json_patch::Patch;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};

use super::{
    memory::Share,
    parts::{Reader, Reads},
    refusal::Refusal,
};
use crate::{
    api::{Metadata, condition::shortened},
    rules::{cause::Cause, patch::Additions},
    runtime::access::User,
};

const API_VERSION: &str = "admission.k8s.io/v1";
/// Bounds the answer to a request with a great many faults.
const LISTED_LIMIT: usize = 100;
const WARNING_LIMIT: usize = 1024;
const TEXT_LIMIT: usize = 4096;
/// How many times larger than its text a list of empty groups is.
const USER_GROWTH: usize = 16;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Review<'a> {
    #[serde(borrow)]
    api_version: Cow<'a, str>,
    #[serde(borrow)]
    request: Unread<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Unread<'a> {
    uid: String,
    #[serde(default)]
    namespace: String,
    #[serde(borrow)]
    user_info: Option<&'a RawValue>,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
    #[serde(borrow)]
    old_object: Option<&'a RawValue>,
}

pub struct Request {
    pub uid: String,
    pub namespace: String,
    /// Left as text, since few handlers ask.
    user_info: Box<str>,
    /// The parts that the route [`Reads`].
    pub object: Value,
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
    pub fn parse(body: &[u8], reads: Reads, share: &mut Share) -> Result<Self, Refusal> {
        let Review { api_version, request } = serde_json::from_slice(body).map_err(|error| {
            let fault = if error.is_data() {
                "it needs apiVersion and request.uid, as strings"
            } else {
                "it is not valid JSON"
            };
            Refusal::NoReview(format!(": {fault} (line {}, column {})", error.line(), error.column()))
        })?;
        if api_version != API_VERSION {
            return Err(Refusal::NoReview(format!(" of {API_VERSION}")));
        }
        let (Unread { uid, namespace, .. }, user_info) = (&request, request.user_info.map_or("{}", RawValue::get));
        // Each is copied into answers, or into every call to the hub.
        let fields =
            [("request.uid", &**uid, 1), ("request.namespace", namespace, 1), ("request.userInfo", user_info, 256)];
        if let Some((field, _, limit)) = fields.into_iter().find(|(_, text, kib)| text.len() > kib << 10) {
            return Err(Refusal::FieldTooLarge(field, limit));
        }
        share.grow(user_info.len() * USER_GROWTH)?;
        let mut reader = Reader::new(share);
        let (object, old_object) = (reader.object(request.object, reads)?, reader.object(request.old_object, reads)?);
        Ok(Self { uid: request.uid, namespace: request.namespace, user_info: user_info.into(), object, old_object })
    }

    pub fn user(&self) -> Result<User, Malformed> {
        let user: User = serde_json::from_str(&self.user_info).map_err(|_| Malformed("userInfo"))?;
        // Each missing right names the user.
        if user.username.len() > TEXT_LIMIT { Err(Malformed("userInfo")) } else { Ok(user) }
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

    /// The AdmissionReview that answers, as JSON.
    pub fn into_review(self, uid: &str) -> Vec<u8> {
        let allowed = self.causes.is_empty();
        let status = (!allowed).then(|| {
            let listed = self.causes.iter().take(LISTED_LIMIT);
            let mut causes: Vec<_> = listed.map(|cause| shortened(&cause.to_string(), TEXT_LIMIT)).collect();
            if self.causes.len() > LISTED_LIMIT {
                causes.push(format!("and {} more", self.causes.len() - LISTED_LIMIT));
            }
            json!({"status": "Failure", "code": 422, "reason": "Invalid", "message": causes.join("\n")})
        });
        let patch = Some(&self.patch).filter(|patch| allowed && !patch.is_empty());
        let patch = patch.and_then(|patch| serde_json::to_vec(patch).ok()).map(|patch| BASE64_STANDARD.encode(patch));
        // The API server drops a warning that holds a control character.
        let printable = |warning: &String| shortened(&warning.replace(char::is_control, " "), WARNING_LIMIT);
        let warnings = self.warnings.iter().take(LISTED_LIMIT).map(printable).collect();
        let patch_type = patch.as_ref().map(|_| "JSONPatch");
        let response = Response { uid, allowed, status, patch_type, patch, warnings };
        let mut text = Vec::with_capacity(512);
        // Writing to a Vec cannot fail.
        let _ =
            serde_json::to_writer(&mut text, &Answer { api_version: API_VERSION, kind: "AdmissionReview", response });
        text
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Answer<'a> {
    api_version: &'static str,
    kind: &'static str,
    response: Response<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}
