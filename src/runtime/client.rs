//! Calls to one API server. Every call has a deadline and a cap on its reply, and no body is ever logged.

use std::{fmt::Write, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::FutureExt;
use http::{Method, StatusCode, header};
use http_body_util::BodyExt;
use k8s_openapi::api::core::v1::Namespace;
use kube::client::Body;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, de::DeserializeOwned, de::IgnoredAny};
use serde_json::{Value, json, value::RawValue};

use super::{
    bounds::{Bounds, Reply},
    discovery::KnownKinds,
    error::{ApiError, Status, with_causes},
    metrics,
    transport::{self, ReplyBody, Transport, TransportError},
    watch::{SharedWatches, WatchSpec},
};
use crate::api::{Key, Kind, Metadata, Object, non_empty, object::null_as_default};

pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const PAGE_SIZE: usize = 250;
const THROTTLED_RETRIES: u32 = 3;
const JSON: &str = "application/json";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// Which cluster a client calls. A member's replies have tighter limits than the hub's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClusterType {
    Hub,
    Member,
}

impl ClusterType {
    /// The value of the `cluster` label in metrics.
    fn label(self) -> &'static str {
        match self {
            Self::Hub => "hub",
            Self::Member => "member",
        }
    }
}

/// A handle on one cluster. Clones share its connection, watches and known kinds.
#[derive(Clone)]
pub struct Client {
    shared: Arc<Shared>,
    field_manager: Arc<str>,
    impersonated: Option<Arc<str>>,
    is_dry_run: bool,
}

struct Shared {
    transport: Transport,
    role: ClusterType,
    bounds: Bounds,
    watches: SharedWatches,
    kinds: KnownKinds,
}

pub(super) struct Call {
    method: Method,
    path: String,
    accept: &'static str,
    content_type: &'static str,
    body: Bytes,
}

impl Call {
    pub(super) fn get(path: String, accept: &'static str) -> Self {
        Self { method: Method::GET, path, accept, content_type: JSON, body: Bytes::new() }
    }
}

#[derive(Deserialize)]
struct Page {
    metadata: PageMetadata,
    #[serde(deserialize_with = "null_as_default")]
    items: Vec<Box<RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct PageMetadata {
    resource_version: String,
    r#continue: String,
}

impl Client {
    pub fn new(config: kube::Config, role: ClusterType) -> Result<Self, TransportError> {
        Ok(Self::over(transport::connect(config)?, role))
    }

    pub fn over(transport: Transport, role: ClusterType) -> Self {
        let bounds = Bounds::new(role == ClusterType::Member);
        let shared =
            Shared { transport, role, bounds, watches: SharedWatches::default(), kinds: KnownKinds::default() };
        Self { shared: Arc::new(shared), field_manager: "hubtender".into(), impersonated: None, is_dry_run: false }
    }

    /// The same cluster, with writes recorded under another name in `managedFields`.
    pub fn with_field_manager(&self, name: &str) -> Self {
        Self { field_manager: name.into(), ..self.clone() }
    }

    /// The same connection, with calls made as another user. Watches are shared, and so are never impersonated.
    pub fn impersonating(&self, user: Option<&str>) -> Self {
        Self { impersonated: user.map(Into::into), ..self.clone() }
    }

    /// The same connection, with writes checked and answered but not stored.
    pub fn dry_run(&self) -> Self {
        Self { is_dry_run: true, ..self.clone() }
    }

    fn write_options(&self) -> String {
        format!("fieldManager={}{}", escape(&self.field_manager), if self.is_dry_run { "&dryRun=All" } else { "" })
    }

    pub fn field_manager(&self) -> &str {
        &self.field_manager
    }

    /// A live read. `None` means that the server knows the kind and has no such object.
    pub async fn get<T: DeserializeOwned>(&self, kind: &Kind, key: &Key) -> Result<Option<T>, ApiError> {
        unless_absent(self.get_path(object_path(kind, key)?).await, &key.name)
    }

    pub async fn get_path<T: DeserializeOwned>(&self, path: String) -> Result<T, ApiError> {
        self.call(Call::get(path, JSON)).await
    }

