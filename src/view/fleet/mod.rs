//! The fleet as the hub reports it: members against their sets and Deliveries, then syncs and cleanups, worst first.
//!
//! [`Fleet::of`] is pure, and reads no Secret and no member. Its JSON is `status -o json`, a released format.

pub mod cleanups;
pub mod deliveries;
#[cfg(test)]
pub mod samples;
pub mod sets;
mod snapshot;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    api::{
        Key, Object,
        child_sync::ChildSyncStatus,
        condition::{Condition, READY},
    },
    clusters::Member,
    rules::selector::Selector,
    runtime::election,
    view::finding::Level,
};

pub use self::snapshot::{Queries, Resource, Snapshot};

pub const UNSEEN: &str = "hubtender has not reported on it yet";

/// Worst first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum State {
    Failed,
    Unreachable,
    /// It works, and needs someone's decision.
    Attention,
    Waiting,
    Progressing,
    Paused,
    #[default]
    Ready,
}

impl State {
    pub fn level(self) -> Level {
        match self {
            Self::Failed | Self::Unreachable => Level::Problem,
            Self::Attention => Level::Warning,
            Self::Waiting | Self::Progressing | Self::Paused => Level::Waiting,
            Self::Ready => Level::Fine,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Status {
    pub state: State,
    /// One word, which tells causes apart where their messages name each member.
    #[serde(skip)]
    pub reason: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
}

impl Status {
    pub fn new(state: State, reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { state, reason: reason.into(), message: message.into() }
    }

    fn unseen() -> Self {
        Self::new(State::Waiting, "Unseen", UNSEEN)
    }

    /// Of one of our own resources, which is in `otherwise` while its Ready condition is False.
    pub fn of_ready(object: &Object, otherwise: State) -> Self {
        match ready(object) {
            None => Self::unseen(),
            Some(ready) if ready.status == "True" => Self::default(),
            Some(ready) => Self::new(otherwise, ready.reason.unwrap_or_default(), ready.message.unwrap_or_default()),
        }
    }
}

/// The Ready condition, if it is about the present spec.
pub fn ready(object: &Object) -> Option<Condition> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Conditions {
        conditions: Vec<Condition>,
    }
    let conditions = object.status::<Conditions>().ok()?.conditions;
    Condition::find(&conditions, READY).filter(|it| it.observed_generation == Some(object.metadata.generation)).cloned()
}

/// A Member, or a Cluster API Cluster that has none.
#[derive(Debug, Default, PartialEq, Serialize)]
pub struct MemberSummary {
    pub namespace: String,
    pub name: String,
    /// The worst of its own and of its sets and Deliveries.
    #[serde(flatten)]
    pub standing: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    pub sets: BTreeMap<String, Status>,
    pub deliveries: BTreeMap<String, Status>,
    #[serde(skip)]
    pub own: Status,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PayloadKind {
    Set,
    Delivery,
}

impl PayloadKind {
    pub const BOTH: [Self; 2] = [Self::Set, Self::Delivery];

    /// As `why` takes it.
    pub fn target(self, name: &str) -> String {
        format!("{}/{name}", if self == Self::Set { "crs" } else { "delivery" })
    }
}

impl MemberSummary {
    pub fn cells(&self, carrier: PayloadKind) -> &BTreeMap<String, Status> {
        if carrier == PayloadKind::Set { &self.sets } else { &self.deliveries }
    }

    pub fn all_cells(&self) -> impl Iterator<Item = (PayloadKind, &str, &Status)> {
        let of = |carrier| self.cells(carrier).iter().map(move |(name, cell)| (carrier, name.as_str(), cell));
        PayloadKind::BOTH.into_iter().flat_map(of)
    }

    fn of_member(object: &Object, member: &Member) -> Self {
        let own = match Status::of_ready(object, State::Unreachable) {
            own if member.spec.paused && own.state != State::Unreachable => {
                Status::new(State::Paused, "Paused", "the Member is paused")
            }
            own => own,
        };
        Self { version: member.status.version.clone(), own, ..Self::named(object) }
    }

    fn named(object: &Object) -> Self {
        let Key { namespace, name } = object.key();
        Self { namespace, name, ..Self::default() }
    }

    /// A member that does not answer is that above all, since what it last reported is old.
    fn sum_up(&mut self) {
        let worst = self.all_cells().min_by_key(|(_, _, cell)| cell.state);
        self.standing = match worst {
            Some((carrier, name, cell)) if cell.state < self.own.state && self.own.state != State::Unreachable => {
                let target = carrier.target(name);
                Status::new(cell.state, format!("{target}/{}", cell.reason), format!("{target}: {}", cell.message))
            }
            _ => self.own.clone(),
        };
    }
}

/// A set or a Delivery, across its members.
#[derive(Debug, Default, PartialEq, Serialize)]
pub struct RolloutSummary {
    pub namespace: String,
    pub name: String,
    #[serde(flatten)]
    pub standing: Status,
    pub members: usize,
    pub ready: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
}

impl RolloutSummary {
    /// `own` is what holds up the whole, if anything does. Without it, the worst member speaks.
    fn of(object: &Object, own: Option<Status>, cells: &[(String, Status)]) -> Self {
        let of_worst = |(name, worst): &(String, Status)| {
            let others = cells.iter().filter(|(_, cell)| cell.state == worst.state).count() - 1;
            let others = if others == 0 { String::new() } else { format!(" and {others} more") };
            let message = format!("{name}{others}: {}", worst.message);
            if worst.state == State::Ready { Status::default() } else { Status { message, ..worst.clone() } }
        };
        let worst = || cells.iter().min_by_key(|(_, cell)| cell.state).map(of_worst);
        let nobody = || Status::new(State::Waiting, "NoMembers", "its selector matches nothing");
        let Key { namespace, name } = object.key();
        let ready = cells.iter().filter(|(_, cell)| matches!(cell.state, State::Ready | State::Attention)).count();
        let standing = own.or_else(worst).unwrap_or_else(nobody);
        Self { namespace, name, standing, members: cells.len(), ready, ..Self::default() }
    }
}

#[derive(Debug, PartialEq, Serialize)]
pub struct SyncSummary {
    pub name: String,
    #[serde(flatten)]
    pub standing: Status,
    pub synced: i32,
    pub pending: i32,
    pub failing: i32,
    pub orphans: i32,
}

impl SyncSummary {
    pub fn of(object: &Object) -> Self {
        let ChildSyncStatus { synced, pending, failing, orphans, problems, .. } = object.status().unwrap_or_default();
        let mut standing = Status::of_ready(object, State::Failed);
        match standing.reason.as_str() {
            "ParentsPending" | "Releasing" => standing.state = State::Waiting,
            "ClusterUnavailable" => standing.state = State::Unreachable,
            "" if orphans > 0 => {
                standing = Status::new(State::Attention, "Orphans", problems.into_iter().next().unwrap_or_default());
            }
            _ => {}
        }
        Self { name: object.metadata.name.clone(), standing, synced, pending, failing, orphans }
    }
}

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Fleet {
    pub members: Vec<MemberSummary>,
    pub sets: Vec<RolloutSummary>,
    pub deliveries: Vec<RolloutSummary>,
    pub syncs: Vec<SyncSummary>,
    pub cleanups: Vec<cleanups::Cleanup>,
    /// Why the picture may be incomplete or old.
    pub warnings: Vec<String>,
}

impl Fleet {
    /// The selector narrows the members. Sets and Deliveries are still judged across all of theirs.
    pub fn of(seen: &Snapshot, selector: &Selector, now: Timestamp) -> Self {
        let (mut rows, mut members, mut selected) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        let mut warnings: Vec<_> = no_leader(seen, now).into_iter().chain(seen.unread.values().cloned()).collect();
        for cluster in seen.all(Resource::Clusters) {
            rows.insert(cluster.key(), MemberSummary::named(cluster));
            selected.insert(cluster.key(), selector.matches(&cluster.metadata.labels));
        }
        for object in seen.all(Resource::Members) {
            let Ok(member) = Member::of(object.clone()).map_err(|error| warnings.push(format!("Member {error}")))
            else {
                continue;
            };
            rows.insert(object.key(), MemberSummary::of_member(object, &member));
            selected
                .insert(object.key(), selector.matches(member.labels().as_ref().unwrap_or(&object.metadata.labels)));
            members.insert(object.key(), member);
        }
        let mut sets = sets::spread(seen, &members, &mut rows);
        let mut deliveries = deliveries::spread(seen, &members, &mut rows);
        let mut members: Vec<_> = rows.into_iter().filter(|(key, _)| selected[key]).map(|(_, row)| row).collect();
        let mut syncs: Vec<_> = seen.all(Resource::Syncs).iter().map(|sync| SyncSummary::of(sync)).collect();
        members.iter_mut().for_each(MemberSummary::sum_up);
        members.sort_by_key(|row| row.standing.state);
        sets.sort_by_key(|set| set.standing.state);
        deliveries.sort_by_key(|delivery| delivery.standing.state);
        syncs.sort_by_key(|sync| sync.standing.state);
        Self { members, sets, deliveries, syncs, cleanups: cleanups::pending(seen, now), warnings }
    }

    pub fn spreads(&self, carrier: PayloadKind) -> &[RolloutSummary] {
        if carrier == PayloadKind::Set { &self.sets } else { &self.deliveries }
    }
}

/// Says nothing of an installation whose Lease is not in sight.
fn no_leader(seen: &Snapshot, now: Timestamp) -> Option<String> {
    let leases = seen.all(Resource::Leases);
    (!leases.is_empty() && leases.iter().all(|lease| election::apparent_leader(lease, now).is_none()))
        .then(|| "no hubtender replica is leading, so what it last reported may be old; run doctor".into())
}
