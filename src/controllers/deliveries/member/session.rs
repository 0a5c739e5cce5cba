//! The session with each member, and the watches on it that all Deliveries share.

use std::{collections::HashMap, sync::Arc, time::Duration};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    inventories::Inventories,
    kind_watches::{KindWatch, KindWatches},
    own_writes::{Expected, OwnWrites},
};
use crate::{
    api::{Key, Kind, Object},
    clusters::{Connected, ConnectionState, KubeconfigRef, Permit, Session, Unreachable, Users},
    controllers::deliveries::{exchange::MemberTask, hub::Hub},
    delivery::{
        inventory::{InventorySecret, Owner},
        live::{self, Marks},
    },
    runtime::{Change, Client, Queue, Watch, WatchEvent, WatchSpec, listeners::Subscription},
    sources::helm::MemberApis,
};

/// Limits how many of the runner's workers a member that has gone silent can hold.
const RECONCILES_PER_MEMBER: usize = 3;
/// With this many reconciles under way, a member runs one at a time. That costs the fleet no speed, and `h2` never gives
/// back the memory that a connection has needed for its most streams.
const CROWD: usize = 128;
/// With this many members, a reconcile makes fewer calls at once, which keeps each connection 7 KB smaller.
const LARGE_FLEET: usize = 2000;
const CALLS_AT_ONCE_IN_A_LARGE_FLEET: usize = 4;
/// How long a reconcile in a crowd can keep the member to itself.
const ALONE_FOR: Duration = Duration::from_secs(3);
/// The longest that a busy member's status waits for more reports.
const STATUS_HOLD: Duration = Duration::from_secs(1);
const STATUS_HOLD_IN_A_CROWD: Duration = Duration::from_secs(15);

/// The sessions that are in use, by Member.
pub struct Sessions {
    hub: Arc<Hub>,
    queue: Queue<MemberTask>,
    open: Mutex<HashMap<Key, Arc<WatchedSession>>>,
}

/// A session, and the watches that it has while its member is up.
pub struct WatchedSession {
    pub session: Session<MemberTask>,
    /// Owned while the inventories move to another namespace.
    pub relocation_lock: tokio::sync::Mutex<()>,
    status_held_since: Mutex<Option<Instant>>,
    last_permit: Mutex<Instant>,
    router: Arc<EventRouter>,
    cluster: Mutex<Option<Arc<Cluster>>>,
}

/// A member that is up. It is replaced, with all its watches, whenever the session's state changes.
pub struct Cluster {
    pub client: Client,
    pub identity: Option<String>,
    pub inventories: Arc<Inventories>,
    own_writes: Arc<OwnWrites>,
    pub apis: Arc<MemberApis>,
    /// Owned from reading the other inventories until our own is written, so that two Deliveries cannot both take an
    /// object.
    pub ownership_lock: tokio::sync::Mutex<()>,
    /// The [`Session::generation`] that it was made under.
    generation: u64,
    router: Arc<EventRouter>,
    kinds: Mutex<KindWatches>,
    /// The metadata of all CRDs, while a Delivery waits for one to know a field, or has a chart that asks for APIs.
    crds: Mutex<Option<CrdWatch>>,
    _subscription: Subscription,
}

pub struct MemberIsBusy {
    /// When the task may run beside the one that has the member to itself.
    pub ask_again_in: Option<Duration>,
}

struct CrdWatch {
    watch: Watch,
    /// The names of the Deliveries that need it.
    deliveries: Vec<Arc<str>>,
    _subscription: Subscription,
}

/// Requeues the Deliveries that a watch event in one member concerns.
struct EventRouter {
    hub_name: String,
    member: Key,
    users: Users<MemberTask>,
}

impl Sessions {
    pub fn new(hub: Arc<Hub>, queue: Queue<MemberTask>) -> Self {
        Self { hub, queue, open: Mutex::default() }
    }

