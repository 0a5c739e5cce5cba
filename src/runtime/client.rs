//! The client for one cluster: reads, writes, watches, discovery and access checks.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use k8s_openapi::api::core::v1::Namespace;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::{
    access::{Right, User},
    api_set::{self, GroupVersion},
    apply_body::{ConditionalApply, json_that_is_yaml},
    brake::Brake,
    connections::Lane,
    discovery::{self, AllKinds, KindCache},
    error::ApiError,
    limits::Reservation,
    paths::{collection_path, escape, object_path},
    rest::{Call, ClusterType, JSON, RestClient},
    transport::{self, TokenSource, TransportError},
    warnings::Warnings,
    watch::{SharedWatches, Watch},
    watch_spec::WatchSpec,
};
use crate::api::{Key, Kind, Metadata, Object, non_empty, object::Identity};

const CONCURRENT_ACCESS_REVIEWS: usize = 8;
const USUAL_CALLS_AT_ONCE: usize = 8;

/// A client for one cluster. Clones share its connection, watches and discovery cache.
#[derive(Clone)]
pub struct Client {
    rest: RestClient,
    caches: Arc<Caches>,
    field_manager: Arc<str>,
    is_dry_run: bool,
    calls_at_once: usize,
}

#[derive(Default)]
struct Caches {
    watches: SharedWatches,
    kinds: KindCache,
}

impl Client {
    pub fn new(config: kube::Config, cluster_type: ClusterType) -> Result<Self, TransportError> {
        Self::with_tokens(config, cluster_type, None)
    }

    /// A client that asks `tokens` for each request's credential, in place of a token or password in `config`.
    pub fn with_tokens(
        mut config: kube::Config,
        cluster_type: ClusterType,
        tokens: Option<Arc<dyn TokenSource>>,
    ) -> Result<Self, TransportError> {
        if tokens.is_some() {
            let user = &mut config.auth_info;
            (user.token, user.token_file, user.username, user.password) = (None, None, None, None);
        }
        Ok(Self::of(RestClient::new(transport::connect(config)?, cluster_type, tokens)))
    }

    #[cfg(any(test, fuzzing))]
    pub fn over(transport: transport::Transport, cluster_type: ClusterType) -> Self {
        Self::of(RestClient::new(transport, cluster_type, None))
    }

    fn of(rest: RestClient) -> Self {
        Self {
            rest,
            caches: Arc::default(),
            field_manager: "hubtender".into(),
            is_dry_run: false,
            calls_at_once: USUAL_CALLS_AT_ONCE,
        }
    }

    /// The same cluster, with writes recorded under another name in `managedFields`.
    pub fn with_field_manager(&self, name: &str) -> Self {
        Self { field_manager: name.into(), ..self.clone() }
    }

    /// The same connection, with calls made as another user. Watches are shared, and so are never impersonated.
    pub fn impersonating(&self, user: Option<&str>) -> Self {
        Self { rest: self.rest.impersonating(user), ..self.clone() }
    }

    /// The same connection, with no write started while `brake`, or one that it already has, is on.
    pub fn with_brake(&self, brake: &Brake) -> Self {
        let mut braked = self.clone();
        braked.rest.brake = self.rest.brake.or(brake);
        braked
    }

    /// The same cluster, with calls on a connection that no other work uses. Watches stay on the shared ones.
    pub fn in_lane(&self, lane: Lane) -> Self {
        let mut apart = self.clone();
        apart.rest.lane = lane;
        apart
    }

    /// The same connection, with batches that read or write this many objects at once.
    pub fn with_calls_at_once(self, calls_at_once: usize) -> Self {
        Self { calls_at_once, ..self }
    }

    pub fn calls_at_once(&self) -> usize {
        self.calls_at_once
    }

    pub fn brake(&self) -> &Brake {
        &self.rest.brake
    }

    /// The same connection, with writes checked and answered but not stored.
    pub fn dry_run(&self) -> Self {
        Self { is_dry_run: true, ..self.clone() }
    }

    /// The same connection, with the server's warnings about each write put in `warnings`.
    pub fn noting(&self, warnings: &Warnings) -> Self {
        Self { rest: self.rest.noting(warnings), ..self.clone() }
    }

    pub fn is_dry_run(&self) -> bool {
        self.is_dry_run
    }

    /// `path` ends in `?` or `&`.
    fn with_write_options(&self, mut path: String) -> String {
        path.push_str("fieldManager=");
        path.extend(escape(&self.field_manager));
        path + if self.is_dry_run { "&dryRun=All" } else { "" }
    }

