//! What a user of the hub sees of the webhooks.

use serde_json::json;
use testbed::capi::{SECRET_TYPE, resources};
use testbed::eventually;

use crate::world::{FINALIZER, MANAGED, PAUSED, Scene, assert_denied, assert_mentions, owners};

const BROKEN: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: name: hunter2\n";

#[test]
fn a_new_set_gets_its_finalizer_strategy_and_handover_mark() {
    let scene = Scene::shared();
    let set = scene.apply_once("addons", &["settings"]);
    assert_eq!(set["metadata"]["finalizers"], json!([FINALIZER]));
    assert_eq!(set["metadata"]["annotations"], json!({PAUSED: "hubtender"}));
    assert_eq!(set["spec"]["strategy"], "ApplyOnce");
}

#[test]
fn a_replace_that_drops_our_marks_gets_them_back() {
    let scene = Scene::shared();
    scene.apply_once("addons", &["settings"]);
    let replaced = testbed::retry("the replace meets no conflict", || {
        let mut bare = scene.set("addons", &["other"]);
        bare["metadata"]["resourceVersion"] = scene.sets().get("addons")?["metadata"]["resourceVersion"].take();
        scene.hub().replace(&bare)
    });
    assert_eq!(replaced["metadata"]["finalizers"], json!([FINALIZER]));
    assert_eq!(replaced["metadata"]["annotations"][PAUSED], "hubtender");
    assert_eq!(replaced["spec"]["strategy"], "ApplyOnce");
}

#[test]
fn a_denial_gives_every_cause_at_once() {
    let scene = Scene::shared();
    let mut opaque = scene.secret("password", "hunter2");
    opaque["type"] = json!("Opaque");
    scene.hub().create(&opaque).unwrap();
    scene.put_source("broken", BROKEN);
    let mut set = scene.set("addons", &["Secret/password", "broken"]);
    set["spec"]["clusterSelector"] = json!({"matchExpressions": [{"key": "zone", "operator": "In"}]});
    let selector = "spec.clusterSelector.matchExpressions[0].values";
    assert_denied(
        scene.hub().create(&set),
        &[selector, "spec.resources[0]", SECRET_TYPE, "spec.resources[1]", "key \"payload\", line 3"],
    );
    assert!(!scene.sets().exists("addons"));
}

#[test]
fn selector_and_strategy_are_immutable_and_resources_are_not() {
    let scene = Scene::shared();
    scene.reconcile("addons", &["settings"]);
    let change = |spec| scene.sets().patch("addons", &json!({"spec": spec}));
    assert_denied(
        change(json!({"clusterSelector": {"matchLabels": {"a": "b"}}})),
        &["spec.clusterSelector", "immutable"],
    );
    assert_denied(change(json!({"strategy": "ApplyOnce"})), &["spec.strategy", "immutable"]);
    assert_denied(change(json!({"strategy": null})), &["spec.strategy", "immutable"]);
    let changed = change(json!({"resources": resources(&["a", "a", "b"])})).unwrap();
    assert_eq!(changed["spec"]["resources"], resources(&["a", "a", "b"]));
}

#[test]
fn a_missing_source_and_a_selector_that_matches_nothing_are_warnings() {
    let scene = Scene::shared();
    let warnings = scene.hub().warnings_of(|hub| hub.create(&scene.set("addons", &["later"]))).unwrap();
    assert_mentions(&warnings.join("\n"), &["spec.resources[0]", "later", "spec.clusterSelector"]);
}

#[test]
fn a_set_that_has_not_opted_in_is_checked_only_when_it_does() {
    let scene = Scene::shared();
    let mut set = scene.unmanaged_set("theirs", &["settings"]);
    set["spec"]["clusterSelector"] = json!({});
    let stored = scene.hub().create(&set).unwrap();
    assert_eq!(stored["spec"], set["spec"]);
    assert!(stored["metadata"]["finalizers"].is_null() && stored["metadata"]["annotations"].is_null(), "{stored}");
    let opt_in = scene.sets().patch("theirs", &json!({"metadata": {"labels": {MANAGED: "true"}}}));
    assert_denied(opt_in, &["spec.clusterSelector", "empty"]);
}

#[test]
fn a_dry_run_is_admitted_and_changes_nothing() {
    let scene = Scene::shared();
    scene.cluster("edge", 0);
    scene.put_marker("settings", "1");
    let set = scene.hub().dry_run().create(&scene.set("addons", &["settings"])).unwrap();
    assert_eq!(set["metadata"]["finalizers"], json!([FINALIZER]));
    let beside_the_clusters_member =
        scene.hub_writes().into_iter().find(|write| !write.resource.starts_with("members"));
    assert_eq!(beside_the_clusters_member, None);
}

#[test]
fn a_binding_is_stamped_with_its_cluster_and_keeps_its_cluster_name() {
    let scene = Scene::shared();
    let uid = scene.bare_cluster("edge")["metadata"]["uid"].take();
    let create = || scene.hub().dry_run().create(&scene.binding("edge", json!([]))).unwrap();
    eventually("it is stamped", create, |binding| binding["metadata"]["labels"]["hubtender.dev/parent-uid"] == uid);
    scene.hub().create(&scene.binding("edge", json!([]))).unwrap();
    let renamed = scene.bindings().patch("edge", &json!({"spec": {"clusterName": "other"}}));
    assert_denied(renamed, &["spec.clusterName", "immutable"]);
}

#[test]
fn a_resource_set_secret_must_parse() {
    let scene = Scene::shared();
    let outcome = scene.hub().create(&scene.secret("settings", BROKEN));
    assert!(!format!("{outcome:?}").contains("hunter2"), "{outcome:?}");
    assert_denied(outcome, &["payload", "line 3"]);
}

#[test]
fn a_config_map_must_parse_once_a_set_owns_it() {
    let scene = Scene::shared();
    scene.put_source("settings", BROKEN);
    scene.put_marker("settings", "1");
    scene.cluster("edge", 0);
    scene.apply_once("addons", &["settings"]);
    scene.sources().wait("settings", "is owned", |source| owners(source) == ["addons"]);
    assert_denied(scene.sources().patch("settings", &json!({"data": {"payload": BROKEN}})), &["payload", "line 3"]);
}
