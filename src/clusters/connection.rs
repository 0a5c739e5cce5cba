//! The connection to one member, kept up in the background so that no reconcile ever waits on a dead cluster.
//!
//! While no session uses it for calls, the socket is closed between probes.

use std::{
    convert::Infallible,
    sync::{Arc, LazyLock},
    time::Duration,
};

use futures::{FutureExt, StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    login::{self, Connector, Content, Login},
    probe::{Connected, Unreachable},
    reference::KubeconfigRef,
};
use crate::{
    rules::{access::expiry::Expiry, hash::sha256_hex},
    runtime::{
        Brake, Client, Watch,
        listeners::{Listeners, Subscription},
        metrics::{self, GaugeGuard, Gauges},
    },
};

/// The time between probes of a member that is down, and between tries to read its kubeconfig. Probes overlap, so a
/// cluster that comes up is found within this time even while earlier probes hang.
const PROBE_WHILE_DOWN: Duration = Duration::from_secs(3);
const PROBE_WHILE_UP: Duration = Duration::from_secs(30);
/// How long after a probe an unused connection stays open, since a new cluster is usually needed at once.
const LINGER: Duration = Duration::from_secs(15);
/// The least time between probes, however many failed calls ask for one.
const PROBE_SPACING: Duration = Duration::from_millis(250);
/// Probes that wait for a plugin's turn have no deadline, and must not pile up.
const PROBES_AT_ONCE: usize = 16;

static CONNECTIONS: Gauges<1> =
    LazyLock::new(|| metrics::register("member_connections", "Member connections, by state"));

#[derive(Clone)]
pub enum ConnectionState {
    Connecting,
    Up(Connected),
    Down(Unreachable),
}

/// A handle on the task that probes one member. The task ends with the last handle.
#[derive(Clone)]
pub struct Connection {
    pub(super) running: Arc<Running>,
    /// A clone of [`Shared::users`], if this handle keeps the socket open.
    _use: Option<Arc<()>>,
}

pub(super) struct Running {
    shared: Arc<Shared>,
    _task: AbortOnDropHandle<()>,
}

struct Shared {
    kubeconfig: KubeconfigRef,
    current: Mutex<Current>,
    /// Each handle that keeps the socket open holds a clone.
    users: Arc<()>,
    listeners: Listeners<()>,
    expiry: Mutex<Option<Expiry>>,
    /// Apart from `listeners`, because a new token must restart no watch.
    expiry_listeners: Listeners<()>,
    secret_changed: Notify,
    probe_requested: Notify,
    hurried: Notify,
}

/// The watch that announces changes to kubeconfig Secrets. It ends with the last connection.
pub(super) struct SecretWatch {
    pub(super) watch: Watch,
    pub(super) _subscription: Subscription,
}

struct Current {
    state: ConnectionState,
    /// The member is up, but its socket was closed because nothing used it.
    is_closed: bool,
    _counted: GaugeGuard,
}

impl Connection {
    pub(super) fn observing(running: Arc<Running>) -> Self {
        Self { running, _use: None }
    }

    /// Keeps the connection open. A closed one is opened by a probe first, so that its users do not each open one.
    pub(super) fn in_use(self) -> Self {
        let shared = &self.running.shared;
        let mut current = shared.current.lock();
        if current.is_closed {
            *current = Current::of(ConnectionState::Connecting);
            self.request_probe();
        }
        Self { _use: Some(shared.users.clone()), running: self.running.clone() }
    }

    pub(super) fn open(
        hub: Client,
        connector: Arc<Connector>,
        secrets: Arc<SecretWatch>,
        kubeconfig: KubeconfigRef,
    ) -> Self {
        let shared = Arc::new(Shared {
            kubeconfig,
            current: Mutex::new(Current::of(ConnectionState::Connecting)),
            users: Arc::default(),
            listeners: Listeners::default(),
            expiry: Mutex::default(),
            expiry_listeners: Listeners::default(),
            secret_changed: Notify::new(),
            probe_requested: Notify::new(),
            hurried: Notify::new(),
        });
        let for_task = shared.clone();
        let task = tokio::spawn(async move {
            secrets.watch.listed().await;
            for_task.keep_connected(&hub, &connector).await;
        });
        Self::observing(Arc::new(Running { shared, _task: AbortOnDropHandle::new(task) }))
    }