    /// A live list: all of it, or an error.
    pub async fn list(&self, spec: &WatchSpec) -> Result<Vec<Object>, ApiError> {
        let (mut objects, mut size, mut holding) = (Vec::new(), 0, self.bounds().holding());
        let keep = |object: Object| {
            size += object.footprint();
            objects.push(object);
            holding.at_least(size)
        };
        self.list_each(spec, keep).await?;
        Ok(objects)
    }

    /// Lists page by page, and returns the version to watch from.
    pub(super) async fn list_each(
        &self,
        spec: &WatchSpec,
        mut each: impl FnMut(Object) -> Result<(), ApiError>,
    ) -> Result<String, ApiError> {
        let (mut size, mut token, mut pages) = (PAGE_SIZE, String::new(), 0);
        loop {
            pages += 1;
            self.bounds().check_pages(pages)?;
            let path = format!("{}limit={size}&continue={}", spec.path()?, escape(&token));
            let page = match self.call::<Page>(Call::get(path, spec.accept_for_list())).await {
                Err(ApiError::TooLarge(_) | ApiError::TooLargeParsed(_)) if size > 1 => {
                    size = size.div_ceil(8);
                    continue;
                }
                page => page?,
            };
            for item in page.items {
                let object = spec.decode(&item)?;
                if spec.keeps(&object.metadata) {
                    each(object)?;
                }
            }
            token = page.metadata.r#continue;
            if token.is_empty() {
                return Ok(page.metadata.resource_version);
            }
        }
    }

    pub async fn create<T: DeserializeOwned>(&self, kind: &Kind, namespace: &str, body: &Value) -> Result<T, ApiError> {
        self.write(Method::POST, collection_path(kind, non_empty(namespace))?, JSON, body).await
    }

    /// As [`Client::create`], making the namespace first if it is missing.
    pub async fn create_with_namespace(&self, kind: &Kind, namespace: &str, body: &Value) -> Result<Object, ApiError> {
        match self.create(kind, namespace, body).await {
            Err(error) if error.is_absent(namespace) => {
                self.create::<Object>(&Kind::of::<Namespace>(), "", &json!({"metadata": {"name": namespace}})).await?;
                self.create(kind, namespace, body).await
            }
            result => result,
        }
    }

    /// Replaces an object, unless it has changed since the `resourceVersion` in `body`.
    pub async fn replace<T: DeserializeOwned>(&self, kind: &Kind, key: &Key, body: &Value) -> Result<T, ApiError> {
        self.write(Method::PUT, object_path(kind, key)?, JSON, body).await
    }

    /// A merge patch that conflicts if the object has changed, or been replaced, since it was `seen`.
    pub async fn patch(&self, kind: &Kind, seen: &Metadata, patch: Value) -> Result<Object, ApiError> {
        self.merge(object_path(kind, &seen.key())?, seen, patch).await
    }

    /// As [`Client::patch`], through the status subresource.
    pub async fn patch_status(&self, kind: &Kind, seen: &Metadata, status: Value) -> Result<Object, ApiError> {
        self.merge(object_path(kind, &seen.key())? + "/status", seen, json!({"status": status})).await
    }

    async fn merge(&self, path: String, seen: &Metadata, mut patch: Value) -> Result<Object, ApiError> {
        json_patch::merge(&mut patch["metadata"], &json!({"resourceVersion": seen.resource_version}));
        self.write(Method::PATCH, path, "application/merge-patch+json", &patch).await
    }

    /// A forced server-side apply.
    pub async fn apply<T: DeserializeOwned>(&self, kind: &Kind, key: &Key, body: &Value) -> Result<T, ApiError> {
        let path = format!("{}?force=true&{}", object_path(kind, key)?, self.write_options());
        let (content_type, body) = ("application/apply-patch+yaml", json_that_is_yaml(body).into());
        self.call(Call { method: Method::PATCH, path, accept: JSON, content_type, body }).await
    }

