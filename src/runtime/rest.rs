//! Sends requests to one API server, with a deadline and a limit on each reply. No body is ever logged.

use std::{pin::Pin, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderValue, Method, Response, StatusCode, header};
use http_body_util::BodyExt;
use kube::client::Body;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, timeout_at};
use tower::BoxError;

use super::{
    brake::Brake,
    connections::{IsWatch, Lane, ReplyBody},
    error::{ApiError, Status, with_causes},
    limits::{CALL_TIMEOUT, Limits, Reply, WRITE_TIMEOUT},
    metrics,
    paths::escape,
    retry,
    transport::{TokenSource, Transport},
    warnings::Warnings,
    watch_spec::WatchSpec,
    workers::MemberCall,
};
use crate::api::{Object, object::null_as_default};

pub(super) const JSON: &str = "application/json";
const USER_AGENT: &str = concat!("hubtender/", env!("CARGO_PKG_VERSION"));
const PAGE_SIZE: usize = 250;
/// An API server puts this header on every reply.
const AUDIT_ID: &str = "audit-id";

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

/// The HTTP layer under a client. Clones share its connections and limits.
#[derive(Clone)]
pub(super) struct RestClient {
    shared: Arc<Shared>,
    impersonated: Option<Arc<str>>,
    pub brake: Brake,
    pub lane: Lane,
    warnings: Option<Warnings>,
}

struct Shared {
    transport: Transport,
    tokens: Option<Arc<dyn TokenSource>>,
    cluster_type: ClusterType,
    limits: Limits,
}

/// One request.
pub(super) struct Call {
    pub method: Method,
    pub path: String,
    pub accept: &'static str,
    pub content_type: &'static str,
    pub body: Bytes,
}

impl Call {
    pub fn get(path: String, accept: &'static str) -> Self {
        Self { method: Method::GET, path, accept, content_type: JSON, body: Bytes::new() }
    }
}

/// When one attempt at a call must be over, its reply included.
#[derive(Clone, Copy)]
struct Deadline {
    at: Instant,
    limit: Duration,
}

impl Deadline {
    fn of(call: &Call) -> Self {
        let limit = if call.method == Method::GET { CALL_TIMEOUT } else { WRITE_TIMEOUT };
        Self { at: Instant::now() + limit, limit }
    }

    async fn bound<T>(self, work: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
        timeout_at(self.at, work).await.unwrap_or(Err(ApiError::Timeout(self.limit.as_secs())))
    }
}

#[derive(Deserialize)]
#[serde(bound = "T: Deserialize<'de>")]
struct Page<T = Box<RawValue>> {
    metadata: PageMetadata,
    #[serde(deserialize_with = "null_as_default")]
    items: Vec<T>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct PageMetadata {
    resource_version: String,
    r#continue: String,
}

impl RestClient {
    pub fn new(transport: Transport, cluster_type: ClusterType, tokens: Option<Arc<dyn TokenSource>>) -> Self {
        let limits = Limits::new(cluster_type == ClusterType::Member);
        Self {
            shared: Arc::new(Shared { transport, tokens, cluster_type, limits }),
            impersonated: None,
            warnings: None,
            brake: Brake::default(),
            lane: Lane::Shared,
        }
    }

    pub fn impersonating(&self, user: Option<&str>) -> Self {
        Self { impersonated: user.map(Into::into), ..self.clone() }
    }

    /// Other callers will share a watch, so it must not run as the first caller's user, or in its lane.
    pub fn for_watches(&self) -> Self {
        Self { impersonated: None, lane: Lane::Shared, ..self.clone() }
    }

    pub fn noting(&self, warnings: &Warnings) -> Self {
        Self { warnings: Some(warnings.clone()), ..self.clone() }
    }

    pub fn limits(&self) -> &Limits {
        &self.shared.limits
    }

    pub async fn get<T: DeserializeOwned>(&self, path: String) -> Result<T, ApiError> {
        self.call(Call::get(path, JSON)).await
    }

