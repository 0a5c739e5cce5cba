//! The fleet as the hub reports it: members, sets, Deliveries, ChildSyncs and pending cleanups, each worst first.
//!
//! [`Fleet::of`] is a pure function of a [`Snapshot`] of the hub, which holds no Secret and nothing read from a member.
//! Its JSON is `status -o json`, a released format.

pub mod attention;
pub mod cleanups;
pub mod deliveries;
mod filter;
mod health;
#[cfg(test)]
pub mod samples;
pub mod sets;
mod snapshot;
mod subject;
mod summaries;
mod versions;

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use serde::Serialize;

use crate::{api::Object, clusters::Member, rules::selector::Selector, runtime::election};

pub use self::{
    filter::MemberFilter,
    health::{Health, State, UNREPORTED, ViewReason},
    snapshot::{Queries, Resource, Snapshot},
    subject::Subject,
    summaries::{MemberSummary, PayloadKind, RolloutSummary, SyncSummary},
    versions::Running,
};

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Fleet {
    pub members: Vec<MemberSummary>,
    pub sets: Vec<RolloutSummary>,
    pub deliveries: Vec<RolloutSummary>,
    pub syncs: Vec<SyncSummary>,
    pub cleanups: Vec<cleanups::Cleanup>,
    /// Only after [`Self::with_versions`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub versions: Option<Vec<Running>>,
    /// Why the rest may be incomplete or out of date.
    pub warnings: Vec<String>,
}

impl Fleet {
    /// The selector narrows `members`. A set's or Delivery's summary still covers all of its members.
    pub fn of(snapshot: &Snapshot, selector: &Selector, now: Timestamp) -> Self {
        let mut warnings = Vec::from_iter(leader_warning(snapshot.all(Resource::Leases), now));
        warnings.extend(snapshot.errors.values().cloned());
        let mut summaries = BTreeMap::new();
        for cluster in snapshot.all(Resource::Clusters) {
            summaries.insert(cluster.key(), MemberSummary::of_cluster(cluster));
        }
        let mut members = BTreeMap::new();
        for object in snapshot.members() {
            match Member::of(object.clone()) {
                Ok(member) => {
                    summaries.insert(object.key(), MemberSummary::of_member(object, &member));
                    members.insert(object.key(), member);
                }
                Err(error) => warnings.push(format!("Member {error}")),
            }
        }
        let mut sets = sets::summarise(snapshot, &members, &mut summaries);
        let mut deliveries = deliveries::summarise(snapshot, &members, &mut summaries);
        let mut members: Vec<_> = summaries.into_values().filter(|it| selector.matches(&it.labels)).collect();
        let mut syncs: Vec<_> = snapshot.all(Resource::Syncs).iter().map(|sync| SyncSummary::of(sync)).collect();
        members.iter_mut().for_each(MemberSummary::aggregate);
        members.sort_by_key(|member| member.health.state);
        sets.sort_by_key(|set| set.health.state);
        deliveries.sort_by_key(|delivery| delivery.health.state);
        syncs.sort_by_key(|sync| sync.health.state);
        Self { members, sets, deliveries, syncs, cleanups: cleanups::pending(snapshot, now), versions: None, warnings }
    }

    /// Adds which version runs on which of its members. `snapshot` is the one that it was made of.
    pub fn with_versions(self, snapshot: &Snapshot) -> Self {
        Self { versions: Some(versions::running(snapshot, &self.members)), ..self }
    }

    /// Its sets and Deliveries together.
    pub fn rollouts_worst_first(&self) -> Vec<(PayloadKind, &RolloutSummary)> {
        let of = |kind| self.rollouts(kind).iter().map(move |rollout| (kind, rollout));
        let mut rollouts: Vec<_> = PayloadKind::ALL.into_iter().flat_map(of).collect();
        rollouts.sort_by_key(|(_, rollout)| rollout.health.state);
        rollouts
    }

    pub fn rollouts(&self, kind: PayloadKind) -> &[RolloutSummary] {
        match kind {
            PayloadKind::Set => &self.sets,
            PayloadKind::Delivery => &self.deliveries,
        }
    }
}

/// Warns if Leases were found and none has a leader. With no Lease to read, nothing is known about the leader.
pub fn leader_warning(leases: &[Arc<Object>], now: Timestamp) -> Option<String> {
    (!leases.is_empty() && leases.iter().all(|lease| election::apparent_leader(lease, now).is_none()))
        .then(|| "no hubtender replica is leading, so what it last reported may be old; run doctor".into())
}
