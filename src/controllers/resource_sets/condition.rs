//! Words a set's `ResourcesApplied` condition, and puts it in both of Cluster API's shapes.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    api::condition::{Condition, shortened},
    rules::names::check_dns_subdomain,
};

const TYPE: &str = "ResourcesApplied";
/// The schema's limit for the older shape.
const MESSAGE_LIMIT: usize = 10240;
pub const IN_PROGRESS: &str = "in progress";
const CAUSES_NAMED: usize = 10;
const CLUSTERS_NAMED: usize = 20;

/// Reasons of the older shape, most telling first. All but the last are upstream's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    ClusterMatchFailed,
    WrongSecretType,
    RetrievingResourceFailed,
    ApplyFailed,
    RemoteClusterClientFailed,
    WaitingForCluster,
}

impl Reason {
    /// The older shape's severity, and the standard shape's reason.
    fn translated(self) -> (&'static str, &'static str) {
        match self {
            Self::ClusterMatchFailed | Self::RetrievingResourceFailed => ("Warning", "InternalError"),
            Self::WrongSecretType => ("Warning", "WrongSecretType"),
            Self::ApplyFailed => ("Warning", "NotApplied"),
            Self::RemoteClusterClientFailed => ("Error", "InternalError"),
            Self::WaitingForCluster => ("Info", "NotApplied"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub reason: Reason,
    pub message: String,
}

/// Where a matching cluster stands with a set.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    Applied,
    InProgress,
    Held(Failure),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Verdict {
    /// `None` when everything is applied.
    pub reason: Option<Reason>,
    pub message: String,
}

/// Sums up the set's own `problems` and each cluster's standing. Clusters with one cause are named together.
pub fn verdict(problems: &[Failure], clusters: &[(&str, Standing)]) -> Verdict {
    let in_progress = Failure { reason: Reason::WaitingForCluster, message: IN_PROGRESS.into() };
    let mut groups: Vec<(&Failure, Vec<&str>)> = problems.iter().map(|problem| (problem, Vec::new())).collect();
    for (name, standing) in clusters {
        let failure = match standing {
            Standing::Applied => continue,
            Standing::InProgress => &in_progress,
            Standing::Held(failure) => failure,
        };
        match groups.iter_mut().find(|(known, _)| *known == failure) {
            Some((_, names)) => names.push(name),
            None => groups.push((failure, vec![name])),
        }
    }
    groups.sort_by_key(|(failure, _)| failure.reason);
    let applied = clusters.iter().filter(|(_, standing)| *standing == Standing::Applied).count();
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
    Verdict {
        reason: groups.first().map(|(failure, _)| failure.reason),
        message: shortened(&lines.join("\n* "), MESSAGE_LIMIT),
    }
}

/// A [`verdict`]'s message read back, which is all that the hub keeps of the causes.
#[derive(Default)]
pub struct Told<'a>(Vec<ToldCause<'a>>);

struct ToldCause<'a> {
    clusters: Vec<&'a str>,
    has_more: bool,
    message: &'a str,
}

impl<'a> Told<'a> {
    pub fn read(message: &'a str) -> Self {
        let with_clusters = |line: &'a str| {
            let (names, message) = line.split_once(": ")?;
            let cut = names.strip_suffix(" more").and_then(|names| names.rsplit_once(" and "));
            let clusters: Vec<_> = cut.map_or(names, |(named, _)| named).split(", ").collect();
            let are_names = clusters.iter().all(|name| check_dns_subdomain(name).is_ok());
            are_names.then_some(ToldCause { clusters, has_more: cut.is_some(), message })
        };
        let cause =
            |message| with_clusters(message).unwrap_or(ToldCause { clusters: vec![], has_more: false, message });
        Self(message.split("\n* ").skip(1).take(CAUSES_NAMED).map(cause).collect())
    }

    pub fn cause_for(&self, cluster: &str) -> Option<&'a str> {
        self.0.iter().find(|cause| cause.clusters.contains(&cluster)).map(|cause| cause.message)
    }

    /// The cause of the clusters that did not fit, if only one list was cut short.
    pub fn cause_for_the_unnamed(&self) -> Option<&'a str> {
        let mut cut = self.0.iter().filter(|cause| cause.has_more);
        cut.next().filter(|_| cut.next().is_none()).map(|cause| cause.message)
    }

    /// A fault of the set that holds up no cluster in particular.
    pub fn own_problem(&self) -> Option<&'a str> {
        self.0.iter().find(|cause| cause.clusters.is_empty()).map(|cause| cause.message)
    }
}

/// Where a version of the CRD keeps each shape in `status`.
pub struct Layout {
    older: Option<&'static [&'static str]>,
    standard: Option<&'static [&'static str]>,
}

