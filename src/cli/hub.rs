//! The flags that name the hub, and the connection that they lead to.

use std::path::PathBuf;

use kube::config::{Config, KubeConfigOptions, Kubeconfig, KubeconfigError, NamedContext};

use crate::{
    runtime::{Client, ClusterType, transport::TransportError},
    view::advice::Advice,
};

#[derive(clap::Args)]
pub struct HubArgs {
    /// The hub's kubeconfig [default: $KUBECONFIG, else the pod's account, else ~/.kube/config]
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
    /// The parser's message is left out, because it can quote a credential.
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
    /// The namespace of the kubeconfig's context, or of the pod.
    pub default_namespace: String,
    /// The API server's host and port.
    pub server: String,
    /// What the kubeconfig calls the context and its user.
    pub context: Option<NamedContext>,
}

impl HubArgs {
    /// Another cluster, named as the hub is. Without a kubeconfig of its own, it is in the hub's.
    pub fn other(&self, kubeconfig: Option<PathBuf>, context: Option<String>) -> Self {
        match kubeconfig {
            Some(_) => Self { kubeconfig, context },
            None => Self { kubeconfig: self.kubeconfig.clone(), context: context.or_else(|| self.context.clone()) },
        }
    }

    pub fn advice(&self) -> Advice {
        let kubeconfig = self.kubeconfig.iter().map(|path| format!("--kubeconfig={}", path.display()));
        let context = self.context.iter().map(|name| format!("--context={name}"));
        Advice { program: program(), hub_flags: kubeconfig.chain(context).collect() }
    }

    /// As for kubectl, $KUBECONFIG wins over the pod's account: a CI job's pod is seldom on the hub.
    pub fn names_a_kubeconfig(&self) -> bool {
        self.kubeconfig.is_some()
            || self.context.is_some()
            || std::env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty())
    }

    pub async fn connect(&self) -> Result<Hub, HubError> {
        if let (false, Ok(config)) = (self.names_a_kubeconfig(), Config::incluster()) {
            return Hub::new(Some(config.default_namespace.clone()), config);
        }
        let file = self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from)?;
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let name = self.context.as_ref().or(file.current_context.as_ref());
        let context = file.contexts.iter().find(|context| Some(&context.name) == name).cloned();
        Ok(Hub { context, ..Hub::new(None, Config::from_custom_kubeconfig(file, &options).await?)? })
    }
}

impl Hub {
    fn new(pod_namespace: Option<String>, config: Config) -> Result<Self, HubError> {
        let default_namespace = config.default_namespace.clone();
        let authority = config.cluster_url.authority().map_or("", |authority| authority.as_str());
        // What comes before an @ is a credential.
        let server = authority.rsplit('@').next().unwrap_or_default().into();
        Ok(Self {
            client: Client::new(config, ClusterType::Hub)?,
            pod_namespace,
            default_namespace,
            server,
            context: None,
        })
    }
}

/// The program name that the user typed. kubectl runs a plugin under the name `kubectl-hubtender`.
pub fn program() -> &'static str {
    let path = std::path::PathBuf::from(std::env::args_os().next().unwrap_or_default());
    if path.file_stem().is_some_and(|name| name == "kubectl-hubtender") { "kubectl hubtender" } else { "hubtender" }
}
