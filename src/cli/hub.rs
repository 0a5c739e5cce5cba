//! The flags that name the hub, and the connection that they lead to.

use std::path::PathBuf;

use kube::config::{Config, KubeConfigOptions, Kubeconfig, KubeconfigError};

use crate::runtime::{Client, transport::TransportError};

#[derive(clap::Args)]
pub struct HubArgs {
    /// The hub's kubeconfig [default: the pod's account, else $KUBECONFIG or ~/.kube/config]
    #[arg(long, env = "HUBTENDER_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, env = "HUBTENDER_CONTEXT", value_name = "NAME")]
    context: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum HubError {
    #[error("cannot load the hub's kubeconfig: {0}; name one with --kubeconfig")]
    Kubeconfig(KubeconfigError),
    /// The parser's own message quotes the file.
    #[error("the hub's kubeconfig is not valid YAML of that kind; check it with `kubectl config view`")]
    Syntax,
    #[error("cannot use the hub's kubeconfig: {0}")]
    Transport(#[from] TransportError),
}

impl From<KubeconfigError> for HubError {
    fn from(error: KubeconfigError) -> Self {
        match error {
            KubeconfigError::Parse(_) => Self::Syntax,
            error => Self::Kubeconfig(error),
        }
    }
}

pub struct Hub {
    pub client: Client,
    /// Set when running in a pod of the hub.
    pub pod_namespace: Option<String>,
}

impl HubArgs {
    pub async fn connect(&self) -> Result<Hub, HubError> {
        if let (None, None, Ok(config)) = (&self.kubeconfig, &self.context, Config::incluster()) {
            let pod_namespace = Some(config.default_namespace.clone());
            return Ok(Hub { client: Client::new(config, "hub")?, pod_namespace });
        }
        let file = self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from)?;
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        Ok(Hub {
            client: Client::new(Config::from_custom_kubeconfig(file, &options).await?, "hub")?,
            pod_namespace: None,
        })
    }
}
