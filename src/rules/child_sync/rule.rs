//! A ChildSync's spec, parsed for use.

use std::{sync::Arc, time::Duration};

use super::{
    decisions::{Decisions, Implementations},
    marks,
    templates::Templates,
};
use crate::{
    api::{
        Metadata, Object, capi,
        child_sync::{ChildSyncSpec, ChildSyncStatus, ClusterRef, FINALIZER, ReadyReason},
    },
    rules::{cause::Cause, duration::parse_duration, expression::Template},
};

const DEFAULT_SWEEP_AFTER: Duration = Duration::from_mins(10);

/// One generation of a ChildSync, on one hub.
pub struct Rule {
    pub name: String,
    pub uid: String,
    pub hub: String,
    pub spec: ChildSyncSpec,
    /// The finalizer that it puts on parents.
    pub finalizer: String,
    pub abandon_after: Option<Duration>,
    pub sweep_after: Duration,
    impersonate: Result<Option<Template>, Vec<Cause>>,
}

impl Rule {
    /// Takes any spec, since an invalid ChildSync must still release its parents when it is deleted.
    pub fn new(sync: &Metadata, spec: ChildSyncSpec, hub: &str) -> Self {
        let duration = |text: &Option<String>| parse_duration("", text.as_ref()?).ok();
        Self {
            name: sync.name.clone(),
            uid: sync.uid.clone(),
            hub: hub.into(),
            finalizer: marks::finalizer(&sync.name),
            abandon_after: duration(&spec.abandon_after),
            sweep_after: duration(&spec.sweep_after).unwrap_or(DEFAULT_SWEEP_AFTER),
            impersonate: compile_impersonation(&spec),
            spec,
        }
    }

    /// The user to impersonate when writing the children of parents in `parent_cluster`.
    pub fn impersonated_user(&self, parent_cluster: &ClusterRef) -> Result<Option<String>, Cause> {
        let template = self.impersonate.as_ref().map_err(|_| Cause::new("spec.child.impersonate", "is invalid"))?;
        let cluster = parent_cluster.as_stored().into();
        template.as_ref().map(|user| user.render_string(&[("parentCluster", &cluster)])).transpose()
    }

    /// Whether `parent` has this ChildSync's finalizer.
    pub fn holds(&self, parent: &Metadata) -> bool {
        parent.has_finalizer(&self.finalizer)
    }

    /// Whether an error about a write could quote a Secret.
    pub fn handles_secrets(&self) -> bool {
        self.spec.parent.is_kind("v1", "Secret") || self.spec.child.is_kind("v1", "Secret")
    }
}

pub(super) fn compile_impersonation(spec: &ChildSyncSpec) -> Result<Option<Template>, Vec<Cause>> {
    let compile = |user: &String| Template::compile_str(user, "spec.child.impersonate", &["parentCluster"]);
    spec.child.impersonate.as_ref().map(compile).transpose()
}

/// The implementation that `spec.decidedBy` names, or else the spec's own expressions.
pub fn decisions_of(spec: &ChildSyncSpec, built_in: &Implementations) -> Result<Arc<dyn Decisions>, Vec<Cause>> {
    let Some(name) = &spec.decided_by else { return Ok(Arc::new(Templates::compile(spec)?)) };
    let problem = || format!("this binary has no implementation named {name:?}; run the one that has");
    built_in.0.get(name).cloned().ok_or_else(|| vec![Cause::new("spec.decidedBy", problem())])
}

/// Whether an object of the parent kind should have a child.
pub fn wants_child(spec: &ChildSyncSpec, parent: &Metadata) -> bool {
    let is_inside = spec.parent.covers(&parent.namespace);
    is_inside && spec.parent.selector.matches(&parent.labels) && !parent.is_deleting() && !capi::is_moving(parent)
}

/// The spec of a ChildSync that the controller is running, with the right to patch parents on the hub.
///
/// Admission adds finalizers only for these, because the controller is sure to be able to remove them again.
pub fn active_spec(sync: &Object) -> Option<ChildSyncSpec> {
    let status = sync.status::<ChildSyncStatus>().ok().filter(|status| status.holds_hub_parents)?;
    let invalid = Some(ReadyReason::InvalidSpec.to_string());
    let is_invalid = status.conditions.iter().any(|condition| condition.reason == invalid);
    (sync.metadata.has_finalizer(FINALIZER) && !sync.metadata.is_deleting() && !is_invalid).then(|| sync.spec().ok())?
}
