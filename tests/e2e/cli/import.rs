//! `hubtender import`

use std::fs;

use serde_json::{Value, json};
use testbed::cli::{Ran, assert_snapshot};
use testbed::{User, scratch_dir};

use super::delivery_helpers::{normalized, two_members};
use crate::world::{Scene, assert_mentions, owners, reference_to};

/// Saves the output and runs the commands in its steps, word for word.
fn follow(scene: &Scene, name: &str, printed: &str) {
    let directory = scratch_dir("import").unwrap();
    fs::write(directory.join(format!("{name}.yaml")), printed).unwrap();
    for step in printed.lines().filter_map(|line| line.split_once(" $ ")) {
        let words: Vec<_> = step.1.split(' ').collect();
        let mut command = match words[..2] {
            ["kubectl", _] => scene.world.hub.kubectl().unwrap(),
            _ => scene.command(&[]),
        };
        command.args(&words[1..]).current_dir(&directory);
        if words[1] == "rollout" {
            command.arg(format!("--timeout={}s", testbed::timeout().as_secs()));
        }
        Ran::of(&mut command, b"").exits(i32::from(words[1] == "diff"));
    }
}

#[test]
fn following_the_steps_deletes_no_object_and_keeps_the_sources() {
    let scene = two_members();
    scene.put_marker("open", "1");
    scene.hub().apply(&scene.secret("private", &scene.marker("private", "1"))).unwrap();
    let set = scene.reconcile("cni", &["open", "Secret/private", "open"]);
    scene.wait_applied("cni", 2);
    let sources = [(scene.sources(), "open"), (scene.on_hub("v1", "Secret"), "private")];
    sources.iter().for_each(|(all, name)| drop(all.wait(name, "is the set's", |source| owners(source) == ["cni"])));
    let uids = || -> Vec<Value> {
        let delivered = (0..2).flat_map(|member| scene.delivered(member).list().unwrap());
        let sources = sources.iter().map(|(all, name)| all.get(name).unwrap());
        delivered.chain(sources).map(|object| object["metadata"]["uid"].clone()).collect()
    };
    let before = uids();

    let printed = scene.cli(&["import", "clusterresourceset/cni"]).exits(0).stdout;
    assert_snapshot("import", &normalized(&scene, &printed));
    follow(&scene, "cni", &printed);
    scene.sets().wait_gone("cni");

    // Once the collector has taken a later dependent of the set, it has looked at the sources too.
    let mut sentinel = scene.config_map("sentinel", json!({}));
    sentinel["metadata"]["ownerReferences"] = json!([reference_to(&set)]);
    scene.hub().create(&sentinel).unwrap();
    scene.sources().wait_gone("sentinel");
    assert_eq!(uids(), before);
    assert!(sources.iter().all(|(all, name)| owners(&all.get(name).unwrap()).is_empty()));
    assert!((0..2).flat_map(|member| scene.member_writes(member)).all(|write| write.verb != "delete"));
    scene.put_marker("open", "2");
    scene.wait_marker(1, "open", "2");
}

#[test]
fn every_step_is_aimed_at_the_hub_that_was_named() {
    let scene = Scene::shared();
    scene.hub().create(&scene.unmanaged_set("cni", &["absent"])).unwrap();
    let hub = format!("--kubeconfig={}", scene.world.hub.kubeconfig_path(User::Admin).display());
    let printed = scene.cli(&["import", "crs/cni", "-n", &scene.ns, &hub]).exits(0).stdout;
    let steps: Vec<_> = printed.lines().filter(|line| line.contains(" $ ")).collect();
    assert!(steps.len() == 6 && steps.iter().all(|step| step.contains(&hub)), "{printed}");
}

#[test]
fn each_way_in_which_the_delivery_would_differ_is_a_caution() {
    let scene = two_members();
    scene.put_marker("shared", "1");
    scene.apply_once("other", &["shared"]);
    scene.sources().wait("shared", "is owned", |source| owners(source) == ["other"]);
    scene.hub().create(&scene.unmanaged_set("cni", &["shared", "absent"])).unwrap();
    let metadata = json!({"name": "by-hand", "namespace": scene.ns, "labels": {"fleet": "all"}});
    let spec = json!({"kubeconfigSecretRef": {"name": "none"}});
    scene
        .hub()
        .create(&json!({"apiVersion": "hubtender.dev/v1alpha1", "kind": "Member", "metadata": metadata, "spec": spec}))
        .unwrap();

    let ran = scene.cli(&["import", "crs/cni", "-o", "json"]).exits(0);
    assert_eq!(ran.json()["spec"]["prune"], false);
    let cautions =
        ["unlike ApplyOnce", "served too: by-hand", "other owns ConfigMap shared", "absent: it does not exist"];
    assert_mentions(&ran.stderr, &cautions);
    assert_mentions(&ran.stderr, &["--overwrite cluster.x-k8s.io/paused=import"]);
    assert_mentions(&scene.cli(&["import", "delivery/cni"]).exits(2).stderr, &["takes clusterresourceset/NAME"]);
}
