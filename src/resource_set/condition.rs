//! A set's `ResourcesApplied` condition: its message, and where it goes in the status.
//!
//! Cluster API keeps the condition in two shapes: the standard Kubernetes one, and its own legacy one with a severity.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    api::{
        capi::{RESOURCES_APPLIED, SetFailureReason, SetReason},
        condition::{Condition, shortened},
    },
    rules::names::check_dns_subdomain,
};

/// The cause that the message gives for clusters that are still being applied to.
pub const IN_PROGRESS: &str = "in progress";
/// The schema's limit for the legacy shape.
const MESSAGE_LIMIT: usize = 10240;
const CAUSES_NAMED: usize = 10;
const CLUSTERS_NAMED: usize = 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SetFailure {
    pub reason: SetFailureReason,
    pub message: String,
}

/// How far a set has come in one matching cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ClusterState {
    Applied,
    InProgress,
    Failed(SetFailure),
}

/// What the condition should say.
#[derive(Debug, PartialEq, Eq)]
pub struct ConditionSummary {
    /// `None` when everything is applied.
    pub reason: Option<SetFailureReason>,
    pub message: String,
}

/// Sums up the set's own `problems` and the state of each cluster. Clusters with one cause share a line.
pub fn summarize(problems: &[SetFailure], clusters: &[(&str, ClusterState)]) -> ConditionSummary {
    let in_progress = SetFailure { reason: SetFailureReason::WaitingForCluster, message: IN_PROGRESS.into() };
    let mut groups: Vec<(&SetFailure, Vec<&str>)> = problems.iter().map(|problem| (problem, Vec::new())).collect();
    for (name, state) in clusters {
        let failure = match state {
            ClusterState::Applied => continue,
            ClusterState::InProgress => &in_progress,
            ClusterState::Failed(failure) => failure,
        };
        match groups.iter_mut().find(|(known, _)| *known == failure) {
            Some((_, names)) => names.push(name),
            None => groups.push((failure, vec![name])),
        }
    }
    groups.sort_by_key(|(failure, _)| failure.reason);
    let applied = clusters.iter().filter(|(_, state)| *state == ClusterState::Applied).count();
    let mut lines = vec![format!("Applied to {applied} of {} clusters", clusters.len())];
    lines.extend(groups.iter().take(CAUSES_NAMED).map(|(failure, names)| match names.len() {
        0 => failure.message.clone(),
        count @ ..=CLUSTERS_NAMED => format!("{}: {}", names[..count].join(", "), failure.message),
        count => {
            format!("{} and {} more: {}", names[..CLUSTERS_NAMED].join(", "), count - CLUSTERS_NAMED, failure.message)
        }
    }));
    if groups.len() > CAUSES_NAMED {
        lines.push(format!("and {} more causes", groups.len() - CAUSES_NAMED));
    }
    ConditionSummary {
        reason: groups.first().map(|(failure, _)| failure.reason),
        message: shortened(&lines.join("\n* "), MESSAGE_LIMIT),
    }
}

/// The message of a [`ConditionSummary`], parsed back into its causes. The hub stores them nowhere else.
#[derive(Default)]
pub struct ConditionMessage<'a>(Vec<CauseLine<'a>>);

struct CauseLine<'a> {
    clusters: Vec<&'a str>,
    /// Whether the list of clusters ends in "and N more".
    is_truncated: bool,
    cause: &'a str,
}

impl<'a> CauseLine<'a> {
    fn parse(line: &'a str) -> Self {
        Self::with_clusters(line).unwrap_or(Self { clusters: Vec::new(), is_truncated: false, cause: line })
    }

    fn with_clusters(line: &'a str) -> Option<Self> {
        let (names, cause) = line.split_once(": ")?;
        let truncated = names.strip_suffix(" more").and_then(|names| names.rsplit_once(" and "));
        let clusters: Vec<_> = truncated.map_or(names, |(named, _)| named).split(", ").collect();
        let are_names = clusters.iter().all(|name| check_dns_subdomain(name).is_ok());
        are_names.then_some(Self { clusters, is_truncated: truncated.is_some(), cause })
    }
}

impl<'a> ConditionMessage<'a> {
    pub fn parse(message: &'a str) -> Self {
        Self(message.split("\n* ").skip(1).take(CAUSES_NAMED).map(CauseLine::parse).collect())
    }

    pub fn cause_for(&self, cluster: &str) -> Option<&'a str> {
        self.0.iter().find(|line| line.clusters.contains(&cluster)).map(|line| line.cause)
    }

    /// The cause for the clusters whose names did not fit. It is known only if exactly one list was truncated.
    pub fn cause_for_unnamed_clusters(&self) -> Option<&'a str> {
        let mut truncated = self.0.iter().filter(|line| line.is_truncated);
        truncated.next().filter(|_| truncated.next().is_none()).map(|line| line.cause)
    }

    /// A problem of the set itself, such as a missing source.
    pub fn set_problem(&self) -> Option<&'a str> {
        self.0.iter().find(|line| line.clusters.is_empty()).map(|line| line.cause)
    }
}

/// The paths below `status` at which one version of the CRD keeps each shape of condition.
pub struct StatusLayout {
    legacy: Option<&'static [&'static str]>,
    standard: Option<&'static [&'static str]>,
}

