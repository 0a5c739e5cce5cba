//! What needs someone's attention in a fleet, by cause, and the approvals that wait.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{
    health::{Health, State, ViewReason},
    subject::Subject,
    summaries::{MemberSummary, PayloadKind, RolloutSummary, SyncSummary},
};
use crate::{
    api::{
        Key,
        delivery::{ReadyReason, Reason},
    },
    view::held::Held,
};

/// One reason for which a set, a Delivery, a ChildSync or some members are not ready.
#[derive(Debug)]
pub struct Cause {
    pub state: State,
    pub reason: Option<String>,
    /// `None` if it is about the members themselves, such as their connections.
    pub subject: Option<Subject>,
    /// Each message and the members that have it, the most common first. One about the whole subject has no members.
    pub messages: Vec<(String, Vec<Key>)>,
}

impl Cause {
    pub fn member_count(&self) -> usize {
        self.messages.iter().map(|(_, members)| members.len()).sum()
    }
}

pub enum Approval<'a> {
    Stage(&'a str),
    Prune(&'a Held),
}

pub fn approvals(delivery: &RolloutSummary) -> impl Iterator<Item = Approval<'_>> {
    let stage = delivery.stage.as_deref().filter(|_| delivery.health.has_reason(ReadyReason::AwaitingApproval));
    stage.map(Approval::Stage).into_iter().chain(delivery.held.iter().map(Approval::Prune))
}

/// Worst first. What an approval would end is left to [`approvals`].
pub fn causes(
    members: &[MemberSummary],
    rollouts: &[(PayloadKind, &RolloutSummary)],
    syncs: &[SyncSummary],
) -> Vec<Cause> {
    let mut groups = BTreeMap::<_, BTreeMap<&str, Vec<Key>>>::new();
    let blocked =
        rollouts.iter().filter(|(_, it)| it.is_blocked && !it.health.has_reason(ReadyReason::AwaitingApproval));
    let blocked = blocked.map(|(kind, it)| (Subject::Payload(*kind, it.key()), &it.health));
    let syncs = syncs.iter().map(|sync| (Subject::Sync(Key::cluster_scoped(&sync.name)), &sync.health));
    for (subject, health) in blocked.chain(syncs).filter(|(_, health)| health.state <= State::Attention) {
        groups
            .entry((health.state, false, Some(subject), &health.reason))
            .or_default()
            .entry(health.text())
            .or_default();
    }
    for member in members {
        for (subject, health) in troubles(member) {
            let group = groups.entry((health.state, true, subject, &health.reason)).or_default();
            group.entry(health.text()).or_default().push(member.key());
        }
    }
    let mut causes = Vec::new();
    for ((state, _, subject, reason), messages) in groups {
        let mut messages: Vec<_> = messages.into_iter().map(|(text, members)| (text.to_owned(), members)).collect();
        messages.sort_by_key(|(_, members)| Reverse(members.len()));
        causes.push(Cause { state, reason: reason.clone(), subject, messages });
    }
    causes.sort_by_key(|cause| (cause.state, cause.member_count() > 0, Reverse(cause.member_count())));
    causes
}

/// An unreachable member counts once, and not again for each set and Delivery that waits for it.
fn troubles(member: &MemberSummary) -> impl Iterator<Item = (Option<Subject>, &Health)> {
    let is_trouble = |health: &Health| {
        health.state <= State::Waiting
            && !matches!(health.reason_as(), Some(Reason::NotReached | Reason::OutsideWindow | Reason::PruneHeld))
    };
    let is_unserved = !member.unserved.is_empty() && member.health.has_reason(ViewReason::Orphans);
    let own = if is_unserved { &member.health } else { &member.connection };
    let payloads = member.payloads().filter(move |(.., health)| !member.is_unreachable() && is_trouble(health));
    let payloads = payloads
        .map(|(kind, name, health)| (Some(Subject::Payload(kind, Key::named_from(&member.namespace, name))), health));
    is_trouble(own).then_some((None, own)).into_iter().chain(payloads)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        rules::selector::Selector,
        view::fleet::{Fleet, samples},
    };

    #[test]
    fn members_are_grouped_by_cause_and_those_that_only_await_their_turn_are_left_out() {
        let fleet = Fleet::of(&samples::fleet(200, 3), &Selector::default(), samples::now());
        let causes = causes(&fleet.members, &fleet.rollouts_worst_first(), &fleet.syncs);
        let brief = |cause: &Cause| {
            let members = cause.messages.iter().flat_map(|(_, members)| members).map(|key| key.name.as_str());
            format!("{}: {}", cause.reason.as_ref().unwrap(), Vec::from_iter(members).join(" "))
        };
        assert_eq!(
            Vec::from_iter(causes.iter().map(brief)),
            ["Halted: ", "ApplyFailed: edge-103 edge-3", "Unreachable: edge-102 edge-2"]
        );
    }
}
