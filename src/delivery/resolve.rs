//! Resolves a revision's objects against one member's discovery: which resource each is, and in which namespace.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet, hash_map::Entry},
    sync::Arc,
};

use serde_json::Value;

use super::{
    inventory::{ObjectId, Owner},
    live,
};
use crate::{
    api::Kind,
    api::{delivery::INVENTORY_IN, member::DEFAULT_INVENTORY_NAMESPACE},
    apply::ApplyError,
    rules::delivery::{Policy, ignore::FieldPath},
    runtime::{ApiError, Client},
    sources::RenderedObject,
};

/// An object with its address in one member.
#[derive(Clone)]
pub struct ResolvedObject {
    pub rendered: Arc<RenderedObject>,
    pub id: ObjectId,
    pub kind: Arc<Kind>,
    /// False for a kind that only a CRD in the same revision will bring.
    pub is_served: bool,
    /// Where its inventory is, unless that is the default namespace.
    pub inventory_namespace: Option<String>,
    /// The fields that keep their live value.
    pub ignored: Vec<FieldPath>,
}

#[derive(Default)]
pub struct Resolved {
    /// In the revision's order. Of an object that is named twice, the last counts.
    pub objects: Vec<ResolvedObject>,
    /// A message for each object that cannot be resolved, such as one of an unknown kind.
    pub faults: Vec<String>,
}

impl Resolved {
    /// Adds what does not come from the revision: the ignored fields, and the `namespace` of the inventory.
    pub fn for_delivery(mut self, policy: &Policy, namespace: &str) -> Self {
        for object in &mut self.objects {
            object.inventory_namespace = (namespace != DEFAULT_INVENTORY_NAMESPACE).then(|| namespace.into());
            object.ignored = policy.ignored.paths_of(object.rendered.desired.body(), &object.id.namespace);
        }
        self
    }
}

/// Fails only if the member seems to be unreachable. Any other failure is a fault of one object.
///
/// `crds` are created before `items`, and may define their kinds as the CRDs among those do.
pub async fn resolve(
    member: &Client,
    items: &[Arc<RenderedObject>],
    crds: &[Arc<RenderedObject>],
    default_namespace: Option<&str>,
) -> Result<Resolved, ApiError> {
    let mut all = Resolved { objects: Vec::with_capacity(items.len()), faults: Vec::new() };
    let mut kinds = HashMap::new();
    for item in items {
        let object = &item.desired;
        let name = (object.api_version.as_str(), object.kind.as_str());
        if let Entry::Vacant(unknown) = kinds.entry(name) {
            let found = match member.discover_shared(name.0, name.1).await {
                Ok(kind) => Ok((kind, true)),
                Err(error) if error.suggests_outage() => return Err(error),
                Err(error) if error.is_unknown_kind() => defined_in(items, item)
                    .or_else(|| defined_in(crds, item))
                    .map(|kind| (Arc::new(kind), false))
                    .ok_or(error),
                Err(error) => Err(error),
            };
            unknown.insert(found);
        }
        let resolved = kinds[&name].clone().map_err(ApplyError::Api).and_then(|(kind, is_served)| {
            let id = ObjectId::of(object, kind.namespaced, default_namespace);
            let lacks_namespace = kind.namespaced && id.namespace.is_empty();
            if lacks_namespace {
                Err(ApplyError::NoNamespace)
            } else {
                Ok(ResolvedObject {
                    rendered: item.clone(),
                    id,
                    kind,
                    is_served,
                    inventory_namespace: None,
                    ignored: Vec::new(),
                })
            }
        });
        match resolved {
            Ok(resolved) => all.objects.push(resolved),
            Err(error) => {
                let fix = if error == ApplyError::NoNamespace { ", or spec.defaultNamespace" } else { "" };
                all.faults.push(format!("{object}: {error}{fix} (from {})", item.origin.source));
            }
        }
    }
    let last: HashMap<_, _> = all.objects.iter().enumerate().map(|(index, it)| (&it.id, index)).collect();
    if last.len() < all.objects.len() {
        let counting: HashSet<usize> = last.into_values().collect();
        let objects = all.objects.into_iter().enumerate();
        all.objects = objects.filter_map(|(index, it)| counting.contains(&index).then_some(it)).collect();
    }
    Ok(all)
}

/// The kind of `object`, as a CRD among `items` defines it.
fn defined_in(items: &[Arc<RenderedObject>], RenderedObject { desired: object, .. }: &RenderedObject) -> Option<Kind> {
    let crd = items.iter().find(|item| item.desired.defines() == Some((object.group(), &object.kind)))?;
    let spec = &crd.desired.body()["spec"];
    Some(Kind {
        api_version: object.api_version.clone(),
        kind: object.kind.clone(),
        plural: spec["names"]["plural"].as_str()?.into(),
        namespaced: spec["scope"] == "Namespaced",
    })
}

impl ResolvedObject {
    /// What is sent: the manifest at its address, with our marks.
    pub fn body(&self, owner: &Owner) -> Value {
        let mut body = Cow::into_owned(self.rendered.desired.body_for(&self.kind));
        if self.kind.namespaced {
            body["metadata"]["namespace"] = self.id.namespace.as_str().into();
        }
        live::mark(&mut body, owner);
        if let Some(namespace) = &self.inventory_namespace {
            body["metadata"]["annotations"][INVENTORY_IN] = namespace.as_str().into();
        }
        body
    }

    /// Reads the object from the API server. `None` if it does not exist, or its kind does not yet.
    pub async fn read(&self, member: &Client) -> Result<Option<Value>, ApiError> {
        if self.is_served { member.get(&self.kind, &self.id.key()).await } else { Ok(None) }
    }

    /// A message about the object. It ends with the object's source.
    pub fn describe(&self, what: impl std::fmt::Display) -> String {
        format!("{}: {what} (from {})", self.id, self.rendered.origin.source)
    }
}
