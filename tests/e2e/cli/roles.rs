//! The chart's viewer and editor roles for Deliveries, as users who hold nothing else.

use std::path::PathBuf;

use serde_json::{Value, json};
use testbed::cli::{Ran, command};
use testbed::{Api, ApiError, eventually, retry};

use super::delivery_helpers::{delivery, rolled_out, two_members};
use super::status_helpers::OURS;
use crate::install::render;
use crate::world::{HUBTENDER, Scene, assert_mentions};

const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// Applies the roles of a release that is named after the scene, and gives their names.
fn install_roles(scene: &Scene, values: &[&str]) -> Vec<String> {
    let mut roles = render(&scene.ns, &scene.ns, values);
    roles.retain(|object| object["metadata"]["name"].as_str().unwrap().contains(":delivery-"));
    let apply = |role| scene.hub().apply(role).unwrap()["metadata"]["name"].as_str().unwrap().to_owned();
    roles.iter().map(apply).collect()
}

/// A user with one ClusterRole, bound in the scene's namespace.
struct Holder {
    api: Api,
    kubeconfig: PathBuf,
}

impl Holder {
    fn of(scene: &Scene, role: &str) -> Self {
        let (hub, ns, name) = (scene.hub(), &scene.ns, role.replace(':', "-"));
        let metadata = json!({"name": name, "namespace": ns});
        hub.create(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})).unwrap();
        let binding = json!({
            "apiVersion": RBAC, "kind": "RoleBinding", "metadata": metadata,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": ns}],
        });
        hub.create(&binding).unwrap();
        let path = format!("/api/v1/namespaces/{ns}/serviceaccounts/{name}/token");
        let issued = hub.request("POST", &path, Some(&json!({"spec": {}}))).unwrap();
        let token = issued["status"]["token"].as_str().unwrap();
        let mut config = scene.world.hub.kubeconfig_for(scene.world.hub.address(), token);
        config["contexts"][0]["context"]["namespace"] = ns.as_str().into();
        let kubeconfig = testbed::scratch_dir("holder").unwrap().join("kubeconfig");
        std::fs::write(&kubeconfig, config.to_string()).unwrap();
        let api = hub.with_token(token);
        retry("the role is in force", || api.objects(OURS, "Delivery").within(ns).list());
        Self { api, kubeconfig }
    }

    fn cli(&self, words: &str) -> Ran {
        Ran::of(&mut command(HUBTENDER, Some(&self.kubeconfig), &Vec::from_iter(words.split(' '))), b"")
    }

    /// Runs `rollout status` to a good end, which needs a watch.
    fn follow(&self) -> Ran {
        self.cli(&format!("rollout status app --timeout={}s", testbed::timeout().as_secs())).exits(0)
    }
}

#[track_caller]
fn assert_forbidden<T: std::fmt::Debug>(outcome: Result<T, ApiError>, verb: &str, resource: &str) {
    let refusal = outcome.unwrap_err();
    assert_eq!(refusal.code, 403, "{refusal}");
    assert_mentions(&refusal.message, &[&format!("cannot {verb} resource \"{resource}\"")]);
}

/// What neither role allows.
fn assert_confined(scene: &Scene, api: &Api) {
    let objects = |api_version, kind| api.objects(api_version, kind).within(&scene.ns);
    let relabel = json!({"metadata": {"labels": {"name": "other"}}});
    assert_forbidden(objects("v1", "Secret").get("edge-0-kubeconfig"), "get", "secrets");
    assert_forbidden(objects("v1", "Secret").list(), "list", "secrets");
    assert_forbidden(objects("v1", "ConfigMap").patch("app", &relabel), "patch", "configmaps");
    assert_forbidden(objects(OURS, "Member").patch("edge-0", &relabel), "patch", "members");
    assert_forbidden(objects(OURS, "Delivery").patch_status("app", &json!({})), "patch", "deliveries/status");
    assert_forbidden(api.objects(OURS, "Delivery").within("default").list(), "list", "deliveries");
}