    /// Returns the resource version to watch from.
    pub async fn list_each(
        &self,
        spec: &WatchSpec,
        mut each: impl FnMut(Object) -> Result<(), ApiError>,
    ) -> Result<String, ApiError> {
        let decode = |item: Box<RawValue>| {
            let object = spec.decode(&item)?;
            if spec.should_store(&object.metadata) { each(object) } else { Ok(()) }
        };
        self.list_items(spec, decode).await
    }

    /// Lists page by page, with smaller pages if one is too large.
    pub async fn list_items<T: DeserializeOwned>(
        &self,
        spec: &WatchSpec,
        mut each: impl FnMut(T) -> Result<(), ApiError>,
    ) -> Result<String, ApiError> {
        let mut size = PAGE_SIZE;
        let mut token = String::new();
        let mut pages = 0;
        loop {
            pages += 1;
            self.limits().check_pages(pages)?;
            let path = format!("{}limit={size}&continue={}", spec.path()?, escape(&token));
            let page = match self.call::<Page<T>>(Call::get(path, spec.accept_for_list())).await {
                Err(ApiError::TooLarge(_) | ApiError::TooLargeParsed(_)) if size > 1 => {
                    size = size.div_ceil(8);
                    continue;
                }
                page => page?,
            };
            page.items.into_iter().try_for_each(&mut each)?;
            token = page.metadata.r#continue;
            if token.is_empty() {
                return Ok(page.metadata.resource_version);
            }
        }
    }

    /// Whether the server's present resource version is before `version`, or cannot be compared with it.
    pub async fn is_behind(&self, spec: &WatchSpec, version: &str) -> Result<bool, ApiError> {
        let page: Page = self.call(Call::get(format!("{}limit=1", spec.path()?), spec.accept_for_list())).await?;
        let [present, seen] = [&page.metadata.resource_version, version].map(|it| it.parse::<u64>().ok());
        Ok(present.zip(seen).is_none_or(|(present, seen)| present < seen))
    }

    pub async fn call<T: DeserializeOwned>(&self, call: Call) -> Result<T, ApiError> {
        serde_json::from_slice(self.exchange(call).await?.json()?).map_err(|_| ApiError::Undecodable)
    }

    /// Checks the reply's size, but does not parse it.
    pub async fn call_for_text(&self, call: Call) -> Result<String, ApiError> {
        self.exchange(call).await?.into_text()
    }

    /// It is boxed, or every caller's future would grow by the size of the HTTP client's state.
    fn exchange(&self, call: Call) -> Pin<Box<impl Future<Output = Result<Reply<'_>, ApiError>>>> {
        Box::pin(async move {
            let _waiting = (self.shared.cluster_type == ClusterType::Member).then(MemberCall::begin);
            let (body, deadline) = self.open(&call, false).await?;
            deadline.bound(self.read(body)).await
        })
    }

