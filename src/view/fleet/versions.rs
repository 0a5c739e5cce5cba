//! Which version of each Delivery runs on which members, by the reports in the Members' status.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{
    snapshot::{Resource, Snapshot},
    summaries::MemberSummary,
};
use crate::api::{
    Key,
    delivery::{DeliveryStatus, MemberDelivery, SourceVersion, Versions},
    member::MemberStatus,
};

/// The members that have the same versions of one Delivery. Where it has no versions, those with the same revision.
#[derive(Debug, PartialEq, Serialize)]
pub struct Running {
    pub namespace: String,
    pub name: String,
    #[serde(flatten)]
    pub versions: Versions,
    /// There are several if something else has changed, such as a chart's values, and none for members with nothing yet.
    pub revisions: BTreeSet<String>,
    /// One of them is the revision that is being delivered.
    pub current: bool,
    pub members: Vec<String>,
}

impl Running {
    /// The Delivery's.
    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }

    pub fn member_keys(&self) -> impl Iterator<Item = Key> {
        self.members.iter().map(|name| Key::named_from(&self.namespace, name))
    }
}

/// By Delivery, with the current version first and then the most common. Only the `shown` members count.
pub fn running(snapshot: &Snapshot, shown: &[MemberSummary]) -> Vec<Running> {
    let shown: BTreeMap<Key, &MemberSummary> = shown.iter().map(|member| (member.key(), member)).collect();
    let deliveries = snapshot.all(Resource::Deliveries).iter();
    let statuses: BTreeMap<Key, DeliveryStatus> =
        deliveries.map(|it| (it.key(), it.status().unwrap_or_default())).collect();
    let members: BTreeMap<Key, _> = snapshot.members().map(|member| (member.key(), member)).collect();
    let mut groups = BTreeMap::new();
    for (member, summary) in &shown {
        let Some(object) = members.get(member) else { continue };
        let reports = object.status::<MemberStatus>().unwrap_or_default().deliveries;
        for name in summary.deliveries.keys() {
            let delivery = Key::named_from(&member.namespace, name);
            let (status, report) = (statuses.get(&delivery), reports.get(name));
            let revision = report.and_then(|report| report.revision.clone());
            let versions = report.map(|report| versions_in(report, status)).unwrap_or_default();
            let apart = revision.clone().filter(|_| versions.is_empty());
            let group = groups.entry((delivery.clone(), versions.clone(), apart)).or_insert_with(|| {
                let Key { namespace, name } = delivery.clone();
                Running { namespace, name, versions, revisions: BTreeSet::new(), current: false, members: Vec::new() }
            });
            group.current |= revision.is_some() && status.is_some_and(|status| status.revision == revision);
            group.revisions.extend(revision);
            group.members.push(member.name_from(&delivery.namespace));
        }
    }
    let mut all: Vec<_> = groups.into_values().collect();
    all.sort_by_cached_key(|it| (it.key(), !it.current, usize::MAX - it.members.len()));
    all
}

/// A tenant cannot read a platform's Delivery, and then sees only what the report has: the fetched sources.
fn versions_in(report: &MemberDelivery, status: Option<&DeliveryStatus>) -> Versions {
    let entry = status.zip(report.revision.as_ref()).and_then(|(status, revision)| status.entry(revision));
    let mut versions = entry.map(|entry| entry.versions.clone()).unwrap_or_default();
    for source in &report.sources {
        if versions.sources.iter().all(|known| known.name != source.name) {
            versions.sources.push(SourceVersion { name: source.name.clone(), version: source.version.clone() });
        }
    }
    versions
}