    /// Deletes exactly the object that was `seen`: any change since is a conflict. An absent object is a success.
    pub async fn delete(&self, kind: &Kind, seen: &Metadata) -> Result<(), ApiError> {
        let preconditions = json!({"uid": seen.uid, "resourceVersion": seen.resource_version});
        let mut options = json!({"preconditions": preconditions, "propagationPolicy": "Background"});
        if self.is_dry_run {
            options["dryRun"] = json!(["All"]);
        }
        let (path, body) = (object_path(kind, &seen.key())?, options.to_string().into());
        let call = Call { method: Method::DELETE, path, accept: JSON, content_type: JSON, body };
        unless_absent(self.call::<IgnoredAny>(call).await, &seen.name).map(drop)
    }

    async fn write<T: DeserializeOwned>(
        &self,
        method: Method,
        path: String,
        content_type: &'static str,
        body: &Value,
    ) -> Result<T, ApiError> {
        let path = format!("{path}?{}", self.write_options());
        self.call(Call { method, path, accept: JSON, content_type, body: body.to_string().into() }).await
    }

    async fn call<T: DeserializeOwned>(&self, call: Call) -> Result<T, ApiError> {
        let reply = within_deadline(async { self.read(self.open(&call).await?).await }).await?;
        serde_json::from_slice(reply.json()?).map_err(|_| ApiError::Undecodable)
    }

    async fn read(&self, mut body: ReplyBody) -> Result<Reply<'_>, ApiError> {
        let mut reply = self.bounds().reply();
        while let Some(frame) = body.frame().await {
            if let Ok(data) = frame.map_err(|error| transport_error(&*error))?.into_data() {
                reply.push(&data)?;
            }
        }
        Ok(reply)
    }

    /// Sends a call and returns the body of a successful reply. The caller sets the deadline.
    pub(super) async fn open(&self, call: &Call) -> Result<ReplyBody, ApiError> {
        let mut retries = 0;
        loop {
            let reply = self.send(call).await;
            let code = reply.as_ref().map_or(0, |reply| reply.status().as_u16());
            metrics::count_api_call(self.shared.role.label(), &call.method, code);
            let (head, body) = reply?.into_parts();
            if head.status.is_success() {
                return Ok(body);
            }
            // A throttled call was not run, so even a create can be repeated.
            if head.status != StatusCode::TOO_MANY_REQUESTS || retries == THROTTLED_RETRIES {
                let status = Status::from_reply(head.status, self.read(body).await?.json()?);
                return Err(ApiError::Refused(Arc::new(status)));
            }
            tokio::time::sleep(Duration::from_millis(fastrand::u64(200..400) << retries)).await;
            retries += 1;
        }
    }

    async fn send(&self, call: &Call) -> Result<http::Response<ReplyBody>, ApiError> {
        let mut request = http::Request::builder();
        if let Some(user) = &self.impersonated {
            // The server reads an empty name as no impersonation, which would act with our own rights.
            let name =
                Some(user.trim()).filter(|name| !name.is_empty()).ok_or_else(|| ApiError::BadName(user.to_string()))?;
            request = request.header("Impersonate-User", name);
        }
        let request = request
            .method(&call.method)
            .uri(&call.path)
            .header(header::ACCEPT, call.accept)
            .header(header::CONTENT_TYPE, call.content_type)
            .header(header::USER_AGENT, concat!("hubtender/", env!("CARGO_PKG_VERSION")))
            .body(Body::from(call.body.clone()))
            .map_err(|error| transport_error(&error))?;
        self.shared.transport.send(request).await.map_err(|error| transport_error(&*error))
    }

    pub(super) fn bounds(&self) -> &Bounds {
        &self.shared.bounds
    }

    pub(super) fn watches(&self) -> &SharedWatches {
        &self.shared.watches
    }

    pub(super) fn known_kinds(&self) -> &KnownKinds {
        &self.shared.kinds
    }
}

pub(super) fn transport_error(error: &dyn std::error::Error) -> ApiError {
    let text = with_causes(error);
    // rustls goes on to tell the time, which would make each probe a new cause, and so a new status write.
    let text = text.split_once(": verification time ").map_or(text.as_str(), |(cause, _)| cause);
    let text = text.trim_start_matches("ServiceError: ").replace("client error (Connect)", "cannot connect");
    ApiError::Transport(text)
}

