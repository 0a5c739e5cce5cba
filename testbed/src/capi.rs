//! Cluster API's objects, in either API version.

use serde_json::{Value, json};

use crate::{Api, ApiError, Objects, retry};

/// The type that a Secret needs to be a source.
pub const SECRET_TYPE: &str = "addons.cluster.x-k8s.io/resource-set";

/// The version that a hub stores Cluster API's kinds in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capi {
    /// Up to Cluster API 1.10.
    V1beta1,
    /// From Cluster API 1.11.
    V1beta2,
}

impl Capi {
    /// The flavour that `TESTBED_CAPI` names.
    pub fn from_env() -> Self {
        match std::env::var("TESTBED_CAPI").as_deref() {
            Ok("capi-v1.7") => Self::V1beta1,
            Ok("capi-latest" | "") | Err(_) => Self::V1beta2,
            Ok(other) => panic!("TESTBED_CAPI is {other:?}; it must be capi-v1.7 or capi-latest"),
        }
    }

    /// Its CRDs' name for [`crds::group`](crate::crds::group).
    pub fn folder(self) -> &'static str {
        match self {
            Self::V1beta1 => "capi-v1.7",
            Self::V1beta2 => "capi-latest",
        }
    }

    /// `v1beta1` or `v1beta2`.
    pub fn version(self) -> &'static str {
        match self {
            Self::V1beta1 => "v1beta1",
            Self::V1beta2 => "v1beta2",
        }
    }

    /// The `apiVersion` of sets and Bindings.
    pub fn addons(self) -> String {
        format!("addons.cluster.x-k8s.io/{}", self.version())
    }

    /// The Clusters of a namespace.
    pub fn clusters(self, hub: &Api, namespace: &str) -> Objects {
        hub.objects(&format!("cluster.x-k8s.io/{}", self.version()), "Cluster").within(namespace)
    }

    /// The ClusterResourceSets of a namespace.
    pub fn sets(self, hub: &Api, namespace: &str) -> Objects {
        hub.objects(&self.addons(), "ClusterResourceSet").within(namespace)
    }

    /// The ClusterResourceSetBindings of a namespace.
    pub fn bindings(self, hub: &Api, namespace: &str) -> Objects {
        hub.objects(&self.addons(), "ClusterResourceSetBinding").within(namespace)
    }

    /// Creates a Cluster whose infrastructure is ready. It still needs its [`kubeconfig_secret`].
    pub fn create_cluster(self, hub: &Api, namespace: &str, name: &str, labels: &Value) -> Result<Value, ApiError> {
        hub.create(&json!({
            "apiVersion": format!("cluster.x-k8s.io/{}", self.version()),
            "kind": "Cluster",
            "metadata": {"name": name, "namespace": namespace, "labels": labels},
            "spec": {"paused": false},
        }))?;
        let status = match self {
            Self::V1beta1 => json!({"infrastructureReady": true}),
            Self::V1beta2 => json!({"initialization": {"infrastructureProvisioned": true}}),
        };
        self.clusters(hub, namespace).patch_status(name, &status)
    }

    /// A set that is opted in and has no strategy. A source is a ConfigMap's name, or `Secret/` and a Secret's.
    pub fn set(self, namespace: &str, name: &str, match_labels: &Value, sources: &[&str]) -> Value {
        json!({
            "apiVersion": self.addons(),
            "kind": "ClusterResourceSet",
            "metadata": {"name": name, "namespace": namespace, "labels": {"hubtender.dev/managed": "true"}},
            "spec": {"clusterSelector": {"matchLabels": match_labels}, "resources": resources(sources)},
        })
    }

    /// A set's `ResourcesApplied` condition in the shape with `severity`, or null.
    pub fn old_condition(self, set: &Value) -> &Value {
        resources_applied(match self {
            Self::V1beta1 => &set["status"]["conditions"],
            Self::V1beta2 => &set["status"]["deprecated"]["v1beta1"]["conditions"],
        })
    }

    /// A set's `ResourcesApplied` condition in the standard shape, or null. CRDs before 1.9 have no room for it.
    pub fn standard_condition(self, set: &Value) -> &Value {
        resources_applied(match self {
            Self::V1beta1 => &set["status"]["v1beta2"]["conditions"],
            Self::V1beta2 => &set["status"]["conditions"],
        })
    }

    /// The `ResourcesApplied` condition that `kubectl` shows in this version, or null.
    pub fn condition(self, set: &Value) -> &Value {
        resources_applied(&set["status"]["conditions"])
    }

    /// Waits until the API server calls both of the service's webhooks for sets, which is a moment after readiness.
    #[track_caller]
    pub fn wait_for_admission(self, hub: &Api) {
        let probe = |labels| hub.dry_run().create(&self.set("default", "probe", &labels, &["probe"]));
        retry("the API server calls the webhooks", || match (probe(json!({"a": "b"})), probe(json!({}))) {
            (Ok(set), Err(denial)) if set["spec"]["strategy"].is_string() && denial.code == 422 => Ok(()),
            other => Err(format!("{other:?}")),
        });
    }
}

/// A set's `spec.resources`, from names as [`Capi::set`] takes them.
pub fn resources(sources: &[&str]) -> Value {
    let split = sources.iter().map(|source| source.split_once('/').unwrap_or(("ConfigMap", source)));
    split.map(|(kind, name)| json!({"kind": kind, "name": name})).collect()
}

/// The Secret through which a Cluster is reached.
pub fn kubeconfig_secret(namespace: &str, cluster: &str, kubeconfig: &Value) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {
            "name": format!("{cluster}-kubeconfig"),
            "namespace": namespace,
            "labels": {"cluster.x-k8s.io/cluster-name": cluster},
        },
        "type": "cluster.x-k8s.io/secret",
        "stringData": {"value": kubeconfig.to_string()},
    })
}

/// The hash that a Binding records for a source whose values, joined in key order, are `content`.
pub fn hash(content: &str) -> String {
    format!("sha256:{}", crate::pki::sha256(content.as_bytes()))
}

fn resources_applied(conditions: &Value) -> &Value {
    let mut conditions = conditions.as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == "ResourcesApplied").unwrap_or(&Value::Null)
}
