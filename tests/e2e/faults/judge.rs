//! Holds the clusters and their audit logs against the model.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};
use testbed::{ApiError, User, retry};

use super::model::{APPS, Expectation, FLEET, HUB, Id, Model, OURS, SITES, Write};
use super::secrecy::assert_unseen;
use super::stage::Stage;

const LONGEST_BACKOFF: Duration = Duration::from_mins(1);
const BETWEEN_SURVEYS: Duration = Duration::from_millis(500);

type Survey = BTreeMap<Id, Value>;

#[derive(Default)]
pub struct Judge {
    /// What the service may delete, and since when. A name can end in `*`.
    permits: BTreeMap<Id, Timestamp>,
    /// By site: how many of the service's deletes have been judged.
    pub deletes: [usize; SITES.len()],
    /// The UID of everything in [`APPS`] when the last round had converged.
    uids: BTreeMap<Id, Value>,
}

impl Judge {
    /// Call it after the model has changed, and before the clusters hear of that.
    pub fn permit(&mut self, model: &mut Model) {
        let now = Timestamp::now();
        for expectation in model.expectations().into_iter().filter(|it| it.may_go) {
            self.permits.entry(expectation.id).or_insert(now);
        }
    }

    /// Waits until every cluster is as the model and `besides` say, and then begins the model's next round.
    pub fn converge(&mut self, stage: &Stage, model: &mut Model, besides: Vec<Expectation>) {
        let expected: Vec<_> = model.expectations().into_iter().chain(besides).collect();
        let look = || {
            self.check_deletes(stage);
            check_writes(stage);
            let survey = survey(stage).map_err(|error| error.to_string())?;
            approve_withdrawals(stage, &survey, &expected);
            let shortfalls = shortfalls(&survey, &expected);
            if shortfalls.is_empty() { Ok(survey) } else { Err(format!("\n{}", shortfalls.join("\n"))) }
        };
        let survey = retry_beyond_backoff("everything has converged", look);
        self.check_deletes(stage);
        for (id, uid) in self.uids.iter().filter(|(id, _)| !self.permits.contains_key(id) && !model.has_drifted(id)) {
            assert_eq!(survey.get(id).map(|live| &live["metadata"]["uid"]), Some(uid), "{id} has not survived");
        }

        // There is no garbage collector, and users clear away in time what was left to them.
        let forgotten = model.settle();
        let is_forgotten = |id: &Id| forgotten.iter().any(|name| id.name.contains(name));
        self.uids.clear();
        for (id, live) in survey {
            if is_forgotten(&id) {
                stage.ask(&Write::Delete(id.site, live));
            } else if id.namespace == APPS {
                self.uids.insert(id, live["metadata"]["uid"].clone());
            }
        }
        self.permits.clear();
        self.permit(model);
        self.permits.values_mut().for_each(|since| *since = Timestamp::MIN);
    }

    /// Every delete that has reached an API server, even one that it refused, must have been asked for by then.
    fn check_deletes(&mut self, stage: &Stage) {
        for site in 0..SITES.len() {
            let audit = stage.plane(site).audit();
            let deletes = audit.matching(|it| it.verb.starts_with("delete") && it.user == User::Hubtender.name());
            for delete in &deletes[self.deletes[site]..] {
                let id = Id::new(site, &delete.resource, &delete.namespace, &delete.name);
                let family = Id { name: id.name.split_inclusive('.').take(2).chain(["*"]).collect(), ..id.clone() };
                let since = self.permits.get(&id).or_else(|| self.permits.get(&family));
                let at = delete.received;
                assert!(since.is_some_and(|since| *since <= at), "nobody asked for the delete of {id} at {at}");
            }
            self.deletes[site] = deletes.len();
        }
    }
}

/// The usual time for a wait begins only when the service's last retry has had its turn.
fn retry_beyond_backoff<T>(what: &str, mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let started = Instant::now();
    while started.elapsed() < LONGEST_BACKOFF {
        match attempt() {
            Ok(value) => return value,
            Err(_) => thread::sleep(BETWEEN_SURVEYS),
        }
    }
    retry(what, attempt)
}

/// Events and statuses are read as they are written, since a later write may cover a leak.
fn check_writes(stage: &Stage) {
    for saboteur in &stage.saboteurs {
        assert_unseen("an Event, a status or another write", &saboteur.take_written().join("\n"));
    }
}

fn shortfalls(survey: &Survey, expected: &[Expectation]) -> Vec<String> {
    let strays = survey.keys().filter(|id| id.namespace == APPS && expected.iter().all(|it| it.id != **id));
    let strays = strays.map(|id| format!("{id} is a duplicate or a stray"));
    expected.iter().filter_map(|it| it.shortfall(survey.get(&it.id))).chain(strays).collect()
}

/// Does what the status asks of a person. A prune that is held for any other reason than a withdrawal stays held.
fn approve_withdrawals(stage: &Stage, survey: &Survey, expected: &[Expectation]) {
    for (id, delivery) in survey.iter().filter(|(id, _)| id.resource == "deliveries" && id.namespace == FLEET) {
        let problems = delivery["status"]["problems"].to_string();
        let is_held = problems.contains("PruneHeld");
        let is_approved =
            delivery["metadata"]["annotations"]["hubtender.dev/approve-prune"] == delivery["status"]["revision"];
        let withdraws =
            |it: &Expectation| it.may_go && it.id.namespace == "kube-system" && it.id.name.ends_with(&id.name);
        if is_held && !is_approved && delivery["spec"]["onWithdraw"] == "Delete" && expected.iter().any(withdraws) {
            stage.ask(&Write::Approve(id.name.clone()));
        }
        if problems.contains("no record of selecting it") && expected.iter().any(withdraws) {
            let approval = format!("{}/restored", delivery["status"]["revision"].as_str().unwrap_or_default());
            let patch = json!({"metadata": {"annotations": {"hubtender.dev/approve-stage": approval}}});
            // A failure is tried again with the next survey.
            _ = stage.plane(HUB).api().objects(OURS, "Delivery").within(FLEET).patch(&id.name, &patch);
        }
    }
}

fn survey(stage: &Stage) -> Result<Survey, ApiError> {
    let addons = stage.installed.capi.addons();
    let everywhere = [("v1", "ConfigMap", "configmaps"), ("v1", "Secret", "secrets")];
    let on_hub = [
        (addons.as_str(), "ClusterResourceSet", "clusterresourcesets"),
        (addons.as_str(), "ClusterResourceSetBinding", "clusterresourcesetbindings"),
        (OURS, "Delivery", "deliveries"),
        (OURS, "Member", "members"),
        ("cluster.open-cluster-management.io/v1", "ManagedCluster", "managedclusters"),
    ];
    let kinds = (0..SITES.len()).flat_map(|site| everywhere.map(|kind| (site, kind)));
    let mut survey = Survey::new();
    for (site, (api_version, kind, resource)) in kinds.chain(on_hub.map(|kind| (HUB, kind))) {
        for mut live in stage.plane(site).api().objects(api_version, kind).list()? {
            let head = json!({"apiVersion": api_version, "kind": kind, "metadata": {"managedFields": null}});
            json_patch::merge(&mut live, &head);
            let text = |field: &str| live["metadata"][field].as_str().unwrap_or_default();
            survey.insert(Id::new(site, resource, text("namespace"), text("name")), live);
        }
    }
    Ok(survey)
}
