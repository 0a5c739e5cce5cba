//! Keeps each Delivery's objects in the Members that it selects.
//!
//! | Runner | Key | Job |
//! |---|---|---|
//! | [`direct`] | Delivery | sources to revisions, the rollout, status, the finalizer |
//! | [`visit`] | Member and Delivery | apply, repair, prune, judge, withdraw |
//! | [`member_status`] | Member | each Delivery's detail in its status |
//!
//! They meet on the [`board`], which is rebuilt after a restart. What must last is stored: revisions on the hub, and
//! in each member an inventory that says which revision it has.

mod board;
mod direct;
mod equip;
mod member_status;
mod remove;
mod report;
mod revisions;
mod site;
mod summary;
mod survey;
mod triggers;
mod visit;

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    sync::Arc,
    time::Duration,
};

use parking_lot::{Mutex, RwLock};

use self::{board::Board, site::Site, survey::Surveys};
use super::{Context, Controller};
use crate::{
    api::{
        Key, Object,
        capi::{CLUSTER, SourceKind},
        delivery::DELIVERY,
        member::MEMBER,
    },
    clusters::Member,
    delivery::history,
    rules::selector::Selector,
    runtime::{Backoff, Queue, Runner, Served, Watch, WatchSpec},
    sources::Values,
};

/// A visit mostly waits on its member. No member takes more than a few of these turns.
const VISITS: Runner = Runner {
    name: "deliveries/members",
    concurrency: 512,
    deadline: Duration::from_mins(10),
    backoff: Backoff { first: Duration::from_millis(250), cap: Duration::from_secs(60) },
};

/// One Delivery in one Member, both of the same namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Pair {
    member: Key,
    delivery: String,
}

impl Pair {
    fn of(delivery: &Key, member: &str) -> Self {
        Self { member: Key::new(&delivery.namespace, member), delivery: delivery.name.clone() }
    }

    fn delivery_key(&self) -> Key {
        Key::new(&self.member.namespace, &self.delivery)
    }
}

impl fmt::Display for Pair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}", self.delivery, self.member)
    }
}

/// A Member, decoded once for all the passes that read it.
struct Known {
    member: Member,
    labels: Option<BTreeMap<String, String>>,
}

impl Known {
    fn name(&self) -> &str {
        &self.member.metadata().name
    }

    /// `None` while its labels are unknown.
    fn matches(&self, selector: &Selector) -> Option<bool> {
        Some(selector.matches(self.labels.as_ref()?))
    }
}

struct Fleet {
    context: Arc<Context>,
    deliveries: Watch,
    members: Watch,
    clusters: Option<Watch>,
    revisions: Watch,
    /// The Members that are not being deleted.
    known: RwLock<BTreeMap<Key, Arc<Known>>>,
    board: Board,
    surveys: Surveys,
    sites: Mutex<HashMap<Key, Arc<Site>>>,
    delivery_queue: Queue<Key>,
    pair_queue: Queue<Pair>,
    member_queue: Queue<Key>,
}

pub(super) async fn run(context: Arc<Context>) {
    context.catalog.follow([DELIVERY, MEMBER, CLUSTER], |served| run_with(context.clone(), served)).await;
}

async fn run_with(context: Arc<Context>, [deliveries, members, clusters]: [Option<Served>; 3]) {
    let (hub, namespace) = (&context.hub, context.settings.watch_scope.namespace.as_deref().unwrap_or_default());
    let watch = |served: Served| hub.watch(WatchSpec::all(served.kind).in_namespace(namespace));
    let Some(deliveries) = deliveries.map(watch) else { return };
    let Some(members) = members.map(watch) else { return direct::release_all(hub, &deliveries).await };
    let (clusters, revisions) = (clusters.map(watch), hub.watch(history::secrets(namespace)));
    let sources = [SourceKind::ConfigMap, SourceKind::Secret]
        .map(|kind| (kind, hub.watch(crate::clusters::source_watch(kind, crate::api::non_empty(namespace)))));
    for watch in [&deliveries, &members, &revisions, &sources[0].1, &sources[1].1].into_iter().chain(&clusters) {
        watch.listed().await;
    }
    let fleet = Arc::new(Fleet {
        context,
        deliveries,
        members,
        clusters,
        revisions,
        known: RwLock::default(),
        board: Board::default(),
        surveys: Surveys::default(),
        sites: Mutex::default(),
        delivery_queue: Queue::default(),
        pair_queue: Queue::default(),
        member_queue: Queue::default(),
    });
    let _subscriptions = triggers::subscribe(&fleet, &sources);
    survey::begin(&fleet);
    let _running = Controller::Deliveries.running();
    tokio::join!(
        Runner::new("deliveries").run(&fleet.delivery_queue, |key| direct::pass(fleet.clone(), key)),
        VISITS.run(&fleet.pair_queue, |pair| visit::pass(fleet.clone(), pair)),
        Runner::new("deliveries/status").run(&fleet.member_queue, |key| member_status::pass(fleet.clone(), key)),
    );
}

impl Fleet {
    fn hub_name(&self) -> &str {
        &self.context.settings.hub_name
    }

    /// A Delivery that is this installation's to serve.
    fn delivery(&self, key: &Key) -> Option<Arc<Object>> {
        self.deliveries.get(key).filter(|delivery| self.context.settings.watch_scope.covers(&delivery.metadata))
    }

    fn member(&self, key: &Key) -> Option<Arc<Known>> {
        self.known.read().get(key).cloned()
    }

    fn members_in(&self, namespace: &str) -> Vec<Arc<Known>> {
        let known = self.known.read();
        let from_start = known.range(Key::new(namespace, "")..);
        from_start.take_while(|(key, _)| key.namespace == namespace).map(|(_, known)| known.clone()).collect()
    }

    fn cluster_of(&self, member: &Member) -> Option<Arc<Object>> {
        self.clusters.as_ref().filter(|_| member.may_have_cluster())?.get(&member.metadata().key())
    }

    /// What templates see. `None` while a Cluster that the Member has is not there, which is not "no Cluster".
    fn values(&self, Known { member, labels }: &Known) -> Option<Values> {
        let cluster = self.cluster_of(member).zip(self.clusters.as_ref());
        let cluster = cluster.map(|(cluster, watch)| cluster.to_value(watch.kind()));
        (cluster.is_some() || !member.has_cluster()).then(|| Values::new(member.metadata(), labels, cluster))
    }
}

/// Runs work that parses or evaluates expressions off the async threads. A panic reaches the runner.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    static TURNS: tokio::sync::Semaphore = tokio::sync::Semaphore::const_new(4);
    let turn = TURNS.acquire().await;
    let result = tokio::task::spawn_blocking(move || (work(), turn).0).await;
    match result.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down.
        Err(Err(_)) => std::future::pending().await,
    }
}
