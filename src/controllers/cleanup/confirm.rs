//! The live reads that come before any removal. If one of them fails, nothing is removed.

use jiff::Timestamp;
use k8s_openapi::{api::core::v1::Namespace, apiextensions_apiserver::pkg::apis::apiextensions::v1 as crd};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{
    error::CleanupError,
    plan::Confirmed,
    policy::{ActivePolicy, is_same_generation},
    pool::EXPRESSIONS,
    state::CleanupState,
};
use crate::{
    api::{Key, Kind, Metadata, Object, cleanup_policy::CLEANUP_POLICY, non_empty},
    rules::cleanup::Claim,
    runtime::{ApiError, Client, WatchSpec},
};

/// Checks on the API server that the policy is unchanged, and that the owner is leaving and past its deadline.
pub async fn confirm(state: &CleanupState, policy: &ActivePolicy, key: &Key) -> Result<Confirmed, CleanupError> {
    let hub = &state.context.hub;
    let planner = &policy.planner;
    let live = read_policy(state, &policy.name).await.map_err(read_failed("the policy"))?;
    if !is_same_generation(live.as_ref().map(|live| &live.metadata), policy.metadata.as_ref()) {
        return Err(CleanupError::StaleCache);
    }
    let departure;
    let claim;
    if let Some(owner) = hub.get::<Object>(&planner.owner, key).await.map_err(read_failed("the owner"))? {
        claim = render_claim(policy, owner.metadata.clone(), owner.to_value(&planner.owner)).await?;
        let namespace = read_namespace(hub, claim.namespace.as_deref()).await?;
        departure = planner.departure(Some(&owner.metadata), namespace.as_ref()).ok_or(CleanupError::StaleCache)?;
    } else {
        let namespace = read_namespace(hub, planner.rule.namespace_named_after(&key.name).as_deref()).await?;
        departure = planner.departure(None, namespace.as_ref()).ok_or(CleanupError::StaleCache)?;
        claim = render_claim(policy, departure.owner.clone(), json!({"metadata": departure.owner})).await?;
    }
    if departure.remaining(Timestamp::now()).is_some() {
        return Err(CleanupError::StaleCache);
    }
    if let Some(obstacle) = departure.obstacle {
        return Err(CleanupError::ForeignNamespace(obstacle));
    }
    Ok(Confirmed { owner: departure.owner, claim, other_claims: read_other_claims(hub, policy, key).await? })
}

fn read_failed(what: &str) -> impl FnOnce(ApiError) -> CleanupError {
    move |error| CleanupError::Api { action: format!("read {what}"), error }
}

async fn read_policy(state: &CleanupState, name: &str) -> Result<Option<Object>, ApiError> {
    let hub = &state.context.hub;
    if let Some(policies) = &state.policies {
        return hub.get(policies.kind(), &Key::cluster_scoped(name)).await;
    }
    // Without the CRD there can be no policy. A CRD that exists but is not served may hide one.
    let key = Key::cluster_scoped(CLEANUP_POLICY.crd_name());
    match hub.get::<IgnoredAny>(&Kind::of::<crd::CustomResourceDefinition>(), &key).await? {
        None => Ok(None),
        Some(_) => {
            Err(ApiError::UnknownKind { api_version: CLEANUP_POLICY.group.into(), kind: CLEANUP_POLICY.kind.into() })
        }
    }
}

async fn read_namespace(hub: &Client, name: Option<&str>) -> Result<Option<Metadata>, CleanupError> {
    let Some(name) = name else { return Ok(None) };
    let namespace = hub.get::<Object>(&Kind::of::<Namespace>(), &Key::cluster_scoped(name)).await;
    Ok(namespace.map_err(read_failed("the namespace"))?.map(|namespace| namespace.metadata))
}

async fn render_claim(policy: &ActivePolicy, owner: Metadata, owner_json: Value) -> Result<Claim, CleanupError> {
    let planner = policy.planner.clone();
    EXPRESSIONS.run(move || planner.rule.claim(&owner, &owner_json)).await.map_err(CleanupError::Render)
}

/// The claims of the other owners that are staying, or whose deadline has not come.
async fn read_other_claims(hub: &Client, policy: &ActivePolicy, key: &Key) -> Result<Vec<Claim>, CleanupError> {
    let planner = policy.planner.clone();
    if planner.has_private_namespaces() {
        return Ok(Vec::new());
    }
    let is_local = planner.rule.stays_with_owner() && planner.targets.iter().all(|kind| kind.namespaced);
    let candidates = WatchSpec::all(planner.owner.clone()).within(non_empty(&key.namespace).filter(|_| is_local));
    let mut owners = hub.list(&candidates).await.map_err(read_failed("the other owners"))?;
    let now = Timestamp::now();
    owners.retain(|owner| owner.key() != *key && planner.deadline(&owner.metadata).is_none_or(|end| now < end));
    let claim = move |owner: &Object| planner.rule.protected_claim(&owner.metadata, &owner.to_value(&planner.owner));
    Ok(EXPRESSIONS.run(move || owners.iter().map(claim).collect()).await)
}
