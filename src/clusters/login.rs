//! Turns a reference and its Secret into a way to log in, under the operator's rules.
//!
//! Admission applies the same rules, but its configuration can be empty and the operator's files can change.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use futures::FutureExt;
use http::HeaderValue;
use kube::Config;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Semaphore;

use super::{
    kubeconfig::{self, KubeconfigError},
    probe::{Connected, Unreachable, probe},
    reference::{KubeconfigRef, SecretKey},
    tokens::{PluginToken, StoredToken},
};
use crate::{
    api::{member::MemberAccess, secret::Secret},
    rules::{
        access::{
            AccessPolicy,
            endpoint::{Server, bearer, certificates},
            expiry::Expiry,
            providers::{Grant, Invocation},
            proxies::Proxy,
        },
        cause::Cause,
        manifest::decode,
        member::{ONE_WAY_IN, check_access},
    },
    runtime::{
        Client, ClusterType,
        transport::{TokenSource, TransportError},
    },
};

/// For each provider, so that one which hangs does not hold up the others.
const PLUGINS_AT_ONCE: usize = 4;

/// What a reference's Secret holds. It is empty if there is no Secret to read.
pub(super) type Content = Result<Vec<u8>, Unreachable>;

/// The operator's rules, and the tokens of the plugins in use.
#[derive(Default)]
pub struct Connector {
    policy: Arc<AccessPolicy>,
    turns: Mutex<HashMap<String, Arc<Semaphore>>>,
    plugins: Mutex<HashMap<Invocation, Weak<PluginToken>>>,
}

/// All that is needed to make a client.
pub(super) struct Login {
    /// Without the bearer token.
    config: Config,
    bearer: Bearer,
    /// Where it came from, for errors.
    secret: Option<SecretKey>,
    /// Of what the Secret held when this was made.
    pub expiry: Option<Expiry>,
}

enum Bearer {
    None,
    Stored(Arc<StoredToken>),
    Plugin(String, Arc<PluginToken>),
}

impl Connector {
    pub fn new(policy: Arc<AccessPolicy>) -> Self {
        Self { policy, ..Self::default() }
    }

    /// One attempt to reach a member, for a command that keeps no connection.
    pub async fn connect_once(&self, hub: &Client, at: &KubeconfigRef) -> Result<Connected, Unreachable> {
        self.connect_with(at, &read_in_turn(hub, at, std::future::pending()).await?).await
    }

    /// As [`Self::connect_once`], as if the Secret held `content`.
    pub async fn connect_with(&self, at: &KubeconfigRef, content: &[u8]) -> Result<Connected, Unreachable> {
        let login = self.login(at, content).map_err(|cause| match &cause {
            Unreachable::BadKubeconfig(_, error) if **error != KubeconfigError::UnlistedProxy => cause,
            _ => Unreachable::Refused(format!(
                "{cause}; this command connects from here, so it needs the service's --access-providers and \
                 --member-proxies"
            )),
        })?;
        login.probe(login.client()?).await
    }

    pub(super) fn login(&self, at: &KubeconfigRef, content: &[u8]) -> Result<Login, Unreachable> {
        match at {
            KubeconfigRef::Ambiguous => Err(Unreachable::Refused(format!("spec: {ONE_WAY_IN}"))),
            KubeconfigRef::Secret(at) => {
                let allows =
                    |proxy: &Proxy| self.policy.proxies.iter().any(|it| it.allows(&at.secret.namespace, proxy));
                let login = kubeconfig::parse(content, allows).and_then(Login::of_config);
                let login = login.map_err(|error| Unreachable::BadKubeconfig(at.clone(), error.into()))?;
                Ok(Login { secret: Some(at.clone()), ..login })
            }
            KubeconfigRef::Access { namespace, access } => {
                let refused = |cause: Cause| Unreachable::Refused(cause.to_string());
                check_access(access).into_iter().next().map_or(Ok(()), |cause| Err(refused(cause)))?;
                match at.secret() {
                    Some(secret) => Login::of_token(access, secret, content),
                    None => Ok(self.with_plugin(self.policy.providers.authorize(namespace, access).map_err(refused)?)),
                }
            }
        }
    }

    fn with_plugin(&self, Grant { provider, server, ca_data, proxy, invocation }: Grant) -> Login {
        let name = provider.name.clone();
        let mut plugins = self.plugins.lock();
        let token = plugins.get(&invocation).and_then(Weak::upgrade).unwrap_or_else(|| {
            // As in the pool, this keeps opening a whole fleet linear.
            if plugins.len().is_power_of_two() {
                plugins.retain(|_, token| token.strong_count() > 0);
            }
            let new_turns = || Arc::new(Semaphore::new(PLUGINS_AT_ONCE));
            let turns = self.turns.lock().entry(name.clone()).or_insert_with(new_turns).clone();
            let token = Arc::new(PluginToken::start(provider, invocation.clone(), turns));
            plugins.insert(invocation, Arc::downgrade(&token));
            token
        });
        let mut config = config_for(server, ca_data.as_deref());
        config.proxy_url = proxy.map(|proxy| proxy.url);
        Login { config, bearer: Bearer::Plugin(name, token), secret: None, expiry: None }
    }
}

/// A client for a kubeconfig of the user's own, which may name any proxy. It has not connected yet.
pub fn own_client(kubeconfig: &[u8]) -> Result<Client, KubeconfigError> {
    Login::of_config(kubeconfig::parse(kubeconfig, |_| true)?)?.new_client()
}

