//! `ResourcesApplied` tells the truth about every cluster, in both of its shapes.

use serde_json::{Value, json};
use testbed::capi::{Capi, SECRET_TYPE, hash, resources};
use testbed::eventually;

use crate::world::{Ban, MEMBERS, Scene, entry};

/// Asserts the reason of the standard shape and the severity of the old one.
#[track_caller]
fn assert_shapes(scene: &Scene, set: &Value, reason: &str, severity: Option<&str>) {
    let old = scene.capi.old_condition(set);
    let standard = scene.capi.standard_condition(set);
    assert_eq!(old["severity"].as_str(), severity, "{old}");
    // Cluster API's own 1.7 CRD prunes the standard shape.
    if scene.capi == Capi::V1beta1 && std::env::var_os("TESTBED_CRDS").is_some() {
        return;
    }
    assert_eq!((&standard["status"], standard["reason"].as_str()), (&old["status"], Some(reason)), "{standard}");
    assert_eq!(standard["observedGeneration"], set["metadata"]["generation"]);
}

#[test]
fn success_is_written_in_both_shapes_and_other_conditions_stay() {
    let scene = Scene::shared();
    scene.put_marker("settings", "1");
    scene.apply_once("addons", &["settings"]);
    let since = "2024-01-01T00:00:00Z";
    let theirs =
        json!({"type": "Paused", "status": "True", "reason": "Paused", "message": "a", "lastTransitionTime": since});
    scene.sets().patch_status("addons", &json!({"conditions": [theirs]})).unwrap();
    scene.cluster("edge-0", 0);
    scene.cluster("edge-1", 1);
    let set = scene.wait_applied("addons", 2);
    assert_eq!(scene.capi.condition(&set)["message"], "Applied to 2 of 2 clusters");
    assert_shapes(&scene, &set, "Applied", None);
    assert!(set["status"]["conditions"].as_array().unwrap().contains(&theirs), "{set}");
}

#[test]
fn with_no_matching_cluster_there_is_no_condition_and_no_owner() {
    let scene = Scene::shared();
    scene.cluster("edge", 0);
    scene.put_marker("settings", "1");
    scene.hub().create(&scene.capi.set(&scene.ns, "addons", &json!({"no": "match"}), &["settings"])).unwrap();
    scene.settle("edge");
    assert_eq!(*scene.capi.condition(&scene.sets().get("addons").unwrap()), Value::Null);
    assert_eq!(scene.sources().get("settings").unwrap()["metadata"]["ownerReferences"], Value::Null);
}

#[test]
fn a_missing_source_keeps_the_condition_false_and_the_generation_unobserved() {
    let scene = Scene::shared();
    scene.cluster("edge", 0);
    scene.put_marker("settings", "1");
    scene.apply_once("addons", &["settings"]);
    let observed = scene.wait_applied("addons", 1)["status"]["observedGeneration"].take();

    scene.sets().patch("addons", &json!({"spec": {"resources": resources(&["later", "settings"])}})).unwrap();
    scene.wait_reason("addons", "RetrievingResourceFailed", &["Applied to 0 of 1 cluster", "later"]);
    scene.settle("edge");
    let set = scene.sets().get("addons").unwrap();
    assert_shapes(&scene, &set, "InternalError", Some("Warning"));
    assert_eq!(set["status"]["observedGeneration"], observed);

    scene.put_marker("later", "1");
    scene.wait_applied("addons", 1);
}

#[test]
fn a_secret_of_another_type_is_named_and_not_delivered() {
    let scene = Scene::shared();
    scene.cluster("edge", 0);
    scene.apply_once("addons", &["Secret/private"]);
    let mut secret = scene.secret("private", &scene.marker("private", "1"));
    secret["type"] = json!("Opaque");
    scene.hub().create(&secret).unwrap();
    let set = scene.wait_reason("addons", "WrongSecretType", &["private", SECRET_TYPE]);
    assert_shapes(&scene, &set, "WrongSecretType", Some("Warning"));
    assert_eq!(scene.member_writes(0), []);
}

