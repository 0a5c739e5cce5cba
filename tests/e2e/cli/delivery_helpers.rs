//! What the tests of `diff`, `rollout` and `import` share.

use serde_json::{Value, json};
use testbed::cli::Ran;

use crate::members::wait_state;
use crate::world::Scene;

/// A scene whose Clusters, and so Members, `edge-0` and `edge-1` are the two workload clusters.
pub fn two_members() -> Scene {
    let scene = Scene::shared();
    for index in 0..2 {
        scene.cluster(&format!("edge-{index}"), index);
    }
    (0..2).for_each(|index| drop(wait_state(&scene, &format!("edge-{index}"), "Reachable")));
    scene
}

/// A Delivery of the ConfigMap of its name to every Member, with `changes` merged into its spec.
pub fn delivery(scene: &Scene, name: &str, changes: &Value) -> Value {
    let mut spec =
        json!({"memberSelector": {"matchLabels": {"fleet": "all"}}, "sources": [{"kind": "ConfigMap", "name": name}]});
    json_patch::merge(&mut spec, changes);
    let metadata = json!({"name": name, "namespace": scene.ns});
    json!({"apiVersion": "hubtender.dev/v1alpha1", "kind": "Delivery", "metadata": metadata, "spec": spec})
}

/// A payload of markers, each a name and a value.
pub fn markers(scene: &Scene, all: &[(&str, &str)]) -> String {
    all.iter().map(|(name, value)| scene.marker(name, value)).collect::<Vec<_>>().join("---\n")
}

/// Runs `rollout status` to its end.
pub fn rolled_out(scene: &Scene, name: &str) -> Ran {
    scene.cli(&["rollout", "status", name, "--timeout", &format!("{}s", testbed::timeout().as_secs())])
}

/// The text without what differs between runs: the namespace, and so the revisions, which are numbered as they appear.
pub fn normalized(scene: &Scene, text: &str) -> String {
    let mut normalized = text.replace(&scene.ns, "fleet");
    let mut seen = Vec::new();
    for word in text.split(|c: char| !c.is_ascii_hexdigit()).filter(|word| word.len() == 12) {
        if !seen.contains(&word) {
            seen.push(word);
            normalized = normalized.replace(word, &format!("<revision {}>", seen.len()));
        }
    }
    normalized
}
