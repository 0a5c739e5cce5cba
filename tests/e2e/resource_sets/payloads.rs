//! What a source may hold, and the order in which it is applied.

use serde_json::{Value, json};
use testbed::capi::hash;
use testbed::{ControlPlane, User, crds};

use crate::world::{MEMBERS, Scene, entry};

#[test]
fn the_hash_is_cluster_apis() {
    let scene = Scene::shared();
    scene.cluster("edge", 0);
    let namespace = |name| format!("apiVersion: v1\nkind: Namespace\nmetadata:\n  name: {name}\n");
    let data = json!({
        "b.yaml": namespace("b"),
        "9.yaml": namespace("nine"),
        "Z.yaml": namespace("z"),
        "10.yaml": namespace("ten"),
    });
    scene.hub().create(&scene.config_map("many", data)).unwrap();
    scene.hub().create(&scene.secret("one", &namespace("s"))).unwrap();
    scene.apply_once("addons", &["many", "Secret/one"]);
    scene.wait_applied("addons", 1);
    let binding = scene.bindings().get("edge").unwrap();
    let recorded = |source| &entry(&binding, "addons", source)["hash"];
    assert_eq!(recorded("many"), "sha256:f93b5fe3ea9fd56762728e134aa501b6ed85c69763e9b410573d19f274762f96");
    assert_eq!(recorded("one"), "sha256:3eb5c76b10d68c225fb8156bdcf410756002139c83679f12ba4b8a9eead4c695");
}

#[test]
fn lists_arrays_and_short_values_are_all_applied() {
    let scene = Scene::shared();
    scene.cluster("edge", 0);
    let object = |name| scene.config_map(name, json!({"value": "1"}));
    let mut source = scene.config_map(
        "settings",
        json!({
            "list": json!({"apiVersion": "v1", "kind": "List", "items": [object("in-list")]}).to_string(),
            "array": json!([object("in-array")]).to_string(),
            "windows": format!("\u{feff}--- # one\n{}", scene.marker("crlf", "1")).replace('\n', "\r\n"),
            "empty": "",
            "comment": "# nothing",
            "empty-array": "[]",
        }),
    );
    source["binaryData"] = json!({"ignored": "AAAA"});
    scene.hub().create(&source).unwrap();
    scene.apply_once("addons", &["settings"]);
    scene.wait_applied("addons", 1);
    let delivered = scene.delivered(0).list().unwrap();
    let names: Vec<_> = delivered.iter().map(|map| map["metadata"]["name"].as_str().unwrap()).collect();
    assert_eq!(names, ["crlf", "in-array", "in-list"]);
}

#[test]
fn a_value_that_cluster_api_would_drop_silently_is_an_error_with_key_and_line() {
    let scene = Scene::shared();
    scene.cluster("edge", 0);
    scene.apply_once("addons", &["settings"]);
    let object = scene.config_map("joined", json!({}));
    let data = json!({
        "good": scene.marker("good", "1"),
        "app.ini": "[section]\nkey = a value that is long enough\n",
        "joined.json": format!("{object}\n{object}"),
    });
    scene.hub().create(&scene.config_map("settings", data)).unwrap();
    scene.wait_false(
        "addons",
        &["Applied to 0 of 1", "settings", "key \"app.ini\", line ", "key \"joined.json\", line 2"],
    );
    assert!(!scene.delivered(0).exists("good"), "one bad key fails the whole source");
}

#[test]
fn one_reconcile_is_enough_whatever_the_order_of_sources_and_keys() {
    let scene = Scene::shared();
    scene.cluster("edge", 0);
    let inner = format!("{}-inner", scene.ns);
    let group = format!("{}.example.org", scene.ns);
    let widget =
        json!({"apiVersion": format!("{group}/v1"), "kind": "Widget", "metadata": {"name": "one", "namespace": inner}});
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("widgets.{group}")},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": inner}});
    scene.put_source("first", &widget.to_string());
    let map = scene.marker("map", "1").replace(&scene.ns, &inner);
    let keys = json!({"a": map, "b": definition.to_string(), "c": namespace.to_string()});
    scene.hub().create(&scene.config_map("second", keys)).unwrap();
    scene.apply_once("addons", &["first", "second"]);
    scene.wait_applied("addons", 1);

    MEMBERS[0].api().refresh(&widget).unwrap();
    let writes = MEMBERS[0].audit().writes(User::Hubtender, &inner);
    assert!(writes.iter().all(|write| write.code < 300), "{writes:#?}");
    let binding_writes = scene.hub_writes().into_iter().filter(|write| write.resource == "clusterresourcesetbindings");
    assert_eq!(binding_writes.count(), 1, "a second reconcile would record a failure first");
}

