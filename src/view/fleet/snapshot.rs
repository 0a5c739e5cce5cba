//! A copy of the hub's objects that the fleet's view is computed from, made by one list or kept by watches.
//!
//! A kind that cannot be read is recorded as an error, and never mistaken for an empty list.

use std::{collections::BTreeMap, sync::Arc};

use futures::future::{join_all, try_join_all};
use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{Event, Namespace},
};

use crate::{
    api::{Key, Kind, Object, capi, child_sync, cleanup_policy, delivery, fleet, member},
    registration::DEFAULT_NAME,
    runtime::{ApiError, Client, Watch, WatchSpec},
    view::{Error, lookup::served, reach::crosses_namespaces},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    Members,
    /// The Members of all namespaces, if one namespace is shown and has a Delivery that reaches into others.
    AllMembers,
    Clusters,
    Sets,
    Bindings,
    Deliveries,
    Syncs,
    Policies,
    MemberClusters,
    Namespaces,
    /// The Events in `default`, where the built-in Fleet cleanup policy reports on its cluster-scoped owners.
    Events,
    Leases,
}

impl Resource {
    /// Whether it only adds detail. Few users may list these, so a failure to read one is not reported.
    pub fn is_optional(self) -> bool {
        matches!(self, Self::Leases | Self::Events)
    }
}

/// The list request for each [`Resource`] that the hub serves.
#[derive(PartialEq)]
pub struct Queries {
    specs: Vec<(Resource, WatchSpec)>,
    import_kind: Option<Kind>,
}

#[derive(Default)]
pub struct Snapshot {
    pub lists: BTreeMap<Resource, (Kind, Vec<Arc<Object>>)>,
    /// A message for each resource that could not be read.
    pub errors: BTreeMap<Resource, String>,
    /// Fleet's EndpointSliceImport kind. The built-in cleanup policy exists only where the hub serves it.
    pub import_kind: Option<Kind>,
}

impl Queries {
    /// With no namespace, the requests cover every namespace.
    pub async fn discover(hub: &Client, namespace: Option<&str>) -> Result<Self, Error> {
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
        let (kinds, import_kind) = tokio::try_join!(kinds, served(hub, &fleet::ENDPOINT_SLICE_IMPORT))?;
        let spec = |((resource, _), kind): (&(Resource, _), Option<Kind>)| {
            Some((*resource, WatchSpec::all(kind?).within(namespace)))
        };
        let mut specs: Vec<_> = custom.iter().zip(kinds).filter_map(spec).collect();
        let spec_of = |wanted| specs.iter().find(|(resource, _)| *resource == wanted).map(|(_, spec)| spec);
        if let (Some(_), Some(deliveries), Some(members)) =
            (namespace, spec_of(Resource::Deliveries), spec_of(Resource::Members))
            && hub.list(deliveries).await.is_ok_and(|all| all.iter().any(crosses_namespaces))
        {
            specs.push((Resource::AllMembers, WatchSpec::all(members.kind.clone())));
        }
        if import_kind.is_some() {
            specs.push((Resource::Namespaces, WatchSpec::all(Kind::of::<Namespace>()).metadata_only()));
            specs.push((Resource::Events, WatchSpec::all(Kind::of::<Event>()).in_namespace("default")));
        }
        // The installation's namespace is not known, so its Lease is looked for by name in all of them.
        specs.push((Resource::Leases, WatchSpec::one(Kind::of::<Lease>(), &Key::cluster_scoped(DEFAULT_NAME))));
        Ok(Self { specs, import_kind })
    }

    /// Looks for the Lease of the installation with this name.
    pub fn of_installation(mut self, name: &str) -> Self {
        let leases = self.specs.iter_mut().filter(|(resource, _)| *resource == Resource::Leases);
        leases.for_each(|(_, spec)| spec.name = Some(name.into()));
        self
    }

    /// A list that the user may not make is recorded in the snapshot. Any other failure is an error.
    pub async fn list(&self, hub: &Client) -> Result<Snapshot, Error> {
        let mut snapshot = Snapshot { import_kind: self.import_kind.clone(), ..Snapshot::default() };
        let lists = join_all(self.specs.iter().map(|(_, spec)| hub.list(spec))).await;
        for ((resource, spec), list) in self.specs.iter().zip(lists) {
            match list {
                Ok(objects) => snapshot.insert(*resource, &spec.kind, objects.into_iter().map(Arc::new).collect()),
                Err(error) if error.code() == Some(403) => snapshot.record_error(*resource, &spec.kind, &error),
                Err(source) => return Err(Error::List { what: spec.kind.to_string(), source }),
            }
        }
        Ok(snapshot)
    }

