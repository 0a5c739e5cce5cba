//! What each command prints under `-o json`: the path and type of every field, and the values of the enums.

use serde_json::{Value, json};
use testbed::cli::Ran;
use testbed::pins::{Facts, assert_kept, wait_kept};

use super::fleet::{annotated, config_map, delivery, fleet, immutable};
use super::values::{entries, items};
use crate::world::{Scene, offline};

/// The fields whose values come from a fixed list.
const ENUMS: [&str; 4] = ["action", "level", "severity", "state"];
/// The fields whose keys are the names of the user's objects.
const MAPS: [&str; 2] = [".members[].sets", ".members[].deliveries"];

/// Adds a fact for `value` and for each value below it.
pub fn add_fields(facts: &mut Facts, command: &str, path: &str, value: &Value) {
    let kind = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    facts.insert(format!("{command} {} is {kind}", if path.is_empty() { "." } else { path }));
    for item in items(value) {
        add_fields(facts, command, &format!("{path}[]"), item);
    }
    for (name, field) in entries(value) {
        let step = if MAPS.contains(&path) { "*" } else { name };
        // A cause has the shape of a finding, at any depth.
        let path = format!("{path}.{step}").replace(".causes[].causes", ".causes");
        add_fields(facts, command, &path, field);
        if let Some(word) = field.as_str().filter(|_| ENUMS.contains(&step)) {
            facts.insert(format!("{command} {name} can be {word}"));
        }
    }
}

/// The fields that `command` prints, over one run for each of `targets`.
fn fields_of(scene: &Scene, command: &str, targets: &[&str]) -> Facts {
    let mut facts = Facts::new();
    for target in targets {
        let args: Vec<_> = command.split(' ').chain(target.split_whitespace()).chain(["-o", "json"]).collect();
        add_fields(&mut facts, command, "", &scene.cli(&args).json());
    }
    facts
}

#[test]
fn status_keeps_its_fields() {
    let scene = fleet();
    wait_kept("json/status", || {
        let mut status = scene.cli(&["status", "-o", "json"]).exits(0).json();
        // These two lists cover the whole hub, and so hold other tests' objects as well.
        status["syncs"].as_array_mut().expect("a list of syncs").retain(|sync| sync["name"] == scene.ns);
        status["cleanups"].as_array_mut().expect("a list of cleanups").clear();
        let mut facts = Facts::new();
        add_fields(&mut facts, "status", "", &status);
        facts
    });
}

#[test]
fn why_keeps_its_fields() {
    let targets = ["delivery/ready", "delivery/failed", "delivery/held", "delivery/staged", "configmap/base"];
    assert_kept("json/why", &fields_of(fleet(), "why", &targets));
}

#[test]
fn doctor_keeps_its_fields() {
    assert_kept("json/doctor", &fields_of(fleet(), "doctor", &["-n hubtender-system --service-user unprivileged"]));
}

#[test]
fn rollout_keeps_its_fields() {
    let targets = ["ready --watch=false", "failed --watch=false", "staged --watch=false"];
    let mut facts = fields_of(fleet(), "rollout status", &targets);
    facts.extend(fields_of(fleet(), "rollout history", &["ready"]));
    assert_kept("json/rollout", &facts);
}

#[test]
fn import_keeps_its_fields() {
    assert_kept("json/import", &fields_of(fleet(), "import", &["crs/base"]));
}

#[test]
fn check_keeps_its_fields() {
    let files = ["-f", "tests/files/mistakes", "-f", "examples/addon-labels/long-name.yaml"];
    let report = offline(&[&["check", "-o", "json"], &files[..]].concat(), b"").exits(1).json();
    let mut facts = Facts::new();
    add_fields(&mut facts, "check", "", &report);
    assert_kept("json/check", &facts);
}

#[test]
fn diff_keeps_its_fields() {
    let scene = fleet();
    let source = |name: &str, objects: Value| scene.config_map(name, json!({"payload": objects.to_string()}));
    let recreated = annotated(immutable("recreated", "2"), "recreate");
    let next = json!([config_map("changed", "2"), config_map("created", "1"), recreated]);
    let to_all = json!({"spec": {"memberSelector": {"matchLabels": {"name": null, "fleet": "all"}}}});
    // `ready` loses three objects: one is pruned, one is kept and one is suspended. `dead` cannot be compared.
    let files = json!([
        source("ready", next),
        source("new", json!([config_map("Not_A_Name", "1")])),
        delivery(scene, "new", &to_all),
    ]);
    let mut diff = scene.command(&["diff", "-f", "-", "-o", "json"]);
    let report = Ran::of(&mut diff, files.to_string().as_bytes()).exits(3).json();
    let mut facts = Facts::new();
    add_fields(&mut facts, "diff", "", &report);
    assert_kept("json/diff", &facts);
}
