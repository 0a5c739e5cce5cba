//! NestedCluster readiness. In each namespace the NestedCluster is `nested`, its owner `owner`, and the control plane
//! `plane`.

use serde_json::{Value, json};
use testbed::capi::Capi;
use testbed::{Objects, Request, User, crds, eventually};

use crate::world::{Scene, World, assert_mentions, capi_hub};

const NESTED: &str = "infrastructure.cluster.x-k8s.io/v1alpha4";
const PLANES: &str = "controlplane.cluster.x-k8s.io/v1alpha4";
const PAUSED: &str = "cluster.x-k8s.io/paused";
const MANAGED_BY: &str = "cluster.x-k8s.io/managed-by";
const FILTER: &str = "cluster.x-k8s.io/watch-filter";

struct NestedScene(Scene);

impl NestedScene {
    fn nested(&self) -> Objects {
        self.0.on_hub(NESTED, "NestedCluster")
    }

    fn planes(&self) -> Objects {
        self.0.on_hub(PLANES, "NestedControlPlane")
    }

    fn reference(&self, kind: &str) -> Value {
        match self.0.capi {
            Capi::V1beta1 => json!({"apiVersion": PLANES, "kind": kind, "name": "plane", "namespace": self.0.ns}),
            Capi::V1beta2 => json!({"apiGroup": "controlplane.cluster.x-k8s.io", "kind": kind, "name": "plane"}),
        }
    }

    fn create(&self, api_version: &str, kind: &str, name: &str, mut metadata: Value, spec: Value) -> Value {
        json_patch::merge(&mut metadata, &json!({"name": name, "namespace": self.0.ns}));
        let object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec});
        self.0.hub().create(&object).unwrap()
    }

    /// Creates the Cluster, and returns the metadata that makes it an owner, without the `controller` flag.
    fn create_owner(&self, spec: Value) -> Value {
        let version = format!("cluster.x-k8s.io/{}", self.0.capi.version());
        let uid = self.create(&version, "Cluster", "owner", json!({}), spec)["metadata"]["uid"].take();
        json!({"ownerReferences": [{"apiVersion": version, "kind": "Cluster", "name": "owner", "uid": uid}]})
    }

    fn create_referring_owner(&self) -> Value {
        self.create_owner(json!({"controlPlaneRef": self.reference("NestedControlPlane")}))
    }

    fn create_nested(&self, name: &str, metadata: &Value, more: &Value) {
        let mut metadata = metadata.clone();
        json_patch::merge(&mut metadata, more);
        self.create(NESTED, "NestedCluster", name, metadata, json!({}));
    }

    fn create_plane(&self) {
        self.create(PLANES, "NestedControlPlane", "plane", json!({}), json!({}));
    }

    fn set_plane(&self, ready: bool, initialized: bool) {
        self.planes().patch_status("plane", &json!({"ready": ready, "initialized": initialized})).unwrap();
    }

    fn create_ready_plane(&self) {
        self.create_plane();
        self.set_plane(true, true);
    }

    fn edit_owner(&self, patch: &Value) {
        self.0.clusters().patch("owner", patch).unwrap();
    }

    fn edit_nested(&self, metadata: &Value) {
        self.nested().patch("nested", &json!({"metadata": metadata})).unwrap();
    }

    #[track_caller]
    fn wait_ready(&self, name: &str) {
        self.nested().wait(name, "is ready", |nested| nested["status"] == json!({"ready": true}));
    }

    fn events(&self) -> Vec<Value> {
        let all = self.0.on_hub("v1", "Event").list().unwrap().into_iter();
        all.filter(|event| event["involvedObject"]["name"] == "nested").collect()
    }

    /// Waits for exactly one Event with this reason and these words, and checks that readiness has not come.
    #[track_caller]
    fn wait_event(&self, reason: &str, words: &str) {
        let is_it = |event: &Value| event["reason"] == reason && event["message"].as_str().unwrap().contains(words);
        let count = |events: &Vec<Value>| events.iter().filter(|event| is_it(event)).count();
        eventually(&format!("one {reason} Event says {words:?}"), || self.events(), |events| count(events) == 1);
        assert_ne!(self.nested().get("nested").unwrap()["status"]["ready"], true);
    }

    fn requests(&self, wanted: impl Fn(&Request) -> bool) -> Vec<Request> {
        let all = self.0.world.hub.audit().requests(User::Hubtender).into_iter();
        all.filter(|request| request.namespace == self.0.ns && wanted(request)).collect()
    }

    /// Waits until a later NestedCluster with this metadata has been reconciled.
    fn settle(&self, name: &str, metadata: &Value) {
        self.create_nested(name, metadata, &json!({}));
        let is_about = |event: &Value| event["involvedObject"]["name"] == name;
        let events = || self.0.on_hub("v1", "Event").list().unwrap();
        eventually("the sentinel has an Event", events, |events| events.iter().any(is_about));
    }
}