    pub fn field_manager(&self) -> &str {
        &self.field_manager
    }

    /// A live read. `None` means that the server knows the kind and has no such object.
    pub async fn get<T: DeserializeOwned>(&self, kind: &Kind, key: &Key) -> Result<Option<T>, ApiError> {
        unless_absent(self.get_path(object_path(kind, key)?).await, &key.name)
    }

    pub async fn get_path<T: DeserializeOwned>(&self, path: String) -> Result<T, ApiError> {
        self.rest.get(path).await
    }

    /// A live list as the server sends it, in one page.
    pub async fn get_list<T: DeserializeOwned>(&self, kind: &Kind, namespace: Option<&str>) -> Result<T, ApiError> {
        self.get_path(collection_path(kind, namespace)?).await
    }

    /// A live list. It returns every object or an error, and never a part.
    pub async fn list(&self, spec: &WatchSpec) -> Result<Vec<Object>, ApiError> {
        let mut list = BoundedList::new(&self.rest);
        self.rest.list_each(spec, |object| list.push(object)).await?;
        Ok(list.objects)
    }

    /// A live list of only the objects' identities, of which those that are `wanted` are kept.
    pub async fn list_identities(
        &self,
        spec: WatchSpec,
        mut wanted: impl FnMut(&Identity) -> bool,
    ) -> Result<Vec<Object>, ApiError> {
        #[derive(serde::Deserialize)]
        struct Item {
            metadata: Identity,
        }
        let mut list = BoundedList::new(&self.rest);
        let keep = |Item { metadata }| {
            if wanted(&metadata) { list.push(Object::from_parts(metadata.into(), "{}")) } else { Ok(()) }
        };
        self.rest.list_items(&spec.metadata_only(), keep).await?;
        Ok(list.objects)
    }

    /// Creates an object. `namespace` is its `metadata.namespace`, which is empty for a cluster-scoped kind.
    pub async fn create<T: DeserializeOwned>(&self, kind: &Kind, namespace: &str, body: &Value) -> Result<T, ApiError> {
        self.write(Method::POST, collection_path(kind, non_empty(namespace))?, JSON, body).await
    }

