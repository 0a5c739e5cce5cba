//! The Members that Deliveries select from.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use crate::{
    api::{Key, Object, capi::cluster_is_paused},
    clusters::Member,
    rules::selector::Selector,
    sources::Values,
};

/// A Member with its effective labels worked out once, since every Delivery matches its selector against them.
pub struct LabeledMember {
    pub member: Member,
    /// `None` while the labels that `labelsFrom` copies are unknown.
    pub labels: Option<BTreeMap<String, String>>,
}

impl LabeledMember {
    pub fn new(member: Member) -> Arc<Self> {
        Arc::new(Self { labels: member.labels(), member })
    }

    pub fn name(&self) -> &str {
        &self.member.metadata().name
    }

    pub fn key(&self) -> Key {
        self.member.metadata().key()
    }

    /// `None` while its labels are unknown.
    pub fn matches(&self, selector: &Selector) -> Option<bool> {
        Some(selector.matches(self.labels.as_ref()?))
    }

    /// Whether the Member or its Cluster API Cluster is paused.
    pub fn is_paused(&self, cluster: Option<&Object>) -> bool {
        self.member.spec.paused || cluster.is_some_and(cluster_is_paused)
    }

    /// What templates see. `None` if a Cluster owns the Member but is missing, as it can be during a restore.
    pub fn values(&self, cluster: Option<Value>) -> Option<Values> {
        (cluster.is_some() || !self.member.has_cluster())
            .then(|| Values::new(self.member.metadata(), &self.labels, cluster))
    }
}

/// Members by namespace and name.
#[derive(Default)]
pub struct Members(pub BTreeMap<Key, Arc<LabeledMember>>);

impl FromIterator<Member> for Members {
    fn from_iter<I: IntoIterator<Item = Member>>(members: I) -> Self {
        Self(members.into_iter().map(LabeledMember::new).map(|member| (member.key(), member)).collect())
    }
}

impl Members {
    pub fn in_namespace(&self, namespace: &str) -> impl Iterator<Item = &Arc<LabeledMember>> {
        Key::range(&self.0, namespace).map(|(_, member)| member)
    }

    /// The Member that an inventory names, if it is not `member` and may still lead to the cluster with `identity`.
    pub fn previous(
        &self,
        member: &LabeledMember,
        named: Option<&str>,
        identity: &Option<String>,
    ) -> Option<Arc<LabeledMember>> {
        let name = named.filter(|name| *name != member.name())?;
        let other = self.0.get(&Key::new(&member.member.metadata().namespace, name))?;
        let others_identity = &other.member.status.identity;
        (others_identity.is_none() || others_identity == identity).then(|| other.clone())
    }

    /// The other Members of `member`'s namespace that are known to lead to the cluster with `identity`.
    pub fn duplicates(&self, member: &LabeledMember, identity: &Option<String>) -> Vec<Arc<LabeledMember>> {
        let is_duplicate = |other: &&Arc<LabeledMember>| {
            identity.is_some() && other.member.status.identity == *identity && other.name() != member.name()
        };
        self.in_namespace(&member.member.metadata().namespace).filter(is_duplicate).cloned().collect()
    }
}
