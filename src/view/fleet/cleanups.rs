//! Pending cleanups: each owner that is being deleted, and when a policy removes the finalizers that it left behind.
//!
//! A CleanupPolicy lists these in its status. The built-in Fleet policy has no object, so its cleanups are planned
//! here.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    health::{Health, State, ViewReason},
    snapshot::{Resource, Snapshot},
};
use crate::{
    api::{
        Key, Object, OwnerReference,
        cleanup_policy::{
            CleanupEventReason, CleanupPolicySpec, CleanupPolicyStatus, PendingOwner, PolicyReason, Progress,
        },
        condition::whole_seconds,
        non_empty,
    },
    rules::cleanup::{
        DEFAULT_FLEET_WAIT, Departure, FLEET, Planner, Rule, Scopes, fleet, messages::announced_deadline,
    },
};

#[derive(Debug, PartialEq, Serialize)]
pub struct Cleanup {
    pub policy: String,
    /// `None` for a policy that is broken as a whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<Owner>,
    #[serde(flatten)]
    pub health: Health,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline: Option<String>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Owner {
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
    /// Set if the owner is already gone: the namespace that it left terminating.
    #[serde(skip)]
    pub left_behind: Option<String>,
}

impl Owner {
    pub fn key(&self) -> Key {
        Key::new(self.namespace.as_deref().unwrap_or_default(), &self.name)
    }

    /// The `KIND/NAME` argument for `why`.
    pub fn target(&self) -> String {
        match &self.left_behind {
            Some(namespace) => format!("namespace/{namespace}"),
            None => format!("{}/{}", self.kind.to_lowercase(), self.name),
        }
    }
}

pub(super) fn pending(snapshot: &Snapshot, now: Timestamp) -> Vec<Cleanup> {
    let mut all: Vec<_> = snapshot.all(Resource::Policies).iter().flat_map(|policy| of_policy(policy)).collect();
    if let Some((planner, is_assumed)) = built_in(snapshot) {
        let owners = snapshot.by_key(Resource::MemberClusters);
        let namespaces = snapshot.by_key(Resource::Namespaces);
        let present = owners.values().filter_map(|owner| {
            let namespace = Key::cluster_scoped(planner.rule.namespace_named_after(&owner.metadata.name)?);
            planner.departure(Some(&owner.metadata), namespaces.get(&namespace).map(|it| &it.metadata))
        });
        let gone = namespaces.values().filter_map(|namespace| planner.departure(None, Some(&namespace.metadata)));
        let gone = gone.filter(|departure| !owners.contains_key(&departure.owner.key()));
        all.extend(present.chain(gone).map(|departure| of_departure(&planner, departure, is_assumed, now)));
    }
    all.sort_by(|a, b| (a.health.state, &a.deadline).cmp(&(b.health.state, &b.deadline)));
    all
}

/// The policy's own failure, if it has one, and then each owner in its status.
pub fn of_policy(policy: &Object) -> Vec<Cleanup> {
    let spec: CleanupPolicySpec = policy.spec().unwrap_or_default();
    let status: CleanupPolicyStatus = policy.status().unwrap_or_default();
    let name = || policy.metadata.name.clone();
    // A blocked owner has an entry of its own, so it is not repeated as the policy's failure.
    let failure = Some(Health::of_ready(policy, State::Failed));
    let failure = failure.filter(|health| health.state != State::Ready && !health.has_reason(PolicyReason::Blocked));
    let entry = |PendingOwner { name: owner, namespace, deadline, state: progress, message }| {
        let (state, default) = match progress {
            Progress::Blocked => (State::Failed, Some("blocked")),
            Progress::Waiting => (State::Waiting, None),
            Progress::Releasing => (State::Progressing, Some("finalizers are being removed")),
            Progress::Released => (State::Ready, Some("finalizers have been removed")),
            Progress::DryRun => (State::Paused, Some("a dry run removes nothing")),
        };
        let health = Health::with_optional_message(state, progress, non_empty(&message).or(default).map(Into::into));
        let namespace = non_empty(&namespace).map(Into::into);
        let owner = Some(Owner { kind: spec.owner.kind.clone(), namespace, name: owner, left_behind: None });
        Cleanup { policy: name(), owner, health, deadline: Some(deadline) }
    };
    let failure = failure.map(|health| Cleanup { policy: name(), owner: None, health, deadline: None });
    failure.into_iter().chain(status.pending.into_iter().map(entry)).collect()
}

fn of_departure(planner: &Planner, departure: Departure, is_assumed: bool, now: Timestamp) -> Cleanup {
    let health = match (&departure.obstacle, departure.remaining(now)) {
        (Some(obstacle), _) => Health::new(State::Failed, Progress::Blocked, obstacle),
        (None, Some(_)) => {
            Health::with_optional_message(State::Waiting, Progress::Waiting, is_assumed.then(|| ASSUMED.into()))
        }
        (None, None) => {
            Health::new(State::Attention, ViewReason::Overdue, "its time is up, and it is still terminating")
        }
    };
    let left_behind = departure.left_behind.map(|namespace| namespace.name);
    let owner = Owner { kind: planner.owner.kind.clone(), namespace: None, name: departure.owner.name, left_behind };
    Cleanup { policy: FLEET.into(), owner: Some(owner), health, deadline: Some(whole_seconds(departure.deadline)) }
}

/// Added to a deadline that was computed without knowing the flag.
pub const ASSUMED: &str = "if --force-delete-wait-time is at its default";

/// The built-in Fleet policy unless a CleanupPolicy replaces it, and whether its wait had to be assumed.
pub fn built_in(snapshot: &Snapshot) -> Option<(Planner, bool)> {
    if !snapshot.is_known(Resource::Policies)
        || snapshot.all(Resource::Policies).iter().any(|policy| policy.metadata.name == FLEET)
    {
        return None;
    }
    let members = snapshot.kind(Resource::MemberClusters)?;
    let imports = snapshot.import_kind.as_ref()?;
    let wait = announced_wait(snapshot);
    let spec = fleet(members, imports, wait.or_else(|| humantime::parse_duration(DEFAULT_FLEET_WAIT).ok())?);
    let rule = Rule::compile(&spec, &Scopes::default()).ok()?;
    Some((Planner { rule, owner: members.clone(), targets: vec![imports.clone()] }, wait.is_none()))
}

/// The service's `--force-delete-wait-time`, worked out from the deadline in its latest Event. Nothing else on the
/// hub shows that flag.
fn announced_wait(snapshot: &Snapshot) -> Option<Duration> {
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "camelCase", default)]
    struct Event {
        reason: String,
        message: String,
        involved_object: OwnerReference,
    }
    let leaving = snapshot.all(Resource::MemberClusters).iter().chain(snapshot.all(Resource::Namespaces));
    let leaving: Vec<_> = leaving.map(|it| &it.metadata).filter(|it| it.is_deleting()).collect();
    let wait = |object: &Object| {
        let event = object
            .decode::<Event>()
            .ok()
            .filter(|event| event.reason == CleanupEventReason::CleanupScheduled.to_string())?;
        let about = leaving.iter().find(|it| it.uid == event.involved_object.uid)?;
        let deadline = announced_deadline(FLEET, &event.message)?;
        let wait = Duration::try_from(deadline.duration_since(about.deletion_timestamp?)).ok()?;
        Some((object.metadata.creation_timestamp, wait))
    };
    snapshot.all(Resource::Events).iter().filter_map(|event| wait(event)).max().map(|(_, wait)| wait)
}
