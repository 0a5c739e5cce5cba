//! One attempt to reach a member: read its kubeconfig from the hub, and ask its API server who it is.

use serde_json::Value;
use tokio::sync::Semaphore;

use super::kubeconfig::{self, KubeconfigError, KubeconfigRef};
use crate::{
    api::{Object, condition::shortened, secret::Secret},
    runtime::{ApiError, Client},
};

/// The longest identity or version that is kept, since a member chooses them and they end up in objects on the hub.
const FACT_LIMIT: usize = 128;

/// A member whose API server answers.
#[derive(Clone)]
pub struct Connected {
    pub client: Client,
    /// As of the last probe; see [`read_identity`].
    pub identity: Option<String>,
    pub version: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreachable {
    #[error("{0} does not exist")]
    SecretMissing(KubeconfigRef),
    #[error("cannot read {0}: {1}")]
    SecretUnreadable(KubeconfigRef, ApiError),
    #[error("{0} has no key {key:?}", key = .0.key)]
    KeyMissing(KubeconfigRef),
    #[error("{0} is unusable: {1}")]
    BadKubeconfig(KubeconfigRef, Box<KubeconfigError>),
    #[error("the API server does not accept the credentials (Unauthorized); they may have expired")]
    Unauthorized,
    #[error("the API server is unreachable: {0}")]
    Server(ApiError),
}

/// A cluster's identity: the UID of its `kube-system` namespace. `None` if the credentials may not read it.
pub async fn read_identity(client: &Client) -> Result<Option<String>, ApiError> {
    match client.get_path::<Object>("/api/v1/namespaces/kube-system".into()).await {
        Err(error) if error.code() == Some(403) && !error.to_string().contains("system:anonymous") => Ok(None),
        namespace => Ok(Some(shortened(&namespace?.metadata.uid, FACT_LIMIT))),
    }
}

pub(super) async fn read_kubeconfig(hub: &Client, kubeconfig: &KubeconfigRef) -> Result<Vec<u8>, Unreachable> {
    // A whole fleet asks at start, and a call's deadline must not run while it queues behind the others.
    static PERMITS: Semaphore = Semaphore::const_new(16);
    let _permit = PERMITS.acquire().await;
    let at = || kubeconfig.clone();
    let secret = hub.get::<Secret>(&Secret::kind(), &kubeconfig.secret).await;
    let secret = secret.map_err(|error| Unreachable::SecretUnreadable(at(), error))?;
    let secret = secret.ok_or_else(|| Unreachable::SecretMissing(at()))?;
    let bytes = secret.get(&kubeconfig.key);
    let bytes = bytes.map_err(|_| Unreachable::BadKubeconfig(at(), KubeconfigError::Syntax.into()))?;
    Ok(bytes.ok_or_else(|| Unreachable::KeyMissing(at()))?.to_vec())
}

/// One attempt to reach a member, for a command that keeps no connection.
pub async fn connect_once(hub: &Client, at: &KubeconfigRef) -> Result<Connected, Unreachable> {
    let client = kubeconfig::connect(&read_kubeconfig(hub, at).await?);
    probe(client.map_err(|error| Unreachable::BadKubeconfig(at.clone(), error.into()))?).await
}

/// Asks the API server for its identity and version.
pub async fn probe(client: Client) -> Result<Connected, Unreachable> {
    match read_identity(&client).await {
        Ok(identity) => {
            let version = client.get_path::<Value>("/version".into()).await.unwrap_or_default();
            let version = version["gitVersion"].as_str().map(|version| shortened(version, FACT_LIMIT));
            Ok(Connected { client, identity, version })
        }
        Err(error) if error.code() == Some(401) => Err(Unreachable::Unauthorized),
        Err(error) => Err(Unreachable::Server(error)),
    }
}
