//! Assesses the health of a live object. A status that describes an older generation never counts, healthy or failed.

use serde_json::Value;

use crate::{
    api::{condition::shortened, delivery::HealthCheck, kind::group_of},
    rules::{cause::Cause, expression::Template},
};

const MESSAGE_LIMIT: usize = 200;
/// Kinds that are healthy as soon as they exist, unless the Delivery has its own check for them.
const ALWAYS_HEALTHY: &str = "ConfigMap Secret ServiceAccount Service Namespace LimitRange ResourceQuota Role RoleBinding \
    ClusterRole ClusterRoleBinding NetworkPolicy PodDisruptionBudget PriorityClass StorageClass CronJob Ingress \
    HorizontalPodAutoscaler MutatingWebhookConfiguration ValidatingWebhookConfiguration";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    Healthy,
    /// The object is not healthy yet, for this reason.
    Pending(String),
    /// Waiting will not help.
    Failed(String),
}

/// A Delivery's `spec.health.checks`. A kind that has none is assessed by the built-in rules.
#[derive(Debug, Default)]
pub struct Checks(Vec<Check>);

#[derive(Debug)]
struct Check {
    group: String,
    kind: String,
    healthy: Template,
    failed: Option<Template>,
}

impl Checks {
    pub(super) fn compile(specs: &[HealthCheck], causes: &mut Vec<Cause>) -> Self {
        let mut checks = Self::default();
        for (index, spec) in specs.iter().enumerate() {
            let path = format!("spec.health.checks[{index}]");
            let group = group_of(&spec.api_version);
            if checks.has_own(group, &spec.kind) {
                causes.push(Cause::new(&path, "its kind has a check already; join the two"));
            }
            let mut compile =
                |name, text| predicate(text, &format!("{path}.{name}")).map_err(|found| causes.extend(found)).ok();
            let healthy = compile("healthy", &spec.healthy);
            let failed = spec.failed.as_deref().and_then(|text| compile("failed", text));
            let check = |healthy| Check { group: group.into(), kind: spec.kind.clone(), healthy, failed };
            checks.0.extend(healthy.map(check));
        }
        checks
    }

    fn own(&self, group: &str, kind: &str) -> Option<&Check> {
        self.0.iter().find(|check| check.group == group && check.kind == kind)
    }

    /// Whether the Delivery has a check of its own for the kind. Such a check runs expressions, and so can block.
    pub fn has_own(&self, group: &str, kind: &str) -> bool {
        self.own(group, kind).is_some()
    }

    /// Whether an object of the kind can be anything but healthy.
    pub fn covers(&self, group: &str, kind: &str) -> bool {
        let is_built_in = !group.contains('.') || group.ends_with(".k8s.io");
        self.has_own(group, kind) || !(is_built_in && ALWAYS_HEALTHY.split_whitespace().any(|listed| listed == kind))
    }

    /// With `confidential`, the result quotes no message of the object's, which may repeat its spec.
    pub fn assess(&self, group: &str, kind: &str, object: &Value, confidential: bool) -> Health {
        let live = Status { object, status: &object["status"], confidential };
        if !self.covers(group, kind) {
            return Health::Healthy;
        }
        if live.is_behind(live.status) {
            return Health::Pending("its controller has not seen the latest change".into());
        }
        match (self.own(group, kind), group, kind) {
            (Some(check), ..) => check.assess(object, confidential),
            (_, "apps", "Deployment" | "DaemonSet" | "StatefulSet") if live.status["observedGeneration"].is_null() => {
                Health::Pending("its controller has not seen it yet".into())
            }
            (_, "apps", "Deployment") => live.deployment(),
            (_, "apps", "DaemonSet") => live.daemon_set(),
            (_, "apps", "StatefulSet") => live.stateful_set(),
            (_, "batch", "Job") => live.awaiting("Complete", ("Failed", "True")),
            (_, "apiextensions.k8s.io", _) => live.awaiting("Established", ("NamesAccepted", "False")),
            (_, "", "PersistentVolumeClaim") => live.in_phase(&["Bound"], "Lost"),
            (_, "", "Pod") if live.status["phase"] != "Running" => live.in_phase(&["Succeeded"], "Failed"),
            _ => live.standard(),
        }
    }
}

fn predicate(text: &str, path: &str) -> Result<Template, Vec<Cause>> {
    let text = text.trim();
    if !text.starts_with("${") || !text.ends_with('}') {
        return Err(vec![Cause::new(path, "must be one expression, such as ${object.status.phase == 'Ready'}")]);
    }
    Template::compile_str(text, path, &["object"])
}