    pub fn watch(&self, hub: &Client) -> Vec<(Resource, Watch)> {
        self.specs.iter().map(|(resource, spec)| (*resource, hub.watch(spec.clone()))).collect()
    }

    /// `None` until every watch has listed or failed. A failed watch gives its last objects and an error.
    pub fn read_watches(&self, watches: &[(Resource, Watch)]) -> Option<Snapshot> {
        let mut snapshot = Snapshot { import_kind: self.import_kind.clone(), ..Snapshot::default() };
        for (resource, watch) in watches {
            match watch.error() {
                Some(error) => snapshot.record_error(*resource, watch.kind(), &error),
                None if !watch.is_listed() => return None,
                None => {}
            }
            if watch.is_listed() {
                snapshot.insert(*resource, watch.kind(), watch.all());
            }
        }
        Some(snapshot)
    }
}

impl Snapshot {
    pub fn insert(&mut self, resource: Resource, kind: &Kind, objects: Vec<Arc<Object>>) {
        self.lists.insert(resource, (kind.clone(), objects));
    }

    /// What the queries of one namespace would have read.
    pub fn within(&self, namespace: &str) -> Self {
        let mut part =
            Self { lists: self.lists.clone(), errors: self.errors.clone(), import_kind: self.import_kind.clone() };
        for resource in
            [Resource::Members, Resource::Clusters, Resource::Sets, Resource::Bindings, Resource::Deliveries]
        {
            part.lists.entry(resource).and_modify(|(_, all)| all.retain(|it| it.metadata.namespace == namespace));
        }
        if let Some(members) = self.lists.get(&Resource::Members)
            && self.is_known(Resource::AllMembers)
            && part.all(Resource::Deliveries).iter().any(|it| crosses_namespaces(it))
        {
            part.lists.entry(Resource::AllMembers).or_insert_with(|| members.clone());
        }
        part
    }

    fn record_error(&mut self, resource: Resource, kind: &Kind, error: &ApiError) {
        if !resource.is_optional() {
            let cause = if error.code() == Some(403) { "you may not list them".into() } else { error.to_string() };
            let place = if resource == Resource::AllMembers { " in other namespaces" } else { "" };
            self.errors.insert(resource, format!("cannot read {kind}{place}: {cause}"));
        }
    }

    pub fn all(&self, resource: Resource) -> &[Arc<Object>] {
        self.lists.get(&resource).map_or(&[], |(_, objects)| objects)
    }

    /// The Members that are shown, and those of other namespaces that report on a Delivery that is.
    pub fn members(&self) -> impl Iterator<Item = &Arc<Object>> {
        let deliveries = self.by_key(Resource::Deliveries);
        let is_reached = move |member: &&Arc<Object>| {
            let reports = member.status::<member::MemberStatus>().unwrap_or_default().deliveries;
            reports.keys().any(|name| name.contains('/') && deliveries.contains_key(&Key::named_from("", name)))
        };
        self.all(Resource::Members).iter().chain(self.all(Resource::AllMembers).iter().filter(is_reached))
    }

    /// Whether every Member that a Delivery may have reached was read.
    pub fn knows_members_of(&self, delivery: &Object) -> bool {
        self.is_known(Resource::Members) && (self.is_known(Resource::AllMembers) || !crosses_namespaces(delivery))
    }

    pub fn kind(&self, resource: Resource) -> Option<&Kind> {
        self.lists.get(&resource).map(|(kind, _)| kind)
    }

    pub fn by_key(&self, resource: Resource) -> BTreeMap<Key, &Arc<Object>> {
        self.all(resource).iter().map(|object| (object.key(), object)).collect()
    }

    /// Whether the resource was read, or is not served. If so, an object that is not listed does not exist.
    pub fn is_known(&self, resource: Resource) -> bool {
        self.lists.contains_key(&resource) || !self.errors.contains_key(&resource)
    }
}
