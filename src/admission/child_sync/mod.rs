//! Admission of ChildSyncs, and of their parents and children on the hub.

mod rights;

use std::sync::Arc;

use serde::de::IgnoredAny;
use serde_json::Value;

use super::{
    Hook,
    lookups::Lookups,
    pools::SPECS,
    review::{Malformed, Request, Verdict},
};
use crate::{
    api::{
        Key, Metadata,
        child_sync::{ChildSyncSpec, FINALIZER, Location},
        non_empty,
    },
    registration::child_sync as entries,
    rules::{
        cause::Cause,
        child_sync::{
            active_spec, decisions_of,
            marks::{self, Reference},
            validate, validate_change, wants_child,
        },
        patch::Additions,
    },
    runtime::access::Right,
};

pub fn hooks() -> Vec<Hook> {
    vec![
        Hook::new(entries::mutate_sync(), mutate_sync),
        Hook::new(entries::validate_sync(), validate_sync),
        Hook::shared(entries::PARENT_ROUTE, mutate_parent),
        Hook::shared(entries::CHILD_ROUTE, mutate_child),
    ]
}

async fn mutate_sync(_: Arc<Lookups>, request: Request) -> Result<Verdict, Malformed> {
    let is_deleting = request.new_state::<IgnoredAny>()?.metadata.is_deleting();
    let mut additions = Additions::to(request.object);
    if !is_deleting {
        additions.finalizer(FINALIZER);
    }
    Ok(additions.into())
}

async fn validate_sync(lookups: Arc<Lookups>, request: Request) -> Result<Verdict, Malformed> {
    let new = request.new_state::<ChildSyncSpec>()?;
    let old = request.old_state::<ChildSyncSpec>()?;
    let others = lookups.child_syncs().into_iter().filter(|other| !other.metadata.is_deleting());
    let others: Vec<_> = others.filter_map(|other| Some((other.metadata.name.clone(), other.spec().ok()?))).collect();
    let name = new.metadata.name;
    let spec = new.spec.clone();
    let checked = SPECS.try_run(move || validate(&name, &spec, &others)).await.ok();
    let mut verdict = Verdict::from(checked.unwrap_or_else(|| vec![Cause::new("spec", "cannot be checked")]));
    verdict.causes.extend(old.iter().flat_map(|old| validate_change(&old.spec, &new.spec)));
    if new.spec.decided_by.is_some() {
        let unknown = decisions_of(&new.spec, &lookups.settings.implementations).err();
        verdict.warnings.extend(unknown.iter().flatten().map(Cause::to_string));
    }
    rights::check(&lookups.hub, &request.user()?, &new.spec, &mut verdict).await;
    Ok(verdict)
}

/// The active ChildSyncs whose parents are on the hub, by name.
fn with_hub_parents(lookups: &Lookups) -> impl Iterator<Item = (String, ChildSyncSpec)> + use<> {
    let active = lookups.child_syncs().into_iter();
    let active = active.filter_map(|sync| Some((sync.metadata.name.clone(), active_spec(&sync)?)));
    active.filter(|(_, spec)| spec.parent.location == Location::Hub)
}

fn type_of(object: &Value) -> (&str, &str) {
    (object["apiVersion"].as_str().unwrap_or_default(), object["kind"].as_str().unwrap_or_default())
}

/// Adds the finalizer to a parent, and keeps what the controller needs to find or spare its children.
async fn mutate_parent(lookups: Arc<Lookups>, request: Request) -> Result<Verdict, Malformed> {
    let new = request.new_state::<IgnoredAny>()?.metadata;
    let old = request.old_state::<IgnoredAny>()?.map(|old| old.metadata).unwrap_or_default();
    let (api_version, kind) = type_of(&request.object);
    let syncs: Vec<_> = with_hub_parents(&lookups).filter(|(_, spec)| spec.parent.is_kind(api_version, kind)).collect();
    let mut additions = Additions::to(request.object);
    for (name, spec) in syncs {
        let finalizer = marks::finalizer(&name);
        let placement = marks::placement_key(&name);
        if wants_child(&spec, &new) {
            additions.finalizer(&finalizer);
            if let Some(dropped) = old.annotation(&placement).filter(|_| new.annotation(&placement).is_none()) {
                additions.set(&["metadata", "annotations", &placement], dropped.into());
            }
        } else if old.is_deleting() && old.has_finalizer(marks::ORPHAN_FINALIZER) && new.has_finalizer(&finalizer) {
            // The garbage collector is removing its `orphan` finalizer, the only sign of `--cascade=orphan`.
            additions.set(&["metadata", "annotations", marks::KEEP_CHILDREN], "true".into());
        }
    }
    Ok(additions.into())
}

/// Labels an object that names a parent as that parent's child.
async fn mutate_child(lookups: Arc<Lookups>, request: Request) -> Result<Verdict, Malformed> {
    let child = request.new_state::<IgnoredAny>()?.metadata;
    let is_on_hub = |named: &Reference| named.is_on_hub(&lookups.settings.hub_name);
    let Some(named) = Reference::of(&child).filter(is_on_hub) else { return Ok(Verdict::default()) };
    let (api_version, kind) = type_of(&request.object);
    let fits = |(name, spec): &(String, ChildSyncSpec)| {
        spec.child_location() == Location::Hub
            && spec.child.is_kind(api_version, kind)
            && spec.parent.is_kind(&named.api_version, &named.kind)
            && child.label(marks::SYNC).is_none_or(|label| label == name)
    };
    let syncs: Vec<_> = with_hub_parents(&lookups).filter(fits).collect();
    let Some((_, any)) = syncs.first() else { return Ok(Verdict::default()) };
    let Some(parent) = updatable_parent(&lookups, &request, any, &named).await else {
        let warning = format!("{} names no parent that you may update, so it is not stamped", marks::REFERENCE);
        return Ok(Verdict { warnings: vec![warning], ..Verdict::default() });
    };
    let mut additions = Additions::to(request.object);
    if let Some((name, _)) = syncs.iter().find(|(_, spec)| wants_child(spec, &parent)) {
        additions.set(&["metadata", "labels", marks::PARENT_UID], parent.uid.into());
        additions.set(&["metadata", "labels", marks::SYNC], name.as_str().into());
    }
    Ok(additions.into())
}

/// The parent that `named` refers to, if it exists and the requester may update it.
async fn updatable_parent(
    lookups: &Lookups,
    request: &Request,
    spec: &ChildSyncSpec,
    named: &Reference,
) -> Option<Metadata> {
    let kind = lookups.hub.discover(&spec.parent.api_version, &spec.parent.kind).await.ok()?;
    let right = Right {
        name: non_empty(&named.name).map(Into::into),
        ..Right::new("update", &kind, non_empty(&named.namespace))
    };
    let key = Key::new(&named.namespace, &named.name);
    let user = request.user().ok()?;
    let (missing, parent) = tokio::join!(
        lookups.hub.missing_rights(Some(&user), vec![right]),
        lookups.hub.get::<crate::api::Object>(&kind, &key),
    );
    missing.ok()?.is_empty().then_some(parent.ok()??.metadata)
}
