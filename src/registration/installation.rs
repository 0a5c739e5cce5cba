//! The objects of one installation, and the annotation that marks it as uninstalled.
//!
//! The annotation is on the Lease. Its value is the UID that the mutating webhook configuration had at the uninstall. A
//! replica that restarts therefore stays stopped, while a new install has a new configuration and clears the
//! annotation.

use std::convert::Infallible;

use k8s_openapi::api::{
    admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
    coordination::v1::Lease,
};
use serde_json::json;

use super::entry::Phase;
use crate::{
    api::{Key, Kind, Object, marks::UNINSTALLED},
    runtime::{ApiError, Client, Outcome, Queue, Runner, WatchSpec, election},
};

/// The name of an installation that serves the whole hub and was given no `--name`.
pub const DEFAULT_NAME: &str = "hubtender";

#[derive(Clone, Debug)]
pub struct Installation {
    pub name: String,
    pub namespace: String,
}

/// One of an installation's webhook configurations.
pub struct Configuration {
    pub kind: Kind,
    pub key: Key,
    pub(super) phase: Phase,
    pub(super) is_for_named_kinds: bool,
}

impl Installation {
    pub fn lease(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }

    pub fn secret(&self) -> Key {
        Key::new(&self.namespace, format!("{}-webhook-tls", self.name))
    }

    /// The name that the API server expects in the certificate behind the Service.
    pub fn service_host(&self) -> String {
        format!("{}.{}.svc", self.name, self.namespace)
    }

    /// The mutating configuration, the validating one, and the mutating one for user-named kinds.
    pub fn configurations(&self) -> [Configuration; 3] {
        let mutating = || Configuration {
            kind: Kind::of::<MutatingWebhookConfiguration>(),
            key: Key::cluster_scoped(&self.name),
            phase: Phase::Mutate,
            is_for_named_kinds: false,
        };
        let validating =
            Configuration { kind: Kind::of::<ValidatingWebhookConfiguration>(), phase: Phase::Validate, ..mutating() };
        let key = Key::cluster_scoped(format!("{}-kinds", self.name));
        [mutating(), validating, Configuration { key, is_for_named_kinds: true, ..mutating() }]
    }

    /// Marks the installation as uninstalled, and waits until the leader has stopped.
    pub async fn mark_uninstalled(&self, hub: &Client) -> Result<(), ApiError> {
        let mark = self.configuration_uid(hub).await?.unwrap_or_default();
        election::stop_leaders(hub, &self.lease(), &mark).await
    }

    /// The Lease, if a live read shows that it is marked as uninstalled.
    pub async fn uninstalled_lease(&self, hub: &Client) -> Result<Option<Object>, ApiError> {
        Ok(hub.get(&Kind::of::<Lease>(), &self.lease()).await?.filter(election::is_uninstalled))
    }

    /// Clears the mark whatever its value. With `--webhook-url`, starting the process counts as a new install.
    pub async fn reinstall(&self, hub: &Client) -> Result<(), ApiError> {
        let Some(lease) = self.uninstalled_lease(hub).await? else { return Ok(()) };
        clear_mark(hub, &lease).await
    }

    /// Clears the mark once the configuration whose UID it holds has been replaced.
    pub async fn watch_for_reinstall(&self, hub: &Client) -> Infallible {
        let queue = Queue::default();
        let [mutating, ..] = self.configurations();
        let for_lease = queue.clone();
        let for_configuration = queue.clone();
        let _lease = hub.watch(WatchSpec::one(Kind::of::<Lease>(), &self.lease())).on_change(move |change| {
            if change.new.as_deref().is_some_and(election::is_uninstalled) {
                for_lease.add("mark");
            }
        });
        let _configuration =
            hub.watch(WatchSpec::one(mutating.kind, &mutating.key).metadata_only()).on_change(move |change| {
                if change.affects(|_| ()) {
                    for_configuration.add("mark");
                }
            });
        let reconcile = |_| {
            let this = self.clone();
            let hub = hub.clone();
            async move { Outcome::of_write(this.clear_mark_if_replaced(&hub).await) }
        };
        Runner::new("registration/reinstall").run(&queue, reconcile).await
    }

    async fn clear_mark_if_replaced(&self, hub: &Client) -> Result<(), ApiError> {
        let Some(lease) = self.uninstalled_lease(hub).await? else { return Ok(()) };
        match self.configuration_uid(hub).await? {
            Some(uid) if lease.metadata.annotation(UNINSTALLED) != Some(&uid) => clear_mark(hub, &lease).await,
            _ => Ok(()),
        }
    }

    async fn configuration_uid(&self, hub: &Client) -> Result<Option<String>, ApiError> {
        let [mutating, ..] = self.configurations();
        Ok(hub.get::<Object>(&mutating.kind, &mutating.key).await?.map(|live| live.metadata.uid))
    }
}

async fn clear_mark(hub: &Client, lease: &Object) -> Result<(), ApiError> {
    hub.patch(&Kind::of::<Lease>(), &lease.metadata, json!({"metadata": {"annotations": {UNINSTALLED: null}}})).await?;
    tracing::info!("installed again after an uninstall");
    Ok(())
}
