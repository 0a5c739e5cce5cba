//! The service runs with the rights that the chart gives it, so every test also shows that they are enough.

use std::sync::LazyLock;

use serde_json::{Value, json};
use testbed::{ControlPlane, User, parse_yaml};

static MANIFESTS: LazyLock<Vec<Value>> =
    LazyLock::new(|| parse_yaml(include_str!("../../../manifests/self-signed/hubtender.yaml")).unwrap());

/// The kinds that the tests' ChildSyncs and CleanupPolicies name on the hub, with the verbs that the docs ask for.
fn named_kinds() -> Value {
    let rule = |groups: &[&str], resources: &[&str], verbs: &[&str]| json!({"apiGroups": groups, "resources": resources, "verbs": verbs});
    let synced = ["get", "list", "watch", "create", "patch", "update", "delete"];
    let owner = ["get", "list", "watch"];
    let target = ["list", "watch", "patch"];
    json!([
        rule(&[""], &["configmaps", "secrets", "serviceaccounts"], &synced),
        rule(&["example.org"], &["websites", "websites/status"], &synced),
        rule(&["apps"], &["deployments"], &synced),
        rule(&["cluster.open-cluster-management.io"], &["managedclusters"], &owner),
        rule(
            &["computed.example.org", "fixed.example.org", "owned.example.org", "partial.example.org"],
            &["sites"],
            &owner
        ),
        rule(&["cluster.x-k8s.io", "work.open-cluster-management.io"], &["machines", "manifestworks"], &target),
        rule(&[""], &["services"], &target),
        rule(&["cluster.kubernetes-fleet.io"], &["memberclusters"], &target),
        rule(&["rbac.authorization.k8s.io"], &["clusterroles"], &["get", "list", "watch", "patch"]),
        rule(&[""], &["users"], &["impersonate"]),
    ])
}

/// Applies the plain manifests' namespace, roles and empty webhook configurations, and from then on gives the service a
/// token that has no other rights.
pub fn confine(hub: &ControlPlane) {
    let rbac = "rbac.authorization.k8s.io/v1";
    for mut object in MANIFESTS.clone() {
        if object["subjects"].is_array() {
            // The audit log knows the service by this name.
            object["subjects"] = json!([{"kind": "User", "name": User::Hubtender.name()}]);
        }
        if object["aggregationRule"].is_object() {
            let metadata =
                json!({"name": "tests", "labels": object["aggregationRule"]["clusterRoleSelectors"][0]["matchLabels"]});
            let role = json!({"apiVersion": rbac, "kind": "ClusterRole", "metadata": metadata, "rules": named_kinds()});
            hub.api().create(&role).unwrap();
            // Most hubs have no controller manager to do the aggregating.
            object["rules"] = named_kinds();
        }
        let kind = object["kind"].as_str().unwrap();
        if object["apiVersion"] == rbac || kind == "Namespace" || kind.ends_with("WebhookConfiguration") {
            hub.api().create(&object).unwrap();
        }
    }
    hub.confine_service().unwrap();
    let secrets = hub.api().with_token(&hub.confined_token()).objects("v1", "Secret");
    testbed::retry("the roles are in force", || secrets.list());
}
