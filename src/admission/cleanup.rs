//! Admission of CleanupPolicies.
//!
//! A policy acts with hubtender's rights, so its author must have the same ones. Unlike other lookups, an access check
//! that fails denies the request.

use std::sync::Arc;

use futures::{StreamExt, stream};
use tokio::time::timeout;

use super::{
    lookups::{LOOKUP_TIMEOUT, Lookups},
    pools::SPECS,
    review::{Malformed, Request, Verdict},
};
use crate::{
    api::{Kind, cleanup_policy::CleanupPolicySpec, kind::group_of},
    rules::{
        cause::Cause,
        cleanup::{FLEET, Rule, Scopes},
    },
    runtime::{
        ApiError, Client,
        access::{Right, User},
    },
};

const CONCURRENT_CALLS: usize = 16;

/// A kind that the policy names, and the verb that its author needs on that kind.
struct NamedKind {
    field: String,
    verb: &'static str,
    group: String,
    found: Result<Kind, ApiError>,
}

pub async fn validate(lookups: Arc<Lookups>, request: Request) -> Result<Verdict, Malformed> {
    let policy = request.new_state::<CleanupPolicySpec>()?;
    let hub = &lookups.hub;
    let spec = policy.spec;
    let user = request.user()?;
    let owner = discover(hub, "spec.owner".into(), "list", &spec.owner.api_version, &spec.owner.kind);
    let targets = spec.targets.iter().enumerate();
    let targets = targets
        .map(|(at, it)| discover(hub, format!("spec.targets[{at}]"), "patch", &it.api_version, &it.kind))
        .collect();
    let (owner, targets) = tokio::join!(owner, run_bounded(targets));

    let scope = |named: &NamedKind| named.found.as_ref().ok().map(|kind| kind.namespaced);
    let scopes = Scopes { owner: scope(&owner), targets: targets.iter().map(scope).collect() };
    let compiled = SPECS.try_run(move || Rule::compile(&spec, &scopes)).await.ok();
    let compiled = compiled.unwrap_or_else(|| Err(vec![Cause::new("spec", "could not be checked; try again")]));
    let namespace = compiled.as_ref().ok().and_then(Rule::fixed_namespace).map(str::to_owned);
    let mut verdict = match compiled {
        Ok(rule) => Verdict { warnings: rule.warnings(), ..Verdict::default() },
        Err(causes) => causes.into(),
    };
    let needs = || [(&owner, None)].into_iter().chain(targets.iter().map(|target| (target, namespace.as_deref())));
    let checks: Vec<_> = needs().map(|(named, namespace)| check_right(hub, &user, named, namespace)).collect();
    verdict.causes.extend(run_bounded(checks).await.into_iter().flatten());
    for (named, _) in needs() {
        if let Err(error) = &named.found {
            verdict.warnings.push(format!("{}: the policy does nothing for now, because {error}", named.field));
        }
    }
    if policy.metadata.name == FLEET && request.old_object.is_null() {
        verdict.warnings.push("metadata.name: a policy named fleet replaces the built-in Fleet cleanup".into());
    }
    Ok(verdict)
}

async fn discover(hub: &Client, field: String, verb: &'static str, api_version: &str, kind: &str) -> NamedKind {
    NamedKind {
        field,
        verb,
        group: group_of(api_version).into(),
        found: with_timeout(hub.discover(api_version, kind)).await,
    }
}

async fn check_right(hub: &Client, author: &User, named: &NamedKind, namespace: Option<&str>) -> Option<Cause> {
    let (right, note) = match &named.found {
        Ok(kind) => (Right::new(named.verb, kind, namespace), String::new()),
        // Its plural and scope are unknown, so only a right to the whole group is sure to cover it.
        Err(error) => {
            let group = named.group.clone();
            let resource = "*".into();
            let right = Right { verb: named.verb, group, resource, namespace: None, name: None };
            (right, format!(" (the whole group is needed because {error})"))
        }
    };
    let message = match with_timeout(hub.missing_rights(Some(author), vec![right.clone()])).await {
        Ok(missing) if missing.is_empty() => return None,
        Ok(_) => {
            let reach = if right.namespace.is_none() { " across the hub" } else { "" };
            format!("{} may not {right}{reach}{note}; a policy's author needs {}", author.username, right.rule())
        }
        Err(error) => format!("cannot check that {} may {right}: {error}; try again", author.username),
    };
    Some(Cause::new(&named.field, message))
}

async fn run_bounded<F: Future>(calls: Vec<F>) -> Vec<F::Output> {
    stream::iter(calls).buffered(CONCURRENT_CALLS).collect().await
}

async fn with_timeout<T>(call: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
    timeout(LOOKUP_TIMEOUT, call).await.unwrap_or(Err(ApiError::Timeout(LOOKUP_TIMEOUT.as_secs())))
}
