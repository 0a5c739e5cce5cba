//! Admission of ClusterResourceSetBindings: labels each with its Cluster's UID, and keeps `spec.clusterName` immutable.

use std::sync::Arc;

use super::{
    lookups::Lookups,
    review::{Malformed, Request, Verdict},
};
use crate::{
    api::{Key, capi::BindingSpec, marks},
    rules::{cause::Cause, patch::Additions},
};

pub async fn mutate(lookups: Arc<Lookups>, request: Request) -> Result<Verdict, Malformed> {
    let Ok(binding) = request.new_state::<BindingSpec>() else { return Ok(Verdict::default()) };
    let name = if binding.spec.cluster_name.is_empty() { binding.metadata.name } else { binding.spec.cluster_name };
    let mut additions = Additions::to(request.object);
    if let Some(cluster) = lookups.cluster(&Key::new(binding.metadata.namespace, name)).await {
        additions.set(&["metadata", "labels", marks::PARENT_UID], cluster.metadata.uid.as_str().into());
    }
    Ok(additions.into())
}

pub async fn validate(_: Arc<Lookups>, request: Request) -> Result<Verdict, Malformed> {
    let new = request.new_state::<BindingSpec>()?.spec.cluster_name;
    let old = request.old_state::<BindingSpec>()?.map(|old| old.spec.cluster_name).unwrap_or_default();
    if old.is_empty() || old == new {
        return Ok(Verdict::default());
    }
    Ok(vec![Cause::new("spec.clusterName", format!("field is immutable; keep {old:?}"))].into())
}
