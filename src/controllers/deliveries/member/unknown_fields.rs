//! Reports the fields that a member does not know, and has an object sent again once the member knows one of them.
//!
//! The inventory records each object's unknown fields, so neither a reconcile nor a restart asks the member again. The
//! member's CRDs are watched while one of them lacks a field. Where no CRD can be read, as for a built-in kind, a dry
//! run asks about as often as the resync.

use std::{
    collections::{HashMap, hash_map::Entry},
    time::Duration,
};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::Value;
use tokio::time::Instant;

use super::{
    memory::{Basis, Check, Checks},
    scope::Scope,
};
use crate::{
    api::{
        Key, Kind,
        delivery::{EventReason, Reason, UnknownFields},
    },
    apply::unknown_fields::{ask, dropped, may_be_custom, named, refused},
    delivery::{
        plan::{ApplyPlan, ObjectState},
        resolve::ResolvedObject,
        unknown::Unknown,
    },
    rules::pruning::{is_any_known, unknown_to},
    runtime::{ApiError, events::Severity},
};

/// The shortest time between two resyncs.
const ASK_AGAIN: Duration = Duration::from_mins(15);
/// How many objects one reconcile publishes an Event for.
const EVENT_LIMIT: usize = 20;

enum Verdict {
    Unchanged(Basis),
    /// The CRD knows a field that the API server does not accept yet.
    Lagging,
    /// The server knows more fields now. These are left.
    Changed(Vec<String>),
}

fn refuses(scope: &Scope<'_>) -> bool {
    scope.desired.policy.unknown_fields == UnknownFields::Refuse
}

async fn ask_member(scope: &Scope<'_>, object: &ResolvedObject) -> Result<Vec<String>, ApiError> {
    Box::pin(ask(&scope.client, &object.kind, &object.id.key(), &object.body(&scope.desired.owner))).await
}

/// The fields for which an object must not be written, if there are any. `recorded` is from its inventory entry.
pub async fn refusal(
    scope: &Scope<'_>,
    object: &ResolvedObject,
    recorded: Option<&Unknown>,
) -> Result<Option<Vec<String>>, ApiError> {
    let paths = match recorded {
        _ if !refuses(scope) => return Ok(None),
        Some(recorded) => recorded.paths.clone(),
        None => ask_member(scope, object).await?,
    };
    Ok(Some(paths).filter(|paths| !paths.is_empty()))
}

/// Records what the member has said of the object at `index`. Under `Refuse` that includes "none", so that it is not
/// asked again.
pub fn record(scope: &Scope<'_>, plan: &mut ApplyPlan, index: usize, paths: Vec<String>) {
    let content = &plan.revision.objects[index].0.rendered.digest;
    plan.inventory.objects[index].unknown = (refuses(scope) || !paths.is_empty()).then(|| Unknown::new(content, paths));
}

/// Call this after the writes. `before` has what each object's entry recorded before them.
pub async fn follow_up(scope: &Scope<'_>, checks: &mut Checks, plan: &mut ApplyPlan, before: &[Option<Unknown>]) {
    let revision = plan.revision.clone();
    let mut checker = Checker { scope, earlier: std::mem::take(checks), crds: HashMap::new() };
    let (mut reported, mut events, mut awaits_crd) = (Vec::new(), 0, false);
    for (index, (object, _)) in revision.objects.iter().enumerate() {
        let Some(unknown) = recorded_or_asked(scope, plan, index).await else { continue };
        let message = object.describe(if refuses(scope) { refused(&unknown.paths) } else { dropped(&unknown.paths) });
        plan.is_complete &= !refuses(scope);
        match checker.check(object, &unknown).await {
            Ok(Verdict::Unchanged(basis)) => {
                awaits_crd |= matches!(basis, Basis::Crd(_));
                checks.insert(object.id.clone(), Check { unknown: unknown.clone(), basis });
            }
            Ok(Verdict::Changed(left)) => {
                send_again(scope, plan, index, left);
                continue;
            }
            Ok(Verdict::Lagging) if refuses(scope) => {
                let why = format!("it waits for the API server to accept the {}", named(&unknown.paths));
                plan.findings.add(Reason::NotHealthyYet, object.describe(why));
                plan.findings.must_retry = true;
                continue;
            }
            Ok(Verdict::Lagging) | Err(_) => plan.findings.must_retry = true,
        }
        if before[index].as_ref() != Some(&unknown) && events < EVENT_LIMIT {
            // It names no member, so that a whole fleet gives one Event.
            let delivery = &scope.desired.metadata;
            scope.half.hub.publish_event(delivery, Severity::Warning, EventReason::UnknownFields, &message);
            events += 1;
        }
        reported.push(message);
    }
    scope.cluster.watch_crds(&scope.pair.delivery, awaits_crd || revision.releases.iter().any(|it| it.asks_apis));
    // One finding, because status shows only the first of each reason.
    if !reported.is_empty() {
        plan.findings
            .add(if refuses(scope) { Reason::ApplyFailed } else { Reason::UnknownFields }, reported.join("; "));
    }
}