    pub fn kubeconfig(&self) -> &KubeconfigRef {
        &self.running.shared.kubeconfig
    }

    pub fn state(&self) -> ConnectionState {
        self.running.shared.current.lock().state.clone()
    }

    /// Calls back when the member goes up or down, or its cause, kubeconfig, identity or version changes.
    pub fn on_change(&self, callback: impl Fn() + Send + Sync + 'static) -> Subscription {
        self.running.shared.listeners.add(move |()| callback())
    }

    pub fn expiry(&self) -> Option<Expiry> {
        *self.running.shared.expiry.lock()
    }

    pub fn on_expiry_change(&self, callback: impl Fn() + Send + Sync + 'static) -> Subscription {
        self.running.shared.expiry_listeners.add(move |()| callback())
    }

    /// Asks for a probe soon, after a call has failed or shown another identity.
    pub fn request_probe(&self) {
        self.running.shared.probe_requested.notify_one();
    }

    /// Lets the first read of the kubeconfig pass those of the other members.
    pub(super) fn hurry(&self) {
        self.running.shared.hurried.notify_one();
    }

    pub(super) fn reload(&self) {
        self.running.shared.secret_changed.notify_one();
    }
}

/// Tells whether a [`Content`] has changed, in far less memory.
type Fingerprint = Result<String, Unreachable>;

fn fingerprint(content: &Content) -> Fingerprint {
    content.as_ref().map(|bytes| sha256_hex([bytes])).map_err(Clone::clone)
}

/// The whole second before `at`. Waking the process costs more than a probe, so a fleet's probes go in batches.
fn on_a_tick(at: Instant) -> Instant {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    *START + Duration::from_secs(at.duration_since(*START).as_secs())
}

impl Current {
    fn of(state: ConnectionState) -> Self {
        let label = match state {
            ConnectionState::Connecting => "connecting",
            ConnectionState::Up(_) => "up",
            ConnectionState::Down(_) => "down",
        };
        Self {
            state,
            is_closed: false,
            _counted: GaugeGuard::new(CONNECTIONS.get_or_create_owned(&[("state", label)])),
        }
    }
}

impl Shared {
    async fn keep_connected(&self, hub: &Client, connector: &Connector) {
        // The read below covers any change announced so far.
        self.secret_changed.notified().now_or_never();
        let mut content = Box::pin(login::read_in_turn(hub, &self.kubeconfig, self.hurried.notified())).await;
        loop {
            let login =
                content.as_ref().map_err(Clone::clone).and_then(|bytes| connector.login(&self.kubeconfig, bytes));
            self.set_expiry(login.as_ref().ok().and_then(|login| login.expiry));
            // The kubeconfig is freed here, since the connection may last for months.
            let present = fingerprint(&std::mem::replace(&mut content, Ok(Vec::new())));
            content = tokio::select! {
                next = self.swap_tokens(hub, connector, present, login.as_ref().ok()) => next,
                never = self.follow_plugin(login.as_ref().ok()) => match never {},
                never = self.use_login(&login, hub.brake()) => match never {},
            };
        }
    }

    /// Hands each new token to `login`, and returns the first content that needs a new connection.
    async fn swap_tokens(
        &self,
        hub: &Client,
        connector: &Connector,
        mut present: Fingerprint,
        login: Option<&Login>,
    ) -> Content {
        loop {
            let content = self.next_content(hub, &present).await;
            let next = content.as_ref().ok().and_then(|bytes| connector.login(&self.kubeconfig, bytes).ok());
            match login.zip(next) {
                Some((login, next)) if login.take_token_of(&next) => self.set_expiry(next.expiry),
                _ => return content,
            }
            present = fingerprint(&content);
            self.probe_requested.notify_one();
        }
    }

    async fn follow_plugin(&self, login: Option<&Login>) -> Infallible {
        if let Some(token) = login.and_then(Login::plugin) {
            token.follow(|| self.set_expiry(token.expiry())).await;
        }
        std::future::pending().await
    }

    fn set_expiry(&self, expiry: Option<Expiry>) {
        if std::mem::replace(&mut *self.expiry.lock(), expiry) != expiry {
            self.expiry_listeners.notify(&());
        }
    }

