//! Webhook throughput: wrk sends the review of one new ClusterResourceSet over 16 keep-alive TLS connections.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testbed::capi::Capi;
use testbed::scratch_dir;

use crate::figure::Figure;
use crate::fixtures::NAMESPACE;
use crate::measure::hub;
use crate::process::{Start, compare};

const CPU: &str = "CPU for a review";
const SCRIPT: &str = r#"
wrk.method = "POST"
wrk.headers["Content-Type"] = "application/json"
wrk.body = os.getenv("REVIEW")
function done(summary, latency)
  local e = summary.errors
  io.write(string.format('\n{"requests":%d,"microseconds":%d,"p99":%d,"errors":%d}\n', summary.requests,
    summary.duration, latency:percentile(99), e.connect + e.read + e.write + e.status + e.timeout))
end
"#;

pub fn run() -> Result<Vec<Figure>> {
    let mut figures = compare(load)?;
    let ratio = figures.iter().find(|figure| figure.name == CPU).and_then(|cpu| Some(cpu.peer? / cpu.value));
    figures
        .extend(ratio.map(|ratio| Figure::new("the peer's CPU for a review over ours", ratio, "times").at_least(7.0)));
    Ok(figures)
}

fn load(start: Start) -> Result<Vec<Figure>> {
    let hub = hub()?;
    let process = start(&hub)?;
    let (url, client) = process.webhook(&hub)?;
    let review = review().to_string();
    let answer: Value = serde_json::from_str(client.post(&url, review.as_str())?.body())?;
    ensure!(answer["response"]["allowed"] == true && answer["response"]["patch"].is_string(), "no patch: {answer}");

    let script = scratch_dir("wrk")?.join("review.lua");
    std::fs::write(&script, SCRIPT)?;
    let mut wrk = Command::new("wrk");
    wrk.args(["--threads=1", "--connections=16", "--duration=10s", "--script"]).arg(script).arg(url);
    let before = process.usage()?;
    let output = wrk.env("REVIEW", review).output().context("running wrk, which must be on PATH")?;
    let after = process.usage()?;
    let printed = String::from_utf8_lossy(&output.stdout);
    let result: Value = serde_json::from_str(printed.lines().last().unwrap_or_default())
        .with_context(|| format!("wrk gave no result: {printed}{}", String::from_utf8_lossy(&output.stderr)))?;
    ensure!(result["errors"] == 0, "requests failed: {printed}");
    let number = |name: &str| result[name].as_f64().with_context(|| format!("wrk gave no {name}"));
    Ok(vec![
        Figure::new("rate", number("requests")? * 1e6 / number("microseconds")?, "a second").at_least(4850.0 * 5.0),
        Figure::new("p99", number("p99")? / 1e3, "ms").at_most(26.0 / 10.0),
        Figure::new("peak memory", after.peak_rss_mib, "MiB"),
        Figure::new(CPU, (after.cpu_seconds - before.cpu_seconds) * 1e6 / number("requests")?, "µs"),
    ])
}

/// As the API server sends it for `kubectl create`.
fn review() -> Value {
    let mut set = Capi::V1beta2.set(NAMESPACE, "cni", &json!({"cni": "calico"}), &["calico", "Secret/settings"]);
    set["metadata"]["managedFields"] = json!([{
        "manager": "kubectl-create", "operation": "Update", "apiVersion": set["apiVersion"],
        "time": "2026-01-01T00:00:00Z", "fieldsType": "FieldsV1",
        "fieldsV1": {
            "f:metadata": {"f:labels": {".": {}, "f:hubtender.dev/managed": {}}},
            "f:spec": {".": {}, "f:clusterSelector": {}, "f:resources": {}},
        },
    }]);
    let kind = json!({"group": "addons.cluster.x-k8s.io", "version": "v1beta2", "kind": "ClusterResourceSet"});
    let resource = json!({"group": "addons.cluster.x-k8s.io", "version": "v1beta2", "resource": "clusterresourcesets"});
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "705ab4f5-6393-11e8-b7cc-42010a800002", "name": "cni", "namespace": NAMESPACE, "operation": "CREATE",
        "kind": kind, "resource": resource, "requestKind": kind, "requestResource": resource,
        "userInfo": {"username": "admin", "uid": "admin", "groups": ["system:masters", "system:authenticated"]},
        "object": set, "oldObject": null, "dryRun": false,
        "options": {"apiVersion": "meta.k8s.io/v1", "kind": "CreateOptions", "fieldManager": "kubectl-create"},
    }})
}
