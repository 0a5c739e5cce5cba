//! The live reads that come before any removal. A read that fails confirms nothing.

use jiff::Timestamp;
use k8s_openapi::{api::core::v1::Namespace, apiextensions_apiserver::pkg::apis::apiextensions::v1 as crd};
use serde::de::IgnoredAny;
use serde_json::json;

use super::{
    Cleanup, off_the_runtime,
    plan::Departure,
    policy::{Active, revision},
};
use crate::{
    api::{Key, Kind, Object, cleanup_policy::CLEANUP_POLICY},
    rules::cleanup::Claim,
    runtime::{ApiError, WatchSpec},
};

/// An owner whose time is up, as the API server has it now.
pub struct Confirmed {
    pub departure: Departure,
    pub claim: Claim,
    /// The claims of the other owners whose time is not up.
    pub neighbours: Vec<Claim>,
}

/// Why a sweep stopped.
#[derive(Debug, thiserror::Error)]
pub enum Stop {
    #[error("the watches are behind the API server")]
    Stale,
    /// Only a change to the policy or the owner can help.
    #[error("{0}")]
    Obstacle(String),
    /// The namespace is another owner's.
    #[error("{0}")]
    Foreign(String),
    #[error("cannot {0}: {1}")]
    Failed(String, ApiError),
    #[error("something puts the finalizers of {0} back, such as a mutating webhook")]
    PutBack(String),
}

fn reading(what: &str) -> impl FnOnce(ApiError) -> Stop {
    move |error| Stop::Failed(format!("read {what}"), error)
}

pub async fn confirm(cleanup: &Cleanup, active: &Active, key: &Key) -> Result<Confirmed, Stop> {
    let (hub, planner) = (&cleanup.context.hub, &active.planner);
    let policy = live_policy(cleanup, &active.name).await.map_err(reading("the policy"))?;
    if revision(policy.as_ref().map(|policy| &policy.metadata)) != revision(active.source.as_ref()) {
        return Err(Stop::Stale);
    }
    let owner = hub.get::<Object>(&planner.owner, key).await.map_err(reading("the owner"))?;
    let namespace = async |name: &str| match name {
        "" => Ok(None),
        name => {
            let namespace = hub.get::<Object>(&Kind::of::<Namespace>(), &Key::cluster_scoped(name)).await;
            Ok::<_, Stop>(namespace.map_err(reading("the namespace"))?.map(|namespace| namespace.metadata))
        }
    };
    let claim = async |metadata, whole| {
        let planner = planner.clone();
        let claim = off_the_runtime(move || planner.rule.claim(&metadata, &whole)).await;
        claim.map_err(|cause| Stop::Obstacle(cause.to_string()))
    };
    let (departure, claim) = if let Some(owner) = owner {
        let claim = claim(owner.metadata.clone(), owner.to_value(&planner.owner)).await?;
        let namespace = namespace(&claim.namespace).await?;
        (planner.departure(Some(&owner.metadata), namespace.as_ref()).ok_or(Stop::Stale)?, claim)
    } else {
        let namespace = namespace(&planner.rule.namespace_named_after(&key.name).unwrap_or_default()).await?;
        let departure = planner.departure(None, namespace.as_ref()).ok_or(Stop::Stale)?;
        let claim = claim(departure.owner.clone(), json!({"metadata": departure.owner})).await?;
        (departure, claim)
    };
    if departure.remaining(Timestamp::now()).is_some() {
        return Err(Stop::Stale);
    }
    if let Some(obstacle) = departure.obstacle {
        return Err(Stop::Foreign(obstacle));
    }
    Ok(Confirmed { departure, claim, neighbours: neighbours(cleanup, active, key).await? })
}

async fn live_policy(cleanup: &Cleanup, name: &str) -> Result<Option<Object>, ApiError> {
    let hub = &cleanup.context.hub;
    if let Some(policies) = &cleanup.policies {
        return hub.get(policies.kind(), &Key::cluster_scoped(name)).await;
    }
    // With no CRD there can be no policy. With one that is not served, there is no telling.
    let key = Key::cluster_scoped(CLEANUP_POLICY.crd_name());
    match hub.get::<IgnoredAny>(&Kind::of::<crd::CustomResourceDefinition>(), &key).await? {
        None => Ok(None),
        Some(_) => {
            Err(ApiError::UnknownKind { api_version: CLEANUP_POLICY.group.into(), kind: CLEANUP_POLICY.kind.into() })
        }
    }
}

async fn neighbours(cleanup: &Cleanup, active: &Active, key: &Key) -> Result<Vec<Claim>, Stop> {
    let planner = active.planner.clone();
    if planner.has_private_namespaces() {
        return Ok(Vec::new());
    }
    let is_local = planner.rule.stays_with_owner() && planner.targets.iter().all(|kind| kind.namespaced);
    let near = WatchSpec::all(planner.owner.clone()).in_namespace(if is_local { &key.namespace } else { "" });
    let mut owners = cleanup.context.hub.list(&near).await.map_err(reading("the other owners"))?;
    let now = Timestamp::now();
    owners.retain(|owner| owner.key() != *key && planner.deadline(&owner.metadata).is_none_or(|end| now < end));
    let claim = move |owner: &Object| planner.rule.protected(&owner.metadata, &owner.to_value(&planner.owner));
    Ok(off_the_runtime(move || owners.iter().map(claim).collect()).await)
}