impl StatusLayout {
    /// Leaves out a shape that the schema lacks. The API server would prune it, and each reconcile would write again.
    pub fn new(api_version: &str, status_fields: &[String]) -> Self {
        let if_in_schema =
            |path: &'static [&'static str]| status_fields.iter().any(|field| field == path[0]).then_some(path);
        if api_version.ends_with("/v1beta1") {
            Self { legacy: Some(&["conditions"]), standard: if_in_schema(&["v1beta2", "conditions"]) }
        } else {
            Self { legacy: if_in_schema(&["deprecated", "v1beta1", "conditions"]), standard: Some(&["conditions"]) }
        }
    }

    /// The condition that `status` has now.
    pub fn condition(&self, status: &Value) -> Option<Condition> {
        Condition::find(&conditions_at(status, self.standard.or(self.legacy)?), RESOURCES_APPLIED).cloned()
    }

    /// `status` with the condition for `summary`. Whatever else Cluster API has put in it is kept.
    pub fn with_condition(&self, status: &Value, summary: &ConditionSummary, generation: i64, now: Timestamp) -> Value {
        let is_applied = summary.reason.is_none();
        let common =
            Condition { message: Some(summary.message.clone()), ..Condition::new(RESOURCES_APPLIED, is_applied) };
        let legacy = Condition {
            reason: summary.reason.map(|reason| reason.to_string()),
            severity: summary.reason.map(|reason| reason.severity().into()),
            ..common.clone()
        };
        let standard = Condition {
            reason: Some(summary.reason.map_or(SetReason::Applied, SetFailureReason::standard).to_string()),
            observed_generation: Some(generation),
            ..common
        };
        let mut updated = status.clone();
        for (path, condition) in [(self.legacy, legacy), (self.standard, standard)] {
            let Some(path) = path else { continue };
            let before = conditions_at(status, path);
            let mut after = before.clone();
            condition.set_in(&mut after, now);
            if after != before {
                let patch = path.iter().rev().fold(json!(after), |inner, field| json!({*field: inner}));
                json_patch::merge(&mut updated, &patch);
            }
        }
        if is_applied {
            json_patch::merge(&mut updated, &json!({"observedGeneration": generation}));
        }
        updated
    }
}

fn conditions_at(status: &Value, path: &[&str]) -> Vec<Condition> {
    Vec::deserialize(path.iter().fold(status, |value, field| &value[field])).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failure(reason: SetFailureReason, message: &str) -> SetFailure {
        SetFailure { reason, message: message.into() }
    }

    #[test]
    fn clusters_are_counted_and_grouped_by_cause() {
        let down = || ClusterState::Failed(failure(SetFailureReason::RemoteClusterClientFailed, "down"));
        let clusters = [("a", ClusterState::Applied), ("b", down()), ("c", ClusterState::InProgress), ("d", down())];
        let summary =
            summarize(&[failure(SetFailureReason::RetrievingResourceFailed, "ConfigMap x: missing")], &clusters);
        assert_eq!(summary.reason, Some(SetFailureReason::RetrievingResourceFailed));
        assert_eq!(
            summary.message,
            "Applied to 1 of 4 clusters\n* ConfigMap x: missing\n* b, d: down\n* c: in progress"
        );
    }

    #[test]
    fn a_failing_fleet_fits_the_schema() {
        let names: Vec<String> = (0..5000).map(|n| format!("cluster-{n}")).collect();
        let failed = |n: usize| {
            ClusterState::Failed(failure(SetFailureReason::ApplyFailed, &format!("{}{}", n % 50, "é".repeat(900))))
        };
        let clusters: Vec<_> = names.iter().enumerate().map(|(n, name)| (name.as_str(), failed(n))).collect();
        let message = summarize(&[], &clusters).message;
        assert!(message.len() <= MESSAGE_LIMIT && message.contains("cluster-950 and 80 more"));
    }

    #[test]
    fn other_conditions_are_kept_and_the_status_changes_once() {
        let layouts = [("x/v1beta1", "conditions"), ("x/v1beta1", "v1beta2"), ("x/v1beta2", "deprecated")];
        for (version, field) in layouts {
            let layout = StatusLayout::new(version, &[field.to_owned()]);
            let other = json!({"type": "Paused", "status": "True", "message": ""});
            let before = json!({"conditions": [other]});
            let applied = summarize(&[], &[("a", ClusterState::Applied)]);
            let status = layout.with_condition(&before, &applied, 3, Timestamp::UNIX_EPOCH);
            assert_ne!(status, before);
            assert_eq!((&status["conditions"][0], &status["observedGeneration"]), (&other, &json!(3)));
            assert_eq!(layout.with_condition(&status, &applied, 3, Timestamp::MAX), status);
        }
    }

    #[test]
    fn a_failure_does_not_advance_the_observed_generation() {
        let failed = summarize(&[failure(SetFailureReason::WrongSecretType, "wrong")], &[]);
        let status =
            StatusLayout::new("x/v1beta2", &[]).with_condition(&Value::Null, &failed, 3, Timestamp::UNIX_EPOCH);
        assert_eq!(
            (&status["observedGeneration"], &status["conditions"][0]["observedGeneration"]),
            (&Value::Null, &json!(3))
        );
    }

    #[test]
    fn a_message_parses_back_into_its_causes() {
        let failure = |message: &str| SetFailure { reason: SetFailureReason::ApplyFailed, message: message.into() };
        let names: Vec<_> = (0..30).map(|number| format!("c{number}")).collect();
        let mut clusters: Vec<_> = names.iter().map(|name| (&**name, ClusterState::Failed(failure("a: b")))).collect();
        clusters.push(("late", ClusterState::InProgress));
        let message = summarize(&[failure("ConfigMap x: it does not exist")], &clusters).message;
        let parsed = ConditionMessage::parse(&message);
        assert_eq!(["c19", "c20", "late"].map(|name| parsed.cause_for(name)), [Some("a: b"), None, Some(IN_PROGRESS)]);
        assert_eq!(parsed.cause_for_unnamed_clusters(), Some("a: b"));
        assert_eq!(parsed.set_problem(), Some("ConfigMap x: it does not exist"));
    }
}
