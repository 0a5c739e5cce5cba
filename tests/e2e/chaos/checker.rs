//! Compares the clusters and their audit logs with the model.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};
use testbed::{ApiError, User, retry};

use super::environment::Environment;
use super::model::{APPS, CLUSTERS, Expectation, FLEET, HUB, Id, Model, OURS, Write};
use super::secrecy::assert_no_secret;

const LONGEST_BACKOFF: Duration = Duration::from_mins(1);
const POLL_INTERVAL: Duration = Duration::from_millis(500);

type LiveObjects = BTreeMap<Id, Value>;

#[derive(Default)]
pub struct Checker {
    /// What the service may delete, and since when. A name can end in `*`.
    allowed_deletes: BTreeMap<Id, Timestamp>,
    /// By cluster: how many of the service's deletes have been checked.
    pub deletes: [usize; CLUSTERS.len()],
    /// The UID of everything in [`APPS`] when the last round had converged.
    uids: BTreeMap<Id, Value>,
}

impl Checker {
    /// Call it after the model has changed, and before the change is sent to the clusters.
    pub fn allow_deletes(&mut self, model: &mut Model) {
        let now = Timestamp::now();
        for expectation in model.expectations().into_iter().filter(|it| it.may_be_deleted) {
            self.allowed_deletes.entry(expectation.id).or_insert(now);
        }
    }

    /// Waits until every cluster is as the model and `besides` say, and then begins the model's next round.
    pub fn converge(&mut self, env: &Environment, model: &mut Model, besides: Vec<Expectation>) {
        let expected: Vec<_> = model.expectations().into_iter().chain(besides).collect();
        let look = || {
            self.check_deletes(env);
            check_writes(env);
            let objects = list_objects(env).map_err(|error| error.to_string())?;
            approve_withdrawals(env, &objects, &expected);
            let mismatches = mismatches(&objects, &expected);
            if mismatches.is_empty() { Ok(objects) } else { Err(format!("\n{}", mismatches.join("\n"))) }
        };
        let objects = retry_beyond_backoff("everything has converged", look);
        self.check_deletes(env);
        for (id, uid) in
            self.uids.iter().filter(|(id, _)| !self.allowed_deletes.contains_key(id) && !model.has_drifted(id))
        {
            assert_eq!(objects.get(id).map(|live| &live["metadata"]["uid"]), Some(uid), "{id} has not survived");
        }

        // There is no garbage collector, and users clear away in time what was left to them.
        let forgotten = model.settle();
        let is_forgotten = |id: &Id| forgotten.iter().any(|name| id.name.contains(name));
        self.uids.clear();
        for (id, live) in objects {
            if is_forgotten(&id) {
                env.submit(&Write::Delete(id.cluster, live));
            } else if id.namespace == APPS {
                self.uids.insert(id, live["metadata"]["uid"].clone());
            }
        }
        self.allowed_deletes.clear();
        self.allow_deletes(model);
        self.allowed_deletes.values_mut().for_each(|since| *since = Timestamp::MIN);
    }

    /// Every delete that has reached an API server, even one that it refused, must have been asked for by then.
    fn check_deletes(&mut self, env: &Environment) {
        for cluster in 0..CLUSTERS.len() {
            let audit = env.plane(cluster).audit();
            let deletes = audit.matching(|it| it.verb.starts_with("delete") && it.user == User::Hubtender.name());
            for delete in &deletes[self.deletes[cluster]..] {
                let id = Id::new(cluster, &delete.resource, &delete.namespace, &delete.name);
                let family = Id { name: id.name.split_inclusive('.').take(2).chain(["*"]).collect(), ..id.clone() };
                let since = self.allowed_deletes.get(&id).or_else(|| self.allowed_deletes.get(&family));
                let at = delete.received;
                assert!(since.is_some_and(|since| *since <= at), "nobody asked for the delete of {id} at {at}");
            }
            self.deletes[cluster] = deletes.len();
        }
    }
}

/// Waits for the service's longest backoff, and then for the usual timeout.
fn retry_beyond_backoff<T>(what: &str, mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let started = Instant::now();
    while started.elapsed() < LONGEST_BACKOFF {
        match attempt() {
            Ok(value) => return value,
            Err(_) => thread::sleep(POLL_INTERVAL),
        }
    }
    retry(what, attempt)
}

/// Events and statuses are read as they are written, since a later write may cover a leak.
fn check_writes(env: &Environment) {
    for proxy in &env.proxies {
        assert_no_secret("an Event, a status or another write", &proxy.take_written().join("\n"));
    }
}

fn mismatches(objects: &LiveObjects, expected: &[Expectation]) -> Vec<String> {
    let strays = objects.keys().filter(|id| id.namespace == APPS && expected.iter().all(|it| it.id != **id));
    let strays = strays.map(|id| format!("{id} is a duplicate or a stray"));
    expected.iter().filter_map(|it| it.mismatch(objects.get(&it.id))).chain(strays).collect()
}

/// Does what the status asks of a person. A prune that is held for any other reason than a withdrawal stays held.
fn approve_withdrawals(env: &Environment, objects: &LiveObjects, expected: &[Expectation]) {
    for (id, delivery) in objects.iter().filter(|(id, _)| id.resource == "deliveries" && id.namespace == FLEET) {
        let problems = delivery["status"]["problems"].to_string();
        let is_held = problems.contains("PruneHeld");
        let is_approved =
            delivery["metadata"]["annotations"]["hubtender.dev/approve-prune"] == delivery["status"]["revision"];
        let withdraws =
            |it: &Expectation| it.may_be_deleted && it.id.namespace == "kube-system" && it.id.name.ends_with(&id.name);
        if is_held && !is_approved && delivery["spec"]["onWithdraw"] == "Delete" && expected.iter().any(withdraws) {
            env.submit(&Write::Approve(id.name.clone()));
        }
        if problems.contains("no record of selecting it") && expected.iter().any(withdraws) {
            let approval = format!("{}/restored", delivery["status"]["revision"].as_str().unwrap_or_default());
            let patch = json!({"metadata": {"annotations": {"hubtender.dev/approve-stage": approval}}});
            // A failure is tried again with the next poll.
            _ = env.plane(HUB).api().objects(OURS, "Delivery").within(FLEET).patch(&id.name, &patch);
        }
    }
}

fn list_objects(env: &Environment) -> Result<LiveObjects, ApiError> {
    let addons = env.installed.capi.addons();
    let everywhere = [("v1", "ConfigMap", "configmaps"), ("v1", "Secret", "secrets")];
    let on_hub = [
        (addons.as_str(), "ClusterResourceSet", "clusterresourcesets"),
        (addons.as_str(), "ClusterResourceSetBinding", "clusterresourcesetbindings"),
        (OURS, "Delivery", "deliveries"),
        (OURS, "Member", "members"),
        ("cluster.open-cluster-management.io/v1", "ManagedCluster", "managedclusters"),
    ];
    let kinds = (0..CLUSTERS.len()).flat_map(|cluster| everywhere.map(|kind| (cluster, kind)));
    let mut objects = LiveObjects::new();
    for (cluster, (api_version, kind, resource)) in kinds.chain(on_hub.map(|kind| (HUB, kind))) {
        for mut live in env.plane(cluster).api().objects(api_version, kind).list()? {
            let head = json!({"apiVersion": api_version, "kind": kind, "metadata": {"managedFields": null}});
            json_patch::merge(&mut live, &head);
            let text = |field: &str| live["metadata"][field].as_str().unwrap_or_default();
            objects.insert(Id::new(cluster, resource, text("namespace"), text("name")), live);
        }
    }
    Ok(objects)
}