    /// Joins the session with the task's member. A new one is opened if there is none for this kubeconfig.
    pub fn join(&self, task: MemberTask, kubeconfig: &KubeconfigRef, is_urgent: bool) -> Arc<WatchedSession> {
        let mut open = self.open.lock();
        let existing = open.get(task.member()).filter(|watched| watched.session.kubeconfig() == kubeconfig).cloned();
        let watched = existing.unwrap_or_else(|| {
            let session = self.hub.context.pool.session(kubeconfig, &self.queue);
            let router = Arc::new(EventRouter {
                hub_name: self.hub.name().into(),
                member: task.member().clone(),
                users: session.users().clone(),
            });
            let watched = Arc::new(WatchedSession {
                session,
                relocation_lock: tokio::sync::Mutex::default(),
                status_held_since: Mutex::default(),
                last_permit: Instant::now().into(),
                router,
                cluster: Mutex::default(),
            });
            open.insert(task.member().clone(), watched.clone());
            watched
        });
        if is_urgent {
            watched.session.join_urgently(task)
        } else {
            watched.session.join(task)
        }
        watched
    }

    /// Fails if the member is busy. The task is then requeued when it is not.
    pub fn acquire(&self, watched: &WatchedSession, task: &MemberTask) -> Result<Permit<MemberTask>, MemberIsBusy> {
        let mut last_permit = watched.last_permit.lock();
        let is_alone = last_permit.elapsed() < ALONE_FOR && self.queue.running() >= CROWD;
        let permit = watched.session.acquire(task, if is_alone { 1 } else { RECONCILES_PER_MEMBER });
        let permit = permit.ok_or(MemberIsBusy { ask_again_in: is_alone.then_some(ALONE_FOR) })?;
        *last_permit = Instant::now();
        Ok(permit)
    }

    /// The client as a reconcile is to use it in a fleet of this size.
    pub fn fit_to_fleet(&self, client: Client) -> Client {
        match self.hub.members().0.len() {
            LARGE_FLEET.. => client.with_calls_at_once(CALLS_AT_ONCE_IN_A_LARGE_FLEET),
            _ => client,
        }
    }

    /// Whether a Member's status should wait for the reconciles that are under way there, so that one write reports all.
    pub fn holds_back_status(&self, member: &Key) -> bool {
        let Some(watched) = self.open.lock().get(member).cloned() else { return false };
        let (running, waiting) = watched.session.load();
        let is_busy = running > 0 || (waiting > 0 && watched.last_permit.lock().elapsed() < ALONE_FOR);
        let longest = if self.queue.running() >= CROWD { STATUS_HOLD_IN_A_CROWD } else { STATUS_HOLD };
        let mut since = watched.status_held_since.lock();
        let holds = is_busy && since.get_or_insert_with(Instant::now).elapsed() < longest;
        since.take_if(|_| !holds);
        holds
    }

    /// Ends the watches that only this task needed, and the session with its last task.
    pub fn leave(&self, task: &MemberTask) {
        let mut open = self.open.lock();
        let Some(watched) = open.get(task.member()).cloned() else { return };
        if let (MemberTask::Reconcile(pair), Some(cluster)) = (task, &*watched.cluster.lock()) {
            cluster.watch_kinds(&pair.delivery, []);
            cluster.watch_crds(&pair.delivery, false);
        }
        if watched.session.leave(task) {
            open.remove(task.member());
        }
    }
}

impl WatchedSession {
    /// `None` while the session is connecting. It requeues its users when that changes.
    pub fn cluster(&self, inventory_namespace: &str) -> Result<Option<Arc<Cluster>>, Unreachable> {
        let mut current = self.cluster.lock();
        let generation = self.session.generation();
        let connected = match self.session.state() {
            ConnectionState::Up(connected) => connected,
            other => {
                *current = None;
                return if let ConnectionState::Down(cause) = other { Err(cause) } else { Ok(None) };
            }
        };
        if current
            .as_ref()
            .is_none_or(|it| it.generation != generation || it.inventories.namespace != inventory_namespace)
        {
            *current = Some(Arc::new(Cluster::new(connected, inventory_namespace, generation, self.router.clone())));
        }
        Ok(current.clone())
    }
}

