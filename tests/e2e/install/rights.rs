//! What the chart's roles allow, as a real API server authorizes them. That they are enough is shown by the whole suite,
//! whose service has no others.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::{Value, json};
use testbed::{Api, eventually, parse_yaml};

use super::{items, read, render, run, text};
use crate::world::{HUBTENDER, Scene};

struct Account {
    hub: Api,
    user: String,
}

impl Account {
    /// Applies the RBAC of an installation that is named after the scene and lives in its namespace.
    fn install(scene: &Scene, values: &[&str]) -> Self {
        let is_rbac = |object: &&Value| text(&object["apiVersion"]).starts_with("rbac.");
        for object in render(&scene.ns, &scene.ns, values).iter().filter(is_rbac) {
            scene.hub().apply(object).unwrap();
        }
        Self { hub: scene.hub().clone(), user: format!("system:serviceaccount:{0}:{0}", scene.ns) }
    }

    /// A right is `verb resource[.group] [namespace]/[name]`.
    fn may(&self, right: &str) -> bool {
        let [verb, resource, object] = right.split(' ').collect::<Vec<_>>()[..] else { panic!("{right}") };
        let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
        let (namespace, name) = object.split_once('/').unwrap();
        let wanted = json!({"verb": verb, "group": group, "resource": resource, "namespace": namespace, "name": name});
        let spec = json!({"user": self.user, "resourceAttributes": wanted});
        let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec});
        self.hub.create(&review).unwrap()["status"]["allowed"] == true
    }

    #[track_caller]
    fn assert_rights(&self, granted: &[&str], withheld: &[&str]) {
        for right in granted {
            eventually(&format!("it may {right}"), || self.may(right), |may| *may);
        }
        for right in withheld {
            assert!(!self.may(right), "it may {right}");
        }
    }
}

#[test]
fn one_controller_gets_its_own_rights_and_no_others() {
    let scene = Scene::shared();
    let ns = &scene.ns;
    let webhooks = "mutatingwebhookconfigurations.admissionregistration.k8s.io";
    Account::install(&scene, &["controllers={addon-labels}"]).assert_rights(
        &[
            "patch managedclusters.cluster.open-cluster-management.io /edge",
            &format!("patch {webhooks} /{ns}-kinds"),
            &format!("get secrets {ns}/{ns}-webhook-tls"),
        ],
        &[
            &format!("patch {webhooks} /hubtender"),
            &format!("create {webhooks} /"),
            &format!("get secrets {ns}/other"),
            &format!("patch leases.coordination.k8s.io {ns}/other"),
            "list secrets /",
            "list clusterresourcesets.addons.cluster.x-k8s.io /",
            "create subjectaccessreviews.authorization.k8s.io /",
        ],
    );
}

#[test]
fn an_installation_for_one_namespace_has_no_rights_in_another() {
    let scene = Scene::shared();
    let served = Scene::shared();
    Account::install(&scene, &[&format!("watchNamespace={}", served.ns)]).assert_rights(
        &[&format!("list secrets {}/", served.ns), &format!("patch deliveries.hubtender.dev {}/a", served.ns)],
        &["list secrets /", "get secrets default/a", "list managedclusters.cluster.open-cluster-management.io /"],
    );
}

#[test]
fn a_labelled_role_grants_a_kind_that_users_name() {
    let scene = Scene::shared();
    let account = Account::install(&scene, &["controllers={cleanup}"]);
    let right = "patch gadgets.rights.test /a";
    account.assert_rights(&["list cleanuppolicies.hubtender.dev /"], &[right]);
    let role = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": {"name": format!("{}-gadgets", scene.ns), "labels": {"hubtender.dev/aggregate-to-hubtender": "true"}},
        "rules": [{"apiGroups": ["rights.test"], "resources": ["gadgets"], "verbs": ["patch"]}],
    });
    scene.hub().create(&role).unwrap();
    account.assert_rights(&[right], &[]);
}

#[test]
fn the_chart_knows_every_controller_and_grants_no_wildcard() {
    // The missing kubeconfig would keep the service from any cluster.
    let mut command = Command::new(HUBTENDER);
    let refusal = run(command.args(["run", "--kubeconfig=none", "--controllers=?"])).unwrap_err();
    let choices = refusal.split_once("[possible values: ").unwrap().1.split_once(']').unwrap().0;
    let in_binary: BTreeSet<_> = choices.split(',').map(str::trim).collect();

    let rights = &parse_yaml(&read("manifests/chart/files/rights.yaml")).unwrap()[0];
    let in_chart: BTreeSet<_> = rights.as_object().unwrap().keys().map(String::as_str).collect();
    assert_eq!(in_chart, in_binary);
    assert!(!rights.to_string().contains('*'));
    let schema: Value = serde_json::from_str(&read("manifests/chart/values.schema.json")).unwrap();
    let in_schema = items(&schema["properties"]["controllers"]["items"]["enum"]).map(text);
    assert_eq!(in_schema.collect::<BTreeSet<_>>(), in_chart);
}
