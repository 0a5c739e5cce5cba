//! The connection to one member, kept up in the background so that no pass ever waits on a dead cluster.
//!
//! While a link is only observed, its connection is closed between probes.

use std::{
    convert::Infallible,
    sync::{Arc, LazyLock},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::{FutureExt, StreamExt, stream::FuturesUnordered};
use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    sync::{Notify, Semaphore},
    time::{Instant, sleep, sleep_until},
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    kubeconfig::{self, KubeconfigError},
    pool::{KubeconfigRef, SecretNotices},
};
use crate::{
    api::{Kind, Object, condition::shortened},
    runtime::{
        ApiError, Client,
        listeners::{Listeners, Subscription},
        metrics::{self, Gauges, Raised},
    },
};

/// Probes overlap, so a cluster that comes up is found within this even while earlier probes hang.
const PROBE_WHILE_DOWN: Duration = Duration::from_secs(3);
const PROBE_WHILE_UP: Duration = Duration::from_secs(30);
/// How long after a probe an unused connection stays open, since a new cluster is usually needed at once.
const LINGER: Duration = Duration::from_secs(15);
/// For what a member says of itself, which ends up in objects on the hub.
const FACT_LIMIT: usize = 128;
/// The least time between probes, however many failed calls ask for one.
const PROBE_SPACING: Duration = Duration::from_millis(250);

static LINKS: Gauges<1> = LazyLock::new(|| metrics::register("member_connections", "Member connections, by state"));

#[derive(Clone)]
pub enum LinkState {
    Connecting,
    Up(Reached),
    Down(Unreachable),
}

#[derive(Clone)]
pub struct Reached {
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

#[derive(Clone)]
pub struct Link {
    pub(super) running: Arc<Running>,
    _use: Option<Arc<()>>,
}

pub(super) struct Running {
    shared: Arc<Shared>,
    _task: AbortOnDropHandle<()>,
}

struct Shared {
    kubeconfig: KubeconfigRef,
    current: Mutex<Current>,
    /// Each link that uses the connection holds a clone.
    users: Arc<()>,
    listeners: Listeners<()>,
    secret_changed: Notify,
    doubted: Notify,
}

struct Current {
    state: LinkState,
    is_closed: bool,
    _counted: Raised,
}

impl Link {
    pub(super) fn observing(running: Arc<Running>) -> Self {
        Self { running, _use: None }
    }

    /// Keeps the connection open. A closed one is opened by a probe first, so that its users do not each open one.
    pub(super) fn in_use(self) -> Self {
        let shared = &self.running.shared;
        let mut current = shared.current.lock();
        if current.is_closed {
            *current = Current::of(LinkState::Connecting);
            self.doubt();
        }
        Self { _use: Some(shared.users.clone()), running: self.running.clone() }
    }

    pub(super) fn open(hub: Client, secrets: Arc<SecretNotices>, kubeconfig: KubeconfigRef) -> Self {
        let shared = Arc::new(Shared {
            kubeconfig,
            current: Mutex::new(Current::of(LinkState::Connecting)),
            users: Arc::default(),
            listeners: Listeners::default(),
            secret_changed: Notify::new(),
            doubted: Notify::new(),
        });
        let for_task = shared.clone();
        let task = tokio::spawn(async move {
            secrets.watch.listed().await;
            for_task.keep_connected(&hub).await;
        });
        Self::observing(Arc::new(Running { shared, _task: AbortOnDropHandle::new(task) }))
    }

    pub fn state(&self) -> LinkState {
        self.running.shared.current.lock().state.clone()
    }

    /// Calls back when the link goes up or down, or its cause, kubeconfig, identity or version changes.
    pub fn on_change(&self, callback: impl Fn() + Send + Sync + 'static) -> Subscription {
        self.running.shared.listeners.add(move |()| callback())
    }

    /// Asks for a probe soon, after a call has failed or shown another identity.
    pub fn doubt(&self) {
        self.running.shared.doubted.notify_one();
    }

    pub(super) fn reload(&self) {
        self.running.shared.secret_changed.notify_one();
    }
}

/// A cluster's identity: the UID of its `kube-system` namespace. `None` if the credentials may not read it.
pub async fn read_identity(client: &Client) -> Result<Option<String>, ApiError> {
    match client.get_path::<Object>("/api/v1/namespaces/kube-system".into()).await {
        Err(error) if error.code() == Some(403) && !error.to_string().contains("system:anonymous") => Ok(None),
        namespace => Ok(Some(shortened(&namespace?.metadata.uid, FACT_LIMIT))),
    }
}

impl Current {
    fn of(state: LinkState) -> Self {
        let label = match state {
            LinkState::Connecting => "connecting",
            LinkState::Up(_) => "up",
            LinkState::Down(_) => "down",
        };
        Self { state, is_closed: false, _counted: Raised::new(LINKS.get_or_create_owned(&[("state", label)])) }
    }
}

impl Shared {
    async fn keep_connected(&self, hub: &Client) {
        // The read below covers any change announced so far.
        self.secret_changed.notified().now_or_never();
        let mut content = read_kubeconfig(hub, &self.kubeconfig).await;
        loop {
            content = tokio::select! {
                next = self.next_kubeconfig(hub, &content) => next,
                never = self.serve(&content) => match never {},
            };
        }
    }

    /// Waits until the Secret holds something else. A failed read keeps the present connection.
    async fn next_kubeconfig(
        &self,
        hub: &Client,
        present: &Result<Vec<u8>, Unreachable>,
    ) -> Result<Vec<u8>, Unreachable> {
        let is_unread = |content: &Result<_, _>| matches!(content, Err(Unreachable::SecretUnreadable(..)));
        let mut must_retry = is_unread(present);
        loop {
            tokio::select! {
                () = self.secret_changed.notified() => {}
                () = sleep(PROBE_WHILE_DOWN), if must_retry => {}
            }
            let next = read_kubeconfig(hub, &self.kubeconfig).await;
            must_retry = is_unread(&next);
            if !must_retry && next != *present {
                return next;
            }
        }
    }

