//! What one reconcile in a member leaves for the next. Losing it costs some reads or repairs, and never a wrong write.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    api::{Metadata, delivery::Reason},
    api::{
        customization::{Ignore, Target},
        non_empty,
    },
    apply::fights::Repairs,
    delivery::observed::ObservedObject,
    delivery::{desired::Epoch, findings::Findings, inventory::ObjectId, releases::RenderMemory, unknown::Unknown},
    rules::delivery::health::{Health, scaling::HealthyWorkloads},
};

/// Every object is read from the API server about this often, whatever the watches say.
const RESYNC: Duration = Duration::from_mins(30);

#[derive(Default)]
pub struct Memory {
    epoch: Epoch,
    /// When the Member was last seen to be selected, even if its cluster was unreachable then.
    pub last_selected_at: Option<Timestamp>,
    /// By UID: the `resourceVersion` that was assessed, and the result. Watches do not cache enough to assess health.
    health: HashMap<String, (String, Health)>,
    /// The keys are boxed, since a map takes room for eleven with its first.
    repairs: BTreeMap<Box<ObjectId>, Repairs>,
    /// For each fight, the `ignore` entry that would end it.
    remedies: BTreeMap<ObjectId, String>,
    resync_at: Option<Instant>,
    /// The last reconcile found nothing wrong, and its revision reads no more of the Cluster than the metadata.
    pub ignores_cluster: bool,
    pub unknown_fields: Checks,
    pub renders: Arc<RenderMemory>,
    pub workloads: Arc<Mutex<HealthyWorkloads>>,
}

/// A [`Memory`] between reconciles. A fleet has one for each Delivery in each member, and most have nothing but times.
pub enum Stored {
    Times { epoch: Epoch, last_selected_at: Option<Timestamp>, resync_at: Option<Instant>, ignores_cluster: bool },
    Whole(Box<Memory>),
}

impl Stored {
    pub fn of(memory: Memory) -> Self {
        let Memory {
            epoch,
            last_selected_at,
            resync_at,
            ignores_cluster,
            health,
            repairs,
            remedies,
            unknown_fields,
            renders,
            workloads,
        } = &memory;
        let has_only_times = health.is_empty()
            && repairs.is_empty()
            && remedies.is_empty()
            && unknown_fields.is_empty()
            && renders.is_empty()
            && workloads.lock().is_empty();
        match has_only_times {
            true => Self::Times {
                epoch: *epoch,
                last_selected_at: *last_selected_at,
                resync_at: *resync_at,
                ignores_cluster: *ignores_cluster,
            },
            false => Self::Whole(Box::new(memory)),
        }
    }

    pub fn into_memory(self) -> Memory {
        match self {
            Self::Times { epoch, last_selected_at, resync_at, ignores_cluster } => {
                Memory { epoch, last_selected_at, resync_at, ignores_cluster, ..Memory::default() }
            }
            Self::Whole(memory) => *memory,
        }
    }

    pub fn ignores_cluster(&self) -> bool {
        match self {
            Self::Times { ignores_cluster, .. } => *ignores_cluster,
            Self::Whole(memory) => memory.ignores_cluster,
        }
    }
}

/// For each object whose fields were found to be still unknown, what that was judged by.
pub type Checks = HashMap<ObjectId, Check>;

pub struct Check {
    pub unknown: Unknown,
    pub basis: Basis,
}

pub enum Basis {
    /// The kind's CRD at this `resourceVersion`.
    Crd(String),
    /// The server's own answer, from this time.
    Server(Instant),
}

impl Memory {
    /// Starts afresh for a new spec, whose health checks may differ.
    pub fn for_epoch(self, epoch: Epoch) -> Self {
        if self.epoch == epoch {
            self
        } else {
            Self {
                epoch,
                last_selected_at: self.last_selected_at,
                renders: self.renders,
                workloads: self.workloads,
                ..Self::default()
            }
        }
    }

    /// Whether a resync is due now, and how long it is until the next.
    pub fn take_resync(&mut self, now: Instant) -> (bool, Duration) {
        let is_due = self.resync_at.take_if(|at| *at <= now).is_some();
        let next = self.resync_at.get_or_insert_with(|| now + RESYNC.mul_f64(0.5 + fastrand::f64()));
        (is_due, *next - now)
    }

    /// The health of exactly this version of an object, if it has been assessed.
    pub fn health_of(&self, object: &Metadata) -> Option<Health> {
        let (version, health) = self.health.get(&object.uid)?;
        (*version == object.resource_version).then(|| health.clone())
    }

    /// Call this after a write. A watch that lags shows the version before it, whose health is not that of the new content.
    pub fn forget_health_of(&mut self, object: &Metadata) {
        self.health.remove(&object.uid);
    }

    /// Replaces all that is remembered about health.
    pub fn remember_health<'a>(&mut self, objects: impl Iterator<Item = (&'a Metadata, &'a Health)>) {
        let entry = |(object, health): (&Metadata, &Health)| {
            (object.uid.clone(), (object.resource_version.clone(), health.clone()))
        };
        self.health = objects.map(entry).collect();
    }

    /// How long the next repair of an object must wait.
    pub fn repair_backoff(&self, id: &ObjectId, now: Instant) -> Option<Duration> {
        self.repairs.get(id)?.backoff(now)
    }

    pub fn record_repair(&mut self, id: &ObjectId, now: Instant) {
        self.repairs.entry(id.clone().into()).or_default().record(now);
    }

    /// Records that an object drifted again while its repairs were backing off.
    pub fn record_fight(&mut self, id: &ObjectId, found: &ObservedObject) {
        if let Some(repairs) = self.repairs.get_mut(id) {
            repairs.record_fight(found.describe_drift());
            self.remedies.remove(id);
            if !found.drifted_paths.is_empty() {
                let (kind, name, namespace) =
                    (Some(id.kind.to_string()), Some(id.name.to_string()), non_empty(&id.namespace));
                let target = Target { kind, name, namespace: namespace.map(Into::into), ..Target::default() };
                let entry = serde_json::to_string(&Ignore { target, paths: found.drifted_paths.clone() });
                self.remedies
                    .insert(id.clone(), format!("to end that, add to spec.ignore: {}", entry.unwrap_or_default()));
            }
        }
    }

    /// A finding for each object that another writer keeps changing, with a requeue for when that may be over.
    pub fn fights(&mut self, now: Instant) -> Findings {
        self.repairs.retain(|_, repairs| !repairs.are_forgotten(now));
        self.remedies.retain(|id, _| self.repairs.contains_key(id));
        let mut findings = Findings::default();
        for (id, repairs) in &self.repairs {
            let Some(fight) = repairs.fight(now, self.remedies.get(&**id).map(String::as_str)) else { continue };
            findings.add(Reason::Fighting, format!("{id} {}", fight.message));
            findings.requeue_in(fight.ends_in);
        }
        findings
    }
}
