//! One Cluster's pass: apply what each matching set still owes it, and record that in its Binding.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Service;
use serde::de::IgnoredAny;

use super::{
    Delivering,
    binding::{self, Record},
    condition::{Failure, Reason},
    interruption,
    plan::{self, Due},
    set::{Set, SourceState},
};
use crate::{
    api::{
        Key, Kind, Metadata, Object, OwnerReference,
        capi::{SourceEntry, cluster_is_paused},
        condition::whole_seconds,
    },
    apply::{self, ApplyError, Desired},
    clusters::{ConnectionState, KubeconfigRef, Link, read_identity},
    rules::hash::sha256_hex,
    runtime::{ApiError, Client, Outcome, listeners::Subscription},
};

/// How soon to look again at a cluster that answers but is not ready for payloads.
const STARTING_RETRY: Duration = Duration::from_secs(2);
const FIELD_MANAGER_LIMIT: usize = 128;
const OBJECTS_NAMED: usize = 3;

/// What is kept for a Cluster while some set matches it.
pub struct Attendance {
    link: Link,
    _subscription: Subscription,
    /// Why the last pass failed, by the set's UID.
    pub failures: HashMap<String, Failure>,
}

/// A set that matches the Cluster, with its sources.
type Matched<'a> = (&'a Set, Vec<SourceState>);

/// What a pass found and did in the member.
#[derive(Default)]
struct Visit {
    /// Set once the member has answered: its identity, if it may be read.
    reached: Option<Option<String>>,
    /// By the set's UID.
    attempts: HashMap<String, Vec<SourceEntry>>,
    failures: HashMap<String, Failure>,
    outcome: Option<Outcome>,
}

pub async fn pass(shared: Arc<Delivering>, key: Key) -> Result<Outcome, ApiError> {
    let cluster =
        shared.clusters.get(&key).filter(|cluster| !cluster.metadata.is_deleting() && !cluster_is_paused(cluster));
    let Some(cluster) = cluster else {
        shared.attended.lock().remove(&key);
        return Ok(Outcome::Done);
    };
    let sets = shared.active_sets(&key.namespace);
    let mut matched = Vec::new();
    for set in sets.iter().filter(|set| set.matches(&cluster.metadata)) {
        matched.push((set, set.load(&shared.sources).await));
    }
    let mut visit = if matched.is_empty() {
        shared.attended.lock().remove(&key);
        Visit::default()
    } else {
        let record = Record::of(shared.bindings.get(&key).as_deref())?;
        visit(&shared, &cluster.metadata, &matched, record).await
    };
    let recorded = record(&shared, &cluster, &visit).await;
    if let Err(error) = &recorded {
        visit.fail_to_record(&matched, error);
    }
    if let Some(attendance) = shared.attended.lock().get_mut(&key) {
        attendance.failures = visit.failures;
    }
    matched.iter().for_each(|(set, _)| shared.report_soon(set.metadata().key()));
    recorded?;
    let has_unread_source = matched.iter().flat_map(|(_, sources)| sources).any(SourceState::is_unread);
    Ok(visit.outcome.unwrap_or(if has_unread_source { Outcome::Retry } else { Outcome::Done }))
}

fn link_to(shared: &Delivering, cluster: &Key) -> Link {
    let attend = || {
        let (link, queue, key) = (
            shared.context.pool.link(&KubeconfigRef::of_cluster(cluster)),
            shared.cluster_queue.clone(),
            cluster.clone(),
        );
        Attendance { _subscription: link.on_change(move || queue.add(key.clone())), link, failures: HashMap::new() }
    };
    shared.attended.lock().entry(cluster.clone()).or_insert_with(attend).link.clone()
}