impl Cluster {
    fn new(connected: Connected, inventory_namespace: &str, generation: u64, router: Arc<EventRouter>) -> Self {
        let inventories = Arc::new(Inventories::watch(&connected.client, inventory_namespace));
        let own_writes = Arc::<OwnWrites>::default();
        let (all, writes) = (inventories.clone(), own_writes.clone());
        let subscription = router.subscribe(&inventories.watch, move |router, change| {
            // While two Deliveries want the same object, a change to any inventory may free it, so all are requeued.
            if all.record(change) {
                return router.users.requeue_all();
            }
            if !writes.hold_back(change) {
                let secrets = change.states().flat_map(|secret| secret.decode::<InventorySecret>());
                secrets.for_each(|secret| router.requeue_owner(&secret.owner));
            }
        });
        // The watch may be shared with the `Cluster` that this one replaces.
        for secret in inventories.watch.all() {
            inventories.record(&Change { key: secret.key(), old: None, new: Some(secret) });
        }
        Self {
            client: connected.client,
            identity: connected.identity,
            inventories,
            own_writes,
            apis: Arc::default(),
            ownership_lock: tokio::sync::Mutex::default(),
            generation,
            router,
            kinds: Mutex::default(),
            crds: Mutex::default(),
            _subscription: subscription,
        }
    }

    /// Holds back the requeues that changes of a Delivery's inventory cause, for as long as its reconcile runs.
    pub fn expect_writes(&self, owner: &Owner, task: MemberTask) -> Expected<'_> {
        self.own_writes.expect(owner.inventory_key(&self.inventories.namespace).name, &self.router.users, task)
    }

    /// Whether a watch that this Delivery has asked for is at its first list. Its end requeues the Delivery.
    pub fn is_listing_for(&self, delivery: &str) -> bool {
        self.kinds.lock().of(delivery).any(|watch| !watch.is_listed() && watch.error().is_none())
    }

    /// Makes `kinds` the ones that are watched for this Delivery, and returns their watches. Each comes with a namespace
    /// that it is needed in.
    pub fn watch_kinds<'a>(&self, delivery: &str, kinds: impl IntoIterator<Item = (&'a Kind, &'a str)>) -> Vec<Watch> {
        let mut watched = self.kinds.lock();
        watched.set(delivery, kinds, |kind, within| self.start_watch(kind, within));
        watched.of(delivery).cloned().collect()
    }

    /// Says whether this Delivery needs to be requeued when a CRD changes.
    pub fn watch_crds(&self, delivery: &str, is_needed: bool) {
        let mut crds = self.crds.lock();
        crds.iter_mut().for_each(|crds| crds.deliveries.retain(|user| **user != *delivery));
        if is_needed {
            let start = || {
                let watch = self.client.watch(WatchSpec::all(Kind::of::<CustomResourceDefinition>()).metadata_only());
                let apis = self.apis.clone();
                let subscription = self.router.subscribe(&watch, move |router, _| {
                    apis.record_crd_change();
                    router.users.requeue_all();
                });
                CrdWatch { watch, deliveries: Vec::new(), _subscription: subscription }
            };
            crds.get_or_insert_with(start).deliveries.push(delivery.into());
        }
        crds.take_if(|crds| crds.deliveries.is_empty());
    }

    /// A CRD's metadata, if a working watch has it.
    pub fn watched_crd(&self, name: &Key) -> Option<Arc<Object>> {
        self.crds.lock().as_ref().filter(|crds| crds.watch.error().is_none())?.watch.get(name)
    }

    fn start_watch(&self, kind: &Kind, namespace: Option<&str>) -> KindWatch {
        let watch = self.client.watch(live::delivered(kind, &self.router.hub_name).within(namespace));
        let subscription = self.router.subscribe(&watch, |router, change| {
            if live::is_echo(change) {
                return;
            }
            let owners = change.states().filter_map(|object| object.decode::<Marks>().ok()?.owner);
            owners.for_each(|owner| router.requeue_owner(&owner));
        });
        KindWatch { watch, _subscription: subscription }
    }
}

impl EventRouter {
    /// Calls `on_change` for each changed object. A new list or a failure of the watch requeues every Delivery.
    fn subscribe(
        self: &Arc<Self>,
        watch: &Watch,
        on_change: impl Fn(&Self, &Change) + Send + Sync + 'static,
    ) -> Subscription {
        let router = self.clone();
        watch.on_event(move |event| match event {
            WatchEvent::Changed(change) => on_change(&router, change),
            WatchEvent::Listed | WatchEvent::Failed => router.users.requeue_all(),
        })
    }

    fn requeue_owner(&self, owner: &Owner) {
        if let Some(delivery) = owner.delivery_on(&self.hub_name) {
            self.users.requeue(MemberTask::reconcile(&delivery, self.member.clone()));
        }
    }
}
