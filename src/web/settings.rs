//! What the command line tells the pages.

use std::sync::Arc;

use futures::future::LocalBoxFuture;

use crate::{
    rules::access::AccessPolicy,
    runtime::Client,
    view::{advice::Advice, finding::Finding},
};

/// Runs `doctor`, which needs the command line to read an installation's flags.
pub type Doctor = Box<dyn Fn() -> LocalBoxFuture<'static, Result<Finding, String>> + Send + Sync>;

pub struct Settings {
    pub hub: Client,
    /// The kubeconfig's context.
    pub hub_name: String,
    /// The API server's host and port.
    pub server: String,
    /// The kubeconfig's name for the user, for a hub that does not say who the user is.
    pub user: Option<String>,
    /// The one namespace that was asked for.
    pub namespace: Option<String>,
    /// The namespace of the kubeconfig's context.
    pub default_namespace: String,
    /// The name of the installation, and so of its Lease.
    pub installation: String,
    pub allows_actions: bool,
    pub access: Arc<AccessPolicy>,
    pub advice: Advice,
    pub doctor: Doctor,
}
