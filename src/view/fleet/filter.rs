//! Picks members by name, label, namespace, state and version.

use std::collections::BTreeSet;

use super::{
    health::{Health, State},
    summaries::{MemberSummary, PayloadKind},
    versions::Running,
};
use crate::{api::Key, rules::selector::Selector};

/// The default picks all.
#[derive(Default)]
pub struct MemberFilter {
    /// Words in lower case, each of which must be in the member's name, version or cause.
    pub words: Vec<String>,
    pub labels: Selector,
    pub namespace: Option<String>,
    /// Only the members of this set or Delivery. `state` and `reason` are then those that they have in it.
    pub payload: Option<(PayloadKind, Key)>,
    pub state: Option<State>,
    pub reason: Option<String>,
    /// Only the members on the version that this revision of `payload` is part of.
    pub revision: Option<String>,
}

impl MemberFilter {
    /// The members that it picks, each with the health that it was picked by, worst first.
    pub fn apply<'a>(
        &self,
        members: &'a [MemberSummary],
        versions: &[Running],
    ) -> Vec<(&'a MemberSummary, &'a Health)> {
        let on_version = self.on_version(versions);
        let pick = |member: &'a MemberSummary| {
            let health = match &self.payload {
                Some((kind, key)) => member.health_in(*kind, key)?,
                // A paused member, for one, may have a worse state than its connection.
                None if self.reason.is_some() && self.reason == member.connection.reason => &member.connection,
                None => &member.health,
            };
            let is_picked = self.state.is_none_or(|state| state == health.state)
                && (self.reason.is_none() || self.reason == health.reason)
                && self.namespace.as_ref().is_none_or(|namespace| *namespace == member.namespace)
                && self.labels.matches(&member.labels)
                && on_version.as_ref().is_none_or(|keys| keys.contains(&member.key()))
                && self.finds_words(member, health);
            is_picked.then_some((member, health))
        };
        let mut picked: Vec<_> = members.iter().filter_map(pick).collect();
        picked.sort_by_key(|(_, health)| health.state);
        picked
    }

    fn on_version(&self, versions: &[Running]) -> Option<BTreeSet<Key>> {
        let ((_, delivery), revision) = self.payload.as_ref().zip(self.revision.as_ref())?;
        let is_it = |it: &&Running| it.key() == *delivery && it.revisions.contains(revision);
        Some(versions.iter().filter(is_it).flat_map(Running::member_keys).collect())
    }

    fn finds_words(&self, member: &MemberSummary, health: &Health) -> bool {
        if self.words.is_empty() {
            return true;
        }
        let version = member.version.as_deref().unwrap_or_default();
        let text = format!("{}/{} {version} {}", member.namespace, member.name, health.text()).to_lowercase();
        self.words.iter().all(|word| text.contains(word))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::view::fleet::{Fleet, samples};

    #[test]
    fn each_part_of_a_filter_narrows_it() {
        let snapshot = samples::fleet(200, 2);
        let fleet = Fleet::of(&snapshot, &Selector::default(), samples::now()).with_versions(&snapshot);
        let count = |filter: MemberFilter| filter.apply(&fleet.members, fleet.versions.as_ref().unwrap()).len();
        let all = MemberFilter::default;
        let of = |name| MemberFilter { payload: Some((PayloadKind::Delivery, Key::new("fleet", name))), ..all() };
        assert_eq!(count(all()), 200);
        assert_eq!(count(MemberFilter { words: vec!["podsecurity".into(), "edge-10".into()], ..all() }), 1);
        assert_eq!(count(MemberFilter { labels: "region!=eu".parse().unwrap(), ..all() }), 0);
        assert_eq!(count(MemberFilter { namespace: Some("other".into()), ..all() }), 0);
        assert_eq!(count(MemberFilter { reason: Some("Unreachable".into()), ..all() }), 2);
        assert_eq!(count(MemberFilter { state: Some(State::Failed), ..of("cni") }), 2);
        assert_eq!(count(MemberFilter { state: Some(State::Failed), ..of("app-1") }), 0);
        assert_eq!(count(MemberFilter { revision: Some("a1".into()), ..of("cni") }), 102);
    }
}