pub(super) fn within_deadline<T>(
    call: impl Future<Output = Result<T, ApiError>>,
) -> impl Future<Output = Result<T, ApiError>> {
    // Boxed before any await, or every caller's future would carry a copy of the HTTP machinery's state.
    let call = Box::pin(tokio::time::timeout(CALL_TIMEOUT, call));
    call.map(|result| result.unwrap_or(Err(ApiError::Timeout(CALL_TIMEOUT.as_secs()))))
}

/// Turns "no object of this name" into `None`.
pub fn unless_absent<T>(result: Result<T, ApiError>, name: &str) -> Result<Option<T>, ApiError> {
    match result {
        Err(error) if error.is_absent(name) => Ok(None),
        result => result.map(Some),
    }
}

pub(super) fn escape(text: &str) -> impl std::fmt::Display {
    utf8_percent_encode(text, ESCAPED)
}

/// Names come from users' payloads, and must not be able to address anything else.
fn segment(name: &str) -> Result<impl std::fmt::Display, ApiError> {
    if matches!(name, "" | "." | "..") || name.contains(['/', '%']) {
        return Err(ApiError::BadName(name.into()));
    }
    Ok(escape(name))
}

pub(super) fn version_path(api_version: &str) -> Result<String, ApiError> {
    Ok(match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", segment(group)?, segment(version)?),
        None => format!("/api/{}", segment(api_version)?),
    })
}

/// With no namespace, the path covers all of them.
pub(super) fn collection_path(kind: &Kind, namespace: Option<&str>) -> Result<String, ApiError> {
    let (version, plural) = (version_path(&kind.api_version)?, segment(&kind.plural)?);
    if let Some(namespace) = namespace.filter(|_| kind.namespaced) {
        return Ok(format!("{version}/namespaces/{}/{plural}", segment(namespace)?));
    }
    Ok(format!("{version}/{plural}"))
}

fn object_path(kind: &Kind, key: &Key) -> Result<String, ApiError> {
    Ok(format!("{}/{}", collection_path(kind, Some(&key.namespace))?, segment(&key.name)?))
}

/// The server reads an apply as YAML, which refuses or folds some characters that JSON leaves bare.
fn json_that_is_yaml(value: &Value) -> String {
    let text = value.to_string();
    let is_special =
        |c| matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    if !text.contains(is_special) {
        return text;
    }
    text.chars().fold(String::new(), |mut escaped, c| {
        if is_special(c) {
            let _ = write!(escaped, "\\u{:04x}", u32::from(c));
        } else {
            escaped.push(c);
        }
        escaped
    })
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::{core::v1::Secret, rbac::v1::ClusterRole};

    use super::*;

    #[test]
    fn a_name_cannot_address_another_object() {
        let secrets = Kind::of::<Secret>();
        for (namespace, name) in [("a", ".."), ("a", "b/status"), ("a", "%2e"), ("a", ""), ("", "b"), ("../x", "b")] {
            assert!(matches!(object_path(&secrets, &Key::new(namespace, name)), Err(ApiError::BadName(_))));
        }
        assert_eq!(
            object_path(&Kind::of::<ClusterRole>(), &Key::new("ignored", "system:a?b")).unwrap(),
            "/apis/rbac.authorization.k8s.io/v1/clusterroles/system%3Aa%3Fb"
        );
    }

    #[test]
    fn an_expired_certificate_is_the_same_cause_at_any_time() {
        let at = |seconds| rustls::pki_types::UnixTime::since_unix_epoch(Duration::from_secs(seconds));
        let cause = |now| {
            let expired = rustls::CertificateError::ExpiredContext { time: at(now), not_after: at(1) };
            transport_error(&std::io::Error::other(rustls::Error::from(expired)))
        };
        assert_eq!(cause(2), cause(3));
        assert!(cause(2).to_string().contains("certificate expired"));
    }

    #[test]
    fn characters_that_yaml_would_change_are_escaped() {
        assert_eq!(json_that_is_yaml(&json!("é\u{85}\u{2028}\u{7f}")), r#""é\u0085\u2028\u007f""#);
    }
}
