//! Reconciles one policy: discovers its kinds, compiles it, checks our rights and starts its watches.
//!
//! A policy that cannot be loaded does nothing. One named `fleet` replaces the built-in policy even then.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::Namespace;

use super::{
    error::PolicyError,
    policy::{ActivePolicy, LoadedPolicy, is_same_generation},
    pool::EXPRESSIONS,
    state::{CleanupState, FleetKinds},
    triggers,
};
use crate::{
    api::{Key, Kind, Object, cleanup_policy::CleanupPolicySpec},
    rules::cleanup::{FLEET, Planner, fleet},
    runtime::{ApiError, Outcome, access::Right},
};

/// How often to check missing rights again. No watch shows that one was granted.
const RIGHTS_RECHECK: Duration = Duration::from_secs(5);

pub async fn reconcile(state: Arc<CleanupState>, name: String) -> Result<Outcome, ApiError> {
    let hub = &state.context.hub;
    let object = state.policies.as_ref().and_then(|policies| policies.get(&Key::cluster_scoped(&name)));
    let planner = match (&object, &state.fleet) {
        (Some(object), _) if !object.metadata.is_deleting() => load(&state, object).await,
        (None, Some(FleetKinds { members, imports })) if name == FLEET => {
            let spec = fleet(members, imports, state.context.settings.force_delete_wait);
            compile(spec, members.clone(), vec![imports.clone()]).await
        }
        _ => {
            state.loaded.lock().remove(&name);
            return Ok(Outcome::Done);
        }
    };
    let metadata = object.map(|object| object.metadata.clone());
    let missing_rights = match &planner {
        Ok(planner) if metadata.is_some() => hub.missing_rights(None, required_rights(planner)).await?,
        _ => Vec::new(),
    };
    let outcome = match &planner {
        Err(PolicyError::Lookup(_)) => Outcome::Retry,
        _ if !missing_rights.is_empty() => Outcome::After(RIGHTS_RECHECK),
        _ => Outcome::Done,
    };
    // An unchanged policy keeps its watches, and what it knows about its owners.
    let active = planner.map(|planner| {
        let unchanged = state.active_policy(&name).filter(|active| {
            is_same_generation(active.metadata.as_ref(), metadata.as_ref())
                && active.planner.owner == planner.owner
                && active.planner.targets == planner.targets
        });
        unchanged.unwrap_or_else(|| ActivePolicy::new(hub, &name, metadata.clone(), planner))
    });
    state.loaded.lock().insert(name.clone(), LoadedPolicy { metadata, active: active.clone(), missing_rights });
    if let Ok(active) = active {
        triggers::subscribe_to_owners(&state, &active);
    }
    state.status_queue.add(name);
    Ok(outcome)
}

async fn load(state: &CleanupState, policy: &Object) -> Result<Planner, PolicyError> {
    let spec: CleanupPolicySpec = policy.spec()?;
    let hub = &state.context.hub;
    // The cached answer is dropped first, as the CRD may have been deleted or changed since.
    let discover = async |api_version: &str, kind: &str| {
        hub.forget_kind(&hub.discover(api_version, kind).await?);
        hub.discover(api_version, kind).await
    };
    let owner = discover(&spec.owner.api_version, &spec.owner.kind).await?;
    let mut targets = Vec::new();
    for target in &spec.targets {
        let named = discover(&target.api_version, &target.kind).await?;
        targets.push(state.context.catalog.stored_version(named).await?);
    }
    compile(spec, owner, targets).await
}

async fn compile(spec: CleanupPolicySpec, owner: Kind, targets: Vec<Kind>) -> Result<Planner, PolicyError> {
    Ok(EXPRESSIONS.run(move || Planner::compile(&spec, owner, targets)).await?)
}

fn required_rights(planner: &Planner) -> Vec<Right> {
    let mut rights = Vec::from(["get", "list", "watch"].map(|verb| Right::new(verb, &planner.owner, None)));
    let on_namespaces: &[_] = if planner.has_private_namespaces() { &["get", "list", "watch"] } else { &["get"] };
    rights.extend(on_namespaces.iter().map(|verb| Right::new(verb, &Kind::of::<Namespace>(), None)));
    let namespace = planner.rule.fixed_namespace();
    for kind in &planner.targets {
        rights.extend(["list", "watch", "patch"].map(|verb| Right::new(verb, kind, namespace)));
    }
    rights
}
