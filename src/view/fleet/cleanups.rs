//! The owners that are leaving, and when each one's finalizers go.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Resource, Snapshot, State, Status};
use crate::{
    api::{
        Key, Object, OwnerReference,
        cleanup_policy::{
            CleanupEventReason, CleanupPolicySpec, CleanupPolicyStatus, PendingOwner, PolicyReason, Progress,
        },
        condition::whole_seconds,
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
    pub standing: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline: Option<String>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Owner {
    pub kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
    /// The namespace that it left terminating, where it is known to be gone.
    #[serde(skip)]
    pub left_behind: Option<String>,
}

impl Owner {
    /// What to ask `why` about.
    pub fn target(&self) -> String {
        match &self.left_behind {
            Some(namespace) => format!("namespace/{namespace}"),
            None => format!("{}/{}", self.kind.to_lowercase(), self.name),
        }
    }
}

pub(super) fn pending(seen: &Snapshot, now: Timestamp) -> Vec<Cleanup> {
    let mut all: Vec<_> = seen.all(Resource::Policies).iter().flat_map(|policy| of_policy(policy)).collect();
    if let Some((planner, is_assumed)) = built_in(seen) {
        let (owners, namespaces) = (seen.by_key(Resource::MemberClusters), seen.by_key(Resource::Namespaces));
        let present = owners.values().filter_map(|owner| {
            let namespace = Key::cluster_scoped(planner.rule.namespace_named_after(&owner.metadata.name)?);
            planner.departure(Some(&owner.metadata), namespaces.get(&namespace).map(|it| &it.metadata))
        });
        let gone = namespaces.values().filter_map(|namespace| planner.departure(None, Some(&namespace.metadata)));
        let gone = gone.filter(|departure| !owners.contains_key(&departure.owner.key()));
        all.extend(present.chain(gone).map(|departure| of_departure(&planner, departure, is_assumed, now)));
    }
    all.sort_by(|a, b| (a.standing.state, &a.deadline).cmp(&(b.standing.state, &b.deadline)));
    all
}

pub fn of_policy(policy: &Object) -> Vec<Cleanup> {
    let (spec, status): (CleanupPolicySpec, CleanupPolicyStatus) =
        (policy.spec().unwrap_or_default(), policy.status().unwrap_or_default());
    let name = || policy.metadata.name.clone();
    let own = Some(Status::of_ready(policy, State::Failed));
    let own = own.filter(|own| own.state != State::Ready && own.reason != PolicyReason::Blocked.to_string());
    let entry = |PendingOwner { name: owner, namespace, deadline, state, message }| {
        let (ours, default) = match state {
            Progress::Blocked => (State::Failed, "blocked"),
            Progress::Waiting => (State::Waiting, ""),
            Progress::Releasing => (State::Progressing, "finalizers are being removed"),
            Progress::Released => (State::Ready, "finalizers have been removed"),
            Progress::DryRun => (State::Paused, "a dry run removes nothing"),
        };
        let standing = Status::new(ours, state.to_string(), if message.is_empty() { default } else { &message });
        let owner = Some(Owner { kind: spec.owner.kind.clone(), namespace, name: owner, left_behind: None });
        Cleanup { policy: name(), owner, standing, deadline: Some(deadline) }
    };
    let own = own.map(|standing| Cleanup { policy: name(), owner: None, standing, deadline: None });
    own.into_iter().chain(status.pending.into_iter().map(entry)).collect()
}

fn of_departure(planner: &Planner, departure: Departure, is_assumed: bool, now: Timestamp) -> Cleanup {
    let standing = match (&departure.obstacle, departure.remaining(now)) {
        (Some(obstacle), _) => Status::new(State::Failed, Progress::Blocked.to_string(), obstacle),
        (None, Some(_)) => {
            Status::new(State::Waiting, Progress::Waiting.to_string(), if is_assumed { ASSUMED } else { "" })
        }
        (None, None) => Status::new(State::Attention, "Overdue", "its time is up, and it is still terminating"),
    };
    let left_behind = departure.left_behind.map(|namespace| namespace.name);
    let owner =
        Owner { kind: planner.owner.kind.clone(), namespace: String::new(), name: departure.owner.name, left_behind };
    Cleanup { policy: FLEET.into(), owner: Some(owner), standing, deadline: Some(whole_seconds(departure.deadline)) }
}

pub const ASSUMED: &str = "if --force-delete-wait-time is at its default";

/// The built-in Fleet policy unless a CleanupPolicy replaces it, and whether its wait had to be assumed.
pub fn built_in(seen: &Snapshot) -> Option<(Planner, bool)> {
    if !seen.knows(Resource::Policies)
        || seen.all(Resource::Policies).iter().any(|policy| policy.metadata.name == FLEET)
    {
        return None;
    }
    let (members, imports, wait) = (seen.kind(Resource::MemberClusters)?, seen.imports.as_ref()?, announced_wait(seen));
    let spec = fleet(members, imports, wait.or_else(|| humantime::parse_duration(DEFAULT_FLEET_WAIT).ok())?);
    let rule = Rule::compile(&spec, &Scopes::default()).ok()?;
    Some((Planner { rule, owner: members.clone(), targets: vec![imports.clone()] }, wait.is_none()))
}

/// The wait is a flag of the service, which shows on the hub only in the deadlines that it announces.
fn announced_wait(seen: &Snapshot) -> Option<Duration> {
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "camelCase", default)]
    struct Event {
        reason: String,
        message: String,
        involved_object: OwnerReference,
    }
    let leaving = seen.all(Resource::MemberClusters).iter().chain(seen.all(Resource::Namespaces));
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
    seen.all(Resource::Events).iter().filter_map(|event| wait(event)).max().map(|(_, wait)| wait)
}
