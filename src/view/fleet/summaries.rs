//! The rows of the fleet's tables: one for each member, for each set or Delivery, and for each ChildSync.

use std::collections::BTreeMap;

use serde::Serialize;

use super::health::{Health, State, ViewReason};
use crate::{
    api::{
        Key, Object,
        child_sync::{ChildSyncStatus, ReadyReason},
        member::UnservedInventory,
    },
    clusters::Member,
    view::{held::Held, unserved},
};

/// The two kinds that put objects into members.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PayloadKind {
    Set,
    Delivery,
}

impl PayloadKind {
    pub const ALL: [Self; 2] = [Self::Set, Self::Delivery];

    /// The `KIND/NAME` argument for `why`.
    pub fn target(self, name: &str) -> String {
        match self {
            Self::Set => format!("crs/{name}"),
            Self::Delivery => format!("delivery/{name}"),
        }
    }
}

/// A Member, or a Cluster API Cluster that has no Member.
#[derive(Debug, Default, PartialEq, Serialize)]
pub struct MemberSummary {
    pub namespace: String,
    pub name: String,
    /// The worst of `connection`, `sets` and `deliveries`.
    #[serde(flatten)]
    pub health: Health,
    /// Its Kubernetes version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The health of each set in this member, by the set's name.
    pub sets: BTreeMap<String, Health>,
    /// The health of each Delivery in this member, by the name that the Member's status has for it.
    pub deliveries: BTreeMap<String, Health>,
    /// The inventories in it that no Delivery serves.
    #[serde(rename = "unservedInventories", skip_serializing_if = "Vec::is_empty")]
    pub unserved: Vec<UnservedInventory>,
    /// Whether the member is reachable, unreachable or paused.
    #[serde(skip)]
    pub connection: Health,
    /// The labels that selectors see.
    #[serde(skip)]
    pub labels: BTreeMap<String, String>,
}

impl MemberSummary {
    pub(super) fn of_cluster(object: &Object) -> Self {
        let Key { namespace, name } = object.key();
        Self { namespace, name, labels: object.metadata.labels.clone(), ..Self::default() }
    }

    pub(super) fn of_member(object: &Object, member: &Member) -> Self {
        let mut connection = Health::of_ready(object, State::Unreachable);
        if member.spec.paused && connection.state != State::Unreachable {
            connection = Health::new(State::Paused, ViewReason::Paused, "the Member is paused");
        }
        let Key { namespace, name } = object.key();
        let unserved = member.status.unserved_inventories.clone();
        let labels = member.labels().unwrap_or_else(|| object.metadata.labels.clone());
        Self {
            namespace,
            name,
            version: member.status.version.clone(),
            unserved,
            connection,
            labels,
            ..Self::default()
        }
    }

    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }

    pub fn is_unreachable(&self) -> bool {
        self.connection.state == State::Unreachable
    }

    pub fn payloads_of(&self, kind: PayloadKind) -> &BTreeMap<String, Health> {
        match kind {
            PayloadKind::Set => &self.sets,
            PayloadKind::Delivery => &self.deliveries,
        }
    }

    /// Its health in one set or Delivery, if that selects it.
    pub fn health_in(&self, kind: PayloadKind, payload: &Key) -> Option<&Health> {
        self.payloads_of(kind).get(&payload.name_from(&self.namespace))
    }

    /// The kind, name and health of each of its sets and Deliveries.
    pub fn payloads(&self) -> impl Iterator<Item = (PayloadKind, &str, &Health)> {
        let of = |kind| self.payloads_of(kind).iter().map(move |(name, health)| (kind, name.as_str(), health));
        PayloadKind::ALL.into_iter().flat_map(of)
    }

    /// Sets `health`. An unreachable member shows as unreachable even if a payload has failed, as that report is old.
    pub(super) fn aggregate(&mut self) {
        let worst = self.payloads().min_by_key(|(_, _, health)| health.state);
        self.health = match worst {
            Some((kind, name, worst)) if worst.state < self.connection.state && !self.is_unreachable() => {
                let target = kind.target(name);
                // The payload's own reason would be taken for one about the member.
                let reason = format!("{target}/{}", worst.reason.as_deref().unwrap_or_default());
                Health::new(worst.state, reason, format!("{target}: {}", worst.text()))
            }
            _ => self.connection.clone(),
        };
        if !self.unserved.is_empty() && self.health.state > State::Attention {
            self.health = Health::new(State::Attention, ViewReason::Orphans, unserved::summary(&self.unserved));
        }
    }
}

/// A set or a Delivery, across its members.
#[derive(Debug, Default, PartialEq, Serialize)]
pub struct RolloutSummary {
    pub namespace: String,
    pub name: String,
    #[serde(flatten)]
    pub health: Health,
    pub members: usize,
    pub ready: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
    /// The sources' revision, while a rollback keeps it from being delivered.
    #[serde(rename = "rolledBackFrom", skip_serializing_if = "Option::is_none")]
    pub rolled_back_from: Option<String>,
    /// The deletes that wait for approval.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub held: Vec<Held>,
    /// Whether `health` is about the whole rollout, and not that of its worst member.
    #[serde(skip)]
    pub is_blocked: bool,
    /// How many members report each revision.
    #[serde(skip)]
    pub members_on: BTreeMap<String, usize>,
}

impl RolloutSummary {
    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }

    /// `blocker` is what holds up the whole rollout, such as a pause. Without one, the health is the worst member's.
    pub(super) fn of(object: &Object, blocker: Option<Health>, members: &[(String, Health)]) -> Self {
        let of_worst = |(name, worst): &(String, Health)| {
            let names = match members.iter().filter(|(_, health)| health.state == worst.state).count() - 1 {
                0 => name.clone(),
                others => format!("{name} and {others} more"),
            };
            match worst.state {
                State::Ready => Health::default(),
                state => Health::new(state, &worst.reason, format!("{names}: {}", worst.text())),
            }
        };
        let worst = || members.iter().min_by_key(|(_, health)| health.state).map(of_worst);
        let no_members = || Health::new(State::Waiting, ViewReason::NoMembers, "its selector matches nothing");
        let Key { namespace, name } = object.key();
        let ready =
            members.iter().filter(|(_, health)| matches!(health.state, State::Ready | State::Attention)).count();
        let is_blocked = blocker.is_some();
        let health = blocker.or_else(worst).unwrap_or_else(no_members);
        Self { namespace, name, health, members: members.len(), ready, is_blocked, ..Self::default() }
    }
}

/// A ChildSync, with the counts from its status.
#[derive(Debug, PartialEq, Serialize)]
pub struct SyncSummary {
    pub name: String,
    #[serde(flatten)]
    pub health: Health,
    pub synced: i32,
    pub pending: i32,
    pub failing: i32,
    pub orphans: i32,
}

impl SyncSummary {
    pub fn of(object: &Object) -> Self {
        let ChildSyncStatus { synced, pending, failing, orphans, problems, .. } = object.status().unwrap_or_default();
        let mut health = Health::of_ready(object, State::Failed);
        if health.has_reason(ReadyReason::ParentsPending) || health.has_reason(ReadyReason::Releasing) {
            health.state = State::Waiting;
        } else if health.has_reason(ReadyReason::ClusterUnavailable) {
            health.state = State::Unreachable;
        } else if health.reason.is_none() && orphans > 0 {
            health = Health::with_optional_message(State::Attention, ViewReason::Orphans, problems.into_iter().next());
        }
        Self { name: object.metadata.name.clone(), health, synced, pending, failing, orphans }
    }
}
