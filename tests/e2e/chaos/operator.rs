//! The users of Deliveries, who read a status before they approve or roll back.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::{Value, json};
use testbed::{ApiError, Objects, retry};

use super::approvals::Approvals;
use super::environment::Environment;
use super::live::{LiveObjects, report, revision_id, unpacked};
use super::model::{Cascade, FLEET, Feature, HUB, Id, Intent, MEMBERS, OURS, Request, VOLUMES, Write, edition_mark};
use super::users::is_absence;

const APPROVE_PRUNE: &str = "hubtender.dev/approve-prune";
const APPROVE_STAGE: &str = "hubtender.dev/approve-stage";
const ROLLBACK: &str = "hubtender.dev/rollback";

/// A member that has a revision which a restored hub does not know. Nothing of the Delivery may be written there.
pub struct Ahead {
    pub cluster: usize,
    pub delivery: String,
    pub from: Timestamp,
    /// When the users brought the Delivery up to date, or deleted it.
    pub until: Option<Timestamp>,
}

#[derive(Default)]
pub struct Operator {
    pub approvals: Approvals,
    /// The clusters when the last round had converged.
    pub settled: LiveObjects,
    pub ahead: Vec<Ahead>,
    /// By Delivery: each value of `approve-prune` that a GitOps tool would put back.
    pub in_git: BTreeMap<String, BTreeSet<String>>,
    /// How often each feature has had its effect.
    pub shown: BTreeMap<Feature, usize>,
    /// The Deliveries that were brought up to date in this round.
    caught_up: BTreeSet<String>,
}

impl Operator {
    pub fn show(&mut self, feature: Feature) {
        *self.shown.entry(feature).or_default() += 1;
    }

    pub fn submit(&mut self, env: &Environment, write: &Write) {
        let Write::Ask(name, request) = write else { return env.submit(write) };
        env.note(format_args!("{request:?} for {name}"));
        retry(&format!("this is accepted: {request:?} for {name}"), || {
            match deliveries(env).get(name).and_then(|delivery| self.send(env, &delivery, *request)) {
                Err(error) if error.code == 404 && is_absence(&error.message) => Ok(()),
                result => result,
            }
        });
    }

    fn send(&mut self, env: &Environment, delivery: &Value, request: Request) -> Result<(), ApiError> {
        let name = text(&delivery["metadata"]["name"]);
        let revision = text(&delivery["status"]["revision"]);
        match request {
            Request::Delete(cascade) => self.delete(env, delivery, cascade),
            Request::ApproveHeld => self.approve_held(env, delivery),
            _ if revision.is_empty() => Ok(()),
            Request::ApproveRevision => {
                self.approvals.give_by_revision(name, revision);
                self.in_git.entry(name.into()).or_default().insert(revision.into());
                approve(env, delivery, &[revision.into()]).map(drop)
            }
            Request::RepeatApprovals => {
                let all: Vec<_> = self.in_git.get(name).into_iter().flatten().cloned().collect();
                approve(env, delivery, &all)
                    .map(|is_new| is_new.then(|| self.show(Feature::RepeatedApproval)))
                    .map(drop)
            }
            Request::ApproveStage => approve_stage(env, delivery, "prod"),
            Request::RollBack => self.roll_back(env, delivery),
        }
    }

    fn delete(&mut self, env: &Environment, delivery: &Value, cascade: Cascade) -> Result<(), ApiError> {
        let name = text(&delivery["metadata"]["name"]);
        self.approvals.renew_by_revision(name);
        self.release_members_ahead(name);
        // A plain delete ignores a finalizer that arrives meanwhile, which no controller can help.
        let version = &delivery["metadata"]["resourceVersion"];
        let options =
            json!({"propagationPolicy": format!("{cascade:?}"), "preconditions": {"resourceVersion": version}});
        env.plane(HUB).api().request("DELETE", &deliveries(env).path(name)?, Some(&options)).map(drop)
    }