#[test]
fn each_missing_piece_gives_one_event_and_readiness_stays_once_it_comes() {
    let scene = NestedScene(Scene::shared());
    scene.create_nested("nested", &json!({}), &json!({}));
    scene.wait_event("WaitingForOwner", "an owner reference to a Cluster");
    scene.edit_nested(&scene.create_owner(json!({"paused": false})));
    scene.wait_event("WaitingForControlPlaneRef", "Cluster owner");
    scene.edit_owner(&json!({"spec": {"controlPlaneRef": scene.reference("NestedControlPlane")}}));
    scene.wait_event("WaitingForControlPlane", "plane to exist");
    scene.create_plane();
    scene.wait_event("WaitingForControlPlane", "to be ready and initialized");
    for (ready, initialized, failure) in [(true, false, "no etcd"), (false, true, "no certificates")] {
        scene.set_plane(ready, initialized);
        scene.planes().patch_status("plane", &json!({"failureMessage": failure})).unwrap();
        scene.wait_event("ControlPlaneFailed", failure);
    }
    scene.planes().patch_status("plane", &json!({"ready": true, "failureMessage": null})).unwrap();
    scene.wait_ready("nested");

    scene.set_plane(false, false);
    scene.planes().delete("plane").unwrap();
    scene.settle("sentinel", &json!({}));
    scene.wait_ready("nested");
    assert_eq!(scene.events().len(), 6, "{:#?}", scene.events());
    let writes = scene.requests(|request| request.is_write() && request.resource.starts_with("nested"));
    let writes: Vec<_> = writes.iter().map(|write| (write.verb.as_str(), write.resource.as_str())).collect();
    assert_eq!(writes, [("patch", "nestedclusters/status")]);
}

#[test]
fn every_order_of_creation_ends_in_readiness() {
    for order in ["ncp", "npc", "cnp", "cpn", "pnc", "pcn"] {
        let scene = NestedScene(Scene::shared());
        let mut owned = json!({});
        for step in order.chars() {
            match step {
                'n' => scene.create_nested("nested", &owned, &json!({})),
                'p' => scene.create_ready_plane(),
                _ => {
                    owned = scene.create_referring_owner();
                    if scene.nested().exists("nested") {
                        scene.edit_nested(&owned);
                    }
                }
            }
        }
        scene.wait_ready("nested");
    }
}

#[test]
fn a_reference_to_another_kind_is_not_followed_to_a_namesake() {
    let scene = NestedScene(Scene::shared());
    scene.create_ready_plane();
    let owned = scene.create_owner(json!({"controlPlaneRef": scene.reference("KubeadmControlPlane")}));
    scene.create_nested("nested", &owned, &json!({}));
    scene.wait_event("UnusableControlPlaneRef", "KubeadmControlPlane");
}

#[test]
fn every_form_of_pause_holds_readiness_until_it_is_lifted() {
    let annotated = |value| json!({"metadata": {"annotations": {PAUSED: value}}});
    for (pause, resume) in [
        (json!({"spec": {"paused": true}}), json!({"spec": {"paused": false}})),
        (annotated(json!("")), annotated(Value::Null)),
    ] {
        let scene = NestedScene(Scene::shared());
        scene.create_ready_plane();
        scene.create_nested("nested", &scene.create_referring_owner(), &annotated(json!(""))["metadata"]);
        scene.wait_event("Paused", PAUSED);
        scene.edit_owner(&pause);
        scene.edit_nested(&annotated(Value::Null)["metadata"]);
        scene.wait_event("Paused", "Cluster owner");
        scene.edit_owner(&resume);
        scene.wait_ready("nested");
    }
}

#[test]
fn one_that_is_managed_by_another_or_deleting_is_left_alone() {
    let scene = NestedScene(Scene::shared());
    let owned = scene.create_referring_owner();
    scene.create_nested("nested", &owned, &json!({"annotations": {MANAGED_BY: "other"}}));
    scene.create_nested("leaving", &owned, &json!({"finalizers": ["example.org/hold"]}));
    scene.nested().delete("leaving").unwrap();
    scene.create_ready_plane();
    scene.create_nested("sentinel", &owned, &json!({}));
    scene.wait_ready("sentinel");
    for name in ["nested", "leaving"] {
        assert_ne!(scene.nested().get(name).unwrap()["status"]["ready"], true, "{name}");
    }
    assert_eq!(scene.events(), [Value::Null; 0]);
    scene.edit_nested(&json!({"annotations": {MANAGED_BY: null}}));
    scene.wait_ready("nested");
}