impl Layout {
    /// A shape that the schema lacks is left out: the server would prune it, and each pass would write again.
    pub fn new(api_version: &str, status_fields: &[String]) -> Self {
        let if_kept =
            |path: &'static [&'static str]| status_fields.iter().any(|field| field == path[0]).then_some(path);
        if api_version.ends_with("/v1beta1") {
            Self { older: Some(&["conditions"]), standard: if_kept(&["v1beta2", "conditions"]) }
        } else {
            Self { older: if_kept(&["deprecated", "v1beta1", "conditions"]), standard: Some(&["conditions"]) }
        }
    }

    pub fn present(&self, status: &Value) -> Option<Condition> {
        Condition::find(&conditions_at(status, self.standard.or(self.older)?), TYPE).cloned()
    }

    /// The merge patch that makes `status` say `verdict`, or `None` if it does already.
    pub fn patch(&self, status: &Value, verdict: &Verdict, generation: i64, now: Timestamp) -> Option<Value> {
        let (severity, reason) = verdict.reason.map(Reason::translated).unzip();
        let shared =
            Condition { message: Some(verdict.message.clone()), ..Condition::new(TYPE, verdict.reason.is_none()) };
        let older = Condition {
            reason: verdict.reason.map(|reason| format!("{reason:?}")),
            severity: severity.map(Into::into),
            ..shared.clone()
        };
        let standard = Condition {
            reason: Some(reason.unwrap_or("Applied").into()),
            observed_generation: Some(generation),
            ..shared
        };
        let mut patch = Value::Null;
        for (path, condition) in [(self.older, older), (self.standard, standard)] {
            let Some(path) = path else { continue };
            let before = conditions_at(status, path);
            let mut after = before.clone();
            condition.set_in(&mut after, now);
            if after != before {
                *path.iter().fold(&mut patch, |value, step| &mut value[step]) = json!(after);
            }
        }
        if verdict.reason.is_none() && status["observedGeneration"] != generation {
            patch["observedGeneration"] = generation.into();
        }
        (!patch.is_null()).then_some(patch)
    }
}

fn conditions_at(status: &Value, path: &[&str]) -> Vec<Condition> {
    Vec::deserialize(path.iter().fold(status, |value, step| &value[step])).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failure(reason: Reason, message: &str) -> Failure {
        Failure { reason, message: message.into() }
    }

    #[test]
    fn clusters_are_counted_and_grouped_by_cause() {
        let down = || Standing::Held(failure(Reason::RemoteClusterClientFailed, "down"));
        let clusters = [("a", Standing::Applied), ("b", down()), ("c", Standing::InProgress), ("d", down())];
        let verdict = verdict(&[failure(Reason::RetrievingResourceFailed, "ConfigMap x: missing")], &clusters);
        assert_eq!(verdict.reason, Some(Reason::RetrievingResourceFailed));
        assert_eq!(
            verdict.message,
            "Applied to 1 of 4 clusters\n* ConfigMap x: missing\n* b, d: down\n* c: in progress"
        );
    }

    #[test]
    fn a_failing_fleet_fits_the_schema() {
        let names: Vec<String> = (0..5000).map(|n| format!("cluster-{n}")).collect();
        let held = |n: usize| Standing::Held(failure(Reason::ApplyFailed, &format!("{}{}", n % 50, "é".repeat(900))));
        let clusters: Vec<_> = names.iter().enumerate().map(|(n, name)| (name.as_str(), held(n))).collect();
        let message = verdict(&[], &clusters).message;
        assert!(message.len() <= MESSAGE_LIMIT && message.contains("cluster-950 and 80 more"));
    }

    #[test]
    fn a_patch_keeps_other_conditions_and_is_needed_once() {
        let layouts = [("x/v1beta1", "conditions"), ("x/v1beta1", "v1beta2"), ("x/v1beta2", "deprecated")];
        for (version, field) in layouts {
            let layout = Layout::new(version, &[field.to_owned()]);
            let other = json!({"type": "Paused", "status": "True", "message": ""});
            let mut status = json!({"conditions": [other]});
            let applied = verdict(&[], &[("a", Standing::Applied)]);
            let patch = layout.patch(&status, &applied, 3, Timestamp::UNIX_EPOCH).unwrap();
            json_patch::merge(&mut status, &patch);
            assert_eq!((&status["conditions"][0], &status["observedGeneration"]), (&other, &json!(3)));
            assert_eq!(layout.patch(&status, &applied, 3, Timestamp::MAX), None);
        }
    }

    #[test]
    fn a_failure_does_not_advance_the_observed_generation() {
        let failed = verdict(&[failure(Reason::WrongSecretType, "wrong")], &[]);
        let patch = Layout::new("x/v1beta2", &[]).patch(&Value::Null, &failed, 3, Timestamp::UNIX_EPOCH).unwrap();
        assert_eq!(
            (&patch["observedGeneration"], &patch["conditions"][0]["observedGeneration"]),
            (&Value::Null, &json!(3))
        );
    }

    #[test]
    fn a_verdict_reads_back() {
        let failure = |message: &str| Failure { reason: Reason::ApplyFailed, message: message.into() };
        let names: Vec<_> = (0..30).map(|number| format!("c{number}")).collect();
        let mut clusters: Vec<_> = names.iter().map(|name| (&**name, Standing::Held(failure("a: b")))).collect();
        clusters.push(("late", Standing::InProgress));
        let message = verdict(&[failure("ConfigMap x: it does not exist")], &clusters).message;
        let told = Told::read(&message);
        assert_eq!(["c19", "c20", "late"].map(|name| told.cause_for(name)), [Some("a: b"), None, Some(IN_PROGRESS)]);
        assert_eq!(told.cause_for_the_unnamed(), Some("a: b"));
        assert_eq!(told.own_problem(), Some("ConfigMap x: it does not exist"));
    }
}