    /// Approves whatever is held. Whether it should have been held at all shows in the deletes that follow.
    fn approve_held(&mut self, env: &Environment, delivery: &Value) -> Result<(), ApiError> {
        let name = text(&delivery["metadata"]["name"]);
        let mut values = Vec::new();
        for held in delivery["status"]["held"].as_array().into_iter().flatten() {
            let approval = text(&held["approval"]);
            if !listed(delivery, APPROVE_PRUNE).contains(&approval) {
                env.note(format_args!("{name} holds {held}"));
                self.approvals.give_by_digest(name, held);
                values.push(approval.to_owned());
            }
        }
        self.in_git.entry(name.into()).or_default().extend(values.clone());
        approve(env, delivery, &values).map(drop)
    }

    /// If status is behind the source, the rollback lapses, and is asked for again while the round converges.
    fn roll_back(&self, env: &Environment, delivery: &Value) -> Result<(), ApiError> {
        let settled = &self.settled[&Id::on_hub("deliveries", text(&delivery["metadata"]["name"]))];
        let (from, to) = (text(&delivery["status"]["sourceRevision"]), text(&settled["status"]["revision"]));
        if from == to { Ok(()) } else { annotate(env, delivery, ROLLBACK, &format!("{from}/{to}")).map(drop) }
    }

    fn release_members_ahead(&mut self, delivery: &str) {
        for ahead in self.ahead.iter_mut().filter(|it| it.delivery == delivery) {
            ahead.until.get_or_insert_with(Timestamp::now);
        }
    }

    /// Does what the statuses ask of a person while a round converges. Returns what is still to come.
    pub fn attend(&mut self, env: &Environment, objects: &LiveObjects, intents: &[Intent]) -> Vec<String> {
        // The members have no controller to take the protection off an unused volume.
        for (id, volume) in objects.iter().filter(|(id, _)| id.resource == VOLUMES) {
            if volume["metadata"]["deletionTimestamp"].is_string() {
                let patch = json!({"metadata": {"finalizers": null, "uid": volume["metadata"]["uid"]}});
                _ = env.plane(id.cluster).api().objects("v1", "PersistentVolume").patch(&id.name, &patch);
            }
        }
        let attend = |intent: &Intent| {
            let delivery = objects.get(&Id::on_hub("deliveries", &intent.name))?;
            let pending = self.attend_to(env, objects, delivery, intent).unwrap_or(Some("a write failed"))?;
            Some(format!("{}: {pending}: {delivery}", intent.name))
        };
        intents.iter().filter_map(attend).collect()
    }