impl Check {
    /// An expression that cannot be evaluated does not mean failure, since a new object has no status for the
    /// expression to read.
    fn assess(&self, object: &Value, confidential: bool) -> Health {
        let run = |template: &Template| template.render(&[("object", object)]);
        if self.failed.as_ref().is_some_and(|failed| run(failed) == Ok(Value::Bool(true))) {
            return Health::Failed("its `failed` check is true".into());
        }
        match run(&self.healthy) {
            Ok(Value::Bool(true)) => Health::Healthy,
            Ok(Value::Bool(false)) => Health::Pending("its `healthy` check is false".into()),
            Ok(_) => Health::Pending("its `healthy` check gives neither true nor false".into()),
            Err(_) if confidential => {
                Health::Pending("its `healthy` check fails (details withheld: they may quote a Secret)".into())
            }
            Err(cause) => Health::Pending(cause.to_string()),
        }
    }
}

/// The built-in rules, over one object.
struct Status<'a> {
    object: &'a Value,
    status: &'a Value,
    confidential: bool,
}

impl Status<'_> {
    fn is_behind(&self, report: &Value) -> bool {
        let generations = report["observedGeneration"].as_i64().zip(self.object["metadata"]["generation"].as_i64());
        generations.is_some_and(|(observed, latest)| observed < latest)
    }

    fn condition(&self, name: &str) -> Option<&Value> {
        self.status["conditions"].as_array()?.iter().find(|condition| condition["type"] == name)
    }

    /// The condition in words, if it has this status.
    fn when(&self, name: &str, status: &str) -> Option<String> {
        let condition = self.condition(name).filter(|found| found["status"] == status && !self.is_behind(found))?;
        let fields = if self.confidential { &["reason"][..] } else { &["reason", "message"] };
        let details = fields.iter().filter_map(|field| condition[field].as_str()).filter(|text| !text.is_empty());
        let details: String = details.map(|text| format!(": {text}")).collect();
        Some(shortened(&format!("{name} is {status}{details}"), MESSAGE_LIMIT))
    }

    fn count(&self, field: &str) -> i64 {
        self.status[field].as_i64().unwrap_or(0)
    }

    fn replicas(&self) -> i64 {
        self.object["spec"]["replicas"].as_i64().unwrap_or(1)
    }

    fn updates_itself(&self) -> bool {
        self.object["spec"]["updateStrategy"]["type"] != "OnDelete"
    }

    /// Healthy once every goal is met. A goal is a field of `status`, the number that it must reach, and the word for
    /// such pods in a message.
    fn reaching(&self, goals: &[(&str, i64, &str)]) -> Health {
        match goals.iter().find(|(field, goal, _)| self.count(field) < *goal) {
            Some((field, goal, word)) => Health::Pending(format!("{} of {goal} pods are {word}", self.count(field))),
            None => Health::Healthy,
        }
    }

    fn deployment(&self) -> Health {
        let wanted = self.replicas();
        let old = self.count("replicas").saturating_sub(self.count("updatedReplicas"));
        let health = match self
            .reaching(&[("updatedReplicas", wanted, "updated"), ("availableReplicas", wanted, "available")])
        {
            Health::Healthy if old > 0 => Health::Pending(format!("{old} old pods remain")),
            health => health,
        };
        self.when("Progressing", "False").filter(|_| health != Health::Healthy).map_or(health, Health::Failed)
    }

    fn daemon_set(&self) -> Health {
        let wanted = self.count("desiredNumberScheduled");
        let updated = if self.updates_itself() { wanted } else { 0 };
        self.reaching(&[("updatedNumberScheduled", updated, "updated"), ("numberAvailable", wanted, "available")])
    }

    fn stateful_set(&self) -> Health {
        let held_back = self.object["spec"]["updateStrategy"]["rollingUpdate"]["partition"].as_i64().unwrap_or(0);
        let updated = if self.updates_itself() { self.replicas().saturating_sub(held_back) } else { 0 };
        self.reaching(&[("updatedReplicas", updated, "updated"), ("readyReplicas", self.replicas(), "ready")])
    }

    /// Healthy once the condition `goal` is true, and failed if the condition `failure` has the given status.
    fn awaiting(&self, goal: &str, (failure, status): (&str, &str)) -> Health {
        match (self.when(failure, status), self.when(goal, "True")) {
            (Some(failure), _) => Health::Failed(failure),
            (None, Some(_)) => Health::Healthy,
            (None, None) => Health::Pending(format!("it is not {goal} yet")),
        }
    }

    fn in_phase(&self, good: &[&str], bad: &str) -> Health {
        match self.status["phase"].as_str().unwrap_or("Pending") {
            phase if good.contains(&phase) => Health::Healthy,
            phase if phase == bad => Health::Failed(format!("it is {bad}")),
            phase => Health::Pending(shortened(&format!("it is {phase}"), MESSAGE_LIMIT)),
        }
    }

    fn standard(&self) -> Health {
        if let Some(stalled) = self.when("Stalled", "True") {
            return Health::Failed(stalled);
        }
        if let Some(busy) = self.when("Reconciling", "True") {
            return Health::Pending(busy);
        }
        let Some(goal) = ["Ready", "Available"].into_iter().find(|name| self.condition(name).is_some()) else {
            return Health::Healthy;
        };
        if self.when(goal, "True").is_some() {
            return Health::Healthy;
        }
        Health::Pending(self.when(goal, "False").unwrap_or_else(|| format!("it is not {goal} yet")))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn condition(name: &str, status: &str) -> Value {
        json!({"conditions": [{"type": name, "status": status, "reason": "Why", "message": "hunter2"}]})
    }

    #[test]
    fn each_kind_is_judged_by_its_own_status() {
        let pods = |updated, available, all| {
            json!({"updatedReplicas": updated, "availableReplicas": available, "readyReplicas": available,
                   "replicas": all, "updatedNumberScheduled": updated, "numberAvailable": available,
                   "desiredNumberScheduled": 2})
        };
        let stale = json!({"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}]});
        let cases = [
            ("apps", "Deployment", pods(2, 2, 2), "Healthy"),
            ("apps", "Deployment", pods(2, 2, 3), "1 old pods remain"),
            ("apps", "Deployment", json!({"observedGeneration": 1}), "has not seen the latest"),
            ("apps", "Deployment", json!({"observedGeneration": null}), "has not seen it"),
            ("apps", "Deployment", condition("Progressing", "False"), "Failed"),
            ("apps", "DaemonSet", pods(2, 1, 2), "1 of 2 pods are available"),
            ("apps", "DaemonSet", pods(2, 2, 2), "Healthy"),
            ("apps", "StatefulSet", pods(1, 2, 2), "1 of 2 pods are updated"),
            ("apps", "StatefulSet", pods(2, 2, 2), "Healthy"),
            ("batch", "Job", json!({}), "Pending"),
            ("batch", "Job", condition("Complete", "True"), "Healthy"),
            ("batch", "Job", condition("Failed", "True"), "Failed"),
            ("apiextensions.k8s.io", "CustomResourceDefinition", condition("NamesAccepted", "False"), "Failed"),
            ("", "PersistentVolumeClaim", json!({"phase": "Pending"}), "Pending"),
            ("", "PersistentVolumeClaim", json!({"phase": "Bound"}), "Healthy"),
            ("a.org", "Service", condition("Ready", "False"), "Ready is False: Why: hunter2"),
            ("a.org", "A", condition("Stalled", "True"), "Failed"),
            ("a.org", "A", stale, "Pending"),
            ("a.org", "A", json!({}), "Healthy"),
        ];
        for (group, kind, status, expected) in cases {
            let mut object =
                json!({"metadata": {"generation": 2}, "spec": {"replicas": 2}, "status": {"observedGeneration": 2}});
            json_patch::merge(&mut object["status"], &status);
            let health = format!("{:?}", Checks::default().assess(group, kind, &object, false));
            assert!(health.contains(expected), "{kind} {status}: {health}");
        }
    }

    #[test]
    fn a_confidential_objects_message_is_left_out() {
        let health = Checks::default().assess("a.org", "A", &json!({"status": condition("Ready", "False")}), true);
        assert_eq!(health, Health::Pending("Ready is False: Why".into()));
    }

    #[test]
    fn a_checks_error_quotes_nothing_confidential() {
        let check = json!({"apiVersion": "v1", "kind": "Secret", "healthy": "${object.data[object.data.a] == 'up'}"});
        let checks = Checks::compile(&[serde_json::from_value(check).unwrap()], &mut Vec::new());
        let health = checks.assess("", "Secret", &json!({"data": {"a": "hunter2"}}), true);
        assert!(matches!(health, Health::Pending(why) if why.contains("withheld") && !why.contains("hunter2")));
    }

    #[test]
    fn a_check_replaces_the_built_in_rule_and_waits_out_its_errors() {
        let check = json!({"apiVersion": "v1", "kind": "ConfigMap",
                           "healthy": "${object.data.a == 'up'}", "failed": "${object.data.a == 'dead'}"});
        let checks = Checks::compile(&[serde_json::from_value(check).unwrap()], &mut Vec::new());
        let assess = |object| checks.assess("", "ConfigMap", &object, false);
        assert_eq!(assess(json!({"data": {"a": "up"}})), Health::Healthy);
        assert!(matches!(assess(json!({"data": {"a": "dead"}})), Health::Failed(_)));
        assert!(matches!(assess(json!({})), Health::Pending(why) if why.contains("no such key")));
    }
}
