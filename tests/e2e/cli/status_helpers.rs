//! What the tests of `status` and `why` share.

use serde_json::{Value, json};
use testbed::cli::Ran;
use testbed::{eventually, retry};

use crate::world::Scene;

pub const OURS: &str = "hubtender.dev/v1alpha1";

/// Runs a command until its output holds every one of `parts`, with the scene's namespace written as `NS`.
#[track_caller]
pub fn wait_shown(scene: &Scene, args: &[&str], parts: &[&str]) -> Ran {
    let run = || {
        let ran = scene.cli(args);
        Ran { stdout: ran.stdout.replace(&scene.ns, "NS"), ..ran }
    };
    eventually(&format!("{args:?} shows {parts:?}"), run, |ran| parts.iter().all(|part| ran.stdout.contains(part)))
}

/// Creates a Delivery of one ConfigMap to all the scene's Members, changed by a merge patch.
pub fn deliver(scene: &Scene, name: &str, changes: &Value) {
    let mut spec =
        json!({"memberSelector": {"matchLabels": {"fleet": "all"}}, "sources": [{"kind": "ConfigMap", "name": name}]});
    json_patch::merge(&mut spec, changes);
    let delivery = json!({"apiVersion": OURS, "kind": "Delivery", "metadata": {"name": name, "namespace": scene.ns}, "spec": spec});
    retry("the Delivery is admitted", || scene.hub().create(&delivery));
}

/// A payload that every API server refuses.
pub fn refused(scene: &Scene) -> String {
    scene.marker("Not_A_Name", "")
}
