//! Which cleanup policy will remove which finalizers, and when, according to the controller's own planner.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Namespace;
use serde_json::json;

use super::{context::WhyContext, parents::missing_rights};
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
            Health, Resource, State, ViewReason,
            cleanups::{self, ASSUMED},
        },
        wording::relative,
    },
};

/// What one policy will do for one owner that is being deleted.
pub struct PlannedCleanup {
    policy: String,
    planner: Arc<Planner>,
    pub departure: Departure,
    pub claim: Claim,
    is_wait_assumed: bool,
}

pub fn explain_policy(context: &WhyContext) -> Vec<Finding> {
    let finding = |cleanups::Cleanup { owner, health, deadline, .. }| {
        let level = health.state.level();
        let Some((owner, deadline)) = owner.zip(deadline) else { return level.says(health.text()) };
        let due = format!("{} {} is due at {deadline}", owner.kind, owner.key());
        let message = match health.message {
            Some(message) => format!("{due}: {message}"),
            None => due,
        };
        level
            .says(message)
            .next(context.advice.hubtender(&format!("why {}", owner.target()), owner.namespace.as_deref()))
    };
    let mut findings: Vec<_> = cleanups::of_policy(&context.object).into_iter().map(finding).collect();
    let status: CleanupPolicyStatus = context.object.status().unwrap_or_default();
    findings.extend(missing_rights(&status.missing_permissions));
    if findings.is_empty() {
        findings.push(Level::Fine.says("it is in force, and no owner is leaving"));
    }
    findings
}

/// Every planned cleanup that could concern the object, and a note for each policy that could not be evaluated.
pub async fn planned_cleanups(hub: &Client, context: &WhyContext) -> (Vec<PlannedCleanup>, Vec<Finding>) {
    let mut planned = Vec::new();
    let mut notes = Vec::new();
    let mut planners =
        Vec::from_iter(cleanups::built_in(&context.snapshot).map(|(it, assumed)| (FLEET, Ok(it), assumed)));
    for policy in context.snapshot.all(Resource::Policies).iter().filter(|policy| !policy.metadata.is_deleting()) {
        planners.push((&policy.metadata.name, planner(hub, policy).await, false));
    }
    for (policy, planner, is_wait_assumed) in planners {
        let evaluate = async {
            let planner = Arc::new(planner?);
            let to_planned = |(departure, claim)| PlannedCleanup {
                policy: policy.into(),
                planner: planner.clone(),
                departure,
                claim,
                is_wait_assumed,
            };
            Ok::<Vec<_>, Error>(departures(hub, context, &planner).await?.into_iter().map(to_planned).collect())
        };
        match evaluate.await {
            Ok(found) => planned.extend(found),
            Err(error) => notes.push(Level::Note.says(format!("cleanup policy {policy} was not looked into: {error}"))),
        }
    }
    (planned, notes)
}

/// Any error will do here, since it is only shown in a note and never matched on.
type Error = Box<dyn std::error::Error>;

async fn planner(hub: &Client, policy: &Object) -> Result<Planner, Error> {
    let spec: CleanupPolicySpec = policy.spec()?;
    let owner = hub.discover(&spec.owner.api_version, &spec.owner.kind).await?;
    let mut targets = Vec::new();
    for target in &spec.targets {
        targets.push(hub.discover(&target.api_version, &target.kind).await?);
    }
    Ok(BLOCKING.run(move || Planner::compile(&spec, owner, targets)).await?)
}

async fn departures(hub: &Client, context: &WhyContext, planner: &Planner) -> Result<Vec<(Departure, Claim)>, Error> {
    let subject = &context.object.metadata;
    let here = if context.kind == Kind::of::<Namespace>() { &subject.name } else { &subject.namespace };
    let namespace = async |name: Option<&str>| match name {
        None => Ok(None),
        Some(name) => hub.get::<Object>(&Kind::of::<Namespace>(), &Key::cluster_scoped(name)).await,
    };
    let owners = hub.list(&WatchSpec::all(planner.owner.clone())).await?;
    let mut found = Vec::new();
    for owner in owners.iter().filter(|owner| owner.metadata.is_deleting()) {
        let Ok(claim) = planner.rule.claim(&owner.metadata, &owner.to_value(&planner.owner)) else { continue };
        if owner.metadata.uid == subject.uid
            || claim.namespace.as_deref() == non_empty(here)
            || claim.covers(group_kind(&context.kind), subject)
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

    /// Whether the policy will remove this finalizer from this object.
    pub fn releases(&self, kind: &Kind, object: &Metadata, finalizer: &str) -> bool {
        self.claim.releases(group_kind(kind), object).iter().any(|released| released == finalizer)
            && !self.planner.is_shared(&self.departure.owner, &[], kind, object)
    }

    /// When the policy will remove a finalizer that it [releases](Self::releases), or what blocks it.
    pub fn timing(&self, context: &WhyContext) -> Finding {
        let Self { policy, departure, .. } = self;
        let when = format!("{} ({})", whole_seconds(departure.deadline), relative(departure.deadline, context.now));
        let is_same_cleanup = |cleanup: &&cleanups::Cleanup| {
            let is_owner = |it: &cleanups::Owner| it.key() == departure.owner.key();
            cleanup.policy == *policy && cleanup.owner.as_ref().is_none_or(is_owner)
        };
        let reported = context.fleet.cleanups.iter().find(is_same_cleanup).map(|cleanup| &cleanup.health);
        let blocked = reported.filter(|it| it.state == State::Failed).map(Health::text);
        if let Some(obstacle) = departure.obstacle.as_deref().or(blocked) {
            Level::Problem.says(format!("cleanup policy {policy} is blocked: {obstacle}"))
        } else if self.planner.rule.spec.dry_run {
            let step = context.advice.kubectl(&format!("edit cleanuppolicy/{policy}"), None);
            let dry = format!("cleanup policy {policy} would remove it at {when}, but is a dry run");
            Level::Warning.says(dry).next(format!("clear spec.dryRun: {step}"))
        } else if departure.remaining(context.now).is_some() {
            let caveat = if self.is_wait_assumed { format!(", {ASSUMED}") } else { String::new() };
            Level::Waiting.says(format!("cleanup policy {policy} removes it at {when}{caveat}"))
        } else {
            let messages =
                reported.filter(|it| !it.has_reason(ViewReason::Overdue)).map(|it| Level::Note.says(it.text()));
            let late = Level::Warning.says(format!("cleanup policy {policy} was due to remove it at {when}"));
            late.because(messages).next(format!("if this lasts: {}", context.doctor()))
        }
    }
}
