//! Applies ClusterResourceSets in place of Cluster API's two controllers. Nothing is ever deleted from a member.
//!
//! | Runner | Key | Job |
//! |---|---|---|
//! | [`lifecycle`] | set | our marks, handing back, cleanup on deletion |
//! | [`deliver`] | Cluster | apply every matching set, and record it in the Binding |
//! | [`report`] | set | owner references on sources, and the condition |
//! | [`reaper`] | Binding | delete it after its Cluster |

mod binding;
mod condition;
mod deliver;
mod interruption;
mod lifecycle;
mod namespaces;
mod owners;
mod plan;
mod reaper;
mod report;
mod set;
mod triggers;

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::RwLock, time::Instant};

pub use self::{
    binding::Record,
    condition::{IN_PROGRESS, Layout, Told},
    deliver::field_manager,
    lifecycle::finish_set_deletion,
    plan::due,
    set::{Set, SourceState},
};
use self::{deliver::Attendance, lifecycle::Lifecycle, reaper::Reaper};
use super::{Context, Controller};
use crate::{
    api::{
        Key,
        capi::{BINDING, CLUSTER, RESOURCE_SET},
    },
    runtime::{Backoff, Queue, Runner, Served, Watch, WatchSpec},
    sources::Sources,
};

/// A pass mostly waits on its member, and may hold thousands of objects.
const DELIVER: Runner = Runner {
    name: "resource-sets/clusters",
    concurrency: 128,
    deadline: Duration::from_mins(10),
    backoff: Backoff { first: Duration::from_millis(500), cap: Duration::from_secs(60) },
};

/// What [`deliver`] and [`report`] share.
struct Delivering {
    context: Arc<Context>,
    sets: Watch,
    set_status_fields: Vec<String>,
    clusters: Watch,
    bindings: Watch,
    sources: Sources,
    namespaces: namespaces::RecentReads,
    binding_writes: Arc<RwLock<()>>,
    cluster_queue: Queue<Key>,
    report_queue: Queue<Key>,
    /// The Clusters that some set matches.
    attended: Mutex<HashMap<Key, Attendance>>,
    /// When each set's status began to wait for passes that are under way.
    held_since: Mutex<HashMap<Key, Instant>>,
    started: Instant,
}

pub(super) async fn run(context: Arc<Context>) {
    context.catalog.follow([RESOURCE_SET, BINDING, CLUSTER], |served| run_with(context.clone(), served)).await;
}

async fn run_with(context: Arc<Context>, [sets, bindings, clusters]: [Option<Served>; 3]) {
    let Some(set_kind) = sets else { return };
    let watch = |served: Served| {
        context.hub.watch(WatchSpec::all(served.kind).in_namespace(&context.settings.sets.share.namespace))
    };
    let set_status_fields = set_kind.status_fields.clone();
    let (sets, bindings, clusters) = (watch(set_kind), bindings.map(watch), clusters.map(watch));
    sets.listed().await;
    // Runs without the other two CRDs as well, or removing all three would hang on our finalizers.
    let lifecycle = Lifecycle::new(&context, &sets, bindings.as_ref());
    let (Some(bindings), Some(clusters)) = (bindings, clusters) else { return lifecycle.run().await };
    let sources = Sources::new(&context.hub, &context.settings.sets.share.namespace);
    let (sources, (), ()) = tokio::join!(sources, bindings.listed(), clusters.listed());

    let reaper = Reaper::new(&context, &sets, &bindings, &clusters);
    let delivering = Arc::new(Delivering {
        context,
        sets,
        set_status_fields,
        clusters,
        bindings,
        sources,
        namespaces: namespaces::RecentReads::default(),
        binding_writes: lifecycle.binding_writes(),
        cluster_queue: Queue::default(),
        report_queue: Queue::default(),
        attended: Mutex::default(),
        held_since: Mutex::default(),
        started: Instant::now(),
    });
    let _subscriptions = triggers::subscribe(&delivering);
    let _running = Controller::ResourceSets.running();
    tokio::join!(
        lifecycle.run(),
        reaper.run(),
        DELIVER.run(&delivering.cluster_queue, |key| deliver::pass(delivering.clone(), key)),
        Runner::new("resource-sets/status").run(&delivering.report_queue, |key| report::pass(delivering.clone(), key)),
    );
}

impl Delivering {
    /// The namespace's sets that are ours to act on now.
    fn active_sets(&self, namespace: &str) -> Vec<Set> {
        let active = |object| Set::active(object, &self.context.settings.sets);
        self.sets.in_namespace(namespace).into_iter().filter_map(active).collect()
    }
}
