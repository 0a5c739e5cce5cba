//! Why a ClusterResourceSet is not applied.

use super::{Subject, payloads};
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
        fleet::{PayloadKind, Resource, State, Status, UNSEEN, sets::is_ours},
    },
};

/// What is wrong with the sources as they are now.
pub async fn check_sources(hub: &Client, case: &Subject) -> Vec<Finding> {
    let mut findings = Vec::new();
    for source in &case.object.spec::<ResourceSetSpec>().unwrap_or_default().resources {
        findings.extend(match fetch(hub, case.namespace(), source).await {
            Ok((_, content)) => {
                parse(content.data, source.kind).await.objects.err().map(|error| payloads::broken(case, source, &error))
            }
            Err(error) => Some(payloads::unloadable(case, source, &error)),
        });
    }
    findings
}

pub fn explain(case: &Subject, mut findings: Vec<Finding>) -> Vec<Finding> {
    let (set, spec) = (&case.object.metadata, case.object.spec::<ResourceSetSpec>().unwrap_or_default());
    if set.is_deleting() {
        return is_paused(set).then(|| payloads::paused(case)).into_iter().collect();
    }
    // A source's fault is told once, and not again for each cluster that it holds up.
    let is_at_fault = |source: &&capi::SourceRef| {
        let about = [" ", ":"].map(|end| format!("source {source}{end}"));
        findings.iter().any(|it| it.level == Level::Problem && about.iter().any(|about| it.message.starts_with(about)))
    };
    let told: Vec<_> = spec.resources.iter().filter(is_at_fault).map(|source| format!("{source}: ")).collect();
    let is_new = |standing: &Status| !told.iter().any(|source| standing.message.starts_with(source));

    findings.extend(is_paused(set).then(|| payloads::paused(case)));
    findings.extend(stewardship(case));
    let invalid = check_selector(&spec);
    findings.extend(invalid.iter().map(|cause| payloads::invalid(case, cause)));
    if !invalid.is_empty() || !case.seen.knows(Resource::Clusters) || !case.seen.knows(Resource::Bindings) {
        findings.push(Level::Note.says("its clusters were not looked at"));
        return findings;
    }
    if payloads::standings(case, PayloadKind::Set).next().is_none() {
        let clusters = case.seen.all(Resource::Clusters).iter().filter(|cluster| !cluster.metadata.is_deleting());
        let candidates = clusters.map(|cluster| (cluster.metadata.name.clone(), cluster.metadata.labels.clone()));
        findings.push(payloads::selector_miss(case, &spec.cluster_selector, capi::CLUSTER.kind, candidates.collect()));
    }
    let standings = payloads::standings(case, PayloadKind::Set).filter(|(_, cell)| is_new(cell));
    findings.extend(payloads::by_reason(case, standings, |cell| step(case, cell)));
    let own = case.fleet.sets.iter().find(|spread| spread.name == case.name()).map(|spread| &spread.standing);
    if let Some(own) = own.filter(|own| own.state == State::Failed)
        && findings.iter().all(|finding| finding.level != Level::Problem)
    {
        findings.push(Level::Problem.says(&own.message));
    }
    findings
}

fn stewardship(case: &Subject) -> Option<Finding> {
    let set = &case.object.metadata;
    if !is_ours(set) {
        let label = case.kubectl(&format!("label clusterresourceset/{} {}=true", set.name, marks::MANAGED));
        return Some(
            Level::Note.says("Cluster API serves this set, not hubtender").next(format!("to hand it over: {label}")),
        );
    }
    (!set.annotations.contains_key(capi::PAUSED)).then(|| Level::Warning.says(UNSEEN).next(case.doctor()))
}

fn step(case: &Subject, cell: &Status) -> Option<String> {
    match cell.reason.as_str() {
        "NotApplied" => {
            Some("mend the source, or what refuses it in the member; it is tried again within a minute".into())
        }
        "Paused" => Some("clear spec.paused and the annotation cluster.x-k8s.io/paused on the Cluster".into()),
        "Unseen" if is_ours(&case.object.metadata) => Some(format!("if this lasts: {}", case.doctor())),
        _ => None,
    }
}
