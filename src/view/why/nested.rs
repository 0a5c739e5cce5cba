//! Why a NestedCluster is not ready, according to the controller's own planner.

use super::context::WhyContext;
use crate::{
    api::{
        CustomKind, Key, Object,
        capi::CLUSTER,
        nested::{CONTROL_PLANE, MANAGED_BY, NestedEventReason, Status},
    },
    rules::nested_readiness::{Event, control_plane_key, owner_key, plan},
    runtime::{ApiError, Client},
    view::finding::{Finding, Level},
};

pub async fn explain(hub: &Client, context: &WhyContext) -> Vec<Finding> {
    let nested = &context.object;
    if nested.metadata.is_deleting() {
        return Vec::new();
    }
    vec![if nested.status::<Status>().is_ok_and(|status| status.ready) {
        Level::Fine.says("status.ready is true, and is never taken back")
    } else if let Some(manager) = nested.metadata.annotation(MANAGED_BY) {
        Level::Waiting.says(format!("the annotation {MANAGED_BY}={manager} leaves its readiness to someone else"))
    } else {
        let unread = |error| Level::Warning.says(format!("cannot read its Cluster or control plane: {error}"));
        explain_wait(hub, context).await.unwrap_or_else(unread)
    }]
}

async fn explain_wait(hub: &Client, context: &WhyContext) -> Result<Finding, ApiError> {
    let cluster = read(hub, &CLUSTER, owner_key(&context.object)).await?;
    let plane = read(hub, &CONTROL_PLANE, cluster.as_ref().and_then(|cluster| control_plane_key(cluster).ok())).await?;
    let plan = plan(&context.object, cluster.as_ref(), plane.as_ref());
    let Some(Event { reason, message }) = plan.event.filter(|_| !plan.ready) else {
        let pending = Level::Waiting.says("its control plane is ready, and hubtender has not marked it yet");
        return Ok(pending.next(format!("if this lasts: {}", context.doctor())));
    };
    let command = match (plane, cluster) {
        (Some(plane), _)
            if matches!(reason, NestedEventReason::WaitingForControlPlane | NestedEventReason::ControlPlaneFailed) =>
        {
            format!("describe {}/{}", CONTROL_PLANE.plural, plane.metadata.name)
        }
        (_, Some(cluster)) => format!("describe {}/{}", CLUSTER.crd_name(), cluster.metadata.name),
        (_, None) => format!("get {}", CLUSTER.crd_name()),
    };
    let level = if reason.is_warning() { Level::Problem } else { Level::Waiting };
    Ok(level.says(message).next(context.kubectl(&command)))
}

async fn read(hub: &Client, kind: &CustomKind, key: Option<Key>) -> Result<Option<Object>, ApiError> {
    match key.zip(hub.discover_in_group(kind.group, kind.kind).await?) {
        Some((key, kind)) => hub.get(&kind, &key).await,
        None => Ok(None),
    }
}