#[test]
fn each_failing_cluster_is_named_with_its_source_object_and_cause() {
    let scene = Scene::shared();
    let only_in_one = format!("{}-extra", scene.ns);
    MEMBERS[0].api().create_namespace(&only_in_one).unwrap();
    scene.cluster("a-failing", 1);
    scene.cluster("m-healthy", 0);
    scene.cluster("z-failing", 1);
    let payload = scene.marker("tuning", "100%d").replace(&scene.ns, &only_in_one);
    scene.put_source("settings", &payload);
    scene.apply_once("addons", &["settings"]);
    let parts = ["Applied to 1 of 3 clusters", "a-failing", "z-failing", "settings", "tuning", "not found"];
    let set = scene.wait_reason("addons", "ApplyFailed", &parts);
    assert_shapes(&scene, &set, "NotApplied", Some("Warning"));
    assert!(!scene.capi.condition(&set)["message"].to_string().contains("m-healthy"));
    assert_eq!(set["status"]["observedGeneration"], Value::Null);
    let binding = scene.bindings().get("a-failing").unwrap();
    let failed = entry(&binding, "addons", "settings");
    assert!(failed["applied"] == false && failed["hash"] == hash(&payload), "{failed}");

    MEMBERS[1].api().create_namespace(&only_in_one).unwrap();
    scene.wait_applied("addons", 3);
}

#[test]
fn an_unreachable_cluster_is_an_error() {
    let scene = Scene::shared();
    scene.bare_cluster("edge");
    scene.put_marker("settings", "1");
    scene.apply_once("addons", &["settings"]);
    let set = scene.wait_reason("addons", "RemoteClusterClientFailed", &["edge", "edge-kubeconfig"]);
    assert_shapes(&scene, &set, "InternalError", Some("Error"));
}

#[test]
fn a_repeated_failure_is_retried_without_writing_to_the_hub() {
    let scene = Scene::shared();
    scene.cluster("edge", 0);
    scene.put_source("settings", &scene.marker("NOT_A_NAME", "1"));
    scene.apply_once("addons", &["settings"]);
    scene.wait_reason("addons", "ApplyFailed", &["NOT_A_NAME"]);
    let versions = || {
        [scene.sets().get("addons"), scene.bindings().get("edge")]
            .map(|object| object.unwrap()["metadata"]["resourceVersion"].take())
    };
    let before = versions();
    let attempts = scene.member_writes(0).len();
    eventually("it is tried twice more", || scene.member_writes(0).len(), |now| *now >= attempts + 2);
    assert_eq!(versions(), before);
}

#[test]
fn a_source_that_stops_parsing_turns_a_true_condition_false() {
    let scene = Scene::shared();
    scene.cluster("edge", 0);
    scene.put_marker("settings", "1");
    scene.reconcile("addons", &["settings"]);
    scene.wait_applied("addons", 1);
    scene.sources().delete("settings").unwrap();
    scene.put_source("settings", "# fine\na: b: c\n");
    scene.wait_false("addons", &["settings", "key \"payload\", line 2"]);
}

#[test]
fn a_binding_that_cannot_be_written_is_reported() {
    let scene = Scene::shared();
    scene.cluster("edge", 0);
    scene.put_marker("settings", "1");
    let probe = |hub: &testbed::Api| hub.create(&scene.binding("edge", json!([])));
    let ban = Ban::start(scene.hub(), (&scene.ns, "clusterresourcesetbindings"), &["CREATE"], probe);
    scene.apply_once("addons", &["settings"]);
    scene.wait_false("addons", &["edge", "Binding", Ban::MESSAGE]);
    ban.lift();
    scene.wait_applied("addons", 1);
}

#[test]
fn an_owner_reference_that_cannot_be_written_is_reported() {
    let scene = Scene::shared();
    scene.cluster("edge", 0);
    scene.put_marker("settings", "1");
    let probe = |hub: &testbed::Api| hub.replace(&scene.config_map("settings", json!({})));
    let ban = Ban::start(scene.hub(), (&scene.ns, "configmaps"), &["UPDATE"], probe);
    scene.apply_once("addons", &["settings"]);
    scene.wait_false("addons", &["settings", Ban::MESSAGE]);
    ban.lift();
    scene.wait_applied("addons", 1);
    assert_eq!(crate::world::owners(&scene.sources().get("settings").unwrap()), ["addons"]);
}
