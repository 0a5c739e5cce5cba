//! Admission of the ClusterResourceSets that hubtender manages. Other sets are allowed unchanged.

use std::sync::Arc;

use futures::{StreamExt, stream};
use tokio::time::{Instant, timeout_at};

use super::{
    lookups::{LOOKUP_TIMEOUT, Lookups, SOURCE_FETCHES},
    review::{Malformed, Request, Verdict},
    sources::{Findings, examine},
};
use crate::{
    api::{
        capi::{self, ResourceSetSpec, SourceRef},
        marks,
    },
    rules::{
        cause::Cause,
        patch::Additions,
        resource_set::{check_selector, check_update, missing_marks},
    },
    sources::{LoadError, fetch},
};

const CONCURRENT_SOURCES: usize = 4;

pub async fn mutate(lookups: Arc<Lookups>, request: Request) -> Result<Verdict, Malformed> {
    // The API server checks the schema after mutation, and describes a malformed spec better than this handler could.
    let Ok(set) = request.new_state::<ResourceSetSpec>() else { return Ok(Verdict::default()) };
    if !lookups.settings.set_scope().manages(&set.metadata) {
        return Ok(Verdict::default());
    }
    let missing = missing_marks(&set.metadata, &set.spec);
    let mut additions = Additions::to(request.object);
    if missing.finalizer {
        additions.finalizer(capi::RESOURCE_SET_FINALIZER);
    }
    if missing.handover {
        additions.set(&["metadata", "annotations", capi::PAUSED], marks::HANDOVER.into());
    }
    if missing.strategy {
        additions.set(&["spec", "strategy"], "ApplyOnce".into());
    }
    Ok(additions.into())
}

pub async fn validate(lookups: Arc<Lookups>, request: Request) -> Result<Verdict, Malformed> {
    let set = request.new_state::<ResourceSetSpec>()?;
    let old = request.old_state::<ResourceSetSpec>()?;
    let scope = &lookups.settings.set_scope();
    if !scope.manages(&set.metadata) {
        return Ok(Verdict::default());
    }
    let mut verdict = Verdict::from(old.as_ref().map(|old| check_update(&old.spec, &set.spec)).unwrap_or_default());
    if set.metadata.is_deleting() {
        return Ok(verdict);
    }
    // A set that has just opted in is checked as if it were new.
    let accepted = old.filter(|old| scope.manages(&old.metadata)).map(|old| old.spec);
    let selector_faults = check_selector(&set.spec);
    let clusters = lookups.clusters(&set.metadata.namespace).filter(|_| selector_faults.is_empty());
    if clusters
        .is_some_and(|all| !all.iter().any(|cluster| set.spec.cluster_selector.matches(&cluster.metadata.labels)))
    {
        verdict.warnings.push("spec.clusterSelector: matches no Cluster in this namespace yet".into());
    }
    let is_new_selector = accepted.as_ref().is_none_or(|old| old.cluster_selector != set.spec.cluster_selector);
    selector_faults.into_iter().for_each(|cause| verdict.deny_if_new(is_new_selector, cause));

    let deadline = Instant::now() + LOOKUP_TIMEOUT;
    let check = |source| check_source(&lookups, &set.metadata.namespace, source, deadline);
    let findings: Vec<_> =
        stream::iter(set.spec.resources.clone()).map(check).buffered(CONCURRENT_SOURCES).collect().await;
    for (index, (source, findings)) in set.spec.resources.iter().zip(findings).enumerate() {
        let about = |message: String| Cause::new(format!("spec.resources[{index}]"), format!("{source}: {message}"));
        let is_new = accepted.as_ref().is_none_or(|old| !old.resources.contains(source));
        findings.faults.into_iter().for_each(|fault| verdict.deny_if_new(is_new, about(fault)));
        verdict.warnings.extend(findings.warnings.into_iter().map(|warning| about(warning).to_string()));
    }
    Ok(verdict)
}

async fn check_source(lookups: &Lookups, namespace: &str, source: SourceRef, deadline: Instant) -> Findings {
    let warn = |warning: String| Findings { warnings: vec![warning], ..Findings::default() };
    let finding = async {
        let _permit = SOURCE_FETCHES.acquire().await;
        match fetch(&lookups.hub, namespace, &source).await {
            Ok((_, content)) => examine(content).await,
            Err(LoadError::Unusable(error)) => Findings { faults: vec![error.to_string()], ..Findings::default() },
            Err(LoadError::Missing) => warn("it does not exist yet".into()),
            Err(error) => warn(format!("not checked, because {error}")),
        }
    };
    timeout_at(deadline, finding).await.unwrap_or_else(|_| warn("not checked, because it took too long".into()))
}
