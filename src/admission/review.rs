//! Reads and writes AdmissionReviews. Objects stay plain JSON and patches only add, so no unknown field is lost.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD};
use json_patch::Patch;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};

use super::{
    error::RequestError,
    fields::{Reader, Reads},
    memory::Reservation,
};
use crate::{
    api::{Metadata, condition::shortened},
    rules::{cause::Cause, patch::Additions},
    runtime::access::User,
};

const API_VERSION: &str = "admission.k8s.io/v1";
/// The most causes, and the most warnings, that one response lists.
const MAX_LISTED: usize = 100;
const WARNING_LIMIT: usize = 1024;
const TEXT_LIMIT: usize = 4096;
/// How many times larger `userInfo` can get when it is parsed. A list of empty groups is the worst case.
const USER_INFO_GROWTH: usize = 16;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Review<'a> {
    #[serde(borrow)]
    api_version: Cow<'a, str>,
    #[serde(borrow)]
    request: RawRequest<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawRequest<'a> {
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
    /// Unparsed, because few handlers read it.
    user_info: Box<str>,
    /// Only the fields that the route [`Reads`].
    pub object: Value,
    pub old_object: Value,
}

/// Names a part of the request that does not match its schema.
pub struct Malformed(&'static str);

/// The object, or the old one, as a handler reads it.
pub struct Reviewed<Spec> {
    pub metadata: Metadata,
    pub spec: Spec,
}

impl Request {
    pub fn parse(body: &[u8], reads: Reads, reservation: &mut Reservation) -> Result<Self, RequestError> {
        let Review { api_version, request } = serde_json::from_slice(body).map_err(|error| {
            let problem = if error.is_data() {
                "it needs apiVersion and request.uid, as strings"
            } else {
                "it is not valid JSON"
            };
            RequestError::NotAReview { problem, line: error.line(), column: error.column() }
        })?;
        if api_version != API_VERSION {
            return Err(RequestError::WrongVersion(API_VERSION));
        }
        let RawRequest { uid, namespace, .. } = &request;
        let user_info = request.user_info.map_or("{}", RawValue::get);
        // These fields are copied into responses, or into every call to the hub, so each has a limit in KiB.
        let fields =
            [("request.uid", &**uid, 1), ("request.namespace", namespace, 1), ("request.userInfo", user_info, 256)];
        if let Some((field, _, limit)) = fields.into_iter().find(|(_, text, kib)| text.len() > kib << 10) {
            return Err(RequestError::FieldTooLarge(field, limit));
        }
        reservation.grow(user_info.len() * USER_INFO_GROWTH)?;
        let mut reader = Reader::new(reservation);
        let object = reader.object(request.object, reads)?;
        let old_object = reader.object(request.old_object, reads)?;
        Ok(Self { uid: request.uid, namespace: request.namespace, user_info: user_info.into(), object, old_object })
    }

    pub fn user(&self) -> Result<User, Malformed> {
        let user: User = serde_json::from_str(&self.user_info).map_err(|_| Malformed("userInfo"))?;
        // A denial repeats the name for each missing right.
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

/// A handler's result. With any cause, the request is denied.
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
    /// Denies the request if it introduces the error. An error that the old object had too is only a warning, so that
    /// it cannot block an edit that fixes something else.
    pub fn deny_if_new(&mut self, is_new: bool, cause: Cause) {
        if is_new { self.causes.push(cause) } else { self.warnings.push(cause.to_string()) }
    }

    /// The AdmissionReview to respond with, as JSON.
    pub fn into_review(self, uid: &str) -> Vec<u8> {
        let allowed = self.causes.is_empty();
        let status = (!allowed).then(|| {
            let listed = self.causes.iter().take(MAX_LISTED);
            let mut causes: Vec<_> = listed.map(|cause| shortened(&cause.to_string(), TEXT_LIMIT)).collect();
            if self.causes.len() > MAX_LISTED {
                causes.push(format!("and {} more", self.causes.len() - MAX_LISTED));
            }
            json!({"status": "Failure", "code": 422, "reason": "Invalid", "message": causes.join("\n")})
        });
        let patch = Some(&self.patch).filter(|patch| allowed && !patch.is_empty());
        let patch = patch.and_then(|patch| serde_json::to_vec(patch).ok()).map(|patch| BASE64_STANDARD.encode(patch));
        // The API server drops a warning that holds a control character.
        let printable = |warning: &String| shortened(&warning.replace(char::is_control, " "), WARNING_LIMIT);
        let warnings = self.warnings.iter().take(MAX_LISTED).map(printable).collect();
        let patch_type = patch.as_ref().map(|_| "JSONPatch");
        let response = Response { uid, allowed, status, patch_type, patch, warnings };
        let mut text = Vec::with_capacity(512);
        let review = ResponseReview { api_version: API_VERSION, kind: "AdmissionReview", response };
        // Writing to a Vec cannot fail.
        let _ = serde_json::to_writer(&mut text, &review);
        text
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ResponseReview<'a> {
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