    async fn read(&self, mut body: ReplyBody) -> Result<Reply<'_>, ApiError> {
        let mut reply = self.limits().reply();
        while let Some(frame) = body.frame().await {
            if let Ok(data) = frame.map_err(|error| transport_error(&*error))?.into_data() {
                reply.push(&data)?;
            }
        }
        Ok(reply)
    }

    /// Starts a watch. Only its start has a deadline.
    pub async fn watch(&self, call: &Call) -> Result<ReplyBody, ApiError> {
        Ok(self.open(call, true).await?.0)
    }

    /// Sends a call, again where that is safe, and returns the body of a successful reply.
    async fn open(&self, call: &Call, is_watch: bool) -> Result<(ReplyBody, Deadline), ApiError> {
        let mut retries = 0;
        let mut may_renew = true;
        loop {
            let deadline = Deadline::of(call);
            let (reply, token) = deadline.bound(self.attempt(call, is_watch)).await?;
            let wait = match reply.map(Response::into_parts) {
                Err(error) => {
                    let wait = error.downcast_ref().and_then(|error| retry::after_error(error, &call.method, retries));
                    wait.ok_or_else(|| transport_error(&*error))?
                }
                Ok((head, body)) if head.status.is_success() => return Ok((body, deadline)),
                Ok((head, body)) => {
                    let wait = retry::after_refusal(head.status, &head.headers, &call.method, retries);
                    if let Some(wait) = wait {
                        wait
                    } else {
                        let status = Status::from_reply(head.status, deadline.bound(self.read(body)).await?.json()?);
                        let source = self.shared.tokens.as_ref().zip(token).filter(|_| status.is_unauthenticated());
                        if let Some((tokens, token)) = source
                            && std::mem::take(&mut may_renew)
                            && timeout_at(deadline.at, tokens.rejected(token)).await == Ok(true)
                        {
                            continue;
                        }
                        let error = ApiError::Refused(Arc::new(status));
                        if error.is_unknown_kind() && !head.headers.contains_key(AUDIT_ID) {
                            deadline.bound(self.confirm_api_server()).await?;
                        }
                        return Err(error);
                    }
                }
            };
            sleep(wait).await;
            retries += 1;
        }
    }

    /// A gateway that has lost its route answers 404 too. That must not be read as "this kind is not served", which
    /// would mean that its objects are gone.
    async fn confirm_api_server(&self) -> Result<(), ApiError> {
        let (reply, _) = self.attempt(&Call::get("/version".into(), JSON), false).await?;
        match reply.map_err(|error| transport_error(&*error))?.status() {
            StatusCode::OK | StatusCode::FORBIDDEN => Ok(()),
            code => Err(ApiError::Transport(format!(
                "even /version gets HTTP {code}; check the server's URL, and any gateway in front of it"
            ))),
        }
    }

    /// Sends a call once. Returns the outcome, and the token that it went with.
    async fn attempt(
        &self,
        call: &Call,
        is_watch: bool,
    ) -> Result<(Result<Response<ReplyBody>, BoxError>, Option<HeaderValue>), ApiError> {
        let token = match &self.shared.tokens {
            Some(tokens) => Some(tokens.token().await.map_err(ApiError::NoToken)?),
            None => None,
        };
        let is_write = call.method != Method::GET;
        if is_write && self.brake.is_on() {
            return Err(ApiError::CalledOff);
        }
        let mut request = self.request(call, token.clone())?;
        if is_watch {
            request.extensions_mut().insert(IsWatch);
        }
        let reply = self.shared.transport.send(request).await;
        let code = reply.as_ref().map_or(0, |reply| reply.status().as_u16());
        metrics::count_api_call(self.shared.cluster_type.label(), &call.method, code);
        if let (Some(warnings), Ok(reply), true) = (&self.warnings, &reply, is_write) {
            warnings.record(reply.headers());
        }
        Ok((reply, token))
    }

    fn request(&self, call: &Call, token: Option<HeaderValue>) -> Result<http::Request<Body>, ApiError> {
        let mut request = http::Request::builder();
        if self.lane != Lane::default() {
            request = request.extension(self.lane);
        }
        if let Some(mut token) = token {
            token.set_sensitive(true);
            request = request.header(header::AUTHORIZATION, token);
        }
        if let Some(user) = &self.impersonated {
            // The server reads an empty name as no impersonation, which would act with our own rights.
            let name =
                Some(user.trim()).filter(|name| !name.is_empty()).ok_or_else(|| ApiError::BadName(user.to_string()))?;
            request = request.header("Impersonate-User", name);
        }
        request
            .method(&call.method)
            .uri(&call.path)
            .header(header::ACCEPT, HeaderValue::from_static(call.accept))
            .header(header::CONTENT_TYPE, HeaderValue::from_static(call.content_type))
            .header(header::USER_AGENT, const { HeaderValue::from_static(USER_AGENT) })
            .body(Body::from(call.body.clone()))
            .map_err(|error| transport_error(&error))
    }
}

pub(super) fn transport_error(error: &dyn std::error::Error) -> ApiError {
    let text = with_causes(error);
    // rustls appends the current time. That would give each probe a new message, and so cause a status write.
    let text = text.split_once(": verification time ").map_or(text.as_str(), |(cause, _)| cause);
    let text = text.trim_start_matches("ServiceError: ").replace("client error (Connect)", "cannot connect");
    ApiError::Transport(text)
}

#[cfg(test)]
mod tests {
    use super::*;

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
}