    fn attend_to(
        &mut self,
        env: &Environment,
        objects: &LiveObjects,
        delivery: &Value,
        intent: &Intent,
    ) -> Result<Option<&'static str>, ApiError> {
        let (name, status) = (&intent.name, &delivery["status"]);
        if !intent.catch_up.is_empty() && !self.caught_up.contains(name) {
            return Ok(Some(self.catch_up(env, objects, intent)));
        }
        self.approve_held(env, delivery)?;
        self.confirm_withdrawal(env, delivery)?;
        // An approval ends with its round, so the round lasts until it has been used.
        if status["held"].as_array().is_some_and(|held| !held.is_empty()) {
            return Ok(Some("its deletes are held"));
        }
        let Some(edition) = intent.edition else { return Ok(None) };
        let source = objects.get(&revision_id(name, text(&status["sourceRevision"])));
        if status["observedGeneration"] != delivery["metadata"]["generation"]
            || !source.is_some_and(|revision| unpacked(revision, "chunk").contains(&edition_mark(edition)))
        {
            return Ok(Some("its status is behind its spec or its source"));
        }
        if intent.rolls_back != (status["revision"] != status["sourceRevision"]) {
            if intent.rolls_back {
                self.roll_back(env, delivery)?;
            }
            return Ok(Some("it has the wrong revision"));
        }
        if intent.approves_stage {
            approve_stage(env, delivery, "prod")?;
        }
        Ok(None)
    }

    /// After a crash, the hub may have no record of a member that it has written to.
    fn confirm_withdrawal(&mut self, env: &Environment, delivery: &Value) -> Result<(), ApiError> {
        if !delivery["status"]["problems"].to_string().contains("no record of selecting it") {
            return Ok(());
        }
        self.approvals.renew_by_revision(text(&delivery["metadata"]["name"]));
        approve_stage(env, delivery, "restored")
    }

    /// Brings a Delivery from an older backup up to date, once each member that is ahead of it has said so.
    fn catch_up(&mut self, env: &Environment, objects: &LiveObjects, intent: &Intent) -> &'static str {
        let ahead: Vec<_> = self.ahead.iter().filter(|it| it.delivery == intent.name).map(|it| it.cluster).collect();
        if ahead.iter().any(|&cluster| report(objects, cluster, &intent.name)["reason"] != "AheadOfHub") {
            return "a member that is ahead of the hub has not said so";
        }
        ahead.iter().for_each(|_| self.show(Feature::AheadOfHub));
        self.release_members_ahead(&intent.name);
        intent.catch_up.iter().for_each(|write| env.submit(write));
        self.caught_up.insert(intent.name.clone());
        "it has just been brought up to date"
    }

    /// Ends a round that has converged on `objects`.
    pub fn settle(&mut self, objects: LiveObjects) {
        self.approvals.settle(|delivery, revision| {
            objects.get(&Id::on_hub("deliveries", delivery)).filter(|it| it["status"]["revision"] == revision)?;
            let lags = |cluster: &usize| {
                report(&objects, *cluster, delivery)["revision"].as_str().is_some_and(|it| it != revision)
            };
            Some(MEMBERS.into_iter().filter(lags).collect())
        });
        self.in_git.retain(|delivery, _| objects.contains_key(&Id::on_hub("deliveries", delivery)));
        self.ahead.clear();
        self.caught_up.clear();
        self.settled = objects;
    }
}

pub fn deliveries(env: &Environment) -> Objects {
    env.plane(HUB).api().objects(OURS, "Delivery").within(FLEET)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn listed<'a>(delivery: &'a Value, annotation: &str) -> Vec<&'a str> {
    text(&delivery["metadata"]["annotations"][annotation]).split_terminator(',').collect()
}

/// Adds `values` to `approve-prune`, and returns whether any was missing.
fn approve(env: &Environment, delivery: &Value, values: &[String]) -> Result<bool, ApiError> {
    let present = listed(delivery, APPROVE_PRUNE);
    let missing = values.iter().map(String::as_str).filter(|value| !present.contains(value));
    annotate(env, delivery, APPROVE_PRUNE, &present.iter().copied().chain(missing).collect::<Vec<_>>().join(","))
}

/// Adds a stage to those that are approved for the current revision.
fn approve_stage(env: &Environment, delivery: &Value, stage: &str) -> Result<(), ApiError> {
    let revision = text(&delivery["status"]["revision"]);
    let present = text(&delivery["metadata"]["annotations"][APPROVE_STAGE]).strip_prefix(&format!("{revision}/"));
    let stages: BTreeSet<_> = present.unwrap_or_default().split_terminator(',').chain([stage]).collect();
    annotate(env, delivery, APPROVE_STAGE, &format!("{revision}/{}", Vec::from_iter(stages).join(","))).map(drop)
}

/// Returns whether that changes anything.
fn annotate(env: &Environment, delivery: &Value, key: &str, value: &str) -> Result<bool, ApiError> {
    if text(&delivery["metadata"]["annotations"][key]) == value {
        return Ok(false);
    }
    let name = text(&delivery["metadata"]["name"]);
    env.note(format_args!("annotate {name} with {key}={value}"));
    deliveries(env).patch(name, &json!({"metadata": {"annotations": {key: value}}})).map(|_| true)
}
