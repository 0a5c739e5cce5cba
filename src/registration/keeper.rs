//! Writes the two webhook configurations, and puts them back when they are changed or deleted.

use std::{convert::Infallible, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use serde_json::{Value, json};

use super::{Entry, NamedKindEntries, Phase};
use crate::{
    api::{Key, Kind, Object},
    runtime::{ApiError, Client, Outcome, Queue, Runner, WatchSpec},
};

const NAME: &str = "hubtender";
const KINDS_NAME: &str = "hubtender-kinds";

/// The configurations of a process that runs outside the cluster.
pub struct Registration {
    pub hub: Client,
    pub url: String,
    pub ca_bundle: String,
    pub entries: Vec<Entry>,
    pub namespace: String,
    pub named_kind_entries: NamedKindEntries,
}

fn configurations() -> [(Phase, Kind, &'static str); 3] {
    [
        (Phase::Mutate, Kind::of::<MutatingWebhookConfiguration>(), NAME),
        (Phase::Mutate, Kind::of::<MutatingWebhookConfiguration>(), KINDS_NAME),
        (Phase::Validate, Kind::of::<ValidatingWebhookConfiguration>(), NAME),
    ]
}

impl Registration {
    /// Writes whichever configuration differs.
    pub async fn ensure(&self) -> Result<(), ApiError> {
        for (phase, kind, name) in configurations() {
            let entries = if name == NAME {
                self.entries.clone()
            } else {
                let Some(entries) = self.named_kind_entries.borrow().clone() else { continue };
                entries.into_iter().map(|entry| entry.made_harmless(&self.namespace)).collect()
            };
            let webhooks = self.webhooks(&entries, phase);
            let Some(live) = self.hub.get::<Object>(&kind, &Key::cluster_scoped(name)).await? else {
                let new = json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": name}, "webhooks": webhooks});
                self.hub.create::<Object>(&kind, "", &new).await?;
                continue;
            };
            let stored = live.decode::<Value>().unwrap_or_default()["webhooks"].take();
            if stored.as_array().map(Vec::as_slice).unwrap_or_default() != webhooks {
                self.hub.patch(&kind, &live.metadata, json!({"webhooks": webhooks})).await?;
            }
        }
        Ok(())
    }

    pub async fn keep(self: Arc<Self>) -> Infallible {
        let queue = Queue::default();
        let _subscriptions = configurations().map(|(_, kind, name)| {
            let queue = queue.clone();
            self.hub
                .watch(WatchSpec::one(kind, &Key::cluster_scoped(name)).metadata_only())
                .on_event(move |_| queue.add(NAME))
        });
        let pass = |_| {
            let this = self.clone();
            async move { this.ensure().await.map(|()| Outcome::Done) }
        };
        let mut published = self.named_kind_entries.subscribe();
        let follow = async {
            loop {
                queue.add(NAME);
                // It cannot fail: `self` holds a sender.
                let _ = published.changed().await;
            }
        };
        tokio::select! { never = Runner::new("registration").run(&queue, pass) => never, never = follow => never }
    }

    fn webhooks(&self, entries: &[Entry], phase: Phase) -> Vec<Value> {
        let (url, ca_bundle) = (self.url.trim_end_matches('/'), BASE64_STANDARD.encode(&self.ca_bundle));
        let to_json =
            |entry: &Entry| entry.to_json(json!({"url": format!("{url}{}", entry.path()), "caBundle": ca_bundle}));
        entries.iter().filter(|entry| entry.phase == phase).map(to_json).collect()
    }
}