fn gated(scene: &Scene, approval: &str) -> Value {
    let stage = json!({"name": "prod", "selector": {"matchLabels": {"fleet": "all"}}, "approval": approval});
    delivery(scene, "app", &json!({"rollout": {"stages": [stage]}}))
}

#[test]
fn an_editor_runs_a_rollout_and_a_viewer_can_only_follow_it() {
    let scene = two_members();
    let roles = install_roles(&scene, &["rbac.deliveryRoles.enabled=true"]);
    let [viewer, editor] = ["viewer", "editor"].map(|it| Holder::of(&scene, &format!("{}:delivery-{it}", scene.ns)));
    scene.put_marker("app", "one");
    assert_forbidden(viewer.api.create(&gated(&scene, "Automatic")), "create", "deliveries");
    editor.api.create(&gated(&scene, "Automatic")).unwrap();
    assert_eq!(editor.follow().stderr, "");
    assert_mentions(&viewer.follow().stderr, &["may be about earlier sources", "cannot get resource \"configmaps\""]);
    for user in [&viewer, &editor] {
        eventually("the Delivery is ready", || user.cli("why delivery/app"), |ran| ran.code == Some(0));
        user.cli("why member/edge-0").exits(0);
        assert_mentions(&user.cli("status").exits(0).stdout, &["edge-1", "delivery/app", "cannot read childsyncs"]);
        assert_mentions(&user.cli("rollout history app").exits(0).stdout, &["current"]);
        user.api.objects("v1", "Event").within(&scene.ns).list().unwrap();
        let leases = format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", scene.ns);
        user.api.request("GET", &format!("{leases}?fieldSelector=metadata.name%3D{}", scene.ns), None).unwrap();
        assert_forbidden(user.api.request("GET", &leases, None), "list", "leases");
        assert_confined(&scene, &user.api);
    }

    let deliveries = |user: &Holder| user.api.objects(OURS, "Delivery").within(&scene.ns);
    deliveries(&editor).patch("app", &json!({"spec": gated(&scene, "Manual")["spec"]})).unwrap();
    rolled_out(&scene, "app").exits(0);
    scene.put_marker("app", "two");
    eventually(
        "it waits",
        || viewer.cli("rollout status app --watch=false").stdout,
        |it| it.contains("AwaitingApproval"),
    );
    for (request, value) in [("rollout approve app", "two"), ("rollout undo app", "one")] {
        assert_mentions(&viewer.cli(request).exits(3).stderr, &["cannot patch resource \"deliveries\""]);
        editor.cli(request).exits(0);
        editor.follow();
        scene.wait_marker(0, "app", value);
    }
    assert_forbidden(deliveries(&viewer).delete("app"), "delete", "deliveries");
    deliveries(&editor).delete("app").unwrap();
    let labels =
        |role: &String| scene.hub().objects(RBAC, "ClusterRole").get(role).unwrap()["metadata"]["labels"].take();
    assert!(roles.iter().all(|role| !labels(role).to_string().contains("aggregate-to")));
}

#[test]
fn the_roles_exist_and_join_the_built_in_ones_only_on_request() {
    let scene = Scene::shared();
    assert_eq!(install_roles(&scene, &[]), [""; 0]);
    assert_eq!(install_roles(&scene, &["rbac.deliveryRoles=null"]), [""; 0]);
    let values = ["enabled=true", "aggregateViewerTo={view}", "aggregateEditorTo={admin}"];
    let roles = install_roles(&scene, &[&values.map(|value| format!("rbac.deliveryRoles.{value}")).join(",")]);
    let [view, edit, admin] = ["view", "edit", "admin"].map(|role| Holder::of(&scene, role).api.dry_run());
    let wanted = delivery(&scene, "app", &json!({}));
    retry("an admin may create a Delivery", || admin.create(&wanted));
    for api in [view, edit] {
        assert_forbidden(api.create(&wanted), "create", "deliveries");
    }
    for role in roles {
        scene.hub().objects(RBAC, "ClusterRole").delete(&role).unwrap();
    }
}