    /// As [`Client::create`], making the namespace first if it is missing.
    pub async fn create_with_namespace<T: DeserializeOwned>(
        &self,
        kind: &Kind,
        namespace: &str,
        body: &Value,
    ) -> Result<T, ApiError> {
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

    /// A merge patch that conflicts if the object has changed, or been replaced, since `object` was read.
    pub async fn patch(&self, kind: &Kind, object: &Metadata, patch: Value) -> Result<Object, ApiError> {
        self.merge(object_path(kind, &object.key())?, object, patch).await
    }

    /// As [`Client::patch`], through the status subresource.
    pub async fn patch_status(&self, kind: &Kind, object: &Metadata, status: Value) -> Result<Object, ApiError> {
        self.merge(object_path(kind, &object.key())? + "/status", object, json!({"status": status})).await
    }

    async fn merge(&self, path: String, object: &Metadata, mut patch: Value) -> Result<Object, ApiError> {
        json_patch::merge(&mut patch["metadata"], &json!({"resourceVersion": object.resource_version}));
        self.write(Method::PATCH, path, "application/merge-patch+json", &patch).await
    }

    /// A forced server-side apply. The future does not need `body`.
    pub fn apply<'a, T: DeserializeOwned>(
        &'a self,
        kind: &Kind,
        key: &Key,
        body: &Value,
    ) -> impl Future<Output = Result<T, ApiError>> + use<'a, T> {
        let call = self.apply_call(kind, key, json_that_is_yaml(body));
        async move { self.rest.call(call?).await }
    }

    /// As [`Client::apply`], with a conflict if the object has changed, or gone, since it was `seen`. The reply is left
    /// unparsed.
    pub fn apply_if_unchanged<'a>(
        &'a self,
        kind: &Kind,
        key: &Key,
        body: &ConditionalApply,
        seen: &Metadata,
    ) -> impl Future<Output = Result<String, ApiError>> + use<'a> {
        let call = self.apply_call(kind, key, body.text_for(seen));
        async move { self.rest.call_for_text(call?).await }
    }

    fn apply_call(&self, kind: &Kind, key: &Key, body: String) -> Result<Call, ApiError> {
        let path = self.with_write_options(object_path(kind, key)? + "?force=true&");
        Ok(Call {
            method: Method::PATCH,
            path,
            accept: JSON,
            content_type: "application/apply-patch+yaml",
            body: body.into(),
        })
    }

    /// Deletes `object`, with a conflict if it has changed since it was read. An absent object is a success.
    pub async fn delete(&self, kind: &Kind, object: &Metadata) -> Result<(), ApiError> {
        let preconditions = json!({"uid": object.uid, "resourceVersion": object.resource_version});
        let mut options = json!({"preconditions": preconditions, "propagationPolicy": "Background"});
        if self.is_dry_run {
            options["dryRun"] = json!(["All"]);
        }
        let path = object_path(kind, &object.key())?;
        let body = options.to_string().into();
        let call = Call { method: Method::DELETE, path, accept: JSON, content_type: JSON, body };
        unless_absent(self.rest.call::<IgnoredAny>(call).await, &object.name).map(drop)
    }

    /// Joins the running watch for `spec`, or starts it.
    pub fn watch(&self, spec: WatchSpec) -> Watch {
        self.caches.watches.get_or_start(&self.rest, spec)
    }

    /// Looks up how the cluster addresses a kind.
    pub async fn discover(&self, api_version: &str, kind: &str) -> Result<Kind, ApiError> {
        self.discover_shared(api_version, kind).await.map(Arc::unwrap_or_clone)
    }

    /// As [`Client::discover`], for work that is repeated for each object in each member.
    pub async fn discover_shared(&self, api_version: &str, kind: &str) -> Result<Arc<Kind>, ApiError> {
        self.caches.kinds.discover(&self.rest, api_version, kind).await
    }

    /// Looks up a kind in the most preferred version of its group that has it.
    pub async fn discover_in_group(&self, group: &str, kind: &str) -> Result<Option<Kind>, ApiError> {
        self.caches.kinds.discover_in_group(&self.rest, group, kind).await
    }

    /// Lists every kind. It makes one request for each group version, so it is for commands and not for controllers.
    pub async fn discover_all(&self) -> Result<AllKinds, ApiError> {
        discovery::all_kinds(&self.rest).await
    }

    /// Every group version, with its resources.
    pub async fn api_set(&self) -> Result<Vec<GroupVersion>, ApiError> {
        api_set::read(&self.rest).await
    }

    /// Removes a kind from the discovery cache, after the cluster has stopped serving it.
    pub fn forget_kind(&self, kind: &Kind) {
        self.caches.kinds.forget(kind);
    }

    /// Those of `rights` that `user` lacks, or that this client lacks if there is no user.
    pub async fn missing_rights(&self, user: Option<&User>, rights: Vec<Right>) -> Result<Vec<Right>, ApiError> {
        let if_missing = |right: Right| async move {
            let (kind, review) = right.access_review(user);
            let reviewed: Value = self.write(Method::POST, collection_path(&kind, None)?, JSON, &review).await?;
            Ok::<_, ApiError>((reviewed["status"]["allowed"] != true).then_some(right))
        };
        let checks = stream::iter(rights).map(if_missing).buffered(CONCURRENT_ACCESS_REVIEWS);
        Ok(checks.try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
    }

    async fn write<T: DeserializeOwned>(
        &self,
        method: Method,
        path: String,
        content_type: &'static str,
        body: &Value,
    ) -> Result<T, ApiError> {
        let path = self.with_write_options(path + "?");
        self.rest
            .call(Call {
                method,
                path,
                accept: JSON,
                content_type,
                body: serde_json::to_vec(body).unwrap_or_default().into(),
            })
            .await
    }
}

/// The objects of a list, which count against the cluster's limit while it is read.
struct BoundedList {
    objects: Vec<Object>,
    size: usize,
    reservation: Reservation,
}

impl BoundedList {
    fn new(rest: &RestClient) -> Self {
        Self { objects: Vec::new(), size: 0, reservation: rest.limits().reservation() }
    }

    fn push(&mut self, object: Object) -> Result<(), ApiError> {
        self.size += object.footprint();
        self.objects.push(object);
        self.reservation.grow_to(self.size)
    }
}

/// Turns "no object of this name" into `None`.
pub fn unless_absent<T>(result: Result<T, ApiError>, name: &str) -> Result<Option<T>, ApiError> {
    match result {
        Err(error) if error.is_absent(name) => Ok(None),
        result => result.map(Some),
    }
}
