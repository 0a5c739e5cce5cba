//! What holds an object that is terminating: its finalizers, and the objects and finalizers behind them.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Namespace;
use serde_json::Value;

use super::{
    Subject,
    cleanup::{PlannedCleanup, prospects},
};
use crate::{
    api::{Kind, Metadata, capi, child_sync, delivery},
    rules::child_sync::marks,
    runtime::{Client, WatchSpec},
    view::{
        finding::{Finding, Level},
        wording::some_of,
    },
};

const CONCURRENCY: usize = 8;
/// The garbage collector's, for a deletion that waits for dependents.
const FOREGROUND: &str = "foregroundDeletion";

pub async fn explain(hub: &Client, case: &Subject) -> Vec<Finding> {
    let (subject, (prospects, mut findings)) = (&case.object.metadata, prospects(hub, case).await);
    for finalizer in &subject.finalizers {
        let held = Level::Waiting.says(format!("it has the finalizer {finalizer}"));
        findings.push(match finalizer.as_str() {
            FOREGROUND => {
                let is_dependent = |it: &Metadata| {
                    it.owner_references.iter().any(|to| to.uid == subject.uid && to.block_owner_deletion == Some(true))
                };
                held.because(contents(hub, case, &prospects, case.namespace(), is_dependent).await)
            }
            _ => held.because([fate(case, &prospects, &case.kind, subject, finalizer)]),
        });
    }
    if case.kind == Kind::of::<Namespace>() {
        findings.extend(contents(hub, case, &prospects, case.name(), |_| true).await);
        findings.extend(namespace_failures(case));
    }
    let owned = || prospects.iter().filter(|prospect| prospect.departure.owner.uid == subject.uid);
    for namespace in
        owned().map(|prospect| prospect.claim.namespace.as_deref().unwrap_or_default()).collect::<BTreeSet<_>>()
    {
        // A namespace that it shares with its neighbours holds much that is not its concern.
        let is_its = |it: &Metadata| {
            let claims = |prospect: &PlannedCleanup| {
                prospect.targets().iter().any(|kind| prospect.claim.covers((kind.group(), &kind.kind), it))
            };
            !it.finalizers.is_empty() && (owned().any(claims) || (it.is_deleting() && !case.kind.namespaced))
        };
        let held = contents(hub, case, &prospects, namespace, is_its).await;
        findings
            .extend((!held.is_empty()).then(|| Level::Note.says(format!("in namespace {namespace}")).because(held)));
    }
    if findings.iter().all(|finding| finding.level >= Level::Fine) {
        findings.push(Level::Waiting.says("no finalizer holds it: it waits for its grace period or its controller"));
    }
    findings
}

/// The `relevant` objects of a namespace, or of the whole hub, grouped by kind and by what holds them.
async fn contents(
    hub: &Client,
    case: &Subject,
    prospects: &[PlannedCleanup],
    namespace: &str,
    relevant: impl Fn(&Metadata) -> bool,
) -> Vec<Finding> {
    let all = match hub.discover_all().await {
        Ok(all) => all,
        Err(error) => return vec![Level::Warning.says(format!("cannot ask the hub for its kinds: {error}"))],
    };
    let mut findings: Vec<_> = all.failed.iter().map(|failure| Level::Warning.says(failure)).collect();
    let kinds = all.kinds.into_iter().filter(|found| found.is_stored && found.kind.plural != "events");
    let kinds = kinds.map(|found| found.kind).filter(|kind| kind.namespaced || namespace.is_empty());
    let list = |kind: Kind| async move {
        (hub.list(&WatchSpec::all(kind.clone()).in_namespace(namespace).metadata_only()).await, kind)
    };
    let (mut lists, mut unread) = (stream::iter(kinds).map(list).buffered(CONCURRENCY), Vec::new());
    while let Some((list, kind)) = lists.next().await {
        match list {
            Ok(objects) => {
                let objects = objects.into_iter().map(|object| object.metadata).filter(&relevant);
                findings.extend(held(case, prospects, &kind, &objects.collect::<Vec<_>>()));
            }
            Err(error) => unread.push((kind.to_string(), error)),
        }
    }
    if let Some((_, first)) = unread.first() {
        let kinds = some_of(&unread.iter().map(|(kind, _)| kind).collect::<Vec<_>>(), case.names_shown);
        findings.push(Level::Warning.says(format!("cannot list {kinds}: {first}")));
    }
    findings
}

