//! Keeps one child for each parent of each ChildSync.
//!
//! Each generation of a ChildSync is a [`Run`] with a queue of its own. A child is created only after its parent has
//! the finalizer and the place on record, and a parent is released only after a live read has found no child.
//!
//! | Module | Job |
//! |---|---|
//! | [`sites`], [`connection`] | the clusters that a run may touch, and its watches in each |
//! | [`ledger`] | what a run remembers between passes |
//! | [`pass`] | one parent: [`serve`] it, or see to its [`departure`] |
//! | [`status`] | the ChildSync's status, and its finalizer |
//! | [`entries`] | the webhook entries for the kinds that ChildSyncs name |

mod connection;
mod departure;
mod entries;
mod ledger;
mod pass;
mod serve;
mod sites;
mod status;

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::Semaphore, time::Instant};
use tokio_util::task::AbortOnDropHandle;

use self::{ledger::Ledger, sites::Sites};
use super::{Context, Controller};
use crate::{
    api::{
        Key, Object,
        child_sync::{CHILD_SYNC, ChildSyncSpec, FINALIZER},
        member::MEMBER,
    },
    rules::{
        cause::Cause,
        child_sync::{Rule, decisions::Decisions, decisions_of, marks::Place, validate},
    },
    runtime::{ApiError, Outcome, Queue, Runner, Served, Watch, WatchSpec},
};

const PARENTS: Runner = Runner { concurrency: 64, ..Runner::new("child-sync/parents") };
/// Gathers a burst of parents into one status write.
const STATUS_DELAY: Duration = Duration::from_millis(300);
/// Each decision under way holds a thread.
const DECIDING_LIMIT: usize = 4;

struct Manager {
    context: Arc<Context>,
    syncs: Watch,
    members: Watch,
    runs: Mutex<HashMap<Key, (Version, AbortOnDropHandle<()>)>>,
}

/// A ChildSync's UID and generation, and whether it is being deleted.
type Version = (String, i64, bool);

/// One generation of one ChildSync at work.
struct Run {
    context: Arc<Context>,
    syncs: Watch,
    members: Watch,
    /// The ChildSync when the run began.
    sync: Arc<Object>,
    rule: Rule,
    /// `None` while the ChildSync is being deleted, when parents are only released.
    decisions: Option<Arc<dyn Decisions>>,
    deciding: Semaphore,
    sites: Sites,
    ledger: Ledger,
    queue: Queue<Place>,
    status_queue: Queue<Key>,
    started: Instant,
}

pub(super) async fn run(context: Arc<Context>) {
    context.catalog.follow([CHILD_SYNC, MEMBER], |served| run_with(context.clone(), served)).await;
}

async fn run_with(context: Arc<Context>, served: [Option<Served>; 2]) {
    let [Some(syncs), Some(members)] = served else { return entries::publish(&context, Vec::new()) };
    let [syncs, members] = [syncs, members].map(|served| context.hub.watch(WatchSpec::all(served.kind)));
    tokio::join!(syncs.listed(), members.listed());
    let queue = Queue::default();
    let (for_changes, all) = (queue.clone(), syncs.clone());
    let _subscription = syncs.on_change(move |change| {
        if change.affects(|sync| (sync.metadata.generation, &sync.metadata.finalizers)) {
            // One ChildSync can close or open a loop through the others.
            all.all().iter().map(|sync| sync.key()).chain([change.key.clone()]).for_each(|key| for_changes.add(key));
        }
    });
    let _running = Controller::ChildSync.running();
    let manager = Arc::new(Manager { context, syncs, members, runs: Mutex::default() });
    tokio::join!(
        entries::keep(&manager.context, &manager.syncs),
        Runner::new("child-sync/rules").run(&queue, |key| manager.clone().pass(key)),
    );
}

impl Manager {
    /// Starts, replaces or stops a ChildSync's run.
    async fn pass(self: Arc<Self>, key: Key) -> Result<Outcome, ApiError> {
        let sync = self.syncs.get(&key);
        let Some(sync) = sync.filter(|sync| !sync.metadata.is_deleting() || sync.metadata.has_finalizer(FINALIZER))
        else {
            self.runs.lock().remove(&key);
            return Ok(Outcome::Done);
        };
        let metadata = &sync.metadata;
        if !metadata.has_finalizer(FINALIZER) {
            let written = self.context.hub.patch(self.syncs.kind(), metadata, metadata.adding_finalizer(FINALIZER));
            return Outcome::of_write(written.await.map(|written| self.syncs.record_write(written)));
        }
        let spec: ChildSyncSpec = sync.spec().unwrap_or_default();
        let checked = if metadata.is_deleting() { Ok(None) } else { self.check(&sync, &spec).await.map(Some) };
        let decisions = match checked {
            Ok(decisions) => decisions,
            Err(causes) => {
                self.runs.lock().remove(&key);
                return Outcome::of_write(status::report_invalid(&self.context, &self.syncs, &sync, &causes).await);
            }
        };
        let version = (metadata.uid.clone(), metadata.generation, metadata.is_deleting());
        let mut runs = self.runs.lock();
        if runs.get(&key).is_none_or(|(running, _)| *running != version) {
            runs.remove(&key);
            let run = Run {
                context: self.context.clone(),
                syncs: self.syncs.clone(),
                members: self.members.clone(),
                rule: Rule::new(metadata, spec, &self.context.settings.hub_name),
                decisions,
                deciding: Semaphore::new(DECIDING_LIMIT),
                sites: Sites::default(),
                ledger: Ledger::restored(&sync.status().unwrap_or_default()),
                queue: Queue::default(),
                status_queue: Queue::default(),
                started: Instant::now(),
                sync,
            };
            runs.insert(key, (version, AbortOnDropHandle::new(tokio::spawn(Arc::new(run).work()))));
        }
        Ok(Outcome::Done)
    }

    /// Repeats admission's check, which two ChildSyncs made at once can both pass. Of a loop, the newest stops.
    async fn check(&self, sync: &Object, spec: &ChildSyncSpec) -> Result<Arc<dyn Decisions>, Vec<Cause>> {
        let age = |sync: &Object| (sync.metadata.creation_timestamp, sync.key());
        let older =
            self.syncs.all().into_iter().filter(|other| age(other) < age(sync) && !other.metadata.is_deleting());
        let older: Vec<_> = older.filter_map(|other| Some((other.metadata.name.clone(), other.spec().ok()?))).collect();
        let (name, spec, context) = (sync.metadata.name.clone(), spec.clone(), self.context.clone());
        let check = move || match validate(&name, &spec, &older) {
            causes if causes.is_empty() => decisions_of(&spec, &context.settings.implementations),
            causes => Err(causes),
        };
        tokio::task::spawn_blocking(check).await.unwrap_or_else(|_| Err(vec![Cause::new("spec", "cannot be checked")]))
    }
}

impl Run {
    async fn work(self: Arc<Self>) {
        let _sites = self.open_sites();
        self.report_soon();
        tokio::join!(
            PARENTS.run(&self.queue, |parent| pass::run(self.clone(), parent)),
            Runner::new("child-sync/status").run(&self.status_queue, |_| status::pass(self.clone())),
        );
    }

    fn enqueue(&self, parent: Place) {
        self.ledger.expect(&parent);
        self.queue.add(parent);
    }

    fn report_soon(&self) {
        self.status_queue.add_after(self.sync.key(), STATUS_DELAY);
    }
}
