//! What the pages show at one moment, and how far it can be trusted.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;

use super::viewer::Viewer;
use crate::{
    api::Key,
    rules::selector::Selector,
    view::fleet::{
        Fleet, PayloadKind, Resource, RolloutSummary, Running, Snapshot,
        attention::{self, Cause},
        leader_warning,
    },
};

#[derive(Clone, Default)]
pub struct Shown {
    /// Rises with each change of the rest.
    pub version: u64,
    /// `None` until the hub has been read once.
    pub board: Option<Arc<Board>>,
    /// Rises with each change of the Events that are watched.
    pub event_changes: u64,
    pub viewer: Viewer,
    pub leader: Leader,
    /// Why the hub does not answer.
    pub outage: Option<String>,
    /// Why a kind cannot be followed, although the hub answers.
    pub failure: Option<String>,
    /// How often the hub has been lost.
    pub outages: u64,
    /// What `outages` was when the watches behind `board` began.
    pub watched_since: u64,
    pub stale_since: Option<Timestamp>,
}

/// Whether hubtender's controllers are there to keep the statuses true.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Leader {
    /// The user may not read Leases.
    #[default]
    Unknown,
    /// It has never run, has another name, or runs without an election.
    NoLease,
    Absent,
    Present,
}

/// The fleet, and all that several pages would otherwise each work out.
pub struct Board {
    pub snapshot: Snapshot,
    pub fleet: Fleet,
    pub causes: Vec<Cause>,
    /// Those that have a member, a set or a Delivery.
    pub namespaces: BTreeSet<String>,
}

impl Shown {
    /// Why `board` may no longer be what the hub holds.
    pub fn staleness(&self) -> Option<&str> {
        let is_behind = self.board.is_some() && self.watched_since != self.outages;
        let behind = is_behind.then_some("the hub answers again, and is being read afresh");
        self.outage.as_deref().or(self.failure.as_deref()).or(behind)
    }
}

impl Board {
    pub fn of(snapshot: Snapshot, now: Timestamp) -> Self {
        let mut fleet = Fleet::of(&snapshot, &Selector::default(), now).with_versions(&snapshot);
        // The pages have a banner for this one.
        let leader = leader_warning(snapshot.all(Resource::Leases), now);
        fleet.warnings.retain(|warning| Some(warning) != leader.as_ref());
        let rollouts = fleet.rollouts_worst_first();
        let causes = attention::causes(&fleet.members, &rollouts, &fleet.syncs);
        let namespaces =
            fleet.members.iter().map(|it| &it.namespace).chain(rollouts.iter().map(|(_, it)| &it.namespace));
        let namespaces = namespaces.cloned().collect();
        Self { snapshot, fleet, causes, namespaces }
    }

    /// With the namespace only where there are several.
    pub fn name(&self, key: &Key) -> String {
        if self.namespaces.len() > 1 { key.to_string() } else { key.name.clone() }
    }

    pub fn rollout(&self, kind: PayloadKind, key: &Key) -> Option<&RolloutSummary> {
        self.fleet.rollouts(kind).iter().find(|it| it.name == key.name && it.namespace == key.namespace)
    }

    pub fn versions(&self) -> &[Running] {
        self.fleet.versions.as_deref().unwrap_or_default()
    }
}