#[test]
fn a_refused_object_is_named_and_does_not_stop_the_others() {
    let scene = Scene::shared();
    scene.cluster("edge", 0);
    let payload = [
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: homeless}\n".to_owned(),
        "apiVersion: nowhere.example.org/v1\nkind: Unheard\nmetadata: {name: stranger}\n".to_owned(),
        scene.marker("fine", "1"),
    ];
    scene.put_source("settings", &payload.join("---\n"));
    scene.apply_once("addons", &["settings"]);
    scene.wait_reason("addons", "ApplyFailed", &["edge", "settings", "homeless", "namespace", "Unheard"]);
    assert!(scene.delivered(0).exists("fine"));
    assert!(!MEMBERS[0].api().objects("v1", "ConfigMap").within("default").exists("homeless"));
}

#[test]
fn real_add_ons_are_applied_with_either_strategy_and_keep_their_values() {
    let scene = Scene::shared();
    let member = ControlPlane::start("add-ons").unwrap();
    scene.cluster_at("edge", &member.kubeconfig(User::Hubtender));
    let payloads = crds::payloads().unwrap();
    let names: Vec<_> = payloads.iter().map(|(name, _)| name.as_str()).collect();
    for (name, text) in &payloads {
        scene.put_source(name, text);
    }
    scene.apply_once("created", &names);
    scene.wait_applied("created", 1);
    assert_network_agent(&member);
    scene.reconcile("reconciled", &names);
    scene.wait_applied("reconciled", 1);
    assert_network_agent(&member);

    let binding = scene.bindings().get("edge").unwrap();
    for (name, text) in &payloads {
        assert_eq!(entry(&binding, "reconciled", name)["hash"], hash(text));
        for object in testbed::parse_yaml(text).unwrap() {
            member.api().refresh(&object).unwrap_or_else(|error| panic!("{name}: {}: {error}", object["metadata"]));
        }
    }
}

fn assert_network_agent(member: &ControlPlane) {
    let agent = member.api().objects("apps/v1", "DaemonSet").within("network-agent").get("network-agent").unwrap();
    let pod = &agent["spec"]["template"]["spec"];
    assert_eq!(pod["hostNetwork"], true);
    assert_eq!(pod["volumes"][0]["configMap"]["defaultMode"], 420);
    let env: Vec<&Value> =
        pod["containers"][0]["env"].as_array().unwrap().iter().map(|variable| &variable["value"]).collect();
    assert_eq!(env, ["${POD_CIDR}", "first", "second"]);
}

#[test]
fn real_add_ons_that_cluster_api_created_lose_only_what_the_manifest_stops_naming() {
    let scene = Scene::shared();
    let member = ControlPlane::start("taken-over").unwrap();
    let mut objects = Vec::new();
    let mut before = Vec::new();
    for (_, text) in crds::payloads().unwrap() {
        // The testbed reads YAML 1.2.
        objects.extend(testbed::parse_yaml(&text.replace(": 0644", ": 420").replace(": yes", ": true")).unwrap());
    }
    objects.sort_by_key(|object| !matches!(object["kind"].as_str(), Some("Namespace" | "CustomResourceDefinition")));
    for object in &objects {
        let mut older = object.clone();
        older["metadata"]["labels"]["goes"] = json!("1");
        testbed::retry("its kind is served", || member.api().with_manager("manager").create(&older));
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let kind = member.api().objects(&text(&object["apiVersion"]), &text(&object["kind"]));
        let theirs = json!({"metadata": {"labels": {"theirs": "1"}}});
        let kind = kind.within(&text(&object["metadata"]["namespace"]));
        before.push(kind.patch(&text(&object["metadata"]["name"]), &theirs).unwrap());
    }
    scene.cluster_at("edge", &member.kubeconfig(User::Hubtender));
    let applied = json!({"kind": "ConfigMap", "name": "all", "applied": true, "hash": hash("older")});
    let entries = json!([{"clusterResourceSetName": "addons", "resources": [applied]}]);
    scene.hub().create(&scene.binding("edge", entries)).unwrap();
    scene.put_source("all", &json!(objects).to_string());
    scene.reconcile("addons", &["all"]);
    scene.wait_applied("addons", 1);

    for mut expected in before {
        let mut live = member.api().refresh(&expected).unwrap();
        expected["metadata"]["labels"].as_object_mut().unwrap().remove("goes");
        for object in [&mut live, &mut expected] {
            object["status"].take();
            for field in ["managedFields", "resourceVersion"] {
                object["metadata"][field].take();
            }
        }
        assert_eq!(live, expected);
    }
}
