//! Admission of the ClusterResourceSets that we manage. Others pass untouched.

use std::sync::Arc;

use futures::{StreamExt, stream};
use tokio::time::{Instant, timeout_at};

use super::{
    lookups::{LOOKUP_TIMEOUT, Lookups, SOURCES_IN_HAND},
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
    // Mutation comes before the schema check, which words a malformed spec better than we could.
    let Ok(set) = request.new_state::<ResourceSetSpec>() else { return Ok(Verdict::default()) };
    if !lookups.settings.sets.manages(&set.metadata) {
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
    let (set, old) = (request.new_state::<ResourceSetSpec>()?, request.old_state::<ResourceSetSpec>()?);
    let scope = &lookups.settings.sets;
    if !scope.manages(&set.metadata) {
        return Ok(Verdict::default());
    }
    let mut verdict = Verdict::from(old.as_ref().map(|old| check_update(&old.spec, &set.spec)).unwrap_or_default());
    if set.metadata.is_deleting() {
        return Ok(verdict);
    }
    // A set that opts in is checked as a new one.
    let accepted = old.filter(|old| scope.manages(&old.metadata)).map(|old| old.spec);
    let selector_faults = check_selector(&set.spec);
    let clusters = lookups.clusters(&set.metadata.namespace).filter(|_| selector_faults.is_empty());
    if clusters
        .is_some_and(|all| !all.iter().any(|cluster| set.spec.cluster_selector.matches(&cluster.metadata.labels)))
    {
        verdict.warnings.push("spec.clusterSelector: matches no Cluster in this namespace yet".into());
    }
    let is_new_selector = accepted.as_ref().is_none_or(|old| old.cluster_selector != set.spec.cluster_selector);
    selector_faults.into_iter().for_each(|cause| verdict.fault(is_new_selector, cause));

    let deadline = Instant::now() + LOOKUP_TIMEOUT;
    let look_up = |source| look_up(&lookups, &set.metadata.namespace, source, deadline);
    let findings: Vec<_> =
        stream::iter(set.spec.resources.clone()).map(look_up).buffered(CONCURRENT_SOURCES).collect().await;
    for (index, (source, findings)) in set.spec.resources.iter().zip(findings).enumerate() {
        let about = |message: String| Cause::new(format!("spec.resources[{index}]"), format!("{source}: {message}"));
        let is_new = accepted.as_ref().is_none_or(|old| !old.resources.contains(source));
        findings.faults.into_iter().for_each(|fault| verdict.fault(is_new, about(fault)));
        verdict.warnings.extend(findings.warnings.into_iter().map(|warning| about(warning).to_string()));
    }
    Ok(verdict)
}

async fn look_up(lookups: &Lookups, namespace: &str, source: SourceRef, deadline: Instant) -> Findings {
    let warn = |warning: String| Findings { warnings: vec![warning], ..Findings::default() };
    let finding = async {
        let _in_hand = SOURCES_IN_HAND.acquire().await;
        match fetch(&lookups.hub, namespace, &source).await {
            Ok((_, content)) => examine(content).await,
            Err(LoadError::Unusable(error)) => Findings { faults: vec![error.to_string()], ..Findings::default() },
            Err(LoadError::Missing) => warn("it does not exist yet".into()),
            Err(error) => warn(format!("not checked, because {error}")),
        }
    };
    timeout_at(deadline, finding).await.unwrap_or_else(|_| warn("not checked, because it took too long".into()))
}