async fn visit(shared: &Delivering, cluster: &Metadata, matched: &[Matched<'_>], mut record: Record) -> Visit {
    let mut visit = Visit::default();
    let link = link_to(shared, &cluster.key());
    // The link queues this Cluster again when its state changes.
    let reached = match link.state() {
        ConnectionState::Up(reached) => reached,
        ConnectionState::Connecting => return visit,
        ConnectionState::Down(cause) => {
            visit.fail_all(matched, Reason::RemoteClusterClientFailed, cause.to_string());
            return visit;
        }
    };
    let mut identity = reached.identity;
    let has_work = matched.iter().any(|(set, sources)| !plan::due(set, sources, &record).is_empty());
    // A namespace's Bindings can go before its sets and Clusters, which must not be read as "never applied".
    if has_work && record.spec.bindings.is_empty() {
        let (cause, outcome) =
            match shared.namespaces.is_terminating(&shared.context.hub, &cluster.namespace, &shared.bindings).await {
                Ok(is_terminating) => (is_terminating.then(|| "its namespace is being deleted".into()), None),
                Err(error) => (Some(format!("cannot read its namespace: {error}")), Some(Outcome::Retry)),
            };
        if let Some(cause) = cause {
            visit.fail_all(matched, Reason::WaitingForCluster, cause);
            return Visit { outcome, ..visit };
        }
    }
    if has_work || record.predates(cluster) || record.is_of_another_cluster(identity.as_deref()) {
        match confirm_ready(&reached.client).await {
            Ok(live) if live == identity => {}
            Ok(live) => {
                link.request_probe();
                identity = live;
            }
            Err(cause) => {
                link.request_probe();
                visit.fail_all(matched, Reason::RemoteClusterClientFailed, cause.to_string());
                return Visit { outcome: Some(Outcome::After(STARTING_RETRY)), ..visit };
            }
        }
    }
    record.describe(cluster, identity.as_deref());
    if let Err(error) = reopen_changed(shared, &cluster.key(), matched, &record).await {
        tracing::warn!(cluster = %cluster.key(), %error, "cannot write the Binding before a change; retrying");
        visit.fail_to_record(matched, &error);
        return Visit { outcome: Some(Outcome::Retry), ..visit };
    }
    visit.reached = Some(identity);
    let hub_name = &shared.context.settings.hub_name;
    let applying = matched.iter().map(|matched| {
        let interrupted = interruption::wait(shared, matched.0.metadata(), cluster, &link);
        apply_set(&reached.client, hub_name, matched, &record, interrupted)
    });
    for ((set, _), (attempts, failure)) in matched.iter().zip(join_all(applying).await) {
        visit.attempts.insert(set.metadata().uid.clone(), attempts);
        if let Some((message, error)) = failure {
            tracing::warn!(set = %set.metadata().key(), cluster = cluster.name, cause = message, "apply failed; retrying");
            if matches!(error, ApplyError::Api(error) if error.suggests_outage()) {
                link.request_probe();
            }
            visit.failures.insert(set.metadata().uid.clone(), Failure { reason: Reason::ApplyFailed, message });
            visit.outcome = Some(Outcome::Retry);
        }
    }
    visit
}

/// Comes before the apply, whose record may be lost: a source that is then changed back must not pass for applied.
async fn reopen_changed(shared: &Delivering, key: &Key, all: &[Matched<'_>], seen: &Record) -> Result<(), ApiError> {
    let edit = |record: &mut Record| {
        for (set, sources) in all {
            plan::replacing(set, sources, seen).for_each(|source| record.reopen(&set.metadata().name, source));
        }
    };
    binding::update(&shared.context.hub, &shared.bindings, key, shared.bindings.get(key), edit).await
}

impl Visit {
    fn fail_to_record(&mut self, matched: &[Matched<'_>], error: &ApiError) {
        self.fail_all(matched, Reason::ApplyFailed, format!("cannot write its ClusterResourceSetBinding: {error}"));
    }

    fn fail_all(&mut self, matched: &[Matched<'_>], reason: Reason, message: String) {
        let failure = Failure { reason, message };
        self.failures.extend(matched.iter().map(|(set, _)| (set.metadata().uid.clone(), failure.clone())));
    }
}

#[derive(Debug, thiserror::Error)]
enum NotReady {
    #[error("waiting for Service default/kubernetes, whose IP a Service in a payload could take")]
    NoService,
    #[error("the API server is not ready: {0}")]
    Server(#[from] ApiError),
}

/// Checks that the member can take payloads, and returns its identity as of now.
async fn confirm_ready(client: &Client) -> Result<Option<String>, NotReady> {
    let (kind, key) = (Kind::of::<Service>(), Key::new("default", "kubernetes"));
    let (identity, service) = tokio::join!(read_identity(client), client.get::<IgnoredAny>(&kind, &key));
    match service {
        Ok(None) => Err(NotReady::NoService),
        Err(error) if error.code() != Some(403) => Err(error.into()),
        _ => Ok(identity?),
    }
}

/// Applies a set's due sources as one ordered list. Returns their entries, and the failures in words with the first one.
async fn apply_set(
    client: &Client,
    hub_name: &str,
    (set, sources): &Matched<'_>,
    record: &Record,
    interrupted: impl Future<Output = ()>,
) -> (Vec<SourceEntry>, Option<(String, ApplyError)>) {
    let due = plan::due(set, sources, record);
    let (origins, objects): (Vec<&Due>, Vec<&Desired>) =
        due.iter().flat_map(|due| due.objects.unwrap_or_default().iter().map(move |object| (due, object))).unzip();
    let client = client.with_field_manager(&field_manager(hub_name, &set.metadata().name));
    let applying = apply::apply_all(&client, &objects, set.mode(), record.past(set.metadata()));
    let (is_finished, results) = tokio::select! {
        biased;
        () = interrupted, if !objects.is_empty() => (false, Vec::new()),
        results = applying => (true, results),
    };
    let failed: Vec<_> =
        results.into_iter().enumerate().filter_map(|(index, result)| Some((index, result.err()?))).collect();

    let entry = |due: &Due| SourceEntry {
        source: due.source.clone(),
        applied: is_finished
            && due.objects.is_some()
            && failed.iter().all(|(index, _)| origins[*index].source != due.source),
        hash: due.objects.map(|_| due.hash.to_owned()),
        last_applied_time: Some(whole_seconds(Timestamp::now())),
    };
    let describe = |(index, error): &(usize, _)| format!("{}: {}: {error}", origins[*index].source, objects[*index]);
    let mut causes: Vec<_> = failed.iter().take(OBJECTS_NAMED).map(describe).collect();
    if failed.len() > OBJECTS_NAMED {
        causes.push(format!("and {} more", failed.len() - OBJECTS_NAMED));
    }
    (due.iter().map(entry).collect(), failed.first().map(|(_, error)| (causes.join("; "), error.clone())))
}

/// One for each set, so that two sets can each own part of an object. This name is a stored format.
pub fn field_manager(hub_name: &str, set_name: &str) -> String {
    let name = format!("hubtender/{hub_name}/set/{set_name}");
    if name.len() <= FIELD_MANAGER_LIMIT {
        return name;
    }
    format!("hubtender/{hub_name}/set/{}", &sha256_hex([set_name])[..32])
}

async fn record(shared: &Delivering, cluster: &Object, visit: &Visit) -> Result<(), ApiError> {
    // Sets are read again under this guard, so that a set whose cleanup has begun gets no new entry.
    let _writing = shared.binding_writes.read().await;
    let key = cluster.key();
    let is_same = |now: Arc<Object>| now.metadata.uid == cluster.metadata.uid && !now.metadata.is_deleting();
    if !shared.clusters.get(&key).is_some_and(is_same) {
        return Ok(());
    }
    let sets = shared.active_sets(&key.namespace);
    let edit = |record: &mut Record| {
        let attempted = || sets.iter().filter_map(|set| Some((set, visit.attempts.get(&set.metadata().uid)?)));
        if let Some(identity) = visit.reached.as_ref().filter(|_| attempted().next().is_some()) {
            record.describe(&cluster.metadata, identity.as_deref());
        }
        for (set, attempts) in attempted() {
            record.enter(set.metadata(), OwnerReference::plain(shared.sets.kind(), set.metadata()), attempts);
        }
        sets.iter().for_each(|set| record.keep_listed(set.metadata(), &set.spec.resources));
    };
    binding::update(&shared.context.hub, &shared.bindings, &key, shared.bindings.get(&key), edit).await
}