    /// Waits until the Secret holds something else. A failed read keeps the present connection.
    async fn next_content(&self, hub: &Client, present: &Fingerprint) -> Content {
        let is_unread = |cause: Option<&Unreachable>| matches!(cause, Some(Unreachable::SecretUnreadable(..)));
        let mut must_retry = is_unread(present.as_ref().err());
        loop {
            tokio::select! {
                () = self.secret_changed.notified() => {}
                () = sleep(PROBE_WHILE_DOWN), if must_retry => {}
            }
            let next = Box::pin(login::read_in_turn(hub, &self.kubeconfig, std::future::pending())).await;
            must_retry = is_unread(next.as_ref().err());
            if !must_retry && fingerprint(&next) != *present {
                return next;
            }
        }
    }

    /// Connects and keeps probing, or publishes why that cannot be done. The hub's `brake` stops writes to the member too.
    async fn use_login(&self, login: &Result<Login, Unreachable>, brake: &Brake) -> Infallible {
        let connect = |login: &Login| login.client().map(|client| client.with_brake(brake));
        match login.as_ref().map_err(Clone::clone).and_then(|login| Ok((login, connect(login)?))) {
            Ok((login, client)) => {
                // The old connection may lead to another cluster, so it is not used meanwhile.
                self.publish(ConnectionState::Connecting);
                self.keep_probing(login, client, || connect(login).ok()).await
            }
            Err(cause) => {
                self.publish(ConnectionState::Down(cause));
                std::future::pending().await
            }
        }
    }

    /// `unconnected` makes a client that has no socket yet.
    async fn keep_probing(
        &self,
        login: &Login,
        mut client: Client,
        unconnected: impl Fn() -> Option<Client>,
    ) -> Infallible {
        let mut probes = FuturesUnordered::new();
        let mut next = Instant::now();
        let mut started = Instant::now();
        let mut may_be_open = false;
        let mut was_up = false;
        loop {
            tokio::select! {
                () = sleep_until(next) => {
                    started = Instant::now();
                    next = started + PROBE_WHILE_DOWN;
                    if probes.len() < PROBES_AT_ONCE {
                        let probe = Box::pin(login.probe(client.clone()));
                        probes.push(probe.map(|result| result.map_or_else(ConnectionState::Down, ConnectionState::Up)));
                    }
                }
                () = self.probe_requested.notified() => next = next.min(started + PROBE_SPACING),
                Some(state) = probes.next() => {
                    // One failed probe is tolerated. Marking the member as down ends every watch, and a busy server would
                    // then have to answer all their lists again.
                    let is_server_error = matches!(&state, ConnectionState::Down(Unreachable::Server(_)));
                    if std::mem::replace(&mut was_up, matches!(state, ConnectionState::Up(_))) && is_server_error {
                        continue;
                    }
                    may_be_open = was_up;
                    if may_be_open {
                        probes.clear();
                        next = on_a_tick(Instant::now() + PROBE_WHILE_UP.mul_f64(1.0 - fastrand::f64() / 5.0));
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
        let ConnectionState::Up(connected) = &mut current.state else { return None };
        if Arc::strong_count(&self.users) > 1 {
            return None;
        }
        let client = unconnected()?;
        connected.client = client.clone();
        current.is_closed = true;
        Some(client)
    }

    /// Stores the state, and notifies the sessions if it has changed.
    fn publish(&self, mut state: ConnectionState) {
        // A probe that could not read the version has not seen it change.
        if let (ConnectionState::Up(old), ConnectionState::Up(new)) = (&self.current.lock().state, &mut state) {
            new.version = new.version.take().or_else(|| old.version.clone());
        }
        let before = std::mem::replace(&mut *self.current.lock(), Current::of(state.clone()));
        let secret = self.kubeconfig.label();
        match (&before.state, &state) {
            (ConnectionState::Up(old), ConnectionState::Up(new))
                if (&old.identity, &old.version) == (&new.identity, &new.version) =>
            {
                return;
            }
            (ConnectionState::Down(old), ConnectionState::Down(new)) if old == new => return,
            (_, ConnectionState::Connecting) => {}
            (_, ConnectionState::Up(_)) => tracing::info!(kubeconfig = %secret, "member reached"),
            (_, ConnectionState::Down(cause)) => {
                tracing::warn!(kubeconfig = %secret, cause = cause.to_string(), "member not reached")
            }
        }
        self.listeners.notify(&());
    }
}
