//! Why a ClusterResourceSet is not applied.

use super::{context::WhyContext, payloads, selectors};
use crate::{
    api::{
        capi::{self, ResourceSetSpec},
        marks,
    },
    rules::resource_set::{check_selector, is_paused},
    runtime::Client,
    sources::{fetch, parse},
    view::{
        finding::{Finding, Level},
        fleet::{Health, PayloadKind, Resource, State, UNREPORTED, ViewReason, sets::is_ours},
    },
};

/// What is wrong with the sources as they are now.
pub async fn check_sources(hub: &Client, context: &WhyContext) -> Vec<Finding> {
    let mut findings = Vec::new();
    for source in &context.object.spec::<ResourceSetSpec>().unwrap_or_default().resources {
        findings.extend(match fetch(hub, &context.object.metadata.namespace, source).await {
            Ok((_, content)) => parse(content.data, source.kind)
                .await
                .objects
                .err()
                .map(|error| payloads::broken_source(context, source, &error)),
            Err(error) => Some(payloads::unloadable_source(context, source, &error)),
        });
    }
    findings
}

/// `findings` are those of [`check_sources`].
pub fn explain(context: &WhyContext, mut findings: Vec<Finding>) -> Vec<Finding> {
    let set = &context.object.metadata;
    let spec: ResourceSetSpec = context.object.spec().unwrap_or_default();
    if set.is_deleting() {
        return is_paused(set).then(|| payloads::paused(context)).into_iter().collect();
    }
    // A source's fault is reported once, and not again for each cluster that it holds up.
    let is_at_fault = |source: &&capi::SourceRef| {
        let about = [" ", ":"].map(|end| format!("source {source}{end}"));
        findings.iter().any(|it| it.level == Level::Problem && about.iter().any(|about| it.message.starts_with(about)))
    };
    let reported: Vec<_> = spec.resources.iter().filter(is_at_fault).map(|source| format!("{source}: ")).collect();
    let is_new = |health: &Health| !reported.iter().any(|source| health.text().starts_with(source));

    findings.extend(is_paused(set).then(|| payloads::paused(context)));
    findings.extend(handover(context));
    let invalid = check_selector(&spec);
    findings.extend(invalid.iter().map(|cause| payloads::invalid_spec(context, cause)));
    if !invalid.is_empty()
        || !context.snapshot.is_known(Resource::Clusters)
        || !context.snapshot.is_known(Resource::Bindings)
    {
        findings.push(Level::Note.says("its clusters were not looked at"));
        return findings;
    }
    if payloads::member_health(context, PayloadKind::Set).next().is_none() {
        let clusters =
            context.snapshot.all(Resource::Clusters).iter().filter(|cluster| !cluster.metadata.is_deleting());
        let candidates = clusters.map(|cluster| (cluster.metadata.name.clone(), cluster.metadata.labels.clone()));
        findings.push(selectors::selector_miss(
            context,
            &spec.cluster_selector,
            capi::CLUSTER.kind,
            candidates.collect(),
        ));
    }
    let member_health = payloads::member_health(context, PayloadKind::Set).filter(|(_, health)| is_new(health));
    findings.extend(payloads::by_reason(context, member_health, |health| next_step(context, health)));
    let overall =
        context.fleet.sets.iter().find(|rollout| rollout.name == context.name()).map(|rollout| &rollout.health);
    if let Some(overall) = overall.filter(|overall| overall.state == State::Failed)
        && findings.iter().all(|finding| finding.level != Level::Problem)
    {
        findings.push(Level::Problem.says(overall.text()));
    }
    findings
}

/// Says if Cluster API serves the set, or if hubtender has yet to take it over.
fn handover(context: &WhyContext) -> Option<Finding> {
    let set = &context.object.metadata;
    if !is_ours(set) {
        let label = context.kubectl(&format!("label clusterresourceset/{} {}=true", set.name, marks::MANAGED));
        return Some(
            Level::Note.says("Cluster API serves this set, not hubtender").next(format!("to hand it over: {label}")),
        );
    }
    (!set.annotations.contains_key(capi::PAUSED)).then(|| Level::Warning.says(UNREPORTED).next(context.doctor()))
}

fn next_step(context: &WhyContext, health: &Health) -> Option<String> {
    match health.reason_as()? {
        ViewReason::NotApplied => {
            Some("mend the source, or what refuses it in the member; it is tried again within a minute".into())
        }
        ViewReason::Paused => {
            Some("clear spec.paused and the annotation cluster.x-k8s.io/paused on the Cluster".into())
        }
        ViewReason::Unseen if is_ours(&context.object.metadata) => Some(format!("if this lasts: {}", context.doctor())),
        _ => None,
    }
}
