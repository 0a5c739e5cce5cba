//! The installation that the checks are about.

use jiff::Timestamp;

use crate::{
    api::{CustomKind, Object},
    controllers::Controller,
    registration::Installation,
    rules::resource_set::SetScope,
    runtime::{ApiError, Client, WatchSpec},
    view::advice::Advice,
};

pub struct DoctorContext<'a> {
    pub hub: &'a Client,
    pub installation: Installation,
    /// The controllers that it runs.
    pub controllers: Vec<Controller>,
    /// The sets, and the part of the hub, that it serves.
    pub sets: SetScope,
    /// `None` if it has no Deployment, or the Deployment's flags cannot be read.
    pub deployed: Option<DeployedFlags>,
    /// The user whose permissions are checked, if that is known.
    pub service_user: Option<String>,
    pub advice: Advice,
    pub now: Timestamp,
}

/// The flags of the installation's Deployment that change what the checks expect.
#[derive(Clone, Copy)]
pub struct DeployedFlags {
    pub has_cert_dir: bool,
    pub leader_elect: bool,
}

impl DoctorContext<'_> {
    pub(super) fn runs(&self, controller: Controller) -> bool {
        self.controllers.contains(&controller)
    }

    /// The objects in the namespaces that the installation serves. Empty if the hub does not have the kind.
    pub(super) async fn list(&self, kind: &CustomKind) -> Result<Vec<Object>, ApiError> {
        let Some(kind) = self.hub.discover_in_group(kind.group, kind.kind).await? else { return Ok(Vec::new()) };
        self.hub.list(&WatchSpec::all(kind).within(self.sets.watch.namespace.as_deref())).await
    }

    /// The command that shows the service's logs.
    pub(super) fn logs(&self) -> String {
        let Installation { name, namespace } = &self.installation;
        self.advice.kubectl(&format!("logs deployment/{name}"), Some(namespace))
    }
}
