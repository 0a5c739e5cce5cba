//! Names one object of the fleet that can be shown and explained.

use std::sync::Arc;

use super::{
    snapshot::{Resource, Snapshot},
    summaries::PayloadKind,
};
use crate::api::{Key, Kind, Object};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Member(Key),
    Payload(PayloadKind, Key),
    Sync(Key),
}

impl Subject {
    pub fn key(&self) -> &Key {
        let (Self::Member(key) | Self::Payload(_, key) | Self::Sync(key)) = self;
        key
    }

    /// Its objects in the snapshot. A member can have two: its Member, and then its Cluster.
    pub fn objects<'a>(&'a self, snapshot: &'a Snapshot) -> impl Iterator<Item = (&'a Kind, &'a Arc<Object>)> {
        let resources: &[_] = match self {
            Self::Member(_) => &[Resource::Members, Resource::AllMembers, Resource::Clusters],
            Self::Payload(PayloadKind::Set, _) => &[Resource::Sets],
            Self::Payload(PayloadKind::Delivery, _) => &[Resource::Deliveries],
            Self::Sync(_) => &[Resource::Syncs],
        };
        let Key { namespace, name } = self.key();
        let mut last_kind = None;
        let found = resources.iter().filter_map(move |resource| {
            let is_it = |it: &&Arc<Object>| it.metadata.name == *name && it.metadata.namespace == *namespace;
            Some((snapshot.kind(*resource)?, snapshot.all(*resource).iter().find(is_it)?))
        });
        // A Member can be in both lists of Members.
        found.filter(move |(kind, _)| last_kind.replace(*kind) != Some(*kind))
    }
}
