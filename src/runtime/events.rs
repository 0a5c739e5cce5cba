//! Publishes Kubernetes Events. One object, reason and message give one Event, even across reconciles and restarts.
//!
//! Publishing never waits and never fails a reconcile. When the backlog is full, an Event is only logged.

use std::{collections::HashMap, fmt::Display, sync::Arc, time::Duration};

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use parking_lot::Mutex;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::{sync::mpsc, time::Instant};

use super::{ApiError, Client};
use crate::{
    api::{
        Key, Kind, Metadata,
        condition::{shortened, whole_seconds},
        non_empty,
    },
    rules::hash::sha256_hex,
};

const BACKLOG: usize = 1024;
const CONCURRENCY: usize = 4;
const MESSAGE_LIMIT: usize = 1024;
/// API servers drop Events after an hour by default.
const REMEMBERED_FOR: Duration = Duration::from_hours(1);
const REMEMBERED_LIMIT: usize = 8192;

#[derive(Clone, Copy, Debug)]
pub enum Severity {
    Normal,
    Warning,
}

#[derive(Clone)]
pub struct Events {
    backlog: mpsc::Sender<(Key, Value)>,
    published: Arc<Mutex<HashMap<Key, Instant>>>,
}

impl Events {
    /// Starts the task that sends Events. It ends when the last clone is dropped.
    pub fn new(hub: &Client) -> Self {
        let (backlog, mut pending) = mpsc::channel::<(Key, Value)>(BACKLOG);
        let hub = hub.clone();
        let published = Arc::<Mutex<HashMap<Key, Instant>>>::default();
        let events = Self { backlog, published: published.clone() };
        tokio::spawn(async move {
            let pending = futures::stream::poll_fn(|context| pending.poll_recv(context));
            let hub = &hub;
            let published = &published;
            let send = |(key, event)| async move {
                if let Err(error) = create_once(hub, &key, &event).await {
                    tracing::warn!(event = %key, %error, "cannot publish an Event");
                    published.lock().remove(&key);
                }
            };
            pending.for_each_concurrent(CONCURRENCY, send).await;
        });
        events
    }

    /// Publishes and logs an Event about an object on the hub. `reason` is a variant of the controller's enum in `api`.
    pub fn publish(&self, kind: &Kind, object: &Metadata, severity: Severity, reason: impl Display, message: &str) {
        let reason = reason.to_string();
        let digest = sha256_hex([&object.uid, &reason, message]);
        // Events about a cluster-scoped object go in `default`, as Kubernetes' own do.
        let namespace = non_empty(&object.namespace).unwrap_or("default");
        let key = Key::new(namespace, format!("hubtender.{}", &digest[..32]));
        if !self.is_new(&key) {
            return;
        }
        tracing::info!(kind = kind.kind, object = %object.key(), reason, note = message, "event");
        let now = whole_seconds(Timestamp::now());
        let event = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": key.name},
            "involvedObject": {
                "apiVersion": kind.api_version, "kind": kind.kind,
                "namespace": object.namespace, "name": object.name, "uid": object.uid,
            },
            "type": format!("{severity:?}"),
            "reason": reason,
            "message": shortened(message, MESSAGE_LIMIT),
            "source": {"component": "hubtender"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        if self.backlog.try_send((key.clone(), event)).is_err() {
            self.published.lock().remove(&key);
        }
    }

    fn is_new(&self, key: &Key) -> bool {
        let mut published = self.published.lock();
        if published.get(key).is_some_and(|at| at.elapsed() < REMEMBERED_FOR) {
            return false;
        }
        if published.len() >= REMEMBERED_LIMIT {
            // This causes no duplicates: an Event's name is its digest, and the sender checks whether that name exists.
            published.clear();
        }
        published.insert(key.clone(), Instant::now());
        true
    }
}

async fn create_once(hub: &Client, key: &Key, event: &Value) -> Result<(), ApiError> {
    let kind = Kind::of::<Event>();
    if hub.get::<IgnoredAny>(&kind, key).await?.is_none() {
        hub.create::<IgnoredAny>(&kind, &key.namespace, event).await?;
    }
    Ok(())
}
