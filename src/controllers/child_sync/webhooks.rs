//! Publishes the webhook entries for the parents and children that are on the hub.

use std::{sync::Arc, time::Duration};

use crate::{
    api::{Kind, child_sync::Location},
    controllers::context::Context,
    registration::{Entry, child_sync as entries},
    rules::child_sync::active_spec,
    runtime::{ApiError, Backoff, Outcome, Queue, Runner, Watch},
};

/// Discovery lags behind a new CRD, so a kind that is not found is asked for again.
const RUNNER: Runner = Runner {
    backoff: Backoff { first: Duration::from_millis(250), cap: Duration::from_mins(10) },
    ..Runner::new("child-sync/entries")
};

pub fn publish(context: &Context, entries: Vec<Entry>) {
    let entries = Some(entries);
    context.named_kind_entries.send_if_modified(|present| std::mem::replace(present, entries.clone()) != entries);
}

pub async fn run(context: &Arc<Context>, syncs: &Watch) {
    let queue = Queue::default();
    let for_syncs = queue.clone();
    let for_crds = queue.clone();
    let _subscriptions = [
        syncs.on_change(move |_| for_syncs.add("all")),
        context.catalog.on_change(move || for_crds.add_after("all", RUNNER.backoff.first)),
    ];
    queue.add("all");
    let task = |_| {
        let context = context.clone();
        let syncs = syncs.clone();
        async move { reconcile(&context, &syncs).await }
    };
    RUNNER.run(&queue, task).await;
}

async fn reconcile(context: &Context, syncs: &Watch) -> Result<Outcome, ApiError> {
    let mut all = Vec::new();
    let mut outcome = Outcome::Done;
    for sync in syncs.all() {
        let Some(spec) = active_spec(&sync).filter(|spec| spec.parent.location == Location::Hub) else { continue };
        let name = &sync.metadata.name;
        // One entry that the API server refuses would fail the whole webhook configuration.
        if !entries::can_be_registered(name, &spec) {
            continue;
        }
        match discover(context, &spec.parent.api_version, &spec.parent.kind).await {
            Some(kind) => all.push(entries::parents(name, &spec, &kind)),
            None => outcome = Outcome::Retry,
        }
        if spec.child_location() == Location::Hub {
            match discover(context, spec.child.api_version(), spec.child.kind()).await {
                Some(kind) => all.push(entries::children(name, &kind)),
                None => outcome = Outcome::Retry,
            }
        }
    }
    publish(context, all);
    Ok(outcome)
}

/// The error is dropped, because the ChildSync's worker meets it too and reports it in the status.
async fn discover(context: &Context, api_version: &str, kind: &str) -> Option<Kind> {
    context.hub.discover(api_version, kind).await.ok()
}
