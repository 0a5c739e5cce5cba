//! Deletes that wait for approval, as `status`, `why` and `rollout approve` list them.

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;

use super::wording::{counted, first_of};
use crate::{
    api::{
        Object,
        delivery::{DeliveryStatus, HeldInMembers, HoldCause, MemberDelivery},
    },
    rules::delivery::Annotations,
};

/// The same deletes in some members, whether they take one approval or one each. Its JSON is a released format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Held {
    pub revision: String,
    pub cause: HoldCause,
    pub count: usize,
    /// May be fewer than `count`.
    pub objects: Vec<String>,
    pub member_count: usize,
    /// May be fewer than `member_count`.
    pub members: Vec<String>,
}

/// The revision that a value of `approve-prune` is about.
pub fn revision_of(approval: &str) -> &str {
    approval.split_once('/').map_or(approval, |(revision, _)| revision)
}

impl Held {
    /// Joins the groups that differ only in their approval and their members.
    pub fn joined<'a>(groups: impl IntoIterator<Item = &'a HeldInMembers>) -> Vec<Self> {
        let mut joined = BTreeMap::new();
        for HeldInMembers { deletes, member_count, members } in groups {
            let revision = revision_of(&deletes.approval);
            let first = || Self {
                revision: revision.into(),
                cause: deletes.cause,
                count: deletes.count.try_into().unwrap_or(0),
                objects: deletes.objects.clone(),
                member_count: 0,
                members: Vec::new(),
            };
            let key = (revision, deletes.cause as u8, deletes.count, &deletes.objects);
            let held = joined.entry(key).or_insert_with(first);
            held.member_count += usize::try_from(*member_count).unwrap_or(0);
            held.members.extend_from_slice(members);
        }
        joined.values_mut().for_each(|held| held.members.sort());
        joined.into_values().collect()
    }

    /// What the annotation has not approved yet, from each member's report, or else from the Delivery's shorter list.
    pub fn waiting(delivery: &Object, reports: Option<Vec<(&str, &MemberDelivery)>>) -> Vec<Self> {
        let groups = match reports {
            Some(reports) => HeldInMembers::group(reports, usize::MAX),
            None => delivery.status::<DeliveryStatus>().unwrap_or_default().held,
        };
        let approved: HashSet<String> = Annotations::of(&delivery.metadata).approve_prune.into_iter().collect();
        Self::joined(groups.iter().filter(|group| !approved.contains(&group.deletes.approval)))
    }

    pub fn because(&self) -> &'static str {
        match self.cause {
            HoldCause::Revision => "the revision drops or recreates them",
            HoldCause::Rename => "the Member's values have renamed them",
            HoldCause::Recreate => "an immutable field differs, so they are recreated",
            HoldCause::Unselected => "the Member is no longer selected",
            HoldCause::Unreported => "the hub has no record of selecting the Member",
            HoldCause::Deletion => "the Delivery is being deleted",
            HoldCause::UnknownHistory => "a revision that may have kept them is no longer stored",
        }
    }

    /// `2 objects in 3 members (a, b and 1 more), because …`
    pub fn heading(&self, names_shown: usize) -> String {
        let names = first_of(&self.members, self.member_count, names_shown);
        let members = counted(self.member_count, "member");
        format!("{} in {members} ({names}), because {}", counted(self.count, "object"), self.because())
    }

    /// Every object whose name is known, and then a count of the rest.
    pub fn listed_objects(&self) -> Vec<String> {
        let rest = self.count.saturating_sub(self.objects.len());
        let more = (rest > 0).then(|| format!("and {}", counted(rest, "more object")));
        self.objects.iter().cloned().chain(more).collect()
    }

    pub fn some_objects(&self, limit: usize) -> String {
        first_of(&self.objects, self.count, limit)
    }
}