#[test]
fn an_endpoint_given_only_on_the_nested_cluster_is_pointed_out() {
    let scene = NestedScene(Scene::shared());
    scene.create_plane();
    let spec = json!({"controlPlaneEndpoint": {"host": "localhost", "port": 6443}});
    scene.create(NESTED, "NestedCluster", "nested", scene.create_referring_owner(), spec);
    scene.wait_event("WaitingForEndpoint", "spec.controlPlaneEndpoint");
}

/// A hub that stores v1beta1 and has no garbage collector, which would remove an object whose owner is gone. The
/// controller starts when its CRDs arrive.
fn on_a_v1beta1_hub() -> NestedScene {
    let world = World::on(capi_hub(Capi::V1beta1), Capi::V1beta1, &["--controllers", "nested-readiness"]);
    world.service.wait_controller("nested-readiness", false);
    crds::install(world.hub.api(), &crds::group("nested").unwrap()).unwrap();
    with_a_ready_plane(world)
}

fn with_a_ready_plane(world: std::sync::Arc<World>) -> NestedScene {
    let scene = NestedScene(Scene::within(world));
    scene.create_ready_plane();
    scene
}

#[test]
fn a_v1beta1_reference_to_another_namespace_is_not_followed() {
    let scene = on_a_v1beta1_hub();
    let other = with_a_ready_plane(scene.0.world.clone());
    let owned = scene.create_owner(json!({"controlPlaneRef": other.reference("NestedControlPlane")}));
    scene.create_nested("nested", &owned, &json!({}));
    scene.wait_event("UnusableControlPlaneRef", &other.0.ns);
    scene.edit_owner(&json!({"spec": {"controlPlaneRef": {"namespace": null}}}));
    scene.wait_ready("nested");
}

#[test]
fn an_owner_that_is_missing_replaced_or_deleting_does_not_count() {
    let scene = on_a_v1beta1_hub();
    let former = scene.create_referring_owner();
    scene.0.clusters().delete("owner").unwrap();
    scene.create_nested("nested", &former, &json!({}));
    scene.wait_event("WaitingForOwner", "Cluster owner, to exist");
    scene.create_referring_owner();
    scene.wait_event("OwnerReplaced", "another UID");

    scene.edit_owner(&json!({"metadata": {"finalizers": ["example.org/hold"]}}));
    let uid = scene.0.clusters().delete("owner").unwrap()["metadata"]["uid"].take();
    let mut leaving = former;
    leaving["ownerReferences"][0]["uid"] = uid;
    scene.edit_nested(&leaving);
    scene.wait_event("OwnerDeleting", "Cluster owner");

    scene.edit_owner(&json!({"metadata": {"finalizers": null}}));
    scene.edit_nested(&scene.create_referring_owner());
    scene.wait_ready("nested");
}

#[test]
fn after_a_restart_with_a_filter_and_a_namespace_only_what_they_select_is_served() {
    let scene = on_a_v1beta1_hub();
    let other = with_a_ready_plane(scene.0.world.clone());
    let owned = &scene.create_referring_owner();
    let blue = json!({"labels": {FILTER: "blue"}});
    scene.create_nested("nested", owned, &blue);
    scene.wait_ready("nested");
    scene.settle("waiting", &blue);
    scene.0.service().kill();
    scene.create_nested("green", owned, &json!({"labels": {FILTER: "green"}}));
    other.create_nested("nested", &other.create_referring_owner(), &blue);

    let before = (scene.requests(|_| true).len(), other.requests(|_| true).len());
    let args =
        ["--name=hubtender", "--controllers=nested-readiness", "--watch-filter=blue", "--watch-namespace", &scene.0.ns];
    scene.0.service().restart_with(&args).unwrap();
    scene.0.service().wait_controller("nested-readiness", true);
    scene.create_nested("blue", owned, &blue);
    scene.wait_ready("blue");

    let is_patch = |request: &Request| request.verb == "patch";
    let since = || scene.requests(|_| true).split_off(before.0);
    let since = eventually("the patch is in the audit log", since, |since| since.iter().any(is_patch));
    let writes: Vec<_> = since.iter().filter(|request| request.is_write()).collect();
    assert_eq!(writes.len(), 1, "{writes:#?}");
    assert_mentions(&writes[0].uri, &["nestedclusters/blue/status"]);
    let reads = since.iter().filter(|request| request.verb == "get" && request.resource == "nestedcontrolplanes");
    assert_eq!(reads.count(), 1, "only `blue` needs a read: {since:#?}");
    assert_eq!(other.requests(|_| true).len(), before.1);
}
