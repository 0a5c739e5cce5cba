//! `hubtender check`

use std::fs;

use serde_json::{Value, json};
use testbed::cli::assert_snapshot;
use testbed::{parse_yaml, scratch_dir};

use crate::world::{Scene, assert_mentions, offline};

const MISTAKES: &str = "tests/files/mistakes";

fn mistakes() -> String {
    let read = |file: &str| fs::read_to_string(format!("{MISTAKES}/{file}")).unwrap();
    format!("{}---\n{}", read("fleet.yaml"), read("sources/all.yml"))
}

fn findings(input: &[u8]) -> Value {
    offline(&["check", "-f", "-", "-o", "json"], input).exits(1).json()["findings"].take()
}

#[test]
fn every_mistake_in_a_directory_is_reported_at_its_line() {
    let ran = offline(&["check", "-f", MISTAKES], b"").exits(1);
    assert!(!ran.stdout.contains("hunter2"), "{}", ran.stdout);
    assert_snapshot("check-mistakes", &ran.stdout);
}

#[test]
fn the_examples_pass_and_a_warning_fails_only_when_strict() {
    let examples =
        ["examples/resource-sets/baseline.yaml", "examples/members", "examples/cleanup", "examples/child-sync"];
    offline(&[&["check", "-f"], &examples[..]].concat(), b"").exits(0);
    let warned = ["check", "-f", "examples/addon-labels/long-name.yaml", "-o", "json", "--strict"];
    offline(&warned[..5], b"").exits(0);
    assert_snapshot("check-json", &offline(&warned, b"").exits(1).stdout);
}

#[test]
fn a_file_as_people_save_it_gives_the_same_findings() {
    let text = mistakes();
    let clean = findings(text.as_bytes());
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = |bytes: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    let padded = format!("{text}---\n# nothing\n---\n\n...\n").into_bytes();
    for saved in [windows.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), padded] {
        assert_eq!(findings(&saved), clean);
    }
}

#[test]
fn utf16_without_a_byte_order_mark_is_refused_with_the_fix() {
    let found = findings(&mistakes().encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let messages: Vec<_> = found.as_array().unwrap().iter().map(|it| &it["message"]).collect();
    assert_eq!(messages, ["the text holds NUL bytes, as UTF-16 without a byte order mark does; save it as UTF-8"]);
}

#[test]
fn json_and_lists_give_the_same_messages() {
    let text = fs::read_to_string(format!("{MISTAKES}/fleet.yaml")).unwrap();
    let messages = |input: &str| {
        let all = findings(input.as_bytes());
        let mut all: Vec<_> =
            all.as_array().unwrap().iter().map(|it| format!("{} {}", it["object"], it["message"])).collect();
        all.sort();
        all
    };
    let objects = parse_yaml(&text).unwrap();
    assert_eq!(messages(&json!(objects).to_string()), messages(&text));
    assert_eq!(
        messages(&format!("{:#}", json!({"apiVersion": "v1", "kind": "List", "items": objects}))),
        messages(&text)
    );
}

#[test]
fn a_slip_from_pasting_or_typing_is_named() {
    let clean = fs::read_to_string("examples/resource-sets/baseline.yaml").unwrap();
    for (text, cause) in [
        (clean.replacen("apiVersion: ", "apiVersion:\u{a0}", 1), "non-breaking space"),
        (format!("```yaml\n{clean}```\n"), ":1: error: not valid YAML or JSON: the line is a Markdown fence"),
        ("// exported\n{\n  \"kind\": \"List\"\n}".into(), ":1: error: not valid YAML or JSON: `//` starts no comment"),
        (clean.replacen("kind: ConfigMap", "kind: Configmap", 1), "must be written ConfigMap"),
        (clean.replace("kind: ClusterResourceSet", "kind: ClusterResourceSet."), "only ASCII letters"),
        (clean.replace("addons.cluster.x-k8s.io/v", "cluster.x-k8s.io/v"), "must be in the group addons."),
    ] {
        assert_mentions(&offline(&["check", "-f", "-"], text.as_bytes()).exits(1).stdout, &[cause]);
    }
}

#[test]
fn nothing_to_check_is_never_a_pass() {
    assert_mentions(&offline(&["check", "-f", "-"], b"# nothing\n").exits(3).stderr, &["no Kubernetes objects"]);
    assert_mentions(&offline(&["check", "-f", "absent.yaml"], b"").exits(3).stderr, &["cannot read absent.yaml"]);
    let values = format!("{MISTAKES}/chart/values.yaml");
    assert_mentions(
        &offline(&["check", "-f", &values], b"").exits(1).stdout,
        &["values.yaml:1: error:", "no apiVersion"],
    );
}

#[test]
fn rival_definitions_are_named_and_a_link_cannot_loop() {
    let directory = scratch_dir("check").unwrap();
    let member = fs::read_to_string("examples/members/member.yaml").unwrap();
    fs::write(directory.join("a.yaml"), &member).unwrap();
    fs::write(directory.join("b.YAML"), member.replace("kubeconfigSecretRef:", "paused: true\n  kubeconfigSecretRef:"))
        .unwrap();
    std::os::unix::fs::symlink(&directory, directory.join("again")).unwrap();
    let ran = offline(&["check", "-f", directory.to_str().unwrap()], b"").exits(0);
    assert_mentions(&ran.stdout, &["b.YAML:", "a.yaml:", "defines it differently", "2 objects checked"]);
}

#[test]
fn a_hub_refuses_what_check_refuses_in_the_same_words() {
    let scene = Scene::shared();
    let text = fs::read_to_string(format!("{MISTAKES}/fleet.yaml")).unwrap();
    let mut compared = 0;
    for mut object in parse_yaml(&text).unwrap() {
        if !["base", "cni", "loop", "slow", "copies"].iter().any(|name| object["metadata"]["name"] == *name) {
            continue;
        }
        object["spec"].as_object_mut().unwrap().remove("onWithdrawal");
        if object["kind"] == "ClusterResourceSet" {
            object["apiVersion"] = scene.capi.addons().into();
        }
        let found = findings(object.to_string().as_bytes());
        object["metadata"]["namespace"] = scene.ns.as_str().into();
        let refusal = scene.hub().dry_run().create(&object).unwrap_err().message;
        for error in found.as_array().unwrap().iter().filter(|finding| finding["severity"] == "error") {
            assert_mentions(&refusal, &[error["message"].as_str().unwrap()]);
            compared += 1;
        }
    }
    assert!(compared >= 6, "{compared}");
}
