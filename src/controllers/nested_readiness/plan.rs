//! Whether a NestedCluster is ready, and if not, what it waits for.

use crate::{
    api::{
        Key, Object, OwnerReference,
        capi::{CLUSTER, PAUSED, cluster_is_paused},
        nested::{CONTROL_PLANE, MANAGED_BY, Spec, Status},
    },
    rules::{names::check_dns_subdomain, resource_set::Share},
    runtime::events::Severity,
};

pub struct Plan {
    pub ready: bool,
    pub note: Option<Note>,
}

/// An Event. NestedCluster's schema has no room for conditions.
#[derive(Debug)]
pub struct Note {
    pub severity: Severity,
    pub reason: &'static str,
    pub message: String,
}

impl Note {
    fn normal(reason: &'static str, message: String) -> Self {
        Self { severity: Severity::Normal, reason, message }
    }

    pub fn warning(reason: &'static str, message: String) -> Self {
        Self { severity: Severity::Warning, reason, message }
    }
}

/// Whether it is for this installation to make the NestedCluster ready.
pub fn is_pending(nested: &Object, share: &Share) -> bool {
    share.covers(&nested.metadata)
        && !nested.metadata.is_deleting()
        && !nested.metadata.annotations.contains_key(MANAGED_BY)
        && !nested.status::<Status>().is_ok_and(|status| status.ready)
}

/// Cluster API sets the `controller` flag only for clusters with a topology, so it is not required.
fn owner(nested: &Object) -> Option<&OwnerReference> {
    nested.metadata.owner_references.iter().find(|owner| owner.is(&CLUSTER))
}

/// Where to find the owner. The API server does not check that a reference's name is one that an object can have.
pub fn owner_key(nested: &Object) -> Option<Key> {
    let owner = owner(nested).filter(|owner| check_dns_subdomain(&owner.name).is_ok())?;
    Some(Key::new(&nested.metadata.namespace, &owner.name))
}

/// The NestedControlPlane that a Cluster refers to, always in its own namespace.
pub fn plane_key(cluster: &Object) -> Result<Key, Note> {
    let Key { namespace, name } = cluster.key();
    let awaited = format!("Waiting for spec.controlPlaneRef of Cluster {name} to name a NestedControlPlane");
    let unusable = |fault: String| Note::warning("UnusableControlPlaneRef", format!("{awaited}: {fault}"));
    let reference = cluster.spec::<Spec>().map_err(|error| unusable(error.to_string()))?.control_plane_ref;
    if reference.name.is_empty() {
        Err(Note::normal("WaitingForControlPlaneRef", awaited))
    } else if (reference.group(), reference.kind.as_str()) != (CONTROL_PLANE.group, CONTROL_PLANE.kind) {
        Err(unusable(format!("it names kind {:?} of group {:?}", reference.kind, reference.group())))
    } else if !reference.namespace.is_empty() && reference.namespace != namespace {
        Err(unusable(format!("it points to namespace {}, and must stay in {namespace}", reference.namespace)))
    } else if let Err(rule) = check_dns_subdomain(&reference.name) {
        Err(unusable(format!("its name {rule}")))
    } else {
        Ok(Key::new(namespace, reference.name))
    }
}

/// Decides for a pending NestedCluster, given the objects at [`owner_key`] and [`plane_key`].
pub fn plan(nested: &Object, cluster: Option<&Object>, plane: Option<&Object>) -> Plan {
    match active_owner(nested, cluster).and_then(|cluster| ready_plane(nested, cluster, plane)) {
        Ok(note) => Plan { ready: true, note },
        Err(note) => Plan { ready: false, note: Some(note) },
    }
}

fn active_owner<'a>(nested: &Object, cluster: Option<&'a Object>) -> Result<&'a Object, Note> {
    if nested.metadata.annotations.contains_key(PAUSED) {
        return Err(Note::normal("Paused", format!("Waiting for the annotation {PAUSED} to be removed")));
    }
    let Some(OwnerReference { name, uid, .. }) = owner(nested) else {
        return Err(Note::normal("WaitingForOwner", "Waiting for an owner reference to a Cluster".into()));
    };
    match cluster {
        None => Err(Note::normal("WaitingForOwner", format!("Waiting for the owner, Cluster {name}, to exist"))),
        Some(cluster) if cluster.metadata.uid != *uid => Err(Note::warning(
            "OwnerReplaced",
            format!("Waiting for Cluster {name} to adopt this object: the owner reference has another UID, {uid}"),
        )),
        Some(cluster) if cluster.metadata.is_deleting() => {
            Err(Note::normal("OwnerDeleting", format!("Not becoming ready: Cluster {name} is being deleted")))
        }
        Some(cluster) if cluster_is_paused(cluster) => {
            Err(Note::normal("Paused", format!("Waiting for Cluster {name} to be unpaused")))
        }
        Some(cluster) => Ok(cluster),
    }
}

/// A control plane can be ready and still report a failure, which is then passed on.
fn ready_plane(nested: &Object, cluster: &Object, plane: Option<&Object>) -> Result<Option<Note>, Note> {
    let name = plane_key(cluster)?.name;
    let awaited = format!("Waiting for NestedControlPlane {name}");
    let waiting = |what| Note::normal("WaitingForControlPlane", format!("{awaited} {what}"));
    let plane = plane.ok_or_else(|| waiting("to exist"))?;
    if plane.metadata.is_deleting() {
        return Err(waiting("to be replaced: it is being deleted"));
    }
    let Status { ready, initialized, failure_message } = plane.status().unwrap_or_default();
    let failure = |lead: String| {
        let message = format!("{lead}; it reports: {failure_message}");
        (!failure_message.is_empty()).then(|| Note::warning("ControlPlaneFailed", message))
    };
    if ready && initialized {
        return Ok(failure(format!("NestedControlPlane {name} is ready and initialized")));
    }
    let note = failure(format!("{awaited} to be ready and initialized")).or_else(|| deadlock(nested, cluster));
    Err(note.unwrap_or_else(|| waiting("to be ready and initialized")))
}

/// The control plane needs the Cluster's endpoint, which Cluster API copies from the NestedCluster only once it is ready.
fn deadlock(nested: &Object, cluster: &Object) -> Option<Note> {
    let has_endpoint = |object: &Object| object.spec::<Spec>().is_ok_and(|s| !s.control_plane_endpoint.host.is_empty());
    (has_endpoint(nested) && !has_endpoint(cluster)).then(|| {
        let message = format!(
            "Waiting for the control plane, which cannot start until Cluster {} has spec.controlPlaneEndpoint; \
             copy it there from this NestedCluster",
            cluster.metadata.name
        );
        Note::warning("WaitingForEndpoint", message)
    })
}
