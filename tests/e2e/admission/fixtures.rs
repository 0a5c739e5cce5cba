//! Replays the AdmissionReviews in tests/fixtures, whose README gives the format.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};
use testbed::http::Client;

use super::webhook;
use crate::world::Scene;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Fixture {
    review: Value,
    expect: Expected,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Expected {
    allowed: bool,
    #[serde(default)]
    message: Vec<String>,
    #[serde(default)]
    warnings: Vec<String>,
    #[serde(default)]
    never: Vec<String>,
    changes: Option<Value>,
}

#[test]
fn every_fixture_gets_its_expected_answer() {
    let scene = Scene::shared();
    let cluster = scene.cluster("edge", 0);
    let read = |path: &Path| {
        let text = fs::read_to_string(path).unwrap().replace("$NAMESPACE", &scene.ns);
        text.replace("$VERSION", scene.capi.version())
            .replace("$CLUSTER_UID", cluster["metadata"]["uid"].as_str().unwrap())
    };
    scene.hub().apply_yaml(&read(&Path::new(FIXTURES).join("hub.yaml"))).unwrap();
    scene.settle("edge");

    let routes = ["mutate", "validate"].into_iter().flat_map(|stage| children(&Path::new(FIXTURES).join(stage)));
    let mut failures = Vec::new();
    for folder in routes {
        let route = format!("/{}", folder.strip_prefix(FIXTURES).unwrap().display());
        let (client, url) = webhook(&scene, &route);
        for path in children(&folder) {
            if let Err(error) = replay(&client, &url, &read(&path)) {
                failures.push(format!("{}: {error:#}", path.display()));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

fn children(folder: &Path) -> Vec<PathBuf> {
    let children: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!children.is_empty(), "{} is empty", folder.display());
    children
}

fn replay(client: &Client, url: &str, text: &str) -> Result<()> {
    let Fixture { mut review, expect } = serde_json::from_value(testbed::parse_yaml(text)?.remove(0))?;
    let response = ask(client, url, &review)?;
    check_verdict(&response, &expect).with_context(|| format!("answered {response}"))?;

    let sent = &review["request"]["object"];
    let mut wanted = sent.clone();
    json_patch::merge(&mut wanted, expect.changes.as_ref().unwrap_or(&json!({})));
    let patched = patched(sent, &response)?;
    ensure!(patched == wanted, "the patch gives {patched}, not {wanted}");

    review["request"]["object"] = patched;
    let again = ask(client, url, &review)?;
    ensure!(again["patch"].is_null(), "the patched object is patched again: {again}");
    Ok(())
}

fn ask(client: &Client, url: &str, review: &Value) -> Result<Value> {
    let answer = client.post(url, review.to_string())?;
    ensure!(answer.status() == 200, "{}: {}", answer.status(), answer.body());
    let mut answer: Value = serde_json::from_str(answer.body())?;
    let is_review = answer["apiVersion"] == review["apiVersion"] && answer["kind"] == "AdmissionReview";
    ensure!(is_review && answer["response"]["uid"] == review["request"]["uid"], "a wrong envelope: {answer}");
    Ok(answer["response"].take())
}

fn check_verdict(response: &Value, expect: &Expected) -> Result<()> {
    ensure!(response["allowed"] == expect.allowed, "allowed should be {}", expect.allowed);
    if !expect.allowed {
        ensure!(!expect.message.is_empty(), "a fixture for a denial must name its reason");
        ensure!(response["status"]["code"] == 422, "the code should be 422");
    }
    for part in &expect.message {
        ensure!(response["status"]["message"].as_str().is_some_and(|text| text.contains(part)), "no {part:?}");
    }
    let warnings: Vec<_> = response["warnings"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
    ensure!(warnings.is_empty() || !expect.warnings.is_empty(), "there should be no warning");
    for part in &expect.warnings {
        ensure!(warnings.iter().any(|warning| warning.contains(part)), "no warning with {part:?}");
    }
    for part in &expect.never {
        ensure!(!response.to_string().contains(part), "{part:?} should not appear");
    }
    Ok(())
}

fn patched(object: &Value, response: &Value) -> Result<Value> {
    let mut object = object.clone();
    if !response["patch"].is_null() {
        ensure!(response["patchType"] == "JSONPatch", "patchType should be JSONPatch");
        let patch = BASE64_STANDARD.decode(response["patch"].as_str().context("the patch should be base64")?)?;
        json_patch::patch(&mut object, &serde_json::from_slice::<json_patch::Patch>(&patch)?)?;
    }
    Ok(object)
}
