//! Decides whether a NestedCluster is ready, and if it is not, what it waits for.
//!
//! A NestedCluster is owned by a Cluster, which refers to a NestedControlPlane. It is ready once that control plane is.

#[cfg(test)]
mod tests;

use super::{names::check_dns_subdomain, watch_scope::WatchScope};
use crate::api::{
    Key, Object, OwnerReference,
    capi::{CLUSTER, PAUSED, cluster_is_paused},
    nested::{CONTROL_PLANE, MANAGED_BY, NestedEventReason as Reason, Spec, Status},
};

pub struct ReadinessPlan {
    pub ready: bool,
    pub event: Option<Event>,
}

/// An Event to publish on the NestedCluster, whose schema has no room for conditions.
#[derive(Debug)]
pub struct Event {
    pub reason: Reason,
    pub message: String,
}

impl Event {
    pub fn new(reason: Reason, message: String) -> Self {
        Self { reason, message }
    }
}

/// Whether the NestedCluster is not ready yet, and this installation is the one to mark it.
pub fn is_pending(nested: &Object, scope: &WatchScope) -> bool {
    scope.covers(&nested.metadata)
        && !nested.metadata.is_deleting()
        && !nested.metadata.annotations.contains_key(MANAGED_BY)
        && !nested.status::<Status>().is_ok_and(|status| status.ready)
}

/// Cluster API sets the `controller` flag only for clusters with a topology, so it is not required.
fn owner(nested: &Object) -> Option<&OwnerReference> {
    nested.metadata.owner_references.iter().find(|owner| owner.is(&CLUSTER))
}

/// The owning Cluster's key. The name is checked here, because the API server accepts any name in a reference.
pub fn owner_key(nested: &Object) -> Option<Key> {
    let owner = owner(nested).filter(|owner| check_dns_subdomain(&owner.name).is_ok())?;
    Some(Key::new(&nested.metadata.namespace, &owner.name))
}

/// The NestedControlPlane that a Cluster refers to, always in its own namespace.
pub fn control_plane_key(cluster: &Object) -> Result<Key, Event> {
    let Key { namespace, name } = cluster.key();
    let awaited = format!("Waiting for spec.controlPlaneRef of Cluster {name} to name a NestedControlPlane");
    let unusable = |fault: String| Event::new(Reason::UnusableControlPlaneRef, format!("{awaited}: {fault}"));
    let reference = cluster.spec::<Spec>().map_err(|error| unusable(error.to_string()))?.control_plane_ref;
    let Some(plane_name) = &reference.name else { return Err(Event::new(Reason::WaitingForControlPlaneRef, awaited)) };
    if (reference.group(), reference.kind.as_str()) != (CONTROL_PLANE.group, CONTROL_PLANE.kind) {
        Err(unusable(format!("it names kind {:?} of group {:?}", reference.kind, reference.group())))
    } else if let Some(other) = reference.namespace.as_ref().filter(|named| **named != namespace) {
        Err(unusable(format!("it points to namespace {other}, and must stay in {namespace}")))
    } else if let Err(rule) = check_dns_subdomain(plane_name) {
        Err(unusable(format!("its name {rule}")))
    } else {
        Ok(Key::new(namespace, plane_name))
    }
}

/// Decides for a pending NestedCluster, given the objects at [`owner_key`] and [`control_plane_key`].
pub fn plan(nested: &Object, cluster: Option<&Object>, plane: Option<&Object>) -> ReadinessPlan {
    match active_owner(nested, cluster).and_then(|cluster| check_control_plane(nested, cluster, plane)) {
        Ok(event) => ReadinessPlan { ready: true, event },
        Err(event) => ReadinessPlan { ready: false, event: Some(event) },
    }
}

/// The owning Cluster, unless it is missing, replaced, being deleted or paused.
fn active_owner<'a>(nested: &Object, cluster: Option<&'a Object>) -> Result<&'a Object, Event> {
    if nested.metadata.annotations.contains_key(PAUSED) {
        return Err(Event::new(Reason::Paused, format!("Waiting for the annotation {PAUSED} to be removed")));
    }
    let Some(OwnerReference { name, uid, .. }) = owner(nested) else {
        return Err(Event::new(Reason::WaitingForOwner, "Waiting for an owner reference to a Cluster".into()));
    };
    match cluster {
        None => Err(Event::new(Reason::WaitingForOwner, format!("Waiting for the owner, Cluster {name}, to exist"))),
        Some(cluster) if cluster.metadata.uid != *uid => Err(Event::new(
            Reason::OwnerReplaced,
            format!("Waiting for Cluster {name} to adopt this object: the owner reference has another UID, {uid}"),
        )),
        Some(cluster) if cluster.metadata.is_deleting() => {
            Err(Event::new(Reason::OwnerDeleting, format!("Not becoming ready: Cluster {name} is being deleted")))
        }
        Some(cluster) if cluster_is_paused(cluster) => {
            Err(Event::new(Reason::Paused, format!("Waiting for Cluster {name} to be unpaused")))
        }
        Some(cluster) => Ok(cluster),
    }
}

/// `Ok` if the control plane is ready. A ready one can still report a failure, which becomes an Event.
fn check_control_plane(nested: &Object, cluster: &Object, plane: Option<&Object>) -> Result<Option<Event>, Event> {
    let name = control_plane_key(cluster)?.name;
    let awaited = format!("Waiting for NestedControlPlane {name}");
    let waiting = |what| Event::new(Reason::WaitingForControlPlane, format!("{awaited} {what}"));
    let plane = plane.ok_or_else(|| waiting("to exist"))?;
    if plane.metadata.is_deleting() {
        return Err(waiting("to be replaced: it is being deleted"));
    }
    let Status { ready, initialized, failure_message } = plane.status().unwrap_or_default();
    let failure = |prefix: String| {
        let message = format!("{prefix}; it reports: {}", failure_message.as_ref()?);
        Some(Event::new(Reason::ControlPlaneFailed, message))
    };
    if ready && initialized {
        return Ok(failure(format!("NestedControlPlane {name} is ready and initialized")));
    }
    let event =
        failure(format!("{awaited} to be ready and initialized")).or_else(|| endpoint_deadlock(nested, cluster));
    Err(event.unwrap_or_else(|| waiting("to be ready and initialized")))
}

/// Detects a deadlock. The control plane needs the Cluster's endpoint, and Cluster API copies that from the
/// NestedCluster only once the NestedCluster is ready.
fn endpoint_deadlock(nested: &Object, cluster: &Object) -> Option<Event> {
    let has_endpoint =
        |object: &Object| object.spec::<Spec>().is_ok_and(|spec| spec.control_plane_endpoint.host.is_some());
    (has_endpoint(nested) && !has_endpoint(cluster)).then(|| {
        let message = format!(
            "Waiting for the control plane, which cannot start until Cluster {} has spec.controlPlaneEndpoint; \
             copy it there from this NestedCluster",
            cluster.metadata.name
        );
        Event::new(Reason::WaitingForEndpoint, message)
    })
}
