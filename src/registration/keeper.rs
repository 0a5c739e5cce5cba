//! Writes the webhook configurations, and puts them back when they are changed.
//!
//! Only the leader writes entries, so replicas of two versions cannot fight over them. Every replica repairs a
//! `caBundle`, so that does not wait for an election. Nothing is written once the installation is marked uninstalled.

use std::{convert::Infallible, sync::Arc};

use serde_json::{Value, json};
use tokio::sync::watch;

use super::{
    Configuration, Entry, Installation, NamedKindEntries,
    trust::{self, stored_entries},
};
use crate::{
    api::{Object, secret::Secret},
    runtime::{ApiError, Client, Outcome, Queue, Runner, WatchSpec},
};

/// How the API server reaches the webhooks.
pub enum Address {
    /// The process runs outside the cluster, and creates the configurations.
    Url(String),
    /// A port of the installation's Service. The configurations come with the manifests.
    Service(u16),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Duty {
    /// The leader's: whole entries.
    Entries,
    /// Every replica's: the `caBundle` of whichever entries are there.
    Bundles,
}

/// What the keepers of the certificate and of the configurations tell each other, as PEM.
#[derive(Clone, Default)]
pub struct Trust {
    /// The authorities that the API server should trust. Empty if the certificate's provider does not say.
    pub wanted: watch::Sender<String>,
    /// What `wanted` was when every entry was last seen to hold it; `None` while one does not.
    pub published: watch::Sender<Option<String>>,
}

pub struct Registration {
    pub hub: Client,
    pub installation: Installation,
    pub address: Address,
    pub entries: Vec<Entry>,
    pub named_kind_entries: NamedKindEntries,
    pub trust: Trust,
    pub is_self_signed: bool,
    /// Set once this replica has found or made its entries as it wants them.
    pub is_written: watch::Sender<bool>,
}

#[derive(Debug, thiserror::Error)]
enum KeepError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("{0} {1} does not exist; apply hubtender's manifests, or pass --webhook-url")]
    Missing(String, String),
    #[error("another replica has moved on")]
    Overtaken,
}

impl Registration {
    pub async fn keep(self: &Arc<Self>, duty: Duty) -> Infallible {
        let (queue, key) = (Queue::default(), "configurations");
        let _subscriptions = self.installation.configurations().map(|configuration| {
            let (queue, spec) = (queue.clone(), WatchSpec::one(configuration.kind, &configuration.key));
            self.hub.watch(spec.metadata_only()).on_event(move |_| queue.add(key))
        });
        let (mut entries, mut ca) = (self.named_kind_entries.subscribe(), self.trust.wanted.subscribe());
        let follow = async {
            loop {
                queue.add(key);
                // Neither can fail: `self` holds the senders.
                tokio::select! { _ = entries.changed() => {}, _ = ca.changed() => {} }
            }
        };
        let runner = Runner::new(if duty == Duty::Entries { "registration" } else { "registration/bundles" });
        tokio::select! { never = runner.run(&queue, |_| self.clone().pass(duty)) => never, never = follow => never }
    }

    async fn pass(self: Arc<Self>, duty: Duty) -> Result<Outcome, KeepError> {
        let (ca, mut result) = (self.trust.wanted.borrow().clone(), Ok(()));
        for configuration in self.installation.configurations() {
            // One failure stops no other.
            result = result.and(self.ensure(&configuration, duty, &ca).await);
        }
        match duty {
            Duty::Entries => self.is_written.send_modify(|is_written| *is_written |= result.is_ok()),
            Duty::Bundles => {
                let published = result.is_ok().then_some(ca);
                self.trust.published.send_if_modified(|old| std::mem::replace(old, published.clone()) != published);
            }
        }
        match result {
            Ok(()) => Ok(Outcome::Done),
            Err(KeepError::Overtaken) => Ok(Outcome::Retry),
            Err(KeepError::Api(error)) if error.is_conflict() => Ok(Outcome::Retry),
            Err(error) => Err(error),
        }
    }

    async fn ensure(&self, configuration: &Configuration, duty: Duty, ca: &str) -> Result<(), KeepError> {
        let Configuration { kind, key, .. } = configuration;
        let live = self.hub.get::<Object>(kind, key).await?;
        let stored = live.as_ref().map(stored_entries).unwrap_or_default();
        let own = if duty == Duty::Entries { self.wanted_entries(configuration) } else { None };
        let is_missing = live.is_none() && own.is_some();
        let mut wanted = own.unwrap_or_else(|| stored.clone());
        for entry in &mut wanted {
            let bundle = if self.is_self_signed {
                ca.into()
            } else {
                trust::inherited_bundle(live.as_ref(), &stored, &entry["name"], ca)
            };
            trust::set_bundle(entry, &bundle);
        }
        if wanted == stored && !is_missing {
            return Ok(());
        }
        // Both are read after the configuration, and the write is conditional, so neither answer can be too old.
        if self.installation.marked_lease(&self.hub).await?.is_some() || self.is_superseded(ca).await? {
            return Err(KeepError::Overtaken);
        }
        match (live, &self.address) {
            (Some(live), _) => self.hub.patch(kind, &live.metadata, json!({"webhooks": wanted})).await?,
            (None, Address::Url(_)) => {
                self.hub.create(kind, "", &json!({"metadata": {"name": key.name}, "webhooks": wanted})).await?
            }
            (None, Address::Service(_)) => return Err(KeepError::Missing(kind.kind.clone(), key.name.clone())),
        };
        tracing::info!(kind = kind.kind, name = key.name, entries = wanted.len(), "wrote a webhook configuration");
        Ok(())
    }

    /// Whether the Secret holds other authorities than this replica has loaded.
    async fn is_superseded(&self, ca: &str) -> Result<bool, ApiError> {
        if !self.is_self_signed {
            return Ok(false);
        }
        let secret = self.hub.get::<Secret>(&Secret::kind(), &self.installation.secret()).await?;
        Ok(secret.is_some_and(|secret| secret.text("ca.crt") != Some(ca)))
    }

    /// `None` while they are not known.
    fn wanted_entries(&self, configuration: &Configuration) -> Option<Vec<Value>> {
        let Installation { name, namespace } = &self.installation;
        let entries = if configuration.is_for_named_kinds {
            self.named_kind_entries.borrow().clone()?.into_iter().map(|entry| entry.made_harmless(namespace)).collect()
        } else {
            self.entries.clone()
        };
        let to_json = |entry: &Entry| {
            entry.to_json(match &self.address {
                Address::Url(url) => json!({"url": format!("{}{}", url.trim_end_matches('/'), entry.path())}),
                Address::Service(port) => {
                    json!({"service": {"namespace": namespace, "name": name, "port": port, "path": entry.path()}})
                }
            })
        };
        Some(entries.iter().filter(|entry| entry.phase == configuration.phase).map(to_json).collect())
    }
}
