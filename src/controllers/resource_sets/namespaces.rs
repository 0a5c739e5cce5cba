//! Reads whether a namespace of the hub is being deleted. The Clusters of a namespace share one read.

use std::{collections::HashMap, time::Duration};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use k8s_openapi::api::core::v1::Namespace;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    api::{Key, Kind, Object},
    runtime::{ApiError, Client, Watch},
};

/// How long a read is reused.
const REUSE: Duration = Duration::from_secs(2);

/// Whether a live read shows that the namespace is being deleted. False if we may not read namespaces.
pub async fn is_terminating(hub: &Client, namespace: &str) -> Result<bool, ApiError> {
    match hub.get::<Object>(&Kind::of::<Namespace>(), &Key::cluster_scoped(namespace)).await {
        Err(error) if error.code() == Some(403) => Ok(false),
        live => Ok(live?.is_some_and(|namespace| namespace.metadata.is_deleting())),
    }
}

#[derive(Default)]
pub struct NamespaceCache(Mutex<HashMap<String, NamespaceRead>>);

struct NamespaceRead {
    began: Instant,
    /// How many Bindings had been deleted when the read began.
    deleted_bindings: u64,
    answer: Shared<BoxFuture<'static, Result<bool, ApiError>>>,
}

impl NamespaceCache {
    /// As [`is_terminating`]. A read is reused only if no Binding has been deleted since it began, because that
    /// deletion may be the first sign of the namespace's.
    pub async fn is_terminating(&self, hub: &Client, namespace: &str, bindings: &Watch) -> Result<bool, ApiError> {
        let answer = {
            let mut reads = self.0.lock();
            let deleted_bindings = bindings.deletion_count();
            reads.retain(|_, read| read.deleted_bindings == deleted_bindings && read.began.elapsed() < REUSE);
            let begin = || {
                let hub = hub.clone();
                let namespace = namespace.to_owned();
                let answer = async move { is_terminating(&hub, &namespace).await };
                NamespaceRead { began: Instant::now(), deleted_bindings, answer: answer.boxed().shared() }
            };
            reads.entry(namespace.into()).or_insert_with(begin).answer.clone()
        };
        answer.await
    }
}