fn held(case: &Subject, prospects: &[PlannedCleanup], kind: &Kind, objects: &[Metadata]) -> Vec<Finding> {
    let mut groups = BTreeMap::<_, Vec<&Metadata>>::new();
    for object in objects {
        for finalizer in object.finalizers.iter().map(Some).chain(object.finalizers.is_empty().then_some(None)) {
            let by = finalizer.and_then(|name| prospects.iter().position(|it| it.releases(kind, object, name)));
            groups.entry((finalizer, by)).or_default().push(object);
        }
    }
    let finding = |((finalizer, _), alike): ((Option<&String>, _), Vec<&Metadata>)| {
        let names = some_of(&alike.iter().map(|object| &object.name).collect::<Vec<_>>(), case.names_shown);
        let Some(finalizer) = finalizer else {
            return Level::Note.says(format!("{} {names}: no finalizer, and yet to be deleted", kind.kind));
        };
        let held = Level::Waiting.says(format!("{} {names}: finalizer {finalizer}", kind.kind));
        held.because([fate(case, prospects, kind, alike[0], finalizer)])
    };
    groups.into_iter().map(finding).collect()
}

/// Who will remove a finalizer, and when.
fn fate(case: &Subject, prospects: &[PlannedCleanup], kind: &Kind, object: &Metadata, finalizer: &str) -> Finding {
    let releasing = prospects.iter().filter(|prospect| prospect.releases(kind, object, finalizer));
    if let Some(soonest) = releasing.map(|prospect| prospect.timing(case)).max_by_key(|timing| timing.level) {
        return soonest;
    }
    let target = format!("{kind}/{}", object.name);
    let until = match finalizer {
        capi::RESOURCE_SET_FINALIZER => "the set is out of every Binding",
        delivery::FINALIZER => "it is withdrawn from every member, or spec.abandonAfter has passed",
        child_sync::FINALIZER => "its parents are released",
        _ if finalizer.starts_with(&marks::finalizer("")) => {
            "the child is gone, or the ChildSync's abandonAfter has passed"
        }
        FOREGROUND => "its dependents are gone",
        marks::ORPHAN_FINALIZER => "the garbage collector has let go of its dependents",
        _ => {
            let look = case.advice.kubectl(&format!("describe {target}"), &object.namespace);
            let step = format!("check that controller; if it is gone for good, write a CleanupPolicy: {look}");
            return Level::Problem
                .says("only the controller that added it removes it: no cleanup policy does")
                .next(step);
        }
    };
    let stays = Level::Waiting.says(format!("it stays until {until}"));
    if object.uid == case.object.metadata.uid {
        return stays;
    }
    stays.next(case.advice.hubtender(&format!("why {target}"), &object.namespace))
}

/// What the namespace controller says that it cannot do, as when an aggregated API is down.
fn namespace_failures(case: &Subject) -> Vec<Finding> {
    let status = case.object.status::<Value>().unwrap_or_default();
    let conditions = status["conditions"].as_array().into_iter().flatten();
    let is_failure =
        |it: &&Value| it["status"] == "True" && it["type"].as_str().is_some_and(|it| it.ends_with("Failure"));
    let failure = |it: &Value| {
        let failure = Level::Problem.says(it["message"].as_str().unwrap_or_default());
        let is_discovery = it["type"] == "NamespaceDeletionDiscoveryFailure";
        if is_discovery { failure.next(case.advice.kubectl("get apiservices", "")) } else { failure }
    };
    conditions.filter(is_failure).map(failure).collect()
}
