//! Tells a healthy workload that is changing its size from one that has lost pods or is being updated.
//!
//! One status cannot show which it is, so each is compared with the workload as it was when last healthy.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
};

use serde_json::Value;

use super::assessment::Health;

/// The workloads that are healthy, or have only been scaled since they were, by UID.
#[derive(Default)]
pub struct HealthyWorkloads(HashMap<String, Baseline>);

#[derive(Clone, Copy)]
struct Baseline {
    workload: Workload,
    is_scaling: bool,
}

/// What is compared of a Deployment, StatefulSet, DaemonSet, ReplicaSet or ReplicationController.
#[derive(Clone, Copy)]
pub struct Workload {
    /// A hash of its manifest, and of its live spec without `replicas`.
    content: u64,
    generation: i64,
    wanted: i64,
    available: i64,
}

impl Workload {
    /// `None` for any other kind. `manifest` is the digest of what was delivered, so that a revision which changes
    /// `replicas` is an update.
    pub fn of(group: &str, kind: &str, manifest: &str, object: &Value) -> Option<Self> {
        let count = |field: &str| object["status"][field].as_i64().unwrap_or(0);
        let replicas = || object["spec"]["replicas"].as_i64().unwrap_or(1);
        let (wanted, available) = match (group, kind) {
            ("apps", "DaemonSet") => (count("desiredNumberScheduled"), count("numberAvailable")),
            ("apps", "StatefulSet") => (replicas(), count("readyReplicas")),
            ("apps", "Deployment" | "ReplicaSet") | ("", "ReplicationController") => {
                (replicas(), count("availableReplicas"))
            }
            _ => return None,
        };
        let mut hasher = DefaultHasher::new();
        manifest.hash(&mut hasher);
        object["spec"]
            .as_object()?
            .iter()
            .filter(|(field, _)| *field != "replicas")
            .for_each(|it| it.hash(&mut hasher));
        let generation = object["metadata"]["generation"].as_i64().unwrap_or(0);
        Some(Self { content: hasher.finish(), generation, wanted, available })
    }
}

impl HealthyWorkloads {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Records a workload's `health`, and returns it with `Scaling` in place of `Pending` if that is all it does.
    pub fn assess(&mut self, uid: &str, now: Workload, health: Health) -> Health {
        let before = self.0.remove(uid);
        let (baseline, health) = match (health, before.and_then(|before| before.scaled_to(now))) {
            (Health::Healthy, _) => (Baseline { workload: now, is_scaling: false }, Health::Healthy),
            (Health::Pending(why), Some(baseline)) => (baseline, Health::Scaling(format!("it is scaling: {why}"))),
            (health, _) => return health,
        };
        self.0.insert(uid.into(), baseline);
        health
    }

    pub fn retain(&mut self, exists: impl Fn(&str) -> bool) {
        self.0.retain(|uid, _| exists(uid));
    }
}

impl Baseline {
    /// The next baseline, if only the size has changed and no pod that is still wanted has been lost.
    fn scaled_to(self, now: Workload) -> Option<Self> {
        let Self { workload: before, is_scaling } = self;
        // A size that went up and down again between two looks shows only in the generation.
        let is_resized = is_scaling || now.wanted != before.wanted || now.generation != before.generation;
        let has_kept_pods = now.available >= before.available.min(before.wanted).min(now.wanted);
        (now.content == before.content && is_resized && has_kept_pods)
            .then_some(Self { workload: now, is_scaling: true })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{super::Checks, *};

    /// Assesses the steps in turn. Each is the number of pods wanted and available, the image and the manifest.
    fn assess(kind: &str, steps: &[(i64, i64, &str, &str)]) -> Vec<&'static str> {
        let mut workloads = HealthyWorkloads::default();
        let mut assess = |&(wanted, available, image, manifest): &(i64, i64, &str, &str)| {
            let object = json!({
                "spec": {"replicas": (kind != "DaemonSet").then_some(wanted), "template": image},
                "status": {
                    "observedGeneration": 1, "replicas": available, "updatedReplicas": available,
                    "readyReplicas": available, "availableReplicas": available, "desiredNumberScheduled": wanted,
                    "updatedNumberScheduled": available, "numberAvailable": available,
                },
            });
            let workload = Workload::of("apps", kind, manifest, &object).unwrap();
            match workloads.assess("uid", workload, Checks::default().assess("apps", kind, &object, false)) {
                Health::Healthy => "healthy",
                Health::Scaling(_) => "scaling",
                Health::Pending(_) | Health::Failed(_) => "unhealthy",
            }
        };
        steps.iter().map(&mut assess).collect()
    }

    fn sized(kind: &str, sizes: &[(i64, i64)]) -> Vec<&'static str> {
        assess(kind, &sizes.iter().map(|&(wanted, available)| (wanted, available, "a", "a")).collect::<Vec<_>>())
    }

    #[test]
    fn a_healthy_workload_scales_until_it_loses_a_pod_that_it_still_wants() {
        for kind in ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"] {
            assert_eq!(sized(kind, &[(2, 2), (5, 2), (5, 4), (5, 5)]), ["healthy", "scaling", "scaling", "healthy"]);
            assert_eq!(
                sized(kind, &[(2, 2), (5, 4), (5, 3), (6, 5)]),
                ["healthy", "scaling", "unhealthy", "unhealthy"]
            );
            assert_eq!(sized(kind, &[(2, 2), (2, 1)]), ["healthy", "unhealthy"]);
            assert_eq!(sized(kind, &[(2, 1), (3, 2)]), ["unhealthy", "unhealthy"]);
        }
        assert_eq!(sized("Deployment", &[(5, 5), (2, 4), (2, 3)]), ["healthy", "scaling", "scaling"]);
    }

    #[test]
    fn a_new_template_or_manifest_is_not_scaling() {
        for (image, manifest) in [("b", "a"), ("a", "b")] {
            assert_eq!(assess("Deployment", &[(2, 2, "a", "a"), (3, 2, image, manifest)]), ["healthy", "unhealthy"]);
        }
    }
}