    async fn serve(&self, content: &Result<Vec<u8>, Unreachable>) -> Infallible {
        let unusable = |error| Unreachable::BadKubeconfig(self.kubeconfig.clone(), Box::new(error));
        let connect = || kubeconfig::connect(content.as_ref().map_err(Clone::clone)?).map_err(unusable);
        match connect() {
            Ok(client) => {
                // The old connection may lead to another cluster, so it is not used meanwhile.
                self.publish(LinkState::Connecting);
                self.probe(client, || connect().ok()).await
            }
            Err(cause) => {
                self.publish(LinkState::Down(cause));
                std::future::pending().await
            }
        }
    }

    async fn probe(&self, mut client: Client, unconnected: impl Fn() -> Option<Client>) -> Infallible {
        let mut probes = FuturesUnordered::new();
        let (mut next, mut started, mut may_be_open) = (Instant::now(), Instant::now(), false);
        let mut was_up = false;
        loop {
            tokio::select! {
                () = sleep_until(next) => {
                    started = Instant::now();
                    next = started + PROBE_WHILE_DOWN;
                    probes.push(reach(client.clone()));
                }
                () = self.doubted.notified() => next = next.min(started + PROBE_SPACING),
                Some(state) = probes.next() => {
                    // Going down ends every watch, and listing again is the last thing that a busy server needs.
                    let is_troubled = matches!(&state, LinkState::Down(Unreachable::Server(it)) if it.is_server_trouble());
                    if std::mem::replace(&mut was_up, matches!(state, LinkState::Up(_))) && is_troubled {
                        continue;
                    }
                    may_be_open = was_up;
                    if may_be_open {
                        probes.clear();
                        next = Instant::now() + PROBE_WHILE_UP.mul_f64(1.0 - fastrand::f64() / 5.0);
                    }
                    self.publish(state);
                }
                () = sleep(LINGER), if may_be_open && probes.is_empty() => {
                    may_be_open = false;
                    client = self.close_if_unused(&unconnected).unwrap_or(client);
                }
            }
        }
    }

    /// Swaps the client for one with no connection yet, which the next probe or user opens.
    fn close_if_unused(&self, unconnected: impl Fn() -> Option<Client>) -> Option<Client> {
        let mut current = self.current.lock();
        let LinkState::Up(reached) = &mut current.state else { return None };
        if Arc::strong_count(&self.users) > 1 {
            return None;
        }
        let client = unconnected()?;
        reached.client = client.clone();
        current.is_closed = true;
        Some(client)
    }

    fn publish(&self, state: LinkState) {
        let before = std::mem::replace(&mut *self.current.lock(), Current::of(state.clone()));
        let secret = &self.kubeconfig.secret;
        match (&before.state, &state) {
            (LinkState::Up(old), LinkState::Up(new))
                if (&old.identity, &old.version) == (&new.identity, &new.version) =>
            {
                return;
            }
            (LinkState::Down(old), LinkState::Down(new)) if old == new => return,
            (_, LinkState::Connecting) => {}
            (_, LinkState::Up(_)) => tracing::info!(kubeconfig = %secret, "member reached"),
            (_, LinkState::Down(cause)) => {
                tracing::warn!(kubeconfig = %secret, cause = cause.to_string(), "member not reached")
            }
        }
        self.listeners.notify(&());
    }
}

async fn read_kubeconfig(hub: &Client, kubeconfig: &KubeconfigRef) -> Result<Vec<u8>, Unreachable> {
    // A whole fleet asks at start, and a call's deadline must not run while it queues behind the others.
    static TURNS: Semaphore = Semaphore::const_new(16);
    let _turn = TURNS.acquire().await;
    let at = || kubeconfig.clone();
    let secret = hub.get::<Value>(&Kind::of::<Secret>(), &kubeconfig.secret).await;
    let secret = secret.map_err(|error| Unreachable::SecretUnreadable(at(), error))?;
    let secret = secret.ok_or_else(|| Unreachable::SecretMissing(at()))?;
    let encoded = secret["data"][&kubeconfig.key].as_str().ok_or_else(|| Unreachable::KeyMissing(at()))?;
    BASE64_STANDARD.decode(encoded).map_err(|_| Unreachable::BadKubeconfig(at(), KubeconfigError::Syntax.into()))
}

/// One attempt to reach a member, for a command that keeps no link.
pub async fn visit(hub: &Client, at: &KubeconfigRef) -> Result<Reached, Unreachable> {
    let client = kubeconfig::connect(&read_kubeconfig(hub, at).await?);
    reach_once(client.map_err(|error| Unreachable::BadKubeconfig(at.clone(), error.into()))?).await
}

async fn reach(client: Client) -> LinkState {
    reach_once(client).await.map_or_else(LinkState::Down, LinkState::Up)
}

/// One probe.
pub async fn reach_once(client: Client) -> Result<Reached, Unreachable> {
    match read_identity(&client).await {
        Ok(identity) => {
            let version = client.get_path::<Value>("/version".into()).await.unwrap_or_default();
            let version = version["gitVersion"].as_str().map(|version| shortened(version, FACT_LIMIT));
            Ok(Reached { client, identity, version })
        }
        Err(error) if error.code() == Some(401) => Err(Unreachable::Unauthorized),
        Err(error) => Err(Unreachable::Server(error)),
    }
}
