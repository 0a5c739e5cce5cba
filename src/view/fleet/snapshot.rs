//! The objects that the fleet's picture is made from, listed once or watched. What cannot be read is said so, and is
//! never taken for empty.

use std::{collections::BTreeMap, sync::Arc};

use futures::future::{join_all, try_join_all};
use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{Event, Namespace},
};

use crate::{
    api::{Key, Kind, Object, capi, child_sync, cleanup_policy, delivery, fleet, member},
    cli::{exit::Failure, installation::DEFAULT_NAME},
    runtime::{ApiError, Client, Watch, WatchSpec},
    view::lookup::served,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    Members,
    Clusters,
    Sets,
    Bindings,
    Deliveries,
    Syncs,
    Policies,
    MemberClusters,
    Namespaces,
    /// Those about cluster-scoped objects, which is where the built-in Fleet policy reports.
    Events,
    Leases,
}

/// What the hub serves of each part.
pub struct Queries {
    specs: Vec<(Resource, WatchSpec)>,
    imports: Option<Kind>,
}

#[derive(Default)]
pub struct Snapshot {
    pub lists: BTreeMap<Resource, (Kind, Vec<Arc<Object>>)>,
    pub unread: BTreeMap<Resource, String>,
    /// Fleet's EndpointSliceImport, without which there is no built-in policy.
    pub imports: Option<Kind>,
}

impl Queries {
    /// An empty namespace means all.
    pub async fn find(hub: &Client, namespace: &str) -> Result<Self, Failure> {
        let custom = [
            (Resource::Members, member::MEMBER),
            (Resource::Clusters, capi::CLUSTER),
            (Resource::Sets, capi::RESOURCE_SET),
            (Resource::Bindings, capi::BINDING),
            (Resource::Deliveries, delivery::DELIVERY),
            (Resource::Syncs, child_sync::CHILD_SYNC),
            (Resource::Policies, cleanup_policy::CLEANUP_POLICY),
            (Resource::MemberClusters, fleet::MEMBER_CLUSTER),
        ];
        let kinds = try_join_all(custom.iter().map(|(_, kind)| served(hub, kind)));
        let (kinds, imports) = tokio::try_join!(kinds, served(hub, &fleet::ENDPOINT_SLICE_IMPORT))?;
        let spec = |((part, _), kind): (&(Resource, _), Option<Kind>)| {
            Some((*part, WatchSpec::all(kind?).in_namespace(namespace)))
        };
        let mut specs: Vec<_> = custom.iter().zip(kinds).filter_map(spec).collect();
        if imports.is_some() {
            specs.push((Resource::Namespaces, WatchSpec::all(Kind::of::<Namespace>()).metadata_only()));
            specs.push((Resource::Events, WatchSpec::all(Kind::of::<Event>()).in_namespace("default")));
        }
        specs.push((Resource::Leases, WatchSpec::one(Kind::of::<Lease>(), &Key::new("", DEFAULT_NAME))));
        Ok(Self { specs, imports })
    }

    /// A refusal leaves a gap in the picture. Any other failure is the command's.
    pub async fn list(&self, hub: &Client) -> Result<Snapshot, Failure> {
        let mut seen = Snapshot { imports: self.imports.clone(), ..Snapshot::default() };
        let lists = join_all(self.specs.iter().map(|(_, spec)| hub.list(spec))).await;
        for ((part, spec), list) in self.specs.iter().zip(lists) {
            match list {
                Ok(objects) => seen.put(*part, &spec.kind, objects.into_iter().map(Arc::new).collect()),
                Err(error) if error.code() == Some(403) => seen.miss(*part, &spec.kind, &error),
                Err(error) => return Err(Failure::Unable(format!("cannot list {}: {error}", spec.kind))),
            }
        }
        Ok(seen)
    }

    pub fn watch(&self, hub: &Client) -> Vec<(Resource, Watch)> {
        self.specs.iter().map(|(part, spec)| (*part, hub.watch(spec.clone()))).collect()
    }

    /// `None` until every watch has listed or failed. A broken one keeps its last copy, with a warning.
    pub fn copy(&self, watches: &[(Resource, Watch)]) -> Option<Snapshot> {
        let mut seen = Snapshot { imports: self.imports.clone(), ..Snapshot::default() };
        for (part, watch) in watches {
            match watch.error() {
                Some(error) => seen.miss(*part, watch.kind(), &error),
                None if !watch.is_listed() => return None,
                None => {}
            }
            if watch.is_listed() {
                seen.put(*part, watch.kind(), watch.all());
            }
        }
        Some(seen)
    }
}

impl Snapshot {
    pub fn put(&mut self, part: Resource, kind: &Kind, objects: Vec<Arc<Object>>) {
        self.lists.insert(part, (kind.clone(), objects));
    }

    fn miss(&mut self, part: Resource, kind: &Kind, error: &ApiError) {
        // These only add detail, and few users may list them.
        if !matches!(part, Resource::Leases | Resource::Events) {
            let cause = if error.code() == Some(403) { "you may not list them".into() } else { error.to_string() };
            self.unread.insert(part, format!("cannot read {kind}: {cause}"));
        }
    }

    pub fn all(&self, part: Resource) -> &[Arc<Object>] {
        self.lists.get(&part).map_or(&[], |(_, objects)| objects)
    }

    pub fn kind(&self, part: Resource) -> Option<&Kind> {
        self.lists.get(&part).map(|(kind, _)| kind)
    }

    pub fn by_key(&self, part: Resource) -> BTreeMap<Key, &Arc<Object>> {
        self.all(part).iter().map(|object| (object.key(), object)).collect()
    }

    /// Whether an object that is not in the list is known not to exist.
    pub fn knows(&self, part: Resource) -> bool {
        self.lists.contains_key(&part) || !self.unread.contains_key(&part)
    }
}
