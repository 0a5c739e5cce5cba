//! Which cleanup will act on what, and when, by the controller's own planner.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Namespace;
use serde_json::json;

use super::{Subject, parents::missing_rights};
use crate::{
    api::{
        Key, Kind, Metadata, Object,
        cleanup_policy::{CleanupPolicySpec, CleanupPolicyStatus},
        condition::whole_seconds,
        non_empty,
    },
    rules::cleanup::{Claim, Departure, FLEET, Planner, group_kind},
    runtime::{Client, WatchSpec, blocking::BLOCKING},
    view::{
        finding::{Finding, Level},
        fleet::{
            Resource, State,
            cleanups::{self, ASSUMED},
        },
        wording::relative,
    },
};

/// One policy's intent for one owner that is leaving.
pub struct PlannedCleanup {
    policy: String,
    planner: Arc<Planner>,
    pub departure: Departure,
    pub claim: Claim,
    is_wait_assumed: bool,
}

pub fn explain_policy(case: &Subject) -> Vec<Finding> {
    let finding = |cleanups::Cleanup { owner, standing, deadline, .. }| {
        let finding = |lead: String| {
            let parts = [lead, standing.message.clone()];
            standing.state.level().says(parts.into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join(": "))
        };
        let Some((owner, deadline)) = owner.zip(deadline) else { return finding(String::new()) };
        let step = case.advice.hubtender(&format!("why {}", owner.target()), &owner.namespace);
        finding(format!("{} {} is due at {deadline}", owner.kind, Key::new(owner.namespace, owner.name))).next(step)
    };
    let mut findings: Vec<_> = cleanups::of_policy(&case.object).into_iter().map(finding).collect();
    let status: CleanupPolicyStatus = case.object.status().unwrap_or_default();
    findings.extend(missing_rights(&status.missing_permissions));
    if findings.is_empty() {
        findings.push(Level::Fine.says("it is in force, and no owner is leaving"));
    }
    findings
}

/// Every prospect that could touch the case, and the policies that could not be looked into.
pub async fn prospects(hub: &Client, case: &Subject) -> (Vec<PlannedCleanup>, Vec<Finding>) {
    let (mut prospects, mut gaps) = (Vec::new(), Vec::new());
    let mut planners = Vec::from_iter(cleanups::built_in(&case.seen).map(|(it, assumed)| (FLEET, Ok(it), assumed)));
    for policy in case.seen.all(Resource::Policies).iter().filter(|policy| !policy.metadata.is_deleting()) {
        planners.push((&policy.metadata.name, planner(hub, policy).await, false));
    }
    for (policy, planner, is_wait_assumed) in planners {
        let look = async {
            let planner = Arc::new(planner?);
            let prospect = |(departure, claim)| PlannedCleanup {
                policy: policy.into(),
                planner: planner.clone(),
                departure,
                claim,
                is_wait_assumed,
            };
            Ok::<Vec<_>, Error>(departures(hub, case, &planner).await?.into_iter().map(prospect).collect())
        };
        match look.await {
            Ok(found) => prospects.extend(found),
            Err(error) => gaps.push(Level::Note.says(format!("cleanup policy {policy} was not looked into: {error}"))),
        }
    }
    (prospects, gaps)
}

type Error = Box<dyn std::error::Error>;

async fn planner(hub: &Client, policy: &Object) -> Result<Planner, Error> {
    let spec: CleanupPolicySpec = policy.spec()?;
    let (owner, mut targets) = (hub.discover(&spec.owner.api_version, &spec.owner.kind).await?, Vec::new());
    for target in &spec.targets {
        targets.push(hub.discover(&target.api_version, &target.kind).await?);
    }
    Ok(BLOCKING.run(move || Planner::compile(&spec, owner, targets)).await?)
}

async fn departures(hub: &Client, case: &Subject, planner: &Planner) -> Result<Vec<(Departure, Claim)>, Error> {
    let subject = &case.object.metadata;
    let here = if case.kind == Kind::of::<Namespace>() { &subject.name } else { &subject.namespace };
    let namespace = async |name: Option<&str>| match name {
        None => Ok(None),
        Some(name) => hub.get::<Object>(&Kind::of::<Namespace>(), &Key::cluster_scoped(name)).await,
    };
    let (owners, mut found) = (hub.list(&WatchSpec::all(planner.owner.clone())).await?, Vec::new());
    for owner in owners.iter().filter(|owner| owner.metadata.is_deleting()) {
        let Ok(claim) = planner.rule.claim(&owner.metadata, &owner.to_value(&planner.owner)) else { continue };
        if owner.metadata.uid == subject.uid
            || claim.namespace.as_deref() == non_empty(here)
            || claim.covers(group_kind(&case.kind), subject)
        {
            let namespace = namespace(claim.namespace.as_deref()).await?.map(|it| it.metadata);
            found.extend(planner.departure(Some(&owner.metadata), namespace.as_ref()).map(|it| (it, claim)));
        }
    }
    if planner.rule.owner_named_in(here).is_some_and(|name| owners.iter().all(|owner| owner.metadata.name != name))
        && let Some(departure) =
            planner.departure(None, namespace(non_empty(here)).await?.map(|it| it.metadata).as_ref())
    {
        let claim = planner.rule.claim(&departure.owner, &json!({"metadata": departure.owner}))?;
        found.push((departure, claim));
    }
    Ok(found)
}

impl PlannedCleanup {
    pub fn targets(&self) -> &[Kind] {
        &self.planner.targets
    }

    pub fn releases(&self, kind: &Kind, object: &Metadata, finalizer: &str) -> bool {
        self.claim.releases(group_kind(kind), object).iter().any(|released| released == finalizer)
            && !self.planner.is_shared(&self.departure.owner, &[], kind, object)
    }

    /// When it removes a finalizer that it [releases](Self::releases), or what keeps it from that.
    pub fn timing(&self, case: &Subject) -> Finding {
        let Self { policy, departure, .. } = self;
        let when = format!("{} ({})", whole_seconds(departure.deadline), relative(departure.deadline, case.now));
        let is_about_it = |cleanup: &&cleanups::Cleanup| {
            let is_owner = |it: &cleanups::Owner| Key::new(&it.namespace, &it.name) == departure.owner.key();
            cleanup.policy == *policy && cleanup.owner.as_ref().is_none_or(is_owner)
        };
        let reported = case.fleet.cleanups.iter().find(is_about_it).map(|cleanup| &cleanup.standing);
        let blocked = reported.filter(|it| it.state == State::Failed).map(|it| &it.message);
        if let Some(obstacle) = departure.obstacle.as_ref().or(blocked) {
            Level::Problem.says(format!("cleanup policy {policy} is blocked: {obstacle}"))
        } else if self.planner.rule.spec.dry_run {
            let step = case.advice.kubectl(&format!("edit cleanuppolicy/{policy}"), "");
            let dry = format!("cleanup policy {policy} would remove it at {when}, but is a dry run");
            Level::Warning.says(dry).next(format!("clear spec.dryRun: {step}"))
        } else if departure.remaining(case.now).is_some() {
            let caveat = if self.is_wait_assumed { format!(", {ASSUMED}") } else { String::new() };
            Level::Waiting.says(format!("cleanup policy {policy} removes it at {when}{caveat}"))
        } else {
            let said = reported.filter(|it| it.reason != "Overdue").map(|it| Level::Note.says(&it.message));
            let late = Level::Warning.says(format!("cleanup policy {policy} was due to remove it at {when}"));
            late.because(said).next(format!("if this lasts: {}", case.doctor()))
        }
    }
}