/// The unknown fields of the object at `index`, if it has any that count now. An object that was applied before
/// `Refuse` was set is asked about once.
async fn recorded_or_asked(scope: &Scope<'_>, plan: &mut ApplyPlan, index: usize) -> Option<Unknown> {
    let entry = &plan.inventory.objects[index];
    let (is_applied, is_recorded) = (entry.applied.is_some(), entry.unknown.is_some());
    let (object, found) = &plan.revision.objects[index];
    let is_left_alone = matches!(plan.objects[index].state, ObjectState::Suspended { .. } | ObjectState::OwnedBy(_));
    // A Job that has run and been removed must not be sent again.
    if is_left_alone || if is_applied { found.live.is_none() } else { !refuses(scope) } {
        return None;
    }
    if is_applied && !is_recorded && refuses(scope) {
        match ask_member(scope, object).await {
            Ok(paths) => record(scope, plan, index, paths),
            Err(_) => plan.findings.must_retry = true,
        }
    }
    plan.inventory.objects[index].unknown.clone().filter(|unknown| !unknown.paths.is_empty())
}

/// Makes the next plan treat the object as new content.
fn send_again(scope: &Scope<'_>, plan: &mut ApplyPlan, index: usize, left: Vec<String>) {
    record(scope, plan, index, left);
    plan.inventory.objects[index].applied.iter_mut().for_each(|applied| applied.content = "".into());
    let why = "the cluster has come to know more of its fields, so it is sent again";
    plan.findings.add(Reason::NotHealthyYet, plan.revision.objects[index].0.describe(why));
    plan.findings.requeue_in(Duration::ZERO);
}

struct Checker<'a> {
    scope: &'a Scope<'a>,
    earlier: Checks,
    /// Those that this reconcile has read. `None` if there is none, or it may not be read.
    crds: HashMap<Key, Option<Value>>,
}

impl Checker<'_> {
    async fn check(&mut self, object: &ResolvedObject, unknown: &Unknown) -> Result<Verdict, ApiError> {
        let key = Key::cluster_scoped(object.kind.to_string());
        let earlier = self.earlier.remove(&object.id).filter(|check| check.unknown == *unknown);
        let is_first = earlier.is_none();
        if let Some(Check { basis, .. }) = earlier.filter(|check| self.still_holds(&check.basis, &key)) {
            return Ok(Verdict::Unchanged(basis));
        }
        let crd = if may_be_custom(&object.kind) { self.crd(key).await? } else { None };
        let by_crd = crd.and_then(|crd| {
            let version = crd["metadata"]["resourceVersion"].as_str()?.to_owned();
            Some((version, unknown_to(crd, object.rendered.desired.body())?))
        });
        // No CRD can add a field to `metadata`.
        let learnable: Vec<_> = unknown.paths.iter().filter(|path| !path.starts_with("metadata.")).cloned().collect();
        let otherwise = match by_crd {
            Some((_, now)) if is_any_known(&learnable, &now) => Verdict::Lagging,
            Some((version, _)) => return Ok(Verdict::Unchanged(Basis::Crd(version))),
            None if is_first => return Ok(Verdict::Unchanged(Basis::Server(Instant::now()))),
            None => Verdict::Unchanged(Basis::Server(Instant::now())),
        };
        let now = ask_member(self.scope, object).await?;
        Ok(if is_any_known(&unknown.paths, &now) { Verdict::Changed(now) } else { otherwise })
    }

    fn still_holds(&self, basis: &Basis, crd: &Key) -> bool {
        match basis {
            Basis::Crd(version) => {
                self.scope.cluster.watched_crd(crd).is_some_and(|crd| crd.metadata.resource_version == *version)
            }
            Basis::Server(at) => at.elapsed() < ASK_AGAIN,
        }
    }

    async fn crd(&mut self, key: Key) -> Result<Option<&Value>, ApiError> {
        let crd = match self.crds.entry(key) {
            Entry::Occupied(read) => read.into_mut(),
            Entry::Vacant(unread) => {
                match self.scope.cluster.client.get(&Kind::of::<CustomResourceDefinition>(), unread.key()).await {
                    Err(error) if error.code() == Some(403) => unread.insert(None),
                    read => unread.insert(read?),
                }
            }
        };
        Ok(crd.as_ref())
    }
}
