//! The state that the Delivery controller's two reconcilers ("halves") share. The rollout half publishes each
//! Delivery's desired state, and the member half publishes a report for each Delivery in each member.
//!
//! Each value has one writer. The other half gets a [`Reader`], and is told of a change through its work queue.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    sync::Arc,
};

use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::{
    api::{Key, delivery::MemberDelivery},
    delivery::{
        cache::RevisionCache,
        desired::{DesiredState, Epoch},
    },
    runtime::Queue,
};

/// What the rollout half publishes about each Delivery that this installation serves.
pub type DesiredStates = BTreeMap<Key, Published>;

#[derive(Clone, Default)]
pub struct Published {
    /// `None` before the first reconcile and while the spec is invalid. Members are left as they are then.
    pub desired: Option<Arc<DesiredState>>,
    /// False from a change of the spec or a source until `desired` reflects it.
    pub is_current: bool,
    /// The Delivery had revisions when this process first saw it, so an earlier process may have delivered it.
    pub predates_process: bool,
    /// The content of the revisions that `desired` names.
    pub revisions: Arc<RevisionCache>,
}

/// What the member half publishes.
#[derive(Default)]
pub struct Reports {
    /// By Delivery, and then by what that calls the Member.
    pub by_delivery: BTreeMap<Key, HashMap<String, Report>>,
    /// The Members whose inventories have not been read since this process started.
    pub unscanned: BTreeMap<Key, Scan>,
}

/// The latest result of reconciling one Delivery in one member.
#[derive(Clone, Default)]
pub struct Report {
    /// `None` before the first reconcile, and after a withdrawal.
    pub status: Option<Arc<MemberDelivery>>,
    /// The spec that `status` is about. `None` if it was read from the Member's status at start.
    pub epoch: Option<Epoch>,
    /// The member may have an inventory that `status` does not show. A withdrawal must look there before it ends.
    pub may_have_inventory: bool,
    /// The start-up scan found the Delivery's inventory in the member, but the hub had no report of it.
    pub is_unreported: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scan {
    Pending,
    /// The member did not answer. The scan is tried again when it does, and nothing waits for that.
    Failed,
}

impl Reports {
    pub fn get(&self, pair: &DeliveryInMember) -> Option<&Report> {
        self.by_delivery.get(&pair.delivery_key())?.get(&pair.member_name())
    }

    pub fn get_mut(&mut self, pair: &DeliveryInMember) -> Option<&mut Report> {
        self.by_delivery.get_mut(&pair.delivery_key())?.get_mut(&pair.member_name())
    }

    pub fn has_pending_scans(&self, is_in_reach: impl Fn(&Key) -> bool) -> bool {
        self.unscanned.iter().any(|(member, scan)| *scan == Scan::Pending && is_in_reach(member))
    }
}

impl Report {
    /// The revision that the member has.
    pub fn revision(&self) -> Option<&str> {
        self.status.as_ref()?.revision.as_deref()
    }
}

/// A key of the member half's work queue.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum MemberTask {
    /// Find out which Deliveries this Member has inventories of.
    ScanInventories(Arc<Key>),
    Reconcile(Arc<DeliveryInMember>),
}

/// A Delivery, and a Member that it may select. The queue, the session and the memory of a reconcile share one copy.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct DeliveryInMember {
    pub member: Key,
    /// As the Member's status calls it.
    pub delivery: String,
}

impl MemberTask {
    pub fn reconcile(delivery: &Key, member: Key) -> Self {
        Self::Reconcile(DeliveryInMember::new(delivery, member))
    }

    pub fn member(&self) -> &Key {
        match self {
            Self::ScanInventories(member) => member,
            Self::Reconcile(pair) => &pair.member,
        }
    }
}

impl DeliveryInMember {
    pub fn new(delivery: &Key, member: Key) -> Arc<Self> {
        Arc::new(Self { delivery: delivery.name_from(&member.namespace), member })
    }

    pub fn delivery_key(&self) -> Key {
        Key::named_from(&self.member.namespace, &self.delivery)
    }

    /// What the Delivery calls the Member.
    pub fn member_name(&self) -> String {
        self.member.name_from(&self.delivery_key().namespace)
    }

    pub fn task(self: &Arc<Self>) -> MemberTask {
        MemberTask::Reconcile(self.clone())
    }
}

impl fmt::Display for MemberTask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ScanInventories(member) => write!(f, "inventory scan of {member}"),
            Self::Reconcile(pair) => write!(f, "{} in {}", pair.delivery, pair.member),
        }
    }
}

#[derive(Clone, Default)]
pub struct Queues {
    pub rollout: Queue<Key>,
    pub member: Queue<MemberTask>,
}

/// The rollout half's end of the exchange.
pub struct RolloutEnd {
    pub desired: Writer<DesiredStates>,
    pub reports: Reader<Reports>,
    pub queues: Queues,
}

/// The member half's end of the exchange.
pub struct MemberEnd {
    pub desired: Reader<DesiredStates>,
    pub reports: Writer<Reports>,
    pub queues: Queues,
}

pub fn open() -> (RolloutEnd, MemberEnd) {
    let desired = Arc::<RwLock<DesiredStates>>::default();
    let reports = Arc::<RwLock<Reports>>::default();
    let queues = Queues::default();
    let rollout =
        RolloutEnd { desired: Writer(desired.clone()), reports: Reader(reports.clone()), queues: queues.clone() };
    (rollout, MemberEnd { desired: Reader(desired), reports: Writer(reports), queues })
}

pub struct Reader<T>(Arc<RwLock<T>>);

pub struct Writer<T>(Arc<RwLock<T>>);

impl<T> Reader<T> {
    pub fn read(&self) -> RwLockReadGuard<'_, T> {
        self.0.read()
    }
}

impl<T> Writer<T> {
    pub fn read(&self) -> RwLockReadGuard<'_, T> {
        self.0.read()
    }

    pub fn write(&self) -> RwLockWriteGuard<'_, T> {
        self.0.write()
    }
}
