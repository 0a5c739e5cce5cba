//! Whether a namespace of the hub is being deleted, asked once for a whole fleet.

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

const REUSE: Duration = Duration::from_secs(2);

/// Whether a live read shows that the namespace is being deleted. It does not if we may not read namespaces.
pub async fn is_terminating(hub: &Client, namespace: &str) -> Result<bool, ApiError> {
    match hub.get::<Object>(&Kind::of::<Namespace>(), &Key::cluster_scoped(namespace)).await {
        Err(error) if error.code() == Some(403) => Ok(false),
        live => Ok(live?.is_some_and(|namespace| namespace.metadata.is_deleting())),
    }
}

#[derive(Default)]
pub struct RecentReads(Mutex<HashMap<String, Read>>);

struct Read {
    began: Instant,
    departures: u64,
    answer: Shared<BoxFuture<'static, Result<bool, ApiError>>>,
}

impl RecentReads {
    /// As [`is_terminating`], by a read that began after the last of the `bindings` was seen to go.
    pub async fn is_terminating(&self, hub: &Client, namespace: &str, bindings: &Watch) -> Result<bool, ApiError> {
        let answer = {
            let (mut reads, departures) = (self.0.lock(), bindings.deletion_count());
            reads.retain(|_, read| read.departures == departures && read.began.elapsed() < REUSE);
            let begin = || {
                let (hub, namespace) = (hub.clone(), namespace.to_owned());
                let answer = async move { is_terminating(&hub, &namespace).await };
                Read { began: Instant::now(), departures, answer: answer.boxed().shared() }
            };
            reads.entry(namespace.into()).or_insert_with(begin).answer.clone()
        };
        answer.await
    }
}