/// A whole fleet asks at start, and a call's deadline must not run while it queues behind the others. Once `hurried`, it
/// joins a shorter queue too.
pub(super) async fn read_in_turn(
    hub: &Client,
    kubeconfig: &KubeconfigRef,
    hurried: impl Future<Output = ()>,
) -> Content {
    static TURNS: Semaphore = Semaphore::const_new(16);
    static URGENT_TURNS: Semaphore = Semaphore::const_new(16);
    if kubeconfig.secret().is_none() {
        return Ok(Vec::new());
    }
    let _turn = tokio::select! {
        turn = TURNS.acquire() => turn,
        turn = hurried.then(|()| URGENT_TURNS.acquire()) => turn,
    };
    read(hub, kubeconfig).await
}

async fn read(hub: &Client, kubeconfig: &KubeconfigRef) -> Content {
    let Some(at) = kubeconfig.secret() else { return Ok(Vec::new()) };
    let secret = hub.get::<Secret>(&Secret::kind(), &at.secret).await;
    let secret = secret.map_err(|error| Unreachable::SecretUnreadable(at.clone().into(), error))?;
    let secret = secret.ok_or_else(|| Unreachable::SecretMissing(at.clone()))?;
    let bytes = secret.get(&at.key);
    let bytes = bytes.map_err(|_| Unreachable::BadKubeconfig(at.clone(), KubeconfigError::Syntax.into()))?;
    Ok(bytes.ok_or(Unreachable::KeyMissing(at))?.to_vec())
}

fn config_for(server: Server, ca_data: Option<&str>) -> Config {
    let mut config = Config::new(server.url);
    config.root_cert = ca_data.map(|data| certificates(data).unwrap_or_default());
    config
}

fn stored(header: HeaderValue) -> Bearer {
    Bearer::Stored(Arc::new(StoredToken(Mutex::new(header))))
}

impl Login {
    fn of_config(mut config: Config) -> Result<Self, KubeconfigError> {
        let user = json!(config.auth_info);
        let chain = user["client-certificate-data"].as_str().and_then(certificates).unwrap_or_default();
        let mut expiries: Vec<_> = chain.iter().filter_map(|der| Expiry::of_certificate(der)).collect();
        let mut bearer_token = Bearer::None;
        // A password is sent in place of a token.
        if let Some(token) = user["token"].as_str().filter(|_| user["password"].is_null()) {
            bearer_token = stored(bearer(token).ok_or(KubeconfigError::Malformed("token"))?);
            expiries.extend(Expiry::of_token(token));
            config.auth_info.token = None;
        }
        Ok(Self { config, bearer: bearer_token, secret: None, expiry: expiries.into_iter().min() })
    }

    fn of_token(access: &MemberAccess, secret: SecretKey, content: &[u8]) -> Result<Self, Unreachable> {
        let token = decode(content).unwrap_or_default();
        let malformed = || Unreachable::BadKubeconfig(secret.clone(), KubeconfigError::Malformed("token").into());
        let bearer = stored(bearer(&token).ok_or_else(malformed)?);
        let config =
            config_for(Server::parse(&access.server).map_err(Unreachable::Refused)?, access.ca_data.as_deref());
        Ok(Self { config, bearer, secret: Some(secret), expiry: Expiry::of_token(&token) })
    }

    /// A client that has not connected yet.
    pub fn client(&self) -> Result<Client, Unreachable> {
        self.new_client().map_err(|error| match self.secret.clone().filter(|secret| !secret.is_token) {
            Some(secret) => Unreachable::BadKubeconfig(secret, error.into()),
            None => Unreachable::Refused("spec.access.caData: it holds a malformed certificate".into()),
        })
    }

    fn new_client(&self) -> Result<Client, KubeconfigError> {
        let tokens: Option<Arc<dyn TokenSource>> = match &self.bearer {
            Bearer::None => None,
            Bearer::Stored(token) => Some(token.clone()),
            Bearer::Plugin(_, token) => Some(token.clone()),
        };
        Client::with_tokens(self.config.clone(), ClusterType::Member, tokens).map_err(|error| match error {
            TransportError::ClientCertificate(error) => KubeconfigError::ClientCertificate(error),
            // The cause is dropped because it can quote key material.
            _ => KubeconfigError::Malformed("certificate, key or TLS name"),
        })
    }

    /// The plugin goes first, so that its time does not count against the call's, and its failure is named as such.
    pub async fn probe(&self, client: Client) -> Result<Connected, Unreachable> {
        if let Bearer::Plugin(provider, token) = &self.bearer {
            token.token().await.map_err(|cause| Unreachable::Provider(provider.clone(), cause))?;
        }
        probe(client).await
    }

    pub fn plugin(&self) -> Option<&PluginToken> {
        if let Bearer::Plugin(_, token) = &self.bearer { Some(token) } else { None }
    }

    /// Gives the token of `next` to this login's clients, if nothing else differs.
    pub fn take_token_of(&self, next: &Self) -> bool {
        let (Bearer::Stored(present), Bearer::Stored(new)) = (&self.bearer, &next.bearer) else { return false };
        let rest = |Self { config, .. }: &Self| {
            let tls = json!([config.accept_invalid_certs, config.tls_server_name, config.auth_info]);
            (config.cluster_url.clone(), config.proxy_url.clone(), config.root_cert.clone(), tls)
        };
        let is_same = rest(self) == rest(next);
        if is_same {
            *present.0.lock() = new.0.lock().clone();
        }
        is_same
    }
}
