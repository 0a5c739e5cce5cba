//! The objects that make up one installation, and the mark that ends it.
//!
//! The mark is on the Lease, and holds the UID of the mutating configuration at the time. A restarted replica still
//! obeys it, while a fresh install, which brings a new configuration, lifts it.

use std::convert::Infallible;

use k8s_openapi::api::{
    admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
    coordination::v1::Lease,
};
use serde_json::json;

use super::Phase;
use crate::{
    api::{Key, Kind, Object, marks::UNINSTALLED},
    runtime::{ApiError, Client, Outcome, Queue, Runner, WatchSpec, election},
};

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

    pub fn configurations(&self) -> [Configuration; 3] {
        let one = |kind, phase, suffix: &str| Configuration {
            kind,
            key: Key::cluster_scoped(format!("{}{suffix}", self.name)),
            phase,
            is_for_named_kinds: !suffix.is_empty(),
        };
        [
            one(Kind::of::<MutatingWebhookConfiguration>(), Phase::Mutate, ""),
            one(Kind::of::<ValidatingWebhookConfiguration>(), Phase::Validate, ""),
            one(Kind::of::<MutatingWebhookConfiguration>(), Phase::Mutate, "-kinds"),
        ]
    }

    /// Makes every replica stop working, and waits until the leader has.
    pub async fn mark_uninstalled(&self, hub: &Client) -> Result<(), ApiError> {
        let mark = self.configuration_uid(hub).await?.unwrap_or_default();
        election::stop_leaders(hub, &self.lease(), &mark).await
    }

    /// The Lease, if a live read finds the mark on it.
    pub async fn marked_lease(&self, hub: &Client) -> Result<Option<Object>, ApiError> {
        Ok(hub.get(&Kind::of::<Lease>(), &self.lease()).await?.filter(election::is_uninstalled))
    }

    /// Lifts the mark whatever it says. A process that creates its own configurations installs itself by starting.
    pub async fn reinstall(&self, hub: &Client) -> Result<(), ApiError> {
        let Some(lease) = self.marked_lease(hub).await? else { return Ok(()) };
        lift(hub, &lease).await
    }

    /// Lifts the mark when the configuration that it names has been replaced.
    pub async fn notice_reinstall(&self, hub: &Client) -> Infallible {
        let (queue, [mutating, ..]) = (Queue::default(), self.configurations());
        let (for_lease, for_configuration) = (queue.clone(), queue.clone());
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
        let pass = |_| {
            let (this, hub) = (self.clone(), hub.clone());
            async move { Outcome::of_write(this.lift_if_replaced(&hub).await) }
        };
        Runner::new("registration/reinstall").run(&queue, pass).await
    }

    async fn lift_if_replaced(&self, hub: &Client) -> Result<(), ApiError> {
        let Some(lease) = self.marked_lease(hub).await? else { return Ok(()) };
        match self.configuration_uid(hub).await? {
            Some(uid) if lease.metadata.annotation(UNINSTALLED) != Some(&uid) => lift(hub, &lease).await,
            _ => Ok(()),
        }
    }

    async fn configuration_uid(&self, hub: &Client) -> Result<Option<String>, ApiError> {
        let [mutating, ..] = self.configurations();
        Ok(hub.get::<Object>(&mutating.kind, &mutating.key).await?.map(|live| live.metadata.uid))
    }
}

async fn lift(hub: &Client, lease: &Object) -> Result<(), ApiError> {
    hub.patch(&Kind::of::<Lease>(), &lease.metadata, json!({"metadata": {"annotations": {UNINSTALLED: null}}})).await?;
    tracing::info!("installed again after an uninstall");
    Ok(())
}
